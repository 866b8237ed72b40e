import shutil
from contextlib import closing

import pytest

from deixis_server.settings import Settings
from deixis_server.storage import builds
from deixis_server.storage.database import Database
from deixis_server.storage.sha256sums import sha256_of
from tests.support.studies import SHORT, Study


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    """A data folder with a room, a session with verified references, and a release's file."""
    data = tmp_path_factory.mktemp("original")
    Settings(data=data, token=None).admin_token()
    (release := data / "builds/b1/v1.zip").parent.mkdir(parents=True)
    release.write_bytes(b"frozen")
    with closing(Database(f"sqlite:///{data}/deixis.sqlite")) as database:
        session_id = Study(database).record(SHORT, "P01", "P02", name="Étude 立方体")
        made = {"state": "done", "file_name": release.name, "sha256": sha256_of(release)}
        with database.write() as tx:
            builds.add(tx, builds.Build("b1", "release", {}, [session_id], 0, **made))
    return data


@pytest.fixture
def data(original, tmp_path):
    """A copy, for a test to change."""
    return shutil.copytree(original, tmp_path / "data")
