"""A release's list of checksums, and its way from a zip to a folder."""

import shutil
import zipfile
from pathlib import Path

from deixis.client.builds import Progress, writing
from deixis.errors import ConflictError, first_line
from deixis.fields import new_id
from deixis_server.storage import sha256sums


def check_free(folder: Path) -> None:
    """Before the hub is asked, since that uses up a name."""
    with writing(folder):
        if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
            raise ConflictError(f"{folder} is there already. Name a new folder with --out.")
        if folder.resolve() == Path.cwd().resolve():
            raise ConflictError("That is the present folder. Name a new one with --out.")
        (trial := folder.with_name(f".{new_id()}")).touch()
        trial.unlink()


def unpack(archive: Path, folder: Path, progress: Progress) -> None:
    """The folder appears only once all of it is there and right."""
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
