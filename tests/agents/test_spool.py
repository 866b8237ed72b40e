import errno
import os
from contextlib import closing

import numpy as np
import pytest

from deixis.clocks import MILLISECOND_NS, HostClock
from deixis.errors import ConflictError
from deixis.streams import StreamDescription
from deixis.wire import Tick
from deixis_agents.runtime import collector as collector_module
from deixis_agents.runtime.collector import Collector
from deixis_agents.runtime.spool import Spool

NOISE = StreamDescription(name="n", kind="n", timing="frames", dtype="uint8", shape=(1000,))


class Source:
    """Makes a tick of about 1 kB every 100 ms of its own time."""

    def __init__(self):
        self.now_ns = 0
        self.collector = Collector("x", HostClock(*[lambda: self.now_ns] * 3))
        self.stream = self.collector.open(NOISE)
        self._random = np.random.default_rng(0)

    def fill(self, spool, ticks):
        for _ in range(ticks):
            self.stream.add(self._random.integers(0, 256, 1000))
            self.now_ns += 100 * MILLISECOND_NS
            spool.append(lambda declare_all: self.collector.tick(declare_all=declare_all))


def drain(spool, acknowledge=False):
    ticks = []
    while record := spool.read():
        ticks.append(Tick.from_bytes(record[0]).header)
        if acknowledge:
            spool.acknowledge(record[1], ticks[-1].host_ns)
    return ticks


def sequences(spool):
    return [header.sequence for header in drain(spool)]


def test_what_is_not_acknowledged_is_sent_again_also_by_the_next_process(tmp_path):
    with closing(Spool(tmp_path)) as spool:
        Source().fill(spool, 5)
        spool.read()
        spool.acknowledge(spool.read()[1], None)
        assert sequences(spool) == [2, 3, 4]
        spool.rewind()
        assert sequences(spool) == [2, 3, 4]
    with closing(Spool(tmp_path)) as spool:
        assert sequences(spool)[-3:] == [2, 3, 4]


def test_segments_are_deleted_once_acknowledged_and_each_declares_its_streams(tmp_path):
    with closing(Spool(tmp_path)) as spool:
        Source().fill(spool, 700)
        assert len(list(tmp_path.glob("*/*.ticks"))) == 3
        declaring = [header.sequence for header in drain(spool, acknowledge=True) if header.streams]
        assert declaring == [0, 300, 600]
        assert len(list(tmp_path.glob("*/*.ticks"))) == 1
    assert list(tmp_path.glob("*/*.ticks")) == []


def test_one_process_at_a_time(tmp_path):
    with closing(Spool(tmp_path)), pytest.raises(ConflictError, match="Another agent"):
        Spool(tmp_path)


def test_the_disk_is_synced_only_when_a_tick_has_waited_5_s(tmp_path, monkeypatch):
    synced, source = [], Source()
    monkeypatch.setattr(os, "fsync", lambda _: synced.append(source.now_ns / 1e9))
    with closing(Spool(tmp_path)) as spool:
        for _ in range(10):
            source.fill(spool, 20)
            drain(spool, acknowledge=True)
        assert synced == []
        source.fill(spool, 60)
        assert set(synced) == {25.1}


@pytest.mark.parametrize(
    ("damage", "kept"),
    [
        (lambda data: data[:-500], [0, 1, 2, 3]),
        (lambda data: data + bytes(4096), [0, 1, 2, 3, 4]),
        (lambda data: data[:3500] + bytes([data[3500] ^ 1]) + data[3501:], [0, 1, 3, 4]),
        (lambda data: data[:3], []),
    ],
    ids=["torn", "zero-filled", "flipped-bit", "barely-begun"],
)
def test_damage_costs_only_the_records_that_it_touches(tmp_path, damage, kept):
    with closing(Spool(tmp_path)) as spool:
        Source().fill(spool, 5)
    (path,) = tmp_path.glob("*/*.ticks")
    path.write_bytes(damage(path.read_bytes()))
    with closing(Spool(tmp_path)) as spool:
        Source().fill(spool, 1)
        assert sequences(spool) == [*kept, 0]


