"""Makes, verifies and restores backups.

A backup is a folder with the database as one SQLite file, and with the files that only the data
folder has. It holds no usable secret, and a restore ignores the secrets in backups of the first
release.
"""

import getpass
import logging
import os
import shutil
import socket
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

import deixis
from deixis.client.builds import Progress
from deixis.errors import BadInputError, ConflictError, NotFoundError, UnavailableError
from deixis_server.access import certificate, token_record
from deixis_server.access.private_files import write_private
from deixis_server.admin import verification
from deixis_server.admin.verification import VerificationResult
from deixis_server.datasets.privacy import restore_record
from deixis_server.experiments.games.erasure import forget_releases
from deixis_server.experiments.games.results import GAMES_FOLDER
from deixis_server.jobs.work import SPARE_BYTES
from deixis_server.settings import Settings
from deixis_server.storage import audit, copies, label_studio_file, sha256sums, snapshots, tokens
from deixis_server.storage.snapshots import DatabaseSnapshot
from deixis_server.storage.tokens import StoredToken

log = logging.getLogger(__name__)

_MANIFEST, _DATABASE, _FILES = "backup.json", "database.sqlite", "data"
_LABEL_STUDIO = "label-studio"
_LABEL_STUDIO_DATABASE = f"{_LABEL_STUDIO}/label_studio.sqlite3"
# Files that no backup may hold. Label Studio's exports are among them, because they hold signed
# links.
_SECRETS = (
    "token",
    *(f"{_LABEL_STUDIO}/{name}" for name in ("token", "password", ".env")),
    *(f"{_LABEL_STUDIO}/{name}" for name in ("export", "media/export")),
)
_BLOCK_BYTES = 16 * 2**20
_FAILED = 500


class BackupManifest(BaseModel):
    """The content of `backup.json`.

    `recording` names the session that was being recorded. `missing` lists the releases that were
    not found in the data folder.
    """

    format: Literal[1] = 1
    deixis: str
    made: datetime
    database_id: str
    revision: str
    rows: dict[str, int]
    recording: str | None = None
    missing: list[str] = []
    data_folder: str | None = None


class Restored(BaseModel):
    """The result of a restore.

    `kept` lists the files that the data folder already had, which were not changed. `notes` are
    messages for the user.
    """

    backup: BackupManifest
    database_id: str
    kept: list[str]
    notes: list[str]


def back_up(
    settings: Settings, folder: Path, progress: Progress, allow_unlogged: bool = False
) -> BackupManifest:
    """Make a backup. The folder has a temporary name until the backup is complete."""
    with _explaining_files():
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise ConflictError(f"{folder} exists, and is never overwritten. Name a new folder.")
        url = existing_store_url(settings)
        with snapshots.reading(url):
            pass  # This refuses a missing or foreign database before the audit log is written.
        with _logged(url, folder, allow_unlogged), snapshots.reading(url) as snapshot:
            folder.parent.mkdir(parents=True, exist_ok=True)
            partial = Path(tempfile.mkdtemp(".partial", f"{folder.name}.", folder.parent))
            try:
                manifest = _save_database(snapshot, partial, progress)
                releases = list(verification.release_files(snapshot))
                snapshot.close()  # While it is open, SQLite's log can only grow.
                manifest.missing = _save_files(settings.data, releases, partial, progress)
                manifest.data_folder = _printable(settings.data.resolve())
                (partial / _MANIFEST).write_bytes(manifest.model_dump_json(indent=1).encode())
                sha256sums.write(partial, progress)
                for path in (_DATABASE, _MANIFEST, sha256sums.NAME):
                    _sync(partial / path)
                with suppress(FileNotFoundError):
                    folder.rmdir()
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return manifest


@contextmanager
def _logged(url: str, folder: Path, allow_unlogged: bool) -> Iterator[None]:
    """Enter the backup in the audit log as an export, before any data is copied."""
    who = (_account(), "admin", socket.gethostname())
    entry = audit.AuditEntry(time.time_ns(), *who, "export", audit.BACKUP, _printable(folder))
    entry_id, status = None, _FAILED
    try:
        with snapshots.writing(url) as tx:
            entry_id = audit.add(tx, entry)
    except UnavailableError as error:
        if not allow_unlogged:
            raise UnavailableError(
                f"The backup cannot be entered in the audit log. {error} To rescue a database "
                "that takes no writes, add --allow-unlogged."
            ) from error
        log.warning("This backup is not in the audit log. %s", error)
    try:
        yield
        status = audit.DONE
    finally:
        if entry_id is not None:
            try:
                with snapshots.writing(url) as tx:
                    audit.set_status(tx, entry_id, status)
            except UnavailableError as error:
                log.warning("The audit log does not say how this backup ended. %s", error)


def _account() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"


