"""Finds all the objects that a plural phrase refers to, starting from its best candidate."""

import numpy as np

from deixis.streams import Array
from deixis_server.annotation.references.referents.candidates import ObjectLayout
from deixis_server.annotation.references.referents.discourse import EarlierTopic
from deixis_server.annotation.references.referents.word_scores import WordEvidence

# Another object must fit the words, and be noticeable, at least this well relative to the best one.
_AS_GOOD = 0.5


def group(
    layout: ObjectLayout,
    wording: WordEvidence,
    scores: Array,
    noticeable: Array,
    topics: list[EarlierTopic],
) -> list[int]:
    """Return the rows of the objects that are meant, best first."""
    order, parsed = np.argsort(-scores, kind="stable").tolist(), wording.parsed
    best, fits, sorts = order[0], wording.support.factors, layout.inventory.sorts
    fitting = (fits >= _AS_GOOD * fits[best]) & layout.present
    for _, rows, _ in topics[:1]:
        is_whole = parsed.count in (None, len(rows)) and "all" not in parsed.words
        if best in rows and len(rows) > 1 and fitting[rows].all() and is_whole:
            return [row for row in order if row in rows]
    # The phrase means one object, as in "the legs of the table".
    if wording.is_part or (parsed.noun and not parsed.is_plural and not parsed.count):
        return [best]
    alike = [row for row in order if fitting[row] and sorts[row] == sorts[best]]
    if len(alike) < (parsed.count or 2) and (wording.named.any() or parsed.count):
        alike = [row for row in order if fitting[row] and (wording.named[row] or parsed.count)]
    if parsed.count:
        return alike[: parsed.count]
    near = [row for row in alike if noticeable[row] >= _AS_GOOD * noticeable[best]]
    return near if len(near) > 1 and "all" not in parsed.words else alike
