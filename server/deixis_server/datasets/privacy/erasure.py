"""Erases a participant's sessions, or one take. They vanish at once, and a job deletes the samples.

A session is always erased whole, because every microphone hears both people, and each person's
words answer the other's.
"""

import json
import math
import os
import re
import shutil
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from pydantic import Field

from deixis.clocks import SECOND_NS, Instant
from deixis.errors import BadInputError, ConflictError, NotFoundError
from deixis.fields import Frozen, new_id
from deixis_server.datasets.privacy import erased_samples, participants, withdrawn
from deixis_server.datasets.privacy.erased_samples import Margin
from deixis_server.jobs.work import WORKER_BUILDS, Outcome, Work
from deixis_server.recording.ingest.state import IngestState
from deixis_server.recording.ingest.writer import Writer
from deixis_server.session import people
from deixis_server.settings import Settings
from deixis_server.storage import (
    builds,
    consents,
    erasure,
    erasure_register,
    imported,
    label_studio_file,
    releases,
    sessions,
    streams,
    task_removals,
    transcripts,
    vacuum,
)
from deixis_server.storage.builds import Build
from deixis_server.storage.database import Database, Transaction, get_property, set_property
from deixis_server.storage.erasure import BatchRange
from deixis_server.storage.erasure_register import Erased
from deixis_server.storage.sessions import StoredSession

Discard = Callable[[Collection[str]], None]

_LAST_WITHDRAWAL = "last_withdrawal"
_VACUUM_DUE = "vacuum_due_wall_ns"
_VACUUM_AGAIN_NS = 3600 * SECOND_NS
_AFTER_A_TAKE_S = 3
# These caches' files do not say which session they came from, so they are emptied.
_UNSORTED_CACHES = ("cache/clips", "cache/views", "cache/review", "replies")
_PLAIN_EXPORTS = (".json", ".csv", ".tsv")
# A shorter utterance could occur in any conversation, so it does not identify a copy.
_TELLING_WORDS = 5


class LostSession(Frozen):
    id: str
    name: str
    take: int
    others: list[str] = Field(description="Who else is in it")


class Erasure(Frozen):
    sessions: list[LostSession]
    releases: list[str] = Field(description="The hub deletes its copies. Recall all others")
    build_id: str | None = Field(default=None, description="Of the job that deletes the samples")


class Withdrawal(Erasure):
    pseudonym: str
    alike: list[str] = Field(description="Pseudonyms that may be the same person's, and stay")
    unnamed: list[str] = Field(description="Sessions that name no participant, and stay")


def preview(database: Database, pseudonym: str) -> Withdrawal:
    with database.read() as tx:
        gone = sessions_of(tx, pseudonym)
        unnamed = [s for s in sessions.newest_first(tx) if not s.participants and s not in gone]
        if not (gone or pseudonym in erasure.pseudonyms(tx)):
            raise NotFoundError(f"Nobody is called {pseudonym!r}. See `deixis participants list`.")
        lost = _lost(tx, gone, pseudonym)
    return Withdrawal(
        **dict(lost),
        pseudonym=pseudonym,
        alike=participants.alike(
            pseudonym, (each.pseudonym for each in participants.listed(database))
        ),
        unnamed=[f"{each.name}, take {each.take}" for each in unnamed],
    )


def preview_deletion(database: Database, session_id: str) -> Erasure:
    with database.read() as tx:
        return _lost(tx, [sessions.get(tx, session_id)], "")


def _lost(tx: Transaction, gone: list[StoredSession], pseudonym: str) -> Erasure:
    held = erasure.releases_holding(tx, pseudonym, [each.id for each in gone])
    lost = [
        LostSession(
            **vars(each),
            others=[p.pseudonym for p in each.participants if p.pseudonym != pseudonym],
        )
        for each in gone
    ]
    return Erasure(sessions=lost, releases=[each.name for each in held])


def withdraw(
    database: Database, writer: Writer, discard: Discard, pseudonym: str, confirmed: Collection[str]
) -> Withdrawal:
    """`confirmed` must list exactly the sessions that the preview showed."""
    shown = preview(database, pseudonym)
    ids = [each.id for each in shown.sessions]
    if set(confirmed) != set(ids):
        raise BadInputError(
            f"Nothing was erased. To confirm, list exactly their sessions: {', '.join(ids)}."
        )
    build_id = _erase_on_hub(database, writer, discard, ids, pseudonym)
    return shown.model_copy(update={"build_id": build_id})


