"""Range arithmetic against sets of whole numbers."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from deixis_server.session.ranges import is_within, merged, outside

RANGES = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)).map(sorted).map(tuple))


def members(ranges):
    return {number for start, end in ranges for number in range(start, end)}


@given(RANGES, RANGES)
def test_outside_leaves_the_fewest_ranges_that_nothing_taken_holds(ranges, taken):
    left = outside(merged(ranges), taken)
    assert members(left) == members(ranges) - members(taken)
    assert tuple(left) == merged(left)


@given(RANGES)
def test_a_range_holds_its_start_and_not_its_end(ranges):
    assert set(np.flatnonzero(is_within(merged(ranges), np.arange(32)))) == members(ranges)
