"""Reads a Motive CSV export as the streams that the NatNet agent would have recorded."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from deixis import geometry
from deixis.clock_fit import Ints
from deixis.errors import BadInputError
from deixis.streams import Array, Bone
from deixis.timecode import TimecodeRate
from deixis_server.formats import file_timecodes
from deixis_server.formats.motion import mocap_streams
from deixis_server.formats.motive_csv.bones import parent_indices, split_name
from deixis_server.formats.motive_csv.table import TIME, Cells, Heading, MotiveTable, open_table
from deixis_server.formats.recording_file import FileStream, RecordingFile, SampleRows, rate_of
from deixis_server.formats.spill_file import SpillFile

_ORDERS = {"".join(order) for order in permutations("xyz")}
_LABEL = re.compile(r"\s*(\d\d?):(\d\d):(\d\d)[:;](\d\d)(?:[.:](\d{1,3}))?\s*", re.ASCII)
_TRACKED = 1


@dataclass
class _ColumnGroup:
    """A body, bone or marker, and its columns by quantity and axis."""

    heading: Heading
    columns: dict[tuple[str, str], int] = field(default_factory=dict)


def read(
    path: Path,
    up_axis: mocap_streams.UpAxis | None,
    likely_rate: TimecodeRate | None,
    spill: SpillFile,
    progress: Callable[[float], object],
) -> RecordingFile:
    table = open_table(path)
    reader = _MotiveReader(table)
    groups = reader.groups()
    kept: dict[tuple[str, str], list[Callable[[], SampleRows]]] = {key: [] for key in groups}
    counted, labels = [], []
    for cells in table.cells(progress):
        counted.append(reader.count(cells))
        labels.append(reader.labels(cells))
        for (kind, name), things in groups.items():
            kept[kind, name].append(spill.put(reader.rows(kind, name, things, cells, counted[-1])))
    if not counted:
        raise BadInputError(f"{path.name} has no frames. Export it again.")
    frames = np.concatenate(counted)
    describer = mocap_streams.Describer(reader.rate_hz, up_axis or "y")
    first, end = int(frames[0]), int(frames[-1]) + 1
    contents = RecordingFile(path.name, "Motive CSV", reader.rate_hz, first, end, [])
    for (kind, name), things in groups.items():
        rows = partial(_taken, kept[kind, name])
        if kind == "bone":
            bones = _bones(table, name, things, rows(), reader.local, contents.notes)
            description = describer.skeleton(name, bones, reader.local)
        elif kind == "rigid body":
            description = describer.rigid_body(name)
        else:
            names = [
                each.heading.name.rpartition(":")[2][: mocap_streams.NAME_LENGTH] for each in things
            ]
            description = describer.markers(name, names)
        contents.series.append(FileStream(description, rows))
    stated = table.setting("total exported frames")
    if stated and len(frames) < stated:
        contents.notes.append(
            f"It has {len(frames)} of the {stated:.0f} frames that were exported."
        )
    _add_timecode(contents, frames - first, np.concatenate(labels), likely_rate)
    return contents


def _taken(parts: list[Callable[[], SampleRows]]) -> Iterator[SampleRows]:
    return (take() for take in parts)


class _MotiveReader:
    def __init__(self, table: MotiveTable) -> None:
        self._table, name = table, table.path.name
        hz = table.setting("export frame rate") or table.setting("capture frame rate") or 0
        if not 0.01 < hz <= 10_000:
            raise BadInputError(f"{name} states no frame rate up to 10,000 Hz. Export it again.")
        self.rate_hz = rate_of(hz)
        self.local = table.settings.get("coordinate space", "").lower() == "local"
        self._scale = mocap_streams.metres_per(table.settings.get("length units", ""), name)
        self._order = table.settings.get("rotation type", "quaternion").lower()
        if self._order not in {"quaternion", *_ORDERS}:
            raise BadInputError(
                f"{name} has rotations of type {self._order[:40]!r}. Export it with quaternions."
            )
        self._last_frame = -1
        self._zero: float | None = None

    def groups(self) -> dict[tuple[str, str], list[_ColumnGroup]]:
        """Columns by kind and stream.

        A body's or bone's own markers are predictions, and are skipped.
        """
        things: dict[str, list[_ColumnGroup]] = {"rigid body": [], "bone": [], "marker": []}
        for number, heading in enumerate(self._table.headings):
            if (alike := things.get(heading.kind)) is not None:
                key = heading.quantity, heading.axis
                if not alike or alike[-1].heading.name != heading.name or key in alike[-1].columns:
                    alike.append(_ColumnGroup(heading))
                alike[-1].columns[key] = number
        groups: dict[tuple[str, str], list[_ColumnGroup]] = {}
        for number, body in enumerate(things["rigid body"], 1):
            name = body.heading.name[: mocap_streams.NAME_LENGTH] or str(number)
            groups[
                "rigid body", f"{name} ({number})" if ("rigid body", name) in groups else name
            ] = [body]
        for bone in things["bone"]:
            skeleton = split_name(bone.heading.name)[0][: mocap_streams.NAME_LENGTH]
            groups.setdefault(("bone", skeleton), []).append(bone)
        markers = things["marker"]
        for name, rows in mocap_streams.marker_sets(
            [each.heading.name for each in markers]
        ).items():
            groups["marker", name] = [markers[row] for row in rows]
        return groups

    def count(self, cells: Cells) -> Ints:
        """Each row's frame number at the export's rate, counted on from Motive's number for the
        first.
        """
        table, rate_hz = self._table, float(self.rate_hz)
        numbered, timed = table.column("frame") or 0, table.column(*TIME)
        numbers = cells.numbers[:, numbered]
        self._require(cells, (numbers % 1 == 0) & (numbers >= 0), "has no frame number")
        if timed is None:
            frames = numbers
        else:
            ticks = cells.numbers[:, timed] * rate_hz
            self._zero = numbers[0] - ticks[0] if self._zero is None else self._zero
            ticks += self._zero
            # A spreadsheet may have rounded the times. An export at another rate than the
            # capture's may number its frames by either.
            resampled = table.setting("capture frame rate") != table.setting("export frame rate")
            frames = np.rint(ticks) if resampled else numbers
            fits = np.abs(ticks - frames) < (0.25 if resampled else 0.25 + 0.01 * rate_hz)
            self._require(cells, fits, f"has a time that is not its frame's at {rate_hz:g} Hz")
        rises = np.diff(frames, prepend=self._last_frame) > 0
        self._require(cells, rises, "has a frame that is not after the one before")
        self._last_frame = int(frames[-1])
        return np.asarray(frames, np.int64)

    def labels(self, cells: Cells) -> Ints:
        """Each row's hours, minutes, seconds, frames and subframe, or -1 if not given."""
        labels = np.full((len(cells.timecodes), 5), -1)
        for row, text in enumerate(cells.timecodes):
            if found := _LABEL.fullmatch(text):
                labels[row] = [int(part or -1) for part in found.groups()]
            elif text.strip():
                raise self._table.refusal(cells.lines[row], f"has {text[:40]!r} for a timecode")
        return labels

    def rows(
        self, kind: str, name: str, things: list[_ColumnGroup], cells: Cells, frames: Ints
    ) -> SampleRows:
        positions = self._values(things, cells, "position", "xyz") * self._scale
        if kind == "marker":
            return mocap_streams.marker_rows(frames, positions, ragged=not name)
        poses = np.concatenate([positions, self._rotations(things, cells)], axis=2)
        errors = np.zeros(poses.shape[:2], np.float32)
        for row, thing in enumerate(things):
            for column in (n for (quantity, _), n in thing.columns.items() if "error" in quantity):
                errors[:, row] = cells.numbers[:, column] * self._scale
        seen = geometry.usable(poses)
        poses[~seen] = np.nan
        arrays: dict[str, Array] = {
            "values": poses.astype(np.float32),
            "error": errors,
            "flags": (seen * _TRACKED).astype(np.uint16),
        }
        return SampleRows(
            frames, arrays if kind == "bone" else {k: a[:, 0] for k, a in arrays.items()}
        )

    def _rotations(self, things: list[_ColumnGroup], cells: Cells) -> Array:
        if self._order == "quaternion":
            turns = self._values(things, cells, "rotation", "xyzw")
            lengths = np.nan_to_num(np.linalg.norm(turns, axis=2))
            sound = ((np.abs(lengths - 1) < 0.05) | (lengths == 0)).all(axis=1)
            self._require(cells, sound, "has a quaternion whose length is not 1")
            return turns
        degrees = self._values(things, cells, "rotation", self._order)
        # Motive's Euler angles are intrinsic: each turns about an axis that the earlier ones have
        # moved.
        flat = np.nan_to_num(degrees).reshape(-1, 3)
        turns = Rotation.from_euler(self._order.upper(), flat, degrees=True).as_quat()
        return np.asarray(turns.reshape(*degrees.shape[:2], 4) + 0 * degrees[..., :1])

    def _values(self, things: list[_ColumnGroup], cells: Cells, quantity: str, axes: str) -> Array:
        for thing in things:
            if missing := [axis for axis in axes if (quantity, axis) not in thing.columns]:
                raise BadInputError(
                    f"{self._table.path.name} has no column for the {quantity} "
                    f"{missing[0].upper()} of {thing.heading.name[:80]!r}. Export it again."
                )
        columns = [[thing.columns[quantity, axis] for axis in axes] for thing in things]
        values = cells.numbers[:, columns]
        empty = np.isnan(values)
        whole = (empty.any(axis=2) == empty.all(axis=2)).all(axis=1)
        self._require(cells, whole, f"has only a part of a {quantity}")
        return values

    def _require(self, cells: Cells, sound: Array, fault: str) -> None:
        if not sound.all():
            raise self._table.refusal(cells.lines[sound.argmin()], fault)


