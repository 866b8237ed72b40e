"""Somebody who has withdrawn does not come back with an old zip, an old file or a backup."""

import shutil
import time
from contextlib import closing

import numpy as np
import pytest
import soundfile

from deixis.errors import ConflictError
from deixis.models import Participant
from deixis_server.datasets.imports import streams
from deixis_server.datasets.imports.restore import restore
from deixis_server.datasets.privacy import erasure, participants, restore_record
from deixis_server.experiments.games.erasure import forget_releases
from deixis_server.formats.session_zip.writer import archive
from deixis_server.session.model import Session
from deixis_server.session.samples.recording import Recordings
from deixis_server.settings import Settings
from deixis_server.storage import audit, consents, personal_ranges, sessions, transcripts
from deixis_server.storage.consents import Consent
from deixis_server.storage.database import Database
from deixis_server.storage.transcripts import AudioSource, Revision, StoredUtterance
from tests.support import erasing
from tests.support.commands import command, deixis_in_process

LEAVER, SAID = "Pzebulon", "my aunt Brunhilde lives in the lighthouse"


def add_take(database, name, pseudonym=None, said="", **more):
    named = [Participant(pseudonym=pseudonym, role="main")] if pseudonym else []
    session_id = streams.new_session(database, name, 10**9, participants=named, **more).id
    with database.write() as tx:
        if pseudonym:
            consents.save(tx, Consent(pseudonym, True, True, "form 1"))
        if said:
            heard = Revision(0, 1, "speech", "main", said, "model", "m")
            transcripts.add_utterance(
                tx, StoredUtterance(name, AudioSource(session_id, "s", "r", 0), "r", (heard,))
            )
    return session_id


def zip_of(database, session_id, folder):
    path = folder / f"{session_id}.zip"
    path.write_bytes(b"".join(archive(Session(Recordings(database).open(session_id)), folder)))
    return path


def names(database):
    with database.read() as tx:
        return sorted(each.name for each in sessions.newest_first(tx))


