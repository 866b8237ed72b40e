"""Assigns a speaker to each imported channel, so that no speech is transcribed twice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import get_args

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError
from deixis.fields import Role
from deixis.streams import Array, StreamDescription
from deixis_server.annotation.label_studio.transcript_form import UNKNOWN_SPEAKER
from deixis_server.datasets.imports.timecode_placement import FilePlacement
from deixis_server.formats.recording_file import FileStream, RecordingFile, SampleRows
from deixis_server.session.ranges import Range, outside
from deixis_server.session.sync.models import StreamTimeline

# An overlap of two files, or a gap, that is shorter than this holds no utterance.
_LEAST_NS = SECOND_NS


def assign_speakers(
    files: Sequence[tuple[RecordingFile, FilePlacement, set[int]]],
    given: Sequence[str | None],
    microphones: Sequence[StreamTimeline],
    duration_ns: int,
    roles: Sequence[str] = (),
) -> None:
    """Sets the speakers of each file's channels.

    Each file comes with the channels that carry timecode. `microphones` are the session's own, and
    `roles` are those of its participants.
    """
    counts = [contents.series[0].description.shape[0] for contents, _, _ in files]
    if given and len(given) != sum(counts):
        raise BadInputError(
            f"--speakers names {len(given)} channels, and the audio has {sum(counts)}. Give one "
            "for each, in the order of the files, with - for nobody."
        )
    worn: dict[str, list[Range]] = defaultdict(list)
    for stream in microphones:
        ranges = [tuple(p.map(span).tolist()) for p in stream.clock_segments for span in p.spans]
        for wearer in filter(None, stream.description.speakers):
            worn[wearer] += ranges
    recorded, names = bool(worn), iter(given)
    extents = [
        (max(0, placement.start_ns), min(placement.at(contents.duration_ns), duration_ns))
        for contents, placement, _ in files
    ]
    voiced = [count - len(timecode) for (_, _, timecode), count in zip(files, counts, strict=True)]
    for (contents, placement, timecode), count, extent in zip(files, counts, extents, strict=True):
        if given:
            speakers = [next(names) for _ in range(count)]
            if wrong := [channel + 1 for channel in timecode if speakers[channel]]:
                raise BadInputError(
                    f"Channel {wrong[0]} of {contents.name} carries timecode. "
                    f"Use `-` for channel {wrong[0]} in --speakers."
                )
        else:
            free: list[str] = [role for role in get_args(Role) if not _is_worn(worn[role], extent)]
            at_once = sum(n for n, e in zip(voiced, extents, strict=True) if _is_worn([e], extent))
            if recorded:
                free = []
            elif at_once == 1 and not any(contents.series[0].description.speakers):
                free = [_lone_speaker(contents, roles)]
            speakers = _by_default(contents, count, timecode, free)
        (whole,) = contents.series
        for channel, speaker in enumerate(speakers):
            if speaker and _is_worn(worn[speaker], extent):
                speakers[channel] = None
                _fill_gaps(contents, placement, channel, speaker, outside([extent], worn[speaker]))
            if speaker:
                worn[speaker].append(extent)
        description = whole.description.model_copy(update={"speakers": tuple(speakers)})
        contents.series[0] = whole._replace(description=description)


def _lone_speaker(contents: RecordingFile, roles: Sequence[str]) -> str:
    """The speaker for the only channel with speech, which may hold several people's voices."""
    if len(roles) > 1:
        contents.notes.append(
            f"It has one channel for {len(roles)} participants, so its speaker is unknown. "
            "Annotators choose the speaker of each region in Label Studio. If it holds only one "
            "participant, name them under Correct… in the dashboard."
        )
        return UNKNOWN_SPEAKER
    if not roles:
        contents.notes.append(
            "Its one channel is taken as the main speaker's. If several people speak in it, set "
            f"its speaker to {UNKNOWN_SPEAKER} under Correct… in the dashboard."
        )
    return next(iter(roles), "main")


def _by_default(
    contents: RecordingFile, count: int, timecode: set[int], free: list[str]
) -> list[str | None]:
    named = contents.series[0].description.speakers
    if any(named) and all(each in free for each in filter(None, named)):
        return [None if channel in timecode else each for channel, each in enumerate(named)]
    if count - len(timecode) > len(free):
        contents.notes.append("It is not transcribed, since nobody was named with --speakers.")
        return [None] * count
    roles = iter(free)
    return [None if channel in timecode else next(roles) for channel in range(count)]


def _is_worn(ranges: list[Range], extent: Range) -> bool:
    length_ns = extent[1] - extent[0]
    shared_ns = length_ns - sum(end - start for start, end in outside([extent], ranges))
    return shared_ns > min(_LEAST_NS, length_ns // 2)


def _fill_gaps(
    contents: RecordingFile, placement: FilePlacement, channel: int, speaker: str, gaps: list[Range]
) -> None:
    """A backup channel is transcribed only in the gaps of the speaker's first microphone."""
    known = f"Channel {channel + 1} is a second microphone of {speaker}, so it is"
    if not (gaps := [(start, end) for start, end in gaps if end - start >= _LEAST_NS]):
        contents.notes.append(f"{known} not transcribed.")
        return
    total_s = sum(end - start for start, end in gaps) / SECOND_NS
    contents.notes.append(f"{known} transcribed only for the {total_s:.1f} s that the first lacks.")
    whole = contents.series[0]
    per_ns = float(contents.rate_hz) / SECOND_NS / placement.pace
    edges = np.rint((np.ravel(gaps) - placement.start_ns) * per_ns)
    name = f"{whole.description.name}/{speaker}"
    # Not `model_copy`, which would keep the columns that the description has cached.
    own = {"name": name, "shape": (1,), "channels": (), "speakers": (speaker,)}
    read = partial(_within, whole, channel, edges)
    contents.series.append(
        FileStream(StreamDescription(**whole.description.model_dump() | own), read)
    )


def _within(whole: FileStream, channel: int, edges: Array) -> Iterator[SampleRows]:
    for frames, arrays, _ in whole.read():
        inside = np.searchsorted(edges, frames, side="right") % 2 == 1
        yield SampleRows(
            frames[inside], {"values": arrays["values"][inside, channel : channel + 1]}
        )
