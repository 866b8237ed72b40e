"""Which roles may call each route, and which calls go into the audit log.

Routes are patterns over `METHOD /path`, with the path as it is declared, less `/api/v1`. The first
that fits holds. A route that none fits is for admins alone, and they may call all.
"""

from fnmatch import fnmatchcase
from functools import cache
from typing import TypeVar, get_args

from deixis_server.storage.audit import Action
from deixis_server.storage.tokens import TokenRole

Rule = TypeVar("Rule")

_PEOPLE: tuple[TokenRole, ...] = ("operator", "researcher")

PAGES = ("/", "/review", "/study", "/people", "/games", "/admin")

_ROLES: dict[str, tuple[TokenRole, ...]] = {
    "* /tokens* | * /audit | GET /admin | * /participants/*/withdraw*": (),
    "DELETE /sessions/{session_id} | GET /sessions/*/deletion": (),
    "GET /access | GET /rig | GET /services | GET /metrics": get_args(TokenRole),
    "SOCKET /agent | HEAD /geometry/* | PUT /geometry/*": ("agent",),
    "PUT /services/* | GET /builds/*/input | PUT /builds/*/output/*": ("worker",),
    "GET * | SOCKET /live | POST /sign-out": _PEOPLE,
    # A personal tag only hides more.
    "POST /sessions/*/exports | DELETE /builds/* | POST /sessions/*/personal": _PEOPLE,
    "POST /releases/*/recalled | PUT /sessions/*/names/*": _PEOPLE,
    "* /games*": _PEOPLE,
    "POST /releases": ("researcher",),
    "* /sessions* | * /scene* | * /rooms/* | * /imports* | * /checklist/plan": ("operator",),
    "POST /calibrations | PUT /participants/*/consent": ("operator",),
    "POST /tasks/* | POST /reference-tasks/*": ("operator",),
}

_ACTIONS: dict[str, Action] = {
    "POST /tokens* | DELETE /tokens/*": "token",
    "PUT /participants/*/consent | PUT /sessions/*/names/*": "consent",
    "DELETE /sessions/* | DELETE /rooms/* | DELETE /builds/* | DELETE /checklist/plan": "delete",
    "POST /participants/*/withdraw | DELETE /games/* | POST /releases/*/recalled": "delete",
    "POST /sessions/*/exports | POST /releases | GET /builds/*/file | GET /games/*.zip": "export",
    "GET /sessions/*/streams* | GET /sessions/*.zip": "export",
    "GET /sessions/*/transcript | GET /sessions/*/words | GET /sessions/*/references": "export",
    "GET /sessions/*/review | GET /sessions/*/review/talk | GET /sessions/*/targets": "review",
    "GET /sessions/*/review/sound/* | GET /sessions/*/review/movement/*": "review",
    "GET /sessions/*/names": "review",
}


def _first(rules: dict[str, Rule], method: str, path: str) -> Rule | None:
    route = f"{method} {path.removeprefix('/api/v1')}"
    fitting = (
        r for key, r in rules.items() if any(fnmatchcase(route, p) for p in key.split(" | "))
    )
    return next(fitting, None)


def holds_no_data(path: str) -> bool:
    """These are the same on every hub."""
    return path in (*PAGES, "/assets/{name}", "/docs", "/openapi.json", "/sign-out")


@cache
def roles_for(method: str, path: str) -> tuple[TokenRole, ...]:
    return tuple(dict.fromkeys(("admin", *(_first(_ROLES, method, path) or ()))))


@cache
def action_of(method: str, path: str) -> Action | None:
    return _first(_ACTIONS, method, path)
