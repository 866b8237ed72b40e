"""Computes target streams: what each gaze, arm and index finger is aimed at, in every sample."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np

from deixis import geometry
from deixis.clock_fit import Ints
from deixis.clocks import SECOND_NS
from deixis.errors import ConflictError, DeixisError
from deixis.fields import Role
from deixis.models import Gap
from deixis.quality import UNKNOWN_TARGET, BadSegment
from deixis.scene import SCENE_FRAME
from deixis.streams import Array, Column, StreamDescription
from deixis_server.scenes.graph import missing_note
from deixis_server.scenes.history import History, RoomSpan
from deixis_server.scenes.rooms.assembly import GeometryStore
from deixis_server.scenes.targets import pointing
from deixis_server.scenes.targets.bodies import PARTS, hit_limbs
from deixis_server.scenes.targets.moving_room import Tracer
from deixis_server.scenes.targets.participants import (
    ParticipantStreams,
    SceneWindow,
    gaze_rays,
    is_gaze,
)
from deixis_server.session.samples.recording import Block

_WINDOW_NS = 20 * SECOND_NS


class TargetSource(NamedTuple):
    wearer: Role
    by: Literal["gaze", "arm", "finger"]
    side: str = ""

    @property
    def id(self) -> str:
        return "-".join(filter(None, (self.wearer, self.side, self.by)))

    @property
    def description(self) -> StreamDescription:
        """The description of the target stream, whose values are the points that were hit."""
        return StreamDescription(
            name=f"derived/{self.id}",
            kind="gaze_target" if self.by == "gaze" else "pointing_target",
            timing="events",
            dtype="float32",
            shape=(3,),
            channels=("x", "y", "z"),
            extras=(
                Column(name="ray", dtype="float32", shape=(6,)),
                Column(name="active", dtype="uint8"),
            ),
            units="m",
            coordinate_frame=SCENE_FRAME,
            wearer=self.wearer,
        )


def is_derived(stream_id: str) -> bool:
    return (
        re.fullmatch(r"(main|interlocutor)-(gaze|(left|right)-(arm|finger))", stream_id) is not None
    )


def derived_streams(cast: ParticipantStreams) -> list[TargetSource]:
    found: dict[TargetSource, None] = {}
    for wearer in get_args(Role):
        if cast.worn(wearer, is_gaze):
            found[TargetSource(wearer, "gaze")] = None
        for person in (each for each in cast.people if each.who == wearer):
            for side, arm in person.figure.arms.items():
                found[TargetSource(wearer, "arm", side)] = None
                if arm.forefinger:
                    found[TargetSource(wearer, "finger", side)] = None
    return list(found)


class RaySamples(NamedTuple):
    time_ns: Ints
    frame: Ints
    rays: Array
    active: Array


_NOTHING = RaySamples(
    np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, 6)), np.zeros(0, bool)
)


@dataclass
class Targets:
    """Computes the targets in one window of a session.

    `notes` collects the reasons why rays could not be cast or could not hit. `causes` has these
    reasons for each stream with their times, and the bad segments from `quality`.
    """

    history: History
    cast: ParticipantStreams
    store: GeometryStore
    start_ns: int
    end_ns: int
    notes: dict[str, None] = field(default_factory=dict)
    in_mocap: bool = False
    quality: Sequence[BadSegment] = ()
    causes: dict[TargetSource, list[Gap]] = field(default_factory=lambda: defaultdict(list))

    def __post_init__(self) -> None:
        self._acts = self.history.acts(self.start_ns, self.end_ns)
        names = [each.name for act in self._acts for each in act.room.objects]
        names += [f"{person.who}:{part}" for person in self.cast.people for part in PARTS]
        self._text = np.dtype(f"U{max(map(len, [UNKNOWN_TARGET, *names]))}")

    def empty(self) -> Block:
        return self._block(_NOTHING, np.zeros(0, self._text), np.zeros(0))

    def check(self, derived: TargetSource) -> None:
        """Raise the error that would leave the whole window without rays, if there is one."""
        errors = []
        for act in self._acts:
            window = SceneWindow(self.history, self.cast, act)
            try:
                window.check(derived.wearer, derived.by == "gaze")
                if self.in_mocap:
                    window.check(derived.wearer, gaze=False)
                return
            except ConflictError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def read(
        self, wanted: Sequence[TargetSource], only_active: bool = False
    ) -> Iterator[tuple[TargetSource, Block]]:
        """Yield blocks of several streams, which is faster than reading them one by one.

        With `only_active`, rays are cast only where somebody looks or points.
        """
        tracer: Tracer | None = None
        self.notes |= dict.fromkeys(self.cast.gaps(self.start_ns, self.end_ns))
        self._note_causes(wanted)
        for act in self._acts:
            if tracer is None or tracer.furniture.description != act.room:
                tracer = Tracer(self.store.furnish(act.room))
            doubts = self.history.doubts(act.source, act.start_ns, act.end_ns)
            doubts += SceneWindow(self.history, self.cast, act).doubts()
            self.notes |= dict.fromkeys([*missing_note(tracer.furniture.missing), *doubts])
            for start_ns in range(act.start_ns, act.end_ns, _WINDOW_NS):
                part = act._replace(
                    start_ns=start_ns, end_ns=min(start_ns + _WINDOW_NS, act.end_ns)
                )
                window = SceneWindow(self.history, self.cast, part)
                for derived in wanted:
                    try:
                        aimed = self.aim(derived, window)
                        if len(aimed.time_ns):
                            yield derived, self._hit(derived, aimed, window, tracer, only_active)
                    except DeixisError as error:
                        self.notes[str(error)] = None
                        why = {"cause": "not_placed", "detail": str(error)}
                        self.causes[derived].append(Gap(**part._asdict(), **why))

    def _note_causes(self, wanted: Sequence[TargetSource]) -> None:
        edges_ns = [self.start_ns, *(ns for act in self._acts for ns in act[:2]), self.end_ns]
        for derived in wanted:
            self.causes[derived] += [
                Gap(start_ns=start_ns, end_ns=end_ns, cause="no_room", detail="No room was loaded.")
                for start_ns, end_ns in zip(edges_ns[::2], edges_ns[1::2], strict=True)
            ]
            for act in self._acts:
                used, calibrated = SceneWindow(self.history, self.cast, act).needs(*derived)
                needed = {"missing": used, "frozen": used, "uncalibrated": calibrated}
                self.causes[derived] += [
                    Gap(**dict(each) | {"detail": f"{each.stream}: {each.detail}"})
                    for each in self.quality
                    if each.stream_id in needed.get(each.kind, ())
                    if each.start_ns < act.end_ns and act.start_ns < each.end_ns
                ]

    def aim(self, derived: TargetSource, window: SceneWindow) -> RaySamples:
        """Return the rays of one target stream.

        They can come from several recorded streams, because a changed description begins a new
        stream.
        """
        parts = [_NOTHING]
        if derived.by == "gaze":
            for stream in self.cast.preferred(derived.wearer, is_gaze, window.act.source):
                block, own = _within(window.read(stream), window.act)
                if own.any():
                    time_ns = block.per_sample["time_ns"][own]
                    heads = window.headset(derived.wearer, time_ns)
                    rays = geometry.carry_rays(heads, gaze_rays(block.per_row)[own])
                    seen = np.isfinite(rays.sum(axis=1))
                    parts.append(RaySamples(time_ns, block.per_sample["frame"][own], rays, seen))
        for person in self.cast.people if derived.by != "gaze" else ():
            arm = person.figure.arms.get(derived.side)
            if person.who == derived.wearer and arm and (derived.by == "arm" or arm.forefinger):
                block, own = _within(window.read(person.skeleton), window.act)
                if own.any():
                    time_ns = block.per_sample["time_ns"][own]
                    aim = pointing.arm_rays if derived.by == "arm" else pointing.finger_rays
                    rays, held = aim(arm, window.joints(person, time_ns))
                    rays = geometry.carry_rays(window.mocap(time_ns), rays)
                    held &= np.isfinite(rays).all(axis=1)
                    parts.append(RaySamples(time_ns, block.per_sample["frame"][own], rays, held))
        joined = RaySamples(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.argsort(joined.time_ns, kind="stable")
        return RaySamples(*(column[order] for column in joined))

    def _hit(
        self,
        derived: TargetSource,
        aimed: RaySamples,
        window: SceneWindow,
        tracer: Tracer,
        only_active: bool,
    ) -> Block:
        has_ray = np.isfinite(aimed.rays).all(axis=1)
        names = np.where(has_ray, "", UNKNOWN_TARGET).astype(self._text)
        distances_m = np.full(len(names), np.inf)
        rows = np.flatnonzero(aimed.active if only_active else has_ray)
        if not len(rows):
            return self._placed(aimed, names, distances_m, window)
        history, time_ns, rays = self.history, aimed.time_ns[rows], aimed.rays[rows]
        used, chosen = np.unique(history.chosen(time_ns), return_inverse=True)
        arrangements = [history.stagings[number].changes for number in used]
        moves = history.moves(window.moves, time_ns)
        instances, distances_m[rows] = tracer.cast(rays, arrangements, chosen, moves)
        names[rows] = np.array(["", *(each.name for each in window.act.room.objects)])[instances]
        # A participant's own body is not a target, because a pointing hand often crosses the gaze.
        for other in (each for each in self.cast.people if each.who != derived.wearer):
            try:
                in_mocap = geometry.carry_rays(geometry.invert(window.mocap(time_ns)), rays)
            except ConflictError as error:
                self.notes[f"Rays pass through people. {error}"] = None
                break
            limbs = other.figure.coarse_limbs
            joints = window.joints(other, time_ns)
            limb, away_m = hit_limbs(limbs, joints, in_mocap)
            nearer = away_m < distances_m[rows]
            if derived.by == "gaze":
                nearer &= ~other.figure.has_eyes_at(joints, in_mocap[:, :3])
            parts = np.array([f"{other.who}:{each.part}" for each in limbs])
            names[rows[nearer]], distances_m[rows[nearer]] = parts[limb[nearer]], away_m[nearer]
        return self._placed(aimed, names, distances_m, window)

    def _placed(
        self, aimed: RaySamples, names: Array, distances_m: Array, window: SceneWindow
    ) -> Block:
        if self.in_mocap:
            back = geometry.invert(window.mocap(aimed.time_ns))
            aimed = aimed._replace(rays=geometry.carry_rays(back, aimed.rays))
        return self._block(aimed, names, distances_m)

    @staticmethod
    def _block(aimed: RaySamples, names: Array, distances_m: Array) -> Block:
        along_m = np.where(np.isfinite(distances_m), distances_m, np.nan)[:, None]
        return Block(
            {"time_ns": aimed.time_ns, "frame": aimed.frame, "target": names},
            {
                "values": (aimed.rays[:, :3] + along_m * aimed.rays[:, 3:]).astype(np.float32),
                "ray": aimed.rays.astype(np.float32),
                "active": aimed.active.astype(np.uint8),
            },
        )


def _within(block: Block, act: RoomSpan) -> tuple[Block, Array]:
    time_ns = block.per_sample["time_ns"]
    return block, (act.start_ns <= time_ns) & (time_ns < act.end_ns)
