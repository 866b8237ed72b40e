"""`Client`, which connects to a hub and finds its sessions."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from deixis.client.builds import Builds, Progress
from deixis.client.progress import or_shown
from deixis.client.rows import Rows
from deixis.client.session import Session
from deixis.errors import BadInputError, NotFoundError
from deixis.hub_calls import Connection
from deixis.models import BuildStatus, Mark, SessionState

_LOCAL_HUB = "http://127.0.0.1:8420"
_PAGE = 200


class Client:
    """A connection to a hub, by default the one in DEIXIS_HUB and DEIXIS_TOKEN.

    There is nothing to close. `hub` may be the sign-in link. `timeout_s` is how long a reply may
    take to begin. Waits and downloads survive a hub that is unreachable for up to `patience_s`.
    """

    def __init__(
        self,
        hub: str | None = None,
        token: str | None = None,
        *,
        timeout_s: float = 600,
        patience_s: float = 60,
    ) -> None:
        address, _, query = (hub or os.environ.get("DEIXIS_HUB") or _LOCAL_HUB).partition("?")
        self.hub = address.strip().rstrip("/").removesuffix("/api/v1")
        linked = dict(parse_qsl(query)).get("token")
        if not (token := token or linked or os.environ.get("DEIXIS_TOKEN")):
            raise BadInputError(
                "Give token, or set DEIXIS_TOKEN. An admin makes one on the hub's Access page."
            )
        self._connection = Connection(self.hub, token, timeout_s)
        self._builds = Builds(self._connection, patience_s)

    def __repr__(self) -> str:
        return f"Client({self.hub!r})"

    def sessions(
        self,
        *,
        name: str | None = None,
        participant: str | None = None,
        room: str | None = None,
        scenario: str | None = None,
        state: SessionState | None = None,
        mark: Mark | None = None,
        since: date | str | None = None,
        before: date | str | None = None,
        limit: int | None = None,
    ) -> Rows[Session]:
        """The sessions that pass every filter, newest first, and at most `limit` of them.

        Name, room and scenario ignore case, and `*` in them stands for any text. `mark=""` leaves
        out sound checks and bad takes. A date or time with no zone is in this PC's zone.
        """
        filters = {"name": name, "participant": participant, "room": room, "scenario": scenario}
        filters |= {"state": state, "mark": mark, "since": _zoned(since), "before": _zoned(before)}
        # A session that starts meanwhile pushes another onto the next page, so ids can repeat.
        found: dict[str, Session] = {}
        for offset in count(0, _PAGE):
            size = _PAGE if limit is None else min(limit, _PAGE)
            page = self.request(
                "GET", "/sessions", None, filters | {"limit": size, "offset": offset}
            )
            found |= {each["id"]: self._session(each) for each in page["sessions"]}
            if offset + _PAGE >= page["total"] or (limit is not None and len(found) >= limit):
                break
        return Rows(Session, list(found.values())[:limit])

    def session(self, id_or_name: str, take: int | None = None) -> Session:
        """The session with that id or name. Give `take` if the name has several takes."""
        if take is None and re.fullmatch(r"[0-9a-f]{8,32}", id_or_name):
            with suppress(NotFoundError):
                return self._session(self.request("GET", f"/sessions/{id_or_name}"))
        alike = self.sessions(name=id_or_name)
        named = [each for each in alike if each.name == id_or_name]
        if not named:
            names = dict.fromkeys(repr(each.name) for each in alike or self.sessions(limit=20))
            hint = f"Its latest are {', '.join(list(names)[:5])}." if names else "It has none yet."
            raise NotFoundError(
                f"The hub has no session with the id or name {id_or_name!r}. {hint}"
            )
        found = [each for each in named if take in (None, each.take)]
        if len(found) == 1:
            return found[0]
        takes = ", ".join(str(number) for number in sorted(each.take for each in named))
        if not found:
            raise NotFoundError(f"{id_or_name!r} has no take {take}, only {takes}.")
        raise BadInputError(
            f"{id_or_name!r} has the takes {takes}. Say which with --take, or take= in Python."
        )

    def formats(self) -> dict[str, str]:
        """The names of the export formats, each with a line that describes it."""
        return {each["name"]: each["about"] for each in self.request("GET", "/export-formats")}

    def request(
        self,
        method: str,
        path: str,
        json: object = None,
        params: Mapping[str, Any] | None = None,
        content: bytes | Iterable[bytes] | None = None,
    ) -> Any:
        """Calls any route under /api/v1, and returns its JSON, or None for an empty reply."""
        return self._connection.request(method, path, params, json=json, content=content)

    def wait(self, build_id: str, progress: Progress | None = None) -> BuildStatus:
        """Waits until a job is done. If the job failed, its reason is raised."""
        with or_shown(progress, build_id) as report:
            return self._builds.wait(build_id, report)

    def download(
        self, build_id: str, path: str | os.PathLike[str], progress: Progress | None = None
    ) -> Path:
        """Waits for a job, and saves its file as `path`, or into `path` if that is a folder.

        An interrupted download is resumed. The file gets its name only once its SHA-256 is right.
        """
        with or_shown(progress, build_id) as report:
            return self._builds.download(build_id, Path(path), report)

    def _session(self, reply: dict[str, Any]) -> Session:
        return Session.of(reply, self._connection, self._builds)


def _zoned(given: date | str | None) -> str | None:
    if given is None:
        return None
    try:
        return datetime.fromisoformat(str(given)).astimezone().isoformat()
    except (ValueError, OverflowError, OSError) as error:
        raise BadInputError(
            f"{given!r} is not a date such as 2026-03-31, or a time such as 2026-03-31T14:00."
        ) from error
