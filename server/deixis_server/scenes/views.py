"""A view: what one camera sees of a room, whichever renderer drew it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deixis.errors import BadInputError
from deixis_server.scenes.camera import Camera
from deixis_server.scenes.room import Room


@dataclass(frozen=True)
class View:
    """Arrays are top row first. Depth is planar, in metres. It and the id are 0 for nothing."""

    room: Room
    camera: Camera
    rgb: NDArray[np.uint8]
    depth_m: NDArray[np.float32]
    instances: NDArray[np.uint16]

    def pixels(self) -> dict[str, int]:
        """How much of each object is in view. Those of which nothing is are left out."""
        counts = np.bincount(self.instances.ravel(), minlength=len(self.room.objects) + 1).tolist()
        return {name: counts[n] for name, n in self.room.instance_ids().items() if counts[n]}

    def save(self, folder: Path) -> None:
        camera = self.camera
        focal_px, middle_px = camera.focal_px, (camera.width / 2, camera.height / 2)
        described = {
            "instances": {str(number): name for name, number in self.room.instance_ids().items()},
            "pixels": self.pixels(),
            "camera": camera.model_dump(),
            "intrinsics": dict(
                zip(("fx", "fy", "cx", "cy"), (focal_px, focal_px, *middle_px), strict=True)
            ),
            "coordinate_frame": "room, right-handed, y up; the camera looks along its -z",
        }
        try:
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(self.rgb).save(folder / "rgb.png")
            Image.fromarray(self.instances).save(folder / "instances.png")
            np.save(folder / "depth.npy", self.depth_m)
            (folder / "view.json").write_text(json.dumps(described, indent=1), encoding="utf-8")
        except OSError as error:
            raise BadInputError(
                f"Cannot write to {folder}: {error.strerror}. Name another."
            ) from error


Renderer = Callable[[Room, Camera], View]
