"""What can go wrong. Each is a context: inside it the fault stands and the operator has been told.

Leaving it repairs the fault, and waits until the lab is well.
"""

import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

import psycopg
from websockets.sync.client import connect

from deixis.wire import Tick
from deixis_agents.runtime.segments import SpoolSegment
from deixis_server.api.queues import AT_ONCE_PER_ROUTE
from tests.faults.laptop import true_ns
from tests.support.processes import free_port, until

# A killed agent takes along the tick that it was gathering: 0.1 s, or more on a starved machine.
_UNSPOOLED_NS = 10**9
# Across Start or Stop, a session does not see both runs of the agent.
_DEAD = ("agent_restart", "agent_lost", "not_started")
_ROUTE_THREADS = 40
# One route alone gets only a few of them.
_READS_OF_THOSE = (
    *("services", "releases", "releases/r", "recalls", "participants", "search?q=a"),
    *("builds/b", "builds/b/file", "evictions", "participants/p/withdrawal", "sessions"),
)

_RUN_ON_SQLITE = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None)
database.execute(sys.argv[2])
print(flush=True)
sys.stdin.read()
"""


def _await_no_hub(lab):
    until(lambda: lab.rig() is None)
    lab.alarms.append("No hub")


@contextmanager
def kill_hub(lab):
    lab.hub.kill()
    _await_no_hub(lab)
    yield
    lab.start_hub()
    lab.await_well()


@contextmanager
def kill_database(lab):
    recoveries = lab.postgres.log.read_text().count("automatic recovery")
    lab.postgres.kill()
    lab.await_alarm("not_stored")
    yield
    lab.postgres.start()
    assert lab.postgres.log.read_text().count("automatic recovery") > recoveries
    lab.await_well()


@contextmanager
def kill_hub_and_database(lab):
    with kill_database(lab):
        lab.hub.kill()
        yield
        lab.postgres.start()
        lab.start_hub()


@contextmanager
def kill_agent(lab, agent="natnet"):
    since_ns = true_ns() - _UNSPOOLED_NS
    lab.machines[agent].kill()
    lab.await_alarm("agent_offline", agent)
    yield
    lab.start_agent(agent)
    lab.await_well()
    lab.excuse(agent, since_ns, *_DEAD)


def kill_worker(lab):
    """It has the hub's database open. It is started at once, so that its kill can be timed."""
    worker = lab.machine(f"worker-{true_ns()}", lab.hub.disk)
    worker.start("worker", *lab.store_flags())
    until(lambda: "speech: Loading" in worker.log.read_text(), 180)
    until(lambda: lab.get("/services")["services"][0]["state"] != "absent")

    @contextmanager
    def killed():
        worker.kill()
        yield
        lab.await_well()

    return killed()


@contextmanager
def cut_network(lab, agent="natnet"):
    lab.cables[agent].cut()
    lab.await_alarm("agent_offline", agent)
    yield
    lab.cables[agent].mend()
    lab.await_well()


@contextmanager
def kill_agent_in_mid_message(lab, agent="natnet"):
    lab.cables[agent].cut_in_mid_message()
    until(lambda: lab.cables[agent].is_cut)
    with kill_agent(lab, agent):
        yield
        lab.cables[agent].mend()


@contextmanager
def _other_program(lab, statement):
    """It runs this on the hub's database, and stays connected."""
    if lab.postgres:
        with psycopg.connect(lab.database_url, autocommit=True) as connection:
            connection.execute(statement)
            yield
    else:
        command = [
            sys.executable,
            "-c",
            _RUN_ON_SQLITE,
            lab.hub.folder / "deixis.sqlite",
            statement,
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*lab.hub.enter, *command], **pipes) as process:
            assert process.stdout.readline()
            yield


@contextmanager
def stall_commits(lab):
    """Another program holds a lock. Every socket stays open, and nothing fails."""
    lock = "BEGIN; LOCK TABLE agents, batches IN EXCLUSIVE MODE"  # In the writer's order.
    with _other_program(lab, lock if lab.postgres else "BEGIN IMMEDIATE"):
        _await_nothing_stored(lab)
        yield
    lab.await_well()


