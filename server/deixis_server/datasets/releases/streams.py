"""Writes a session's streams and masked audio into a release.

Only allow-listed fields are written.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.errors import ConflictError
from deixis.quality import UNKNOWN_TARGET, BadSegment
from deixis.streams import POSE_CHANNELS, StreamDescription
from deixis_server.datasets.releases import causes, records
from deixis_server.datasets.releases.anonymous_names import AnonymousNames, body_parts
from deixis_server.datasets.releases.fitness import Fitness, without
from deixis_server.datasets.releases.masking import range_ns
from deixis_server.datasets.releases.snapshots import LabelSnapshot
from deixis_server.formats.parquet import selected_parquet
from deixis_server.formats.wav.writer import container_for
from deixis_server.scenes.targets.bodies import SIDES
from deixis_server.session.model import Session
from deixis_server.session.ranges import is_within, merged
from deixis_server.session.resampling.selection import Selected, Selection, as_received, select
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Block, Recording
from deixis_server.session.sync.models import StreamTimeline
from deixis_server.session.sync_report import placement

# People name the items of these kinds. The items of the other kinds are fixed by their devices.
_NAMED = ("skeleton", "rigid_body", "marker_set", "labelled_markers", "unlabelled_markers", "hand")
_FIXED = ("head_pose", "gaze", "face", "ergonomics", "finger_curls", "object_moves", "scene_frame")
# A stream of these kinds with no wearer belongs to the main participant, as everywhere in the hub.
_WORN = ("head_pose", "gaze", "face", "hand", "ergonomics", "finger_curls")
_EXTRAS = (
    *("error", "flags", "id", "size", "residual", "valid", "confidence", "instance"),
    *("fov_deg", "size_px", "stick", "trigger", "buttons", "ray", "active"),
)
_FORM = {"kind", "timing", "dtype", "shape", "ragged", "units", "coordinate_frame", "rate_hz"}


class Streams:
    def __init__(
        self,
        fitness: Fitness,
        snapshot: LabelSnapshot,
        names: AnonymousNames,
        folder: Path,
        to: str,
    ) -> None:
        """`to` is a path within the release's `folder`."""
        self.fitness, self._snapshot, self._session = fitness, snapshot, snapshot.session
        self._names, self._folder, self._to = names, folder, to
        self._recorded = fitness.scene.recording.timeline.streams
        self._new_names = self._name_all()
        self.left_out = Counter[str]()

    def quality(self, segments: Iterable[BadSegment]) -> list[records.ReleaseBadSegment]:
        """The bad segments of releasable streams, in time order, without any text that the lab
        typed.
        """
        named = (each for each in segments if each.stream_id in self._new_names)
        found = [
            records.ReleaseBadSegment(
                **interval(each.start_ns, each.end_ns).model_dump(),
                stream=self._new_names[each.stream_id],
                kind=each.kind,
                cause=causes.listed(each.cause),
                detail=causes.CAUSES[causes.listed(each.cause)],
                included=each.kind != "missing" and not self.fitness.leaves_out(each),
            )
            for each in named
        ]
        return sorted(found, key=lambda each: (each.start, each.stream, each.kind, each.end))

    def write(self, progress: Callable[[float], None]) -> list[records.ReleaseStream]:
        jobs: list[Callable[[], Iterable[records.ReleaseStream]]] = [
            *(
                partial(self._write_recorded, each)
                for each in self._recorded
                if each.clock_segments
            ),
            *(partial(self._write_derived, each.id) for each in self.fitness.scene.derived()),
        ]
        written: list[records.ReleaseStream] = []
        for done, job in enumerate(jobs):
            progress(done / len(jobs))
            written += job()
        return written

    def _name_all(self) -> dict[str, str]:
        """New names for the releasable streams, by id, made from their kind, wearer and side."""
        parts: dict[str, tuple[str | None, ...]] = {"": ("unrecorded",)}
        for each in sorted(self._recorded, key=lambda each: not each.clock_segments):
            kind, side = each.description.kind, each.description.name.rpartition("/")[2]
            if kind in _NAMED + _FIXED:
                parts[each.id] = (kind, self._session.wearers[each.id].role, side * (side in SIDES))
            elif kind == "audio" and microphones(each, self._snapshot):
                parts[each.id] = (kind,)
        for ray in self.fitness.scene.derived():
            parts[ray.id] = (ray.description.kind, ray.wearer, ray.side, ray.by * bool(ray.side))
        taken, named = Counter[str](), {}
        for stream_id, own in parts.items():
            taken[name := "-".join(filter(None, own))] += 1
            named[stream_id] = name if taken[name] == 1 else f"{name}-{taken[name]}"
        return named

    def _write_recorded(self, stream: StreamTimeline) -> Iterator[records.ReleaseStream]:
        kind, recording = stream.description.kind, self._session.recording
        if kind == "audio":
            unknown = set(filter(None, stream.description.speakers)) - self._snapshot.consenting
            self.left_out["microphones of nobody who has consented"] += len(unknown)
            if self._snapshot.has_audio_consent and self.is_audible(stream):
                yield self._microphones(stream)
        elif kind not in _NAMED + _FIXED:
            self.left_out["streams of timecode, names or unknown kinds"] += 1
        elif self.fitness.clock_segments(stream):
            wearer = self._session.wearers[stream.id].role
            yield self._table(stream.id, as_received(recording, stream), wearer, stream)

    def _write_derived(self, stream_id: str) -> Iterator[records.ReleaseStream]:
        try:
            selected = self.fitness.scene.select(stream_id, Selection())
        except ConflictError:
            self.left_out["streams of rays that have no place in the room"] += 1
        else:
            yield self._table(stream_id, selected, selected.description.wearer)

    def is_audible(self, stream: StreamTimeline) -> bool:
        return bool(microphones(stream, self._snapshot) and self.fitness.clock_segments(stream))

    def _table(
        self,
        stream_id: str,
        selected: Selected,
        wearer: str | None,
        stream: StreamTimeline | None = None,
    ) -> records.ReleaseStream:
        own = selected.description
        fields = own.model_dump(include=_FORM | {"channels", "items", "bone_space"})
        owner = own.name.rpartition("/")[2]
        bones = body_parts(tuple(each.name for each in own.bones), owner, "bone")
        if own.kind in _NAMED:
            fields["items"] = bones or body_parts(own.items, owner, "marker")
            fields["channels"] = own.channels if set(own.channels) <= set(POSE_CHANNELS) else ()
        if own.kind == "skeleton":
            fields["channels"] = POSE_CHANNELS
        description = StreamDescription(
            **fields,
            name=self._new_names[stream_id],
            wearer=wearer,
            extras=[each for each in own.extras if each.name in _EXTRAS],
            bones=[b.model_copy(update={"name": n}) for b, n in zip(own.bones, bones, strict=True)],
        )
        kept = partial(self._kept, description)
        # Face samples are cut in personal ranges, because lips can be read.
        personal = self._snapshot.silenced_ns if own.kind == "face" else ()
        blocks = without(
            merged([*self.fitness.cuts.get(stream_id, ()), *personal]), selected.blocks
        )
        path = self._path(f"{description.name}.parquet")
        with path.open("wb") as file:
            released = Selected(description, kept(selected.empty), map(kept, blocks))
            file.writelines(selected_parquet(released, self._folder.parent))
        return self._record(path, stream_id, description, stream)

    def _kept(self, description: StreamDescription, block: Block) -> Block:
        """Keeps only the listed arrays.

        A device's frame numbers and stamps could reveal the time of day.
        """
        per_sample = {n: a for n, a in block.per_sample.items() if n in ("time_ns", "counts")}
        per_row = {each.name: block.per_row[each.name] for each in description.columns}
        if "target" in block.per_sample:
            targets, rows = np.unique(block.per_sample["target"], return_inverse=True)
            known = self._snapshot.labels.keys() | {"", UNKNOWN_TARGET}
            renamed = [n if n in known else self._names.body_part(n) for n in targets.tolist()]
            per_sample["target"] = np.array(renamed, str)[rows]
        return Block(per_sample, per_row)

    def _microphones(self, stream: StreamTimeline) -> records.ReleaseStream:
        """Writes audio on the session's grid, so that a word's time is its position in the file.

        A channel with no speaker is left out, because it may carry timecode.
        """
        own, rate_hz = stream.description, audio.rate_hz(stream)
        channels = microphones(stream, self._snapshot)
        description = StreamDescription(
            name=self._new_names[stream.id],
            kind="audio",
            timing="samples",
            dtype=own.dtype,
            shape=(len(channels),),
            speakers=[self._names.who(own.speakers[number] or "") for number in channels],
            units="full scale",
            rate_hz=str(rate_hz),
        )
        subtype = {"int16": "PCM_16", "int32": "PCM_24", "float32": "FLOAT"}[own.dtype]
        size = self._session.timeline.duration_ns / SECOND_NS * rate_hz * len(channels) * 3
        # libsndfile puts the time of writing into a WAV file of floats, but not into RF64.
        container = "RF64" if subtype == "FLOAT" else container_for(size)
        path = self._path(f"{description.name}.wav")
        silent_ns = merged([*self.fitness.cuts.get(stream.id, ()), *self._snapshot.silenced_ns])
        on_grid = select(self._session.recording, stream, Selection(rate_hz=Fraction(rate_hz)))
        with soundfile.SoundFile(
            path, "w", rate_hz, len(channels), subtype, format=container
        ) as file:
            for block in on_grid.blocks:
                values = np.nan_to_num(block.per_row["values"][:, channels])
                values[is_within(silent_ns, block.per_sample["time_ns"])] = 0
                file.write(values)
        return self._record(path, stream.id, description, stream)

    def _path(self, name: str) -> Path:
        (self._folder / self._to).mkdir(parents=True, exist_ok=True)
        return self._folder / self._to / name

    def _record(
        self,
        path: Path,
        stream_id: str,
        description: StreamDescription,
        stream: StreamTimeline | None,
    ) -> records.ReleaseStream:
        kept = stream and stream.model_copy(
            update={"clock_segments": self.fitness.clock_segments(stream)}
        )
        placed = kept and placement(kept, self._session.timeline.duration_ns)
        error_ns = placed.error_without_latency_ns if placed else None
        own = self.quality(each for each in self.fitness.quality if each.stream_id == stream_id)
        return records.ReleaseStream(
            path=f"{self._to}/{path.name}",
            description=description,
            error_ms=None if error_ns is None else round(error_ns / MILLISECOND_NS, 3),
            latency_known=bool(placed and placed.latency_known),
            gaps=[
                interval(*each)
                for each in merged(range_ns(each) for each in own if not each.included)
            ],
            quality=own,
        )


