"""No request can use up the memory of a hub that is recording."""

import gzip
import hashlib
import io
import itertools
import json
import os
import socket as sockets
import struct
import time
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import anyio
import numpy as np
import pytest
import soundfile
from fastapi import HTTPException
from pydantic import ValidationError
from websockets.exceptions import ConnectionClosed

from deixis import wire
from deixis.errors import BadInputError, describe_invalid
from deixis.scene import ObjectDescription, RoomDescription
from deixis.streams import StreamDescription
from deixis_agents.runtime.agent import Agent, AgentSettings
from deixis_server.api.connections import MAX_HTTP_CONNECTIONS
from deixis_server.api.queues import Queue
from deixis_server.api.shared_downloads import AT_ONCE, SharedDownloads
from deixis_server.formats.session_zip.reader import open_session_zip
from deixis_server.formats.wav import reader as wav_reader
from deixis_server.jobs import child_process
from deixis_server.scenes.rooms import assembly, files, gltf
from deixis_server.session.samples.recording import Recordings
from deixis_server.session.sync import timeline_process
from tests.support.access import bearing, socket
from tests.support.bench import Bench
from tests.support.costly import black_png, capped, glb, ones, zip_of_manifests
from tests.support.processes import DEIXIS, TOKEN, running, stream_of, until

JSON = {"Content-Type": "application/json"}
COUNTER = StreamDescription(name="counter", kind="counter", timing="events", dtype="int64")


def counting_agent(hub):
    def count(collector):
        stream = collector.open(COUNTER)
        for agent.counted in itertools.count():
            stream.add(agent.counted)
            if collector.stopping.wait(0.02):
                return

    agent = Agent(count, AgentSettings("counter", hub.url, TOKEN, hub.folder / "spool"))
    agent.stopping = agent.collector.stopping
    return agent


def imported(hub, name, content):
    """The build, once it has ended."""
    begun = hub.http.post("/imports", json={"files": [{"name": name, "size": len(content)}]})
    path = f"/imports/{begun.raise_for_status().json()['id']}"
    hub.http.put(f"{path}/files/0", content=content).raise_for_status()
    build = f"/builds/{hub.http.post(f'{path}/start').json()['id']}"
    until(lambda: hub.get(build)["state"] in ("done", "failed"))
    return hub.get(build)


def sound(seconds, rate_hz=48_000, channels=1):
    noise = np.random.default_rng(0).integers(-999, 999, (seconds * rate_hz, channels), np.int16)
    soundfile.write(file := io.BytesIO(), noise, rate_hz, format="WAV")
    return file.getvalue()


def at_once(count, ask):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: ask(), range(count)))


def refusal(reply):
    assert reply.status_code in (413, 422)
    assert len(reply.content) < 500
    return reply.json()["detail"]


def send_costly_rooms(hub):
    claimed = glb(claimed_vertices=90_000_000)
    path = f"/geometry/{hashlib.sha256(claimed).hexdigest()}"
    assert "90,000,000 vertices" in refusal(hub.http.put(path, content=claimed))
    textured = glb(textures=12, picture=black_png(8192))
    assert "805,306,368 pixels" in refusal(hub.http.put("/rooms/a", content=textured))
    placed = glb(triangles=20_000, copies=1000)
    assert "20,002,000 vertices" in refusal(hub.http.put("/rooms/a", content=placed))


def send_long_lists(hub, session_id):
    def send(method, path, field, size):
        body = f'{{"name": "a", "{field}": {ones(size)}}}'
        return refusal(hub.http.request(method, path, content=body, headers=JSON))

    assert "over 100,000 values" in send("PUT", "/checklist/plan", "rooms", 4_000_000)
    assert "over 100,000 values" in send("POST", "/sessions", "participants", 400_000)
    assert "participants" in send("PATCH", f"/sessions/{session_id}", "participants", 190_000)


