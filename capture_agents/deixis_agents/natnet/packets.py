"""NatNet's framing and its handshake. Everything is little-endian and unpadded."""

import socket
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from deixis.errors import BadInputError
from deixis.streams import Array

Version = tuple[int, int]

OLDEST_VERSION: Version = (2, 9)
NEWEST_VERSION: Version = (4, 5)
COMMAND_PORT = 1510
DATA_PORT = 1511
MULTICAST_GROUP = "239.255.42.99"

_HEADER = struct.Struct("<HH")


class MessageId(IntEnum):
    CONNECT = 0
    SERVER_INFO = 1
    REQUEST = 2
    RESPONSE = 3
    REQUEST_MODELS = 4
    MODELS = 5
    FRAME = 7
    DISCONNECT = 9
    KEEP_ALIVE = 10
    ECHO = 12
    ECHO_REPLY = 13
    DISCOVERY = 14
    NOT_UNDERSTOOD = 100


class MalformedPacketError(BadInputError):
    pass


def show(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def pack(message: MessageId, payload: bytes = b"") -> bytes:
    return _HEADER.pack(message, len(payload)) + payload


def unpack(packet: bytes) -> tuple[int, bytes]:
    """A packet's message id and payload."""
    message, length = PacketReader(packet).values("HH")
    if length != len(packet) - _HEADER.size:
        raise MalformedPacketError(f"it has {len(packet)} bytes but announces {length + 4}")
    return message, packet[_HEADER.size :]


class PacketReader:
    """Reads a payload from start to end, and checks every count against the bytes left."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.offset = 0

    @property
    def left(self) -> int:
        return len(self._data) - self.offset

    def skip(self, size: int) -> int:
        """Returns where the skipped bytes start."""
        if not 0 <= size <= self.left:
            raise MalformedPacketError(
                f"{size} bytes are needed at byte {self.offset}, and {self.left} are left"
            )
        self.offset += size
        return self.offset - size

    def values(self, layout: str) -> tuple[Any, ...]:
        layout = "<" + layout
        return struct.unpack_from(layout, self._data, self.skip(struct.calcsize(layout)))

    def integer(self) -> int:
        start = self.skip(4)
        return int.from_bytes(self._data[start : self.offset], "little", signed=True)

    def count(self) -> int:
        count = self.integer()
        if not 0 <= count <= self.left:
            raise MalformedPacketError(
                f"a count of {count} at byte {self.offset - 4} exceeds the {self.left} bytes left"
            )
        return count

    def text(self) -> str:
        end = self._data.find(b"\0", self.offset)
        if end < 0:
            raise MalformedPacketError(f"the name at byte {self.offset} has no end")
        start = self.skip(end + 1 - self.offset)
        # Motive may use the Windows code page. Escaping keeps two such names apart.
        return self._data[start:end].decode(errors="backslashreplace")

    def array(self, dtype: np.dtype[Any], count: int) -> Array:
        return np.frombuffer(self._data, dtype, count, self.skip(count * dtype.itemsize))

    def expect_offset(self, offset: int, what: str) -> None:
        if self.offset != offset:
            raise MalformedPacketError(f"{what} should end at byte {offset}, not at {self.offset}")

    def expect_end(self, what: str) -> None:
        self.expect_offset(len(self._data), what)


@dataclass(frozen=True)
class Identity:
    """The fields with which the connect, discovery and server info packets all begin."""

    name: str
    app_version: tuple[int, ...]
    version: Version

    @classmethod
    def read(cls, reader: PacketReader) -> "Identity":
        name, *versions = reader.values("256s8B")
        return cls(
            PacketReader(name + b"\0").text(), tuple(versions[:4]), (versions[4], versions[5])
        )

    def to_bytes(self) -> bytes:
        return struct.pack("<256s8B", self.name.encode(), *self.app_version, *self.version, 0, 0)


@dataclass(frozen=True)
class ServerInfo:
    """Before NatNet 3.0, this has no clock frequency and no transmission settings."""

    identity: Identity
    ticks_per_s: int | None = None
    data_port: int | None = None
    multicast: bool | None = None
    group: str | None = None


def decode_server_info(payload: bytes) -> ServerInfo:
    reader = PacketReader(payload)
    identity = Identity.read(reader)
    if identity.version < (3, 0) or not reader.left:
        return ServerInfo(identity)
    ticks_per_s, data_port, multicast, group = reader.values("QH?4s")
    return ServerInfo(identity, ticks_per_s or None, data_port, multicast, socket.inet_ntoa(group))


def decode_echo_reply(payload: bytes) -> tuple[int, int]:
    """The client's stamp, and the server's ticks in the middle of the round trip."""
    stamp, ticks = PacketReader(payload).values("QQ")
    return stamp, ticks
