"""Ranks the candidate referents of a phrase. Each cue is a factor on an object's odds."""

from collections.abc import Collection, Sequence
from typing import cast, get_args

import numpy as np
from pydantic import Field

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.errors import DeixisError
from deixis.fields import Frozen, Role
from deixis.models import Candidate
from deixis.scene import RoomDescription
from deixis.streams import Array
from deixis_server.annotation.references.models import Mention, Ranking, SpokenPhrase
from deixis_server.annotation.references.referents import discourse, plurals
from deixis_server.annotation.references.referents.candidates import (
    Inventory,
    ObjectLayout,
    Support,
)
from deixis_server.annotation.references.referents.cue_scores import CueScores
from deixis_server.annotation.references.referents.cue_windows import Cue
from deixis_server.annotation.references.referents.ray_tracks import Traces
from deixis_server.annotation.references.referents.word_scores import WordScorer
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.scenes.rendering import builtin
from deixis_server.session.resampling.selection import Selection

RANKER = "deixis-referents"
VIEW_SIZE = (640, 480)

_CANDIDATES = 8
# The least score of a listed candidate: with evidence, and without.
_LEAST_SCORE, _LEAST_BARE_SCORE = 0.001, 0.02
_OUT_OF_VIEW = 0.4
# An object at this distance is half as likely to be mentioned as a near one.
_FAR_M = 3.5
# The time that is read on each side of a phrase. Looks at the partner in it show the eye tracker's
# drift.
_TRACED_NS = 8 * SECOND_NS
_GAZE_POINT_NS = 600 * MILLISECOND_NS


class VisibleObjects(Frozen):
    """What a speaker had in view."""

    pixels: dict[str, int] | None = Field(
        default=None, description="Per visible object. Null if there is no view"
    )
    notes: tuple[str, ...] = ()


