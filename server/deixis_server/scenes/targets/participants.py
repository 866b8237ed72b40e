"""Places a session's participants in its room: their heads, their gaze and their bodies.

If a simulator draws for a headset, it reports that headset's origin in the room for each frame. The
calibration then places mocap relative to the headset. Without a calibration, mocap is at the room's
`mocap_origin`.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np

from deixis import geometry
from deixis.calibration import Track
from deixis.clock_fit import Ints
from deixis.clocks import MILLISECOND_NS
from deixis.errors import ConflictError, DeixisError
from deixis.fields import Role
from deixis.resampling import Between
from deixis.rig import Rig
from deixis.streams import GLOVE_FRAME, HEADSET_FRAME, Array, StreamDescription
from deixis_server.scenes import room_state
from deixis_server.scenes.history import History, RoomSpan, gaps_in, rows_at
from deixis_server.scenes.targets.bodies import EYES, SIDES, CapsuleBody
from deixis_server.session.resampling import coordinate_frames
from deixis_server.session.samples import pose_tracks
from deixis_server.session.samples.recording import Block, Recording, concatenate
from deixis_server.session.sync.models import StreamTimeline

_REACH_NS = 100 * MILLISECOND_NS
# A sample that is further away in time than this lies on the other side of a gap.
_NEAR_NS = 30 * MILLISECOND_NS


def is_gaze(description: StreamDescription) -> bool:
    form = (description.kind, description.coordinate_frame, description.shape[1:])
    return form == ("gaze", HEADSET_FRAME, (6,)) and not description.ragged


def is_body(description: StreamDescription) -> bool:
    joined = any(parent is not None for parent in geometry.parent_rows(description.bones))
    return description.kind == "skeleton" and description.bone_space is not None and joined


def gaze_rays(arrays: dict[str, Array]) -> Array:
    """Return one ray for both eyes, in the headset's frame."""
    values = arrays["values"]
    valid = arrays["valid"].reshape(len(values), -1) if "valid" in arrays else np.ones(1)
    return geometry.combined_ray(values, np.broadcast_to(valid, values.shape[:2]))


class TrackedPerson(NamedTuple):
    """A skeleton with its gloves. `who` is its wearer, or its own name if it has no wearer."""

    who: str
    skeleton: StreamTimeline
    gloves: list[StreamTimeline]
    figure: CapsuleBody


class ParticipantStreams:
    """Finds the streams that belong to each participant."""

    def __init__(self, recording: Recording) -> None:
        self._rig, self._timeline = Rig.model_validate(recording.session.rig), recording.timeline
        self._streams = [stream for stream in recording.timeline.streams if stream.clock_segments]
        self._calibrated = {each.head: each.wearer for each in recording.timeline.calibrations}
        self.people = list(self._people())

    def worn(self, who: str, wanted: Callable[[StreamDescription], bool]) -> list[StreamTimeline]:
        return [
            stream
            for stream in self._streams
            if wanted(stream.description)
            and (self._rig.wearer(stream.description) or "main") == who
        ]

    def preferred(
        self, who: str, wanted: Callable[[StreamDescription], bool], source: str
    ) -> list[StreamTimeline]:
        """Return a wearer's streams of one name, preferring those that the simulator sent."""
        worn = sorted(self.worn(who, wanted), key=lambda stream: stream.agent != source)
        return [each for each in worn if each.description.name == worn[0].description.name]

    def gaps(self, start_ns: int, end_ns: int) -> list[str]:
        """Describe the streams' gaps, so that a gap is not mistaken for not looking or pointing."""
        return [
            f"{stream.description.name} has no samples {gaps}."
            for stream in self._streams
            if any(
                wanted(stream.description) for wanted in (is_gaze, is_body, pose_tracks.is_headset)
            )
            if (gaps := gaps_in(self._timeline.holes(stream), start_ns, end_ns))
        ]

    def _people(self) -> Iterator[TrackedPerson]:
        for stream in (each for each in self._streams if is_body(each.description)):
            name = stream.description.name
            who = self._rig.wearer(stream.description) or self._calibrated.get(name)
            gloves = {
                side: glove
                for glove in self.worn(who or "", _is_glove)
                if (side := glove.description.name.rpartition("/")[2]) in SIDES
            }
            nodes = {side: glove.description.bones for side, glove in gloves.items()}
            figure = CapsuleBody(stream.description, nodes)
            used = [gloves[side] for side in figure.gloved]
            yield TrackedPerson(who or name.rpartition("/")[2], stream, used, figure)


def _is_glove(description: StreamDescription) -> bool:
    form = (description.kind, description.coordinate_frame, description.bone_space)
    return form == ("hand", GLOVE_FRAME, "global") and description.shape[1:] == (7,)


