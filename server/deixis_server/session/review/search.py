"""Finds words and referents in all sessions.

A hit gives a word's index, so no timeline is needed.
"""

import re
import threading
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple
from urllib.parse import urlencode

from pydantic import Field

from deixis.errors import BadInputError
from deixis.fields import Frozen
from deixis.models import LabelState
from deixis_server.session.review.transcript import plain_name, word_span
from deixis_server.session.summary import SessionHeader
from deixis_server.storage import rooms, search, sessions
from deixis_server.storage.database import Database, Transaction
from deixis_server.storage.search import SearchRow
from deixis_server.storage.sessions import StoredSession

Aliases = Mapping[str, tuple[str, ...]]


class Hit(Frozen):
    session: SessionHeader
    utterance_id: str
    speaker: str
    word: int = Field(description="The first that matched, counted from 0 between spaces")
    before: str
    match: str
    after: str
    referents: list[str] = Field(description="Of a hit among referents, as is `state`")
    labels: list[str]
    state: LabelState | None
    url: str = Field(description="The review page at that word")


class SearchResults(Frozen):
    total: int
    sessions: int = Field(description="How many have a hit")
    hits: list[Hit]


class _SearchMatch(NamedTuple):
    said: SearchRow
    start: int
    end: int
    referents: tuple[str, ...] = ()
    state: LabelState | None = None


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def pattern_of(query: str) -> re.Pattern[str]:
    """Matches whole words in any case. A phrase may span punctuation, and all apostrophes match."""
    if not (words := _composed(query).split()):
        raise BadInputError("There is nothing to search for. Give a word or a phrase.")
    body = r"\W*\s\W*?".join(re.sub("['\u2019]", "['\u2019]", re.escape(each)) for each in words)
    opens, closes = (bool(re.match(r"\w", end)) for end in (words[0][0], words[-1][-1]))
    return re.compile(r"(?<!\w)" * opens + body + r"(?!\w)" * closes, re.IGNORECASE)


class Search:
    """Hits are sorted by session, newest first, and then in spoken order."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # A cache, because stored references are mostly candidates, and too slow to parse for each
        # search.
        self._kept: dict[tuple[str, int, int | None], list[_SearchMatch]] = {}
        self._reading = threading.Lock()

    def words(self, query: str, limit: int, offset: int) -> SearchResults:
        pattern = pattern_of(query)
        with self._database.read() as tx:
            parts = re.findall("[a-z0-9]+", _composed(query), re.ASCII | re.IGNORECASE)
            found = []
            for said in search.containing(tx, parts[:8]):
                if not said.text.isascii():
                    said = said._replace(text=_composed(said.text))
                found += [
                    _SearchMatch(said, *match.span()) for match in pattern.finditer(said.text)
                ]
            return _page(tx, sessions.newest_first(tx), found, limit, offset)

    def referents(self, query: str, limit: int, offset: int) -> SearchResults:
        pattern = pattern_of(query)
        with self._database.read() as tx:
            listed, aliases_of = sessions.newest_first(tx), _aliases(tx)

            @cache
            def is_meant(session_id: str, room: str, name: str) -> bool:
                spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name)
                aliases = aliases_of(room, session_id).get(name, ())
                called = (name, name.replace("_", " "), spaced, *aliases)
                return any(pattern.search(_composed(each)) for each in called)

            references = self._references(tx, listed)
            found = [
                each
                for session in listed
                for each in references[session.id]
                if any(is_meant(session.id, session.room, name) for name in each.referents)
            ]
            return _page(tx, listed, found, limit, offset)

    def _references(
        self, tx: Transaction, listed: list[StoredSession]
    ) -> dict[str, list[_SearchMatch]]:
        with self._reading:
            attempts = search.settled_attempts(tx)
            keys = [(each.id, each.revision, attempts.get(each.id)) for each in listed]
            found = {k[0]: self._kept[k] if k in self._kept else _read(tx, k[0]) for k in keys}
            self._kept = {key: found[key[0]] for key in keys if key[0] in attempts}
            return found


def _read(tx: Transaction, session_id: str) -> list[_SearchMatch]:
    return [
        _SearchMatch(said, each["start"], each["end"], tuple(each["referents"]), each["state"])
        for said, utterance in search.referring(tx, session_id)
        for each in utterance["references"]
    ]


def _aliases(tx: Transaction) -> Callable[[str, str], Aliases]:
    return cache(lambda room, session_id: rooms.settings_of(tx, room, session_id).aliases)


def _page(
    tx: Transaction, listed: list[StoredSession], found: list[_SearchMatch], limit: int, offset: int
) -> SearchResults:
    ranks, aliases_of = {each.id: rank for rank, each in enumerate(listed)}, _aliases(tx)
    found = sorted(
        (each for each in found if each.said.session_id in ranks),
        key=lambda f: (ranks[f.said.session_id], f.said.start_frame, f.said.chunk_id, f.start),
    )
    hits = []
    for said, start, end, referents, state in found[offset : offset + limit]:
        session, (word, _) = listed[ranks[said.session_id]], word_span(said.text, start, end)
        place = {"session": session.id, "utterance": said.chunk_id, "word": word}
        hits.append(
            Hit(
                session=SessionHeader.of(session),
                utterance_id=said.chunk_id,
                speaker=said.speaker,
                word=word,
                before=said.text[:start],
                match=said.text[start:end],
                after=said.text[end:],
                referents=referents,
                labels=[
                    plain_name(name, aliases_of(session.room, session.id)) for name in referents
                ],
                state=state,
                url=f"/review?{urlencode(place)}",
            )
        )
    return SearchResults(
        total=len(found), sessions=len({f.said.session_id for f in found}), hits=hits
    )
