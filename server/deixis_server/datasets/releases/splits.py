"""Divides recordings among train, validation and test, so that no person or room is in two."""

import random
from collections.abc import Collection, Sequence

from deixis_server.datasets.releases.records import Split
from deixis_server.datasets.releases.request import SplitBy

HELD_OUT_SHARE = 0.1


def split(
    keys: Sequence[Collection[str]], durations: Sequence[float], by: SplitBy, seed: int
) -> tuple[list[Split], str]:
    """Each recording's split, given its people or rooms, and a note if a split is missing."""
    groups = _groups(keys)
    random.Random(seed).shuffle(groups)
    lengths = {group: sum(durations[number] for number in group) for group in groups}
    # The longest group always stays in train, because it may be most of the study.
    groups.remove(max(groups, key=lengths.__getitem__))
    splits: list[Split] = ["train"] * len(keys)
    wanted = HELD_OUT_SHARE * sum(durations)
    held_out: tuple[tuple[Split, int], ...] = (("test", 1), ("validation", 0))
    for name, spared in held_out:
        taken = [groups.pop()] if groups else []
        while len(groups) > spared:
            if sum(lengths[each] for each in taken) + lengths[groups[-1]] / 2 >= wanted:
                break
            taken.append(groups.pop())
        for number in (number for group in taken for number in group):
            splits[number] = name
    return splits, _note(len(lengths), by)


def _groups(keys: Sequence[Collection[str]]) -> list[tuple[int, ...]]:
    """Groups recordings that share a key, directly or through other recordings."""
    groups: list[tuple[set[str], tuple[int, ...]]] = []
    for number, own in enumerate(keys):
        joined = [each for each in groups if each[0] & set(own)]
        groups = [each for each in groups if each not in joined]
        members = (*(member for _, members in joined for member in members), number)
        groups.append((set(own).union(*(shared for shared, _ in joined)), members))
    return sorted(tuple(sorted(members)) for _, members in groups)


def _note(groups: int, by: SplitBy) -> str:
    if groups == 1:
        return f"Too few to split by {by}: the recordings form one group, so all are in train."
    if groups == 2:
        return f"Too few to split three ways by {by}: two groups, so there is no validation split."
    return ""
