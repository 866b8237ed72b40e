"""The benchmark's rows run. No figure is judged here."""

import subprocess
import sys

import pytest
from benchmarks import lsl

from tests.support.processes import environment
from tests.support.shared_data import ROOT

pytestmark = [pytest.mark.server, pytest.mark.timeout(600)]


def figures(*rows):
    sizes = ["--runs=1", "--seconds=1", "--rigs=2", "--load-seconds=4", "--minutes=1"]
    command = [sys.executable, "-m", "benchmarks", *rows, *sizes]
    settings = environment(PYTHONPATH=f"{ROOT}:{ROOT / 'ops'}")
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    cells = [line.split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")]
    return {measure.removeprefix("| "): figure for measure, figure, *_ in cells}


def test_the_quickest_row_is_printed():
    assert any("NatNet" in measure for measure in figures("natnet"))


@pytest.mark.long
def test_a_short_benchmark_prints_a_line_for_each_measure():
    if not lsl.can_be_isolated():
        pytest.skip("LSL needs a network namespace")
    ours = figures("recording", "load", "hour")
    assert ours["2 rigs (16 streams) for 4 s"].startswith("0 of ")
    assert 2 < float(ours["Bytes stored, GB/h"]) < 6
    assert {"CPU from one sender to disk, ms/s", "Motion alone"} <= ours.keys()
