"""The demo's people obey what bodies obey."""

import numpy as np
import pytest
import soundfile

from deixis import geometry
from deixis_agents.simulators import body, script, stage
from deixis_agents.simulators.acting import Actor

NAMES = list(body.BONES)
PARENTS = [parent and NAMES.index(parent) for parent, _ in body.BONES.values()]
SCRIPT = script.load_script()


@pytest.fixture(scope="module", params=list(enumerate(SCRIPT.stands_at, start=1)), ids=str)
def person(request):
    seed, speaker = request.param
    poses = body.pose(Actor(SCRIPT, speaker, stage.RATE_HZ, seed).intent())
    joints = geometry.to_global(poses, PARENTS)[..., :3]
    return speaker, dict(zip(NAMES, joints.transpose(1, 0, 2), strict=True))


def speed(track):
    return np.linalg.norm(np.roll(track, -1, axis=0) - track, axis=1) * stage.RATE_HZ


def test_nothing_jumps_even_where_the_loop_closes(person):
    _, joints = person
    assert max(speed(track).max() for track in joints.values()) < 4


def test_they_walk_and_one_foot_always_stays_put_on_the_floor(person):
    _, joints = person
    assert np.ptp(joints["Hip"][:, 0]) > 0.8
    assert np.minimum(speed(joints["LFoot"]), speed(joints["RFoot"])).max() < 0.1
    lower = np.minimum(joints["LFoot"][:, 1], joints["RFoot"][:, 1])
    assert lower == pytest.approx(body.ANKLE_HEIGHT_M, abs=0.01)


def test_they_point_at_what_they_speak_of(person):
    speaker, joints = person
    for line in (line for line in SCRIPT.lines if line.about and line.speaker == speaker):
        rows = slice(round(line.start_s * stage.RATE_HZ), round(line.end_s * stage.RATE_HZ))
        cosines = []
        for side in body.SIDES:
            shoulder = joints[f"{side}UArm"][rows]
            arm = joints[f"{side}Hand"][rows] - shoulder
            sights = [body.unit(SCRIPT.objects[name] - shoulder) for name in line.about]
            cosines.append((body.unit(arm) * sights).sum(axis=2).max(axis=1))
        assert np.max(cosines, axis=0).min() > np.cos(np.radians(1)), line.text


def test_the_voices_last_a_minute_take_turns_and_say_that_they_are_synthetic():
    voices, speakers = script.load_voices(SCRIPT), list(SCRIPT.stands_at)
    assert 50 < len(voices) / script.VOICE_RATE_HZ == SCRIPT.length_s < 75
    for line in SCRIPT.lines:
        level = voices[round(line.start_s * 48_000) : round(line.end_s * 48_000)].std(axis=0)
        assert level[speakers.index(line.speaker)] > 20 * level.min()
    for speaker in speakers:
        with soundfile.SoundFile(script._FOLDER / f"synthetic-{speaker}.ogg") as file:
            assert file.comment.startswith("Synthetic speech")
