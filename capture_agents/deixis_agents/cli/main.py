"""The `deixis` command of a capture PC, and the parts of it that the hub's command shares."""

import atexit
import gc
import logging
import sys
from typing import Annotated

import typer

import deixis
from deixis_agents.cli import agents, doctor, rig, thor, timecode


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(deixis.__version__)
        raise typer.Exit


def _common_options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    for package in ("deixis_agents", "deixis_server"):
        logging.getLogger(package).setLevel(logging.INFO)


def create_app(summary: str) -> typer.Typer:
    """A `deixis` command with the subcommands that every installation has."""
    app = typer.Typer(
        help=summary,
        callback=_common_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.add_typer(agents.app, name="agent")
    app.add_typer(rig.app, name="rig")
    app.add_typer(thor.app, name="thor")
    app.add_typer(timecode.app, name="timecode")
    app.command()(agents.simulate)
    return app


def run(app: typer.Typer) -> None:
    """Run the command and exit. An error is printed as one line."""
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


def main() -> None:
    app = create_app(
        "Stream this PC's devices to a Deixis hub. This installation has only the agents: "
        "`serve`, `export` and the other commands need the full one (docs/install.md)."
    )
    app.command()(doctor.doctor)
    run(app)
