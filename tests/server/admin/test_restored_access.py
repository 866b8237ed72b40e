"""No backup holds a secret that works, and no restore brings a revoked token back."""

import shutil
import sqlite3
import zipfile
from contextlib import closing, contextmanager

import httpx
import pytest
from local_label_studio import USERNAME

from deixis.errors import BadInputError
from deixis_server.access.keyring import Keyring
from deixis_server.admin import backups
from deixis_server.settings import Settings
from deixis_server.storage import reference_tasks, tasks
from deixis_server.storage.database import Database, get_property, set_property
from tests.support.access import bearing, issue
from tests.support.commands import command
from tests.support.processes import TOKEN, deixis
from tests.support.services import running_label_studio
from tests.support.shared_data import real


def quietly(*_):
    pass


@contextmanager
def started(data):
    """The tokens of a hub with a lab address."""
    settings = Settings(data=data, address="192.168.1.10", token=None)
    with closing(Database(settings.store_url())) as database:
        yield Keyring(database, settings, lambda: None), database


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def in_label_studio(data, statement):
    with closing(sqlite3.connect(data / "label-studio/label_studio.sqlite3")) as file, file:
        return [row[0] for row in file.execute(statement)]


def plant(data, table, /, **values):
    """Every other column that needs a value gets 1."""
    needed = f"SELECT name FROM pragma_table_info('{table}') WHERE \"notnull\""
    row = dict.fromkeys(in_label_studio(data, needed), 1) | values
    columns, given = ", ".join(f'"{each}"' for each in row), ", ".join(map(repr, row.values()))
    in_label_studio(data, f"INSERT INTO {table} ({columns}) VALUES ({given})")


@pytest.fixture
def lab(migrated_sqlite, tmp_path):
    """Its tokens by name. After the backup, `left` was revoked and `new` was made."""
    (old := tmp_path / "old").mkdir()
    shutil.copy(migrated_sqlite, old / "deixis.sqlite")
    with started(old) as (keyring, _):
        tokens = {name: keyring.issue(name, "agent").token for name in ("pc", "left")}
        backups.back_up(Settings(data=old), tmp_path / "backup", quietly)
        keyring.revoke("left")
        return tokens | {"new": keyring.issue("new", "agent").token, "hub": keyring.owners_token}


def working(tokens, data):
    with started(data) as (keyring, _):
        return {name for name, token in tokens.items() if keyring.by_token(token)}


def restore(tmp_path, name, **options):
    return backups.restore(tmp_path / "backup", Settings(data=tmp_path / name), quietly, **options)


def test_a_backup_holds_no_secret(label_studio_data, tmp_path):
    own = shutil.copytree(label_studio_data, (data := tmp_path / "data") / "label-studio")
    with started(data) as (keyring, database), database.write() as tx:
        set_property(tx, reference_tasks.INVITATION_URL, "/user/signup/?token=hush-invitation")
        secrets = [keyring.owners_token[:40], database.link_secret, "hush"]
    with started(data) as (keyring, _):
        token = keyring.issue("pc", "agent")
        secrets += [token.token[:47], *keyring.sign_in(token)]
    secrets += [(data / "tls/hub.key").read_text().splitlines()[5]]
    secrets += [(own / name).read_text().strip() for name in ("token", "password", ".env")]
    secrets += in_label_studio(data, "SELECT token FROM organization")
    (own / "export/project-1.json").write_text("/media/clips/a.wav?sig=hush")
    plant(data, "task", data='{"audio": "/media/clips/a.wav?sig=hush", "text": "design=kept"}')
    plant(data, "webhook", headers='{"X-Deixis-Signature": "hush"}')
    plant(data, "ml_mlbackend", basic_auth_pass="hush")
    backups.back_up(Settings(data=data), tmp_path / "backup", quietly)
    held = all_bytes(tmp_path / "backup")
    assert [each for each in secrets if each.encode() in held] == []
    assert b"design=kept" in held


def test_a_copy_takes_over_its_own_label_studio_and_not_the_labs(label_studio_data, tmp_path):
    shutil.copytree(label_studio_data, (data := tmp_path / "data") / "label-studio")
    with closing(Database(Settings(data=data).store_url())) as original, original.write() as tx:
        set_property(tx, tasks.PROJECT_URL, "http://lab:8421/projects/1")
    plant(data, "project", description=f"Deixis database {original.id}")
    backups.back_up(Settings(data=data), tmp_path / "backup", quietly)
    copy_id = restore(tmp_path, "copy").database_id
    with started(tmp_path / "copy") as (_, copy), copy.read() as tx:
        assert (copy.id, get_property(tx, tasks.PROJECT_URL)) == (copy_id, "")
    assert (copy_id == original.id, copy.link_secret == original.link_secret) == (False, False)
    described = in_label_studio(tmp_path / "copy", "SELECT description FROM project")
    assert described == [f"Deixis database {copy_id}"]


