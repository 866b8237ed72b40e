"""Runs one method on every reference, and stores the trials in a folder so that it can resume."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from deixis.errors import ConflictError
from deixis.fields import Frozen
from deixis_server.annotation.language_models.client import Chat
from deixis_server.annotation.language_models.replies import BadReplyError, ModelReply
from deixis_server.experiments.grounding import scoring
from deixis_server.experiments.grounding.backends import Method, ModelAccess
from deixis_server.experiments.grounding.benchmark import (
    Benchmark,
    BenchmarkSample,
    BenchmarkSource,
    Item,
)
from deixis_server.experiments.grounding.boxes import Box
from deixis_server.experiments.grounding.grounders import Grounder
from deixis_server.experiments.grounding.predictions import Predictions
from deixis_server.experiments.grounding.questions import Condition, Question
from deixis_server.experiments.grounding.rewriting import rewrite
from deixis_server.experiments.parallel import Progress, run_all
from deixis_server.experiments.run_folders import Journal, claimed, read_plan, save_json

PLAN = "run.json"


class RunPlan(BenchmarkSample):
    method: Method
    conditions: tuple[Condition, ...]


class Call(Frozen):
    stage: Literal["rewriting", "grounding"]
    prompt: str
    reply: ModelReply


class Trial(Frozen):
    key: str
    condition: Condition
    box: Box | None
    rewrite: str | None = None
    notes: tuple[str, ...] = ()
    calls: tuple[Call, ...] = ()


@dataclass(frozen=True)
class BenchmarkRun:
    folder: Path
    plan: RunPlan
    benchmark: Benchmark
    trials: dict[Condition, dict[str, Trial]]

    def predictions(self, condition: Condition) -> Predictions:
        return {key: each.box for key, each in self.trials[condition].items()}

    @cached_property
    def scores(self) -> dict[Condition, dict[str, scoring.Figures]]:
        return {
            condition: scoring.score(self.benchmark.items, self.predictions(condition))
            for condition in self.trials
        }


def _journal(folder: Path) -> Journal[Trial]:
    return Journal(folder / "trials.jsonl", Trial)


def run(
    benchmark: Benchmark,
    method: Method,
    conditions: Sequence[Condition],
    folder: Path,
    means: ModelAccess,
    parallel: int,
    progress: Progress,
) -> BenchmarkRun:
    method = method.completed()
    benchmark.check_pictures()
    method.check_fits(benchmark)
    plan = RunPlan(**dict(benchmark.sample), method=method, conditions=conditions)
    rewriter = means.rewriter(method.rewriter) if method.rewriter else None
    journal = _journal(folder)
    with (
        means.grounder(method, folder / "command.log") as ground,
        claimed(folder / PLAN, plan, journal),
    ):

        def work(step: tuple[Item, Condition]) -> None:
            item, condition = step
            journal.add(_try(item.key, condition, item.question.under(condition), ground, rewriter))

        done = {(each.key, each.condition) for each in journal.read()}
        steps = [(i, c) for i in benchmark.items for c in conditions if (i.key, c) not in done]
        run_all(work, steps, parallel, progress, len(done))
        finished = _gathered(folder, plan, benchmark)
        save_json(folder / "predictions.json", {c: finished.predictions(c) for c in conditions})
        save_json(folder / "scores.json", finished.scores)
    return finished


def _try(
    key: str, condition: Condition, question: Question, ground: Grounder, rewriter: Chat | None
) -> Trial:
    calls, notes, phrase, box = [], [], None, None
    if rewriter:
        phrase, note, made = rewrite(rewriter, question)
        notes += [note] if note else []
        for asked, reply in zip(made.asked, made.replies, strict=False):
            calls.append(Call(stage="rewriting", prompt=asked[-1]["content"], reply=reply))
        question = question.reworded(phrase)
    try:
        prompt, reply, box = ground(question)
    except BadReplyError as refusal:
        notes.append(f"with no box, as {refusal}")
    else:
        calls.append(Call(stage="grounding", prompt=prompt, reply=reply))
        notes += ["cut off before a box (see --max-tokens)"] if reply.cut_off and not box else []
    return Trial(key=key, condition=condition, box=box, rewrite=phrase, notes=notes, calls=calls)


def open_run(folder: Path, source: BenchmarkSource) -> BenchmarkRun:
    plan = read_plan(folder / PLAN, RunPlan)
    return _gathered(folder, plan, source.again(plan, folder))


def _gathered(folder: Path, plan: RunPlan, benchmark: Benchmark) -> BenchmarkRun:
    """Load a run's trials.

    An unfinished run is refused, as missing trials would count as misses.
    """
    found = {(each.key, each.condition): each for each in _journal(folder).read()}
    wanted = [(each.key, condition) for each in benchmark.items for condition in plan.conditions]
    if left := sum(each not in found for each in wanted):
        raise ConflictError(
            f"{folder} is unfinished, with {left} of {len(wanted)} trials to go. Run its command "
            "again to resume it."
        )
    trials = {c: {i.key: found[i.key, c] for i in benchmark.items} for c in plan.conditions}
    return BenchmarkRun(folder, plan, benchmark, trials)
