"""The demo's room as a simulator describes it, and the robot vacuum's round through it."""

import hashlib
import json
import math
import struct

from deixis import geometry
from deixis.scene import ObjectDescription, RoomDescription, ScenePose

NAME = "Demo room"
VACUUM = "robot vacuum"
# Three rounds fill the script's loop.
ROUND_S = 21
_LEAVES_S, _RETURNS_S, _DRIVE_S, _DRIVE_M = 4, 14, 5, 1.8
_JSON_AT = 20


def describe(glb: bytes) -> RoomDescription:
    """From the file's top-level nodes, whose extras have kind, traits and what each rests on."""
    (size,) = struct.unpack_from("<I", glb, 12)
    content, digest = json.loads(glb[_JSON_AT : _JSON_AT + size]), hashlib.sha256(glb).hexdigest()
    nodes = [content["nodes"][number] for number in content["scenes"][0]["nodes"]]
    objects = [
        ObjectDescription(
            name=n["name"], pose=n["translation"] + n["rotation"], geometry=digest, **n["extras"]
        )
        for n in nodes
    ]
    return RoomDescription(
        name=NAME, build="Deixis demo", mocap_origin=geometry.IDENTITY, objects=objects
    )


def vacuum_pose(home: ScenePose, time_s: float) -> ScenePose:
    """It drives towards -x, rests, and comes back, with half a turn each way."""
    out, back = (_eased((time_s % ROUND_S - at_s) / _DRIVE_S) for at_s in (_LEAVES_S, _RETURNS_S))
    if out == back:
        return home
    half_rad = (out + back) * math.pi / 2
    x, y, z = home[:3]
    return (x - _DRIVE_M * (out - back), y, z, 0, math.sin(half_rad), 0, math.cos(half_rad))


def _eased(share: float) -> float:
    share = min(1, max(0, share))
    return share**2 * (3 - 2 * share)
