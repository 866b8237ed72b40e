"""Stores a transcript file's utterances, all or none. Replaced text stays as earlier revisions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError
from deixis.fields import new_id
from deixis_server.datasets.imports import transcript_size
from deixis_server.datasets.imports.transcripts.audio_frames import Anchored, Anchoring
from deixis_server.datasets.imports.transcripts.tasks import (
    REPLACED,
    call_back,
    holds,
    is_in_use,
    plan_again,
)
from deixis_server.formats.transcripts.models import Options, ParsedTranscript
from deixis_server.session.ranges import outside
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Recording
from deixis_server.session.samples.utterance_times import utterance_clock
from deixis_server.storage import alignments, reference_jobs, tasks, transcripts
from deixis_server.storage.database import Transaction
from deixis_server.storage.transcripts import AudioSource, Revision, StoredUtterance

_NOTES = {
    "outside": "Utterances outside the session, left out: {}.",
    "unchanged": "Utterances that were imported before, left as they are: {}.",
    "replaced": "Utterances replaced, whose text stays in their revisions: {}.",
    "replaced_corrected": "Of those, corrected by an annotator: {}.",
    "kept_corrected": "Utterances that an annotator corrected or deleted, left as they are: {}.",
    "held_back": "The file's utterances that overlap those, left out: {}. If the file is itself "
    "corrected, --corrected takes them too.",
    "in_use": "Tasks in which an annotator has a draft, or whose corrections are disputed, left "
    "as they are: {}. The file's utterances there are left out. Finish those tasks, and "
    "import again.",
}


def store_transcript(
    recording: Recording,
    read: ParsedTranscript,
    options: Options,
    offset_ns: int = 0,
    stream_id: str | None = None,
) -> dict[str, Any]:
    """The file's time zero lies at `offset_ns`. `stream_id` restricts it to one audio stream."""
    session = recording.session
    if session.state != "complete":
        raise ConflictError(f"{session.name} is still {session.state}. Import when it is complete.")
    anchoring = Anchoring(recording, read, options, offset_ns, stream_id)
    new = list(filter(None, map(anchoring.anchored, read.utterances)))
    if not new:
        first_s = offset_ns / SECOND_NS + read.utterances[0].start_s
        raise BadInputError(
            f"The transcript's speech begins at {first_s:g} "
            f"s, and none lies within the session's {recording.timeline.duration_ns / SECOND_NS:g} "
            "s. Check the session and the offset."
        )
    counts = Counter(dict.fromkeys(["chunks", "words", *_NOTES], 0))
    counts["outside"] = len(read.utterances) - len(new)

    def present(tx: Transaction) -> list[StoredUtterance]:
        return _covered(recording, anchoring, transcripts.of_session(tx, session.id))

    with recording.database.read() as tx:
        different, in_the_way = _differences(new, present(tx))
        if added := [each.revision.text for each in different]:
            stored, replaced = transcripts.of_session(tx, session.id), {c.id for c in in_the_way}
            kept = [c.current for c in stored if c.id not in replaced]
            transcript_size.check([*added, *(each.text for each in kept if not each.deleted)])
            transcript_size.check_history([*added, *(r.text for c in stored for r in c.revisions)])
        sent = [task for task in tasks.of_session(tx, session.id) if task.remote_id]
    if options.replace if in_the_way else any(holds(t, *c[:2]) for t in sent for c in different):
        call_back(recording)
    with recording.database.write() as tx:
        transcripts.lock(tx, session.id)
        within, (new, old) = len(new), _differences(new, present(tx))
        counts["unchanged"] = within - len(new)
        if old and not options.replace:
            raise ConflictError(
                f"{session.name}, take {session.take}, already has a transcript there ({len(old)} "
                f"utterances, {sum(map(_is_corrected, old))} corrected). Add --replace to "
                "supersede it; its text stays in the revisions."
            )
        new, old = _sparing_tasks_in_use(tx, session.id, new, old, counts)
        if options.corrected:
            old = [utterance for utterance in old if not utterance.current.deleted]
        else:
            new, old = _sparing_corrections(recording, new, old, counts)
        _mark_heard(tx, recording, anchoring)
        if changed := _write(tx, read, new, old):
            plan_again(tx, recording, changed)
            reference_jobs.mark(tx, session.id)
    counts["chunks"], counts["replaced"] = len(new), len(old)
    counts["words"] = sum(len(each.revision.text.split()) for each in new)
    counts["replaced_corrected"] = sum(map(_is_corrected, old))
    notes = [f"{a} is {b} in this session." for a, b in anchoring.speakers.items() if a != b]
    notes += [note.format(counts[name]) for name, note in _NOTES.items() if counts[name]]
    return {
        "format": read.format,
        "speakers": list(dict.fromkeys(anchoring.speakers.values())),
        "corrected": options.corrected,
        **counts,
        "notes": [*read.notes, *notes],
    }


def _is_corrected(utterance: StoredUtterance) -> bool:
    """Whether an annotator has corrected or deleted the utterance."""
    latest = next(each for each in reversed(utterance.revisions) if each.author != REPLACED)
    return latest.author_kind == "annotator"


def _extent_ns(recording: Recording, utterance: StoredUtterance) -> tuple[int, int]:
    at_ns = utterance_clock(recording, utterance)
    return at_ns(utterance.current.start_frame), at_ns(utterance.current.end_frame)


def _covered(
    recording: Recording, anchoring: Anchoring, utterances: Iterable[StoredUtterance]
) -> list[StoredUtterance]:
    """The stored utterances whose midpoints lie in the file's time span, on its microphones."""
    places = {(each.stream_id, each.channel) for each in anchoring.microphones}
    return [
        utterance
        for utterance in utterances
        if (utterance.source.stream_id, utterance.source.channel) in places
        and anchoring.start_ns <= sum(_extent_ns(recording, utterance)) // 2 < anchoring.end_ns
    ]


