"""What holds for a task, given all that its annotators answered."""

from collections.abc import Iterable

from deixis_server.references.labels import Answer, Label, Labelling
from deixis_server.storage.reference_tasks import ReferenceTask


def answers(task: ReferenceTask) -> list[Answer]:
    """Each annotator's latest, in the order in which they came to the task."""
    current = (Answer(**each) for each in task.annotations if each["current"])
    return list({each.author: each for each in sorted(current, key=_age)}.values())


def _age(answer: Answer) -> tuple[int, str]:
    return len(answer.annotation), answer.annotation


def verdict(task: ReferenceTask) -> Labelling | None:
    """Where two differ, the one that was chosen holds, or else a third annotator's."""
    given = answers(task)
    chosen = [each for each in given if each.annotation == task.chosen]
    # One who saw a newer text speaks alone, since their spans cannot be compared.
    if chosen or len(given) != 2 or given[0].text != given[1].text:
        return next(iter(chosen or given[-1:]), None)
    first, second = given
    agreed = {each.says() for each in first.labels} & {each.says() for each in second.labels}
    both = {"author": f"{first.author}, {second.author}"}
    labels = [
        each.model_copy(update=both if each.says() in agreed else {"state": "disputed"})
        for each in first.labels
    ]
    for each in second.labels:
        rivals = [n for n, other in enumerate(labels) if each.overlaps(other)]
        if each.says() not in agreed and not any(labels[n].state == "disputed" for n in rivals):
            taken = any(other.id == each.id for other in labels)
            labels.append(
                each.model_copy(update={"state": "disputed", "id": each.id + "b" * taken})
            )
    return Labelling(text=first.text, topic=first.topic, labels=in_order(labels))


def is_disputed(labelling: Labelling) -> bool:
    return any(each.state == "disputed" for each in labelling.labels)


def latest_verdict(rounds: Iterable[ReferenceTask]) -> Labelling | None:
    newest_first = sorted(rounds, key=lambda task: -task.round)
    return next(filter(None, map(verdict, newest_first)), None)


def in_order(labels: Iterable[Label]) -> tuple[Label, ...]:
    return tuple(sorted(labels, key=lambda each: (each.start, each.end)))
