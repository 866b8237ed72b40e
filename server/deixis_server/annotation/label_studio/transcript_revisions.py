"""Turns a task's annotations into revisions of its utterances. Nothing is ever overwritten."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from deixis.errors import BadInputError, NotFoundError
from deixis.fields import new_id
from deixis_server.annotation.label_studio import personal_spans
from deixis_server.annotation.label_studio.transcript_answers import (
    AnsweredRegion,
    Regions,
    TranscriptAnswer,
    merged,
    with_disputes,
)
from deixis_server.annotation.label_studio.transcript_form import read_regions
from deixis_server.session.samples.corrections import Corrections
from deixis_server.storage import personal_ranges, reference_jobs, sessions, tasks, transcripts
from deixis_server.storage.database import Transaction
from deixis_server.storage.edit_conflicts import Edit
from deixis_server.storage.personal_ranges import Tag
from deixis_server.storage.tasks import Task
from deixis_server.storage.transcripts import DISPUTED, Revision, StoredUtterance

Annotation = Mapping[str, Any]

# The editor rounds the edges of regions that nobody touched.
_UNMOVED_S = 0.002


def apply(
    tx: Transaction,
    task: Task,
    annotations: Sequence[Annotation],
    rate_hz: int,
    speakers: Collection[str],
) -> None:
    """Stores a task's annotations. Skipped ones do not count, because their text is unchecked.

    An invalid annotation keeps the answer that it had before. Personal tags count from every
    annotation, valid or not.
    """
    transcripts.lock(tx, task.source.session_id)
    if (stored := tasks.get(tx, task.id)) is None:
        return  # An import has just replaced the task.
    task, offered = stored, _offered(tx, stored)
    before = {each.annotation: each for each in answers_of(task)}
    given: list[TranscriptAnswer] = []
    faults: dict[str, str] = {}
    for annotation in sorted(annotations, key=lambda each: each["id"]):
        if annotation.get("was_cancelled"):
            continue
        old = before.get(str(annotation["id"]))
        try:
            given.append(_read(annotation, task, offered, old, rate_hz, speakers))
            # The annotator has submitted a valid one since.
            faults.pop(author_of(annotation), None)
        except BadInputError as error:
            faults[author_of(annotation)] = refusal(annotation, error)
            given += filter(None, [old])
    given = with_disputes(offered, given)
    same = _choices(given, task.chosen) == _choices(before.values(), task.chosen)
    chosen = task.chosen if same else None
    state, detail = unanswered(annotations)
    if given or not faults:
        state, detail = _revise_utterances(tx, task, given, chosen) or (state, detail)
    tags = [_tag(tx, task, s, rate_hz, a) for a in annotations for s in personal_spans.readable(a)]
    if faults:
        state, detail = "invalid", next(iter(faults.values()))
        personal_ranges.add(tx, tags)
    else:
        personal_ranges.replace_of_task(tx, task.id, tags)
    answers = [each.model_dump(mode="json") for each in given]
    tasks.update(tx, [task.id], state=state, detail=detail, answers=answers, chosen=chosen)


def settle(tx: Transaction, task_id: str, annotation: str, edit: Edit | None = None) -> None:
    if task := tasks.get(tx, task_id):
        transcripts.lock(tx, task.source.session_id)
    if (task := tasks.get(tx, task_id)) is None:
        raise NotFoundError(f"There is no transcript task {task_id!r}.")
    if edit:
        edit.check({"state": task.state, "answers": task.answers or []})
    given = answers_of(task)
    if annotation not in (known := [each.annotation for each in given]):
        raise BadInputError(f"Choose one of the task's annotations: {', '.join(known) or 'none'}.")
    _revise_utterances(tx, task, given, annotation)
    tasks.update(tx, [task.id], state="corrected", detail="", chosen=annotation)


def answers_of(task: Task) -> list[TranscriptAnswer]:
    return [TranscriptAnswer(**each) for each in task.answers or ()]


def wearer_of(tx: Transaction, task: Task) -> str:
    """The task's speaker, after any correction of who wore the microphone."""
    made = Corrections.of(sessions.get(tx, task.source.session_id))
    return made.speaker_now(task.source.stream_id, task.source.channel, task.speaker)


