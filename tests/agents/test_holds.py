"""No hub on another database can cost a take."""

import pytest

from deixis.clocks import HostClock
from deixis.streams import StreamDescription
from deixis.wire import Tick
from deixis_agents.runtime.collector import Collector
from deixis_agents.runtime.spool import Spool
from tests.support import holds
from tests.support.bench import Bench
from tests.unity.ticks import NUMBERS, numbers


class SpoolingAgent:
    def __init__(self, folder):
        self.folder, self.spool = folder, None
        self.restart()

    def restart(self, limit=10**9):
        if self.spool:
            self.spool.close()
        self.spool, self._collector = Spool(self.folder, limit), Collector("x", HostClock())
        self._stream = self._collector.open(StreamDescription(**NUMBERS))

    def connect(self, database_id):
        self.spool.assign(database_id)
        self.spool.rewind()
        self._ticks = []

    def capture(self, values):
        for value in values:
            self._stream.add([value])
            self.spool.append(lambda declare_all: self._collector.tick(declare_all=declare_all))

    def deliver(self, take=None):
        """All that this connection has delivered."""
        while record := self.spool.read():
            self._ticks.append(Tick.from_bytes(record[0]))
            self.spool.acknowledge(record[1], None, take)
        return numbers(self._ticks)

    def alarm(self):
        return self.spool.holds.problem or ""


@pytest.mark.parametrize("case", holds.CASES)
def test_holds(tmp_path, case):
    agent = SpoolingAgent(tmp_path)
    try:
        case(agent)
    finally:
        agent.spool.close()


def test_the_hub_asks_for_a_hold_until_the_take_has_all_of_this_agent(sqlite):
    bench = Bench(sqlite)
    near, far = bench.add_agent("near"), bench.add_agent("far")
    bench.run(3)
    assert "hold" not in near.acks[-1].model_dump()
    session = bench.start("pilot")
    bench.run(1)
    assert near.acks[-1].hold == "pilot, take 1"
    far.cut_off()
    bench.stop(session)
    bench.run(1)
    assert near.acks[-1].hold == "pilot, take 1"
    bench.run(4)
    assert (near.acks[-1].hold, bench.open(session).session.state) == (None, "draining")


def test_a_copy_made_during_a_take_does_not_claim_it(sqlite):
    bench = Bench(sqlite)
    agent = bench.add_agent()
    bench.run(1)
    session = bench.start("pilot")
    for database_id, hold in ((sqlite.id, "pilot, take 1"), ("c" * 16, None)):
        bench.kill_hub()
        sqlite.id = database_id
        bench.start_hub()
        bench.run(1)
        assert agent.acks[-1].hold == hold
    bench.stop(session)
    bench.start("own")
    bench.run(1)
    assert agent.acks[-1].hold == "own, take 1"