def microphones(stream: StreamTimeline, snapshot: LabelSnapshot) -> list[int]:
    """The channels whose speakers have consented."""
    if audio.is_silence(stream):
        return []
    return [n for n, name in enumerate(stream.description.speakers) if name in snapshot.consenting]


def of_consenting(session: Session, consenting: Collection[str]) -> Recording:
    """The recording without anybody else's body, which is then neither drawn nor hit by a ray."""
    timeline = session.timeline
    wearers = {
        each.id: session.wearers[each.id].role
        or ("main" if each.description.kind in _WORN else None)
        for each in timeline.streams
    }
    others = {
        each.id
        for each in timeline.streams
        if each.description.kind in ("skeleton", *_WORN) or wearers[each.id]
        if each.description.kind in _NAMED + _WORN and wearers[each.id] not in consenting
    }
    if any(each.id in others and each.description.kind == "skeleton" for each in timeline.streams):
        # That person's markers are also in the marker streams that have no wearer.
        loose = (each for each in timeline.streams if "marker" in each.description.kind)
        others |= {each.id for each in loose if not wearers[each.id]}
    kept = {
        "streams": tuple(each for each in timeline.streams if each.id not in others),
        "calibrations": tuple(each for each in timeline.calibrations if each.wearer in consenting),
    }
    return replace(session.recording, timeline=timeline.model_copy(update=kept))


def interval(start_ns: int, end_ns: int) -> records.Interval:
    return records.Interval(start=round(start_ns / SECOND_NS, 6), end=round(end_ns / SECOND_NS, 6))
