"""Writes a file atomically, so that a reader never sees a part of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deixis.fields import new_id


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It is renamed to `path` when the block ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{new_id()}.partial")
    yield partial
    partial.replace(path)
