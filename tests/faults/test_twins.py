"""Two runs of one agent that capture at once, on the bench's clocks."""

import numpy as np
import pytest

from deixis.clocks import MILLISECOND_NS, Instant
from deixis.fields import new_id
from tests.support.bench import Bench, Counter


def twin_beside(bench, first, seconds, device, probing=True):
    """It has the hub to itself meanwhile, since the first is cut off."""
    first.cut_off()
    twin = bench.add_agent(device=device, offset_s=3)
    twin.probing = probing
    bench.run(seconds)
    twin.kill()
    first.reachable = True
    bench.run(3)


@pytest.fixture
def take(sqlite):
    bench = Bench(sqlite)
    first = bench.add_agent()
    bench.run(4)
    session = bench.start()
    bench.run(2)
    return bench, first, session


@pytest.mark.parametrize("renumber", [0, 5000], ids=["device_counts", "agent_counts"])
def test_a_twin_fills_the_holes_of_the_first_and_all_stays_in_order(take, renumber):
    bench, first, session = take
    first.device.lost = {700, 800, 801, 802}
    device = Counter()
    device.renumber = renumber
    twin_beside(bench, first, 5, device)
    bench.finish(session)
    assert bench.values(session) == list(range(400, 1400))
    assert bench.gaps(session) == []
    assert bench.stream(session, "a/counter").samples == 1000


def test_fits_that_differ_by_most_of_a_frame_double_none_at_a_hole(take):
    bench, first, session = take
    device = Counter()
    first.device.lost = device.lost = {800, 801}
    device.delay_ns = lambda: 8 * MILLISECOND_NS
    twin_beside(bench, first, 5, device)
    bench.finish(session)
    assert bench.values(session) == [*range(400, 800), *range(802, 1400)]


@pytest.mark.parametrize(("seconds", "renumber"), [(0.5, 5000), (15, 0)])
def test_a_twin_that_was_turned_away_unprobed_doubles_nothing(take, seconds, renumber):
    bench, first, session = take
    device = Counter()
    device.renumber = renumber
    twin_beside(bench, first, seconds, device, probing=False)
    bench.finish(session)
    assert bench.values(session) == list(range(400, round(900 + 100 * seconds)))
    assert bench.stream(session, "a/counter").placement.error_without_latency_ns is not None


def test_a_neighbour_that_a_wrong_wall_clock_overlaps_keeps_every_sample(take):
    bench, agent, session = take
    agent.machine.wall_error_ns, agent.probing, agent.device.renumber = -(10**9), False, -600
    agent.restart()
    bench.run(3)
    bench.finish(session)
    assert set(range(400, 900)) <= set(np.unique(bench.values(session)))


def test_what_a_twin_gave_a_complete_session_stays_when_the_first_delivers(take):
    bench, first, session = take
    first.cut_off()
    twin = bench.add_agent(offset_s=3)
    bench.run(3)
    (shown,) = [
        p
        for p in bench.finish(session).timeline.streams[0].clock_segments
        if p.run == twin.collector.run
    ]
    twin.kill()
    first.reachable = True
    bench.run(3)
    segments = bench.open(session).timeline.streams[0].clock_segments
    assert [p.spans for p in segments if p.run == shown.run] == [shown.spans]
    assert bench.values(session) == list(range(400, 900))


class Sender(Counter):
    """As OSC arrives: each agent numbers the samples, and they may have the sender's time."""

    def __init__(self, timing, stamped=False, every=1):
        super().__init__()
        self.description = self.description.model_copy(update={"timing": timing})
        self._epoch, self._every = stamped and new_id(), every

    def emit(self, agent, since_ns, until_ns):
        stream = agent.collector.open(self.description)
        for number in range(since_ns // self.PERIOD_NS, until_ns // self.PERIOD_NS):
            if number not in self.lost and number % self._every == 0:
                true_ns = number * self.PERIOD_NS
                stamp = Instant(self._epoch, true_ns + 10**12) if self._epoch else None
                host_ns = agent.machine.counter_at(true_ns + self.delay_ns())
                stream.add(number, host_ns=host_ns, device_time=stamp)


def overlap(sqlite, devices, survivor):
    """Both capture from 6 s to 11 s of a take that runs from 4 s to 14 s."""
    bench = Bench(sqlite)
    first = bench.add_agent(device=devices[0])
    bench.run(4)
    session = bench.start()
    bench.run(2)
    first.cut_off()
    twin = bench.add_agent(device=devices[1], offset_s=3)
    bench.run(5)
    (twin if survivor == "first" else first).kill()
    if survivor == "twin":
        bench.run(3)
        bench.stop(session)
        bench.run(2.5)
        twin.kill()
        first.restart()  # Only now does it deliver its spool.
    first.reachable = True
    bench.run(3)
    if survivor == "first":
        bench.finish(session)
    return bench, session


@pytest.mark.parametrize("survivor", ["first", "twin"])
@pytest.mark.parametrize(
    ("timing", "stamped", "every", "late_ms"),
    [("uneven", False, 1, 3), ("uneven", True, 1, 8), ("events", False, 70, 1)],
    ids=["by_arrival", "stamped", "events"],
)
def test_samples_without_a_steady_rate_come_once_whichever_run_stops_first(
    sqlite, survivor, timing, stamped, every, late_ms
):
    devices = [Sender(timing, stamped, every) for _ in range(2)]
    devices[0].lost = set(range(800, 850))
    devices[1].delay_ns = lambda: late_ms * MILLISECOND_NS
    bench, session = overlap(sqlite, devices, survivor)
    values = bench.values(session)
    expected = [number for number in range(400, 1400) if number % every == 0]
    # The twin's later arrivals can put the very last one after Stop.
    assert values in (expected, expected[:-1] if late_ms > 5 else None)
    assert (np.diff(bench.read(session)["time_ns"]) > 0).all()
    assert (bench.stream(session, "a/counter").samples, bench.gaps(session)) == (len(values), [])


class Scene(Sender):
    """It tells its state when it starts, and at the given frames."""

    def __init__(self, name, changes):
        super().__init__("uneven")
        self._name, self._changes, self._run = name, changes, None

    def emit(self, agent, since_ns, until_ns):
        super().emit(agent, since_ns, until_ns)
        state, frame = agent.collector.open_json("state", "state", state=True), until_ns // 10**7
        if self._run != (run := agent.collector.run) or frame in self._changes:
            state.add_json(f"{self._name} {frame};")
        self._run = run


@pytest.mark.parametrize(
    ("survivor", "told"),
    [
        ("first", {0: "first 10", 4: "first 800", 8: "first 1200"}),
        ("twin", {0: "first 10", 4: "first 800", 7: "twin 900", 8: "twin 1200"}),
    ],
)
def test_a_scenes_state_is_that_of_the_run_whose_frames_are_shown(sqlite, survivor, told):
    devices = Scene("first", {800, 1200}), Scene("twin", {800, 900, 1200})
    bench, session = overlap(sqlite, devices, survivor)
    read = bench.read(session, "a/state")
    texts = read["values"].tobytes().decode().replace('"', "").split(";")[:-1]
    assert list(zip(np.rint(read["time_ns"] / 1e9), texts, strict=True)) == list(told.items())
    for at_s, text in told.items():
        later = bench.read(session, "a/state", round((at_s + 0.2) * 1e9), round((at_s + 0.3) * 1e9))
        assert later["values"].tobytes().decode() == f'"{text};"'
