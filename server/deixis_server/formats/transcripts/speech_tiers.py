"""Finds which tiers hold speech, and whose: by a tier's name, or else by its content."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np

from deixis.errors import BadInputError
from deixis_server.formats.transcripts.models import (
    SPEAKER_OPTION,
    TIER_OPTION,
    Options,
    TextInterval,
    listed,
)

Role = Literal["utterances", "words", "other"]

# In this order, so that "word gloss" is no word tier, and "word transcript" is one.
_NAMES: dict[Role, str] = {
    "other": "phone|phoneme|phon|phonetic|ipa|mau|kan|syllable|syll|morph|morpheme|mb|tone|pitch"
    "|gloss|ge|pos|ps|lemma|translation|ft|language|comment|note|marker|event|gap|topic|ref"
    "|reference|referent|categorie|category|estimate|gaze|pointing|gesture",
    "words": "word|wd|token|ort",
    "utterances": "utterance|utt|phrase|sentence|transcript|transcription|speech|text|tx|turn"
    "|chunk|ipu|orthography|default",
}
# "pause" and "silence" are spoken words, unless they stand in brackets.
_PAUSE = re.compile(r"(sil|sp|[#*_])?|[<{\[(](sil|sp|silence|pause|p:?|eps)[>}\])]", re.IGNORECASE)
# Our own exports put overlapping entries on further tiers, such as "main (2)".
_LANE = re.compile(r" \(\d+\)")
_JOINTS = ' -_@:."'
_OUR_SPEAKERS = ("main", "interlocutor", "other")
_MOST_TIERS = 500
# Two people seldom speak at once, but a translation tier has the times of its original.
_PARALLEL_SHARE = 0.8


@dataclass(eq=False)
class FileTier:
    name: str
    spans: list[TextInterval]
    participant: str = ""
    type: str = ""
    parent: str | None = None
    points: bool = False

    def __post_init__(self) -> None:
        self.spans = sorted(s for s in self.spans if not _PAUSE.fullmatch(s.text.strip()))

    @cached_property
    def role(self) -> Role | None:
        for name in (self.name, self.type.replace("default", "")):
            for role in _NAMES:
                if any(_role_of(part) == role for part in _parts(name)):
                    return role
        return None

    @cached_property
    def owner(self) -> str:
        """The tier's participant, or else the rest of its name without the role."""
        return self.participant or _LANE.sub("", self.lane).strip(_JOINTS)

    @cached_property
    def lane(self) -> str:
        rest = self.name
        for part in filter(_role_of, _parts(self.name)):
            rest = "".join(rest.rsplit(part, 1))
        return re.sub(r"\(\)|\[]", "", rest).strip(_JOINTS)

    @cached_property
    def holds_words(self) -> bool:
        if self.role in ("words", "utterances"):
            return self.role == "words"
        single = sum(len(span.text.split()) == 1 for span in self.spans)
        # In a script without spaces a sentence is one token, but it lasts longer than any word.
        lasting_s = np.median([span.end_s - span.start_s for span in self.spans])
        return single > 0.9 * len(self.spans) and bool(lasting_s < 1)


@dataclass
class Voice:
    label: str
    utterances: list[FileTier] = field(default_factory=list)
    words: list[FileTier] = field(default_factory=list)

    @property
    def tiers(self) -> list[FileTier]:
        return self.utterances + self.words


def _parts(name: str) -> list[str]:
    return re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)


def _role_of(part: str) -> Role | None:
    if len(part) == 2 and not part.islower():
        return None  # "mb" is Toolbox's morphemes, but "MB" is a person's initials.
    fitting = (r for r, names in _NAMES.items() if re.fullmatch(f"({names})s?", part.lower()))
    return next(fitting, None)


def choose(tiers: Sequence[FileTier], options: Options) -> list[Voice]:
    if len(tiers) > _MOST_TIERS:
        raise BadInputError(f"It has over {_MOST_TIERS} tiers. Remove those that hold no speech.")
    names = [tier.name for tier in tiers]
    if absent := [name for name in options.tiers if name not in names]:
        raise BadInputError(f"It has no tier {listed(absent)}. Its tiers are {listed(names)}.")
    if points := [tier.name for tier in tiers if tier.points and tier.name in options.tiers]:
        raise BadInputError(f"{listed(points)} holds points, and speech needs intervals.")
    filled = [tier for tier in tiers if tier.spans and not tier.points]
    wanted = options.tiers or [name for name in names if name in options.speakers]
    candidates = [tier for tier in filled if tier.name in wanted]
    if not options.tiers:
        candidates = [t for t in filled if t in candidates or _may_be_speech(t, filled)]
    if filled and not candidates:
        raise BadInputError(
            f"None of the tiers {listed(tier.name for tier in filled)} seems to hold speech. "
            f"Name those that do with {TIER_OPTION}."
        )
    owned = defaultdict(list)
    for tier in candidates:
        owned[_owner(tier, candidates, options)].append(tier)
    voices = [_voice(label, own, wanted) for label, own in owned.items()]
    return _joined(voices, wanted)


