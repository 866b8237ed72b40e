"""One release, made by the command, as its readers open it."""

import csv
import json
import math
import re
import subprocess
import sys
import zipfile

import jsonschema
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.support.processes import environment
from tests.support.studies import ANSWERS

pytestmark = pytest.mark.timeout(600)

MM_CONV = [
    *("recording_id", "segment_id", "plurality", "ref_type", "phrase", "utterance", "object_id"),
    *("object_name", "topic", "image_paths", "timing"),
]
LOAD = """
import json, sys
import datasets, numpy as np

def row(each):
    pictures = [each[kind] for kind in ("image", "depth", "mask")]
    sums = [p and [list(p.size), int(np.array(p).sum())] for p in pictures]
    return [each["id"], each["referents"][:1], sums]

def load(folder):
    found = datasets.load_dataset(folder)
    said = datasets.load_dataset(folder, "utterances")
    return {name: [list(map(row, rows)), list(said[name]["text"])] for name, rows in found.items()}

print(json.dumps([load(folder) for folder in sys.argv[1:]]))
"""


def read(folder, name):
    return json.loads((folder / name).read_text("ascii"))


def pixels(folder, path):
    with Image.open(folder / path) as picture:
        return np.array(picture)


def everything(folder):
    names = ("annotations.json", "annotations-without-views.json")
    return [each for name in names for each in read(folder, name).values()]


@pytest.fixture(scope="module")
def pack(published, tmp_path_factory):
    with zipfile.ZipFile(published.folder / "starter-pack.zip") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("starter"))
    return folder


@pytest.fixture(params=["whole", "starter"])
def folder(request, published, pack):
    return published.folder if request.param == "whole" else pack


def test_references_are_in_mm_convs_schema_and_flagged(published):
    entries = read(published.folder, "annotations.json")
    assert list(entries) == [str(number) for number in range(11)]
    assert all(list(each)[: len(MM_CONV)] == MM_CONV for each in entries.values())
    told = ("speaker", "phrase", "ref_type", "plurality", "object_id", "visibility")
    assert [tuple(map(each.get, told)) for each in entries.values()][:7] == [
        ("main", "the cube", "exact", "single", "Cube", "visible"),
        ("interlocutor", "it", "pronominal", "single", "Cube", "visible"),
        ("interlocutor", "the sofa", "exact", "single", "Sofa", "visible"),
        ("main", "those things", "exact", "multiple", "Cube,Wall,Sofa", "partly"),
        ("main", "there", "part", "single", "", "no_object"),
        ("main", "Cube", "exact", "single", "Cube", "visible"),
        ("main", "sofa", "exact", "single", "Sofa", "out_of_view"),
    ]
    (unseen,) = read(published.folder, "annotations-without-views.json").values()
    assert tuple(map(unseen.get, told))[::5] == ("other001", "no_view")

    first = entries["0"]
    assert first["timing"] == pytest.approx({"phrase_start": 0.205, "phrase_end": 1.205}, abs=1e-3)
    times = [first["phrase_time"][key] for key in ("start", "midpoint", "end")]
    assert times == pytest.approx([0.605, 0.805, 1.005], abs=1e-3)
    assert first["labelled_by"] == {"kind": "annotator", "names": ["annotator002"]}
    assert first["text_by"] == {"kind": "annotator", "names": ["annotator001"]}
    assert [(t["speaker"], t["topic"]) for t in entries["3"]["context"]["previous"]] == [
        ("main", "cube"),
        ("interlocutor", "cube"),
    ]
    assert entries["3"]["context"]["recent_words"] == "Look at the cube here Is it by the sofa"
    assert entries["5"]["context"] == {"previous": [], "recent_words": ""}


