"""What the audit log holds, and that no data is sent without an entry in it."""

import json

import psycopg

from deixis_server.storage.database import Database, set_property
from deixis_server.storage.reference_tasks import INVITATION_URL
from tests.support.access import bearing, issue
from tests.support.bench import Bench
from tests.support.processes import deixis
from tests.tiers import postgres_first


def with_a_take(database, start_hub):
    bench = Bench(database)
    bench.add_agent()
    session_id = bench.start(participants=[{"pseudonym": "P1", "role": "main"}])
    bench.run(1)
    (stream,) = bench.finish(session_id).timeline.streams
    return start_hub(database.url), f"/sessions/{session_id}", f"/streams/{stream.id}.npz"


@postgres_first
def test_exports_and_deletions_are_logged_with_who_asked_and_how_it_ended(database, start_hub):
    hub, session, stream = with_a_take(database, start_hub)
    student = bearing(issue(hub, "student", "researcher"))
    for path in (session, f"{session}{stream}?end=0.5", session + stream, f"{session}/export.zip"):
        hub.http.get(path, headers=student).raise_for_status()
    hub.http.delete("/rooms/a%00%1B[2J", headers=student)
    for confirmed in ([], [session.rpartition("/")[2]]):
        hub.http.post("/participants/P1/withdraw", json={"sessions": confirmed})

    logged = json.loads(deixis("audit", "--json", "--hub", hub.url).stdout)["entries"][::-1]
    assert [(e["name"], e["action"], e["path"][7:], e["status"]) for e in logged] == [
        ("hub", "token", "/tokens", 201),
        ("student", "export", session + stream, 200),
        ("student", "export", f"{session}/export.zip", 200),
        ("student", "delete", "/rooms/a??[2J", 403),
        ("hub", "delete", "/participants/(withdrawn)/withdraw", 422),
        ("hub", "delete", "/participants/(withdrawn)/withdraw", 202),
    ]
    shown = deixis("audit", "--name", "student", "--action", "delete", "--hub", hub.url).stdout
    assert "student (researcher, 127.0.0.1)  delete  DELETE /api/v1/rooms/a??[2J  403\n" in shown
    assert shown.endswith("1 of 1 entries.\n")


def test_the_parts_of_a_review_are_logged_as_one_read(sqlite, start_hub):
    hub, session, _ = with_a_take(sqlite, start_hub)
    for part in ("review/movement/0", "review/movement/00", "review/sound/0", "targets"):
        hub.http.get(f"{session}/{part}")
    logged = [(e["action"], e["path"].split("/", 5)[5]) for e in hub.get("/audit")["entries"]]
    assert logged[::-1] == [("review", p) for p in ("review/movement", "review/sound", "targets")]


def test_only_who_runs_the_lab_gets_the_invitation_to_label_studio(sqlite, start_hub):
    with sqlite.write() as tx:
        set_property(tx, INVITATION_URL, "http://127.0.0.1/join")
    hub = start_hub(sqlite.url)
    invited = [
        role
        for role in ("admin", "operator", "researcher", "agent", "worker")
        if "join" in hub.http.get("/services", headers=bearing(issue(hub, role, role))).text
    ]
    assert invited == ["admin", "operator"]


def test_while_the_log_cannot_be_written_nothing_leaves_and_nothing_is_deleted(postgres, start_hub):
    database = Database(url := postgres.new_database())
    hub, session, stream = with_a_take(database, start_hub)
    database.close()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("ALTER TABLE audit RENAME TO away")
        for path in (session + stream, f"{session}/export.zip", f"{session}/transcript"):
            reply = hub.http.get(path)
            assert (reply.status_code, "audit log" in reply.json()["detail"]) == (503, True)
        confirmed = {"sessions": [session.rpartition("/")[2]]}
        assert hub.http.post("/participants/P1/withdraw", json=confirmed).status_code == 503
        assert hub.http.post(f"/sessions/{hub.record()}/stop").is_success
        connection.execute("ALTER TABLE away RENAME TO audit")
    assert hub.http.get(session + stream).is_success
    assert hub.get("/audit")["total"] == 1
