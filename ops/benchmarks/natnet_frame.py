"""Decoding one NatNet 4.1 frame, beside the `natnet` package."""

import timeit
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import natnet
import numpy as np
from natnet.packet_buffer import PacketBuffer

from benchmarks import rig
from benchmarks.stack import Setup
from benchmarks.table import Line
from deixis_agents.natnet.frames import BODY, MARKER, Frame, decode_frame
from deixis_agents.natnet.packets import unpack
from deixis_agents.simulators.natnet_packets import frame_packet

_VERSION = (4, 1)
_BONES, _MARKERS = 51, 100


def payload_of(arrays: rig.Arrays) -> bytes:
    """Two skeletons and 100 labelled markers, which come again in their sets and in `all`."""
    (values,) = arrays.rows(rig.BY_NAME["natnet"], 0, 1)
    bones, markers = np.zeros((2, _BONES), BODY), np.zeros(_MARKERS, MARKER)
    bones["id"] = np.arange(1, 3)[:, None] << 16 | np.arange(1, _BONES + 1)
    bones["pose"] = values[: bones["pose"].size].reshape(2, _BONES, 7)
    markers["position"] = points = values[bones["pose"].size :].reshape(_MARKERS, 3)
    sets = [("first", points[:50]), ("second", points[50:]), ("all", points)]
    frame = Frame(1, sets, points[:0], bones[0, :0], list(enumerate(bones, 1)), markers, 0.5)
    return unpack(frame_packet(frame, _VERSION))[1]


def _us(decode: Callable[[], object], calls: int) -> float:
    return timeit.timeit(decode, number=calls) / calls * 1e6


def measure(setup: Setup) -> Iterator[Line]:
    payload, version = payload_of(setup.arrays), natnet.Version(*_VERSION)

    def ours() -> Frame:
        return decode_frame(payload, _VERSION)

    def theirs() -> Any:
        return natnet.DataFrame.read_from_buffer(PacketBuffer(payload), version)

    for (_, bones), skeleton in zip(ours().skeletons, theirs().skeletons, strict=True):
        if bones["pose"].tolist() != [[*b.pos, *b.rot] for b in skeleton.rigid_bodies]:
            raise ValueError("The two decoders disagree")
    pairs = [(_us(ours, 1000), _us(theirs, 30)) for _ in range(5 * setup.runs)]
    own, peer = (median(each) for each in zip(*pairs, strict=True))
    yield Line(
        f"Decoding a two-skeleton NatNet frame of {len(payload):,} bytes",
        f"{own:.0f} µs",
        f"natnet {peer:.0f} µs",
        f"{peer / own:.0f}x faster",
        "15x faster",
        peer >= 15 * own,
    )