def read_much_at_once(hub, recording_id, sound_id):
    def digest():
        content = hub.http.get(path).raise_for_status().content
        return len(content), zlib.crc32(memoryview(content)[200:])  # The header holds the time.

    stream = stream_of(hub.get(f"/sessions/{sound_id}"), "audio")
    path = f"/sessions/{sound_id}/streams/{stream['id']}.wav?rate=48000"
    ((size, _),) = set(at_once(40, digest))
    assert size == pytest.approx(63 * 48_000 * 4, abs=200)
    assert set(at_once(20, lambda: hub.get(f"/sessions/{recording_id}")["id"])) == {recording_id}


def mark_beside_stalled_requests(hub, session_id):
    head = b"POST /api/v1/sessions HTTP/1.1\r\nHost: x\r\nContent-Length: 4000000\r\n\r\n"
    with ExitStack() as stack:
        stalled = []
        for _ in range(MAX_HTTP_CONNECTIONS + 50):
            stalled.append(stack.enter_context(sockets.create_connection(("127.0.0.1", hub.port))))
            stalled[-1].setblocking(False)
            stalled[-1].send(head + bytes(300_000))

        def is_closed(connection):
            with suppress(BlockingIOError):
                with suppress(ConnectionError):
                    return not connection.recv(1000)
                return True
            return False

        until(lambda: sum(map(is_closed, stalled)) >= 50)
        hub.http.post(f"/sessions/{session_id}/markers", json={"label": "busy"}).raise_for_status()


def leave_large_messages_unfinished(hub):
    with ExitStack() as stack:
        opening = (socket(hub, "live", bearing(TOKEN), close_timeout=0) for _ in range(3))
        viewers = list(map(stack.enter_context, opening))
        for viewer in viewers:
            with suppress(OSError):
                # The head of a masked binary frame of 60 MB, and most of it.
                viewer.socket.sendall(struct.pack(">BBQI", 0x82, 0xFF, 60 * 10**6, 0))
                viewer.socket.sendall(bytes(50 * 10**6))
        with pytest.raises(ConnectionClosed):
            [viewers[0].recv(30) for _ in range(2)]


def test_a_recording_hub_stays_under_1_gb_and_loses_no_sample(start_hub):
    hub = start_hub(program=DEIXIS)  # A fork has libraries in memory that a hub may never load.
    with capped(hub.process.pid), running(agent := counting_agent(hub)):
        sound_id = imported(hub, "talk.wav", sound(63))["result"]["session_id"]
        hub.await_live("counter")
        session_id = hub.record()
        first = agent.counted + 25  # Half a second later, which is beyond the clocks' error.
        send_costly_rooms(hub)
        send_long_lists(hub, session_id)
        read_much_at_once(hub, session_id, sound_id)
        mark_beside_stalled_requests(hub, session_id)
        leave_large_messages_unfinished(hub)
        refused = imported(hub, "session.zip", zip_of_manifests(12, 250 * 10**6))
        assert "its manifests are over 64 MiB" in refused["detail"]
        last = agent.counted - 25
        session = hub.finish(session_id)
    counter = stream_of(session, "counter")
    values = hub.arrays(session, counter)["values"].tolist()
    assert values == list(range(values[0], values[-1] + 1))
    assert (values[0] <= first < last <= values[-1], counter["gaps"]) == (True, [])
    assert [each["label"] for each in session["markers"]] == ["busy"]


def test_a_list_of_wrong_items_costs_one_error_and_a_short_message():
    with pytest.raises(ValidationError) as raised:
        wire.TickHeader(batches=[{}] * 1000, streams={"x" * 1000: 1, "y": 2})
    assert raised.value.error_count() < 20
    assert len(describe_invalid(raised.value.errors())) < 300
    with pytest.raises(BadInputError, match="over 250,000 JSON values"):
        wire.parse_agent_message(ones(10**6))


