"""`deixis agent DEVICE` and `deixis simulate`."""

from typing import Annotated, Literal

import typer

from deixis.settings import LOCAL_HUB
from deixis_agents.cli import port_agents, thor
from deixis_agents.cli.options import (
    Hub,
    Name,
    SpoolFolder,
    SpoolGb,
    agent_settings,
    ipv4,
    run_agent,
)
from deixis_agents.cli.supervisor import stop_with_supervisor

app = typer.Typer(help="Stream a device to the hub.", no_args_is_help=True)


@app.command()
def natnet(
    server: Annotated[str, typer.Option(help="The Motive PC's address.")] = "127.0.0.1",
    command_port: Annotated[int, typer.Option(min=1, max=65535)] = 1510,
    multicast: Annotated[
        bool | None, typer.Option("--multicast/--unicast", show_default="as Motive says")
    ] = None,
    interface: Annotated[
        str | None,
        typer.Option(help="This PC's address on Motive's network.", show_default="by the route"),
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="Multicast group.", show_default="as Motive says")
    ] = None,
    data_port: Annotated[
        int | None, typer.Option(min=1, max=65535, show_default="as Motive says")
    ] = None,
    up_axis: Annotated[Literal["y", "z"], typer.Option(help="Motive's Up Axis setting.")] = "y",
    hub: Hub = LOCAL_HUB,
    name: Name = "natnet",
    spool: SpoolFolder = None,
    spool_gb: SpoolGb = 20,
    record_takes: Annotated[
        bool, typer.Option("--record-takes", help="Have Motive record each session too.")
    ] = False,
    timecode_rate: Annotated[
        str | None,
        typer.Option(help="23.976, 24, 25, 29.97, 29.97df or 30.", show_default="from the frames"),
    ] = None,
    genlocked: Annotated[
        bool, typer.Option("--genlocked", help="The cameras are locked to the timecode's frames.")
    ] = False,
) -> None:
    """OptiTrack Motive: skeletons with their fingers, rigid bodies, markers and timecode."""
    from deixis.timecode import parse_rate
    from deixis_agents.natnet.device import NatNet

    network = (server, command_port, multicast, ipv4(interface), ipv4(group), data_port)
    rate = parse_rate(timecode_rate) if timecode_rate else None
    device = NatNet(*network, up_axis, rate, record_takes, genlocked)
    run_agent(device, agent_settings(name, hub, spool, spool_gb))


@app.command()
def audio(
    list_devices: Annotated[bool, typer.Option("--list", help="List inputs and exit.")] = False,
    device: Annotated[
        str | None,
        typer.Option(help="Its number, or words of its name.", show_default="the system's input"),
    ] = None,
    speaker: Annotated[
        list[str] | None,
        typer.Option(
            help="CHANNEL=NAME, such as 1=main; repeat it. Other channels are not transcribed.",
            show_default="a speaker per channel",
        ),
    ] = None,
    channels: Annotated[
        int | None,
        typer.Option(min=1, max=64, show_default="up to the last one named, or 2"),
    ] = None,
    rate: Annotated[
        int, typer.Option(min=8000, max=192_000, help="The sample rate in Hz.")
    ] = 48_000,
    sample_format: Annotated[
        Literal["int16", "int24", "float32"], typer.Option("--format")
    ] = "int24",
    hub: Hub = LOCAL_HUB,
    name: Name = "audio",
    spool: SpoolFolder = None,
    spool_gb: SpoolGb = 20,
    timecode_channel: Annotated[
        int | None, typer.Option(min=1, max=64, help="The channel with LTC. It is not transcribed.")
    ] = None,
    host_api: Annotated[
        str | None, typer.Option(help="Such as WASAPI or ASIO; see --list.", show_default="any")
    ] = None,
) -> None:
    """Microphones, and timecode, on a sound card."""
    from deixis_agents.audio import portaudio
    from deixis_agents.audio.device import Microphones, parse_speakers

    if list_devices:
        inputs = portaudio.list_inputs(host_api)
        for each in inputs:
            typer.echo(
                f"{each.index:3}  {each.name} ({each.host_api}): {each.channels} inputs, "
                f"{each.default_rate_hz} Hz"
            )
        if not inputs:
            typer.echo("No input was found. Check that the sound card is plugged in.", err=True)
        return
    speakers = parse_speakers(speaker or [])
    settings = agent_settings(name, hub, spool, spool_gb)
    found = portaudio.find_input(device, host_api)
    count = channels or max(max(speakers, default=min(2, found.channels)), timecode_channel or 0)
    card = portaudio.PortAudioCard(found, rate, count, sample_format)
    run_agent(Microphones(card, speakers, timecode_channel), settings)


for _command in (port_agents.headset, port_agents.gloves, port_agents.opengloves, port_agents.mtc):
    app.command()(_command)
app.command("thor")(thor.agent)


def simulate(hub: Hub = LOCAL_HUB, spool: SpoolFolder = None) -> None:
    """Run a simulated rig: every device, on two people with synthetic voices."""
    from deixis_agents.simulators.rig import SimulatedRig

    rig = SimulatedRig(agent_settings("simulated", hub, spool))
    stop_with_supervisor(rig.stop)
    rig.run()
