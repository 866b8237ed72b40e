"""Builds the input that a model, a baseline or a person gets. It never reveals the referent."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from deixis_server.experiments.grounding.entries import (
    Entry,
    EntryAim,
    EntryContext,
    EntryTurn,
    EntryVisibleObject,
)

Condition = Literal["no_context", "context"]

CONDITION_NAMES: dict[Condition | None, str] = {
    "no_context": "no context",
    "context": "context",
    None: "context not stated",
}
CONTEXT_TURNS, CONTEXT_S = 5, 20


@dataclass(frozen=True)
class Question:
    """`said` is the utterance in three parts: before the phrase, the phrase, and after it."""

    picture: Path
    said: tuple[str, str, str]
    history: tuple[str, ...] = ()
    objects: tuple[EntryVisibleObject, ...] = ()
    gaze: EntryAim | None = None
    pointing: tuple[EntryAim, ...] = ()
    start_s: float = 0
    focal_px: float = 0

    @property
    def phrase(self) -> str:
        return self.said[1]

    def under(self, condition: Condition) -> Self:
        return self if condition == "context" else replace(self, history=())

    def reworded(self, phrase: str) -> Self:
        return replace(self, said=("", phrase, ""), history=())


def question(entry: Entry, picture: Path, context: EntryContext) -> Question:
    return Question(
        picture,
        _said(entry),
        _history(context, entry.topic),
        entry.visible_objects,
        entry.gaze,
        entry.pointing,
        entry.phrase_time.start if entry.phrase_time else 0,
        entry.camera.focal_px if entry.camera else 0,
    )


def _said(entry: Entry) -> tuple[str, str, str]:
    """Split the utterance at the phrase. MM-Conv gives no position, so the first match is used."""
    text = entry.utterance
    if not (span := entry.characters):
        words = r"\W+".join(re.findall(r"\w+", entry.phrase))
        pattern = rf"(?<!\w)(?:{re.escape(entry.phrase.strip())}|{words})(?!\w)"
        if not (words and (found := re.search(pattern, text, re.IGNORECASE))):
            return (f"{text} ... " if text else ""), entry.phrase, ""
        span = found.span()
    return text[: span[0]], text[span[0] : span[1]], text[span[1] :]


def _history(context: EntryContext, topic: str) -> tuple[str, ...]:
    """Return the earlier turns on the topic.

    The topic is not shown, as it may name the referent.
    """
    own = topic.casefold().split()
    turns = [each for each in context.previous if own and each.topic.casefold().split() == own]
    if turns:
        return tuple(
            f"{each.speaker}: {each.text}" if each.speaker else each.text for each in turns
        )
    return (context.recent_words,) if context.recent_words else ()


def contexts(entries: Mapping[str, Entry]) -> dict[str, EntryContext]:
    """Return each entry's context. MM-Conv has no transcript, so it is built from other entries."""
    recordings: dict[str, dict[tuple[float, str, str], Entry]] = defaultdict(dict)
    for each in entries.values():
        recordings[each.recording_id].setdefault(_utterance_key(each), each)
    made = {}
    for name, utterances in recordings.items():
        earlier: list[Entry] = []
        for key, each in sorted(utterances.items()):
            since_s = each.timing.phrase_start - CONTEXT_S
            recent = (one.utterance for one in earlier if one.timing.phrase_end > since_s)
            made[name, key] = EntryContext(
                previous=[
                    EntryTurn(text=e.utterance, topic=e.topic) for e in earlier[-CONTEXT_TURNS:]
                ],
                recent_words=" ".join(recent),
            )
            earlier.append(each)
    return {
        key: each.context or made[each.recording_id, _utterance_key(each)]
        for key, each in entries.items()
    }


def _utterance_key(entry: Entry) -> tuple[float, str, str]:
    return entry.timing.phrase_start, entry.segment_id, entry.utterance
