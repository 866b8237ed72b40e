"""What the review page is sent of a session, and that its layout is ready beforehand."""

from dataclasses import replace

import numpy as np
import pytest

from deixis.errors import BadInputError, ConflictError
from deixis_server.session.model import Session, Sessions
from deixis_server.session.review import movement, overview, sound, transcript
from deixis_server.session.review.precompute import Preparer
from deixis_server.session.samples import recording as recordings_module
from deixis_server.storage import sessions, timelines, transcripts
from deixis_server.storage.transcripts import AudioSource
from tests.support import demo_take
from tests.support.bench import Bench, Playback
from tests.support.lab import Card, Generator
from tests.support.staged import finished, two_people

RATE_HZ = 16_000


def test_sound_and_peaks_lie_on_the_sessions_time_through_drift_and_a_gap(sqlite, tmp_path):
    bench = Bench(sqlite)
    card = bench.add_agent("audio", Card(ppm=400)).device
    card.sound = lambda time_s: 0.25 * np.sin(2 * np.pi * 50 * time_s)
    bench.run(3)
    session_id, zero_s = bench.start(), bench.true_ns / 1e9 - 0.005
    for seconds, card.silent in ((5, False), (1, True), (3, False)):
        bench.run(seconds, steps_per_commit=10)
    recording = bench.finish(session_id)

    windows = [np.frombuffer(sound.sound(recording, n), "<i2").reshape(2, -1) for n in range(3)]
    heard, unworn = np.hstack(windows) / 32767
    time_s = np.arange(len(heard)) / sound.RATE_HZ
    assert time_s[-1] == pytest.approx(9, abs=1e-3)
    lost, whole = (time_s > 5.02) & (time_s < 5.99), (time_s < 4.99) | (time_s > 6.02)
    # Uncorrected, the card would be 3.6 ms out by the end: an error of 0.27.
    assert np.abs(heard - card.sound(zero_s + time_s))[whole].max() < 0.02
    assert not heard[lost].any()
    assert not unworn.any()

    tile = sound.peaks((opener := Sessions(bench.database, tmp_path)).open(session_id), 0)
    peaks = np.frombuffer(tile, np.uint8).reshape(2, 2000)
    assert set(peaks[0, :499]) | set(peaks[0, 602:899]) <= {127, 128}
    assert not np.any([*peaks[0, 502:599], *peaks[0, 901:], *peaks[1]])
    assert [each.read_bytes() for each in (opener.cache.root / session_id).iterdir()] == [tile]
    for number in (-1, 3):
        with pytest.raises(BadInputError, match="numbered 0 to 2"):
            sound.sound(recording, number)


def test_timecode_is_not_played(sqlite):
    bench, card = Bench(sqlite), Card(Generator())
    agent = bench.add_agent("audio", card)
    opens = agent.collector.open
    named = {"channels": ("main", "timecode")}
    agent.collector.open = lambda d: opens(d.model_copy(update=named) if d.kind == "audio" else d)
    session_id = bench.start()
    bench.run(1)
    recording = bench.finish(session_id)
    assert [each.speaker for each in overview.opening(Session(recording)).microphones] == ["main"]
    assert len(sound.sound(recording, 0)) == pytest.approx(2 * sound.RATE_HZ, abs=2)


@pytest.mark.parametrize("z_up", [False, True])
def test_skeletons_stand_where_they_stood_and_are_absent_in_a_gap(sqlite, z_up):
    bench = Bench(sqlite)
    main, _ = two_people(bench, z_up=z_up)
    bench.run(1)
    session_id = bench.start()
    for main.silent in (False, True, False):
        bench.run(1)
    scene = finished(bench, session_id)
    moved = movement.movement(scene, 0)

    first, second = moved.figures
    assert (first.wearer, second.wearer) == ("main", "interlocutor")
    for figure, place in ((first, (1, 0)), (second, (1, 3))):
        x, height, z = figure.frames[10][figure.head]
        assert (x, z) == pytest.approx(place, abs=0.1)
        assert 1.4 < height < 1.8
    assert set(range(27, 49)) <= {n for n, frame in enumerate(first.frames) if not frame}
    assert all([*first.frames[:24], *first.frames[52:], *second.frames])
    assert {each.room for each in moved.scenes} == {"Hall"}
    assert "Cube" in [each.name for each in movement.outline_at(scene, 0).objects]


def test_a_corrected_text_has_rough_times_and_none_of_the_old_references(sqlite):
    bench = Bench(sqlite)
    bench.add_agent("audio", Playback(np.zeros((10, 1), np.int16), RATE_HZ, ("main",)))
    bench.run(1)
    session_id = bench.start()
    bench.run(3)
    recording = bench.finish(session_id)
    (stream,) = recording.timeline.streams
    source = AudioSource(session_id, stream.id, stream.clock_segments[0].run, 0)
    edges = [round(RATE_HZ * (0.995 + at_s)) for at_s in (1, 1.2, 1.3, 1.7, 2)]
    with sqlite.write() as tx:
        chunk = demo_take.say(tx, source, "main", "See the green sofa", edges, ["Sofa_0a1b2c3d"])

    (turn,) = transcript.review_transcript(Session(recording)).turns
    assert [start for _, start, _ in turn.words] == pytest.approx([1, 1.2, 1.3, 1.7], abs=2e-3)
    assert [(r.words, r.phrase, r.labels) for r in turn.references] == [
        ((1, 4), "the green sofa", ["Sofa"])
    ]

    with sqlite.write() as tx:
        transcripts.revise(tx, chunk, replace(chunk.current, text="A bed", words=()))
    (turn,) = transcript.review_transcript(Session(recording)).turns
    assert (turn.timed, turn.references) == (False, [])
    assert [end for *_, end in turn.words] == pytest.approx([1.25, 2], abs=2e-3)


def missing(database):
    with database.read() as tx:
        return timelines.missing(tx)


def test_a_session_is_laid_out_unasked_once_it_is_complete_and_at_rest(bench, tmp_path):
    database, opener = bench.database, Sessions(bench.database, tmp_path)
    preparer = Preparer(database, opener)
    bench.add_agent()
    session_id = bench.start()
    bench.run(1)
    with pytest.raises(ConflictError, match="is still recording"):
        opener.open_complete(session_id, "Review")
    assert missing(database) == []
    bench.stop(session_id)
    bench.run(2.5)

    for revision in range(3):
        preparer.step()
        assert missing(database) == [(session_id, revision)]
        with database.write() as tx:
            sessions.raise_revision(tx, session_id)
    preparer.step()
    preparer.step()
    assert missing(database) == []

    for rises, due in ((1, []), (2, [(session_id, 6)])):
        with database.write() as tx:
            for _ in range(rises):
                sessions.raise_revision(tx, session_id)
            timelines.carry_over(tx, session_id)
        assert missing(database) == due


def test_a_session_that_cannot_be_laid_out_holds_up_no_other(sqlite, monkeypatch, caplog, tmp_path):
    bench, compute_timeline = Bench(sqlite), recordings_module.compute_timeline
    bench.add_agent()
    for name in ("good", "broken"):
        bench.stop(broken := bench.start(name))
        bench.run(2.5)
    monkeypatch.setattr(
        recordings_module,
        "compute_timeline",
        lambda tx, s: 1 / (s.name == "good") and compute_timeline(tx, s),
    )
    preparer = Preparer(sqlite, Sessions(sqlite, tmp_path))
    for _ in range(5):
        preparer.step()
    assert missing(sqlite) == [(broken, 0)]
    assert caplog.messages == [f"Could not compute the timeline of session {broken}."]
