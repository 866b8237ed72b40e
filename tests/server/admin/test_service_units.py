"""The units as systemd's own checker reads them. No test runs a service manager."""

import re
import shlex
import shutil
import subprocess

import pytest
from typer.main import get_command

from deixis_server.cli.main import app
from deixis_server.settings import Settings
from tests.support.shared_data import ROOT

UNITS = sorted((ROOT / "ops/systemd").glob("deixis-*"))


def test_systemd_finds_no_fault(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not on the PATH; ops/test installs it")
    for unit in UNITS:
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/deixis", str(ROOT)))
    command = ["systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()]
    result = subprocess.run(command, capture_output=True, text=True)
    # It only warns of a key that it does not know.
    assert (result.returncode, [s for s in result.stderr.splitlines() if "deixis" in s]) == (0, [])


def test_they_name_commands_and_settings_that_exist():
    text = "".join(path.read_text() for path in (*UNITS, ROOT / "ops/systemd/deixis.env"))
    lines = re.findall(r"^ExecStart=/opt/deixis/ops/deixis (.*)", text, re.MULTILINE)
    assert len(lines) == 3
    read = set()
    for line in lines:
        command, words = get_command(app), shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("deixis", words)
        read |= {each.envvar for each in command.params}
    read |= {f"DEIXIS_{name.upper()}" for name in Settings.model_fields}
    assert set(re.findall(r"DEIXIS_\w+", text)) <= read
