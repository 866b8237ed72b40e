"""`deixis eval`: the MM-Conv benchmark, on a folder."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import TypeAdapter

from deixis_agents.cli.options import Json
from deixis_server.cli import click_study
from deixis_server.cli.benchmark_options import (
    CONDITIONS,
    BenchmarkPath,
    Context,
    Images,
    Limit,
    Pronominals,
    Seed,
    Speaker,
    Split,
    reading,
)
from deixis_server.cli.connection import showing
from deixis_server.cli.model_options import KeyVariable, Parallel, Timeout, Url
from deixis_server.cli.session_tables import show_table

if TYPE_CHECKING:
    from deixis_server.experiments.grounding.scoring import Figures

app = typer.Typer(help="Score models and people on a release. Needs no hub.", no_args_is_help=True)
app.add_typer(click_study.app, name="study")

Device = Annotated[
    str | None, typer.Option(help="Such as cpu or cuda:1. By default a GPU, if any.")
]


@app.command()
def score(
    benchmark: BenchmarkPath,
    predictions: Annotated[
        Path, typer.Argument(help='JSON such as {"0": [x1, y1, x2, y2]}, in pixels.')
    ],
    images: Images = None,
    split: Split = None,
    speaker: Speaker = None,
    pronominals: Pronominals = None,
    limit: Limit = None,
    seed: Seed = 0,
    by_recording: Annotated[
        bool, typer.Option("--by-recording", help="Resample whole recordings for the intervals.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Score predicted boxes as MM-Conv's evaluator does."""
    from deixis_server.experiments.grounding import scoring
    from deixis_server.experiments.grounding.benchmark import ReferenceFilter, describe_left_out
    from deixis_server.experiments.grounding.predictions import doubts, read_predictions

    selection = ReferenceFilter(
        split=split, speaker=speaker, pronominals=pronominals, limit=limit, seed=seed
    )
    with reading(benchmark, images) as source:
        given, chosen = read_predictions(predictions), source.select(selection)
    notes = [describe_left_out(chosen.left_out)]
    notes += [doubt for boxes in given.values() for doubt in doubts(chosen, boxes)]
    if by_recording and len({each.recording for each in chosen.items}) == 1:
        notes.append("There is only one recording, so --by-recording gives no intervals.")
    for note in filter(None, dict.fromkeys(notes)):
        typer.echo(note, err=True)
    scores = {name: scoring.score(chosen.items, own, by_recording) for name, own in given.items()}
    _show_scores(scores, as_json)


@app.command()
def schema() -> None:
    """Print the JSON Schema of a file of predictions."""
    from deixis_server.experiments.grounding import predictions

    typer.echo(json.dumps(predictions.schema(), indent=1))


@app.command()
def run(
    benchmark: BenchmarkPath,
    out: Annotated[Path, typer.Option(help="The run's folder. The same command resumes it.")],
    backend: Annotated[
        str,
        typer.Option(
            help="grounding-dino, florence-2, kosmos-2, qwen2.5-vl, endpoint, ferret, groundinggpt "
            "or command; or a baseline: gaze, pointing, words, or several joined by +."
        ),
    ],
    model: Annotated[
        str, typer.Option(help="The model's id or folder, or its name at the endpoint.")
    ] = "",
    url: Url = None,
    key_variable: KeyVariable = None,
    command: Annotated[str, typer.Option(help="The command that starts the adapter.")] = "",
    boxes: Annotated[
        str | None,
        typer.Option(
            help="How the model writes a box: pixels, fractions, padded-fractions, thousandths, "
            "thousandths-yx or qwen2.5."
        ),
    ] = None,
    detector: Annotated[
        str, typer.Option(help="A baseline chooses among this model's boxes.")
    ] = "",
    oracle: Annotated[
        bool, typer.Option("--oracle", help="A baseline chooses among the scene's objects.")
    ] = False,
    rewriter: Annotated[
        str, typer.Option(help="Rewrite first: a model at the endpoint, or local:MODEL.")
    ] = "",
    rewriter_url: Annotated[
        str | None, typer.Option(help="The rewriter's endpoint, if it has its own.")
    ] = None,
    rewriter_key_variable: KeyVariable = None,
    context: Annotated[
        Context | None, typer.Option(help="By default `both`, or `with` if there is a rewriter.")
    ] = None,
    max_tokens: Annotated[
        int, typer.Option(min=1, help="The limit for an endpoint's reply with a box.")
    ] = 256,
    images: Images = None,
    split: Split = None,
    speaker: Speaker = None,
    pronominals: Pronominals = None,
    limit: Limit = None,
    seed: Seed = 0,
    cache: Annotated[Path | None, typer.Option(help="A folder of replies that runs share.")] = None,
    parallel: Parallel = 4,
    device: Device = None,
    timeout: Timeout = 120,
    as_json: Json = False,
) -> None:
    """Run a model or a baseline on every reference, and score it."""
    from deixis_server.experiments.grounding import runs
    from deixis_server.experiments.grounding.backends import Method, ModelAccess
    from deixis_server.experiments.grounding.benchmark import ReferenceFilter
    from deixis_server.experiments.grounding.predictions import doubts
    from deixis_server.experiments.user_files import checked

    asked = {"backend": backend.strip().lower(), "model": model, "boxes": boxes, "command": command}
    chosen = {
        "detector": detector,
        "oracle": oracle,
        "rewriter": rewriter,
        "max_tokens": max_tokens,
    }
    method = checked(TypeAdapter(Method), asked | chosen, "That option").completed()
    endpoints = url, key_variable, rewriter_url, rewriter_key_variable
    means = ModelAccess(cache or out / "replies", *endpoints, device, timeout)
    selection = ReferenceFilter(
        split=split, speaker=speaker, pronominals=pronominals, limit=limit, seed=seed
    )
    with reading(benchmark, images) as source:
        references = source.select(selection)
    conditions = CONDITIONS[context or ("with" if rewriter else "both")]
    with showing(method.title) as progress:
        done = runs.run(references, method, conditions, out, means, parallel, progress)
    notes = Counter(n for own in done.trials.values() for each in own.values() for n in each.notes)
    for note, count in notes.most_common(5):
        typer.echo(f"Trials {note}: {count}.", err=True)
    found = (doubt for each in done.trials for doubt in doubts(references, done.predictions(each)))
    for doubt in dict.fromkeys(found):
        typer.echo(f"{doubt} Check --boxes.", err=True)
    _show_scores(done.scores, as_json)


