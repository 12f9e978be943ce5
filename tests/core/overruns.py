"""Deliberate off-by-ones, which show that the bounds checks see into the kernels' own arrays.

`test_bounds.py` runs this file with the checks on. Without them, its tests read past arrays.
"""

import networkx as nx
import numpy as np
import pytest

from fewhop.core.encoders.temporal.history import HistoryEncoder
from fewhop.core.graph.temporal.as_of import new_cursor, open_list, take_latest
from support.graphs import plain
from support.linked import SCALING, day, encoders, holding, seeds_of

LOGIN = "logins", {"account": "a0", "at": "2020-01-01"}


def test_row_after_the_last_of_a_plain_graph_raises():
    view = plain(nx.path_graph(3)).view()
    view.row_degrees(np.array([2], np.int32))
    with pytest.raises(IndexError):
        view.row_degrees(np.array([3], np.int32))


def test_entry_after_the_last_of_a_segment_raises():
    """Kernels make a segment's arrays from addresses, so they must be given their true lengths."""
    view = holding([LOGIN])
    stack, account = view.storage.stack, view.node("a0")
    cursor, handles = new_cursor(stack), np.empty(1, np.int64)
    assert open_list(stack, account, 0, day(0), day(0), day(0), cursor) == 1
    assert take_latest(stack, cursor.copy(), handles) == 1
    cursor[1, 1] += 1
    with pytest.raises(IndexError):
        take_latest(stack, cursor, handles)


def test_write_after_the_end_of_an_output_raises_from_within_a_helper(monkeypatch):
    label = {"account": "a0", "at": "2019-01-01", "known": "2019-01-02", "fraud": 1}
    view, fitted = holding([("fraud", label)]), encoders()[0]
    seeds = seeds_of(view, ["a0"], day(0))
    assert next(fitted.encode(view, seeds, SCALING))["history"][0, -1] == 1
    monkeypatch.setattr(HistoryEncoder, "_fits", lambda *_: True)
    with pytest.raises(IndexError):
        next(HistoryEncoder(unit=fitted.unit, width=fitted.width - 1).encode(view, seeds, SCALING))
