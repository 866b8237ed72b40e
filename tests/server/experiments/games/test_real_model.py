"""SmolVLM under `transformers serve`. It is too small to play well."""

import json
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from tests.support.commands import answer, csv_rows, json_lines
from tests.support.endpoints import SMALL_VISION_MODEL, serve_transformers

EXPERIMENT = """
games = 1
turns = 2
matchers = "smol"
directors = "smol"
sets.tangrams = {{ figures = 2, targets = 1, distractors = 1 }}
models.smol = {{ model = "{model}", url = "{url}", max_tokens = 24, timeout_s = 900 }}
"""


def with_one_tile(folder):
    """The same weights. Its processor would cut each picture into 17, at a minute a reply."""
    files = ["*.json", "*.txt", "model.safetensors"]
    for file in Path(snapshot_download(SMALL_VISION_MODEL, allow_patterns=files)).iterdir():
        if file.name == "preprocessor_config.json":
            whole = json.loads(file.read_text()) | {"do_image_splitting": False}
            (folder / file.name).write_text(json.dumps(whole))
        else:
            (folder / file.name).symlink_to(file)
    return folder


@pytest.mark.long
@pytest.mark.timeout(900)
def test_all_four_protocols_run_to_a_report(processes, tmp_path, tmp_path_factory):
    model = with_one_tile(tmp_path_factory.mktemp("SmolVLM"))
    text = EXPERIMENT.format(model=model, url=serve_transformers(processes))
    (path := tmp_path / "smol.toml").write_text(text)
    answer("game", "run", path, "--out", run := tmp_path / "run", "--parallel", 1)
    rows = csv_rows(run / "report/scores.csv")
    assert [(e["protocol"], e["n"]) for e in rows] == [
        (each, "1") for each in ("STATIC", "FULL", "PARTIAL", "NONE")
    ]
    moves = [move for game in json_lines(run / "games.jsonl") for move in game["moves"]]
    assert all(move["replies"][0] for move in moves)
    assert model.name in (run / "report/report.html").read_text()
