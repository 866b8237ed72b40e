"""The benchmark from end to end: from the demo's recording to a report."""

import io
import zipfile

import pytest

from deixis_server.storage import reference_jobs
from tests.support import demo_take, studies
from tests.support.commands import answer, command, csv_rows, json_lines
from tests.support.endpoints import SMALL_MODEL, SMALL_VISION_MODEL, serve_transformers


@pytest.fixture
def release(sqlite, tmp_path):
    bench = demo_take.demo_bench(sqlite, 20)
    people = [{"pseudonym": role, "role": role} for role in ("main", "interlocutor")]
    session = bench.start("Tour", participants=people)
    bench.run(19, steps_per_commit=10)
    demo_take.transcribe(bench.finish(session))
    labels = studies.Labels(sqlite)
    for each in people:
        labels.consent(each["pseudonym"])
    with sqlite.write() as tx:
        reference_jobs.mark(tx, session)
    labels.work()
    files = studies.freeze(labels, tmp_path / "v1", unverified=True, size="320x240")
    zipfile.ZipFile(io.BytesIO(files.zipped)).extractall(tmp_path / "release")
    return tmp_path / "release"


@pytest.fixture
def run(release, tmp_path):
    def run_into(name, *flags):
        return answer("eval", "run", release, "--out", tmp_path / name, *flags)["context"]

    return run_into


def report_on(release, *names):
    """The page, once each of these runs is seen to be a method in the scores."""
    runs, out = [release.with_name(name) for name in names], release.with_name("report")
    command("eval", "report", release, *runs, "--out", out)
    assert len({each["method"] for each in csv_rows(out / "scores.csv")}) == len(names)
    return (out / "report.html").read_text()


@pytest.mark.long
@pytest.mark.model
@pytest.mark.timeout(600)
def test_a_demo_session_goes_from_recording_to_report(release, run):
    oracle = run("oracle", "--backend", "words+gaze+pointing", "--oracle")
    assert (oracle["full"]["n"], oracle["full"]["match_50"]) == (2, 1)
    run("t5", "--backend", "words", "--oracle", "--rewriter", "local:google/flan-t5-small")
    page = report_on(release, "oracle", "t5")
    assert all(each in page for each in ("(oracle)", "are proposals"))


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_a_served_vision_model_is_run_and_reported(release, run, processes, tmp_path):
    """The weights are real, and too small to do well."""
    served = ["--url", serve_transformers(processes), "--timeout", 900, "--parallel", 1]
    seer = ["--backend", "endpoint", "--model", SMALL_VISION_MODEL, "--boxes", "fractions"]
    run(
        "smol",
        *served,
        *seer,
        "--rewriter",
        f"local:{SMALL_MODEL}",
        "--limit",
        1,
        "--max-tokens",
        24,
    )
    (trial,) = json_lines(tmp_path / "smol/trials.jsonl")
    assert (trial["calls"][0]["stage"], trial["calls"][-1]["stage"]) == ("rewriting", "grounding")
    assert all(each["reply"]["reply_tokens"] for each in trial["calls"])
    assert "painting" in trial["calls"][0]["prompt"]
    assert trial["calls"][-1]["reply"]["prompt_tokens"] > 200  # Most are the picture's.
    assert SMALL_VISION_MODEL in report_on(release, "smol")
