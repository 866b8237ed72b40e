"""OpenGloves and MIDI timecode through pyserial, on pseudo-terminals."""

import os
import pty
import tty
from contextlib import closing
from types import SimpleNamespace

import mido
import numpy as np
import pytest

from deixis.errors import BadInputError
from deixis.timecode import RATES, Label
from deixis_agents import serial_port
from deixis_agents.gloves.opengloves import OpenGlove, parse_line
from deixis_agents.mtc.decoder import MtcDecoder
from deixis_agents.mtc.device import Mtc
from tests.support.devices import gathering
from tests.support.processes import until


class Socket:
    """A USB socket: the port has its name only while something is plugged in."""

    def __init__(self, path):
        self.path, self.device = path, None

    def plug(self):
        self.device, self._port = pty.openpty()
        tty.setraw(self._port)
        self.path.symlink_to(os.ttyname(self._port))

    def write(self, data):
        os.write(self.device, data)

    def close(self):
        if self.device is not None:
            self.path.unlink()
            os.close(self.device)
            os.close(self._port)
            self.device = None


@pytest.fixture
def usb(tmp_path):
    with closing(Socket(tmp_path / "ttyUSB0")) as socket:
        yield socket


def test_a_line_is_read_by_its_keys_in_any_order():
    line = parse_line(b"(BB)2000E5D4C3B2A1F10G20P30HL(CAD)77\r")
    assert line.fingers[:, 0].tolist() == [1, 2, 3, 4, 5]
    assert (line.fingers[1, 1], line.fingers[2, 5], np.isnan(line.fingers).sum()) == (2000, 77, 23)
    assert (line.stick, line.trigger, np.flatnonzero(line.buttons).tolist()) == (
        [10, 20],
        30,
        [0, 4],
    )


@pytest.mark.parametrize(
    "line",
    [
        b"12B2C3",
        b"A1B2A1B2",
        b"rst:0x1 (POWERON_RESET)",
        b"A1\xffB2",
        b"1&2&3&4&5",
        b"F1G2",
        b"A1(B",
    ],
)
def test_a_garbled_line_is_refused_whole(line):
    with pytest.raises(BadInputError, match="alpha encoding"):
        parse_line(line)


def test_a_glove_is_waited_for_unplugged_and_picked_up_again(usb):
    with gathering(OpenGlove(str(usb.path), "left")) as got:
        for first in (100, 200):
            until(lambda: got.problem("Plug it in"))
            usb.plug()
            until(lambda: got.problem("sends nothing") and not got.problem("Plug it in"))
            before = len(got.frames("fingers/left"))
            usb.write(b"\nA%dB2C3D4E5\nA%d" % (first, first + 1))
            # Force-feedback firmware sends its next line once it has had one.
            assert os.read(usb.device, 1) == b"\n"
            usb.write(b"B2C3D4E5\r\n\xfe\xfe\nA%dB2C3D4E5\n" % (first + 2))
            until(lambda: len(got.frames("fingers/left")) == before + 3)  # noqa: B023
            assert got.problem("check --baud")
            got.collector.set_problem("glove", None)
            usb.close()
            if first == 100:
                until(lambda: "unplugged" in {gap.cause for gap in got.take().gaps})
    assert got.array("fingers/left")[:, 0, 0].tolist() == [100, 101, 102, 200, 201, 202]
    assert got.frames("fingers/left") == [0, 1, 3, 4, 5, 7]


def test_an_adapter_is_found_again_under_another_name(usb, tmp_path, monkeypatch):
    with closing(Socket(tmp_path / "ttyUSB1")) as other:

        def comports():
            plugged = [each for each in (usb, other) if each.device is not None]
            return [
                SimpleNamespace(device=str(s.path), vid=1, pid=2, serial_number="A7")
                for s in plugged
            ]

        monkeypatch.setattr(serial_port.list_ports, "comports", comports)
        usb.plug()
        with gathering(OpenGlove(str(usb.path), "left")) as got:
            until(lambda: usb.write(b"A1\n") or got.frames("fingers/left"))
            usb.close()
            other.plug()
            until(
                lambda: (
                    other.write(b"A2\n")
                    or (got.frames("fingers/left") and 2 in got.array("fingers/left"))
                )
            )


def quarter_frames(label, code):
    """Written by mido."""
    hours, minutes, seconds, frames = label
    nibbles = [
        part
        for byte in (frames, seconds, minutes, code << 5 | hours)
        for part in (byte & 15, byte >> 4)
    ]
    return [
        bytes(mido.Message("quarter_frame", frame_type=n, frame_value=value).bin())
        for n, value in enumerate(nibbles)
    ]


@pytest.mark.parametrize(("code", "name"), list(enumerate(["24", "25", "29.97df", "30"])))
def test_mtc_names_the_frame_at_its_first_piece_through_midnight_and_other_midi(code, name):
    rate = RATES[name]
    pieces = [piece for n in range(-6, 6, 2) for piece in quarter_frames(rate.label(n), code)]
    others = [mido.Message("note_on"), mido.Message("sysex", data=[0x7F, 0x7F, 1, 1, 1, 2, 3, 4])]
    decoder, frames = MtcDecoder(), []
    for time_ns, piece in list(enumerate(pieces))[3:]:
        clock = bytes(mido.Message("clock").bin())
        frames += decoder.feed(piece[:1] + clock, time_ns)
        frames += decoder.feed(piece[1:] + bytes(others[time_ns % 2].bin()), time_ns + 1)
    assert frames == [(rate.label(n), rate, 4 * (n + 6)) for n in range(-4, 6)]


def test_a_spoilt_mtc_set_is_left_out():
    labels = [Label(1, 0, 0, 2 * n) for n in range(8)]
    sets = [quarter_frames(label, 1) for label in labels]
    sets[2][4], sets[5][3] = b"\xf1\x49", b""
    frames = MtcDecoder().feed(b"".join(piece for each in sets for piece in each), 0)
    assert [frame.label for frame in frames[::2]] == [labels[n] for n in (0, 1, 3, 4, 6, 7)]


def test_mtc_is_recorded_from_a_port_at_the_rate_that_the_lab_names(usb):
    usb.plug()
    with gathering(Mtc(str(usb.path), 38_400, RATES["29.97"])) as got:
        until(lambda: got.problem("No MIDI timecode"))
        usb.write(b"".join(piece for n in (0, 2, 4) for piece in quarter_frames((1, 0, 0, n), 3)))
        until(lambda: got.frames("timecode") == list(range(108_000, 108_006)))
    assert got.description("timecode").timecode_rate == RATES["29.97"]
    assert got.array("timecode")[-1].tolist() == [1, 0, 0, 5]