def test_a_full_spool_sheds_the_middle_reports_it_and_keeps_state(tmp_path):
    source = Source()
    state = source.collector.open_json("room", "room", state=True)
    with closing(Spool(tmp_path, limit_bytes=400_000)) as spool:
        source.fill(spool, 500)
        state.add_json("kitchen")
        source.fill(spool, 500)
        assert "spool is full" in spool.problem()
        assert sum(path.stat().st_size for path in tmp_path.glob("*/*.ticks")) < 460_000
        ticks = drain(spool)
    kept = [b.sequence for tick in ticks for b in tick.batches if b.stream == source.stream.id]
    shed = sorted(set(range(1000)) - set(kept))
    assert shed == list(range(shed[0], shed[-1] + 1))
    assert 50 < shed[0] < 500 < shed[-1] < 950
    gaps = [gap for tick in ticks for gap in tick.gaps]
    assert {gap.cause for gap in gaps} == {"spool_full"}
    assert all(any(g.since_host_ns <= n * 10**8 < g.until_host_ns for g in gaps) for n in shed)
    assert [
        b.count for tick in ticks for b in tick.batches if b.stream == state.id and b.count
    ] == [1]


def test_a_full_disk_is_reported_and_ticks_still_go_out(tmp_path):
    source = Source()
    with closing(Spool(tmp_path)) as spool:
        (tmp_path / "unassigned" / "000000000000.ticks").symlink_to("/dev/full")
        source.fill(spool, 3)
        assert "No space left" in spool.problem()
        assert sequences(spool) == [0, 1, 2]


def test_a_backlog_waits_for_its_own_database(tmp_path):
    source = Source()
    with closing(Spool(tmp_path)) as spool:
        source.fill(spool, 2)
        spool.assign("aaaaaaaa")
        spool.assign("bbbbbbbb")
        source.fill(spool, 1)
        (header,) = drain(spool, acknowledge=True)
        assert (header.sequence, list(header.streams)) == (2, [source.stream.id])
        assert str(tmp_path / "aaaaaaaa") in spool.holds.problem
    with closing(Spool(tmp_path)) as spool:
        spool.assign("aaaaaaaa")
        assert sequences(spool) == [0, 1, 2]


def test_a_device_never_waits_and_what_does_not_fit_is_a_gap():
    source = Source()
    offered = collector_module.MAX_WAITING_BYTES // 1000 + 100
    for _ in range(offered):
        source.stream.add(np.zeros(1000))
    header = source.collector.tick().header
    assert 0 < header.batches[0].count < offered - 100
    assert [gap.cause for gap in header.gaps] == ["agent_overrun"]


def test_what_waited_in_memory_goes_to_the_disk_once_it_has_room(tmp_path):
    source, path = Source(), tmp_path / "unassigned" / "000000000000.ticks"
    with closing(Spool(tmp_path)) as spool:
        path.symlink_to("/dev/full")
        source.fill(spool, 3)
        path.unlink()
        source.fill(spool, 1)
        assert spool.problem() is None
    with closing(Spool(tmp_path)) as spool:
        assert sequences(spool) == [0, 1, 2, 3]


def test_a_sync_that_fails_is_reported_and_ends_nothing(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail)
    with closing(Spool(tmp_path)) as spool:
        Source().fill(spool, 51)
        assert "Input/output error" in spool.problem()
        assert sequences(spool) == list(range(51))


@pytest.mark.parametrize("marker", [None, b"", bytes(8)], ids=["absent", "empty", "zeros"])
def test_a_lost_marker_strands_no_backlog(tmp_path, marker):
    with closing(Spool(tmp_path)) as spool:
        spool.assign("aaaaaaaa")
        Source().fill(spool, 2)
    (tmp_path / "database").unlink()
    if marker is not None:
        (tmp_path / "database").write_bytes(marker)
    with closing(Spool(tmp_path)) as spool:
        source = Source()
        source.fill(spool, 2)
        spool.assign("aaaaaaaa")
        source.fill(spool, 1)
        assert sequences(spool) == [0, 1, 0, 1, 2]
    with closing(Spool(tmp_path)) as spool:
        assert sequences(spool) == [0, 1, 0, 1, 2]


def test_a_deleted_segment_is_reported_and_blocks_nothing_after_it(tmp_path):
    source = Source()
    with closing(Spool(tmp_path)) as spool:
        source.fill(spool, 302)
        for path in tmp_path.glob("*/*.ticks"):
            path.unlink()
        source.fill(spool, 2)
        assert sequences(spool) == [302, 303]
        assert "damaged" in spool.problem()
