"""C3D files that ezc3d wrote, and that are then turned into the format's other kinds."""

import struct
import tracemalloc

import ezc3d
import numpy as np
import pytest

from deixis.errors import BadInputError
from deixis_server.formats.c3d import reader as c3d_reader

POINTS_MM = np.arange(5 * 2 * 3).reshape(5, 2, 3) * 10.0 - 45


def written(path, points=POINTS_MM, labels=("Åsa:Top", "Åsa:Chin"), analogue=0, **parameters):
    file = ezc3d.c3d()
    file["parameters"]["POINT"]["RATE"]["value"] = [119.88012]
    file["parameters"]["POINT"]["LABELS"]["value"] = list(labels)
    for key, value in ({"POINT_UNITS": "mm"} | parameters).items():
        file.add_parameter(*key.split("_", 1), value)
    file["data"]["points"] = points.T
    if analogue:
        file["parameters"]["ANALOG"]["RATE"]["value"] = [2 * 119.88012]
        file["parameters"]["ANALOG"]["LABELS"]["value"] = [f"F{n}" for n in range(analogue)]
        file["data"]["analogs"] = np.ones((1, analogue, 2 * len(points)))
    del file["data"]["rotations"]
    file.write(str(path))
    return path


def with_frames(path, data, **words):
    """In place of its own. `words` are of the header."""
    head = bytearray(path.read_bytes())
    del head[512 * (struct.unpack_from("<H", head, 16)[0] - 1) :]
    for name, value in words.items():
        form, at = {"last": ("<H", 8), "scale": ("<f", 12)}[name]
        struct.pack_into(form, head, at, value)
    path.write_bytes(head + data + bytes(-len(data) % 512))
    return path


def words(points, dtype):
    return np.pad(points, ((0, 0), (0, 0), (0, 1))).astype(dtype).tobytes()


def values(contents, number=0):
    return np.concatenate([rows.arrays["values"] for rows in contents.series[number].read()])


def test_markers_come_in_metres_without_analogue_channels_and_angles(tmp_path):
    points = np.concatenate([POINTS_MM, POINTS_MM + 1], axis=1)
    points[2, 0] = points[3, 3] = np.nan
    labels = ["Åsa:Top", "Åsa:Chin", "Knee", "*1"]
    path = written(tmp_path / "a.c3d", points, labels, 3, POINT_ANGLES="Knee", POINT_Y_SCREEN="+Y")
    contents = c3d_reader.read(path, None)
    named = contents.series[0].description
    assert (named.name, named.items) == ("marker_set/Åsa", ("Top", "Chin"))
    assert (named.rate_hz, named.coordinate_frame[-4:]) == ("120000/1001", "y up")
    np.testing.assert_allclose(values(contents), points[:, :2] / 1000, atol=1e-7)
    np.testing.assert_allclose(values(contents, 1), points[[0, 1, 2, 4], 3] / 1000, atol=1e-7)
    assert contents.notes == [
        "Its analogue channels are left out.",
        "Its 1 angles, forces and the like are left out.",
    ]


def test_integers_are_scaled(tmp_path):
    path = with_frames(written(tmp_path / "a.c3d"), words(POINTS_MM * 4, "<i2"), scale=0.25)
    np.testing.assert_allclose(values(c3d_reader.read(path, "z")), POINTS_MM / 1000, atol=1e-7)


def test_more_markers_than_one_list_holds_keep_their_names(tmp_path):
    labels = [f"M{number}" for number in range(300)]
    contents = c3d_reader.read(written(tmp_path / "a.c3d", np.ones((2, 300, 3)), labels), "z")
    assert list(contents.series[0].description.items) == labels


@pytest.mark.parametrize("last", [0xFFFF, 432_001 % 2**16])
def test_an_hour_is_read_whole_and_a_little_at_a_time(tmp_path, last):
    """The header cannot count so far, and programs stop counting or begin again."""
    points = np.arange(1, 432_002)[:, None, None] + np.zeros((2, 3))
    path = with_frames(written(tmp_path / "a.c3d"), words(points, "<f4"), last=last)
    tracemalloc.start()
    contents = c3d_reader.read(path, "z")
    ends = [(r.frames[-1], r.arrays["values"][-1, 0, 0]) for r in contents.series[0].read()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ends[-1] == (432_000, np.float32(432.001))
    assert peak < path.stat().st_size * 0.75


def test_a_long_take_that_states_its_frames_is_held_to_them(tmp_path):
    # ezc3d writes no integers from Python, but a float has the same four bytes.
    start, end = (struct.unpack("<f", struct.pack("<HH", low, 0x4000))[0] for low in (1, 5))
    path = written(tmp_path / "a.c3d", TRIAL_ACTUAL_START_FIELD=start, TRIAL_ACTUAL_END_FIELD=end)
    for low in (1, 5):
        old, new = (struct.pack("<HH", low, high) for high in (0x4000, 1))
        path.write_bytes(path.read_bytes().replace(old, new))
    contents = c3d_reader.read(path, "z")
    assert (contents.first_frame, contents.end_frame) == (65_536, 65_541)


def test_what_is_no_whole_c3d_file_is_named(tmp_path):
    path = with_frames(written(tmp_path / "a.c3d"), words(POINTS_MM, "<f4"), last=900)
    with pytest.raises(BadInputError, match="ends after 16 of its 900 frames"):
        c3d_reader.read(path, None)
    with pytest.raises(BadInputError, match="states no unit of length"):
        c3d_reader.read(written(path, POINT_UNITS=" "), None)
    path.write_text("Frame,Time")
    with pytest.raises(BadInputError, match="is not a C3D file"):
        c3d_reader.read(path, None)
