"""Whatever happens to a stored batch, it never comes back as data, and costs no other batch."""

import io
import json
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pytest
import soundfile
import sqlalchemy as sa

from deixis import Client
from deixis.streams import StreamDescription
from deixis_server.admin.verification import verify
from deixis_server.datasets.imports.restore import restore
from deixis_server.formats.session_zip.writer import archive
from deixis_server.session.model import Session, Sessions
from deixis_server.session.review.precompute import Preparer
from deixis_server.session.samples.recording import Recordings, concatenate
from deixis_server.storage import schema, sessions, snapshots, streams
from deixis_server.storage.database import Database
from tests.support.bench import Bench, Counter, Playback
from tests.support.lab import begin
from tests.support.processes import TOKEN, until
from tests.tiers import long

BATCHES = schema.batches
KEY = ("stream_id", "run", "sequence")


class Talker:
    """A stream of each timing that has no steady rate. Each value is the number of its frame."""

    def emit(self, agent, since_ns, until_ns):
        for timing, every_ms in (("uneven", 20), ("events", 50), ("state", 1000)):
            about = StreamDescription(name=timing, kind="counter", timing=timing, dtype="int64")
            stream, period_ns = agent.collector.open(about), every_ms * 10**6
            for number in range(-(-since_ns // period_ns), -(-until_ns // period_ns)):
                host_ns = agent.machine.counter_at(number * period_ns)
                stream.add(number, frame=number, host_ns=host_ns)


def quietly(*_):
    pass


def record(database, seconds=4):
    bench = Bench(database)
    noise = np.random.default_rng(1).integers(1, 999, (16_000, 1)).astype(np.int16)
    for name, device in (
        ("a", Counter()),
        ("b", Playback(noise, 1000, ("main",))),
        ("c", Talker()),
    ):
        bench.add_agent(name, device)
    session, _ = begin(bench, after_s=3)
    bench.run(seconds)
    bench.finish(session)
    return bench, session


def read_all(recordings, session):
    """By the stream's id, a row of frame, time and value for each sample."""
    recording, found = recordings.open(session), {}
    for stream in recording.timeline.streams:
        block = concatenate(stream, recording.read(stream))
        columns = (block.per_sample["frame"], block.per_sample["time_ns"], block.per_row["values"])
        found[stream.id] = np.column_stack(columns)
    return found


def stored(database):
    with database.read() as tx:
        query = BATCHES.select().where(BATCHES.c.sample_count > 0).order_by(*BATCHES.primary_key)
        return [dict(row) for row in tx.execute(query).mappings()]


def batch_of(bench, session, name, frame):
    stream_id = bench.stream(session, name).id
    own = (row for row in stored(bench.database) if row["stream_id"] == stream_id)
    return next(row for row in own if row["last_frame"] >= frame)


def change(tx, row, **values):
    tx.execute(BATCHES.update().filter_by(**{k: row[k] for k in KEY}).values(values))


def flipped(random, row):
    """One bit: as often in the payload as in any other column."""
    others = [name for name, value in row.items() if value is not None and name != "payload"]
    name = "payload" if random.random() < 0.5 else random.choice(others)
    value = row[name]
    if isinstance(value, bool):
        return {name: not value}
    if isinstance(value, int):
        # A batch cannot take the key of another, so its sequence moves far.
        bits = (12, 31) if name == "sequence" else (0, 31 if "count" in name else 63)
        return {name: value ^ 1 << int(random.integers(*bits))}
    content = bytearray(value.encode() if isinstance(value, str) else value)
    content[random.integers(len(content))] ^= 1 << int(
        random.integers(8 if name == "payload" else 5)
    )
    return {name: content.decode() if isinstance(value, str) else bytes(content)}


def without(samples, rows):
    """What must still read once these batches are lost."""
    left = dict(samples)
    for row in rows:
        frames = left[row["stream_id"]][:, 0]
        lost = (row["last_frame"] - row["sample_count"] < frames) & (frames <= row["last_frame"])
        left[row["stream_id"]] = left[row["stream_id"]][~lost]
    return left


def damage_in(database, tmp_path):
    with snapshots.reading(database.url) as snapshot:
        return verify(snapshot, tmp_path, quietly).damage


@pytest.mark.parametrize(
    ("database_url", "flips"),
    [("sqlite", 2000), ("postgres", 200), long("postgres", 2000)],
    indirect=["database_url"],
)
def test_no_flipped_bit_comes_back_as_data_and_all_other_samples_read(database, flips):
    _, session = record(database, 9)
    recordings, random = Recordings(database), np.random.default_rng(5)
    whole, rows = read_all(recordings, session), stored(database)
    for _ in range(flips // 100):
        hit = [rows[number] for number in random.choice(len(rows), 100, replace=False)]
        changes = [flipped(random, row) for row in hit]
        with database.write() as tx:
            for row, values in zip(hit, changes, strict=True):
                change(tx, row, **values)
        left = without(whole, hit)
        np.testing.assert_equal(read_all(recordings, session), left)

        recording = recordings.open(session)
        for stream in recording.timeline.streams:
            assert {gap.cause for gap in stream.gaps} <= {"damaged"}
            assert recording.count(stream) == len(left[stream.id])
            edges_ns = [ns for gap in stream.gaps for ns in (gap.start_ns, gap.end_ns)]
            in_gap = np.searchsorted(edges_ns, whole[stream.id][:, 1], side="right") % 2 > 0
            is_lost = ~np.isin(whole[stream.id][:, 0], left[stream.id][:, 0])
            assert in_gap.tolist() == is_lost.tolist(), stream.description.name

        with database.write() as tx:
            for row, values in zip(hit, changes, strict=True):
                change(tx, row | values, **row)
        assert not any(stream.gaps for stream in recordings.open(session).timeline.streams)
    np.testing.assert_equal(read_all(recordings, session), whole)


def test_the_zip_of_a_damaged_session_is_whole_and_verify_names_the_batch(sqlite, tmp_path):
    bench, session = record(sqlite)
    recordings = Recordings(sqlite)
    whole = read_all(recordings, session)
    where = (("b/microphones", 5000), ("c/uneven", 250), ("c/events", 100), ("c/state", 5))
    hit = [batch_of(bench, session, *each) for each in where]
    with sqlite.write() as tx:
        for row in hit:
            change(tx, row, payload=row["payload"][:-1] + bytes([row["payload"][-1] ^ 1]))
    said = damage_in(sqlite, tmp_path)
    assert len(said) == 4
    assert all("(in take, take 1): its samples do not match their checksum" in s for s in said)
    assert f"Batch {hit[0]['sequence']} of b/microphones" in " ".join(said)
    # The state of the fourth second must not pass for that of the fifth.
    assert bench.read(session, "c/state", 2_500_000_000)["values"].tolist() == [6]

    recording = recordings.open_checked(session)
    assert recording.session.revision == 2
    assert bench.gaps(session, "b/microphones") == [(2, 2.1, "damaged")]
    (path := tmp_path / "session.zip").write_bytes(b"".join(archive(Session(recording), tmp_path)))
    with zipfile.ZipFile(path) as files:
        (name,) = (each for each in files.namelist() if each.endswith(".wav"))
        sound, _ = soundfile.read(io.BytesIO(files.read(name)), dtype="int16")
    frames, _, values = whole[hit[0]["stream_id"]].T
    assert sound[sound != 0].tolist() == values[frames // 100 != 50].tolist()
    assert not sound[2006:2104].any()

    with closing(Database(f"sqlite:///{tmp_path}/other.sqlite")) as other:
        restore(other, path, quietly)
        np.testing.assert_equal(read_all(Recordings(other), session), without(whole, hit))
        assert Bench(other).gaps(session, "b/microphones") == [(2, 2.1, "damaged")]
        # What was imported has checksums too.
        with other.write() as tx:
            change(tx, row := batch_of(Bench(other), session, "a/counter", 500), last_frame=7)
        np.testing.assert_equal(read_all(Recordings(other), session), without(whole, [*hit, row]))
        assert [gap[2] for gap in Bench(other).gaps(session)] == ["damaged"]

    # The gap outlasts a new layout.
    with sqlite.write() as tx:
        sessions.raise_revision(tx, session)
    assert bench.gaps(session, "b/microphones") == [(2, 2.1, "damaged")]


def test_the_request_that_meets_damage_first_gets_what_later_ones_get(sqlite, start_hub):
    bench, session = record(sqlite)
    hub, route = start_hub(sqlite.url), f"/sessions/{session}"
    ids = {each["name"]: each["id"] for each in hub.get(route)["streams"]}

    def fetch(path, **options):
        return io.BytesIO(
            hub.http.get(f"{route}/{path}", params=options).raise_for_status().content
        )

    def wav_in_zip():
        with zipfile.ZipFile(fetch("export.zip")) as files:
            manifest = json.loads(files.read("manifest.json"))["session"]
            (name,) = (each for each in files.namelist() if each.endswith(".wav"))
            return files.read(name), [each["gaps"] for each in manifest["streams"]]

    def exported():
        build = hub.http.post(f"{route}/exports", json={"format": "bwf"}).json()["id"]
        until(lambda: hub.get(f"/builds/{build}")["state"] == "done")
        return hub.get(f"/builds/{build}")["result"]["version"]

    opened = Client(hub.url, TOKEN).session(session)

    def gaps_read():
        return [dict(each) for each in opened.read("b/microphones").gaps]

    sound, uneven = (f"streams/{ids[name]}" for name in ("b/microphones", "c/uneven"))
    for name, frame, read in (
        ("b/microphones", 3300, gaps_read),
        ("b/microphones", 3500, lambda: fetch(f"{sound}.wav").getvalue()),
        ("b/microphones", 3700, lambda: fetch(f"{sound}.wav", raw=True).getvalue()),
        ("b/microphones", 4000, lambda: soundfile.read(fetch(f"{sound}.wav", rate=500))),
        ("b/microphones", 4500, wav_in_zip),
        ("b/microphones", 5000, exported),
        ("c/uneven", 250, lambda: dict(np.load(fetch(f"{uneven}.npz", rate=50)))),
    ):
        before, row = hub.get(route), batch_of(bench, session, name, frame)
        with sqlite.write() as tx:
            change(tx, row, payload=row["payload"][:-1] + bytes([row["payload"][-1] ^ 1]))
        first, after = read(), hub.get(route)
        np.testing.assert_equal(first, read())
        assert after["version"] != before["version"]
        (new,) = (each for each in after["quality"] if each not in before["quality"])
        assert (new["stream"], new["kind"], new["cause"]) == (name, "missing", "damaged")


@pytest.mark.parametrize(
    "statement",
    ["last_frame = last_frame + 64", "sequence = sequence + 4096", "epoch = CAST(x'ff' AS TEXT)"],
)
def test_a_header_that_is_damaged_before_the_timeline_moves_no_sample(sqlite, tmp_path, statement):
    bench, session = record(sqlite)
    row = batch_of(bench, session, "a/counter", 500)
    with sqlite.write() as tx:
        own = "stream_id = :stream_id AND sequence = :sequence"
        tx.execute(sa.text(f"UPDATE batches SET {statement} WHERE {own}"), row)
        tx.execute(schema.layouts.delete())
    assert bench.gaps(session) == [(2, 2.1, "damaged")]
    assert bench.values(session) == [*range(300, 500), *range(510, 700)]
    assert "its header does not match" in damage_in(sqlite, tmp_path)[0]


def test_a_page_that_sqlite_cannot_read_costs_only_its_batch(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/own.sqlite")) as database:
        bench = Bench(database)
        noise = np.random.default_rng(1).integers(-(2**15), 2**15, (480_000, 2)).astype(np.int16)
        bench.add_agent("b", Playback(noise, 48_000, ("main", None)))
        session, _ = begin(bench, after_s=3)
        bench.run(1)
        bench.finish(session)
        count = len(bench.values(session, "b/microphones"))
        payload = batch_of(bench, session, "b/microphones", 168_000)["payload"]
    with closing(sqlite3.connect(path := tmp_path / "own.sqlite")) as file:
        file.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    content = bytearray(path.read_bytes())
    # Each page of a long value begins with the number of the next.
    at = max(content.find(payload[n : n + 32]) for n in (6000, 6100))
    content[at - at % 4096] ^= 64
    path.write_bytes(content)
    with closing(Database(f"sqlite:///{path}")) as database:
        assert len(Bench(database).values(session, "b/microphones")) == count - 4800
        assert Bench(database).gaps(session, "b/microphones") == [(0.5, 0.6, "damaged")]


def test_batches_from_before_the_upgrade_get_their_checksums(database, tmp_path):
    bench, session = record(database)
    before, row = stored(database), batch_of(bench, session, "a/counter", 500)
    with database.write() as tx:
        tx.execute(BATCHES.update().values(header_crc=None, payload_crc=None))
        change(tx, row, payload=row["payload"][:-1])
    assert bench.values(session) == [*range(300, 500), *range(510, 700)]
    preparer = Preparer(database, Sessions(database, tmp_path))
    until(lambda: preparer.step() or sum(not each["header_crc"] for each in stored(database)) == 1)
    now = stored(database)
    assert [each for each in before if each not in now] == [row]
    assert bench.gaps(session) == [(2, 2.1, "damaged")]
    (said,) = damage_in(database, tmp_path)
    assert said.startswith(f"Batch {row['sequence']} of a/counter")


def test_the_checksum_of_a_header_never_changes(sqlite):
    info = streams.BatchInfo(
        "s", "r", 1, "e", 2, 3, 4, 5, 5, 6, 7, 8, 9, None, False, "raw", 10, 11
    )
    with sqlite.write() as tx:
        streams.add_batches(tx, [streams.Batch(info, b"123456789")])
    (row,) = stored(sqlite)
    assert (row["header_crc"], row["payload_crc"]) == (0xDCD726D6, 0xCBF43926)
