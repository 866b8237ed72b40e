"""Utterances (the table `chunks`) and their revisions.

All are anchored to audio frames, not times.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import sqlalchemy as sa

from deixis.fields import new_id
from deixis.models import IMPORTED, AuthorKind, UtteranceKind
from deixis_server.storage.database import Transaction, insert_new, wall_ns
from deixis_server.storage.schema import chunks, heard_ranges, revisions

# The flag of a correction that another annotator's correction contradicts.
DISPUTED = "disputed"


class AudioSource(NamedTuple):
    """One microphone in one run of its agent, within which frame numbers only rise."""

    session_id: str
    stream_id: str
    run: str
    channel: int


class RecognisedWord(NamedTuple):
    word: str
    start_frame: int
    end_frame: int


@dataclass(frozen=True)
class Revision:
    start_frame: int
    end_frame: int
    kind: UtteranceKind
    speaker: str
    text: str
    author_kind: AuthorKind
    author: str
    words: tuple[RecognisedWord, ...] = ()
    flags: tuple[str, ...] = ()
    deleted: bool = False
    created_wall_ns: int = field(default=0, compare=False)

    @property
    def is_imported(self) -> bool:
        return self.author.startswith(IMPORTED)

    @property
    def is_corrected(self) -> bool:
        return self.author_kind == "annotator" and DISPUTED not in self.flags


@dataclass(frozen=True)
class StoredUtterance:
    """Revisions run from the VAD's (a rule), through the recogniser's, to the annotators'."""

    id: str
    source: AudioSource
    region_id: str
    revisions: tuple[Revision, ...]
    task_id: str | None = None
    split_from: str | None = None

    @property
    def current(self) -> Revision:
        return self.revisions[-1]

    @property
    def recognised(self) -> Revision | None:
        """What an annotator starts from: the last text from a file, or else the recogniser's."""
        imported = (each for each in reversed(self.revisions) if each.is_imported)
        heard = (each for each in self.revisions if each.author_kind == "model")
        return next(imported, None) or next(heard, None)


def lock(tx: Transaction, session_id: str) -> None:
    """Lets one transaction at a time add a session's utterances or tasks. SQLite needs no lock."""
    if tx.dialect.name == "postgresql":
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(session_id))))


def add_utterance(tx: Transaction, utterance: StoredUtterance) -> None:
    row = {name: value for name, value in vars(utterance).items() if name in chunks.c}
    tx.execute(chunks.insert().values(row | utterance.source._asdict()))
    for number, revision in enumerate(utterance.revisions):
        _insert_revision(tx, utterance.id, number, revision)


def revise(tx: Transaction, utterance: StoredUtterance, revision: Revision) -> None:
    """Does nothing if the utterance was revised since it was read, so a retry is harmless."""
    _insert_revision(tx, utterance.id, len(utterance.revisions), revision)


def _insert_revision(tx: Transaction, utterance_id: str, number: int, revision: Revision) -> None:
    key = {"chunk_id": utterance_id, "number": number, "created_wall_ns": wall_ns(tx)}
    insert_new(tx, revisions, [vars(revision) | key])


def rename_speaker(
    tx: Transaction, session_id: str, stream_id: str, channel: int, old: str, new: str
) -> None:
    """Renames in every revision, because each one only copied the microphone's speaker."""
    own = sa.select(chunks.c.id).filter_by(
        session_id=session_id, stream_id=stream_id, channel=channel
    )
    named = revisions.update().filter_by(speaker=old).where(revisions.c.chunk_id.in_(own))
    tx.execute(named.values(speaker=new))


def assign_task(tx: Transaction, utterance_ids: Iterable[str], task_id: str) -> None:
    tx.execute(chunks.update().where(chunks.c.id.in_(utterance_ids)).values(task_id=task_id))


def of_session(tx: Transaction, session_id: str) -> list[StoredUtterance]:
    return _load(tx, chunks.c.session_id == session_id)


def of_id(tx: Transaction, utterance_id: str) -> list[StoredUtterance]:
    """A list with that utterance, or an empty one."""
    return _load(tx, chunks.c.id == utterance_id)


def of_task(tx: Transaction, task_id: str) -> list[StoredUtterance]:
    return _load(tx, chunks.c.task_id == task_id)


def speakers_ever(tx: Transaction, session_ids: list[str]) -> list[tuple[str, str]]:
    """Pairs of session id and speaker, also of deleted utterances, which are still in the audio."""
    query = sa.select(chunks.c.session_id, revisions.c.speaker).join_from(revisions, chunks)
    rows = tx.execute(query.distinct().where(chunks.c.session_id.in_(session_ids)))
    return [(row.session_id, row.speaker) for row in rows]


def imported_speakers(tx: Transaction, session_id: str) -> list[str]:
    query = sa.select(revisions.c.speaker).distinct().join_from(revisions, chunks)
    own = chunks.c.session_id == session_id, revisions.c.author.startswith(IMPORTED)
    return sorted(tx.scalars(query.where(*own)))


def _load(tx: Transaction, condition: sa.ColumnElement[bool]) -> list[StoredUtterance]:
    """The utterances, in spoken order within each source."""
    query = sa.select(chunks, revisions).join_from(chunks, revisions).where(condition)
    rows = tx.execute(query.order_by(chunks.c.id, revisions.c.number))
    loaded = []
    for _, group in groupby(rows, lambda row: row.id):
        history = list(group)
        first = history[0]
        loaded.append(
            StoredUtterance(
                id=first.id,
                source=AudioSource(first.session_id, first.stream_id, first.run, first.channel),
                region_id=first.region_id,
                task_id=first.task_id,
                split_from=first.split_from,
                revisions=tuple(
                    Revision(
                        start_frame=row.start_frame,
                        end_frame=row.end_frame,
                        kind=row.kind,
                        speaker=row.speaker,
                        text=row.text,
                        author_kind=row.author_kind,
                        author=row.author,
                        words=tuple(map(RecognisedWord._make, row.words)),
                        flags=tuple(row.flags),
                        deleted=row.deleted,
                        created_wall_ns=row.created_wall_ns,
                    )
                    for row in history
                ),
            )
        )
    return sorted(loaded, key=lambda utterance: (utterance.source, utterance.current.start_frame))


def mark_heard(tx: Transaction, source: AudioSource, start_frame: int, end_frame: int) -> None:
    row = {"id": new_id(), "start_frame": start_frame, "end_frame": end_frame}
    tx.execute(heard_ranges.insert().values(row | source._asdict()))


def heard(tx: Transaction, source: AudioSource) -> list[tuple[int, int]]:
    """The frame ranges that the VAD has searched."""
    query = sa.select(heard_ranges.c.start_frame, heard_ranges.c.end_frame)
    rows = tx.execute(query.filter_by(**source._asdict()))
    return sorted((start, end) for start, end in rows)
