"""Chunks are anchored to audio frames. This places them on a session's timeline."""

from collections.abc import Callable, Iterable

from deixis_server.session.samples.recording import Recording
from deixis_server.storage.transcripts import Chunk


def chunk_clock(recording: Recording, chunk: Chunk) -> Callable[[int], int]:
    """From frames to nanoseconds, by one map for the whole chunk: it may end where a gap begins."""
    middle = (chunk.current.start_frame + chunk.current.end_frame) // 2
    return recording.stream(chunk.source.stream_id).segment_near(chunk.source.run, middle).map.at


def spoken_chunks(recording: Recording, chunks: Iterable[Chunk]) -> list[Chunk]:
    """Those that have words, in the order in which they were said."""
    worded = [
        each
        for each in chunks
        if each.current.kind == "speech" and each.current.text.strip() and not each.current.deleted
    ]
    return sorted(worded, key=lambda each: chunk_clock(recording, each)(each.current.start_frame))
