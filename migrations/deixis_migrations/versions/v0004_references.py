"""Aligned words, references, their tasks in Label Studio, and the job that makes them."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _create(table: str, key: str, *more: sa.Column[Any] | sa.Constraint, **required: Any) -> None:
    owners = {"session_id": "sessions.id", "chunk_id": "chunks.id"}
    op.create_table(
        table,
        *(sa.Column(name, kind, nullable=False) for name, kind in required.items()),
        *more,
        sa.PrimaryKeyConstraint(key, name=op.f(f"pk_{table}")),
        *(
            sa.ForeignKeyConstraint(
                [name], [owner], name=op.f(f"fk_{table}_{name}"), ondelete="CASCADE"
            )
            for name, owner in owners.items()
            if name in required
        ),
    )


def upgrade() -> None:
    _create(
        "alignments",
        "chunk_id",
        chunk_id=sa.Text,
        start_frame=sa.BigInteger,
        end_frame=sa.BigInteger,
        text=sa.Text,
        model=sa.Text,
        words=sa.JSON,
        problem=sa.Text,
    )
    _create(
        "reference_jobs",
        "session_id",
        sa.Column("tally", sa.JSON),
        session_id=sa.Text,
        revision=sa.Integer,
        attempt=sa.Integer,
        state=sa.Text,
        progress=sa.Float,
        detail=sa.Text,
        outdated=sa.Boolean,
    )
    _create("utterances", "chunk_id", chunk_id=sa.Text, session_id=sa.Text, content=sa.JSON)
    _create(
        "reference_tasks",
        "id",
        sa.Column("chosen", sa.Text),
        sa.Column("remote_id", sa.BigInteger),
        sa.Column("remote_updated_at", sa.Text),
        sa.UniqueConstraint("chunk_id", "round", name=op.f("uq_reference_tasks_chunk_id")),
        id=sa.Text,
        session_id=sa.Text,
        chunk_id=sa.Text,
        round=sa.Integer,
        start_ns=sa.BigInteger,
        made_wall_ns=sa.BigInteger,
        annotators=sa.Integer,
        offers=sa.JSON,
        withdrawn=sa.Boolean,
        outdated=sa.Boolean,
        annotations=sa.JSON,
        state=sa.Text,
        detail=sa.Text,
        sent_wall_ns=sa.BigInteger,
    )
    for table, column in (
        ("utterances", "session_id"),
        ("reference_tasks", "session_id"),
        ("reference_tasks", "state"),
        ("reference_tasks", "outdated"),
    ):
        op.create_index(op.f(f"ix_{table}_{column}"), table, [column])
