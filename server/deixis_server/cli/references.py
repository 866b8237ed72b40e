"""`deixis references find`."""

import json
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Find the phrases that refer to things in a room.", no_args_is_help=True)


@app.command()
def find(
    textfile: Annotated[Path, typer.Argument(help="UTF-8 text, one utterance a line.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print a list for each line.")] = False,
) -> None:
    """Mark each line's referring phrases as full, partitive or pronominal."""
    from deixis_server.references.phrases import find_phrases

    lines = textfile.read_text("utf-8-sig").splitlines()
    found = [[phrase.model_dump() for phrase in find_phrases(line)] for line in lines]
    typer.echo(json.dumps(found, indent=None if as_json else 2))
