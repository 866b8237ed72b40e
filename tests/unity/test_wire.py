"""The C# core against the golden files, and against the Python core."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest

from deixis import scene, wire
from deixis.clocks import MILLISECOND_NS, SECOND_NS, HostClock
from deixis.streams import StreamDescription
from deixis.timecode import RATES, Label
from deixis_agents.headset.recorder import ALL_WEIGHTS, POSE, HeadsetRecorder
from deixis_agents.osc.samples import Sample, Stamp
from deixis_agents.runtime.collector import Collector
from deixis_agents.scene import SceneSender
from tests.unity.ticks import BULK, NUMBERS, batches, numbers, parse
from tests.unity.toolchain import HarnessError

GOLDEN = Path(__file__).parents[1] / "golden"
PONG = {"hub_epoch": "b3b3b3b3b3b3b3b3", "hub_ns": 1_790_000_005_000_000_123}


def encoded(content):
    return base64.b64encode(content).decode()


@pytest.mark.parametrize("name", ["tick-raw.bin", "tick-delta-zstd.bin"])
def test_golden_ticks_are_read_and_written_unchanged(core, name):
    golden = (GOLDEN / name).read_bytes()
    assert core.rewrite(tick=encoded(golden)) == encoded(golden)
    for length in (0, 3, 40, -1):
        with pytest.raises(HarnessError, match="a tick is"):
            core.rewrite(tick=encoded(golden[:length]))


def test_golden_samples_give_the_golden_ids_and_payloads(core):
    golden = wire.Tick.from_bytes((GOLDEN / "tick-raw.bin").read_bytes())
    expected = json.loads((GOLDEN / "tick.json").read_text())
    core.begin(name="natnet")
    for stream_id, description in list(golden.header.streams.items())[:2]:
        own = description.model_dump() | {"name": description.name.removeprefix("natnet/")}
        assert core.open(description=own, frame=1000) == stream_id
    wand, markers, _ = expected.values()
    for row in (0, 1):
        core.clock(ns=wand["stamps"][3 * row + 1])
        pose = wand["values"][7 * row :][:7]
        core.add(name="rigid_body/wand", values=pose, flags=[wand["flags"][row]])
        core.add(name="unlabelled_markers", values=markers["values"] * row)
    ours = parse(core.take())
    # The bridge has no device clock, and so the wand's stamps differ.
    assert ours.payloads[0][48:] == golden.payloads[0][48:]
    assert ours.payloads[1] == golden.payloads[1]


def test_golden_text_messages(core):
    golden = json.loads((GOLDEN / "messages.json").read_text())
    for message in [*golden["hub"], {"text": 'å "\\\n\t😀', "numbers": [-1.5, 1e-07, -3, None]}]:
        assert json.loads(core.reread(text=json.dumps(message, indent=1))) == message
    core.begin(name="natnet")
    said = core.say(
        run="a2a2a2a2a2a2a2a2",
        epoch="e1e1e1e1e1e1e1e1",
        wall_offset_ns=1_790_000_000_000_000_000,
        sent_ns=4_999_910_000,
        received_ns=5_000_090_000,
        pong=golden["hub"][1],
        problem="Motive does not answer.",
    )
    assert said == golden["agent"]
    for broken in ("", "[]", '{"a":', '{"a":1,}', '{"a":"b', '{"a":1} 2', '{"a":' + "[" * 9999):
        with pytest.raises(HarnessError, match="unreadable JSON"):
            core.reread(text=broken)


@pytest.mark.parametrize(("wearer", "weights"), [("main", 70), ("interlocutor", 63)])
def test_streams_are_described_as_the_python_agents_describe_them(core, wearer, weights):
    collector = Collector("x", HostClock())
    headset = HeadsetRecorder(collector, wearer, "unity")
    headset._head(Sample(Stamp(1), {POSE: [1, 0, 0, 0, 0, 0, 0, 1]}))
    headset._gaze(Sample(Stamp(1), {}))
    headset._face(Sample(Stamp(1), {ALL_WEIGHTS: [0] * weights}))
    collector.open(scene.frame_stream(wearer))
    collector.open(scene.moves_stream())
    SceneSender(collector)
    ours = core.describe(wearer=wearer, weights=weights)
    assert {d["id"]: StreamDescription(**d) for d in ours} == collector.tick().header.streams


@pytest.mark.parametrize("name", RATES)
def test_timecode_is_labelled_and_counted_on_as_in_python(core, name):
    rate = RATES[name]
    day = rate.frames_per_day
    counts = [*range(-3, 3700), *range(17_970, 18_010), *range(0, 2 * day, 7919), day - 1, day]
    labels = core.labels(counts=counts, labels_per_s=rate.labels_per_s, drop_frame=rate.drop_frame)
    assert labels == [rate.show(Label(*label)) for label in rate.labels(counts).tolist()]

    frame = rate.count(Label(23, 58, 59, 20))
    running = {"frame": frame, "rate": str(rate.fps), "drop_frame": rate.drop_frame, **PONG}
    trip = {"sent_ns": SECOND_NS - 500, "received_ns": SECOND_NS + 500, "pong": PONG}
    core.hear(running=running | {"hub_epoch": "0" * 16}, **trip)
    assert core.label() is None
    core.hear(running=running, **trip)
    for frames in (-0.01, 0.01, 9.99, 10.01, 1399.99, 1400.01):
        core.clock(ns=SECOND_NS + round(frames * rate.period_ns))
        assert core.label() == rate.show(rate.label(frame + int(np.floor(frames))))
    for stale in ({"ns": 62 * SECOND_NS}, {"ns": SECOND_NS, "wall_offset_ns": SECOND_NS}):
        core.clock(**stale)
        assert core.label() is None


def test_a_pause_begins_a_batch_and_silence_gives_an_empty_one(core):
    core.open(description=NUMBERS)
    for ms in (10, 20, 119, 219, 230):
        core.clock(ns=ms * MILLISECOND_NS)
        core.add(name="numbers", values=[ms])
    tick = parse(core.take())
    assert [b.frames.tolist() for b in batches([tick], "numbers")] == [[0, 1, 2], [3, 4]]
    assert parse(core.take()).header.batches == ()
    core.clock(ns=1200 * MILLISECOND_NS)
    (empty,) = parse(core.take()).header.batches
    assert (empty.count, empty.sequence, empty.since_host_ns) == (0, 2, 230 * MILLISECOND_NS)


def test_what_came_before_a_sleep_keeps_its_epoch_even_at_closing(core):
    core.open(description=NUMBERS)
    core.add(name="numbers", values=[1])
    core.clock(ns=5, wall_offset_ns=60 * SECOND_NS)
    core.add(name="numbers", values=[2])
    before, after = (parse(core.take(closing=True)) for _ in range(2))
    assert before.header.epoch != after.header.epoch
    assert (before.header.wall_offset_ns, after.header.wall_offset_ns) == (0, 60 * SECOND_NS)
    assert (before.header.closing, after.header.closing) == (False, True)
    assert [b.last for t in (before, after) for b in t.header.batches] == [False, True]
    assert (numbers([before]), numbers([before, after])) == ([1], [1, 2])


def test_a_full_queue_reports_a_gap_and_a_misfit_spoils_no_other_sample(core):
    core.open(description=BULK)
    core.open(description=NUMBERS)
    assert core.add(name="bulk", zeros=24 * 2**20)
    core.clock(ns=7)
    assert not core.add(name="numbers", values=[1])
    (gap,) = parse(core.take()).header.gaps
    assert (gap.cause, gap.since_host_ns) == ("agent_overrun", 7)
    with pytest.raises(HarnessError, match="values of x/numbers does not fit"):
        core.add(name="numbers", values=[1, 2])
    assert core.add(name="numbers", values=[3])
    tick = parse(core.take())
    assert tick.payloads == (np.array([1, 7, 0], "<i8").tobytes() + np.float32(3).tobytes(),)
