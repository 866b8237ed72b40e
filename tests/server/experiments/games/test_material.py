"""The games' sets of images, and their descriptions."""

import json
from itertools import combinations

import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from PIL import Image

from deixis.errors import BadInputError, ConflictError
from deixis_server.experiments.games.dealing import open_set
from deixis_server.experiments.games.material import attributes, tangrams
from tests.support.commands import answer, command, csv_rows
from tests.support.endpoints import parts
from tests.support.games import COLOURS, colours_of, write_swatches


@pytest.fixture
def swatches(tmp_path):
    return write_swatches(tmp_path / "swatches")


def test_a_tangram_has_the_seven_pieces_and_none_overlaps():
    for figure in tangrams.figures(30, 3):
        areas = [(each.conj() * np.roll(each, -1)).imag.sum() / 2 for each in figure.pieces]
        assert sorted(areas) == pytest.approx([1, 1, 2, 2, 2, 4, 4])
        shrunk = [each.mean() + 0.999 * (each - each.mean()) for each in figure.pieces]
        shapes = [Polygon(np.c_[e.real, e.imag][[*range(len(e)), 0]], closed=True) for e in shrunk]
        assert not any(one.intersects_path(other) for one, other in combinations(shapes, 2))


def test_tangrams_follow_their_seed_and_their_descriptions_are_true(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        command("game", "tangrams", tmp_path / name, "--figures", 12, "--seed", seed)
    a, b, c = ([e.read_bytes() for e in sorted((tmp_path / name).iterdir())] for name in "abc")
    assert a == b != c
    rows = csv_rows(tmp_path / "a/descriptions.csv")
    assert len({each["description"] for each in rows}) == 12
    for row in rows:
        y, x = np.nonzero(np.asarray(Image.open(tmp_path / "a" / row["image"]).convert("L")) < 128)
        said = row["attributes"].split(" | ")
        low, high = {"tall": (1.2, 9), "wide": (0, 0.83)}.get(said[0], (0.77, 1.3))
        assert low < np.ptp(y) / np.ptp(x) < high
        across = (x[y == y.min()].mean() - x.min()) / np.ptp(x)
        assert "left" not in said[1] or across < 0.36
        assert "right" not in said[1] or across > 0.64


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("d.csv", 'image,description\nsecret0.png,"Röd, flat"\n', "utf-8"),
        ("d.CSV", "File name;Description;\r\n SECRET0 ; Röd, flat;\r\n;;\r\n", "utf-8-sig"),
        ("d.txt", "image\tdescription\r\nC:\\pics\\secret0.png\tRöd, flat\r\n", "utf-8"),
        ("d.json", '{"secret0.png": "Röd, flat", "secret1.png": ""}', "utf-8-sig"),
        ("d.json", '[{"file": "./secret0.png", "description": "Röd, flat", "id": 7}]', "utf-8"),
    ],
)
def test_descriptions_read_the_same_however_they_were_saved(swatches, name, text, encoding):
    (path := swatches.parent / name).write_bytes(text.encode(encoding))
    (found,) = open_set(swatches).read_descriptions(path)
    assert (found.image, found.description) == ("secret0.png", "Röd, flat")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,description\nsecret99.png,Red", "row 2, names 'secret99.png', which is not in"),
        ("image,description\nsecret0.png,Red, flat", "more cells than there are headings"),
        ("image,description\ndogs/secret0,Dog\nhats/secret0,Hat", "the same file in 'dogs'"),
        ("image,text\nsecret0.png,Red", "headed 'description'"),
        (f"image,description\nsecret0.png,{'x' * 2001}", "2000"),
    ],
)
def test_bad_descriptions_name_their_fault(swatches, text, cause):
    (swatches / "descriptions.csv").write_text(text)
    with pytest.raises(BadInputError, match=cause):
        open_set(swatches).own_descriptions("given")


def test_a_folder_ignores_litter_and_refuses_twins(swatches):
    (swatches / "._secret0.png").write_bytes(b"\0\5\26\7")
    (swatches / "Thumbs.db").touch()
    assert len(open_set(swatches).contents()) == len(COLOURS)
    (swatches / "twin.PNG").write_bytes((swatches / "secret0.png").read_bytes())
    with pytest.raises(BadInputError, match=r"twin\.PNG is a copy of secret0\.png"):
        open_set(swatches).contents()


