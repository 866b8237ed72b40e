"""`deixis agent` for what speaks OSC or a serial protocol: headsets, gloves and MIDI timecode."""

from typing import Annotated, Literal

import typer

from deixis.errors import BadInputError
from deixis.fields import Role
from deixis.settings import LOCAL_HUB
from deixis_agents.cli.options import (
    Hub,
    Name,
    SpoolFolder,
    SpoolGb,
    agent_settings,
    ipv4,
    run_agent,
)

UdpPort = Annotated[int, typer.Option(min=1, max=65535, help="The UDP port to listen on.")]
Listen = Annotated[str, typer.Option(help="0.0.0.0 for a sender on another machine.")]
Wearer = Annotated[Role, typer.Option()]
Axes = Annotated[
    Literal["openxr", "unity"], typer.Option(help="The sender's axes. Unity's are left-handed.")
]
SerialName = Annotated[
    str | None, typer.Option("--port", help="The serial port, such as COM3 or /dev/ttyUSB0.")
]
ListPorts = Annotated[bool, typer.Option("--list", help="List serial ports and exit.")]
Baud = Annotated[int, typer.Option(min=300, max=4_000_000)]


def _serial_port(port: str | None, list_ports: bool) -> str:
    from deixis_agents.serial_port import describe_ports

    if list_ports:
        typer.echo("\n".join(describe_ports()) or "No serial port was found.")
        raise typer.Exit
    if not port:
        raise BadInputError("Give the serial port as --port. --list shows them.")
    return port


def headset(
    port: UdpPort = 9015,
    listen: Listen = "127.0.0.1",
    wearer: Wearer = "main",
    axes: Axes = "openxr",
    hub: Hub = LOCAL_HUB,
    name: Name = "headset",
    spool: SpoolFolder = None,
    spool_gb: SpoolGb = 20,
) -> None:
    """A Quest Pro's head, gaze and face, from Steam Link or from your own OSC sender."""
    from deixis_agents.headset.device import Headset
    from deixis_agents.osc.receiver import Listener

    device = Headset(Listener(ipv4(listen) or "127.0.0.1", port), wearer, axes)
    run_agent(device, agent_settings(name, hub, spool, spool_gb))


def gloves(
    port: UdpPort = 9020,
    listen: Listen = "127.0.0.1",
    wearer: Wearer = "main",
    axes: Axes = "openxr",
    hub: Hub = LOCAL_HUB,
    name: Name = "gloves",
    spool: SpoolFolder = None,
    spool_gb: SpoolGb = 20,
) -> None:
    """MANUS gloves, from your own OSC sender. Through Motive they need no agent."""
    from deixis_agents.gloves.osc_gloves import OscGloves
    from deixis_agents.osc.receiver import Listener

    device = OscGloves(Listener(ipv4(listen) or "127.0.0.1", port), wearer, axes)
    run_agent(device, agent_settings(name, hub, spool, spool_gb))


def opengloves(
    port: SerialName = None,
    hand: Annotated[Literal["left", "right"] | None, typer.Option()] = None,
    list_ports: ListPorts = False,
    wearer: Wearer = "main",
    baud: Baud = 115_200,
    full_scale: Annotated[
        int, typer.Option(min=1, max=65535, help="A full curl; 1023 on some boards.")
    ] = 4095,
    hub: Hub = LOCAL_HUB,
    name: Name = "opengloves",
    spool: SpoolFolder = None,
    spool_gb: SpoolGb = 20,
) -> None:
    """One OpenGloves glove on a serial port."""
    from deixis_agents.gloves.opengloves import OpenGlove

    port = _serial_port(port, list_ports)
    if hand is None:
        raise BadInputError(
            "The glove does not say which hand it is on. Give --hand left or right."
        )
    device = OpenGlove(port, hand, wearer, baud, full_scale)
    run_agent(device, agent_settings(name, hub, spool, spool_gb))


def mtc(
    port: SerialName = None,
    list_ports: ListPorts = False,
    baud: Baud = 31_250,
    timecode_rate: Annotated[
        str | None, typer.Option(help="Give it for 23.976 or 29.97, which MTC has no code for.")
    ] = None,
    hub: Hub = LOCAL_HUB,
    name: Name = "mtc",
    spool: SpoolFolder = None,
    spool_gb: SpoolGb = 20,
) -> None:
    """MIDI timecode, through a MIDI-to-serial adapter."""
    from deixis.timecode import parse_rate
    from deixis_agents.mtc.device import Mtc

    rate = parse_rate(timecode_rate) if timecode_rate else None
    device = Mtc(_serial_port(port, list_ports), baud, rate)
    run_agent(device, agent_settings(name, hub, spool, spool_gb))
