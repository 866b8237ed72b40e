"""`deixis doctor` on a capture PC, and the parts of it that the hub's command shares."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deixis.errors import DeixisError, UnavailableError
from deixis.settings import LOCAL_HUB, hub_token
from deixis_agents.cli.options import Hub, Json

if TYPE_CHECKING:
    from deixis.doctor import Results


def doctor(
    rig: Annotated[
        Path | None, typer.Option(envvar="DEIXIS_RIG", help="A rig file to check.")
    ] = None,
    hub: Hub = LOCAL_HUB,
    as_json: Json = False,
) -> None:
    """Check this PC's settings, its connection to the hub, and its sound inputs."""
    from deixis.doctor import check_hub, check_rig_file, check_variables, run_checks

    checks = {
        # ops/deixis always sets DEIXIS_DATA.
        "Settings": lambda: check_variables(["rig", "data"]),
        "Rig file": lambda: check_rig_file(rig),
        "Hub": lambda: check_hub(hub, hub_token()),
        "Sound": check_sound,
    }
    print_results((result.model_dump() for result in run_checks(checks)), as_json)


def check_sound() -> "Results":
    from deixis_agents.audio.portaudio import list_inputs

    try:
        inputs = list_inputs()
    except UnavailableError as error:
        yield "absent", str(error)
    else:
        found = f"Inputs: {len(inputs)}. `deixis agent audio --list` names them."
        yield ("ok", found) if inputs else ("absent", "This PC has no sound input.")


def print_results(results: Iterable[dict[str, Any]], as_json: bool) -> None:
    """Prints each result as it comes, and then raises an error if a check has failed."""
    seen = []
    for result in results:
        seen.append(result)
        if not as_json:
            typer.echo("{state:<8} {subject:<13} {message}".format_map(result))
    if as_json:
        typer.echo(json.dumps(seen))
    if failed := dict.fromkeys(each["subject"] for each in seen if each["state"] == "failed"):
        raise DeixisError(f"Failed: {', '.join(failed)}. See docs/troubleshooting.md.")
