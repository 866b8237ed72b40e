"""`deixis backup`, `restore`, `verify` and `doctor`."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from deixis.errors import DeixisError
from deixis_agents.cli.doctor import check_sound, print_results
from deixis_agents.cli.options import Json
from deixis_server.cli.connection import showing
from deixis_server.cli.hub import Data, DatabaseUrl
from deixis_server.jobs.priority import lower_own_priority
from deixis_server.settings import load_settings

app = typer.Typer()


def _run_in_background() -> None:
    """Lower the priority, since a session may be recording, and clean up on SIGTERM."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    lower_own_priority()


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder, best on another disk.")],
    data: Data = None,
    database_url: DatabaseUrl = None,
    allow_unlogged: Annotated[
        bool, typer.Option("--allow-unlogged", help="Go on if the audit log cannot be written.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Copy the database as it is now, with releases and no secret. The hub may be recording."""
    _run_in_background()
    from deixis_server.admin import backups

    settings = load_settings(data=data, database_url=database_url)
    with showing("Backing up") as progress:
        made = backups.back_up(settings, folder.resolve(), progress, allow_unlogged)
    for name in made.missing:
        typer.echo(f"Left out: {name} is not in {settings.data}. Give the hub's --data.", err=True)
    if as_json:
        typer.echo(made.model_dump_json())
        return
    typer.echo(f"Backed up {_plural(made.rows['sessions'], 'session')} to {folder}.")
    if made.recording:
        typer.echo(f"{made.recording} is recording: the backup has it up to {made.made:%X} UTC.")


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(help="What `deixis backup` made.")],
    data: Data = None,
    database_url: DatabaseUrl = None,
    move: Annotated[
        bool,
        typer.Option("--move", help="Take the original's place for agents and Label Studio."),
    ] = False,
    old_data: Annotated[
        Path | None,
        typer.Option(
            help="The old hub's --data, from which withdrawals and revocations are repeated.",
            show_default="where it was at the backup",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Fill an empty database, SQLite or PostgreSQL, from a backup of either."""
    _run_in_background()
    from deixis_server.admin import backups

    settings = load_settings(data=data, database_url=database_url)
    with showing("Restoring") as progress:
        restored = backups.restore(folder.resolve(), settings, progress, move, old_data)
    if as_json:
        typer.echo(restored.model_dump_json())
        return
    made = restored.backup
    sessions = _plural(made.rows["sessions"], "session")
    typer.echo(f"Restored {sessions}, as of {made.made:%Y-%m-%d %X} UTC.")
    typer.echo(
        "It takes the original's place. Do not start a hub on the original again."
        if move
        else "This is a copy: agents and Label Studio keep their work for the original. To replace "
        "the original, restore with --move instead."
    )
    typer.echo("\n".join(restored.notes))
    if restored.kept:
        typer.echo(f"Left as they were in {settings.data}: {', '.join(restored.kept)}.")
    if made.recording:
        typer.echo(f"{made.recording} was recording. It goes on until Stop is pressed.")


@app.command()
def verify(
    folder: Annotated[
        Path | None, typer.Argument(help="A backup.", show_default="the hub's database")
    ] = None,
    data: Data = None,
    database_url: DatabaseUrl = None,
    as_json: Json = False,
) -> None:
    """Read a whole backup or database, and list what is damaged. Changes nothing."""
    _run_in_background()
    from deixis_server.admin import backups, verification
    from deixis_server.storage import snapshots

    with showing("Verifying") as progress:
        if folder:
            verdict = backups.verify(folder.resolve(), progress)
        else:
            settings = load_settings(data=data, database_url=database_url)
            with snapshots.reading(backups.existing_store_url(settings)) as snapshot:
                verdict = verification.verify(snapshot, settings.data, progress)
    if as_json:
        typer.echo(verdict.model_dump_json())
    elif verdict.damaged:
        typer.echo("\n".join(verdict.damage))
    else:
        typer.echo(f"No damage in {_plural(verdict.sessions, 'session')} ({verdict.rows} rows).")
    if verdict.damaged:
        cure = "Use another backup." if folder else "Keep it, and restore a backup beside it."
        places = _plural(verdict.damaged, "place")
        raise DeixisError(f"{folder or 'The database'} is damaged in {places}. {cure}")


@app.command()
def doctor(
    data: Data = None,
    database_url: DatabaseUrl = None,
    rig: Annotated[Path | None, typer.Option(help="A rig file to check.")] = None,
    hub: Annotated[
        str | None,
        typer.Option(envvar="DEIXIS_HUB", help="The hub's address.", show_default="this PC"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check this PC's settings, disk, database, hub, models and Label Studio. Changes nothing."""
    from deixis_server.admin.doctor import examine

    settings = load_settings(data=data, database_url=database_url, rig=rig)
    results = examine(settings, hub, {"Sound": check_sound})
    print_results((result.model_dump() for result in results), as_json)
