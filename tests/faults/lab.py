"""A small lab of real processes, and what is truly known of it. Only the devices are simulated.

All times here are true ones: this machine's performance counter.
"""

import signal
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import httpx

from deixis_agents.simulators.motive import SimulatedMotive
from tests.faults import laptop
from tests.faults.disks import SmallDisk
from tests.faults.laptop import true_ns
from tests.support.forks import Fork
from tests.support.motives import NoiseStage
from tests.support.processes import TOKEN, environment, free_port, running, until
from tests.support.relay import Cable
from tests.support.services import Postgres

AGENTS = ("natnet", "audio")
STAGE = NoiseStage()


class Excuse(NamedTuple):
    """A time in which an agent may lack samples, and the causes that its gap may have."""

    agent: str
    since_ns: int
    until_ns: int
    causes: frozenset[str]


@dataclass
class Press:
    """Record or Stop, which must take effect between these two times."""

    earliest_ns: int = field(default_factory=true_ns)
    latest_ns: int = 2**62
    reply: httpx.Response | None = None

    def is_past(self):
        self.latest_ns = min(self.latest_ns, true_ns())


@dataclass
class Take:
    name: str
    start: Press
    stop: Press | None = None
    id: str | None = None


class Motive(SimulatedMotive):
    """Notes which frames it did send: on an overloaded machine it skips some."""

    def __init__(self):
        super().__init__(STAGE)
        self.sent = []
        self.unheard = False

    def frame_packets(self, number):
        self.sent.append(number)
        return [] if self.unheard else super().frame_packets(number)


class Machine:
    """A PC that runs one program, and whose folder and clock outlast it."""

    def __init__(self, name, folder, disk=None, forks=False):
        """One that `forks` starts a hub or a worker sooner, but cannot sleep."""
        self._forks = forks and not disk
        self.disk, self.process, self.slept_ns = disk, None, 0
        self.log, self._clock = folder / f"{name}.log", folder / f"{name}.clock"
        self.folder = (disk.path if disk else folder) / name
        self.from_outside = (disk.from_outside if disk else folder) / name
        self.enter = disk.enter() if disk else []
        self._clock.write_bytes(bytes(8))

    def start(self, *arguments):
        command = [*self.enter, sys.executable, "-P", laptop.__file__, self._clock, *arguments]
        env = environment(HF_HUB_OFFLINE="1")
        with self.log.open("ab") as log:
            if self._forks and arguments[0] in ("serve", "worker"):
                self.process = Fork(["deixis", *arguments], None, env, log.fileno(), log.fileno())
            else:
                self.process = subprocess.Popen(map(str, command), env=env, stdout=log, stderr=log)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    close = kill

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()

    def fall_asleep(self):
        self.process.send_signal(signal.SIGSTOP)
        stat = Path(f"/proc/{self.process.pid}/task")
        until(lambda: all(") T " in (task / "stat").read_text() for task in stat.iterdir()))
        self._asleep_ns = true_ns()

    def wake(self):
        self.slept_ns += true_ns() - self._asleep_ns
        with self._clock.open("r+b") as clock:
            clock.write(struct.pack("q", self.slept_ns))
        self.process.send_signal(signal.SIGCONT)


