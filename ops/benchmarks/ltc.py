"""Our LTC decoder beside libltc, on the same audio: `ops/bench ltc`."""

import statistics
import time
from collections.abc import Callable

import libltc
import numpy as np
from scipy import signal

from deixis.ltc.decoder import LtcDecoder
from deixis.streams import Array
from deixis.timecode import RATES, Label

RATE_HZ, SECONDS, REPEATS = 48_000, 120, 5

Frames = list[tuple[Label, int]]


def ours(audio: Array, block: int = 4 * RATE_HZ) -> Frames:
    decoder = LtcDecoder(RATE_HZ)
    frames = [f for n in range(0, len(audio), block) for f in decoder.feed(audio[n : n + block])]
    return [(frame.label, frame.sample) for frame in frames + decoder.finish()]


def theirs(audio: Array) -> Frames:
    return [(label, sample) for label, sample, _, _ in libltc.decode(audio, RATE_HZ / 30)]


def measure(decode: Callable[[Array], Frames], audio: Array, written: dict[Label, int]) -> str:
    """A frame is wrong if it is not within half a frame of where its label was written."""
    took_s = []
    for _ in range(REPEATS):
        began = time.process_time()
        frames = decode(audio)
        took_s.append(time.process_time() - began)
    off = np.array([abs(sample - written.get(label, -RATE_HZ)) for label, sample in frames])
    read, wrong = np.sum(off < RATE_HZ / 60), np.sum(off >= RATE_HZ / 60)
    return (
        f"{100 * read / len(written):.1f}% | {wrong} | {SECONDS / statistics.median(took_s):,.0f}"
    )


def main() -> None:
    clean, written = libltc.encode(RATES["30"], Label(10, 0, 0, 0), 30 * SECONDS)
    clean /= 2
    noise = np.random.default_rng(0).normal(0, clean.std(), len(clean))
    hum = 0.8 * np.sin(np.arange(len(clean)) * 314 / RATE_HZ)
    high_pass = signal.butter(2, 2000, "high", fs=RATE_HZ, output="sos")
    inputs = {
        "Clean": clean,
        "-55 dBFS": clean / np.abs(clean).max() * 10 ** (-55 / 20),
        "High-passed at 2 kHz": signal.sosfilt(high_pass, clean),
        "Only a spike at each edge": np.diff(clean, prepend=0),
        "Under mains hum of ten times its peak": clean / 3 + hum,
        "DC offset above the peak": clean + 0.5,
        "10 dB SNR": clean + noise / 10 ** (10 / 20),
        "6 dB SNR": clean + noise / 10 ** (6 / 20),
    }
    print("| Input | Deixis: read | wrong | x real time | libltc: read | wrong | x real time |")
    print("|---|---|---|---|---|---|---|")
    for name, audio in inputs.items():
        pcm = np.rint(32767 * audio.clip(-1, 1)).astype(np.int16)
        results = (measure(decode, pcm, dict(written)) for decode in (ours, theirs))
        print(f"| {name} | {' | '.join(results)} |", flush=True)
    live = measure(lambda pcm: ours(pcm, RATE_HZ // 50), clean.astype(np.float32), dict(written))
    print(f"| Clean, fed in blocks of 20 ms | {live} | | | |")


if __name__ == "__main__":
    main()
