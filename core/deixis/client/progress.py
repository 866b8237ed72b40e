"""Shows the progress of a long call."""

import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from deixis.client.builds import Progress

_LOGGED_EVERY_S = 5


@contextmanager
def showing(title: str) -> Iterator[Progress]:
    """Shows a bar on standard error, or a line every few seconds if that is not a terminal."""
    from rich import progress
    from rich.console import Console

    console, logged_s = Console(stderr=True, force_jupyter=False), time.monotonic()
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[detail]}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(title, total=1, detail="")

        def show(share: float, detail: str = "") -> None:
            nonlocal logged_s
            bar.update(task, completed=share, detail=detail)
            if not console.is_terminal and time.monotonic() - logged_s > _LOGGED_EVERY_S:
                logged_s = time.monotonic()
                print(f"{title}: {share:.0%} {detail}".rstrip(), file=sys.stderr, flush=True)

        yield show


def or_shown(progress: Progress | None, title: str) -> AbstractContextManager[Progress]:
    return showing(title) if progress is None else nullcontext(progress)
