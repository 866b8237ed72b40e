"""Stores the annotations of a reference task, and settles disputes between them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from deixis.errors import BadInputError, ConflictError, NotFoundError
from deixis_server.annotation.label_studio import personal_spans
from deixis_server.annotation.label_studio.reference_form import read_answer
from deixis_server.annotation.label_studio.transcript_revisions import (
    Annotation,
    author_of,
    editor_of,
    refusal,
    unanswered,
)
from deixis_server.annotation.references import verdicts
from deixis_server.annotation.references.labels import Answer
from deixis_server.storage import (
    alignments,
    personal_ranges,
    reference_jobs,
    reference_tasks,
    transcripts,
)
from deixis_server.storage.database import Transaction
from deixis_server.storage.edit_conflicts import Edit
from deixis_server.storage.personal_ranges import Tag
from deixis_server.storage.reference_tasks import ReferenceTask


def apply(tx: Transaction, task: ReferenceTask, annotations: Sequence[Annotation]) -> None:
    """Stores the task's annotations. An invalid one keeps the answer that it had before."""
    task = reference_tasks.lock(tx, task)
    before = {each["annotation"]: each for each in task.annotations if each["current"]}
    current, faults = [], []
    tags = [
        t for each in annotations if each.get("was_cancelled") for t in _whole_tag(tx, task, each)
    ]
    for annotation in (each for each in annotations if not each.get("was_cancelled")):
        try:
            rest, spans = personal_spans.split(annotation)
            answer = read_answer(rest, task, editor_of(annotation))
            tags += [_tag(tx, task, annotation, answer, span) for span in spans]
            current.append(_credited(answer, author_of(annotation), before.get(answer.annotation)))
        except BadInputError as error:
            faults.append(refusal(annotation, error))
            tags += _whole_tag(tx, task, annotation)
            current += filter(None, [before.get(str(annotation["id"]))])
    stored = [each | {"current": each in current} for each in task.annotations]
    stored += [each for each in current if each not in stored]
    # A settled dispute reopens if the answers change, but not if a new answer repeats an old one.
    choices = _choices(task)
    task = replace(task, annotations=stored)
    task = replace(task, chosen=task.chosen if _choices(task) == choices else None)
    state, detail = _standing(task) or unanswered(annotations)
    if faults:
        state, detail = "invalid", faults[0]
        personal_ranges.add(tx, tags)
    else:
        personal_ranges.replace_of_task(tx, task.id, tags)
    changes = {"annotations": stored, "chosen": task.chosen, "state": state, "detail": detail}
    reference_tasks.update(tx, [task.id], **changes)
    if current != list(before.values()):
        _supersede(tx, task)
        reference_jobs.mark(tx, task.session_id)


def _credited(answer: Answer, submitter: str, stored: dict[str, Any] | None) -> dict[str, Any]:
    """Whoever edits an annotation is credited only with the labels that they changed."""
    update: dict[str, Any] = {"submitted_by": submitter if submitter != answer.author else None}
    if stored and (old := Answer(**stored)).offer == answer.offer:
        if (old.says(), old.topic.text) == (answer.says(), answer.topic.text):
            return stored
        same = {each.says(): each for each in old.labels}
        update["labels"] = tuple(same.get(each.says(), each) for each in answer.labels)
        update["topic"] = old.topic if old.topic.text == answer.topic.text else answer.topic
    return answer.model_copy(update=update).model_dump(mode="json")


def _choices(task: ReferenceTask) -> set[object]:
    """The distinct answers, and the chosen annotation's id as long as it is among the answers."""
    given = verdicts.answers(task)
    return {each.says() for each in given} | {each.annotation for each in given} & {task.chosen}


def _whole_tag(tx: Transaction, task: ReferenceTask, annotation: Annotation) -> list[Tag]:
    """Tags the whole utterance as personal, because without a valid answer we cannot tell which
    text the personal spans refer to.
    """
    if all(span.cleared for span in personal_spans.readable(annotation)):
        return []
    (utterance,) = transcripts.of_id(tx, task.chunk_id)
    frames = [frame for offer in task.offers for frame in offer["frames"]]
    where = (min(frames), max(frames), author_of(annotation), utterance.source.stream_id)
    tag_id = personal_spans.tag_id(task.id, annotation, "whole")
    return [Tag(tag_id, task.session_id, *where, utterance.source.run, task.id)]


def _tag(
    tx: Transaction,
    task: ReferenceTask,
    annotation: Annotation,
    answer: Answer,
    span: personal_spans.TextSpan,
) -> Tag:
    """A personal tag in audio frames, so that no later change to the text uncovers it."""
    tag_id = personal_spans.tag_id(task.id, annotation, span)
    stored = personal_ranges.of_session(tx, task.session_id, span.cleared)
    if made := [each for each in stored if each.id == tag_id]:
        return made[0]
    (utterance,) = transcripts.of_id(tx, task.chunk_id)
    alignment = alignments.of_session(tx, task.session_id).get(utterance.id)
    frames = list(personal_spans.frames_of(span, answer.text, alignment))
    frames = frames or task.offers[answer.offer]["frames"]
    where = (
        min(frames),
        max(frames),
        answer.author,
        utterance.source.stream_id,
        utterance.source.run,
    )
    text = answer.text[max(int(span.start), 0) : int(span.end)]
    return Tag(tag_id, task.session_id, *where, task.id, text, span.cleared)


def _supersede(tx: Transaction, task: ReferenceTask) -> None:
    """Only an utterance's last answered task counts, even if it was about to be withdrawn."""
    answered = [
        each.id for each in reference_tasks.of_chunk(tx, task.chunk_id) if verdicts.answers(each)
    ]
    reference_tasks.update(tx, answered[:-1], withdrawn=True)
    reference_tasks.update(tx, answered[-1:], withdrawn=False)


def settle(tx: Transaction, task_id: str, annotation: str, edit: Edit | None = None) -> None:
    if (task := reference_tasks.get(tx, task_id)) is None:
        raise NotFoundError(f"There is no reference task {task_id!r}.")
    task = reference_tasks.lock(tx, task)
    if task.withdrawn:
        raise ConflictError(
            "This task is outdated: its text changed, and a later task was answered."
        )
    if edit:
        given = [each.model_dump(mode="json") for each in verdicts.answers(task)]
        edit.check({"state": task.state, "answers": given})
    if annotation not in (known := [each.annotation for each in verdicts.answers(task)]):
        raise BadInputError(f"Choose one of the task's annotations: {', '.join(known) or 'none'}.")
    reference_tasks.update(tx, [task.id], chosen=annotation, state="verified", detail="")
    reference_jobs.mark(tx, task.session_id)


def _standing(task: ReferenceTask) -> tuple[str, str] | None:
    if (held := verdicts.verdict(task)) is None:
        return None
    if verdicts.is_disputed(held):
        return (
            "disputed",
            "Annotators differ. Choose one answer, or have one more person annotate it.",
        )
    return "verified", ""
