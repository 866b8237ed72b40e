"""The checks of `deixis doctor` that apply to every PC. They change nothing."""

import difflib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

import deixis
from deixis.errors import DeixisError, first_line
from deixis.fields import Frozen
from deixis.hub_calls import Connection
from deixis.rig import load_rig

# `absent` is an optional part that this PC does not have.
CheckState = Literal["ok", "absent", "warning", "failed"]
# What one check yields: states, each with its message.
Results = Iterator[tuple[CheckState, str]]

_HUB_TIMEOUT_S = 10
# The variables that agents, clients and scripts read, without `DEIXIS_`.
_VARIABLES = (
    *("HUB", "TOKEN", "TLS_CA", "TLS_CERT", "UNTIL_STDIN_CLOSES", "CALLER_FOLDER", "TEST_DATA"),
    *("THOR_EXECUTABLE", "THOR_CLOUD_RENDERING", "THOR_LOAD_TIMEOUT_S", "THOR_STEP_TIMEOUT_S"),
)


class CheckResult(Frozen):
    subject: str
    state: CheckState
    message: str


def run_checks(checks: Mapping[str, Callable[[], Results]]) -> Iterator[CheckResult]:
    """`checks` are keyed by subject. If one raises an error, the others still run."""
    for subject, check in checks.items():
        try:
            for state, message in check():
                yield CheckResult(subject=subject, state=state, message=message)
        except DeixisError as error:
            yield CheckResult(subject=subject, state="failed", message=str(error))
        except OSError as error:
            message = f"{first_line(error)}. Run this as the account that runs Deixis."
            yield CheckResult(subject=subject, state="failed", message=message)


def check_variables(server_settings: Iterable[str] = ()) -> Results:
    """Warns of misspelt variables, which are otherwise ignored silently."""
    known = [f"DEIXIS_{name.upper()}" for name in (*server_settings, *_VARIABLES)]
    yield "ok", f"Deixis {deixis.__version__} on Python {sys.version.split()[0]}."
    for name in sorted(os.environ):
        if name.upper().startswith("DEIXIS_") and name.upper() not in known:
            near = difflib.get_close_matches(name.upper(), known, n=1, cutoff=0.8)
            advice = f"Did you mean {near[0]}?" if near else "See docs/settings.md."
            yield "warning", f"{name} is not a setting, and is ignored. {advice}"


def check_rig_file(path: Path | None) -> Results:
    if path:
        yield "ok", f"{path} names {len(load_rig(path).agents)} agents."


def check_hub(hub: str, token: str) -> Results:
    connection = Connection(hub, token, _HUB_TIMEOUT_S)
    rig = connection.request("GET", "/rig")
    live = sum(stream["live"] for stream in rig["streams"])
    yield "ok", f"{connection.hub} answers. Live streams: {live} of {len(rig['streams'])}."
    for finding in rig["findings"]:
        yield ("failed" if finding["code"] == "not_stored" else "warning"), finding["message"]