def test_a_backup_of_the_first_release_gives_none_of_its_secrets_back(tmp_path):
    with zipfile.ZipFile(real("stored/6c95194.zip")) as archive:
        archive.extractall(tmp_path)
    with closing(sqlite3.connect(tmp_path / "backup/database.sqlite")) as file:
        secrets = file.execute("SELECT value FROM properties WHERE name = 'link_secret'").fetchall()
    secrets += [(path.read_text(),) for path in tmp_path.glob("backup/data/token")]
    restore(tmp_path, "new", move=True)
    assert secrets
    assert [each for (each,) in secrets if each.encode() in all_bytes(tmp_path / "new")] == []


def test_beside_the_old_folder_a_restore_repeats_revocations(lab, tmp_path):
    (tmp_path / "old/deixis.sqlite").unlink()
    restore(tmp_path, "copy")
    assert working(lab, tmp_path / "copy") == {"pc", "new"}
    restore(tmp_path, "moved", move=True)
    assert working(lab, tmp_path / "moved") == {"pc", "new", "hub"}
    with started(tmp_path / "moved") as (keyring, _):
        assert keyring.owners_token == lab["hub"]  # And so the hub's key is the same.
        keyring.revoke("pc")
    restore(tmp_path, "again", move=True)
    assert working(lab, tmp_path / "again") == {"new", "hub"}


def test_an_old_folder_that_was_renamed_can_be_named(lab, tmp_path):
    (tmp_path / "old").rename(tmp_path / "broken")
    with pytest.raises(BadInputError, match="no record of this backup's database"):
        restore(tmp_path, "old", old_data=tmp_path / "typo")
    command(
        "restore",
        tmp_path / "backup",
        "--data",
        tmp_path / "old",
        "--old-data",
        tmp_path / "broken",
    )
    assert working(lab, tmp_path / "old") == {"pc", "new"}


def test_a_database_that_is_put_back_by_hand_revives_no_token(lab, tmp_path):
    shutil.copy(tmp_path / "backup/database.sqlite", tmp_path / "old/deixis.sqlite")
    assert working(lab, tmp_path / "old") == {"pc", "new", "hub"}


def test_without_the_old_folder_tokens_wait_to_be_confirmed(lab, tmp_path, start_hub):
    shutil.rmtree(tmp_path / "old")
    assert "pc, left" in " ".join(restore(tmp_path, "new", move=True).notes)
    restore(tmp_path, "again", old_data=tmp_path / "new")
    assert working(lab, tmp_path / "new") == working(lab, tmp_path / "again") == set()
    hub = start_hub(None, "--data", tmp_path / "new")
    assert deixis("tokens", "confirm", "pc", "--hub", hub.url).stdout == "pc is confirmed.\n"
    assert deixis("tokens", "list", "--hub", hub.url).stdout.count("unconfirmed") == 1
    replies = [hub.http.get("/access", headers=bearing(lab[name])) for name in ("pc", "left")]
    assert [each.status_code for each in replies] == [200, 401]
    hub.http.delete("/tokens/left").raise_for_status()
    assert issue(hub, "left", "agent") not in (lab["left"], TOKEN)


@pytest.mark.long
@pytest.mark.timeout(600)
def test_a_restored_label_studio_starts_with_new_secrets(label_studio_data, tmp_path):
    shutil.copytree(label_studio_data, (data := tmp_path / "old") / "label-studio")
    Database(Settings(data=data).store_url()).close()
    backups.back_up(Settings(data=data), tmp_path / "backup", quietly)
    restore(tmp_path, "new")
    (tmp_path / "new/label-studio").rename(tmp_path / "data")
    with (
        running_label_studio(tmp_path) as local,
        httpx.Client(base_url=local.url, timeout=120) as http,
    ):

        def asked(token):
            return http.get("/api/invite", headers={"Authorization": f"Token {token}"})

        assert asked((label_studio_data / "token").read_text()).status_code == 401
        assert asked(local.token).json()["token"]
        http.get("/user/login/")
        form = {"email": USERNAME, "password": local.password}
        http.post("/user/login/", data=form | {"csrfmiddlewaretoken": http.cookies["csrftoken"]})
        assert http.get("/api/current-user/whoami").json()["email"] == USERNAME
