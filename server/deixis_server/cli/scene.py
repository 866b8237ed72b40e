"""`deixis scene render` and `deixis scene add`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

import typer

from deixis.errors import BadInputError, describe_invalid
from deixis.settings import LOCAL_HUB, hub_token
from deixis_agents.cli.options import Hub
from deixis_agents.cli.thor import Executable, open_simulator
from deixis_server.settings import load_settings

app = typer.Typer(help="Look into a room, or add one to the hub.", no_args_is_help=True)

RoomFile = Annotated[Path, typer.Argument(help="AI2-THOR's object metadata as JSON, or glTF.")]
RoomName = Annotated[str | None, typer.Option(help="The room's name.", show_default="the file's")]


@app.command()
def render(
    room: RoomFile,
    position: Annotated[str, typer.Option(help="X,Y,Z in metres, on AI2-THOR's axes.")],
    out: Annotated[Path, typer.Option(help="A folder for the four files.")],
    rotation: Annotated[str, typer.Option(help="X,Y,Z: AI2-THOR's Euler degrees.")] = "0,0,0",
    fov: Annotated[float, typer.Option(help="The vertical field of view, in degrees.")] = 90,
    size: Annotated[str, typer.Option(help="WIDTHxHEIGHT.")] = "640x480",
    renderer: Annotated[Literal["builtin", "blender", "thor"], typer.Option()] = "builtin",
    name: RoomName = None,
    executable: Executable = None,
) -> None:
    """Draw a room's colours, depths and instance ids from one camera."""
    from pydantic import ValidationError
    from rich.console import Console

    from deixis_server.scenes.rendering import builtin, camera_options
    from deixis_server.scenes.rendering.ai2thor import ThorReplay
    from deixis_server.scenes.rendering.blender import Blender
    from deixis_server.scenes.rendering.camera import Camera
    from deixis_server.scenes.rendering.views import Renderer
    from deixis_server.scenes.rooms.files import open_room

    pose = camera_options.camera_pose(position, rotation, "--")
    width, height = camera_options.size_px(size, "--size")
    try:
        camera = Camera(pose=pose.tolist(), fov_deg=fov, width=width, height=height)
    except ValidationError as error:
        raise BadInputError(f"Check --fov: {describe_invalid(error.errors())}.") from error
    with Console(stderr=True).status("Rendering"), ExitStack() as stack:
        furniture = open_room(room, name)
        draw: Renderer = builtin.render
        if renderer == "blender":
            draw = Blender(load_settings().blender)
        elif renderer == "thor":
            simulator = stack.enter_context(open_simulator(executable))
            draw = ThorReplay(simulator.replay, furniture.description, {})
        view = draw(furniture.arranged({}), camera)
    view.save(out)
    for note in view.notes:
        typer.echo(note, err=True)
    typer.echo(f"{len(view.pixels())} of {len(view.room.objects)} objects are in view; see {out}.")


@app.command()
def add(room: RoomFile, name: RoomName = None, hub: Hub = LOCAL_HUB) -> None:
    """Add a room to those that the hub can load, with the files that a .gltf names."""
    from rich.console import Console

    from deixis.hub_calls import call
    from deixis_server.scenes.rooms import files

    with files.as_room(room):
        content = files.read_whole(room)
    path = f"/rooms/{quote(name or files.name_of(room), safe='')}"
    with Console(stderr=True).status("Sending"):
        added = call(hub, hub_token(), "PUT", path, content)
    typer.echo(f"Added {added['name']}, with {len(added['objects'])} objects.")
