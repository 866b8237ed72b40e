"""Lowering a rate must not turn fast movement into slow movement."""

import io
from fractions import Fraction

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.spatial.transform import Rotation

from deixis import Client
from deixis.streams import POSE_CHANNELS, StreamDescription
from tests.support.bench import Bench, Playback
from tests.support.lab import begin
from tests.support.processes import TOKEN

LOST = range(2400, 2403)  # At 10 s.


class Shaker:
    """At 240 Hz, it sways slowly and shakes by 5 mm and 5° at 100 Hz. It leaps after `LOST`."""

    def __init__(self, sway_hz=2.0, shake_hz=100.0):
        self.sway_hz, self.shake_hz = sway_hz, shake_hz
        same = {"dtype": "float64", "rate_hz": "240", "timing": "frames"}
        pose = {"kind": "pose", "shape": (7,), "channels": POSE_CHANNELS}
        ids = {"extras": [{"name": "id", "dtype": "int32"}], "ragged": True}
        self._streams = [
            StreamDescription(name="steady", **same | pose),
            StreamDescription(name="uneven", **same | pose | {"timing": "uneven"}),
            StreamDescription(name="markers", kind="markers", shape=(3,), **same | ids),
        ]

    def pose(self, time_s, shaking=1):
        shake = shaking * np.sin(2 * np.pi * self.shake_hz * time_s)
        sway = np.sin(2 * np.pi * self.sway_hz * time_s)
        places = np.column_stack([0.005 * shake + 0.01 * sway, time_s, 1.0 * (time_s > 10.004)])
        turns = Rotation.from_euler("y", (5 * shake + 50 * time_s)[:, None], degrees=True)
        return np.hstack([places, turns.as_quat(canonical=True)])

    def emit(self, agent, since_ns, until_ns):
        steady, uneven, markers = map(agent.collector.open, self._streams)
        numbers = np.arange(-(-since_ns * 240 // 10**9), -(-until_ns * 240 // 10**9))
        time_s = numbers / 240
        uneven_s = time_s + numbers * 7919 % 11 / 10_000
        for number, at_s, pose, other_s, other in zip(
            numbers.tolist(), time_s, self.pose(time_s), uneven_s, self.pose(uneven_s), strict=True
        ):
            if number not in LOST:
                host_ns, other_ns = (
                    agent.machine.counter_at(round(s * 1e9)) for s in (at_s, other_s)
                )
                steady.add(pose, frame=number, host_ns=host_ns)
                uneven.add(other, frame=number, host_ns=other_ns)
                order = slice(None, None, 1 if number % 7 else -1)
                points = {"values": np.array([pose[:3], -pose[:3]]), "id": np.array([4, 9])}
                markers.add(
                    **{k: v[order] for k, v in points.items()}, frame=number, host_ns=host_ns
                )


def errors(shaker, got, start_ns):
    """Seconds of true time, and how far each pose is from the calm one, in mm and degrees."""
    present = got["present"] > 0
    time_s, poses = (got["time_ns"][present] + start_ns) / 1e9, got["values"][present]
    calm = shaker.pose(time_s, shaking=0)
    turns = Rotation(poses[:, 3:]) * Rotation(calm[:, 3:]).inv()
    return time_s, 1000 * np.abs(poses - calm)[:, :3].max(axis=1), np.degrees(turns.magnitude())


def test_what_a_lower_rate_cannot_hold_is_taken_out_and_nothing_else(sqlite, start_hub):
    bench = Bench(sqlite)
    shaker = bench.add_agent("a", Shaker()).device
    tones = np.sin(2 * np.pi * np.arange(48_000)[:, None] / 48_000 * (7000, 1000)).astype("f4")
    bench.add_agent("b", Playback(np.tile(tones, (8, 1)), 48_000, ("main", "interlocutor")))
    session, start_ns = begin(bench, after_s=3)
    bench.run(9)
    bench.finish(session)

    for name, most in (("a/steady", 0.15), ("a/uneven", 0.5)):
        for rate_hz in (Fraction(60), Fraction(30_000, 1001)):
            whole = bench.select(session, name, rate_hz=rate_hz)
            time_s, off_mm, off_deg = errors(shaker, whole, start_ns)
            inner = np.abs(time_s[:, None] - (3, 10, 12)).min(axis=1) > 0.4
            # It moves 1 mm in a millisecond, so this also shows that nothing is shifted in time.
            assert np.less([off_mm[inner].max(), off_deg[inner].max()], most).all()
            # Beside the gap the shake shows, but nothing of the leap of 1 m across it.
            assert np.less([off_mm.max(), off_deg.max()], 7).all()
            assert len(time_s) >= len(whole["time_ns"]) - 2
            for start, end in ((0, 0.1), (4.9, 5.3), (6.93, 7.1), (7.3, 9)):
                part = bench.select(session, name, rate_hz=rate_hz, start=start, end=end)
                rows = np.isin(whole["time_ns"], part["time_ns"])
                np.testing.assert_array_equal(part["values"], whole["values"][rows])

    markers = bench.select(session, "a/markers", rate_hz=Fraction(60), start=1, end=6)
    calm = shaker.pose((markers["time_ns"] + start_ns) / 1e9, shaking=0)[:, :3]
    assert markers["values"][markers["id"] == 9] == pytest.approx(-calm, abs=0.00025)
    sound = bench.select(session, "b/microphones", rate_hz=Fraction(8000), start=1, end=2)
    assert np.std(sound["values"], axis=0) == pytest.approx([0, 0.5**0.5], abs=0.001)

    hub, direct = start_hub(sqlite.url), bench.select(session, "a/steady", rate_hz=Fraction(60))
    got = Client(hub.url, TOKEN).session(session).read("a/steady", rate=60)
    np.testing.assert_array_equal(got.values, direct["values"])
    route = f"/sessions/{session}/streams/{bench.stream(session, 'a/steady').id}.parquet?rate=60"
    table = pq.read_table(io.BytesIO(hub.http.get(route).content))
    np.testing.assert_array_equal(table[POSE_CHANNELS[0]], direct["values"][:, 0])


def test_a_rate_that_is_lowered_in_stages_is_filtered_too(sqlite):
    bench = Bench(sqlite, step_ns=500_000_000)
    shaker = bench.add_agent("a", Shaker(sway_hz=0, shake_hz=0.9)).device
    shaker.pose = lambda time_s, shaking=1, pose=shaker.pose: (
        pose(time_s, shaking) * (1, 1, 1, 0, 0, 0, 0) + (0, 0, 0, 0, 0, 0, 1)
    )
    session, start_ns = begin(bench, after_s=3)
    bench.run(27)
    bench.finish(session)
    got = bench.select(session, "a/steady", rate_hz=Fraction(4, 5))
    time_s, off_mm, _ = errors(shaker, got, start_ns)
    assert len(time_s) == 22
    assert off_mm.max() < 7
    assert off_mm[np.abs(time_s - 20) < 5].max() < 0.25
    part = bench.select(session, "a/steady", rate_hz=Fraction(4, 5), start=10, end=14)
    np.testing.assert_array_equal(part["values"], got["values"][8:12])
