"""The commands that make, list and fetch releases."""

import json
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import quote

import typer
from pydantic import ValidationError

from deixis.errors import BadInputError, ConflictError, NotFoundError, describe_invalid
from deixis.settings import LOCAL_HUB
from deixis_agents.cli.options import Hub, Json
from deixis_server.annotation.speech.text_files import read_text
from deixis_server.cli.connection import connect, showing
from deixis_server.datasets.releases import datasheet as questions
from deixis_server.datasets.releases import licences
from deixis_server.datasets.releases.request import ReleaseRequest

if TYPE_CHECKING:
    from deixis.client import Client

app = typer.Typer()


def _several(flag: str, about: str) -> Any:
    return typer.Option(flag, help=f"{about} May be repeated.", rich_help_panel="Sessions")


def _content(flag: str, about: str) -> Any:
    return typer.Option(flag, help=about, rich_help_panel="Contents")


def _print_template(wanted: bool) -> None:
    if wanted:
        typer.echo(questions.template())
        raise typer.Exit


@app.command()
def release(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="A name that no release has yet, such as study-v1.")],
    out: Annotated[Path | None, typer.Option(help="A new folder. By default, NAME.")] = None,
    sessions: Annotated[
        list[str] | None, _several("--session", "A session's name or id. By default, all.")
    ] = None,
    without: Annotated[list[str] | None, _several("--without", "Leave this session out.")] = None,
    rooms: Annotated[list[str] | None, _several("--room", "Only sessions in this room.")] = None,
    scenarios: Annotated[
        list[str] | None, _several("--scenario", "Only sessions of this scenario.")
    ] = None,
    participants: Annotated[
        list[str] | None, _several("--participant", "Only sessions with this participant.")
    ] = None,
    streams: Annotated[bool, _content("--streams", "Also audio, motion, gaze and face.")] = False,
    unverified: Annotated[
        bool, _content("--unverified", "Also text and labels that no annotator has confirmed.")
    ] = False,
    unfit: Annotated[
        bool,
        _content("--unfit", "Also frozen, uncalibrated or loosely timed data, and views of boxes."),
    ] = False,
    starter_pack: Annotated[bool, _content("--starter-pack", "Add a sample under 20 MB.")] = False,
    split_by: Annotated[
        Literal["participant", "room"],
        _content("--split-by", "Keep each participant, or each room, in one split."),
    ] = "participant",
    seed: Annotated[int, _content("--seed", "The random seed for the splits.")] = 0,
    keep_room_names: Annotated[
        bool, _content("--keep-room-names", "Publish your names of rooms and scenarios.")
    ] = False,
    size: Annotated[str | None, _content("--size", "The views' size, such as 959x768.")] = None,
    fov_deg: Annotated[
        float | None, _content("--fov", "The vertical field of view, in degrees.")
    ] = None,
    renderer: Annotated[
        Literal["builtin", "blender"], _content("--renderer", "What draws the views.")
    ] = "builtin",
    licence: Annotated[
        str, _content("--licence", "A Creative Commons licence, or the name of your own.")
    ] = licences.DEFAULT,
    licence_file: Annotated[
        Path | None, _content("--licence-file", "A file with the licence's text.")
    ] = None,
    datasheet: Annotated[Path | None, _content("--datasheet", "Your answers, as TOML.")] = None,
    _template: Annotated[
        bool,
        typer.Option(
            "--datasheet-template",
            callback=_print_template,
            is_eager=True,
            help="Print the datasheet's questions, as TOML to fill in.",
        ),
    ] = False,
    fetch: Annotated[
        bool, typer.Option("--fetch", help="Download a release that was made, or begun, earlier.")
    ] = False,
    recalled: Annotated[
        bool,
        typer.Option(
            "--recalled", help="Record that all copies were recalled, and delete the hub's copy."
        ),
    ] = False,
    hub: Hub = LOCAL_HUB,
    as_json: Json = False,
) -> None:
    """Freeze sessions as an anonymous dataset, and download, check and unpack it."""
    from deixis_server.datasets.releases import unpack

    if recalled:
        client, route = connect(hub), f"/releases/{quote(name, safe='')}"
        client.request("POST", f"{route}/recalled")
        done = f"{name} is marked as recalled, and the hub has no copy of it."
        _print(json.dumps(client.request("GET", route)) if as_json else done)
        return
    chosen = {
        each.name: context.params[each.name]
        for each in context.command.params
        if each.name in {*ReleaseRequest.model_fields, "licence_file"} - {"name"}
        if context.params[each.name] not in (each.default, (), [])
    }
    if fetch and chosen:
        raise BadInputError(
            "A release never changes, so --fetch takes only --out. Or make a new release."
        )
    if licence_file and "licence" not in chosen:
        raise BadInputError("Give the name of the licence in that file with --licence.")
    chosen.pop("licence_file", None)
    chosen["licence_text"] = read_text(licence_file) if licence_file else ""
    chosen["datasheet"] = _answers(datasheet) if datasheet else {}
    try:
        request = ReleaseRequest(name=name, **chosen)
    except ValidationError as error:
        raise BadInputError(f"Bad release: {describe_invalid(error.errors())}.") from error
    folder, client = out or Path(request.name), connect(hub)
    unpack.check_free(folder)
    if not fetch:
        client.request("POST", "/releases", request.model_dump(mode="json"))
    told = _fetch(client, request.name, folder) | {"folder": str(folder)}
    _print(json.dumps(told) if as_json else _summary(told))


