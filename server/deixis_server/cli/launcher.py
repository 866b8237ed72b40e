"""Runs the agents that a rig file gives to one PC, each in a process of its own."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time

import typer

from deixis.errors import BadInputError
from deixis.rig import Rig, RigAgent
from deixis_server.cli import agents
from deixis_server.cli.agent_options import STOP_WITH_STDIN

log = logging.getLogger(__name__)

_RESTART_S = 1
# For one that ends at once, which another try will hardly cure.
_RETRY_S = 10
_STOP_S = 15


def agent_arguments(rig: Rig, hub: str) -> dict[str, list[str]]:
    """For each agent that has a type, what follows `deixis agent`. Options are checked here."""
    return {name: _arguments(name, agent, hub) for name, agent in rig.agents.items() if agent.type}


def _arguments(name: str, agent: RigAgent, hub: str) -> list[str]:
    command = typer.main.get_group(agents.app).commands[agent.type or ""]
    # For each flag, whether it is a switch.
    flags = {
        flag: getattr(each, "is_flag", False)
        for each in command.params
        for flag in (*each.opts, *each.secondary_opts)
        if flag not in ("--hub", "--name", "--list")
    }
    arguments = []
    for key, given in agent.options.items():
        if (flag := f"--{key.replace('_', '-')}") not in flags:
            offered = ", ".join(sorted(each[2:].replace("-", "_") for each in flags))
            raise BadInputError(
                f"agents.{name}.options has {key!r}, but {agent.type} takes {offered}."
            )
        for value in given if isinstance(given, tuple) else [given]:
            if isinstance(value, bool) != flags[flag]:
                wanted = "true or false" if flags[flag] else "a value, not true or false"
                raise BadInputError(f"agents.{name}.options.{key} must be {wanted}.")
            arguments += [flag] * value if isinstance(value, bool) else [f"{flag}={value}"]
    arguments += [f"--name={name}", f"--hub={hub}"]
    try:
        command.make_context(agent.type, list(arguments))
    except typer.TyperException as error:
        raise BadInputError(f"In agents.{name}.options: {error.format_message()}") from error
    return [agent.type or "", *arguments]


def keep_running(commands: dict[str, list[str]]) -> None:
    """Until Ctrl-C or SIGTERM. An agent that ends is started again."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    running: dict[str, tuple[subprocess.Popen[bytes], float]] = {}
    due = dict.fromkeys(commands, 0.0)
    try:
        while not stopping.is_set():
            for name in [name for name, at in due.items() if at <= time.monotonic()]:
                command = [sys.executable, "-m", "deixis_server.cli", "agent", *commands[name]]
                environment = os.environ | {STOP_WITH_STDIN: "1"}
                process = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)
                running[name] = (process, time.monotonic())
                del due[name]
            # Windows delivers Ctrl-C only between waits.
            stopping.wait(0.2)
            for name, (process, began) in list(running.items()):
                if process.poll() is not None and not stopping.is_set():
                    process.communicate()
                    wait_s = _RETRY_S if time.monotonic() - began < _RETRY_S / 2 else _RESTART_S
                    log.warning(
                        "%s has ended (%s). Starting it in %s s.", name, process.returncode, wait_s
                    )
                    due[name] = time.monotonic() + wait_s
                    del running[name]
    finally:
        _stop([process for process, _ in running.values()])


def _stop(processes: list["subprocess.Popen[bytes]"]) -> None:
    for process in processes:
        if process.stdin:
            process.stdin.close()
    for process in processes:
        try:
            process.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            process.kill()
