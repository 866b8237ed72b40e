"""Writes the audio that goes with tiers: a channel for each speaker, free of drift, from time zero.

It is one file, because ELAN plays only the first linked file, and Praat edits with one sound.
"""

from fractions import Fraction
from pathlib import Path

import numpy as np
import soundfile

from deixis.clocks import SECOND_NS
from deixis_server.formats.wav.writer import container_for
from deixis_server.jobs.work import Progress
from deixis_server.session.resampling.selection import Selection, select
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Recording, concatenate

_WINDOW_S = 2


def write_voices(recording: Recording, path: Path, progress: Progress) -> list[str]:
    """Returns each channel's speaker. If there is no speaker, no file is written."""
    streams = [
        stream
        for stream in audio.audio_streams(recording)
        if any(stream.description.speakers) and not audio.is_silence(stream)
    ]
    if not streams:
        return []
    speakers = list(dict.fromkeys(name for s in streams for name in s.description.speakers if name))
    rate_hz = max(map(audio.rate_hz, streams))
    width = 2 if all(stream.description.dtype == "int16" for stream in streams) else 3
    length = recording.timeline.duration_ns * rate_hz / SECOND_NS
    container = container_for(length * len(speakers) * width)
    with soundfile.SoundFile(
        path, "w", rate_hz, len(speakers), f"PCM_{8 * width}", format=container
    ) as file:
        for start_ns in range(0, recording.timeline.duration_ns, _WINDOW_S * SECOND_NS):
            start_s = start_ns // SECOND_NS
            window = Selection(start_s, start_s + _WINDOW_S, Fraction(rate_hz))
            blocks = [concatenate(s, select(recording, s, window).blocks) for s in streams]
            sound = np.zeros((len(blocks[0]), len(speakers)), np.float32)
            # Where a speaker has two microphones, the second only fills the first one's gaps.
            for stream, block in reversed(list(zip(streams, blocks, strict=True))):
                present = block.per_sample["present"] > 0
                for channel, name in reversed(list(enumerate(stream.description.speakers))):
                    if name:
                        values = block.per_row["values"][:, channel]
                        np.copyto(sound[:, speakers.index(name)], values, where=present)
            file.write(np.nan_to_num(sound).clip(-1, 1))
            progress(file.frames / length, "Resampling the sound")
    return speakers
