"""Restores a session zip into this hub. The session appears only once all of it is stored."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import soundfile
from pydantic import ValidationError

from deixis.clocks import Instant
from deixis.errors import (
    BadInputError,
    ConflictError,
    NotFoundError,
    describe_invalid,
    first_line,
)
from deixis.fields import new_id
from deixis_server.datasets.imports import transcript_size
from deixis_server.datasets.imports.batches import Attempt
from deixis_server.datasets.imports.restore_samples import store_samples
from deixis_server.datasets.imports.streams import as_imported, keep_streams
from deixis_server.datasets.privacy import withdrawn
from deixis_server.formats.session_zip.reader import SessionZip, damaged, newer, open_session_zip
from deixis_server.formats.session_zip.restore_record import RECORD, VERSION, Transfer
from deixis_server.jobs.work import Progress
from deixis_server.session import people
from deixis_server.session.samples.corrections import Corrections
from deixis_server.session.samples.recording import Recording, Recordings
from deixis_server.session.sync.imported_streams import RESTORED
from deixis_server.session.sync.models import Timeline
from deixis_server.storage import (
    calibrations,
    consents,
    findings,
    imported,
    rooms,
    sessions,
    transcripts,
    transfers,
)
from deixis_server.storage.consents import Consent
from deixis_server.storage.database import Database, Transaction
from deixis_server.storage.findings import Finding, StoredFinding
from deixis_server.storage.imported import ImportedPart
from deixis_server.storage.sessions import StoredMarker, StoredSession

_CHECKED, _STORED = 0.1, 0.97


def restore(database: Database, path: Path, progress: Progress) -> dict[str, Any]:
    """Returns `session_id`, `name`, `take`, and `notes` on whatever differs from the original."""
    try:
        with open_session_zip(path) as bundle:
            with database.read() as tx:
                _refuse_if_here(tx, bundle.manifest["session"]["id"])
            bundle.check(lambda share, detail="": progress(share * _CHECKED, detail))
            return _restore(database, bundle, progress)
    except ValidationError as error:
        raise damaged(path, describe_invalid(error.errors()[:1])) from error
    except (KeyError, ValueError, EOFError, soundfile.SoundFileError) as error:
        raise damaged(path, f"its files do not fit each other ({first_line(error)})") from error


def _restore(database: Database, bundle: SessionZip, progress: Progress) -> dict[str, Any]:
    transfer, notes = _transfer(bundle)
    transcript_size.check_history([str(row["text"]) for row in transfer.rows.get("revisions", ())])
    session = StoredSession(
        **dict(transfer.session), start=Instant("", 0), stop=None, awaiting=frozenset()
    )
    with database.read() as tx:  # Refuse before any sample is stored.
        withdrawn.refuse_withdrawn(tx, session.id, _named_in(transfer), session.start_wall_ns)
    timeline, attempt = transfer.timeline, Attempt(database, session.id)
    # Runs get new names, because other restored sessions or this hub's agents may have the same
    # runs.
    used = transfers.runs_in(transfer.rows) | {
        p.run for s in timeline.streams for p in s.clock_segments
    }
    runs = {run: f"{attempt.epoch[-16:]}{run}" for run in used}

    def storing(share: float, detail: str = "") -> None:
        progress(_CHECKED + share * (_STORED - _CHECKED), detail)

    with imported.attempting(database, attempt.epoch, [each.id for each in timeline.streams]):
        came = Recording(database, session, timeline)
        timeline = store_samples(bundle, came, transfer.holdings, runs, attempt, storing)
        progress(_STORED, "The room, the transcript and the references")
        for file in bundle.files.values():
            if PurePosixPath(file.path).stem == file.sha256:
                rooms.add_geometry(database, file.sha256, bundle.read(file.path))
        part = ImportedPart(session.id, RESTORED, attempt.epoch, "", timeline.model_dump_json())
        with database.write() as tx:
            withdrawn.refuse_withdrawn(tx, session.id, _named_in(transfer), session.start_wall_ns)
            session = _add_session(tx, session, timeline, notes)
            keep_streams(tx, session.id, attempt, timeline.streams)
            imported.save_part(tx, part)
            transfers.add_rows(tx, session.id, transfer.rows, runs)
            for room, aliases in transfer.aliases.items():
                rooms.save_session_aliases(tx, session.id, room, aliases)
            for consent in transfer.consents:
                notes += _add_consent(tx, consent, session.id)
    Recordings(database).open(session.id)  # Stores the timeline, which the list of sessions needs.
    progress(1.0)
    return {"session_id": session.id, "name": session.name, "take": session.take, "notes": notes}


def _transfer(bundle: SessionZip) -> tuple[Transfer, list[str]]:
    if RECORD not in bundle.files:
        raise BadInputError(
            f"{bundle.path.name} is too old to restore. Upgrade its hub, and export it again."
        )
    record = json.loads(bundle.read_json(RECORD))
    if record["version"] > VERSION:
        raise newer(bundle.path, bundle.version)
    transfer, notes = Transfer.model_validate(record), []
    if transfer.session.state != "complete":
        notes.append(f"It was exported while {transfer.session.state}, so its end may be missing.")
    return transfer, notes


def _named_in(transfer: Transfer) -> set[str]:
    """Everybody whom the zip names: as a participant, on a microphone or in the transcript."""
    corrected = Corrections.model_validate(transfer.session.corrections).speakers
    worn = [corrected.get(s.id, [s.description.speakers])[-1] for s in transfer.timeline.streams]
    return {
        *(each.pseudonym for each in transfer.session.participants),
        *(each.pseudonym for each in transfer.consents),
        *(name for names in worn for name in names if name),
        *(str(row.get("speaker")) for row in transfer.rows.get("revisions", ())),
    }


def _refuse_if_here(tx: Transaction, session_id: str) -> None:
    with suppress(NotFoundError):
        here = sessions.get(tx, session_id)
        raise ConflictError(
            f"That session is in this hub already, as {here.name}, take {here.take} ({here.id}). "
            "Nothing was changed."
        )


def _add_session(
    tx: Transaction, session: StoredSession, timeline: Timeline, notes: list[str]
) -> StoredSession:
    transcripts.lock(tx, session.id)
    _refuse_if_here(tx, session.id)
    session = as_imported(tx, session, timeline.duration_ns)
    if imported.has_take(tx, session.name, session.take):
        was, session = session.take, replace(session, take=sessions.next_take(tx, session.name))
        notes.append(f"This hub has a take {was} of {session.name}, so it is take {session.take}.")
    sessions.save(tx, session)
    calibrations.replace_refits(tx, session.id, [c for c in timeline.calibrations if c.refit])

    def at(time_ns: int) -> Instant:
        return session.start._replace(ns=session.start.ns + time_ns)

    marked = [StoredMarker(new_id(), session.id, *at(m.time_ns), m.label) for m in timeline.markers]
    sessions.add_markers(tx, marked)
    for each in timeline.findings:
        until = None if each.end_ns is None else at(each.end_ns)
        finding = Finding(**each.model_dump())
        findings.save(tx, [StoredFinding(new_id(), session.id, finding, at(each.start_ns), until)])
    return session


def _add_consent(tx: Transaction, given: Consent, session_id: str) -> list[str]:
    """We cannot tell which of two consent records is newer, so a refusal in either one applies."""
    name = given.pseudonym
    known = consents.of(tx, [name])
    if given.release and consents.of(tx, [name], confirmed=False):
        return [f"The consent of {name} is unconfirmed in this hub, and no zip confirms it."]
    others = (each for each in sessions.newest_first(tx) if each.id != session_id)
    if given.release and not known and any(name in people.in_session(tx, s) for s in others):
        return [f"This hub's {name} may be somebody else, so the zip's consent was not recorded."]
    here = known.get(name, given)
    both = here._replace(release=here.release and given.release, audio=here.audio and given.audio)
    consents.save(tx, both)
    if (here.release, here.audio) == (given.release, given.audio):
        return []
    return [f"The zip and this hub differ on the consent of {given.pseudonym}. Each refusal holds."]
