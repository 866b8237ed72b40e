"""A session's zip in another hub."""

import gzip
import hashlib
import io
import json
import re
import subprocess
import sys
import zipfile
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import sqlalchemy as sa

from deixis.errors import BadInputError, ConflictError
from deixis.streams import StreamDescription
from deixis.timecode import RATES
from deixis_server.annotation.speech import segmentation
from deixis_server.datasets.imports import streams as series
from deixis_server.datasets.imports.restore import restore
from deixis_server.formats.session_zip.reader import open_session_zip
from deixis_server.formats.session_zip.restore_record import RECORD
from deixis_server.formats.session_zip.writer import archive
from deixis_server.formats.zip_stream import stream_zip
from deixis_server.recording.control import Amendment
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.scenes.rooms.library import Library, RoomAmendment
from deixis_server.session.amendments import corrections_for
from deixis_server.session.model import Session
from deixis_server.session.references import references
from deixis_server.session.samples.recording import Recordings
from deixis_server.session.samples.refit import refit
from deixis_server.storage import (
    consents,
    personal_ranges,
    reference_tasks,
    schema,
    sessions,
    speech_jobs,
    tasks,
    transcripts,
    transfers,
)
from deixis_server.storage.consents import Consent
from deixis_server.storage.database import Database
from tests.support import eventful
from tests.support.bench import Bench
from tests.support.erasing import withdraw
from tests.support.lab import Headset, Mocap, begin
from tests.support.processes import deixis, stream_of
from tests.support.series import add_series
from tests.support.staged import cubes_glb, hold

pytestmark = pytest.mark.timeout(300)


def quietly(share, detail=""):
    pass


def export(database, session_id, folder):
    path = folder / f"{database.id}-{session_id}.zip"
    path.write_bytes(b"".join(archive(Session(Recordings(database).open(session_id)), folder)))
    return path


def members(path):
    with zipfile.ZipFile(path) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def zipped(path, files, folder=""):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for name, content in files.items():
            packed.writestr(folder + name, content)
    return path


def as_anywhere(content):
    """Less what a session cannot keep: that it is at home, and its tasks' place in Label Studio."""
    content = re.sub(rb'"imported": ?true', lambda m: m[0].replace(b"true", b"false"), content)
    content = re.sub(rb'"version": ?"[0-9a-f-]*"', b'"version":""', content)
    return re.sub(rb'(state": ?)"open"', rb'\1"unsent"', content)


def rows_in(database):
    with database.read() as tx:
        counts = {
            name: tx.scalar(sa.select(sa.func.count()).select_from(table))
            for name, table in schema.metadata.tables.items()
        }
    return {name: count for name, count in counts.items() if count and name != "properties"}


@pytest.fixture(scope="module")
def moved(tmp_path_factory, postgres, start_shared_hub):
    """Two neighbours go from SQLite to Postgres, the later first, where Hall is another room."""
    folder = tmp_path_factory.mktemp("moved")
    with ExitStack() as stack:
        home = stack.enter_context(closing(Database(f"sqlite:///{folder}/home.sqlite")))
        away = stack.enter_context(closing(Database(postgres.new_database())))
        bench, first, second = eventful.record(home)
        eventful.annotate(bench, first)
        with home.write() as tx:
            consents.save(tx, Consent("P1", release=True, audio=False, note="form 7"))
            (chunk,) = transcripts.of_id(tx, "c1")
            frames = chunk.current.start_frame, chunk.current.end_frame
            said = personal_ranges.Tag(
                "t2", first, *frames, "user 1", *chunk.source[1:3], chunk.task_id
            )
            personal_ranges.add(
                tx, [personal_ranges.Tag("t1", first, 10**8, 2 * 10**8, "operator"), said]
            )
        Library(away).add("Hall", cubes_glb(Crate=1)[1])
        Library(away).amend("Hall", RoomAmendment(aliases={"Sofa": ["settee"]}))
        hubs = []
        for name, database in (("home", home), ("away", away)):
            (folder / name).mkdir()
            hubs.append(start_shared_hub(folder / name, database.url))
        (card,) = [s for s in bench.summary(second).streams if s.name == "card/microphones"]
        change = {"mark": "bad_take", "speakers": {card.id: ["interlocutor", ""]}}
        hubs[0].http.patch(f"/sessions/{second}", json=change).raise_for_status()
        zips, shares = {each: export(home, each, folder) for each in (second, first)}, []
        for path in zips.values():
            shares.clear()
            assert restore(away, path, lambda share, detail="": shares.append(share))["notes"] == []
        yield SimpleNamespace(**locals())


