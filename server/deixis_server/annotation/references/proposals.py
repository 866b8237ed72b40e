"""Proposes each utterance's topic and references from its words, the scene and verified labels."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count

from deixis.models import Topic
from deixis_server.annotation.references.labels import (
    ReferenceLabel,
    StoredLabels,
    StoredReference,
    Verified,
)
from deixis_server.annotation.references.models import FoundPhrases, Mention, Ranking, SpokenPhrase
from deixis_server.annotation.references.phrase_finder import PhraseFinder
from deixis_server.annotation.references.phrases import FINDER
from deixis_server.annotation.references.referents.ranker import RANKER, Ranker
from deixis_server.annotation.references.remap_spans import remap
from deixis_server.scenes.object_names import object_names
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.session.samples.utterance_times import utterance_clock
from deixis_server.storage.alignments import StoredAlignment
from deixis_server.storage.transcripts import StoredUtterance

EARLIER_TURNS = 5
# A corrected reference makes a later utterance be ranked again only if it is this recent.
_RECENT_MENTIONS = 2


class Proposer:
    def __init__(self, scene: RecordedScene, reader: PhraseFinder) -> None:
        self.scene = scene
        self.labels, self._names = object_names(scene)
        self.turns: list[str] = []
        self._reader = reader
        self._ranker = Ranker(scene) if scene.has_room else None
        self._mentions: list[Mention] = []
        self._topic = ""

    def next(
        self,
        utterance: StoredUtterance,
        alignment: StoredAlignment,
        verified: Verified | None,
        before: StoredLabels | None,
    ) -> StoredLabels:
        """Labels the next utterance in spoken order.

        Returns `before` if its inputs are unchanged.
        """
        said, at_ns = utterance.current, utterance_clock(self.scene.recording, utterance)
        made_from: list[object] = [alignment, said.speaker, verified, self._reader.name, RANKER]
        made_from.append(self.scene.recording.session.revision)
        is_settled = verified is not None and verified.text == said.text
        if not is_settled:
            recent = [each.referents for each in self._mentions[-_RECENT_MENTIONS:]]
            made_from += [recent, self._names, self._topic]
        basis = _digest(made_from)
        if before is not None and before.basis == basis:
            made = before
            for each in made.references:
                self._mention(said.speaker, at_ns(each.end_frame), each)
        else:
            reader = _digest([self._reader.name, self._names])
            same = before and before.text == said.text and (is_settled or before.reader == reader)
            reading = before.reading if before and same else self._read(utterance, at_ns)
            references = self._references(utterance, alignment, reading, verified, at_ns)
            made = StoredLabels(
                basis=basis,
                text=said.text,
                speaker=said.speaker,
                reader=reader,
                reading=reading,
                topic=verified.topic if verified else self._topic_of(reading, references),
                references=references,
            )
        self.turns.append(f"{said.speaker}: {said.text}")
        self._topic = made.topic.text
        return made

    def _read(self, utterance: StoredUtterance, at_ns: Callable[[int], int]) -> FoundPhrases:
        said, visible = utterance.current, []
        if self._ranker and self._reader.name != FINDER:
            middle_ns = at_ns((said.start_frame + said.end_frame) // 2)
            seen = Counter(self._ranker.look(said.speaker, middle_ns).pixels or {})
            visible = [self.labels.get(name, name) for name, _ in seen.most_common()]
        return self._reader.read(said.text, self.turns[-EARLIER_TURNS:], visible, self._names)

    def _references(
        self,
        utterance: StoredUtterance,
        alignment: StoredAlignment,
        reading: FoundPhrases,
        verified: Verified | None,
        at_ns: Callable[[int], int],
    ) -> tuple[StoredReference, ...]:
        text, speaker, phrases = alignment.text, utterance.current.speaker, reading.phrases
        kept, new = remap(verified, alignment, phrases) if verified else ([], phrases)
        tokens = list(zip(re.finditer(r"\S+", text), alignment.words, strict=True))
        taken, references = {each.id for each in kept}, []
        for phrase in sorted([*kept, *new], key=lambda each: each.start):
            words = [w for at, w in tokens if phrase.start < at.end() and at.start() < phrase.end]
            start_frame, end_frame = words[0].start_frame, words[-1].end_frame
            times = {"start_ns": at_ns(start_frame), "end_ns": at_ns(end_frame)}
            spoken = SpokenPhrase(speaker=speaker, text=text, phrase=phrase, **times)
            pixels, ranking = self._rank(spoken, at_ns((start_frame + end_frame) // 2))
            if isinstance(phrase, ReferenceLabel):
                label = phrase
            else:
                ids = (_digest([text[phrase.start : phrase.end], n])[:8] for n in count())
                label = ReferenceLabel(
                    **dict(phrase),
                    id=next(each for each in ids if each not in taken),
                    referents=ranking.referents,
                    state="proposed",
                    author_kind=reading.author_kind,
                    author=f"{reading.author}; referents by {RANKER}",
                )
                taken.add(label.id)
            self._mention(speaker, spoken.end_ns, label)
            references.append(
                StoredReference(
                    **dict(label),
                    start_frame=start_frame,
                    end_frame=end_frame,
                    estimated=any(word.estimated for word in words),
                    pixels=pixels,
                    candidates=ranking.candidates,
                    notes=ranking.notes,
                )
            )
        return tuple(references)

    def _rank(self, spoken: SpokenPhrase, middle_ns: int) -> tuple[dict[str, int] | None, Ranking]:
        if self._ranker is None:
            return None, Ranking(notes=("The session has no room.",))
        seen = self._ranker.look(spoken.speaker, middle_ns)
        ranking = self._ranker.rank(spoken, seen, self._mentions)
        notes = tuple(dict.fromkeys([*seen.notes, *ranking.notes]))
        return seen.pixels, ranking.model_copy(update={"notes": notes})

    def _mention(self, speaker: str, end_ns: int, label: ReferenceLabel) -> None:
        self._mentions.append(
            Mention(
                speaker=speaker,
                end_ns=end_ns,
                category=label.category,
                referents=label.referents,
                verified=label.state == "verified",
            )
        )

    def _topic_of(self, reading: FoundPhrases, references: Sequence[StoredReference]) -> Topic:
        """The model's topic, else the object that is referred to most, else the previous topic."""
        if reading.topic:
            return Topic(text=reading.topic, author_kind=reading.author_kind, author=reading.author)
        meant = Counter(
            self.labels.get(name, name) for each in references for name in each.referents
        )
        text = meant.most_common(1)[0][0] if meant else self._topic
        return Topic(text=text, author_kind="rule", author=RANKER)


def _digest(parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