class Lab:
    """A hub on "postgres" or "sqlite", and a NatNet and an audio agent, each on its own cable."""

    def __init__(self, folder, store, small_disks=False, forks=False):
        self.folder, self.store, self._forks = folder, store, forks
        self.takes, self.excuses, self.alarms = [], [], []
        self.away = set()  # Agents under a fault that outlasts another.
        self.due_tracebacks = 0
        with ExitStack() as self._parts:
            self._set_up(small_disks)
            self._parts = self._parts.pop_all()

    def _set_up(self, small_disks):
        disks = {name: small_disks and self.own(SmallDisk()) for name in ("hub", *AGENTS)}
        self.postgres = self.own(Postgres(disks["hub"])) if self.store == "postgres" else None
        self.database_url = self.postgres and self.postgres.new_database()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = self.own(
            httpx.Client(base_url=f"{self.url}/api/v1", headers=self.headers, timeout=120)
        )
        self._hands = self._parts.enter_context(ThreadPoolExecutor())
        self.motive = self._parts.enter_context(running(Motive()))
        self.cables = {name: self.own(Cable(self.port)) for name in AGENTS}
        self.machines = {name: self.machine(name, disk) for name, disk in disks.items()}
        self.hub = self.machines["hub"]
        for name in AGENTS:
            self.start_agent(name)
        self.start_hub()
        self.await_well()

    def own(self, part):
        return self._parts.enter_context(closing(part))

    def machine(self, name, disk=None):
        return self.own(Machine(name, self.folder, disk, self._forks))

    def close(self):
        self._parts.close()

    def logs(self):
        return "".join(f"--- {p.name}\n{p.read_text()}" for p in sorted(self.folder.glob("*.log")))

    def store_flags(self):
        database = ["--database-url", self.database_url] if self.postgres else []
        return ["--data", self.hub.folder, *database]

    def start_hub(self):
        self.hub.start("serve", "--port", self.port, *self.store_flags())

        def answers():
            assert self.hub.process.poll() is None, self.hub.log.read_text()
            return self.rig()

        until(answers)

    def start_agent(self, name, *flags, on=None):
        """`on` is another machine than its own, and needs no cable."""
        machine = on or self.machines[name]
        natnet = ["agent", "natnet", "--command-port", self.motive.command_port, "--unicast"]
        command = natnet if name == "natnet" else ["card", self.motive.zero_ns]
        hub = self.url if on else self.cables[name].url
        machine.start(*command, "--hub", hub, "--spool", machine.folder, *flags)

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def rig(self):
        """What the dashboard shows, or None where it would say that there is no hub."""
        try:
            return self.http.get("/rig", timeout=3).raise_for_status().json()
        except httpx.TransportError:
            return None

    def await_alarm(self, code, subject="", words="", meanwhile=lambda: None):
        def raised():
            meanwhile()
            return [
                finding["message"]
                for finding in (self.rig() or {}).get("findings", [])
                if (finding["code"], finding["subject"]) == (code, subject)
                and finding["severity"] == "alarm"
                and words in finding["message"]
            ]

        self.alarms += until(raised)[:1]

    def await_well(self):
        """Until the agents deliver samples from after now, and any take stores them."""
        since_ns, names = true_ns(), set(AGENTS) - self.away

        def is_well():
            waited_s, rig = (true_ns() - since_ns) / 1e9, self.rig()
            own = [s for s in rig["streams"] if s["agent"] in names] if rig else []
            regular = [s for s in own if s["regular"]]
            return (
                {s["agent"] for s in regular} == names
                and all(s["live"] and s["last_sample_s"] < waited_s for s in regular)
                and all(finding["code"] != "not_stored" for finding in rig["findings"])
            )

        until(is_well)

    def excuse(self, agent, since_ns, *causes, until_ns=None):
        self.excuses.append(Excuse(agent, since_ns, until_ns or true_ns(), frozenset(causes)))

    def press(self, path, **content):
        """Does not wait for the answer. The press's `reply` stays None if there is none."""
        press = Press()

        def post():
            with suppress(httpx.TransportError):
                press.reply = self.http.post(path, json=content)
            press.is_past()

        press.done = self._hands.submit(post).result
        return press

    def await_heard(self, press):
        """It must take effect as of now at the latest, however late it is committed."""
        until(
            lambda: press.latest_ns < true_ns() or any(self.hub.from_outside.glob("press-*.json"))
        )
        press.is_past()

    def press_record(self):
        name = f"take {len(self.takes) + 1}"
        self.takes.append(Take(name, self.press("/sessions", name=name)))
        return self.takes[-1].start

    def press_stop(self):
        take = self.takes[-1]
        take.stop = self.press(f"/sessions/{take.id}/stop")
        return take.stop

    def see_it_record(self):
        """Presses again only if the hub neither answered nor began."""
        take = self.takes[-1]
        take.start.done()
        if take.start.reply is None and not until(self.rig)["recording"]:
            take.start = self.press("/sessions", name=take.name)
            take.start.done()
        recording = until(lambda: (self.rig() or {}).get("recording"))
        assert recording["name"] == take.name
        take.id = recording["id"]

    def see_it_stop(self):
        press = self.takes[-1].stop
        press.done()
        if press.reply is None and until(self.rig)["recording"]:
            self.press_stop().done()
        until(lambda: not until(self.rig)["recording"])

    def record(self):
        self.press_record()
        self.see_it_record()
        time.sleep(0.5)

    def stop(self):
        self.press_stop()
        self.see_it_stop()
