"""Removes an eye tracker's slow drift from gaze, using the looks at the partner's face.

People who talk look at each other's eyes again and again. If those looks all miss the face by the
same angle, that angle is the tracker's error.
"""

import numpy as np

from deixis import geometry
from deixis.streams import Array
from deixis_server.annotation.references.referents.ray_tracks import STEP_S

# Looks further from the face than this are at something else.
_MOST_DEG = 8
# The scatter of looks at a face, and a tracker's usual error.
_SCATTER_DEG, _USUAL_DEG = 2.0, 3.5
_FADES_S = 4
# With this many seconds of looks, half of the measured error is corrected.
_HALF_S = 0.3


def corrected(rays: Array, heads: Array, faces: Array, since_s: Array) -> Array:
    """Return the rays without the drift at the instant where `since_s` is 0.

    `heads` are the poses of the person who looks, and `faces` those of the partner.
    """
    back = geometry.invert(heads)
    to_face = faces[:, :3] - rays[:, :3]
    off = geometry.turn(
        back, rays[:, 3:] - to_face / np.linalg.norm(to_face, axis=1)[:, None].clip(1e-6)
    )
    off_deg = np.degrees(np.linalg.norm(off, axis=1))
    if not (rows := off_deg < _MOST_DEG).any():
        return rays
    off, weights_s = off[rows], STEP_S * np.exp(-np.abs(since_s[rows]) / _FADES_S)
    apart_deg = np.degrees(np.linalg.norm(off[:, None] - off, axis=2))
    agreeing_s = weights_s * np.exp(-((apart_deg / _SCATTER_DEG) ** 2) / 4)
    likeliest = np.argmax(agreeing_s.sum(axis=1) * np.exp(-((off_deg[rows] / _USUAL_DEG) ** 2) / 4))
    error = agreeing_s[likeliest] @ off / (agreeing_s[likeliest].sum() + _HALF_S)
    ways = rays[:, 3:] - np.nan_to_num(geometry.turn(heads, error))
    return np.hstack([rays[:, :3], ways / np.linalg.norm(ways, axis=1, keepdims=True)])
