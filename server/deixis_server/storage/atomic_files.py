"""Files that a reader finds whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deixis.fields import new_id


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which then takes this one's place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{new_id()}.partial")
    yield partial
    partial.replace(path)
