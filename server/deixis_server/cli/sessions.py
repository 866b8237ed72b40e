"""`deixis sessions`, `deixis export` and `deixis delete`."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from deixis.errors import BadInputError, DeixisError, NotFoundError, UnavailableError
from deixis.fields import file_name
from deixis.settings import LOCAL_HUB
from deixis_agents.cli.options import Hub, Json
from deixis_server.cli import erasure, session_tables
from deixis_server.cli.connection import connect

if TYPE_CHECKING:
    from deixis.client import Client, Session

app = typer.Typer()

_OF_STREAMS = ("npz", "parquet", "wav")
_TABLES = ("words", "references")


def _filter(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Which sessions")


def _reading(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="One stream")


Which = Annotated[str | None, typer.Argument(help="A session's id or name.", metavar="[SESSION]")]
Take = Annotated[int | None, typer.Option(help="The take, if several sessions have that name.")]
Pattern = Annotated[str | None, _filter("Case is ignored, and * matches any text.")]
Participant = Annotated[str | None, _filter("A pseudonym.")]
Mark = Annotated[Literal["none", "sound_check", "bad_take"] | None, _filter("How it is marked.")]
Since = Annotated[str | None, _filter("Started then or later: 2026-03-31, or 2026-03-31T14:00.")]
Before = Annotated[str | None, _filter("Started before then.")]
Moment = Annotated[str | None, _reading("Seconds, or a timecode such as 10:00:05:00.")]


@app.command()
def sessions(
    session: Which = None,
    take: Take = None,
    name: Pattern = None,
    participant: Participant = None,
    room: Pattern = None,
    scenario: Pattern = None,
    state: Annotated[
        Literal["recording", "draining", "complete"] | None, _filter("How far it is.")
    ] = None,
    mark: Mark = None,
    since: Since = None,
    before: Before = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only this many of the newest.")] = None,
    as_json: Json = False,
    hub: Hub = LOCAL_HUB,
) -> None:
    """List sessions, newest first, or show one with its streams."""
    filters = _given(name=name, participant=participant, room=room, scenario=scenario, state=state)
    filters |= _given(mark=mark, since=since, before=before, limit=limit)
    found = _choose(connect(hub), session, take, filters)
    if as_json:
        listed = [each.model_dump(mode="json") for each in found]
        typer.echo(json.dumps(listed if session is None else found[0].details))
    elif session is not None:
        session_tables.show_session(found[0])
    elif found:
        session_tables.show_sessions(found)
    else:
        typer.echo("No session fits." if filters else "The hub has no sessions yet.", err=True)


@app.command()
def export(
    session: Which = None,
    take: Take = None,
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            help="zip, bvh, c3d, bwf, bids, xdf, mcap, elan, textgrid or coco; words or "
            "references, as CSV; for a stream, npz, parquet or wav.",
            show_default="as --out ends, else zip or npz",
        ),
    ] = None,
    out: Annotated[Path, typer.Option(help="A folder, or for one session a file.")] = Path(),
    stream: Annotated[str | None, _reading("Its name or id.")] = None,
    start: Moment = None,
    end: Moment = None,
    rate: Annotated[str | None, _reading("Resample to 60, 29.97 or 30000/1001 Hz.")] = None,
    space: Annotated[
        Literal["mocap"] | None, _reading("Transform it into this coordinate frame.")
    ] = None,
    bones: Annotated[Literal["global", "parent"] | None, _reading("Relative to what.")] = None,
    timecode: Annotated[bool, _reading("Add each sample's timecode.", "--timecode")] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Every session.", rich_help_panel="Which sessions")
    ] = False,
    name: Pattern = None,
    participant: Participant = None,
    room: Pattern = None,
    scenario: Pattern = None,
    mark: Mark = None,
    since: Since = None,
    before: Before = None,
    as_json: Json = False,
    hub: Hub = LOCAL_HUB,
) -> None:
    """Save one session, or the complete ones that fit filters. Run it again to resume."""
    from deixis.client.choosing import check_ending, names_a_file

    filters = _given(name=name, participant=participant, room=room, scenario=scenario)
    filters |= _given(mark=mark, since=since, before=before)
    if (session is not None) == bool(filters or everything):
        raise BadInputError("Name one session, or else choose several with filters or --all.")
    reading = _given(start=start, end=end, rate=rate, space=space, bones=bones)
    reading |= _given(timecode=timecode or None)
    client, is_file = connect(hub), names_a_file(out)
    if is_file and session is None:
        raise BadInputError(f"Each session gets a file of its own. Name a folder, not {out}.")
    form = _format(client, form or (out.suffix[1:] if is_file else None), stream, reading)
    if is_file:
        check_ending(out, _ending(form))
    found = _choose(client, session, take, filters | ({} if session else {"state": "complete"}))
    if not found:
        raise NotFoundError("No complete session fits. `deixis sessions` lists them all.")
    stems = Counter(_stem(each).casefold() for each in found)
    saved, failed = [], 0
    for each in found:
        # Two names can give the same file name, so such sessions get a folder named by their id.
        place = out / each.id if stems[_stem(each).casefold()] > 1 else out
        try:
            path = _save(each, form, place, is_file, stream, reading)
        except DeixisError as error:
            if session is not None or isinstance(error, UnavailableError):
                raise
            failed += 1
            typer.echo(f"{each.name}, take {each.take}: {error}", err=True)
            continue
        saved.append({"id": each.id, "name": each.name, "take": each.take, "path": str(path)})
        if not as_json:
            typer.echo(path)
    if as_json:
        typer.echo(json.dumps(saved))
    if failed:
        raise DeixisError(f"{failed} of {len(found)} sessions were not exported, as told above.")


@app.command()
def delete(
    session: Annotated[str, typer.Argument(help="A session's id or name.")],
    take: Take = None,
    confirm: Annotated[
        str | None, typer.Option(help="Repeat its name or id to skip the prompt.")
    ] = None,
    as_json: Json = False,
    hub: Hub = LOCAL_HUB,
) -> None:
    """Erase one session and all that was made from it, and free its disk space.

    There is no undo.
    """
    client = connect(hub)
    # The session is looked up in the list, so that one that cannot be opened can be deleted.
    named = [s for s in client.sessions() if session in (s.id, s.name) and take in (None, s.take)]
    found = named[0] if len(named) == 1 else client.session(session, take)
    shown = client.request("GET", f"/sessions/{found.id}/deletion")
    typer.echo("This permanently erases, with its transcript, references and tasks:", err=as_json)
    erasure.show(shown, err=as_json)
    typed = confirm or typer.prompt("Type its name to go on", err=as_json)
    if typed.strip() not in (found.name, found.id):
        raise BadInputError(f"Nothing was erased: that is not {found.name!r}.")
    done = erasure.follow(client, client.request("DELETE", f"/sessions/{found.id}"))
    if as_json:
        typer.echo(json.dumps(done))
    else:
        erasure.report(done)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _choose(
    client: "Client", session: str | None, take: int | None, filters: dict[str, Any]
) -> list["Session"]:
    if session is None:
        if take is not None:
            raise BadInputError("--take goes with a session's name. Give that too.")
        if filters.get("mark") == "none":
            filters = filters | _given(mark="")
        return client.sessions(**filters)
    if filters:
        raise BadInputError(f"Give either a session or --{min(filters)}.")
    return [client.session(session, take)]


def _format(client: "Client", form: str | None, stream: str | None, reading: dict[str, Any]) -> str:
    known = _OF_STREAMS if stream is not None else (*client.formats(), *_TABLES)
    form = form.lower() if form else known[0]
    if form == "csv":
        raise BadInputError("Only --format words and --format references are saved as CSV.")
    if form not in known:
        if form in _OF_STREAMS:
            raise BadInputError(f"{form} holds one stream. Name it with --stream.")
        whose = "A session" if stream is None else "A stream"
        raise BadInputError(f"{whose} has no format {form!r}. Give --format {', '.join(known)}.")
    allowed = {"start", "end"} if form == "words" else set()
    if stream is None and (unused := reading.keys() - allowed):
        raise BadInputError(f"{form} is of the whole session. --{min(unused)} goes with --stream.")
    return form


def _ending(form: str) -> str:
    from deixis.client.choosing import export_ending

    return "csv" if form in _TABLES else form if form in _OF_STREAMS else export_ending(form)


def _stem(session: "Session") -> str:
    return f"{file_name(session.name)}-take{session.take}"


def _save(
    session: "Session",
    form: str,
    place: Path,
    is_file: bool,
    stream: str | None,
    reading: dict[str, Any],
) -> Path:
    def named(part: str) -> Path:
        return place if is_file else place / f"{_stem(session)}-{file_name(part)}.{_ending(form)}"

    if stream is not None:
        chosen = session.stream(stream)
        return session.save(chosen, named(chosen.name), **reading)
    if form in _TABLES:
        with session_tables.plain_warnings():
            rows = session.words(**reading) if form == "words" else session.references()
        return rows.to_csv(named(form))
    return session.export(form, place)