def test_equal_downloads_are_made_once_but_never_from_before_they_were_asked_for(tmp_path):
    made, active, got = [], set(), []

    async def read(downloads, key):
        def make(download):
            active.add(download)
            made.append((key, len(active)))
            time.sleep(0.05)
            active.remove(download)
            return "name", [key.encode(), b"!"]

        async with downloads.reading(key, tmp_path, make) as download:
            got.append(b"".join([part async for part in download.parts()]))

    async def main():
        downloads = SharedDownloads()
        async with anyio.create_task_group() as group:
            for key in "aaaaabcd":
                group.start_soon(read, downloads, key)
            while "a" not in dict(made):
                await anyio.sleep(0.001)
            for key in "aaa":
                group.start_soon(read, downloads, key)

    anyio.run(main)
    assert sorted(key for key, _ in made) == list("aabcd")
    assert max(count for _, count in made) <= AT_ONCE
    assert sorted(got) == [b"a!"] * 8 + [b"b!", b"c!", b"d!"]


def test_waiting_reads_share_one_timeline_and_a_later_read_gets_a_newer(sqlite, monkeypatch):
    monkeypatch.setattr(timeline_process, "_LONG_NS", 2**62)  # The bench's date is long ago.
    bench, recordings = Bench(sqlite), Recordings(sqlite, timeline_process.SharedTimelines())
    bench.add_agent()
    session_id = bench.start()

    def read(asked_ns):
        timeline_process.ASKED_NS.set(asked_ns)
        return recordings.open(session_id).timeline

    bench.run(1)
    asked_ns = time.monotonic_ns()
    first, *others = at_once(20, lambda: read(asked_ns))
    assert all(each is first for each in others)
    bench.run(1)
    (later,) = at_once(1, lambda: read(time.monotonic_ns()))
    assert (later.duration_ns - first.duration_ns) / 1e9 == pytest.approx(1, abs=0.01)


def test_a_queue_serves_a_few_lets_200_wait_and_turns_the_next_away():
    queue, served = Queue(2), []

    async def ask(released):
        async with queue.turn():
            served.append(released.is_set())
            await released.wait()

    async def main():
        released = anyio.Event()
        async with anyio.create_task_group() as group:
            for _ in range(202):
                group.start_soon(ask, released)
            await anyio.wait_all_tasks_blocked()
            with pytest.raises(HTTPException) as refused:
                await ask(released)
            released.set()
        return refused.value

    refused = anyio.run(main)
    assert (refused.status_code, refused.headers) == (503, {"Retry-After": "5"})
    assert served == [False] * 2 + [True] * 200


def test_a_child_that_passes_its_memory_is_ended():
    with pytest.raises(BadInputError, match="takes over 150 MB of memory"):
        child_process.run_in_child("Reading", os.urandom, 900 * 10**6, most_bytes=150 * 10**6)


NESTED = [{"mesh": 0, "children": [n + 1]} for n in range(100)] + [{"mesh": 0}]
NESTED_BOXES = [
    {"name": f"{n}", "axisAlignedBoundingBox": {"center": {}, "size": dict.fromkeys("xyz", n + 1)}}
    for n in range(200)
]
UNUSED = {"type": "MAT4", "componentType": 5126, "count": 10**7}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: glb(triangles=20_000, copies=101), "2,020,000 triangles"),
        (lambda: glb(claimed_vertices=-90_000_000), "90,000,000 vertices"),
        (lambda: glb(copies=20_001), "20,001 nodes"),
        (lambda: glb(nodes=NESTED), "nested over 100 deep"),
        (lambda: glb(accessors=[UNUSED | {"count": 1}] * 3 + [UNUSED]), "numbers in its accessors"),
        (lambda: glb(textures=1, picture=black_png(9000)), "81,000,000 pixels in one texture"),
        (lambda: glb(textures=1, picture=black_png(16_384)), "over 8192 pixels a side"),
        (lambda: ones(5 * 10**6).encode(), "over 2,000,000 JSON values"),
        (lambda: json.dumps(NESTED_BOXES).encode(), "inside each other over 10,000 times"),
    ],
)
def test_a_room_over_a_limit_is_refused_with_its_count(make, cause):
    with pytest.raises(BadInputError, match=cause):
        files.describe(make(), "room")


