"""Adds batch checksums, disputed corrections, the erasure register and flags for restored data."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    # The hub gives older batches their checksums in the background, so an upgrade takes no time.
    op.add_column("batches", sa.Column("header_crc", sa.BigInteger))
    op.add_column("batches", sa.Column("payload_crc", sa.BigInteger))
    op.add_column("layouts", sa.Column("missing", sa.JSON))
    # The hub computes timelines again, with new gaps and error bounds.
    op.execute("DELETE FROM layouts")
    op.add_column("tasks", sa.Column("answers", sa.JSON))
    op.add_column("tasks", sa.Column("chosen", sa.Text))
    op.add_column("tasks", sa.Column("has_draft", sa.Boolean))
    for table, name, default in (
        ("tokens", "unconfirmed", sa.false()),
        ("personal", "cleared", sa.false()),
        ("releases", "recalled", sa.false()),
        ("consents", "confirmed", sa.true()),
    ):
        op.add_column(table, sa.Column(name, sa.Boolean, nullable=False, server_default=default))
    op.create_table(
        "erasures",
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("wall_ns", sa.BigInteger, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("subject", name=op.f("pk_erasures")),
    )