def _differences(
    new: list[Anchored], old: list[StoredUtterance]
) -> tuple[list[Anchored], list[StoredUtterance]]:
    """Drops from both lists what an earlier import of the file stored, even if corrected since."""
    earlier = {(utterance.source, utterance.recognised) for utterance in old}
    same = {each[:2] for each in new} & earlier
    different = [each for each in new if each[:2] not in same]
    standing = [
        utterance for utterance in old if not utterance.current.deleted or _is_corrected(utterance)
    ]
    rest = [
        utterance for utterance in standing if (utterance.source, utterance.recognised) not in same
    ]
    if not different:
        return [], [utterance for utterance in rest if utterance.current.is_imported]
    return different, rest


def _sparing_tasks_in_use(
    tx: Transaction,
    session_id: str,
    new: list[Anchored],
    old: list[StoredUtterance],
    counts: Counter[str],
) -> tuple[list[Anchored], list[StoredUtterance]]:
    """Leaves tasks with a draft or dispute alone, by dropping their utterances from both lists."""
    for task in filter(is_in_use, tasks.of_session(tx, session_id)):
        own = [utterance for utterance in old if utterance.task_id == task.id]
        held_back = [
            each
            for each in new
            if holds(task, *each[:2]) or any(_lies_in(utterance, each) for utterance in own)
        ]
        counts["in_use"] += bool(own or held_back)
        new = [each for each in new if each not in held_back]
        old = [c for c in old if c not in own and not any(_lies_in(c, e) for e in held_back)]
    return new, old


def _lies_in(utterance: StoredUtterance, new: Anchored) -> bool:
    middle = (utterance.current.start_frame + utterance.current.end_frame) // 2
    within = new.revision.start_frame <= middle < new.revision.end_frame
    return within and utterance.source == new.source


class _Place(NamedTuple):
    start_ns: int
    end_ns: int
    source: AudioSource
    speaker: str

    def lies_mostly_in(self, others: Iterable["_Place"]) -> bool:
        shared_ns = sum(
            max(0, min(self.end_ns, other.end_ns) - max(self.start_ns, other.start_ns))
            for other in others
            if other.source == self.source or other.speaker == self.speaker
        )
        return 2 * shared_ns > self.end_ns - self.start_ns


def _sparing_corrections(
    recording: Recording, new: list[Anchored], old: list[StoredUtterance], counts: Counter[str]
) -> tuple[list[Anchored], list[StoredUtterance]]:
    """Keeps corrected utterances, so that no speech is stored twice and none goes missing."""

    def place_of(utterance: StoredUtterance) -> _Place:
        return _Place(
            *_extent_ns(recording, utterance), utterance.source, utterance.current.speaker
        )

    kept = [place_of(utterance) for utterance in old if _is_corrected(utterance)]
    taken, held_back = [], []
    for each in new:
        place = place_of(StoredUtterance("", each.source, "", (each.revision,)))
        near = [k for k in kept if k.start_ns < place.end_ns and place.start_ns < k.end_ns]
        if place.lies_mostly_in(near) or any(other.lies_mostly_in([place]) for other in near):
            held_back.append(place)
        else:
            taken.append(each)
    counts["kept_corrected"], counts["held_back"] = len(kept), len(held_back)
    return taken, [
        c for c in old if not (_is_corrected(c) or place_of(c).lies_mostly_in(held_back))
    ]


def _mark_heard(tx: Transaction, recording: Recording, anchoring: Anchoring) -> None:
    """Marks the file's time span as searched for speech.

    The marked ranges never overlap. They span gaps, so that audio which arrives late is not
    transcribed as well.
    """
    start_ns = max(anchoring.start_ns, 0)
    end_ns = min(anchoring.end_ns, recording.timeline.duration_ns)
    for _, stream_id, channel in anchoring.microphones:
        stream = recording.stream(stream_id)
        within = (
            (0, recording.timeline.duration_ns) if audio.is_silence(stream) else (start_ns, end_ns)
        )
        for segment in stream.clock_segments:
            if spans := segment.spans_within(*within):
                source = AudioSource(recording.session.id, stream_id, segment.run, channel)
                extent = spans[0][0], spans[-1][1]
                for first, end in outside([extent], transcripts.heard(tx, source)):
                    transcripts.mark_heard(tx, source, first, end)


def _write(
    tx: Transaction, read: ParsedTranscript, new: Sequence[Anchored], old: Sequence[StoredUtterance]
) -> set[str]:
    """An utterance that replaces an old one is its next revision, and keeps its references."""
    changed = {utterance.id for utterance in old}
    left = defaultdict(list)
    for utterance in old:
        left[utterance.source].append(utterance)
    for source, revision, alignment in new:
        if before := next((c for c in left[source] if _coincide(c.current, revision)), None):
            left[source].remove(before)
            utterance_id = before.id
            transcripts.revise(tx, before, revision)
        else:
            utterance_id = new_id()
            transcripts.add_utterance(
                tx, StoredUtterance(utterance_id, source, utterance_id, (revision,))
            )
        if alignment:
            alignments.save(tx, utterance_id, alignment)
        changed.add(utterance_id)
    for utterance in (each for own in left.values() for each in own):
        gone = replace(utterance.current, deleted=True, author_kind="import", author=read.author)
        transcripts.revise(tx, utterance, gone)
    return changed


def _coincide(old: Revision, new: Revision) -> bool:
    shared = min(old.end_frame, new.end_frame) - max(old.start_frame, new.start_frame)
    return 2 * shared > max(each.end_frame - each.start_frame for each in (old, new))
