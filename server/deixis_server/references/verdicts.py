"""What holds for a task, given all that its annotators answered."""

from collections.abc import Iterable
from functools import reduce

from deixis_server.references.labels import Answer, Label, Labelling
from deixis_server.storage.reference_tasks import ReferenceTask
from deixis_server.storage.transcripts import Chunk


def answers(task: ReferenceTask) -> list[Answer]:
    """Each annotator's latest, in the order in which they came. One to an older text gives way."""
    current = [Answer(**each) for each in task.annotations if each["current"]]
    newest = max(current, key=lambda each: each.offer).text if current else ""
    in_turn = sorted((each for each in current if each.text == newest), key=_age)
    return list({each.author: each for each in in_turn}.values())


def _age(answer: Answer) -> tuple[int, str]:
    return len(answer.annotation), answer.annotation


def verdict(task: ReferenceTask) -> Labelling | None:
    """Where two differ, the one that was chosen holds, or else a third annotator's."""
    given = answers(task)
    chosen = [each for each in given if each.annotation == task.chosen]
    if chosen or len(given) != 2:
        return next(iter(chosen or given[-1:]), None)
    first, second = given
    agreed = {each.says() for each in first.labels} & {each.says() for each in second.labels}
    both = {"author": f"{first.author}, {second.author}"}
    labels = [
        each.model_copy(update=both if each.says() in agreed else {"state": "disputed"})
        for each in first.labels
    ]
    for each in second.labels:
        is_shown = any(other.state == "disputed" and each.overlaps(other) for other in labels)
        if each.says() not in agreed and not is_shown:
            taken = any(other.id == each.id for other in labels)
            labels.append(
                each.model_copy(update={"state": "disputed", "id": each.id + "b" * taken})
            )
    return Labelling(text=first.text, topic=first.topic, labels=in_order(labels))


def is_disputed(labelling: Labelling) -> bool:
    return any(each.state == "disputed" for each in labelling.labels)


def verified_of(chunk: Chunk, tasks: Iterable[ReferenceTask]) -> Labelling | None:
    """The latest verdicts on its stretch of audio, joined. `tasks` are those of the chunks that it
    can have been cut from or merged with, and its own."""
    first, end = chunk.current.start_frame, chunk.current.end_frame
    found: dict[str, tuple[int, Labelling]] = {}
    for task in sorted(tasks, key=lambda each: each.round):
        since, until = task.offers[-1]["frames"]
        shares = 2 * (min(end, until) - max(first, since)) > min(end - first, until - since)
        if (shares or task.chunk_id == chunk.id) and (held := verdict(task)):
            found[task.chunk_id] = (since, held)
    if chunk.id in found and found[chunk.id][1].text == chunk.current.text:
        return found[chunk.id][1]
    parts = [held for _, held in sorted(found.values(), key=lambda each: each[0])]
    return reduce(_join, parts) if parts else None


def _join(first: Labelling, second: Labelling) -> Labelling:
    shift, taken = len(first.text) + 1, {each.id for each in first.labels}
    later = [
        each.model_copy(
            update={"start": each.start + shift, "end": each.end + shift}
            | {"id": each.id + str(shift) * (each.id in taken)}
        )
        for each in second.labels
    ]
    text = f"{first.text} {second.text}"
    return Labelling(text=text, topic=first.topic, labels=(*first.labels, *later))


def in_order(labels: Iterable[Label]) -> tuple[Label, ...]:
    return tuple(sorted(labels, key=lambda each: (each.start, each.end)))