def read_routes(hub, session_id):
    """Every route that reads a session, as the hub lists them, with each of its ids filled in."""
    session = hub.get(f"/sessions/{session_id}")
    said = hub.get(f"/sessions/{session_id}/references")["utterances"]
    streams = [*session["streams"], *session["derived"]]
    for path, methods in hub.get(f"{hub.url}/openapi.json")["paths"].items():
        if "get" not in methods or "{session_id}" not in path or path.endswith("export.zip"):
            continue
        path = path.removeprefix("/api/v1").replace("{session_id}", session_id)
        takes = {each["name"] for each in methods["get"].get("parameters", ())}
        if path.endswith("{stream_id}.npz"):
            for stream in streams:
                # At its two ends, motion at home is interpolated from samples outside the session.
                inner = "&start=0.2&end=0.8" * (stream["description"]["kind"] != "audio")
                resampled = "?rate=100&space=mocap&timecode=true" + inner
                for query in ("", resampled, "?start=0.7&end=2.2"):
                    yield path.format(stream_id=stream["id"]) + query
            continue
        if "{stream_id}" in path:
            paths = [path.format(stream_id=s["id"]) for s in streams if "microph" in str(s)]
        elif "{number}" in path:
            paths = [path.format(number=0)]
        elif "{reference_id}" in path:
            paths = [path.format(reference_id=u["references"][0]["id"]) for u in said[:1]]
        else:
            paths = [path + "?t=0.8" * ("t" in takes) + "?at=0.8" * ("at" in takes)]
        yield from paths


def test_every_route_gives_the_same_reply_on_both_hubs(moved):
    answered = 0
    paths = [path for each in moved.zips for path in read_routes(moved.hubs[0], each)]
    for path in ["/figures", "/participants", *paths]:
        home, away = (hub.http.get(path) for hub in moved.hubs)
        assert (path, away.status_code) == (path, home.status_code)
        if home.content.startswith(b"PK"):
            assert members(io.BytesIO(away.content)) == members(io.BytesIO(home.content)), path
        elif "/review/movement/" in path:
            first, second = ([f["frames"][1:-1] for f in e.json()["figures"]] for e in (home, away))
            assert first == second
        else:
            urls = rb'"url":"[^"]*"'
            expected = re.sub(urls, b'"url":null', as_anywhere(home.content))
            assert as_anywhere(away.content) == expected, path
        answered += home.is_success
    assert answered > 150
    assert moved.shares == sorted(moved.shares)
    assert (len(set(moved.shares)) > 20, moved.shares[-1]) == (True, 1)


@pytest.mark.long
def test_the_commands_move_a_session_that_is_then_corrected_and_exported(
    moved, start_hub, tmp_path
):
    hub, path, session = start_hub(), tmp_path / "tour.zip", f"/sessions/{moved.first}"
    saved = deixis("export", moved.first, "--out", path, "--hub", moved.hubs[0].url)
    assert saved.returncode == 0, saved.stderr
    done, again = (deixis("import", path, "--hub", hub.url) for _ in range(2))
    assert done.stdout.endswith(f"tour, take 1 ({moved.first}).\n"), done.stderr
    assert (again.returncode, "in this hub already" in again.stderr) == (1, True)

    card = stream_of(hub.get(session), "audio")
    change = {"speakers": {card["id"]: ["interlocutor", ""]}, "mark": "sound_check"}
    hub.http.patch(session, json=change).raise_for_status()
    files = members(io.BytesIO(hub.http.get(f"{session}/export.zip").content))
    said = json.loads(files["transcript.json"])["segments"]
    assert [each["participant"] for each in said] == ["P2"] * 4
    assert json.loads(files["manifest.json"])["session"]["mark"] == "sound_check"
    for name, content in members(path).items():
        assert not name.startswith("audio/") or files[name] == content
    # The hub's own takes go on from the restored one.
    assert hub.get(f"/sessions/{hub.record('tour')}")["take"] == 2


