"""Each documented limit, tested on a real hub."""

import json
import socket as sockets
from contextlib import ExitStack, contextmanager

import pytest
import zstandard
from websockets.exceptions import ConnectionClosed

from deixis.streams import StreamDescription
from deixis.wire import BatchHeader, Tick, TickHeader
from deixis_server.recording.ingest import validation
from deixis_server.storage.streams import StoredStream
from tests.support.access import bearing, socket
from tests.support.processes import TOKEN

MIB = 2**20
ID = "a" * 8
WIDE = StreamDescription(name="wide", kind="x", timing="events", dtype="uint8", shape=(65_536,))


@contextmanager
def agent(hub, name):
    with socket(hub, "agent", bearing(TOKEN)) as opened:
        opened.send(json.dumps({"type": "hello", "protocol": 1, "agent": name, "run": ID}))
        opened.first = json.loads(opened.recv(30))
        yield opened


def tick(payloads=(), **header):
    fixed = {"run": ID, "sequence": 0, "epoch": ID, "host_ns": 0, "wall_offset_ns": 0}
    return Tick(TickHeader(**fixed | header), payloads)


def test_a_large_body_is_refused_by_its_length_alone_or_as_it_comes(hub):
    with sockets.create_connection(("127.0.0.1", hub.port), 30) as raw:
        raw.sendall(b"POST /api/v1/sessions HTTP/1.1\r\nHost: x\r\nContent-Length: 5000000\r\n\r\n")
        assert raw.recv(100).startswith(b"HTTP/1.1 413")
    for path in ("/sessions", f"{hub.url}/"):
        reply = hub.http.post(path, content=(bytes(MIB) for _ in range(5)))
        assert (reply.status_code, "over 4 MiB" in reply.json()["detail"]) == (413, True)


def test_a_file_may_be_larger_and_has_a_limit_of_its_own(hub):
    assert "over 4 MiB" not in hub.http.put("/rooms/x", content=bytes(5 * MIB)).json()["detail"]
    with sockets.create_connection(("127.0.0.1", hub.port), 30) as raw:
        head = f"PUT /api/v1/rooms/x HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
        raw.sendall(f"{head}Content-Length: {2**40}\r\n\r\n".encode())
        assert raw.recv(100).startswith(b"HTTP/1.1 422")
    reply = hub.http.post("/imports", json={"files": [{"name": "a.wav", "size": 51 * 10**9}]})
    assert "over 50 GB" in reply.json()["detail"]


def test_a_message_or_a_header_over_its_limit_ends_the_connection(hub):
    def send(opened):
        opened.send(bytes(64 * MIB + 1))
        opened.recv(30)

    with agent(hub, "large") as opened, pytest.raises(ConnectionClosed):
        send(opened)
    with agent(hub, "header") as opened:
        opened.send((9 * MIB).to_bytes(4, "little") + b" " * 9 * MIB)
        assert "8 MiB at most" in json.loads(opened.recv(30))["reason"]


def test_an_agent_has_2000_streams_open_at_most(hub):
    def declaring(first, end):
        streams = {f"{n:08x}": WIDE.model_copy(update={"name": f"s{n}"}) for n in range(first, end)}
        return tick(streams=streams).to_bytes()

    with agent(hub, "many") as opened:
        opened.send(declaring(0, 2000))
        assert json.loads(opened.recv(30))["type"] == "ack"
        opened.send(declaring(2000, 2001))
        assert "over 2000 streams open" in json.loads(opened.recv(30))["reason"]


def test_a_hub_serves_500_agents_at_most(start_hub):
    hub = start_hub()
    with ExitStack() as stack:
        replies = [stack.enter_context(agent(hub, f"a{n}")).first for n in range(501)]
    assert {each["type"] for each in replies[:500]} == {"welcome"}
    assert "500 agents at most" in replies[500]["reason"]


def test_a_small_tick_cannot_unpack_to_gigabytes_and_what_is_refused_is_a_gap():
    count = 500
    payload = zstandard.compress(bytes(count * (65_536 + 24)))
    fixed = {"stream": ID, "since_host_ns": 0, "encoding": "delta-zstd", "size": len(payload)}
    batches = [BatchHeader(sequence=n, count=count, rows=count, **fixed) for n in range(1000)]
    bomb = tick((payload,) * 1000, batches=batches)
    checked, _ = validation.check(bomb, "a", {ID: StoredStream(ID, "a", WIDE)})
    assert (len(checked.batches), len(checked.gap_causes)) == (8, 992)
    assert "its tick unpacks to over 256 MiB" in checked.refusals[0]
