import json
import random
from fractions import Fraction

import jsonschema
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco
from scipy import stats

from deixis.errors import BadInputError, NotFoundError
from deixis_server.experiments.grounding.benchmark import (
    BenchmarkSource,
    ReferenceFilter,
    names_no_thing,
)
from deixis_server.experiments.grounding.boxes import iou, mask_box
from tests.support.benchmarks import talk, write_benchmark, write_json
from tests.support.commands import answer, command, deixis_in_process
from tests.support.processes import deixis

SQUARE = (0, 0, 100, 100)


def score(path, predictions, *flags):
    return answer("eval", "score", path, write_json(path.parent / "p.json", predictions), *flags)


def test_metrics_are_those_worked_out_by_hand_and_a_tie_is_no_match(tmp_path):
    kinds = ["exact"] * 4 + ["part"] * 2 + ["pronominal"] * 2
    path = write_benchmark(tmp_path, *((SQUARE, {"ref_type": kind}) for kind in kinds))
    # Within the square of area 10,000, a box 100 wide has its height in percent as its IoU.
    heights = {"0": 100, "1": 51, "2": 50, "3": 31, "4": 30, "5": 80, "6": 10}
    predictions = write_json(tmp_path / "p.json", {k: [0, 0, 100, h] for k, h in heights.items()})
    done = deixis("eval", "score", path, predictions, "--json")
    assert done.returncode == 0, done.stderr
    names = ("n", "match_30", "match_50", "mean_iou", "matched_iou_30", "matched_iou_50", "no_box")
    expected = {
        "overall": (8, 5 / 8, 3 / 8, 3.52 / 8, 3.12 / 5, 2.31 / 3, 1),
        "full": (4, 1, 2 / 4, 2.32 / 4, 2.32 / 4, 1.51 / 2, 0),
        "partitive": (2, 1 / 2, 1 / 2, 1.1 / 2, 0.8, 0.8, 0),
        "pronominal": (2, 0, 0, 0.05, None, None, 1),
    }
    for group, own in json.loads(done.stdout).items():
        assert tuple(own[name] for name in names) == pytest.approx(expected.pop(group))
    assert not expected


def test_iou_is_that_of_pycocotools_and_every_tie_of_whole_pixels_is_exact():
    chance, ties = random.Random(1), 0
    for _ in range(5000):
        sized = [
            [chance.randint(0, 2) for _ in "xy"] + chance.sample(range(1, 11), 2) for _ in "ab"
        ]
        found = iou(*((x, y, x + w, y + h) for x, y, w, h in sized))
        assert found == pytest.approx(coco.iou(sized[:1], sized[1:], [0])[0, 0])
        a, b = ({(x + i, y + j) for i in range(w) for j in range(h)} for x, y, w, h in sized)
        for least in ("0.3", "0.5"):
            assert (found > float(least)) == (Fraction(len(a & b), len(a | b)) > Fraction(least))
            ties += Fraction(len(a & b), len(a | b)) == Fraction(least)
    assert ties > 100


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "LA", "I;16"])
def test_a_mask_gives_its_least_and_greatest_indices_however_it_was_saved(mode):
    values = np.zeros((20, 30), np.uint8)
    values[3, 4] = values[11, 17] = 255 if mode == "1" else 1
    assert mask_box(Image.fromarray(values).convert(mode)) == (4, 3, 17, 11)


def test_only_the_first_box_counts_and_each_condition_is_scored_apart(tmp_path):
    path = write_benchmark(tmp_path, (SQUARE, {}), (SQUARE, {}))
    far = [200, 200, 300, 300]
    given = {"context": {"0": [SQUARE, far], "1": SQUARE}, "no_context": {"0": [far, SQUARE]}}
    found = score(path, given)
    assert {c: own["overall"]["match_50"] for c, own in found.items()} == {
        "context": 1,
        "no_context": 0,
    }


def test_the_benchmark_takes_single_visible_references(tmp_path):
    path = write_benchmark(
        tmp_path,
        (SQUARE, {"split": "test"}),
        (SQUARE, {"plurality": "multiple"}),
        (None, {}),
        (SQUARE, {"ref_type": "part", "phrase": "over there"}),
        *[(SQUARE, {"ref_type": "pronominal"})] * 4,
    )
    counts = {group: own["n"] for group, own in score(path, {}, "--pronominals", 3).items()}
    assert counts == {"overall": 5, "full": 1, "partitive": 0, "pronominal": 3}
    assert score(path, {}, "--split", "test")["overall"]["n"] == 1
    said = command("eval", "score", tmp_path, tmp_path / "p.json").stderr
    assert "1 of several objects, 1 not in view" in said
    with pytest.raises(BadInputError, match="8 of another split"):
        score(path, {}, "--split", "tset")


