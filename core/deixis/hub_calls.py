"""Requests to a hub's REST API. A failure is raised as a `DeixisError`."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx

from deixis import tls
from deixis.errors import (
    BadInputError,
    ConflictError,
    DeixisError,
    NotFoundError,
    UnavailableError,
)

# The header of a download of samples that gives the session's revision at its start.
REVISION_HEADER = "Deixis-Revision"

_ERRORS: dict[int, type[DeixisError]] = {
    403: BadInputError,
    404: NotFoundError,
    409: ConflictError,
    413: BadInputError,
    422: BadInputError,
    tls.UPGRADE_REQUIRED: BadInputError,
}
_CONNECT_S = 5


class NoAnswerError(UnavailableError):
    """The hub was not reached, or fell silent. Asking again may help."""


class Connection:
    """`hub` is an address as agents take it, and paths are under /api/v1."""

    def __init__(self, hub: str, token: str, timeout_s: float = 60) -> None:
        # The query is dropped, because a sign-in link has a token there.
        self.hub = hub = tls.secured(hub.partition("?")[0], token)
        scheme, _, rest = (hub if "://" in hub else f"http://{hub}").partition("://")
        self._api = f"{scheme.replace('ws', 'http')}://{rest.rstrip('/')}/api/v1"
        if not token.strip().isprintable():
            raise BadInputError("The token must be one line. Set DEIXIS_TOKEN to a valid one.")
        self._http = httpx.Client(
            headers={b"Authorization": f"Bearer {token.strip()}".strip().encode()},
            timeout=httpx.Timeout(timeout_s, connect=_CONNECT_S),
            # With no socket kept between requests, there is nothing for a caller to close.
            limits=httpx.Limits(max_keepalive_connections=0),
            verify=tls.trust(token) if self._api.startswith("https") else True,
            trust_env=False,  # A lab PC's web proxy does not reach the lab.
        )

    @contextmanager
    def open(
        self, method: str, path: str, params: Mapping[str, Any] | None = None, **sent: Any
    ) -> Iterator[httpx.Response]:
        """A successful reply, not yet read. Parameters that are None are left out."""
        given = {name: value for name, value in (params or {}).items() if value is not None}
        try:
            with self._http.stream(method, self._api + path, params=given or None, **sent) as reply:
                if not reply.is_success:
                    raise self._refusal(reply)
                yield reply
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise self._no_answer(tls.explained(error)) from error

    def request(
        self, method: str, path: str, params: Mapping[str, Any] | None = None, **sent: Any
    ) -> Any:
        with self.open(method, path, params, **sent) as reply:
            return self._parsed(reply)

    def fetch(self, path: str, params: Mapping[str, Any] | None = None) -> bytes:
        with self.open("GET", path, params) as reply:
            return reply.read()

    def _parsed(self, reply: httpx.Response) -> Any:
        content = reply.read()
        try:
            return json.loads(content) if content or not reply.is_success else None
        except ValueError as error:
            raise self._no_answer(f"status {reply.status_code}, and no JSON") from error

    def _refusal(self, reply: httpx.Response) -> DeixisError:
        if reply.status_code == 500:
            return UnavailableError(
                f"The hub at {self.hub} had an internal error. Its log says why."
            )
        content = self._parsed(reply)
        if reply.status_code == 401:
            return BadInputError(
                f"The hub at {self.hub} refused the token. Set DEIXIS_TOKEN to a valid one."
            )
        detail = content.get("detail", reply.text) if isinstance(content, dict) else reply.text
        return _ERRORS.get(reply.status_code, UnavailableError)(detail)

    def _no_answer(self, cause: str) -> NoAnswerError:
        return NoAnswerError(
            f"No hub answers at {self.hub} ({cause}). Start it, or name it with --hub."
        )


def call(hub: str, token: str, method: str, path: str, body: object = None) -> Any:
    """Make one request. A body of bytes is sent as it is, and any other as JSON."""
    sent: dict[str, Any] = {"content" if isinstance(body, bytes) else "json": body}
    return Connection(hub, token).request(method, path, **sent)
