"""Transforms a stream's poses, points and rays into the mocap system's frame, with y up."""

from collections.abc import Callable

import numpy as np

from deixis import geometry
from deixis.calibration import Track
from deixis.clock_fit import Ints
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.errors import BadInputError, ConflictError
from deixis.fields import Role
from deixis.models import Gap
from deixis.rig import Rig
from deixis.streams import GLOVE_FRAME, HEADSET_FRAME, HEADSET_ROOM_FRAME, Array, StreamDescription
from deixis_server.session.samples import pose_tracks
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.models import StreamTimeline
from deixis_server.storage.calibrations import SessionCalibration

MOCAP_FRAME = "motive, right-handed, y up"

# Takes samples' times and values, and returns the transformed values.
Transform = Callable[[Ints, Array], Array]

_NEIGHBOURS_NS = 100 * MILLISECOND_NS
# A finding is dated when it was noticed, which may be this long after its cause.
NOTICED_WITHIN_NS = 2 * SECOND_NS
_EVER_NS = 2**61


def wearer_of(recording: Recording, description: StreamDescription) -> Role:
    return Rig.model_validate(recording.session.rig).wearer(description) or "main"


def read_track(
    recording: Recording, name: str, start_ns: int, end_ns: int, part: str = "head"
) -> Track:
    """Reads all streams of that name, because a changed description begins a new stream."""
    parts = [
        pose_tracks.track(stream.description, block.per_sample["time_ns"], block.per_row, part)
        for stream in recording.timeline.streams
        if stream.description.name == name
        and (
            pose_tracks.can_be_head(stream.description)
            or pose_tracks.is_headset(stream.description)
        )
        for block in recording.read_around(stream, start_ns, end_ns)
    ]
    time_ns = np.concatenate([np.zeros(0, np.int64), *(each.time_ns for each in parts)])
    poses = np.concatenate([np.zeros((0, 7)), *(each.poses for each in parts)])
    return Track(time_ns, poses)[np.argsort(time_ns, kind="stable")]


def to_mocap(recording: Recording, stream: StreamTimeline, start_ns: int, end_ns: int) -> Transform:
    """The transform gives NaN for what it cannot place. Parent-relative bones stay relative."""
    description = stream.description
    frame, width = description.coordinate_frame, description.shape[-1:]
    if frame.startswith("motive") and width in ((3,), (7,)):
        z_up = pose_tracks.is_z_up(description)
        return lambda _, values: geometry.from_z_up(values) if z_up else values
    if frame == HEADSET_ROOM_FRAME and pose_tracks.is_headset(description):
        rooms = headset_rooms(recording, description, start_ns, end_ns)
        return lambda time_ns, values: geometry.compose(rooms(time_ns), values)
    if frame == HEADSET_FRAME and description.shape[1:] == (6,) and not description.ragged:
        return _from_headset(recording, description, start_ns, end_ns)
    if frame == GLOVE_FRAME and description.kind == "hand" and description.bone_space == "global":
        return _from_glove(recording, description)
    raise BadInputError(
        f"{description.name} is in the frame {frame!r}, which cannot be transformed into the "
        "mocap frame. Leave out space."
    )


def headset_of(recording: Recording, description: StreamDescription) -> StreamDescription | None:
    """The head pose stream that places a headset's stream.

    None for other streams, or if ambiguous.
    """
    if pose_tracks.is_headset(description):
        return description
    if description.coordinate_frame != HEADSET_FRAME:
        return None
    wearer, agent = wearer_of(recording, description), description.name.partition("/")[0]
    headsets = [
        s.description for s in recording.timeline.streams if pose_tracks.is_headset(s.description)
    ]
    own = [each for each in headsets if wearer_of(recording, each) == wearer]
    own = [each for each in own if each.name.partition("/")[0] == agent] or own
    return own[0] if len({each.name for each in own}) == 1 else None