@pytest.mark.parametrize(
    ("phrase", "vague"),
    [
        *[(each, True) for each in ("there", "over here", "the colour", "this area")],
        *[(each, False) for each in ("the yellowish one", "the corner of the table", "its legs")],
    ],
)
def test_partitives_of_place_and_abstractions_are_told_from_parts(phrase, vague):
    assert names_no_thing(phrase) == vague


def test_the_interval_is_the_binomial_one_and_wider_by_recording(tmp_path):
    references = [((0, 0, 4, 4), {"recording_id": str(n // 20)}) for n in range(200)]
    path = write_benchmark(tmp_path, *references, size=(8, 8))
    predictions = {str(n): [0, 0, 4, 4] for n in range(60)}
    low, high = score(path, predictions)["overall"]["intervals"]["match_50"]
    assert (low, high) == pytest.approx(np.divide(stats.binom.interval(0.95, 200, 0.3), 200), 0.04)
    grouped = score(path, predictions, "--by-recording")["overall"]["intervals"]["match_50"]
    assert grouped == pytest.approx(np.divide(stats.binom.interval(0.95, 10, 0.3), 10), abs=0.101)
    assert grouped[1] - grouped[0] > 3 * (high - low)


def test_a_missing_image_is_named(tmp_path):
    path = talk(tmp_path)
    (tmp_path / "images/1_mask.png").rename(tmp_path / "away.png")
    done = deixis_in_process("eval", "score", path, write_json(tmp_path / "p.json", {}))
    assert done.returncode == 1
    assert "1_mask.png is missing" in done.stderr
    assert "Traceback" not in done.stderr
    (tmp_path / "images/1_mask.png").write_text("not a picture")
    with pytest.raises(BadInputError, match=r"Cannot read the image .*1_mask"):
        score(path, {})


def test_images_may_lie_elsewhere_and_have_windows_paths(tmp_path):
    text = talk(tmp_path / "pictures").read_text().replace("images/", "images\\\\")
    (path := tmp_path / "annotations.json").write_bytes(text.encode("utf-8-sig"))
    with pytest.raises(NotFoundError, match="--images"):
        score(path, {})
    assert score(path, {}, "--images", tmp_path / "pictures")["overall"]["n"] == 3


@pytest.mark.parametrize(
    "given",
    [{"0": [1, 2, 3]}, {"0": "1,2,3,4"}, {"0": [1, 2, 3, True]}, [[1, 2, 3, 4]], {"0": {"box": 1}}],
)
def test_what_the_schema_refuses_is_refused(tmp_path, given):
    schema = jsonschema.Draft202012Validator(json.loads(command("eval", "schema").stdout))
    assert schema.is_valid({"0": [1, 2, 3, 4.5], "1": None, "2": [], "3": [[1, 2, 3, 4]]})
    assert schema.is_valid({"context": {"0": [1, 2, 3, 4]}})
    assert not schema.is_valid(given)
    with pytest.raises(BadInputError, match="x1, y1, x2, y2"):
        score(talk(tmp_path), given)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"0": [0, 0, NaN, 1]}', "four numbers"),
        ('{"0": null, "0": [0, 0, 1, 1]}', "'0' twice"),
        ('{"0": [0, 0', "not JSON"),
    ],
)
def test_damaged_predictions_are_refused(tmp_path, text, cause):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(BadInputError, match=cause):
        command("eval", "score", talk(tmp_path), tmp_path / "p.json")


@pytest.mark.parametrize(
    ("given", "doubt"),
    [
        ({"take_0": [0, 0, 9, 9]}, "no annotation has: 1, such as 'take_0'"),
        ({"0": [0.1, 0.1, 0.5, 0.5]}, "must be in pixels"),
        ({"0": [100, 50, 20, 20]}, "not a width and height"),
    ],
)
def test_a_slip_that_would_pass_for_a_poor_model_is_pointed_out(tmp_path, given, doubt):
    said = command("eval", "score", talk(tmp_path), write_json(tmp_path / "p.json", given))
    assert doubt in said.stderr


def test_context_is_the_last_five_turns_on_the_topic_or_else_twenty_seconds(tmp_path):
    def turn(text, topic, start_s, recording="take"):
        timing = {"phrase_start": start_s, "phrase_end": start_s + 1}
        fields = {"utterance": text, "topic": topic, "timing": timing, "recording_id": recording}
        return SQUARE, fields

    turns = [turn("too old", "lamp", 0), turn("one", "lamp", 10), turn("a", "rug", 20)]
    turns += [turn("b", "rug", 30), turn("two", "Lamp", 40), turn("c", "rug", 50)]
    turns += [turn("now", "lamp", 60), turn("new", "sofa", 65), turn("apart", "lamp", 55, "other")]
    items = BenchmarkSource(write_benchmark(tmp_path, *turns)).select(ReferenceFilter()).items
    assert [each.question.history for each in items[6:]] == [("one", "two"), ("c now",), ()]
