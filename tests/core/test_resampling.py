import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from deixis import geometry, resampling
from deixis.resampling import Between


def test_slerp_agrees_with_scipy_whatever_the_signs():
    turns = Rotation.random(20, rng=0)
    sample_ns, at_ns = np.arange(20) * 1000, np.arange(0, 19_001, 130)
    signs = np.random.default_rng(0).choice([-1, 1], (20, 1))
    ours = Rotation(Between.of(sample_ns, at_ns).slerp(turns.as_quat() * signs))
    assert (ours.inv() * Slerp(sample_ns, turns)(at_ns)).magnitude().max() < 1e-9


def test_slerp_holds_still_and_gives_nan_beside_what_is_no_rotation():
    quaternions = np.array([[0, 0.6, 0, 0.8], [0, 0.6, 0, 0.8], [0, 0, 0, 0]])
    got = Between.of(np.array([0, 10, 20]), np.array([5, 10, 15])).slerp(quaternions)
    assert got[:2] == pytest.approx(quaternions[:2])
    assert np.isnan(got[2]).all()


@pytest.mark.parametrize(
    ("step", "tone_hz", "gain"), [(1.00005, 8000, 1), (0.5, 3000, 1), (3, 5000, 1), (3, 9000, 0)]
)
def test_sound_keeps_what_the_new_rate_can_hold_and_folds_nothing_back(step, tone_hz, gain):
    def tone(samples):
        return np.sin(2 * np.pi * tone_hz * samples / 48_000)[:, None]

    positions = np.arange(500.3, 9000, step)
    got = resampling.sound(tone(np.arange(10_000)), positions, step)
    assert np.abs(got - gain * tone(positions)).max() < 1e-3


def test_bones_go_to_parent_relative_and_back():
    random, parents = np.random.default_rng(0), [2, 0, None, 2]
    poses = np.concatenate(
        [random.normal(size=(5, 4, 3)), Rotation.random(20, rng=1).as_quat().reshape(5, 4, 4)], -1
    )
    again = geometry.to_parent(geometry.to_global(poses, parents), parents)
    assert np.max(geometry.apart(poses, again)) < 1e-6


def test_eyes_that_move_as_one_give_one_finite_ray():
    rays = np.array([[-0.03, 0, 0, 0, 0.6, -0.8], [0.03, 0, 0, 0, 0.6, -0.8]])
    both, left, none = geometry.combined_ray(
        np.stack([rays] * 3), np.array([[1, 1], [1, 0], [0, 0]])
    )
    assert (both, left) == (pytest.approx([0, 0, 0, 0, 0.6, -0.8]), pytest.approx(rays[0]))
    assert np.isnan(none).all()
