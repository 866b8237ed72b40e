"""`about.json`, which holds the facts that an export's format has no place for."""

import json
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import deixis
from deixis.clocks import SECOND_NS
from deixis.errors import ConflictError
from deixis_server.formats.motion.series import JoinedStream, Wanted, series_of
from deixis_server.jobs.work import Progress
from deixis_server.session.model import Session
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.timecode_axis import ranges_within

SOFTWARE = f"Deixis {deixis.__version__}"


def started_at(recording: Recording) -> datetime:
    since_epoch = timedelta(microseconds=recording.session.start_wall_ns // 1000)
    return datetime.fromtimestamp(0, UTC) + since_epoch


def source(series: JoinedStream) -> dict[str, Any]:
    gaps = [
        {"start_s": gap.start_ns / SECOND_NS, "end_s": gap.end_ns / SECOND_NS, "cause": gap.cause}
        for gap in series.gaps
    ]
    return {
        "stream": series.name,
        "recorded_as": series.description.name,
        "wearer": series.wearer.role,
        "participant": series.wearer.pseudonym,
        "stream_ids": series.stream_ids,
        "placements": [each.model_dump() for each in series.placements],
        "gaps": gaps,
        "frozen_s": [[ns / SECOND_NS for ns in run] for run in series.frozen_ns],
    }


def write_about(folder: Path, session: Session, **more: object) -> None:
    details, timeline = session.details, session.timeline
    timecode = ranges_within(timeline.timecodes.spans, timeline.duration_ns)
    common = {
        "software": SOFTWARE,
        "session": {key: getattr(details, key) for key in ("id", "name", "take", "revision")},
        "participants": [each.model_dump() for each in session.participants],
        "time_zero": started_at(session.recording).isoformat(),
        "duration_s": timeline.duration_ns / SECOND_NS,
        "timecode": [each.model_dump() for each in timecode],
        "markers": [{"time_s": m.time_ns / SECOND_NS, "label": m.label} for m in timeline.markers],
        "findings": [each.model_dump() for each in timeline.findings],
        "quality": [each.model_dump() for each in session.quality],
    }
    write_json(folder / "about.json", common | more)


def write_json(path: Path, content: Mapping[str, object]) -> None:
    path.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8", newline="\n")


def left_out(series: JoinedStream, reason: str) -> dict[str, Any]:
    return {"stream": series.name, "reason": reason}


def without_samples(session: Session, wanted: Wanted) -> list[dict[str, Any]]:
    """The streams that sent no samples at all, which would otherwise be missing without a note."""
    described = (stream.description for stream in session.timeline.streams)
    names = {each.name for each in described if each.continuous and wanted(each)}
    names -= {series.description.name for series in series_of(session, wanted)}
    return [{"stream": name, "reason": "It sent no samples."} for name in sorted(names)]


def nothing_to_export(
    session: Session, what: str, omitted: Iterable[Mapping[str, Any]] = ()
) -> ConflictError:
    why = next((f" {each['stream']}: {each['reason']}" for each in omitted), "")
    return ConflictError(
        f"{session.details.name} has no {what}.{why} The format zip has all that was recorded."
    )


def share_of(progress: Progress, number: int, count: int, detail: str) -> Callable[[float], None]:
    """A progress function for part `number` of `count` equal parts of the work."""
    return lambda share: progress((number + share) / count, detail)
