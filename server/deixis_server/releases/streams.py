"""A session's streams under new names, with only what is listed here, and its masked audio."""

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
from deixis.fields import Role
from deixis.rig import Rig
from deixis.streams import POSE_CHANNELS, Array, StreamDescription
from deixis_server.capture import audio
from deixis_server.capture.layout import StreamLayout
from deixis_server.capture.recordings import Block, Recording
from deixis_server.exports.parquet import selected_parquet
from deixis_server.exports.sync_report import placement
from deixis_server.exports.wav import container_for
from deixis_server.reading.selection import Selected, Selection, as_received, select
from deixis_server.releases import records
from deixis_server.releases.names import Names, body_parts
from deixis_server.releases.snapshots import Snapshot
from deixis_server.scenes.recorded import RecordedScene

# Kinds whose items people name. Those of the others are fixed by their devices.
_NAMED = ("skeleton", "rigid_body", "marker_set", "labelled_markers", "unlabelled_markers", "hand")
_FIXED = ("head_pose", "gaze", "face", "ergonomics", "finger_curls", "object_moves", "scene_frame")
# With no wearer, these are the main participant's, as they are everywhere in the hub.
_WORN = ("head_pose", "gaze", "face", "hand", "ergonomics", "finger_curls")
_EXTRAS = (
    *("error", "flags", "id", "size", "residual", "valid", "confidence", "instance"),
    *("fov_deg", "size_px", "stick", "trigger", "buttons", "ray", "active"),
)
_FORM = {"kind", "timing", "dtype", "shape", "ragged", "units", "coordinate_frame", "rate_hz"}


class Streams:
    def __init__(
        self, scene: RecordedScene, snapshot: Snapshot, names: Names, folder: Path, to: str
    ) -> None:
        """`to` is a path within the release's `folder`."""
        self._scene, self._recording, self._snapshot = scene, scene.recording, snapshot
        self._names, self._folder, self._to = names, folder, to
        self._rig = Rig.model_validate(snapshot.session.rig)
        self._taken = Counter[str]()
        self.left_out = Counter[str]()

    def write(self, progress: Callable[[float], None]) -> list[records.Stream]:
        streams = [each for each in self._recording.layout.streams if each.pieces]
        jobs: list[Callable[[], Iterable[records.Stream]]] = [
            *(partial(self._recorded, each) for each in streams),
            *(partial(self._derived, each.id) for each in self._scene.derived()),
        ]
        written: list[records.Stream] = []
        for done, job in enumerate(jobs):
            progress(done / len(jobs))
            written += job()
        return written

    def _recorded(self, stream: StreamLayout) -> Iterator[records.Stream]:
        kind = stream.description.kind
        if kind == "audio":
            unknown = set(filter(None, stream.description.speakers)) - self._snapshot.consenting
            self.left_out["microphones of nobody who has consented"] += len(unknown)
            if self._snapshot.has_audio_consent and microphones(stream, self._snapshot):
                yield self._microphones(stream)
        elif kind in _NAMED + _FIXED:
            yield self._table(as_received(self._recording, stream), self._side(stream), stream)
        else:
            self.left_out["streams of timecode, names or unknown kinds"] += 1

    def _derived(self, stream_id: str) -> Iterator[records.Stream]:
        try:
            selected = self._scene.select(stream_id, Selection())
        except ConflictError:
            self.left_out["streams of rays that have no place in the room"] += 1
        else:
            yield self._table(selected, "-".join(stream_id.split("-")[1:]).removesuffix("gaze"))

    def _wearer(self, description: StreamDescription) -> Role | None:
        """Only their shared name ties a skeleton's markers to it, and that does not go out."""
        name = description.name.replace("/marker_set/", "/skeleton/", 1)
        alike = (s.description for s in self._recording.layout.streams)
        wearers = (self._rig.wearer(each) for each in alike if each.name == name)
        return self._rig.wearer(description) or next(wearers, None)

    @staticmethod
    def _side(stream: StreamLayout) -> str:
        side = stream.description.name.rpartition("/")[2]
        return side if side in ("left", "right") else ""

    def _name(self, *parts: str | None) -> str:
        self._taken[name := "-".join(filter(None, parts))] += 1
        return name if self._taken[name] == 1 else f"{name}-{self._taken[name]}"

    def _table(
        self, selected: Selected, side: str, stream: StreamLayout | None = None
    ) -> records.Stream:
        own, wearer = selected.description, self._wearer(selected.description)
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
            name=self._name(own.kind, wearer, side),
            wearer=wearer,
            extras=[each for each in own.extras if each.name in _EXTRAS],
            bones=[b.model_copy(update={"name": n}) for b, n in zip(own.bones, bones, strict=True)],
        )
        kept = partial(self._kept, description)
        path = self._path(f"{description.name}.parquet")
        with path.open("wb") as file:
            released = Selected(description, kept(selected.empty), map(kept, selected.blocks))
            file.writelines(selected_parquet(released, self._folder.parent))
        return self._record(path, description, stream)

    def _kept(self, description: StreamDescription, block: Block) -> Block:
        """A device's own frame numbers and stamps may tell the time of day."""
        per_sample = {n: a for n, a in block.per_sample.items() if n in ("time_ns", "counts")}
        per_row = {each.name: block.per_row[each.name] for each in description.columns}
        if "target" in block.per_sample:
            targets, rows = np.unique(block.per_sample["target"], return_inverse=True)
            known = self._snapshot.labels.keys() | {""}
            renamed = [n if n in known else self._names.body_part(n) for n in targets.tolist()]
            per_sample["target"] = np.array(renamed, str)[rows]
        if description.kind == "face" and not description.ragged:
            # Lips can be read.
            personal = self._is_personal(block)
            per_sample, per_row = (
                {name: array[~personal] for name, array in each.items()}
                for each in (per_sample, per_row)
            )
        return Block(per_sample, per_row)

    def _is_personal(self, block: Block) -> Array:
        edges_ns = np.array(self._snapshot.silenced_ns, np.int64).ravel()
        passed = np.searchsorted(edges_ns, block.per_sample["time_ns"], side="right")
        return np.asarray(passed % 2 == 1)

    def _microphones(self, stream: StreamLayout) -> records.Stream:
        """On the session's own grid, so that a word's time is its place in the file. A channel
        with no speaker stays out, as it may carry timecode."""
        own, rate_hz = stream.description, audio.rate_hz(stream)
        channels = microphones(stream, self._snapshot)
        description = StreamDescription(
            name=self._name("audio"),
            kind="audio",
            timing="samples",
            dtype=own.dtype,
            shape=(len(channels),),
            speakers=[self._names.who(own.speakers[number] or "") for number in channels],
            units="full scale",
            rate_hz=str(rate_hz),
        )
        subtype = {"int16": "PCM_16", "int32": "PCM_24", "float32": "FLOAT"}[own.dtype]
        size = self._snapshot.duration_ns / SECOND_NS * rate_hz * len(channels) * 3
        # libsndfile puts the time of writing into a WAV file of floats, but not into RF64.
        container = "RF64" if subtype == "FLOAT" else container_for(size)
        path = self._path(f"{description.name}.wav")
        on_grid = select(self._recording, stream, Selection(rate_hz=Fraction(rate_hz)))
        with soundfile.SoundFile(
            path, "w", rate_hz, len(channels), subtype, format=container
        ) as file:
            for block in on_grid.blocks:
                values = np.nan_to_num(block.per_row["values"][:, channels])
                values[self._is_personal(block)] = 0
                file.write(values)
        return self._record(path, description, stream)

    def _path(self, name: str) -> Path:
        (self._folder / self._to).mkdir(parents=True, exist_ok=True)
        return self._folder / self._to / name

    def _record(
        self, path: Path, description: StreamDescription, stream: StreamLayout | None
    ) -> records.Stream:
        placed = stream and placement(stream, self._snapshot.duration_ns)
        error_ns = placed.error_ns if placed else None
        return records.Stream(
            path=f"{self._to}/{path.name}",
            description=description,
            error_ms=None if error_ns is None else round(error_ns / MILLISECOND_NS, 3),
            latency_known=bool(placed and placed.latency_known),
            gaps=[interval(gap.start_ns, gap.end_ns) for gap in (stream.gaps if stream else ())],
        )