def test_its_zip_holds_the_same_there_and_back(moved, sqlite, tmp_path):
    for session_id, path in moved.zips.items():
        away = export(moved.away, session_id, tmp_path)
        restore(sqlite, away, quietly)
        home, back = members(path), members(export(sqlite, session_id, tmp_path))
        assert back == members(away)
        for files in (home, back):
            files["manifest.json"] = json.loads(as_anywhere(files["manifest.json"]))["session"]
            files["transcript.json"] = as_anywhere(files["transcript.json"])
        assert back == home


def test_the_worker_keeps_what_was_verified_and_sends_only_what_was_open(moved, sqlite):
    restore(sqlite, moved.zips[moved.first], quietly)
    recording = Recordings(sqlite).open(moved.first)
    before = references(recording)
    segmentation.find_utterances(recording, transcriber=None, checkpoint=None)
    eventful.work(sqlite, recording)
    assert references(recording) == before == references(moved.bench.open(moved.first))
    states = [[each.state for each in said.references] for said in before.utterances]
    assert states[:3] == [["verified"], ["disputed"], ["proposed"]]
    with sqlite.read() as tx:
        assert speech_jobs.sessions_due(tx) == {}
        (task,) = tasks.unsent(tx, 9)
        assert [chunk.id for chunk in transcripts.of_task(tx, task.id)] == ["c4"]
        assert [(t.chunk_id, t.remote_id) for t in reference_tasks.unsent(tx, 9)] == [("c2", None)]


def test_a_restored_room_keeps_its_aliases_and_leaves_the_hubs_alone(moved, sqlite):
    library = Library(sqlite)
    library.amend("Hall", RoomAmendment(aliases={"Sofa": ["settee"]}))
    restore(sqlite, moved.zips[moved.first], quietly)
    library.amend("Hall", RoomAmendment(aliases={"Cube": ["die"]}))
    scene = RecordedScene(Recordings(sqlite).open(moved.first), library)
    assert scene.library.settings("Hall").aliases == {"Sofa": ("couch",), "Cube": ("die",)}
    assert library.settings("Hall").aliases == {"Sofa": ("settee",), "Cube": ("die",)}
    assert {"stagings", "calibrations", "agents"}.isdisjoint(rows_in(sqlite))


def test_a_corrected_room_travels_and_can_be_taken_back(sqlite, tmp_path):
    bench, library = Bench(sqlite), Library(sqlite)
    rooms = [library.add(name, cubes_glb(Box=size)[1]) for name, size in (("A", 1), ("B", 2))]
    hold(bench, "room", rooms[0])
    session_id = bench.start(room="A")
    bench.run(1)
    session = bench.finish(session_id).session
    made = corrections_for(Recordings(sqlite), library, session, Amendment(room="B"))
    with sqlite.write() as tx:
        sessions.save(tx, replace(session, room="B", corrections=made.stored()))
    with closing(Database(f"sqlite:///{tmp_path}/away.sqlite")) as away:
        restore(away, export(sqlite, session_id, tmp_path), quietly)
        recordings, there = Recordings(away), Library(away)
        opened = recordings.open(session_id).as_recorded, recordings.open(session_id)
        for recording, room in zip(opened, rooms, strict=True):
            assert RecordedScene(recording, there).history.at(0)[1] == room
            sha256 = room.objects[0].geometry
            assert there.geometry(sha256) == library.geometry(sha256)


def test_a_taken_name_and_a_refusal_are_told(moved, sqlite):
    series.new_session(sqlite, "tour", 10**9)
    with sqlite.write() as tx:
        consents.save(tx, Consent("P1", release=False, audio=True))
    result = restore(sqlite, moved.zips[moved.first], quietly)
    assert (result["take"], len(result["notes"])) == (2, 2)
    with sqlite.read() as tx:
        assert consents.of(tx) == {"P1": Consent("P1", release=False, audio=False)}


