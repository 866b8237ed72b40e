"""`deixis serve` and `deixis worker`."""

import os
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from deixis.settings import DEFAULT_PORT
from deixis_agents.cli.supervisor import Supervisor, spawn
from deixis_server.settings import load_settings

Data = Annotated[
    Path | None,
    typer.Option(help="Folder for the token, caches and SQLite.", show_default="deixis-data"),
]
DatabaseUrl = Annotated[
    str | None,
    typer.Option(help="postgresql://USER:PASSWORD@HOST/NAME", show_default="SQLite in --data"),
]


def serve(
    port: Annotated[int | None, typer.Option(show_default=str(DEFAULT_PORT))] = None,
    data: Data = None,
    database_url: DatabaseUrl = None,
    rig: Annotated[
        Path | None, typer.Option(help="The rig file.", show_default="accept any agent")
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(help="This PC's address on the lab's network.", show_default="loopback only"),
    ] = None,
    plain_http: Annotated[
        bool, typer.Option("--plain-http", help="Do not encrypt. Only for a closed network.")
    ] = False,
    demo: Annotated[bool, typer.Option("--demo", help="Also run a simulated rig.")] = False,
    advice: Annotated[bool, typer.Option(hidden=True)] = True,
) -> None:
    """Run the hub and its dashboard."""
    from deixis import tls
    from deixis.rig import Rig, load_rig
    from deixis_server.annotation import progress
    from deixis_server.api.app import create_server, open_hub

    settings = load_settings(
        port=port,
        data=data,
        database_url=database_url,
        rig=rig,
        address=address,
        plain_http=plain_http or None,
    )
    expected = load_rig(settings.rig) if settings.rig else Rig()
    with ExitStack() as stack:
        hub, listener = stack.enter_context(open_hub(settings, expected))
        store = "PostgreSQL" if hub.database.is_postgres else f"SQLite in {settings.data}"
        typer.echo(f"Deixis is storing to {store}.")
        if settings.token:
            typer.echo(f"Dashboard: {settings.public_url}/ (sign in with DEIXIS_TOKEN)")
        else:
            typer.echo(f"Sign in: {settings.public_url}/?token={quote(hub.token)}")
        if certificate := hub.keyring.certificate:
            ending = tls.with_fingerprint("", certificate.fingerprint)
            typer.echo(
                f"Once on each PC with a browser: http://{settings.address}:{settings.port}/trust\n"
                f"  The certificate there has the SHA-256 {certificate.authority_sha256}\n"
                f"On other PCs, each token must end in {ending}\n"
                "  New tokens do. Add it to any other."
            )
        for service in progress.list_services(hub.database).services:
            if advice and service.state == "absent":
                typer.echo(f"{progress.TITLES[service.name]}: {service.message}")

        def warn_of_open_session() -> None:
            if session := hub.writer.ingest.recording:
                typer.echo(
                    f"{session.name}, take {session.take}, is still recording. It goes on, also "
                    "across a restart, until Stop is pressed."
                )

        warn_of_open_session()
        stack.callback(warn_of_open_session)
        # The simulated rig stops first, so that the hub can take its last samples.
        stack.callback((supervisor := Supervisor()).stop)
        if demo:
            command = [sys.executable, "-m", "deixis_agents.cli", "simulate"]
            command += ["--hub", settings.local_url]
            command += ["--spool", str(settings.data_folder() / "demo-spool")]
            environment = os.environ | {"DEIXIS_TOKEN": hub.token}
            supervisor.keep_running("The simulated rig", lambda: spawn(command, environment))
        # Uvicorn raises the signal again once it has stopped, which must unwind this block too.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        create_server(hub, before_shutdown=supervisor.stop).run(sockets=[listener])


def worker(data: Data = None, database_url: DatabaseUrl = None) -> None:
    """Run jobs such as transcription, and exchange tasks with Label Studio."""
    from deixis_server.jobs.worker import run_worker

    settings = load_settings(data=data, database_url=database_url)
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    run_worker(settings, stopping)
    # A model call cannot be interrupted, and need not finish: its step will be repeated.
    os._exit(0)
