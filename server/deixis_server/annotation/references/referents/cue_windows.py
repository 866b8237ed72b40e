"""The time windows in which gaze, head and pointing go to a referent, and the rays within them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from deixis import geometry
from deixis.fields import Role
from deixis.streams import Array
from deixis_server.annotation.references.referents import gaze_drift
from deixis_server.annotation.references.referents.ray_tracks import ROLES, STEP_S, Trace
from deixis_server.scenes.targets.streams import TargetSource

Cue = Literal["gaze", "pointing"]

# The distance from the wrist to the tip of a pointing finger.
_HAND_M = 0.17
# An arm that turns faster is still on its way, and sweeps over objects that are not meant.
_HELD_DEG_PER_S = 60
# The head turns about two thirds as far as the gaze, measured from the trunk's direction.
_HEAD_GAIN, _TRUNK_S = 0.68, 2


@dataclass(frozen=True)
class CueTiming:
    """A model of when one kind of ray is aimed at the referent.

    The ray goes there in one window, which begins within `begins_s` of the phrase's start and lasts
    for `lasts_s`. It is on the referent for the share `steady` of that window. Samples are not
    independent, so `observation_s` of them count as one observation.
    """

    cue: Cue
    verb: str
    error_deg: float
    begins_s: tuple[float, float]
    lasts_s: tuple[float, float]
    steady: float
    observation_s: float


GAZE = CueTiming("gaze", "looked at", 2.5, (-0.9, -0.1), (0.4, 1.4), 0.7, 0.42)
HEAD = CueTiming("gaze", "faced", 11, (-0.6, 0.1), (0.4, 1.2), 0.7, 0.6)
LISTENER = CueTiming("gaze", "listener looked at", 2.5, (0.2, 1.1), (0.4, 1.4), 0.6, 0.4)
ARM = CueTiming("pointing", "pointed at", 8, (-0.5, 0.3), (0.5, 1.2), 0.95, 0.9)
FINGER = CueTiming("pointing", "pointed at", 7, (-0.5, 0.3), (0.5, 1.2), 0.95, 0.8)


@dataclass(frozen=True)
class CueTrack:
    """Rays of one kind. `windows` has a row per possible window, true for the rays within it."""

    timing: CueTiming
    rays: Array
    windows: Array


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


def partner_of(who: Role) -> Role:
    return next(each for each in ROLES if each != who)


def aims(
    trace: Trace, who: Role, speaks: bool, since_s: Array, length_s: float
) -> Iterator[CueTrack]:
    """Yield one person's cue tracks. `since_s` are the trace's times from the phrase's start."""
    heads, looks = trace.heads[who], None
    # In a long phrase the noun comes late, and so the look may come late too.
    later_s = np.clip(length_s - 1, 0, 1)
    if (gaze := trace.rays.get(TargetSource(who, "gaze"))) is not None:
        gaze = gaze_drift.corrected(gaze, heads, trace.heads[partner_of(who)], since_s)
        looks = _aim(GAZE if speaks else LISTENER, gaze, since_s, later_s)
    found = [looks]
    if speaks:
        found += [] if looks else [_aim(HEAD, _facing(heads, since_s), since_s, later_s)]
        for derived, rays in trace.rays.items():
            if derived.wearer == who and derived.by == "arm":
                found.append(
                    _aim(ARM, _towards_line_of_sight(_held(rays), heads), since_s, later_s)
                )
            elif derived.wearer == who and derived.by == "finger":
                found.append(_aim(FINGER, _held(rays), since_s, later_s))
    yield from filter(None, found)


def _aim(timing: CueTiming, rays: Array, since_s: Array, later_s: float) -> CueTrack | None:
    begins_s = np.linspace(timing.begins_s[0], timing.begins_s[1] + later_s, 17)[:, None, None]
    ends_s = begins_s + np.linspace(*timing.lasts_s, 11)[:, None]
    windows = ((begins_s <= since_s) & (since_s < ends_s)).reshape(-1, len(since_s))
    rows = windows.any(axis=0) & np.isfinite(rays).all(axis=1)
    return CueTrack(timing, rays[rows], windows[:, rows]) if rows.any() else None


def _held(rays: Array) -> Array:
    turns_deg = np.degrees(np.linalg.norm(np.diff(rays[:, 3:], axis=0), axis=1))
    still = turns_deg / STEP_S < _HELD_DEG_PER_S
    return np.where((np.r_[still, False] | np.r_[False, still])[:, None], rays, np.nan)


def _towards_line_of_sight(rays: Array, heads: Array) -> Array:
    """Turn arm rays towards the line from the eyes to the fingertip.

    People put the fingertip near their line of sight, so the arm's own line passes too high.
    """
    sight = unit(rays[:, :3] + _HAND_M * rays[:, 3:] - heads[:, :3])
    return np.hstack([rays[:, :3], unit(rays[:, 3:] + np.nan_to_num(sight))])


def _facing(heads: Array, since_s: Array) -> Array:
    """Estimate gaze from the head's direction.

    The eyes turn further than the head, both from the horizontal and from the head's usual
    direction.
    """
    ahead = geometry.turn(heads, (0, 0, -1))
    usual = np.exp(-np.abs(since_s) / _TRUNK_S) * (since_s < 0) @ np.nan_to_num(ahead)
    rest = np.arctan2(usual[0], usual[2])
    aside = (np.arctan2(ahead[:, 0], ahead[:, 2]) - rest + np.pi) % (2 * np.pi) - np.pi
    turn = rest + aside / (_HEAD_GAIN if usual.any() else 1)
    rise = (np.arcsin(ahead[:, 1].clip(-1, 1)) / _HEAD_GAIN).clip(-1.4, 1.4)
    ways = (np.cos(rise) * np.sin(turn), np.sin(rise), np.cos(rise) * np.cos(turn))
    return np.column_stack([heads[:, :3], *ways])