def _bones(
    table: MotiveTable,
    skeleton: str,
    things: list[_ColumnGroup],
    parts: Iterator[SampleRows],
    local: bool,
    notes: list[str],
) -> list[Bone]:
    names = [split_name(each.heading.name)[1] for each in things]
    parents = parent_indices(skeleton, names, [each.heading.parent for each in things])
    if loose := [name for name, parent in zip(names, parents, strict=True) if parent is None][1:]:
        unknown = f"The file does not state the parent of {skeleton}'s bone {loose[0]!r}"
        if local:
            raise BadInputError(f"{table.path.name}: {unknown}. Export it in world coordinates.")
        notes.append(f"{unknown}, so it has none.")
    # The file has no bone offsets, so we take each bone's median position in its parent's frame.
    samples = []
    for part in parts:
        poses = part.arrays["values"][:: max(1, len(part.frames) // 20)].astype(float)
        samples.append((poses if local else geometry.to_parent(poses, parents))[..., :3])
    seen = [own[np.isfinite(own).all(axis=1)] for own in np.concatenate(samples).swapaxes(0, 1)]
    offsets_m = [np.median(own, axis=0) if len(own) else np.zeros(3) for own in seen]
    return [
        Bone(
            id=row + 1,
            name=name[: mocap_streams.NAME_LENGTH],
            parent=None if parent is None else parent + 1,
            offset_m=(0, 0, 0) if parent is None else (offsets_m[row].round(6) + 0.0).tolist(),
        )
        for row, (name, parent) in enumerate(zip(names, parents, strict=True))
    ]


def _add_timecode(
    contents: RecordingFile, frames: Ints, labels: Ints, likely: TimecodeRate | None
) -> None:
    # Without a timecode source, Motive writes zeros throughout.
    if not (labels[:, :4] > 0).any():
        return
    given = labels[:, 0] >= 0
    zero = ~labels[:, :4].any(axis=1)
    given &= ~zero | (zero.sum() < contents.rate_hz / 20)
    contents.timecode = file_timecodes.from_column(
        frames[given], labels[given], contents.rate_hz, contents.duration_ns, likely
    )
    if not contents.timecode:
        contents.notes.append("Its timecode column does not run at any known rate, and is unused.")
