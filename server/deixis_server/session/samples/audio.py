"""A session's audio, by microphone and by frame."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.streams import to_full_scale
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.models import StreamTimeline
from deixis_server.storage import transcripts
from deixis_server.storage.transcripts import AudioSource

_LARGEST_DRIFT_NS = 10 * MILLISECOND_NS


class AudioSpan(NamedTuple):
    """A run of audio without a gap, and where it starts in the WAV file of the raw samples."""

    run: str
    first_frame: int
    end_frame: int
    wav_sample: int


def audio_streams(recording: Recording) -> list[StreamTimeline]:
    return [stream for stream in recording.timeline.streams if stream.description.kind == "audio"]


def is_silence(stream: StreamTimeline) -> bool:
    """Whether this is the generated stream that anchors a transcript imported without audio."""
    return stream.description.name.endswith("/silence")


def rate_hz(stream: StreamTimeline) -> int:
    return max(1, round(stream.description.nominal_rate_hz or 1))


def stretches(recording: Recording, stream: StreamTimeline) -> list[AudioSpan]:
    """The gapless runs.

    In the WAV file each starts at its time, or just after the run before it.
    """
    found: list[AudioSpan] = []
    free_sample = 0
    for segment in stream.clock_segments:
        for first, end in segment.spans_within(0, recording.timeline.duration_ns):
            sample = max(free_sample, segment.map.at(first) * rate_hz(stream) // SECOND_NS)
            if segment.map.at(first - 1) < 0:
                sample = free_sample
            found.append(AudioSpan(segment.run, first, end, sample))
            free_sample = sample + end - first
    return found


def drifts(recording: Recording, stream: StreamTimeline) -> bool:
    """Whether the raw samples, played at their nominal rate, stray from the session's time."""
    for run, first, end, wav_sample in stretches(recording, stream):
        frames = np.linspace(first, end - 1, 64).astype(np.int64)
        played_ns = (frames - first + wav_sample) * (SECOND_NS / rate_hz(stream))
        if abs(played_ns - stream.segment_near(run, first).map(frames)).max() > _LARGEST_DRIFT_NS:
            return True
    return False


def speakers(recording: Recording) -> list[str]:
    """The microphones' speakers, then any others whom an imported transcript names."""
    named = [name for stream in audio_streams(recording) for name in stream.description.speakers]
    with recording.database.read() as tx:
        named += transcripts.imported_speakers(tx, recording.session.id)
    return list(dict.fromkeys(name for name in named if name))


def read_channel(
    recording: Recording, source: AudioSource, first: int, end: int
) -> Iterator[NDArray[np.float32]]:
    """Exactly the frames first <= n < end, in parts, with silence for any that are missing."""
    position = first
    for block in recording.read_frames(recording.stream(source.stream_id), source.run, first, end):
        frames = block.per_sample["frame"]
        part = np.zeros(int(frames[-1]) + 1 - position, np.float32)
        part[frames - position] = to_full_scale(block.per_row["values"][:, source.channel])
        position += len(part)
        yield part
    yield np.zeros(end - position, np.float32)
