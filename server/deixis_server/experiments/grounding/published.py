"""The results of the MM-Conv paper, in percent, which its authors measured on their recordings.

The paper is "MM-Conv: A Multimodal Dataset and Benchmark for Context-Aware Grounding in 3D
Dialogue".
"""

from collections.abc import Iterator

from deixis_server.experiments.grounding.benchmark import SUBSETS
from deixis_server.experiments.grounding.questions import Condition

# For full, partitive and pronominal: matched at IoU 0.5, and at 0.3.
END_TO_END: dict[Condition, dict[str, tuple[tuple[float, float], ...]]] = {
    "no_context": {
        "GroundingGPT": ((37.9, 47.3), (14.2, 16.3), (4.7, 6.9)),
        "Ferret": ((39.1, 45.2), (14.7, 16.7), (5.1, 7.4)),
        "Kosmos-2": ((42.6, 48.1), (16.5, 17.9), (6.3, 9.1)),
        "Florence-2": ((46.3, 52.6), (16.3, 18.8), (9.2, 10.1)),
        "Qwen2.5-VL": ((51.8, 60.9), (22.5, 26.4), (5.9, 8.3)),
    },
    "context": {
        "GroundingGPT": ((28.2, 41.1), (14.7, 20.9), (10.7, 16.0)),
        "Ferret": ((40.9, 47.9), (18.3, 21.6), (12.3, 15.4)),
        "Kosmos-2": ((42.0, 48.2), (19.7, 22.2), (9.3, 11.4)),
        "Florence-2": ((28.0, 33.1), (21.6, 23.6), (25.8, 28.5)),
        "Qwen2.5-VL": ((53.2, 62.0), (29.6, 34.2), (30.4, 38.0)),
    },
}
# For full, partitive and pronominal: matched at IoU 0.5.
REWRITTEN = {
    "Qwen2.5-VL": (54.4, 40.8, 50.3),
    "Florence-2": (49.1, 39.7, 48.9),
    "GroundingDINO": (61.1, 49.5, 56.7),
}
CLICKS: dict[Condition, tuple[float, ...]] = {
    "no_context": (73.18, 47.93, 37.43),
    "context": (62.45, 60.99, 55.42),
}
KEPT_REFERENT = 83.4
# For good, borderline and bad: matched at IoU 0.5.
BY_GRADE = (55.0, 32.5, 23.4)


def matches(rewritten: bool) -> dict[tuple[str, Condition], dict[tuple[str, str], float]]:
    """Return the published results by model and condition, then by subset and threshold."""
    if rewritten:
        return {
            (model, "context"): {(subset, "50"): e for subset, e in zip(SUBSETS, own, strict=True)}
            for model, own in REWRITTEN.items()
        }
    return {
        (model, condition): {
            (subset, threshold): each
            for subset, pair in zip(SUBSETS, own, strict=True)
            for threshold, each in zip(("50", "30"), pair, strict=True)
        }
        for condition, models in END_TO_END.items()
        for model, own in models.items()
    }


def records() -> Iterator[dict[str, object]]:
    """Yield the published results for CSV, as shares like all other figures there."""
    found = [
        (f"{model}, rewritten" if rewritten else model, condition, subset, f"match_{at}", percent)
        for rewritten in (False, True)
        for (model, condition), own in matches(rewritten).items()
        for (subset, at), percent in own.items()
    ]
    for condition, shares in CLICKS.items():
        found += [
            ("people", condition, s, "accuracy", e) for s, e in zip(SUBSETS, shares, strict=True)
        ]
    for *names, percent in found:
        yield {
            "source": "published in the MM-Conv paper, on other data",
            **dict(zip(("method", "condition", "subset", "figure"), names, strict=True)),
            "value": round(percent / 100, 4),
        }
