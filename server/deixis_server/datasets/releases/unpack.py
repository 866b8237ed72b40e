"""Unpacks a release's zip into a folder, and verifies its checksums."""

import shutil
import zipfile
from pathlib import Path

from deixis.client.builds import Progress, writing
from deixis.errors import ConflictError, first_line
from deixis.fields import new_id
from deixis_server.storage import sha256sums


def check_free(folder: Path) -> None:
    """Check that the folder can be made. Do this first, since a release uses up its name."""
    with writing(folder):
        if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
            raise ConflictError(f"{folder} is there already. Name a new folder with --out.")
        if folder.resolve() == Path.cwd().resolve():
            raise ConflictError("That is the current folder. Name a new one with --out.")
        (trial := folder.with_name(f".{new_id()}")).touch()
        trial.unlink()


def unpack(archive: Path, folder: Path, progress: Progress) -> None:
    """Unpack a release. The folder appears only when all files are there and verified."""
    part = archive.with_suffix(".unpacking")
    with writing(folder):
        try:
            with zipfile.ZipFile(archive) as opened:
                for done, member in enumerate(members := opened.infolist()):
                    progress(done / len(members), "Unpacking")
                    opened.extract(member, part)
            progress(1, "Checking")
            if sha256sums.compute(part) != (part / sha256sums.NAME).read_bytes():
                raise zipfile.BadZipFile("its files do not have their checksums")
            if folder.exists():
                folder.rmdir()
            part.rename(folder)
        except zipfile.BadZipFile as error:
            raise ConflictError(
                f"{archive} did not unpack: {first_line(error)}. Try --fetch, on another disk."
            ) from error
        finally:
            shutil.rmtree(part, ignore_errors=True)
