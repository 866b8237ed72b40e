"""Decodes a NatNet frame into views of the packet, with no object per bone or marker."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from deixis.streams import Array
from deixis_agents.natnet.packets import PacketReader, Version

T = TypeVar("T")

POINT = np.dtype(("<f4", 3))
BODY = np.dtype([("id", "<i4"), ("pose", "<f4", 7), ("error", "<f4"), ("flags", "<u2")])
_MARKER_FIELDS = [("id", "<i4"), ("position", "<f4", 3), ("size", "<f4"), ("flags", "<u2")]
MARKER_BEFORE_3 = np.dtype(_MARKER_FIELDS)
MARKER = np.dtype([*_MARKER_FIELDS, ("residual", "<f4")])

RECORDING = 0b01
MODELS_CHANGED = 0b10


@dataclass(frozen=True)
class Frame:
    """A bone's id is `skeleton << 16 | bone`, and a marker's `model << 16 | marker`."""

    number: int
    marker_sets: list[tuple[str, Array]]
    unlabelled_markers: Array
    rigid_bodies: Array
    skeletons: list[tuple[int, Array]]
    labelled_markers: Array
    seconds: float
    timecode: int = 0
    subframe: int = 0
    ticks: tuple[int, int, int] | None = None  # mid-exposure, received, sent
    flags: int = 0
    skipped: tuple[str, ...] = ()

    def layout(self) -> Hashable:
        """A key that changes when a model is added, removed or resized."""
        return (
            tuple((name, len(points)) for name, points in self.marker_sets),
            self.rigid_bodies["id"].tobytes(),
            tuple((number, bones["id"].tobytes()) for number, bones in self.skeletons),
        )


def decode_frame(payload: bytes, version: Version) -> Frame:
    reader = PacketReader(payload)
    sized = version >= (4, 1)
    skipped = []

    def section(name: str, read: Callable[[int], T]) -> T:
        count = reader.count()
        if not sized:
            return read(count)
        end = reader.count() + reader.offset
        content = read(count)
        reader.expect_offset(end, f"the {name}")
        return content

    def skip_section(name: str) -> None:
        count = reader.count()
        if sized:
            reader.skip(reader.count())
        else:
            _skip_analogue(reader, count)
        if count:
            skipped.append(name)

    def marker_sets(count: int) -> list[tuple[str, Array]]:
        return [(reader.text(), reader.array(POINT, reader.count())) for _ in range(count)]

    def skeletons(count: int) -> list[tuple[int, Array]]:
        return [(reader.integer(), bodies(reader.count())) for _ in range(count)]

    modern = version >= (3, 0)
    bodies = partial(reader.array, BODY) if modern else partial(_bodies_before_3, reader)
    number = reader.integer()
    sets = section("marker sets", marker_sets)
    unlabelled = section("unlabelled markers", partial(reader.array, POINT))
    rigid_bodies = section("rigid bodies", bodies)
    bones = section("skeletons", skeletons)
    if sized:
        skip_section("trained markerset assets")
    labelled = section("markers", partial(reader.array, MARKER if modern else MARKER_BEFORE_3))
    skip_section("force plates")
    if version >= (2, 11):
        skip_section("analogue devices")
    if version >= (4, 5):
        skip_section("IMUs")
        skip_section("GPIO")

    reader.skip(0 if modern else 4)  # latency
    timecode, subframe, seconds = reader.values("IId")
    ticks = reader.values("QQQ") if modern else None
    reader.skip(8 if sized else 0)  # PTP time
    flags, _ = reader.values("Hi")
    reader.expect_end("the frame")
    return Frame(
        number=number,
        marker_sets=sets,
        unlabelled_markers=unlabelled,
        rigid_bodies=rigid_bodies,
        skeletons=bones,
        labelled_markers=labelled,
        seconds=seconds,
        timecode=timecode,
        subframe=subframe,
        ticks=ticks,
        flags=flags,
        skipped=tuple(skipped),
    )


def _bodies_before_3(reader: PacketReader, count: int) -> Array:
    """Before NatNet 3.0, each rigid body includes its markers. The marker sets repeat them."""
    parts: list[bytes] = []
    for _ in range(count):
        parts += reader.values("32s")
        reader.skip(20 * reader.count())
        parts += reader.values("6s")
    return np.frombuffer(b"".join(parts), BODY)


def _skip_analogue(reader: PacketReader, count: int) -> None:
    for _ in range(count):
        reader.integer()
        for _channel in range(reader.count()):
            reader.skip(4 * reader.count())
