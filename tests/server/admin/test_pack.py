"""What a pack checks before it installs. Making a real one takes minutes: see docs/offline.md."""

import platform
import shutil
import subprocess
import sys

import offline_pack
import pytest

from deixis.errors import BadInputError
from tests.support.processes import environment
from tests.support.shared_data import ROOT


@pytest.fixture
def pack(tmp_path):
    """Sealed, with the real scripts and no real wheel."""
    shutil.copytree(ROOT / "ops", (folder := tmp_path / "a pack") / "ops")
    (offline := folder / "offline").joinpath("wheels").mkdir(parents=True)
    for name, text in {
        "wheels/some.whl": "whole",
        "whisper-model": "lab/whisper",
        "aligner-model": "lab/aligner",
        "python": f"{offline_pack.PYTHON} {platform.machine()}",
    }.items():
        (offline / name).write_text(text)
    offline_pack.seal(offline)
    return folder


def run(*command, cwd=None):
    settings = environment(PYTHON=sys.executable)
    return subprocess.run(command, cwd=cwd, env=settings, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("wheels/some.whl", "torn", "some.whl: FAILED"),
        ("SHA256SUMS", None, "This pack is unfinished"),
        ("python", "3.99 x86_64", "This pack is for Python 3.99 on x86_64"),
    ],
)
def test_a_pack_that_cannot_work_installs_nothing(pack, name, text, said):
    (path := pack / "offline" / name).unlink()
    if text:
        path.write_text(text)
    result = run(pack / "ops/install")
    assert (result.returncode, said in result.stdout + result.stderr) == (1, True)
    assert not (pack / ".venv").exists()


def test_commands_get_the_packs_models_and_stay_in_the_callers_folder(pack, tmp_path):
    assert "Run ops/install" in run(pack / "ops/deixis").stderr
    (program := pack / ".venv/bin/deixis").parent.mkdir(parents=True)
    program.write_text('#!/bin/sh\necho "IN=$PWD $1"; env\n')
    program.chmod(0o755)
    (link := tmp_path / "deixis").symlink_to(pack / "ops/deixis")
    assert set(run(link, "two words", cwd=tmp_path).stdout.splitlines()) >= {
        f"IN={tmp_path} two words",
        "HF_HUB_OFFLINE=1",
        f"DEIXIS_MODELS={pack}/offline/models",
        "DEIXIS_WHISPER_MODEL=lab/whisper",
        f"DEIXIS_DATA={pack}/.local/data",
    }


def test_packing_leaves_a_folder_of_other_files_alone(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(BadInputError, match="holds other files"):
        offline_pack.make(tmp_path, "label-studio", [])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
