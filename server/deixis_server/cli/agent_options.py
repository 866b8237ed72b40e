"""What every `deixis agent` command takes, and how it then runs."""

import ipaddress
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deixis.errors import BadInputError
from deixis_server.settings import DEFAULT_PORT, load_settings

if TYPE_CHECKING:
    from deixis_agents.runtime.agent import AgentSettings, Device

LOCAL_HUB = f"http://127.0.0.1:{DEFAULT_PORT}"
# Windows has no signal that asks a child to stop, and any system closes a dead parent's pipe.
STOP_WITH_STDIN = "DEIXIS_UNTIL_STDIN_CLOSES"

Hub = Annotated[str, typer.Option(envvar="DEIXIS_HUB", help="The hub's address.")]
Name = Annotated[str, typer.Option(help="Unique in the rig; it starts each stream's name.")]
SpoolFolder = Annotated[
    Path | None,
    typer.Option(help="Where samples wait for the hub.", show_default="deixis-spool/NAME"),
]
SpoolGb = Annotated[float, typer.Option(min=0.001, max=1e6, help="The most the spool may hold.")]


def ipv4(text: str | None) -> str | None:
    try:
        return text and str(ipaddress.IPv4Address(text))
    except ValueError as error:
        raise BadInputError(f"{text!r} is not an IPv4 address such as 192.168.1.20.") from error


def hub_token() -> str:
    if (token := load_settings().token) is None:
        raise BadInputError(
            "Set DEIXIS_TOKEN to the token of this PC or person. An admin makes one on the hub's "
            "Access page. The hub's own is in the file `token` in its data folder."
        )
    return token.get_secret_value()


def agent_settings(
    name: str, hub: str, spool: Path | None, spool_gb: float = 20
) -> "AgentSettings":
    from deixis_agents.runtime.agent import AgentSettings

    folder = spool or Path("deixis-spool", name)
    return AgentSettings(name, hub, hub_token(), folder, round(spool_gb * 1e9))


def stop_when_stdin_closes(stop: Callable[[], object]) -> None:
    def wait() -> None:
        os.read(0, 1)
        stop()

    threading.Thread(target=wait, daemon=True).start()


def run_agent(device: "Device", settings: "AgentSettings") -> None:
    from deixis_agents.runtime.agent import Agent

    agent = Agent(device, settings)
    if os.environ.get(STOP_WITH_STDIN):
        stop_when_stdin_closes(agent.stop)
    agent.run()
