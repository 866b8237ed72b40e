"""The self-test passes a sound build, and finds what is wrong with others."""

import json

import pytest

from deixis_thor.selftest import run_checks
from tests.support.processes import deixis


def test_a_sound_build_passes(unity):
    result = deixis("thor", "selftest", "--json", "--room", "FloorPlan211", **unity.environment)
    report = json.loads(result.stdout)
    assert (result.returncode, report["passed"], result.stderr) == (0, True, "")
    assert [check["name"] for check in report["checks"] if check["passed"]] == [
        *("start", "load", "move", "reset", "cameras", "depth"),
        *("masks", "colours", "replay", "states", "beside"),
    ]


def test_a_build_that_does_not_start_fails_in_one_line(unity):
    unity.imitate(exit="start")
    result = deixis("thor", "selftest", "--executable", unity.path, "--display", "99")
    (line,), (cause,) = result.stdout.splitlines(), result.stderr.splitlines()
    assert (result.returncode, line.split()[:2]) == (1, ["FAIL", "start"])
    assert "OpenGL context" in cause


@pytest.mark.parametrize(
    ("faults", "failed"),
    [
        ({"third_depth": 1 / 50}, {"cameras", "depth", "masks"}),
        (
            {"unlisted": "Wall", "stuck": True, "lacks": "TeleportObject"},
            {"colours", "states", "move"},
        ),
    ],
)
def test_each_fault_fails_its_own_checks(unity, faults, failed):
    unity.imitate(**faults)
    checks = list(run_checks(unity.settings(), None))
    assert {check.name for check in checks if not check.passed} == failed


@pytest.mark.long
def test_a_build_that_rolls_the_other_way_or_ignores_poses_fails(unity):
    unity.imitate(roll=-1, ignores="SetObjectPoses")
    checks = list(run_checks(unity.settings(), None))
    assert {check.name for check in checks if not check.passed} == {"masks", "replay"}
