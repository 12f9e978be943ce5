from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fewhop.training.data.time_unit import latest_linking

TIMES = st.integers(-3, 3)


@given(
    st.lists(st.tuples(st.integers(-1, 3), TIMES), min_size=1),
    st.lists(st.tuples(st.integers(0, 4), TIMES), min_size=1),
)
def test_latest_linking_row_is_that_of_a_scan(rows, asked):
    links, times = np.array(rows).T
    table = SimpleNamespace(times=times, since=times - 1, until=np.full(len(rows), 9))

    def scan(parent, at):
        found = [(t, row) for row, (p, t) in enumerate(rows) if p == parent and t <= at]
        return max(found)[1] if found else -1

    found = latest_linking(table, links, *np.array(asked).T)
    assert found.tolist() == [scan(*each) for each in asked]
