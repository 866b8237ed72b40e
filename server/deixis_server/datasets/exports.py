"""The formats that a session can be exported in, and the job that writes an export."""

import importlib
import time
import zipfile
from functools import partial
from pathlib import Path
from shutil import rmtree
from typing import Any

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError
from deixis.fields import Frozen
from deixis_server.formats.session_zip.writer import archive, session_stem
from deixis_server.jobs.work import Outcome, Progress, Work
from deixis_server.session.model import Session, Sessions
from deixis_server.storage import sessions
from deixis_server.storage.builds import Build
from deixis_server.storage.database import Database


class Format(Frozen):
    name: str
    about: str


FORMATS = {
    name: Format(name=name, about=about)
    for name, about in {
        "zip": "The whole session, which another hub can restore",
        "bvh": "Skeletons, for Blender and MotionBuilder",
        "c3d": "Markers and joints, for biomechanics",
        "bwf": "Broadcast WAV with timecode",
        "elan": "Tiers for ELAN, with their audio",
        "textgrid": "Tiers for Praat, with their audio",
        "bids": "BIDS-Motion",
        "xdf": "All streams, as Lab Streaming Layer's tools read them",
        "mcap": "All streams, for Foxglove and Rerun",
        "coco": "The views of references, with masks",
    }.items()
}
_WRITERS = {"bwf": "wav.bwf_writer", "coco": "coco"}
_ONE_FILE = ("xdf", "mcap")
_WITHOUT_LABELS = ("bvh", "c3d", "bwf", "bids")
_OVERTAKEN = "Labels were being changed. The file has them as they were when its writing began."
_OVERTAKEN_SERVED_NS = 600 * SECOND_NS
# Deflate hardly shrinks these files, and would take longer than writing them did.
_STORED = (".wav", ".png")
_WRITING_SHARE = 0.9


def order(database: Database, session_id: str, name: str) -> dict[str, Any]:
    if name not in FORMATS:
        raise BadInputError(f"There is no format {name[:40]!r}. Choose from {', '.join(FORMATS)}.")
    with database.read() as tx:
        session = sessions.get(tx, session_id)
    if session.state != "complete":
        raise ConflictError(f"{session.name} is {session.state}. Export it once it is complete.")
    return {"session_id": session.id, "format": name}


def is_current(build: Build, session: Session) -> bool:
    """Whether a finished export holds the session as it now is.

    If labels change faster than a file can be written, no export can be current. Such an export
    carries a note, and is served for some minutes, or until a person makes another change.
    """
    made_from = str(build.result.get("version", ""))
    if not made_from.startswith(session.recording_version):
        return False
    if build.request["format"] in _WITHOUT_LABELS or made_from == session.version:
        return True
    is_new = time.time_ns() - build.changed_wall_ns < _OVERTAKEN_SERVED_NS
    return is_new and build.result.get("overtaken_by") == session.version.rpartition("-")[0]


def build(work: Work) -> Outcome:
    name = work.request["format"]
    opener = Sessions(work.database, work.settings.data_folder())
    work.progress(0, "Checking the stored samples")
    session = opener.open_checked(work.request["session_id"])
    result = {"session_id": session.id, "format": name, "version": session.version}
    stem = session_stem(session.recording)
    rmtree(work.folder)
    (folder := work.folder / "files").mkdir(parents=True)
    if name == "zip":
        _write_archive(session, path := work.folder / f"{stem}.zip", work.progress)
    else:
        module = importlib.import_module(
            f"deixis_server.formats.{_WRITERS.get(name, f'{name}.writer')}"
        )
        write = partial(module.write, settings=work.settings) if name == "coco" else module.write
        write(session, folder, lambda at, what="": work.progress(at * _WRITING_SHARE, what))
        if name in _ONE_FILE:
            (written,) = folder.iterdir()
            path = written.rename(work.folder / f"{stem}.{name}")
        else:
            _pack(folder, path := work.folder / f"{stem}-{name}.zip", work.progress)
    rmtree(folder)
    now = opener.open(session.id)
    if name not in _WITHOUT_LABELS and now.version != session.version:
        result |= {"note": _OVERTAKEN, "overtaken_by": now.version.rpartition("-")[0]}
    return Outcome(path, result)


def _write_archive(session: Session, path: Path, progress: Progress) -> None:
    shares = [0.0]
    with path.open("wb") as file:
        for part in archive(session, path.parent, shares.append):
            file.write(part)
            progress(shares[-1] * _WRITING_SHARE, f"{file.tell() / 1e6:.0f} MB written")


def _pack(folder: Path, path: Path, progress: Progress) -> None:
    files = sorted(each for each in folder.rglob("*") if each.is_file())
    with zipfile.ZipFile(path, "w", compresslevel=1) as packed:
        for done, file in enumerate(files):
            progress(_WRITING_SHARE + (1 - _WRITING_SHARE) * done / len(files), "Packing")
            method = zipfile.ZIP_STORED if file.suffix in _STORED else zipfile.ZIP_DEFLATED
            packed.write(file, file.relative_to(folder), method)
            file.unlink()