def test_a_name_finds_its_own_image_among_folders(swatches):
    (swatches / "sub").mkdir()
    for old, new in (("secret1", "secret0"), ("secret2", "alone")):
        (swatches / f"{old}.png").rename(swatches / f"sub/{new}.png")

    def found(name):
        (path := swatches.parent / "d.json").write_text(json.dumps({name: "Some"}))
        return open_set(swatches).read_descriptions(path)[0].image

    names = ("secret0.png", "D:\\set\\sub\\secret0.png", "alone")
    assert list(map(found, names)) == ["secret0.png", "sub/secret0.png", "sub/alone.png"]
    with pytest.raises(BadInputError, match="not in the set"):
        found("other/alone.png")


@pytest.mark.parametrize("name", ["grey.png", "grey.tif"])
def test_sixteen_bits_of_grey_keep_their_shades(swatches, name):
    Image.fromarray(np.array([[0, 128 * 257, 65535]], np.uint16)).save(swatches / name)
    assert np.asarray(open_set(swatches).alone(name))[0, :, 0].tolist() == [0, 128, 255]


def test_support_and_coverage_are_the_papers():
    whole = "A small, brown dog with floppy ears."
    supports = [attributes.support(e, whole) for e in ("Brown dog!", "flop", "long ears", "a b c")]
    assert supports == [1, 1, 1 / 2, 1 / 3]
    assert attributes.coverage(["brown dog", "long ears"], whole) == 3 / 7


def test_a_model_describes_each_picture_without_its_name(swatches, endpoint, tmp_path):
    endpoint.says(lambda body: f"={colours_of(parts(body, 'image_url')[0])[0]}\n swatch")
    words = ["game", "describe", swatches, "--model", "m", "--url", endpoint.url]
    command(*words, "--out", out := tmp_path / "m.csv")
    found = open_set(swatches).read_descriptions(out)
    assert [each.description for each in found] == [f"={each} swatch" for each in COLOURS]
    assert csv_rows(out)[0]["description"] == "'=red swatch"
    assert found[0].author == "written by the model m"
    assert not any("secret" in parts(each.body, "text")[0] for each in endpoint.requests)
    with pytest.raises(ConflictError, match="never overwritten"):
        command(*words, "--out", out)


def test_only_first_rounds_of_good_pairs_are_extracted(swatches, endpoint, tmp_path):
    results = {"good": "11110", "poor": "11100"}
    rows = [f"{p},secret{n},{p} {n},{e},1" for p in results for n, e in enumerate(results[p])]
    rows += [f"poor,secret{n},later,TRUE,2" for n in range(6)]
    (path := tmp_path / "d.csv").write_text("\n".join(["pair,image,dialogue,correct,round", *rows]))
    endpoint.says(lambda body: parts(body, "text")[0].splitlines()[-1].upper())
    flags = ["--model", "m", "--url", endpoint.url, "--out", out := tmp_path / "people.json"]
    command("game", "extract", swatches, path, *flags)
    found = [(e["image"], e["description"]) for e in json.loads(out.read_text())]
    assert found == [(f"secret{n}.png", f"GOOD {n}") for n in range(4)]


def test_splitting_checks_its_attributes(swatches, endpoint, tmp_path):
    def split(body):
        colour = parts(body, "text")[0].split()[-1].rstrip(".")
        if colour == "blue":
            return '{"attributes": ["blue"], "least_informative": "round"}'
        hint = "made of silk" if colour == "red" else "is"
        return json.dumps({"attributes": [colour, hint], "least_informative": hint})

    endpoint.says(split)
    flags = ["--model", "m", "--url", endpoint.url, "--out", out := tmp_path / "split.csv"]
    checks = answer("game", "split", swatches, *flags)
    expected = {"support_rate": 0.9, "mean_support": 0.9, "coverage": (1 / 3 + 4 * 2 / 3) / 5}
    assert checks == pytest.approx(expected)
    assert [each["least_informative"] for each in csv_rows(out)] == ["", "is", "", "is", "is", "is"]
