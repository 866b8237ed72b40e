"""Who is in a session, and what those people have consented to. No timeline is computed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

from deixis.fields import Role
from deixis_server.session.samples.corrections import Corrections
from deixis_server.storage import consents, sessions, streams, transcripts
from deixis_server.storage.consents import Consent
from deixis_server.storage.database import Transaction
from deixis_server.storage.sessions import StoredSession


def in_session(tx: Transaction, session: StoredSession) -> set[str]:
    """Its participants' pseudonyms, and all other names on a microphone or in the transcript."""
    return in_sessions(tx, [session])[session.id]


def in_sessions(tx: Transaction, listed: Sequence[StoredSession]) -> dict[str, set[str]]:
    """`in_session` by session id, in three queries for any number of sessions."""
    corrected = {each.id: Corrections.of(each).speakers for each in listed}
    members = sessions.memberships_of(tx, list(corrected))
    held = streams.load_streams(tx, {each.stream_id for each in members})
    heard: defaultdict[str, set[str]] = defaultdict(set)
    for session_id, speaker in transcripts.speakers_ever(tx, list(corrected)):
        heard[session_id].add(speaker)
    for session_id, stream_id, _ in members:
        if stream := held.get(stream_id):
            worn = corrected[session_id].get(stream_id, [stream.description.speakers])[-1]
            heard[session_id].update(filter(None, worn))
    roles = set(get_args(Role))
    return {s.id: {p.pseudonym for p in s.participants} | heard[s.id] - roles for s in listed}


def consents_in(tx: Transaction, session: StoredSession) -> dict[str, Consent]:
    """By the names that `in_session` gives. Somebody with no recorded consent is left out."""
    return consents.of(tx, in_session(tx, session))


def refusals(tx: Transaction) -> dict[str, Consent]:
    """By pseudonym, everybody who has refused a release or the release of their voice."""
    return {name: c for name, c in consents.of(tx).items() if not (c.release and c.audio)}
