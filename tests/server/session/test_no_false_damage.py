"""The hub drops batches between takes. Their absence must never be reported as damage."""

import numpy as np
import pytest

from deixis.clocks import SECOND_NS, Instant
from deixis.streams import StreamDescription
from deixis_server.session.samples.recording import Recordings
from tests.support.bench import Bench, Counter
from tests.tiers import long


class Fitful:
    """A stream of each timing, whose samples are at times lost or held up for seconds."""

    def __init__(self, random):
        self._random = random
        self._waiting = {timing: [] for timing in ("frames", "uneven", "events", "state")}
        self._resumes_ns = dict.fromkeys(self._waiting, 0)

    def emit(self, agent, since_ns, until_ns):
        for timing, waiting in self._waiting.items():
            rate = {"rate_hz": "100"} if timing == "frames" else {}
            described = StreamDescription(
                name=timing, kind="k", timing=timing, dtype="int64", **rate
            )
            stream = agent.collector.open(described)
            if described.continuous or self._random.random() < 0.05:
                waiting += range(since_ns // Counter.PERIOD_NS, until_ns // Counter.PERIOD_NS)
            if until_ns < self._resumes_ns[timing]:
                continue
            for number in waiting[-10 * self._random.integers(2) :]:
                stamp = Instant("d" * 16, number * Counter.PERIOD_NS)
                stream.add(number, frame=number, device_time=stamp)
            waiting.clear()
            if self._random.random() < 0.05:
                self._resumes_ns[timing] = until_ns + self._random.uniform(1, 6) * SECOND_NS


@pytest.mark.parametrize("seed", [*map(long, range(12)), 12, 13])
def test_a_sound_take_of_a_fitful_rig_has_no_damage(sqlite, seed):
    bench, random = Bench(sqlite), np.random.default_rng(seed)
    agent = bench.add_agent(device=Fitful(random))

    def run(most_s):
        for _ in range(3):
            agent.running, agent.reachable = random.random(2) < 0.8
            agent.probe_delay_ns = int(random.choice([0, 0, 0.3, 2]) * SECOND_NS)
            bench.run(random.uniform(0, most_s / 3))
        agent.running = agent.reachable = True

    for _ in range(6):
        run(12)
        session_id = bench.start()
        run(5)
        bench.stop(session_id)
        run(5)
        bench.run(3)
        timeline = Recordings(sqlite).open_checked(session_id).timeline
        names = {stream.id: stream.description.name for stream in timeline.streams}
        assert [(names[each.stream_id], each.sequences) for each in timeline.damage] == []
