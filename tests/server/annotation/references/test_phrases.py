import json
import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deixis_server.annotation.references.phrases import find_phrases, looks_english, rules
from deixis_server.annotation.references.phrases.tokens import Unit
from deixis_server.annotation.speech.text_files import MAX_BYTES

MARKED = re.compile(r"\{([^{}|]+)\|([fpn]\+?)\}")
LETTERS = {"full": "f", "partitive": "p", "pronominal": "n"}
TUNING = [
    line
    for line in Path(__file__).with_name("tuning.txt").read_text(encoding="utf-8").splitlines()
    if not line.startswith("#")
]


def plain(line):
    return MARKED.sub(r"\1", line)


def expected(line):
    starts = {match: len(plain(line[: match.start()])) for match in MARKED.finditer(line)}
    return {(start, start + len(match[1])): match[2] for match, start in starts.items()}


def found(line, names=()):
    return {
        (phrase.start, phrase.end): LETTERS[phrase.category] + "+" * phrase.multiple
        for phrase in find_phrases(plain(line), names)
    }


def unpunctuated(line):
    return re.sub("[,.?!]", "", line.lower())


@pytest.mark.parametrize("written", [str, unpunctuated])
def test_the_tuning_set_stays_learnt(written):
    wanted, proposed = (
        {(line, *phrase) for line in map(written, TUNING) for phrase in spans(line).items()}
        for spans in (expected, found)
    )
    assert len(wanted & proposed) / len(wanted) >= 0.96
    assert len(wanted & proposed) / len(proposed) >= 0.94


@pytest.mark.parametrize(
    "line",
    [
        "the the uh {the big sofa|f}",
        "Look at the chair, no, {the stool|f}.",
        "the table, {the coffee table|f}",
        "it it {it|n}'s dusty",
        "i like {it|n} {it|n}'s soft",
        "{the, um, [laughter] floor lamp|f} and {the pla- plant|f}",
        "{The, you know, l-l-lamp|f}",
        "{It|n}\u2019s {my couch|f}",
        "{it|n}s soft and {its legs|p+} are short",
        "\U0001f600 {the cafe\u0301 table|f}",
        "{here|p} we have {a lamp|f} and {books|f+}",
        "{the lamp|f} on {the table|f} that I bought",
        "{the legs of the table|p+} and {the sofa's arm|p}",
        "{the kids' toys|f+}",
        "{one of the chairs|p} and {a pair of speakers|f+}",
        "{the boat|p} in {the painting|f}",
        "{that one|n}, {these two|n+} or {the yellowish one|p}",
        "{right over there|p} there is {a zafu|f}",
        "I think that {that|n} is {the vase|f} that broke",
        "{the tv stand|f} looks old and {the lamp|f} stands {there|p}",
        "{the chest of drawers|f} and {the wall mounted TV|f}",
        "{the dogbed|f} by {the sidetable|f}",
        "Is {that|n} real leather?",
        "{It|n}'s easy to clean.",
        "It is raining.",
        "it's nice to meet you",
        "It depends.",
        "That's a good idea.",
        "My parents came for the weekend and they had a lot of fun.",
        "We don't have a piano.",
        "",
    ],
)
def test_conventions(line):
    assert found(line) == expected(line)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("{the memory game|f}", "Memory game"),
        ("{the garden people|f+}", "GardenPeople"),
        ("open {the drawers|f+}", "Drawer"),
        ("{the tower of power|f}", "tower of power"),
    ],
)
def test_a_name_makes_a_whole_object(line, name):
    assert found(line) != expected(line)
    assert found(line, [name]) == expected(line)


def test_names_that_are_no_nouns_change_nothing():
    line = "put {it|n} on {the table|f} (you know)"
    assert found(line, ["", "it", "the", "(", "12", "on the"]) == expected(line)


WORDS = sorted({word for line in TUNING for word in plain(line).split()})


@settings(deadline=None)
@given(
    st.lists(st.sampled_from(WORDS) | st.sampled_from(["of", "the", "'s"]) | st.text(max_size=4)),
    st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=3),
)
def test_phrases_lie_in_order_within_any_text(words, names):
    text = " ".join(words)
    spans = [(phrase.start, phrase.end) for phrase in find_phrases(text, names)]
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    assert all(earlier <= later for earlier, later in pairwise(edges))
    assert all(text[start:end] == text[start:end].strip() != "" for start, end in spans)


