"""Reads one speaker's microphone from a session, with the other speakers' bleed removed."""

from collections.abc import Iterator, Sequence

import numpy as np

from deixis.clocks import SECOND_NS
from deixis_server.annotation.speech import crosstalk
from deixis_server.annotation.speech.transcriber import to_model_rate
from deixis_server.annotation.speech.vad import RATE_HZ, Audio
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.models import StreamTimeline
from deixis_server.storage.sessions import MARGIN_NS
from deixis_server.storage.transcripts import AudioSource

# Utterances that are further apart than this are faster to read separately.
_READ_THROUGH_S = 20


def without_bleed(
    recording: Recording,
    source: AudioSource,
    first: int,
    end: int,
    find_speech: crosstalk.FindSpeech,
) -> Audio:
    """Return the frames first <= n < end without bleed, at the models' sample rate."""
    rate_hz = audio.rate_hz(recording.stream(source.stream_id))
    if len(_worn(recording)) == 1:
        return _read(recording, source, first, end)
    parts = []
    for start, stop, keep in crosstalk.blocks(first, end, rate_hz):
        own = _read(recording, source, start, stop)
        others = list(_others(recording, source, start, stop, len(own)))
        parts.append(crosstalk.remove(own, others, find_speech)[keep])
    return np.concatenate(parts)


def clips(
    recording: Recording,
    source: AudioSource,
    ranges: Sequence[tuple[int, int]],
    find_speech: crosstalk.FindSpeech,
) -> list[Audio]:
    """Return `without_bleed` for each of these frame ranges, which must be in order."""
    rate_hz = audio.rate_hz(recording.stream(source.stream_id))
    for index in range(1, len(ranges)):
        if ranges[index][0] - ranges[index - 1][1] > _READ_THROUGH_S * rate_hz:
            halves = ranges[:index], ranges[index:]
            return [clip for half in halves for clip in clips(recording, source, half, find_speech)]
    first = ranges[0][0]
    voice = without_bleed(recording, source, first, max(end for _, end in ranges), find_speech)
    return [voice[slice(*((n - first) * RATE_HZ // rate_hz for n in each))] for each in ranges]


def arrived_until(recording: Recording, source: AudioSource) -> int | None:
    """Return the frame up to which all microphones' audio has arrived, or None after Stop."""
    if recording.session.state != "recording":
        return None
    ends_ns: dict[str, int] = {}
    for stream, _ in _worn(recording):
        name = stream.description.name
        ends_ns[name] = max(
            [ends_ns.get(name, 0), *(p.extent_ns[1] for p in stream.clock_segments)]
        )
    # The margin is left out. If Stop was pressed during this read, it is not a part of the session.
    edge_ns = min(ends_ns.values()) - MARGIN_NS
    segments = [p for p in recording.stream(source.stream_id).clock_segments if p.run == source.run]
    begun = [segment for segment in segments if segment.extent_ns[0] <= edge_ns] or segments[:1]
    return begun[-1].map.first_reaching(edge_ns)


def _worn(recording: Recording) -> list[tuple[StreamTimeline, int]]:
    """Return the channels that have a speaker. Others, such as timecode, are not microphones."""
    return [
        (stream, channel)
        for stream in audio.audio_streams(recording)
        for channel, speaker in enumerate(stream.description.speakers)
        if speaker
    ]


def _read(recording: Recording, source: AudioSource, first: int, end: int) -> Audio:
    rate_hz = audio.rate_hz(recording.stream(source.stream_id))
    return to_model_rate(audio.read_channel(recording, source, first, end), rate_hz)


def _others(
    recording: Recording, source: AudioSource, first: int, end: int, length: int
) -> Iterator[crosstalk.MicrophoneSignal]:
    segment = recording.stream(source.stream_id).segment_near(source.run, (first + end) // 2)
    start_ns, end_ns = segment.map.at(first), segment.map.at(end)
    priority = True
    for stream, channel in _worn(recording):
        if (stream.id, channel) == (source.stream_id, source.channel):
            priority = False
        elif stream.id == source.stream_id:
            beside = _read(recording, source._replace(channel=channel), first, end)
            yield crosstalk.MicrophoneSignal(beside, priority)
        else:
            placed = np.zeros(length, np.float32)
            for other in stream.clock_segments:
                if spans := other.spans_within(start_ns, end_ns):
                    there = AudioSource(source.session_id, stream.id, other.run, channel)
                    part = _read(recording, there, spans[0][0], spans[-1][1])
                    at = max(0, other.map.at(spans[0][0]) - start_ns) * RATE_HZ // SECOND_NS
                    placed[at : at + len(part)] = part[: max(0, length - at)]
            yield crosstalk.MicrophoneSignal(placed, priority, same_clock=False)
