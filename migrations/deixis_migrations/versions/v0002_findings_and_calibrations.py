"""Findings, headset calibrations, and what uneven streams need in a batch's header."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _of_session(table: str) -> sa.ForeignKeyConstraint:
    name = op.f(f"fk_{table}_session_id")
    return sa.ForeignKeyConstraint(["session_id"], ["sessions.id"], name=name, ondelete="CASCADE")


def upgrade() -> None:
    for name in ("first_device_ns", "longest_wait_ns"):
        op.add_column("batches", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "findings",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("session_id", sa.Text, nullable=False),
        sa.Column("code", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("severity", sa.Text, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("since_epoch", sa.Text, nullable=False),
        sa.Column("since_hub_ns", sa.BigInteger, nullable=False),
        sa.Column("until_epoch", sa.Text),
        sa.Column("until_hub_ns", sa.BigInteger),
        _of_session("findings"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_findings")),
    )
    op.create_index(op.f("ix_findings_session_id"), "findings", ["session_id"])
    op.create_table(
        "calibrations",
        sa.Column("wearer", sa.Text, nullable=False),
        sa.Column("hub_ns", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("hub_epoch", sa.Text, nullable=False),
        sa.Column("content", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("wearer", "hub_ns", name=op.f("pk_calibrations")),
    )
    op.create_table(
        "refits",
        sa.Column("session_id", sa.Text, nullable=False),
        sa.Column("wearer", sa.Text, nullable=False),
        sa.Column("since_ns", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("content", sa.JSON, nullable=False),
        _of_session("refits"),
        sa.PrimaryKeyConstraint("session_id", "wearer", "since_ns", name=op.f("pk_refits")),
    )
    # Layouts have new fields. They are only a cache, and are computed again when asked for.
    op.execute("DELETE FROM layouts")
