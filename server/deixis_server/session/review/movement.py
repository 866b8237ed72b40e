"""Some seconds of skeletons, moved objects and gaze, in the form that the live 3D view draws."""

from fractions import Fraction

import numpy as np
from pydantic import Field

from deixis import geometry
from deixis.clock_fit import Ints
from deixis.clocks import SECOND_NS
from deixis.errors import DeixisError
from deixis.fields import Frozen, Role
from deixis.rig import Rig
from deixis_server.scenes import room_state
from deixis_server.scenes.graph import label_of
from deixis_server.scenes.history import RoomSpan
from deixis_server.scenes.live_preview import LiveGaze, LiveScene, Point
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.scenes.rooms.outline import Outline, outline
from deixis_server.scenes.targets.participants import ParticipantStreams, SceneWindow
from deixis_server.session.resampling.selection import Selection, select
from deixis_server.session.review.sound import WINDOW_S, numbered_ns
from deixis_server.session.samples import pose_tracks
from deixis_server.session.samples.recording import Recording, concatenate
from deixis_server.session.sync.models import StreamTimeline

RATE_HZ = 25


class MovingFigure(Frozen):
    name: str
    wearer: Role | None
    parents: list[int | None]
    head: int | None
    frames: list[list[Point] | None] = Field(description="In mocap, y up. Null in a gap")


class Movement(Frozen):
    rate_hz: int = RATE_HZ
    figures: list[MovingFigure]
    scenes: list[LiveScene | None] = Field(description="A `key` is the second that its room came")
    notes: list[str]


def movement(scene: RecordedScene, number: int) -> Movement:
    recording, notes = scene.recording, dict[str, None]()
    start_ns, end_ns = numbered_ns(recording, number, WINDOW_S)
    grid_ns = np.arange(start_ns, end_ns, SECOND_NS // RATE_HZ)
    scenes: list[LiveScene | None] = [None] * len(grid_ns)
    for act in scene.history.acts(0, recording.timeline.duration_ns):
        if len(rows := np.flatnonzero((act.start_ns <= grid_ns) & (grid_ns < act.end_ns))):
            scenes[rows[0] : rows[-1] + 1] = _scenes(scene, act, grid_ns[rows], notes)
    figures = [
        _figure(recording, stream, grid_ns)
        for stream in recording.timeline.streams
        if stream.description.kind in ("skeleton", "rigid_body")
        and stream.description.shape[-1:] == (7,)
        and stream.description.continuous
    ]
    return Movement(figures=figures, scenes=scenes, notes=list(notes))


def outline_at(scene: RecordedScene, at_s: float) -> Outline:
    room, library = scene.instant(at_s).description, scene.library
    return outline(library.store.furnish(room), library.settings(room.name).aliases)


def _window(grid_ns: Ints) -> Selection:
    return Selection(grid_ns[0] / SECOND_NS, (grid_ns[-1] + 1) / SECOND_NS, Fraction(RATE_HZ))


def _figure(recording: Recording, stream: StreamTimeline, grid_ns: Ints) -> MovingFigure:
    about = stream.description
    samples = concatenate(stream, select(recording, stream, _window(grid_ns)).blocks)
    poses = samples.per_row["values"].astype(float).reshape(len(grid_ns), -1, 7)
    parents = geometry.parent_rows(about.bones) or [None] * poses.shape[1]
    present = np.isfinite(poses).all(axis=(1, 2))
    if about.bone_space == "parent" and present.any():
        poses[present] = geometry.to_global(poses[present], parents)
    points = geometry.from_z_up(poses[..., :3]) if pose_tracks.is_z_up(about) else poses[..., :3]
    return MovingFigure(
        name=about.name,
        wearer=Rig.model_validate(recording.session.rig).wearer(about),
        parents=parents,
        head=pose_tracks.bone_row(about, "head"),
        frames=[
            frame if seen else None
            for frame, seen in zip(np.nan_to_num(points).round(3).tolist(), present, strict=True)
        ],
    )


def _scenes(
    scene: RecordedScene, act: RoomSpan, grid_ns: Ints, notes: dict[str, None]
) -> list[LiveScene]:
    history, part = scene.history, act._replace(start_ns=grid_ns[0], end_ns=grid_ns[-1] + 1)
    try:
        origins = SceneWindow(history, ParticipantStreams(scene.recording), part).mocap(grid_ns)
    except DeixisError as error:
        notes[str(error)] = None
        origins = np.full((len(grid_ns), 7), np.nan)
    recent = history.recent(act.source, room_state.is_moves, part.start_ns, part.end_ns)
    found = []
    for time_ns, origin, looks in zip(
        grid_ns[:, None], origins, _looks(scene, act, grid_ns, notes), strict=True
    ):
        moves = history.moves(recent, time_ns)
        staged = history.stagings[history.chosen(time_ns)[0]]
        changes = staged.with_moves(moves.instance, moves.pose).changes
        found.append(
            LiveScene(
                room=act.room.name,
                source=act.source,
                key=str(act.start_ns / SECOND_NS),
                placement=geometry.invert(origin).tolist() if np.isfinite(origin).all() else None,
                poses={name: state.pose for name, state in changes.items()},
                absent=[o.name for o in act.room.objects if changes.get(o.name, o).absent],
                looks=looks,
            )
        )
    return found


def _looks(
    scene: RecordedScene, act: RoomSpan, grid_ns: Ints, notes: dict[str, None]
) -> list[list[LiveGaze]]:
    aliases = scene.library.settings(act.room.name).aliases
    labels = {each.name: label_of(each, aliases) for each in act.room.objects}
    found: list[list[LiveGaze]] = [[] for _ in grid_ns]
    for gaze in (each for each in scene.derived() if each.by == "gaze"):
        try:
            (block,) = scene.select(gaze.id, _window(grid_ns)).blocks
        except DeixisError as error:
            notes[str(error)] = None
            continue
        hits = (block.per_sample["target"], block.per_row["ray"], block.per_row["values"])
        for looks, target, ray, point in zip(found, *hits, strict=True):
            if np.isfinite(point).all():
                origin, end = np.round([ray[:3].tolist(), point.tolist()], 3).tolist()
                label = labels.get(target, target.partition(":")[0])
                looks.append(
                    LiveGaze(
                        wearer=gaze.wearer, origin=origin, target=target, label=label, point=end
                    )
                )
    return found
