"""Plans tasks for imported utterances. A task that needs no annotator is closed and never sent."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from deixis.errors import UnavailableError
from deixis.fields import new_id
from deixis.models import TaskState
from deixis_server.annotation.label_studio.transcript_planning import cover_pauses, group
from deixis_server.session.ranges import Range
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Recording
from deixis_server.storage import services, task_removals, tasks, transcripts
from deixis_server.storage.database import Transaction
from deixis_server.storage.tasks import Task
from deixis_server.storage.transcripts import AudioSource, Revision, StoredUtterance

# The author of a revision that repeats an annotator's deletion after its task was replaced.
REPLACED = "task replaced"

_POLL_S = 0.2
_DETAILS: dict[TaskState, str] = {
    "unsent": "",
    "corrected": "",
    "skipped": "It was imported without audio, so there is nothing to check it against.",
}


def call_back(recording: Recording) -> None:
    """Waits for a worker to fetch all answers, and to note which tasks have a draft.

    An answer could no longer be stored once the import has replaced its task.
    """
    session = recording.session

    def require_worker(tx: Transaction) -> None:
        if not _is_connected(tx):
            raise UnavailableError(
                f"{session.name}, take {session.take}, has tasks in Label Studio, which may hold "
                "corrections that the hub has not fetched. Start Label Studio and `deixis worker`, "
                "and import again."
            )

    with recording.database.write() as tx:
        if not task_removals.order(tx, session.id):
            return
        require_worker(tx)
    while True:
        time.sleep(_POLL_S)
        with recording.database.read() as tx:
            if session.id not in task_removals.pending(tx):
                return
            require_worker(tx)


def _is_connected(tx: Transaction) -> bool:
    service = services.current(tx).get(services.LABEL_STUDIO)
    return service is not None and service.state == "ready"


def is_in_use(task: Task) -> bool:
    """Whether replacing the task would lose a draft or an unsettled dispute."""
    return bool(task.has_draft and task.remote_id) or task.state == "disputed"


def plan_again(tx: Transaction, recording: Recording, changed: Collection[str]) -> None:
    """Replaces the tasks that an import has made outdated.

    A task that showed a changed utterance is replaced, because its answer would bring the old text
    back. So is an unanswered task whose clip holds a new utterance, which its annotator would add
    again.
    """
    utterances = transcripts.of_session(tx, recording.session.id)
    different = [utterance for utterance in utterances if utterance.id in changed]
    stale = {utterance.task_id for utterance in different if utterance.task_id}
    stale |= {
        task.id
        for task in tasks.of_session(tx, recording.session.id)
        if not (task.is_answered or is_in_use(task))
        and any(holds(task, utterance.source, utterance.current) for utterance in different)
    }
    moving = [
        utterance
        for utterance in utterances
        if utterance.id in changed or utterance.task_id in stale
    ]
    new_ids: list[str] = []
    for source, same_source in groupby(moving, lambda utterance: utterance.source):
        own = list(same_source)
        present = [utterance for utterance in own if not utterance.current.deleted]
        planned = list(_plan(tx, recording, source, present or own[:1], bool(present)))
        new_ids += [task.id for task in planned]
        for utterance in (each for each in own if each.current.deleted):
            _keep_near(tx, utterance, planned)
    if stale and _is_connected(tx):
        task_removals.add(tx, recording.session.id)
    tasks.remove(tx, stale)
    cover_pauses(tx, recording, new_ids)


def holds(task: Task, source: AudioSource, said: Revision) -> bool:
    middle = (said.start_frame + said.end_frame) // 2
    return source == task.source and task.start_frame <= middle < task.end_frame


def _plan(
    tx: Transaction,
    recording: Recording,
    source: AudioSource,
    utterances: Sequence[StoredUtterance],
    shown: bool,
) -> Iterator[Task]:
    stream = recording.stream(source.stream_id)
    stretches = [each for each in audio.stretches(recording, stream) if each.run == source.run]
    bounds = stretches[0].first_frame, stretches[-1].end_frame

    def state_of(utterance: StoredUtterance) -> TaskState:
        if utterance.current.author_kind == "annotator" or not shown:
            return "corrected"
        return "skipped" if audio.is_silence(stream) else "unsent"

    for state, alike in groupby(utterances, state_of):
        own = list(alike)
        ranges = [(utterance.current.start_frame, utterance.current.end_frame) for utterance in own]
        for clip, members in group(ranges, bounds, audio.rate_hz(stream)):
            start, end = _hull([clip, *(ranges[index] for index in members)])
            task = Task(
                id=new_id(),
                source=source,
                start_frame=start,
                end_frame=end,
                speaker=stream.description.speakers[source.channel] or own[0].current.speaker,
                start_ns=stream.segment_near(source.run, start).map.at(start),
                state=state,
                detail=_DETAILS[state],
            )
            tasks.add(tx, task)
            transcripts.assign_task(tx, [own[index].id for index in members], task.id)
            yield task


def _hull(ranges: Sequence[Range]) -> Range:
    """A file's utterances may overlap, and a task's clip must hold each of its utterances whole."""
    return min(start for start, _ in ranges), max(end for _, end in ranges)


def _keep_near(tx: Transaction, deleted: StoredUtterance, planned: Sequence[Task]) -> None:
    """Puts a deleted utterance into the nearest task, whose utterances inherit its references."""
    said = deleted.current
    middle = (said.start_frame + said.end_frame) // 2
    task = min(planned, key=lambda each: max(each.start_frame - middle, middle - each.end_frame))
    transcripts.assign_task(tx, [deleted.id], task.id)
    if said.author_kind == "annotator":  # An unanswered task would undo the deletion.
        transcripts.revise(tx, deleted, replace(said, author_kind="rule", author=REPLACED))
