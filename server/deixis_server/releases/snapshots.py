"""A session's labels, read at one moment. Pictures take long, and annotators go on meanwhile."""

from collections.abc import Collection
from dataclasses import dataclass

from deixis.errors import ConflictError
from deixis_server.capture.recordings import Recording, Recordings
from deixis_server.privacy.masking import Masking, Range
from deixis_server.references.proposing import room_names
from deixis_server.releases import choosing, likely_names
from deixis_server.scenes.library import Library
from deixis_server.scenes.recorded import RecordedScene
from deixis_server.session.references import TimedUtterance, references
from deixis_server.session.transcript import Segment, transcript
from deixis_server.storage import personal, reference_jobs, sessions
from deixis_server.storage.database import Database
from deixis_server.storage.sessions import Session

_READINGS = 3


@dataclass(frozen=True)
class Snapshot:
    """`said` has every utterance in spoken order, `labels` what each object is called, and
    `consenting` the roles and names that may go out."""

    session: Session
    said: list[tuple[Segment, TimedUtterance]]
    labels: dict[str, str]
    rooms: list[str]
    duration_ns: int
    masking: Masking
    silenced_ns: tuple[Range, ...]
    has_audio_consent: bool
    consenting: set[str]
    permission: object


def take(database: Database, session_id: str, tagged: Collection[str] = ()) -> Snapshot:
    """Every correction makes the references due, and every run of their job is a new attempt. So
    what was read between two sights of one finished attempt belongs together."""
    for _ in range(_READINGS):
        job, permission = _finished_job(database, session_id), _permission(database, session_id)
        snapshot = _read(Recordings(database).open(session_id), permission, tagged)
        if _finished_job(database, session_id) == job and still_holds(database, snapshot):
            if any(u.outdated or len(s.words) != len(s.text.split()) for s, u in snapshot.said):
                raise ConflictError(
                    f"References outdated: {choosing.title(snapshot.session)}. Run them again "
                    f"with POST /api/v1/sessions/{session_id}/propose."
                )
            return snapshot
    raise ConflictError(
        f"{choosing.title(snapshot.session)} keeps changing. Try again when annotators pause."
    )


def still_holds(database: Database, snapshot: Snapshot) -> bool:
    """Whether what may go out of it, and its samples' times, are as they were."""
    return _permission(database, snapshot.session.id) == snapshot.permission


def _permission(database: Database, session_id: str) -> object:
    with database.read() as tx:
        session = sessions.get(tx, session_id)
        given = choosing.consents_in(tx, session)
        return (
            (session.participants, session.revision, session.mark),
            {name: (each.release, each.audio) for name, each in given.items()},
            {each._replace(id="") for each in personal.of_session(tx, session_id)},
            {each._replace(id="") for each in personal.of_session(tx, session_id, cleared=True)},
        )


def _finished_job(database: Database, session_id: str) -> object:
    with database.read() as tx:
        choosing.refuse_unfit(tx, [sessions.get(tx, session_id)])
        return reference_jobs.JOBS.of_sessions(tx, [session_id])


def _read(recording: Recording, permission: object, tagged: Collection[str]) -> Snapshot:
    session, layout = recording.session, recording.layout
    scene = RecordedScene(recording, Library(recording.database))
    segments = {each.id: each for each in transcript(recording).segments}
    with recording.database.read() as tx:
        given = choosing.consents_in(tx, session)
    rooms = [act.room.name for act in scene.history.acts(0, layout.duration_ns + 1)]
    masking, consenting = (
        likely_names.masking(recording, tagged),
        choosing.consenting(session, given),
    )
    # Speech that nobody wrote down may hold a name.
    unheard = [
        each
        for each in segments.values()
        if (each.kind != "noise" and each.speaker not in consenting)
        or (each.kind == "speech" and not each.text.strip())
    ]
    return Snapshot(
        session=session,
        said=[(segments[u.id], u) for u in references(recording).utterances if u.id in segments],
        labels=room_names(scene)[0],
        rooms=list(dict.fromkeys(rooms or [session.room])),
        duration_ns=layout.duration_ns,
        masking=masking,
        silenced_ns=masking.silenced_ns(layout.duration_ns, unheard),
        has_audio_consent=all(each.audio for each in given.values()),
        consenting=consenting,
        permission=permission,
    )
