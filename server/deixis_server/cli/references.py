"""`deixis references find`."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from deixis_server.annotation.references.models import FoundPhrases
from deixis_server.annotation.speech.text_files import read_text
from deixis_server.settings import load_settings

app = typer.Typer(help="Find the phrases that refer to things in a room.", no_args_is_help=True)


@app.command()
def find(
    textfile: Annotated[Path, typer.Argument(help="UTF-8 text up to 5 MB, one utterance a line.")],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON: a list of spans for each line.")
    ] = False,
    names: Annotated[
        list[str] | None,
        typer.Option("--name", help="An object in the room, by any name. May be repeated."),
    ] = None,
) -> None:
    """Mark each line's referring phrases as full, partitive or pronominal."""
    from rich.console import Console
    from rich.progress import track

    from deixis_server.annotation.references.phrase_finder import PhraseFinder
    from deixis_server.annotation.references.phrases import looks_english

    lines, settings = _read_lines(textfile), load_settings()
    reader, console = PhraseFinder(settings), Console(stderr=True)
    readings = [
        reader.read(line, names=names or ())
        for line in track(
            lines, "Reading", console=console, transient=True, disable=not console.is_terminal
        )
    ]
    for note in dict.fromkeys(note for reading in readings for note in reading.notes):
        typer.echo(note, err=True)
    if settings.language == "en" and not settings.llm_url:
        foreign = [number for number, line in enumerate(lines, 1) if not looks_english(line)]
        if foreign:
            typer.echo(
                f"The rules know only English, which {len(foreign)} of the {len(lines)} lines may "
                f"not be (first: line {foreign[0]}). Set DEIXIS_LLM_URL to use a language model.",
                err=True,
            )
    if as_json:
        spans = [
            [phrase.model_dump(exclude_defaults=True) for phrase in reading.phrases]
            for reading in readings
        ]
        typer.echo(json.dumps(spans))
    else:
        # As bytes, since a pipe on Windows has an encoding that lacks most characters.
        typer.echo("".join(_table(lines, readings)).encode(), nl=False)


def _read_lines(path: Path) -> list[str]:
    return [line.removesuffix("\n") for line in io.StringIO(read_text(path), newline=None)]


def _table(lines: list[str], readings: list[FoundPhrases]) -> Iterator[str]:
    for number, (line, reading) in enumerate(zip(lines, readings, strict=True), 1):
        if line.strip():
            yield f"{number}: {line}\n"
        for phrase in reading.phrases:
            kind = phrase.category + (", multiple" if phrase.multiple else "")
            yield f"    {kind:<22}{line[phrase.start : phrase.end]}\n"
