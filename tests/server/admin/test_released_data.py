"""What Deixis stored at its release, 6c95194, and a program written from that release's manual."""

import hashlib
import json
import runpy
import sqlite3
import zipfile
from contextlib import closing

import pytest

import deixis
from tests.support.commands import command
from tests.support.processes import TOKEN, until
from tests.support.shared_data import real
from tests.tiers import long


@pytest.fixture
def stored(tmp_path):
    with zipfile.ZipFile(real("stored/6c95194.zip")) as archive:
        archive.extractall(tmp_path / "stored")
    return tmp_path / "stored"


def contents(session):
    """In the form of `expected.json`."""
    references = session.references()
    return {
        "streams": {
            name: [len(series.time_ns), hashlib.sha256(series.values.tobytes()).hexdigest()[:16]]
            for name, series in session.read_all().items()
        },
        "markers": [marker.label for marker in session.markers],
        "notes": session.notes,
        "said": [
            [
                utterance.text,
                [
                    [each.phrase, [referent.name for referent in each.referents]]
                    for each in references
                    if each.utterance_id == utterance.id
                ],
            ]
            for utterance in session.utterances()
        ],
    }


@pytest.mark.parametrize(
    ("source", "database_url"),
    [
        ("data folder", "sqlite"),
        ("backup", "postgres"),
        ("session zip", "sqlite"),
        long("backup", "sqlite"),
        long("session zip", "postgres"),
    ],
    indirect=["database_url"],
)
def test_it_opens_whole_and_the_program_runs(
    stored, start_hub, source, database_url, tmp_path, monkeypatch
):
    data = stored / "data" if source == "data folder" else tmp_path / "data"
    if source == "backup":
        command("verify", stored / "backup")
        command("restore", stored / "backup", "--data", data, "--database-url", database_url)
    hub = start_hub(None if source == "data folder" else database_url, "--data", data)
    monkeypatch.setenv("DEIXIS_HUB", hub.url)
    monkeypatch.setenv("DEIXIS_TOKEN", TOKEN)
    monkeypatch.chdir(tmp_path)
    if source == "session zip":
        command("import", stored / "session.zip")

    (session,) = deixis.Client().sessions()
    assert contents(session) == json.loads((stored / "expected.json").read_bytes())
    runpy.run_path(str(stored / "program.py"), run_name="__main__")
    if source == "data folder":
        unchecked = "SELECT count(*) FROM batches WHERE header_crc IS NULL"
        with closing(sqlite3.connect(data / "deixis.sqlite")) as file:
            until(lambda: file.execute(unchecked).fetchone() == (0,))
        command("verify", "--data", data)
