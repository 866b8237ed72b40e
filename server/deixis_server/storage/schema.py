"""The database's tables, as they are after the latest migration."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    true,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)


def _key(name: str, kind: Any = Text, *references: ForeignKey) -> Column[Any]:
    return Column(name, kind, *references, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any = Text, *references: ForeignKey) -> Column[Any]:
    return Column(name, kind, *references, nullable=False)


def _flag(name: str, default: bool = False) -> Column[Any]:
    return Column(name, Boolean, nullable=False, server_default=true() if default else false())


def _of_session() -> ForeignKey:
    return ForeignKey("sessions.id", ondelete="CASCADE")


def _of_chunk() -> ForeignKey:
    return ForeignKey("chunks.id", ondelete="CASCADE")


def _job() -> list[Column[Any]]:
    return [
        _key("session_id", Text, _of_session()),
        _required("revision", Integer),
        _required("attempt", Integer),
        _required("state"),
        _required("progress", Float),
        _required("detail"),
    ]


def _audio_range() -> list[Column[Any]]:
    return [_required("start_frame", BigInteger), _required("end_frame", BigInteger)]


def _audio_source() -> list[Column[Any]]:
    return [
        _required("session_id", Text, _of_session()),
        _required("stream_id"),
        _required("run"),
        _required("channel", Integer),
    ]


properties = Table("properties", metadata, _key("name"), _required("value"))

services = Table(
    "services",
    metadata,
    _key("name"),
    _required("state"),
    _required("message"),
    _required("seen_wall_ns", BigInteger),
)

agents = Table(
    "agents",
    metadata,
    _key("name"),
    _required("run"),
    _required("epoch"),
    _required("running", Boolean),
    _required("seen_hub_ns", BigInteger),
    _required("stream_ids", JSON),
)

epochs = Table(
    "epochs", metadata, _key("id"), _required("agent"), _required("hub_offset_ns", BigInteger)
)

probes = Table(
    "probes",
    metadata,
    _key("epoch"),
    _key("reference_epoch"),
    _key("local_ns", BigInteger),
    _required("reference_ns", BigInteger),
    _required("round_trip_ns", BigInteger),
    Index(None, "epoch", "reference_ns"),
)

streams = Table("streams", metadata, _key("id"), _required("agent"), _required("description", JSON))

batches = Table(
    "batches",
    metadata,
    _key("stream_id"),
    _key("run"),
    _key("sequence", Integer),
    _required("epoch"),
    _required("since_host_ns", BigInteger),
    _required("until_host_ns", BigInteger),
    _required("wall_offset_ns", BigInteger),
    _required("sample_count", Integer),
    _required("row_count", Integer),
    _required("first_host_ns", BigInteger),
    _required("last_frame", BigInteger),
    _required("last_host_ns", BigInteger),
    _required("last_device_ns", BigInteger),
    Column("device_epoch", Text),
    _required("ends_stream", Boolean),
    _required("encoding"),
    _required("payload", LargeBinary),
    Column("first_device_ns", BigInteger, nullable=False, server_default="0"),
    Column("longest_wait_ns", BigInteger, nullable=False, server_default="0"),
    Column("header_crc", BigInteger),  # Null until a batch of the first release is checked.
    Column("payload_crc", BigInteger),
    Index(None, "stream_id", "epoch", "since_host_ns"),
)

gaps = Table(
    "gaps",
    metadata,
    _key("epoch"),
    _key("until_host_ns", BigInteger),
    _key("stream_id"),  # Empty for all of the agent's streams.
    _key("cause"),
    _required("since_host_ns", BigInteger),
    _required("detail"),
)

sessions = Table(
    "sessions",
    metadata,
    _key("id"),
    _required("name"),
    _required("take", Integer),
    _required("room"),
    _required("scenario"),
    _required("notes"),
    _required("rig", JSON),
    _required("state"),
    _required("start_wall_ns", BigInteger),
    _required("start_epoch"),
    _required("start_hub_ns", BigInteger),
    Column("stop_epoch", Text),
    Column("stop_hub_ns", BigInteger),
    _required("awaiting", JSON),
    _required("revision", Integer),
    Column("mark", Text, nullable=False, server_default=""),
    _flag("imported"),
    Column("corrections", JSON),
    Index(None, "start_hub_ns"),
)

participants = Table(
    "participants",
    metadata,
    _key("session_id", Text, _of_session()),
    _key("role"),
    _required("pseudonym"),
)

session_streams = Table(
    "session_streams",
    metadata,
    _key("session_id", Text, _of_session()),
    _key("stream_id"),
    _key("epoch"),
)

layouts = Table(
    "layouts",
    metadata,
    _key("session_id", Text, _of_session()),
    _required("revision", Integer),
    _required("duration_ns", BigInteger),
    _required("gap_count", Integer),
    _required("content"),
    Column("missing", JSON),
)

imported_parts = Table(
    "imported_parts",
    metadata,
    _key("session_id", Text, _of_session()),
    _key("name"),
    _required("epoch"),
    _required("digest"),
    _required("content"),
)

# Batches that belong to no session, because their import is unfinished or was replaced.
loose_imports = Table("loose_imports", metadata, _key("epoch"), _key("stream_id"))

session_aliases = Table(
    "session_aliases",
    metadata,
    _key("session_id", Text, _of_session()),
    _key("room"),
    _required("aliases", JSON),
)

markers = Table(
    "markers",
    metadata,
    _key("id"),
    _required("session_id", Text, _of_session()),
    _required("hub_epoch"),
    _required("hub_ns", BigInteger),
    _required("label"),
    Index(None, "session_id"),
)

findings = Table(
    "findings",
    metadata,
    _key("id"),
    _required("session_id", Text, _of_session()),
    _required("code"),
    _required("subject"),
    _required("severity"),
    _required("message"),
    _required("since_epoch"),
    _required("since_hub_ns", BigInteger),
    Column("until_epoch", Text),
    Column("until_hub_ns", BigInteger),
    Index(None, "session_id"),
)

calibrations = Table(
    "calibrations",
    metadata,
    _key("wearer"),
    _key("hub_ns", BigInteger),
    _required("hub_epoch"),
    _required("content", JSON),
)

refits = Table(
    "refits",
    metadata,
    _key("session_id", Text, _of_session()),
    _key("wearer"),
    _key("since_ns", BigInteger),
    _required("content", JSON),
)

geometry = Table(
    "geometry", metadata, _key("sha256"), _key("part", Integer), _required("content", LargeBinary)
)

rooms = Table(
    "rooms", metadata, _key("name"), Column("description", Text), _required("settings", JSON)
)

stagings = Table(
    "stagings",
    metadata,
    _key("hub_ns", BigInteger),
    _key("kind"),
    _required("hub_epoch"),
    _required("content"),
)

speech_jobs = Table("speech_jobs", metadata, *_job())

heard_ranges = Table(
    "heard_ranges",
    metadata,
    _key("id"),
    *_audio_source(),
    *_audio_range(),
    Index(None, "session_id"),
)

tasks = Table(
    "tasks",
    metadata,
    _key("id"),
    *_audio_source(),
    *_audio_range(),
    _required("speaker"),
    _required("start_ns", BigInteger),
    _required("state"),
    _required("detail"),
    Column("remote_id", BigInteger),
    Column("remote_updated_at", Text),
    _required("sent_wall_ns", BigInteger),
    Column("answers", JSON),
    Column("chosen", Text),
    Column("has_draft", Boolean),
    Index(None, "session_id"),
    Index(None, "state"),
)

chunks = Table(
    "chunks",
    metadata,
    _key("id"),
    *_audio_source(),
    Column("task_id", Text, ForeignKey("tasks.id", ondelete="CASCADE")),
    _required("region_id"),
    Column("split_from", Text),
    UniqueConstraint("task_id", "region_id"),
    Index(None, "session_id"),
)

revisions = Table(
    "revisions",
    metadata,
    _key("chunk_id", Text, _of_chunk()),
    _key("number", Integer),
    *_audio_range(),
    _required("kind"),
    _required("speaker"),
    _required("text"),
    _required("words", JSON),
    _required("flags", JSON),
    _required("deleted", Boolean),
    _required("author_kind"),
    _required("author"),
    _required("created_wall_ns", BigInteger),
)

alignments = Table(
    "alignments",
    metadata,
    _key("chunk_id", Text, _of_chunk()),
    *_audio_range(),
    _required("text"),
    _required("model"),
    _required("words", JSON),
    _required("problem"),
)

reference_jobs = Table(
    "reference_jobs",
    metadata,
    *_job(),
    _required("outdated", Boolean),
    Column("tally", JSON),
)

utterances = Table(
    "utterances",
    metadata,
    _key("chunk_id", Text, _of_chunk()),
    _required("session_id", Text, _of_session()),
    _required("content", JSON),
    Index(None, "session_id"),
)

reference_tasks = Table(
    "reference_tasks",
    metadata,
    _key("id"),
    _required("session_id", Text, _of_session()),
    _required("chunk_id", Text, _of_chunk()),
    _required("round", Integer),
    _required("start_ns", BigInteger),
    _required("made_wall_ns", BigInteger),
    _required("annotators", Integer),
    _required("offers", JSON),
    _required("withdrawn", Boolean),
    _required("outdated", Boolean),
    _required("annotations", JSON),
    Column("chosen", Text),
    _required("state"),
    _required("detail"),
    Column("remote_id", BigInteger),
    Column("remote_updated_at", Text),
    _required("sent_wall_ns", BigInteger),
    UniqueConstraint("chunk_id", "round"),
    Index(None, "outdated"),
    Index(None, "session_id"),
    Index(None, "state"),
)

consents = Table(
    "consents",
    metadata,
    _key("pseudonym"),
    _required("release", Boolean),
    _required("audio", Boolean),
    _required("note"),
    _flag("confirmed", default=True),
)

personal = Table(
    "personal",
    metadata,
    _key("id"),
    _required("session_id", Text, _of_session()),
    _required("start", BigInteger),
    _required("end", BigInteger),
    _required("author"),
    _required("stream_id"),
    _required("run"),
    _required("task_id"),
    _required("text"),
    _flag("cleared"),
    Index(None, "session_id"),
    Index(None, "task_id"),
)

# Sessions whose tasks must still be removed from Label Studio. It has no foreign key, because the
# session may be erased.
evictions = Table("evictions", metadata, _key("session_id"))

# The erasure register, which keeps old zips and backups from restoring erased data.
erasures = Table(
    "erasures",
    metadata,
    _key("subject"),  # A session's id, or the hash of a pseudonym.
    _required("kind"),
    _required("wall_ns", BigInteger),
    _required("revision", Integer),
)

builds = Table(
    "builds",
    metadata,
    _key("id"),
    _required("kind"),
    _required("request", JSON),
    _required("session_ids", JSON),
    _required("changed_wall_ns", BigInteger),
    _required("state"),
    _required("progress", Float),
    _required("detail"),
    _required("result", JSON),
    Column("file_name", Text),
    Column("size", BigInteger),
    Column("sha256", Text),
)

releases = Table(
    "releases",
    metadata,
    _key("name"),
    _required("build_id"),
    _required("session_ids", JSON),
    _required("participants", JSON),
    _required("content", JSON),
    _required("erased", Boolean),
    _flag("recalled"),
)

tokens = Table(
    "tokens",
    metadata,
    _key("id"),
    _required("name"),
    _required("role"),
    _required("sha256"),
    _required("made_wall_ns", BigInteger),
    Column("revoked_wall_ns", BigInteger),
    _flag("unconfirmed"),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("wall_ns", BigInteger),
    *map(_required, ("name", "role", "address", "action", "method", "path")),
    Column("status", Integer),
)
