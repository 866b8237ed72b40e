"""The built-in renderer. It casts one ray per pixel, with light from above and from the camera."""

import numpy as np

from deixis.streams import Array
from deixis_server.scenes.rendering.camera import Camera
from deixis_server.scenes.rendering.views import RenderedView
from deixis_server.scenes.rooms.room import Room, Surface
from deixis_server.scenes.targets.ray_casting import Caster, RayHits

_SKY = (0.86, 0.89, 0.93)
_LIGHT = np.array([0.35, 0.85, 0.4], np.float32)
_RAYS_AT_ONCE = 2**16


def render(room: Room, camera: Camera) -> RenderedView:
    caster, size = Caster(room), (camera.height, camera.width)
    view = RenderedView(
        room, camera, np.zeros((*size, 3), "u1"), np.zeros(size, "f4"), np.zeros(size, "u2")
    )
    step = _RAYS_AT_ONCE // camera.width
    for first in range(0, camera.height, step):
        rows = range(first, min(first + step, camera.height))
        directions = camera.directions(rows)
        hits = caster.cast(np.array(camera.pose[:3]), directions)
        band, shape = slice(rows.start, rows.stop), (len(rows), camera.width)
        view.instances[band] = hits.instance.reshape(shape)
        view.depth_m[band] = np.where(hits.instance > 0, hits.distance, 0).reshape(shape)
        view.rgb[band] = np.rint(255 * _shade(caster, hits, directions)).reshape(*shape, 3)
    return view


def _shade(caster: Caster, hits: RayHits, directions: Array) -> Array:
    seen = hits.instance > 0
    colours = np.tile(np.array(_SKY, np.float32), (len(seen), 1))
    for number in np.flatnonzero(np.bincount(hits.surface[seen])):
        rows = np.flatnonzero(seen & (hits.surface == number))
        colours[rows] = paint(caster.surfaces[number], hits.face[rows], hits.uv[rows])
    lengths = np.sqrt(np.einsum("ij,ij->i", hits.normal, hits.normal)) + 1e-30
    facing = np.einsum("ij,ij->i", hits.normal, directions) / lengths
    facing /= np.sqrt(np.einsum("ij,ij->i", directions, directions))
    # Either side of a triangle may be the one in view.
    lit = np.maximum(-np.sign(facing) * (hits.normal @ _LIGHT) / lengths, 0)
    brightness = np.where(seen, np.minimum(0.45 + 0.4 * lit + 0.25 * np.abs(facing), 1), 1)
    return np.asarray(colours * brightness[:, None])


def paint(surface: Surface, faces: Array, uv: Array) -> Array:
    """Return a surface's colour at one point of each face. `uv` are barycentric coordinates."""

    def blended(per_vertex: Array) -> Array:
        first, second, third = per_vertex[surface.faces[faces].T]
        return np.asarray(first + uv[:, :1] * (second - first) + uv[:, 1:] * (third - first))

    colours = surface.colours
    colours = colours[0] if (colours == colours[0]).all() else blended(colours).clip(0, 1)
    if surface.texture is None or surface.uv is None:
        return np.asarray(colours)
    height, width, _ = surface.texture.shape
    across, up = np.floor(blended(surface.uv) * (width, height)).astype(np.int64).T
    return np.asarray(colours * surface.texture[-1 - up % height, across % width] / 255)
