import json
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from deixis.errors import BadInputError, ConflictError, UnavailableError
from deixis_server.storage import schema, services
from deixis_server.storage.database import Database
from tests.support.bench import Bench
from tests.support.processes import free_port
from tests.support.shared_data import ROOT

GOLDEN = ROOT / "tests/golden"


def test_the_migrations_build_the_schema_that_the_code_uses(database):
    with database.read() as tx:
        assert compare_metadata(MigrationContext.configure(tx), schema.metadata) == []


def test_a_database_from_a_newer_release_is_left_alone(database, database_url):
    with database.write() as tx:
        tx.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ConflictError, match="newer Deixis"):
        Database(database_url)


def test_an_unreachable_database_is_named_without_its_password():
    with pytest.raises(UnavailableError, match="Check that it is running") as caught:
        Database(f"postgres://lab:hunter2@127.0.0.1:{free_port()}/deixis")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["deixis.db", "mysql://host/db", "sqlite://"])
def test_a_url_of_another_kind_shows_the_right_forms(url):
    with pytest.raises(BadInputError, match="postgresql://"):
        Database(url)


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "notes").write_text("Not a database. " * 100)
    with (
        pytest.raises(UnavailableError, match="not a database"),
        closing(Database(f"sqlite:///{tmp_path}/notes")),
    ):
        pass


def test_a_lease_has_one_holder_until_it_lapses(database, monkeypatch):
    with database.write() as tx:
        assert [services.hold_lease(tx, "duty", name) for name in "aba"] == [True, False, True]
        monkeypatch.setattr(services, "SILENT_AFTER_NS", -1)
        assert services.hold_lease(tx, "duty", "b")


def test_a_database_of_the_first_schema_opens_whole(database_url):
    """The golden dump was written by a hub of that schema, and is never regenerated."""
    expected = json.loads((GOLDEN / "database-0001.json").read_text())
    engine = sa.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    with closing(sqlite3.connect(":memory:")) as dump, engine.begin() as tx:
        dump.executescript((GOLDEN / "database-0001.sql").read_text())
        config = Config(attributes={"connection": tx})
        config.set_main_option("script_location", "deixis_migrations:.")
        command.upgrade(config, "0001")
        (old := sa.MetaData()).reflect(tx, only=lambda name, _: name != "alembic_version")
        source = sa.create_engine("sqlite://", creator=lambda: dump).connect()
        for table in old.sorted_tables:
            if rows := source.execute(table.select()).mappings().all():
                tx.execute(table.insert(), rows)
        source.close()
    engine.dispose()
    with closing(Database(database_url)) as database:
        bench, session = Bench(database), expected["session"]
        got = bench.read(session)
        assert (got["values"].tolist(), got["time_ns"].tolist()) == (
            expected["values"],
            expected["time_ns"],
        )
        assert [list(gap) for gap in bench.gaps(session)] == expected["gaps"]
        assert (bench.summary(session).notes, bench.stream(session, "a/counter").wearer) == (
            "kept",
            "main",
        )