def _choices(answers: Iterable[TranscriptAnswer], chosen: str | None) -> set[object]:
    """The distinct disputed answers. A new answer that repeats one of them changes nothing."""
    disputed = [each for each in answers if each.disputed]
    return {each.says() for each in disputed} | {each.annotation for each in disputed} & {chosen}


def _offered(tx: Transaction, task: Task) -> Regions:
    """The regions with which the task opens."""
    wearer, offered = wearer_of(tx, task), {}
    for utterance in transcripts.of_task(tx, task.id):
        said = next(
            (r for r in reversed(utterance.revisions) if r.author_kind != "annotator"), None
        )
        if said and not said.deleted:
            offered[utterance.region_id] = AnsweredRegion(
                start_frame=said.start_frame,
                end_frame=said.end_frame,
                kind=said.kind,
                text=" ".join(said.text.split()),
                speaker=None if said.speaker == wearer else said.speaker,
            )
    return offered


def _read(
    annotation: Annotation,
    task: Task,
    offered: Regions,
    old: TranscriptAnswer | None,
    rate_hz: int,
    speakers: Collection[str],
) -> TranscriptAnswer:
    """Whoever edits an annotation is credited with the regions that they changed, and no others."""

    def frame(time_s: float, was: int | None) -> int:
        now = task.start_frame + round(time_s * rate_hz)
        return was if was is not None and abs(now - was) <= _UNMOVED_S * rate_hz else now

    rest, _ = personal_spans.split(annotation)
    clip_s, author = (task.end_frame - task.start_frame) / rate_hz, editor_of(annotation)
    regions = {}
    for each in read_regions(rest, clip_s, [*speakers, task.speaker], bool(offered)):
        was = offered.get(each.id)
        region = AnsweredRegion(
            start_frame=frame(each.start_s, was.start_frame if was else None),
            end_frame=frame(each.end_s, was.end_frame if was else None),
            kind=each.kind,
            text=each.text,
            speaker=None if each.speaker == task.speaker else each.speaker,
            author=author,
        )
        kept = old.regions.get(each.id) if old else None
        regions[each.id] = kept if kept and kept.says() == region.says() else region
    if old and old.regions == regions:
        return old
    return TranscriptAnswer(annotation=str(annotation["id"]), author=author, regions=regions)