@app.command()
def releases(hub: Hub = LOCAL_HUB, as_json: Json = False) -> None:
    """List the hub's releases, and those whose copies must be recalled."""
    client, found = connect(hub), list[dict[str, Any]]()
    while page := client.request("GET", "/releases", None, {"offset": len(found)})["releases"]:
        found += page
    lines = [
        f"{each['name']:<24} {each['state']:<8} {_counted(each['counts']) or each['detail']}"
        for each in found
    ]
    lines += [each["recall"] for each in found if each["recall"]]
    text = "\n".join(lines) or "There is no release yet. Make one with `deixis release NAME`."
    _print(json.dumps(found) if as_json else text)


@app.command()
def names(
    sessions: Annotated[
        list[str] | None, typer.Option("--session", help="A session's name or id. By default, all.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(help="This word is not personal. May be repeated.")
    ] = None,
    mask: Annotated[
        list[str] | None, typer.Option(help="Undo an earlier --keep of this word.")
    ] = None,
    hub: Hub = LOCAL_HUB,
    as_json: Json = False,
) -> None:
    """List the likely names that a release masks, and say which of them are not personal."""
    client = connect(hub)
    chosen = {each.id: each for each in client.sessions()}
    for wanted in sessions or ():
        if not any(wanted in (each.id, each.name) for each in chosen.values()):
            raise NotFoundError(f"There is no session {wanted!r}. See `deixis sessions`.")
    ids = [key for key, each in chosen.items() if not sessions or {key, each.name} & set(sessions)]

    def read() -> list[dict[str, Any]]:
        found = []
        with showing("Reading transcripts") as progress:
            for done, key in enumerate(ids):
                progress(done / len(ids), chosen[key].name)
                listed = client.request("GET", f"/sessions/{key}/names")
                found += [each | {"session_id": key} for each in listed]
        return sorted(found, key=lambda each: each["word"].casefold())

    found = read()
    judged = {w.casefold(): False for w in keep or ()} | {w.casefold(): True for w in mask or ()}
    if strange := judged.keys() - {each["word"].casefold() for each in found}:
        raise BadInputError(
            f"Nothing was changed: {min(strange)!r} is not a likely name there. See `deixis names`."
        )
    for each in (one for one in found if one["word"].casefold() in judged):
        route = f"/sessions/{each['session_id']}/names/{quote(each['word'], safe='')}"
        client.request("PUT", route, {"personal": judged[each["word"].casefold()]})
    found = read() if judged else found
    lines = [
        f"{each['word']:<16} {'masked' if each['personal'] else 'kept':<6} "
        f"{len(each['occurrences']):>3} in {session.name} take {session.take}, first at "
        f"{first['start']:.1f} s: {first['text']}"
        for each in found
        for session, first in [(chosen[each["session_id"]], each["occurrences"][0])]
    ]
    hint = "If a masked word is not personal, give --keep WORD."
    text = "\n".join([*lines, hint]) if lines else "No likely name was found."
    _print(json.dumps(found) if as_json else text)


def _print(text: str) -> None:
    # As bytes, since a pipe on Windows has an encoding that lacks most characters.
    typer.echo(text.encode(errors="replace"))


def _answers(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise BadInputError(
            f"{path} is not valid TOML: {error}. Start from --datasheet-template."
        ) from error


def _fetch(client: "Client", name: str, folder: Path) -> dict[str, Any]:
    from deixis_server.datasets.releases import unpack

    route = f"/releases/{quote(name, safe='')}"
    begun = client.request("GET", route)
    # The file is named by the job's id, so that it replaces no user's file and a download resumes.
    archive = folder.resolve().parent / f"{name}-{begun['id']}.zip"
    try:
        with showing(name) as progress:
            client.download(begun["id"], archive, progress)
            unpack.unpack(archive, folder, progress)
    except NotFoundError as error:
        if (now := client.request("GET", route))["state"] != "erased":
            raise
        raise ConflictError(f"{name}{now['detail'].removeprefix('It')} Make another.") from error
    except KeyboardInterrupt:
        typer.echo(
            f"The hub goes on with the release. Get it with `deixis release {name} --fetch`.",
            err=True,
        )
        raise
    archive.unlink()
    told: dict[str, Any] = client.request("GET", route)
    return told


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{what}: {count}" for what, count in counts.items())


def _summary(told: dict[str, Any]) -> str:
    return "\n".join(
        [
            f"{told['name']} is in {told['folder']}, and its checksums are right.",
            f"It holds {_counted(told['counts'])}.",
            *[f"Left out: {_counted(told['left_out'])}."] * bool(told["left_out"]),
            *(f"Note: {each}" for each in told["notes"]),
        ]
    )
