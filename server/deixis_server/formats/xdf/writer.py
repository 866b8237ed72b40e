"""A session as XDF, the file of Lab Streaming Layer. See docs/containers.md."""

from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.columns import fully_named, holds_json, value_names, value_units
from deixis_server.formats.all_streams import EVENT_FIELDS, contents, json_texts, stream_facts
from deixis_server.formats.xdf.chunks import CHANNEL_FORMATS, XdfStream, begin
from deixis_server.jobs.work import Progress
from deixis_server.session.model import Session
from deixis_server.session.samples.recording import Block
from deixis_server.session.sync.models import StreamTimeline

# As XDF's meta-data pages name them. Other kinds go by their own names.
_TYPES = {"audio": "Audio", "gaze": "Gaze"} | dict.fromkeys(
    ("skeleton", "rigid_body", "marker_set", "hand", "head_pose"), "MoCap"
)

Opener = Callable[[Mapping[str, Any]], XdfStream]


def write(session: Session, folder: Path, progress: Progress) -> None:
    recording, held = session.recording, contents(session, progress)
    duration_ns = recording.timeline.duration_ns
    with (folder / "session.xdf").open("wb") as file:
        begin(file, {"session": held.facts, "note": list(held.notes)})
        numbers, outlets = count(1), []

        def opened(info: Mapping[str, Any]) -> XdfStream:
            shared = {"created_at": 0, "session_id": recording.session.id}
            outlets.append(XdfStream(file, next(numbers), {**shared, **info}))
            return outlets[-1]

        writers = {n: _StreamWriter(opened, n, s, session) for n, s in held.streams.items()}
        text_outlets = {
            name: opened(_info(name, "Markers", "string", dict.fromkeys(fields, "")))
            for name, fields in EVENT_FIELDS.items()
            if held.events[name]
        }
        for name, outlet in text_outlets.items():
            events = held.events[name]
            texts = [[str(value).encode() for value in each.values] for each in events]
            outlet.add_texts(np.array([each.time_ns for each in events]) / SECOND_NS, texts)
        for done, (name, writer) in enumerate(writers.items()):
            for block in recording.read(held.streams[name]):
                writer.add(block)
                progress(
                    (done + block.per_sample["time_ns"][-1] / duration_ns) / len(writers), name
                )
        for outlet in outlets:
            outlet.close()


class _StreamWriter:
    """An XDF stream has one data type, so `frame` and the extras go into a second stream."""

    def __init__(self, opened: Opener, name: str, stream: StreamTimeline, session: Session) -> None:
        duration_ns = session.timeline.duration_ns
        self._description = description = fully_named(stream.description)
        self._extras: XdfStream | None = None
        # A reader that is given a rate may space the samples evenly, even across a gap.
        unbroken = not any(gap.start_ns > 0 and gap.end_ns < duration_ns for gap in stream.gaps)
        steady = description.regular and unbroken and not description.ragged
        rate_hz = (steady and description.nominal_rate_hz) or 0
        about = {
            "coordinate_frame": description.coordinate_frame,
            "bone_space": description.bone_space or "",
            "rate_hz": description.rate_hz or "",
            **stream_facts(session, stream),
        }
        if holds_json(description):
            self._values = opened(_info(name, description.kind, "string", {"json": ""}, 0, about))
            return
        kind = _TYPES.get(description.kind, description.kind)
        form = CHANNEL_FORMATS[description.dtype]
        self._values = opened(_info(name, kind, form, value_units(description), rate_hz, about))
        if description.kind != "audio" or description.extras:
            names = value_names(description)
            labels = ["frame", *(n for extra in description.extras for n in names[extra.name])]
            channels = dict.fromkeys(labels, "")
            self._extras = opened(_info(f"{name}/extras", "Extras", "double64", channels, rate_hz))

    def add(self, block: Block) -> None:
        time_s, frames = block.per_sample["time_ns"] / SECOND_NS, block.per_sample["frame"]
        if holds_json(self._description):
            self._values.add_texts(time_s, [[text] for text in json_texts(block)])
            return
        if (counts := block.per_sample.get("counts")) is not None:
            time_s, frames = np.repeat(time_s, counts), np.repeat(frames, counts)
        if len(time_s):
            columns = self._description.columns
            values, *extras = (block.per_row[c.name].reshape(len(time_s), -1) for c in columns)
            self._values.add_numbers(time_s, values)
            if self._extras:
                self._extras.add_numbers(time_s, np.column_stack([frames.astype(float), *extras]))


def _info(
    name: str,
    kind: str,
    channel_format: str,
    units: Mapping[str, str],
    rate_hz: float = 0,
    about: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    channels = [{"label": label, "unit": unit} for label, unit in units.items()]
    return {
        "name": name,
        "type": kind,
        "channel_count": len(channels),
        "nominal_srate": rate_hz,
        "channel_format": channel_format,
        "source_id": name,
        "desc": {
            "channels": {"channel": channels},
            # This keeps pyxdf from fitting a line through times that are already fitted.
            "synchronization": {"can_drop_samples": "true"},
            **(about or {}),
        },
    }
