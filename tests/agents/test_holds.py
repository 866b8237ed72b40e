"""No hub on another database can cost a take."""

import shutil
from contextlib import closing

import pytest

from deixis.clocks import HostClock
from deixis.streams import StreamDescription
from deixis.wire import Tick
from deixis_agents.runtime.collector import Collector
from deixis_agents.runtime.spool import Spool
from deixis_server.admin import backups
from deixis_server.settings import Settings
from deixis_server.storage import copies
from deixis_server.storage.database import Database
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


def test_a_new_agent_speaks_of_no_other_database(tmp_path, caplog):
    caplog.set_level("INFO")
    with closing((agent := SpoolingAgent(tmp_path)).spool):
        agent.capture([1])
        agent.connect("a" * 16)
        assert (agent.deliver(), caplog.text) == ([1], "")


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
        sqlite.capture_id = database_id
        bench.start_hub()
        bench.run(1)
        assert agent.acks[-1].hold == hold
    bench.stop(session)
    bench.start("own")
    bench.run(1)
    assert agent.acks[-1].hold == "own, take 1"


def capture_id(url, record=False):
    with closing(Database(url)) as database:
        copies.settle_capture_id(database)
        if record:
            Bench(database).start("own")
        return database.capture_id


def test_a_folder_copied_by_hand_is_another_database_unless_it_was_moved(migrated_sqlite, tmp_path):
    def url(name):
        return f"sqlite:///{tmp_path / name}"

    shutil.copy(migrated_sqlite, tmp_path / "first")
    original = capture_id(url("first"))
    for name in ("moved", "used"):
        shutil.copy(tmp_path / "first", tmp_path / name)
    used = capture_id(url("used"), record=True)
    assert len({original, used, capture_id(url("moved"))}) == 3
    assert capture_id(url("first")) == original
    backups.back_up(Settings(data=tmp_path, database_url=url("first")), tmp_path / "backup", print)
    for name, move in (("trial", False), ("declared", True)):
        settings = Settings(data=tmp_path / name)
        backups.restore(tmp_path / "backup", settings, print, move)
        assert (capture_id(settings.store_url()) == original) == move
    (tmp_path / "first").unlink()
    assert (capture_id(url("moved")), capture_id(url("used"))) == (original, used)


def test_a_copy_on_the_same_postgresql_server_is_another_database(postgres):
    original = capture_id(url := postgres.new_database())
    postgres.run("CREATE DATABASE {0}_copy TEMPLATE {0}".format(url.rpartition("/")[2]))
    assert capture_id(f"{url}_copy") != original == capture_id(url)
