import numpy as np
import pytest

from deixis.calibration import PoorCalibrationError, Track, calibrate
from tests.support import heads


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "link",
    [{"latency_s": 0.034}, {"latency_s": -0.02}, {"latency_s": 0.18, "jitter_s": 0.0025}],
    ids=str,
)
def test_a_known_transform_is_recovered_under_noise(seed, link):
    found = calibrate(*heads.tracks(np.random.default_rng(seed), seconds=8, **link))
    for pose, truth in ((found.room, heads.ROOM), (found.offset, heads.OFFSET)):
        off_mm, off_deg = heads.off_by(np.array(pose), truth)
        assert (off_mm < 5, off_deg < 0.5) == (True, True), (off_mm, off_deg)
    assert found.latency_ns == pytest.approx(
        link["latency_s"] * 1e9, abs=min(3e6, found.latency_error_ns)
    )
    assert 1.5 < found.residual_mm < 3
    assert 0.2 < found.residual_deg < 0.4


def test_glitches_an_occlusion_and_flipped_signs_do_not_pull_the_answer():
    headset, head = heads.tracks(np.random.default_rng(0), seconds=8)
    head.poses[::97, :3] += 0.08
    head.poses[::3, 3:] *= -1
    found = calibrate(headset, head[(head.time_ns < 3e9) | (head.time_ns > 4e9)])
    assert np.less(heads.off_by(np.array(found.room), heads.ROOM), (5, 0.5)).all()


@pytest.mark.parametrize(
    ("movement", "cause"),
    [
        ({"pitch_deg": 0}, "one axis only"),
        ({"pitch_deg": 0, "yaw_deg": 170}, "one axis only"),
        ({"pitch_deg": 1, "yaw_deg": 1}, "hardly turned"),
        ({"pace": 0.05, "seconds": 40}, "too slowly"),
        ({"seconds": 1}, r"only 0\.9 s"),
        ({"latency_s": 0.36}, "over 300 ms apart"),
    ],
    ids=str,
)
def test_movement_too_poor_to_solve_is_refused_with_what_to_do(movement, cause):
    with pytest.raises(PoorCalibrationError, match=cause):
        calibrate(*heads.tracks(np.random.default_rng(0), **movement))


def test_another_head_mirrored_axes_and_a_recentring_are_refused():
    headset, head = heads.tracks(np.random.default_rng(0))
    other = heads.tracks(np.random.default_rng(0), pace=1.3)[1]
    mirrored = Track(headset.time_ns, headset.poses * (1, 1, -1, -1, -1, 1, 1))
    recentred = Track(
        headset.time_ns, headset.poses + np.outer(headset.time_ns > 3e9, np.eye(7)[0] / 4)
    )
    for pair in ((headset, other), (mirrored, head), (recentred, head)):
        with pytest.raises(PoorCalibrationError, match="do not move as one"):
            calibrate(*pair)
