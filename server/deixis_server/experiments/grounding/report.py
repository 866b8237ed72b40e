"""Builds the benchmark's report: the paper's tables, with our results above the published ones."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from deixis.errors import BadInputError
from deixis_server.experiments.click_study import study
from deixis_server.experiments.click_study.report import add_studies
from deixis_server.experiments.grounding import gallery, grading, published, runs, scoring
from deixis_server.experiments.grounding.benchmark import (
    SUBSETS,
    Benchmark,
    BenchmarkSource,
    ReferenceFilter,
    describe_left_out,
)
from deixis_server.experiments.grounding.predictions import Predictions, doubts, read_predictions
from deixis_server.experiments.grounding.questions import CONDITION_NAMES, Condition
from deixis_server.experiments.parallel import Progress
from deixis_server.experiments.reports import (
    Block,
    Gallery,
    Report,
    ReportCell,
    ReportTable,
    Row,
    bars,
    flat,
    number,
    percent,
)

_END_TO_END, _TWO_STAGES, _BASELINES = "End to end", "Two stages", "Gaze, pointing and words"
_INTRODUCTIONS = {
    _END_TO_END: "Percent of references whose box matches at an IoU above 0.5 and above 0.3, with "
    "95% bootstrap intervals. Grey rows are from the MM-Conv paper. They were measured on its "
    "authors' recordings with other prompts, so compare them only roughly.",
    _TWO_STAGES: "A text-only model rewrote each phrase, and the named model found the rewrite.",
    _BASELINES: "Baselines that choose among boxes. An oracle is given the true box and name of "
    "every object in view, so it cannot be compared with a model that must find them.",
}


@dataclass
class _Result:
    """One method under one condition."""

    name: str
    path: Path
    condition: Condition | None
    benchmark: Benchmark
    predictions: Predictions
    run: runs.BenchmarkRun | None = None
    trials: Mapping[str, runs.Trial] = field(default_factory=dict)

    @cached_property
    def scores(self) -> dict[str, scoring.Figures]:
        return scoring.score(self.benchmark.items, self.predictions)

    @property
    def title(self) -> str:
        return f"{self.name}, {CONDITION_NAMES[self.condition]}"

    @property
    def section(self) -> str:
        if self.run and self.run.plan.method.cues:
            return _BASELINES
        return _TWO_STAGES if self.run and self.run.plan.method.rewriter else _END_TO_END

    @property
    def naming(self) -> list[str | ReportCell]:
        return [self.name, CONDITION_NAMES[self.condition]]

    @property
    def record(self) -> dict[str, str | None]:
        return {"method": self.name, "section": self.section, "condition": self.condition}


def make_report(
    source: BenchmarkSource,
    paths: Sequence[Path],
    selection: ReferenceFilter,
    failures: int,
    progress: Progress,
) -> Report:
    """Build the report. `selection` is for prediction files; runs and studies have their own."""
    paths = list(dict.fromkeys(paths))
    studies = [study.open_study(path, source) for path in paths if (path / study.PLAN).exists()]
    others = [path for path in paths if not (path / study.PLAN).exists()]
    results = [each for path in others for each in _results(path, source, selection)]
    twice = Counter(each.title for each in results)
    for each in [each for each in results if twice[each.title] > 1]:
        each.name += f" ({each.path.parent.name}/{each.path.name})"
    report = Report(f"MM-Conv benchmark on {source.name}")
    report.sections["References"] = list(_references(source, results))
    for section, introduction in _INTRODUCTIONS.items():
        if own := [each for each in results if each.section == section]:
            report.sections[section] = [introduction, *_matches(section, own)]
    _add_grades(report, results)
    add_studies(report, studies, failures)
    if results and failures:
        report.sections["Failures"] = [f"A sample of the misses at IoU 0.5. {gallery.LEGEND}"]
        for done, each in enumerate(results):
            progress(done / len(results), each.title)
            report.sections["Failures"].append(_failures(each, failures))
    report.sheets["scores"] = [
        each.record | {"subset": group, **flat(figures)}
        for each in results
        for group, figures in each.scores.items()
    ]
    report.sheets["references"] = [row for each in results for row in _by_reference(each)]
    report.sheets["published"] = list(published.records())
    return report


def _results(path: Path, source: BenchmarkSource, selection: ReferenceFilter) -> Iterator[_Result]:
    if path.is_dir():
        if not (path / runs.PLAN).exists():
            raise BadInputError(f"{path} is not a run or a study. Name a folder given as --out.")
        run = runs.open_run(path, source)
        method = run.plan.method
        name = method.title + (f", rewritten by {method.rewriter}" if method.rewriter else "")
        for condition, trials in run.trials.items():
            boxes = run.predictions(condition)
            yield _Result(name, path, condition, run.benchmark, boxes, run, trials)
    else:
        for named, boxes in read_predictions(path).items():
            yield _Result(path.stem, path, named, source.select(selection), boxes)


def _references(source: BenchmarkSource, results: Sequence[_Result]) -> Iterator[Block]:
    whole = source.select(ReferenceFilter())
    yield (
        f"The benchmark takes the {len(whole.items)} single, visible references. "
        f"{describe_left_out(whole.left_out)} Overall also counts partitives that name a place or "
        "nothing concrete, which are in no subset."
    )
    if unverified := sum(not each.verified for each in whole.items):
        yield f"No annotator has verified {unverified} of them, so their true boxes are proposals."
    if unfit := sum(each.unfit for each in whole.items):
        yield f"The release marks {unfit} of them as not fit: their pictures or rays may be wrong."
    rows = [
        Row(
            [
                *each.naming,
                *(str(each.scores[group]["n"]) for group in scoring.GROUPS),
                str(each.scores["overall"]["no_box"]),
            ]
        )
        for each in results
    ]
    if rows:
        yield ReportTable(["Method", "Context", *scoring.GROUPS, "Gave no box"], rows, naming=2)
    for each in results:
        yield from (f"{each.title}: {doubt}" for doubt in doubts(each.benchmark, each.predictions))


def _matches(section: str, results: Sequence[_Result]) -> Iterator[Block]:
    def share(
        each: _Result, group: str, name: str
    ) -> tuple[float | None, tuple[float, float] | None]:
        return each.scores[group][name], each.scores[group]["intervals"][name]

    columns = [(group, name) for group in (*SUBSETS, "overall") for name in ("50", "30")]
    rows = [
        Row([*each.naming, *(percent(*share(each, g, f"match_{name}")) for g, name in columns)])
        for each in results
    ]
    for (model, condition), own in published.matches(section == _TWO_STAGES).items():
        if section != _BASELINES:
            cells = [number(own.get(column), 1) for column in columns]
            rows.append(Row([model, CONDITION_NAMES[condition], *cells], published=True))
    headings = [f"{group} 0.{name[0]}" for group, name in columns]
    yield ReportTable(["Method", "Context", *headings], rows, naming=2)
    panels = {
        str(group): {each.title: share(each, group, "match_50") for each in results}
        for group in SUBSETS
    }
    yield bars(f"{section}: matched at IoU 0.5, %", panels)
    yield "Mean IoU, and below it the mean IoU of the matches at 0.5 and at 0.3."
    yield ReportTable(
        ["Method", "Context", *scoring.GROUPS],
        [Row([*each.naming, *map(_mean_ious, each.scores.values())]) for each in results],
        naming=2,
    )


def _mean_ious(figures: scoring.Figures) -> ReportCell:
    matched = " / ".join(number(figures[f"matched_iou_{name}"], 3) for name in ("50", "30"))
    return ReportCell(number(figures["mean_iou"], 3), matched)


def _add_grades(report: Report, results: Sequence[_Result]) -> None:
    rows, records = [], []
    for each in results:
        if not (each.run and each.condition and (grades := grading.read_grades(each.run))):
            continue
        found = grading.summary(each.run, grades, each.condition)
        by_grade = found.pop("by_grade")
        cells = [
            ReportCell(percent(own["match_50"]).text, f"of {own['n']}") for own in by_grade.values()
        ]
        counts = [str(found[name]) for name in (*grading.FLAGS, "ungraded")]
        kept = percent(found["kept_referent"])
        rows.append(Row([ReportCell(each.title, f"Grades {grades.credit}"), *cells, kept, *counts]))
        records += [each.record | found | {"grade": g, **flat(own)} for g, own in by_grade.items()]
    if rows:
        figures = (*published.BY_GRADE, published.KEPT_REFERENT, None, None, None, None)
        rows.append(Row(["MM-Conv", *(number(each, 1) for each in figures)], published=True))
        columns = ["good", "borderline", "bad", "Kept the referent"]
        columns += ["Wrong object", "Missing part", "Lost qualifier", "Ungraded"]
        report.sections["Rewrites"] = [
            "Percent matched at IoU 0.5 by the rewrite's grade, the percent of rewrites that kept "
            "the referent, and counts of each flag.",
            ReportTable(["Method", *columns], rows),
        ]
        report.sheets["grades"] = records


def _failures(result: _Result, count: int) -> Gallery:
    ious = {each.key: scoring.overlap(each, result.predictions) for each in result.benchmark.items}
    missed = [each for each in result.benchmark.items if ious[each.key] <= scoring.THRESHOLDS["50"]]
    cards = []
    for item in gallery.sample(missed, count):
        box, trial = result.predictions.get(item.key), result.trials.get(item.key)
        facts = [("IoU", number(ious[item.key]) if box else "No box was given")]
        if trial:
            reply = "" if box or not trial.calls else trial.calls[-1].reply.text
            facts += [
                ("Rewrite", trial.rewrite or ""),
                ("Reply", reply),
                ("Note", "; ".join(trial.notes)),
            ]
        cards.append(gallery.card(item, result.condition, facts, box))
    return Gallery(f"{result.title}: {len(cards)} of {len(missed)} misses", cards)


def _by_reference(result: _Result) -> Iterator[dict[str, object]]:
    for item in result.benchmark.items:
        trial = result.trials.get(item.key)
        yield {
            **result.record,
            "key": item.key,
            "recording": item.recording,
            "subset": item.subset,
            "phrase": item.question.phrase,
            "rewrite": trial and trial.rewrite,
            "iou": scoring.overlap(item, result.predictions),
            **dict(
                zip(
                    ("x1", "y1", "x2", "y2"),
                    result.predictions.get(item.key) or [None] * 4,
                    strict=True,
                )
            ),
            **dict(zip(("true_x1", "true_y1", "true_x2", "true_y2"), item.box, strict=True)),
        }
