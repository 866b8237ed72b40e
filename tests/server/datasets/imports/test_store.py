"""An import is stored whole or not at all, and what we export comes back."""

import json
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import numpy as np
import pytest
import soundfile

from deixis.errors import BadInputError, ConflictError, UnavailableError
from deixis_server.datasets.imports.restore import restore
from deixis_server.formats.c3d import writer as c3d_writer
from deixis_server.formats.session_zip.writer import archive
from deixis_server.formats.wav import bwf_writer
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.scenes.rooms.library import Library
from deixis_server.session.model import Session
from deixis_server.session.samples.recording import Recordings
from deixis_server.session.summary import summarise
from deixis_server.storage import imported, schema, streams
from deixis_server.storage.database import Database
from tests.support.lab import Generator
from tests.support.lab_files import (
    RATE_HZ,
    backup,
    motive_csv,
    motive_timecodes,
    read_stream,
    run_import,
    stored_rows,
)
from tests.support.processes import environment
from tests.support.shared_data import ROOT

GENERATOR = Generator("29.97df", start=(10, 0, 58, 0))

KILLED = """
import os, sys
from pathlib import Path
from deixis_server.storage.database import Database
from tests.support.lab_files import run_import

def progress(share, detail=""):
    if detail == "Storing import/b.wav":
        os._exit(9)

run_import(Database(sys.argv[1]), *map(Path, sys.argv[2:]), progress=progress)
"""


@pytest.fixture
def pair(tmp_path):
    return [backup(tmp_path / name, GENERATOR, 0, 2, ltc=False) for name in ("a.wav", "b.wav")]


def transcript(path, text):
    path.write_text(json.dumps({"segments": [{"start": 0.2, "end": 0.9, "text": text}]}))
    return path


def test_a_failure_in_the_last_file_leaves_nothing_of_the_first(database, pair):
    def disk_fills(_share, detail=""):
        if detail == "Storing import/b.wav":
            assert stored_rows(database)["batches"]
            raise UnavailableError("Full.")

    before = stored_rows(database)
    with pytest.raises(UnavailableError, match="Full"):
        run_import(database, *pair, progress=disk_fills)
    assert stored_rows(database) == before


def test_a_transcript_that_is_refused_takes_its_audio_with_it(database, pair, tmp_path):
    session = run_import(database, pair[0], transcript(tmp_path / "a.json", "one")).session_id
    longer = backup(tmp_path / "longer.wav", GENERATOR, 0, 3, ltc=False)
    files = longer, transcript(tmp_path / "longer.json", "two")
    before = stored_rows(database), summarise(Recordings(database).open(session))
    with pytest.raises(ConflictError, match="already has a transcript"):
        run_import(database, *files, session_id=session)
    assert (stored_rows(database), summarise(Recordings(database).open(session))) == before
    run_import(database, *files, session_id=session, replace=True)
    assert Recordings(database).open(session).timeline.duration_ns == 3 * 10**9


def test_a_killed_import_shows_nothing_and_the_next_clears_up(sqlite, pair, tmp_path):
    command = [sys.executable, "-c", KILLED, sqlite.url, *pair]
    # The child imports `tests` from its folder, which an earlier test's child process may forbid.
    env = environment(TMPDIR=str(tmp_path))
    assert subprocess.run(command, cwd=ROOT, env=env).returncode == 9
    left = stored_rows(sqlite)
    assert (left["sessions"], left["streams"], left["batches"]) == (0, 0, 4)
    run_import(sqlite, *pair)
    after = stored_rows(sqlite)
    assert (after["sessions"], after["batches"], after["loose_imports"]) == (1, 8, 0)


def test_other_samples_under_a_name_that_is_there_are_refused(sqlite, pair):
    session = run_import(sqlite, pair[0]).session_id
    before = stored_rows(sqlite)
    assert not run_import(sqlite, pair[0], session_id=session).changed
    backup(pair[0], GENERATOR, 0.5, 1, ltc=False)
    with pytest.raises(ConflictError, match="already has other samples as import/a"):
        run_import(sqlite, *pair[::-1], session_id=session)
    assert stored_rows(sqlite) == before


def test_what_came_with_a_zip_is_not_replaced_by_a_file(sqlite, pair, tmp_path):
    session = run_import(sqlite, pair[0]).session_id
    parts = archive(
        Session(Recordings(sqlite).open(session)), tmp_path, reached=(shares := []).append
    )
    (zipped := tmp_path / "session.zip").write_bytes(b"".join(parts))
    assert shares == [1]
    with closing(Database(f"sqlite:///{tmp_path}/away.sqlite")) as away:
        restore(away, zipped, lambda *_: None)
        with pytest.raises(ConflictError, match="already has another import/a"):
            run_import(away, pair[0], session_id=session)


