"""Streams without a fixed rate, and clocks that misbehave under them."""

from fractions import Fraction

import numpy as np
import pytest

from deixis import wire
from deixis.clocks import SECOND_NS, Instant, Probe
from deixis.errors import ConflictError
from deixis_agents.runtime.device_clock import DeviceClock
from deixis_server.session.sync_report import sync_report
from tests.support.bench import Bench, Counter
from tests.support.lab import Glove, Headset, Mocap, begin

FACE, FINGERS = "h/face", "g/fingers/left"


@pytest.fixture
def bench(sqlite):
    return Bench(sqlite)


def add_headset(bench, **options):
    return bench.add_agent(
        "h", Headset(parts=("face",), latency_ms=12, jitter_ms=5, **options), ppm=100
    )


def late_ms(bench, session, start_ns, device, name=FACE):
    """Also checks that every sample is there once, in order, and counted."""
    got = bench.read(session, name)
    numbers = got["values"][:, 0, 0] if name == FINGERS else got["frame"]
    assert (np.diff(got["time_ns"]) >= 0).all()
    assert len(set(numbers)) == len(numbers) == bench.stream(session, name).samples
    return (got["time_ns"] + start_ns - device.true_ns(numbers)) / 1e6


def test_each_sample_lies_at_its_own_stamp_and_lost_frames_are_a_gap(database):
    bench = Bench(database)
    headset = add_headset(bench, ppm=-200).device
    headset.lost = {500, *range(600, 636)}
    session, start_ns = begin(bench)
    bench.run(10)
    bench.finish(session)
    assert np.abs(late_ms(bench, session, start_ns, headset)).max() < 1
    assert bench.stream(session, FACE).samples == 720 - 37
    assert [(round(end - start, 1), cause) for start, end, cause in bench.gaps(session, FACE)] == [
        (0, "frames_lost"),
        (0.5, "frames_lost"),
    ]


@pytest.mark.parametrize("fault", ["no pongs", "another clock"])
def test_stamps_that_no_probe_vouches_for_are_warned_of_and_only_dejitter(bench, fault):
    headset = add_headset(bench).device
    if fault == "no pongs":
        headset.answers = False
    else:
        headset.stamp_error_ns = 1_790_000_000 * SECOND_NS
    bench.run(3)
    assert "does not answer clock probes" in bench.findings()["clock", "h"]
    session, start_ns = begin(bench)
    bench.run(10)
    bench.finish(session)
    placement = bench.stream(session, FACE).placement
    assert (placement.method, placement.latency_known) == ("arrival", False)
    assert late_ms(bench, session, start_ns, headset) == pytest.approx(12, abs=1)


def test_an_agent_without_probes_is_warned_of_and_kept_by_wall_time(bench):
    bench.add_agent().probing = False
    bench.run(3)
    assert "no clock probes" in bench.findings()["clock", "a"]
    session = bench.start()
    bench.run(2)
    bench.finish(session)
    assert bench.values(session) == list(range(300, 500))
    assert bench.stream(session, "a/counter").placement.method == "wall_time"


@pytest.mark.parametrize("step_s", [-10, 10, -0.05, 0.05])
@pytest.mark.parametrize("kind", ["headset", "mocap"])
def test_a_device_clock_that_steps_is_a_marked_break_and_nothing_more(bench, kind, step_s):
    device = (
        add_headset(bench).device
        if kind == "headset"
        else bench.add_agent("m", Mocap(posed=False)).device
    )
    name = FACE if kind == "headset" else "m/frame_info"
    session, start_ns = begin(bench)
    bench.run(6.1)
    device.clock_ns += round(step_s * SECOND_NS)
    bench.run(6)
    bench.finish(session)
    (report,) = [each for each in sync_report(bench.open(session)).streams if each.name == name]
    errors_ms = np.abs(late_ms(bench, session, start_ns, device, name))
    assert len(errors_ms) == pytest.approx(12.1 * device.true_rate_hz, abs=1)
    assert errors_ms.max() < report.placement.error_without_latency_ns / 1e6
    # A step too small to tell from a swapped packet shows only at the next echo.
    assert np.sum(errors_ms > 1.5) <= 0.3 * 72 * (kind == "headset" and abs(step_s) < 1)
    assert report.clock_breaks_ns == pytest.approx([6.2e9], abs=0.3e9)


def test_a_headset_that_sleeps_with_its_clock_wakes_in_the_right_place(bench):
    headset = add_headset(bench).device
    session, start_ns = begin(bench)
    bench.run(3)
    headset.silent, headset.answers = True, False
    bench.run(20)
    headset.silent, headset.answers = False, True
    headset.clock_ns -= 20 * SECOND_NS
    bench.run(5)
    bench.finish(session)
    assert np.abs(late_ms(bench, session, start_ns, headset)).max() < 1.5
    assert [cause for *_, cause in bench.gaps(session, FACE)] == ["device_silent"]


