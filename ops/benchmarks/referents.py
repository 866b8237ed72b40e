"""Top-1 accuracy on simulated sessions: `ops/bench referents`."""

import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import product
from typing import Any
from unittest.mock import patch

from deixis_server.annotation.references.referents import gaze_drift
from deixis_server.annotation.references.referents.cue_windows import Cue
from deixis_server.annotation.references.referents.ranker import Ranker
from deixis_server.storage.database import Database
from tests.support.tours.places import ROOMS
from tests.support.tours.recording import is_top_1, rankings, record, rehearse, sights

# The ranker was tuned on seeds 0 and 1.
SEEDS, REFERENCES = (100, 101), 100
WITHOUT: dict[str, tuple[Cue, ...]] = {
    "Neither": ("gaze", "pointing"),
    "Pointing": ("gaze",),
    "Gaze": ("pointing",),
    "Both": (),
    "Both, drift left in": (),
}
HARDER = "Both, whole looks astray"

right: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
took_s: dict[str, list[float]] = defaultdict(list)


def rows(asked: Any, ranking: Any) -> Iterator[tuple[str, bool]]:
    spoken, top = asked.spoken, is_top_1(asked, ranking)
    if not asked.truth:
        yield "Not in the room: nothing proposed", top
        return
    yield "All", top
    yield "All: among the first three", any(c.name in asked.truth for c in ranking.candidates[:3])
    yield spoken.phrase.category.title(), top
    yield f"{spoken.phrase.category.title()}, {spoken.speaker}", top
    if spoken.phrase.category == "pronominal":
        yield f"Pronominal, of {'the last' if asked.is_repeat else 'another'} object", top
    if spoken.phrase.multiple:
        yield "Plural: the exact set", set(ranking.referents) == set(asked.truth)


def measure(room: str, seed: int, harder: bool) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database(f"sqlite:///{folder}/deixis.sqlite")) as database,
    ):
        scene, asked = record(database, *rehearse(room, seed, REFERENCES, harder))
        began = time.perf_counter()
        seen = sights(Ranker(scene), asked)
        took_s["look"].append((time.perf_counter() - began) / len(asked))
        for column, without in ({HARDER: ()} if harder else WITHOUT).items():
            began = time.perf_counter()
            correct = (lambda rays, *_: rays) if "drift" in column else gaze_drift.corrected
            with patch.object(gaze_drift, "corrected", correct):
                ranked = rankings(Ranker(scene, without), asked, seen)
            if column == "Both":
                took_s["rank"].append((time.perf_counter() - began) / len(asked))
            for pair in zip(asked, ranked, strict=True):
                for row, is_right in rows(*pair):
                    right[row][column].append(is_right)


if __name__ == "__main__":
    for session in product(ROOMS, SEEDS, (False, True)):
        print(*session, file=sys.stderr, flush=True)
        measure(*session)
    columns = [*WITHOUT, HARDER]
    print(f"| Simulated, % | n | {' | '.join(columns)} |\n{'|---' * (len(columns) + 2)}|")
    for row, found in sorted(right.items()):
        shares = (f"{100 * statistics.mean(found[column]):.1f}" for column in columns)
        print(f"| {row} | {len(found['Both'])} | {' | '.join(shares)} |")
    for call, seconds in took_s.items():
        print(f"{call}: {statistics.median(seconds):.3f} s a reference")
