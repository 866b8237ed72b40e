"""Random weights find nothing, so to check coordinates a model's own output is replaced."""

import json

import pytest
import torch
import transformers
from PIL import Image

from deixis.errors import UnavailableError
from deixis_server.experiments.grounding.grounders.box_formats import sent_size
from tests.support import tiny_models
from tests.support.benchmarks import talk
from tests.support.commands import command, json_lines

pytestmark = pytest.mark.model


@pytest.fixture
def run(tmp_path):
    benchmark = talk(tmp_path / "benchmark")

    def last_trial(name, *flags):
        command("eval", "run", benchmark, "--out", tmp_path / name, "--parallel", 1, *flags)
        return json_lines(tmp_path / name / "trials.jsonl")[-1]

    return last_trial


def test_florence_counts_in_a_thousand_bins_of_each_side(run, tmp_path, monkeypatch):
    flags = ("--backend", "florence-2", "--model", folder := tiny_models.florence(tmp_path / "m"))
    (call,) = run("random", *flags, "--limit", 1)["calls"]
    assert json.loads(call["reply"]["text"])["text"]
    said = "</s><s>it<loc_250><loc_100><loc_750><loc_500>lamp<loc_1><loc_1><loc_9><loc_9></s>"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(said, add_special_tokens=False, return_tensors="pt").input_ids
    model = transformers.Florence2ForConditionalGeneration
    monkeypatch.setattr(model, "generate", lambda *_, **__: tokens)
    trial = run("told", *flags)
    assert trial["box"] == [100, 30, 300, 150]
    assert trial["calls"][0]["prompt"].startswith("<CAPTION_TO_PHRASE_GROUNDING>it, as in: I got")


def test_kosmos_sees_the_whole_picture_and_names_cells_of_a_grid(run, tmp_path, monkeypatch):
    flags = ("--backend", "kosmos-2", "--model", folder := tiny_models.kosmos(tmp_path / "m"))
    (call,) = run("random", *flags, "--limit", 1)["calls"]
    assert "<phrase>" in json.loads(call["reply"]["text"])["text"]
    # Row 4, column 8, and row 15, column 23, of 32.
    said = "<object><patch_index_0136><patch_index_0503></object>"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(said, add_special_tokens=False, return_tensors="pt").input_ids
    seen = []

    def generate(_model, input_ids, pixel_values, **_):
        seen.append(pixel_values[0, 0])
        return torch.cat([input_ids, tokens], 1)

    monkeypatch.setattr(transformers.Kosmos2ForConditionalGeneration, "generate", generate)
    expected = [8.5 / 32 * 400, 4.5 / 32 * 300, 23.5 / 32 * 400, 15.5 / 32 * 300]
    assert run("told", *flags)["box"] == pytest.approx(expected, abs=0.01)
    # The object spans a half to three quarters of the width. A crop would move it.
    columns = (seen[-1] < 0).any(0).nonzero()
    assert (columns.min(), columns.max()) == pytest.approx((112, 168), abs=1)


def test_grounding_dino_takes_the_best_box_of_the_phrase_alone(run, tmp_path, monkeypatch):
    folder = tiny_models.grounding_dino(tmp_path / "m")
    flags = ("--backend", "grounding-dino", "--model", folder)
    assert len(run("random", *flags, "--limit", 1)["box"]) == 4
    model = transformers.GroundingDinoForObjectDetection
    forward = model.forward

    def told(*arguments, **named):
        outputs = forward(*arguments, **named)
        outputs.logits[:] = -9
        # Token 1 is "it". The tokens after it are context, which another box fits better.
        outputs.logits[0, 5, 1], outputs.logits[0, 2, 2:] = -2, 9
        outputs.pred_boxes[0, 5] = torch.tensor([0.5, 0.3, 0.5, 0.4])
        return outputs

    monkeypatch.setattr(model, "forward", told)
    assert run("told", *flags, "--context", "with")["box"] == [100, 30, 300, 150]


@pytest.mark.parametrize("make", [tiny_models.detr, tiny_models.grounding_dino])
def test_a_baseline_chooses_among_a_detectors_boxes(run, tmp_path, make):
    trial = run("run", "--backend", "words", "--detector", make(tmp_path / "m"), "--limit", 1)
    (reply,) = (json.loads(each.read_text()) for each in tmp_path.glob("run/replies/*/*.json"))
    found = json.loads(reply["reply"]["text"])
    assert found
    assert trial["box"] in [box for label, box, _ in found if "lamp" in label] or not any(
        "lamp" in label for label, *_ in found
    )
    assert all(0 <= x1 <= x2 <= 400 and 0 <= y1 <= y2 <= 300 for _, (x1, y1, x2, y2), _ in found)


@pytest.mark.parametrize("size", [(959, 768), (640, 480), (3840, 2160), (40, 30), (400, 300)])
def test_qwens_own_processor_leaves_our_size_alone(size):
    sent = sent_size("qwen2.5", size)
    _, rows, columns = transformers.Qwen2VLImageProcessorPil()(Image.new("RGB", sent))[
        "image_grid_thw"
    ][0]
    assert (14 * columns, 14 * rows) == sent


def test_a_model_that_cannot_be_loaded_is_named(run, tmp_path):
    with pytest.raises(UnavailableError, match=r"Cannot load .*benchmark on cpu"):
        run("run", "--backend", "kosmos-2", "--model", tmp_path / "benchmark", "--device", "cpu")
