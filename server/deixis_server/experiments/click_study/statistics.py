"""Computes MM-Conv's statistics of accuracy and agreement from people's clicks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import hypot
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fclusterdata

from deixis_server.experiments.bootstrap import ratio, ratio_interval
from deixis_server.experiments.click_study.study import Click, ClickStudy
from deixis_server.experiments.grounding.benchmark import Item
from deixis_server.experiments.grounding.questions import Condition
from deixis_server.experiments.grounding.scoring import GROUPS, Figures, in_group

CLUSTER_PX = NEAR_PX = 30
MISSES = ("near_miss", "agreed_alternative", "scattered")

Clicked = tuple[Item, Sequence[Click]]


def counted_clicks(study: ClickStudy, condition: Condition) -> dict[str, list[Click]]:
    found = defaultdict(list)
    for person, standing in study.standings().items():
        if standing == "counted" and study.visits[person].seat.condition == condition:
            for click in study.visits[person].clicks:
                if click.key is not None:
                    found[click.key].append(click)
    return dict(found)


def summary(study: ClickStudy) -> dict[Condition, dict[str, Figures]]:
    results: dict[Condition, dict[str, Figures]] = {}
    for condition in study.plan.conditions:
        clicks, results[condition] = counted_clicks(study, condition), {}
        for group in GROUPS:
            items = in_group(study.benchmark.items, group)
            clicked = [(each, clicks[each.key]) for each in items if each.key in clicks]
            results[condition][group] = figures(clicked, study.plan.people)
    return results


def figures(clicked: Sequence[Clicked], people: int) -> Figures:
    """Compute the statistics. Agreement uses only the stimuli that have all their clicks."""
    hits = np.array([sum(is_hit(item, each) for each in own) for item, own in clicked])
    counts = np.array([len(own) for _, own in clicked])
    times_s = [each.time_ms / 1000 for _, own in clicked for each in own]
    whole = [(item, own) for item, own in clicked if len(own) == people > 1]
    whole_hits = hits[(counts == people) & (people > 1)]
    largest, ones = np.array([_largest_cluster(own) for _, own in whole]), np.ones(len(whole))
    misses = Counter(_kind_of_miss(*e) for e, hit in zip(whole, whole_hits, strict=True) if not hit)
    return {
        "stimuli": len(clicked),
        "clicks": len(times_s),
        "accuracy": ratio(hits, counts),
        "median_time_s": float(np.median(times_s)) if times_s else None,
        "whole_stimuli": len(whole),
        "majority_right": ratio(whole_hits > people / 2, ones),
        "majority_clustered": ratio(largest > people / 2, ones),
        "all_clustered": ratio(largest == people, ones),
        "alpha": _alpha(whole_hits, people),
        "unanimous_misses": misses.total(),
        **{kind: misses[kind] for kind in MISSES},
        "intervals": {"accuracy": ratio_interval(hits, counts)},
    }


def is_hit(item: Item, click: Click) -> bool:
    """Whether a click is in the box.

    The box has pixel indices, so its last row and column count.
    """
    x1, y1, x2, y2 = item.box
    return x1 <= click.x_px < x2 + 1 and y1 <= click.y_px < y2 + 1


def _distance_px(item: Item, click: Click) -> float:
    x1, y1, x2, y2 = item.box
    x, y = click.x_px, click.y_px
    return hypot(max(x1 - x, 0, x - x2 - 1), max(y1 - y, 0, y - y2 - 1))


def _largest_cluster(clicks: Sequence[Click]) -> int:
    """Return the size of the largest cluster, by complete linkage with a limit of `CLUSTER_PX`."""
    points = [(each.x_px, each.y_px) for each in clicks]
    return int(np.bincount(fclusterdata(points, CLUSTER_PX, "distance", method="complete")).max())


def _kind_of_miss(item: Item, clicks: Sequence[Click]) -> str:
    if sum(_distance_px(item, each) <= NEAR_PX for each in clicks) > len(clicks) / 2:
        return "near_miss"
    return "agreed_alternative" if _largest_cluster(clicks) > len(clicks) / 2 else "scattered"


def _alpha(hits: NDArray[np.int64], people: int) -> float | None:
    """Krippendorff's alpha of hit or miss, from the number of hits on each stimulus.

    It is undefined if all clicks are hits, or all are misses.
    """
    misses = people - hits
    if not (hits.any() and misses.any()):
        return None
    observed = (hits * misses).sum() / (people - 1)
    expected = hits.sum() * misses.sum() / (people * len(hits) - 1)
    return float(1 - observed / expected)


def sheets(study: ClickStudy) -> dict[str, list[dict[str, Any]]]:
    """Return tables of people and clicks. Unlike a report, they include the people's ids."""
    items, standings = {each.key: each for each in study.benchmark.items}, study.standings()
    people, clicks = [], []
    for person, visit in study.visits.items():
        who = {"person": person, "standing": standings[person], **visit.seat._asdict()}
        people.append(
            who
            | {"finished": not visit.current, "clicks": len(visit.clicks)}
            | {"failed_checks": visit.failed_checks}
        )
        for click in visit.clicks:
            item = items.get(click.key) if click.key is not None else None
            judged = {"subset": item and item.subset, "hit": item and is_hit(item, click)}
            clicks.append(who | click.model_dump() | judged)
    return {"people": people, "clicks": clicks}
