"""The real collector, reception, writer and database, on clocks that the test turns by hand."""

import tempfile
from collections import deque
from pathlib import Path

import numpy as np

from deixis import wire
from deixis.clocks import MILLISECOND_NS, SECOND_NS, HostClock, Instant, Probe
from deixis.rig import Rig
from deixis.streams import StreamDescription
from deixis_agents.runtime.collector import Collector
from deixis_server.recording.control import Amendment, NewSession
from deixis_server.recording.ingest.receiver import Receiver
from deixis_server.recording.ingest.writer import Writer
from deixis_server.recording.live.health import Health
from deixis_server.recording.live.monitor import Monitor
from deixis_server.recording.preflight.report import Preflight
from deixis_server.scenes.rooms.library import Library
from deixis_server.session.amendments import corrections_for
from deixis_server.session.model import Sessions
from deixis_server.session.resampling.selection import Selection, select
from deixis_server.session.samples.recording import Recordings
from deixis_server.session.summary import summarise
from deixis_server.settings import Settings

STEP_NS = 100 * MILLISECOND_NS
UNIX_NS = 1_790_000_000 * SECOND_NS


class Machine:
    """Its clocks as functions of the bench's true time."""

    def __init__(self, bench, offset_s, ppm=0):
        self._bench = bench
        self._offset_ns = round(offset_s * SECOND_NS)
        self._ppm = ppm
        self.wall_error_ns = 0
        self.slept_ns = 0

    def counter_at(self, true_ns):
        return true_ns + round(true_ns * self._ppm / 1e6) + self._offset_ns - self.slept_ns

    def new_clock(self):
        return HostClock(
            lambda: self.counter_at(self._bench.true_ns),
            lambda: UNIX_NS + self._bench.true_ns + self.wall_error_ns,
            lambda: self.counter_at(self._bench.true_ns) + self.slept_ns,
        )


