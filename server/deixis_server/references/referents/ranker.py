"""What the pipeline asks about a session's references."""

from collections.abc import Sequence
from typing import cast, get_args

import numpy as np
from pydantic import Field

from deixis.clocks import SECOND_NS
from deixis.errors import DeixisError
from deixis.fields import Frozen, Role
from deixis.streams import Array
from deixis_server.reading.selection import Selection
from deixis_server.references.nouns import Candidate, Mention, Ranking, Spoken
from deixis_server.scenes import builtin
from deixis_server.scenes.graph import label_of
from deixis_server.scenes.recorded import RecordedScene

RANKER = "deixis-referents"
VIEW_SIZE = (640, 480)


class Sight(Frozen):
    """What a speaker had in view."""

    pixels: dict[str, int] | None = Field(
        default=None, description="Of each of the room's objects that shows. Null with no view"
    )
    notes: tuple[str, ...] = ()


class Ranker:
    """For one session that has a room, and one thread at a time."""

    def __init__(self, scene: RecordedScene) -> None:
        self._scene = scene

    def look(self, speaker: str, time_ns: int) -> Sight:
        if speaker not in get_args(Role):
            return Sight(notes=(f"{speaker} is not tracked, so there is no view.",))
        try:
            instant = self._scene.instant(time_ns / SECOND_NS)
            store = self._scene.library.store
            view = instant.view(store, builtin.render, cast(Role, speaker), VIEW_SIZE)
        except DeixisError as error:
            return Sight(notes=(str(error),))
        names = {each.name for each in instant.description.objects}
        return Sight(
            pixels={n: p for n, p in view.pixels().items() if n in names}, notes=view.notes
        )

    def rank(self, spoken: Spoken, sight: Sight, earlier: Sequence[Mention]) -> Ranking:
        try:
            graph = self._scene.graph(spoken.start_ns / SECOND_NS)
        except DeixisError as error:
            return Ranking(notes=(str(error),))
        said = spoken.text[spoken.phrase.start : spoken.phrase.end].lower().replace(" ", "")
        labels = {o.name: label_of(o, {o.name: o.aliases}).lower() for o in graph.objects}
        found = {n: {"words": label} for n, label in labels.items() if label in said}
        if not found and earlier:
            found = {name: {"talk": "last talked about"} for name in earlier[-1].referents}
        candidates = [
            Candidate(name=name, score=1 / len(found), evidence=why) for name, why in found.items()
        ]
        referents = tuple(found)[: None if spoken.phrase.multiple else 1]
        return Ranking(candidates=tuple(candidates[:8]), referents=referents)

    def gaze_point(self, speaker: str, time_ns: int) -> Array | None:
        window = Selection(start=max(0, time_ns / SECOND_NS - 0.3), end=time_ns / SECOND_NS)
        try:
            blocks = self._scene.select(f"{speaker}-gaze", window).blocks
            points = np.vstack([np.zeros((0, 3)), *(each.per_row["values"] for each in blocks)])
        except DeixisError:
            return None
        points = points[np.isfinite(points).all(axis=1)]
        return points[len(points) // 2] if len(points) else None
