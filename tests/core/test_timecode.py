from fractions import Fraction

import libltc
import numpy as np
import pytest

from deixis.errors import BadInputError
from deixis.timecode import RATES, Label, TimecodeRate, parse_rate


@pytest.mark.parametrize("name", RATES)
@pytest.mark.parametrize("start", [(0, 0, 50, 0), (9, 9, 50, 0), (23, 59, 50, 0)], ids=str)
def test_labels_count_on_as_libltc_counts_them(name, start):
    rate = RATES[name]
    _, frames = libltc.encode(rate, Label(*start), 2400, 16_000)
    counts = rate.count(Label(*start)) + np.arange(2400)
    assert rate.labels(counts).tolist() == [list(label) for label, _ in frames]
    assert (rate.counts(rate.labels(counts)) == counts % rate.frames_per_day).all()
    assert all(rate.has(label) for label, _ in frames)


@pytest.mark.parametrize(
    ("rate", "after_90_minutes"),
    [
        (RATES["29.97"], "01:29:54:18"),
        (RATES["29.97df"], "01:30:00;00"),
        (TimecodeRate(Fraction(30), drop_frame=True), "01:30:05;12"),
    ],
    ids=str,
)
def test_labels_are_not_seconds(rate, after_90_minutes):
    assert rate.show(rate.label(round(5400 * rate.fps))) == after_90_minutes


def test_a_dropped_label_does_not_exist():
    labels = [Label(1, 1, 0, 1), Label(1, 1, 0, 2), Label(1, 10, 0, 0), Label(1, 0, 0, 30)]
    assert [RATES["29.97df"].has(label) for label in labels] == [False, True, True, False]


def test_what_people_type_is_read_or_explained():
    assert {Label.parse(text) for text in ("1:02:03:04", " 01:02:03;04", "01:02:03.04")} == {
        (1, 2, 3, 4)
    }
    assert parse_rate("29,97 DF") == RATES["29.97df"]
    with pytest.raises(BadInputError, match="Write it as"):
        Label.parse("10:00:00")
    with pytest.raises(BadInputError, match=r"one of 23\.976"):
        parse_rate("60")
