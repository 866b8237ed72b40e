"""Combines the annotators' answers to a reference task into its verdict."""

from collections import Counter
from collections.abc import Iterable
from functools import reduce

from deixis_server.annotation.references.labels import Answer, Labelling, ReferenceLabel, Verified
from deixis_server.storage.reference_tasks import ReferenceTask
from deixis_server.storage.transcripts import StoredUtterance


def answers(task: ReferenceTask) -> list[Answer]:
    """The current answers to the task's newest answered text, oldest first.

    Two answers from one account both count, because people share accounts.
    """
    current = [Answer(**each) for each in task.annotations if each["current"]]
    newest = max(current, key=lambda each: each.offer).text if current else ""
    return sorted((each for each in current if each.text == newest), key=_age)


def _age(answer: Answer) -> tuple[int, str]:
    return len(answer.annotation), answer.annotation


def verdict(task: ReferenceTask) -> Labelling | None:
    """The chosen answer if a dispute was settled, or else the majority's label for each phrase."""
    given = answers(task)
    chosen = [each for each in given if each.annotation == task.chosen]
    if chosen or len(given) < 2:
        return next(iter(chosen or given), None)
    votes = Counter(said for answer in given for said in answer.says())
    every = [label for answer in given for label in answer.labels]
    labels: list[ReferenceLabel] = []
    for each in sorted(every, key=lambda label: 2 * votes[label.says()] <= len(given)):
        if 2 * votes[each.says()] > len(given):
            is_shown = any(other.says() == each.says() for other in labels)
            authors = dict.fromkeys(other.author for other in every if other.says() == each.says())
            update = {"author": ", ".join(authors)}
        else:
            marked = sum(any(map(each.overlaps, answer.labels)) for answer in given)
            over = [other for other in labels if each.overlaps(other)]
            outvoted = 2 * marked < len(given) or (len(given) > 2 and bool(over))
            is_shown = outvoted or any(other.state == "disputed" for other in over)
            update = {"state": "disputed"}
        if not is_shown:
            taken = any(other.id == each.id for other in labels)
            labels.append(each.model_copy(update=update | {"id": each.id + "b" * taken}))
    return Labelling(text=given[0].text, topic=given[0].topic, labels=in_order(labels))


def is_disputed(labelling: Labelling) -> bool:
    return any(each.state == "disputed" for each in labelling.labels)


def verified_of(utterance: StoredUtterance, tasks: Iterable[ReferenceTask]) -> Verified | None:
    """Joins the latest verdicts on the utterance's stretch of audio.

    `tasks` are its own, and those of the utterances that it may have been split from or merged
    with.
    """
    first, end = utterance.current.start_frame, utterance.current.end_frame
    found: dict[str, Verified] = {}
    for task in sorted(tasks, key=lambda each: each.round):
        since, until = task.offers[-1]["frames"]
        shares = 2 * (min(end, until) - max(first, since)) > min(end - first, until - since)
        if (shares or task.chunk_id == utterance.id) and (held := verdict(task)):
            offer = task.offers[max(each.offer for each in answers(task))]
            words = offer.get("words") or [None] * len(held.text.split())
            found[task.chunk_id] = Verified(**dict(held), frames=offer["frames"], words=words)
    if utterance.id in found and found[utterance.id].text == utterance.current.text:
        return found[utterance.id]
    parts = sorted(found.values(), key=lambda each: each.frames[0])
    return reduce(_join, parts) if parts else None


def _join(first: Verified, second: Verified) -> Verified:
    shift, taken = len(first.text) + 1, {each.id for each in first.labels}
    later = [
        each.model_copy(
            update={"start": each.start + shift, "end": each.end + shift}
            | {"id": each.id + str(shift) * (each.id in taken)}
        )
        for each in second.labels
    ]
    return Verified(
        text=f"{first.text} {second.text}",
        topic=first.topic,
        labels=(*first.labels, *later),
        frames=(first.frames[0], second.frames[1]),
        words=first.words + second.words,
    )


def in_order(labels: Iterable[ReferenceLabel]) -> tuple[ReferenceLabel, ...]:
    return tuple(sorted(labels, key=lambda each: (each.start, each.end)))
