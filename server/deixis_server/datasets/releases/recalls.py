"""Finds the releases that must be recalled, because they hold data since refused or tagged."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice

from pydantic import Field

from deixis.clocks import SECOND_NS
from deixis.errors import ConflictError
from deixis.fields import Frozen
from deixis_server.session import people
from deixis_server.session.model import Sessions
from deixis_server.session.ranges import Range
from deixis_server.storage import builds, releases
from deixis_server.storage.consents import Consent
from deixis_server.storage.database import Transaction
from deixis_server.storage.releases import Release
from deixis_server.storage.sessions import StoredSession

_WITHDRAWN = "holds somebody who has withdrawn, or a take that was deleted"
NO_AUDIO_NOTE = "Somebody withheld their audio, so there is none of"


class Recall(Frozen):
    release: str
    participants: list[str] = Field(description="Who has refused, but not who has withdrawn")
    cause: str
    message: str = Field(description="The cause, and what to do")


class ReleasedSpeech(Frozen):
    """For one session: the times whose words or sound a release holds, and the tags it knew of."""

    held_ns: tuple[Range, ...]
    masked_ns: tuple[Range, ...]
    tag_ids: tuple[str, ...]

    def shows(self, start_ns: int, end_ns: int) -> bool:
        parts = ((max(start_ns, a), min(end_ns, b)) for a, b in self.held_ns)
        return any(
            a < b and not any(since <= a and b <= until for since, until in self.masked_ns)
            for a, b in parts
        )


def listed(sessions: Sessions, among: Collection[Release] | None = None) -> list[Recall]:
    """Computed from the current consents and tags, so that no way of changing them is missed."""
    known = {each.id: each for each in sessions.newest_first()}
    with sessions.database.read() as tx:
        refusals = people.refusals(tx)
        among = releases.by_name(tx).values() if among is None else among
    found = []
    for release in (each for each in among if not each.recalled):
        held = [known[each] for each in release.session_ids if each in known]
        with sessions.database.read() as tx:
            refused = _refused(tx, release, held, refusals) if release.content and refusals else {}
        causes = [f"holds {what}, who has since refused that" for what in refused.values()]
        causes += islice(_tagged(sessions, release, held), 1)
        if causes := [_WITHDRAWN] if release.erased else causes:
            name, cause = release.name, "; it ".join(causes)
            message = (
                f"Release {name} {cause}. Recall all its copies, and then mark it as recalled on "
                f"the People page or with `deixis release {name} --recalled`."
            )
            found.append(
                Recall(release=name, participants=[*refused], cause=cause, message=message)
            )
    return found


def _tagged(sessions: Sessions, release: Release, held: list[StoredSession]) -> Iterator[str]:
    """A cause for each new personal range.

    One that the release masked or left out needs no recall.
    """
    stored = release.content.get("talk", {})
    for session in (each for each in held if each.id in stored):
        speech = ReleasedSpeech(**stored[session.id])
        for start_ns, end_ns in sessions.tagged_since(session.id, speech.tag_ids):
            if speech.shows(start_ns, end_ns):
                yield (
                    f"holds what has since been tagged as personal, at {start_ns / SECOND_NS:.1f} "
                    f"s of {session.name!r} take {session.take}"
                )


def _refused(
    tx: Transaction, release: Release, held: list[StoredSession], refusals: Mapping[str, Consent]
) -> dict[str, str]:
    """By pseudonym, what the release holds that this person has since refused."""
    present = people.in_sessions(tx, held)
    heard = [present[each.id] for each in held if _has_audio(tx, release, each)]
    # The release's own list also has the people whose pseudonym was changed since.
    everybody = set(release.participants).union(*present.values())
    voices = set().union(*heard) | (everybody.difference(*present.values()) if heard else set())
    return {
        name: f"the voice of {name}" if refusals[name].release else name
        for name in sorted(everybody & refusals.keys())
        if name in voices or not refusals[name].release
    }


def _has_audio(tx: Transaction, release: Release, session: StoredSession) -> bool:
    if "audio_session_ids" in release.content:
        return session.id in release.content["audio_session_ids"]
    # The first releases stored only their request and notes, so the answer is derived from those.
    notes = (each for each in release.content.get("notes", ()) if each.startswith(NO_AUDIO_NOTE))
    withheld = any(
        f"{session.name!r} take {session.take}{end}" in n for n in notes for end in ",. "
    )
    orders = (each.request for each in builds.oldest_first(tx) if each.id == release.build_id)
    return not withheld and all(each["request"]["streams"] for each in orders)


def refuse_download(sessions: Sessions, build_id: str) -> None:
    """The hub hands out no further copy of a release that must be recalled."""
    with sessions.database.read() as tx:
        own = [each for each in releases.by_name(tx).values() if each.build_id == build_id]
    if own and (due := listed(sessions, own)):
        raise ConflictError(due[0].message)


def mark_recalled(
    sessions: Sessions, discard_builds: Callable[[Collection[str]], None], name: str
) -> None:
    """Deletes the hub's own copy.

    That comes last, so a refusal recorded by mistake loses nothing.
    """
    with sessions.database.read() as tx:
        release = releases.named(tx, name)
    if not (release.recalled or listed(sessions, [release])):
        raise ConflictError(f"Nobody has refused what {name} holds, so it needs no recall.")
    discard_builds([release.build_id])
    with sessions.database.write() as tx:
        releases.mark_recalled(tx, name)
