"""Commands for tokens and the audit log."""

import json
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import quote

import typer

from deixis.settings import LOCAL_HUB
from deixis_agents.cli.options import Hub, Json
from deixis_server.cli.connection import connect
from deixis_server.settings import load_settings

if TYPE_CHECKING:
    from deixis.client import Client

app = typer.Typer(help="Issue and revoke tokens.", no_args_is_help=True)


def _connect(hub: str) -> "Client":
    """Connect to the hub. On the hub's own PC, the token may come from its data folder."""
    from deixis.client import Client

    settings = load_settings()
    if settings.token is None and hub == LOCAL_HUB and (settings.data / "token").is_file():
        return Client(settings.local_url, settings.admin_token())
    return connect(hub)


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="The PC or person, such as mocap-pc.")],
    role: Annotated[Literal["admin", "operator", "researcher", "agent", "worker"], typer.Option()],
    hub: Hub = LOCAL_HUB,
    as_json: Json = False,
) -> None:
    """Print a new token. The hub keeps only its hash, so it is shown this once."""
    made = _connect(hub).request("POST", "/tokens", {"name": name, "role": role})
    typer.echo(json.dumps(made) if as_json else made["token"])


@app.command("list")
def list_tokens(hub: Hub = LOCAL_HUB, as_json: Json = False) -> None:
    """List every token that was issued."""
    found = _connect(hub).request("GET", "/tokens")
    lines = [
        f"{each['name']:<24} {each['role']:<10} made {each['made_at'][:10]}"
        + (f", revoked {each['revoked_at'][:10]}" if each["revoked_at"] else "")
        + ", unconfirmed since a restore" * each["unconfirmed"]
        for each in found
    ]
    nothing = "There is only the hub's own token. Make one with `deixis tokens add`."
    typer.echo(json.dumps(found) if as_json else "\n".join(lines) or nothing)


@app.command()
def revoke(name: str, hub: Hub = LOCAL_HUB) -> None:
    """Revoke a token at once. An agent that uses it keeps its samples until it has a new token."""
    _connect(hub).request("DELETE", f"/tokens/{quote(name, safe='')}")
    typer.echo(f"{name} is revoked.")


@app.command()
def confirm(names: list[str], hub: Hub = LOCAL_HUB) -> None:
    """Let tokens from a restored backup work again. Leave out any that was revoked after it."""
    for name in names:
        _connect(hub).request("POST", f"/tokens/{quote(name, safe='')}/confirm")
        typer.echo(f"{name} is confirmed.")


def audit(
    name: Annotated[str | None, typer.Option(help="Only this token's entries.")] = None,
    action: Literal["export", "review", "delete", "consent", "token"] | None = None,
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 50,
    offset: Annotated[int, typer.Option(min=0, help="Skip this many of the newest.")] = 0,
    hub: Hub = LOCAL_HUB,
    as_json: Json = False,
) -> None:
    """Show who exported or deleted what, newest first."""
    asked = {"name": name, "action": action, "limit": limit, "offset": offset}
    page = _connect(hub).request("GET", "/audit", None, asked)
    lines = [
        "{at}  {name} ({role}, {address})  {action}  {method} {path}  ".format(**each)
        + str(each["status"] or "unanswered")
        for each in page["entries"]
    ]
    lines.append(f"{len(lines)} of {page['total']} entries.")
    typer.echo((json.dumps(page) if as_json else "\n".join(lines)).encode())
