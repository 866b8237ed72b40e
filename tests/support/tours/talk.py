"""A tour's script: where the two stand, what they mean, and the words that they use for it."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.support.tours import parameters as p
from tests.support.tours.places import apart_deg

WORDS = tomllib.loads(Path(__file__).with_name("words.toml").read_text("utf-8"))
ROLES = ("main", "interlocutor")
_PLURALS = {"shelf": "shelves", "bookshelf": "bookshelves", "chest of drawers": "chests of drawers"}


@dataclass
class Stand:
    """They have arrived by `since_s`. The others are by role."""

    since_s: float
    eyes: dict
    seen: dict
    facing: np.ndarray


@dataclass
class Utterance:
    speaker: str
    text: str = ""


@dataclass
class Reference:
    utterance: Utterance
    start: int
    end: int
    start_s: float
    end_s: float
    category: str
    referents: tuple
    is_repeat: bool
    stand: Stand


class Script:
    def __init__(self, place, count, random):
        self.place, self._random = place, random
        self.stands, self.references, self.length_s = [], [], 0.0
        self._utterance, self._topics = None, []
        while len(self.references) < count:
            self._refer()
        self.length_s += 3

    def _chance(self, share):
        return self._random.random() < share

    def _pick(self, among):
        shares = list(among.values()) if isinstance(among, dict) else None
        return list(among)[self._random.choice(len(among), p=shares)]

    def _refer(self):
        speaker = ROLES[bool(self._topics) and self._chance(p.INTERLOCUTOR)]
        if self._topics and self._chance(p.NOT_IN_THE_ROOM):
            self._sentence(speaker, [(self._pick(WORDS["elsewhere"]), "full", (), False)])
            return
        category = self._pick(p.CATEGORIES)
        repeats = bool(self._topics) and self._chance(p.MEANS_THE_LAST[category])
        meant = self._topics[-1] if repeats else self._another(speaker)
        if not self.stands[-1].seen[speaker].keys() >= set(meant):
            speaker = ROLES[speaker == "main"]
        self._topics.append(meant)
        phrases = [(self._phrase(category, meant, repeats), category, meant, repeats)]
        under = [n for n in self.place.objects[meant[0]].rests_on if n in self._near(speaker)]
        if category == "full" and under and self._chance(p.WITH_ITS_SUPPORT):
            phrases.append((f"the {self._noun(under[:1])}", "full", tuple(under[:1]), False))
        self._sentence(speaker, phrases)

    def _another(self, speaker):
        last = set(self._topics[-1] if self._topics else ())
        near = [name for name in self._near(speaker) if name not in last] if self.stands else []
        earlier = [each for each in self._topics[-8:] if set(each) <= set(near)]
        if earlier and self._chance(p.MEANS_AN_EARLIER[speaker]):
            return self._pick(earlier)
        walks = not near or self._chance(p.WALKS_TO_A_NEW_ONE)
        while walks:
            stand = self._another_stand()
            near = [name for name in self._near(speaker, stand) if name not in last]
            if near:
                self.stands.append(stand)
                self.length_s, self._utterance, walks = stand.since_s, None, False
        kind = self._pick(sorted({self._kind(name) for name in near}))
        alike = [name for name in near if self._kind(name) == kind]
        if len(alike) > 1 and self._chance(p.PLURAL_WHERE_POSSIBLE):
            return tuple(alike)
        return (self._pick(alike),)

    def _another_stand(self):
        """Side by side, and turned to something."""
        spots = self.place.stands
        while True:
            main = self._pick(spots)
            seen = self.place.seen_from(main)
            facing = (seen[self._pick(list(seen))].mean(axis=0) - main) * (1, 0, 1)
            away_m = np.linalg.norm(spots - main, axis=1)
            others = spots[(away_m > 0.8) & (away_m < 1.5)]
            others = others[np.abs(apart_deg(others - main, facing) - 90) < 40]
            if len(others):
                other = self._pick(others)
                eyes, views = (main, other), (seen, self.place.seen_from(other))
                by_role = (dict(zip(ROLES, each, strict=True)) for each in (eyes, views))
                return Stand(self.length_s + 1 + p.WALK_S, *by_role, facing)

    def _near(self, speaker, stand=None):
        stand = stand or self.stands[-1]
        ways = {n: at.mean(axis=0) - stand.eyes[speaker] for n, at in stand.seen[speaker].items()}
        return [
            name
            for name, way in ways.items()
            if np.linalg.norm(way) < p.FURTHEST_M
            and apart_deg(way * (1, 0, 1), stand.facing) < p.WIDEST_DEG
        ]

    def _kind(self, name):
        return self.place.objects[name].kind.lower().replace(" ", "")

    def _noun(self, meant):
        names = WORDS["kinds"][self._kind(meant[0])][0]
        noun = self._pick(WORDS["unknown"] if self._chance(p.UNKNOWN_NOUN) else names)
        if len(meant) == 1:
            return noun
        return _PLURALS.get(noun, noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s"))

    def _adjective(self, meant):
        if len(meant) == 1 and self._chance(0.5):
            if not self.place.glb:
                return self._pick(WORDS["colours"])
            if colour := WORDS["true_colours"].get(meant[0]):
                return colour
        return self._pick(WORDS["adjectives"])

    def _phrase(self, category, meant, repeats):
        plural = len(meant) > 1
        if category == "pronominal":
            return self._pick(
                WORDS["pronouns"][("last" if repeats else "other") + "_plural" * plural]
            )
        if category == "full":
            words = [self._pick(["the", "these", "those"] if plural else WORDS["determiners"])]
            words += [self._adjective(meant)] if self._chance(p.WITH_ADJECTIVE) else []
            return " ".join([*words, self._noun(meant)])
        parts = WORDS["kinds"][self._kind(meant[0])][1]
        part = self._pick(parts if self._chance(0.7) else WORDS["any_part"])
        whole = f"the {part} of the {self._noun(meant)}"
        one = f"the {self._adjective(meant)} one" + "s" * plural
        if plural:
            return self._pick([whole, one])
        return self._pick(
            {f"the {part}": 0.5, whole: 0.2, one: 0.15, self._pick(WORDS["places"]): 0.15}
        )

    def _sentence(self, speaker, phrases):
        goes_on = self._utterance and self._utterance.speaker == speaker
        if not (goes_on and self._chance(p.GOES_ON_WITHOUT_A_PAUSE)):
            self._utterance = Utterance(speaker)
            self.length_s += self._random.uniform(*p.PAUSE_S)
        before, after = self._pick(WORDS["frames"]).split("{}")
        for words, *meaning in phrases:
            self._say(before)
            start_s, before = self.length_s, "on"
            self._say(words)
            end = len(self._utterance.text)
            times = (end - len(words), end, start_s, self.length_s)
            self.references.append(Reference(self._utterance, *times, *meaning, self.stands[-1]))
        self._say(after)

    def _say(self, words):
        self._utterance.text = " ".join([*self._utterance.text.split(), *words.split()])
        self.length_s += self._random.uniform(*p.WORD_S, len(words.split())).sum()
