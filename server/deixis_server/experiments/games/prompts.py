"""Builds the prompt of a model that plays: the rules, and then the game so far as a chat."""

import json
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import Any

from deixis_server.annotation.language_models.client import Message, picture_part
from deixis_server.experiments.games.engine import DialogueLine, PlayerView

_QUESTIONS = {
    "STATIC": "The Director describes each target once, and no question is allowed.",
    "FULL": "The Director describes each target, and the Matcher may ask any question about it.",
    "PARTIAL": "The Director gives one weak hint about each target, and the Matcher may ask any "
    "question about it.",
    "NONE": "There is no description. The Matcher asks questions, and the Director answers each "
    "with yes or no alone.",
}
_SCENE = {
    "matcher": "You see a room whose objects are numbered. The Director sees it without numbers, "
    "with one object marked: the target. Find that object. If words stand between ** and **, "
    "those refer to it.",
    "director": "You see a room in which the target is outlined in red, and all else is dimmed. "
    "The Matcher sees the room without those marks, and must find the target.",
}
_GRID = {
    "matcher": "You see numbered candidates. The Director sees some or all of them as targets, "
    "under other numbers. Find each target among your candidates.",
    "director": "You see numbered targets. The Matcher sees them shuffled, under other numbers and "
    "perhaps among other pictures, and must find each.",
}


def _rules(view: PlayerView) -> str:
    rules = [
        f"You are the {view.role.title()} in a matching game.",
        (_SCENE if view.is_scene else _GRID)[view.role],
        _QUESTIONS[view.protocol],
    ]
    if view.role == "director":
        rules.append("Answer truthfully and briefly, in plain words. Numbers mean nothing to them.")
        return " ".join(rules)
    if view.protocol != "STATIC":
        rules.append(f"You have {view.turns} turns for a target, and the last must select.")
    rules.append("\nReply with one JSON object and nothing else.")
    if view.protocol != "STATIC":
        rules.append('\nTo ask: {"question": TEXT}')
    rules.append('\nTo select: {"candidate": NUMBER, "confidence": NUMBER FROM 0 TO 100}')
    if view.targets > 1:
        rules.append(
            "\nTo change an earlier selection of this round, add to your reply: "
            '"revisions": [{"target": NUMBER, "candidate": NUMBER, "confidence": NUMBER}]'
        )
    return " ".join(rules)


def _own(line: DialogueLine) -> str:
    if line.role == "director":
        return line.text or "(no usable reply)"
    said = {"question": line.text} if line.text else dict(line.choice or {})
    revisions = {"revisions": [dict(each) for each in line.revisions]} if line.revisions else {}
    return json.dumps(said | revisions, ensure_ascii=False) if said else "(no usable reply)"


def _events(view: PlayerView, png: Callable[[str], bytes]) -> Iterator[tuple[str, Any]]:
    yield "user", _rules(view)
    for number, seen in enumerate(view.rounds, 1):
        if number > 1:
            yield "user", f"Round {number} has the same targets. All numbers are shuffled anew."
        yield "user", picture_part(png(seen.view.picture))
        for target, dialogue in enumerate(seen.talks, 1):
            yield "user", f"Target {target} of {view.targets}."
            if view.role == "director" and view.protocol != "NONE":
                yield "user", "Give a hint." if view.protocol == "PARTIAL" else "Describe it."
            for line in dialogue.lines:
                if line.role == view.role:
                    yield "assistant", _own(line)
                else:
                    yield "user", f"{line.role.title()}: {line.text or '(no usable reply)'}"
    if view.role == "matcher" and not view.questions_left:
        yield "user", "Select a candidate now."


def messages(view: PlayerView, png: Callable[[str], bytes]) -> list[Message]:
    """Build the chat. Its roles alternate strictly, because some chat templates require that."""
    chat: list[Message] = []
    for speaker, events in groupby(_events(view, png), lambda event: event[0]):
        parts: list[Mapping[str, Any]] = []
        for is_text, own in groupby((part for _, part in events), lambda p: isinstance(p, str)):
            run = list(own)
            parts += [{"type": "text", "text": "\n".join(run)}] if is_text else run
        has_picture = any(each["type"] != "text" for each in parts)
        chat.append({"role": speaker, "content": parts if has_picture else parts[0]["text"]})
    return chat
