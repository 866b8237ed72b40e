"""The job that imports files into a session, and the dry run that needs no hub."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from deixis.errors import ConflictError, NotFoundError
from deixis.timecode import TimecodeRate, parse_rate
from deixis_server.datasets.imports import report, restore, store
from deixis_server.datasets.imports.dry_run import check_texts
from deixis_server.datasets.imports.plan import SILENCE, ImportPlan, plan_import
from deixis_server.datasets.imports.read_files import read_all
from deixis_server.datasets.imports.request import FileSummary, NewImport, Summary
from deixis_server.datasets.imports.streams import AGENT, can_lengthen
from deixis_server.datasets.imports.timecode_placement import Axis
from deixis_server.datasets.imports.uploads import path_of
from deixis_server.formats.session_zip.reader import open_session_zip
from deixis_server.formats.spill_file import SpillFile
from deixis_server.jobs.work import Outcome, Progress, Work
from deixis_server.session.samples.recording import Recording, Recordings
from deixis_server.storage import imported, streams

_READING_SHARE = 0.4


def build(work: Work) -> Outcome:
    request = NewImport.model_validate(work.request["import"])
    paths = [path_of(work.folder, request, number) for number in range(len(request.files))]
    if request.dry_run and request.session_id is None:
        summary = dry_run(request, paths, work.progress)
    elif request.files[0].kind == "zip":
        summary = _restore(work, paths[0])
    else:
        with closing(SpillFile(work.folder)) as spill:
            summary = _take(work, request, paths, spill)
    return Outcome(result=summary.model_dump(mode="json"))


def dry_run(request: NewImport, paths: Sequence[Path], progress: Progress) -> Summary:
    """Reads and places the files for a new session, and stores nothing."""
    if request.files[0].kind == "zip":
        with open_session_zip(paths[0]) as bundle:
            bundle.check(progress)
            return Summary(files=[report.of_zip(bundle, [])])
    rate = _stated_rate(request)
    with closing(SpillFile()) as spill:
        sources = read_all(request, paths, rate, spill, progress)
    plan = plan_import(request, sources, rate)
    check_texts(plan, sources.options, request.new_name, None)
    return Summary(name=request.new_name, files=_summaries(plan, rate))


def _restore(work: Work, path: Path) -> Summary:
    done = restore.restore(work.database, path, work.progress)
    with open_session_zip(path) as bundle:
        files = [report.of_zip(bundle, done["notes"])]
    return Summary(session_id=done["session_id"], name=done["name"], take=done["take"], files=files)


def _stated_rate(request: NewImport) -> TimecodeRate | None:
    return parse_rate(request.timecode_rate) if request.timecode_rate else None


def _take(work: Work, request: NewImport, paths: list[Path], spill: SpillFile) -> Summary:
    database, session_id = work.database, work.request["session_id"]
    try:
        before: Recording | None = Recordings(database).open(session_id)
    except NotFoundError:
        if request.session_id is not None:
            raise
        before = None
    # If a new session's id exists already, the same files were imported before, and get the same
    # plan.
    target = before if request.session_id is not None else None
    spans = target.timeline.timecodes.spans if target else ()
    rate = _stated_rate(request) or (Axis.of_session(spans, 1).rate if spans else None)

    def reading(share: float, detail: str = "", /) -> None:
        work.progress(share if request.dry_run else share * _READING_SHARE, detail)

    def writing(share: float, detail: str = "", /) -> None:
        work.progress(_READING_SHARE + share * (1 - _READING_SHARE), detail)

    sources = read_all(request, paths, rate, spill, reading)
    with database.read() as tx:
        may_grow = not target or can_lengthen(tx, target.session)
    plan = plan_import(request, sources, rate, target.timeline if target else None, may_grow)
    if before:
        _keep_descriptions(before, plan)
    check_texts(plan, sources.options, request.new_name, before)
    files = _summaries(plan, rate)
    if target and request.dry_run:
        return Summary(name=target.session.name, take=target.session.take, files=files)

    new_name = None if target else request.new_name
    stored = store.store(database, session_id, new_name, plan, sources.options, writing)
    for summary, result in zip(files[len(files) - len(stored) :], stored, strict=True):
        summary.notes[:] = result["notes"]
    session = Recordings(database).open(session_id).session
    same = before and before.session.revision == session.revision
    changed = not same or any(each["chunks"] or each["replaced"] for each in stored)
    return Summary(
        session_id=session.id, name=session.name, take=session.take, changed=changed, files=files
    )


def _keep_descriptions(recording: Recording, plan: ImportPlan) -> None:
    """A file that is imported again keeps its streams, even if other speakers are named now."""
    ids = [stream.id for stream in recording.timeline.streams if stream.agent == AGENT]
    with recording.database.read() as tx:
        known = {s.description.name: s for s in streams.load_streams(tx, ids).values()}
        from_files = imported.parts_of(tx, recording.session.id)
    for contents, _ in plan.recordings:
        for row, each in enumerate(contents.series):
            if not (stream := known.get(each.description.name)):
                continue
            old = stream.description
            alike = old == each.description.model_copy(update={"speakers": old.speakers})
            # A stream that was restored from a session zip is never replaced.
            if not alike or stream.id not in from_files:
                raise ConflictError(
                    f"{recording.session.name} already has another {old.name}. Rename the file, "
                    "or import it into a new session."
                )
            if old != each.description:
                contents.series[row] = each._replace(description=old)
                contents.notes.append(
                    "The file was imported before, and keeps its speakers. To change them, use "
                    "Correct… in the dashboard."
                )


def _summaries(plan: ImportPlan, rate: TimecodeRate | None) -> list[FileSummary]:
    """A summary of each file, with the transcripts last."""
    rate = plan.axis.rate if plan.axis else rate
    files = [
        report.of_recording(*each, rate) for each in plan.recordings if each[0].name != SILENCE
    ]
    return files + [report.of_text(text.name, text.read, text.placement) for text in plan.texts]
