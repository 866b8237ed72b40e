from datetime import UTC, datetime, timedelta, timezone

from deixis.clocks import Instant
from deixis.rig import Rig
from deixis_server.recording.control import NewSession
from deixis_server.storage import sessions
from deixis_server.storage.session_filters import SessionFilter, matching

MARCH = datetime(2026, 3, 1, tzinfo=UTC)


def test_each_filter_finds_its_sessions_and_counts_them_all(database):
    both = [{"pseudonym": "P1", "role": "main"}, {"pseudonym": "P1", "role": "interlocutor"}]
    details = [
        ({"name": "Tour a", "room": "Küche", "participants": both}, {}),
        ({"name": "tour_a", "scenario": "Free"}, {"mark": "bad_take"}),
        ({"name": "100%/\\'", "participants": both[:1]}, {"state": "complete"}),
    ]
    with database.write() as tx:
        for day, (told, later) in enumerate(details):
            wall_ns = int((MARCH + timedelta(day)).timestamp()) * 10**9
            begun = NewSession(**told).begin(Rig(), Instant("e", day), wall_ns)
            sessions.save(tx, sessions.StoredSession(**vars(begun) | later))

    def found(limit=9, offset=0, **wanted):
        with database.read() as tx:
            page, total = matching(tx, SessionFilter(**wanted), limit, offset)
        return [each.start.ns for each in page], total

    assert found() == ([2, 1, 0], 3)
    assert found(name="TOUR*", limit=1, offset=1) == ([0], 2)
    assert found(name="tour_a") == found(scenario="free") == found(mark="bad_take") == ([1], 1)
    assert found(name="100%/\\'") == found(name="*%*") == found(state="complete") == ([2], 1)
    assert found(participant="P1") == found(mark="") == ([2, 0], 2)
    assert found(participant="P1", room="küche") == ([0], 1)
    assert found(name="tour") == found(participant="P") == ([], 0)
    assert found(since="2026-03-02", before="2026-03-03") == ([1], 1)
    assert found(before=datetime(2026, 3, 2, tzinfo=timezone(timedelta(hours=-1)))) == ([1, 0], 2)
    assert found(since="0001-01-01", before="9999-12-31")[1] == 3
