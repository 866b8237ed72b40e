"""One request to a hub's REST API, with its failures as ours."""

from typing import Any

import httpx

from deixis.errors import (
    BadInputError,
    ConflictError,
    DeixisError,
    NotFoundError,
    UnavailableError,
    first_line,
)

_ERRORS: dict[int, type[DeixisError]] = {404: NotFoundError, 409: ConflictError, 422: BadInputError}
_TIMEOUT = httpx.Timeout(60, connect=5)


def call(hub: str, token: str, method: str, path: str, body: object = None) -> Any:
    """`hub` is an address as agents take it, and `path` is under /api/v1. Bytes go as a file."""
    scheme, _, rest = (hub if "://" in hub else f"http://{hub}").partition("://")
    url = f"{scheme.replace('ws', 'http')}://{rest.rstrip('/')}/api/v1{path}"
    headers = {"Authorization": f"Bearer {token}"}
    sent: dict[str, Any] = {"content" if isinstance(body, bytes) else "json": body}
    try:
        # A lab PC's web proxy does not reach the lab.
        reply = httpx.request(
            method, url, headers=headers, timeout=_TIMEOUT, trust_env=False, **sent
        )
        content = None if reply.status_code == 204 else reply.json()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise UnavailableError(
            f"No hub answers at {hub} ({first_line(error)}). Start it, or name it with --hub."
        ) from error
    if reply.status_code == 401:
        raise BadInputError(f"The hub at {hub} refused the token. Set DEIXIS_TOKEN to the hub's.")
    if reply.is_error:
        detail = (content or {}).get("detail", reply.text)
        raise _ERRORS.get(reply.status_code, UnavailableError)(detail)
    return content
