import sqlite3
from contextlib import closing
from copy import copy
from types import SimpleNamespace

import pytest

from deixis_server.storage.database import Database
from tests.support.processes import TOKEN, Processes, RunningHub, deixis
from tests.support.studies import ANSWERS, SIZE, whole_study


@pytest.fixture(scope="package")
def recorded(tmp_path_factory):
    with closing(Database(f"sqlite:///{tmp_path_factory.mktemp('study')}/study.sqlite")) as opened:
        yield whole_study(opened)


def _copied(study, path):
    source = study.database.url.removeprefix("sqlite:///")
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(path)) as new:
        old.backup(new)
    own = copy(study)
    own.database = Database(f"sqlite:///{path}")
    return own


@pytest.fixture
def study(recorded, tmp_path):
    """A copy, for a test to change."""
    own = _copied(recorded, tmp_path / "study.sqlite")
    with closing(own.database):
        yield own


@pytest.fixture(scope="package")
def published(recorded, tmp_path_factory):
    """The release of everything, made as a researcher makes it, with the hub still running."""
    folder = tmp_path_factory.mktemp("published")
    own = _copied(recorded, folder / "study.sqlite")
    # As Notepad saves it.
    typed = "".join(f"{key} = '''\r\n{text}\r\n'''\r\n" for key, text in ANSWERS.items())
    (folder / "answers.toml").write_bytes(typed.encode("utf-8-sig"))
    with closing(own.database), closing(Processes()) as processes:
        hub = RunningHub(processes, folder, own.database.url)

        def run(*arguments):
            return deixis(*arguments, cwd=folder, DEIXIS_HUB=hub.url, DEIXIS_TOKEN=TOKEN)

        flags = ("--streams", "--starter-pack", "--datasheet", "answers.toml", "--size", SIZE)
        with closing(hub.http):
            made = run("release", "étude-v1", *flags)
            assert made.returncode == 0, made.stderr
            yield SimpleNamespace(
                folder=folder / "étude-v1", hub=hub, run=run, said=made.stdout, study=own
            )
