"""Turns decoded frames into streams: one per skeleton, rigid body and marker set, and the rest."""

from collections.abc import Callable, Hashable
from dataclasses import asdict
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from deixis.clocks import Instant
from deixis.streams import POSE_CHANNELS, Array, Bone, Column, StreamDescription
from deixis_agents.natnet.frames import Frame
from deixis_agents.natnet.models import Models
from deixis_agents.natnet.packets import Identity, show
from deixis_agents.natnet.settings import MotiveSettings, Skeleton, UpAxis
from deixis_agents.runtime.collector import Collector, OpenStream

_XYZ = ("x", "y", "z")
_MARKER_EXTRAS = {"id": "int32", "size": "float32", "flags": "uint16", "residual": "float32"}
# Leaves room for the agent's name, the kind and an id in a stream's name.
_NAME_LENGTH = 120


class Recorder:
    def __init__(self, collector: Collector, up_axis: UpAxis) -> None:
        self._collector = collector
        self._settings = MotiveSettings(up_axis, collector.set_problem)
        self._server = Identity("", (), (0, 0))
        self._models = Models()
        self._rate_hz: str | None = None
        self._streams: dict[Hashable, OpenStream] = {}
        self._skeletons: dict[Hashable, Skeleton] = {}
        self._describe_again = False
        self._state = collector.open_json("models", "natnet_models", state=True)

    def describe(self, server: Identity, models: Models, rate_hz: float | None) -> None:
        """Take the server's description of itself. Streams whose description changes begin anew."""
        rate = None if rate_hz is None else str(Fraction(rate_hz).limit_denominator(1001))
        if (server, models, rate) == (self._server, self._models, self._rate_hz):
            return
        self._server, self._models, self._rate_hz = server, models, rate
        self._skeletons, self._describe_again = {}, True
        app = f"{server.name} {'.'.join(map(str, server.app_version))}"
        self._state.add_json(
            {"server": app, "natnet": show(server.version), "rate_hz": rate, **asdict(models)}
        )

    @property
    def streams(self) -> list[OpenStream]:
        """The streams that get their samples from frames."""
        return list(self._streams.values())

    def close(self) -> None:
        for stream in self.streams:
            stream.close()

    def record(self, frame: Frame, host_ns: int, mid_exposure: Instant | None) -> None:
        skeletons = [
            (number, self._defined(number, bones), _pose_arrays(bones))
            for number, unordered in frame.skeletons
            if len(bones := unordered[np.argsort(unordered["id"] & 0xFFFF)])
        ]
        earlier, settings = self._streams, self._settings
        up_axis = settings.up_axis
        settings.see([(each, arrays["values"]) for _, each, arrays in skeletons], host_ns)
        if self._describe_again or settings.up_axis != up_axis:
            self._streams, self._describe_again = {}, False

        def add(key: Hashable, describe: Callable[[], StreamDescription], **arrays: Any) -> None:
            if key not in self._streams:
                stream = self._collector.open(describe())
                # Opening closed any stream of the same name and another layout.
                name = stream.description.name
                self._streams = {
                    k: s for k, s in self._streams.items() if s.description.name != name
                }
                self._streams[key] = stream
            if settings.scale != 1 and key != "tail":
                arrays["values"] = np.array(arrays["values"])
                arrays["values"][..., :3] /= settings.scale
            self._streams[key].add(
                frame=frame.number, host_ns=host_ns, device_time=mid_exposure, **arrays
            )

        for number, skeleton, arrays in skeletons:
            key = ("skeleton", skeleton.key, settings.spaces.get(skeleton.key))
            add(key, partial(self._skeleton, number, skeleton), **arrays)
        for body in frame.rigid_bodies:
            number = int(body["id"])
            add(("body", number), partial(self._rigid_body, number), **_pose_arrays(body))
        for name, points in frame.marker_sets:
            repeats_the_others = name == "all" and len(frame.marker_sets) > 1
            if len(points) and not repeats_the_others:
                describe = partial(self._marker_set, name, len(points))
                add(("set", name, len(points)), describe, values=points)
        markers = frame.labelled_markers
        extras = {name: markers[name] for name in markers.dtype.names or () if name != "position"}
        describe = partial(self._loose_markers, "labelled_markers", tuple(extras))
        add(("labelled", len(extras)), describe, values=markers["position"], **extras)
        describe = partial(self._loose_markers, "unlabelled_markers", ())
        add("unlabelled", describe, values=frame.unlabelled_markers)
        tail = {"timecode": frame.timecode, "subframe": frame.subframe, "flags": frame.flags}
        add("tail", self._frame_info, values=frame.seconds, **tail)

        if earlier is not self._streams:
            for stream in set(earlier.values()) - set(self._streams.values()):
                stream.close()

    def _positions(self, **fields: Any) -> StreamDescription:
        return StreamDescription(
            timing="frames",
            dtype="float32",
            units="m",
            coordinate_frame=f"motive, right-handed, {self._settings.up_axis} up",
            rate_hz=self._rate_hz,
            **fields,
        )

    def _poses(self, rows: tuple[int, ...], **fields: Any) -> StreamDescription:
        extras = (
            Column(name="error", dtype="float32", shape=rows),
            Column(name="flags", dtype="uint16", shape=rows),
        )
        return self._positions(shape=(*rows, 7), channels=POSE_CHANNELS, extras=extras, **fields)

    def _defined(self, number: int, rows: Array) -> Skeleton:
        if (key := (number, rows["id"].tobytes())) in self._skeletons:
            return self._skeletons[key]
        names = {model.id: model.name for model in self._models.skeletons}
        models = {b.id: b for s in self._models.skeletons if s.id == number for b in s.bones}
        x_sign = 1 if self._server.version >= (3, 0) else -1
        bones = []
        for bone_id in (rows["id"] & 0xFFFF).tolist():
            if model := models.get(bone_id):
                x, y, z = model.offset_m
                bone = Bone(
                    id=bone_id,
                    name=model.name.removeprefix(f"{names[number]}_")[:_NAME_LENGTH],
                    parent=model.parent if model.parent in models else None,
                    offset_m=(x_sign * x + 0.0, y, z),
                )
            else:
                bone = Bone(id=bone_id, name=str(bone_id), parent=None)
            bones.append(bone)
        return self._skeletons.setdefault(key, Skeleton(key, bones))

    def _skeleton(self, number: int, skeleton: Skeleton) -> StreamDescription:
        names, bones = {model.id: model.name for model in self._models.skeletons}, skeleton.bones
        return self._poses(
            (len(bones),),
            name=f"skeleton/{_unique_name(number, names)}",
            kind="skeleton",
            items=tuple(bone.name for bone in bones),
            bones=tuple(bones),
            bone_space=self._settings.spaces.get(skeleton.key),
        )

    def _rigid_body(self, number: int) -> StreamDescription:
        names = {model.id: model.name for model in self._models.rigid_bodies}
        return self._poses((), name=f"rigid_body/{_unique_name(number, names)}", kind="rigid_body")

    def _marker_set(self, name: str, count: int) -> StreamDescription:
        labels = [label[:_NAME_LENGTH] for label in self._models.marker_sets.get(name, ())]
        return self._positions(
            name=f"marker_set/{name[:_NAME_LENGTH]}",
            kind="marker_set",
            shape=(count, 3),
            channels=_XYZ,
            items=labels if len(labels) == count else (),
        )

    def _loose_markers(self, kind: str, extras: tuple[str, ...]) -> StreamDescription:
        columns = [{"name": name, "dtype": _MARKER_EXTRAS[name]} for name in extras]
        return self._positions(
            name=kind, kind=kind, shape=(3,), ragged=True, channels=_XYZ, extras=columns
        )

    def _frame_info(self) -> StreamDescription:
        return StreamDescription(
            name="frame_info",
            kind="frame_info",
            timing="frames",
            dtype="float64",
            units="s",
            rate_hz=self._rate_hz,
            extras=(
                Column(name="timecode", dtype="uint32"),
                Column(name="subframe", dtype="uint32"),
                Column(name="flags", dtype="uint16"),
            ),
        )


def _pose_arrays(bodies: Array) -> dict[str, Array]:
    return {"values": bodies["pose"], "error": bodies["error"], "flags": bodies["flags"]}


def _unique_name(number: int, names: dict[int, str]) -> str:
    name = names.get(number, "").strip()[:_NAME_LENGTH]
    if not name:
        return str(number)
    twins = sum(other.strip()[:_NAME_LENGTH] == name for other in names.values())
    return name if twins == 1 else f"{name} ({number})"
