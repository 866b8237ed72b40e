"""The rig into a local MCAP file with zstd, and back. No network takes part."""

import sys
import threading
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from mcap.reader import make_reader
from mcap.writer import Writer

from benchmarks import rig
from benchmarks.children import say, when_told_to_stop
from deixis.streams import Array


def write(path: Path, pushes: Iterable[rig.Push]) -> None:
    """A message for each push."""
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start()
        channels = {source: writer.register_channel(source.name, "", 0) for source in rig.SOURCES}
        for source, first, rows, first_ns in pushes:
            writer.add_message(channels[source], first_ns, rows.tobytes(), first_ns, first)
        writer.finish()  # type: ignore[no-untyped-call]


def read(
    path: Path, start_ns: int | None = None, end_ns: int | None = None
) -> dict[rig.Source, Array]:
    parts = defaultdict(list)
    with path.open("rb") as file:
        for _, channel, message in make_reader(file).iter_messages(None, start_ns, end_ns):
            parts[rig.BY_NAME[channel.topic]].append(message.data)
    return {
        source: np.frombuffer(b"".join(parts.pop(source)), source.dtype).reshape(-1, source.width)
        for source in list(parts)
    }


def main(folder: str, path: str) -> None:
    stopping = threading.Event()
    when_told_to_stop(stopping.set)
    say("writing")
    write(Path(path), rig.paced(rig.Arrays(Path(folder)), list(rig.SOURCES), stopping.is_set))
    say("written")


if __name__ == "__main__":
    main(*sys.argv[1:])