@contextmanager
def break_writer(lab):
    """Every commit of samples raises an error that nobody foresaw."""
    if lab.postgres:
        rule = "ALTER TABLE batches ADD CONSTRAINT broken CHECK (false) NOT VALID"
        repair = "ALTER TABLE batches DROP CONSTRAINT broken"
    else:
        rule = "CREATE TRIGGER broken BEFORE INSERT ON batches "
        rule += "BEGIN SELECT RAISE(ABORT, 'broken'); END"
        repair = "DROP TRIGGER broken"
    with _other_program(lab, rule):
        lab.await_alarm("not_stored", words="broken")
        _await_nothing_stored(lab)
        lab.due_tracebacks += 1
        yield
    with _other_program(lab, repair):
        lab.await_well()


def _await_nothing_stored(lab):
    lab.await_alarm("not_stored")
    if until(lab.rig)["recording"]:
        until(lambda: not any(stream["live"] for stream in until(lab.rig)["streams"]))


@contextmanager
def freeze_database(lab):
    """As when its disk hangs: reads wait too."""
    lab.postgres.freeze()
    _await_nothing_stored(lab)
    yield
    lab.postgres.thaw()
    lab.await_well()


@contextmanager
def hold_readers(lab):
    """Requests that wait for a lock take every thread that the hub has for routes."""
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with ExitStack() as readers, psycopg.connect(lab.database_url) as locker:
        locker.execute("LOCK TABLE services, releases, consents, builds, evictions, chunks, tasks")
        for route in _READS_OF_THOSE * AT_ONCE_PER_ROUTE:
            reader = readers.enter_context(closing(HTTPConnection("127.0.0.1", lab.port)))
            reader.request("GET", f"/api/v1/{route}", headers=lab.headers)
            readers.callback(lambda reader=reader: reader.getresponse().read())
        until(lambda: locker.execute(waiting).fetchone()[0] >= _ROUTE_THREADS)
        yield
        lab.await_well()


@contextmanager
def fill_hub_disk(lab):
    lab.hub.disk.fill()
    lab.await_alarm("disk", words="0 more minutes")
    lab.await_alarm("not_stored", meanwhile=lab.hub.disk.keep_full)
    yield
    lab.hub.disk.make_room()
    if lab.postgres:
        lab.postgres.start()  # It stops if it cannot write its log.
    lab.await_well()


@contextmanager
def fill_agent_disk(lab, agent="natnet"):
    """And then its cable is cut, so that its memory holds the only copy."""
    disk = lab.machines[agent].disk
    disk.fill()
    lab.await_alarm("device", agent, "No space left", meanwhile=disk.keep_full)
    with cut_network(lab, agent):
        yield
    disk.make_room()
    until(lambda: "No space left" not in " ".join(until(lab.rig)["alarms"]))


@contextmanager
def fill_spool(lab, agent="natnet"):
    machine = lab.machines[agent]

    def restart(*flags):
        since_ns = true_ns() - _UNSPOOLED_NS
        machine.stop()
        lab.start_agent(agent, *flags)
        lab.await_well()
        lab.excuse(agent, since_ns, *_DEAD, "ended")

    restart("--spool-gb", 0.001)
    since_ns = true_ns()
    with cut_network(lab, agent):
        until(lambda: list(machine.from_outside.glob("*/*.shed.ticks")))
        yield
    lab.await_alarm("device", agent, "spool")
    lab.excuse(agent, since_ns, "spool_full")
    restart()


