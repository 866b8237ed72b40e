"""Makes a copy of the project whose ops/run and Windows installer need no network."""

import argparse
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path

from local_label_studio import ROOT

from deixis.errors import BadInputError, DeixisError, UnavailableError
from deixis_server.settings import Settings, load_settings

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
PIP = [sys.executable, "-m", "pip"]
UV = str(Path(sys.executable).with_name("uv"))
# hatchling also needs this package for an editable install.
EDITABLE = "editables"


def step(doing: str, *command: str | Path, given: bytes | None = None) -> bytes:
    print(f"==> {doing}", flush=True)
    done = subprocess.run(command, cwd=ROOT, input=given, stdout=subprocess.PIPE)
    if done.returncode:
        raise UnavailableError(
            f"{doing} failed, as said above. Run ops/pack again: it keeps what it has fetched."
        )
    return done.stdout


def requirements(source: Path, *extras: str) -> list[str]:
    described = tomllib.loads((source / "pyproject.toml").read_text())
    project = described["project"]
    optional = [each for extra in extras for each in project["optional-dependencies"][extra]]
    return [*project["dependencies"], *optional, *described["build-system"]["requires"]]


def resolve(doing: str, wanted: Sequence[str], *flags: str | Path) -> list[str]:
    """Pin with uv, since pip evaluates environment markers only for this machine."""
    command = [UV, "pip", "compile", "-", "--quiet", "--no-header", "--no-annotate"]
    found = step(
        doing, *command, "--python", sys.executable, *flags, given="\n".join(wanted).encode()
    )
    return found.decode().splitlines()


def copy_source(pack: Path) -> None:
    archive = step("Copying the latest commit", "git", "archive", "HEAD")
    subprocess.run(["tar", "-x", "-C", pack], input=archive, check=True)


def add_linux_wheels(pack: Path, wheels: Path) -> None:
    pins = pack / "constraints.txt"
    wanted = [*requirements(pack, "speech", "annotation"), EDITABLE, "uv"]
    # By pip, which honours a configuration that offers torch's small CPU build.
    flags: list[str | Path] = ["--quiet", "-w", wheels, "-f", wheels, "-c", pins]
    step("Fetching wheels for Linux", *PIP, "wheel", *flags, *wanted)


def add_label_studio(wheels: Path, requirement: str) -> None:
    pinned = resolve("Listing what Label Studio needs", [requirement])
    flags: list[str | Path] = ["--quiet", "--no-deps", "-w", wheels, "-f", wheels]
    step(f"Fetching Label Studio's {len(pinned)} wheels", *PIP, "wheel", *flags, *pinned)


def add_windows_wheels(pack: Path, wheels: Path, python: str) -> None:
    """For hub and agents. Packages without wheels are pure Python, so Linux's builds serve."""
    target = ["--python-version", python]
    system = ["--python-platform", "x86_64-pc-windows-msvc", *target]
    doing = f"Listing what Windows needs with Python {python}"
    pinned = resolve(doing, requirements(pack), *system, "-c", pack / "constraints.txt")
    flags: list[str | Path] = ["--quiet", "--no-deps", "-d", wheels, "-f", wheels]
    flags += ["--platform", "win_amd64", *target]
    step(f"Fetching {len(pinned)} wheels for Windows", *PIP, "download", *flags, *pinned)


def add_models(offline: Path, settings: Settings) -> None:
    """Store the models as caches, so that transcripts name them by id and not by folder."""
    from deixis_server.annotation.speech.ctc_model import LetterModel
    from deixis_server.annotation.speech.whisper_models import require_speech_extra, whisper_folder

    require_speech_extra()
    from huggingface_hub import scan_cache_dir

    print(f"==> Fetching {settings.whisper_model} and {settings.aligner_model}", flush=True)
    converted = whisper_folder(settings.whisper_model, settings.models)
    shutil.copytree(converted, offline / "models" / converted.name, dirs_exist_ok=True)
    LetterModel(settings)  # Loading it fetches just the files that it needs.
    repos = scan_cache_dir(settings.models).repos
    (cached,) = [repo for repo in repos if repo.repo_id == settings.aligner_model]
    folder = offline / "models" / cached.repo_path.name
    snapshot = cached.refs["main"].snapshot_path
    # Links become files, since a USB stick may hold none.
    shutil.copytree(snapshot, folder / "snapshots" / snapshot.name, dirs_exist_ok=True)
    (folder / "refs").mkdir(exist_ok=True)
    (folder / "refs/main").write_text(snapshot.name)
    (offline / "whisper-model").write_text(settings.whisper_model)
    (offline / "aligner-model").write_text(settings.aligner_model)


def seal(offline: Path) -> int:
    """Write the checksums, which marks the pack as complete. Returns the bytes listed."""
    files = sorted(path for path in offline.rglob("*") if path.is_file())
    lines = []
    for path in files:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        lines.append(f"{digest}  {path.relative_to(offline).as_posix()}\n")
    (offline / "SHA256SUMS").write_text("".join(lines))
    return sum(path.stat().st_size for path in files)


def make(pack: Path, label_studio: str, windows_pythons: Sequence[str]) -> None:
    settings = load_settings()
    for model in (settings.whisper_model, settings.aligner_model):
        if Path(model).exists():
            raise BadInputError(
                f"The model {model} is a folder. Unset its setting, and carry it yourself."
            )
    offline = pack / "offline"
    try:
        if pack.exists() and any(pack.iterdir()) and not offline.is_dir():
            raise BadInputError(f"{pack} holds other files. Name a new folder, or an earlier pack.")
        (wheels := offline / "wheels").mkdir(parents=True, exist_ok=True)
        (offline / "SHA256SUMS").unlink(missing_ok=True)
        copy_source(pack)
        add_linux_wheels(pack, wheels)
        add_label_studio(wheels, label_studio)
        for python in windows_pythons:
            add_windows_wheels(pack, wheels, python)
        add_models(offline, settings)
        (offline / "python").write_text(f"{PYTHON} {platform.machine()}")
        size = seal(offline)
    except OSError as error:
        raise UnavailableError(f"Cannot write {pack}: {error}. Choose a disk with room.") from error
    print(f"==> {pack} holds {size / 1e9:.1f} GB. Copy it to the lab, and start its ops/run.")


def main() -> None:
    parser = argparse.ArgumentParser("ops/pack", description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder, or an earlier pack to renew")
    parser.add_argument(
        "--windows-python",
        nargs="*",
        default=[PYTHON],
        metavar="3.N",
        help=f"the versions on the lab's Windows PCs; none for no Windows (default: {PYTHON})",
    )
    parser.add_argument("--label-studio", required=True, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    os.chdir(os.environ.get("DEIXIS_CALLER_FOLDER", "."))
    try:
        make(flags.folder.resolve(), flags.label_studio, flags.windows_python)
    except DeixisError as error:
        sys.exit(f"ops/pack: {error}")


if __name__ == "__main__":
    main()
