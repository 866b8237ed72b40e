"""Turns a file's tiers into utterances. Words outside any utterance are grouped by their pauses."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

from deixis_server.formats.transcripts.models import (
    FileUtterance,
    Options,
    ParsedTranscript,
    TextInterval,
    check_labels,
    check_times,
    listed,
    said,
    speaker_of,
)
from deixis_server.formats.transcripts.speech_tiers import FileTier, Voice, choose

_PAUSE_S = 0.4
# The same as the VAD's limit, so that four utterances fit a task.
_LONGEST_UTTERANCE_S = 12


def from_tiers(
    format_name: str,
    tiers: Sequence[FileTier],
    options: Options,
    start_s: float,
    end_s: float,
    notes: Sequence[str] = (),
) -> ParsedTranscript:
    for tier in tiers:
        check_times(time_s for span in tier.spans for time_s in span[:2])
    voices = choose(tiers, options)
    check_labels(options, [name for voice in voices for name in _names(voice)])
    utterances: list[FileUtterance] = []
    notes, unnamed = list(notes), None
    for voice in voices:
        given = next((options.speakers[n] for n in _names(voice) if n in options.speakers), None)
        if given is None and not voice.label and len(voices) == 1:
            unnamed = voice.tiers[0].name
        label = voice.label or ("" if unnamed is not None else voice.tiers[0].name)
        speaker = speaker_of(label, given)
        _mark_estimates(voice, tiers)
        utterances += _utterances(voice, speaker)
        notes += [
            f"Took {listed(tier.name for tier in own)} as the {role} of {speaker}."
            for role, own in (("utterances", voice.utterances), ("words", voice.words))
            if own
        ]
    if estimated := sum(word.estimated for utterance in utterances for word in utterance.words):
        notes.append(
            "Words that the word tier does not time or spells otherwise, so are estimated: "
            f"{estimated}. The utterance's text counts."
        )
    taken = [tier for voice in voices for tier in voice.tiers]
    if left := [tier.name for tier in tiers if tier not in taken and tier.spans]:
        notes.append(f"Left out the tiers {listed(left)}.")
    if any("\n" in s.text.strip() for voice in voices for t in voice.words for s in t.spans):
        notes.append("Of a word's label with several lines, took the first.")
    return ParsedTranscript(
        format=format_name,
        author_kind="import",
        utterances=tuple(sorted(utterances, key=lambda utterance: utterance.start_s)),
        start_s=min([start_s, *(utterance.start_s for utterance in utterances)]),
        end_s=max([end_s, *(utterance.end_s for utterance in utterances)]),
        notes=tuple(notes),
        unnamed=unnamed,
    )


def _names(voice: Voice) -> list[str]:
    """All names by which a user may refer to this speaker."""
    return list(filter(None, [*(tier.name for tier in voice.tiers), voice.label]))


def _mark_estimates(voice: Voice, tiers: Sequence[FileTier]) -> None:
    """Our own exports list estimated words on an extra tier.

    A word that was moved since counts as timed.
    """
    for words in voice.words:
        name = words.name.replace(" - words", " - estimates")
        listing = [tier for tier in tiers if tier.name == name and tier is not words]
        guessed = {span for tier in listing for span in tier.spans}
        words.spans = [s._replace(estimated=True) if s in guessed else s for s in words.spans]


def _utterances(voice: Voice, speaker: str) -> Iterator[FileUtterance]:
    inside: dict[FileTier, list[list[TextInterval]]] = {
        t: [[] for _ in t.spans] for t in voice.utterances
    }
    loose = []
    for tier in voice.words:
        hosts = sorted(voice.utterances, key=lambda host: host.lane != tier.lane)
        for span in tier.spans:
            word = span._replace(text=span.text.strip().splitlines()[0])
            middle_s = (word.start_s + word.end_s) / 2
            for host in hosts:
                index = bisect_right(host.spans, middle_s, key=lambda each: each.start_s) - 1
                if index >= 0 and middle_s <= host.spans[index].end_s:
                    inside[host][index].append(word)
                    break
            else:
                loose.append(word)
    for host, words in inside.items():
        for interval, own in zip(host.spans, words, strict=True):
            yield said(speaker, interval, sorted(own))
    for run in _runs(sorted(loose)):
        whole = TextInterval(run[0].start_s, run[-1].end_s, " ".join(word.text for word in run))
        yield said(speaker, whole, run)


def _runs(words: list[TextInterval]) -> Iterator[list[TextInterval]]:
    """Groups words into utterances at pauses.

    One that gets too long is cut at its longest late gap.
    """
    run: list[TextInterval] = []
    for word in words:
        if run and word.start_s - run[-1].end_s >= _PAUSE_S:
            yield run
            run = []
        run.append(word)
        if len(run) > 1 and word.end_s - run[0].start_s > _LONGEST_UTTERANCE_S:
            gaps_s = {n: run[n].start_s - run[n - 1].end_s for n in range(len(run) // 2, len(run))}
            cut = max(reversed(gaps_s), key=gaps_s.__getitem__)
            yield run[:cut]
            run = run[cut:]
    if run:
        yield run
