"""The set-up script in a real PowerShell. Windows' own commands are stand-ins that keep a log."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support.processes import DEIXIS, deixis, environment
from tests.support.shared_data import ROOT

WINDOWS = """
function fltmc { $global:LASTEXITCODE = [int] [bool] $env:NOT_ADMINISTRATOR }
function Get-ScheduledTask {
    if ($env:TASK) { [pscustomobject] @{ TaskName = 'Agents'; State = $env:TASK } }
}
foreach ($name in 'New-NetFirewallRule', 'Remove-NetFirewallRule', 'Register-ScheduledTask',
        'Unregister-ScheduledTask', 'Start-ScheduledTask', 'New-ScheduledTaskAction',
        'New-ScheduledTaskTrigger', 'New-ScheduledTaskPrincipal', 'New-ScheduledTaskSettingsSet') {
    Set-Item "function:global:$name" {
        $call = @($MyInvocation.InvocationName) + @($args | ForEach-Object { "$_".TrimEnd(':') })
        ConvertTo-Json -Compress $call | Add-Content $env:CALLS
    }
}
"""
# It makes an environment laid out as on Windows, in which Deixis is already installed.
PYTHON = f"""#!/bin/sh
case "$2" in
venv) mkdir -p "$3/Scripts"; cp "$0" "$3/Scripts/python.exe"
  cp '{DEIXIS}' "$3/Scripts/deixis.exe" ;;
pip) test -f "$5" && test -f "$6/pyproject.toml" && echo "pip installs $6." ;;
*) exec '{sys.executable}' "$@" ;;
esac
"""


@pytest.fixture
def setup(tmp_path):
    if not shutil.which("pwsh"):
        pytest.skip("PowerShell is not on the PATH; see docs/testing.md")
    (python := tmp_path / "python").write_text(PYTHON)
    python.chmod(0o755)
    deixis("rig", "init", tmp_path / "our [lab] rig.toml")

    def run(flags, **settings):
        (calls := tmp_path / "calls").write_text("")
        script = f"{WINDOWS}; & '{ROOT}/ops/windows/Install-Deixis.ps1' {flags}"
        quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
        places = {"CALLS": str(calls), "LOCALAPPDATA": str(tmp_path), "HOME": str(tmp_path)}
        places["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
        result = subprocess.run(
            ["pwsh", "-NoProfile", "-NonInteractive", "-Command", script],
            cwd=tmp_path,
            env=environment(**quiet, **places, **settings),
            capture_output=True,
            text=True,
        )
        return result, [json.loads(line) for line in calls.read_text().splitlines()]

    return run


def flag(calls, command, name):
    return [call[call.index(name) + 1] for call in calls if call[0] == command]


def test_it_starts_hub_and_agents_at_log_on_and_opens_the_firewall_to_the_lab(setup, tmp_path):
    result, calls = setup("-Rig 'our [lab] rig.toml' -HubAddress 192.168.1.10 -Pc capture")
    assert result.returncode == 0, result.stderr
    assert flag(calls, "Start-ScheduledTask", "-TaskName") == ["Hub", "Agents"]
    assert flag(calls, "New-NetFirewallRule", "-Protocol") == ["TCP", "UDP"]
    assert flag(calls, "New-NetFirewallRule", "-RemoteAddress") == ["LocalSubnet"] * 2
    assert f"pip installs {ROOT}." in result.stdout
    assert "test-token" not in str(calls)
    hub, agents = map(shlex.split, flag(calls, "New-ScheduledTaskAction", "-Argument"))
    assert hub[:5] == [
        "serve",
        "--rig",
        str(tmp_path / "our [lab] rig.toml"),
        "--address",
        "192.168.1.10",
    ]
    started = deixis(*agents, "--dry-run").stdout
    assert "deixis agent audio" in started
    assert "--hub=http://127.0.0.1:8420" in started


def test_a_capture_pc_gets_only_the_agents(setup):
    result, calls = setup("-Rig 'our [lab] rig.toml' -Pc capture")
    assert f"pip installs {ROOT / 'capture_agents'}." in result.stdout, result.stderr
    assert flag(calls, "Start-ScheduledTask", "-TaskName") == ["Agents"]


@pytest.mark.parametrize(
    ("flags", "settings", "said"),
    [
        ("-Rig nowhere.toml", {}, "There is no rig file"),
        ("-Rig python", {}, "Correct the rig file"),
        ("-Rig 'our [lab] rig.toml'", {"NOT_ADMINISTRATOR": "1"}, "need an administrator"),
        ("-Rig 'our [lab] rig.toml'", {"TASK": "Running"}, "Deixis is running"),
        ("-Rig 'our [lab] rig.toml' -NewToken", {}, "Read-Host"),
        ("-Rig 'our [lab] rig.toml' -WhatIf", {}, "What if"),
    ],
)
def test_it_changes_nothing_when_it_should_not(setup, flags, settings, said):
    result, calls = setup(flags, **settings)
    assert (said in result.stdout + result.stderr, calls) == (True, [])


def test_it_uninstalls(setup):
    _, calls = setup("-Uninstall", TASK="Ready")
    assert [call[0] for call in calls] == ["Unregister-ScheduledTask", "Remove-NetFirewallRule"]
