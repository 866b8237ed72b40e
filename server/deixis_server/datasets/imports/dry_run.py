"""Tries an import's transcripts with nothing stored: for a dry run, and to fail early."""

from typing import cast

from deixis.clock_fit import ClockMap
from deixis.clocks import Instant
from deixis.errors import BadInputError, DeixisError
from deixis.rig import Rig
from deixis_server.datasets.imports.plan import ImportPlan
from deixis_server.datasets.imports.streams import AGENT
from deixis_server.datasets.imports.transcripts.audio_frames import Anchoring
from deixis_server.formats.transcripts.models import Options
from deixis_server.recording.control import NewSession
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.clock_segments import ClockSegment
from deixis_server.session.sync.imported_streams import part_timeline
from deixis_server.session.sync.models import StreamTimeline
from deixis_server.storage.database import Database


def check_texts(plan: ImportPlan, options: Options, name: str, before: Recording | None) -> None:
    """Checks that each speaker will have a microphone in the session after the import."""
    known = (
        {stream.description.name: stream for stream in before.timeline.streams} if before else {}
    )
    streams = list(before.timeline.streams if before else ())
    for contents, placement in plan.recordings:
        ends = contents.first_frame, contents.end_frame
        segment = ClockSegment(
            run="",
            epoch="",
            map=ClockMap.through(ends, [placement.start_ns, placement.at(contents.duration_ns)]),
            method=placement.method,
            error_ns=None,
            spans=(ends,),
            bookmarks=(),
            last_sequence=0,
        )
        for description, _ in contents.series:
            if description.name not in known:
                own = StreamTimeline(
                    id=description.name,
                    agent=AGENT,
                    description=description,
                    clock_segments=(segment,),
                    gaps=(),
                )
                streams.append(known.setdefault(description.name, own))
    timeline = part_timeline(streams=streams).model_copy(update={"duration_ns": plan.duration_ns})
    session = before.session if before else NewSession(name=name).begin(Rig(), Instant("", 0), 0)
    # `Anchoring` reads only the timeline, so it needs no database.
    recording = Recording(cast(Database, None), session, timeline)
    for text in plan.texts:
        read, held = text.paced(), known[text.stream].id if text.stream else None
        try:
            anchoring = Anchoring(recording, read, options, text.placement.start_ns, held)
            if not any(map(anchoring.anchored, read.utterances)):
                raise BadInputError("None of its speech lies within the session. Check --at.")
        except DeixisError as error:
            raise type(error)(f"{text.name}: {error}") from error
