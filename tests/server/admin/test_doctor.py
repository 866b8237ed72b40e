"""`deixis doctor` on installations that are sound, and on ones that are broken on purpose."""

import json
import os
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from deixis_server.admin import backups
from deixis_server.admin.doctor import examine
from deixis_server.settings import Settings
from deixis_server.storage import schema, services
from deixis_server.storage.database import Database, migrate
from tests.support.processes import TOKEN, deixis, free_port


@pytest.fixture(autouse=True)
def no_inherited_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("DEIXIS_")]:
        monkeypatch.delenv(name)


def told(data, **settings):
    """By subject and state. Unless a port is given, no hub is there."""
    found = {}
    for check in examine(Settings(**{"data": data, "port": free_port()} | settings), None, {}):
        key = (check.subject, check.state)
        found[key] = found.get(key, "") + check.message
    return found


def test_it_passes_a_running_hub_and_fails_a_stopped_one(start_hub, postgres):
    url = postgres.new_database().replace("deixis@", "deixis:hunter2@") + "?sslpassword=hunter3"
    hub = start_hub(url)
    result = deixis("doctor", *hub.store, "--hub", f"{hub.url}/?token={TOKEN}", "--json")
    states = {(check["subject"], check["state"]) for check in json.loads(result.stdout)}
    assert {("Database", "ok"), ("Hub", "ok"), ("Workers", "warning")} <= states
    assert (result.returncode, "hunter" in result.stdout, TOKEN in result.stdout) == (
        0,
        False,
        False,
    )
    assert "refused the token" in told(hub.folder, port=hub.port, token="other")["Hub", "failed"]
    hub.kill()
    result = deixis("doctor", *hub.store, "--hub", hub.url)
    assert "No hub answers" in result.stdout
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("deixis: Failed: Hub.")


def test_it_makes_nothing_and_upgrades_nothing(tmp_path):
    assert told(tmp_path / "typo").keys() >= {("Data folder", "absent"), ("Database", "absent")}
    assert not (tmp_path / "typo").exists()
    file = tmp_path / "deixis.sqlite"
    with sa.create_engine(f"sqlite:///{file}", poolclass=sa.NullPool).begin() as tx:
        migrate(tx, "0007")
    before = file.read_bytes()
    assert "`deixis backup` first" in told(tmp_path)["Database", "warning"]
    assert file.read_bytes() == before


def test_it_names_each_fault_of_a_neglected_pc(data, tmp_path, monkeypatch):
    monkeypatch.setenv("DEIXIS_DATABSE_URL", "postgresql://lab:hunter2@127.0.0.1/deixis")
    (rig := tmp_path / "rig.toml").write_text("name = ")
    (data / "token").chmod(0o644)
    with closing(Database(Settings(data=data).store_url())) as database, database.write() as tx:
        tx.execute(schema.speech_jobs.update().values(state="failed"))
        services.report(tx, services.Service(name="worker old", state="ready", message="0.0.1"))
        services.report(tx, services.Service(name="speech", state="failed", message="No model."))
    found = told(
        data,
        rig=rig,
        models=tmp_path / "models",
        aligner_model=str(tmp_path / "absent"),
        label_studio_url=f"http://127.0.0.1:{free_port()}",
        label_studio_token="hunter3",
    )
    for key, said in [
        (("Settings", "warning"), "Did you mean DEIXIS_DATABASE_URL?"),
        (("Rig file", "failed"), "rig.toml"),
        (("Data folder", "warning"), "chmod 600"),
        (("Backup", "warning"), "No backup has been made"),
        (("Workers", "warning"), "old runs Deixis 0.0.1"),
        (("Workers", "warning"), "Failed speech jobs: 1"),
        (("Workers", "failed"), "Speech: No model."),
        (("Speech", "warning"), "whisper-small is not on this PC"),
        (("Speech", "failed"), "There is no folder"),
        (("Label Studio", "failed"), "does not answer"),
    ]:
        assert said in found[key]
    assert "hunter" not in str(found)

    backups.back_up(Settings(data=data), tmp_path / "backup", lambda *_: None)
    assert ("Backup", "ok") in told(data)


def test_it_finds_a_postgres_that_is_away_or_in_another_encoding(postgres, tmp_path):
    away = f"postgresql://lab@127.0.0.1:{free_port()}/deixis"
    assert "Check that it is running" in told(tmp_path, database_url=away)["Database", "failed"]
    name = psycopg.conninfo.conninfo_to_dict(url := postgres.new_database())["dbname"]
    assert "no Deixis data" in told(tmp_path, database_url=url)["Database", "warning"]
    postgres.run(f"CREATE DATABASE {name}_1 ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    Database(f"{url}_1").close()
    assert "It is in LATIN1" in told(tmp_path, database_url=f"{url}_1")["Database", "failed"]