@app.command()
def grade(
    benchmark: BenchmarkPath,
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="A run made with --rewriter.")],
    grader: Annotated[str, typer.Option(help="A model at the endpoint, or local:MODEL.")] = "",
    sheet: Annotated[Path | None, typer.Option(help="The sheet, once it is filled in.")] = None,
    url: Url = None,
    key_variable: KeyVariable = None,
    images: Images = None,
    parallel: Parallel = 4,
    device: Device = None,
    timeout: Timeout = 120,
    as_json: Json = False,
) -> None:
    """Grade a run's rewrites. With neither --grader nor --sheet, write a sheet to fill in."""
    from deixis_server.experiments.grounding import grading, runs
    from deixis_server.experiments.grounding.backends import ModelAccess
    from deixis_server.experiments.reports import percent

    if grader and sheet:
        raise typer.BadParameter("give --grader or --sheet, not both")
    with reading(benchmark, images) as source:
        done = runs.open_run(folder, source)
    if sheet:
        grades = grading.from_sheet(done, sheet)
    elif grader:
        means = ModelAccess(folder / "replies", url, key_variable, device=device, timeout_s=timeout)
        with showing("Grading") as progress:
            grades = grading.by_model(done, means.text_model(grader), grader, parallel, progress)
    else:
        path = grading.write_sheet(done)
        told = f"Fill in {path}, then give it with --sheet."
        typer.echo(json.dumps({"sheet": str(path)}) if as_json else told)
        return
    found = {condition: grading.summary(done, grades, condition) for condition in done.trials}
    if as_json:
        typer.echo(json.dumps(found))
        return
    for condition, own in found.items():
        typer.echo(
            f"{condition}: {own['graded']} grades {grades.credit}, {own['ungraded']} ungraded. "
            f"Kept the referent, %: {percent(own['kept_referent']).text}"
        )
        lines = [(mark, *_figures(figures)) for mark, figures in own["by_grade"].items()]
        show_table(("Grade", *_HEADINGS), lines)


@app.command()
def report(
    benchmark: BenchmarkPath,
    results: Annotated[list[Path], typer.Argument(help="Runs, studies and files of predictions.")],
    out: Annotated[Path, typer.Option(help="The folder for the page and the CSV files.")],
    failures: Annotated[
        int, typer.Option(min=0, max=500, help="Failures to show for each method.")
    ] = 9,
    images: Images = None,
    split: Split = None,
    speaker: Speaker = None,
    pronominals: Pronominals = None,
    limit: Limit = None,
    seed: Seed = 0,
) -> None:
    """Write the paper's tables, plots and failures as one HTML page, and as CSV.

    Runs and studies keep their own references. The options that select apply to files.
    """
    from deixis_server.experiments.grounding.benchmark import ReferenceFilter
    from deixis_server.experiments.grounding.report import make_report

    selection = ReferenceFilter(
        split=split, speaker=speaker, pronominals=pronominals, limit=limit, seed=seed
    )
    with reading(benchmark, images) as source:
        source.select(ReferenceFilter())
    with showing("Drawing") as progress:
        typer.echo(make_report(source, results, selection, failures, progress).write(out))


_HEADINGS = ("n", "% at 0.3", "% at 0.5", "Mean IoU", "Of matches at 0.3", "at 0.5", "No box")


def _figures(own: "Figures") -> list[object]:
    from deixis_server.experiments.reports import number, percent

    shares = (percent(own[name], own["intervals"][name]) for name in ("match_30", "match_50"))
    means = (number(own[name], 3) for name in ("mean_iou", "matched_iou_30", "matched_iou_50"))
    return [own["n"], *map(str, shares), *means, own["no_box"]]


def _show_scores(scores: Mapping[Any, Mapping[str, "Figures"]], as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(scores.get(None, scores)))
        return
    lines = [
        (f"{group}, {condition}" if condition else group, *_figures(own))
        for condition, groups in scores.items()
        for group, own in groups.items()
    ]
    show_table(("Subset", *_HEADINGS), lines)
