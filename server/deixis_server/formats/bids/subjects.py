"""Assigns each stream to a BIDS subject."""

import hashlib
import re
from collections import defaultdict
from typing import NamedTuple

from deixis.fields import file_name
from deixis_server.formats.motion.names import UniqueNames
from deixis_server.formats.motion.series import JoinedStream
from deixis_server.session.model import Session

_LABEL_LENGTH = 30
_NOBODY = "unassigned"


class Subject(NamedTuple):
    label: str
    pseudonym: str | None
    roles: list[str]
    series: list[JoinedStream]


def label(text: str) -> str:
    """A BIDS label of letters and digits. It depends only on the text, so exports can be merged."""
    plain = re.sub("[-_]", "", file_name(text))
    # Without a hash, all names in non-Latin scripts would collide, as would long ones that begin
    # alike.
    if len(plain) > _LABEL_LENGTH or len(plain) != sum(map(str.isalnum, text)):
        return plain[: _LABEL_LENGTH - 6] + hashlib.sha256(text.encode()).hexdigest()[:6]
    return plain


def subjects(session: Session, found: list[JoinedStream]) -> list[Subject]:
    """Props are filed under the main speaker, and a skeleton with no known wearer as unassigned."""
    pseudonyms: dict[str, str] = {p.role: p.pseudonym for p in session.participants}
    bodies = {(s.streams[0].agent, s.model) for s in found if s.description.kind == "skeleton"}
    own: dict[tuple[str | None, str], list[tuple[str, JoinedStream]]] = defaultdict(list)
    for each in found:
        is_prop = (each.streams[0].agent, each.model) not in bodies
        role = each.wearer.role or ("main" if is_prop else _NOBODY)
        own[pseudonyms.get(role), pseudonyms.get(role, role)].append((role, each))
    labels = UniqueNames(joiner="x")
    return [
        Subject(
            labels.take(label(name)),
            pseudonym,
            sorted({role for role, _ in worn}),
            [each for _, each in worn],
        )
        for (pseudonym, name), worn in sorted(own.items(), key=lambda item: item[0][1])
    ]
