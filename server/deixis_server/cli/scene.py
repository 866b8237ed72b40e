"""`deixis scene render`."""

import math
import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from deixis.errors import BadInputError, describe_invalid
from deixis_server.settings import load_settings

app = typer.Typer(help="Look into a room.", no_args_is_help=True)


def _three(flag: str, text: str) -> list[float]:
    try:
        numbers = [float(part) for part in text.strip("()[] ").split(",")]
    except ValueError:
        numbers = []
    if len(numbers) != 3 or not all(math.isfinite(n) and abs(n) <= 1e6 for n in numbers):
        raise BadInputError(f"{flag} must be three numbers, as in {flag}=-1.5,1.6,0, not {text!r}.")
    return numbers


@app.command()
def render(
    room: Annotated[Path, typer.Argument(help="AI2-THOR's object metadata as JSON, or glTF.")],
    position: Annotated[str, typer.Option(help="X,Y,Z in metres, on AI2-THOR's axes.")],
    out: Annotated[Path, typer.Option(help="A folder for the four files.")],
    rotation: Annotated[str, typer.Option(help="X,Y,Z: AI2-THOR's Euler degrees.")] = "0,0,0",
    fov: Annotated[float, typer.Option(help="Vertical, in degrees.")] = 90,
    size: Annotated[str, typer.Option(help="WIDTHxHEIGHT.")] = "640x480",
    renderer: Annotated[Literal["builtin", "blender"], typer.Option()] = "builtin",
) -> None:
    """Draw a room's colours, depths and instance ids from one camera."""
    from pydantic import ValidationError
    from rich.console import Console

    from deixis_server.scenes import builtin, thor
    from deixis_server.scenes.blender import Blender
    from deixis_server.scenes.camera import Camera
    from deixis_server.scenes.files import load_room
    from deixis_server.scenes.views import Renderer

    pose = thor.camera_pose(_three("--position", position), _three("--rotation", rotation))
    if not (sides := re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7]\s*(\d{1,9})\s*", size)):
        raise BadInputError(f"--size must be as in 640x480, not {size!r}.")
    try:
        camera = Camera(pose=pose.tolist(), fov_deg=fov, width=int(sides[1]), height=int(sides[2]))
    except ValidationError as error:
        raise BadInputError(
            f"Check --fov and --size: {describe_invalid(error.errors())}."
        ) from error
    draw: Renderer = Blender(load_settings().blender) if renderer == "blender" else builtin.render
    with Console(stderr=True).status("Rendering"):
        view = draw(load_room(room), camera)
    view.save(out)
    typer.echo(f"{len(view.pixels())} of {len(view.room.objects)} objects are in view; see {out}.")