def test_samples_that_were_only_held_up_widen_the_bound_and_leave_no_gap(bench):
    glove = bench.add_agent("g", Glove(jitter_ms=5)).device
    session, start_ns = begin(bench)
    bench.run(3)
    glove.held_until_ns = bench.true_ns + 340_000_000
    bench.run(4)
    bench.finish(session)
    assert bench.gaps(session, FINGERS) == []
    worst_ms = late_ms(bench, session, start_ns, glove, FINGERS).max()
    assert (
        300
        < worst_ms
        < bench.stream(session, FINGERS).placement.error_without_latency_ns / 1e6
        < 400
    )


def test_an_agent_whose_pc_reboots_to_a_clock_near_zero_is_fitted_apart(bench):
    agent = add_headset(bench)
    session, start_ns = begin(bench)
    bench.run(4)
    agent.kill()
    bench.run(3)
    agent.machine.slept_ns = agent.machine.counter_at(bench.true_ns) - SECOND_NS
    agent.restart()
    bench.run(4)
    bench.finish(session)
    assert np.abs(late_ms(bench, session, start_ns, agent.device)).max() < 1.5
    assert bench.stream(session, FACE).placement.measured_rate_hz == pytest.approx(72, abs=0.2)


def test_half_a_second_lost_from_240_hz_moves_no_other_sample(bench):
    mocap = Mocap(posed=False, jitter_ms=5)
    mocap.rate_hz = mocap.true_rate_hz = 240
    mocap.answers, mocap.lost = False, set(range(2000, 2120))
    bench.add_agent("m", mocap)
    session, start_ns = begin(bench)
    bench.run(10)
    bench.finish(session)
    assert late_ms(bench, session, start_ns, mocap, "m/frame_info") == pytest.approx(4.2, abs=0.6)


@pytest.mark.parametrize("round_trip_ms", [400, 0.1])
def test_a_take_that_ends_on_an_outlying_probe_keeps_every_sample(bench, round_trip_ms):
    agent = bench.add_agent()
    session, start_ns = begin(bench)
    bench.run(40)
    sent, hub = agent.collector.clock.now(), bench.writer.clock.now()
    probe = Probe.from_round_trip(
        sent, Instant(hub.epoch, hub.ns - 150_000_000), sent.ns + round(round_trip_ms * 1e6)
    )
    bench.receiver.receive(
        agent.link, wire.ClockReport(probe=probe, wall_offset_ns=0).model_dump_json()
    )
    bench.finish(session)
    got = bench.read(session)
    assert got["values"].tolist() == list(range(500, 4500))
    assert np.abs(got["time_ns"] + start_ns - got["values"] * Counter.PERIOD_NS).max() < 300_000


def test_a_second_agent_waits_until_the_first_is_surely_dead_and_then_is_the_same_stream(bench):
    first = bench.add_agent()
    session, _ = begin(bench)
    bench.run(1)
    first.running = False  # Its socket stays open.
    second = bench.add_agent(offset_s=3)
    with pytest.raises(ConflictError, match="already connected"):
        bench.run(0.1)
    second.reachable = False
    bench.run(2)
    second.reachable = True
    bench.run(1)
    with pytest.raises(ConflictError, match="has taken this one's place"):
        bench.receiver.receive(first.link, wire.Ping().model_dump_json())
    assert len(bench.finish(session).timeline.streams) == 1
    assert bench.values(session) == list(range(500, 910))


def test_pongs_that_stop_are_warned_of_and_a_step_after_them_is_in_the_bound(bench):
    headset = add_headset(bench).device
    session, start_ns = begin(bench)
    headset.answers = False
    bench.run(8)
    assert "does not answer clock probes" in bench.findings()["clock", "h"]
    headset.clock_ns -= 10_000_000
    bench.run(4)
    bench.finish(session)
    worst_ms = np.abs(late_ms(bench, session, start_ns, headset)).max()
    assert 9 < worst_ms < bench.stream(session, FACE).placement.error_without_latency_ns / 1e6


def test_a_stream_that_lags_another_of_its_device_is_no_step():
    clock = DeviceClock()
    for now_ns in range(SECOND_NS, 3 * SECOND_NS, 10_000_000):
        clock.stamped(now_ns, now_ns, "head")
        clock.stamped(now_ns - 150_000_000, now_ns, "face")
    assert clock.steps == 0


def test_pongs_from_a_clock_that_is_a_little_ahead_are_warned_of(bench):
    add_headset(bench).device.stamp_error_ns = -400_000_000
    bench.run(3)
    assert "all take 41" in bench.findings()["clock", "h"]


def test_frame_numbers_that_count_something_else_are_an_alarm_and_no_gaps(bench):
    add_headset(bench).device.lost = range(0, 10**6, 2)
    session, _ = begin(bench)
    assert "face rise by 2" in bench.findings()["device", "h"]
    bench.run(3)
    bench.finish(session)
    stream = bench.stream(session, FACE)
    assert (stream.gaps, stream.placement.measured_rate_hz) == ((), pytest.approx(36, abs=0.5))
    assert bench.select(session, FACE, rate_hz=Fraction(30))["present"].all()
