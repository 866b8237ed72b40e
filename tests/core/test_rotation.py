"""Our rotations against SciPy's."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation as SciPyRotation

from deixis.rotation import Rotation


def test_rotations_compose_invert_and_apply_as_in_scipy():
    random = np.random.default_rng(0)
    (one, other), vectors = random.normal(size=(2, 100, 4)), random.normal(size=(100, 3))
    ours, theirs = (kind(one) * kind(other).inv() for kind in (Rotation, SciPyRotation))
    assert_allclose(ours.as_quat(), theirs.as_quat(), atol=1e-12)
    assert_allclose(ours.apply(vectors), theirs.apply(vectors), atol=1e-12)
    assert_allclose(ours.apply(vectors[0]), theirs.apply(vectors[0]), atol=1e-12)


@pytest.mark.filterwarnings("ignore:Gimbal lock")
def test_euler_angles_are_scipys_also_in_gimbal_lock():
    for angles_deg in itertools.product((-170, 0, 35, 260), (-90, -20, 0, 90, 120), (-60, 0, 175)):
        ours, theirs = (
            kind.from_euler("YXZ", np.radians(angles_deg)) for kind in (Rotation, SciPyRotation)
        )
        assert_allclose(ours.as_quat(), theirs.as_quat(), atol=1e-12)
        difference = ours.as_euler_yxz() - theirs.as_euler("YXZ")
        assert_allclose(np.exp(1j * difference), 1, atol=1e-7)
