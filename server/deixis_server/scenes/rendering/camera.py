"""A pinhole camera. Like a headset, it looks along its -z axis, with x to the right."""

import math

import numpy as np
from pydantic import Field

from deixis import geometry
from deixis.calibration import Pose
from deixis.fields import Frozen
from deixis.streams import Array
from deixis_server.scenes.rooms.room import place

MAX_SIDE_PX = 4096


class Camera(Frozen):
    """Pixel (column, row) has its centre at (column + 0.5, row + 0.5), from the top left."""

    pose: Pose
    fov_deg: float = Field(ge=1, le=170, description="Vertical")
    width: int = Field(ge=1, le=MAX_SIDE_PX)
    height: int = Field(ge=1, le=MAX_SIDE_PX)

    @property
    def focal_px(self) -> float:
        return self.height / 2 / math.tan(math.radians(self.fov_deg) / 2)

    def directions(self, rows: range) -> Array:
        """Return a ray direction for each pixel of these rows, scaled to a planar depth of 1 m."""
        across = (np.arange(self.width) + 0.5 - self.width / 2) / self.focal_px
        up = (self.height / 2 - np.array(rows) - 0.5) / self.focal_px
        x, y, z = geometry.turn(self.pose, np.eye(3)).astype(np.float32)
        parts = across.astype(np.float32)[:, None] * x, up.astype(np.float32)[:, None, None] * y - z
        return np.asarray((parts[0] + parts[1]).reshape(-1, 3))

    def project(self, points: Array) -> Array:
        """Return the points' pixel coordinates and planar depths."""
        x, y, z = place(geometry.invert(self.pose), points).T
        scale = self.focal_px / -z
        return np.column_stack([self.width / 2 + x * scale, self.height / 2 - y * scale, -z])
