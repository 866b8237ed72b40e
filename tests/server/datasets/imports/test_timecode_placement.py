"""A simulated backup recorder against simulated sessions. Both hear a click at each true second."""

import numpy as np
import pytest
import soundfile

from deixis.errors import BadInputError, ConflictError
from deixis_server.session.samples.recording import Recordings
from deixis_server.session.summary import summarise
from deixis_server.storage.database import Database
from tests.support.bench import Bench
from tests.support.lab import Card, Generator, begin
from tests.support.lab_files import (
    RATE_HZ,
    add_stamp,
    backup,
    click_times_s,
    clicks,
    read_stream,
    run_import,
    stored_rows,
)

SAMPLE_S = 1 / RATE_HZ
# Each session lasts from true second 5 to 15.
GENERATORS = {
    "midnight": Generator("25", start=(23, 59, 50, 0)),
    "dropped frames": Generator("29.97df", start=(10, 0, 50, 0)),
    "23.976": Generator("23.976", start=(12, 40, 0, 0)),
    "29.97 at midnight": Generator("29.97", start=(23, 59, 52, 0)),
    "none": None,
}
MIDNIGHT = GENERATORS["midnight"]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Gives a database and its one session."""
    made = {}

    def of(kind):
        if kind not in made:
            database = Database(f"sqlite:///{tmp_path_factory.mktemp('placing')}/deixis.sqlite")
            bench, card = Bench(database), Card(GENERATORS[kind], latency_ms=30, ppm=40)
            card.sound = clicks
            bench.add_agent("card", card)
            session, _ = begin(bench)
            bench.run(10)
            bench.finish(session)
            made[kind] = database, session
        return made[kind]

    yield of
    for database, _ in made.values():
        database.close()


def heard_s(database, session, name):
    _, arrays = read_stream(database, session, name)
    return click_times_s(arrays["time_ns"], arrays["values"][:, 0])


def placed(database, session, path, **options):
    """Its summary, and how far its clicks are at most from those of the session's microphone."""
    (file,) = run_import(database, path, session_id=session, **options).files
    own_s = heard_s(database, session, "card/microphones")
    spare_s = heard_s(database, session, f"import/{path.name}")
    assert len(spare_s) >= 3
    return file, np.abs(spare_s[:, None] - own_s).min(axis=1).max()


@pytest.mark.parametrize("kind", [kind for kind in GENERATORS if GENERATORS[kind]])
@pytest.mark.parametrize("from_s", [2.3, 11.4])
@pytest.mark.parametrize(("ltc", "ppm"), [(True, -200), (False, 0)])
def test_a_backup_lands_within_a_sample(recorded, tmp_path, kind, from_s, ltc, ppm):
    """It begins before the session, or after midnight or the dropped frames."""
    path = tmp_path / f"{from_s}-{ltc}.wav"
    backup(path, GENERATORS[kind], from_s, 14, ppm, ltc=ltc, stamp=not ltc)
    file, off_s = placed(*recorded(kind), path)
    assert file.start_s == pytest.approx(from_s - 5, abs=0.05)
    assert off_s < min(SAMPLE_S, file.error_ms / 1e3)
    assert file.placed_by == ("LTC on channel 2" if ltc else "time reference")
    assert file.drift_ppm == (pytest.approx(ppm, abs=10) if ltc else None)


def test_a_stamp_cannot_show_drift_and_its_bound_allows_for_it(recorded, tmp_path):
    path = backup(tmp_path / "drifts.wav", MIDNIGHT, 0, 16, ppm=45, ltc=False)
    file, off_s = placed(*recorded("midnight"), path)
    assert 0.6e-3 < off_s < file.error_ms / 1e3


@pytest.mark.parametrize(
    ("ppm", "ltc", "speed"),
    [(1000, True, {}), (-1000, True, {}), (1000, False, {"DIGITIZER_SAMPLE_RATE": 24_024})],
)
def test_a_recorder_that_was_pulled_up_or_down_is_followed(recorded, tmp_path, ppm, ltc, speed):
    """At the rate in its header it would be 14 ms off."""
    path = backup(tmp_path / f"pulled{ppm}{ltc}.wav", MIDNIGHT, 1, 15, ppm, ltc, **speed)
    file, off_s = placed(*recorded("midnight"), path)
    assert off_s < min(SAMPLE_S, file.error_ms / 1e3)
    assert file.start_s == pytest.approx(-4, abs=0.05)


def test_ltc_counts_for_more_than_a_stamp_that_is_wrong(recorded, tmp_path):
    path = backup(tmp_path / "stale.wav", MIDNIGHT, 6, 5, stamp=False)
    add_stamp(path, (86_396 - 2) * RATE_HZ, MIDNIGHT.rate)
    file, off_s = placed(*recorded("midnight"), path)
    assert (file.start_s, off_s) == (pytest.approx(1, abs=0.05), pytest.approx(0, abs=SAMPLE_S))
    assert "Its time reference is -2.000 s from its LTC, and is unused." in file.notes


