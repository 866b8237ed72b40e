"""How far each session's transcription and annotation have come, and which services they await."""

from collections import Counter
from importlib.util import find_spec

from pydantic import Field

from deixis.errors import ConflictError
from deixis.fields import Frozen
from deixis.models import TaskState
from deixis_server.annotation.label_studio.transcript_answers import TranscriptAnswer
from deixis_server.annotation.references.agreement import Figures
from deixis_server.annotation.references.labels import Answer
from deixis_server.annotation.references.verdicts import answers
from deixis_server.session.model import Sessions
from deixis_server.session.summary import SessionHeader
from deixis_server.storage import (
    findings,
    reference_jobs,
    reference_tasks,
    services,
    sessions,
    speech_jobs,
    tasks,
    timelines,
)
from deixis_server.storage.database import Database, get_property
from deixis_server.storage.services import LABEL_STUDIO, SPEECH, Service
from deixis_server.storage.session_filters import SessionFilter, matching

TITLES = {SPEECH: "Speech", LABEL_STUDIO: "Label Studio"}
_INSTALL = 'pip install ".[speech,annotation]" -c constraints.txt'


class SpeechProgress(Frozen):
    state: speech_jobs.State
    progress: float
    detail: str


class TaskCounts(Frozen):
    unsent: int = 0
    open: int = 0
    corrected: int = 0
    disputed: int = 0
    skipped: int = 0
    invalid: int = 0


class ReferenceTaskCounts(Frozen):
    unsent: int = 0
    open: int = 0
    verified: int = 0
    disputed: int = 0
    skipped: int = 0
    invalid: int = 0


class SessionProgress(SessionHeader):
    duration_ns: int | None = Field(description="Null until shortly after it is complete")
    gaps: int | None = Field(description="Overlapping gaps count once. Null like `duration_ns`")
    missing: tuple[str, ...] | None = Field(
        default=None, description="Required streams with no samples. Null like `duration_ns`"
    )
    speech: SpeechProgress | None = Field(description="Null until a worker takes the session up")
    tasks: TaskCounts
    alarms: int = Field(default=0, description="Raised at Record, or during the recording")
    references: SpeechProgress | None = Field(default=None, description="Of aligning and proposing")
    reference_tasks: ReferenceTaskCounts = ReferenceTaskCounts()
    figures: Figures = Figures.of([])


class SessionPage(Frozen):
    total: int
    sessions: list[SessionProgress]


class TaskStatus(Frozen):
    id: str
    state: TaskState
    detail: str
    speaker: str
    start_ns: int
    answers: list[TranscriptAnswer]
    url: str | None = Field(description="In Label Studio")


class ReferenceTaskStatus(Frozen):
    id: str
    utterance_id: str
    state: reference_tasks.State
    detail: str
    speaker: str
    start_ns: int
    annotators: int = Field(description="How many answers are wanted")
    answers: list[Answer]
    url: str | None = Field(description="In Label Studio")


class Services(Frozen):
    services: list[Service]
    labelling_url: str | None = Field(description="The same as `transcripts_url`")
    # Label Studio gives annotators different tasks only after each has pressed Label All Tasks.
    transcripts_url: str | None = Field(default=None, description="Where to press Label All Tasks")
    references_url: str | None = Field(default=None, description="The same, for references")
    invitation_url: str | None = Field(default=None, description="Where annotators make an account")


