"""Builds a room from its description and geometry files, and places its objects."""

import gc
import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import numpy as np

from deixis.scene import ObjectState, RoomDescription
from deixis.streams import Array
from deixis_server.scenes.rooms import boxes
from deixis_server.scenes.rooms.room import Room, SceneObject, Surface

if TYPE_CHECKING:
    from deixis_server.scenes.rooms.gltf import GltfFile

# A room's files are loaded only up to this total. Each file has its own limits too.
MAX_ROOM_BYTES = 400 * 10**6
# Cached rooms that take more than this are freed before another file is loaded.
_KEPT_BYTES = 100 * 10**6


@dataclass(frozen=True, eq=False)
class RoomGeometry:
    """The geometry of a room's objects. `missing` names those whose geometry is not loaded."""

    description: RoomDescription
    surfaces: tuple[tuple[Surface, ...], ...]
    is_box: tuple[bool, ...]
    missing: tuple[str, ...]

    @cached_property
    def bounds(self) -> Array:
        """Each object's box, in its own frame."""
        return np.array(
            [
                [each.box.centre, *each.box.half_axes] if each.box and is_box else boxes.around(own)
                for each, own, is_box in zip(
                    self.description.objects, self.surfaces, self.is_box, strict=True
                )
            ]
        )

    def arranged(self, changes: Mapping[str, ObjectState]) -> Room:
        """Place the objects. An absent object keeps its instance id, but has no surfaces."""
        listed = self.description.objects
        states = [changes.get(each.name, each) for each in listed]
        poses = np.array([state.pose for state in states])
        rows = [row for row, state in enumerate(states) if self.surfaces[row] and not state.absent]
        held = boxes.held(
            [listed[row] for row in rows],
            boxes.placed(poses[rows], self.bounds[rows]),
            [self.is_box[row] for row in rows],
            [boxes.is_shut(listed[row], states[row]) for row in rows],
        )
        objects = [SceneObject(o.name, o.kind, p, ()) for o, p in zip(listed, poses, strict=True)]
        for row, holds in zip(rows, held, strict=True):
            name, kind = listed[row].name, listed[row].kind
            objects[row] = SceneObject(
                name, kind, poses[row], self.surfaces[row], self.is_box[row], holds
            )
        return Room(tuple(objects))


class GeometryStore:
    """Loads geometry files, and caches those of the last two rooms if they are small."""

    def __init__(self, read: Callable[[str], bytes | None]) -> None:
        self._read = read
        self._lock = threading.Lock()
        self._files: WeakValueDictionary[str, GltfFile] = WeakValueDictionary()
        self._kept: deque[dict[str, GltfFile]] = deque(maxlen=2)

    def furnish(self, description: RoomDescription) -> RoomGeometry:
        with self._lock:
            wanted = {each.geometry for each in description.objects if each.geometry}
            files: dict[str, GltfFile] = {}
            held_bytes = 0
            for sha256 in sorted(wanted):
                if held_bytes < MAX_ROOM_BYTES and (found := self._file(sha256, wanted)):
                    files[sha256] = found
                    held_bytes += found.held_bytes
            if files and all(files.keys() != kept.keys() for kept in self._kept):
                self._kept.append(files)
                if self._kept_bytes() > MAX_ROOM_BYTES:
                    self._kept = deque([files], maxlen=2)
            meshes = [
                files[each.geometry].surfaces(each.name) if each.geometry in files else ()
                for each in description.objects
            ]
        pairs = list(zip(description.objects, meshes, strict=True))
        return RoomGeometry(
            description,
            tuple(own or ((boxes.surface_of(o.box, o.kind),) if o.box else ()) for o, own in pairs),
            tuple(bool(each.box and not own) for each, own in pairs),
            tuple(each.name for each, own in pairs if each.geometry and not own),
        )

    def _kept_bytes(self) -> int:
        return sum(file.held_bytes for kept in self._kept for file in kept.values())

    def _file(self, sha256: str, wanted: set[str]) -> "GltfFile | None":
        if (meshes := self._files.get(sha256)) is None and (content := self._read(sha256)):
            from deixis_server.scenes.rooms.gltf import GltfFile  # trimesh is slow to import.

            if self._kept_bytes() > _KEPT_BYTES:
                needed = {k: f for kept in self._kept for k, f in kept.items() if k in wanted}
                self._kept = deque([needed], maxlen=2)
                gc.collect()  # trimesh's objects have reference cycles.
            meshes = self._files[sha256] = GltfFile(content)
        return meshes