def test_a_refit_gives_in_the_new_hub_what_it_gives_at_home(sqlite, tmp_path):
    bench = Bench(sqlite)
    bench.add_agent("mocap", Mocap(), ppm=-80)
    bench.add_agent("headset", Headset(late_ms=30, parts=("head",)), 5, 120)
    session_id, _ = begin(bench, after_s=2)
    bench.run(6, steps_per_commit=10)
    bench.finish(session_id)
    with closing(Database(f"sqlite:///{tmp_path}/away.sqlite")) as away:
        restore(away, export(sqlite, session_id, tmp_path), quietly)
        home, there = (refit(Recordings(each).open(session_id))[0] for each in (sqlite, away))
        assert home.alignment.latency_ns > 25e6
        # The zip lacks the two samples that were stamped after Stop, and that the refit moves in.
        assert there.alignment.latency_ns == pytest.approx(home.alignment.latency_ns, abs=50_000)
        assert there.alignment.room == pytest.approx(home.alignment.room, abs=1e-4)
        assert there.alignment.offset == pytest.approx(home.alignment.offset, abs=1e-4)
        at_home = bench.read(session_id, "headset/head")["time_ns"][:-2]
        moved_ns = Bench(away).read(session_id, "headset/head")["time_ns"]
        assert moved_ns == pytest.approx(at_home, abs=50_000)


def test_a_zip_that_was_unpacked_and_zipped_again_is_restored_once(moved, sqlite, tmp_path):
    files = members(moved.zips[moved.second]) | {".DS_Store": b"", "notes.txt": b"mine"}
    litter = {"__MACOSX/tour/._manifest.json": b"\0\5"}
    path = zipped(tmp_path / "again.zip", {f"tour 1\\{n}": c for n, c in files.items()} | litter)
    assert restore(sqlite, path, quietly)["session_id"] == moved.second
    before = rows_in(sqlite)
    for database in (sqlite, moved.home):
        with pytest.raises(ConflictError, match="in this hub already, as tour, take 2"):
            restore(database, path, quietly)
    assert rows_in(sqlite) == before


def relisted(files):
    manifest = json.loads(files["manifest.json"])
    for each in manifest["files"]:
        content = files[each["path"]]
        each |= {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    return files | {"manifest.json": json.dumps(manifest).encode()}


def test_a_bad_zip_gets_its_cause_and_leaves_nothing(moved, sqlite, tmp_path):
    whole, path = moved.zips[moved.second].read_bytes(), tmp_path / "bad.zip"
    files = members(io.BytesIO(whole))
    flipped = bytearray(whole)
    flipped[whole.index(b"RIFF") + 100] ^= 1
    later = json.loads(files["manifest.json"]) | {"format_version": 2, "deixis_version": "9.0"}
    oldest = json.loads(files["manifest.json"])
    oldest["files"] = [each for each in oldest["files"] if each["stream_id"]]
    record = json.loads(gzip.decompress(files[RECORD]))
    last = [name for name in files if name.startswith("streams/unity-head")][-1]
    for content, cause in (
        (whole[:-100], "cut off"),
        (bytes(flipped), "damaged: Bad CRC"),
        (b"", "not a zip"),
        (b'{"detail": "Sign in."}', "not a zip"),
        ({"manifest.json": "{}", "take.wav": "RIFF"}, "no Deixis session"),
        (files | {"sync.json": files["sync.json"] + b"\n"}, "sync.json in bad.zip was changed"),
        ({name: each for name, each in files.items() if name != last}, f"lacks {last}"),
        (files | {"manifest.json": files["manifest.json"][:900]}, "damaged"),
        (files | {"manifest.json": json.dumps(later)}, r"newer Deixis \(9.0\)"),
        (
            relisted(files | {RECORD: gzip.compress(json.dumps(record | {"version": 2}).encode())}),
            "newer",
        ),
        (files | {"manifest.json": json.dumps(oldest)}, "too old to restore"),
        (files | {"b/manifest.json": files["manifest.json"]}, "holds 2 sessions"),
        (relisted(files | {last: b"PAR1"}), "damaged"),
    ):
        path.write_bytes(content) if isinstance(content, bytes) else zipped(path, content)
        with pytest.raises(BadInputError, match=cause):
            restore(sqlite, path, quietly)
        assert rows_in(sqlite) == {}


def test_a_wrong_bit_anywhere_in_a_zips_own_records_is_harmless_or_explained(tmp_path):
    files = {"a.json": b"{}" * 50}
    manifest = {"format": "deixis-session", "format_version": 1}
    manifest["files"] = [{"path": "a.json", "stream_id": None}]
    files = relisted(files | {"manifest.json": json.dumps(manifest)})
    whole = b"".join(stream_zip((name, [content]) for name, content in files.items()))
    path, causes = tmp_path / "bad.zip", []
    for at, bit in product(range(len(whole)), (1, 8, 128)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :])
        try:
            with open_session_zip(path) as bundle:
                bundle.check(quietly)
                assert bundle.read("a.json") == files["a.json"]
        except BadInputError as error:
            causes.append(str(error))
    assert len(causes) > len(whole)
    assert [each for each in causes if "bad.zip" not in each or "\n" in each] == []


