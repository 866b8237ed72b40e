"""Computes and checks the checksums of stored batches.

The header and the payload each have a CRC-32, because a timeline is computed from headers alone.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING
from zlib import crc32

import sqlalchemy as sa

from deixis import codec
from deixis.errors import BadInputError
from deixis.streams import StreamDescription
from deixis_server.storage.database import Transaction

if TYPE_CHECKING:
    from deixis_server.storage.streams import BatchInfo

# Stored checksums depend on this text: the 18 fields of a header, in their order.
_HEADER = "%s\0" * 18
_POSTGRES_CORRUPTION = ("XX001", "22021")


def header_crc(info: "BatchInfo") -> int:
    return crc32((_HEADER % info).encode())


def fault(info: "BatchInfo", payload: bytes, stored: tuple[int | None, int | None]) -> str | None:
    """Return what is wrong with a batch that has checksums, or None if it is intact."""
    if header_crc(info) != stored[0]:
        return "its header does not match its checksum"
    # SQLite lets a cell hold any type.
    if info.sample_count and not (isinstance(payload, bytes) and crc32(payload) == stored[1]):
        return "its samples do not match their checksum"
    return None


def fault_in_content(info: "BatchInfo", payload: bytes, stream: StreamDescription) -> str | None:
    """Check a batch that has no checksums yet: it must decode, and agree with its header."""
    try:
        samples = codec.Deferred(stream, payload, info.encoding, info.sample_count, info.row_count)
    except (BadInputError, TypeError, ValueError) as error:
        return str(error)
    if not info.sample_count:
        return None
    frames, arrivals_ns, stamps_ns = samples.stamps.T
    in_header = (info.first_host_ns, info.last_host_ns)
    # For an uneven stream, the header holds the earliest and the latest arrival time, which need
    # not be the first and the last.
    if (
        (info.last_frame, info.last_device_ns) != (frames[-1], stamps_ns[-1])
        and stream.timing != "samples"
    ) or in_header not in (
        (arrivals_ns[0], arrivals_ns[-1]),
        (arrivals_ns.min(), arrivals_ns.max()),
    ):
        return "its frames or times are not those of its header"
    if stream.continuous and frames[-1] - frames[0] != len(frames) - 1:
        return "its frames are not consecutive"
    return None


def is_corruption(error: BaseException | None) -> bool:
    """Whether the error means that a row is corrupt, and not that the database is unreachable."""
    while error is not None:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_CORRUPT or isinstance(error, UnicodeDecodeError):
            return True
        if getattr(error, "sqlstate", None) in _POSTGRES_CORRUPTION:
            return True
        error = error.orig if isinstance(error, sa.exc.DBAPIError) else error.__cause__
    return False


@contextmanager
def reading_any_text(tx: Transaction) -> Iterator[None]:
    """Let SQLite return text that is not valid UTF-8.

    Otherwise one damaged byte would fail the whole query, instead of one batch's checksum.
    """
    if not isinstance(connection := tx.connection.driver_connection, sqlite3.Connection):
        yield
        return
    usual = connection.text_factory
    connection.text_factory = partial(str, encoding="utf-8", errors="replace")
    try:
        yield
    finally:
        connection.text_factory = usual
