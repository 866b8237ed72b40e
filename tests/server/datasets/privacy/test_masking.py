"""What a tagged range hides, on a session whose word times are known."""

import pytest
from pydantic import ValidationError

from deixis.errors import BadInputError, NotFoundError
from deixis_server.datasets.releases import likely_names
from deixis_server.session import personal_ranges
from deixis_server.session.model import Session
from deixis_server.session.personal_ranges import TimeRange
from deixis_server.session.transcript import transcript
from deixis_server.storage.transcripts import RecognisedWord
from tests.support.referring import RATE_HZ, Talk

TIMES_S = {"Ask": (0.5, 1.0), "nobility": (1.0, 2.0), "today.": (2.0, 3.0)}


@pytest.fixture
def recording(sqlite):
    """The first chunk has word times. The second, from 3.5 to 6 s, has none."""
    talk = Talk(sqlite, [" ".join(TIMES_S), "He lives nearby."], room=False)
    words = [
        RecognisedWord(w, round(a * RATE_HZ), round(b * RATE_HZ)) for w, (a, b) in TIMES_S.items()
    ]
    talk.correct(0, words=tuple(words))
    return talk.bench.open(talk.session)


def masking(recording):
    return likely_names.masking(Session(recording))


def hidden(recording):
    return list(masking(recording).hidden.values())


def silenced_s(recording):
    return [ns / 1e9 for each in masking(recording).silenced_ns(10**10) for ns in each]


def test_a_word_that_is_touched_is_hidden_whole_and_one_that_is_brushed_stays(recording):
    zero_s = transcript(recording).segments[0].start - 0.5
    tag = personal_ranges.add(recording, TimeRange(start=zero_s + 0.98, end=zero_s + 1.3))
    assert hidden(recording) == [[False, True, False], [False] * 3]
    assert silenced_s(recording) == pytest.approx([zero_s + 0.93, zero_s + 2.05], abs=1e-3)
    assert masking(recording).scrub("Ask nobility's aunt") == "Ask [personal]'s aunt"

    personal_ranges.remove(recording, tag.id)
    assert silenced_s(recording) == []
    with pytest.raises(NotFoundError, match="no personal tag"):
        personal_ranges.remove(recording, tag.id)


def test_a_text_without_word_times_is_hidden_whole(recording):
    said = transcript(recording).segments[1]
    personal_ranges.add(recording, TimeRange(start=said.start + 1, end=said.start + 1.1))
    assert hidden(recording) == [[False] * 3, [True] * 3]
    assert silenced_s(recording) == pytest.approx([said.start - 0.05, said.end + 0.05], abs=1e-3)


def test_a_range_ends_with_the_session_and_must_begin_within_it(recording):
    assert personal_ranges.add(recording, TimeRange(start=6.5, end=99)).end == pytest.approx(
        7, abs=0.01
    )
    with pytest.raises(BadInputError, match="The session ends at 7"):
        personal_ranges.add(recording, TimeRange(start=8, end=9))
    with pytest.raises(ValidationError, match="end must come after start"):
        TimeRange(start=2, end=2)
