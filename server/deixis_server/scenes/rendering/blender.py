"""Renders a view with Blender's Cycles. Blender runs as a separate program, and is not imported."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from deixis.errors import BadInputError, UnavailableError
from deixis.streams import Array
from deixis_server.scenes.rendering.camera import Camera
from deixis_server.scenes.rendering.views import RenderedView
from deixis_server.scenes.rooms.room import Room, SceneObject, Surface, place

_SCRIPT = Path(__file__).with_name("blender_script.py")
_TIMEOUT_S = 1800
_SMALLEST_PX = 4


@dataclass(frozen=True)
class Blender:
    """A renderer. `samples` is per pixel, for colours. Depths and ids use the pixel's centre."""

    program: str = "blender"
    samples: int = 32

    def __call__(self, room: Room, camera: Camera) -> RenderedView:
        if not (program := shutil.which(self.program)):
            raise UnavailableError(
                f"Blender ({self.program}) was not found. Install it, or name it in DEIXIS_BLENDER."
            )
        if min(camera.width, camera.height) < _SMALLEST_PX:
            raise BadInputError(f"Blender needs at least {_SMALLEST_PX} pixels a side.")
        layers = _layers(room, camera)
        with TemporaryDirectory(prefix="deixis-blender-") as name:
            folder = Path(name)
            job = {
                "camera": camera.model_dump(),
                "samples": self.samples,
                "layers": layers,
                "surfaces": [
                    _describe(surface, each, instance, folder / f"{instance}-{number}")
                    for instance, each in enumerate(room.objects, start=1)
                    for number, surface in enumerate(each.surfaces)
                ],
            }
            (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
            _run(program, folder)
            first, *inner = (_read(folder, number, camera) for number in range(len(layers)))
        ids = room.instance_ids()
        pairs = [ids[o.name] << 16 | ids[held] for o in room.objects for held in o.holds]
        for layer in inner:
            shows = np.isin(first[2].astype(np.int64) << 16 | layer[2], pairs)
            for picture, own in zip(first, layer, strict=True):
                picture[shows] = own[shows]
        return RenderedView(room, camera, *first)


def _layers(room: Room, camera: Camera) -> list[list[int]]:
    """Return the instances of each pass: all, then those inside a box, then those inside these."""
    ids, layers = room.instance_ids(), []
    shown = [each for each in room.objects if not _encloses(each, camera)]
    while shown:
        layers.append([ids[each.name] for each in shown])
        held = {name for each in shown for name in each.holds}
        shown = [each for each in shown if each.name in held]
    return layers or [[]]


def _encloses(each: SceneObject, camera: Camera) -> bool:
    """Whether the camera is inside the object's box, which then must not block the view."""
    if not each.is_box:
        return False
    (surface,) = each.surfaces
    a, b, c = place(each.pose, surface.vertices)[surface.faces.T]
    return bool((np.sum(np.cross(b - a, c - a) * (camera.pose[:3] - a), axis=1) < 0).all())


def _describe(surface: Surface, of: SceneObject, instance: int, stem: Path) -> dict[str, Any]:
    """Describe a surface for the script. Arrays go into files, as JSON is ten times larger."""

    def written(name: str, array: Array, dtype: str = "f4") -> str:
        array.astype(dtype).tofile(path := f"{stem}-{name}")
        return path

    described = {
        "instance": instance,
        "vertices": written("vertices", place(of.pose, surface.vertices)),
        "faces": written("faces", surface.faces, "i4"),
        "colours": written("colours", np.insert(surface.colours, 3, 1, axis=1)),
    }
    if surface.texture is not None and surface.uv is not None:
        Image.fromarray(surface.texture).save(texture := f"{stem}.png", compress_level=1)
        described |= {"texture": texture, "uv": written("uv", surface.uv[surface.faces])}
    return described


def _run(program: str, folder: Path) -> None:
    command = [program, "--background", "--factory-startup", "--python-exit-code", "1"]
    command += ["--python", str(_SCRIPT), "--", str(folder)]
    # A Blender that uses the system's Python would otherwise pick up this Python environment.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
    environment["PATH"] = os.pathsep.join([os.defpath, environment.get("PATH", "")])
    try:
        result = subprocess.run(
            command, env=environment, capture_output=True, timeout=_TIMEOUT_S, check=False
        )
    except subprocess.TimeoutExpired as error:
        raise UnavailableError(
            f"Blender took over {_TIMEOUT_S} s. Ask for a smaller picture."
        ) from error
    if result.returncode or not (folder / "data-0").exists():
        said = (result.stderr or result.stdout).decode(errors="replace").strip().splitlines()
        raise UnavailableError(
            f"Blender failed ({said[-1] if said else result.returncode}). Check that it runs, or "
            "use the built-in renderer."
        )


def _read(folder: Path, layer: int, camera: Camera) -> tuple[Array, Array, Array]:
    # Blender stores the bottom row first.
    data = np.fromfile(folder / f"data-{layer}", np.float32).reshape(camera.height, -1, 4)[::-1]
    with Image.open(folder / f"colour-{layer}.png") as picture:
        rgb = np.array(picture.convert("RGB"))
    return rgb, data[..., 1].copy(), np.rint(data[..., 0]).astype(np.uint16)
