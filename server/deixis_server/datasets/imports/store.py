"""Stores an import.

Samples are stored invisibly, and one transaction then publishes all or none.
"""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from deixis.errors import DeixisError
from deixis_server.datasets.imports import streams
from deixis_server.datasets.imports.plan import ImportPlan
from deixis_server.datasets.imports.streams import AGENT, StreamTiming
from deixis_server.datasets.imports.transcripts.store import store_transcript
from deixis_server.datasets.privacy import withdrawn
from deixis_server.formats.recording_file import FileStream, RecordingFile
from deixis_server.formats.transcripts.models import Options
from deixis_server.jobs.work import Progress
from deixis_server.session.samples.recording import Recordings
from deixis_server.storage import imported
from deixis_server.storage.database import Database, Transaction
from deixis_server.storage.transcripts import imported_speakers


class _OneTransaction(Database):
    """Runs all reads and writes in one transaction, for steps that would commit separately."""

    def __init__(self, database: Database, tx: Transaction) -> None:
        vars(self).update(vars(database))
        self._tx = tx

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        yield self._tx

    write = read


def store(
    database: Database,
    session_id: str,
    new_name: str | None,
    plan: ImportPlan,
    options: Options,
    progress: Progress,
) -> list[dict[str, Any]]:
    """Stores the plan, in a new session if `new_name` is given.

    Returns each transcript's result.
    """
    imported.discard_loose(database)
    listed = [(each, *pair) for pair in plan.recordings for each in pair[0].series]
    speakers = {name for each, *_ in listed for name in each.description.speakers if name}
    with database.read() as tx:
        withdrawn.refuse_withdrawn(tx, session_id, speakers, time.time_ns())
    with ExitStack() as attempts:
        staged: list[streams.StagedStream] = []
        for each, contents, placement in listed:
            blocks = _blocks(each, contents, progress, len(staged), len(listed))
            placing = StreamTiming(
                *placement.of_frames(contents), placement.method, placement.error_ns
            )
            staging = streams.staged(
                database, session_id, plan.duration_ns, each.description, blocks, placing
            )
            staged.append(attempts.enter_context(staging))
        with database.write() as tx:
            joined = _OneTransaction(database, tx)
            _make_room(joined, session_id, new_name, plan)
            for done in staged:
                streams.publish(tx, session_id, done)
            ids = {done.stream.description.name: done.stream.id for done in staged}
            stored = list(_store_texts(joined, session_id, plan, options, ids))
            labelled = imported_speakers(tx, session_id) if plan.texts else []
            withdrawn.refuse_withdrawn(tx, session_id, labelled, time.time_ns())
            return stored


def _blocks(
    each: FileStream, contents: RecordingFile, progress: Progress, number: int, total: int
) -> Iterator[streams.Frames]:
    length = contents.end_frame - contents.first_frame
    for frames, arrays, counts in each.read():
        if len(frames):
            share = (frames[0] - contents.first_frame) / length
            progress((number + share) / total, f"Storing {each.description.name}")
            yield streams.Frames(frames, arrays["values"], arrays, counts)


def _make_room(database: Database, session_id: str, new_name: str | None, plan: ImportPlan) -> None:
    if new_name is None:
        if plan.duration_ns > Recordings(database).open(session_id).timeline.duration_ns:
            streams.lengthen(database, session_id, plan.duration_ns)
        return
    streams.new_session(database, new_name, plan.duration_ns, session_id=session_id)
    if plan.axis and (rate := plan.axis.rate):
        for run in plan.axis.runs:
            count = math.floor(run.map.inverse().at(run.start_ns) / rate.period_ns)
            start_ns = run.map.at(round(count * rate.period_ns))
            count %= rate.frames_per_day
            streams.add_timecode(database, session_id, f"{AGENT}/timecode", rate, count, start_ns)


def _store_texts(
    database: Database,
    session_id: str,
    plan: ImportPlan,
    options: Options,
    stream_ids: dict[str, str],
) -> Iterator[dict[str, Any]]:
    for text in plan.texts:
        recording, held = Recordings(database).open(session_id), stream_ids.get(text.stream or "")
        try:
            yield store_transcript(recording, text.paced(), options, text.placement.start_ns, held)
        except DeixisError as error:
            raise type(error)(f"{text.name}: {error}") from error
