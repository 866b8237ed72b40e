"""Decodes the messages in an OSC packet. A bundle's time tag is ignored."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pythonosc.osc_message import OscMessage, ParseError
from pythonosc.parsing import osc_types

from deixis.errors import BadInputError

_BUNDLE = b"#bundle\0"
_BUNDLE_HEAD = len(_BUNDLE) + 8


class Message(NamedTuple):
    address: str
    types: str
    arguments: list[Any]

    def numbers(self, *counts: int, skip: int = 0) -> list[float]:
        """The arguments after the first `skip`, which must be so many numbers or booleans."""
        if len(self.arguments) - skip not in counts or self.types.strip("ihfdTF"):
            wanted = " or ".join(str(count + skip) for count in counts)
            raise BadInputError(
                f"{self.address} must have {wanted} numbers, not the types {self.types[:12]!r} "
                f"({len(self.types)} in all)"
            )
        return self.arguments[skip:]


def messages(packet: bytes) -> Iterator[Message]:
    # python-osc's own walk through a bundle never ends if a size is negative.
    waiting = [packet]
    while waiting:
        data = waiting.pop()
        if not data.startswith(_BUNDLE):
            yield _message(data)
            continue
        parts, offset = [], _BUNDLE_HEAD
        while offset < len(data):
            start = offset + 4
            offset = start + int.from_bytes(data[offset:start], "big")
            if offset > len(data):
                raise BadInputError("a bundle is cut short")
            parts.append(data[start:offset])
        waiting += reversed(parts)


def _message(data: bytes) -> Message:
    if not data.startswith(b"/"):
        raise BadInputError(f"a packet that begins with {data[:8]!r} is not OSC")
    try:
        message = OscMessage(data)
        _, offset = osc_types.get_string(data, 0)
        types, offset = osc_types.get_string(data, offset) if data[offset:] else (",", offset)
    except (ParseError, osc_types.ParseError, ValueError) as error:
        raise BadInputError(
            f"a message to {data.partition(bytes(1))[0][:60]!r} is broken"
        ) from error
    # python-osc fills a float that was cut off with zeros.
    if len(data) - offset < 4 * sum(map(types.count, "ifhhdd")):
        raise BadInputError(f"a message to {message.address[:60]} is cut short")
    return Message(message.address[:100], types[1:], message.params)
