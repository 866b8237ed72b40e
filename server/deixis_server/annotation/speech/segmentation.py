"""Transcribes a session in two steps: it finds the utterances, and then recognises their text.

Each step reads what is stored and does only the rest. So a step can be repeated after a crash, or
when late audio has filled a gap.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from deixis.fields import new_id
from deixis_server.annotation.speech import hallucinations, microphones
from deixis_server.annotation.speech.transcriber import Transcriber
from deixis_server.annotation.speech.vad import DETECTOR
from deixis_server.annotation.speech.whisper_windows import first_window
from deixis_server.session.ranges import outside
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Recording
from deixis_server.storage import transcripts
from deixis_server.storage.database import Transaction
from deixis_server.storage.transcripts import AudioSource, RecognisedWord, Revision, StoredUtterance

log = logging.getLogger(__name__)

# Called in each writing transaction, with the share of the work that is done. It raises if the
# job has been given to another worker.
Checkpoint = Callable[[Transaction, float], None]

# Shorter stretches are skipped. They appear when a better clock fit moves a session's ends by a few
# samples.
_SHORTEST_S = 0.25
# Speech that is this near to the end of the audio so far may still continue.
_UNSETTLED_S = 1
# The length of audio that an annotator gets from a loud microphone without speech.
_LOUD_SAMPLE_S = 10


def find_utterances(recording: Recording, transcriber: Transcriber, checkpoint: Checkpoint) -> None:
    """Find and store the utterances. During a recording, only finished ones are stored."""
    overtaken = True
    while overtaken:
        unheard = list(_unheard(recording))
        stored = [_search(recording, transcriber, checkpoint, *each) for each in unheard]
        overtaken = not all(stored)


def _search(
    recording: Recording,
    transcriber: Transcriber,
    checkpoint: Checkpoint,
    source: AudioSource,
    speaker: str,
    first: int,
    end: int,
) -> bool:
    """Store the speech in some frames. Return False if another worker has searched any of them."""
    rate_hz = audio.rate_hz(recording.stream(source.stream_id))
    edge = microphones.arrived_until(recording, source)
    growing = edge is not None and end >= edge
    end = end if edge is None else min(end, edge)
    if end - first < _SHORTEST_S * rate_hz:
        return True
    samples = microphones.without_bleed(recording, source, first, end, transcriber.find_speech)
    found = [
        (first + round(start_s * rate_hz), min(end, first + round(end_s * rate_hz)))
        for start_s, end_s in transcriber.find_speech(samples)
    ]
    loud = not found and hallucinations.is_loud(samples)
    if growing:
        settled = end - _UNSETTLED_S * rate_hz
        end = min([settled, *(start for start, stop in found if stop > settled)])
        found = [(start, stop) for start, stop in found if stop <= end]
        if end <= first:
            return True
    revisions = [Revision(*each, "speech", speaker, "", "rule", DETECTOR) for each in found]
    with recording.database.write() as tx:
        checkpoint(tx, 0.0)
        transcripts.lock(tx, source.session_id)
        if any(start < end and first < stop for start, stop in transcripts.heard(tx, source)):
            return False
        transcripts.mark_heard(tx, source, first, end)
        if loud and all(c.source != source for c in transcripts.of_session(tx, source.session_id)):
            log.warning("The microphone of %s is loud, but no speech is found in it.", speaker)
            sample = first, min(end, first + _LOUD_SAMPLE_S * rate_hz)
            flags = ("loud_without_speech",)
            revisions = [Revision(*sample, "noise", speaker, "", "model", DETECTOR, flags=flags)]
        for revision in revisions:
            chunk_id = new_id()
            transcripts.add_utterance(tx, StoredUtterance(chunk_id, source, chunk_id, (revision,)))
    return True


def _unheard(recording: Recording) -> Iterator[tuple[AudioSource, str, int, int]]:
    for stream in audio.audio_streams(recording):
        shortest = _SHORTEST_S * audio.rate_hz(stream)
        for run, first, end, _ in audio.stretches(recording, stream):
            for channel, speaker in enumerate(stream.description.speakers):
                if speaker is None:
                    continue
                source = AudioSource(recording.session.id, stream.id, run, channel)
                with recording.database.read() as tx:
                    heard = transcripts.heard(tx, source)
                for start, stop in outside([(first, end)], heard):
                    if stop - start >= shortest:
                        yield source, speaker, start, stop


def unrecognised(chunks: Sequence[StoredUtterance]) -> list[StoredUtterance]:
    return [chunk for chunk in chunks if chunk.recognised is None and chunk.task_id is None]


def recognise_next(
    recording: Recording,
    transcriber: Transcriber,
    checkpoint: Checkpoint,
    vocabulary: Sequence[str] = (),
) -> bool:
    """Transcribe the utterances of one Whisper window. Return False if none was left."""
    with recording.database.read() as tx:
        chunks = transcripts.of_session(tx, recording.session.id)
    if not (waiting := unrecognised(chunks)):
        return False
    source = waiting[0].source
    rate_hz = audio.rate_hz(recording.stream(source.stream_id))
    own = [chunk for chunk in waiting if chunk.source == source]
    ranges = [(chunk.current.start_frame, chunk.current.end_frame) for chunk in own]
    count = first_window([(end - first) / rate_hz for first, end in ranges])
    clips = microphones.clips(recording, source, ranges[:count], transcriber.find_speech)
    results = transcriber.recognise(clips, vocabulary)
    with recording.database.write() as tx:
        checkpoint(tx, 1 - (len(waiting) - count) / len(chunks))
        for chunk, (first, end), result in zip(own, ranges, results, strict=False):
            words = tuple(
                RecognisedWord(
                    word, *(min(end, first + round(time_s * rate_hz)) for time_s in times_s)
                )
                for word, *times_s in result.words
            )
            revision = replace(
                chunk.current,
                kind=result.kind,
                text=result.text,
                words=words,
                flags=result.flags,
                author_kind="model",
                author=transcriber.model_name,
            )
            transcripts.revise(tx, chunk, revision)
    return True