def test_at_takes_a_label_or_seconds_and_claims_no_bound(recorded, tmp_path):
    database, session = recorded("midnight")
    path = backup(tmp_path / "phone.wav", MIDNIGHT, 10.2, 4, ltc=False, stamp=False)
    file, off_s = placed(database, session, path, at="00:00:00:05")
    assert off_s < SAMPLE_S
    assert (file.placed_by, file.error_ms) == ("--at", None)
    assert file.start_s == pytest.approx(5.2, abs=0.05)

    run_import(database, path, session_id=session, at="-1.5")
    _, moved = read_stream(database, session, "import/phone.wav")
    assert (moved["frame"][0], moved["time_ns"][0]) == (1.5 * RATE_HZ, 0)


@pytest.mark.parametrize(
    ("kind", "file", "options", "message"),
    [
        ("midnight", {"from_s": 40}, {}, "00:00:30:00 to 00:00:31:24 at 25 fps, and the session"),
        ("midnight", {"from_s": 0}, {}, "and the session from 23:59:5"),
        ("midnight", {"ltc": False, "stamp": False}, {}, "a.wav has no timecode, so nothing"),
        ("midnight", {}, {"at": 1}, "timecode places all the files"),
        ("midnight", {}, {"use_timecode": False}, "Timecode is not used, so nothing places"),
        ("midnight", {}, {"use_timecode": False, "at": 11}, "from 11.000 to 13.000 s"),
        ("midnight", {}, {"use_timecode": False, "at": "00:00:00:27"}, "has no frame"),
        ("midnight", {}, {"timecode_channel": 1}, "no LTC on channel 1"),
        ("midnight", {}, {"speakers": ["main", "interlocutor"]}, "Channel 2 of a.wav carries"),
        ("midnight", {}, {"speakers": ["main"]}, "names 1 channels, and the audio has 2"),
        ("midnight", {"generator": Generator("29.97")}, {}, "their labels run apart"),
        ("none", {}, {}, "The session has no timecode, so nothing places a.wav"),
        ("none", {}, {"at": "23:59:56:00"}, "Give --at in seconds"),
    ],
)
def test_what_cannot_be_placed_is_refused(recorded, tmp_path, kind, file, options, message):
    database, session = recorded(kind)
    path = backup(tmp_path / "a.wav", **{"generator": MIDNIGHT, "from_s": 6, "seconds": 2} | file)
    before = stored_rows(database)
    with pytest.raises((BadInputError, ConflictError), match=message):
        run_import(database, path, session_id=session, **options)
    assert stored_rows(database) == before


def test_a_new_session_begins_with_the_earliest_file_also_across_midnight(sqlite, tmp_path):
    late = backup(tmp_path / "late.wav", MIDNIGHT, 10.5, 3, ltc=False)
    early = backup(tmp_path / "early.wav", MIDNIGHT, 8.41, 4, ppm=150, stamp=False)
    summary = run_import(sqlite, late, early)
    session = summary.session_id
    assert heard_s(sqlite, session, "import/early.wav") == pytest.approx(
        [0.59, 1.59, 2.59, 3.59], abs=SAMPLE_S
    )
    assert heard_s(sqlite, session, "import/late.wav") == pytest.approx(
        [2.59, 3.59, 4.59], abs=SAMPLE_S
    )
    (labelled,) = summarise(Recordings(sqlite).open(session)).timecode
    assert (labelled.first, labelled.last) == ("23:59:58:10", "00:00:03:12")

    further = backup(tmp_path / "further.wav", MIDNIGHT, 13.2, 2, ltc=False)
    run_import(sqlite, further, session_id=session)
    assert heard_s(sqlite, session, "import/further.wav") == pytest.approx(
        [5.59, 6.59], abs=SAMPLE_S
    )


def test_files_of_two_takes_make_no_session(sqlite, tmp_path):
    paths = [backup(tmp_path / f"{at}.wav", MIDNIGHT, at, 1, ltc=False) for at in (0, 300)]
    with pytest.raises(ConflictError, match="Import different takes one at a time"):
        run_import(sqlite, *paths)


def test_a_backup_is_transcribed_only_where_the_microphone_was_lost(sqlite, tmp_path):
    bench, card = Bench(sqlite), Card(MIDNIGHT)
    bench.add_agent("card", card)
    session, _ = begin(bench)
    for card.silent in (False, True, False):
        bench.run(3)
    bench.finish(session)
    path = backup(tmp_path / "b.wav", MIDNIGHT, 4, 11)
    run_import(sqlite, path, session_id=session, speakers=["main", None])
    whole, _ = read_stream(sqlite, session, "import/b.wav")
    filling, arrays = read_stream(sqlite, session, "import/b.wav/main")
    assert (whole.description.speakers, filling.description.speakers) == ((None, None), ("main",))
    assert arrays["time_ns"][[0, -1]] / 1e9 == pytest.approx([3, 6], abs=0.02)
    samples, _ = soundfile.read(path, dtype="int32")
    np.testing.assert_array_equal(arrays["values"][:, 0], samples[arrays["frame"], 0])