class Ranker:
    """Ranks for one session with a room, on one thread at a time. It ignores the cues `without`."""

    def __init__(self, scene: RecordedScene, without: Collection[Cue] = ()) -> None:
        self._scene, self._without = scene, without
        self._traces, self._discourse = Traces(scene), discourse.Discourse()
        self._inventory: Inventory | None = None

    def look(self, speaker: str, time_ns: int) -> VisibleObjects:
        if speaker not in get_args(Role):
            return VisibleObjects(notes=(f"{speaker} is not tracked, so there is no view.",))
        try:
            instant = self._scene.instant(self._within(time_ns) / SECOND_NS)
            store = self._scene.library.store
            view = instant.view(store, builtin.render, cast(Role, speaker), VIEW_SIZE)
        except DeixisError as error:
            return VisibleObjects(notes=(str(error),))
        names = {each.name for each in instant.description.objects}
        pixels = {name: count for name, count in view.pixels().items() if name in names}
        return VisibleObjects(pixels=pixels, notes=view.notes)

    def rank(
        self, spoken: SpokenPhrase, visible: VisibleObjects, earlier: Sequence[Mention]
    ) -> Ranking:
        """Rank the objects. `earlier` is oldest first. Missing data is reported in the notes."""
        try:
            return self._rank(spoken, visible, earlier)
        except DeixisError as error:
            return Ranking(notes=(str(error),))

    def _rank(
        self, spoken: SpokenPhrase, visible: VisibleObjects, earlier: Sequence[Mention]
    ) -> Ranking:
        at_ns = self._within(spoken.start_ns)
        staging, room = self._scene.history.at(at_ns)
        layout = ObjectLayout(self._inventory_of(room), staging.changes)
        trace = self._traces.between(at_ns - _TRACED_NS, at_ns + _TRACED_NS)
        cue_scores, topics = (
            CueScores(trace, layout, spoken),
            self._discourse.topics(layout, earlier),
        )
        eyes, things = cue_scores.eyes(spoken.speaker), layout.inventory.things
        wording, view = WordScorer(layout, eyes).read(spoken), _view(layout, visible, eyes)
        last = topics[0].chances if topics else np.zeros(len(things))
        cues = {
            "words": wording.support,
            **cue_scores.supports(last, self._without),
            "talk": discourse.expectation(layout, spoken, wording, topics, view.factors),
        }
        odds = np.prod([each.factors for each in cues.values()], axis=0) * layout.present
        scores = odds / (odds.sum() + wording.nothing)

        # A noun that fits no object more likely names something new than the last topic.
        telling = ("gaze", "pointing") if wording.names_unknown_object else tuple(cues)
        best, meant = int(scores.argmax()), []
        if odds[best] > wording.nothing and any(best in cues[cue].reasons for cue in telling):
            meant = [best]
            if spoken.phrase.multiple:
                meant = plurals.group(layout, wording, scores, view.factors, topics)
        likely = np.argsort(-scores, kind="stable")[:_CANDIDATES].tolist()
        least = {row: _LEAST_SCORE for each in cues.values() for row in each.reasons}
        others = [
            r for r in likely if r not in meant and scores[r] >= least.get(r, _LEAST_BARE_SCORE)
        ]
        rows = sorted([*meant, *others][: max(_CANDIDATES, len(meant))], key=lambda r: -scores[r])
        candidates = tuple(
            _candidate(things[row].name, row, scores[row], cues | {"view": view}) for row in rows
        )
        referents = tuple(things[row].name for row in meant)
        self._discourse.remember(spoken, referents, {things[r].name: scores[r] for r in rows})
        gaps = self._scene.gaps(at_ns - SECOND_NS, at_ns + SECOND_NS)
        notes = tuple(dict.fromkeys((*cue_scores.notes, *trace.notes, *gaps)))
        return Ranking(candidates=candidates, referents=referents, notes=notes)

    def gaze_point(self, speaker: str, time_ns: int) -> Array | None:
        """Return the most central of the points that the speaker's gaze hit just before a time."""
        start_ns, end_ns = self._within(time_ns - _GAZE_POINT_NS), self._within(time_ns)
        window = Selection(start=start_ns / SECOND_NS, end=end_ns / SECOND_NS)
        try:
            blocks = self._scene.select(f"{speaker}-gaze", window).blocks
            points = np.vstack([np.zeros((0, 3)), *(each.per_row["values"] for each in blocks)])
        except DeixisError:
            return None
        points = points[np.isfinite(points).all(axis=1)]
        apart_m = np.linalg.norm(points[:, None] - points, axis=2).sum(axis=1)
        return points[apart_m.argmin()] if len(points) else None

    def _within(self, time_ns: int) -> int:
        """Limit a time to the session.

        A word may begin in the margin before it, or end after it.
        """
        return max(0, min(time_ns, self._scene.recording.timeline.duration_ns - 1))

    def _inventory_of(self, room: RoomDescription) -> Inventory:
        if self._inventory is None or self._inventory.furniture.description is not room:
            library = self._scene.library
            aliases = library.settings(room.name).aliases
            self._inventory = Inventory(library.store.furnish(room), aliases)
        return self._inventory


def _candidate(name: str, row: int, score: float, cues: dict[str, Support]) -> Candidate:
    evidence = {cue: each.reasons[row] for cue, each in cues.items() if row in each.reasons}
    # Scores are rounded down, so that they add up to no more than 1.
    return Candidate(name=name, score=np.floor(score * 1e4) / 1e4, evidence=evidence)


def _view(layout: ObjectLayout, visible: VisibleObjects, eyes: Array) -> Support:
    """Score how noticeable each object is, by its distance and by whether it is in view."""
    away_m = np.nan_to_num(np.linalg.norm(layout.boxes[:, 0] - eyes[:3], axis=1))
    factors = 0.02 + 1 / (1 + (away_m / _FAR_M) ** 6)
    if visible.pixels is None:
        return Support(factors, {})
    shows = [each.name in visible.pixels for each in layout.inventory.things]
    reasons = {row: "in view" if seen else "out of view" for row, seen in enumerate(shows)}
    return Support(factors * np.where(shows, 1, _OUT_OF_VIEW), reasons)