@pytest.mark.parametrize("words", ["it is so ", "the big red ", "the leg of ", "uh that , "])
def test_work_grows_with_length_and_no_faster(words, monkeypatch):
    has, questions = Unit.has, []
    monkeypatch.setattr(Unit, "has", lambda *given: questions.append(1) or has(*given))

    def work(repeats):
        questions.clear()
        find_phrases("".join(f"{words}{words[:-1]}{n} " for n in range(repeats)))
        return len(questions)

    assert work(400) < 4.2 * work(100)


def test_rules_name_only_classes_that_exist():
    folder = Path(rules.__file__).parent
    lists = (folder / "words.toml").read_text(encoding="utf-8")
    code = "".join(path.read_text(encoding="utf-8") for path in folder.glob("*.py"))
    known = {*re.findall(r"(?m)^(\w+) =", lists), *re.findall(r'"@([\w-]+)"', code)}
    named = re.findall(r"@([\w-]+)", (folder / "rules.txt").read_text(encoding="utf-8"))
    assert set(named) - known == set()


def test_english_is_told_from_other_languages():
    assert [line for line in TUNING if not looks_english(plain(line))] == []
    assert not looks_english("Das ist die Lampe in der Ecke")
    assert not looks_english("これは新しいソファです。とても快適です。")


def find(path, *options, **variables):
    inherited = {name: value for name, value in os.environ.items() if "DEIXIS_" not in name}
    return subprocess.run(
        [sys.executable, "-m", "deixis_server.cli", "references", "find", path, *options],
        capture_output=True,
        encoding="utf-8",
        env=inherited | {"PYTHONUTF8": "1"} | variables,
        cwd=path.parent,
    )


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "talk.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def test_the_command_gives_a_list_for_each_line_however_it_was_saved(saved):
    text = "\ufeffLook at the sofas\r\n\r\n  \rhello\u2028\x0c\x85it\n\nIt is raining\n"
    done = find(saved(text), "--json")
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == [
        [{"start": 8, "end": 17, "category": "full", "multiple": True}],
        [],
        [],
        [{"start": 8, "end": 10, "category": "pronominal"}],
        [],
        [],
    ]


def test_an_empty_file_has_no_lines(saved):
    assert json.loads(find(saved(""), "--json").stdout) == []


def test_the_command_shows_each_phrase_under_its_line(saved):
    path = saved("\nPut those by the memory game ♥")
    done = find(path, "--name", "memory game", PYTHONIOENCODING="cp1252")
    assert [line.split() for line in done.stdout.splitlines()] == [
        ["2:", "Put", "those", "by", "the", "memory", "game", "♥"],
        ["pronominal,", "multiple", "those"],
        ["full", "the", "memory", "game"],
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param("the café table".encode("cp1252"), "not UTF-8", id="cp1252"),
        pytest.param("the table".encode("utf-16"), "not UTF-8", id="utf-16"),
        pytest.param("the table".encode("utf-16-le"), "not UTF-8", id="utf-16 with no mark"),
        pytest.param(b"\n" * (MAX_BYTES + 1), "over 5 MB", id="large"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_in_one_line(saved, content, cause):
    done = find(saved(content), "--json")
    assert (done.returncode, done.stdout) == (1, "")
    [message] = done.stderr.splitlines()
    assert cause in message


def test_a_missing_file_is_named(tmp_path):
    done = find(tmp_path / "absent.txt")
    assert done.returncode == 1
    assert "absent.txt: No such file" in done.stderr


def test_lines_in_another_language_are_pointed_out(saved):
    done = find(saved("the sofa\nTitta på den där soffan i hörnet\n"), "--json")
    assert [len(spans) for spans in json.loads(done.stdout)] == [1, 0]
    assert "only English" in done.stderr
    assert "line 2" in done.stderr


def test_another_language_in_the_settings_is_explained_once(saved):
    done = find(saved("den där soffan\nlampan\n"), "--json", DEIXIS_LANGUAGE="sv")
    assert json.loads(done.stdout) == [[], []]
    assert done.stderr.count("only English") == 1
