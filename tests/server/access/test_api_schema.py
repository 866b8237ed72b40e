"""Schemathesis against a real hub that has a session: no request is a fault of the hub's, and every
reply is as the OpenAPI document says."""

import subprocess
import sys
from pathlib import Path

import pytest

from deixis_server.storage.database import Database
from tests.support.processes import TOKEN
from tests.support.referring import Talk
from tests.tiers import long

CHECKS = """
[checks]
enabled = false
not_a_server_error.enabled = true
response_schema_conformance.enabled = true
content_type_conformance.enabled = true
ignored_auth.enabled = true
"""
# Schemathesis rewrites this reply's `prefixItems` into an older form, and then refuses that.
TUPLES = """
[[operations]]
include-name = "PATCH /api/v1/rooms/{name}"
checks.response_schema_conformance.enabled = false
"""


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(("phases", "examples"), [("fuzzing", 3), long("coverage,fuzzing", 10)])
def test_generated_requests(postgres, start_hub, aligner, tmp_path, phases, examples):
    database = Database(url := postgres.new_database())
    talk = Talk(database, ["look at the sofa"], aligner)
    talk.correct(0)
    talk.work()
    known = {
        "session_id": talk.session,
        "stream_id": talk.bench.open(talk.session).timeline.streams[0].id,
        "reference_id": talk.utterances()[0].references[0].id,
    }
    database.close()
    hub = start_hub(url)
    lines = ["[parameters]", *(f'"path.{name}" = "{value}"' for name, value in known.items())]
    (tmp_path / "schemathesis.toml").write_text("\n".join(lines) + CHECKS + TUPLES)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{hub.url}/openapi.json"]
    command += ["-H", f"Authorization: Bearer {TOKEN}", "--seed", "1"]
    command += ["--phases", phases, "--max-examples", str(examples), "--request-timeout", "120"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert " passed" in done.stdout
