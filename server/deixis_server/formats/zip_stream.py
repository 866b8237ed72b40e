"""Writes a zip as a stream of bytes, for a client that is already downloading it."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

_PART_BYTES = 2**20


class _Outbox(io.RawIOBase):
    """Cannot seek, which makes zipfile put each member's size after its content."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self.size = 0

    def write(self, data: Any) -> int:
        self._parts.append(bytes(data))
        self.size += len(self._parts[-1])
        return len(self._parts[-1])

    def take(self) -> bytes:
        parts, self._parts, self.size = self._parts, [], 0
        return b"".join(parts)


def stream_zip(members: Iterable[tuple[str, Iterable[bytes]]]) -> Iterator[bytes]:
    outbox = _Outbox()
    with zipfile.ZipFile(outbox, "w") as archive:
        for name, parts in members:
            info = zipfile.ZipInfo(name)
            info.external_attr = 0o100644 << 16
            with archive.open(info, "w", force_zip64=True) as member:
                for part in parts:
                    # Small parts are sent together, because each costs the hub a switch of threads.
                    if outbox.size + len(part) > _PART_BYTES:
                        yield outbox.take()
                    member.write(part)
    yield outbox.take()


def drain(file: IO[bytes]) -> Iterator[bytes]:
    """Read a temporary file from its start, and close it."""
    with file:
        file.seek(0)
        while part := file.read(_PART_BYTES):
            yield part
