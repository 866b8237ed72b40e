"""The command that imports files."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from deixis.errors import BadInputError, DeixisError, UnavailableError, describe_invalid
from deixis.settings import LOCAL_HUB
from deixis_agents.cli.options import Hub, Json
from deixis_server.cli.connection import connect, showing

if TYPE_CHECKING:
    from deixis.client import Client, Progress
    from deixis_server.datasets.imports.request import NewImport, Summary

app = typer.Typer()

_PART_BYTES = 2**20


def _option(about: str, panel: str | None = None, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, help=about, rich_help_panel=panel, **more)


@app.command("import")
def import_files(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="WAV, FLAC, Motive CSV, C3D, WhisperX JSON, TextGrid or ELAN; or a session zip."
        ),
    ],
    session: Annotated[str | None, _option("Add to this session: its id or name.")] = None,
    take: Annotated[int | None, _option("Which take of that name.")] = None,
    name: Annotated[
        str | None, _option("The name of a new session.", show_default="the first file's")
    ] = None,
    main: Annotated[str | None, _option("The main speaker's pseudonym.")] = None,
    interlocutor: Annotated[str | None, _option("The interlocutor's pseudonym.")] = None,
    at: Annotated[
        str | None, _option("Seconds or a timecode: where files without timecode begin.", "Time")
    ] = None,
    timecode: Annotated[bool, _option("Place files by their timecode.", "Time")] = True,
    timecode_rate: Annotated[
        str | None, _option("The rate for files that state none, such as 25 or 29.97df.", "Time")
    ] = None,
    timecode_channel: Annotated[
        int | None, _option("The channel with LTC.", "Time", show_default="searched for")
    ] = None,
    speakers: Annotated[
        str | None,
        _option("Who speaks on each channel, with - for nobody: main,interlocutor,-", "Recordings"),
    ] = None,
    up_axis: Annotated[
        Literal["y", "z"] | None,
        _option(
            "The up axis of the mocap export.",
            "Recordings",
            show_default="y, or as a C3D file says",
        ),
    ] = None,
    speaker: Annotated[
        list[str] | None, _option("LABEL=SPEAKER: the speaker of a tier or label.", "Transcripts")
    ] = None,
    tier: Annotated[list[str] | None, _option("Take only this tier.", "Transcripts")] = None,
    corrected: Annotated[
        bool, _option("A person has checked the text.", "Transcripts", "--corrected")
    ] = False,
    replace: Annotated[
        bool, _option("Replace the session's present transcript.", "Transcripts", "--replace")
    ] = False,
    dry_run: Annotated[
        bool, _option("Say where files would go, and store nothing.", None, "--dry-run")
    ] = False,
    as_json: Json = False,
    hub: Hub = LOCAL_HUB,
) -> None:
    """Take recordings and transcripts into a new or existing session, or restore a session zip."""
    if take is not None and session is None:
        raise BadInputError("--take picks among the takes of --session. Give that too.")
    channels = [each.strip() for each in speakers.split(",")] if speakers else []
    roles = {role: who for role, who in (("main", main), ("interlocutor", interlocutor)) if who}
    request = _request(
        files=[{"name": path.name, "size": _size(path)} for path in files],
        session_id=session,
        name=name,
        at=at,
        use_timecode=timecode,
        timecode_rate=timecode_rate,
        timecode_channel=timecode_channel,
        speakers=[None if each in ("", "-") else each for each in channels],
        up_axis=up_axis,
        labels=dict(map(_pair, speaker or [])),
        tiers=tier or [],
        corrected=corrected,
        replace=replace,
        dry_run=dry_run,
    )
    if roles and (session is not None or request.files[0].kind == "zip"):
        raise BadInputError(
            "--main and --interlocutor are for a new session. Click another's name in the "
            "dashboard to change its participants."
        )
    request = request.model_copy(update={"roles": tuple(roles)})
    if dry_run and session is None:
        from deixis_server.datasets.imports import build as import_build

        with showing("Reading") as progress:
            summary = import_build.dry_run(request, files, progress)  # type: ignore[arg-type]
    else:
        client = connect(hub)
        if session is not None:
            request = request.model_copy(update={"session_id": client.session(session, take).id})
        summary = _run(client, request, files)
        if session is None and request.files[0].kind != "zip":
            _name_participants(client, summary, roles)
    typer.echo(summary.model_dump_json(indent=2) if as_json else "\n".join(_lines(summary)))


def _request(**fields: Any) -> "NewImport":
    from pydantic import ValidationError

    from deixis_server.datasets.imports.request import NewImport

    try:
        return NewImport(**fields)
    except ValidationError as error:
        raise BadInputError(f"Check {describe_invalid(error.errors()[:1])}.") from error


def _size(path: Path) -> int:
    try:
        with path.open("rb") as file:
            return file.seek(0, 2)
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error


def _pair(text: str) -> tuple[str, str]:
    label, _, speaker = text.rpartition("=")
    if not (label and speaker):
        raise BadInputError(f"Cannot read --speaker {text!r}. Write it as SPEAKER_00=main.")
    return label, speaker.strip()


def _run(client: "Client", request: "NewImport", paths: list[Path]) -> "Summary":
    from deixis_server.datasets.imports.request import Summary

    route = "/imports/" + client.request("POST", "/imports", request.model_dump(mode="json"))["id"]
    try:
        with showing("Sending") as progress:
            for number, path in enumerate(paths):
                digest = hashlib.sha256()
                parts = _parts(path, request, number, digest.update, progress)
                received = client.request("PUT", f"{route}/files/{number}", content=parts)
                if received["sha256"] != digest.hexdigest():
                    raise UnavailableError(
                        f"{path.name} was damaged during the upload. Import it again."
                    )
        build_id = client.request("POST", f"{route}/start")["id"]
    except BaseException:
        with suppress(DeixisError):
            client.request("DELETE", route)
        raise
    with showing("Importing") as progress:
        try:
            return Summary(**client.wait(build_id, progress).result)
        except KeyboardInterrupt:
            typer.echo("The hub has the files, and goes on with the import.", err=True)
            raise


def _name_participants(client: "Client", summary: "Summary", roles: dict[str, str]) -> None:
    route = f"/sessions/{summary.session_id}"
    if roles:
        named = [{"role": role, "pseudonym": pseudonym} for role, pseudonym in roles.items()]
        client.request("PATCH", route, {"participants": named})
    elif not client.request("GET", route)["participants"]:
        typer.echo(
            "This is a new session with no participants, so no withdrawal finds it and no release "
            "takes it. Run this again with --main and --interlocutor. A take's backup goes into "
            "that take, with --session.",
            err=True,
        )


def _parts(
    path: Path,
    request: "NewImport",
    number: int,
    see: Callable[[bytes], None],
    progress: "Progress",
) -> Iterator[bytes]:
    sizes = [file.size for file in request.files]
    try:
        with path.open("rb") as file:
            while part := file.read(_PART_BYTES):
                see(part)
                progress((sum(sizes[:number]) + file.tell()) / sum(sizes), path.name)
                yield part
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error


def _lines(summary: "Summary") -> Iterator[str]:
    for file in summary.files:
        timecode = f", {file.timecode}" if file.timecode else ""
        yield f"{file.name}: {file.format}, {file.duration_s:.3f} s{timecode}"
        yield from (f"  {each}" for each in file.holds)
        if file.placed_by:
            bound = (
                "with no known bound" if file.error_ms is None else f"within {file.error_ms:g} ms"
            )
            drift = "" if file.drift_ppm is None else f" Its clock ran {file.drift_ppm:+.1f} ppm."
            yield f"  Placed at {file.start_s:.4f} s by {file.placed_by}, {bound}.{drift}"
        yield from (f"  {note}" for note in file.notes)
    if summary.session_id is None:
        yield "Nothing was stored."
    else:
        did = "Imported into" if summary.changed else "All of this was already in"
        yield f"{did} {summary.name}, take {summary.take} ({summary.session_id})."
