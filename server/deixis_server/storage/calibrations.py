"""Stores headset calibrations: the live ones, each valid until the next, and sessions' refits."""

from collections.abc import Iterable
from typing import Any, NamedTuple, get_args

from pydantic import Field

from deixis.calibration import LEAST_TRACKED_NS, Alignment, is_close_enough
from deixis.clocks import Instant
from deixis.fields import Frozen, Role
from deixis_server.storage.database import Transaction, insert_new
from deixis_server.storage.schema import calibrations, refits


class Calibration(Frozen):
    wearer: Role
    headset: str = Field(description="The stream of the headset's poses")
    head: str = Field(description="The skeleton or rigid body that mocap tracks on the same head")
    timed_by: str = Field(description="The latency applies to samples timed by this method")
    alignment: Alignment


class SessionCalibration(Calibration):
    since_ns: int = Field(description="It applies from then until the wearer's next one")
    until_ns: int | None = Field(default=None, description="If given, it applies only until then")
    refit: bool = Field(description="Solved afterwards, from the session's own movement")


class DatedCalibration(NamedTuple):
    at: Instant
    calibration: Calibration


def add(tx: Transaction, new: Iterable[DatedCalibration]) -> None:
    rows = [
        {"wearer": c.wearer, "hub_ns": at.ns, "hub_epoch": at.epoch, "content": c.model_dump()}
        for at, c in new
    ]
    insert_new(tx, calibrations, rows)


def in_force(tx: Transaction, since_hub_ns: int, until_hub_ns: int) -> list[DatedCalibration]:
    """Return each wearer's last calibration before the interval and those in it, oldest first."""
    rows: list[Any] = []
    for wearer in get_args(Role):
        own, at = (
            calibrations.select().where(calibrations.c.wearer == wearer),
            calibrations.c.hub_ns,
        )
        rows += tx.execute(own.where(at <= since_hub_ns).order_by(at.desc()).limit(1)).all()
        rows += tx.execute(own.where(at > since_hub_ns, at < until_hub_ns).order_by(at)).all()
    return [
        DatedCalibration(Instant(row.hub_epoch, row.hub_ns), Calibration(**row.content))
        for row in rows
    ]


def replace_refits(tx: Transaction, session_id: str, new: list[SessionCalibration]) -> None:
    wearers = refits.c.wearer.in_({each.wearer for each in new})
    tx.execute(refits.delete().where(refits.c.session_id == session_id, wearers))
    keys = [{"session_id": session_id, "wearer": c.wearer, "since_ns": c.since_ns} for c in new]
    insert_new(
        tx, refits, [k | {"content": c.model_dump()} for k, c in zip(keys, new, strict=True)]
    )


def remove_refits(tx: Transaction, session_id: str) -> int:
    return tx.execute(refits.delete().filter_by(session_id=session_id)).rowcount


def refits_of(tx: Transaction, session_id: str) -> list[SessionCalibration]:
    """Return a session's refits, without those that are too short or too inexact.

    The first release could store such refits.
    """
    query = refits.select().where(refits.c.session_id == session_id)
    kept, next_ns = [], dict[Role, int]()
    for row in tx.execute(query.order_by(refits.c.since_ns.desc())):
        refit = SessionCalibration(**row.content)
        fit, until_ns = refit.alignment, next_ns.get(refit.wearer)
        next_ns[refit.wearer] = refit.since_ns
        if refit.until_ns is None and until_ns is not None:
            if until_ns - refit.since_ns < LEAST_TRACKED_NS:
                continue
            refit = refit.model_copy(update={"until_ns": until_ns})
        if is_close_enough(fit.residual_mm / 1000, fit.residual_deg):
            kept.append(refit)
    return kept[::-1]