def _tag(
    tx: Transaction, task: Task, span: personal_spans.TextSpan, rate_hz: int, annotation: Annotation
) -> Tag:
    source, length = task.source, task.end_frame - task.start_frame
    start, end = (
        task.start_frame + round(min(max(s * rate_hz, 0), length)) for s in (span.start, span.end)
    )
    tag_id, author = personal_spans.tag_id(task.id, annotation, span), editor_of(annotation)
    where = (start, end, author, source.stream_id, source.run)
    # A cleared name is stored with its word, because the aligner may later move another word there.
    text = _word_at(tx, task, (start + end) // 2) if span.cleared else ""
    return Tag(tag_id, source.session_id, *where, task.id, text, span.cleared)


def _word_at(tx: Transaction, task: Task, frame: int) -> str:
    """The word at that frame, as it was recognised or imported."""
    said = (
        each for utterance in transcripts.of_task(tx, task.id) for each in utterance.revisions[::-1]
    )
    words = (word for each in said for word in each.words)
    return next((each.word for each in words if each.start_frame <= frame < each.end_frame), "")


def unanswered(annotations: Sequence[Annotation]) -> tuple[str, str]:
    skips = ", ".join(sorted({author_of(each) for each in annotations}))
    return ("skipped", f"Skipped by {skips}.") if skips else ("open", "")


def refusal(annotation: Annotation, error: BadInputError) -> str:
    detail = f"Annotation {annotation['id']} was not taken: {error}. Correct it and press Update."
    return detail.encode(errors="replace").decode()


def author_of(annotation: Annotation) -> str:
    """Who first submitted the annotation."""
    return _user(annotation.get("completed_by"))


def editor_of(annotation: Annotation) -> str:
    """Who last saved the annotation. Label Studio lets anybody update another person's."""
    return _user(annotation.get("updated_by") or annotation.get("completed_by"))


def _user(user: Any) -> str:
    return f"Label Studio user {user['id'] if isinstance(user, Mapping) else user}"


def _revise_utterances(
    tx: Transaction, task: Task, answers: list[TranscriptAnswer], chosen: str | None
) -> tuple[str, str] | None:
    """Returns the task's state and detail, or None if the task has no answer."""
    utterances = transcripts.of_task(tx, task.id)
    disputed = {key for each in answers for key in each.disputed if chosen is None}
    if not answers:
        for utterance in utterances:
            _withdraw(tx, utterance)
        return None
    if disputed:
        # No text changes until the dispute is settled. A deleted utterance is restored to show the
        # flag.
        for utterance in (each for each in utterances if each.region_id in disputed):
            if (said := utterance.current).deleted:
                _withdraw(tx, utterance)
            elif said.is_corrected:
                _revise(tx, utterance, replace(said, flags=(*said.flags, DISPUTED)))
        return "disputed", "Annotators corrected the same speech differently. Choose one answer."
    regions, deleted_by = merged(_offered(tx, task), answers, chosen)
    unmatched, wearer = (
        {utterance.region_id: utterance for utterance in utterances},
        wearer_of(tx, task),
    )
    for region_id, region in regions.items():
        revision = Revision(
            **region.model_dump(exclude={"speaker"}),
            speaker=region.speaker or wearer,
            author_kind="annotator",
            flags=("no_words",) * (region.kind == "speech" and not region.text),
        )
        if known := unmatched.pop(region_id, None):
            _revise(tx, known, _keeping_word_times(revision, known.recognised))
        else:
            origin = _split_from(revision, utterances)
            transcripts.add_utterance(
                tx, StoredUtterance(new_id(), task.source, region_id, (revision,), task.id, origin)
            )
            reference_jobs.mark(tx, task.source.session_id)
    for utterance in (each for each in unmatched.values() if not each.current.deleted):
        author = deleted_by.get(utterance.region_id, answers[-1].author)
        gone = replace(utterance.current, deleted=True, author_kind="annotator", author=author)
        _revise(tx, utterance, replace(gone, flags=()))
    return "corrected", ""


def _keeping_word_times(revision: Revision, recognised: Revision | None) -> Revision:
    """Keeps the recogniser's word times if neither the text nor the region has changed."""
    said = attrgetter("start_frame", "end_frame", "kind", "text")
    if recognised and said(recognised) == said(revision):
        return replace(revision, words=recognised.words)
    return revision


def _split_from(new: Revision, utterances: list[StoredUtterance]) -> str | None:
    """The id of the recognised utterance that holds most of a new region, if one does."""
    for utterance in utterances:
        if old := utterance.recognised:
            shared = min(new.end_frame, old.end_frame) - max(new.start_frame, old.start_frame)
            if 2 * shared > new.end_frame - new.start_frame:
                return utterance.id
    return None


def _withdraw(tx: Transaction, utterance: StoredUtterance) -> None:
    """Restores the recogniser's revision, because the annotation was deleted."""
    if utterance.current.author_kind == "annotator":
        restored = utterance.recognised or replace(
            utterance.current, deleted=True, author_kind="rule", author="annotation deleted"
        )
        _revise(tx, utterance, restored)


def _revise(tx: Transaction, utterance: StoredUtterance, revision: Revision) -> None:
    """Skips a revision that differs only in its author, so the first one keeps the credit."""
    if revision != replace(utterance.current, author=revision.author):
        transcripts.revise(tx, utterance, revision)
        reference_jobs.mark(tx, utterance.source.session_id)
