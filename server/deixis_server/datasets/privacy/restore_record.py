"""A file beside the database that records erasures, refusals and personal tags.

A backup lacks whatever happened after it was made. So when the database is older than this file,
after a restore or when the hub starts, they are applied to it again. The file names nobody who has
withdrawn.
"""

import logging
import os
import shutil
import threading
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from deixis.errors import first_line
from deixis.fields import Frozen
from deixis_server.datasets.privacy import withdrawn
from deixis_server.datasets.privacy.erasure import build, erase, sessions_of, unfinished_builds
from deixis_server.jobs.work import Work
from deixis_server.session import people
from deixis_server.settings import Settings
from deixis_server.storage import builds, consents, erasure, erasure_register, sessions
from deixis_server.storage.atomic_files import written_whole
from deixis_server.storage.database import (
    Database,
    Transaction,
    get_property,
    set_property,
    wall_ns,
)
from deixis_server.storage.erasure_register import Erased

log = logging.getLogger(__name__)

# Takes jobs' ids, and deletes what was made from those that are releases.
Forget = Callable[[Database, Settings, Collection[str]], None]

_WRITTEN = "privacy_record_wall_ns"
_WRITING = threading.Lock()


class PrivacyRecord(Frozen):
    """`refusals` has `release` and `audio` of each participant who has refused either."""

    wall_ns: int
    erased: list[Erased]
    refusals: dict[str, tuple[bool, bool]]
    tags: list[dict[str, Any]]


def keep(database: Database, settings: Settings, forget: Forget) -> None:
    """Applies the file, and keeps it current from then on.

    The hub calls it before reading sessions.
    """
    for sentence in _repeat(database, settings, forget):
        log.warning("The database is older than its data folder. %s", sentence)
    database.after_durable_write = partial(_write, database, settings.data_folder())
    database.after_durable_write()


def begin_restore(
    tx: Transaction, data: Path, old_data: Path | None, old_id: str, new_id: str
) -> list[str]:
    """Call it in a restore's transaction. Returns sentences for the user."""
    record = old_data and _read(_path(old_data, old_id))
    if record and record.wall_ns >= _written_ns(tx):
        _save(_path(data, new_id), record)
        return []
    if not (count := erasure.unconfirm_consents(tx)):
        return []
    return [
        f"Withdrawals and refusals since the backup are unknown, so consents ({count}) are "
        "unconfirmed and nothing is released. Repeat each withdrawal that was made since the "
        "backup, and then confirm the other consents on the People page."
    ]


def finish_restore(
    settings: Settings, forget: Forget, progress: Callable[[float, str], object]
) -> list[str]:
    """Call it after the restore's commit. If it is killed, the hub does the rest at start-up."""

    def report(share: float, detail: str = "") -> None:
        progress(share, detail)

    with closing(Database(settings.store_url())) as database:
        repeated = _repeat(database, settings, forget)
        with database.read() as tx:
            due = unfinished_builds(tx) if repeated else []
        for each in due:
            work = Work(database, settings, each.id, each.request, settings.data, report)
            result = build(work).result
            with database.write() as tx:
                builds.update(tx, each.id, state="done", progress=1.0, detail="", result=result)
    return repeated


def _repeat(database: Database, settings: Settings, forget: Forget) -> list[str]:
    with database.write() as tx:
        # An earlier Deixis noted withdrawals only in the audit log.
        for pseudonym, at_ns in erasure.audited_withdrawals(tx).items():
            erasure_register.save(tx, [Erased(withdrawn.digest(pseudonym), "participant", at_ns)])
            erasure.hide_in_audit(tx, pseudonym, at_ns)
        record = _read(_path(settings.data, database.id))
        if not record or record.wall_ns <= _written_ns(tx):
            return []
        new = {e.subject: e for e in record.erased if erasure_register.get(tx, e.subject) != e}
        listed = sessions.newest_first(tx)
        gone = {each.id: new[each.id].kind for each in listed if each.id in new}
        known = erasure.pseudonyms(tx).union(*people.in_sessions(tx, listed).values())
        left = {name: new[key] for name in known if (key := withdrawn.digest(name)) in new}
        with_sessions = {each.wall_ns for each in new.values() if each.kind == "withdrawn"}
        for name in (name for name, each in left.items() if each.wall_ns not in with_sessions):
            gone |= {each.id: "withdrawn" for each in sessions_of(tx, name)}

    def discard(build_ids: Collection[str]) -> None:
        forget(database, settings, build_ids)
        for build_id in build_ids:
            with suppress(FileNotFoundError):
                shutil.rmtree(settings.data / "builds" / build_id)
        with database.write() as tx:
            builds.remove(tx, build_ids)

    for kind in set(gone.values()):
        ids = [session_id for session_id in gone if gone[session_id] == kind]
        erase(database, discard, ids, kind == "withdrawn")
    for pseudonym in left:
        erase(database, discard, [], True, pseudonym)
    with database.write_through() as tx:
        before = consents.of(tx)
        for pseudonym, (release, audio) in record.refusals.items():
            erasure.restrict_consent(tx, pseudonym, release, audio)
        refused = [name for name, now in consents.of(tx).items() if before.get(name) != now]
        erasure.add_tags(tx, record.tags)
        erasure_register.save(tx, new.values())
        set_property(tx, _WRITTEN, str(record.wall_ns))
    counts = {"withdrawals": len(left), "erased sessions": len(gone), "refusals": len(refused)}
    repeated = ", ".join(f"{what} ({count})" for what, count in counts.items() if count)
    return [f"Repeated from the old data folder: {repeated}."] if repeated else []


def _write(database: Database, data: Path) -> None:
    path = _path(data, database.id)
    with _WRITING:
        with database.read() as tx:
            given = [*consents.of(tx).values(), *consents.of(tx, confirmed=False).values()]
            refused = [each for each in given if not (each.release and each.audio)]
            record = PrivacyRecord(
                wall_ns=max(wall_ns(tx), _written_ns(tx) + 1),
                erased=erasure_register.listed(tx),
                refusals={each.pseudonym: (each.release, each.audio) for each in refused},
                tags=erasure.tags_of_the_review_page(tx),
            )
            try:
                _save(path, record)
            except OSError as error:
                # An outdated file would confirm a consent that has since been refused.
                path.unlink(missing_ok=True)
                log.error("Cannot write %s: %s. Free the disk.", path, error.strerror)
        with database.write() as tx:
            set_property(tx, _WRITTEN, str(record.wall_ns))


def _path(data: Path, database_id: str) -> Path:
    return data / f"privacy-{database_id}.json"


def _written_ns(tx: Transaction) -> int:
    return int(get_property(tx, _WRITTEN) or 0)


def _save(path: Path, record: PrivacyRecord) -> None:
    with written_whole(path) as unfinished, unfinished.open("wb") as file:
        file.write(record.model_dump_json().encode())
        file.flush()
        os.fsync(file.fileno())


def _read(path: Path) -> PrivacyRecord | None:
    try:
        return PrivacyRecord.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValidationError) as error:
        log.error("Cannot read %s: %s", path, first_line(error))
        return None
