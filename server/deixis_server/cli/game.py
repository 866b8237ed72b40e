"""`deixis game`: experiments with Directors and Matchers."""

import json
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deixis.errors import UnavailableError
from deixis_agents.cli.options import Json
from deixis_server.cli import game_material
from deixis_server.cli.connection import showing
from deixis_server.cli.model_options import Parallel
from deixis_server.cli.session_tables import show_table

if TYPE_CHECKING:
    from deixis_server.experiments.games.models import GameSelection

app = typer.Typer(help="Play Director and Matcher games. Needs no hub.", no_args_is_help=True)
app.add_typer(game_material.app)

Dialogues = Annotated[int, typer.Option(min=0, help="Shown on the page for each setting.")]


class Factor(StrEnum):
    SET = "set"
    PROTOCOL = "protocol"
    DESCRIPTIONS = "descriptions"
    MATCHER = "matcher"
    EFFORT = "effort"
    DIRECTOR = "director"
    ROUND = "round"


@app.command()
def run(
    experiment: Annotated[Path, typer.Argument(help="A TOML file. See docs/games.md.")],
    out: Annotated[Path, typer.Option(help="The run's folder. The same command resumes it.")],
    estimate: Annotated[bool, typer.Option("--estimate", help="Only count the calls.")] = False,
    parallel: Parallel = 4,
    dialogues: Dialogues = 4,
    as_json: Json = False,
) -> None:
    """Play every setting of an experiment, and write its report."""
    from deixis_server.experiments.games import results, runs
    from deixis_server.experiments.games.experiment import read_experiment

    with showing("Reading images") as progress:
        planned = runs.GameRun(read_experiment(experiment), out, progress)
    for name, dealer in planned.dealers.items():
        if dealer.undescribed:
            told = f"{name}: {dealer.undescribed} images lack a description, and are no targets."
            typer.echo(told, err=True)
    counts = planned.estimate()
    calls = "".join(
        f"\n{n}: {low:,} to {high:,} calls" for n, (low, high) in counts["calls"].items()
    )
    told = f"{counts['left']} of {counts['games']} games are to be played.{calls}"
    if estimate:
        typer.echo(json.dumps(counts) if as_json else told)
        return
    typer.echo(told, err=True)
    with showing("Playing") as progress:
        refusals = planned.play(parallel, progress)
    if refusals:
        raise UnavailableError(
            f"{len(refusals)} games are left unplayed: {refusals[0]}. Raise its limits, or play "
            "fewer rounds or targets. The same command resumes, and `deixis game report` takes "
            "the games that are done."
        )
    games, notes = results.read_games(out), runs.read_notes(out)
    for model, own in notes.tokens.items() if notes else ():
        used = "{replies:,} replies, {prompt_tokens:,} tokens in and {reply_tokens:,} out"
        uncounted = f", and {own['uncounted']:,} replies with no count" if own["uncounted"] else ""
        typer.echo(f"{model}: {used.format(**own)}{uncounted}.", err=True)
    faults = Counter(move.fault for game in games for move in game.moves if move.fault)
    for fault, count in faults.most_common(3):
        typer.echo(f"Malformed {count} times, as {fault}.", err=True)
    typer.echo(f"The report is {_write_report([out], out / 'report', dialogues)}", err=True)
    selections = [each for game in games for each in game.selections()]
    varied = (e for e in Factor if len({getattr(own, e) for own in selections} - {""}) > 1)
    by = dict.fromkeys([Factor.PROTOCOL, Factor.MATCHER, *varied])
    if any(each.effort for each in selections):
        by[Factor.EFFORT] = None
    _show_scores(selections, list(by), as_json)


@app.command()
def score(
    selections: Annotated[Path, typer.Argument(help="A line of JSON for each selection.")],
    by: Annotated[
        list[Factor] | None,
        typer.Option(help="What to group the scores by. By default, the protocol."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print accuracy, question rate, ECE and self-repairs."""
    from deixis_server.experiments.games.scoring import read_selections

    _show_scores(read_selections(selections), by or [Factor.PROTOCOL], as_json)


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(help="Runs, and the hub's results unzipped.")],
    out: Annotated[Path, typer.Option(help="The folder for the page and the CSV files.")],
    dialogues: Dialogues = 4,
) -> None:
    """Write tables, plots and dialogues as one HTML page, and as CSV."""
    typer.echo(_write_report(folders, out, dialogues))


def _write_report(folders: Sequence[Path], out: Path, dialogues: int) -> Path:
    from deixis_server.experiments.games.report import make_report

    with showing("Drawing") as progress:
        return make_report(folders, dialogues, progress).write(out)


def _show_scores(
    selections: Sequence["GameSelection"], by: Sequence[Factor], as_json: bool
) -> None:
    from deixis_server.experiments.games import scoring
    from deixis_server.experiments.games.report import HEADINGS, cells_of

    for doubt in scoring.doubts(selections):
        typer.echo(doubt, err=True)
    groups = scoring.grouped(selections, lambda e: ", ".join(str(getattr(e, name)) for name in by))
    scores = {name: scoring.figures(own) for name, own in groups.items()}
    if as_json:
        typer.echo(json.dumps(scores))
    else:
        lines = [(name, *cells_of(own)) for name, own in scores.items()]
        show_table((", ".join(by).capitalize(), *HEADINGS), lines)
