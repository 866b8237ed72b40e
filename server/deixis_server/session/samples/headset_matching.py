"""Finds the mocap head that a headset sits on, live or in a recording."""

from collections.abc import Iterable

from deixis.calibration import Alignment, PoorCalibrationError, Track, calibrate
from deixis.fields import Role
from deixis.rig import Rig
from deixis.streams import StreamDescription
from deixis_server.session.samples import pose_tracks

_LEAST_TOLERANCE = (0.02, 2.0)


def candidate_heads(
    descriptions: Iterable[StreamDescription], rig: Rig, wearer: Role
) -> list[StreamDescription]:
    """The heads that the headset may be on, the wearer's own first.

    Another wearer's are left out.
    """
    heads = [each for each in descriptions if pose_tracks.can_be_head(each)]
    free = [each for each in heads if rig.wearer(each) in (None, wearer)]
    return sorted(free, key=lambda each: (rig.wearer(each) is None, each.kind != "skeleton"))


def best_fit(headset: Track, heads: dict[str, Track]) -> tuple[str, Alignment]:
    """The head that fits best. If none fits, the first and likeliest one's error is raised."""
    fits, errors = [], []
    for name, head in heads.items():
        try:
            fits.append((name, calibrate(headset, head)))
        except PoorCalibrationError as error:
            errors.append(error)
    if fits:
        return min(fits, key=lambda fit: fit[1].residual_mm)
    raise next(iter(errors), None) or PoorCalibrationError(
        "Mocap tracks no head for this wearer. Stream their skeleton, or a rigid body on the "
        "headset."
    )


def tolerance(alignment: Alignment) -> tuple[float, float]:
    """The metres and degrees beyond which a calibration no longer fits."""
    least_m, least_deg = _LEAST_TOLERANCE
    return max(least_m, 3 * alignment.residual_mm / 1000), max(
        least_deg, 3 * alignment.residual_deg
    )
