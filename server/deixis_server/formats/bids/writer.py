"""BIDS-Motion: a subject for each participant, and a tracking system for each thing that moves."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import deixis
from deixis_server.formats.bids import tsv
from deixis_server.formats.bids.channels import Channel, TrackingSystem, is_motion
from deixis_server.formats.bids.subjects import Subject, label, subjects
from deixis_server.formats.motion import about
from deixis_server.formats.motion.names import UniqueNames
from deixis_server.formats.motion.series import JoinedStream, series_of
from deixis_server.jobs.work import Progress
from deixis_server.session.model import Session
from deixis_server.session.samples.recording import Recording

_BIDS_VERSION = "1.10.0"
_CHANNEL_TYPES = (
    "ACCEL",
    "ANGACCEL",
    "GYRO",
    "JNTANG",
    "LATENCY",
    "MAGN",
    "MISC",
    "ORNT",
    "POS",
    "VEL",
)
_TASK = "conversation"
_README = """\
Motion recorded with Deixis, while people talked in a motion capture lab.

Time zero is the session's start, which every acq_time gives. The first column of each motion.tsv
is the sample's time since then, in seconds. Rows of n/a go on through a gap, and events.tsv gives
its cause. Positions are in metres. Bones are global, and not relative to their parents.

A prop is filed with the main speaker, and a skeleton with no known wearer as sub-unassigned.
Audio, faces and markers outside a marker set are left out. The about.json under sourcedata has
the timecode, how well each stream is placed in time, and the devices that sent nothing.
"""
_EVENTS = {
    "trial_type": {
        "Description": "What happened",
        "Levels": {
            "marker": "The operator marked this moment",
            "gap": "This tracking system has no samples",
            "frozen": "The device only repeated its last sample, so the values are n/a",
            "uncalibrated": "The headset had no calibration, so its values in mocap are n/a",
            "loosely_timed": "The times of these samples may be wrong by over 50 ms",
        },
    },
    "value": {"Description": "The marker's label, or else the cause"},
}
_PARTICIPANTS = {
    "pseudonym": {"Description": "As the session has it, which a label cannot always hold"},
    "role": {"Description": "In the conversation: main, interlocutor or unassigned"},
}


def write(session: Session, folder: Path, progress: Progress) -> None:
    recording, details = session.recording, session.details
    omitted = about.without_samples(session, is_motion)
    if not (found := series_of(session, is_motion)):
        raise about.nothing_to_export(session, "motion for BIDS", omitted)
    people, done = subjects(session, found), 0
    visit = f"ses-{label(details.name)}take{details.take}"
    acq_time = f"{about.started_at(recording):%Y-%m-%dT%H:%M:%S.%fZ}"
    for subject in people:
        own, stem = folder / f"sub-{subject.label}" / visit, f"sub-{subject.label}_{visit}"
        (own / "motion").mkdir(parents=True)
        scans, systems = [], UniqueNames(joiner="x")
        for series in subject.series:
            entities = (
                f"task-{label(details.scenario or _TASK)}_tracksys-{systems.take(_label(series))}"
            )
            prefix = f"motion/{stem}_{entities}"
            _write_system(
                own / prefix, series, about.share_of(progress, done, len(found), series.name)
            )
            scans.append((f"{prefix}_motion.tsv", acq_time))
            done += 1
        tsv.write_table(own / f"{stem}_scans.tsv", ("filename", "acq_time"), scans)
    _write_dataset(folder, recording, people)
    (sources := folder / "sourcedata" / visit).mkdir(parents=True)
    about.write_about(sources, session, streams=list(map(about.source, found)), left_out=omitted)


def _label(series: JoinedStream) -> str:
    """The tracking system's label. A skeleton's name is left out, as the subject identifies it."""
    is_skeleton = series.description.kind == "skeleton"
    return label("skeleton" if is_skeleton else series.name.partition("/")[2] or series.name)


def _write_system(prefix: Path, series: JoinedStream, progress: Callable[[float], None]) -> None:
    def path(ending: str) -> Path:
        return prefix.with_name(f"{prefix.name}_{ending}")

    system, timeline = TrackingSystem(series), series.recording.timeline
    with path("motion.tsv").open("wb") as file:
        for time_ns, values in system.rows():
            if len(time_ns):
                tsv.append_samples(file, time_ns, values)
                progress(time_ns[-1] / timeline.duration_ns)
    about.write_json(path("motion.json"), _sidecar(system))
    tsv.write_table(path("channels.tsv"), Channel._fields, system.channels)
    # A room has no front, so SpatialAxes cannot describe it.
    levels = {
        frame.level: {
            "RotationRule": "right-hand",
            "RotationOrder": "n/a",
            "Description": frame.description,
        }
        for frame in system.frames
    }
    about.write_json(path("channels.json"), {"reference_frame": {"Levels": levels}})
    events = [(marker.time_ns, 0, "marker", marker.label) for marker in timeline.markers]
    events += [(gap.start_ns, gap.end_ns - gap.start_ns, "gap", gap.cause) for gap in series.gaps]
    events += [
        (each.start_ns, each.end_ns - each.start_ns, each.kind, each.cause)
        for each in series.quality
        if each.kind != "missing"
    ]
    rows = [
        (tsv.seconds(onset_ns), tsv.seconds(length_ns), kind, tsv.cell(text))
        for onset_ns, length_ns, kind, text in sorted(events)
    ]
    if rows:
        tsv.write_table(path("events.tsv"), ("onset", "duration", *_EVENTS), rows)
        about.write_json(path("events.json"), _EVENTS)


def _sidecar(system: TrackingSystem) -> dict[str, object]:
    series, counts = system.series, Counter(channel.type for channel in system.channels)
    session = series.recording.session
    return {
        "TaskName": session.scenario or _TASK,
        "TrackingSystemName": series.name,
        "SoftwareVersions": about.SOFTWARE,
        "SamplingFrequency": float(series.rate_hz),
        "SamplingFrequencyEffective": series.measured_rate_hz or float(series.rate_hz),
        "MissingValues": tsv.MISSING,
        "TrackedPointsCount": len(system.points),
        "MotionChannelCount": len(system.channels),
        **{f"{kind}ChannelCount": counts[kind] for kind in _CHANNEL_TYPES},
        "Deixis": {
            "session_id": session.id,
            "revision": session.revision,
            "stream_ids": series.stream_ids,
            "tracked_points": system.points,
            "not_in_mocap": system.placing.why_not,
        },
    }


def _write_dataset(folder: Path, recording: Recording, people: list[Subject]) -> None:
    description = {
        "Name": f"{recording.session.name}, take {recording.session.take}",
        "BIDSVersion": _BIDS_VERSION,
        "DatasetType": "raw",
        "GeneratedBy": [{"Name": "Deixis", "Version": deixis.__version__}],
    }
    about.write_json(folder / "dataset_description.json", description)
    (folder / "README").write_text(_README, encoding="utf-8", newline="\n")
    rows = [
        (f"sub-{each.label}", tsv.cell(each.pseudonym), ",".join(each.roles)) for each in people
    ]
    tsv.write_table(folder / "participants.tsv", ("participant_id", *_PARTICIPANTS), rows)
    about.write_json(folder / "participants.json", _PARTICIPANTS)
