"""A head that moves by formula, as mocap and a headset would each see it.

The truth is computed with matrices here, and shares nothing with the geometry under test.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from deixis.calibration import Track


def matrices(places, turns):
    result = np.zeros((*np.shape(places)[:-1], 4, 4))
    result[..., :3, :3], result[..., :3, 3], result[..., 3, 3] = turns.as_matrix(), places, 1
    return result


def poses(transforms):
    turns = Rotation.from_matrix(transforms[..., :3, :3])
    return np.concatenate([transforms[..., :3, 3], turns.as_quat()], axis=-1)


def transform(place, degrees):
    return matrices(place, Rotation.from_euler("YXZ", degrees, degrees=True))


def off_by(pose, truth):
    """Millimetres and degrees."""
    turn = Rotation(pose[3:]) * Rotation.from_matrix(truth[:3, :3]).inv()
    return 1000 * np.linalg.norm(pose[:3] - truth[:3, 3]), np.degrees(turn.magnitude())


ROOM = transform((1.2, 0.03, -0.8), (130, 0.6, -0.4))
OFFSET = transform((0.004, 0.085, 0.11), (178, 6, -2))


def head_at(time_s, yaw_deg=35, pitch_deg=20, pace=1):
    phase = 2 * np.pi * pace * np.asarray(time_s, float)
    angles = [
        40 + yaw_deg * np.sin(0.43 * phase),
        pitch_deg * np.sin(0.71 * phase + 1),
        pitch_deg / 5 * np.sin(0.29 * phase),
    ]
    sway = [0.5 + 0.25 * np.sin(0.21 * phase), 1.6 + 0.01 * np.sin(phase), 0.15 * np.cos(phase / 3)]
    turns = Rotation.from_euler("YXZ", np.stack(angles, axis=-1), degrees=True)
    return matrices(np.stack(sway, axis=-1), turns)


def headset_at(time_s, room=ROOM, **movement):
    return np.linalg.inv(room) @ head_at(time_s, **movement) @ OFFSET


def shaken(transforms, random, size_mm, size_deg, smoothness=0):
    noise = random.normal(size=(len(transforms), 6))
    if smoothness:
        noise = gaussian_filter1d(noise, smoothness, axis=0, mode="wrap")
        noise /= noise.std()
    turns = Rotation.from_rotvec(size_deg * noise[:, 3:], degrees=True)
    return transforms @ matrices(size_mm / 1000 * noise[:, :3], turns)


def tracks(random, seconds=6, latency_s=0.034, jitter_s=0.0, **movement):
    """The headset's, at an uneven 72 Hz with noise that wanders, and mocap's at 120 Hz."""
    mocap_s = np.arange(120 * seconds) / 120
    head = shaken(head_at(mocap_s, **movement), random, 0.5, 0.15)
    headset_s = np.arange(72 * seconds) / 72 + random.uniform(0, 0.002, 72 * seconds)
    headset_s = headset_s[random.random(len(headset_s)) > 0.03]
    headset = shaken(headset_at(headset_s, **movement), random, 0.5, 0.05)
    headset = shaken(headset, random, 1, 0.1, smoothness=10)
    dated_s = np.sort(headset_s + latency_s + random.uniform(-jitter_s, jitter_s, len(headset_s)))
    return (
        Track(np.rint(dated_s * 1e9).astype(np.int64), poses(headset)),
        Track(np.rint(mocap_s * 1e9).astype(np.int64), poses(head)),
    )