def list_sessions(
    opener: Sessions, limit: int, offset: int, wanted: SessionFilter | None = None
) -> SessionPage:
    with opener.database.read() as tx:
        page, total = matching(tx, wanted or SessionFilter(), limit, offset)
        ids = [session.id for session in page]
        summaries, jobs = timelines.summaries(tx, ids), speech_jobs.of_sessions(tx, ids)
        counts, alarms = tasks.REMOTE.count_states(tx, ids), findings.count_alarms(tx, ids)
        proposing, tallies = (
            reference_jobs.JOBS.of_sessions(tx, ids),
            reference_jobs.tallies(tx, ids),
        )
        verifying = reference_tasks.REMOTE.count_states(tx, ids)
    opener.recordings.prepare(
        [s.id for s in page if s.state == "complete" and s.id not in summaries]
    )
    listed = []
    for session in page:
        timeline, job = summaries.get(session.id), jobs.get(session.id)
        listed.append(
            SessionProgress.of(
                session,
                duration_ns=timeline.duration_ns if timeline else None,
                gaps=timeline.gap_count if timeline else None,
                missing=timeline.missing if timeline else None,
                speech=job._asdict() if job else None,
                tasks=counts.get(session.id, Counter()),
                alarms=alarms.get(session.id, 0),
                references=later._asdict() if (later := proposing.get(session.id)) else None,
                reference_tasks=verifying.get(session.id, Counter()),
                figures=Figures.of([tallies.get(session.id, {})]),
            )
        )
    return SessionPage(total=total, sessions=listed)


def list_tasks(database: Database, session_id: str) -> list[TaskStatus]:
    with database.read() as tx:
        found = tasks.of_session(tx, sessions.get(tx, session_id).id)
        project_url = get_property(tx, tasks.PROJECT_URL)
    return [
        TaskStatus(
            **vars(task) | {"answers": task.answers or []},
            url=_task_url(project_url, task.remote_id),
        )
        for task in found
    ]


def list_reference_tasks(database: Database, session_id: str) -> list[ReferenceTaskStatus]:
    with database.read() as tx:
        found = reference_tasks.of_session(tx, sessions.get(tx, session_id).id)
        project_url = get_property(tx, reference_tasks.PROJECT_URL)
    return [
        ReferenceTaskStatus(
            **vars(task),
            utterance_id=task.chunk_id,
            speaker=task.offers[-1]["speaker"],
            answers=answers(task),
            url=_task_url(project_url, task.remote_id),
        )
        for task in found
        if not task.withdrawn
    ]


def _task_url(project_url: str, remote_id: int | None) -> str | None:
    return f"{project_url}/data?task={remote_id}" if remote_id else None


def figures(database: Database) -> Figures:
    with database.read() as tx:
        return Figures.of(reference_jobs.tallies(tx).values())


def retry_references(database: Database, session_id: str) -> None:
    """Marks the references as due, as a correction does. A worker then queues the job."""
    with database.write() as tx:
        reference_jobs.mark(tx, sessions.get(tx, session_id).id)


def retry_transcription(database: Database, session_id: str) -> None:
    with database.write() as tx:
        session = sessions.get(tx, session_id)
        if session.state != "complete":
            raise ConflictError(f"{session.name} is transcribed once it is complete.")
        speech_jobs.queue(tx, session.id, session.revision)


def report_service(database: Database, service: Service) -> None:
    with database.write() as tx:
        services.report(tx, service)


def list_services(database: Database) -> Services:
    with database.read() as tx:
        living, project_url = services.current(tx), get_property(tx, tasks.PROJECT_URL)
        references_url = get_property(tx, reference_tasks.PROJECT_URL)
        invitation_url = get_property(tx, reference_tasks.INVITATION_URL)
    install = "" if find_spec("faster_whisper") else f"First run `{_INSTALL}`. "
    advice = {
        SPEECH: f"No worker is running, so speech waits to be transcribed. {install}Start "
        "`deixis worker` with the hub's --data and --database-url.",
        LABEL_STUDIO: "Not set up, so transcripts wait to be corrected. Run `deixis worker` with "
        "DEIXIS_LABEL_STUDIO_URL and DEIXIS_LABEL_STUDIO_TOKEN set.",
    }
    return Services(
        services=[
            living.get(name, Service(name=name, state="absent", message=message))
            for name, message in advice.items()
        ],
        labelling_url=f"{project_url}/data" if project_url else None,
        transcripts_url=f"{project_url}/data" if project_url else None,
        references_url=f"{references_url}/data" if references_url else None,
        invitation_url=invitation_url or None,
    )
