"""Erasing a participant: their sessions go at once, and a build then deletes the samples.

A session goes whole, since every microphone hears both people and every transcript answers both.
"""

import math
import shutil
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from pydantic import Field

from deixis.errors import BadInputError, NotFoundError
from deixis.fields import Frozen, new_id
from deixis_server.building import Outcome, Work
from deixis_server.capture.writer import Writer
from deixis_server.privacy import people
from deixis_server.privacy.stretches import own_streams, own_stretches
from deixis_server.settings import Settings
from deixis_server.storage import builds, consents, erasure, evictions, releases, sessions
from deixis_server.storage.builds import Build
from deixis_server.storage.database import Database, Transaction, get_property, set_property
from deixis_server.storage.erasure import Stretch
from deixis_server.storage.sessions import Session
from deixis_server.storage.turns import write_in_turn

_LAST_WITHDRAWAL = "last_withdrawal"
_CACHES = ("cache/clips", "cache/views", "cache/review", "replies")


class LostSession(Frozen):
    id: str
    name: str
    take: int
    others: list[str] = Field(description="Who else is in it")


class Withdrawal(Frozen):
    pseudonym: str
    sessions: list[LostSession]
    releases: list[str] = Field(description="The hub deletes its copies. Recall all others")
    alike: list[str] = Field(description="Pseudonyms that may be the same person's, and stay")
    unnamed: list[str] = Field(description="Sessions that name no participant, and stay")
    build_id: str | None = Field(default=None, description="That which deletes the samples")


def preview(database: Database, pseudonym: str) -> Withdrawal:
    with database.read() as tx:
        gone = _sessions_of(tx, pseudonym)
        held = erasure.releases_holding(tx, pseudonym, [each.id for each in gone])
        unnamed = [s for s in sessions.newest_first(tx) if not s.participants and s not in gone]
        if not (gone or held or consents.of(tx, [pseudonym])):
            raise NotFoundError(f"Nobody is called {pseudonym!r}. See `deixis participants list`.")
    lost = [
        LostSession(
            **vars(each),
            others=[p.pseudonym for p in each.participants if p.pseudonym != pseudonym],
        )
        for each in gone
    ]
    return Withdrawal(
        pseudonym=pseudonym,
        sessions=lost,
        releases=[each.name for each in held],
        alike=people.alike(pseudonym, (each.pseudonym for each in people.listed(database))),
        unnamed=[f"{each.name}, take {each.take}" for each in unnamed],
    )


def withdraw(
    database: Database,
    writer: Writer,
    discard_builds: Callable[[Collection[str]], None],
    pseudonym: str,
    confirmed: Collection[str],
) -> Withdrawal:
    """`confirmed` are the sessions that the caller was shown."""
    shown = preview(database, pseudonym)
    ids = [each.id for each in shown.sessions]
    if set(confirmed) != set(ids):
        raise BadInputError(
            f"Nothing was erased. To confirm, list exactly their sessions: {', '.join(ids)}."
        )
    # From here on no late batch is stored for them.
    forgotten = writer.perform(lambda ledger, _at: ledger.forget(ids))
    try:
        with database.read() as tx:
            gone = [sessions.get(tx, each) for each in ids]
            whole = own_streams(tx, gone)
            request = {"stretches": own_stretches(tx, gone, whole)}
            held = erasure.releases_holding(tx, pseudonym, ids)
            files = {each.id for each in builds.oldest_first(tx) if _holds(each, ids)}
        discard_builds(files | {each.build_id for each in held})
        build = Build(new_id(), "withdrawal", request, [], time.time_ns())
        with database.write_through() as tx:
            for session_id in ids:
                evictions.order(tx, session_id)
            erasure.remove_sessions(tx, ids, whole)
            releases.erase(tx, [each.build_id for each in held], pseudonym, ids)
            consents.remove(tx, pseudonym)
            set_property(tx, _LAST_WITHDRAWAL, build.id)
            builds.add(tx, build)
    except Exception:
        writer.submit(lambda ledger, _at: ledger.remember(forgotten))
        raise
    return shown.model_copy(update={"build_id": build.id})


def _sessions_of(tx: Transaction, pseudonym: str) -> list[Session]:
    present = people.in_sessions(tx, listed := sessions.newest_first(tx))
    return [each for each in listed if pseudonym in present[each.id]]


def _holds(build: Build, session_ids: Collection[str]) -> bool:
    return any(each in session_ids for each in [*build.session_ids, build.result.get("session_id")])


def build(work: Work) -> Outcome:
    forget_cached(work.database, work.settings)
    stretches = [Stretch(*each) for each in work.request["stretches"]]
    with work.database.read() as tx:
        total = sum(erasure.count_batches(tx, each) for each in stretches)
    done = 0
    for stretch in stretches:
        while True:
            with write_in_turn(work.database) as tx:
                removed = erasure.remove_some_batches(tx, stretch)
            if not removed:
                break
            done += removed
            work.progress(done / total, "Deleting samples")
    work.database.empty_log(math.inf)
    return Outcome(result={"batches": done})


def forget_cached(database: Database, settings: Settings) -> None:
    """Once after each withdrawal, in the data folder of the hub and of every worker."""
    with database.read() as tx:
        last = get_property(tx, _LAST_WITHDRAWAL)
    note = settings.data_folder() / "last-withdrawal"
    if last and not (note.exists() and note.read_text() == last):
        for name in _CACHES:
            with suppress(FileNotFoundError):
                shutil.rmtree(note.parent / name)
        note.write_text(last)
