"""Writes and checks a folder's `SHA256SUMS` file, in the format of `sha256sum --check`."""

import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath

from deixis.client.builds import Progress
from deixis.errors import BadInputError

NAME = "SHA256SUMS"
_BLOCK_BYTES = 2**20


def sha256_of(path: Path, has_read: Callable[[int], object] = lambda _: None) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
            has_read(len(block))
    return digest.hexdigest()


def files(folder: Path) -> list[str]:
    """Return the sorted relative paths of all files in the folder."""
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def compute(folder: Path, progress: Progress = lambda *_: None) -> bytes:
    """Return the content that the folder's list must have."""
    digests = _digests(folder, [name for name in files(folder) if name != NAME], progress)
    return "".join(f"{digest}  {name}\n" for name, digest in digests).encode()


def write(folder: Path, progress: Progress = lambda *_: None) -> None:
    (folder / NAME).write_bytes(compute(folder, progress))


def listed(folder: Path) -> dict[str, str]:
    """Return the checksum of each file that the list names."""
    sums = {}
    for line in (folder / NAME).read_bytes().decode(errors="replace").splitlines():
        match = re.fullmatch(r"([0-9a-f]{64})  ([^\0]+)", line)
        # Paths are checked by Windows' rules, because there both slashes divide a path.
        if not match or (path := PureWindowsPath(match[2])).anchor or ".." in path.parts:
            raise BadInputError(f"{folder / NAME} is damaged. Use another copy of the folder.")
        sums[match[2]] = match[1]
    return sums


def mismatches(folder: Path, progress: Progress) -> Iterator[str]:
    """Yield a message for each listed file that is missing or has changed."""
    sums = listed(folder)
    present = [name for name in sums if (folder / name).is_file()]
    yield from (f"{name} is missing." for name in sorted(sums.keys() - set(present)))
    for name, digest in _digests(folder, present, progress):
        if digest != sums[name]:
            yield f"{name} does not match its checksum."


def _digests(folder: Path, names: list[str], progress: Progress) -> Iterator[tuple[str, str]]:
    total, done = sum((folder / name).stat().st_size for name in names), 0

    def has_read(size: int) -> None:
        nonlocal done
        done += size
        progress(done / max(total, done), "Checksums")

    for name in names:
        yield name, sha256_of(folder / name, has_read)
