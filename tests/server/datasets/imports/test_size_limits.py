"""The limits on what the hub holds of one session refuse what is over them, and no real use."""

from contextlib import closing
from fractions import Fraction

import numpy as np
import pytest
import soundfile

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError
from deixis.streams import POSE_CHANNELS, StreamDescription
from deixis_server.datasets.imports import transcript_size
from deixis_server.datasets.imports.restore import restore
from deixis_server.formats.transcripts.speaker_channels import write_voices
from deixis_server.scenes.rooms import library
from deixis_server.session.resampling import grid
from deixis_server.session.review import sound
from deixis_server.session.samples.recording import Recordings
from deixis_server.storage.database import Database
from tests.server.datasets.imports.test_transcripts import segments, take
from tests.server.datasets.privacy.test_staying_gone import names, zip_of
from tests.support.bench import Bench, Playback
from tests.support.lab import Card, begin
from tests.support.lab_files import run_import
from tests.support.transcript_files import BOTH, record, whisperx_file


def said(folder, speaker, noun):
    return whisperx_file(folder, (0.5, 1.5, speaker, [("the", 0.5, 1), (noun, 1, 1.5)]))


@pytest.mark.parametrize(
    ("limit", "most", "cause"),
    [
        ("MAX_UTTERANCES", 1, "2 utterances, and may have 1"),
        ("MAX_WORDS", 3, "4 words, and may have 3"),
        ("MAX_CHARACTERS", 15, "16 characters, and may have 15"),
    ],
)
def test_a_transcript_counts_with_what_the_session_has_but_not_with_what_it_replaces(
    sqlite, tmp_path, monkeypatch, limit, most, cause
):
    monkeypatch.setattr(transcript_size, limit, most)
    recording = record(sqlite, BOTH, length_s=2)
    take(recording, said(tmp_path, "main", "lamp"))
    with pytest.raises(BadInputError, match=cause):
        take(recording, said(tmp_path, "interlocutor", "door"))
    take(recording, said(tmp_path, "main", "sofa"), replace=True)
    assert [each.text for each in segments(recording)] == ["the sofa"]


def test_revisions_count_too_whether_files_or_a_zip_bring_them(sqlite, tmp_path, monkeypatch):
    monkeypatch.setattr(transcript_size, "MAX_WORDS", 2)
    recording = record(sqlite, length_s=2)
    for noun in ("lamp", "sofa", "door", "door"):
        take(recording, said(tmp_path, "main", noun), replace=True)
    with pytest.raises(BadInputError, match=r"revisions, .* 8 words, and may have 6"):
        take(recording, said(tmp_path, "main", "vase"), replace=True)

    monkeypatch.setattr(transcript_size, "MAX_WORDS", 1)
    with closing(Database(f"sqlite:///{tmp_path}/other.sqlite")) as other:
        with pytest.raises(BadInputError, match="6 words, and may have 3"):
            restore(other, zip_of(sqlite, recording.session.id, tmp_path), lambda *_: None)
        assert names(other) == []


def test_aliases_are_counted_over_all_rooms_and_can_always_be_taken_away(sqlite, monkeypatch):
    def name(room, *aliases):
        return rooms.amend(room, library.RoomAmendment(aliases={"Sofa": aliases})).aliases

    rooms = library.Library(sqlite)
    monkeypatch.setattr(library, "MAX_ALIASES", 3)
    name("Hall", "couch", "settee")
    name("Attic", "couch")
    with pytest.raises(BadInputError, match="4 aliases together, and may have 3"):
        name("Attic", "couch", "seat")
    assert rooms.settings("Attic").aliases == {"Sofa": ("couch",)}
    monkeypatch.setattr(library, "MAX_ALIASES", 1)
    assert name("Hall", "divan") == {"Sofa": ("divan",)}


def imported(database, folder, samples, rate_hz):
    soundfile.write(path := folder / "a.wav", samples, rate_hz)
    return Recordings(database).open(run_import(database, path).session_id)


def test_review_refuses_more_microphones_than_it_can_play(sqlite, tmp_path):
    recording = imported(sqlite, tmp_path, np.zeros((100, 129), np.int16), 1000)
    with pytest.raises(BadInputError, match="has 129 microphones, and review plays up to 128"):
        sound.sound(recording, 0)


