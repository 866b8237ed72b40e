"""A session's utterances and references as a release holds them: chosen, masked and renamed."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from deixis.clocks import SECOND_NS
from deixis.models import LabelledUtterance, TimedReference, TimedWord, Utterance
from deixis_server.datasets.releases import records
from deixis_server.datasets.releases.anonymous_names import AnonymousNames
from deixis_server.datasets.releases.masking import MASK
from deixis_server.datasets.releases.snapshots import LabelSnapshot

CONTEXT_TURNS, CONTEXT_S = 5, 20
REF_TYPES = {"full": "exact", "partitive": "part", "pronominal": "pronominal"}

_TOKEN = re.compile(r"\S+")


class ChosenReference(NamedTuple):
    """`fields` are the fields of its annotation that need no view."""

    speaker: str
    microphone_id: str
    reference: TimedReference
    fields: dict[str, Any]


class ChosenSpeech:
    """`left_out` counts what was omitted, by a cause that the release shows to its readers."""

    def __init__(
        self,
        snapshot: LabelSnapshot,
        recording: records.ReleaseRecording,
        names: AnonymousNames,
        unverified: bool,
    ) -> None:
        self._snapshot, self._recording = snapshot, recording
        self._names, self._unverified = names, unverified
        self.utterances: list[records.ReleaseUtterance] = []
        self.mentions: list[ChosenReference] = []
        self.left_out = Counter[str]()
        for number, (segment, labelled) in enumerate(snapshot.said, start=1):
            if segment.speaker not in snapshot.consenting:
                self.left_out["utterances of unknown speakers"] += 1
                self.left_out["references of unknown speakers"] += len(labelled.references)
            elif segment.corrected or unverified:
                self._add(f"{number:04d}", segment, labelled)
            else:
                self.left_out["utterances not corrected"] += 1
                self.left_out["references not verified"] += len(labelled.references)

    def _add(self, segment_id: str, segment: Utterance, labelled: LabelledUtterance) -> None:
        hidden = self._snapshot.masking.hidden[segment.id]
        self.left_out["words masked as personal"] += sum(hidden)
        utterance = self._utterance(segment_id, segment, labelled, hidden)
        before, after = (list(_TOKEN.finditer(each.text)) for each in (segment, utterance))
        context = _context(self.utterances, utterance)
        self.utterances.append(utterance)
        for number, each in enumerate(labelled.references, start=1):
            first, end = each.span
            rows = [row for row, at in enumerate(before) if first < at.end() and at.start() < end]
            if any(hidden[row] for row in rows) or self._is_personal(each):
                self.left_out["references in a personal range"] += 1
            elif each.state != "verified" and not self._unverified:
                cause = {"proposed": "not verified", "review": "to be reviewed"}
                self.left_out[f"references {cause.get(each.state, each.state)}"] += 1
            else:
                # A mask replaces one token, but has another length, so the characters' offsets
                # move.
                moved = after[rows[0]].start() - before[rows[0]].start()
                fields = self._fields(utterance, each) | {
                    "id": f"{utterance.recording_id}_{segment_id}_{number:03d}",
                    "tokens": (rows[0], rows[-1] + 1),
                    "characters": (first + moved, end + moved),
                    "context": context,
                }
                self.mentions.append(
                    ChosenReference(self._role(segment), segment.stream_id, each, fields)
                )

    def _role(self, segment: Utterance) -> str:
        """An imported transcript may call a participant by their pseudonym."""
        roles = {each.pseudonym: each.role for each in self._snapshot.session.participants}
        speaker = segment.speaker
        return speaker if speaker in roles.values() else roles.get(speaker, speaker)

    def _is_personal(self, reference: TimedReference) -> bool:
        ends_ns = (round(each * SECOND_NS) for each in (reference.start, reference.end))
        return self._snapshot.masking.touches(*ends_ns)

    def _utterance(
        self,
        segment_id: str,
        segment: Utterance,
        labelled: LabelledUtterance,
        hidden: Sequence[bool],
    ) -> records.ReleaseUtterance:
        names, topic, hiding = self._names, labelled.topic, iter(hidden)
        text = _TOKEN.sub(lambda token: MASK if next(hiding) else token[0], segment.text)
        has_topic = bool(topic.text) and (topic.author_kind == "annotator" or self._unverified)
        self.left_out["topics not verified"] += bool(topic.text) and not has_topic
        # The topic of a wholly personal utterance is personal too, however it is worded.
        about = MASK if all(hidden) else self._snapshot.masking.scrub(topic.text)
        people = {each.role: each.participant for each in self._recording.participants}
        speaker = self._role(segment)
        return records.ReleaseUtterance(
            recording_id=self._recording.recording_id,
            segment_id=segment_id,
            split=self._recording.split,
            speaker=names.who(speaker),
            participant=people.get(speaker),
            start=segment.start,
            end=segment.end,
            text=text,
            topic=about if has_topic else "",
            words=_words(text, segment.words),
            text_by=names.author(segment.author_kind, segment.author),
            words_by=names.author("model", segment.words_by) if segment.words_by else None,
            topic_by=names.author(topic.author_kind, topic.author) if has_topic else None,
        )

    def _fields(
        self, utterance: records.ReleaseUtterance, reference: TimedReference
    ) -> dict[str, Any]:
        shared = {"recording_id", "segment_id", "split", "speaker", "participant", "topic"}
        meant = [each.name for each in reference.referents]
        return utterance.model_dump(include=shared | {"text_by", "topic_by"}) | {
            "plurality": "multiple" if reference.multiple or len(meant) > 1 else "single",
            "ref_type": REF_TYPES[reference.category],
            "phrase": reference.phrase,
            "utterance": utterance.text,
            "object_id": ",".join(meant),
            "object_name": ",".join(self._snapshot.labels.get(name, name) for name in meant),
            "timing": {"phrase_start": utterance.start, "phrase_end": utterance.end},
            "phrase_time": reference.model_dump(
                include=set(records.ReleasePhraseTime.model_fields)
            ),
            "state": reference.state,
            "labelled_by": self._names.author(reference.author_kind, reference.author),
        }


def _words(text: str, timed: Sequence[TimedWord]) -> list[records.ReleaseWord]:
    return [
        records.ReleaseWord(word=token, start=each.start, end=each.end, estimated=each.estimated)
        for token, each in zip(text.split(), timed, strict=True)
    ]


def _context(
    earlier: Sequence[records.ReleaseUtterance], now: records.ReleaseUtterance
) -> records.ReleaseContext:
    since = now.start - CONTEXT_S
    words = (word for each in earlier if each.end > since for word in each.words)
    turn = set(records.ReleaseTurn.model_fields)
    return records.ReleaseContext(
        previous=[each.model_dump(include=turn) for each in earlier[-CONTEXT_TURNS:]],
        recent_words=" ".join(each.word for each in words if since <= each.start < now.start),
    )
