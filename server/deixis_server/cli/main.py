"""The entry point: gathers the commands, and turns errors into one line."""

import atexit
import gc
import logging
import sys
from typing import Annotated

import typer

import deixis
from deixis_server.cli import (
    admin,
    agents,
    game,
    grounding,
    hub,
    imports,
    participants,
    references,
    release,
    rig,
    scene,
    sessions,
    speech,
    thor,
    timecode,
    tokens,
)

app = typer.Typer(
    help="Record two people in a mocap lab, and turn their talk into a corrected dataset.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(hub.serve)
app.command()(hub.worker)
for commands in (sessions, release, imports, admin):
    app.add_typer(commands.app)
app.add_typer(agents.app, name="agent")
app.add_typer(grounding.app, name="eval")
app.add_typer(game.app, name="game")
app.add_typer(participants.app, name="participants")
app.add_typer(references.app, name="references")
app.add_typer(rig.app, name="rig")
app.add_typer(scene.app, name="scene")
app.add_typer(thor.app, name="thor")
app.add_typer(timecode.app, name="timecode")
app.add_typer(tokens.app, name="tokens")
app.command()(tokens.audit)
app.command()(agents.simulate)
app.command()(speech.transcribe)
app.command()(speech.align)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(deixis.__version__)
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    for package in ("deixis_agents", "deixis_server"):
        logging.getLogger(package).setLevel(logging.INFO)


def main() -> None:
    # At exit, Python would spend up to 0.3 s on searching the libraries for garbage.
    atexit.register(gc.freeze)
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        if message := error.format_message():
            print(f"deixis: {message.rstrip('.')}. See --help.", file=sys.stderr)
        sys.exit(error.exit_code)
    except deixis.DeixisError as error:
        sys.exit(f"deixis: {error}")
