"""Writes NatNet packets as a Motive of any version from 2.9 to 4.5 does."""

import socket
import struct
from collections.abc import Iterable

import numpy as np

from deixis.streams import Array
from deixis_agents.natnet.frames import MARKER_BEFORE_3, Frame
from deixis_agents.natnet.models import BodyModel, Models, ModelType
from deixis_agents.natnet.packets import MessageId, ServerInfo, Version, pack


def _ints(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def _texts(texts: Iterable[str]) -> bytes:
    return b"".join(text.encode(errors="surrogateescape") + b"\0" for text in texts)


def server_info_packet(info: ServerInfo) -> bytes:
    payload = info.identity.to_bytes()
    if info.identity.version >= (3, 0):
        group = socket.inet_aton(info.group or "0.0.0.0")
        payload += struct.pack("<QH?4s", info.ticks_per_s, info.data_port, info.multicast, group)
    return pack(MessageId.SERVER_INFO, payload)


def frame_packet(frame: Frame, version: Version) -> bytes:
    sized, modern = version >= (4, 1), version >= (3, 0)

    def section(count: int = 0, body: bytes = b"") -> bytes:
        return (_ints(count, len(body)) if sized else _ints(count)) + body

    def bodies(rows: Array) -> bytes:
        if modern:
            return rows.tobytes()
        return b"".join(row.tobytes()[:32] + _ints(0) + row.tobytes()[32:] for row in rows)

    sets = [_texts([name]) + _ints(len(xyz)) + xyz.tobytes() for name, xyz in frame.marker_sets]
    skeletons = [_ints(number, len(bones)) + bodies(bones) for number, bones in frame.skeletons]
    markers = frame.labelled_markers
    if not modern:
        markers = markers[list(MARKER_BEFORE_3.names or ())].astype(MARKER_BEFORE_3)
    empty_sections = 1 + (version >= (2, 11)) + 2 * (version >= (4, 5))
    parts = [
        _ints(frame.number),
        section(len(sets), b"".join(sets)),
        section(len(frame.unlabelled_markers), frame.unlabelled_markers.tobytes()),
        section(len(frame.rigid_bodies), bodies(frame.rigid_bodies)),
        section(len(skeletons), b"".join(skeletons)),
        section() * sized,  # assets
        section(len(markers), markers.tobytes()),
        section() * empty_sections,  # force plates, devices, IMUs, GPIO
        bytes(0 if modern else 4),  # latency
        struct.pack("<IId", frame.timecode, frame.subframe, frame.seconds),
        struct.pack("<3Q", *(frame.ticks or (0, 0, 0))) * modern,
        bytes(8 * sized),  # PTP time
        struct.pack("<Hi", frame.flags, 0),
    ]
    return pack(MessageId.FRAME, b"".join(parts))


def models_packet(models: Models, version: Version) -> bytes:
    def body(model: BodyModel) -> bytes:
        x, y, z = model.offset_m
        count = len(model.markers_m)
        data = _texts([model.name]) + _ints(model.id, model.parent)
        data += struct.pack("<3f", x if version >= (3, 0) else -x, y, z)
        if version >= (4, 2):
            data += struct.pack("<4f", 0, 0, 0, 1)
        if version >= (3, 0):
            data += _ints(count) + np.array(model.markers_m, "<f4").tobytes() + _ints(0) * count
        if version >= (4, 0):
            data += _texts(f"Marker{number + 1}" for number in range(count))
        return data

    items = [
        (ModelType.MARKER_SET, _texts([name]) + _ints(len(labels)) + _texts(labels))
        for name, labels in models.marker_sets.items()
    ]
    items += [(ModelType.RIGID_BODY, body(model)) for model in models.rigid_bodies]
    for skeleton in models.skeletons:
        head = _texts([skeleton.name]) + _ints(skeleton.id, len(skeleton.bones))
        items.append((ModelType.SKELETON, head + b"".join(map(body, skeleton.bones))))
    sized = version >= (4, 1)
    listed = [(_ints(kind, len(data)) if sized else _ints(kind)) + data for kind, data in items]
    return pack(MessageId.MODELS, _ints(len(items)) + b"".join(listed))
