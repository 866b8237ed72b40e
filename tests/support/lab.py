"""A device of each kind for the bench. Only sockets and threads are left out of the real agents.

Each has a crystal of its own, and can say when each of its samples truly happened.
"""

import math

import numpy as np

from deixis.clocks import MILLISECOND_NS, SECOND_NS, Instant
from deixis.ltc.encoder import LtcEncoder
from deixis.streams import StreamDescription
from deixis.timecode import RATES, Label
from deixis_agents.audio.ltc_track import LtcTrack
from deixis_agents.gloves.opengloves import OpenGlove
from deixis_agents.headset.recorder import ALL_WEIGHTS, POSE, HeadsetRecorder
from deixis_agents.mtc.decoder import MtcDecoder
from deixis_agents.natnet.frames import BODY, MARKER, Frame
from deixis_agents.natnet.models import BodyModel, Models, SkeletonModel
from deixis_agents.natnet.packets import Identity
from deixis_agents.natnet.recorder import Recorder
from deixis_agents.natnet.timecode import FrameTimecode
from deixis_agents.osc.samples import Stamp
from deixis_agents.runtime.device_clock import ECHO_INTERVAL_NS, DeviceClock
from deixis_agents.simulators.serial_line import quarter_frame
from deixis_agents.timecode import TimecodeRecorder
from tests.support import heads


