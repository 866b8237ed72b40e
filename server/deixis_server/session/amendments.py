"""Checks an amendment against what was recorded, and turns it into corrections."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

from deixis.errors import BadInputError, ConflictError
from deixis.fields import Role
from deixis.rig import Rig
from deixis.scene import ROOM_KIND
from deixis_server.recording.control import Amendment, details_of
from deixis_server.scenes.history import History
from deixis_server.scenes.room_state import HUB_FILE, SourceChoice, is_moves
from deixis_server.scenes.rooms.library import Library
from deixis_server.session.samples.corrections import Corrections, Speakers
from deixis_server.session.samples.recording import Recording, Recordings
from deixis_server.session.samples.wearers import wearers
from deixis_server.session.sync.models import PlacedStaging
from deixis_server.storage import transcripts
from deixis_server.storage.rooms import CHOICE_KIND
from deixis_server.storage.sessions import StoredSession


def corrections_for(
    recordings: Recordings, library: Library, session: StoredSession, amendment: Amendment
) -> Corrections | None:
    """Returns None if the amendment changes only names and notes, and so needs no correction."""
    made, worn = Corrections.of(session), amendment.wearers or amendment.speakers
    if worn and session.state != "complete":
        raise ConflictError(f"{session.name} is {session.state}. Set its wearers once complete.")
    # Setting the same room again can still give the session a scene, if that room was never loaded.
    is_settled = not session.stop or (amendment.room == session.room and made.staged)
    room = None if is_settled else amendment.room
    if not worn and room is None and amendment.seen.keys().isdisjoint({"wearers", "speakers"}):
        amendment.check(details_of(session))
        return None
    recording = recordings.open(session.id)
    amendment.check(details_of(session) | _worn(recording))
    changes: dict[str, Any] = {
        "wearers": made.wearers | _wearers(recording, amendment.wearers or {}),
        "speakers": dict(made.speakers),
    }
    for stream_id, names in (amendment.speakers or {}).items():
        now = recording.stream(stream_id).description.speakers
        wanted = tuple(name or None for name in names)
        if wanted != now:
            _check_speakers(recording, stream_id, wanted)
            changes["speakers"][stream_id] = (*made.speakers.get(stream_id, [now]), wanted)
    if room is not None:
        changes |= _room(recording.as_recorded, library, room)
        changes["room_changed"] = made.room_changed or bool(changes["staged"])
    return made.model_copy(update=changes)


def _worn(recording: Recording) -> dict[str, Any]:
    streams = {each.id: each.description for each in recording.timeline.streams}
    return {
        "wearers": {key: each.role for key, each in wearers(recording).items()},
        "speakers": {key: [name or "" for name in each.speakers] for key, each in streams.items()},
    }


def _wearers(recording: Recording, wanted: Mapping[str, Role]) -> dict[str, Role]:
    rig, changed = Rig.model_validate(recording.session.rig), {}
    for stream_id, wearer in wanted.items():
        description = recording.stream(stream_id).description
        if description.kind == "audio":
            raise BadInputError(f"{description.name} is audio. Set its `speakers` instead.")
        if rig.wearer(description) != wearer:
            changed[description.name] = wearer
    skeletons = [
        s.description for s in recording.timeline.streams if s.description.kind == "skeleton"
    ]
    had = {each.name: rig.wearer(each) for each in skeletons if rig.wearer(each)}
    for name, other in permutations(had, 2):
        if had[name] != had[other] == changed.get(name) and other not in changed:
            raise BadInputError(f"{name} and {other} would both be {had[other]}'s. Give both.")
    return changed


def _check_speakers(recording: Recording, stream_id: str, wanted: Speakers) -> None:
    description = recording.stream(stream_id).description
    if description.kind != "audio":
        raise BadInputError(f"{description.name} is not audio. Set it in `wearers` instead.")
    if len(wanted) != len(description.speakers):
        raise BadInputError(
            f"{description.name} has {len(description.speakers)} channels. Give a speaker for "
            'each, and "" for one that nobody wore.'
        )
    with recording.database.read() as tx:
        sources = {
            utterance.source for utterance in transcripts.of_session(tx, recording.session.id)
        }
    for source in sources:
        if source.stream_id == stream_id and not wanted[source.channel]:
            raise ConflictError(
                f"Channel {source.channel + 1} of {description.name} has a transcript, so it needs "
                'a speaker. Call it "other" if no participant wore it.'
            )


def _room(recorded: Recording, library: Library, typed: str) -> dict[str, Any]:
    """A room that was displayed to a participant is never replaced, because it is what they saw."""
    choices = library.choices({})
    name, timeline = choices.meant_by(typed), recorded.timeline
    acts = History(recorded).acts(0, timeline.duration_ns + 1)
    had = list(dict.fromkeys(act.room.name for act in acts))
    if name in had or not name:
        return {"staged": (), "room_doubt": ""}
    drawn = bool(had) and any(
        is_moves(s.description) and s.clock_segments for s in timeline.streams
    )
    if not drawn and (filed := library.as_loaded(name)):
        room_events = {ROOM_KIND: filed, CHOICE_KIND: SourceChoice(source=HUB_FILE)}
        staged = [
            PlacedStaging(
                time_ns=-1, kind=kind, content=each.model_dump_json(exclude_defaults=True)
            )
            for kind, each in room_events.items()
        ]
        return {"staged": tuple(staged), "room_doubt": ""}
    doubt = ""
    # Only a known room's name is a conflict. Other text may be the lab's word for the same room.
    if had and any(each.name == name for each in choices.rooms):
        why = "that is what was drawn" if drawn else f"add a file for {name}, and set it again"
        doubt = f"The room is given as {name}, but views show {', '.join(had)}: {why}."
    return {"staged": (), "room_doubt": doubt}
