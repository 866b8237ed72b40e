"""Names for formats that allow few characters, and compare them without regard to case."""

from itertools import chain, count

from deixis.fields import file_name


class UniqueNames:
    """Gives out each name once."""

    def __init__(self, longest: int = 80, joiner: str = "-") -> None:
        self._longest, self._joiner = longest, joiner
        self._taken: set[str] = set()

    def take(self, wanted: str) -> str:
        endings = chain([""], (f"{self._joiner}{number}" for number in count(2)))
        names = (wanted[: self._longest - len(ending)] + ending for ending in endings)
        name = next(name for name in names if name.lower() not in self._taken)
        self._taken.add(name.lower())
        return name


def word(text: str) -> str:
    """The text in ASCII letters, digits and underscores."""
    return file_name(text).replace("-", "_")
