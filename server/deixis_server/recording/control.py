"""The operator's actions on a session: Record, Stop, Close, markers and edits of its details."""

from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from deixis.clocks import Instant
from deixis.errors import ConflictError
from deixis.fields import Frozen, Label, Name, Role, Speaker, Text, new_id
from deixis.models import Mark, Marker, Participant
from deixis.rig import Rig
from deixis_server.recording.ingest.state import IngestState
from deixis_server.recording.ingest.writer import Writer
from deixis_server.recording.journal import NewMarker, Press, PressJournal
from deixis_server.session.samples.corrections import Corrections
from deixis_server.session.sync.timeline import place_markers
from deixis_server.storage import sessions
from deixis_server.storage.database import Database
from deixis_server.storage.edit_conflicts import Edit
from deixis_server.storage.findings import Finding
from deixis_server.storage.sessions import StoredSession


def _one_per_role(participants: tuple[Participant, ...]) -> tuple[Participant, ...]:
    if len({participant.role for participant in participants}) < len(participants):
        raise ValueError("each role can have one participant only")
    # This is the order in which they are stored.
    return tuple(sorted(participants, key=lambda each: each.role, reverse=True))


Participants = Annotated[
    tuple[Participant, ...], Field(max_length=100), AfterValidator(_one_per_role)
]
_Channels = Annotated[tuple[Speaker | Literal[""] | None, ...], Field(max_length=1024)]
_LABELS = ("name", "room", "scenario", "notes", "mark")


def details_of(session: StoredSession) -> dict[str, Any]:
    """Return the details that an edit's `seen` is compared with, except wearers and speakers."""
    return {name: getattr(session, name) for name in _LABELS} | {
        "participants": [each.model_dump() for each in session.participants],
        "pseudonyms": {each.role: each.pseudonym for each in session.participants},
    }


class Amendment(Edit):
    """An edit of a session's details. Fields that are left out stay as they are."""

    name: Name | None = None
    room: Label | None = None
    scenario: Label | None = None
    participants: Participants | None = None
    pseudonyms: dict[Role, Label] | None = Field(
        default=None,
        max_length=100,
        description="By role; other roles stay. An empty pseudonym removes the participant",
    )
    notes: Text | None = None
    mark: Mark | None = Field(default=None, description="Empty removes the mark")
    wearers: dict[Name, Role] | None = Field(
        default=None, max_length=1000, description="By the stream's id"
    )
    speakers: dict[Name, _Channels] | None = Field(
        default=None,
        max_length=100,
        description="By the audio stream's id, for each of its channels",
    )

    def apply(
        self, ingest: IngestState, session_id: str, corrections: Corrections | None
    ) -> StoredSession:
        """Apply the edit. Wearers and speakers come only from the checked `corrections`."""
        # The session is read from the ingest state, which also has the edits that a stalled
        # database has not stored yet.
        session = ingest.session(session_id)
        details = details_of(session)
        seen = {name: value for name, value in self.seen.items() if name in details}
        self.model_copy(update={"seen": seen}).check(details)
        changes = {name: getattr(self, name) for name in (*_LABELS, "participants")}
        if self.pseudonyms:
            listed = session.participants if self.participants is None else self.participants
            by_role = {each.role: each.pseudonym for each in listed} | self.pseudonyms
            named = [Participant(role=r, pseudonym=p) for r, p in by_role.items() if p.strip()]
            changes["participants"] = _one_per_role(tuple(named))
        if corrections:
            pending = (before for before, _ in ingest.pending.amended if before.id == session_id)
            if any(before.corrections != session.corrections for before in pending):
                raise ConflictError("An earlier correction is not stored yet. Try again shortly.")
            changes["corrections"] = corrections.stored()
        return ingest.amend(session_id, {k: v for k, v in changes.items() if v is not None})


class NewSession(Frozen):
    name: Name = Field(description="Recording the same name again makes the next take")
    room: Label = ""
    scenario: Label = ""
    participants: Participants = ()
    notes: Text = ""

    def begin(self, rig: Rig, start: Instant, wall_ns: int) -> StoredSession:
        return StoredSession(
            id=new_id(),
            name=self.name,
            take=0,
            room=self.room,
            scenario=self.scenario,
            notes=self.notes,
            participants=self.participants,
            rig=rig.model_dump(mode="json"),
            state="recording",
            start_wall_ns=wall_ns,
            start=start,
            stop=None,
            awaiting=frozenset(),
        )


class Control:
    def __init__(
        self, database: Database, writer: Writer, rig: Rig, folder: Path | None = None
    ) -> None:
        """Repeat the button presses in `folder`'s journal that the last hub could not commit."""
        self._database = database
        self._writer = writer
        self._rig = rig
        self._journal = folder and PressJournal(folder, database.id)
        for press in self._journal.left_over() if self._journal else ():
            # This is applied before the writer starts, so that no client is told that nothing is
            # being recorded.
            press.redo(writer.ingest)
            self._forget_when_done(press, writer.submit(lambda _ingest, _at: None))

    def start(self, request: NewSession, preflight: Iterable[Finding] = ()) -> StoredSession:
        clock = self._writer.clock
        session = request.begin(self._rig, clock.now(), clock.host.wall_ns())
        answer, at = self._writer.submit_dated(
            lambda ingest, at: ingest.start(replace(session, start=at), preflight)
        )
        press = Press(at=at, session_id=session.id, begins=replace(session, start=at))
        return self._journal_and_await(press, answer)

    def stop(self, session_id: str) -> StoredSession:
        answer, at = self._writer.submit_dated(lambda ingest, at: ingest.stop(session_id, at))
        return self._journal_and_await(Press(at=at, session_id=session_id), answer)

    def close(self, session_id: str) -> StoredSession:
        return self._writer.perform(lambda ingest, _at: ingest.close(session_id))

    def mark(self, session_id: str, marker: NewMarker) -> StoredSession:
        answer, at = self._writer.submit_dated(partial(marker.apply, session_id))
        return self._journal_and_await(Press(at=at, session_id=session_id, marker=marker), answer)

    def markers(self, session_id: str) -> tuple[Marker, ...]:
        with self._database.read() as tx:
            return place_markers(tx, sessions.get(tx, session_id))

    def note_imports(self) -> None:
        """Give the writer the take numbers of imported sessions, so that none is used twice.

        Record cannot read them itself, because it never waits for the database.
        """
        with self._database.read() as tx:
            takes = sessions.imported_takes(tx)
        self._writer.submit(lambda ingest, _at: ingest.imported_takes.update(takes))

    def amend(
        self, session_id: str, amendment: Amendment, corrections: Corrections | None = None
    ) -> StoredSession:
        return self._writer.perform(
            lambda ingest, _: amendment.apply(ingest, session_id, corrections)
        )

    def _journal_and_await(self, press: Press, answer: "Future[StoredSession]") -> StoredSession:
        if self._journal and self._journal.keep(press):
            self._forget_when_done(press, answer)
        return self._writer.await_answer(answer)

    def _forget_when_done(self, press: Press, answer: "Future[Any]") -> None:
        if files := self._journal:
            answer.add_done_callback(lambda _: files.forget(press))
