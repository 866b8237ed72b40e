"""`deixis game`: sets and their descriptions."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deixis.errors import BadInputError, ConflictError, UnavailableError
from deixis_agents.cli.options import Json
from deixis_server.cli.connection import showing
from deixis_server.cli.model_options import KeyVariable, Parallel, Timeout, Url
from deixis_server.cli.session_tables import show_table

if TYPE_CHECKING:
    from deixis_server.experiments.games.material.descriptions import Description
    from deixis_server.experiments.games.material.generate import DescriptionWriter

app = typer.Typer()

SetPath = Annotated[Path, typer.Argument(metavar="SET", help="A folder of images, or a release.")]
Out = Annotated[Path, typer.Option(help="A new .csv or .json file of descriptions.")]
Model = Annotated[str, typer.Option(help="The model's name at the endpoint.")]
MaxTokens = Annotated[int, typer.Option(min=1, help="The limit for a reply, reasoning included.")]


@app.command()
def tangrams(
    out: Annotated[Path, typer.Argument(help="A new folder.")],
    figures: Annotated[int, typer.Option(min=2, max=500)] = 24,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write the built-in set as a folder, with descriptions by rule."""
    from deixis_server.experiments.games.material.descriptions import write_descriptions
    from deixis_server.experiments.games.material.grids import Tangrams
    from deixis_server.experiments.games.models import GIVEN
    from deixis_server.experiments.run_folders import save
    from deixis_server.experiments.user_files import encoded

    if any(out.glob("*")):
        raise ConflictError(f"{out} holds other files. Name a new folder.")
    made = Tangrams(figures, seed)
    for name in made.ids:
        save(out / name, encoded(made.alone(name)))
    write_descriptions(out / "descriptions.csv", made.own_descriptions(GIVEN) or [])
    typer.echo(f"{figures} tangrams are in {out}.")


@app.command()
def describe(
    folder: SetPath,
    out: Out,
    model: Model,
    url: Url = None,
    key_variable: KeyVariable = None,
    max_tokens: MaxTokens = 4096,
    parallel: Parallel = 4,
    timeout: Timeout = 120,
) -> None:
    """Have a model describe each image of a set."""
    from deixis_server.experiments.games.dealing import open_set

    images = open_set(folder)
    asking = (model, url, key_variable, max_tokens, parallel, timeout)
    _write(out, lambda writer: writer.describe(images), *asking)


@app.command()
def extract(
    folder: SetPath,
    dialogues: Annotated[
        Path, typer.Argument(help="A table with pair, image, dialogue and correct.")
    ],
    out: Out,
    model: Model,
    min_accuracy: Annotated[
        float, typer.Option(min=0, max=1, help="The least accuracy in a pair's first round.")
    ] = 0.8,
    url: Url = None,
    key_variable: KeyVariable = None,
    max_tokens: MaxTokens = 4096,
    parallel: Parallel = 4,
    timeout: Timeout = 120,
) -> None:
    """Have a model take descriptions from the first round of pairs who matched well."""
    from deixis_server.experiments.games.dealing import open_set
    from deixis_server.experiments.games.material.descriptions import read_rows
    from deixis_server.experiments.games.material.generate import HumanDialogue, well_matched

    given = read_rows(dialogues, HumanDialogue, "dialogue", open_set(folder).ids)
    if not (kept := well_matched(given, min_accuracy)):
        raise BadInputError("No pair matched that well in round 1. Lower --min-accuracy.")
    typer.echo(f"{len(kept)} of {len(given)} dialogues are kept.", err=True)
    asking = (model, url, key_variable, max_tokens, parallel, timeout)
    _write(out, lambda writer: writer.extract(kept), *asking)


@app.command()
def split(
    folder: SetPath,
    out: Out,
    model: Model,
    descriptions: Annotated[
        Path | None, typer.Option(help="A file of descriptions. By default, the set's own.")
    ] = None,
    url: Url = None,
    key_variable: KeyVariable = None,
    max_tokens: MaxTokens = 4096,
    parallel: Parallel = 4,
    timeout: Timeout = 120,
    as_json: Json = False,
) -> None:
    """Have a model split descriptions into attributes and pick the least informative."""
    from deixis_server.experiments.games.dealing import open_set
    from deixis_server.experiments.games.material import attributes
    from deixis_server.experiments.games.models import GIVEN
    from deixis_server.experiments.reports import number

    images = open_set(folder)
    given = (
        images.read_descriptions(descriptions) if descriptions else images.own_descriptions(GIVEN)
    )
    if not given:
        raise BadInputError(f"{folder} has no descriptions.csv. Name a file with --descriptions.")
    asking = (model, url, key_variable, max_tokens, parallel, timeout)
    checks = attributes.checks(_write(out, lambda writer: writer.split(given), *asking))
    if as_json:
        typer.echo(json.dumps(checks))
    else:
        lines = [(n, number(e, 3), number(attributes.PUBLISHED[n], 3)) for n, e in checks.items()]
        show_table(("Check", "Here", "Published, on other data"), lines)


def _write(
    out: Path,
    work: "Callable[[DescriptionWriter], list[Description]]",
    model: str,
    url: str | None,
    key_variable: str | None,
    max_tokens: int,
    parallel: int,
    timeout_s: float,
) -> "list[Description]":
    """Replies are kept in a hidden folder beside the file, so the same command resumes."""
    from pydantic import TypeAdapter

    from deixis_server.experiments.endpoints import EndpointModel
    from deixis_server.experiments.games.material.descriptions import (
        refuse_overwriting,
        write_descriptions,
    )
    from deixis_server.experiments.games.material.generate import DescriptionWriter
    from deixis_server.experiments.user_files import checked

    refuse_overwriting(out)
    asked = {"model": model, "url": url, "key_variable": key_variable, "timeout_s": timeout_s}
    connected = checked(TypeAdapter(EndpointModel), asked, "That option").connect(
        out.parent / ".replies"
    )
    with showing(model) as progress:
        found = work(writer := DescriptionWriter(connected, max_tokens, parallel, progress))
    for fault, count in writer.faults.most_common(3):
        typer.echo(f"Unusable {count} times, as {fault}.", err=True)
    if not found:
        raise UnavailableError(f"{model} gave nothing usable. Raise --max-tokens, or use another.")
    write_descriptions(out, found)
    typer.echo(f"{len(found)} descriptions are in {out}.", err=True)
    return found
