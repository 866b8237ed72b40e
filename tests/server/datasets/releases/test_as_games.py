"""A real release as a set for Director and Matcher games."""

import json

import numpy as np
from PIL import Image

from tests.support.commands import answer, json_lines
from tests.support.endpoints import parts


def test_the_objects_in_view_are_candidates_and_the_words_the_speakers(
    published, endpoint, tmp_path
):
    (path := tmp_path / "rooms.toml").write_text(f"""
        games = 100
        protocols = "FULL"
        descriptions = ["given", "context"]
        matchers = "m"
        directors = "m"
        sets.rooms.path = '{published.folder}'
        models.m = {{ model = "m", url = "{endpoint.url}" }}""")

    def player(body):
        if "You are the Director" in parts(body, "text")[0]:
            return "That one."
        is_answered = len(body["messages"]) > 1
        return '{"candidate": 1, "confidence": 9}' if is_answered else '{"question": "Which?"}'

    endpoint.says(player)
    answer("game", "run", path, "--out", run := tmp_path / "run")
    deals = [each["deal"] for each in json_lines(run / "games.jsonl")]
    said = {text for each in deals for text in each["openings"].values()}
    assert {"Look at **the cube** here", "Is it by **the sofa**"} <= said
    assert any("Look at the cube here" in e and "**it**" in e for e in said)
    assert not any("Brunhilde" in each for each in said)

    keyed = json.loads((published.folder / "annotations.json").read_text())
    entries, selections = keyed.values(), json_lines(run / "selections.jsonl")
    assert all(keyed[each["image"]]["object_id"] == each["target"] for each in selections)
    entry = next(
        e for e in entries if (e["phrase"], e["utterance"]) == ("the sofa", "Is it by the sofa")
    )
    (own,) = next(e["rounds"] for e in deals if "Is it by **the sofa**" in e["openings"].values())
    assert own["targets"] == [entry["object_id"]]
    in_view = {each["object_id"] for each in entry["visible_objects"] if each["pixels"] >= 30}
    assert set(own["candidates"]) == in_view

    def is_red(role):
        picture = Image.open(run / f"pictures/{own['views'][role]['picture']}.png")
        return (np.asarray(picture) == (255, 0, 0)).all(axis=2)

    def box(mask):
        return np.array(Image.fromarray(mask).getbbox())

    mask = np.asarray(Image.open(published.folder / entry["image_paths"]["mask"])) > 0
    assert np.abs(box(is_red("director")) - box(mask) * 640 / mask.shape[1]).max() <= 3
    assert not is_red("matcher").any()
    sent = "".join(text for each in endpoint.requests for text in parts(each.body, "text"))
    assert not any(each in sent for each in in_view - {"Cube"})  # Somebody says that one.
