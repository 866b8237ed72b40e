"""Every device on one timeline, with everything wrong that clocks can have."""

from fractions import Fraction

import numpy as np
import pytest

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis_server.session.samples.recording import concatenate
from deixis_server.session.sync_report import sync_report
from tests.support.bench import Bench
from tests.support.lab import Card, Generator, Glove, Headset, Midi, Mocap, begin
from tests.tiers import long


@pytest.mark.timeout(900)
@pytest.mark.parametrize("length_s", [240, long(3600)])
def test_bad_clocks_leave_every_stream_within_its_bound(sqlite, length_s):
    # Ticks of half a second make this quicker, and give the fits a fifth of their usual points.
    bench = Bench(sqlite, step_ns=500 * MILLISECOND_NS)
    # An agent reports the best of 32 pings, each with up to 5 ms of jitter either way.
    bench.best_trip_ns = lambda: min(bench.random.integers(0, 5e6, (32, 2)).tolist(), key=sum)
    tentacle = Generator("29.97df", start=(23, 60 - length_s // 120, 0, 0), ppm=35)
    link = {"jitter_ms": 5}
    mocap = Mocap(tentacle, posed=False, clock_s=86_000, clock_ppm=-200, **link)
    card = Card(tentacle, latency_ms=23, ppm=200, **link)
    headset = Headset(parts=("face",), clock_s=500, ppm=150, latency_ms=7, **link)
    glove, midi = Glove(ppm=-120, **link), Midi(tentacle, **link)
    machines = {
        "mocap": (mocap, 3, 200),
        "card": (card, 9000, -200),
        "headset": (headset, 41.5, -200),
        "glove": (glove, 7, 90),
        "midi": (midi, 12, 200),
    }
    agents = {name: bench.add_agent(name, *setup) for name, setup in machines.items()}
    session, start_ns = begin(bench, after_s=40)

    def run(seconds):
        bench.run(seconds, steps_per_commit=20)

    run(length_s / 4)
    mocap.clock_ns -= 10 * SECOND_NS
    headset.clock_ns += 3 * SECOND_NS
    agents["card"].machine.wall_error_ns = 4 * SECOND_NS
    run(length_s / 4)
    for name in ("card", "headset"):
        agents[name].kill()
    run(10)
    for name in ("card", "headset"):
        agents[name].restart()
    run(length_s / 2 - 10)
    bench.stop(session)
    bench.run(4)

    recording = bench.open(session)
    report = {stream.name: stream for stream in sync_report(recording).streams}
    streams = {stream.description.name: stream for stream in recording.timeline.streams}

    def timecode_ns(got):
        passed = got["frame"] - tentacle.rate.count(tentacle.start)
        return passed % tentacle.rate.frames_per_day * tentacle.rate.period_ns / tentacle.speed

    expected = {
        "mocap/frame_info": ("device_clock", lambda got: mocap.true_ns(got["frame"])),
        "mocap/timecode": ("device_clock", timecode_ns),
        "card/microphones": ("timecode", lambda got: card.true_ns(got["frame"])),
        "card/timecode": ("timecode", timecode_ns),
        "headset/face": ("device_clock", lambda got: headset.true_ns(got["frame"])),
        "glove/fingers/left": ("arrival", lambda got: glove.true_ns(got["values"][:, 0, 0])),
        "midi/timecode": ("arrival", timecode_ns),
    }
    for name, (method, true_ns) in expected.items():
        placement, worst_ns, count = report[name].placement, 0, 0
        for block in recording.read(streams[name]):
            got = block.per_sample | block.per_row
            worst_ns = max(worst_ns, np.abs(got["time_ns"] + start_ns - true_ns(got)).max())
            count += len(block)
        bound_ns = placement.error_without_latency_ns
        print(f"{name}: {method}, off by {worst_ns / 1e6:.2f} of {bound_ns / 1e6:.2f} ms")
        assert placement.method == method
        assert worst_ns <= bound_ns < 30 * MILLISECOND_NS, name
        assert worst_ns < MILLISECOND_NS or name == "glove/fingers/left", name
        assert count == recording.count(streams[name])
        restarts = name.startswith(("card", "headset"))
        assert count / placement.measured_rate_hz == pytest.approx(length_s - 10 * restarts, abs=1)
        causes = [gap.cause for gap in report[name].gaps]
        assert causes == ["agent_restart"] * restarts, name

    audio = report["card/microphones"].placement
    assert (audio.latency_from, audio.latency_known) == ("timecode", True)
    assert audio.latency_ns == pytest.approx(23e6, abs=1e6)
    assert audio.drift_ppm == pytest.approx(200, abs=1)
    step_ns, restart_ns = length_s / 4 * SECOND_NS, (length_s / 2 + 10) * SECOND_NS
    assert report["mocap/frame_info"].clock_breaks_ns == pytest.approx([step_ns], abs=0.6e9)
    assert report["headset/face"].clock_breaks_ns == pytest.approx([step_ns, restart_ns], abs=0.6e9)
    # One event, named by timecode from after midnight, is the same moment in each of them.
    event_ns = round(28 * length_s * tentacle.rate.period_ns / tentacle.speed)
    label = tentacle.text_at(event_ns + 1000)
    assert label.startswith("00:")
    for name, device in (("card/microphones", card), ("mocap/frame_info", mocap)):
        got = bench.select(session, name, start=label, end=(event_ns - start_ns) / 1e9 + 0.1)
        late_ns = device.true_ns(got["frame"][0]) - event_ns
        assert -70_000 < late_ns < 70_000 + SECOND_NS / device.true_rate_hz


def test_two_cards_100_ppm_apart_report_their_rates_and_share_a_grid(sqlite):
    bench = Bench(sqlite, step_ns=SECOND_NS)
    for name, ppm in (("fast", 50), ("slow", -50)):
        card = bench.add_agent(name, Card(rate_hz=2000, ppm=ppm)).device
        card.sound = lambda time_s: 0.5 * np.exp(-(((time_s - 3590) / 0.002) ** 2))
    session, start_ns = begin(bench, after_s=6)
    bench.run(3600, steps_per_commit=20)
    bench.stop(session)
    bench.run(4)
    recording = bench.open(session)
    drifts = [stream.placement.drift_ppm for stream in sync_report(recording).streams]
    assert drifts == pytest.approx([50, -50], abs=0.1)
    frames = []
    for stream in recording.timeline.streams:
        raw = concatenate(stream, recording.read(stream, 3580 * SECOND_NS))
        frames.append(raw.per_sample["frame"][raw.per_row["values"][:, 0].argmax()])
        got = bench.select(session, stream.description.name, start=3580, rate_hz=Fraction(8000))
        assert got["time_ns"][0] == 3580 * SECOND_NS
        peak_ns = got["time_ns"][got["values"][:, 0].argmax()] + start_ns
        assert peak_ns == pytest.approx(3590 * SECOND_NS, abs=250_000)
    assert (frames[0] - frames[1]) / 2000 == pytest.approx(0.359, abs=0.001)
