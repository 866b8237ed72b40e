"""A room's objects as candidate referents: their names, kinds, colours and positions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deixis.scene import ObjectDescription, ObjectState
from deixis.streams import Array
from deixis_server.annotation.references.referents import lexicon
from deixis_server.annotation.references.referents.colours import colour_shares
from deixis_server.annotation.references.referents.lexicon import KINDS, LEXICON, Kind
from deixis_server.scenes.rooms import boxes
from deixis_server.scenes.rooms.assembly import RoomGeometry
from deixis_server.scenes.rooms.room import Surface
from deixis_server.scenes.targets.moving_room import Tracer


class RoomObject:
    """`names` are lexicon terms. `meshes` is empty for a box, because its colour is invented."""

    def __init__(
        self, described: ObjectDescription, aliases: tuple[str, ...], meshes: tuple[Surface, ...]
    ) -> None:
        given = (described.kind, *aliases, described.name)
        called = [words for words in map(lexicon.words_of, given) if words]
        self.name, self._meshes = described.name, meshes
        self.names = {lexicon.term(words) for words in called}
        self.words = {lexicon.singular(word) for words in called for word in words}
        # The noun can be anywhere in an asset's name, as in SM_Sofa_Large. The last known noun is
        # used.
        spans = (
            w[first:end] for w in called for end in range(len(w), 0, -1) for first in range(end)
        )
        known = (span for span in spans if lexicon.kind_called(lexicon.term(span)))
        noun = next(known, called[0] if called else [described.name])
        self.label = " ".join(noun)
        self.heads = {lexicon.term(noun), *(lexicon.singular(w[-1]) for w in (noun, *called))}
        self.sort = lexicon.kind_called(lexicon.term(noun)) or lexicon.term(noun)
        self.kind = KINDS.get(self.sort, Kind())

    @cached_property
    def colours(self) -> dict[str, float]:
        return colour_shares(self._meshes)


class Inventory:
    """The facts about a room's objects that do not change while the room is loaded."""

    def __init__(self, furniture: RoomGeometry, aliases: Mapping[str, tuple[str, ...]]) -> None:
        self.furniture, self.tracer = furniture, Tracer(furniture)
        listed = zip(
            furniture.description.objects, furniture.surfaces, furniture.is_box, strict=True
        )
        self.things = [
            RoomObject(each, aliases.get(each.name, ()), () if is_box else surfaces)
            for each, surfaces, is_box in listed
        ]
        self.rows = {each.name: row for row, each in enumerate(self.things)}
        self.sorts = np.array([each.sort for each in self.things])
        self.is_structure = np.isin(self.sorts, list(LEXICON.structure))
        _, self.sort_numbers, counts = np.unique(
            self.sorts, return_inverse=True, return_counts=True
        )
        self.alike = counts[self.sort_numbers]


@dataclass(frozen=True)
class ObjectLayout:
    """The objects' positions at one instant. Arrays have one row per object."""

    inventory: Inventory
    changes: Mapping[str, ObjectState]

    @cached_property
    def states(self) -> list[ObjectState]:
        return [self.changes.get(o.name, o) for o in self.inventory.furniture.description.objects]

    @cached_property
    def present(self) -> Array:
        return np.array([not each.absent for each in self.states])

    @cached_property
    def boxes(self) -> Array:
        poses = np.array([each.pose for each in self.states])
        return boxes.placed(poses, self.inventory.furniture.bounds)

    @cached_property
    def half_sizes_m(self) -> Array:
        """Half of each object's size, along the room's axes."""
        return np.asarray(np.abs(self.boxes[:, 1:]).sum(axis=1))

    def cast(self, origin: Array, ways: Array) -> tuple[Array, Array]:
        """Return the row of the object that each unit direction hits, or -1, and its distance."""
        rays = np.hstack([np.broadcast_to(origin, ways.shape), ways])
        chosen = np.zeros(len(rays), int)
        instances, distances_m = self.inventory.tracer.cast(rays, [self.changes], chosen)
        return instances - 1, distances_m


@dataclass
class Support:
    """One cue's evidence: a factor on each object's odds, and reasons in words by row."""

    factors: Array
    reasons: dict[int, str]

    @classmethod
    def neutral(cls, count: int) -> "Support":
        return cls(np.ones(count), {})

    def add(self, factors: Array, reason: str | Mapping[int, str], where: Array) -> None:
        self.factors = self.factors * factors
        for row in np.flatnonzero(where).tolist():
            said = reason if isinstance(reason, str) else reason.get(row)
            if joined := "; ".join(filter(None, (self.reasons.get(row), said))):
                self.reasons[row] = joined
