"""Counts sessions, jobs and tasks by state, for the metrics and for `deixis doctor`."""

from dataclasses import dataclass
from typing import get_args

import sqlalchemy as sa

from deixis.models import SessionState, TaskState
from deixis_server.storage import audit, jobs, reference_tasks, schema, services
from deixis_server.storage.database import Database, Transaction
from deixis_server.storage.services import Service

Counts = dict[str, int]


@dataclass(frozen=True)
class StateCounts:
    """Counts by state, zeros included. `workers` has the version of each running worker."""

    sessions: Counts
    jobs: dict[str, Counts]
    tasks: dict[str, Counts]
    services: dict[str, Service]
    workers: dict[str, str]
    backup_wall_ns: int | None


def take(database: Database) -> StateCounts:
    with database.read() as tx:
        return count(tx)


def count(tx: Transaction) -> StateCounts:
    def by_state(table: sa.Table, states: object) -> Counts:
        query = sa.select(table.c.state, sa.func.count()).group_by(table.c.state)
        return dict.fromkeys(get_args(states), 0) | {row[0]: row[1] for row in tx.execute(query)}

    living = services.current(tx)
    return StateCounts(
        sessions=by_state(schema.sessions, SessionState),
        jobs={
            "speech": by_state(schema.speech_jobs, jobs.State),
            "references": by_state(schema.reference_jobs, jobs.State),
            "builds": by_state(schema.builds, jobs.State),
        },
        tasks={
            "transcript": by_state(schema.tasks, TaskState),
            "reference": by_state(schema.reference_tasks, reference_tasks.State),
        },
        services={
            name: living.get(name, Service(name=name, state="absent"))
            for name in (services.SPEECH, services.LABEL_STUDIO)
        },
        workers={
            name.removeprefix(services.WORKER): each.message
            for name, each in living.items()
            if name.startswith(services.WORKER)
        },
        backup_wall_ns=audit.last_backup_wall_ns(tx),
    )
