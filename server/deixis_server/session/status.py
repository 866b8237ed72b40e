"""How far the labelling of several sessions has come, read without computing their timelines."""

from collections.abc import Sequence
from typing import NamedTuple

from deixis.models import JobState
from deixis_server.session import people
from deixis_server.storage import consents, reference_jobs, speech_jobs, transcripts
from deixis_server.storage.consents import Consent
from deixis_server.storage.database import Transaction
from deixis_server.storage.sessions import StoredSession


class SessionStatus(NamedTuple):
    """`is_due` means that a job must run again. `speakers` are those of the current transcript."""

    transcription: JobState | None
    references: JobState | None
    is_due: bool
    speakers: set[str]
    people: set[str]
    consents: dict[str, Consent]


def statuses(tx: Transaction, listed: Sequence[StoredSession]) -> dict[str, SessionStatus]:
    """By session id."""
    ids = [each.id for each in listed]
    speech, labels = speech_jobs.of_sessions(tx, ids), reference_jobs.JOBS.of_sessions(tx, ids)
    due = speech_jobs.sessions_due(tx).keys() | reference_jobs.sessions_due(tx).keys()
    return {
        session_id: SessionStatus(
            transcription=speech[session_id].state if session_id in speech else None,
            references=labels[session_id].state if session_id in labels else None,
            is_due=session_id in due,
            speakers={
                each.current.speaker
                for each in transcripts.of_session(tx, session_id)
                if not each.current.deleted
            },
            people=present,
            consents=consents.of(tx, present),
        )
        for session_id, present in people.in_sessions(tx, listed).items()
    }
