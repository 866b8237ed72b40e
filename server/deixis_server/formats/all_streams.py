"""The contents of a format that holds a whole session: every stream, and events as text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json

from deixis.clocks import SECOND_NS
from deixis.errors import ConflictError, DeixisError
from deixis_server.jobs.work import Progress
from deixis_server.session.model import Session
from deixis_server.session.samples.recording import Block
from deixis_server.session.sync.models import StreamTimeline
from deixis_server.session.sync.timecode_axis import ranges_within
from deixis_server.session.sync_report import placement
from deixis_server.session.words import words

EVENT_FIELDS = {
    "markers": ("label",),
    "gaps": ("cause", "stream", "end_s"),
    "quality": ("kind", "stream", "end_s", "detail"),
    "words": ("word", "speaker", "end_s"),
    "references": ("phrase", "speaker", "end_s", "category", "referents", "state", "author"),
    "targets": ("target", "wearer", "end_s", "by"),
}


class TextEvent(NamedTuple):
    """`values` are in the order of EVENT_FIELDS."""

    time_ns: int
    values: tuple[str | float, ...]


@dataclass(frozen=True)
class SessionContents:
    """`notes` say what is missing or in doubt."""

    streams: dict[str, StreamTimeline]
    events: dict[str, list[TextEvent]]
    facts: dict[str, str]
    notes: dict[str, None]


def contents(session: Session, progress: Progress) -> SessionContents:
    timeline, details = session.timeline, session.details
    if not timeline.streams:
        raise ConflictError(f"{details.name} has no streams, so there is nothing to export.")
    # A changed description begins another stream of the same name.
    uses = Counter(each.stream for each in session.wearers.values())
    streams = {
        name
        if uses[name := session.wearers[each.id].stream] == 1
        else f"{name}_{each.id[:8]}": each
        for each in timeline.streams
    }
    names = {stream.id: name for name, stream in streams.items()}
    notes, spoken = dict.fromkeys(session.unfinished), words(session)
    events = {
        "markers": [TextEvent(each.time_ns, (each.label,)) for each in timeline.markers],
        "gaps": [
            TextEvent(s.start_ns, (s.cause, names.get(s.stream_id, s.stream), s.end_ns / SECOND_NS))
            for s in session.quality
            if s.kind == "missing"
        ],
        "quality": [
            TextEvent(s.start_ns, (s.kind, names[s.stream_id], s.end_ns / SECOND_NS, s.detail))
            for s in session.quality
            if s.kind != "missing"
        ],
        "words": [TextEvent(_ns(w.start), (w.word, w.speaker, w.end)) for w in spoken.words],
        "references": list(_references(session)),
        "targets": list(_targets(session, notes, progress)),
    }
    timecodes = ranges_within(timeline.timecodes.spans, timeline.duration_ns)
    facts: dict[str, str] = {
        "id": session.id,
        "name": details.name,
        "take": str(details.take),
        "room": details.room,
        "scenario": details.scenario,
        **{str(each.role): each.pseudonym for each in session.participants},
        "time_zero": "the session's start",
        "start_unix_ns": str(details.start_wall_ns),
        "duration_ns": str(timeline.duration_ns),
        "timecode": "; ".join(
            f"{each.first} at {each.start_ns / SECOND_NS:.6f} s, {each.rate} fps"
            for each in timecodes
        ),
    }
    in_order = {name: sorted(each, key=lambda e: e.time_ns) for name, each in events.items()}
    return SessionContents(streams, in_order, facts, notes)


def stream_facts(session: Session, stream: StreamTimeline) -> dict[str, str]:
    """As JSON: the stream's description with its corrected wearer, and its placement."""
    described = stream.description.model_copy(update={"wearer": session.wearers[stream.id].role})
    placed = placement(stream, session.timeline.duration_ns)
    return {"deixis": described.model_dump_json(), "placement": to_json(placed).decode()}


def json_texts(block: Block) -> list[bytes]:
    parts = np.split(block.per_row["values"], np.cumsum(block.per_sample["counts"]))[:-1]
    return [part.tobytes() for part in parts]


def _references(session: Session) -> Iterator[TextEvent]:
    for said in (each for each in session.references.utterances if not each.outdated):
        for each in said.references:
            names = "; ".join(referent.name for referent in each.referents)
            label = (each.category, names, each.state, f"{each.author_kind}: {each.author}")
            yield TextEvent(_ns(each.start), (each.phrase, said.speaker, each.end, *label))


def _targets(session: Session, notes: dict[str, None], progress: Progress) -> Iterator[TextEvent]:
    if not session.scene.has_room:
        return
    try:
        report = session.targets(progress=lambda _, what="": progress(0, what))
    except DeixisError as error:
        notes[f"There are no targets. {error}"] = None
        return
    notes |= dict.fromkeys(report.notes)
    for stream in report.streams:
        by = f"{stream.side} {stream.by}".strip()
        for start_ns, end_ns, target in stream.labelled():
            yield TextEvent(start_ns, (target, stream.wearer, end_ns / SECOND_NS, by))


def _ns(time_s: float) -> int:
    return round(time_s * SECOND_NS)
