"""Cutting a stored session's audio into utterances and tasks."""

import numpy as np
import pytest

from deixis_server.annotation.label_studio import transcript_planning
from deixis_server.annotation.label_studio.transcript_payload import Payloads
from deixis_server.annotation.speech import segmentation
from deixis_server.session.transcript import transcript
from deixis_server.storage import tasks
from tests.support import speech
from tests.support.bench import Playback
from tests.support.speech import RATE_HZ, Scribe
from tests.tiers import postgres_first


def transcribe(bench, session, transcriber):
    recording = bench.open(session)
    segmentation.find_utterances(recording, transcriber, lambda *_: None)
    while segmentation.recognise_next(recording, transcriber, lambda *_: None):
        pass
    with bench.database.write() as tx:
        transcript_planning.plan_tasks(tx, recording)
        return tasks.of_session(tx, session)


@pytest.mark.timeout(300)
@postgres_first
def test_late_audio_adds_chunks_and_leaves_the_others_alone(bench, transcriber):
    (bobby, rate_hz), (mary, _) = speech.samples("bobby.wav"), speech.samples("mary.wav")
    track = np.zeros((10 * rate_hz, 3), np.int16)
    track[1 * rate_hz :][: len(bobby), [0]] = bobby
    track[6 * rate_hz :][: len(mary), [2]] = mary
    track[:, 1] = track[:, 0]  # No speaker wears this one.
    agent = bench.add_agent(
        device=Playback(track, rate_hz, ("main", None, "interlocutor"), from_s=3)
    )
    bench.run(3)
    session = bench.start(participants=[{"pseudonym": "P07", "role": "interlocutor"}])
    bench.run(4)
    agent.cut_off()
    bench.run(6)
    bench.finish(session)
    bench.close(session)
    transcribe(bench, session, transcriber)
    (first,) = transcript(bench.open(session)).segments
    assert (first.speaker, speech.words(first.text)) == (
        "main",
        ["bobby", "ripped", "the", "ledger"],
    )

    agent.reachable = True
    bench.run(1)
    for _ in range(2):
        planned = transcribe(bench, session, transcriber)
    again, late = transcript(bench.open(session)).segments
    assert (again.id, again.frames, len(again.revisions), len(planned)) == (
        first.id,
        first.frames,
        2,
        4,  # Each microphone has two stretches, and speech in one of them.
    )
    assert (late.participant, speech.words(late.text)) == (
        "P07",
        ["mary", "rolled", "the", "barrel"],
    )
    spoken = speech.intervals("mary", "word")
    assert 6 + spoken[0].start - 0.6 < late.start < 6 + spoken[0].start
    assert 6 + spoken[-1].end < late.end < 6 + spoken[-1].end + 0.7


def test_tasks_are_short_and_their_clips_never_overlap():
    chunks = [(5, 20), (22, 40), (40, 50), (52, 60), (64, 70), (200, 320), (325, 440), (445, 560)]
    assert transcript_planning.group(chunks, (0, 565), rate_hz=10) == [
        ((0, 62), range(4)),
        ((62, 80), range(4, 5)),
        ((190, 442), range(5, 7)),
        ((442, 565), range(7, 8)),
    ]
    assert transcript_planning.group([], (0, 10), rate_hz=10) == []


@pytest.mark.model
def test_flagged_tasks_come_first_and_say_why(bench):
    talk = speech.voice(36, *(("mary.wav", 0, 1.8, at_s) for at_s in (2, 14, 26, 30)))
    hum = np.sin(np.arange(len(talk), dtype=np.float32) / 50) / 4
    track = np.column_stack([talk, hum])
    bench.add_agent(device=Playback(track, RATE_HZ, ("main", "interlocutor")))
    session = bench.start()
    bench.run(36, steps_per_commit=10)
    recording = bench.finish(session)
    scribe = Scribe(flags=[(), (), (), ("doubtful", "skipped_words")])
    for _ in range(2):
        spoken = transcribe(bench, session, scribe)
    with bench.database.read() as tx:
        sent = tasks.unsent(tx, 10)
    assert [spoken.index(task) for task in sent] == [0, 3, 1, 2]
    titles = [Payloads(recording).make(task, "")["data"]["title"] for task in sent]
    assert [title.partition("Microphone: ")[2] for title in titles] == [
        "interlocutor. Listen closely: region 1 is from a loud microphone in which no speech was "
        "found.",
        "main. Listen closely: region 2 may be misheard and has a stretch of sound without words.",
        "main",
        "main",
    ]
