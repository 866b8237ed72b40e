"""Computes MM-Conv's metrics: the shares of matches at IoU 0.3 and 0.5, and the mean IoU."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deixis_server.experiments.bootstrap import ratio, ratio_interval
from deixis_server.experiments.grounding.benchmark import SUBSETS, Item
from deixis_server.experiments.grounding.boxes import iou
from deixis_server.experiments.grounding.predictions import Predictions

Figures = dict[str, Any]

GROUPS = ("overall", *SUBSETS)
# A match needs an IoU that is strictly above the threshold.
THRESHOLDS = {"30": 0.3, "50": 0.5}


def overlap(item: Item, predictions: Predictions) -> float:
    box = predictions.get(item.key)
    return iou(box, item.box) if box else 0.0


def in_group(items: Sequence[Item], group: str) -> list[Item]:
    return [each for each in items if group in ("overall", each.subset)]


def score(
    items: Sequence[Item], predictions: Predictions, by_recording: bool = False
) -> dict[str, Figures]:
    return {name: figures(in_group(items, name), predictions, by_recording) for name in GROUPS}


def figures(items: Sequence[Item], predictions: Predictions, by_recording: bool = False) -> Figures:
    ious, ones = np.array([overlap(each, predictions) for each in items]), np.ones(len(items))
    matches = {name: (ious > least).astype(float) for name, least in THRESHOLDS.items()}
    ratios = {
        **{f"match_{name}": (matched, ones) for name, matched in matches.items()},
        "mean_iou": (ious, ones),
        **{f"matched_iou_{name}": (ious * matched, matched) for name, matched in matches.items()},
    }
    groups = [each.recording for each in items] if by_recording and items else None
    return {
        "n": len(items),
        **{name: ratio(*parts) for name, parts in ratios.items()},
        "no_box": sum(not predictions.get(each.key) for each in items),
        "intervals": {name: ratio_interval(*parts, groups) for name, parts in ratios.items()},
    }