def test_indices_and_boxes_agree_with_the_texts_and_pictures(folder):
    said = {(u["recording_id"], u["segment_id"]): u for u in read(folder, "utterances.json")}
    for each in everything(folder):
        words = said[each["recording_id"], each["segment_id"]]["words"][slice(*each["tokens"])]
        assert each["utterance"][slice(*each["characters"])] == each["phrase"]
        assert [word["word"] for word in words] == each["phrase"].split()
        assert words[0]["start"] == each["phrase_time"]["start"]
        assert words[-1]["end"] == each["phrase_time"]["end"]
    for each in read(folder, "annotations.json").values():
        mask, ids = (pixels(folder, each["image_paths"][kind]) for kind in ("mask", "instances"))
        for thing in (*each["visible_objects"], *each["visible_people"]):
            rows, columns = np.nonzero(ids == thing["instance"])
            assert thing["box"] == [columns.min(), rows.min(), columns.max(), rows.max()]
            assert thing["pixels"] == len(rows)
        numbers = {thing["object_id"]: thing["instance"] for thing in each["visible_objects"]}
        union = np.zeros_like(mask)
        for one in each["referents"]:
            union |= (own := pixels(folder, one["mask"]))
            assert (own == 255 * (ids == numbers.get(one["object_id"], -1))).all()
        assert (mask == union).all()


def test_the_view_and_the_rays_are_those_worked_out_by_hand(published):
    """The cube's face is 0.4 m wide and 1.8 m ahead. The arms are out along x."""
    entries = read(published.folder, "annotations.json")
    first = entries["0"]
    half_px = round(60 / math.tan(math.radians(30)) * 0.2 / 1.8)
    assert first["box"] == [80 - half_px, 60 - half_px, 79 + half_px, 59 + half_px]
    depth_mm = pixels(published.folder, first["image_paths"]["depth"])
    assert (depth_mm[60, 80], depth_mm[5, 80]) == (1800, 5000)
    plain, marked = (
        pixels(published.folder, first["image_paths"][k]) for k in ("color", "overlay")
    )
    changed = (plain != marked).any(axis=2)
    assert changed[60, 80]
    assert not changed[:40].any()

    gaze = first["gaze"]
    assert gaze["dwells"] == [{"target": "Cube", "share": 1}]
    assert (gaze["typical"]["point"], gaze["typical"]["pixel"]) == ([0, 1.5, -1.8], [80, 60])
    assert (gaze["rays"][0]["time"], gaze["rays"][-1]["time"]) == pytest.approx((0, 1.5), abs=0.1)
    arms = {each["side"]: each["typical"] for each in first["pointing"]}
    assert {side: (ray["target"], ray["pixel"]) for side, ray in arms.items()} == {
        "left": ("Painting", None),
        "right": ("Sofa", None),
    }
    assert arms["right"]["point"][0] == pytest.approx(3.5, abs=1e-3)
    assert entries["1"]["gaze"] is None
    assert entries["1"]["camera"]["placed_by"] == "mocap"


def test_every_json_file_fits_its_schema_and_every_file_its_checksum(folder):
    found = [path for path in folder.rglob("*.json") if path.parent.name != "schemas"]
    assert len(found) > 6
    for path in found:
        schema = read(folder, f"schemas/{path.stem.partition('-')[0]}.schema.json")
        jsonschema.validate(read(folder, path), schema)
    wrong = {"0": everything(folder)[0] | {"ref_type": "full"}}
    with pytest.raises(jsonschema.ValidationError, match="'full' is not one of"):
        jsonschema.validate(wrong, read(folder, "schemas/annotations.schema.json"))
    checked = subprocess.run(
        ["sha256sum", "-c", "--strict", "SHA256SUMS"], cwd=folder, capture_output=True, check=True
    )
    assert checked.stdout.count(b": OK") == sum(p.is_file() for p in folder.rglob("*")) - 1