def _printable(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")


def restore(
    folder: Path,
    settings: Settings,
    progress: Progress,
    move: bool = False,
    old_data: Path | None = None,
) -> Restored:
    """Restore a backup. Only with `move` does it keep its id and replace the original database."""
    with _explaining_files():
        _require_backup(folder)
        data = settings.data_folder()
        with snapshots.filling(settings.store_url()) as fill:
            if damage := list(sha256sums.mismatches(folder, progress)):
                raise BadInputError(
                    f"The backup is damaged: {damage[0]} Nothing was restored. Use another copy."
                )
            manifest = _manifest(folder)
            old_data = _old_data_folder(manifest, data, old_data)
            with snapshots.reading(folder / _DATABASE) as snapshot:
                tx = fill(snapshot, _Copying(manifest.rows, progress))
            old_id = manifest.database_id
            new_id = copies.note_restore(tx, move)
            tokens.mark_unconfirmed(tx)
            if old_data:
                tokens.merge(tx, token_record.read(old_data, old_id) or [])
            restored_tokens = tokens.oldest_first(tx)
            erasure_notes = restore_record.begin_restore(tx, data, old_data, old_id, new_id)
            # Files are restored before the commit, so that a restore that fails here can be run
            # again.
            kept = _restore_files(folder, data, (old_id, new_id), progress)
            if move and old_data:
                _carry_over_secrets(old_data, data)
        token_record.write(data, new_id, restored_tokens)
        token_record.forget_move(data, new_id)
        if move and old_data and old_data != data:
            with suppress(OSError):  # If the old folder is read-only, no hub can use it anyway.
                token_record.note_move(old_data, old_id, data)
        erasure_notes += restore_record.finish_restore(settings, forget_releases, progress)
    notes = _notes_on_tokens(old_data, restored_tokens) + erasure_notes
    return Restored(backup=manifest, database_id=new_id, kept=kept, notes=notes)


def _old_data_folder(manifest: BackupManifest, data: Path, given: Path | None) -> Path | None:
    """Find the data folder that the backup's hub last used.

    Only that folder records the revocations and erasures since the backup.
    """
    if given:
        if token_record.read(given, manifest.database_id) is None:
            raise BadInputError(
                f"{given} has no record of this backup's database. Nothing was restored. Name the "
                "--data of the hub that was backed up, or leave --old-data out."
            )
        return given.resolve()
    places = [data, *map(Path, filter(None, [manifest.data_folder]))]
    found = (token_record.latest_folder(each, manifest.database_id) for each in places)
    return next(filter(None, found), None)


def _carry_over_secrets(old_data: Path, data: Path) -> None:
    """Copy the hub's token and certificate, so that tokens and browsers work after a move."""
    for source in [*old_data.glob("token"), *old_data.glob(f"{certificate.FOLDER}/hub.*")]:
        if not (target := data / source.relative_to(old_data)).exists():
            write_private(target, source.read_bytes())


def _notes_on_tokens(old_data: Path | None, restored: list[StoredToken]) -> list[str]:
    notes = [
        f"Tokens are as they last were in {old_data}."
        if old_data
        else "The old data folder was not found. If you have it, restore again with --old-data."
    ]
    if names := [each.name for each in restored if each.unconfirmed]:
        notes.append(
            f"These tokens may have been revoked since the backup: {', '.join(names)}. Each is "
            "refused until you confirm it, on the Access page or with `deixis tokens confirm`."
        )
    return notes


def verify(folder: Path, progress: Progress) -> VerificationResult:
    with _explaining_files():
        _require_backup(folder)
        if (result := VerificationResult.of(sha256sums.mismatches(folder, progress))).damaged:
            return result
        _manifest(folder)  # This refuses a backup of a newer format.
    with snapshots.reading(folder / _DATABASE) as snapshot:
        return verification.verify(snapshot, folder / _FILES, progress)


def existing_store_url(settings: Settings) -> str:
    """Return the database's URL without creating the data folder, which may be mistyped."""
    if not (settings.database_url or settings.data.is_dir()):
        raise NotFoundError(
            f"There is no data folder {settings.data}. Give the hub's --data and --database-url."
        )
    return settings.store_url()


class _Copying:
    def __init__(self, rows: dict[str, int], progress: Progress) -> None:
        self._total, self._done = sum(rows.values()), 0
        self._progress = progress

    def __call__(self, table: str, rows: int) -> None:
        self._done += rows
        self._progress(self._done / max(self._total, self._done), f"Copying {table}")


def _save_database(snapshot: DatabaseSnapshot, folder: Path, progress: Progress) -> BackupManifest:
    made = datetime.now(UTC)
    progress(0, "Counting rows")
    rows = {name: snapshot.count(name) for name in snapshot.tables}
    copying, written = _Copying(rows, progress), Counter[str]()

    def copied(table: str, count: int) -> None:
        _require_disk_space(folder)
        written[table] += count
        copying(table, count)

    snapshots.save(snapshot, folder / _DATABASE, copied)
    if wrong := [name for name in rows if written[name] != rows[name]]:
        raise UnavailableError(
            f"The table {wrong[0]} of {snapshot.name} gave only {written[wrong[0]]} of its "
            f"{rows[wrong[0]]} rows. Run `deixis verify`."
        )
    recording = snapshot.rows("sessions", "name", "take", state="recording")
    return BackupManifest(
        deixis=deixis.__version__,
        made=made,
        database_id=snapshot.id,
        revision=snapshot.revision,
        rows=rows,
        recording="".join(f"{row['name']}, take {row['take']}" for row in recording) or None,
    )


def _save_files(data: Path, releases: list[str], folder: Path, progress: Progress) -> list[str]:
    """Copy releases, games and Label Studio's data, and return the releases that are missing.

    This runs after the database is copied, so that Label Studio's copy has every task that the
    database lists as sent.
    """
    if not data.is_dir():
        log.warning(
            "There is no data folder %s, so releases, games and Label Studio's data are left "
            "out. Give the hub's --data.",
            data,
        )
    missing = [name for name in releases if not (data / name).is_file()]
    found = (path for name in (_LABEL_STUDIO, GAMES_FOLDER) for path in (data / name).rglob("*"))
    own = [path.relative_to(data).as_posix() for path in found]
    for name in [*releases, *own]:
        source, target = data / name, folder / _FILES / name
        if (
            not source.is_file()
            or _is_secret(Path(name))
            or name.endswith(("-journal", "-wal", "-shm"))
        ):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".sqlite3":
            snapshots.copy_file(source, target)
            label_studio_file.remove_secrets(target)
        else:
            _copy(source, target, progress)
    return missing


def _is_secret(in_data_folder: Path) -> bool:
    return any(map(in_data_folder.is_relative_to, _SECRETS))


def _restore_files(
    folder: Path, data: Path, database_ids: tuple[str, str], progress: Progress
) -> list[str]:
    """Restore each release, each game and Label Studio's data completely or not at all."""
    units: dict[Path, list[Path]] = {}
    for name in sha256sums.listed(folder):
        top, *rest = Path(name).parts
        if top == _FILES and not _is_secret(path := Path(*rest)):
            depth = {_LABEL_STUDIO: 1, GAMES_FOLDER: 2}.get(path.parts[0])
            unit = Path(*path.parts[:depth])
            units.setdefault(unit, []).append(path)
    kept = []
    with tempfile.TemporaryDirectory(".partial", "restore.", data) as staging:
        for unit, paths in units.items():
            if (data / unit).exists():
                kept.append(unit.as_posix())
                continue
            for path in paths:
                (staging / path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                _copy(folder / _FILES / path, staging / path, progress)
                if path == Path(_LABEL_STUDIO_DATABASE):
                    label_studio_file.remove_secrets(staging / path)
                    label_studio_file.hand_over_projects(staging / path, *database_ids)
            (data / unit).parent.mkdir(parents=True, exist_ok=True)
            (staging / unit).rename(data / unit)
    return kept


def _copy(source: Path, target: Path, progress: Progress) -> None:
    """Copy a file. Only its owner may read the copy, even if the source has no permissions."""
    size = source.stat().st_size
    with (
        source.open("rb") as reading,
        open(target, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as writing,
    ):
        while block := reading.read(_BLOCK_BYTES):
            _require_disk_space(target.parent)
            writing.write(block)
            writing.flush()
            os.fsync(writing.fileno())
            progress(reading.tell() / max(size, reading.tell()), f"Copying {source.name}")


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _require_disk_space(folder: Path) -> None:
    if shutil.disk_usage(folder).free < SPARE_BYTES:
        raise UnavailableError(
            f"The disk of {folder.parent} has under {SPARE_BYTES / 1e9:.0f} GB left, which is "
            "reserved for recording. Free some space, or choose another disk."
        )


def _require_backup(folder: Path) -> None:
    if not ((folder / _MANIFEST).is_file() and (folder / sha256sums.NAME).is_file()):
        raise BadInputError(
            f"{folder} is not a whole backup: it lacks {_MANIFEST} or {sha256sums.NAME}. "
            "Name a folder that `deixis backup` made."
        )
    if not {_MANIFEST, _DATABASE} <= sha256sums.listed(folder).keys():
        raise BadInputError(f"{folder / sha256sums.NAME} is cut short. Use another copy.")


def _manifest(folder: Path) -> BackupManifest:
    try:
        return BackupManifest.model_validate_json((folder / _MANIFEST).read_bytes())
    except ValidationError as error:
        raise ConflictError(f"{folder} was made by a newer Deixis. Upgrade Deixis.") from error


@contextmanager
def _explaining_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(
            f"Cannot use {error.filename or 'the disk'}: {error.strerror}. Check the path, its "
            "permissions and the room on its disk, then try again."
        ) from error