def test_large_textures_are_held_scaled_down(monkeypatch):
    monkeypatch.setattr(gltf, "HELD_TEXTURE_PIXELS", 4 * 16**2)
    (strip,) = gltf.read_room(glb(textures=4, picture=black_png(64))).objects
    assert [surface.texture.shape for surface in strip.surfaces] == [(16, 16, 3)] * 4


def test_a_room_of_many_files_is_loaded_up_to_a_limit_and_names_the_rest(monkeypatch):
    contents = {f"{n:064}": glb(1000, nodes=[{"mesh": 0, "name": f"{n}"}]) for n in range(4)}
    monkeypatch.setattr(assembly, "MAX_ROOM_BYTES", 400_000)
    objects = [
        ObjectDescription(name=key[-1], pose=(0, 0, 0, 0, 0, 0, 1), geometry=key)
        for key in contents
    ]
    furniture = assembly.GeometryStore(contents.get).furnish(
        RoomDescription(name="a", objects=objects)
    )
    assert furniture.missing == ("2", "3")


@pytest.mark.parametrize(("kept_bytes", "expected"), [(10**8, "12"), (1000, "121")])
def test_a_large_room_is_let_go_before_another_is_loaded(monkeypatch, kept_bytes, expected):
    def read(key):
        reads.append(key[-1])
        return glb(1000, nodes=[{"mesh": 0, "name": "a"}])

    monkeypatch.setattr(assembly, "_KEPT_BYTES", kept_bytes)
    store, reads = assembly.GeometryStore(read), []
    for key in "1121":
        thing = ObjectDescription(name="a", pose=(0, 0, 0, 0, 0, 0, 1), geometry=key * 64)
        assert store.furnish(RoomDescription(name=key, objects=[thing])).missing == ()
    assert "".join(reads) == expected


def session_zip(path, members, method=zipfile.ZIP_DEFLATED):
    listed = [
        {"path": name, "stream_id": None, "size": len(c), "sha256": hashlib.sha256(c).hexdigest()}
        for name, c in members.items()
    ]
    manifest = {"format": "deixis-session", "format_version": 1, "files": listed}
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return path


CLAIMED = glb(claimed_vertices=90_000_000)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: {"a.json.gz": gzip.compress(bytes(2**20)) * 1000}, "holds over 64 MiB"),
        (lambda: {"a.json": ones(7 * 10**6).encode()}, "3,000,000 values"),
        (lambda: {f"{n}{'x' * 50_000}": b"" for n in range(100)}, "list of files is over 4 MiB"),
        (lambda: {f"{hashlib.sha256(CLAIMED).hexdigest()}.glb": CLAIMED}, "90,000,000 vertices"),
    ],
)
def test_a_zip_over_a_limit_is_refused(tmp_path, make, cause):
    def read():
        with open_session_zip(session_zip(tmp_path / "a.zip", make())) as bundle:
            bundle.check(lambda *_: None)
            bundle.read_json(*bundle.files)

    with pytest.raises(BadInputError, match=cause):
        read()


def test_a_zip_that_would_be_unpacked_without_a_limit_is_refused(tmp_path):
    path = session_zip(tmp_path / "a.zip", {}, zipfile.ZIP_BZIP2)
    with (
        pytest.raises(BadInputError, match="Give the zip as it was downloaded"),
        open_session_zip(path),
    ):
        pass


@pytest.mark.parametrize(
    ("rate_hz", "channels", "cause"),
    [
        (1, 1, "a sample rate of 1 Hz, and sound must have 1,000 to 384,000 Hz"),
        (2 * 10**9, 1, "a sample rate of 2,000,000,000 Hz"),
        (384_000, 1000, "1000 channels at 384,000 Hz, and at that rate a file may have 16"),
    ],
)
def test_a_wav_header_that_no_recorder_writes_is_refused(tmp_path, rate_hz, channels, cause):
    content = bytearray(sound(1, 1000, channels))
    struct.pack_into("<I", content, 24, rate_hz)
    (path := tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(BadInputError, match=cause):
        wav_reader.read(path, None, lambda _: None)
