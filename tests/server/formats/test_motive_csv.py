"""Motive's CSV as Motive, Windows and spreadsheets write it. Our own code writes these files."""

import csv
import io

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from deixis.errors import BadInputError
from deixis_server.datasets.imports import timecode_placement
from deixis_server.formats.motive_csv import reader as motive_csv_reader
from deixis_server.formats.spill_file import SpillFile
from tests.support.lab import Generator
from tests.support.lab_files import (
    backup,
    motive_csv,
    motive_timecodes,
    read_stream,
    run_import,
)

TIME_S = np.arange(12) / 120


def pose(number, time_s=TIME_S):
    turns = Rotation.from_euler("xyz", np.outer(time_s, (5, 2, 1)) + 0.3 * number).as_quat()
    return np.column_stack([1.2345 * number + time_s, 0.9 + time_s, -2 * time_s, turns])


TOP = np.where(np.arange(12)[:, None] == 4, np.nan, pose(3)[:, :3])
THINGS = [
    ("Rigid Body", "Frame", None, pose(0)),
    ("Bone", "Åsa:Hip", None, pose(1)),
    ("Bone", "Åsa:Head", None, pose(2)),
    ("Marker", "Åsa:頭", None, TOP),
]


def read(path, rate=None):
    parking = SpillFile()
    try:
        contents = motive_csv_reader.read(path, None, rate, parking, lambda _: None)
        return contents, {
            each.description.name: np.concatenate([rows.arrays["values"] for rows in each.read()])
            for each in contents.series
        }
    finally:
        parking.close()


def resaved(change=lambda rows: rows, **dialect):
    def save(text):
        rows, out = list(csv.reader(io.StringIO(text))), io.StringIO()
        csv.writer(out, **dialect).writerows(change(rows))
        return out.getvalue()

    return save


def decimal_commas(rows):
    return [[c if ":" in c else c.replace(".", ",") for c in row] for row in rows]


def padded(rows):
    return [row + [""] * (40 - len(row)) for row in rows]


SAVED = {
    "as it is": lambda text: text,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "blank lines": lambda text: text.replace("\n3,", "\n \n,,,\n3,") + "\n\n",
    "spaces": lambda text: text.replace(",", ", "),
    "German Excel": lambda text: "sep=;\n" + resaved(decimal_commas, delimiter=";")(text),
    "tabs": resaved(delimiter="\t"),
    "all quoted": resaved(quoting=csv.QUOTE_ALL),
    "padded": resaved(padded),
    "a title": lambda text: "Pilot 3\n\n" + text,
    "notes": resaved(lambda rows: [rows[0], ["# Checked"], ["by", "eye"], *rows[1:]]),
    "remarks": resaved(
        lambda rows: [*rows[:6], [*rows[6], "Remark"], *([*row, "fine"] for row in rows[7:])]
    ),
    "frame last": resaved(lambda rows: [rows[0], *(row[1:] + row[:1] for row in rows[1:])]),
}


