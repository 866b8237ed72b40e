"""The rows of a transcript and its references, from the JSON files of an earlier zip.

Those name no task. Tasks are made anew, in the states that their chunks show, and what was verified
becomes the one answer of its task.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from deixis.clocks import SECOND_NS
from deixis.fields import new_id
from deixis_server.annotation.planning import group
from deixis_server.capture import audio
from deixis_server.capture.layout import Layout
from deixis_server.capture.pieces import Piece
from deixis_server.imports.restoring.bundle import Bundle
from deixis_server.references.labels import Answer, Offer, Reference, Utterance
from deixis_server.references.nouns import Reading
from deixis_server.references.phrases import FINDER
from deixis_server.session.references import References, TimedUtterance
from deixis_server.session.transcript import Segment, Transcript
from deixis_server.storage.transfers import Row, Rows

_REFERENCES = "references.json"


class Heard(NamedTuple):
    """Audio without a break, and what to add to a frame for its place in the WAV file."""

    piece: Piece
    to_wav: int

    def frame(self, time_s: float) -> int:
        """Exact, since times were rounded to far less than a sample."""
        return self.piece.map.inverse().at(round(time_s * SECOND_NS))

    def holds(self, segment: Segment) -> tuple[bool, int]:
        """The higher, the better."""
        (first, end), middle = self.piece.spans[0], sum(segment.frames) // 2
        in_file = self.to_wav == segment.wav_samples[1] - segment.frames[1]
        return in_file, -max(first - middle, middle - end)


def wall_ns(at: datetime) -> int:
    return (at - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) * 1000


def talk_rows(
    bundle: Bundle, layout: Layout, heard: Mapping[str, Sequence[Heard]], revision: int
) -> Rows:
    transcript = Transcript.model_validate_json(bundle.read("transcript.json"))
    segments = sorted([*transcript.segments, *transcript.deleted], key=lambda each: each.frames)
    lie_in = {s.id: max(heard[s.stream_id], key=lambda h: h.holds(s)) for s in segments}
    rows: Rows = defaultdict(list)
    for stream in (each for each in layout.streams if each.id in heard):
        for stretch in heard[stream.id]:
            for channel, speaker in enumerate(stream.description.speakers):
                own = [s for s in segments if lie_in[s.id] is stretch and s.channel == channel]
                source = {"stream_id": stream.id, "run": stretch.piece.run, "channel": channel}
                first, end = stretch.piece.spans[0]
                if transcript.state != "done":
                    end = max([first, *(each.frames[1] for each in own)])
                if speaker and first < end:
                    ends = {"start_frame": first, "end_frame": end}
                    rows["heard_ranges"].append({"id": new_id()} | source | ends)
                _add_chunks(rows, own, stretch, source, audio.rate_hz(stream))
    job = {"revision": revision, "attempt": 0, "state": "done", "progress": 1.0, "detail": ""}
    if transcript.state == "done":
        rows["speech_jobs"].append(job)
    if _REFERENCES in bundle.files:
        # The worker's next pass plans tasks for what nobody has verified, and counts the figures.
        rows["reference_jobs"].append(job | {"outdated": True, "tally": None})
        for utterance in References.model_validate_json(bundle.read(_REFERENCES)).utterances:
            _add_utterance(rows, utterance, lie_in[utterance.id])
    return rows


def _add_chunks(
    rows: Rows, segments: list[Segment], stretch: Heard, source: Row, rate_hz: int
) -> None:
    task_ids: dict[str, str] = {}
    for state, (first, end), members in _tasks(segments, stretch.piece.spans[0], rate_hz):
        task = {"id": (task_id := new_id()), "start_frame": first, "end_frame": end, "detail": ""}
        task |= {"speaker": members[0].speaker, "start_ns": stretch.piece.map.at(first)}
        rows["tasks"].append(task | source | {"state": state})
        task_ids |= {each.id: task_id for each in members}
    for segment in segments:
        chunk = {"id": segment.id, "region_id": segment.id, "split_from": segment.split_from}
        rows["chunks"].append(chunk | source | {"task_id": task_ids.get(segment.id)})
        words = [
            [each.word, stretch.frame(each.start), stretch.frame(each.end), each.estimated]
            for each in segment.words
        ]
        recognisers = [each.author for each in segment.revisions if each.author_kind == "model"]
        is_aligned = segment.words_by not in (None, *recognisers)
        for number, version in enumerate(segment.revisions):
            rows["revisions"].append(
                version.model_dump(exclude={"start", "end", "created_at"})
                | {"chunk_id": segment.id, "number": number, "words": [], "flags": []}
                | {"start_frame": stretch.frame(version.start)}
                | {"end_frame": stretch.frame(version.end)}
                | {"created_wall_ns": wall_ns(version.created_at)}
            )
        ends = dict(zip(("start_frame", "end_frame"), segment.frames, strict=True))
        flags = [each for each in segment.flags if each != "not_transcribed"]
        own_words = [] if is_aligned else [word[:3] for word in words]
        rows["revisions"][-1] |= ends | {"flags": flags, "words": own_words}
        if is_aligned:
            alignment: Row = {"chunk_id": segment.id, "text": segment.text, "words": words}
            alignment |= {"model": segment.words_by, "problem": segment.alignment_problem}
            rows["alignments"].append(alignment | ends)


def _tasks(
    segments: list[Segment], bounds: tuple[int, int], rate_hz: int
) -> Iterator[tuple[str, tuple[int, int], list[Segment]]]:
    """No clip that is yet to be corrected reaches into a chunk that has been."""

    def state_of(segment: Segment) -> str | None:
        done = segment.task_state == "corrected" or segment.corrected
        return "corrected" if done else segment.task_state and "unsent"

    alike = [(state, list(same)) for state, same in groupby(segments, state_of)]
    for number, (state, own) in enumerate(alike):
        before = alike[number - 1][1][-1].frames[1] if number else bounds[0]
        after = alike[number + 1][1][0].frames[0] if number + 1 < len(alike) else bounds[1]
        within = min(before, own[0].frames[0]), max(after, own[-1].frames[1])
        for clip, members in group([s.frames for s in own], within, rate_hz) if state else ():
            yield state or "", clip, [own[member] for member in members]


def _add_utterance(rows: Rows, said: TimedUtterance, stretch: Heard) -> None:
    references = tuple(
        Reference(
            **dict(each)
            | {
                "id": each.id.removeprefix(f"{said.id}-"),
                "start": each.span[0],
                "end": each.span[1],
            }
            | {"referents": [referent.name for referent in each.referents]},
            start_frame=stretch.frame(each.start),
            end_frame=stretch.frame(each.end),
            pixels={r.name: r.pixels for r in each.referents if r.pixels}
            if all(r.pixels is not None for r in each.referents)
            else None,
        )
        for each in said.references
    )
    reading = Reading(phrases=(), author_kind="rule", author=FINDER, notes=said.notes)
    labelled = {"text": said.text, "topic": said.topic}
    utterance = Utterance(
        **labelled,
        basis="",
        speaker=said.speaker,
        reader="",
        reading=reading,
        references=references,
    )
    rows["utterances"].append({"chunk_id": said.id, "content": utterance.model_dump(mode="json")})
    if said.topic.author_kind != "annotator":
        return
    # The two answers of a dispute are not in the zip, so an annotator has to look again.
    labels = tuple(
        each.label().model_copy(update={"state": "review"} if each.state == "disputed" else {})
        for each in references
    )
    offer = Offer(
        **labelled,
        labels=labels,
        speaker=said.speaker,
        frames=(stretch.frame(said.start), stretch.frame(said.end)),
        start_ns=round(said.start * SECOND_NS),
        middle_ns=round((said.start + said.end) / 2 * SECOND_NS),
        times_ns=tuple(round(each.midpoint * SECOND_NS) for each in said.references),
        reasons=("verified before",) * len(labels),
        earlier=(),
        objects=(),
    )
    answer = Answer(**labelled, labels=labels, annotation="0", author=said.topic.author, offer=0)
    rows["reference_tasks"].append(
        {"id": new_id(), "chunk_id": said.id, "round": 0, "start_ns": offer.start_ns}
        | {"made_wall_ns": 0, "annotators": 1, "withdrawn": False, "outdated": False}
        | {"offers": [offer.model_dump(mode="json")], "chosen": None, "detail": ""}
        | {"annotations": [answer.model_dump(mode="json")], "state": "verified"}
    )
