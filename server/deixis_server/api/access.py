"""Who is calling: the bearer of a token, or a browser that has signed in with one."""

import time
from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection

from deixis_server.access import rules, sign_ins
from deixis_server.access.keyring import Bearer, Cookies
from deixis_server.api import auditing
from deixis_server.api.hub import Hub, HubParam
from deixis_server.storage.audit import AuditEntry

_COOKIE_PATHS = Cookies(api="/api/v1", pages="/")
# The hub decides when a sign-in expires, and a recording can postpone that. So the cookie lasts
# longer.
_COOKIE_S = 4 * sign_ins.LASTS_S


def _cookie_names(hub: Hub) -> Cookies:
    # Cookies ignore ports, so the name keeps two hubs on one PC apart.
    return Cookies(api=f"deixis_{hub.database.id}_api", pages=f"deixis_{hub.database.id}")


def sign_in(hub: Hub, request: Request, response: Response, bearer: Bearer) -> None:
    hub.keyring.sign_out(bearer_of(hub, request))
    secure, cookies = request.url.scheme == "https", hub.keyring.sign_in(bearer)
    for name, value, path in zip(_cookie_names(hub), cookies, _COOKIE_PATHS, strict=True):
        response.set_cookie(name, value, _COOKIE_S, path=path, secure=secure, httponly=True)


def sign_out(hub: Hub, request: Request, response: Response) -> None:
    hub.keyring.sign_out(bearer_of(hub, request))
    for name, path in zip(_cookie_names(hub), _COOKIE_PATHS, strict=True):
        response.delete_cookie(name, path)


def is_from_another_page(connection: HTTPConnection) -> bool:
    """A browser attaches the cookie to other pages' requests as well, but names their origin."""
    origin = connection.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != connection.headers.get("host")


def bearer_of(hub: Hub, connection: HTTPConnection) -> Bearer | None:
    scheme, _, offered = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return hub.keyring.by_token(offered)
    if is_from_another_page(connection):
        return None
    cookies = Cookies(*(connection.cookies.get(name, "") for name in _cookie_names(hub)))
    return hub.keyring.by_cookies(cookies, for_data=not rules.holds_no_data(_route(connection)[1]))


def _route(connection: HTTPConnection) -> tuple[str, str]:
    return connection.scope.get("method", "SOCKET"), connection.scope["route"].path


def admitted(hub: Hub, connection: HTTPConnection) -> Bearer | None:
    """The caller, if their token's role may call this route."""
    bearer = bearer_of(hub, connection)
    return bearer if bearer and bearer.role in rules.roles_for(*_route(connection)) else None


def is_allowed(hub: Hub, connection: HTTPConnection) -> bool:
    return admitted(hub, connection) is not None


async def require_access(
    hub: HubParam,
    request: Request,
    _documented: Annotated[object, Depends(HTTPBearer(auto_error=False))],
) -> Bearer:
    if (bearer := bearer_of(hub, request)) is None:
        raise HTTPException(
            401,
            "Send a valid token as `Authorization: Bearer TOKEN`, or open the hub's sign-in link.",
            {"WWW-Authenticate": "Bearer"},
        )
    if action := rules.action_of(*_route(request)):
        address = request.client.host if request.client else ""
        what = request.method, auditing.shown_path(request)
        entry = AuditEntry(time.time_ns(), bearer.name, bearer.role, address, action, *what)
        await auditing.begin(hub, request, entry)
    if bearer.role not in (roles := rules.roles_for(*_route(request))):
        raise HTTPException(
            403,
            f"The token {bearer.name} has the role {bearer.role}, and this needs "
            f"{' or '.join(roles)}. An admin makes one with `deixis tokens add`.",
        )
    return bearer


BearerParam = Annotated[Bearer, Depends(require_access)]