@pytest.fixture
def clean(tmp_path):
    labels = motive_timecodes(Generator("30"), np.arange(12))
    return motive_csv(tmp_path / "take.csv", THINGS, timecodes=labels)


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_has_the_same_values(clean, way):
    clean.write_bytes(SAVED[way](clean.read_text(encoding="utf-8")).encode())
    contents, values = read(clean)
    expected = {
        "rigid_body/Frame": pose(0),
        "skeleton/Åsa": np.stack([pose(1), pose(2)], axis=1),
        "marker_set/Åsa": TOP[:, None],
    }
    assert list(values) == list(expected)
    for name, own in expected.items():
        np.testing.assert_allclose(values[name], own, atol=1e-6)
    assert (contents.rate_hz, contents.end_frame, contents.notes) == (120, 12, [])
    assert (
        timecode_placement.show_range(contents.timecode, None)
        == "10:00:00:00 to 10:00:00:02 at 30 fps"
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Format Version", "Version", 'does not begin with Motive\'s "Format Version"'),
        ("Millimeters", "Cubits", "gives lengths in 'Cubits'"),
        ("Quaternion", "Matrix", "rotations of type 'matrix'"),
        ("Rate,120.000000", "Rate,", "states no frame rate"),
        ("\nFrame,", "\n,", "lacks Motive's rows"),
        (",X,Y,Z\n", ",X,Y,\n", "no column for the position Z of 'Åsa:頭'"),
        (",925.000000,", ",#REF!,", "line 11 has '#REF!' for a number"),
        (",925.000000,", ",925,000000,", "line 11 has 31 cells where the header has 27"),
        (",925.000000,", ",,", "line 11 has only a part of a position"),
        (",925.000000,", ",inf,", "line 11 has a number too large"),
        ("\n3,0.025000", "\n2,0.016667", "line 11 has a frame that is not after the one before"),
        ("\n3,0.025000", "\n3,0.5", "line 11 has a time that is not its frame's"),
        ("\n3,0.025000", "\n,0.025000", "line 11 has no frame number"),
        ("10:00:00:00.03", "0.41667", "line 11 has '0.41667' for a timecode"),
        ("\n11,0.091667", "\n24000000,200000", "would last 55.6 hours, and a session at most 24"),
    ],
)
def test_a_fault_is_named_with_its_line(clean, old, new, message):
    clean.write_text(clean.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(BadInputError, match=message):
        read(clean)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(clean, encoding):
    clean.write_text(clean.read_text(encoding="utf-8"), encoding=encoding, errors="replace")
    with pytest.raises(BadInputError, match="is not UTF-8"):
        read(clean)


def test_a_row_that_is_cut_off_is_left_out(clean):
    clean.write_bytes(clean.read_bytes()[:-100])
    contents, values = read(clean)
    np.testing.assert_allclose(values["rigid_body/Frame"], pose(0)[:11], atol=1e-6)
    assert contents.notes == ["It has 11 of the 12 frames that were exported."]


@pytest.mark.parametrize("order", ["XYZ", "ZXY", "YXZ"])
def test_euler_angles_give_the_same_rotations(tmp_path, order):
    _, values = read(motive_csv(tmp_path / "a.csv", THINGS[:1], order=order))
    apart = Rotation.from_quat(values["rigid_body/Frame"][:, 3:]).inv()
    assert (apart * Rotation.from_quat(pose(0)[:, 3:])).magnitude().max() < 1e-6


def test_parents_are_as_stated_or_else_by_motives_names(tmp_path):
    def skeleton(*bones, **settings):
        things = [("Bone", name, parent, pose(n)) for n, (name, parent) in enumerate(bones)]
        contents, _ = read(motive_csv(tmp_path / "a.csv", things, **settings))
        return [bone.parent for bone in contents.series[0].description.bones], contents.notes

    named = [(f"A_{name}", None) for name in ("Hip", "Chest", "LUArm", "LHand", "LIndex1", "RShin")]
    assert skeleton(*named) == ([None, 1, 2, 3, 4, 1], [])
    assert skeleton(("A:A", "Root"), ("A:Tail", "A:A"), ("A:Tip", "A:Tail")) == ([None, 1, 2], [])
    parents, (note,) = skeleton(("A:Hip", None), ("A:Tail", None))
    assert (parents, note.partition(",")[0]) == (
        [None, None],
        "The file does not state the parent of A's bone 'Tail'",
    )
    with pytest.raises(BadInputError, match="Export it in world coordinates"):
        skeleton(("A:Hip", None), ("A:Tail", None), **{"Coordinate Space": "Local"})


@pytest.mark.parametrize(
    "generator", [Generator("29.97df", (10, 0, 58, 0)), Generator("25", (23, 59, 58, 0))]
)
def test_its_timecode_column_puts_it_beside_a_recorders_file(sqlite, tmp_path, generator):
    rate_hz = 4 * float(generator.rate.fps)
    frames = np.arange(101, 500)
    things = [("Rigid Body", "Wand", None, pose(0, frames / rate_hz))]
    labels = motive_timecodes(generator, frames)
    take = motive_csv(tmp_path / "take.csv", things, rate_hz, timecodes=labels, first=101)
    summary = run_import(sqlite, take, backup(tmp_path / "a.wav", generator, 0.5, 4, ltc=False))
    _, arrays = read_stream(sqlite, summary.session_id, "import/take.csv/rigid_body/Wand")
    assert arrays["frame"].tolist() == frames.tolist()
    np.testing.assert_allclose(arrays["time_ns"] / 1e9, frames / rate_hz - 0.5, atol=1e-4)
