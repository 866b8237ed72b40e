"""The schema of the first release. Later steps change it, and this file never changes."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Float, Integer, LargeBinary, Text

revision = "0007"
down_revision = None


def _create(
    table: str, key: str, *, parents: str = "", unique: str = "", indexes: str = "", **columns: Any
) -> None:
    """Create a table. A column that is given as a type alone cannot be null.

    Spaces separate column names, and commas separate indexes. `parents` are foreign keys:
    `task_id` refers to `tasks.id`, and a row is deleted with its parent.
    """
    items: list[Any] = []
    for name, given in columns.items():
        column = given if isinstance(given, Column) else Column(given, nullable=False)
        column.name = column.key = name
        items.append(column)
    items.append(sa.PrimaryKeyConstraint(*key.split(), name=f"pk_{table}"))
    for name in parents.split():
        parent = f"{name.removesuffix('_id')}s.id"
        items.append(
            sa.ForeignKeyConstraint([name], [parent], f"fk_{table}_{name}", ondelete="CASCADE")
        )
    if names := unique.split():
        items.append(sa.UniqueConstraint(*names, name=f"uq_{table}_{names[0]}"))
    op.create_table(table, *items)
    for names in filter(None, map(str.split, indexes.split(","))):
        op.create_index(f"ix_{table}_{names[0]}", table, names)


def upgrade() -> None:
    _create(
        "agents",
        "name",
        name=Text,
        run=Text,
        epoch=Text,
        running=Boolean,
        seen_hub_ns=BigInteger,
        stream_ids=JSON,
    )
    _create(
        "audit",
        "id",
        id=Integer,
        wall_ns=BigInteger,
        name=Text,
        role=Text,
        address=Text,
        action=Text,
        method=Text,
        path=Text,
        status=Column(Integer),
    )
    _create(
        "batches",
        "stream_id run sequence",
        indexes="stream_id epoch since_host_ns",
        stream_id=Text,
        run=Text,
        sequence=Integer,
        epoch=Text,
        since_host_ns=BigInteger,
        until_host_ns=BigInteger,
        wall_offset_ns=BigInteger,
        sample_count=Integer,
        row_count=Integer,
        first_host_ns=BigInteger,
        last_frame=BigInteger,
        last_host_ns=BigInteger,
        last_device_ns=BigInteger,
        device_epoch=Column(Text),
        ends_stream=Boolean,
        encoding=Text,
        payload=LargeBinary,
        first_device_ns=Column(BigInteger, nullable=False, server_default="0"),
        longest_wait_ns=Column(BigInteger, nullable=False, server_default="0"),
    )
    _create(
        "builds",
        "id",
        id=Text,
        kind=Text,
        request=JSON,
        session_ids=JSON,
        changed_wall_ns=BigInteger,
        state=Text,
        progress=Float,
        detail=Text,
        result=JSON,
        file_name=Column(Text),
        size=Column(BigInteger),
        sha256=Column(Text),
    )
    _create(
        "calibrations",
        "wearer hub_ns",
        wearer=Text,
        hub_ns=BigInteger,
        hub_epoch=Text,
        content=JSON,
    )
    _create("consents", "pseudonym", pseudonym=Text, release=Boolean, audio=Boolean, note=Text)
    _create("epochs", "id", id=Text, agent=Text, hub_offset_ns=BigInteger)
    _create("evictions", "session_id", session_id=Text)
    _create(
        "gaps",
        "epoch until_host_ns stream_id cause",
        epoch=Text,
        until_host_ns=BigInteger,
        stream_id=Text,
        cause=Text,
        since_host_ns=BigInteger,
        detail=Text,
    )
    _create("geometry", "sha256 part", sha256=Text, part=Integer, content=LargeBinary)
    _create("loose_imports", "epoch stream_id", epoch=Text, stream_id=Text)
    _create(
        "probes",
        "epoch reference_epoch local_ns",
        indexes="epoch reference_ns",
        epoch=Text,
        reference_epoch=Text,
        local_ns=BigInteger,
        reference_ns=BigInteger,
        round_trip_ns=BigInteger,
    )
    _create("properties", "name", name=Text, value=Text)
    _create(
        "releases",
        "name",
        name=Text,
        build_id=Text,
        session_ids=JSON,
        participants=JSON,
        content=JSON,
        erased=Boolean,
    )
    _create("rooms", "name", name=Text, description=Column(Text), settings=JSON)
    _create("services", "name", name=Text, state=Text, message=Text, seen_wall_ns=BigInteger)
    _create(
        "sessions",
        "id",
        indexes="start_hub_ns",
        id=Text,
        name=Text,
        take=Integer,
        room=Text,
        scenario=Text,
        notes=Text,
        rig=JSON,
        state=Text,
        start_wall_ns=BigInteger,
        start_epoch=Text,
        start_hub_ns=BigInteger,
        stop_epoch=Column(Text),
        stop_hub_ns=Column(BigInteger),
        awaiting=JSON,
        revision=Integer,
        mark=Column(Text, nullable=False, server_default=""),
        imported=Column(Boolean, nullable=False, server_default=sa.false()),
        corrections=Column(JSON),
    )
    _create("stagings", "hub_ns kind", hub_ns=BigInteger, kind=Text, hub_epoch=Text, content=Text)
    _create("streams", "id", id=Text, agent=Text, description=JSON)
    _create(
        "tokens",
        "id",
        id=Text,
        name=Text,
        role=Text,
        sha256=Text,
        made_wall_ns=BigInteger,
        revoked_wall_ns=Column(BigInteger),
    )
    _create(
        "findings",
        "id",
        parents="session_id",
        indexes="session_id",
        id=Text,
        session_id=Text,
        code=Text,
        subject=Text,
        severity=Text,
        message=Text,
        since_epoch=Text,
        since_hub_ns=BigInteger,
        until_epoch=Column(Text),
        until_hub_ns=Column(BigInteger),
    )
    _create(
        "heard_ranges",
        "id",
        parents="session_id",
        indexes="session_id",
        id=Text,
        session_id=Text,
        stream_id=Text,
        run=Text,
        channel=Integer,
        start_frame=BigInteger,
        end_frame=BigInteger,
    )
    _create(
        "imported_parts",
        "session_id name",
        parents="session_id",
        session_id=Text,
        name=Text,
        epoch=Text,
        digest=Text,
        content=Text,
    )
    _create(
        "layouts",
        "session_id",
        parents="session_id",
        session_id=Text,
        revision=Integer,
        duration_ns=BigInteger,
        gap_count=Integer,
        content=Text,
    )
    _create(
        "markers",
        "id",
        parents="session_id",
        indexes="session_id",
        id=Text,
        session_id=Text,
        hub_epoch=Text,
        hub_ns=BigInteger,
        label=Text,
    )
    _create(
        "participants",
        "session_id role",
        parents="session_id",
        session_id=Text,
        role=Text,
        pseudonym=Text,
    )
    _create(
        "personal",
        "id",
        parents="session_id",
        indexes="session_id, task_id",
        id=Text,
        session_id=Text,
        start=BigInteger,
        end=BigInteger,
        author=Text,
        stream_id=Text,
        run=Text,
        task_id=Text,
        text=Text,
    )
    _create(
        "reference_jobs",
        "session_id",
        parents="session_id",
        session_id=Text,
        revision=Integer,
        attempt=Integer,
        state=Text,
        progress=Float,
        detail=Text,
        outdated=Boolean,
        tally=Column(JSON),
    )
    _create(
        "refits",
        "session_id wearer since_ns",
        parents="session_id",
        session_id=Text,
        wearer=Text,
        since_ns=BigInteger,
        content=JSON,
    )
    _create(
        "session_aliases",
        "session_id room",
        parents="session_id",
        session_id=Text,
        room=Text,
        aliases=JSON,
    )
    _create(
        "session_streams",
        "session_id stream_id epoch",
        parents="session_id",
        session_id=Text,
        stream_id=Text,
        epoch=Text,
    )
    _create(
        "speech_jobs",
        "session_id",
        parents="session_id",
        session_id=Text,
        revision=Integer,
        attempt=Integer,
        state=Text,
        progress=Float,
        detail=Text,
    )
    _create(
        "tasks",
        "id",
        parents="session_id",
        indexes="session_id, state",
        id=Text,
        session_id=Text,
        stream_id=Text,
        run=Text,
        channel=Integer,
        start_frame=BigInteger,
        end_frame=BigInteger,
        speaker=Text,
        start_ns=BigInteger,
        state=Text,
        detail=Text,
        remote_id=Column(BigInteger),
        remote_updated_at=Column(Text),
        sent_wall_ns=BigInteger,
    )
    _create(
        "chunks",
        "id",
        parents="session_id task_id",
        unique="task_id region_id",
        indexes="session_id",
        id=Text,
        session_id=Text,
        stream_id=Text,
        run=Text,
        channel=Integer,
        task_id=Column(Text),
        region_id=Text,
        split_from=Column(Text),
    )
    _create(
        "alignments",
        "chunk_id",
        parents="chunk_id",
        chunk_id=Text,
        start_frame=BigInteger,
        end_frame=BigInteger,
        text=Text,
        model=Text,
        words=JSON,
        problem=Text,
    )
    _create(
        "reference_tasks",
        "id",
        parents="chunk_id session_id",
        unique="chunk_id round",
        indexes="outdated, session_id, state",
        id=Text,
        session_id=Text,
        chunk_id=Text,
        round=Integer,
        start_ns=BigInteger,
        made_wall_ns=BigInteger,
        annotators=Integer,
        offers=JSON,
        withdrawn=Boolean,
        outdated=Boolean,
        annotations=JSON,
        state=Text,
        detail=Text,
        sent_wall_ns=BigInteger,
        chosen=Column(Text),
        remote_id=Column(BigInteger),
        remote_updated_at=Column(Text),
    )
    _create(
        "revisions",
        "chunk_id number",
        parents="chunk_id",
        chunk_id=Text,
        number=Integer,
        start_frame=BigInteger,
        end_frame=BigInteger,
        kind=Text,
        speaker=Text,
        text=Text,
        words=JSON,
        flags=JSON,
        deleted=Boolean,
        author_kind=Text,
        author=Text,
        created_wall_ns=BigInteger,
    )
    _create(
        "utterances",
        "chunk_id",
        parents="chunk_id session_id",
        indexes="session_id",
        chunk_id=Text,
        session_id=Text,
        content=JSON,
    )
    if op.get_bind().dialect.name == "postgresql":
        # Payloads are already compressed, so PostgreSQL need not try to compress them.
        op.execute("ALTER TABLE batches ALTER COLUMN payload SET STORAGE EXTERNAL")