def _may_be_speech(tier: FileTier, tiers: Sequence[FileTier]) -> bool:
    if tier.parent is None or tier.role in ("words", "other"):
        return tier.role != "other"
    # Toolbox and FLEx put the text beneath a tier of sentence numbers.
    parent = next((each for each in tiers if each.name == tier.parent), None)
    return tier.role == "utterances" and (
        parent is None or (parent.parent is None and parent.role == "other")
    )


def _owner(tier: FileTier, candidates: Sequence[FileTier], options: Options) -> str:
    parent = next((each for each in candidates if each.name == tier.parent), None)
    if parent and tier.holds_words:
        return _owner(parent, candidates, options)
    if not tier.owner and not tier.holds_words and tier.name in options.speakers:
        return tier.name
    return tier.owner


def _voice(label: str, tiers: list[FileTier], wanted: Sequence[str]) -> Voice:
    """Of one owner's tiers, takes those that the user names, else those named for a role."""

    def best(own: list[FileTier]) -> list[FileTier]:
        if named := [tier for tier in own if tier.name in wanted]:
            return named
        own = [tier for tier in own if tier.role] or own
        lanes = {tier.name for tier in own}
        if len({_LANE.sub("", name) for name in lanes}) > 1 or len(lanes) < len(own):
            raise _ambiguous(own)
        return own

    utterances = best([tier for tier in tiers if not tier.holds_words])
    words = [t for t in tiers if t.holds_words and (t.role or t.name in wanted or not utterances)]
    return Voice(label, utterances, best(words))


def _joined(voices: list[Voice], wanted: Sequence[str]) -> list[Voice]:
    """Tiers with different names are different speakers', unless their times are parallel."""
    for voice in [each for each in voices if not each.utterances]:
        hosts = [v for v in voices if v.utterances and not v.words and any(_parallel(v, voice))]
        if len(hosts) == 1 and (not voice.label or _same_text(hosts[0], voice)):
            hosts[0].words = voice.words
            voices.remove(voice)
    unsure = [
        voice
        for voice in voices
        if not any(tier.participant or tier.name in wanted for tier in voice.tiers)
        and voice.label not in _OUR_SPEAKERS
    ]
    for pair in combinations(voices, 2):
        doubted = [v for v in pair if v in unsure and not any(tier.role for tier in v.tiers)]
        if doubted:
            # A listener's few words may all lie within the other's speech, as a commentary tier's
            # do.
            unclear = any(_parallel(*pair)) or any(not voice.utterances for voice in doubted)
        else:
            unclear = any(voice in unsure for voice in pair) and all(_parallel(*pair))
        if unclear:
            raise _ambiguous([tier for voice in voices for tier in voice.tiers])
    return voices


def _parallel(first: Voice, second: Voice) -> tuple[bool, bool]:
    """For each of the two, whether most of its time lies within the other's."""

    def covered(voice: Voice, other: Voice) -> bool:
        own_s, around_s = (np.array([s[:2] for s in v.tiers[0].spans]) for v in (voice, other))
        edges_s = np.maximum.accumulate(around_s.ravel())
        so_far_s = np.repeat(np.r_[0, np.cumsum(edges_s[1::2] - edges_s[::2])], 2)[1:-1]
        shared_s = np.diff(np.interp(own_s, edges_s, so_far_s)).sum()
        return bool(shared_s > _PARALLEL_SHARE * np.diff(own_s).sum())

    return covered(first, second), covered(second, first)


def _same_text(first: Voice, second: Voice) -> bool:
    own, other = (
        set(re.findall(r"\w+", " ".join(span.text for span in voice.tiers[0].spans).casefold()))
        for voice in (first, second)
    )
    return len(own & other) > _PARALLEL_SHARE * len(own | other)


def _ambiguous(tiers: Sequence[FileTier]) -> BadInputError:
    return BadInputError(
        f"It is not clear which of the tiers {listed(tier.name for tier in tiers)} hold speech. "
        f"Name each that does with {TIER_OPTION} NAME, or with {SPEAKER_OPTION} NAME=SPEAKER."
    )
