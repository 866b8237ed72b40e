"""Runs Deixis beside Lab Streaming Layer and MCAP, and prints a table. See docs/speed.md."""

import argparse
import importlib
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks import lsl, rig, table
from benchmarks.stack import Setup
from tests.support.services import Postgres

ROWS = {
    "recording": ("recording.measure", "CPU, bytes stored, and the wait for an ack"),
    "senders": ("recording.measure_spread", "CPU with the rig spread over four senders"),
    "load": ("load.measure", "many rigs in one session, and clock offsets meanwhile"),
    "browser": ("browser.measure", "from a sample to the dashboard"),
    "natnet": ("natnet_frame.measure", "decoding a frame"),
    "hour": ("hour.measure", "the hub's memory, and reading 2 s and all of an hour"),
    "busy": ("busy.measure", "capture beside speech jobs, an export and renders"),
    "study": ("study.measure", "lists and searches in a large study"),
}


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="ops/bench",
        description=__doc__,
        epilog="rows:\n"
        + "\n".join(f"  {name:10} {about}" for name, (_, about) in ROWS.items())
        + "\n\nThese run by themselves: containers, formats, ltc, referents, review, views.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="by default, all")
    for flag, default, about in (
        ("--runs", 3, "of which the median is taken"),
        ("--seconds", 15, "of each run"),
        ("--rigs", 20, "in the load"),
        ("--load-seconds", 120, "of the load"),
        ("--minutes", 60, "in the hour"),
        ("--sessions", 540, "in the study"),
    ):
        parser.add_argument(flag, type=int, default=default, help=f"{about} ({default})")
    asked = parser.parse_args(arguments)
    asked.rows = asked.rows or list(ROWS)
    if unknown := set(asked.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)!r}. Choose from {', '.join(ROWS)}.")
    if min(value for value in vars(asked).values() if isinstance(value, int)) < 1:
        parser.error("every number must be at least 1.")
    return asked


def main(arguments: list[str] | None = None) -> None:
    options = vars(parse(arguments))
    rows = options.pop("rows")
    if {"recording", "senders"} & set(rows) and not lsl.can_be_isolated():
        sys.exit("LSL needs a network namespace. Allow `unshare -rn`, or choose other rows.")
    with (
        tempfile.TemporaryDirectory(prefix="deixis-speed-") as name,
        closing(Postgres()) as postgres,
        os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8") as out,
    ):
        os.dup2(2, 1)  # What hubs and workers print must not break into the table.
        rig.make(arrays := Path(name) / "arrays")
        setup = Setup(Path(name), rig.Arrays(arrays), postgres, **options)
        out.write(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n\n{table.HEAD}\n")
        for row in rows:
            module, function = ROWS[row][0].split(".")
            for line in getattr(importlib.import_module(f"benchmarks.{module}"), function)(setup):
                out.write(f"{line}\n")


if __name__ == "__main__":
    main()
