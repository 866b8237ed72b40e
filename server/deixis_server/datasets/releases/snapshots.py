"""A session's labels, read at one moment, because annotators go on while a release is rendered."""

from collections.abc import Collection
from dataclasses import dataclass

from deixis.errors import ConflictError
from deixis.models import LabelledUtterance, Utterance
from deixis_server.datasets.releases import likely_names, selection
from deixis_server.datasets.releases.masking import Masking
from deixis_server.session.model import Session, Sessions
from deixis_server.session.ranges import Range

_READINGS = 3


@dataclass(frozen=True)
class LabelSnapshot:
    """`said` has every utterance in spoken order, `labels` what each object is called, and
    `consenting` the roles and names that may be released.
    """

    session: Session
    said: list[tuple[Utterance, LabelledUtterance]]
    labels: dict[str, str]
    rooms: list[str]
    masking: Masking
    silenced_ns: tuple[Range, ...]
    has_audio_consent: bool
    consenting: set[str]
    permission: object


def take(
    opener: Sessions,
    session_id: str,
    tagged: Collection[str] = (),
    damaged_revision: int | None = None,
) -> LabelSnapshot:
    """Reads the labels, and reads them again if the session's version has changed meanwhile.

    Damage that the release itself found makes the session's jobs due, but its labels stay valid.
    """
    for _ in range(_READINGS):
        session = opener.open(session_id)
        version, title = session.version, selection.title(session.details)
        with session.recording.database.read() as tx:
            is_labelled = session.details.revision == damaged_revision
            selection.refuse_unready(tx, [session.details], is_labelled)
        snapshot = _read(session, tagged)
        if opener.open(session_id).version == version:
            if any(u.outdated or len(s.words) != len(s.text.split()) for s, u in snapshot.said):
                raise ConflictError(
                    f"References outdated: {title}. Run them again with "
                    f"POST /api/v1/sessions/{session_id}/propose."
                )
            return snapshot
    raise ConflictError(f"{title} keeps changing. Try again when annotators pause.")


def still_holds(opener: Sessions, snapshot: LabelSnapshot) -> bool:
    """Whether the session's consents, personal ranges, wearers and times are still unchanged."""
    return _permission(opener.open(snapshot.session.id)) == snapshot.permission


def _permission(session: Session) -> object:
    details = session.details
    return (
        (details.participants, details.corrections, details.revision, details.mark),
        {name: (each.release, each.audio) for name, each in session.consents.items()},
        {(each.start, each.end, each.text) for each in session.personal_ranges},
        {(each.start, each.end, each.text) for each in session.cleared_names},
    )


def _read(session: Session, tagged: Collection[str]) -> LabelSnapshot:
    masking = likely_names.masking(session, tagged)
    consenting = selection.consenting(session)
    segments = {each.id: each for each in session.transcript.segments}
    # Silenced: people who have not consented, and untranscribed speech, which may hold a name.
    unheard = [
        each
        for each in segments.values()
        if (each.kind != "noise" and each.speaker not in consenting)
        or (each.kind == "speech" and not each.text.strip())
    ]
    rooms = [each.name for each in session.scene.rooms]
    return LabelSnapshot(
        session=session,
        said=[(segments[u.id], u) for u in session.references.utterances if u.id in segments],
        labels=session.object_names.labels,
        rooms=list(dict.fromkeys(rooms or [session.details.room])),
        masking=masking,
        silenced_ns=masking.silenced_ns(session.timeline.duration_ns, unheard),
        has_audio_consent=all(each.audio for each in session.consents.values()),
        consenting=consenting,
        permission=_permission(session),
    )
