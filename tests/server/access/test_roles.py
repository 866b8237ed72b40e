"""Every route with every role. The table here is written out, and shares nothing with the rules."""

import re

import httpx
import pytest
from websockets.exceptions import InvalidStatus

from tests.support.access import bearing, issue, socket

ROLES = {"o": "operator", "r": "researcher", "a": "agent", "w": "worker"}

# By the roles that may call them besides admin. S is a session, and x any other parameter.
ROUTES = {
    "": """
        GET /tokens, POST /tokens, DELETE /tokens/x, POST /tokens/x/confirm, GET /audit,
        GET /participants/x/withdrawal,
        POST /participants/x/withdraw, GET S/deletion, DELETE S""",
    "oraw": "GET /access, GET /rig, GET /services",
    "a": "HEAD /geometry/x, PUT /geometry/x",
    "w": "PUT /services/x, GET /builds/x/input, PUT /builds/x/output/x",
    "r": "POST /releases",
    "o": """
        POST /sessions, PATCH S, POST S/stop, POST S/close, POST S/markers, POST S/transcribe,
        POST S/propose, POST S/refit, DELETE S/refit,
        DELETE S/personal/x, POST /calibrations, PUT /rooms/x,
        PATCH /rooms/x, DELETE /rooms/x, POST /scene/load, POST /scene/reset, POST /scene/move,
        DELETE /scene, POST /reference-tasks/x/settle, PUT /checklist/plan, DELETE /checklist/plan,
        PUT /participants/x/consent, POST /imports, PUT /imports/x/files/x, POST /imports/x/start,
        DELETE /imports/x, POST /tasks/x/settle""",
    "or": """
        GET /sessions, GET S, GET S/markers, GET S/tasks, GET /rooms, GET /geometry/x, GET /scene,
        GET S/streams.npz, GET S/revision,
        GET /scene/outline, GET S/streams/x.npz, GET S/streams/x.parquet, GET S/streams/x.wav,
        GET S/sync, GET S/sync.svg, GET S/transcript, GET S/export.zip, GET S/scene, GET S/view.png,
        GET S/view.json, GET S/view.zip, GET S/targets, GET S/references, GET S/reference-tasks,
        GET /figures, GET S/references/x/view.png, GET S/references/x/view.json,
        GET S/references/x/view.zip, GET S/references/x/mask.png, GET S/words, GET /export-formats,
        POST S/exports, GET /builds/x, GET /builds/x/file, DELETE /builds/x, GET S/review,
        GET S/review/talk, GET S/review/instant, GET S/review/sound/x, GET S/review/peaks/x,
        GET S/review/movement/x, GET S/review/outline, GET /search, GET /checklist,
        GET /participants, GET /evictions, GET S/personal, POST S/personal, GET /releases,
        GET /releases/x, GET /games, POST /games, GET /games/offer, GET /games/results.zip,
        DELETE /games/x, GET /recalls, POST /releases/x/recalled, GET S/names, PUT S/names/x""",
}
OUTSIDE_THE_API = {
    "GET /metrics": "oraw",
    "GET /admin": "",
    **dict.fromkeys(["GET /", "GET /review", "GET /study", "GET /people", "POST /sign-out"], "or"),
    **dict.fromkeys(["GET /games", "GET /assets/main.js", "GET /docs", "GET /openapi.json"], "or"),
}
# No token opens these, not even an admin's.
SIGNED = {
    "GET /media/clips/x.wav",
    "GET /media/utterances/x/x.wav",
    "GET /media/utterances/x/x.png",
    "POST /api/v1/label-studio/webhook",
    "GET /play/x/sight",
    "GET /play/x/rounds/x.png",
    "POST /play/x/moves",
}
EXPECTED = OUTSIDE_THE_API | {
    f"{method} /api/v1{path.replace('S', '/sessions/x')}": letters
    for letters, listed in ROUTES.items()
    for method, path in map(str.split, listed.split(","))
}


@pytest.fixture(scope="module")
def tokens(hub):
    return {role: issue(hub, role, role) for role in ("admin", *ROLES.values())}


def test_the_table_has_every_route(hub):
    paths = hub.get(f"{hub.url}/openapi.json")["paths"]
    served = {f"{m.upper()} {re.sub(r'{.*?}', 'x', path)}" for path in paths for m in paths[path]}
    assert served | set(OUTSIDE_THE_API) == {*EXPECTED, *SIGNED, "GET /health"}


def test_each_route_admits_its_roles_and_no_other(hub, tokens):
    with httpx.Client(base_url=hub.url, timeout=60) as http:

        def admitted(route):
            replies = {
                r: http.request(*route.split(), headers=bearing(t)) for r, t in tokens.items()
            }
            assert max(each.status_code for each in replies.values()) < 500, route
            return {role for role, each in replies.items() if each.status_code not in (401, 403)}

        assert {route: admitted(route) for route in EXPECTED} == {
            route: {"admin", *map(ROLES.get, letters)} for route, letters in EXPECTED.items()
        }
        assert [admitted(route) for route in SIGNED] == [set()] * len(SIGNED)
        assert {http.request(*route.split()).status_code for route in EXPECTED} == {401}


@pytest.mark.parametrize(
    ("path", "roles"), [("agent", {"agent"}), ("live", {"operator", "researcher"})]
)
def test_each_socket_admits_its_roles_and_no_other(hub, tokens, path, roles):
    def opens(token):
        try:
            with socket(hub, path, bearing(token)):
                return True
        except InvalidStatus:
            return False

    assert {role for role, token in tokens.items() if opens(token)} == {"admin", *roles}


def test_a_refusal_names_the_roles_that_would_do(hub, tokens):
    reply = hub.http.post("/sessions", json={"name": "x"}, headers=bearing(tokens["researcher"]))
    assert "has the role researcher, and this needs admin or operator" in reply.json()["detail"]
    assert hub.get("/rig")["recording"] is None