def delete(database: Database, writer: Writer, discard: Discard, session_id: str) -> Erasure:
    shown = preview_deletion(database, session_id)
    build_id = _erase_on_hub(database, writer, discard, [session_id], "")
    return shown.model_copy(update={"build_id": build_id})


def _erase_on_hub(
    database: Database, writer: Writer, discard: Discard, ids: list[str], pseudonym: str
) -> str:
    def forget(ingest: IngestState, _at: Instant) -> list[StoredSession]:
        # The participant may be in the running session, and not yet be named in it.
        if pseudonym and (running := ingest.recording):
            raise ConflictError(f"{running.name} is being recorded. Withdraw when it has stopped.")
        return ingest.forget(ids)

    # From here on, ingest stores no late batch for these sessions.
    forgotten = writer.perform(forget)
    try:
        return erase(database, discard, ids, bool(pseudonym), pseudonym)
    except Exception:
        writer.submit(lambda ingest, _at: ingest.remember(forgotten))
        raise


def erase(
    database: Database, discard: Discard, ids: list[str], is_withdrawal: bool, pseudonym: str = ""
) -> str:
    """Returns the id of the queued job. `discard` cancels jobs and deletes their files."""
    with database.read() as tx:
        described = streams.load_streams(tx).values()
        named = {s.id for s in described if _mentions(s.description.model_dump_json(), pseudonym)}
        found = erased_samples.find(tx, ids, is_withdrawal, named)
        held = [each.build_id for each in erasure.releases_holding(tx, pseudonym, ids)]
        files = {each.id for each in builds.oldest_first(tx) if _holds(each, ids, pseudonym)}
    discard({*files, *held})
    request = {"stretches": found.stretches, "margins": found.margins}
    build = Build(new_id(), "withdrawal", request, [], now_ns := time.time_ns())
    with database.write_through() as tx:
        for each in [sessions.get(tx, session_id) for session_id in ids]:
            task_removals.order_erased(tx, each.id)
            kind: erasure_register.Kind = "withdrawn" if is_withdrawal else "deleted"
            erasure_register.save(tx, [Erased(each.id, kind, now_ns, each.revision)])
        erasure.remove_sessions(tx, ids, found.streams)
        releases.erase(tx, held, pseudonym, ids)
        if pseudonym:
            erasure_register.save(tx, [Erased(withdrawn.digest(pseudonym), "participant", now_ns)])
            consents.remove(tx, pseudonym)
            erasure.remove_from_plan(tx, pseudonym)
            erasure.hide_in_audit(tx, pseudonym)
        set_property(tx, _LAST_WITHDRAWAL, build.id)
        builds.add(tx, build)
    return build.id


def sessions_of(tx: Transaction, pseudonym: str) -> list[StoredSession]:
    """The participant's sessions, and unnamed ones that mention them or copy one of theirs."""
    present = people.in_sessions(tx, listed := sessions.newest_first(tx))
    own = {each.id for each in listed if pseudonym in present[each.id]}
    if unnamed := [each for each in listed if own and not present[each.id]]:
        files = {digest for each in own for digest in _files(tx, each)}
        sentences = {sentence for each in own for sentence in _sentences(tx, each)}
        for each in unnamed:
            members = [member.stream_id for member in sessions.memberships(tx, each.id)]
            names = [s.description.name for s in streams.load_streams(tx, members).values()]
            said = _sentences(tx, each.id)
            if (
                _mentions(" ".join([each.name, *names]), pseudonym)
                or files & _files(tx, each.id)
                or 2 * len(said & sentences) > len(said)
            ):
                own.add(each.id)
    return [each for each in listed if each.id in own]


def _files(tx: Transaction, session_id: str) -> set[str]:
    """The digests of imported audio. Generated silence is left out, as many sessions share it."""
    parts = imported.parts_of(tx, session_id)
    heard = streams.load_streams(tx, parts).values()
    return {parts[each.id].digest for each in heard if any(each.description.speakers)} - {""}


def _sentences(tx: Transaction, session_id: str) -> set[tuple[str, ...]]:
    utterances = transcripts.of_session(tx, session_id)
    # The recogniser's text is compared, because a copy of the audio has that until it is corrected.
    texts = ((each.recognised or each.current).text for each in utterances)
    said = (tuple(re.findall(r"\w+", text.casefold())) for text in texts)
    return {words for words in said if len(words) >= _TELLING_WORDS}


