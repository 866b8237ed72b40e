"""`deixis agent thor` and `deixis thor selftest`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deixis.errors import UnavailableError
from deixis.settings import LOCAL_HUB
from deixis_agents.cli.options import Hub, Name, SpoolFolder, SpoolGb, agent_settings, run_agent

if TYPE_CHECKING:
    from deixis_thor.simulator import Simulator

app = typer.Typer(help="Test a build of AI2-THOR.", no_args_is_help=True)

Executable = Annotated[
    Path | None,
    typer.Option(help="The Unity build; also DEIXIS_THOR_EXECUTABLE.", show_default="the release"),
]
Download = Annotated[
    bool, typer.Option("--download", help="Fetch the release from Ai2, if it is not here yet.")
]
EditorPort = Annotated[
    int | None, typer.Option(min=1, max=65535, help="Attach to the Unity Editor, which uses 8200.")
]
Display = Annotated[str | None, typer.Option(help="The X display.", show_default="DISPLAY")]
CloudRendering = Annotated[
    bool, typer.Option("--cloud-rendering", help="A Vulkan build, which needs no display.")
]
Timeout = Annotated[float | None, typer.Option(help="Seconds for one action.", show_default="10")]
LoadTimeout = Annotated[
    float | None, typer.Option(help="Seconds to start, or to load a room.", show_default="60")
]


@contextmanager
def open_simulator(executable: Path | None) -> Iterator["Simulator"]:
    """The other settings come from `DEIXIS_THOR_*`."""
    from deixis_thor.settings import read_settings
    from deixis_thor.simulator import Simulator

    with Simulator(read_settings(executable=executable)) as simulator:
        yield simulator


def agent(
    executable: Executable = None,
    room: Annotated[
        str | None,
        typer.Option(help="The room to load at the start.", show_default="the last, or none"),
    ] = None,
    download: Download = False,
    editor_port: EditorPort = None,
    display: Display = None,
    cloud_rendering: CloudRendering = False,
    timeout: Timeout = None,
    load_timeout: LoadTimeout = None,
    hub: Hub = LOCAL_HUB,
    name: Name = "thor",
    spool: SpoolFolder = None,
    spool_gb: SpoolGb = 20,
) -> None:
    """AI2-THOR: loads rooms, moves and records their objects, and draws recorded instants."""
    from deixis_thor.device import Thor
    from deixis_thor.settings import read_settings

    settings = read_settings(
        executable=executable,
        download=download,
        editor_port=editor_port,
        display=display,
        cloud_rendering=cloud_rendering,
        step_timeout_s=timeout,
        load_timeout_s=load_timeout,
    )
    uplink = agent_settings(name, hub, spool, spool_gb)
    run_agent(Thor(settings, uplink.spool / "room.json", room), uplink)


@app.command()
def selftest(
    executable: Executable = None,
    room: Annotated[str | None, typer.Option(show_default="FloorPlan209, or the first")] = None,
    download: Download = False,
    editor_port: EditorPort = None,
    display: Display = None,
    cloud_rendering: CloudRendering = False,
    timeout: Timeout = None,
    load_timeout: LoadTimeout = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Check that a build does what recording and replay rely on."""
    from deixis_thor.selftest import run_checks
    from deixis_thor.settings import read_settings

    settings = read_settings(
        executable=executable,
        download=download,
        editor_port=editor_port,
        display=display,
        cloud_rendering=cloud_rendering,
        step_timeout_s=timeout,
        load_timeout_s=load_timeout,
    )
    checks = []
    for check in run_checks(settings, room):
        checks.append(check)
        if not as_json:
            typer.echo(f"{'ok' if check.passed else 'FAIL':4}  {check.name:8}  {check.detail}")
    failed = [check for check in checks if not check.passed]
    if as_json:
        typer.echo(json.dumps({"passed": not failed, "checks": list(map(asdict, checks))}))
    if failed:
        names = ", ".join(check.name for check in failed)
        raise UnavailableError(f"The self-test failed at {names}. {failed[0].detail}")
