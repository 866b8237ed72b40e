import pytest

from tests.support.benchmarks import write_benchmark
from tests.support.commands import command, json_lines

BOXES = {
    "Sofa_1": [0, 100, 200, 290],
    "FloorLamp_1": [220, 20, 250, 200],
    "FloorLamp_2": [350, 20, 380, 200],
    "KeyChain": [100, 80, 106, 84],
    "Wall": [0, 0, 399, 299],
}


def aim(*pixels):
    """The phrase starts at 5 s. The rays are a second apart, and the last is at its start."""
    times = range(6 - len(pixels), 6)
    return {"rays": [{"time": t, "pixel": p} for t, p in zip(times, pixels, strict=True)]}


def chosen(folder, cues, meant="Sofa_1", **fields):
    seen = [{"object_name": name, "box": box} for name, box in BOXES.items()]
    fields = {
        "visible_objects": seen,
        "camera": {"focal_px": 200},
        "phrase_time": {"start": 5},
        "object_id": meant,
        "object_name": meant,
        "topic": meant,
    } | fields
    path = write_benchmark(folder, (BOXES[meant], fields))
    flags = ["--backend", cues, "--oracle", "--context", "with"]
    command("eval", "run", path, "--out", folder / "run", *flags)
    (trial,) = json_lines(folder / "run/trials.jsonl")
    return next((name for name, box in BOXES.items() if box == trial["box"]), None)


@pytest.mark.parametrize("meant", ["Sofa_1", "FloorLamp_2"])
@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        ("gaze", "Sofa_1"),
        ("pointing", "FloorLamp_2"),
        ("words", "FloorLamp_1"),
        ("words+gaze+pointing", "FloorLamp_2"),
    ],
)
def test_each_baseline_follows_its_own_cues_whatever_was_meant(tmp_path, cues, expected, meant):
    rays = {"gaze": aim((235, 100), None, (90, 200)), "pointing": [aim((360, 110))]}
    assert chosen(tmp_path, cues, meant, **rays) == expected


def test_a_ray_just_beside_a_small_thing_speaks_for_it(tmp_path):
    assert chosen(tmp_path, "gaze", gaze=aim((112, 76))) == "KeyChain"


def test_a_pronoun_takes_the_last_thing_named(tmp_path):
    said = {"phrase": "it", "utterance": "The lamp is new, but the couch, well, it is old"}
    assert chosen(tmp_path, "words", "Wall", **said) == "Sofa_1"


def test_with_nothing_to_go_by_there_is_no_box(tmp_path):
    assert chosen(tmp_path, "words+gaze", phrase="it", utterance="it", gaze=aim(None)) is None
