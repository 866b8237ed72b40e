"""Calibrates a headset against the mocap system, from a head that both of them track.

At any time t:  room ∘ headset(t) = head(t - latency) ∘ offset
"""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, FiniteFloat
from scipy.spatial.transform import Rotation

from deixis import geometry
from deixis.clock_fit import Ints
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.errors import ConflictError
from deixis.fields import Frozen
from deixis.resampling import Between
from deixis.streams import Array

Pose = tuple[
    FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat
]

LONGEST_LATENCY_NS = 300 * MILLISECOND_NS
WORST_LATENCY_ERROR_NS = 15 * MILLISECOND_NS
LEAST_TRACKED_NS = 2 * SECOND_NS

_BRIDGED_NS = 60 * MILLISECOND_NS
_LEAST_SAMPLES = 40
_MOST_SAMPLES = 2000
# Turns about one axis leave the offset along that axis unknown.
_LEAST_TURN_DEG = 6.0
_LEAST_SPEED_DEG_S = 10.0
_WORST_RESIDUAL = (0.025, 3.0)
_WORST_ERROR = (0.03, 3.0, WORST_LATENCY_ERROR_NS)
_SLACK_NS = 20 * MILLISECOND_NS
# In the fit, an error of one radian counts as much as an error of this many metres.
_LEVER_M = 0.3
_MOVE = "Turn the head left and right and nod up and down, briskly, while taking a step or two."


class PoorCalibrationError(ConflictError):
    pass


@dataclass(frozen=True)
class Track:
    """Poses in order of time. Samples in which tracking was lost are left out."""

    time_ns: Ints
    poses: Array

    def __len__(self) -> int:
        return len(self.time_ns)

    def __getitem__(self, rows: slice | Array) -> "Track":
        return Track(self.time_ns[rows], self.poses[rows])

    def at(self, time_ns: Ints) -> Array:
        """Interpolated poses. A pose is NaN unless there is a sample close by on both sides."""
        if not len(self):
            return np.full((len(time_ns), 7), np.nan)
        between = Between.of(self.time_ns, time_ns)
        before_ns, after_ns = self.time_ns[between.before], self.time_ns[between.after]
        seen = (before_ns <= time_ns) & (time_ns <= after_ns) & (after_ns - before_ns < _BRIDGED_NS)
        return np.where(seen[:, None], between.poses(self.poses), np.nan)


class Alignment(Frozen):
    room: Pose = Field(description="The headset's room, in mocap coordinates with y up")
    offset: Pose = Field(description="The headset, in the frame of the mocap head")
    latency_ns: int = Field(description="How much later than mocap the headset's samples are dated")
    latency_error_ns: int = Field(description="Three standard deviations, and the clocks' error")
    offset_error_mm: float = Field(description="Three standard deviations, as is the next")
    rotation_error_deg: float
    residual_mm: float = Field(description="Root mean square, over the movement that was fitted")
    residual_deg: float

    def misfit(self, headset: Track, head: Track) -> tuple[Array, Array]:
        """The distance (m) and angle (degrees) between headset and mocap, where both have data."""
        expected = geometry.compose(head.at(headset.time_ns - self.latency_ns), self.offset)
        distance_m, angle_deg = geometry.apart(expected, geometry.compose(self.room, headset.poses))
        return distance_m[np.isfinite(distance_m)], angle_deg[np.isfinite(distance_m)]

    def measured_on(self, headset: Track, head: Track) -> "Alignment":
        distance_m, angle_deg = (float(np.sqrt(np.mean(x**2))) for x in self.misfit(headset, head))
        return self.model_copy(update={"residual_mm": 1000 * distance_m, "residual_deg": angle_deg})

    def checked_on(self, headset: Track, head: Track) -> "Alignment":
        """As `measured_on`, but refuses too short a movement or too large a residual."""
        _check_overlap(headset, head.at(headset.time_ns - self.latency_ns))
        measured = self.measured_on(headset, head)
        _check_residual(measured.residual_mm / 1000, measured.residual_deg)
        return measured

    def with_clock_errors(self, errors_ns: dict[str, int]) -> "Alignment":
        """Add the clocks' errors, given by stream name, to the latency's error bound.

        The fit cannot tell a clock's error from latency.
        """
        error_ns = sum(errors_ns.values())
        if error_ns > WORST_LATENCY_ERROR_NS:
            raise PoorCalibrationError(
                f"The clocks are known only to {error_ns / 1e6:.0f} ms, mostly because of slow "
                f"clock probes for {max(errors_ns, key=errors_ns.__getitem__)}. Check its network, "
                "close other programs on its PC, and calibrate again."
            )
        return self.model_copy(update={"latency_error_ns": self.latency_error_ns + error_ns})

    def with_room_from(self, headset: Track, head: Track) -> "Alignment":
        """Fit only the room's pose, which needs no movement. Mocap must cover every sample."""
        heads = head.at(headset.time_ns - self.latency_ns)
        room = _room(headset.poses, geometry.compose(heads, self.offset))
        return self.model_copy(update={"room": tuple(room.tolist())}).measured_on(headset, head)