def test_hugging_face_loads_it_offline(published, pack, tmp_path):
    offline = dict.fromkeys(
        ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"), "1"
    )
    ran = subprocess.run(
        [sys.executable, "-c", LOAD, published.folder, pack],
        env=environment(HF_HOME=str(tmp_path), **offline),
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    for folder, loaded in zip((published.folder, pack), json.loads(ran.stdout), strict=True):
        assert list(loaded) == ["train", "validation", "test"]
        for split, (rows, texts) in loaded.items():
            own = [each for each in everything(folder) if each["split"] == split]
            assert rows == [
                [each["id"], each["referents"][:1], sums(folder, each["image_paths"])]
                for each in sorted(own, key=lambda each: each["id"])
            ]
            said = read(folder, "utterances.json")
            assert texts == [each["text"] for each in said if each["split"] == split]


def sums(folder, paths):
    kinds = ("color", "depth", "mask")
    return [paths and [[160, 120], int(pixels(folder, paths[kind]).sum())] for kind in kinds]


def test_those_who_share_a_person_share_a_split(published):
    recordings = read(published.folder, "release.json")["recordings"]
    assert [each["split"] for each in recordings[:2]] == ["train", "train"]
    assert {each["split"] for each in recordings[2:]} == {"validation", "test"}
    assert recordings[0]["participants"][1] == recordings[1]["participants"][1]


def test_the_tables_and_the_datasheet_count_what_is_there(published):
    def table(name):
        with (published.folder / f"statistics/{name}.csv").open(encoding="utf-8-sig") as file:
            return [" ".join(row) for row in csv.reader(file)][1:]

    assert table("participants")[:3] == ["person001 1 3 0", "person002 2 0 2", "person003 1 2 0"]
    assert table("rooms") == ["room001 4 12 7 3 2 2.2"]
    assert table("categories")[:3] == [
        "main single 7 1 0 8",
        "main multiple 1 0 0 1",
        "interlocutor single 1 0 1 2",
    ]
    assert read(published.folder, "release.json")["left_out"] == {
        "references in a personal range": 1,
        "references not verified": 2,
        "streams of bodies of nobody who has consented": 24,
        "streams of timecode, names or unknown kinds": 20,
        "topics not verified": 1,
        "utterances not corrected": 1,
        "words masked as personal": 1,
    }
    sheet = (published.folder / "DATASHEET.md").read_text("utf-8")
    assert "4 recordings, 5 participants, 8 utterances, 12 references" in sheet
    assert f"**Who funded it?**\n\n{ANSWERS['funding']}\n" in sheet
    assert "**Who made it?**\n\n*Not answered by the authors.*" in sheet
    assert "| reference | annotator | annotator002 | 12 |" in sheet
    assert "licenses/by-nc/4.0" in (published.folder / "LICENSE").read_text("utf-8")
    card = (published.folder / "README.md").read_text("utf-8")
    plots = re.findall(r"!\[\]\((.+)\)", card)
    assert [pixels(published.folder, path).std() > 10 for path in plots] == [True] * 3


def test_streams_keep_their_samples_and_times(published):
    setting = read(published.folder, "recordings/recording001/recording.json")
    paths = {each["description"]["name"]: each["path"] for each in setting["streams"]}
    table = pq.read_table(published.folder / paths["skeleton-main"])
    session = published.hub.get(f"/sessions/{published.study.ids[0]}")
    stream = next(each for each in session["streams"] if each["name"] == "a/skeleton/Zelda")
    arrays = published.hub.arrays(session, stream)
    assert table["time_ns"].to_pylist() == arrays["time_ns"].tolist()
    assert table["Hip.x"].to_pylist() == arrays["values"][:, 0, 0].tolist()
    markers = pq.read_schema(published.folder / paths["marker_set-main"]).names
    assert markers[1::3] == ["WaistLFront.x", "marker#2.x", "marker#3.x"]
    looked = pq.read_table(published.folder / paths["gaze_target-main"])["target"]
    assert set(looked.to_pylist()) == {"Cube"}
    assert [each["object_id"] for each in setting["rooms"][0]["objects"]][:2] == ["Wall", "Cube"]
