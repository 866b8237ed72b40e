"""Records MIDI timecode from a serial port."""

from contextlib import closing
from dataclasses import dataclass

from deixis.timecode import TimecodeRate
from deixis_agents.mtc.decoder import MtcDecoder
from deixis_agents.runtime.collector import Collector
from deixis_agents.serial_port import SerialPort
from deixis_agents.timecode import TimecodeRecorder

MIDI_BAUD = 31_250


@dataclass(frozen=True)
class Mtc:
    """The MTC device. Give `rate` for 23.976 and 29.97, which MTC has no code for."""

    port: str
    baud: int = MIDI_BAUD
    rate: TimecodeRate | None = None

    def __call__(self, collector: Collector) -> None:
        decoder, opened_ns = MtcDecoder(), 0
        with closing(TimecodeRecorder(collector)) as recorder:
            for data, host_ns, fresh in SerialPort(self.port, self.baud, collector).read():
                if fresh:
                    decoder, opened_ns = MtcDecoder(), host_ns
                for label, rate, began_ns in decoder.feed(data, host_ns):
                    fits = self.rate and self.rate.labels_per_s == rate.labels_per_s
                    recorder.add(label, self.rate if self.rate and fits else rate, began_ns)
                collector.set_problem(
                    "timecode",
                    f"No MIDI timecode on {self.port}. Check that its source is running, and "
                    f"that the adapter's speed is --baud {self.baud}."
                    if recorder.is_lost(host_ns, opened_ns)
                    else None,
                )
