"""Chooses a release's sessions, and refuses those that lack consent or finished labels."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

from deixis.errors import ConflictError, NotFoundError
from deixis.fields import Role
from deixis_server.datasets.releases.anonymous_names import room_key
from deixis_server.datasets.releases.request import ReleaseRequest
from deixis_server.session.model import Session
from deixis_server.session.status import statuses
from deixis_server.storage.database import Transaction
from deixis_server.storage.sessions import StoredSession

_NAMED = 8
_ROLES = set(get_args(Role))
# What annotators, imports and diarisation call a speaker who could be anybody.
_UNKNOWN = re.compile(r"other|unknown|(?:speaker|spk)[ _-]?\d*", re.IGNORECASE)
_NAME_THEM = "name them in the session's details, on the dashboard"


class Chosen(NamedTuple):
    """The sessions, oldest first.

    `marked` counts the sound checks and bad takes that were skipped.
    """

    sessions: list[StoredSession]
    marked: int


def title(session: StoredSession) -> str:
    return f"{session.name!r} take {session.take}"


def pseudonyms(chosen: Iterable[StoredSession]) -> list[str]:
    return sorted({each.pseudonym for session in chosen for each in session.participants})


def choose(everything: Sequence[StoredSession], request: ReleaseRequest) -> Chosen:
    named = _named(everything, request.sessions) if request.sessions else everything
    unwanted = {each.id for each in _named(everything, request.without)}
    found = [each for each in _filtered(named, request) if each.id not in unwanted]
    # A name chooses its unmarked takes. A marked take that is asked for by id is kept, and refused
    # later.
    kept = [each for each in found if not each.mark or each.id in request.sessions]
    kept += [
        each
        for each in found
        if each.name in request.sessions and all(other.name != each.name for other in kept)
    ]
    if not kept:
        marked = f", but for {len(found)} marked as sound checks or bad takes" * bool(found)
        raise NotFoundError(f"No session is left to release{marked}. See `deixis sessions`.")
    kept.sort(key=lambda each: (each.start_wall_ns, each.start.ns, each.name, each.take))
    return Chosen(kept, len(found) - len(kept))


def _named(among: Sequence[StoredSession], wanted: Sequence[str]) -> list[StoredSession]:
    known = {each.id for each in among} | {each.name for each in among}
    if unknown := [each for each in wanted if each not in known]:
        raise NotFoundError(f"There is no session {unknown[0]!r}. See `deixis sessions`.")
    return [each for each in among if each.id in wanted or each.name in wanted]


def _filtered(among: Sequence[StoredSession], request: ReleaseRequest) -> list[StoredSession]:
    """Refuses a filter value that matches nothing, because a typo would silently drop sessions."""
    found = list(among)
    rooms = [room_key(each).casefold() for each in request.rooms]
    scenarios = [each.casefold() for each in request.scenarios]
    for noun, wanted, values in (
        ("room", rooms, {each.id: [room_key(each.room).casefold()] for each in among}),
        ("scenario", scenarios, {each.id: [each.scenario.casefold()] for each in among}),
        ("participant", request.participants, {each.id: pseudonyms([each]) for each in among}),
    ):
        if unknown := set(wanted).difference(*values.values()):
            raise NotFoundError(
                f"No chosen session has the {noun} {min(unknown)!r}. See `deixis sessions`."
            )
        found = [each for each in found if not wanted or set(wanted) & set(values[each.id])]
    return found


def consenting(session: Session) -> set[str]:
    """The roles and names of those whose words, voices and bodies may be released."""
    agreed = {name for name, each in session.consents.items() if each.release}
    agreed -= {name for name in agreed if _is_unknown(session.details, name)}
    return agreed | {each.role for each in session.participants if each.pseudonym in agreed}


def _is_unknown(session: StoredSession, speaker: str) -> bool:
    """Whether the name, such as "speaker 1", means somebody else in each session, and so has no
    consent.
    """
    named = {name for each in session.participants for name in (each.pseudonym, each.role)}
    return speaker not in named and _UNKNOWN.fullmatch(speaker) is not None


def refuse_unready(
    tx: Transaction, chosen: Sequence[StoredSession], is_labelled: bool = False
) -> None:
    """Refuses sessions that cannot be released.

    One message lists all causes, to save repeated tries.
    """
    faults: dict[tuple[str, str], list[str]] = defaultdict(list)
    status = statuses(tx, chosen)
    for session in chosen:
        own = status[session.id]
        if session.mark:
            fault = ("Marked as a sound check or bad take", "clear the mark")
        elif session.state != "complete":
            fault = ("Still recording or draining", "stop it and wait")
        elif is_labelled:
            continue
        elif "failed" in (own.transcription, own.references):
            fault = ("Transcript or references failed", "press Retry in the dashboard")
        elif own.transcription != "done":
            fault = ("Not yet transcribed", "let `deixis worker` finish")
        elif own.references != "done" or own.is_due:
            fault = ("References outdated", "let `deixis worker` catch up, and try again")
        else:
            continue
        faults[fault].append(title(session))
    if nobody := [title(each) for each in chosen if not each.participants]:
        faults["No participants, so no consent", _NAME_THEM] = nobody
    speaking = {each.id: status[each.id].speakers for each in chosen}
    for session in (each for each in chosen if each.participants):
        for role in sorted(speaking[session.id] & _ROLES - {p.role for p in session.participants}):
            fault = (f"The {role} role speaks but has no pseudonym, so no consent", _NAME_THEM)
            faults[fault].append(title(session))
    given = {name: consent for each in status.values() for name, consent in each.consents.items()}
    guests = {
        name
        for each in chosen
        for name in speaking[each.id] - _ROLES - {p.role for p in each.participants}
        if not _is_unknown(each, name)
    }
    for name in sorted({*pseudonyms(chosen), *guests, *given}):
        if name not in given or not given[name].release:
            where = [title(each) for each in chosen if name in status[each.id].people]
            fault = (
                ("Consent to a release refused", "only they can change that")
                if name in given
                else ("No consent recorded", "record it with `deixis participants consent`")
            )
            faults[fault].append(f"{name!r} in {some(where, 1)}")
    if faults:
        lines = [f"{cause}: {some(names)}; {cure}." for (cause, cure), names in faults.items()]
        raise ConflictError(f"{' '.join(lines)} Or leave sessions out with --without.")


def some(names: Sequence[str], most: int = _NAMED) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
