"""`deixis rig`: write a rig file, start its agents, calibrate, and run the preflight."""

import json
import os
import shlex
import signal
import socket
import sys
import threading
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deixis.errors import BadInputError, ConflictError
from deixis.fields import Role
from deixis.settings import LOCAL_HUB, hub_token
from deixis_agents.cli.options import Json
from deixis_agents.cli.supervisor import Supervisor, spawn

if TYPE_CHECKING:
    from deixis.rig import Rig

app = typer.Typer(help="Describe, start and check the lab's devices.", no_args_is_help=True)

_DEFAULT_FILE = Path("rig.toml")
_TEMPLATE = Path(__file__).with_name("rig-template.toml")

RigHub = Annotated[
    str | None,
    typer.Option(
        envvar="DEIXIS_HUB", help="The hub's address.", show_default="the rig file's, or this PC"
    ),
]


def _hub(given: str | None, rig: "Rig | None" = None) -> str:
    from deixis.rig import load_rig

    if given:
        return given
    rig = rig or (load_rig(_DEFAULT_FILE) if _DEFAULT_FILE.is_file() else None)
    return (rig.hub if rig else None) or LOCAL_HUB


def _load(file: Path, hub: str | None) -> tuple["Rig", dict[str, list[str]]]:
    from deixis.rig import load_rig
    from deixis_agents.cli.rig_arguments import agent_arguments

    rig = load_rig(file)
    try:
        for name in rig.streams():
            agent, _, own = name.partition("/")
            if own.startswith(f"{agent}/"):
                raise BadInputError(f"Name the stream {own} without its agent's name.")
        return rig, agent_arguments(rig, _hub(hub, rig))
    except BadInputError as error:
        raise BadInputError(f"The rig file {file} cannot be used. {error}") from error


@app.command()
def init(file: Annotated[Path, typer.Argument(help="A new file.")] = _DEFAULT_FILE) -> None:
    """Write a rig file with every device, and comments on what to change."""
    try:
        with file.open("xb") as new:
            new.write(_TEMPLATE.read_bytes())
    except OSError as error:
        raise BadInputError(f"Cannot write {file}: {error.strerror}. Name another file.") from error
    typer.echo(
        f"Wrote {file}. Edit it, and give it to `deixis serve --rig` and `deixis rig start`."
    )


@app.command()
def start(
    file: Annotated[Path, typer.Argument(help="The rig file.")] = _DEFAULT_FILE,
    pc: Annotated[
        str | None,
        typer.Option(help="This PC's name in the rig file.", show_default="its host name"),
    ] = None,
    hub: RigHub = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the commands.")] = False,
) -> None:
    """Start all of this PC's agents, and keep them running until Ctrl-C."""
    rig, commands = _load(file, hub)
    pc = pc or socket.gethostname().partition(".")[0]
    own = {n: c for n, c in commands.items() if (rig.agents[n].pc or pc).lower() == pc.lower()}
    if not commands:
        raise BadInputError(
            f"No agent in {file} has a type, so none can be started. See docs/rig.md."
        )
    if not own:
        named = ", ".join(sorted({rig.agents[name].pc or "" for name in commands}))
        raise BadInputError(
            f"{file} has no agent for the PC {pc}. Give --pc one of these: {named}."
        )
    for name in (name for name in rig.agents if name not in own):
        reason = f"it is for the PC {rig.agents[name].pc}" if name in commands else "it has no type"
        typer.echo(f"Not starting {name}: {reason}.", err=True)
    for arguments in own.values():
        typer.echo(shlex.join(["deixis", "agent", *arguments]))
    if not dry_run:
        hub_token()
        _supervise(own)


def _supervise(agents: dict[str, list[str]]) -> None:
    """Run each agent in a process of its own, until Ctrl-C or SIGTERM."""
    supervisor, stopping = Supervisor(), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    try:
        for name, arguments in agents.items():
            command = [sys.executable, "-m", "deixis_agents.cli", "agent", *arguments]
            supervisor.keep_running(name, partial(spawn, command, os.environ))
        # Windows delivers Ctrl-C only between waits.
        while not stopping.wait(0.2):
            pass
    finally:
        supervisor.stop()


@app.command()
def check(
    file: Annotated[Path | None, typer.Argument(help="A rig file to check first.")] = None,
    hub: RigHub = None,
    as_json: Json = False,
) -> None:
    """Run the hub's preflight. It exits with 1 if anything is found."""
    from deixis.hub_calls import call

    rig = _load(file, hub)[0] if file else None
    report = call(_hub(hub, rig), hub_token(), "GET", "/rig")
    findings = report["findings"]
    if rig and rig.digest() != report["digest"]:
        message = (
            f"The hub is not using this version of the rig file. Restart it with --rig {file}."
        )
        findings.append(
            {"code": "rig_file", "subject": "", "severity": "warning", "message": message}
        )
    typer.echo(json.dumps(report) if as_json else "\n".join(_describe(report)))
    if findings:
        raise ConflictError(
            f"The preflight has {len(findings)} finding{'s' * (len(findings) > 1)}."
        )


def _describe(report: dict[str, Any]) -> list[str]:
    width = max((len(stream["name"]) for stream in report["streams"]), default=0)
    lines = [
        f"{s['name']:{width}}  {'frozen' if s['frozen'] else s['state'].replace('_', ' '):10}  "
        + (f"{s['rate_hz']:.0f} Hz" if s["rate_hz"] else "")
        for s in report["streams"]
    ]
    timecode, disk = report["timecode"], report["disk"]
    running = timecode["label"] and f", {timecode['label']} at {timecode['rate']} fps"
    lines += ["", f"Timecode: {timecode['state']}{running or ''}"]
    lines += [
        f"  {each['source']} comes {each['late_ns'] / 1e6:+.1f} ms after {each['anchor']}"
        for each in timecode["comparisons"]
    ]
    for headset in report["headsets"]:
        off = headset["residual_mm"] is not None and (
            f", within {headset['residual_mm']:.1f} mm and {headset['residual_deg']:.2f} degrees"
        )
        lines.append(
            f"Headset of {headset['wearer']}: {headset['state']}{off or ''} ({headset['stream']})"
        )
    if disk and disk["minutes_left"] is not None:
        unseen = "" if disk["holds_database"] else " (PostgreSQL's own disk cannot be seen)"
        lines.append(f"Disk: {disk['minutes_left']:.0f} minutes left in {disk['folder']}{unseen}")
    found = [f"{each['severity'].upper()}: {each['message']}" for each in report["findings"]]
    return [line.rstrip() for line in (*lines, "", *(found or ["Ready to record."]))]


@app.command()
def calibrate(
    wearer: Annotated[Role, typer.Option()] = "main",
    seconds: Annotated[float, typer.Option(min=3, max=10)] = 8,
    hub: RigHub = None,
    as_json: Json = False,
) -> None:
    """Calibrate a headset against mocap, from the next few seconds of head movement."""
    from deixis.hub_calls import call

    token = hub_token()
    typer.echo(f"For {seconds:g} s: look left and right, nod, and take a step or two.", err=True)
    made = call(_hub(hub), token, "POST", "/calibrations", {"wearer": wearer, "seconds": seconds})
    fit = made["alignment"]
    typer.echo(
        json.dumps(made)
        if as_json
        else f"{made['headset']} follows {made['head']} within {fit['residual_mm']:.1f} mm and "
        f"{fit['residual_deg']:.2f} degrees, {fit['latency_ns'] / 1e6:.1f} ms late."
    )