def calibrate(headset: Track, head: Track) -> Alignment:
    """Raises PoorCalibrationError, with advice, if the movement does not determine the fit."""
    from scipy.optimize import least_squares  # Slow to load, and seldom needed.

    headset = headset[:: 1 + len(headset) // _MOST_SAMPLES]
    _check_overlap(headset, head.at(headset.time_ns))
    _check_movement(headset)
    latency_ns = _rough_latency(headset, head)
    # The fit moves the latency a little, and must not lose samples as it does.
    reach_ns = np.array([[-_SLACK_NS], [0], [_SLACK_NS]])
    near = [head.at(times_ns) for times_ns in headset.time_ns - latency_ns + reach_ns]
    headset = headset[_check_overlap(headset, np.sum(near, axis=0))]
    room, offset = _rough_poses(headset.poses, head.at(headset.time_ns - latency_ns))
    rough = geometry.compose(head.at(headset.time_ns - latency_ns), offset)
    distance_m, angle_deg = geometry.apart(rough, geometry.compose(room, headset.poses))
    # Fail early if this is another person's head, since refining that fit only takes time.
    _check_residual(float(np.median(distance_m)), float(np.median(angle_deg)), leeway=3)

    def moved(steps: Array) -> tuple[Array, Array, int]:
        nudges = np.column_stack([steps[0:6].reshape(2, 3), _quaternions(steps[6:12])])
        room_now, offset_now = geometry.compose([room, offset], nudges)
        return room_now, offset_now, latency_ns + round(steps[12] * SECOND_NS)

    def errors(steps: Array) -> Array:
        room_now, offset_now, late_ns = moved(steps)
        heads = Between.of(head.time_ns, headset.time_ns - late_ns).poses(head.poses)
        seen = geometry.compose(room_now, headset.poses)
        error = geometry.compose(geometry.invert(geometry.compose(heads, offset_now)), seen)
        return np.hstack([error[:, :3], _LEVER_M * Rotation(error[:, 3:]).as_rotvec()])

    def jacobian(steps: Array) -> Array:
        here = errors(steps)
        return np.stack([(errors(steps + d) - here).ravel() / 1e-5 for d in np.eye(13) * 1e-5], 1)

    # The soft loss keeps a swapped marker or a late packet from pulling the answer.
    fit = least_squares(
        lambda steps: errors(steps).ravel(),
        np.zeros(13),
        jacobian,
        loss="soft_l1",
        f_scale=0.003,
        max_nfev=25,
    )
    room, offset, late_ns = moved(fit.x)
    doubt = 3 * _deviations(jacobian(fit.x), errors(fit.x), headset.time_ns)
    result = Alignment(
        room=room.tolist(),
        offset=offset.tolist(),
        latency_ns=late_ns,
        latency_error_ns=round(doubt[12] * SECOND_NS),
        offset_error_mm=1000 * doubt[3:6].max(),
        rotation_error_deg=np.degrees(doubt[6:12].max()),
        residual_mm=0,
        residual_deg=0,
    ).measured_on(headset, head)
    _check_result(result)
    return result


def _quaternions(rotation_vectors: Array) -> Array:
    return np.asarray(Rotation.from_rotvec(rotation_vectors.reshape(-1, 3)).as_quat())


def _check_overlap(headset: Track, heads: Array) -> Array:
    both = np.isfinite(heads).all(axis=1)
    seen_ns = int(np.minimum(np.diff(headset.time_ns[both]), LEAST_TRACKED_NS // 10).sum())
    if both.sum() < _LEAST_SAMPLES or seen_ns < LEAST_TRACKED_NS:
        raise PoorCalibrationError(
            f"Headset and mocap tracked the head together for only {seen_ns / SECOND_NS:.1f} s. "
            "Check that both are streaming, and that the cameras see the head."
        )
    return np.asarray(both)


def _speeds(poses: Array, earlier: Array) -> Array:
    """The degrees turned between two poses. This is the same in every coordinate frame."""
    return geometry.apart(earlier, poses)[1]


def _check_movement(headset: Track) -> None:
    turns = Rotation(headset.poses[:, 3:])
    # Turning about one axis leaves that axis still, however far it goes round.
    steadiness = np.linalg.svd(turns.as_matrix().mean(axis=0), compute_uv=False)
    tilt_deg = np.degrees(np.arccos(np.minimum(steadiness[[0, 2]], 1)))
    if tilt_deg[1] < _LEAST_TURN_DEG:
        raise PoorCalibrationError(f"The head hardly turned. {_MOVE}")
    if tilt_deg[0] < _LEAST_TURN_DEG:
        raise PoorCalibrationError(f"The head turned about one axis only. {_MOVE}")
    turned_deg = _speeds(headset.poses, headset.at(headset.time_ns - SECOND_NS // 5))
    if not (5 * turned_deg > _LEAST_SPEED_DEG_S).mean() > 0.2:
        raise PoorCalibrationError(f"The head moved too slowly to show the latency. {_MOVE}")


def _rough_latency(headset: Track, head: Track) -> int:
    """The delay at which headset and mocap agree best on the head's angular speed."""
    step_ns, lag = 5 * MILLISECOND_NS, 20
    reach = LONGEST_LATENCY_NS // step_ns
    first_ns, last_ns = headset.time_ns[[0, -1]].tolist()
    grid_ns = np.arange(first_ns - reach * step_ns, last_ns + reach * step_ns, step_ns)
    own, other = (_speeds(p[lag:], p[:-lag]) for p in (headset.at(grid_ns), head.at(grid_ns)))
    shifts = np.arange(-reach, reach + 1)
    misfits = np.ma.masked_invalid([np.abs(own - np.roll(other, shift)) for shift in shifts])
    return int(shifts[misfits.mean(axis=1).argmin()]) * step_ns


def _rough_poses(headsets: Array, heads: Array) -> tuple[Array, Array]:
    """A closed-form first guess.

    The offset's rotation is the one that aligns the axes of the head's turns, as headset and mocap
    each measure them.
    """
    own, other = Rotation(headsets[:, 3:]), Rotation(heads[:, 3:])
    lag = max(1, len(headsets) // 20)
    axes = [(turns[:-lag].inv() * turns[lag:]).as_rotvec() for turns in (other, own)]
    left, _, right = np.linalg.svd(axes[0].T @ axes[1])
    left[:, 2] *= np.linalg.det(left @ right)
    tilt = Rotation.from_matrix(left @ right)
    heading = (other * tilt * own.inv()).mean()
    # room - head's rotation · offset = head - room's rotation · headset
    terms = np.concatenate([np.broadcast_to(np.eye(3), (len(heads), 3, 3)), -other.as_matrix()], 2)
    rest = heads[:, :3] - heading.apply(headsets[:, :3])
    places = np.linalg.lstsq(terms.reshape(-1, 6), rest.ravel())[0]
    return np.r_[places[:3], heading.as_quat()], np.r_[places[3:], tilt.as_quat()]


def _room(headsets: Array, expected: Array) -> Array:
    heading = (Rotation(expected[:, 3:]) * Rotation(headsets[:, 3:]).inv()).mean()
    place = np.median(expected[:, :3] - heading.apply(headsets[:, :3]), axis=0)
    return np.asarray(np.r_[place, heading.as_quat()])


def _deviations(jacobian: Array, errors: Array, time_ns: Ints) -> Array:
    """The standard deviation of each fitted parameter.

    Errors are correlated over time, so the samples count as fewer independent ones.
    """
    _, starts = np.unique((time_ns - time_ns[0]) // (SECOND_NS // 2), return_index=True)
    lasting = np.sum(np.add.reduceat(errors, starts) ** 2) / errors.size
    # The fit has absorbed a part of the correlated errors, so they are scaled up.
    variance = max(np.mean(errors**2), lasting / max(0.25, 1 - 13 / (6 * len(starts))))
    return np.asarray(np.sqrt(variance * np.diag(np.linalg.pinv(jacobian.T @ jacobian))))


def is_close_enough(distance_m: float, angle_deg: float) -> bool:
    return distance_m < _WORST_RESIDUAL[0] and angle_deg < _WORST_RESIDUAL[1]


def _check_residual(distance_m: float, angle_deg: float, leeway: float = 1) -> None:
    if not is_close_enough(distance_m / leeway, angle_deg / leeway):
        raise PoorCalibrationError(
            f"Headset and mocap do not move as one: the best fit is off by "
            f"{1000 * distance_m:.0f} mm and {angle_deg:.1f}°. Check that both are on the same "
            "head, that the headset sits tight and was not recentred, and that its agent has the "
            "sender's --axes."
        )


def _check_result(result: Alignment) -> None:
    _check_residual(result.residual_mm / 1000, result.residual_deg)
    if abs(result.latency_ns) > LONGEST_LATENCY_NS:
        raise PoorCalibrationError(
            f"Headset and mocap are over {LONGEST_LATENCY_NS // MILLISECOND_NS} ms apart. Check "
            "the headset's network, and that its sender stamps each sample as it is taken."
        )
    errors = (result.offset_error_mm / 1000, result.rotation_error_deg, result.latency_error_ns)
    if any(each > most for each, most in zip(errors, _WORST_ERROR, strict=True)):
        raise PoorCalibrationError(
            f"The movement determines the fit only to {result.offset_error_mm:.0f} mm, "
            f"{result.rotation_error_deg:.1f}° and {result.latency_error_ns / 1e6:.0f} ms. {_MOVE}"
        )
