"""A session as tiers, for ELAN and Praat. Times are whole ticks from the session's start.

Neither program allows overlap within a tier, so an overlapping entry goes onto a further tier, such
as "main - chunks (2)".
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple

from deixis.clocks import SECOND_NS
from deixis.errors import ConflictError
from deixis.models import TimedReference, Utterance
from deixis_server.jobs.work import Progress
from deixis_server.session.model import Session
from deixis_server.session.samples import audio

TierKind = Literal["chunks", "words", "estimates", "references", "targets", "markers", "gaps"]

# Each of these attributes of a reference gets a tier of its own.
_OF_A_REFERENCE = ("referents", "categories", "reference states")
# XML 1.0 cannot hold these, even escaped.
_UNWRITABLE = re.compile("[\0-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


class TierEntry(NamedTuple):
    start: int
    end: int
    text: str
    attributes: tuple[str, ...] = ()
    children: tuple[tuple[TierKind, "TierEntry"], ...] = ()


@dataclass(frozen=True)
class Tier:
    """Entries are in order, last a tick or more, and lie within those of the `parent`."""

    name: str
    kind: TierKind
    entries: Sequence[TierEntry]
    speaker: str = ""
    parent: str | None = None
    attributes: tuple[str, ...] = ()


class Tiers:
    def __init__(self, session: Session, tick_ns: int, marker_ticks: int) -> None:
        self._session, self._recording = session, session.recording
        self._tick_ns, self._marker_ticks = tick_ns, marker_ticks
        self.end = max(1, -(-session.timeline.duration_ns // tick_ns))

    def gather(self, progress: Progress) -> list[Tier]:
        tiers = [*self._speech(), *self._targets(progress), *self._markers(), *self._gaps()]
        if not any(tier.entries for tier in tiers) and not audio.audio_streams(self._recording):
            raise ConflictError(
                f"{self._recording.session.name} has no audio, targets, markers or gaps to put on "
                "tiers. Choose another format."
            )
        return tiers

    def _speech(self) -> Iterator[Tier]:
        current = [each for each in self._session.references.utterances if not each.outdated]
        referring = {each.id: each.references for each in current}
        utterances: dict[str, list[TierEntry]] = {
            name: [] for name in audio.speakers(self._recording)
        }
        for segment in self._session.transcript.segments:
            utterance = self._utterance(segment, referring.get(segment.id, []))
            utterances.setdefault(segment.speaker, []).append(utterance)
        for speaker, own in utterances.items():
            yield from _speakers_tiers(speaker, own)

    def _utterance(self, segment: Utterance, found: Sequence[TimedReference]) -> TierEntry:
        least = max(1, len(segment.words))
        start, end = _within(*self._ticks(segment.start, segment.end), 0, self.end, least)
        children: list[tuple[TierKind, TierEntry]] = []
        free = start
        for following, word in zip(count(len(segment.words) - 1, -1), segment.words):
            first, free = _within(*self._ticks(word.start, word.end), free, end - following)
            entry = TierEntry(first, free, plain(word.word))
            children.append(("words", entry))
            if word.estimated:
                children.append(("estimates", entry))
        for each in found:
            attributes = (
                plain("; ".join(referent.name for referent in each.referents)),
                each.category,
                plain(f"{each.state} ({each.author_kind}: {each.author})"),
            )
            span = _within(*self._ticks(each.start, each.end), start, end)
            children.append(("references", TierEntry(*span, plain(each.phrase), attributes)))
        text = plain(segment.text) or f"[{segment.kind}]"
        return TierEntry(start, end, text, children=tuple(children))

    def _targets(self, progress: Progress) -> Iterator[Tier]:
        if not self._session.scene.has_room:
            return
        for stream in self._session.targets(progress=lambda _, what="": progress(0, what)).streams:
            how = "gaze" if stream.by == "gaze" else f"pointing, {stream.side} {stream.by}"
            entries = [self._entry(*each) for each in stream.labelled()]
            yield from _tiers(f"{stream.wearer} - {how}", "targets", entries, stream.wearer)

    def _markers(self) -> Iterator[Tier]:
        length_ns = self._marker_ticks * self._tick_ns
        entries = [
            self._entry(each.time_ns, each.time_ns + length_ns, each.label.strip() or "marker")
            for each in self._recording.timeline.markers
        ]
        return _tiers("markers", "markers", entries)

    def _gaps(self) -> Iterator[Tier]:
        entries = defaultdict(list)
        if due := " ".join(self._session.unfinished):
            entries["gaps - labels"].append(TierEntry(0, self.end, f"unfinished: {due}"))
        for each in self._session.quality:
            wearer = self._session.wearers.get(each.stream_id)
            name = f"gaps - {plain(wearer.stream if wearer else each.stream)}"
            name += f", {each.kind.replace('_', ' ')}" * (each.kind != "missing")
            text = ": ".join(filter(None, (each.cause, each.detail)))
            entries[name].append(self._entry(each.start_ns, each.end_ns, text))
        for name, own in sorted(entries.items()):
            yield from _tiers(name, "gaps", own)

    def _entry(self, start_ns: int, end_ns: int, text: str) -> TierEntry:
        start, end = (round(ns / self._tick_ns) for ns in (start_ns, end_ns))
        return TierEntry(*_within(start, end, 0, self.end), plain(text))

    def _ticks(self, start_s: float, end_s: float) -> tuple[int, int]:
        return round(start_s * SECOND_NS / self._tick_ns), round(end_s * SECOND_NS / self._tick_ns)


def _speakers_tiers(speaker: str, utterances: Sequence[TierEntry]) -> Iterator[Tier]:
    numbers = count()
    for number, parent in enumerate(_tiers(f"{speaker} - chunks", "chunks", utterances, speaker)):
        children = defaultdict(list)
        for utterance in parent.entries:
            for kind, entry in utterance.children:
                children[kind].append(entry)
        yield parent
        for kind in ("words", "estimates"):
            if children[kind] or (kind == "words" and not number):
                name = _numbered(f"{speaker} - {kind}", number)
                yield Tier(name, kind, children[kind], speaker, parent.name)
        for lane in _lanes(children["references"]) or [[]] * (not number):
            nth = next(numbers)
            name, *attributes = (
                _numbered(f"{speaker} - {each}", nth) for each in ("references", *_OF_A_REFERENCE)
            )
            yield Tier(name, "references", lane, speaker, parent.name, tuple(attributes))


def _tiers(
    name: str, kind: TierKind, entries: Iterable[TierEntry], speaker: str = ""
) -> Iterator[Tier]:
    for number, lane in enumerate(_lanes(entries) or [[]]):
        yield Tier(_numbered(name, number), kind, lane, speaker)


def _lanes(entries: Iterable[TierEntry]) -> list[list[TierEntry]]:
    """Spreads entries over lanes without overlap.

    Of two that begin together, the longer comes first.
    """
    lanes: list[list[TierEntry]] = []
    for entry in sorted(entries, key=lambda each: (each.start, -each.end)):
        lane = next((each for each in lanes if each[-1].end <= entry.start), None)
        if lane is None:
            lanes.append(lane := [])
        lane.append(entry)
    return lanes


def _numbered(name: str, number: int) -> str:
    return f"{name} ({number + 1})" if number else name


def _within(start: int, end: int, low: int, high: int, least: int = 1) -> tuple[int, int]:
    start = max(low, min(start, high - least))
    return start, max(start + least, min(end, high))


def plain(text: str) -> str:
    return " ".join(_UNWRITABLE.sub(" ", text).split())