class Generator:
    """A Tentacle. Its frame `start` begins at true time zero, until it is jammed."""

    def __init__(self, rate="30", start=(10, 0, 0, 0), ppm=0):
        self.rate, self.start, self.speed = RATES[rate], Label(*start), 1 + ppm / 1e6
        self.on = True

    def jam(self, frames):
        self.start = self.rate.label(self.rate.count(self.start) + frames)

    def text_at(self, true_ns):
        passed = int(true_ns * self.speed // self.rate.period_ns)
        return self.rate.show(self.rate.label(self.rate.count(self.start) + passed))


class Device:
    """Sample n happens at n / rate of true time, and arrives after the latency and some jitter."""

    def __init__(self, rate_hz, latency_ms=0, jitter_ms=0, ppm=0):
        self.true_rate_hz = rate_hz * (1 + ppm / 1e6)
        self.latency_ns, self.jitter_ns = round(latency_ms * 1e6), round(jitter_ms * 1e6)
        self.silent = False
        self._collector = None
        self._random = np.random.default_rng(round(rate_hz))

    def true_ns(self, numbers):
        return np.rint(np.asarray(numbers) * (SECOND_NS / self.true_rate_hz)).astype(np.int64)

    def emit(self, agent, since_ns, until_ns):
        if agent.collector is not self._collector:
            self._collector, self._machine = agent.collector, agent.machine
            self.connect(agent.collector)
        lag_ns = self.latency_ns + self.jitter_ns
        first, end = (
            max(0, math.ceil((ns - lag_ns) * self.true_rate_hz / SECOND_NS))
            for ns in (since_ns, until_ns)
        )
        if first < end and not self.silent:
            self.send(np.arange(first, end))
        self.idle(since_ns, until_ns)

    def arrivals(self, numbers):
        delays_ns = self.latency_ns + self._random.uniform(0, self.jitter_ns, len(numbers))
        true_ns = np.maximum.accumulate(self.true_ns(numbers) + delays_ns.astype(int))
        return [self._machine.counter_at(ns) for ns in true_ns.tolist()]

    def idle(self, since_ns, until_ns):
        pass


class Clocked(Device):
    """It stamps its samples, and answers echoes over the same jittery link."""

    def __init__(self, rate_hz, clock_s=1000, ppm=0, clock_ppm=None, **link):
        super().__init__(rate_hz, ppm=ppm, **link)
        self.clock_ns, self._speed = (
            clock_s * SECOND_NS,
            1 + (ppm if clock_ppm is None else clock_ppm) / 1e6,
        )
        self.answers, self.stamp_error_ns = True, 0

    def connect(self, collector):
        self.clock = DeviceClock()

    def stamp(self, true_ns, host_ns):
        return self.clock.stamped(self._reading(true_ns) + self.stamp_error_ns, host_ns)

    def idle(self, since_ns, until_ns):
        for due_ns in range(
            -(-since_ns // ECHO_INTERVAL_NS) * ECHO_INTERVAL_NS, until_ns, ECHO_INTERVAL_NS
        ):
            out_ns, back_ns = self._random.integers(50_000, 100_000 + self.jitter_ns, 2).tolist()
            sent = Instant(self._collector.clock.now().epoch, self._machine.counter_at(due_ns))
            received_ns = self._machine.counter_at(due_ns + out_ns + back_ns)
            if self.answers and (
                probe := self.clock.echoed(sent, self._reading(due_ns + out_ns), received_ns)
            ):
                self._collector.report_probe(probe)

    def _reading(self, true_ns):
        return self.clock_ns + round(true_ns * self._speed)


_BONES = ("Hip", "Head", "LHand", "LIndex1", "LIndex2")
_PARENTS = (0, 1, 1, 3, 4)
HAND = heads.transform((0.4, 0.2, 0.3), (20, 10, 50))
_HIP = heads.transform((0.3, 0.9, 0.1), (25, 0, 0))
_Z_UP = heads.transform((0, 0, 0), (0, 90, 0))


class Mocap(Clocked):
    """A Motive with one small skeleton, its cameras locked to a generator if it has one."""

    def __init__(self, generator=None, up_axis="y", posed=True, **link):
        fps = float(generator.rate.fps) if generator else 30
        self.rate_hz = fps * math.ceil(100 / fps)
        ppm = 1e6 * (generator.speed - 1) if generator else 0
        super().__init__(self.rate_hz, **({"latency_ms": 4, "ppm": ppm} | link))
        self.generator, self.movement, self.lost = generator, {}, set()
        self.frozen = self.fingers_frozen = False
        self.genlocked = True
        self._up_axis, self._posed = up_axis, posed

    def connect(self, collector):
        super().connect(collector)
        self._recorder, self._timecode = (
            Recorder(collector, self._up_axis),
            FrameTimecode(collector, None, self.genlocked),
        )
        offsets = np.linalg.norm(self.local(np.zeros(1))[0, :, :3], axis=1)
        bones = [
            BodyModel(f"Main_{name}", row + 1, parent, (offset, 0, 0))
            for row, (name, parent, offset) in enumerate(
                zip(_BONES, _PARENTS, offsets, strict=True)
            )
        ]
        models = Models(skeletons=[SkeletonModel("Main", 1, tuple(bones))])
        self._recorder.describe(Identity("Motive", (3, 1, 0, 0), (4, 1)), models, self.rate_hz)

    def local(self, time_s):
        """Parent-relative, with y up."""
        curl_deg = 0 * time_s if self.fingers_frozen else 30 * np.sin(3 * time_s)
        finger = heads.transform(
            np.tile((0.04, 0, 0), (len(time_s), 1)), curl_deg[:, None] * (0, 0, 1)
        )
        head = np.linalg.inv(_HIP) @ heads.head_at(time_s, **self.movement)
        still = [np.broadcast_to(each, head.shape) for each in (_HIP, np.linalg.inv(_HIP) @ HAND)]
        return heads.poses(np.stack([still[0], head, still[1], finger, finger], axis=1))

    def send(self, numbers):
        true_ns = self.true_ns(numbers)
        bones = np.zeros((len(numbers), len(_BONES) * self._posed), BODY)
        if self._posed:
            poses = self.local(true_ns / SECOND_NS * (not self.frozen))
            if self._up_axis == "z":
                upright = heads.matrices(poses[..., :3], heads.Rotation(poses[..., 3:]))
                poses = heads.poses(_Z_UP @ upright @ np.linalg.inv(_Z_UP))
            bones["id"], bones["pose"] = 1 << 16 | np.arange(1, len(_BONES) + 1), poses
        timecodes, subframes = np.zeros((2, len(numbers)), int)
        if (generator := self.generator) and generator.on:
            counts, subframes = np.divmod(numbers, round(self.rate_hz / generator.rate.fps))
            labels = generator.rate.labels(generator.rate.count(generator.start) + counts)
            timecodes = labels @ (1 << np.array([24, 16, 8, 0]))
        nothing = (np.zeros((0, 3), "f4"), np.zeros(0, BODY))
        for row, (number, host_ns) in enumerate(
            zip(numbers.tolist(), self.arrivals(numbers), strict=True)
        ):
            if number not in self.lost:
                tail = (number / self.rate_hz, int(timecodes[row]), int(subframes[row]))
                frame = Frame(number, [], *nothing, [(1, bones[row])], np.zeros(0, MARKER), *tail)
                exposure = self.stamp(int(true_ns[row]), host_ns)
                self._recorder.record(frame, host_ns, exposure)
                self._timecode.see(frame, host_ns, exposure, self.rate_hz)


class Card(Device):
    """A microphone on channel 1, which hears `sound(true seconds)`, and LTC on channel 2."""

    def __init__(self, generator=None, rate_hz=16_000, **link):
        super().__init__(rate_hz, **link)
        self.generator, self._rate_hz = generator, rate_hz
        self.dropping = self.dropped = 0
        self.sound = lambda time_s: 0.1 * np.sin(2 * np.pi * 440 * time_s)

    def connect(self, collector):
        self._stream = collector.open(
            StreamDescription(
                name="microphones",
                kind="audio",
                timing="samples",
                dtype="int16",
                shape=(2,),
                speakers=("main", None),
                rate_hz=str(self._rate_hz),
            )
        )
        self._track = LtcTrack(collector, self._stream.description, 2 if self.generator else None)

    def send(self, numbers):
        first, ltc = int(numbers[0]), np.zeros(len(numbers))
        if (generator := self.generator) and generator.on:
            encoder = LtcEncoder(
                generator.rate, generator.start, self.true_rate_hz / generator.speed
            )
            ltc = encoder.render(first, len(numbers))
        channels = np.column_stack([self.sound(numbers / self.true_rate_hz), ltc])
        block = np.rint(32767 * channels.clip(-1, 1)).astype(np.int16)
        (host_ns,) = self.arrivals(numbers[-1:])
        # It may lose samples and not say so.
        block, self.dropping, self.dropped = block[self.dropping :], 0, self.dropped + self.dropping
        first = int(numbers[-1]) + 1 - len(block) - self.dropped
        self._stream.add(block, frame=first, host_ns=host_ns)
        self._track.put(block, first, host_ns)
        self._track.read()


class Headset(Clocked):
    """It renders unevenly, and reads its tracking `late_ms` after the fact."""

    def __init__(self, late_ms=0, stamps=True, parts=("head", "gaze", "face"), **link):
        super().__init__(72, **link)
        self.room, self.movement, self.lost = heads.ROOM, {}, set()
        self.gaze = lambda time_s: (0.3 * math.sin(time_s), 0.1, -1)
        self.eyes_open = True
        self._late_ns, self._stamps, self._parts = late_ms * MILLISECOND_NS, stamps, parts

    def true_ns(self, numbers):
        return super().true_ns(numbers) - np.asarray(numbers) * 7919 % 11 * (MILLISECOND_NS // 2)

    def connect(self, collector):
        super().connect(collector)
        self._streams = HeadsetRecorder(collector, "main", "openxr")

    def send(self, numbers):
        true_ns, streams = self.true_ns(numbers), self._streams
        seen_s = (true_ns - self._late_ns) / SECOND_NS
        worn = heads.shaken(
            heads.headset_at(seen_s, self.room, **self.movement), self._random, 0.4, 0.05
        )
        poses = heads.poses(worn).tolist()
        for row, (number, host_ns) in enumerate(
            zip(numbers.tolist(), self.arrivals(numbers), strict=True)
        ):
            if number in self.lost:
                continue
            stamp = Stamp(
                host_ns, number, self.stamp(int(true_ns[row]), host_ns) if self._stamps else None
            )
            if "head" in self._parts:
                streams.head.add(stamp, POSE, [1, *poses[row]])
            for eye, x in (("left", -0.03), ("right", 0.03)) * ("gaze" in self._parts):
                streams.gaze.add(stamp, eye, [self.eyes_open, 1, x, 0, 0, *self.gaze(seen_s[row])])
            if "face" in self._parts:
                streams.face.add(stamp, ALL_WEIGHTS, [number % 100 / 100] * 63)

    def idle(self, since_ns, until_ns):
        super().idle(since_ns, until_ns)
        for assembler in (self._streams.head, self._streams.gaze, self._streams.face):
            assembler.flush(self._machine.counter_at(until_ns))


class Glove(Device):
    """It has neither clock nor counter. Its values are its sample's number."""

    def __init__(self, **link):
        super().__init__(50, **link)
        self.held_until_ns, self.keeps = 0, 1

    def connect(self, collector):
        self._stream, self._held = collector.open(OpenGlove("", "left").description()), []

    def send(self, numbers):
        numbers = numbers[numbers % self.keeps == 0]
        self._held += zip(numbers.tolist(), self.arrivals(numbers), strict=True)
        free_ns = self._machine.counter_at(self.held_until_ns)
        while self._held and self._held[-1][1] >= free_ns:
            number, host_ns = self._held.pop(0)
            values = np.full((5, 6), number)
            self._stream.add(
                values, host_ns=max(host_ns, free_ns), stick=(0, 0), trigger=0, buttons=[0] * 8
            )


class Midi(Device):
    def __init__(self, generator, **link):
        super().__init__(4 * float(generator.rate.fps) * generator.speed, **link)
        self.generator = generator

    def connect(self, collector):
        self._decoder, self._recorder = MtcDecoder(), TimecodeRecorder(collector)

    def send(self, numbers):
        for number, host_ns in zip(numbers.tolist(), self.arrivals(numbers), strict=True):
            data = quarter_frame(self.generator.rate, self.generator.start, number)
            for frame in self._decoder.feed(data, host_ns):
                self._recorder.add(*frame)


def begin(bench, after_s=5, **details):
    """The session, and the true time of its start."""
    bench.run(after_s)
    return bench.start(**details), bench.true_ns - 5 * MILLISECOND_NS
