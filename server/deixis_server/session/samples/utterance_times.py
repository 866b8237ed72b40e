"""Places utterances, which are anchored to audio frames, on a session's timeline."""

from collections.abc import Callable, Iterable

from deixis_server.session.samples.recording import Recording
from deixis_server.storage.transcripts import StoredUtterance


def utterance_clock(recording: Recording, utterance: StoredUtterance) -> Callable[[int], int]:
    """Maps frames to nanoseconds. One map serves the whole utterance, which may end at a gap."""
    middle = (utterance.current.start_frame + utterance.current.end_frame) // 2
    return (
        recording.stream(utterance.source.stream_id)
        .segment_near(utterance.source.run, middle)
        .map.at
    )


def spoken_utterances(
    recording: Recording, utterances: Iterable[StoredUtterance]
) -> list[StoredUtterance]:
    """The utterances that have words, in spoken order."""
    worded = [
        each
        for each in utterances
        if each.current.kind == "speech" and each.current.text.strip() and not each.current.deleted
    ]
    return sorted(
        worded, key=lambda each: utterance_clock(recording, each)(each.current.start_frame)
    )
