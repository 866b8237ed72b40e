"""Runs `deixis` on a PC that can sleep: `laptop.py CLOCK_FILE ARGUMENTS`.

Whoever stops this process for a while adds that time to CLOCK_FILE before waking it. The counters
then have paused and the boot clock has not, which is what a suspend looks like on Linux. There is
one more command, `card`: an audio agent whose every sample says which one it is.
"""

import mmap
import struct
import sys
import threading
import time
from pathlib import Path

import numpy as np

RATE_HZ = 16_000
_BLOCK = RATE_HZ // 50
_BITS = 13
_SCRAMBLE, _MODULUS = 40_503_331, 2 ** (2 * _BITS)

true_ns = time.perf_counter_ns


def sound(numbers):
    """Two channels of quiet noise, which repeat after 70 minutes."""
    return np.column_stack(divmod(numbers * _SCRAMBLE % _MODULUS, 2**_BITS)).astype(np.int16)


def numbers_of(samples, about_ns):
    """`about_ns`, their time since sample 0, only says in which repeat they lie."""
    high, low = samples.astype(np.int64).T
    numbers = (high << _BITS | low) * pow(_SCRAMBLE, -1, _MODULUS) % _MODULUS
    return numbers + np.rint((about_ns / 1e9 * RATE_HZ - numbers) / _MODULUS).astype(int) * _MODULUS


class Card:
    """Sample n is captured n periods after `zero_ns` of true time, unless the PC is asleep."""

    sample_format, rate_hz, channels = "int16", RATE_HZ, 2

    def __init__(self, zero_ns, slept_ns):
        self._zero_ns, self._slept_ns = zero_ns, slept_ns

    def open(self, on_block):
        closed = threading.Event()
        closed.close = closed.set
        threading.Thread(target=self._play, args=(on_block, closed), daemon=True).start()
        return closed

    def _play(self, on_block, closed):
        slept_ns = None
        while not closed.wait(_BLOCK / RATE_HZ / 2):
            due = (true_ns() - self._zero_ns) * RATE_HZ // 10**9
            if slept_ns != (slept_ns := self._slept_ns()):
                first = due
            if due - first >= _BLOCK:
                on_block(sound(np.arange(first, due)).tobytes(), first / RATE_HZ, False)
                first = due


def main(clock_file, *arguments):
    with Path(clock_file).open("rb") as file:
        shared = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)

    def slept_ns():
        return struct.unpack_from("q", shared)[0]

    def counter_ns():
        while True:
            before_ns, now_ns = slept_ns(), true_ns()
            if before_ns == slept_ns():
                return now_ns - before_ns

    # Before Deixis is imported, which binds them.
    time.perf_counter_ns, time.monotonic = counter_ns, lambda: counter_ns() / 1e9
    from deixis_agents.cli import options
    from deixis_server.cli import main as cli

    @cli.app.command()
    def card(zero_ns: int, hub: str = "", spool: str = "", spool_gb: float = 20):
        from deixis_agents.audio.device import Microphones

        settings = options.agent_settings("audio", hub, Path(spool), spool_gb)
        options.run_agent(Microphones(Card(zero_ns, slept_ns), {}), settings)

    sys.argv = ["deixis", *arguments]
    cli.main()


if __name__ == "__main__":
    main(*sys.argv[1:])
