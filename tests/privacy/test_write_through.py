"""Rare writes outlast a kill after which SQLite's log has lost its end."""

import shutil
from contextlib import closing

import pytest

from deixis_server.storage import consents, database
from deixis_server.storage.consents import Consent
from deixis_server.storage.database import Database, set_property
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
