"""A session as MCAP with Foxglove's schemas. See docs/containers.md."""

import heapq
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

import foxglove
from foxglove import channels, messages
from foxglove.mcap import MCAPWriteOptions
from pydantic_core import to_json

from deixis.clocks import SECOND_NS
from deixis_server.formats.all_streams import EVENT_FIELDS, TextEvent, contents
from deixis_server.formats.mcap.messages import Message, json_channel, stamp
from deixis_server.formats.mcap.room import staged
from deixis_server.formats.mcap.streams import messages_of
from deixis_server.jobs.work import Progress
from deixis_server.session.model import Session


def write(session: Session, folder: Path, progress: Progress) -> None:
    recording, held = session.recording, contents(session, progress)
    context, reported_ns = foxglove.Context(), 0
    sources = [staged(session.scene, context, held.notes)]
    for name, stream in held.streams.items():
        sources += messages_of(session, stream, f"/streams/{name}", context, held.notes)
    sources += [
        _text_messages(name, events, context) for name, events in held.events.items() if events
    ]
    options = MCAPWriteOptions(compression_threads=0)  # The other cores may be recording.
    with foxglove.open_mcap(
        folder / "session.mcap", context=context, writer_options=options
    ) as file:
        for time_ns, channel, message in heapq.merge(*sources, key=itemgetter(0)):
            channel.log(message, log_time=time_ns)
            if time_ns >= reported_ns + SECOND_NS:
                reported_ns = time_ns
                progress(min(time_ns / recording.timeline.duration_ns, 1), "Writing")
        frames = {
            "units": "metres",
            "frames": "world is right-handed with z up; room and mocap are right-handed with y up",
        }
        file.write_metadata("deixis", held.facts | frames | {"notes": "\n".join(held.notes)})


def _text_messages(
    name: str, events: list[TextEvent], context: foxglove.Context
) -> Iterator[Message]:
    """Each event twice: as a line for log panels, and as JSON with all its fields."""
    fields = EVENT_FIELDS[name]
    types = {field: {"type": "number" if field == "end_s" else "string"} for field in fields}
    lines = channels.LogChannel(f"/{name}", context=context)
    details = json_channel(f"/{name}/details", types, context)
    level = messages.LogLevel.Warning if name == "gaps" else messages.LogLevel.Info
    for event in events:
        # MCAP has no time before zero, and a word may begin just before Record.
        time_ns, (text, whose, *_) = max(event.time_ns, 0), (*event.values, name)
        line = messages.Log(
            timestamp=stamp(time_ns), level=level, message=str(text), name=str(whose)
        )
        yield time_ns, lines, line
        yield time_ns, details, to_json(dict(zip(fields, event.values, strict=True)))