def test_progress_only_rises_and_names_each_step(sqlite, pair):
    seen = []
    run_import(sqlite, *pair, progress=lambda share, detail="": seen.append((share, detail)))
    shares, details = zip(*seen, strict=True)
    assert list(shares) == sorted(shares)
    assert 0 == shares[0] < 0.5 < shares[-1] <= 1
    assert {"Reading a.wav", "Reading b.wav", "Storing import/b.wav"} < set(details)


def test_a_wav_that_was_cut_gives_what_it_has_and_says_so(sqlite, tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.zeros(RATE_HZ), RATE_HZ, "PCM_16")
    path.write_bytes(path.read_bytes()[:-RATE_HZ])
    (file,) = run_import(sqlite, path, speakers=["main"]).files
    assert (file.duration_s, file.notes) == (
        0.5,
        ["It ends before its header says. Was it copied whole?"],
    )


@pytest.mark.parametrize(
    ("frames", "rate_hz", "subtype", "message"),
    [
        (0, RATE_HZ, "PCM_16", "holds no audio"),
        (10, RATE_HZ, "ULAW", "Save it as PCM"),
        (90_000, 1, "PCM_16", "states a sample rate of 1 Hz"),
    ],
)
def test_a_wav_that_cannot_be_stored_is_named(sqlite, tmp_path, frames, rate_hz, subtype, message):
    soundfile.write(path := tmp_path / "a.wav", np.zeros(frames), rate_hz, subtype)
    with pytest.raises(BadInputError, match=message):
        run_import(sqlite, path)


def test_our_own_wav_and_c3d_parts_come_back_as_they_were(sqlite, tmp_path, monkeypatch):
    rate_hz, frames = 120_000 / 1001, np.arange(480)
    top = np.column_stack([np.sin(frames / 50), 1 + frames / 1000, frames / -300])
    top[200:210] = np.nan
    labels = motive_timecodes(GENERATOR, frames)
    take = motive_csv(tmp_path / "a.csv", [("Marker", "A:Top", None, top)], rate_hz, None, labels)
    sound = backup(tmp_path / "a.wav", GENERATOR, 0, 4, ltc=False)
    first = run_import(sqlite, take, sound, speakers=["interlocutor"]).session_id
    scene = RecordedScene(Recordings(sqlite).open(first), Library(sqlite))
    monkeypatch.setattr(c3d_writer, "MOST_FRAMES", 200)
    for module in (bwf_writer, c3d_writer):
        (folder := tmp_path / module.__name__).mkdir()
        module.write(Session(scene.recording), folder, lambda *_: None)
    (wav,), parts = tmp_path.glob("*writer/*.wav"), sorted(tmp_path.glob("*writer/*.c3d"))
    assert len(parts) == 3

    back = run_import(sqlite, wav, *parts[::-1], at=0).session_id
    recording = Recordings(sqlite).open(back)
    assert summarise(recording).timecode[0].first == "10:00:58;00"
    stream, got = read_stream(sqlite, back, f"import/{wav.name}")
    _, own = read_stream(sqlite, first, "import/a.wav")
    assert stream.description.speakers == ("interlocutor",)
    np.testing.assert_allclose(got["time_ns"][:90_000], own["time_ns"][:90_000], atol=1000)
    np.testing.assert_allclose(got["values"][:90_000], own["values"][:90_000], atol=0.02 * 2**31)
    read = [read_stream(sqlite, back, f"import/{part.name}/marker_set/A")[1] for part in parts]
    time_ns, values = (np.concatenate([r[key] for r in read]) for key in ("time_ns", "values"))
    np.testing.assert_allclose(time_ns[:480], frames * 1e9 / rate_hz, atol=2)
    seen = np.isfinite(values[:479, 0, 0])
    assert not seen[200:210].any()
    assert seen.sum() >= 466
    np.testing.assert_allclose(values[:479, 0][seen], top[:479][seen], atol=1e-4)


def test_an_import_that_was_taken_over_deletes_its_own_batches_and_no_others(sqlite):
    def store(epoch):
        header = dict.fromkeys(streams.BatchInfo._fields, 0) | {"ends_stream": False}
        named = {"stream_id": "s", "run": epoch, "epoch": epoch, "encoding": "raw"}
        with sqlite.write() as tx:
            streams.add_batches(tx, [streams.Batch(streams.BatchInfo(**header | named), b"")])

    def epochs():
        with sqlite.read() as tx:
            return [row.epoch for row in tx.execute(schema.batches.select())]

    with ExitStack() as successor:
        with suppress(ConflictError), imported.attempting(sqlite, "first", ["s"]):
            imported.discard_loose(sqlite)
            successor.enter_context(imported.attempting(sqlite, "second", ["s"]))
            store("second")
            store("first")
            raise ConflictError
        assert epochs() == ["second"]
