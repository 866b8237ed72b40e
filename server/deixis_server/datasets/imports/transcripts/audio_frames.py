"""Anchors a transcript file's utterances to audio frames of their speakers' microphones."""

from collections.abc import Sequence
from typing import NamedTuple

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError
from deixis_server.annotation.label_studio.transcript_form import OTHER_SPEAKER
from deixis_server.formats.transcripts.models import (
    SPEAKER_OPTION,
    FileUtterance,
    Options,
    ParsedTranscript,
    TextInterval,
    listed,
    spread,
)
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Recording
from deixis_server.storage.alignments import StoredAlignment, StoredWord
from deixis_server.storage.transcripts import AudioSource, RecognisedWord, Revision

# The sound of a file's last word outlasts its end mark, and must not be taken for new speech.
_FADING_S = 1


class SpeakerChannel(NamedTuple):
    speaker: str
    stream_id: str
    channel: int


class Anchored(NamedTuple):
    source: AudioSource
    revision: Revision
    alignment: StoredAlignment | None


class Anchoring:
    def __init__(
        self,
        recording: Recording,
        read: ParsedTranscript,
        options: Options,
        offset_ns: int,
        stream_id: str | None,
    ) -> None:
        self._recording, self._read, self._options = recording, read, options
        self._offset_ns = offset_ns
        self._all = [
            SpeakerChannel(speaker, stream.id, channel)
            for stream in audio.audio_streams(recording)
            for channel, speaker in enumerate(stream.description.speakers)
            if speaker and audio.stretches(recording, stream)
        ]
        offered = [each for each in self._all if stream_id in (None, each.stream_id)]
        if not offered:
            raise ConflictError(
                f"{recording.session.name} has no microphone there to put a transcript on. "
                "Import its audio first, or say who speaks on each channel."
            )
        self._seats = _seats(recording, read, offered)
        self.start_ns, self.end_ns = self._ns(read.start_s), self._ns(read.end_s + _FADING_S)

    @property
    def speakers(self) -> dict[str, str]:
        """Maps the file's speaker names to the session's."""
        return {name: speaker for name, (speaker, _) in self._seats.items()}

    @property
    def microphones(self) -> list[SpeakerChannel]:
        """All microphones of the file's speakers, including backups."""
        worn = {each.speaker for _, own in self._seats.values() for each in own}
        return [each for each in self._all if each.speaker in worn]

    def anchored(self, utterance: FileUtterance) -> Anchored | None:
        """The utterance in audio frames, or None if it lies outside the session."""
        start_ns = max(self._ns(utterance.start_s), 0)
        end_ns = min(self._ns(utterance.end_s), self._recording.timeline.duration_ns)
        if start_ns >= end_ns:
            return None
        speaker, microphones = self._seats[utterance.speaker]
        source, middle = self._nearest(microphones, (start_ns + end_ns) // 2)
        stream = self._recording.stream(source.stream_id)
        frames = stream.segment_near(source.run, middle).map.inverse()
        first = frames.at(start_ns)
        end = max(frames.at(end_ns), first + 1)
        spans = utterance.words
        if not spans and audio.is_silence(stream):
            spans = tuple(
                each._replace(estimated=True)
                for each in spread(TextInterval(utterance.start_s, utterance.end_s, utterance.text))
            )
        edges = frames([self._ns(at_s) for span in spans for at_s in span[:2]]).clip(first, end)
        words = tuple(
            StoredWord(span.text, start, stop, span.estimated)
            for span, (start, stop) in zip(spans, edges.reshape(-1, 2).tolist(), strict=True)
        )
        corrected, author = self._options.corrected, self._read.author
        revision = Revision(
            start_frame=first,
            end_frame=end,
            kind=utterance.kind,
            speaker=speaker,
            text=utterance.text,
            author_kind="annotator" if corrected else self._read.author_kind,
            author=f"{author}, corrected elsewhere" if corrected else author,
            words=tuple(RecognisedWord(*word[:3]) for word in words) if utterance.words else (),
            flags=("no_words",) * (utterance.kind == "speech" and not utterance.text),
        )
        alignment = (
            StoredAlignment(first, end, utterance.text, author, words, "") if words else None
        )
        return Anchored(source, revision, alignment)

    def _ns(self, file_s: float) -> int:
        return self._offset_ns + round(file_s * SECOND_NS)

    def _nearest(
        self, microphones: Sequence[SpeakerChannel], at_ns: int
    ) -> tuple[AudioSource, int]:
        """The microphone that was recording nearest to `at_ns`, and its frame then.

        Real sound is preferred to generated silence.
        """
        found = [
            (audio.is_silence(stream), max(0, first_ns - at_ns, at_ns - last_ns), each, segment)
            for each in microphones
            for stream in [self._recording.stream(each.stream_id)]
            for segment in stream.clock_segments
            for first, end in segment.spans_within(0, self._recording.timeline.duration_ns)
            for first_ns, last_ns in [segment.map([first, end]).tolist()]
        ]
        *_, (_, stream_id, channel), segment = min(found, key=lambda each: each[:2])
        source = AudioSource(self._recording.session.id, stream_id, segment.run, channel)
        return source, segment.map.inverse().at(at_ns)


def _seats(
    recording: Recording, read: ParsedTranscript, microphones: list[SpeakerChannel]
) -> dict[str, tuple[str, list[SpeakerChannel]]]:
    """For each of the file's speakers, their name in the session and their microphones."""
    wearers = list(dict.fromkeys(each.speaker for each in microphones))
    known: dict[str, str] = {p.pseudonym.casefold(): p.role for p in recording.session.participants}
    known |= {name.casefold(): name for name in wearers}
    names = {name: known.get(name.casefold(), name) for name in read.speakers}
    if len(wearers) == 1:
        (only, *others) = read.speakers
        if not others and (read.unnamed is not None or only.casefold() not in known):
            names[only] = names[only] if only in ("interlocutor", OTHER_SPEAKER) else wearers[0]
        return {name: (speaker, microphones) for name, speaker in names.items()}
    lost = [name for name, speaker in names.items() if speaker not in (*wearers, OTHER_SPEAKER)]
    if read.unnamed is not None or lost:
        labels = lost if read.unnamed is None else [read.unnamed]
        raise BadInputError(
            f"The transcript does not say which microphone holds {listed(labels)}. This session's "
            f"are {listed(wearers)}: give {SPEAKER_OPTION} '{labels[0]}={wearers[0]}' or the like."
        )
    host = next((speaker for speaker in names.values() if speaker in wearers), wearers[0])
    return {
        name: (speaker, [m for m in microphones if m.speaker == worn])
        for name, speaker in names.items()
        for worn in [speaker if speaker in wearers else host]
    }
