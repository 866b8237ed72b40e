"""What was said, as the review page shows it: current text, word times and references only."""

import re
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from pydantic import Field

from deixis.fields import Frozen
from deixis.models import Category, LabelledUtterance, LabelState, Utterance, UtteranceKind
from deixis_server.session.model import Session
from deixis_server.storage import jobs


class ReviewReference(Frozen):
    words: tuple[int, int] = Field(description="Indices into the words; the end is excluded")
    phrase: str
    category: Category
    referents: list[str] = Field(description="Objects' names")
    labels: list[str] = Field(description="What a person would call each")
    state: LabelState


class ReviewUtterance(Frozen):
    id: str
    speaker: str
    kind: UtteranceKind
    corrected: bool
    start: float
    end: float
    words: list[tuple[str, float, float]] = Field(description="With their start and end")
    timed: bool = Field(description="False while the words' times are only estimated")
    references: list[ReviewReference]


class ReviewTranscript(Frozen):
    state: jobs.State | None = Field(description="Of recognition; null until it is queued")
    turns: list[ReviewUtterance]


def plain_name(name: str, aliases: Mapping[str, tuple[str, ...]]) -> str:
    """An object's label without loading its room: its alias, or its THOR name without the hash."""
    return next(iter(aliases.get(name, ())), re.sub(r"_[0-9a-f]{8}$", "", name))


def word_span(text: str, start: int, end: int) -> tuple[int, int]:
    """The range of indices into `text.split()` that those code points touch."""
    return len(text[: start + 1].split()) - 1, len(text[:end].split())


def review_transcript(session: Session) -> ReviewTranscript:
    aliases = session.scene.library.settings(session.details.room).aliases
    labelled = {each.id: each for each in session.references.utterances}
    turns = [_turn(each, labelled.get(each.id), aliases) for each in session.transcript.segments]
    return ReviewTranscript(state=session.transcript.state, turns=turns)


def _turn(
    said: Utterance, utterance: LabelledUtterance | None, aliases: Mapping[str, tuple[str, ...]]
) -> ReviewUtterance:
    words = said.text.split()
    timed = len(said.words) == len(words)
    times = [(each.start, each.end) for each in said.words] if timed else _spread(said)
    # Until a worker has remapped them, a corrected utterance's references refer to its old text.
    current = utterance.references if utterance and utterance.text == said.text else []
    return ReviewUtterance(
        **said.model_dump(include={"id", "speaker", "kind", "corrected"}),
        # Rounded like its words, so that the first word does not begin before the utterance.
        start=round(said.start, 3),
        end=round(said.end, 3),
        words=[(w, round(a, 3), round(b, 3)) for w, (a, b) in zip(words, times, strict=True)],
        timed=timed,
        references=[
            ReviewReference(
                words=word_span(said.text, *each.span),
                phrase=each.phrase,
                category=each.category,
                referents=[referent.name for referent in each.referents],
                labels=[plain_name(referent.name, aliases) for referent in each.referents],
                state=each.state,
            )
            for each in current
        ],
    )


def _spread(said: Utterance) -> list[tuple[float, float]]:
    letters = np.cumsum([0, *map(len, said.text.split())])
    return list(pairwise(np.interp(letters, [0, letters[-1]], [said.start, said.end]).tolist()))
