import json
import shlex
import sys
import textwrap

import pytest

from deixis.errors import BadInputError, ConflictError, NotFoundError, UnavailableError
from deixis_server.experiments.grounding.grounders.box_formats import first_box
from deixis_server.experiments.grounding.rewriting import noun_phrase
from tests.support.benchmarks import talk, write_benchmark, write_json
from tests.support.commands import answer, command, csv_rows, json_lines
from tests.support.endpoints import completion, failure, parts
from tests.support.processes import DEIXIS, until


@pytest.fixture
def benchmark(tmp_path):
    return talk(tmp_path / "benchmark")


@pytest.fixture
def words(benchmark, endpoint, tmp_path):
    flags = ["--backend", "endpoint", "--model", "seer", "--boxes", "pixels", "--parallel", 1]
    return ["eval", "run", benchmark, "--out", tmp_path / "run", "--url", endpoint.url, *flags]


def prompts(endpoint):
    return ["\n".join(parts(each.body, "text")) for each in endpoint.requests]


@pytest.mark.parametrize(
    ("convention", "text", "box"),
    [
        ("pixels", "It is at (100, 30), (300, 150).", (100, 30, 300, 150)),
        ("pixels", '{"x1": 100, "y1": 30, "x2": 300, "y2": 900}', (100, 30, 300, 300)),
        ("fractions", "[.25, 0.1, 0.75, 0.5] or [0, 0, 1, 1]", (100, 30, 300, 150)),
        ("thousandths", "The lamp [250, 100, 750, 500].", (100, 30, 300, 150)),
        ("thousandths-yx", '{"box_2d": [100, 250, 500, 750]}', (100, 30, 300, 150)),
        # The picture lies in the middle of a square of 400, and so 50 from its top.
        ("padded-fractions", "[0.25,0.20,0.75,0.50]", (100, 30, 300, 150)),
        # The model saw 392 by 308.
        ("qwen2.5", '```json\n[{"bbox_2d": [98, 77, 294, 154]}]```', (100, 75, 300, 150)),
        ("pixels", "There are 2 lamps, 3 rugs, 4 chairs, 5 cups.", None),
    ],
)
def test_each_convention_gives_pixels_of_the_benchmarks_picture(convention, text, box):
    assert first_box(text, convention, (400, 300)) == box


def test_end_to_end_asks_with_and_without_context_and_keeps_everything(words, endpoint, tmp_path):
    endpoint.says(lambda body: "[100, 50, 200, 150]" if "Said before" not in str(body) else "No.")
    found = answer(*words)
    assert [found[c]["overall"]["match_30"] for c in found] == pytest.approx([2 / 3, 1 / 3])
    without, with_context = prompts(endpoint)[-2:]
    assert "With a bit of luck **it** works" in without
    assert "lamp" not in without
    assert "I got the lamp last year\nAnd the shade is <b>silk</b>" in with_context
    assert "Lighting" not in with_context
    # The first utterance has no history, so both its conditions are one request.
    assert len(endpoint.requests) == 5
    last = json_lines(tmp_path / "run/trials.jsonl")[-1]["calls"][0]
    assert (last["prompt"], last["reply"]["text"]) == (with_context, "No.")
    assert len(list(tmp_path.glob("run/replies/pictures/*.png"))) == 3
    assert answer("eval", "score", words[2], tmp_path / "run/predictions.json") == found


def test_qwen_is_sent_a_picture_that_it_does_not_resize(benchmark, endpoint, tmp_path):
    endpoint.says('{"bbox_2d": [98, 77, 294, 154]}')
    flags = ["--backend", "qwen2.5-vl", "--out", tmp_path / "run"]
    command("eval", "run", benchmark, *flags, DEIXIS_LLM_URL=endpoint.url)
    assert parts(endpoint.requests[0].body, "image_url")[0].size == (392, 308)
    assert json_lines(tmp_path / "run/trials.jsonl")[0]["box"] == [100, 75, 300, 150]


def test_a_killed_run_resumes_and_asks_for_nothing_twice(words, endpoint, processes, tmp_path):
    endpoint.says("[1, 2, 3, 4]", "[1, 2, 3, 4]", completion("Never read", held=True), "[5,6,7,8]")
    process = processes.start(DEIXIS, *words)
    until(lambda: len(endpoint.requests) == 3)
    with pytest.raises(ConflictError, match="Another command"):
        command(*words)
    process.kill()
    process.wait()
    with (tmp_path / "run/trials.jsonl").open("a") as journal:
        journal.write('{"key": "1", "cond')
    with pytest.raises(ConflictError, match="3 of 6 trials to go"):
        command("eval", "report", words[2], tmp_path / "run", "--out", tmp_path / "report")
    command(*words)
    command(*words)
    asked = prompts(endpoint)
    assert (len(asked), len(set(asked)), asked[3]) == (6, 5, asked[2])
    assert len(json_lines(tmp_path / "run/trials.jsonl")) == 6


