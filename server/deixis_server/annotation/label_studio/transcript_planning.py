"""Groups one microphone's utterances into tasks that fit Label Studio's side panel.

Together, a microphone's clips hold all of its sound, so that annotators can add any speech that the
VAD or the removal of crosstalk has missed.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from deixis.clocks import SECOND_NS
from deixis.fields import new_id
from deixis_server.session.ranges import Range, outside
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Recording
from deixis_server.storage import tasks, transcripts
from deixis_server.storage.database import Transaction
from deixis_server.storage.tasks import Task
from deixis_server.storage.transcripts import AudioSource

# About four text boxes are visible at once.
_UTTERANCES_PER_TASK = 4
_LONGEST_TASK_S = 30
# Long enough to span a short turn of the other speaker, because every task costs a Submit and a
# wait.
_LONGEST_PAUSE_S = 8
# Audio before and after the speech, so that an annotator can widen a region.
_CONTEXT_S = 1
# In a longer clip, short regions become too narrow to drag.
_LONGEST_CLIP_S = 45
_SHORTEST_CLIP_S = 0.25


def group(utterances: Sequence[Range], bounds: Range, rate_hz: int) -> list[tuple[Range, range]]:
    """Each task's clip and its utterances' indices. Clips stay in `bounds` and never overlap."""
    firsts: list[int] = []
    for index, (start, end) in enumerate(utterances):
        if (
            not firsts
            or index - firsts[-1] == _UTTERANCES_PER_TASK
            or end - utterances[firsts[-1]][0] > _LONGEST_TASK_S * rate_hz
            or start - utterances[index - 1][1] > _LONGEST_PAUSE_S * rate_hz
        ):
            firsts.append(index)
    grouped = []
    for first, after in zip(firsts, [*firsts[1:], len(utterances)], strict=False):
        start, end = utterances[first][0], utterances[after - 1][1]
        lowest = (utterances[first - 1][1] + start) // 2 if first else bounds[0]
        highest = (end + utterances[after][0]) // 2 if after < len(utterances) else bounds[1]
        clip = max(lowest, start - _CONTEXT_S * rate_hz), min(highest, end + _CONTEXT_S * rate_hz)
        grouped.append((clip, range(first, after)))
    return grouped


def plan_tasks(tx: Transaction, recording: Recording) -> None:
    """Creates tasks for all utterances that have none, and for the sound between them."""
    transcripts.lock(tx, recording.session.id)
    waiting = [c for c in transcripts.of_session(tx, recording.session.id) if c.task_id is None]
    planned = set()
    for source, same_source in groupby(waiting, lambda utterance: utterance.source):
        own = list(same_source)
        stream = recording.stream(source.stream_id)
        for bounds in transcripts.heard(tx, source):
            utterances = [
                utterance
                for utterance in own
                if bounds[0] <= utterance.current.start_frame < bounds[1]
            ]
            ranges = [
                (utterance.current.start_frame, utterance.current.end_frame)
                for utterance in utterances
            ]
            for (start, end), members in group(ranges, bounds, audio.rate_hz(stream)):
                task = Task(
                    id=new_id(),
                    source=source,
                    start_frame=start,
                    end_frame=end,
                    speaker=utterances[members[0]].current.speaker,
                    start_ns=stream.segment_near(source.run, start).map.at(start),
                )
                tasks.add(tx, task)
                transcripts.assign_task(tx, [utterances[index].id for index in members], task.id)
                planned.add(task.id)
    cover_pauses(tx, recording, planned)


def cover_pauses(tx: Transaction, recording: Recording, new_task_ids: Collection[str]) -> None:
    """Adds sound that no clip holds to a neighbouring new task, or else creates tasks for it."""
    session = recording.session
    every, utterances = tasks.of_session(tx, session.id), transcripts.of_session(tx, session.id)
    for source, speaker in _microphones(recording):
        stream, said = (
            recording.stream(source.stream_id),
            [c for c in utterances if c.source == source],
        )
        if any(utterance.task_id is None for utterance in said):
            continue  # This microphone is still being transcribed.
        rate_hz, own = audio.rate_hz(stream), [task for task in every if task.source == source]
        new = [task for task in own if task.id in new_task_ids and task.state == "unsent"]
        # An imported transcript that was corrected elsewhere has had all of its sound checked.
        checked = [
            r.start_frame for c in said for r in c.revisions if r.is_imported and r.is_corrected
        ]
        heard = transcripts.heard(tx, source)
        taken = [(task.start_frame, task.end_frame) for task in own]
        taken += [each for each in heard if any(each[0] <= frame < each[1] for frame in checked)]
        for start, end in outside(heard, taken):
            if _lengthen(tx, new, start, end, rate_hz):
                continue
            if session.state == "recording" or end - start < _SHORTEST_CLIP_S * rate_hz:
                continue  # While the session records, the pause may still grow.
            count = -((start - end) // (_LONGEST_CLIP_S * rate_hz))
            edges = (start + (end - start) * number // count for number in range(count + 1))
            for first, last in pairwise(edges):
                start_ns = stream.segment_near(source.run, first).map.at(first)
                tasks.add(tx, Task(new_id(), source, first, last, speaker, start_ns))


def _lengthen(tx: Transaction, new: list[Task], start: int, end: int, rate_hz: int) -> bool:
    """Adds a pause to an adjoining task, preferably at its end, so that the speech comes first."""
    for index, task in enumerate(new):
        first, last = min(start, task.start_frame), max(end, task.end_frame)
        adjoins = start == task.end_frame or end == task.start_frame
        if adjoins and last - first <= _LONGEST_CLIP_S * rate_hz:
            start_ns = task.start_ns - (task.start_frame - first) * SECOND_NS // rate_hz
            new[index] = replace(task, start_frame=first, end_frame=last, start_ns=start_ns)
            tasks.update(tx, [task.id], start_frame=first, end_frame=last, start_ns=start_ns)
            return True
    return False


def _microphones(recording: Recording) -> Iterator[tuple[AudioSource, str]]:
    for stream in audio.audio_streams(recording):
        for run in (
            () if audio.is_silence(stream) else {segment.run for segment in stream.clock_segments}
        ):
            for channel, speaker in enumerate(stream.description.speakers):
                if speaker:
                    yield AudioSource(recording.session.id, stream.id, run, channel), speaker
