"""A spool segment: an append-only file of checksummed ticks."""

import os
import struct
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from deixis.errors import DeixisError

_MAGIC = b"DXSPOOL1"
_RECORD = struct.Struct("<II")  # length, CRC-32

FIRST_OFFSET = len(_MAGIC)


class TornRecordError(DeixisError):
    """A record was cut short, as by a power failure, or has been damaged since."""


class SpoolSegment:
    """Records that cannot be written stay in memory, so a full disk does not stop the agent."""

    def __init__(self, path: Path, *, new: bool) -> None:
        self.path = path
        self.disk_bytes = 0 if new else path.stat().st_size
        self.memory = bytearray()
        self.disk_error: OSError | None = None
        self.synced = not new
        self._listed = not new
        if new:
            self._write(_MAGIC)

    @property
    def size(self) -> int:
        return self.disk_bytes + len(self.memory)

    def append(self, message: bytes) -> None:
        self._write(_RECORD.pack(len(message), zlib.crc32(message)) + message)

    def read(self, offset: int) -> tuple[bytes, int]:
        """The record at `offset`, and the offset of the next."""
        if offset >= self.disk_bytes:
            start = offset - self.disk_bytes
            length, _ = _RECORD.unpack_from(self.memory, start)
            start += _RECORD.size
            return bytes(self.memory[start : start + length]), offset + _RECORD.size + length
        if not self.path.exists():
            raise TornRecordError(f"{self.path} has been deleted")
        with self.path.open("rb") as file:
            file.seek(offset)
            length, checksum = _RECORD.unpack(file.read(_RECORD.size).ljust(_RECORD.size, b"\0"))
            end = offset + _RECORD.size + length
            message = file.read(length) if end <= self.disk_bytes else b""
        if not message or zlib.crc32(message) != checksum:
            raise TornRecordError(f"{self.path} is damaged at byte {offset}")
        return message, end

    def next_whole_record(self, offset: int) -> int:
        """Where reading can go on after damage at `offset`."""
        data = self.path.read_bytes() if self.path.exists() else b""
        # A tick is a 4-byte length and then JSON that opens with its run.
        lead = _RECORD.size + 4
        while (found := data.find(b'{"run":', offset + lead + 1)) >= 0:
            offset = found - lead
            try:
                self.read(offset)
            except TornRecordError:
                continue
            return offset
        return self.disk_bytes

    def messages(self) -> Iterator[bytes]:
        offset = FIRST_OFFSET
        while offset < self.size:
            try:
                message, offset = self.read(offset)
            except TornRecordError:
                offset = self.next_whole_record(offset)
            else:
                yield message

    def sync(self) -> None:
        try:
            if self.disk_bytes:
                with self.path.open("r+b") as file:
                    os.fsync(file.fileno())
            if not self._listed and sys.platform != "win32":
                # Otherwise a power cut can lose the new file's entry.
                _sync_folder(self.path.parent)
            self._listed = True
        except OSError as error:
            self.disk_error = error
        self.synced = True

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)

    def flush(self) -> None:
        """Move to the disk what waits in memory, if it fits."""
        flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
        try:
            # Write at the known end, because a failed write may have left part of a record.
            with os.fdopen(os.open(self.path, flags, 0o666), "wb") as file:
                file.seek(self.disk_bytes)
                file.write(self.memory)
        except OSError as error:
            self.disk_error = error
        else:
            self.disk_bytes, self.disk_error, self.synced = self.size, None, False
            self.memory.clear()

    def _write(self, data: bytes) -> None:
        self.memory += data
        self.flush()


def next_number(folder: Path) -> int:
    """Segments are named by twelve digits, in order of time."""
    return max((int(path.name[:12]) + 1 for path in folder.glob("*.ticks")), default=0)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