KILLED = """
import os, pathlib, sys
from deixis_server.datasets.imports.restore import restore
from deixis_server.session.model import Session
from deixis_server.storage.database import Database

def die(share, detail=""):
    if detail.startswith("The room"):
        os._exit(9)

restore(Database(sys.argv[1]), pathlib.Path(sys.argv[2]), die)
"""


def test_a_restore_that_is_cut_off_leaves_no_sample_behind(moved, sqlite):
    def interrupt(share, detail=""):
        if detail.startswith("The room"):
            assert set(rows_in(sqlite)) == {"batches", "loose_imports"}
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        restore(sqlite, moved.zips[moved.second], interrupt)
    assert rows_in(sqlite) == {}

    command = [sys.executable, "-c", KILLED, sqlite.url, moved.zips[moved.second]]
    assert subprocess.run(command).returncode == 9
    assert set(rows_in(sqlite)) == {"batches", "loose_imports"}
    # The next import of anything clears up.
    add_body(sqlite, series.new_session(sqlite, "other", 10**9).id)
    assert (rows_in(sqlite)["batches"], "loose_imports" in rows_in(sqlite)) == (2, False)


def add_body(database, session_id, name="file/body"):
    description = StreamDescription(
        name=name, kind="rigid_body", timing="frames", dtype="float32", shape=(7,), rate_hz="100"
    )
    blocks = [series.Frames(0, np.random.default_rng(1).normal(size=(100, 7)))]
    return add_series(database, session_id, description, blocks, 0, 100, "stated", None)


def test_a_session_of_files_is_restored_and_takes_more(sqlite, tmp_path):
    session_id = series.new_session(sqlite, "old", 2 * 10**9).id
    add_body(sqlite, session_id)
    series.add_timecode(sqlite, session_id, "file/ltc", RATES["25"], 900_000, 0)
    with closing(Database(f"sqlite:///{tmp_path}/away.sqlite")) as away:
        restore(away, export(sqlite, session_id, tmp_path), quietly)
        for database in (sqlite, away):
            add_body(database, session_id, "later/body")
        home, there = (members(export(each, session_id, tmp_path)) for each in (sqlite, away))
    for files in (home, there):
        del files[RECORD]  # It numbers runs in the order of this hub's names for them.
        files["manifest.json"] = json.loads(files["manifest.json"])["session"]
    assert there == home
    assert [each["samples"] for each in there["manifest.json"]["streams"]] == [100, 100]


def test_a_withdrawal_leaves_no_row_of_what_was_restored_or_imported(moved, database, tmp_path):
    for path in moved.zips.values():
        restore(database, path, quietly)
    of_files = series.new_session(database, "old", 10**9, participants=eventful.PEOPLE[:1])
    for session_id in (of_files.id, moved.first):
        add_body(database, session_id)
    series.add_timecode(database, of_files.id, "file/ltc", RATES["25"], 0, 0)
    withdraw(database, "P1", tmp_path)
    # Furniture is stored once for all sessions, and says nothing of anybody.
    assert rows_in(database) == {"geometry": 1, "erasures": 4}


def test_a_withdrawal_takes_one_of_two_restored_neighbours(moved, sqlite, tmp_path):
    restore(sqlite, moved.zips[moved.second], quietly)
    before, kept = rows_in(sqlite), members(export(sqlite, moved.second, tmp_path))
    restore(sqlite, moved.zips[moved.first], quietly)
    withdraw(sqlite, "P2", tmp_path)
    assert members(export(sqlite, moved.second, tmp_path)) == kept
    assert rows_in(sqlite) | {"geometry": 1} == before | {"geometry": 1, "erasures": 2}


def test_no_table_of_a_session_is_forgotten():
    """One that is added must travel in the zip, as rows or in the session's record."""
    in_the_record = {"participants", "session_streams", "layouts", "markers", "findings", "refits"}
    in_the_record |= {"imported_parts", "session_aliases"}
    owned = {name for name, table in schema.metadata.tables.items() if table.foreign_keys}
    assert owned == in_the_record | {table.name for table in transfers.TABLES}