def _mentions(text: str, pseudonym: str) -> bool:
    """Whether the pseudonym occurs as a whole word. A number or single letter never counts."""
    is_telling = len(pseudonym) > 1 and not pseudonym.isdigit()
    return is_telling and bool(re.search(rf"(?<![^\W_]){re.escape(pseudonym)}(?![^\W_])", text))


def _holds(build: Build, session_ids: Collection[str], pseudonym: str) -> bool:
    if any(each in session_ids for each in [*build.session_ids, build.result.get("session_id")]):
        return True
    # A failed import or a dry run has no session, but still names its files' speakers.
    text = json.dumps([build.request, build.result, build.detail], ensure_ascii=False)
    return (
        build.kind == "import" and build.state in ("done", "failed") and _mentions(text, pseudonym)
    )


def build(work: Work) -> Outcome:
    """The erasure job. With an empty request it only frees the disk."""
    database, request = work.database, work.request
    forget_cached(database, work.settings)
    stretches = [BatchRange(*each) for each in request.get("stretches", ())]
    done = erased_samples.delete(database, stretches, work.progress)
    erased_samples.blank(database, [Margin(*each) for each in request.get("margins", ())])
    work.progress(1, "Freeing the disk")
    is_recording = partial(_is_recording, database, work.settings)
    is_done = vacuum.vacuum(database, work.settings.data_folder(), is_recording)
    again_ns = time.time_ns() + _VACUUM_AGAIN_NS * (not is_recording())
    with database.write_through() as tx:
        set_property(tx, _VACUUM_DUE, "" if is_done else str(again_ns))
    return Outcome(result={"batches": done, "vacuumed": is_done})


def _is_recording(database: Database, settings: Settings) -> bool:
    # A press of Record that waits for the database exists only as a file until it is committed.
    if any(settings.data.glob("press-*.json")):
        return True
    with database.read() as tx:
        return imported.recording_since_hub_ns(tx) is not None


def vacuum_due_in_s(database: Database, settings: Settings) -> float:
    """Seconds to wait before asking again.

    At 0, a job should free the space that an erasure left.
    """
    with database.read() as tx:
        if not (due_ns := get_property(tx, _VACUUM_DUE)) or unfinished_builds(tx):
            return math.inf
    wait_s = (int(due_ns) - time.time_ns()) / SECOND_NS
    return max(wait_s, _AFTER_A_TAKE_S * _is_recording(database, settings))


def unfinished_builds(tx: Transaction) -> list[Build]:
    return [b for b in builds.oldest_first(tx) if b.kind == "withdrawal" and b.state != "done"]


def forget_deleted_tasks(database: Database, settings: Settings, session_id: str) -> None:
    """Removes an erased session's traces from the Label Studio that `ops/run` starts."""
    with database.read() as tx:
        is_erased = erasure_register.get(tx, session_id)
    folder = settings.data / "label-studio"
    if is_erased and (path := folder / "label_studio.sqlite3").exists():
        label_studio_file.vacuum(path)
        # Label Studio keeps a copy of each export. A compressed one cannot be searched, so it is
        # deleted.
        for export in [*folder.glob("export/**/*.*"), *folder.glob("media/export/**/*.*")]:
            if export.suffix not in _PLAIN_EXPORTS or session_id.encode() in export.read_bytes():
                export.unlink()
        with suppress(FileNotFoundError):
            os.truncate(settings.data / "logs/label-studio.log", 0)


def forget_cached(database: Database, settings: Settings) -> None:
    """Empties the caches once after each erasure. The hub and every worker call it."""
    data = settings.data_folder()
    with database.read() as tx:
        last, note = get_property(tx, _LAST_WITHDRAWAL), data / "last-withdrawal"
        if not last or (note.exists() and note.read_text() == last):
            return
        erased = [data / "cache/sessions" / each.subject for each in erasure_register.listed(tx)]
        due = {each.id for each in builds.unfinished(tx)}
        erased += [each for each in data.glob(f"{WORKER_BUILDS}/*/*") if each.name not in due]
    for folder in [*erased, *(data / name for name in _UNSORTED_CACHES)]:
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)
    note.write_text(last)
