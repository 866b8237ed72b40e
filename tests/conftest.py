import gc
import shutil
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import sqlalchemy as sa
from filelock import FileLock
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright

from deixis_server.annotation.speech.aligner import Aligner
from deixis_server.annotation.speech.transcriber import Transcriber
from deixis_server.annotation.speech.whisper_models import require_speech_extra, whisper_folder
from deixis_server.settings import Settings
from deixis_server.storage.database import Database, migrate
from tests.support.bench import Bench
from tests.support.endpoints import ScriptedEndpoint
from tests.support.processes import Processes, RunningHub
from tests.support.services import Postgres, chromium, running_label_studio
from tests.support.shared_data import ROOT

expect.set_options(timeout=60_000)


def pytest_configure(config):
    depth = {"max_examples": 100 if config.option.long else 40}
    settings.register_profile("repeatable", derandomize=True, deadline=None, database=None, **depth)
    settings.load_profile("repeatable")
    # With this many libraries loaded, the usual 700 spends a tenth of the time on collecting.
    gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()  # What is loaded by now stays, and each full collection would search it again.


@pytest.fixture(scope="session", autouse=True)
def _keep_priority():
    """A job that is called in this process must not lower it for all the tests that follow."""
    with patch("os.nice", create=True):
        yield


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/deixis.sqlite"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    """The tables alone, to be copied. Each copy gets its own id when it is opened."""
    path = tmp_path_factory.mktemp("migrated") / "deixis.sqlite"
    with sa.create_engine(f"sqlite:///{path}", poolclass=sa.NullPool).begin() as tx:
        tx.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")  # As `Database` makes a new file.
        migrate(tx)
    return path


@pytest.fixture
def database(database_url, migrated_sqlite, tmp_path):
    if database_url.startswith("sqlite"):
        shutil.copy(migrated_sqlite, tmp_path)
    with closing(Database(database_url)) as opened:
        yield opened


@pytest.fixture
def bench(database):
    return Bench(database)


@pytest.fixture
def sqlite(migrated_sqlite, tmp_path):
    """For what is the same on either database."""
    with closing(Database(f"sqlite:///{shutil.copy(migrated_sqlite, tmp_path)}")) as opened:
        yield opened


@pytest.fixture
def processes():
    with closing(Processes()) as started:
        yield started


@pytest.fixture
def endpoint():
    with closing(ScriptedEndpoint()) as scripted:
        yield scripted


@pytest.fixture
def start_hub(processes, tmp_path):
    hubs = []

    def start(database_url=None, *flags, **options):
        folder = tmp_path / f"hub-{len(hubs)}"
        folder.mkdir()
        hubs.append(RunningHub(processes, folder, database_url, *flags, **options))
        return hubs[-1]

    yield start
    for hub in hubs:
        hub.http.close()


@pytest.fixture(scope="module")
def start_shared_hub():
    """For a hub that serves all tests of one file."""
    with ExitStack() as stack:
        processes = stack.enter_context(closing(Processes()))

        def start(folder, database_url=None, *flags, **options):
            hub = RunningHub(processes, folder, database_url, *flags, **options)
            stack.enter_context(closing(hub.http))
            return hub

        yield start


@pytest.fixture(scope="session")
def transcriber():
    return Transcriber(Settings())


@pytest.fixture(scope="session")
def tiny_whisper():
    """Settings for a worker whose words do not matter. Fetched here, where no time-out runs."""
    require_speech_extra()
    whisper_folder(model := "openai/whisper-tiny", Settings().models)
    return {"DEIXIS_WHISPER_MODEL": model}


@pytest.fixture(scope="session")
def aligner():
    """The real model, which hears a sound only once however many tests play it."""
    aligner = Aligner(Settings())
    scores = aligner._model.scores
    heard = cache(lambda samples, dtype: scores(np.frombuffer(samples, dtype).copy()))
    aligner._model.scores = lambda audio: heard(audio.tobytes(), audio.dtype).copy()
    return aligner


@pytest.fixture(scope="session")
def label_studio_data(tmp_path_factory):
    """A data folder to copy. It is kept, because a first start takes five times as long."""
    folder = ROOT / ".local/test-label-studio"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with running_label_studio(first := tmp_path_factory.mktemp("first-start")):
                pass
            shutil.copytree(first, f"{folder}.partial", dirs_exist_ok=True)
            Path(f"{folder}.partial").rename(folder)
    return folder / "data"


@pytest.fixture(scope="session")
def label_studio(tmp_path_factory, label_studio_data):
    """One for each pytest process, because its SQLite refuses two writers at once."""
    folder = tmp_path_factory.mktemp("label-studio")
    shutil.copytree(label_studio_data, folder / "data")
    with running_label_studio(folder) as local:
        yield local


# Not for the whole session: while Playwright runs, `asyncio.run` cannot.
@pytest.fixture(scope="module")
def browser():
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*"]
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium(), args=flags)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """Can reach loopback alone, and lists in `page.strays` what tried to go elsewhere."""
    opened = browser.new_page(viewport={"width": 1600, "height": 1000})
    opened.set_default_timeout(60_000)
    opened.strays = []
    local = ("http://127.0.0.", "blob:", "data:")
    opened.on("request", lambda r: r.url.startswith(local) or opened.strays.append(r.url))
    yield opened
    for context in browser.contexts:
        context.close()
    assert opened.strays == []
