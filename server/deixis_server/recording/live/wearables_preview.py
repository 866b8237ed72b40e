"""The latest fingers, gaze and face, reduced to what the dashboard draws."""

from typing import Any

import numpy as np
from pydantic import Field

from deixis import geometry
from deixis.fields import Frozen
from deixis.rig import Rig
from deixis.streams import Array, StreamDescription
from deixis_server.recording.live.monitor import StreamWatch
from deixis_server.recording.preflight.headsets import HeadsetStatus
from deixis_server.session.samples import pose_tracks

Point = tuple[float, float, float]

_RAY_M = 1.6
# The sum of a finger's joint angles in a fist.
_FIST_DEG = 240
# The blend shapes of each drawn feature, by Meta's and ARKit's names. Only the preview treats the
# two sets as equal.
_FEATURES = {
    "left_closed": ("EyesClosedL", "eyeBlinkLeft"),
    "right_closed": ("EyesClosedR", "eyeBlinkRight"),
    "jaw": ("JawDrop", "jawOpen"),
    "smile": ("LipCornerPullerL", "LipCornerPullerR", "mouthSmileLeft", "mouthSmileRight"),
    "brows": ("InnerBrowRaiserL", "InnerBrowRaiserR", "browInnerUp"),
}


class Hand(Frozen):
    stream: str
    wearer: str
    side: str
    curls: list[float]


class Face(Frozen):
    """`look` is the gaze in degrees, right and up. `ray` is in mocap space, once calibrated."""

    wearer: str
    features: dict[str, float] = Field(default={})
    look: tuple[float, float] | None = None
    ray: tuple[Point, Point] | None = None


class Wearables(Frozen):
    hands: tuple[Hand, ...] = ()
    faces: tuple[Face, ...] = ()


def wearables(rig: Rig, watches: list[StreamWatch], headsets: list[HeadsetStatus]) -> Wearables:
    latest = {
        watch.stream.description.name: (watch.stream.description, watch.latest.arrays)
        for watch in watches
        if watch.latest and watch.latest.rows and not watch.stream.description.ragged
    }
    poses = {
        each.wearer: geometry.compose(
            each.calibration.alignment.room, latest[each.stream][1]["values"][-1]
        )
        for each in headsets
        if each.calibration and each.stream in latest
    }
    hands: list[Hand] = []
    faces: dict[str, dict[str, Any]] = {}
    for name, (description, arrays) in latest.items():
        values, role = (
            np.nan_to_num(arrays["values"][-1], posinf=0, neginf=0),
            rig.wearer(description),
        )
        hands += [
            Hand(stream=name, wearer=role or name.rpartition("/")[2], side=side, curls=curls)
            for side, curls in _curls(description, values).items()
        ]
        wearer = role or "main"
        if description.kind == "face" and values.shape == (len(description.channels),):
            faces[wearer] = dict(faces.get(wearer, {}), features=_features(description, values))
        elif description.kind == "gaze" and values.shape[1:] == (6,):
            valid = arrays["valid"][-1] if "valid" in arrays else np.ones(len(values))
            faces[wearer] = dict(faces.get(wearer, {}), **_gaze(values, valid, poses.get(wearer)))
    return Wearables(hands=hands, faces=[Face(wearer=w, **parts) for w, parts in faces.items()])


def _features(description: StreamDescription, weights: Array) -> dict[str, float]:
    by_name = dict(zip(description.channels, weights.clip(0, 1).tolist(), strict=True))
    return {
        feature: round(max(by_name.get(name, 0) for name in names), 2)
        for feature, names in _FEATURES.items()
    }


def _gaze(rays: Array, valid: Array, headset: Array | None) -> dict[str, object]:
    ray = geometry.combined_ray(rays, np.broadcast_to(valid, len(rays)))
    if not np.isfinite(ray).all():
        return {}
    x, y, z = ray[3:]
    found: dict[str, object] = {"look": np.degrees(np.arctan2([x, y], -z)).round(1).tolist()}
    if headset is not None and np.isfinite(headset).all():
        origin, direction = geometry.carry_rays(headset, ray).reshape(2, 3)
        found["ray"] = np.round([origin, origin + _RAY_M * direction], 3).tolist()
    return found


def _curls(description: StreamDescription, values: Array) -> dict[str, list[float]]:
    """Return each hand's finger curls in the stream's order, from 0 (straight) to 1 (fist)."""
    side = description.name.rpartition("/")[2]
    if description.kind == "finger_curls" and values.shape == (5, 6):
        # A glove may send only its joints' values, without the whole finger's curl.
        counts = np.where(values[:, 0] > 0, values[:, 0], values[:, 2:].max(axis=1))
        return {side: (counts / 2 ** (description.bits or 12)).clip(0, 1).round(2).tolist()}
    if values.shape != (len(description.bones), 7):
        return {}
    wrists = {each: pose_tracks.bone_row(description, each) for each in ("left", "right")}
    fingers = {
        name: chains[:5]
        for name, wrist in ({side: 0} if description.kind == "hand" else wrists).items()
        if wrist is not None and (chains := pose_tracks.finger_chains(description, wrist))
    }
    if not fingers:
        return {}
    if description.bone_space == "global":
        values = geometry.to_parent(values, geometry.parent_rows(description.bones))
    bends = np.nan_to_num(geometry.apart(geometry.IDENTITY, values)[1]) / _FIST_DEG
    return {
        name: [round(min(1, float(bends[chain].sum())), 2) for chain in chains]
        for name, chains in fingers.items()
    }
