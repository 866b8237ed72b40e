import shutil

import pytest

from deixis.clocks import MILLISECOND_NS
from tests.support import holds
from tests.unity.ticks import NUMBERS, STATE, numbers, unread
from tests.unity.toolchain import HarnessError

FIRST, SECOND = "a" * 16, "b" * 16


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "spool"


def reopen(core, folder, limit=10**9):
    core.open_spool(folder=str(folder), limit=limit)
    core.open(description=NUMBERS)


def spool(core, values):
    for value in values:
        core.clock(ns=value * 100 * MILLISECOND_NS)
        core.add(name="numbers", values=[value])
        core.spool()


def test_one_process_has_the_spool_until_it_dies(core, start_harness, folder):
    reopen(core, folder)
    spool(core, [1, 2])
    other = start_harness("bench")
    other.begin(name="x")
    with pytest.raises(HarnessError, match="If another agent has it, stop that one"):
        reopen(other, folder)
    core.kill()
    reopen(other, folder)
    assert numbers(unread(other)) == [1, 2]


def test_only_what_is_unacknowledged_is_sent_again_and_to_its_own_database(core, folder):
    reopen(core, folder)
    spool(core, [1])
    assert not core.rewind(database=FIRST)
    ticks = unread(core)
    core.acknowledge()
    spool(core, [2])
    assert numbers(ticks + unread(core)) == [1, 2]
    core.rewind(database=FIRST)
    assert numbers(unread(core)) == [2]

    assert core.rewind(database=SECOND)
    spool(core, [3])
    assert numbers(unread(core)) == [3]
    core.acknowledge()
    (problem,) = core.problems()
    assert str(folder / FIRST) in problem
    reopen(core, folder)
    assert core.rewind(database=FIRST)
    assert numbers(unread(core)) == [1, 2, 3]
    assert core.problems() == []


def test_damage_costs_only_the_records_that_it_touches(core, folder):
    reopen(core, folder)
    spool(core, range(1, 7))
    (path,) = folder.glob("*/*.ticks")
    content = bytearray(path.read_bytes())
    content[content.index(b'"sequence":2,"epoch"') + 40] ^= 1
    path.write_bytes(content[:-5])
    (path.parent / "notes.ticks").write_text("not ours")
    reopen(core, folder)
    spool(core, [7])
    assert numbers(unread(core)) == [1, 2, 4, 5, 7]


def test_a_full_spool_sheds_its_middle_but_keeps_state_and_reports_the_gap(core, folder):
    reopen(core, folder, limit=100_000)
    core.open(description=STATE)
    for start in range(0, 1000, 100):
        core.add(name="state", values=[start])
        spool(core, range(start, start + 100))
    assert sum(path.stat().st_size for path in folder.glob("*/*.ticks")) < 100_000 * 1.15
    assert "The spool is full" in core.problems()[0]
    ticks = unread(core)
    assert numbers(ticks, "state") == list(range(0, 1000, 100))
    kept = numbers(ticks)
    assert kept == sorted(kept)
    assert {0, 999} < set(kept) < set(range(1000))
    gaps = [gap for tick in ticks for gap in tick.header.gaps if gap.cause == "spool_full"]
    for lost in set(range(1000)) - set(kept):
        assert any(g.since_host_ns <= lost * 100 * MILLISECOND_NS <= g.until_host_ns for g in gaps)
    core.acknowledge()
    spool(core, [1000])
    assert core.problems() == []
    assert len(list(folder.glob("*/*.ticks"))) <= 2


def test_what_the_disk_refuses_waits_in_memory(core, folder):
    reopen(core, folder)
    shutil.rmtree(folder / "unassigned")
    spool(core, [1, 2])
    assert "Cannot write to the spool" in core.problems()[0]
    core.rewind(database=FIRST)
    spool(core, [3])
    assert numbers(unread(core)) == [1, 2, 3]


class SpoolingAgent:
    def __init__(self, core, folder):
        self._core, self.folder = core, folder
        self.restart()

    def restart(self, limit=10**9):
        self._core.begin(name="x")
        reopen(self._core, self.folder, limit)

    def connect(self, database_id):
        self._core.rewind(database=database_id)
        self._ticks = []

    def capture(self, values):
        spool(self._core, values)

    def deliver(self, take=None):
        self._ticks += unread(self._core)
        self._core.acknowledge(hold=take)
        return numbers(self._ticks)

    def alarm(self):
        return " ".join(self._core.problems())


def test_samples_are_held_for_a_database_that_the_agent_has_left(core, tmp_path):
    for case in holds.CASES:
        case(SpoolingAgent(core, tmp_path / case.__name__))


def test_geometry_is_held_too(core, folder):
    holds.meet_the_wrong_hub(SpoolingAgent(core, folder), "pilot, take 2")
    name = f"{core.keep_geometry()}.glb"
    assert {path.parent.name for path in folder.glob(f"*/{name}")} == {holds.RIGHT, holds.WRONG}
