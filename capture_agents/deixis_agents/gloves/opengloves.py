"""Reads a glove that speaks OpenGloves' alpha encoding: a line of keys and numbers a sample."""

import re
from contextlib import closing
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.errors import BadInputError
from deixis.fields import Role
from deixis.streams import Array, Column, StreamDescription
from deixis_agents.gloves.hands import FINGERS
from deixis_agents.runtime.collector import Collector
from deixis_agents.serial_port import SerialPort

BAUD = 115_200
CHANNELS = ("curl", "splay", "joint_a", "joint_b", "joint_c", "joint_d")

_KEYS = [
    [finger, f"({finger}B)", *(f"({finger}A{joint})" for joint in "ABCD")] for finger in "ABCDE"
]
_BUTTONS = "HIJKLMNO"
_FIELD = re.compile(r"([A-Z]|\([A-Z]{2,3}\))(\d{0,6})", re.ASCII)
_LONGEST_LINE = 1000
_SILENCE_NS = 1500 * MILLISECOND_NS
_SHOWN_NS = 10 * SECOND_NS
_GARBLED = "The glove sent lines that cannot be read. If this goes on, check --baud and its cable."
_LEGACY = "The glove speaks the legacy encoding. Set its firmware to the alpha encoding."


class GloveLine(NamedTuple):
    fingers: Array
    stick: list[float]
    trigger: float
    buttons: list[bool]


def parse_line(line: bytes) -> GloveLine:
    """Missing values are NaN. A line has no checksum, so any oddity rejects the whole line."""
    text = line.decode("latin-1").strip()
    found = _FIELD.findall(text)
    fields = dict(found)
    whole = "".join(key + digits for key, digits in found) == text and len(fields) == len(found)

    def numbers(keys: list[str]) -> list[float]:
        return [float(fields.get(key) or "nan") for key in keys]

    values = np.array([numbers(keys) for keys in _KEYS])
    if not whole or np.isnan(values).all():
        raise BadInputError(f"{line[:40]!r} is not OpenGloves' alpha encoding")
    return GloveLine(
        values, numbers(["F", "G"]), numbers(["P"])[0], [key in fields for key in _BUTTONS]
    )


@dataclass(frozen=True)
class OpenGlove:
    """The device for one glove. A glove sends neither its hand nor its full scale."""

    port: str
    hand: Literal["left", "right"]
    wearer: Role | None = "main"
    baud: int = BAUD
    full_scale: int = 4095

    def description(self) -> StreamDescription:
        return StreamDescription(
            name=f"fingers/{self.hand}",
            kind="finger_curls",
            timing="uneven",
            dtype="float32",
            shape=(len(FINGERS), len(CHANNELS)),
            items=FINGERS,
            channels=CHANNELS,
            extras=(
                Column(name="stick", dtype="float32", shape=(2,)),
                Column(name="trigger", dtype="float32"),
                Column(name="buttons", dtype="uint8", shape=(len(_BUTTONS),)),
            ),
            units=f"counts of {self.full_scale}",
            bits=self.full_scale.bit_length(),
            wearer=self.wearer,
        )

    def __call__(self, collector: Collector) -> None:
        port = SerialPort(self.port, self.baud, collector)
        rest, heard_ns, complaint, complaint_ns = b"", 0, "", 0
        with closing(collector.open(self.description())) as stream:
            for data, host_ns, fresh in port.read():
                if fresh:
                    # If the glove is already sending, the first line is incomplete.
                    rest, heard_ns, partial = b"", host_ns, bool(data)
                *lines, rest = (rest + data).split(b"\n")
                if len(rest) > _LONGEST_LINE:
                    lines, rest = [*lines, rest], b""
                if lines:
                    # Force-feedback firmware waits up to a second for a line. An empty one
                    # moves no servo.
                    port.answer(b"\n")
                    lines, partial = lines[partial:], False
                for line in filter(bytes.strip, lines):
                    try:
                        sample, stick, trigger, on = parse_line(line)
                    except BadInputError as error:
                        complaint = _LEGACY if line.count(b"&") > 4 else _GARBLED
                        complaint_ns = host_ns
                        collector.report_gap("malformed_packet", f"{error}.", host_ns, stream)
                        stream.next_frame += 1
                        continue
                    stream.add(sample, host_ns=host_ns, stick=stick, trigger=trigger, buttons=on)
                    heard_ns = host_ns
                problem = complaint if complaint and host_ns - complaint_ns < _SHOWN_NS else None
                if host_ns - heard_ns > _SILENCE_NS and not problem:
                    problem = f"{self.port} is open, but the glove sends nothing. Check its power."
                collector.set_problem("glove", problem)
