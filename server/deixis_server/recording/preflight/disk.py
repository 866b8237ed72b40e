"""Estimates how long the free disk space lasts at the rig's present data rate."""

import shutil
from pathlib import Path

from pydantic import Field

from deixis.clocks import SECOND_NS
from deixis.fields import Frozen
from deixis_server.recording.live.monitor import StreamWatch
from deixis_server.storage.findings import Finding

# The bytes that a batch takes beyond its payload: other columns, index entries and unused page
# space. Measured on SQLite.
_ROW_BYTES = 600
_MEASURED_NS = 3 * SECOND_NS


class DiskStatus(Frozen):
    folder: str
    holds_database: bool = Field(description="False where the hub cannot see PostgreSQL's disk")
    free_bytes: int | None = Field(description="Null if the folder cannot be read")
    bytes_per_s: float
    minutes_left: float | None = Field(description="Null while nothing arrives")


def measure(folder: Path, holds_database: bool, watches: list[StreamWatch]) -> DiskStatus:
    bytes_per_s = 0.0
    for watch in watches:
        if len(batches := watch.last(_MEASURED_NS)) > 1:
            span_ns = batches[-1].info.last_host_ns - batches[0].info.last_host_ns
            size = sum(each.size + _ROW_BYTES for each in batches[1:])
            bytes_per_s += size * SECOND_NS / max(span_ns, SECOND_NS)
    try:
        free_bytes = shutil.disk_usage(folder).free
    except OSError:
        free_bytes = None
    known = free_bytes is not None and bytes_per_s
    return DiskStatus(
        folder=str(folder),
        holds_database=holds_database,
        free_bytes=free_bytes,
        bytes_per_s=bytes_per_s,
        minutes_left=(free_bytes or 0) / bytes_per_s / 60 if known else None,
    )


def findings(disk: DiskStatus, least_minutes: float) -> list[Finding]:
    if disk.free_bytes is None:
        message = f"The free space in {disk.folder} cannot be read. Check that the folder exists."
        return [Finding(code="disk", severity="warning", message=message)]
    if disk.minutes_left is None or disk.minutes_left >= least_minutes:
        return []
    message = (
        f"The disk has space for {disk.minutes_left:.0f} more minutes ({disk.free_bytes / 1e9:.1f} "
        f"GB). Free space in {disk.folder}."
    )
    return [Finding(code="disk", message=message)]