class Counter:
    """A device at 100 Hz whose frame n happens at true time n / 100 s and holds the value n."""

    PERIOD_NS = 10 * MILLISECOND_NS

    def __init__(self):
        self.description = StreamDescription(
            name="counter", kind="counter", timing="frames", dtype="int64", rate_hz="100"
        )
        self.lost = set()
        self.silent = False
        self.renumber = 0
        self.delay_ns = lambda: 0

    def emit(self, agent, since_ns, until_ns):
        stream = agent.collector.open(self.description)
        for number in range(since_ns // self.PERIOD_NS, until_ns // self.PERIOD_NS):
            if not self.silent and number not in self.lost:
                host_ns = agent.machine.counter_at(number * self.PERIOD_NS + self.delay_ns())
                stream.add(number, frame=number + self.renumber, host_ns=host_ns)


class Playback:
    """A sound card that plays an array from true time `from_s`, with silence around it."""

    def __init__(self, samples, rate_hz, speakers, from_s=0.0, bits=None, ppm=0):
        self.description = StreamDescription(
            name="microphones",
            kind="audio",
            timing="samples",
            dtype=samples.dtype.name,
            bits=bits,
            shape=samples.shape[1:],
            speakers=speakers,
            rate_hz=str(rate_hz),
        )
        self._samples = samples
        self._first = round(from_s * rate_hz)
        self.true_rate_hz = rate_hz * (1 + ppm / 1e6)
        self.silent = False
        self.delay_ns = lambda: 0

    def emit(self, agent, since_ns, until_ns):
        stream = agent.collector.open(self.description)
        first, end = (int(ns * self.true_rate_hz / SECOND_NS) for ns in (since_ns, until_ns))
        rows = np.arange(first, end) - self._first
        block = self._samples[rows % len(self._samples)]
        block[(rows < 0) | (rows >= len(self._samples))] = 0
        last_ns = round((end - 1) * SECOND_NS / self.true_rate_hz) + self.delay_ns()
        if not self.silent:
            stream.add(block, frame=first, host_ns=agent.machine.counter_at(last_ns))


class BenchAgent:
    """Keeps each tick until it is acknowledged, as the spool and uplink do."""

    def __init__(self, bench, name, device, offset_s, ppm):
        self._bench = bench
        self.name = name
        self.device = device
        self.machine = Machine(bench, offset_s, ppm)
        self.backlog = deque()
        self.acks = []
        self._problems = ()
        self.link = None
        self.reachable = self.running = self.probing = True
        self.probe_delay_ns = 0  # On the way to the hub only.
        self.collector = Collector(name, self.machine.new_clock())

    def restart(self):
        self.disconnect()
        self.running = True
        self.collector = Collector(self.name, self.machine.new_clock())

    def kill(self):
        self.running = False
        self.disconnect()

    def cut_off(self):
        self.reachable = False
        self.disconnect()

    def disconnect(self):
        if self.link and self._bench.writer:
            self._bench.receiver.dismiss(self.link)
        self.link = None

    def step(self, since_ns, until_ns, closing=False):
        if not self.running:
            return
        self.device.emit(self, since_ns, until_ns)
        self.backlog.append([self.collector.tick(closing=closing), False])
        if not (self.reachable and self._bench.writer):
            return
        if self.link is None:
            hello = wire.Hello(protocol=1, agent=self.name, run=self.collector.run)
            self.link = self._bench.receiver.admit(hello.model_dump_json(), self._acknowledge)
            for entry in self.backlog:
                entry[1] = False
            self._probe()
        elif until_ns % (2 * SECOND_NS) == 0:
            self._probe()
        if self._problems != (problems := self.collector.problems()):
            self._bench.receiver.receive(
                self.link, wire.Status(problems=problems).model_dump_json()
            )
            self._problems = problems
        for entry in self.backlog:
            if not entry[1]:
                self._bench.receiver.receive(self.link, entry[0].to_bytes())
                entry[1] = True

    def _probe(self):
        pong = self._bench.receiver.receive(self.link, wire.Ping().model_dump_json())
        epoch, now_ns = self.collector.clock.now()
        out_ns, back_ns = self._bench.best_trip_ns()
        out_ns += self.probe_delay_ns
        if not self.probing:
            return
        hub = Instant(pong.hub_epoch, pong.hub_ns)
        probe = Probe.from_round_trip(Instant(epoch, now_ns - out_ns), hub, now_ns + back_ns)
        report = wire.ClockReport(probe=probe, wall_offset_ns=self.collector.clock.wall_offset_ns())
        self._bench.receiver.receive(self.link, report.model_dump_json())

    def _acknowledge(self, ack):
        self.acks.append(ack)
        keys = [(tick.header.run, tick.header.sequence) for tick, _ in self.backlog]
        if self.link and (ack.run, ack.sequence) in keys:
            for _ in range(keys.index((ack.run, ack.sequence)) + 1):
                self.backlog.popleft()


class Bench:
    def __init__(self, database, rig=None, step_ns=STEP_NS):
        self.step_ns = step_ns
        self.watching = False
        self.database = database
        self.rig = rig or Rig()
        self.true_ns = 0
        self.random = np.random.default_rng(7)
        self.hub_machine = Machine(self, offset_s=5000)
        self.agents = []
        self.committing = True
        self.start_hub()

    def start_hub(self):
        self.writer = Writer(self.database, self.hub_machine.new_clock())
        monitor = Monitor()
        self.receiver = Receiver(self.rig, self.writer, monitor)
        self.health = Health(self.rig, self.writer, monitor)
        self.preflight = Preflight(self.rig, self.writer, monitor, Path(tempfile.gettempdir()))

    def best_trip_ns(self):
        """Out and back, of the probe that an agent reports."""
        return self.random.integers(20_000, 200_000, 2).tolist()

    def kill_hub(self):
        self.writer = None
        for agent in self.agents:
            agent.disconnect()

    def add_agent(self, name="a", device=None, offset_s=77.7, ppm=0):
        self.agents.append(BenchAgent(self, name, device or Counter(), offset_s, ppm))
        return self.agents[-1]

    def run(self, seconds, steps_per_commit=1):
        for step in range(1, round(seconds * SECOND_NS / self.step_ns) + 1):
            self.true_ns += self.step_ns
            for agent in self.agents:
                agent.step(self.true_ns - self.step_ns, self.true_ns)
            if self.writer and self.watching:
                self.preflight.keep_watch()
            if self.writer and self.committing and step % steps_per_commit == 0:
                self.writer.cycle()

    def submit(self, change):
        """Acts 5 ms before the present step, halfway between two of the counter's frames."""
        self.true_ns -= Counter.PERIOD_NS // 2
        answer = self.writer.submit(change)
        self.true_ns += Counter.PERIOD_NS // 2
        if self.committing:
            self.writer.cycle()
        return answer

    def submit_start(self, name="take", **details):
        request = NewSession(name=name, **details)
        found = self.preflight.report().findings if self.watching else ()
        return self.submit(
            lambda ingest, at: ingest.start(request.begin(self.rig, at, UNIX_NS), found)
        )

    def start(self, name="take", **details):
        return self.submit_start(name, **details).result(0).id

    def stop(self, session_id):
        return self.submit(lambda ingest, at: ingest.stop(session_id, at)).result(0)

    def close(self, session_id):
        return self.submit(lambda ingest, _at: ingest.close(session_id)).result(0)

    def amend(self, session_id, **changes):
        """As the route does."""
        amendment, recordings = Amendment(**changes), Recordings(self.database)
        session = recordings.open(session_id).as_recorded.session
        made = corrections_for(recordings, Library(self.database), session, amendment)
        return self.submit(lambda ingest, _at: amendment.apply(ingest, session_id, made)).result(0)

    def finish(self, session_id):
        self.stop(session_id)
        self.run(2.5)
        return self.open(session_id)

    def open(self, session_id):
        return Recordings(self.database).open(session_id)

    def sessions(self):
        """For code that writes nothing to the cache."""
        return Sessions(self.database, Settings().data)

    def summary(self, session_id):
        return summarise(self.open(session_id))

    def read(self, session_id, name="a/counter", *window):
        recording = self.open(session_id)
        (stream,) = [s for s in recording.timeline.streams if s.description.name == name]
        blocks = [block.per_sample | block.per_row for block in recording.read(stream, *window)]
        return (
            {key: np.concatenate([b[key] for b in blocks]) for key in blocks[0]} if blocks else {}
        )

    def select(self, session_id, name, **options):
        """As the download routes read it."""
        recording = self.open(session_id)
        (stream,) = [s for s in recording.timeline.streams if s.description.name == name]
        selected = select(recording, stream, Selection(**options))
        blocks = [b.per_sample | b.per_row for b in (selected.empty, *selected.blocks)]
        return {key: np.concatenate([b[key] for b in blocks]) for key in blocks[0]}

    def stream(self, session_id, name):
        (stream,) = [s for s in self.summary(session_id).streams if s.name == name]
        return stream

    def findings(self):
        return {(f.code, f.subject): f.message for f in self.preflight.report().findings}

    def calibrate(self, seconds=6, wearer="main"):
        self.run(seconds)
        movement = self.preflight.movement(wearer, seconds * SECOND_NS)
        made = movement.solve(self.writer.clock.now().epoch)
        return self.submit(lambda ingest, _at: ingest.calibrate(made)).result(0).calibration

    def values(self, session_id, name="a/counter"):
        return np.asarray(self.read(session_id, name).get("values", [])).tolist()

    def gaps(self, session_id, name="a/counter"):
        """As (start, end, cause), in seconds to two places and less the 5 ms of `submit`."""
        stream = self.stream(session_id, name)

        def seconds(ns):
            return round(ns / SECOND_NS - 0.004, 2) + 0.0

        return [(seconds(gap.start_ns), seconds(gap.end_ns), gap.cause) for gap in stream.gaps]
