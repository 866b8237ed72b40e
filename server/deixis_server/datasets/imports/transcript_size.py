"""Limits a transcript's size. The hub loads all of it for each read, at about 1 kB a word."""

from collections.abc import Sequence

from deixis.errors import BadInputError

MAX_UTTERANCES, MAX_WORDS, MAX_CHARACTERS = 20_000, 100_000, 2_000_000
_TIMES_WITH_REVISIONS = 3


def check(texts: Sequence[str]) -> None:
    """Checks the texts of the current utterances."""
    if excess := _excess(texts, 1):
        raise BadInputError(
            f"The session's transcript would have {excess}. Choose fewer tiers with --tier, or "
            "split the recording into several sessions."
        )


def check_history(texts: Sequence[str]) -> None:
    """Checks the texts of all revisions, because each read loads those too."""
    if excess := _excess(texts, _TIMES_WITH_REVISIONS):
        raise BadInputError(
            f"With all its revisions, the session's transcript would have {excess}. Import the "
            "sound and its latest transcript as a new session."
        )


def _excess(texts: Sequence[str], times: int) -> str:
    def over(count: int, most: int, what: str) -> str:
        return f"{count:,} {what}, and may have {times * most:,}" if count > times * most else ""

    # Words come last, because splitting a very long text takes much memory itself.
    return (
        over(len(texts), MAX_UTTERANCES, "utterances")
        or over(sum(map(len, texts)), MAX_CHARACTERS, "characters")
        or over(sum(len(text.split()) for text in texts), MAX_WORDS, "words")
    )
