"""Scores objects by how near rays pass to their visible parts, since a hit alone misses small ones.

A person who means an object aims at a visible point of it, with an error of a few degrees. So a ray
near a cup is better evidence for the cup than for the table that it hits, because a look at the
table could have gone to many other points.
"""

from dataclasses import dataclass

import numpy as np

from deixis.streams import Array
from deixis_server.annotation.references.referents.candidates import ObjectLayout
from deixis_server.annotation.references.referents.cue_windows import CueTrack, unit
from deixis_server.annotation.references.referents.ray_tracks import STEP_S

_SPACING_DEG, _FEWEST, _MOST, _MOST_IN_ALL = 2.0, 32, 512, 20_000
# Points in the cube from -1 to 1. Any number of the first ones is spread evenly.
_SPREAD = 2 * ((0.5 + np.arange(_MOST)[:, None] * 1.2207440846 ** -np.arange(1, 4)) % 1) - 1
_HIDDEN = 0.05
# The share of errors that are outliers, and how many times larger they are.
_OUTLIERS, _OUTLIER_FACTOR = 0.08, 2.5
# When a ray is not on the referent: the shares of the time that it is on the partner and on the
# last topic.
_AT_PARTNER, _AT_TOPIC = 0.4, 0.25
# Of the remaining time, the share in which it is on no object.
_ANYWHERE = 0.15
_LAPSES = 0.3
_BODY_DEG = 3
_NOTED_ERRORS = 2


@dataclass(frozen=True)
class Extents:
    """Visible points of every object, ordered by row. A hidden object has points of its box."""

    points: Array
    rows: Array
    shows: Array
    spacing_deg: Array

    @classmethod
    def seen_from(cls, layout: ObjectLayout, eyes: Array) -> "Extents":
        boxes = layout.boxes
        away = boxes[:, 0] - eyes
        sides = np.cross(boxes[:, [1, 2, 3]], boxes[:, [2, 3, 1]])
        facing_m2 = 4 * np.abs(np.einsum("nij,nj->ni", sides, unit(away))).sum(axis=1)
        area_deg2 = (
            np.degrees(1) ** 2 * facing_m2 / (np.sum(away**2, axis=1) + facing_m2 / 4 + 1e-6)
        )
        counts = (area_deg2 / _SPACING_DEG**2).clip(_FEWEST, _MOST)
        counts = np.ceil(counts * min(1, _MOST_IN_ALL / counts.sum())).astype(int)
        rows = np.repeat(np.arange(len(boxes)), counts)
        numbers = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
        points = boxes[rows, 0] + np.einsum("ni,nij->nj", _SPREAD[numbers], boxes[rows, 1:])
        ways = unit(points - eyes)
        hit, distances_m = layout.cast(eyes, ways)
        seen = hit == rows
        points[seen] = eyes + distances_m[seen, None] * ways[seen]
        shows = np.bincount(rows[seen], minlength=len(boxes)) > 0
        kept = seen | (~shows[rows] & (numbers < _FEWEST))
        return cls(points[kept], rows[kept], shows, np.sqrt(area_deg2 / counts))


@dataclass(frozen=True)
class RayEvidence:
    """For each object: the factor on its odds, how long rays were near, and their mean angle."""

    factors: Array
    near_s: Array
    off_deg: Array


def weigh(aim: CueTrack, extents: Extents, partner: Array, topic: Array) -> RayEvidence:
    """Score each object by one track of rays.

    `partner` has points of the other person's body. `topic` has each object's probability of being
    the last referent.
    """
    timing, starts = aim.timing, np.flatnonzero(np.diff(extents.rows, prepend=-1))
    squares = _squared_deg(aim.rays, extents.points)
    variances = timing.error_deg**2 + (extents.spacing_deg[extents.rows] / 2) ** 2
    densities = np.add.reduceat(_density(squares, variances.astype(np.float32)), starts, axis=1)
    densities = densities / np.bincount(extents.rows) * np.where(extents.shows, 1, _HIDDEN)

    at_partner = np.zeros(len(aim.rays))
    if len(partner):
        on_body = _density(_squared_deg(aim.rays, partner), timing.error_deg**2 + _BODY_DEG**2)
        at_partner = _AT_PARTNER * on_body.mean(axis=1)
    any_object = densities @ extents.shows / max(1, extents.shows.sum())
    # A hemisphere has about 20,000 square degrees.
    astray = (1 - _ANYWHERE) * any_object + _ANYWHERE / 20_000
    idle = at_partner + _AT_TOPIC * densities @ topic + (1 - _AT_PARTNER - _AT_TOPIC) * astray
    # Within a cue's window, rays that leave the referent mostly go to other objects.
    in_window = timing.steady * densities + (1 - timing.steady) * (astray + _LAPSES * idle)[:, None]
    logs = aim.windows @ np.log(in_window / idle[:, None]) * STEP_S / timing.observation_s

    off_deg = np.sqrt(np.minimum.reduceat(squares, starts, axis=1))
    near = (off_deg < _NOTED_ERRORS * timing.error_deg) & extents.shows
    near &= (at_partner < idle / 2)[:, None]
    mean_deg = (off_deg * near).sum(axis=0) / np.maximum(near.sum(axis=0), 1)
    return RayEvidence(np.exp(logs).mean(axis=0), near.sum(axis=0) * STEP_S, mean_deg)


def _squared_deg(rays: Array, points: Array) -> Array:
    """Return the squared angle from each ray to each point.

    The chord stands in for the angle, which is accurate for the small angles that matter.
    """
    origins, ways = rays[:, :3] - rays[0, :3], rays[:, 3:]
    origins, ways, points = (a.astype(np.float32) for a in (origins, ways, points - rays[0, :3]))
    along = ways @ points.T - np.sum(origins * ways, axis=1)[:, None]
    apart = np.sum(points**2, axis=1) - 2 * origins @ points.T + np.sum(origins**2, axis=1)[:, None]
    cosines = along / np.sqrt(np.maximum(apart, 1e-6))
    return np.asarray(np.maximum(2 - 2 * cosines, 0) * np.float32(np.degrees(1) ** 2))


def _density(squares: Array, variances: Array | float) -> Array:
    """Return the probability density of the aiming error, per square degree."""
    # The exponent is capped, because numbers that are too small for a float32 are slow.
    halves = np.minimum(squares / (2 * variances), 80)
    outliers = _OUTLIERS / _OUTLIER_FACTOR**2 * np.exp(-halves / _OUTLIER_FACTOR**2)
    return np.asarray(((1 - _OUTLIERS) * np.exp(-halves) + outliers) / (2 * np.pi * variances))
