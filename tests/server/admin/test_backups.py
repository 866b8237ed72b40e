"""Backups, restores and the search for damage, on both databases."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import psycopg
import pytest

from deixis.errors import BadInputError, ConflictError, NotFoundError, UnavailableError
from deixis_server.access import token_record
from deixis_server.admin import backups, verification
from deixis_server.datasets.privacy import restore_record
from deixis_server.experiments.games.erasure import forget_releases
from deixis_server.settings import Settings
from deixis_server.storage import audit, schema, snapshots
from deixis_server.storage.database import Database
from tests.support.bench import Bench
from tests.support.commands import deixis_in_process
from tests.support.processes import deixis, free_port
from tests.support.shared_data import ROOT


def quietly(share, detail=""):
    assert 0 <= share <= 1


def contents(url):
    """Every row but the audit log's, the links' secret and its place."""
    with closing(Database(url)) as database, database.read() as tx:
        tables = [table for table in schema.metadata.sorted_tables if table is not schema.audit]
        rows = {t.name: sorted(map(repr, tx.execute(t.select()))) for t in tables}
    own = ("('link_secret'", "('place'")
    return rows | {"properties": [row for row in rows["properties"] if not row.startswith(own)]}


def exports(url):
    with closing(Database(url)) as database, database.read() as tx:
        return audit.newest_first(tx, 10, 0, action="export")[0][::-1]


def verdict_on(data):
    with snapshots.reading(Settings(data=data).store_url()) as snapshot:
        return verification.verify(snapshot, data, quietly)


def change(data, statement):
    with closing(sqlite3.connect(data / "deixis.sqlite")) as connection, connection:
        assert connection.execute(statement).rowcount


def use_as_a_hub(data):
    """It keeps the records from which a restore learns that consents and tokens still hold."""
    with closing(Database(Settings(data=data).store_url())) as database:
        restore_record.keep(database, Settings(data=data), forget_releases)
        token_record.write(data, database.id, [])


def test_a_lab_moves_from_sqlite_to_postgres_and_back(data, postgres, tmp_path):
    use_as_a_hub(data)
    url, sqlite_url = postgres.new_database(), Settings(data=data).store_url()
    before, moved = contents(sqlite_url), tmp_path / "moved"
    assert all(before[name] for name in ("batches", "geometry", "revisions", "reference_tasks"))
    assert "Backed up 1 session" in deixis("backup", tmp_path / "one", "--data", data).stdout
    subprocess.run(
        ["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=tmp_path / "one", check=True
    )
    flags = ["--data", moved, "--database-url", url, "--move", "--json"]
    restored = deixis("restore", tmp_path / "one", *flags)
    assert json.loads(restored.stdout)["backup"]["rows"]["batches"] == len(before["batches"])
    assert contents(url) == before
    assert (moved / "builds/b1/v1.zip").read_bytes() == b"frozen"
    assert (moved / "builds/b1/v1.zip").stat().st_mode & 0o077 == 0
    assert (
        "No damage in 1 session"
        in deixis_in_process("verify", "--data", moved, "--database-url", url).stdout
    )

    backups.back_up(Settings(data=moved, database_url=url), tmp_path / "two", quietly)
    assert backups.verify(tmp_path / "two", quietly).damage == ()
    backups.restore(tmp_path / "two", back := Settings(data=tmp_path / "back"), quietly, move=True)
    assert contents(back.store_url()) == before
    # The second entry needed a new key in a restored table.
    assert [(e.method, e.path, e.status) for e in exports(url)] == [
        ("BACKUP", str(tmp_path / "one"), None),
        ("BACKUP", str(tmp_path / "two"), 200),
    ]


def test_a_backup_is_of_one_instant_and_holds_up_no_commit(bench, database_url, tmp_path):
    bench.add_agent()
    session = bench.start("live")
    bench.run(3)
    so_far, settings = bench.values(session), Settings(data=tmp_path, database_url=database_url)
    made = backups.back_up(settings, tmp_path / "backup", lambda *_: bench.run(0.2))
    assert made.recording == "live, take 1"
    assert len(bench.values(session)) > len(so_far) > 250
    assert backups.verify(tmp_path / "backup", quietly).damage == ()
    backups.restore(tmp_path / "backup", new := Settings(data=tmp_path / "new"), quietly)
    with closing(Database(new.store_url())) as restored:
        assert Bench(restored).values(session) == so_far
        assert restored.id != bench.database.id, "a restore is a copy unless it is a move"


def test_label_studios_data_is_copied_while_it_writes_and_never_overwritten(data, tmp_path):
    (own := data / "label-studio").mkdir()
    (own / "password").write_text("first")
    with closing(sqlite3.connect(own / "label_studio.sqlite3", isolation_level=None)) as live:
        live.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1);"
            "BEGIN; INSERT INTO t VALUES (2);"
        )
        backups.back_up(Settings(data=data), tmp_path / "backup", quietly)
    assert backups.restore(tmp_path / "backup", Settings(data=tmp_path / "a"), quietly).kept == []
    with closing(sqlite3.connect(tmp_path / "a/label-studio/label_studio.sqlite3")) as copy:
        assert copy.execute("SELECT n FROM t").fetchall() == [(1,)]
    (other := tmp_path / "b/label-studio").mkdir(parents=True)
    restored = backups.restore(tmp_path / "backup", Settings(data=other.parent), quietly)
    assert (restored.kept, list(other.iterdir())) == (["label-studio"], [])


def test_nothing_is_overwritten(data, database_url, tmp_path):
    backups.back_up(Settings(data=data), tmp_path / "backup", quietly)
    with pytest.raises(ConflictError, match="Name a new folder"):
        backups.back_up(Settings(data=data), tmp_path / "backup", quietly)
    before = contents(database_url)
    with pytest.raises(ConflictError, match="already in use"):
        backups.restore(
            tmp_path / "backup", Settings(data=tmp_path, database_url=database_url), quietly
        )
    assert contents(database_url) == before


def test_what_is_cut_off_leaves_nothing_and_can_be_run_again(data, database_url, tmp_path):
    def interrupt(_share, detail=""):
        if detail == "Copying v1.zip":
            raise KeyboardInterrupt

    use_as_a_hub(data)
    folder, new = tmp_path / "disk/backup", Settings(data=tmp_path / "n", database_url=database_url)
    with pytest.raises(KeyboardInterrupt):
        backups.back_up(old := Settings(data=data), folder, interrupt)
    assert list(folder.parent.iterdir()) == []
    backups.back_up(old, folder, quietly)
    assert [entry.status for entry in exports(old.store_url())] == [500, 200]
    with pytest.raises(KeyboardInterrupt):
        backups.restore(folder, new, interrupt)
    backups.restore(folder, new, quietly, move=True)
    assert contents(database_url) == contents(old.store_url())
    assert (new.data / "builds/b1/v1.zip").read_bytes() == b"frozen"


def test_a_backup_leaves_room_for_recording(data, tmp_path, monkeypatch):
    monkeypatch.setattr(backups, "SPARE_BYTES", shutil.disk_usage(tmp_path).total)
    with pytest.raises(UnavailableError, match="reserved for recording"):
        backups.back_up(Settings(data=data), tmp_path / "disk/backup", quietly)
    assert list((tmp_path / "disk").iterdir()) == []


def test_a_database_that_takes_no_writes_is_backed_up_only_when_told(postgres, tmp_path, caplog):
    Database(url := postgres.new_database()).close()
    name = psycopg.conninfo.conninfo_to_dict(url)["dbname"]
    postgres.run(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    settings = Settings(data=tmp_path, database_url=url)
    with pytest.raises(UnavailableError, match=r"audit log.*--allow-unlogged"):
        backups.back_up(settings, tmp_path / "backup", quietly)
    assert list(tmp_path.iterdir()) == []
    backups.back_up(settings, tmp_path / "backup", quietly, allow_unlogged=True)
    assert "not in the audit log" in caplog.text
    assert backups.verify(tmp_path / "backup", quietly).damaged == 0


def test_a_damaged_backup_is_named_and_not_restored(data, tmp_path):
    backups.back_up(Settings(data=data), folder := tmp_path / "whole? 100%25", quietly)
    assert backups.verify(folder, quietly).damaged == 0
    content = bytearray((folder / "database.sqlite").read_bytes())
    content[len(content) // 2] ^= 1
    (folder / "database.sqlite").write_bytes(content)
    (folder / "data/builds/b1/v1.zip").unlink()
    result = deixis_in_process("verify", folder)
    assert result.stdout.splitlines() == [
        "data/builds/b1/v1.zip is missing.",
        "database.sqlite does not match its checksum.",
    ]
    assert (result.returncode, "damaged in 2 places" in result.stderr) == (1, True)
    with pytest.raises(BadInputError, match="Nothing was restored"):
        backups.restore(folder, Settings(data=tmp_path / "new"), quietly)
    (folder / "SHA256SUMS").write_text(f"{'0' * 64}  data/../../elsewhere\n")
    with pytest.raises(BadInputError, match="SHA256SUMS is damaged"):
        backups.restore(folder, Settings(data=tmp_path / "new"), quietly)
    with pytest.raises(BadInputError, match="not a whole backup"):
        backups.verify(data, quietly)


AUDIO = "stream_id IN (SELECT id FROM streams WHERE description LIKE '%\"audio\"%')"


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        (f"DELETE FROM batches WHERE {AUDIO} AND sequence = 15", "has lost 160"),
        (f"UPDATE batches SET payload = x'00' WHERE {AUDIO} AND sequence = 15", "Batch 15 of"),
        (f"UPDATE batches SET payload = 7 WHERE {AUDIO} AND sequence = 15", "Batch 15 of"),
        (f"UPDATE batches SET last_host_ns = 1 WHERE {AUDIO} AND sequence = 15", "its header"),
        ("UPDATE geometry SET content = x'00'", "does not match its checksum"),
        ("UPDATE sessions SET rig = '{'", "is not JSON"),
        ("UPDATE layouts SET content = '{}'", "The timeline of Étude"),
        ("UPDATE builds SET sha256 = 'a'", "v1.zip does not match"),
        ("DELETE FROM chunks", "belong to a missing row of chunks"),
        (f"DELETE FROM streams WHERE {AUDIO.removeprefix('stream_')}", "but no description"),
    ],
)
def test_verify_finds_what_has_changed(data, statement, said):
    change(data, statement)
    assert said in " ".join(verdict_on(data).damage)


def test_verify_says_that_a_file_is_cut_short(data):
    os.truncate(data / "deixis.sqlite", (data / "deixis.sqlite").stat().st_size // 2)
    result = deixis_in_process("verify", "--data", data)
    assert (result.returncode, "malformed" in result.stdout + result.stderr) == (1, True)
    assert "Traceback" not in result.stderr


def test_a_backup_that_lacks_a_release_is_not_called_sound(data, tmp_path):
    (release,) = data.glob("builds/*/*")
    release.unlink()
    made = backups.back_up(Settings(data=data), tmp_path / "backup", quietly)
    assert made.missing == [release.relative_to(data).as_posix()]
    verdict = backups.verify(tmp_path / "backup", quietly)
    assert f"{release.name} cannot be read" in verdict.model_dump_json()


def test_a_mistyped_folder_is_not_made(tmp_path):
    with pytest.raises(NotFoundError, match="no data folder"):
        backups.back_up(Settings(data=tmp_path / "typo"), tmp_path / "backup", quietly)
    with pytest.raises(NotFoundError, match="no database"):
        backups.back_up(Settings(data=tmp_path), tmp_path / "backup", quietly)
    assert list(tmp_path.iterdir()) == []


def test_no_password_or_query_is_told_or_kept(postgres, tmp_path):
    Database(url := postgres.new_database()).close()
    url = url.replace("deixis@", "deixis:hunter2@") + "?sslpassword=hunter3"
    backups.back_up(Settings(data=tmp_path, database_url=url), folder := tmp_path / "b", quietly)
    assert not any(b"hunter" in path.read_bytes() for path in folder.iterdir())
    away = f"postgresql://lab:hunter2@127.0.0.1:{free_port()}/deixis?password=hunter3"
    for each, said in ((url, "already in use"), (away, "Check that it is running")):
        with pytest.raises((ConflictError, UnavailableError), match=said) as caught:
            backups.restore(folder, Settings(data=tmp_path, database_url=each), quietly)
        assert "hunter" not in str(caught.value)


@pytest.mark.long
def test_the_nightly_script_deletes_old_backups_only_after_a_good_one(data, processes, tmp_path):
    disk = tmp_path / "other disk"
    names = {"deixis-20200101T000000Z": 3, "deixis-20200102T000000Z": 1, "deixis-notes": 3}
    for name, days in names.items():
        (disk / name).mkdir(parents=True)
        os.utime(disk / name, (then := disk.stat().st_mtime - days * 86400, then))

    def night(folder):
        return processes.start(ROOT / "ops/backup", disk, 2, DEIXIS_DATA=str(folder)).wait()

    assert (night(tmp_path / "typo"), len(list(disk.iterdir()))) == (1, 3)
    assert night(data) == 0
    recent, new, notes = sorted(disk.iterdir())
    assert [recent.name, notes.name] == list(names)[1:]
    assert (new / "backup.json").is_file()