def microphones(stream: StreamLayout, snapshot: Snapshot) -> list[int]:
    """The channels that somebody wore who has consented."""
    if not stream.pieces or audio.is_silence(stream):
        return []
    return [n for n, name in enumerate(stream.description.speakers) if name in snapshot.consenting]


def of_consenting(recording: Recording, consenting: Collection[str]) -> Recording:
    """Without the bodies of anybody else, so that they are also not drawn or hit by a ray."""
    layout, rig = recording.layout, Rig.model_validate(recording.session.rig)
    calibrated = {each.head: each.wearer for each in layout.calibrations}

    def wearer(description: StreamDescription) -> str | None:
        name = description.name.replace("/marker_set/", "/skeleton/", 1)
        alike = (s.description for s in layout.streams if s.description.name == name)
        worn = rig.wearer(description) or next(map(rig.wearer, alike), None) or calibrated.get(name)
        return worn or ("main" if description.kind in _WORN else None)

    wearers = {each.id: wearer(each.description) for each in layout.streams}
    others = {
        each.id
        for each in layout.streams
        if each.description.kind in ("skeleton", *_WORN) or wearers[each.id]
        if each.description.kind in _NAMED + _WORN and wearers[each.id] not in consenting
    }
    if any(each.id in others and each.description.kind == "skeleton" for each in layout.streams):
        # Their markers are among those that belong to no one skeleton.
        loose = (each for each in layout.streams if "marker" in each.description.kind)
        others |= {each.id for each in loose if not wearers[each.id]}
    kept = {
        "streams": tuple(each for each in layout.streams if each.id not in others),
        "calibrations": tuple(each for each in layout.calibrations if each.wearer in consenting),
    }
    return replace(recording, layout=layout.model_copy(update=kept))


def interval(start_ns: int, end_ns: int) -> records.Interval:
    return records.Interval(start=round(start_ns / SECOND_NS, 6), end=round(end_ns / SECOND_NS, 6))