def uncalibrated(recording: Recording, headset: StreamDescription) -> list[Gap]:
    """The stretches with no valid calibration for a headset.

    The first and last may be unbounded.
    """
    wearer, own = wearer_of(recording, headset), _calibrations(recording, headset)
    found, detail = [], f"The headset of {wearer} was not calibrated."
    ends_ns = [-_EVER_NS, *(_EVER_NS if each.until_ns is None else each.until_ns for each in own)]
    for start_ns, end_ns in zip(ends_ns, [*(each.since_ns for each in own), _EVER_NS], strict=True):
        if max(start_ns, 0) < min(end_ns, recording.timeline.duration_ns) or not own:
            gap = Gap(start_ns=start_ns, end_ns=end_ns, cause="no_calibration", detail=detail)
            found.append(gap)
    for finding in recording.timeline.findings if own and not own[0].refit else ():
        if (finding.code, finding.subject) == ("calibration_off", wearer):
            # The finding may have ended only because mocap lost the head, so it lasts until the
            # next calibration.
            later_ns = (each.since_ns for each in own if each.since_ns > finding.start_ns)
            start_ns, end_ns = finding.start_ns - NOTICED_WITHIN_NS, min(later_ns, default=_EVER_NS)
            detail = (
                f"The headset of {wearer} was off its calibration from about "
                f"{max(finding.start_ns, 0) / SECOND_NS:.0f} s."
            )
            if not found or found[-1].end_ns < end_ns:
                found.append(
                    Gap(start_ns=start_ns, end_ns=end_ns, cause=finding.code, detail=detail)
                )
    return found


def _calibrations(recording: Recording, headset: StreamDescription) -> list[SessionCalibration]:
    own = (wearer_of(recording, headset), headset.name)
    return [each for each in recording.timeline.calibrations if (each.wearer, each.headset) == own]


def headset_rooms(
    recording: Recording, description: StreamDescription, start_ns: int, end_ns: int
) -> Callable[[Ints], Array]:
    """A function from times to the pose of a headset's room in mocap, or NaN if uncalibrated.

    A window that is uncalibrated from start to end is refused.
    """
    own, unknown = _calibrations(recording, description), uncalibrated(recording, description)
    for each in unknown:
        if each.start_ns <= start_ns and end_ns <= each.end_ns:
            raise ConflictError(
                f"{each.detail} POST /api/v1/sessions/{recording.session.id}/refit solves it from "
                "the recorded movement."
            )
    rooms = np.array([[np.nan] * 7, *(each.alignment.room for each in own)])
    # A calibration that is valid from the start also covers the margin before it.
    starts_ns = [each.since_ns if each.since_ns > 0 else -_EVER_NS for each in own]

    def room_at(time_ns: Ints) -> Array:
        rows = np.searchsorted(starts_ns, time_ns, side="right")
        for each in unknown:
            rows[(each.start_ns <= time_ns) & (time_ns < each.end_ns)] = 0
        return np.asarray(rooms[rows])

    return room_at


def _from_headset(
    recording: Recording, description: StreamDescription, start_ns: int, end_ns: int
) -> Transform:
    if not (own := headset_of(recording, description)):
        raise BadInputError(
            f"{description.name} has no single head pose stream, so it is known only relative "
            "to the headset. Leave out space."
        )
    rooms = headset_rooms(recording, own, start_ns, end_ns)

    def transform(time_ns: Ints, rays: Array) -> Array:
        headset = _around(recording, own.name, time_ns, "head")
        # Transform into mocap first, so that no pose is interpolated across a recentring.
        moved = Track(headset.time_ns, geometry.compose(rooms(headset.time_ns), headset.poses))
        return geometry.carry_rays(moved.at(time_ns)[:, None], rays)

    return transform


def _from_glove(recording: Recording, description: StreamDescription) -> Transform:
    wearer, side = wearer_of(recording, description), description.name.rpartition("/")[2]
    rig, timeline = Rig.model_validate(recording.session.rig), recording.timeline
    calibrated = {each.head for each in timeline.calibrations if each.wearer == wearer}
    skeletons = [
        each.name
        for each in (stream.description for stream in timeline.streams)
        if (rig.wearer(each) == wearer or each.name in calibrated)
        and side in pose_tracks.BONE_NAMES
        and pose_tracks.bone_row(each, side) is not None
    ]
    if not skeletons:
        raise BadInputError(
            f"{description.name} needs the skeleton of {wearer} to be placed. Name its wearer in "
            "the rig file, or leave out space."
        )

    def transform(time_ns: Ints, nodes: Array) -> Array:
        wrists = _around(recording, skeletons[0], time_ns, side).at(time_ns)[:, None]
        return geometry.compose(wrists, geometry.compose(geometry.invert(nodes[:, :1]), nodes))

    return transform


def _around(recording: Recording, name: str, time_ns: Ints, part: str) -> Track:
    start_ns, end_ns = int(time_ns.min()) - _NEIGHBOURS_NS, int(time_ns.max()) + _NEIGHBOURS_NS
    return read_track(recording, name, start_ns, end_ns, part)