def test_sound_of_many_channels_is_resampled_in_shorter_steps_until_the_filter_alone_is_too_long(
    sqlite, monkeypatch
):
    """A second of it is 2/5 of the limit, as that of 64 channels at 96 kHz is of the real one."""
    bench = Bench(sqlite, step_ns=SECOND_NS // 2)
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (8 * 4000, 4)).astype(np.float32)
    bench.add_agent("a", Playback(noise, 4000, (*BOTH, None, None)))
    session_id, _ = begin(bench, after_s=1)
    bench.run(5)
    recording = bench.finish(session_id)

    def read(rate_hz):
        return bench.select(session_id, "a/microphones", rate_hz=Fraction(rate_hz))["values"]

    whole, heard = read(1000), np.frombuffer(sound.sound(recording, 0), "<i2")
    monkeypatch.setattr(grid, "MAX_RESAMPLED_BYTES", 4000 * 32 * 5 // 2)
    np.testing.assert_allclose(read(1000), whole, atol=1e-6)
    np.testing.assert_allclose(np.frombuffer(sound.sound(recording, 0), "<i2"), heard, atol=1)
    with pytest.raises(BadInputError, match=r"resampled to 10 Hz\. Ask for a higher rate"):
        read(10)


class Studio:
    """A skeleton with fingers, a face, and the markers of two suits, at 240 Hz."""

    def emit(self, agent, since_ns, until_ns):
        same = {"dtype": "float32", "rate_hz": "240", "timing": "frames"}
        ids = {"extras": [{"name": "id", "dtype": "int32"}], "ragged": True}
        forms = (
            StreamDescription(
                name="skeleton", kind="rigid_bodies", shape=(51, 7), channels=POSE_CHANNELS, **same
            ),
            StreamDescription(name="face", kind="face", shape=(70,), **same),
            StreamDescription(name="markers", kind="markers", shape=(3,), **same | ids),
        )
        skeleton, face, markers = map(agent.collector.open, forms)
        for number in range(since_ns * 240 // SECOND_NS, until_ns * 240 // SECOND_NS):
            at = {"frame": number, "host_ns": agent.machine.counter_at(number * SECOND_NS // 240)}
            skeleton.add(np.full((51, 7), 0.5, np.float32), **at)
            face.add(np.full(70, 0.5, np.float32), **at)
            markers.add(np.full((100, 3), 0.5, np.float32), id=np.arange(100), **at)


@pytest.mark.long
def test_ordinary_streams_are_read_at_any_low_rate(sqlite):
    """The take is longer than the most that one step reads."""
    bench = Bench(sqlite, step_ns=SECOND_NS // 2)
    bench.add_agent("a", Studio())
    bench.add_agent("b", Playback(np.full((60 * 48_000, 2), 0.5, np.float32), 48_000, BOTH))
    session_id, _ = begin(bench, after_s=1)
    bench.run(30, steps_per_commit=10)
    bench.finish(session_id)
    asked = [(f"a/{n}", r) for n in ("skeleton", "face", "markers") for r in ("0.1", 1, 8, 10)]
    for name, rate_hz in (*asked, ("b/microphones", 10), ("b/microphones", 16_000)):
        got = bench.select(session_id, name, rate_hz=Fraction(rate_hz), start=5, end=25)
        assert got["present"].tolist() == [1] * round(20 * Fraction(rate_hz))
        if name != "b/microphones" or rate_hz > 10:
            assert got["values"] == pytest.approx(0.5, abs=1e-3)


def test_the_sound_beside_tiers_has_no_seam_between_its_windows(sqlite, tmp_path):
    """One card drifts, and the other has a lower rate."""
    bench = Bench(sqlite, step_ns=SECOND_NS // 2)
    bench.add_agent("a", Card(ppm=400))
    noise = np.random.default_rng(0).integers(-9000, 9000, (9 * 8000, 1), np.int16)
    bench.add_agent("b", Playback(noise, 8000, ("interlocutor",)))
    session_id, _ = begin(bench, after_s=1)
    bench.run(4.5)
    speakers = write_voices(bench.finish(session_id), path := tmp_path / "a.wav", lambda *_: None)
    written, rate_hz = soundfile.read(path)
    whole = [
        bench.select(session_id, f"{agent}/microphones", rate_hz=Fraction(rate_hz))["values"][:, 0]
        for agent in "ab"
    ]
    assert (speakers, written.shape) == (list(BOTH), (72_000, 2))
    np.testing.assert_allclose(written.T, whole, atol=2 / 2**15)


def test_the_fastest_sound_that_can_be_imported_can_be_exported(sqlite, tmp_path):
    recording = imported(sqlite, tmp_path, np.full(38_400, 0.25), 384_000)
    write_voices(recording, path := tmp_path / "voices.wav", lambda *_: None)
    written, rate_hz = soundfile.read(path)
    assert (rate_hz, len(written)) == (384_000, 38_400)
    assert written == pytest.approx(0.25, abs=1e-3)
