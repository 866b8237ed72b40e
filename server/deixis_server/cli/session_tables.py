"""Sessions and their streams as tables."""

import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from deixis.clocks import SECOND_NS

if TYPE_CHECKING:
    from deixis.client import Session

_HEADINGS = ("Id", "Name", "Take", "Started", "Length", "Room", "Scenario", "People", "State")


def show_sessions(sessions: Iterable["Session"]) -> None:
    show_table(_HEADINGS, [_line(each, each.duration_ns) for each in sessions])


def show_session(session: "Session") -> None:
    details = session.details
    facts = list(zip(_HEADINGS, _line(session, details["duration_ns"]), strict=True))
    facts += [("Timecode", f"{each['first']} to {each['last']}") for each in details["timecode"]]
    facts += [("Marker", f"{m.time_ns / SECOND_NS:.2f} s {m.label}") for m in session.markers]
    show_table((), [fact for fact in (*facts, ("Notes", session.notes)) if fact[1]])
    typer.echo()
    streams = [
        (
            each.name,
            each.kind,
            each.wearer or "",
            each.description.rate_hz or "",
            "derived" if each.samples is None else each.samples,
            len(each.gaps) or "",
            each.id,
        )
        for each in session.streams
    ]
    show_table(("Stream", "Kind", "Wearer", "Hz", "Samples", "Gaps", "Id"), streams)


@contextmanager
def plain_warnings() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for each in caught:
        typer.echo(each.message, err=True)


def _line(session: "Session", duration_ns: int | None) -> tuple[object, ...]:
    minutes, seconds = divmod(round((duration_ns or 0) / SECOND_NS), 60)
    lacking = session.missing and f"incomplete: no {', '.join(session.missing)}"
    return (
        session.id,
        session.name,
        session.take,
        f"{session.started_at.astimezone():%Y-%m-%d %H:%M}",
        "" if duration_ns is None else f"{minutes}:{seconds:02}",
        session.room,
        session.scenario,
        ", ".join(each.pseudonym for each in session.participants),
        session.mark.replace("_", " ") or lacking or session.state,
    )


def show_table(headings: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    """Print a table. Lines are never wrapped or cut, so that ids can be copied and grep works."""
    from rich.cells import cell_len

    rows = [[_plain(cell) for cell in line] for line in (headings, *lines) if line]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        text = "  ".join(cells).rstrip()
        # As bytes, since a pipe on Windows has an encoding that lacks most characters.
        typer.echo(text if sys.stdout.isatty() else text.encode())


def _plain(cell: object) -> str:
    return "".join(each if each.isprintable() else " " for each in str(cell))
