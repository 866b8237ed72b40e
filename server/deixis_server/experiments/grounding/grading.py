"""Grades a run's rewrites, by a model or from a spreadsheet, and scores grounding by grade."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, TypeAdapter

from deixis.errors import BadInputError, UnavailableError
from deixis.fields import Frozen, no_formula
from deixis_server.annotation.language_models.client import Chat, exchange
from deixis_server.annotation.language_models.replies import parse_json
from deixis_server.experiments.grounding import prompts, scoring
from deixis_server.experiments.grounding.benchmark import Item
from deixis_server.experiments.grounding.questions import Condition
from deixis_server.experiments.grounding.runs import BenchmarkRun
from deixis_server.experiments.parallel import Progress, run_all
from deixis_server.experiments.run_folders import read_plan, save, save_json, to_csv
from deixis_server.experiments.user_files import checked, read_table

Mark = Literal["good", "borderline", "bad"]

FLAGS = ("wrong_object", "missing_part", "lost_qualifier")
_GRADES, _SHEET = "grades.json", "grading-sheet.csv"
_MAX_TOKENS = 2048


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _ticked(value: Any) -> Any:
    return {"": False, "x": True}.get(_lower(value), value) if isinstance(value, str) else value


Flag = Annotated[bool, BeforeValidator(_ticked)]


class Grade(Frozen):
    grade: Annotated[Mark, BeforeValidator(_lower)]
    wrong_object: Flag
    missing_part: Flag
    lost_qualifier: Flag


class Grades(Frozen):
    author_kind: Literal["model", "sheet"]
    author: str
    grades: dict[Condition, dict[str, Grade]]

    @property
    def credit(self) -> str:
        by_model = self.author_kind == "model"
        return f"model-labelled by {self.author}" if by_model else f"from the sheet {self.author}"


def _rewrites(run: BenchmarkRun) -> list[tuple[Condition, Item, str]]:
    if not run.plan.method.rewriter:
        raise BadInputError(f"{run.folder} has no rewrites. Grade a run made with --rewriter.")
    return [
        (condition, item, trials[item.key].rewrite or "")
        for condition, trials in run.trials.items()
        for item in run.benchmark.items
    ]


def read_grades(run: BenchmarkRun) -> Grades | None:
    return read_plan(run.folder / _GRADES, Grades) if (run.folder / _GRADES).exists() else None


def by_model(
    run: BenchmarkRun, model: Chat, name: str, parallel: int, progress: Progress
) -> Grades:
    """Let a model grade the rewrites. A rewrite stays ungraded after two unusable replies."""
    rewrites, before = _rewrites(run), read_grades(run)
    if before and before.author_kind == "sheet":
        raise BadInputError(
            f"{run.folder / _GRADES} holds grades {before.credit}. Move it away first."
        )
    found: dict[Condition, dict[str, Grade]] = {condition: {} for condition in run.trials}

    def work(step: tuple[Condition, Item, str]) -> None:
        condition, item, phrase = step
        asked = [{"role": "user", "content": prompts.grading(item.question, item.referent, phrase)}]
        made = exchange(model, asked, lambda text: parse_json(text, Grade), max_tokens=_MAX_TOKENS)
        if made.parsed:
            found[condition][item.key] = made.parsed

    run_all(work, rewrites, parallel, progress)
    if not any(found.values()):
        raise UnavailableError(f"{name} gave no usable grade. Use another model, or the sheet.")
    return _kept(run, Grades(author_kind="model", author=name, grades=found))


def write_sheet(run: BenchmarkRun) -> Path:
    """Write a spreadsheet for grading by hand, unless it exists and so may hold work.

    It has no boxes, because they would bias the grades.
    """
    rows = [
        {
            "key": item.key,
            "condition": condition,
            "talk": prompts.dialogue(item.question),
            "true_object": item.referent,
            "rewrite": phrase,
            **dict.fromkeys(("grade", *FLAGS), ""),
        }
        for condition, item, phrase in _rewrites(run)
    ]
    if not (run.folder / _SHEET).exists():
        save(run.folder / _SHEET, to_csv(rows))
    return run.folder / _SHEET


def from_sheet(run: BenchmarkRun, path: Path) -> Grades:
    known: dict[tuple[str, str], tuple[Condition | None, str]]
    known = {(item.key, c): (c, phrase) for c, item, phrase in _rewrites(run)}
    found: dict[Condition, dict[str, Grade]] = {condition: {} for condition in run.trials}
    for number, row in read_table(path, ("key", "condition", "rewrite", "grade", *FLAGS)).items():
        where = f"{path}, row {number},"
        condition, phrase = known.get((row["key"], row["condition"]), (None, ""))
        if not condition or row["rewrite"] not in (phrase, no_formula(phrase)):
            raise BadInputError(f"{where} has no rewrite of {run.folder}. Use that run's sheet.")
        if row["key"] in found[condition]:
            raise BadInputError(f"{where} grades key {row['key']} a second time. Keep one row.")
        if any(row[name] for name in ("grade", *FLAGS)):
            found[condition][row["key"]] = checked(TypeAdapter(Grade), row, where)
    if not any(found.values()):
        raise BadInputError(f"{path} has no grades. Fill in good, borderline or bad, and save it.")
    return _kept(run, Grades(author_kind="sheet", author=path.name, grades=found))


def _kept(run: BenchmarkRun, grades: Grades) -> Grades:
    save_json(run.folder / _GRADES, grades.model_dump(mode="json"))
    return grades


def summary(run: BenchmarkRun, grades: Grades, condition: Condition) -> dict[str, Any]:
    own, predictions = grades.grades.get(condition, {}), run.predictions(condition)
    graded = [each for each in run.benchmark.items if each.key in own]
    flagged = {flag: sum(getattr(own[each.key], flag) for each in graded) for flag in FLAGS}
    return {
        "by": grades.credit,
        "graded": len(graded),
        "ungraded": len(run.benchmark.items) - len(graded),
        "kept_referent": 1 - flagged["wrong_object"] / len(graded) if graded else None,
        **flagged,
        "by_grade": {
            mark: scoring.figures([e for e in graded if own[e.key].grade == mark], predictions)
            for mark in get_args(Mark)
        },
    }
