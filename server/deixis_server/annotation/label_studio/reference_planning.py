"""Decides which utterances get a reference task, and what each task shows."""

import zlib
from collections.abc import Collection, Sequence

from deixis.fields import new_id
from deixis_server.annotation.references.labels import (
    OfferedObject,
    StoredLabels,
    StoredReference,
    TaskContent,
    word_frames,
)
from deixis_server.annotation.references.proposals import EARLIER_TURNS, Proposer
from deixis_server.session.samples.corrections import Corrections
from deixis_server.session.samples.utterance_times import utterance_clock
from deixis_server.storage import reference_tasks
from deixis_server.storage.alignments import StoredAlignment
from deixis_server.storage.database import Transaction, wall_ns
from deixis_server.storage.reference_tasks import ReferenceTask
from deixis_server.storage.transcripts import StoredUtterance

# A shorter utterance, such as "Yeah, right", gets a task only if a reference was found in it.
_FEWEST_WORDS = 3
_CANDIDATES_FIRST = 3


def needs_annotator(utterance: StoredUtterance, labels: StoredLabels, was_verified: bool) -> bool:
    if not utterance.current.is_corrected:
        return False
    unchecked = any(each.state in ("proposed", "review") for each in labels.references)
    return unchecked or (not was_verified and len(labels.text.split()) >= _FEWEST_WORDS)


def is_of_another_room(task: ReferenceTask, objects: Collection[str], made: Corrections) -> bool:
    """Whether the session's room was corrected after the task was made.

    Its answers are then kept but no longer count, because the annotators chose among other objects.
    """
    if not made.room_changed:
        return False
    answered = [each["offer"] for each in task.annotations if each["current"]]
    shown = {o["name"] for o in task.offers[max(answered, default=-1)]["objects"] if o["number"]}
    return not shown <= set(objects) or (not shown and bool(made.staged))


def make_offer(
    proposer: Proposer, utterance: StoredUtterance, alignment: StoredAlignment, labels: StoredLabels
) -> TaskContent:
    """A task's content. `labels` must be those that the proposer made last."""
    said, references, scene = utterance.current, labels.references, proposer.scene
    at_ns = utterance_clock(scene.recording, utterance)
    acts = scene.history.acts(at_ns(said.start_frame), at_ns(said.end_frame))
    numbers = {o.name: n for act in acts for n, o in enumerate(act.room.objects, start=1)}
    seen = {name for each in references for name in each.pixels or ()}
    meant = [name for each in references for name in each.referents]
    likely = [c.name for each in references for c in each.candidates[:_CANDIDATES_FIRST]]
    rest = sorted(
        numbers, key=lambda name: (name not in seen, proposer.labels.get(name, "").casefold())
    )
    has_view = any(each.pixels is not None for each in references)
    objects = {
        name: OfferedObject(
            name=name,
            number=numbers.get(name, 0),
            label=proposer.labels.get(name, name),
            in_view=name in seen or not has_view,
        )
        for name in (*meant, *likely, *rest)
    }
    return TaskContent(
        text=labels.text,
        topic=labels.topic,
        labels=tuple(each.label() for each in references),
        speaker=labels.speaker,
        frames=(said.start_frame, said.end_frame),
        words=word_frames(alignment),
        start_ns=at_ns(said.start_frame),
        middle_ns=at_ns((said.start_frame + said.end_frame) // 2),
        times_ns=tuple(at_ns((each.start_frame + each.end_frame) // 2) for each in references),
        reasons=tuple(map(_reason, references)),
        earlier=tuple(proposer.turns[-EARLIER_TURNS - 1 : -1]),
        objects=tuple(objects.values()),
    )


def _reason(reference: StoredReference) -> str:
    if reference.state != "proposed":
        return {
            "verified": "verified before",
            "review": "CHECK: its words or their times have changed",
            "disputed": "CHECK: annotators disagreed",
        }[reference.state]
    evidence = next((c.evidence for c in reference.candidates if c.name in reference.referents), {})
    unseen = reference.pixels is not None and set(reference.referents) - set(reference.pixels)
    reasons = [text for kind, text in evidence.items() if kind != "view"]
    return "; ".join(reasons + ["out of view"] * bool(unseen))


def plan(
    tx: Transaction,
    utterance: StoredUtterance,
    offer: TaskContent | None,
    rounds: Sequence[ReferenceTask],
    share: float,
) -> None:
    """Creates, updates or withdraws the utterance's task. `share` of all get two annotators."""
    last = rounds[-1] if rounds else None
    if last and reference_tasks.lock(tx, last).annotations != last.annotations:
        return  # It was answered meanwhile, so the job will run again.
    if offer is None:
        if last and is_waiting(last):
            reference_tasks.update(tx, [last.id], withdrawn=True, outdated=True)
        return
    content = offer.model_dump(mode="json")
    if last and is_waiting(last):
        if content != last.offers[-1]:
            reference_tasks.update(tx, [last.id], offers=[*last.offers, content], outdated=True)
        return
    # Drawn from the utterance's random id, so that a rerun gives the same result.
    twice = zlib.crc32(utterance.id.encode()) < share * 2**32 and not any(
        r.annotations for r in rounds
    )
    task = ReferenceTask(
        id=new_id(),
        session_id=utterance.source.session_id,
        chunk_id=utterance.id,
        round=len(rounds),
        start_ns=offer.start_ns,
        made_wall_ns=wall_ns(tx),
        annotators=1 + twice,
        offers=[content],
    )
    reference_tasks.add(tx, task)


def is_waiting(task: ReferenceTask) -> bool:
    return not task.withdrawn and not any(each["current"] for each in task.annotations)
