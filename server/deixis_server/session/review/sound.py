"""A session's microphones on its timeline: some seconds to play, and waveform peaks to draw."""

import math
from fractions import Fraction

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError
from deixis.streams import Array, to_full_scale
from deixis_server.session.model import Session
from deixis_server.session.resampling.selection import Selection, select
from deixis_server.session.review.overview import heard_channels
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.models import StreamTimeline

WINDOW_S, RATE_HZ = 4, 24_000
TILE_S, PEAKS_HZ = 20, 100
MAX_MICROPHONES = 128


def numbered_ns(recording: Recording, number: int, length_s: int) -> tuple[int, int]:
    """The start and end of one of the equal parts in which a session is fetched.

    The last is shorter.
    """
    duration_ns, length_ns = recording.timeline.duration_ns, length_s * SECOND_NS
    if not 0 <= number * length_ns < duration_ns:
        last = math.ceil(duration_ns / length_ns) - 1
        raise BadInputError(f"The session's parts of {length_s} s are numbered 0 to {last}.")
    return number * length_ns, min((number + 1) * length_ns, duration_ns)


def sound(recording: Recording, number: int) -> bytes:
    """On the session's grid, so that windows join seamlessly and drift does not build up."""
    start_ns, end_ns = numbered_ns(recording, number, WINDOW_S)
    wanted = Selection(start_ns / SECOND_NS, end_ns / SECOND_NS, Fraction(RATE_HZ))
    streams = list(filter(heard_channels, audio.audio_streams(recording)))
    if (count := sum(len(heard_channels(each)) for each in streams)) > MAX_MICROPHONES:
        raise BadInputError(
            f"The session has {count:,} microphones, and review plays up to {MAX_MICROPHONES}. "
            "Download its WAV files to hear them."
        )
    parts = []
    for stream in streams:
        blocks, channels = select(recording, stream, wanted).blocks, heard_channels(stream)
        heard = (np.nan_to_num(b.per_row["values"][:, channels]).clip(-1, 1) for b in blocks)
        values = np.concatenate([np.rint(32767 * each).astype("<i2") for each in heard])
        parts.append(values.T.tobytes())
    return b"".join(parts)


def peaks(session: Session, number: int) -> bytes:
    recording = session.recording
    window_ns = numbered_ns(recording, number, TILE_S)

    def measure() -> bytes:
        streams = filter(heard_channels, audio.audio_streams(recording))
        return b"".join(_peaks(recording, stream, *window_ns).tobytes() for stream in streams)

    return session.derived(f"peaks-{number}x{TILE_S}s", session.details.revision, measure)


def _peaks(recording: Recording, stream: StreamTimeline, start_ns: int, end_ns: int) -> Array:
    channels = heard_channels(stream)
    edges_ns = start_ns + np.arange(TILE_S * PEAKS_HZ) * (SECOND_NS // PEAKS_HZ)
    found = np.zeros((len(channels), len(edges_ns)), np.float32)
    for block in recording.read(stream, start_ns, end_ns):
        firsts = np.searchsorted(block.per_sample["time_ns"], edges_ns)
        filled = np.diff(firsts, append=len(block)) > 0
        for row, channel in enumerate(channels):
            sizes = np.abs(to_full_scale(block.per_row["values"][:, channel]))
            found[row, filled] = np.fmax(
                found[row, filled], np.fmax.reduceat(sizes, firsts[filled])
            )
    # The square root keeps quiet speech visible in a byte.
    return np.asarray(np.rint(255 * np.sqrt(found.clip(0, 1))), np.uint8)
