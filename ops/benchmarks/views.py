"""Views and gaze beside trimesh's ray casting: `ops/bench views ROOM ...`."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import trimesh

from deixis import geometry, thor
from deixis.scene import ObjectState
from deixis.streams import Array, Bone, StreamDescription
from deixis_agents.simulators.body import BONES
from deixis_server.scenes.rendering import builtin
from deixis_server.scenes.rendering.camera import Camera
from deixis_server.scenes.rooms.assembly import RoomGeometry
from deixis_server.scenes.rooms.files import open_room
from deixis_server.scenes.rooms.room import Room, place
from deixis_server.scenes.targets.bodies import CapsuleBody, hit_limbs
from deixis_server.scenes.targets.moving_room import Moves, Tracer

HOUR_AT_90_HZ = 3600 * 90
# As a session is read: 20 s at a time. Something is put down every 10 s.
STRETCH, CARRY = 20 * 90, 10 * 90


def median_s(work: Callable[[], object], times: int) -> float:
    took_s = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        took_s.append(time.perf_counter() - began)
    return statistics.median(took_s)


def by_trimesh(room: Room, origins: Array, directions: Array) -> object:
    """The same rays against the same triangles, standing still, for their hits alone."""
    parts = [
        trimesh.Trimesh(place(each.pose, surface.vertices), surface.faces, process=False)
        for each in room.objects
        for surface in each.surfaces
    ]
    rays, origins = trimesh.util.concatenate(parts).ray, np.broadcast_to(origins, directions.shape)
    return rays.intersects_id(origins, directions, multiple_hits=False, return_locations=True)


def partner() -> CapsuleBody:
    ids = {name: number for number, name in enumerate(BONES)}
    bones = tuple(Bone(id=ids[n], name=n, parent=ids.get(up or "")) for n, (up, _) in BONES.items())
    form = {"kind": "skeleton", "timing": "frames", "dtype": "float32", "bone_space": "parent"}
    return CapsuleBody(
        StreamDescription.model_validate(
            form | {"name": "partner", "shape": (len(bones), 7), "bones": bones}
        )
    )


def an_hour_of_gaze(furniture: RoomGeometry, rays: Array) -> None:
    """One of the ten smallest objects is always being carried, and a partner stands by."""
    objects, tracer = furniture.description.objects, Tracer(furniture)
    small = np.argsort(np.abs(np.linalg.det(furniture.bounds[:, 1:])))[:10]
    figure = partner()
    standing = np.array([(*offset, 0, 0, 0, 1) for _, offset in BONES.values()])
    standing[0, :3:2] = rays[0, :3:2] + 1
    changes: dict[str, ObjectState] = {}
    for first in range(0, len(rays), STRETCH):
        own, arrangements = rays[first : first + STRETCH], []
        chosen = np.arange(STRETCH) // CARRY
        rows = small[(first // CARRY + chosen) % len(small)]
        poses = np.hstack(
            [own[:, :3] + own[::-1, 3:], np.tile(geometry.IDENTITY[3:], (STRETCH, 1))]
        )
        for last in range(CARRY - 1, STRETCH, CARRY):
            arrangements.append(changes)
            changes = changes | {objects[rows[last]].name: ObjectState(pose=poses[last].tolist())}
        tracer.cast(own, arrangements, chosen, Moves(np.arange(STRETCH), rows + 1, poses))
        joints = figure.joints(figure.global_poses(np.tile(standing, (STRETCH, 1, 1))))
        hit_limbs(figure.coarse_limbs, joints, own)


def row(path: Path) -> str:
    furniture = open_room(path)
    room = furniture.arranged({})
    eyes = np.array(furniture.description.mocap_origin or geometry.IDENTITY)[:3] + np.array(
        [0, 1.6, 0]
    )
    pose = thor.camera_pose(eyes * (-1, 1, 1), (25, 0, 0))
    camera = Camera(pose=pose.tolist(), fov_deg=90, width=640, height=480)
    origins, ways = np.random.default_rng(0).normal(size=(2, HOUR_AT_90_HZ, 3))
    rays = np.hstack([eyes + 0.1 * origins, ways / np.linalg.norm(ways, axis=1, keepdims=True)])
    took_s = (
        median_s(lambda: builtin.render(furniture.arranged({}), camera), 5),
        median_s(partial(by_trimesh, room, eyes, camera.directions(range(camera.height))), 5),
        median_s(partial(an_hour_of_gaze, furniture, rays), 3),
        median_s(partial(by_trimesh, room, rays[:, :3], rays[:, 3:]), 3),
    )
    return f"| {path.stem} | {' | '.join(f'{seconds:.2f}' for seconds in took_s)} |"


if __name__ == "__main__":
    print("| Room | 640x480 | trimesh's hits | An hour of gaze | trimesh's hits, nothing moving |")
    print("|---|---|---|---|---|")
    for name in sys.argv[1:]:
        print(row(Path(name)), flush=True)
