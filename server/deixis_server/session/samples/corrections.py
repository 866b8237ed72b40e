"""Later corrections of a session's wearers, speakers and room. Stored samples never change."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic import Field

from deixis.fields import Frozen, Role
from deixis.rig import Rig, RigAgent, RigStream
from deixis_server.session.sync.models import PlacedFinding, PlacedStaging, StreamTimeline, Timeline
from deixis_server.storage import sessions, speech_jobs, task_removals, timelines, transcripts
from deixis_server.storage.database import Transaction
from deixis_server.storage.sessions import StoredSession

Speakers = tuple[str | None, ...]


class Corrections(Frozen):
    wearers: dict[str, Role] = Field(default={}, description="By the stream's name")
    speakers: dict[str, tuple[Speakers, ...]] = Field(
        default={}, description="By the stream's id: as recorded, and after each correction"
    )
    room_changed: bool = False
    staged: tuple[PlacedStaging, ...] = Field(default=(), description="In place of the hub's")
    room_doubt: str = ""

    @classmethod
    def of(cls, session: StoredSession) -> "Corrections":
        return cls.model_validate(session.corrections)

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def speaker_now(self, stream_id: str, channel: int, then: str) -> str:
        """The current name of the microphone's speaker who was once called `then`."""
        names = [each[channel] for each in self.speakers.get(stream_id, ())]
        return (names[-1] if then in names else None) or then


def corrected(session: StoredSession, timeline: Timeline) -> tuple[StoredSession, Timeline]:
    if not session.corrections:
        return session, timeline
    made = Corrections.of(session)
    changes: dict[str, Any] = {
        "streams": tuple(_as_worn(stream, made) for stream in timeline.streams),
        "staged": made.staged or timeline.staged,
        "calibrations": tuple(
            each.model_copy(update={"wearer": made.wearers.get(each.headset, each.wearer)})
            for each in timeline.calibrations
        ),
    }
    if made.room_doubt:
        doubt = PlacedFinding(
            severity="warning",
            code="room",
            subject="",
            message=made.room_doubt,
            start_ns=0,
            end_ns=None,
            preflight=False,
        )
        changes["findings"] = (*timeline.findings, doubt)
    rig = _with_wearers(session.rig, made.wearers)
    return replace(session, rig=rig), timeline.model_copy(update=changes)


def _as_worn(stream: StreamTimeline, made: Corrections) -> StreamTimeline:
    description = stream.description
    if stream.id in made.speakers:
        description = description.model_copy(update={"speakers": made.speakers[stream.id][-1]})
    if description.name in made.wearers:
        description = description.model_copy(update={"wearer": made.wearers[description.name]})
    return stream.model_copy(update={"description": description})


def _with_wearers(stored: dict[str, Any], wearers: Mapping[str, Role]) -> dict[str, Any]:
    """The rig file overrides a stream's own wearer, so a correction goes into the rig."""
    if not wearers:
        return stored
    rig = Rig.model_validate(stored)
    agents = dict(rig.agents)
    for full_name, wearer in wearers.items():
        agent, _, name = full_name.partition("/")
        section = agents.get(agent, RigAgent())
        listed = {each.name: each for each in section.streams}
        listed[name] = listed.get(name, RigStream(name=name)).model_copy(update={"wearer": wearer})
        agents[agent] = section.model_copy(update={"streams": tuple(listed.values())})
    return rig.model_copy(update={"agents": agents}).model_dump(mode="json")


def follow_up(tx: Transaction, before: StoredSession, after: StoredSession) -> None:
    """Updates everything that depends on an amendment, in the transaction that stores it."""
    if after.mark and not before.mark:
        task_removals.order(tx, after.id)
    elif before.mark and not after.mark:
        task_removals.remove(tx, after.id)
    if after.corrections == before.corrections:
        return
    # A running job would go on with the old names. Its row is locked first, in the order of its own
    # steps.
    for job in speech_jobs.of_sessions(tx, [after.id]).values():
        speech_jobs.queue_again(tx, job)
    for stream_id, channel, old, new in _renamed(Corrections.of(before), Corrections.of(after)):
        transcripts.rename_speaker(tx, after.id, stream_id, channel, old, new)
    sessions.raise_revision(tx, after.id)
    timelines.carry_over(tx, after.id)


def _renamed(before: Corrections, after: Corrections) -> Iterator[tuple[str, int, str, str]]:
    for stream_id, history in after.speakers.items():
        was = before.speakers.get(stream_id, history[:1])[-1]
        for channel, (old, new) in enumerate(zip(was, history[-1], strict=True)):
            if old and new and old != new:
                yield stream_id, channel, old, new