def test_their_zips_are_refused_until_the_pseudonym_is_given_out_again(sqlite, tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/other.sqlite")) as other:
        own = zip_of(sqlite, add_take(sqlite, "own", LEAVER), tmp_path)
        unseen = zip_of(other, add_take(other, "unseen", LEAVER), tmp_path)
        erasing.withdraw(sqlite, LEAVER, tmp_path / "data")
        later = zip_of(other, add_take(other, "later", LEAVER), tmp_path)
    for path in (own, unseen, later):
        with pytest.raises(ConflictError, match=r"Nothing was imported: .* withdr"):
            restore(sqlite, path, erasing.quietly)
    assert erasing.traces([LEAVER], sqlite, tmp_path / "data") == []

    with sqlite.write() as tx:
        consents.save(tx, Consent(LEAVER, True, False))
    for path in (own, unseen):
        with pytest.raises(ConflictError):
            restore(sqlite, path, erasing.quietly)
    restore(sqlite, later, erasing.quietly)
    with sqlite.read() as tx:
        assert consents.of(tx) == {LEAVER: Consent(LEAVER, True, False)}


def test_a_withdrawal_under_the_last_release_is_taken_from_the_audit_log(sqlite, tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/other.sqlite")) as other:
        path = zip_of(other, add_take(other, "old", LEAVER), tmp_path)
    sqlite.empty_log(60)
    shutil.copy(tmp_path / "deixis.sqlite", tmp_path / "older")
    with sqlite.write() as tx:
        for name, status in ((LEAVER, 202), ("P2", 422)):
            route = f"/api/v1/participants/{name}/withdraw"
            audit.add(
                tx, audit.AuditEntry(time.time_ns(), "", "", "", "delete", "POST", route, status)
            )
    restore_record.keep(sqlite, Settings(data=tmp_path / "data"), forget_releases)
    with pytest.raises(ConflictError, match="has withdrawn"):
        restore(sqlite, path, erasing.quietly)
    with sqlite.read() as tx:
        entries, _ = audit.newest_first(tx, 9, 0)
    assert [each.path.split("/")[-2] for each in entries] == ["P2", "(withdrawn)"]
    # The log does not say which sessions went, so an older database loses all that name them.
    with closing(Database(f"sqlite:///{tmp_path}/older")) as older:
        add_take(older, "theirs", LEAVER)
        add_take(older, "kept", "P2")
        restore_record.keep(older, Settings(data=tmp_path / "data"), forget_releases)
        assert names(older) == ["kept"]


def test_a_session_that_names_nobody_goes_if_it_is_theirs(sqlite):
    add_take(sqlite, "own", LEAVER, SAID)
    add_take(sqlite, "copy", said=SAID.upper() + ".")
    add_take(sqlite, f"practice_{LEAVER}")
    add_take(sqlite, f"{LEAVER}2")
    add_take(sqlite, "unknown", said="nobody knows who has said this")
    add_take(sqlite, f"after {LEAVER}", "P2", SAID)
    shown = erasure.preview(sqlite, LEAVER)
    assert {each.name for each in shown.sessions} == {"own", "copy", f"practice_{LEAVER}"}
    assert sorted(shown.unnamed) == [f"{LEAVER}2, take 1", "unknown, take 1"]


@pytest.mark.long
def test_their_sound_file_is_found_in_a_copy_and_is_not_taken_again(sqlite, start_hub, tmp_path):
    hub = start_hub(sqlite.url)
    soundfile.write(path := tmp_path / "talk.wav", np.sin(np.arange(8000)), 8000)

    def run(*words):
        return deixis_in_process(*words, "--hub", hub.url)

    assert run("import", path, "--main", LEAVER).returncode == 0
    assert run("import", path, "--name", "copy").returncode == 0
    assert run("participants", "withdraw", LEAVER, "--confirm", LEAVER).returncode == 0
    assert "when a participant withdrew" in run("import", path).stderr
    assert "has withdrawn" in run("import", path, "--name", "new", "--speakers", LEAVER).stderr
    assert names(sqlite) == []
    assert "has withdrawn" in run("participants", "consent", LEAVER).stderr
    assert participants.listed(sqlite) == []
    assert run("participants", "consent", LEAVER, "--new").returncode == 0


@pytest.fixture
def changed_since_a_backup(sqlite, start_hub, tmp_path):
    """Since the backup, one has withdrawn, one has refused, a take is deleted and one tagged."""
    theirs = add_take(sqlite, "theirs", LEAVER, SAID)
    deleted, kept = add_take(sqlite, "deleted", "P2"), add_take(sqlite, "kept", "P3")
    hub = start_hub(sqlite.url)
    plan = {"participants": [LEAVER, "P2"], "rooms": ["A"], "scenarios": ["B"]}
    hub.http.put("/checklist/plan", json=plan).raise_for_status()
    command("backup", tmp_path / "backup", *hub.store)
    for method, route, body in (
        ("POST", f"/participants/{LEAVER}/withdraw", {"sessions": [theirs]}),
        ("DELETE", f"/sessions/{deleted}", None),
        ("PUT", "/participants/P2/consent", {"release": False}),
        ("POST", f"/sessions/{kept}/personal", {"start": 0.1, "end": 0.2}),
    ):
        hub.http.request(method, route, json=body).raise_for_status()
    hub.kill()
    return hub.folder / "data", kept


def test_a_restore_repeats_it_all_and_without_the_old_folder_confirms_no_consent(
    changed_since_a_backup, postgres, tmp_path
):
    old, kept = changed_since_a_backup
    for number, url in enumerate([postgres.new_database(), ""]):
        data = tmp_path / f"new-{number}"
        store = ["--data", data, *["--database-url", url] * bool(url)]
        told = command("restore", tmp_path / "backup", *store).stdout
        assert "withdrawals (1), erased sessions (2), refusals (1)" in told
        with closing(Database(url or f"sqlite:///{data}/deixis.sqlite")) as database:
            assert names(database) == ["kept"]
            assert erasing.traces([LEAVER, "Brunhilde"], database, data) == []
            with database.read() as tx:
                assert [(c.pseudonym, c.release) for c in sorted(consents.of(tx).values())] == [
                    ("P2", False),
                    ("P3", True),
                ]
                assert len(personal_ranges.of_session(tx, kept)) == 1

    shutil.rmtree(old)
    told = command("restore", tmp_path / "backup", "--data", data := tmp_path / "far/alone").stdout
    assert "consents (3) are unconfirmed" in told
    with closing(Database(f"sqlite:///{data}/deixis.sqlite")) as database:
        assert [each.consent for each in participants.listed(database)] == [None] * 3


def test_a_database_that_is_put_back_by_hand_repeats_it(sqlite, tmp_path):
    session_id, settings = add_take(sqlite, "theirs", LEAVER), Settings(data=tmp_path / "data")
    add_take(sqlite, "kept", "P2")
    restore_record.keep(sqlite, settings, forget_releases)
    sqlite.empty_log(60)
    shutil.copy(tmp_path / "deixis.sqlite", tmp_path / "older")
    erasing.delete(sqlite, session_id, settings.data)
    with closing(Database(f"sqlite:///{tmp_path}/older")) as database:
        restore_record.keep(database, settings, forget_releases)
        assert names(database) == ["kept"]
