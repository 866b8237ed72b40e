"""A small part of the ranker's evaluation in docs/referents.md."""

from contextlib import closing

import numpy as np
import pytest

from deixis_server.annotation.references.referents.lexicon import NOUNS, term
from deixis_server.annotation.references.referents.ranker import Ranker
from deixis_server.storage.database import Database
from tests.support.tours.places import DEMO
from tests.support.tours.recording import is_top_1, rankings, record, rehearse, sights
from tests.support.tours.talk import WORDS
from tests.tiers import long

SEED = 100


def test_the_word_lists_do_not_know_the_simulator_s_unknown_nouns():
    assert not {term([word.lower()]) for word in WORDS["unknown"]} & NOUNS


@pytest.mark.parametrize(("rooms", "count"), [([DEMO], 24), long(["FloorPlan222", DEMO], 70)])
def test_gaze_and_pointing_resolve_more_simulated_pronouns(tmp_path, rooms, count):
    right = {"with": [], "without": []}
    for room in rooms:
        rehearsed = rehearse(room, SEED, count)
        with closing(Database(f"sqlite:///{tmp_path}/{room}.sqlite")) as database:
            scene, asked = record(database, *rehearsed)
            seen = sights(Ranker(scene), asked)
            for name, without in (("with", ()), ("without", ("gaze", "pointing"))):
                pairs = zip(asked, rankings(Ranker(scene, without), asked, seen), strict=True)
                right[name] += [
                    is_top_1(*pair)
                    for pair in pairs
                    if pair[0].spoken.phrase.category == "pronominal"
                ]
    assert np.mean(right["with"]) - np.mean(right["without"]) > 0.2
