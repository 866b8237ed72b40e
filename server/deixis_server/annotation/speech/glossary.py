"""Builds Whisper's prompt from the lab's glossary and the names of the room's objects."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from deixis_server.annotation.speech.text_files import read_text

# Whisper keeps only the last 223 tokens of a prompt, and these must also hold the sample of style.
_MOST_TOKENS = 140


def read_glossary(path: Path | None) -> list[str]:
    """Read the terms, which lines or commas separate. A line that starts with # is a comment."""
    lines = read_text(path).splitlines() if path else []
    terms = [
        term for line in lines if not line.lstrip().startswith("#") for term in line.split(",")
    ]
    return [" ".join(term.split()) for term in terms if term.strip()]


def choose(terms: Iterable[str], count_tokens: Callable[[str], int]) -> list[str]:
    """Return the first terms that fit into the prompt, without duplicates."""
    chosen: dict[str, str] = {}
    spent = 0
    for term in terms:
        cost = count_tokens(f" {term},")
        if _plain(term).strip() and term.casefold() not in chosen and spent + cost <= _MOST_TOKENS:
            chosen[term.casefold()] = term
            spent += cost
    return list(chosen.values())


def prompt(terms: Sequence[str], style: str) -> str:
    """The sample of style comes last, because Whisper continues in the style of a prompt's end."""
    return f"{', '.join(terms)}. {style}".strip() if terms else style


def is_recited(text: str, terms: Sequence[str]) -> bool:
    """Whether Whisper has only continued the prompt's list: three terms in a row, in its order."""
    return any(_plain(" ".join(terms[n : n + 3])) in _plain(text) for n in range(len(terms) - 2))


def mentions(text: str, terms: Sequence[str]) -> bool:
    return any(_plain(term) in _plain(text) for term in terms)


def _plain(text: str) -> str:
    return " " + " ".join(re.findall(r"\w+", text.casefold())) + " "
