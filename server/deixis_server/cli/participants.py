"""Commands for consent and withdrawal."""

import json
from typing import Annotated, Any
from urllib.parse import quote

import typer

from deixis.errors import BadInputError
from deixis.settings import LOCAL_HUB
from deixis_agents.cli.options import Hub, Json
from deixis_server.cli import erasure
from deixis_server.cli.connection import connect

app = typer.Typer(help="Record consent, and withdraw participants.", no_args_is_help=True)


def _path(pseudonym: str) -> str:
    return f"/participants/{quote(pseudonym, safe='')}"


def _agreed(consent: dict[str, Any] | None) -> str:
    if consent is None:
        return "no consent recorded"
    if not consent["release"]:
        return "not to be released"
    return f"may be released {'with' if consent['audio'] else 'without'} audio"


@app.command("list")
def list_participants(hub: Hub = LOCAL_HUB, as_json: Json = False) -> None:
    """List all participants, with their sessions and consent."""
    client = connect(hub)
    people = client.request("GET", "/participants")
    if as_json:
        typer.echo(json.dumps(people))
        return
    for each in people:
        agreed = _agreed(each["consent"])
        if each["unconfirmed"]:
            agreed = f"unconfirmed after a restore (was: {_agreed(each['unconfirmed'])})"
        typer.echo(f"{each['pseudonym']}: {each['sessions']} recorded, {agreed}")


@app.command()
def consent(
    pseudonyms: list[str],
    release: Annotated[bool | None, typer.Option(help="Their sessions may be published.")] = None,
    audio: Annotated[bool | None, typer.Option(help="Their voices may be published too.")] = None,
    note: Annotated[
        str | None, typer.Option(help="A note, such as the form's version. It is never released.")
    ] = None,
    new: Annotated[
        bool,
        typer.Option(
            "--new", help="Accept a pseudonym that is like another, or that was withdrawn."
        ),
    ] = False,
    hub: Hub = LOCAL_HUB,
) -> None:
    """Record participants' consent. An option that is not given keeps its value, at first yes."""
    from deixis_server.datasets.privacy.participants import alike

    client = connect(hub)
    known = {each["pseudonym"]: each for each in client.request("GET", "/participants")}
    for pseudonym in pseudonyms:
        if not new and pseudonym not in known and (others := alike(pseudonym, known)):
            raise BadInputError(
                f"Nothing was recorded: nobody is called {pseudonym!r}. Did you mean "
                f"{others[0]!r}? If not, add --new."
            )
    given = {"release": release, "audio": audio, "note": note}
    given = {name: value for name, value in given.items() if value is not None}
    for pseudonym in pseudonyms:
        person = known.get(pseudonym, {"consent": None, "sessions": 0})
        first = {} if person["consent"] else {"release": True, "audio": True}
        if unconfirmed := person.get("unconfirmed"):
            first = {name: unconfirmed[name] for name in first}
        agreed = (person["consent"] or first) | given
        seen = {} if new and pseudonym not in known else {"seen": dict.fromkeys(first)}
        client.request("PUT", f"{_path(pseudonym)}/consent", json=first | given | seen)
        was = _agreed(person["consent"])
        told = f"{pseudonym}: {_agreed(agreed)}"
        told += f" (was: {was})" * (bool(person["consent"]) and was != _agreed(agreed))
        typer.echo(told + " (is in no session yet)" * (not person["sessions"]))
    for each in client.request("GET", "/recalls"):
        if set(pseudonyms) & set(each["participants"]):
            typer.echo(each["message"])


@app.command()
def withdraw(
    pseudonym: str,
    confirm: Annotated[
        str | None, typer.Option(help="Repeat the pseudonym to skip the prompt.")
    ] = None,
    hub: Hub = LOCAL_HUB,
) -> None:
    """Erase every session that a participant is in, here and in Label Studio. There is no undo."""
    client = connect(hub)
    shown = client.request("GET", f"{_path(pseudonym)}/withdrawal")
    typer.echo(f"This permanently erases {pseudonym}'s consent, and:")
    erasure.show(shown)
    for other in shown["alike"]:
        typer.echo(f"{other} stays. If that is the same person, withdraw that pseudonym too.")
    if unnamed := shown["unnamed"]:
        typer.echo(
            f"These sessions have no participants. If this person is in one, add them to it "
            f"first: {'; '.join(unnamed)}."
        )
    if (confirm or typer.prompt("Type the pseudonym to go on")).strip() != pseudonym:
        raise BadInputError(f"Nothing was erased: that is not {pseudonym!r}.")
    ids = [each["id"] for each in shown["sessions"]]
    done = client.request("POST", f"{_path(pseudonym)}/withdraw", json={"sessions": ids})
    erasure.report(erasure.follow(client, done))
