"""Groups one microphone's chunks into tasks that fit Label Studio's side panel."""

from collections.abc import Sequence
from itertools import groupby

from deixis.fields import new_id
from deixis_server.capture import audio
from deixis_server.capture.recordings import Recording
from deixis_server.storage import tasks, transcripts
from deixis_server.storage.database import Transaction
from deixis_server.storage.tasks import Task

Range = tuple[int, int]

# About four text boxes are visible at once.
_CHUNKS_PER_TASK = 4
_LONGEST_TASK_S = 30
# Spans a short turn of the other speaker: every task costs its annotator a Submit and a wait.
_LONGEST_PAUSE_S = 8
# Room to pull a region's edge out, or to add what the VAD missed.
_CONTEXT_S = 1


def group(chunks: Sequence[Range], bounds: Range, rate_hz: int) -> list[tuple[Range, range]]:
    """Each task's clip and the indices of its chunks. Clips stay in `bounds` and never overlap."""
    firsts: list[int] = []
    for index, (start, end) in enumerate(chunks):
        if (
            not firsts
            or index - firsts[-1] == _CHUNKS_PER_TASK
            or end - chunks[firsts[-1]][0] > _LONGEST_TASK_S * rate_hz
            or start - chunks[index - 1][1] > _LONGEST_PAUSE_S * rate_hz
        ):
            firsts.append(index)
    grouped = []
    for first, after in zip(firsts, [*firsts[1:], len(chunks)], strict=False):
        start, end = chunks[first][0], chunks[after - 1][1]
        lowest = (chunks[first - 1][1] + start) // 2 if first else bounds[0]
        highest = (end + chunks[after][0]) // 2 if after < len(chunks) else bounds[1]
        clip = max(lowest, start - _CONTEXT_S * rate_hz), min(highest, end + _CONTEXT_S * rate_hz)
        grouped.append((clip, range(first, after)))
    return grouped


def plan_tasks(tx: Transaction, recording: Recording) -> None:
    """Give every chunk that has no task one."""
    transcripts.lock(tx, recording.session.id)
    waiting = [c for c in transcripts.of_session(tx, recording.session.id) if c.task_id is None]
    for source, same_source in groupby(waiting, lambda chunk: chunk.source):
        own = list(same_source)
        stream = recording.stream(source.stream_id)
        for bounds in transcripts.heard(tx, source):
            chunks = [chunk for chunk in own if bounds[0] <= chunk.current.start_frame < bounds[1]]
            ranges = [(chunk.current.start_frame, chunk.current.end_frame) for chunk in chunks]
            for (start, end), members in group(ranges, bounds, audio.rate_hz(stream)):
                task = Task(
                    id=new_id(),
                    source=source,
                    start_frame=start,
                    end_frame=end,
                    speaker=chunks[members[0]].current.speaker,
                    start_ns=stream.piece_near(source.run, start).map.at(start),
                )
                tasks.add(tx, task)
                transcripts.assign_task(tx, [chunks[index].id for index in members], task.id)