class SceneWindow:
    """The participants during some seconds in one room. Times must rise. Unknown values are NaN."""

    def __init__(self, history: History, cast: ParticipantStreams, act: RoomSpan) -> None:
        self._history = history
        self._recording = history.recording
        self._cast = cast
        self.act = act
        frames = history.stream_of(act.source, room_state.is_frame)
        self._drawn_for = (
            coordinate_frames.wearer_of(self._recording, frames.description) if frames else None
        )
        self._window_ns = (act.start_ns - _REACH_NS, act.end_ns + _REACH_NS)
        self._blocks: dict[str, Block] = {}
        self._bodies: dict[str, tuple[Ints, Array, Array]] = {}

    def read(self, stream: StreamTimeline) -> Block:
        """Read a stream's samples in the window, and a few beyond each end."""
        if stream.id not in self._blocks:
            blocks = self._recording.read_around(stream, *self._window_ns)
            self._blocks[stream.id] = concatenate(stream, blocks)
        return self._blocks[stream.id]

    @cached_property
    def moves(self) -> Block | None:
        return self._history.recent(self.act.source, room_state.is_moves, *self._window_ns)

    def mocap(self, time_ns: Ints) -> Array:
        """Return mocap's origin in the room. Raises ConflictError if it is unknown."""
        return self._tie()(time_ns)

    def check(self, who: Role, gaze: bool) -> None:
        """Raise ConflictError if a participant's gaze or body cannot be placed in the room."""
        if gaze and not (who == self._drawn_for and self._headset(who)):
            self._headset_rooms(who)
        if not gaze or who != self._drawn_for:
            self._tie()

    def needs(self, who: str, by: str, side: str) -> tuple[set[str], set[str]]:
        """Return the ids of the streams that a ray uses, and of those that must be calibrated."""
        cast = self._cast
        wearers: list[str | None] = [self._drawn_for] if self._is_tied_by_headset() else []
        if by == "gaze":
            kinds = (is_gaze, pose_tracks.is_headset)
            used = [s for kind in kinds for s in cast.preferred(who, kind, self.act.source)]
            wearers = [] if who == self._drawn_for else [*wearers, who]
        else:
            own = [each for each in cast.people if each.who == who]
            used = [each.skeleton for each in own]
            gloves = (glove for each in own for glove in each.gloves if by == "finger")
            used += [each for each in gloves if each.description.name.endswith(side)]
        headsets = [each for wearer in wearers if wearer and (each := self._headset(wearer))]
        return {each.id for each in used}, {each.id for each in headsets}

    def doubts(self) -> list[str]:
        found = []
        for person in self._cast.people:
            name, figure = person.skeleton.description.name, person.figure
            if person.who not in get_args(Role):
                found.append(f"{name} has no wearer in the rig file, so it does not look or point.")
            elif figure.head is None or not figure.arms:
                found.append(f"{name} lacks a Head, or arms that end in LHand and RHand.")
        if self._cast.people and self._drawn_for and not self._is_tied_by_headset():
            found += [
                f"The headset of {self._drawn_for} was not calibrated, so bodies stand by the "
                "room's mocap_origin, and follow no teleport or recentring."
            ] * bool(self.act.room.mocap_origin)
        return found

    def _is_tied_by_headset(self) -> bool:
        wearer, calibrations = self._drawn_for, self._recording.timeline.calibrations
        calibrated = any(each.wearer == wearer for each in calibrations)
        worn = wearer and self._headset(wearer)
        return bool(worn and (calibrated or self.act.room.mocap_origin is None))

    def _tie(self) -> Callable[[Ints], Array]:
        origin, wearer = self.act.room.mocap_origin, self._drawn_for
        if wearer and self._is_tied_by_headset():
            rooms = self._headset_rooms(wearer)
            return lambda ns: geometry.compose(self._origins(ns), geometry.invert(rooms(ns)))
        if origin is None:
            raise ConflictError(
                f"Nothing ties mocap to {self.act.room.name}. Record a calibrated headset, or set "
                "the room's mocap_origin before loading it."
            )
        return lambda ns: np.tile(origin, (len(ns), 1))

    def headset(self, who: Role, time_ns: Ints) -> Array:
        self.check(who, gaze=True)
        stream = self._headset(who)
        assert stream
        track = coordinate_frames.read_track(
            self._recording, stream.description.name, *self._window_ns
        )
        if who == self._drawn_for:
            return geometry.compose(self._origins(time_ns), track.at(time_ns))
        # Poses are converted to mocap space first, so that none is interpolated across a
        # recentring.
        poses = geometry.compose(self._headset_rooms(who)(track.time_ns), track.poses)
        return geometry.compose(self.mocap(time_ns), Track(track.time_ns, poses).at(time_ns))

    def eyes(self, who: Role, time_ns: int) -> tuple[Array, str]:
        """Return the pose of a participant's eyes, and its source: "headset" or "mocap"."""
        at_ns, failure = np.array([time_ns]), None
        try:
            if self._headset(who) and np.isfinite(pose := self.headset(who, at_ns)[0]).all():
                return pose, "headset"
        except DeixisError as error:
            failure = error
        for person in (each for each in self._cast.people if each.who == who):
            times_ns, _, heads = self._body(person)
            head = geometry.compose(self.mocap(at_ns), Track(times_ns, heads).at(at_ns))[0]
            if np.isfinite(head).all():
                return geometry.compose(head, EYES), "mocap"
        raise failure or ConflictError(
            f"The head of {who} was not tracked then. Try another instant, or camera=third. A "
            "skeleton needs its wearer in the rig file, unless it is named after the role."
        )

    def heads(self, who: Role, time_ns: Ints) -> Array:
        """Return the poses of a participant's eyes at many times, from the headset or mocap."""
        found = np.full((len(time_ns), 7), np.nan)
        with suppress(DeixisError):
            if self._headset(who):
                found = self.headset(who, time_ns)
        for person in (each for each in self._cast.people if each.who == who):
            if (lost := ~np.isfinite(found).all(axis=1)).any():
                times_ns, _, heads = self._body(person)
                head = geometry.compose(self.mocap(time_ns), Track(times_ns, heads).at(time_ns))
                found[lost] = geometry.compose(head, EYES)[lost]
        return found

    def optics(self, who: str, time_ns: int) -> dict[str, Any]:
        """Return `fov_deg` and `size_px` of the simulator's camera, if it draws for `who`."""
        if not (block := self._frame_samples) or who != self._drawn_for:
            return {}
        row = max(0, rows_at(block, np.array([time_ns]))[0])
        told = (name for name in ("fov_deg", "size_px") if name in block.per_row)
        return {name: np.nan_to_num(block.per_row[name][row]).tolist() for name in told}

    def joints(self, person: TrackedPerson, time_ns: Ints) -> Array:
        """Return a person's joints in mocap space, from the nearest frame."""
        times_ns, joints, _ = self._body(person)
        return _nearest(times_ns, joints, time_ns)

    def _body(self, person: TrackedPerson) -> tuple[Ints, Array, Array]:
        """Return the time, the joints and the head's pose of each tracked frame."""
        if person.skeleton.id not in self._bodies:
            block, figure = self.read(person.skeleton), person.figure
            values = block.per_row["values"]
            # A skeleton whose tracking is lost repeats its last pose.
            tracked = np.ones(len(values), bool)
            tracked[1:] = (values[1:] != values[:-1]).any(axis=(1, 2))
            times_ns = block.per_sample["time_ns"][tracked]
            parts = [figure.global_poses(values[tracked])]
            for side, glove in zip(figure.gloved, person.gloves, strict=True):
                sent = self.read(glove)
                nodes = _nearest(sent.per_sample["time_ns"], sent.per_row["values"], times_ns)
                wrists = parts[0][:, [pose_tracks.bone_row(person.skeleton.description, side) or 0]]
                carried = geometry.compose(wrists, geometry.invert(nodes[:, :1]))
                parts.append(geometry.compose(carried, nodes[:, 1:]))
            heads = parts[0][:, figure.head or 0] * (np.nan if figure.head is None else 1)
            joints = figure.joints(np.concatenate(parts, axis=1))
            self._bodies[person.skeleton.id] = (times_ns, joints, heads)
        return self._bodies[person.skeleton.id]

    def _headset(self, who: str) -> StreamTimeline | None:
        return next(iter(self._cast.preferred(who, pose_tracks.is_headset, self.act.source)), None)

    def _headset_rooms(self, who: str) -> Callable[[Ints], Array]:
        if not (stream := self._headset(who)):
            raise ConflictError(f"No headset of {who} sent its pose, so the gaze cannot be placed.")
        window = (self.act.start_ns, self.act.end_ns)
        return coordinate_frames.headset_rooms(self._recording, stream.description, *window)

    @cached_property
    def _frame_samples(self) -> Block | None:
        return self._history.recent(self.act.source, room_state.is_frame, *self._window_ns)

    def _origins(self, time_ns: Ints) -> Array:
        """Return the headset's origin in the room. It only jumps, so it is not interpolated."""
        if not (block := self._frame_samples):
            return np.full((len(time_ns), 7), np.nan)
        return np.asarray(
            np.vstack([block.per_row["values"], [np.nan] * 7])[rows_at(block, time_ns)]
        )


def _nearest(sample_ns: Ints, values: Array, time_ns: Ints) -> Array:
    if not len(sample_ns):
        return np.full((len(time_ns), *values.shape[1:]), np.nan)
    rows = Between.of(sample_ns, time_ns).nearest
    found = values[rows].astype(float)
    found[np.abs(sample_ns[rows] - time_ns) > _NEAR_NS] = np.nan
    return found
