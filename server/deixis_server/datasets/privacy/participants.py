"""Who has taken part, and what each has agreed to."""

import re
from collections import Counter
from collections.abc import Iterable

from pydantic import Field

from deixis.errors import BadInputError, ConflictError
from deixis.fields import Frozen, Text
from deixis_server.datasets.privacy import withdrawn
from deixis_server.session import people
from deixis_server.storage import (
    consents,
    erasure,
    erasure_register,
    sessions,
    task_removals,
)
from deixis_server.storage.consents import Consent
from deixis_server.storage.database import Database, Transaction
from deixis_server.storage.edit_conflicts import EDITING, Edit


class ConsentEdit(Edit):
    """Omitted fields stay as they are.

    A participant's first consent needs `release` and `audio`.
    """

    release: bool | None = None
    audio: bool | None = None
    note: Text | None = None


class Permission(ConsentEdit):
    """A participant's whole consent."""

    release: bool = Field(description="Their sessions may be published")
    audio: bool = Field(description="With their voice")
    note: Text = Field(default="", description="Such as the form's version. It is never released")


class ParticipantStatus(Frozen):
    pseudonym: str
    sessions: int
    consent: Permission | None
    unconfirmed: Permission | None = Field(
        default=None, description="From a backup. It counts once it is recorded again"
    )


def alike(pseudonym: str, among: Iterable[str]) -> list[str]:
    return sorted(o for o in among if o != pseudonym and _spelling(o) == _spelling(pseudonym))


def _spelling(pseudonym: str) -> list[str]:
    """A key that is the same for P01, p1 and P-1, as operators in a hurry type them."""
    return [part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", pseudonym.casefold())]


def listed(database: Database) -> list[ParticipantStatus]:
    with database.read() as tx:
        agreed, unconfirmed = (_permissions(tx, confirmed) for confirmed in (True, False))
        taken = people.in_sessions(tx, sessions.newest_first(tx)).values()
    counts = Counter(pseudonym for each in taken for pseudonym in each)
    return [
        ParticipantStatus(
            pseudonym=name,
            sessions=counts[name],
            consent=agreed.get(name),
            unconfirmed=unconfirmed.get(name),
        )
        for name in sorted({*counts, *agreed, *unconfirmed})
    ]


def _permissions(tx: Transaction, confirmed: bool) -> dict[str, Permission]:
    return {
        name: Permission(release=each.release, audio=each.audio, note=each.note)
        for name, each in consents.of(tx, confirmed=confirmed).items()
    }


def record_consent(database: Database, pseudonym: str, edit: ConsentEdit) -> None:
    with EDITING, database.write_through() as tx:
        if edit.seen and _has_left(tx, pseudonym):
            # This request has put the pseudonym into the audit log again.
            erasure.hide_in_audit(tx, pseudonym)
        else:
            return _record_consent(tx, pseudonym, edit)
    raise ConflictError(
        f"{pseudonym} has withdrawn. To give this pseudonym to another person, run "
        "`deixis participants consent` with --new."
    )


def _has_left(tx: Transaction, pseudonym: str) -> bool:
    """Whether the participant has withdrawn, and nobody has been given the pseudonym since."""
    if not erasure_register.get(tx, withdrawn.digest(pseudonym)):
        return False
    consented = (consents.of(tx, [pseudonym], confirmed=each) for each in (True, False))
    taken = people.in_sessions(tx, sessions.newest_first(tx)).values()
    return not any(pseudonym in each for each in (*consented, *taken))


def _record_consent(tx: Transaction, pseudonym: str, edit: ConsentEdit) -> None:
    stored = consents.of(tx, [pseudonym]).get(pseudonym)
    current = {name: getattr(stored, name, None) for name in ("release", "audio", "note")}
    if unconfirmed := consents.of(tx, [pseudonym], confirmed=False):
        current["note"] = unconfirmed[pseudonym].note
    edit.check(current)
    wanted = {k: v for k, v in (*current.items(), *edit.given().items()) if v is not None}
    if not wanted.keys() >= {"release", "audio"}:
        raise BadInputError(f"{pseudonym} has no consent yet. Give both `release` and `audio`.")
    consents.save(tx, Consent(pseudonym, **wanted))


def still_in_label_studio(database: Database) -> list[str]:
    with database.read() as tx:
        return task_removals.pending(tx)
