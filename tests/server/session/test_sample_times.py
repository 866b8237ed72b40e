"""Samples land where they happened, whatever the clocks do."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deixis.clocks import MILLISECOND_NS, SECOND_NS, Instant, Probe
from deixis_server.storage.database import Database
from tests.support.bench import Bench, Counter, Playback
from tests.tiers import long


@pytest.fixture
def bench(sqlite):
    return Bench(sqlite)


def begin(bench):
    bench.run(10)
    return bench.start(), bench.true_ns - Counter.PERIOD_NS // 2


def worst_error_ns(bench, session, start_ns, name="a/counter"):
    got = bench.read(session, name)
    assert (np.diff(got["time_ns"]) > 0).all()
    return np.abs(got["time_ns"] - (got["values"] * Counter.PERIOD_NS - start_ns)).max()


def placement(bench, session):
    return bench.summary(session).streams[0].placement


def test_jitter_and_lost_frames_move_nothing(bench):
    device = bench.add_agent(ppm=-200).device
    device.delay_ns = lambda: round(bench.random.exponential(2 * MILLISECOND_NS))
    device.lost = {*range(2000, 2050), 3333}
    session, start_ns = begin(bench)
    bench.run(60)
    bench.finish(session)
    assert worst_error_ns(bench, session, start_ns) < min(
        300_000, placement(bench, session).error_without_latency_ns
    )
    assert bench.gaps(session) == [(10, 10.5, "frames_lost"), (23.33, 23.34, "frames_lost")]


@pytest.mark.parametrize("wall_step_s", [0, 3600, -3600])
def test_a_hub_restart_with_an_ntp_step_does_not_bend_the_timeline(bench, wall_step_s):
    bench.add_agent(ppm=150)
    session, start_ns = begin(bench)
    bench.run(20)
    bench.kill_hub()
    bench.hub_machine.wall_error_ns = wall_step_s * SECOND_NS
    bench.run(5)
    bench.start_hub()
    bench.add_agent("b", offset_s=3, ppm=-90)  # It meets the second hub epoch only.
    bench.run(20)
    bench.finish(session)
    summary = bench.summary(session)
    assert not summary.joined_by_wall_time
    assert summary.duration_ns == pytest.approx(45 * SECOND_NS, abs=500_000)
    assert bench.values(session) == list(range(1000, 5500))
    assert bench.values(session, "b/counter") == list(range(3500, 5500))
    for stream in summary.streams:
        error_ns = worst_error_ns(bench, session, start_ns, stream.name)
        assert error_ns < min(500_000, stream.placement.error_without_latency_ns)


def test_with_no_clock_across_a_restart_the_join_is_flagged(bench):
    agent = bench.add_agent()
    session, _ = begin(bench)
    bench.run(2)
    bench.kill_hub()
    agent.kill()
    bench.run(30)
    bench.start_hub()
    agent.restart()
    bench.run(2)
    bench.finish(session)
    assert bench.summary(session).joined_by_wall_time
    assert (
        placement(bench, session).method,
        placement(bench, session).error_without_latency_ns,
    ) == (
        "wall_time",
        None,
    )
    assert bench.gaps(session) == [(2, 32, "agent_restart")]


@pytest.mark.parametrize("timing", ["frames", "uneven", "samples"])
@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize("asleep_at_start", [False, True])
def test_what_was_unread_when_a_pc_fell_asleep_is_not_dated_at_its_waking(
    bench, timing, counted, asleep_at_start
):
    class Buffered:
        """Delivers each sample in the step after it was made, however long a sleep is."""

        unread = ()

        def emit(self, agent, since_ns, until_ns):
            stream = agent.collector.open(Counter().description.model_copy(update=described))
            for number in self.unread:
                delay_ns = until_ns - (self.unread[-1] + 1 - number) * Counter.PERIOD_NS
                arrival_ns = agent.machine.counter_at(delay_ns)
                stream.add([number], frame=number if counted else None, host_ns=arrival_ns)
            self.unread = range(since_ns // Counter.PERIOD_NS, until_ns // Counter.PERIOD_NS)

    described = {"timing": timing, "rate_hz": None if timing == "uneven" else "100"}
    agent = bench.add_agent(device=Buffered())
    bench.run(5 * asleep_at_start)
    agent.running = not asleep_at_start
    session, start_ns = begin(bench)
    bench.run(5)
    agent.kill()
    bench.run(60)
    agent.running, agent.machine.slept_ns = True, (75 if asleep_at_start else 60) * SECOND_NS
    bench.run(5)
    bench.finish(session)
    # Each arrives one step after it was made.
    assert worst_error_ns(bench, session, start_ns) < 101 * MILLISECOND_NS
    since_s = 0 if asleep_at_start else 5
    assert [gap[:2] for gap in bench.gaps(session)] == [(since_s, 65.4)]
    assert asleep_at_start or bench.gaps(session)[0][2] == "clock_break"


@pytest.mark.parametrize("jump", [-1000, 100_000])
def test_a_frame_counter_that_jumps_keeps_every_sample_in_place(bench, jump):
    device = bench.add_agent().device
    session, start_ns = begin(bench)
    bench.run(5)
    device.renumber = jump
    bench.run(5)
    bench.finish(session)
    assert bench.values(session) == list(range(1000, 2000))
    assert worst_error_ns(bench, session, start_ns) < 300_000


def test_a_device_that_pauses_without_counting_on_leaves_a_gap(bench):
    device = bench.add_agent().device
    session, start_ns = begin(bench)
    bench.run(5)
    device.silent = True
    bench.run(3)
    device.silent, device.renumber = False, -300
    bench.run(5)
    bench.finish(session)
    assert worst_error_ns(bench, session, start_ns) < 300_000
    assert bench.gaps(session) == [(5, 8, "device_silent")]


class Stamping(Counter):
    """Has a clock of its own, and takes 30 ms to deliver."""

    def __init__(self, stamp_error_s):
        super().__init__()
        self._stamp_error_ns = stamp_error_s * SECOND_NS

    def emit(self, agent, since_ns, until_ns):
        collector, epoch = agent.collector, "d" * 8
        stream = collector.open(self.description)
        for number in range(since_ns // self.PERIOD_NS - 3, until_ns // self.PERIOD_NS - 3):
            true_ns = number * self.PERIOD_NS
            stamp = Instant(epoch, true_ns + 10**12 + self._stamp_error_ns)
            host_ns = agent.machine.counter_at(true_ns + 30 * MILLISECOND_NS)
            stream.add(number, frame=number, host_ns=host_ns, device_time=stamp)
        now = collector.clock.now()
        sent = now._replace(ns=now.ns - 100_000)
        collector.report_probe(
            Probe.from_round_trip(
                sent, Instant(epoch, until_ns + 10**12), now.ns + 100_000
            ).inverse()
        )


@pytest.mark.parametrize(
    ("stamp_error_s", "method", "late_ms"),
    [(0, "device_clock", 0), (1_790_000_000, "arrival", 30), (-500, "arrival", 30)],
)
def test_a_device_clock_removes_latency_unless_its_stamps_are_from_another_clock(
    bench, stamp_error_s, method, late_ms
):
    bench.add_agent(device=Stamping(stamp_error_s), ppm=80)
    session, start_ns = begin(bench)
    bench.run(10)
    bench.finish(session)
    assert placement(bench, session).method == method
    assert worst_error_ns(bench, session, start_ns) == pytest.approx(late_ms * 1e6, abs=200_000)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("length_s", [600, long(3600)])
def test_a_sound_card_200_ppm_off_stays_aligned(bench, length_s):
    card = Playback(np.zeros((1, 1), np.int16), 8000, ("main",), ppm=200)
    card.delay_ns = lambda: round(bench.random.exponential(5 * MILLISECOND_NS))
    bench.add_agent(device=card, ppm=-60)
    session, start_ns = begin(bench)
    bench.run(length_s, steps_per_commit=100)
    bench.finish(session)
    for at_s in (0, length_s // 4, length_s // 2, length_s - 1):
        got = bench.read(session, "a/microphones", at_s * SECOND_NS, (at_s + 1) * SECOND_NS)
        truth_ns = got["frame"] * (SECOND_NS / card.true_rate_hz) - start_ns
        assert np.abs(got["time_ns"] - truth_ns).max() < MILLISECOND_NS
    (stream,) = bench.summary(session).streams
    assert (stream.gaps, stream.placement.measured_rate_hz) == ((), pytest.approx(8001.6, abs=0.01))


class Replay(Counter):
    """Sends (arrival in true ms, frame) pairs. Each value is its place in the list."""

    def __init__(self, arrivals, rate_hz="100"):
        super().__init__()
        self.description = self.description.model_copy(update={"rate_hz": rate_hz})
        self.arrivals = arrivals

    def emit(self, agent, since_ns, until_ns):
        stream = agent.collector.open(self.description)
        for place, (at_ms, frame) in enumerate(self.arrivals):
            if since_ns <= (true_ns := round(at_ms * MILLISECOND_NS)) < until_ns:
                stream.add(place, frame=frame, host_ns=agent.machine.counter_at(true_ns))


def replayed(bench, arrivals, rate_hz="100", seconds=8):
    """The session runs from 10 s of true time."""
    bench.add_agent(device=Replay(arrivals, rate_hz))
    session, start_ns = begin(bench)
    bench.run(seconds)
    bench.finish(session)
    got = bench.read(session)
    arrived_ns = np.array([at_ms for at_ms, _ in arrivals])[got["values"]] * 1e6 - start_ns
    return session, got, got["time_ns"] - arrived_ns


@pytest.mark.parametrize("rate_hz", ["100", None])
@pytest.mark.parametrize(
    ("count", "apart_ms"), [(1, 0), (518, 0.01), (518, 1), (120, 2.5), (518, 5), (100, 40)]
)
def test_frames_replayed_at_any_speed_stay_where_they_arrived(bench, count, apart_ms, rate_hz):
    arrivals = [(10_020 + n * apart_ms, 7000 + n) for n in range(count)]
    _, got, error_ns = replayed(bench, arrivals, rate_hz)
    assert got["values"].tolist() == list(range(count))
    assert np.abs(error_ns).max() < MILLISECOND_NS


@pytest.mark.parametrize("rate_hz", ["100", "80", None])
def test_a_frame_number_that_sticks_or_steps_back_shifts_nothing_after_it(bench, rate_hz):
    frames = [*range(300), *[299] * 200, *range(300, 400), 390, *range(400, 800)]
    _, got, error_ns = replayed(bench, [(9000 + 10 * n, f) for n, f in enumerate(frames)], rate_hz)
    assert got["values"].tolist() == list(range(100, 900))
    assert (np.diff(got["time_ns"]) > 0).all()
    assert np.abs(error_ns[-250:]).max() < MILLISECOND_NS


@pytest.mark.parametrize(("pause_ms", "gaps"), [(15, 0), (80, 1)])
def test_a_short_pause_is_a_gap_or_is_within_the_stated_bound(bench, pause_ms, gaps):
    arrivals = [(8000 + 10 * n + pause_ms * (n > 1200), n) for n in range(2600)]
    session, _, error_ns = replayed(bench, arrivals, seconds=20)
    assert len(bench.gaps(session)) == gaps
    assert (
        np.abs(error_ns).max()
        <= placement(bench, session).error_without_latency_ns
        < 20 * MILLISECOND_NS
    )


@given(
    steps=st.lists(
        st.tuples(
            st.sampled_from([0.01, 2, 10, 35]),
            st.sampled_from([1, 1, 1, 2, 0, -5, 900]),
            st.integers(1, 40),
            st.sampled_from([0, 0, 60, 400]),
        ),
        min_size=1,
        max_size=5,
    ),
    rate_hz=st.sampled_from(["100", None]),
)
@settings(max_examples=settings().max_examples * 2 // 5)
def test_whatever_a_device_does_each_sample_is_read_once_and_in_order(
    tmp_path_factory, steps, rate_hz
):
    arrivals = [(20_000.0, 0)]
    for apart_ms, stride, count, pause_ms in steps:
        at_ms, frame = arrivals[-1]
        arrivals += [
            (at_ms + pause_ms + n * apart_ms, frame + n * stride) for n in range(1, count + 1)
        ]
    with closing(Database(f"sqlite:///{tmp_path_factory.mktemp('any')}/db")) as database:
        _, got, _ = replayed(Bench(database), arrivals, rate_hz, seconds=20)
    assert got["values"].tolist() == list(range(len(arrivals)))
    assert (np.diff(got["time_ns"]) >= 0).all()


def test_frames_held_up_across_stop_still_belong_to_the_session(bench):
    arrivals = [
        (at if not 14_000 <= at < 18_000 else 18_000, at // 10) for at in range(8000, 22_000, 10)
    ]
    bench.add_agent(device=Replay(arrivals))
    session, _ = begin(bench)
    bench.run(5)
    bench.stop(session)
    bench.run(6)
    assert (bench.read(session)["frame"].tolist(), bench.gaps(session)) == (
        list(range(1000, 1500)),
        [],
    )


def test_a_night_without_the_hub_does_not_widen_the_next_mornings_bound(bench):
    bench.add_agent()
    bench.run(40)
    bench.kill_hub()
    bench.true_ns += 12 * 3600 * SECOND_NS
    bench.start_hub()
    session, start_ns = begin(bench)
    bench.run(5)
    bench.finish(session)
    assert (
        worst_error_ns(bench, session, start_ns)
        < placement(bench, session).error_without_latency_ns
        < MILLISECOND_NS
    )


def test_an_event_just_before_a_sleep_is_dated_before_it(bench):
    agent = bench.add_agent()
    keys = agent.collector.open_json("keys", "keys")
    session, _ = begin(bench)
    bench.run(2)
    keys.add_json(1)
    agent.kill()
    bench.run(10)
    agent.running, agent.machine.slept_ns = True, 10 * SECOND_NS
    keys.add_json(2)
    bench.run(2)
    bench.finish(session)
    assert bench.read(session, "a/keys")["time_ns"].tolist() == pytest.approx(
        [2.005e9, 12.005e9], abs=1e6
    )


@pytest.mark.parametrize(("lost", "guessed"), [(4800, 4800), (4800, 1), (1, 9000)])
def test_an_overflow_is_a_gap_of_its_true_length_whatever_the_agent_guessed(bench, lost, guessed):
    class Overflowing(Playback):
        def emit(self, agent, since_ns, until_ns):
            stream = agent.collector.open(self.description)
            first, end = (ns * 48_000 // SECOND_NS for ns in (since_ns, until_ns))
            if first == 15 * 48_000:
                agent.collector.report_gap(
                    "overflow", "", agent.machine.counter_at(since_ns), stream
                )
                first += lost
            shift = (guessed - lost) * (first >= 15 * 48_000)
            last_ns = agent.machine.counter_at((end - 1) * SECOND_NS // 48_000)
            stream.add(np.arange(first, end), frame=first + shift, host_ns=last_ns)

    bench.add_agent(device=Overflowing(np.zeros((1, 1), np.int32), 48_000, ("main",)))
    session, start_ns = begin(bench)
    bench.run(10)
    bench.finish(session)
    assert bench.gaps(session, "a/microphones") == [(5, round(5 + lost / 48_000, 2), "overflow")]
    got = bench.read(session, "a/microphones")
    true_ns = got["values"][:, 0] * (SECOND_NS / 48_000) - start_ns
    assert np.abs(got["time_ns"] - true_ns).max() < 300_000
