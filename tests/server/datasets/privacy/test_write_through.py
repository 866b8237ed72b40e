"""Rare writes outlast a kill after which SQLite's log has lost its end."""

import shutil
from contextlib import closing
from functools import partial

import pytest

from deixis_server.datasets.imports import streams
from deixis_server.storage import consents, database, personal_ranges, tokens
from deixis_server.storage.consents import Consent
from deixis_server.storage.database import Database, set_property
from tests.support.access import issue
from tests.support.processes import until

AGREED, REFUSED = Consent("P01", True, True), Consent("P01", False, False)


@pytest.fixture
def store(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/live.sqlite")) as opened:
        opened.empty_log(10)
        with opened.write() as tx:
            consents.save(tx, AGREED)
        yield opened


def go_on_writing(store):
    for number in range(5):
        with store.write() as tx:
            set_property(tx, f"later {number}", "x" * 3000)


def consent_after_a_kill(folder, share):
    """The files are copied while they are open, which is how a kill leaves them."""
    copy = shutil.copy(folder / "live.sqlite", folder / f"{share}.sqlite")
    log = (folder / "live.sqlite-wal").read_bytes()
    (folder / f"{share}.sqlite-wal").write_bytes(log[: int(len(log) * share)])
    with closing(Database(f"sqlite:///{copy}")) as opened, opened.read() as tx:
        assert tx.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        return consents.of(tx).get("P01")


def test_a_refusal_holds_wherever_the_log_is_cut(store, tmp_path):
    go_on_writing(store)
    with store.write_through() as tx:
        consents.save(tx, REFUSED)
    go_on_writing(store)
    assert {consent_after_a_kill(tmp_path, share) for share in (0, 0.1, 0.3, 0.6)} == {REFUSED}


def test_a_hub_puts_each_in_the_main_file_before_it_answers(sqlite, start_hub, tmp_path):
    session_id = streams.new_session(sqlite, "take", 10**9).id
    hub = start_hub(sqlite.url)
    issue(hub, "student", "researcher")

    def without_the_log(method, route, body, read):
        hub.http.request(method, route, json=body).raise_for_status()
        copy = shutil.copy(tmp_path / "deixis.sqlite", tmp_path / f"{method}.sqlite")
        with closing(Database(f"sqlite:///{copy}")) as opened, opened.read() as tx:
            return read(tx)

    refusal, tag = {"release": False, "audio": False}, {"start": 0.1, "end": 0.2}
    tags = partial(personal_ranges.of_session, session_id=session_id)
    assert without_the_log("PUT", "/participants/P01/consent", refusal, consents.of) == {
        "P01": REFUSED
    }
    (revoked,) = without_the_log("DELETE", "/tokens/student", None, tokens.oldest_first)
    assert revoked.revoked_wall_ns
    assert len(without_the_log("POST", f"/sessions/{session_id}/personal", tag, tags)) == 1


def test_a_refusal_from_a_zip_and_a_tag_from_label_studio_need_no_caller_to_ask(sqlite):
    session_id, durable = streams.new_session(sqlite, "take", 10**9).id, []
    sqlite.after_durable_write = lambda: durable.append(True)
    with sqlite.write() as tx:
        consents.save(tx, REFUSED)
    with sqlite.write() as tx:
        personal_ranges.replace_of_task(
            tx, "task", [personal_ranges.Tag("t", session_id, 0, 1, "annotator")]
        )
    assert (len(durable), (sqlite.folder() / "deixis.sqlite-wal").stat().st_size) == (2, 0)


def test_a_long_reader_delays_it_and_holds_up_no_other_write(store, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_WRITE_THROUGH_S", 0)
    with store.read() as backup:
        backup.exec_driver_sql("BEGIN")
        assert consents.of(backup) == {"P01": AGREED}
        with store.write_through() as tx:
            consents.save(tx, REFUSED)
        go_on_writing(store)
    until(lambda: not (tmp_path / "live.sqlite-wal").stat().st_size)
    assert consent_after_a_kill(tmp_path, 0) == REFUSED