@contextmanager
def tear_spool(lab, agent="natnet"):
    """A power cut in an outage: the last record is cut short, and an earlier one has a bad bit."""
    machine, cut_ns = lab.machines[agent], true_ns()

    def unsent():
        return [
            (path, message, header)
            for path in sorted(machine.from_outside.glob("*/*.ticks"))
            for message in SpoolSegment(path, new=False).messages()
            if (header := Tick.from_bytes(message).header).host_ns + machine.slept_ns > cut_ns
        ]

    lab.cables[agent].cut()
    until(lambda: len(unsent()) >= 25)
    with kill_agent(lab, agent):
        lab.cables[agent].forget()
        records = unsent()
        path, message, header = records[5]
        data = bytearray(path.read_bytes())
        data[data.index(message) + len(message) - 1] ^= 1
        path.write_bytes(data)
        with records[-1][0].open("r+b") as last:
            last.truncate(last.seek(0, 2) - len(records[-1][1]) // 2)
        until_ns = header.host_ns + machine.slept_ns
        lab.excuse(agent, until_ns - _UNSPOOLED_NS, "undelivered", until_ns=until_ns)
        yield
        lab.cables[agent].mend()
    lab.await_alarm("device", agent, "damaged")


@contextmanager
def sleep_agent(lab, agent="natnet"):
    """What it held as it fell asleep is not excused."""
    machine, since_ns = lab.machines[agent], true_ns()
    lab.motive.unheard = agent == "natnet"  # Or its frames would wait in the socket.
    machine.fall_asleep()
    lab.await_alarm("agent_offline", agent)
    yield
    machine.wake()
    lab.motive.unheard = False
    lab.await_well()
    lab.excuse(agent, since_ns - _UNSPOOLED_NS // 4, "clock_break")


@contextmanager
def sleep_hub(lab):
    lab.hub.fall_asleep()
    _await_no_hub(lab)
    yield
    lab.hub.wake()
    lab.await_well()


@contextmanager
def start_hub_twice(lab):
    """With another port and folder, so that only the database can refuse it."""
    second = lab.machine(f"hub-{true_ns()}", lab.hub.disk)
    url = lab.database_url or f"sqlite:///{lab.hub.folder}/deixis.sqlite"
    second.start("serve", "--port", free_port(), "--data", second.folder, "--database-url", url)
    assert second.process.wait(120) == 1
    lab.alarms.append(second.log.read_text().splitlines()[-1])
    assert "Another hub" in lab.alarms[-1]
    yield
    lab.await_well()


@contextmanager
def start_agent_twice(lab):
    """On its own spool, then on another, and then while the first is cut off and so seems dead."""
    first, twin = lab.machines["natnet"], lab.machine(f"twin-{true_ns()}")
    again = lab.machine(f"again-{true_ns()}", first.disk)
    again.folder = first.folder
    for machine, words in ((again, "Another agent is using"), (twin, "is already connected")):
        lab.start_agent("natnet", on=machine)
        assert machine.process.wait(60) == 1
        assert words in machine.log.read_text().splitlines()[-1]
    lab.await_alarm("device", "natnet", "second agent")
    with cut_network(lab):
        lab.start_agent("natnet", on=twin)
        lab.await_well()
        lab.cables["natnet"].mend()
        lab.await_alarm("device", "natnet", "second agent")
        yield
        twin.stop()


@contextmanager
def freeze_viewer(lab):
    """A dashboard's socket that has asked for many updates, and reads none."""
    url = f"ws://127.0.0.1:{lab.port}/api/v1/live"
    options = {"additional_headers": lab.headers, "proxy": None, "close_timeout": 0.1}
    with connect(url, max_queue=1, ping_interval=None, **options) as viewer:
        for _ in range(1000):
            viewer.send("next")
        yield
        lab.await_well()


def press_during(lab, button, fault, hold_s, lead_s=None):
    """Press "record" or "stop" while a fault stands or, with `lead_s`, that long before it."""
    press = {"record": lab.press_record, "stop": lab.press_stop}[button]
    if lead_s is not None:
        pressed = press()
        time.sleep(lead_s)
    with fault:
        if lead_s is None:
            time.sleep(0.5)
            pressed = press()
            lab.await_heard(pressed)
        time.sleep(hold_s)
    {"record": lab.see_it_record, "stop": lab.see_it_stop}[button]()
    return pressed


def record_twice_at_once(lab):
    """Two operators: one session begins, and the other is told which."""
    lab.press_record()
    take = lab.takes[-1]
    presses = [take.start, lab.press("/sessions", name=take.name)]
    for press in presses:
        press.done()
    take.start, loser = sorted(presses, key=lambda press: press.reply.status_code)
    lab.see_it_record()
    assert (take.start.reply.status_code, loser.reply.status_code) == (200, 409)
    assert take.id in loser.reply.json()["detail"]
    lab.alarms.append(loser.reply.json()["detail"])
