"""A view: the colours, depths and object ids that one camera sees, and their files."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deixis.errors import BadInputError
from deixis.scene import SCENE_FRAME
from deixis.streams import Array
from deixis_server.scenes.rendering.camera import Camera
from deixis_server.scenes.rooms.room import Room


@dataclass(frozen=True)
class RenderedView:
    """Arrays have the top row first. Depth is planar, in metres. Depth and id 0 mean no object."""

    room: Room
    camera: Camera
    rgb: NDArray[np.uint8]
    depth_m: NDArray[np.float32]
    instances: NDArray[np.uint16]
    notes: tuple[str, ...] = ()
    about: dict[str, Any] = field(default_factory=dict)

    def pixels(self) -> dict[str, int]:
        """Return the number of pixels of each visible object."""
        # Pixels are counted in bands, because `bincount` makes a copy of four times the size.
        bands = (band.ravel() for band in np.array_split(self.instances, 16))
        length = len(self.room.objects) + 1
        counts = np.sum([np.bincount(b, minlength=length)[:length] for b in bands], 0).tolist()
        return {name: counts[n] for name, n in self.room.instance_ids().items() if counts[n]}

    def described(self) -> dict[str, Any]:
        camera = self.camera
        focal_px, middle_px = camera.focal_px, (camera.width / 2, camera.height / 2)
        return self.about | {
            "instances": {str(number): name for name, number in self.room.instance_ids().items()},
            "pixels": self.pixels(),
            "camera": camera.model_dump(),
            "intrinsics": dict(
                zip(("fx", "fy", "cx", "cy"), (focal_px, focal_px, *middle_px), strict=True)
            ),
            "coordinate_frame": f"{SCENE_FRAME}; the camera looks along its -z",
            "notes": self.notes,
        }

    def picture(self) -> bytes:
        return to_png(self.rgb)

    def files(self) -> dict[str, bytes]:
        np.save(depth := io.BytesIO(), self.depth_m)
        return {
            "rgb.png": self.picture(),
            "depth.npy": depth.getvalue(),
            "instances.png": to_png(self.instances),
            "view.json": json.dumps(self.described(), indent=1).encode(),
        }

    def save(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in self.files().items():
                (folder / name).write_bytes(content)
        except OSError as error:
            raise BadInputError(
                f"Cannot write to {folder}: {error.strerror}. Name another."
            ) from error


def to_png(pixels: Array) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


Renderer = Callable[[Room, Camera], RenderedView]
