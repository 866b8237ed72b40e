"""A skeleton's hierarchy, which Motive's CSV files state only from format 1.25."""

import re
from collections.abc import Sequence

# From the root outwards, as Motive, FBX and BVH name them. A bone's parent is the nearest one
# before it in its chain that the skeleton has.
_SPINE = ["hip", "hips", "ab", "spine", "spine1", "spine2", "spine3", "spine4", "chest"]
_ARMS = [
    [f"{side}{part}" for part in parts]
    for sides, parts in (
        (("l", "r"), ("shoulder", "uarm", "farm", "hand")),
        (("left", "right"), ("shoulder", "arm", "forearm", "hand")),
    )
    for side in sides
]
_LEGS = [
    [f"{side}{part}" for part in parts]
    for sides, parts in (
        (("l", "r"), ("thigh", "shin", "foot", "toe")),
        (("left", "right"), ("upleg", "leg", "foot", "toebase")),
    )
    for side in sides
]
_CHAINS = [
    [*_SPINE, "neck", "neck1", "neck2", "head"],
    *([*_SPINE, *arm] for arm in _ARMS),
    *(["hip", "hips", *leg] for leg in _LEGS),
]
_FINGER = re.compile(r"(l|r|left|right)(?:hand)?(?:thumb|index|middle|ring|pinky)(\d)")


def split_name(name: str) -> tuple[str, str]:
    """The skeleton's name and the bone's. Older versions of Motive separate them with `_`."""
    skeleton, _, bone = name.rpartition(":" if ":" in name else "_")
    return skeleton or "Skeleton", bone


def parent_indices(skeleton: str, names: Sequence[str], stated: Sequence[str]) -> list[int | None]:
    """The row of each bone's parent. None for the root, and for a bone whose parent is unknown."""
    rows = {name.lower(): row for row, name in enumerate(names)}
    # Motive 3 names the hip after its skeleton.
    if skeleton.lower() in rows:
        rows.setdefault("hip", rows[skeleton.lower()])
    found = []
    for row, (name, parent) in enumerate(zip(names, stated, strict=True)):
        above = [parent.rpartition(":")[2].lower(), *_ancestors(name.lower())]
        # Parents come first in the file, which also rules out a loop.
        found.append(next((rows[each] for each in above if rows.get(each, row) < row), None))
    return found


def _ancestors(name: str) -> list[str]:
    """The names that the bone's parent may have, nearest first."""
    if finger := _FINGER.fullmatch(name):
        return [f"{name[:-1]}{int(finger[2]) - 1}", f"{finger[1]}hand"]
    return next((chain[: chain.index(name)][::-1] for chain in _CHAINS if name in chain), [])