def test_an_outage_is_no_miss_and_a_refused_prompt_is(words, endpoint, tmp_path):
    endpoint.says("[1, 2, 3, 4]", failure(401))
    with pytest.raises(UnavailableError, match="--key-variable"):
        command(*words)
    assert len(json_lines(tmp_path / "run/trials.jsonl")) == 2
    endpoint.says(failure(400, "Over the context length"))
    assert "refused the prompt" in command(*words).stderr
    with pytest.raises(ConflictError, match='model was "seer"'):
        command(*words, "--model", "other")


def test_nothing_is_asked_while_a_picture_is_missing(words, endpoint, benchmark):
    (benchmark.parent / "images/2_color.png").unlink()
    with pytest.raises(NotFoundError, match=r"2_color\.png"):
        command(*words)
    assert not endpoint.requests


def test_the_workers_key_goes_only_to_the_workers_endpoint(words, endpoint, tmp_path):
    endpoint.says("No.")
    command(*words, "--limit", 1, DEIXIS_LLM_KEY="private", DEIXIS_LLM_URL="http://127.0.0.1:9")
    assert "authorization" not in endpoint.requests[-1].headers
    command(*words, "--out", tmp_path / "second", "--key-variable", "OWN", OWN="private")
    assert endpoint.requests[-1].headers["authorization"] == "Bearer private"
    assert not any(b"private" in each.read_bytes() for each in tmp_path.rglob("*.json*"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--backend", "dino"], "Choose grounding-dino"),
        (["--backend", "endpoint", "--model", "m"], "--boxes"),
        (["--backend", "qwen2.5-vl"], "needs an endpoint"),
        (["--backend", "ferret"], "needs --command"),
        (["--backend", "kosmos-2", "--oracle"], "takes no --oracle"),
        (["--backend", "gaze"], "--detector MODEL or --oracle"),
        (["--backend", "gaze", "--detector", "any"], "have no gaze"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_it_begins(benchmark, tmp_path, flags, cause):
    with pytest.raises(BadInputError, match=cause):
        command("eval", "run", benchmark, "--out", tmp_path / "run", *flags)
    assert not (tmp_path / "run").exists()


def adapter(tmp_path, body):
    script = (
        f"import json, sys\nprint('Loading')\nfor line in sys.stdin:\n{textwrap.indent(body, ' ')}"
    )
    (path := tmp_path / "my adapter.py").write_text(script)
    return shlex.join([sys.executable, str(path)])


@pytest.mark.parametrize(
    ("backend", "reply"),
    [("ferret", "a lamp [250, 167, 500, 500]."), ("groundinggpt", "[0.25,0.25,0.50,0.50]")],
)
def test_a_command_is_asked_by_lines_of_json(tmp_path, backend, reply):
    phrase = '"; $(touch made) é'
    path = write_benchmark(tmp_path / "b", ((100, 50, 200, 150), {"phrase": phrase}))
    body = f"""asked = json.loads(line)
assert open(asked["image"], "rb").read(4)[1:] == b"PNG" and asked["phrase"] == {phrase!a}
print(json.dumps({{"reply": {reply!r}}}))"""
    flags = ["--backend", backend, "--command", adapter(tmp_path, body), "--out", tmp_path / "run"]
    assert answer("eval", "run", path, *flags)["context"]["overall"]["mean_iou"] > 0.99
    assert (tmp_path / "run/command.log").read_text() == "Loading\n"


@pytest.mark.parametrize(
    ("body", "timeout_s", "cause"),
    [("sys.exit('Out of memory')", 60, "ended without a reply"), ("pass", 0.2, "no reply in")],
)
def test_a_command_that_dies_or_hangs_stops_the_run(benchmark, tmp_path, body, timeout_s, cause):
    flags = ["--backend", "ferret", "--command", adapter(tmp_path, body), "--timeout", timeout_s]
    with pytest.raises(UnavailableError, match=cause):
        command("eval", "run", benchmark, "--out", tmp_path / "run", *flags)
    assert not (tmp_path / "run/trials.jsonl").exists()


@pytest.mark.parametrize(
    "reply",
    [
        '"the tall floor lamp"',
        "Rewrite: **the tall floor lamp**.",
        "Here it is:\nthe tall floor lamp",
    ],
)
def test_a_rewrite_is_read_without_its_wrapping(reply):
    assert noun_phrase(reply) == "the tall floor lamp"


@pytest.fixture
def rewritten(words, endpoint, tmp_path):
    """The first rewrite is good at once, the second after a complaint, and the third never."""
    box = "[100, 50, 200, 150]"
    second = ["shade", "the shade of the lamp", "[0, 0, 1, 1]"]
    endpoint.says("=the tall lamp", box, *second, "Sorry, I cannot.", "I am unable to.", box)
    assert "not rewritten" in command(*words, "--rewriter", "writer").stderr
    return tmp_path / "run"


def test_two_stages_give_the_writer_no_picture_and_the_grounder_no_talk(rewritten, endpoint):
    trials = json_lines(rewritten / "trials.jsonl")
    assert [each["rewrite"] for each in trials] == ["=the tall lamp", "the shade of the lamp", "it"]
    assert [len(each["calls"]) for each in trials] == [2, 3, 3]
    for request, prompt in zip(endpoint.requests, prompts(endpoint), strict=True):
        is_writer = request.body["model"] == "writer"
        assert bool(parts(request.body, "image_url")) != is_writer
        assert ("last year" in prompt) == is_writer
        assert "floor lamp" not in prompt.lower()


def test_a_model_grades_and_grounding_is_reported_by_grade(rewritten, benchmark, endpoint):
    def grade(mark, wrong=False):
        flags = {"wrong_object": wrong, "missing_part": False, "lost_qualifier": False}
        return json.dumps({"grade": mark} | flags)

    endpoint.says(grade("Good"), grade("bad", True), "No idea")
    flags = ["--grader", "judge", "--url", endpoint.url, "--parallel", 1]
    found = answer("eval", "grade", benchmark, rewritten, *flags)["context"]
    assert "true object: floor lamp" in prompts(endpoint)[-1].lower()
    assert (found["by"], found["ungraded"], found["kept_referent"]) == (
        "model-labelled by judge",
        1,
        0.5,
    )
    by_grade = {mark: (own["n"], own["match_50"]) for mark, own in found["by_grade"].items()}
    assert by_grade == {"good": (1, 1), "borderline": (0, None), "bad": (1, 0)}
    kept = (rewritten / "grades.json").read_bytes()
    with pytest.raises(UnavailableError, match="no usable grade"):
        command("eval", "grade", benchmark, rewritten, "--grader", "dunce", "--url", endpoint.url)
    assert (rewritten / "grades.json").read_bytes() == kept


def test_slips_that_would_pass_for_a_poor_model_are_named(words, benchmark, endpoint, tmp_path):
    endpoint.says("[0.25, 0.1, 0.5, 0.5]")
    assert "Check --boxes" in command(*words).stderr
    boxes = write_json(tmp_path / "p.json", {"context": {}, "no-context": {}})
    with pytest.raises(BadInputError, match="the key 'no-context'"):
        command("eval", "score", benchmark, boxes)


def test_grades_come_from_a_sheet_as_a_spreadsheet_saves_it(rewritten, benchmark):
    command("eval", "grade", benchmark, rewritten)
    rows = csv_rows(sheet := rewritten / "grading-sheet.csv")
    assert rows[0]["rewrite"] == "'=the tall lamp"
    lines = ["Key;Condition;Rewrite;Grade;wrong_object;missing_part;lost_qualifier;"]
    lines += ["0;context;=the tall lamp; Good ;;;;", ";;;;;;;", "2;context;it;bad;X;FALSE;0;"]
    sheet.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    found = answer("eval", "grade", benchmark, rewritten, "--sheet", sheet)["context"]
    assert (found["graded"], found["wrong_object"], found["missing_part"]) == (2, 1, 0)
    with pytest.raises(BadInputError, match="Move it away"):
        command("eval", "grade", benchmark, rewritten, "--grader", "local:any")
    sheet.write_text("\n".join(lines).replace("bad", "poor"))
    with pytest.raises(BadInputError, match="row 4"):
        command("eval", "grade", benchmark, rewritten, "--sheet", sheet)


def test_the_report_stands_alone_and_keeps_text_as_text(rewritten, benchmark, tmp_path, page):
    own = write_json(tmp_path / "mine.json", {"0": [100, 50, 200, 150], "2": [10, 10, 90, 90]})
    command("eval", "report", benchmark, rewritten, own, "--out", out := tmp_path / "report")
    page.set_content((out / "report.html").read_text())
    published = page.locator("tr.published").all_inner_texts()
    assert len(published) == 13
    assert all("published, on other data" in each for each in published)
    assert any("GroundingDINO" in each and "61.1" in each for each in published)
    assert page.locator("figure").count() == 4
    assert page.locator("figure", has_text="And the shade is <b>silk</b>").count() == 3
    assert page.evaluate("[...document.images].every((each) => each.naturalWidth)")
    scores = {(e["method"], e["subset"]): e["match_50"] for e in csv_rows(out / "scores.csv")}
    assert float(scores["mine", "overall"]) == pytest.approx(1 / 3)
    assert scores["seer, rewritten by writer", "full"] == "1.0"
    assert csv_rows(out / "references.csv")[0]["rewrite"] == "'=the tall lamp"
    other = write_benchmark(tmp_path / "other", ((1, 1, 9, 9), {}))
    with pytest.raises(BadInputError, match="made of other references"):
        command("eval", "report", other, rewritten, "--out", out)
