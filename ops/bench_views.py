"""The built-in renderer beside trimesh's: `.venv/bin/python ops/bench_views.py ROOM.json ...`."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import trimesh

from deixis import thor
from deixis_server.scenes import builtin
from deixis_server.scenes.camera import Camera
from deixis_server.scenes.caster import Caster
from deixis_server.scenes.files import load_room
from deixis_server.scenes.room import Room, place

HOUR_AT_90_HZ = 3600 * 90


def median_s(work: Callable[[], object]) -> float:
    took_s = []
    for _ in range(5):
        began = time.perf_counter()
        work()
        took_s.append(time.perf_counter() - began)
    return statistics.median(took_s)


def by_trimesh(room: Room, camera: Camera) -> object:
    """The same rays against the same triangles, for their hits alone."""
    parts = [
        trimesh.Trimesh(place(each.pose, surface.vertices), surface.faces, process=False)
        for each in room.objects
        for surface in each.surfaces
    ]
    directions = camera.directions(range(camera.height))
    origins = np.broadcast_to(camera.pose[:3], directions.shape)
    rays = trimesh.util.concatenate(parts).ray
    return rays.intersects_id(origins, directions, multiple_hits=False, return_locations=True)


def row(path: Path) -> str:
    room = load_room(path)
    middle = np.mean([each.pose[:3] for each in room.objects], axis=0) * (1, 0, 1) + (0, 1.6, 0)
    pose = thor.camera_pose(middle * (-1, 1, 1), (25, 0, 0))
    camera = Camera(pose=pose.tolist(), fov_deg=90, width=640, height=480)
    origins, directions = np.random.default_rng(0).normal(size=(2, HOUR_AT_90_HZ, 3))
    works = (
        partial(builtin.render, room, camera),
        partial(by_trimesh, room, camera),
        lambda: Caster(room).cast(middle + 0.1 * origins, directions),
    )
    return f"| {path.stem} | {' | '.join(f'{median_s(work):.2f}' for work in works)} |"


if __name__ == "__main__":
    print("| Room | 640x480, shaded | trimesh, hits only | 324,000 scattered rays |")
    print("|---|---|---|---|")
    for name in sys.argv[1:]:
        print(row(Path(name)), flush=True)
