"""The synthetic rig that every system is given: 8 streams, 1.41 MB/s."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.streams import Array, StreamDescription

PUSH_NS = 20 * MILLISECOND_NS
LOOP_S = 20

_CUTOFF_HZ = 2
_MOVEMENT_M = 0.3
_JITTER_M = 1e-4


class Source(NamedTuple):
    name: str
    pc: str
    width: int
    rate_hz: int
    dtype: str = "float32"

    @property
    def is_audio(self) -> bool:
        return self.dtype == "int16"

    @property
    def bytes_per_s(self) -> int:
        return self.width * self.rate_hz * np.dtype(self.dtype).itemsize

    def description(self) -> StreamDescription:
        own: dict[str, Any] = {"kind": "values", "timing": "frames"}
        if self.is_audio:
            own = {"kind": "audio", "timing": "samples", "speakers": (self.name,)}
        if self.name == "timecode":
            own["kind"] = "timecode"
        return StreamDescription(
            name=self.name, dtype=self.dtype, shape=(self.width,), rate_hz=str(self.rate_hz), **own
        )


SOURCES = (
    Source("natnet", "mocap", 1014, 240),
    Source("left", "gloves", 175, 120),
    Source("right", "gloves", 175, 120),
    Source("headset", "unity", 84, 90),
    Source("scene", "unity", 140, 90),
    Source("main", "audio", 1, 48_000, "int16"),
    Source("interlocutor", "audio", 1, 48_000, "int16"),
    Source("timecode", "audio", 1, 30, "int32"),
)
BY_NAME = {source.name: source for source in SOURCES}
PCS = tuple(dict.fromkeys(source.pc for source in SOURCES))


def sources_of(pc: str) -> list[Source]:
    """Any other name than a PC's stands for the whole rig."""
    return [source for source in SOURCES if pc not in PCS or source.pc == pc]


def make(folder: Path) -> None:
    from deixis_agents.simulators import script

    random, voices = np.random.default_rng(7), script.load_voices(script.load_script())
    microphones = iter(voices.T)
    folder.mkdir(parents=True, exist_ok=True)
    for source in SOURCES:
        rows = LOOP_S * source.rate_hz
        if source.is_audio:
            values = np.resize(next(microphones), rows)[:, None]
        elif source.dtype == "int32":
            values = np.arange(rows)[:, None]
        else:
            spectrum = np.fft.rfft(random.normal(size=(rows, source.width)), axis=0)
            spectrum[_CUTOFF_HZ * LOOP_S :] = 0
            smooth = np.fft.irfft(spectrum, rows, axis=0)
            values = smooth * _MOVEMENT_M / smooth.std() + random.uniform(-1, 1, source.width)
            values += random.normal(0, _JITTER_M, values.shape)
        np.save(folder / f"{source.name}.npy", np.ascontiguousarray(values, source.dtype))


class Arrays:
    """Frame n of a source is row n of its array, which repeats."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._arrays = {
            name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in BY_NAME
        }

    def rows(self, source: Source, first: int, end: int) -> Array:
        array = self._arrays[source.name]
        start = first % len(array)
        if start + end - first <= len(array):
            return array[start : start + end - first]
        return array[np.arange(first, end) % len(array)]

    def check(self, source: Source, first: int, values: Array) -> None:
        """Raises unless these are the frames from `first` on, bit for bit."""
        step = len(self._arrays[source.name])
        for at in range(-(first % step), len(values), step):
            part = values[max(at, 0) : at + step]
            sent = self.rows(source, first + max(at, 0), first + max(at, 0) + len(part))
            if part.dtype != sent.dtype or part.tobytes() != sent.tobytes():
                raise ValueError(f"{source.name} was not read back as it was sent")


class Push(NamedTuple):
    """`first_ns` is when the first of the rows was made."""

    source: Source
    first: int
    rows: Array
    first_ns: int

    def made_ns(self, row: int) -> int:
        return self.first_ns + row * SECOND_NS // self.source.rate_hz


def between(
    arrays: Arrays, sources: list[Source], zero_ns: int, since_ns: int, until_ns: int
) -> Iterator[Push]:
    for source in sources:
        first, end = ((ns - zero_ns) * source.rate_hz // SECOND_NS for ns in (since_ns, until_ns))
        if first < end:
            first_ns = zero_ns + (first + 1) * SECOND_NS // source.rate_hz
            yield Push(source, first, arrays.rows(source, first, end), first_ns)


def paced(arrays: Arrays, sources: list[Source], stopped: Callable[[], bool]) -> Iterator[Push]:
    """In real time, every 20 ms. A sender that falls behind catches up, and skips nothing."""
    zero_ns = since_ns = time.perf_counter_ns()
    while not stopped():
        time.sleep(max(0, since_ns + PUSH_NS - time.perf_counter_ns()) / SECOND_NS)
        yield from between(arrays, sources, zero_ns, since_ns, since_ns := since_ns + PUSH_NS)


def unpaced(arrays: Arrays, sources: list[Source], seconds: int, step_ns: int) -> Iterator[Push]:
    for since_ns in range(0, seconds * SECOND_NS, step_ns):
        yield from between(arrays, sources, 0, since_ns, since_ns + step_ns)
