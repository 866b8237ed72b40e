from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from deixis.errors import BadInputError, ConflictError, UnavailableError
from deixis_server.storage import schema, services, snapshots
from deixis_server.storage.database import Database
from tests.support.processes import free_port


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


@pytest.mark.parametrize("revision", ["0001", "0006"])
def test_a_database_from_before_the_first_release_is_refused(database, database_url, revision):
    with database.write() as tx:
        tx.exec_driver_sql(f"UPDATE alembic_version SET version_num = '{revision}'")
    message = f"before the first release .schema {revision}"
    with pytest.raises(ConflictError, match=message):
        Database(database_url)
    with pytest.raises(ConflictError, match=message), snapshots.reading(database_url):
        pass
