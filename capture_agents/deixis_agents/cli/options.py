"""The options that several commands share, and the start of an agent from them."""

import ipaddress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deixis.errors import BadInputError
from deixis.settings import hub_token
from deixis_agents.cli.supervisor import stop_with_supervisor

if TYPE_CHECKING:
    from deixis_agents.runtime.agent import AgentSettings, Device

Hub = Annotated[str, typer.Option(envvar="DEIXIS_HUB", help="The hub's address.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Name = Annotated[str, typer.Option(help="Unique in the rig; it starts each stream's name.")]
SpoolFolder = Annotated[
    Path | None,
    typer.Option(help="Where samples wait for the hub.", show_default="deixis-spool/NAME"),
]
SpoolGb = Annotated[float, typer.Option(min=0.001, max=1e6, help="The spool's size limit.")]


def ipv4(text: str | None) -> str | None:
    try:
        return text and str(ipaddress.IPv4Address(text))
    except ValueError as error:
        raise BadInputError(f"{text!r} is not an IPv4 address such as 192.168.1.20.") from error


def agent_settings(
    name: str, hub: str, spool: Path | None, spool_gb: float = 20
) -> "AgentSettings":
    from deixis_agents.runtime.agent import AgentSettings

    folder = spool or Path("deixis-spool", name)
    return AgentSettings(name, hub, hub_token(), folder, round(spool_gb * 1e9))


def run_agent(device: "Device", settings: "AgentSettings") -> None:
    from deixis_agents.runtime.agent import Agent

    agent = Agent(device, settings)
    stop_with_supervisor(agent.stop)
    agent.run()
