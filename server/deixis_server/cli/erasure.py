"""What `deixis delete` and `deixis participants withdraw` say before and after an erasure."""

import time
from typing import TYPE_CHECKING, Any

import typer

from deixis_server.cli.connection import showing

if TYPE_CHECKING:
    from deixis.client import Client

_LABEL_STUDIO_WITHIN_S = 20


def show(erasure: dict[str, Any], err: bool = False) -> None:
    for each in erasure["sessions"]:
        others = "".join(f", with {other}" for other in each["others"])
        typer.echo(f"  session {each['name']}, take {each['take']}{others}", err=err)
    for name in erasure["releases"]:
        typer.echo(f"  the hub's copy of release {name}, and games dealt from it", err=err)


def follow(client: "Client", erasure: dict[str, Any]) -> dict[str, Any]:
    """Wait for an erasure. Returns it with `vacuumed`, and the sessions still `in_label_studio`."""
    ids = {each["id"] for each in erasure["sessions"]}
    with showing("Erasing") as progress:
        result = client.wait(erasure["build_id"], progress).result
        deadline_s = time.monotonic() + _LABEL_STUDIO_WITHIN_S
        while waiting := ids & set(client.request("GET", "/evictions")):
            if time.monotonic() > deadline_s:
                break
            progress(1, "Waiting for Label Studio")
            time.sleep(0.5)
    return erasure | {"vacuumed": result["vacuumed"], "in_label_studio": sorted(waiting)}


def report(done: dict[str, Any]) -> None:
    typer.echo("Erased on the hub.")
    if not done["vacuumed"]:
        typer.echo("The hub frees the rest of the disk later, when no take is being recorded.")
    if done["in_label_studio"]:
        typer.echo("The tasks are STILL in Label Studio, until `deixis worker` next reaches it.")
    else:
        typer.echo("None of the tasks is in Label Studio.")
    if done["releases"]:
        typer.echo(f"Recall all copies of these releases: {', '.join(done['releases'])}.")
