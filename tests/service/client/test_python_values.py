"""What Python callers pass means the same to `Predictor` and to `Client` as its JSON does."""

import json
from collections import namedtuple
from datetime import date
from decimal import Decimal
from types import MappingProxyType

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from fewhop.client.calls import Calls
from fewhop.core import FewhopError
from fewhop.core.inference.messages import PredictRequest, as_list, parsed
from fewhop.core.schema.change import Change

CALLS = Calls(httpx.Client(base_url="http://127.0.0.1"), 0, False, None)
ROW = {"balance": -35.0, "age": 3.5}


def received(features):
    """In each place that takes features, as the process itself and as a server reads them."""
    node = {"features": features, "neighbors": ["a"], "edge_features": [features]}
    change = {"upsert_nodes": [{"id": "a", "features": features}], "add_edges": [(1, 2, features)]}
    near = {"nodes": [node], "assume": change}, change
    sent = CALLS.predict([node], None, {"assume": change}), CALLS.change(None, change)
    for request, written in (near, [json.loads(next(call).content) for call in sent]):
        request = parsed(PredictRequest, request)
        yield from (request.nodes[0].features, *request.nodes[0].edge_features)
        for each in (request.assume, parsed(Change, written)):
            yield from (each.upsert_nodes[0].features, each.add_edges[0][2])


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (pd.Series(ROW), ROW),
        (MappingProxyType(ROW), ROW),
        (namedtuple("Row", ROW)(**ROW), ROW),
        (pd.DataFrame([ROW]).to_records(index=False)[0], ROW),
        (pd.Series([1.5, 2], index=[1, 0]), {"1": 1.5, "0": 2}),
        (pd.Series([1.5, 2]), [1.5, 2]),
        (pl.Series([1.5, None]), [1.5, None]),
        (pd.Series([1, None], dtype="Int64"), [1, None]),
        ({"a": pd.NA, "b": pd.NaT, "c": np.datetime64("NaT")}, dict.fromkeys("abc")),
        ({"a": pd.Series(ROW), "b": (np.int8(1), pd.NA)}, {"a": [-35, 3.5], "b": [1, None]}),
        ({"a": Decimal("1.5"), "b": pd.Timedelta("1min")}, {"a": 1.5, "b": 60}),
        ({"a": date(2024, 1, 31)}, {"a": "2024-01-31"}),
    ],
)
def test_features_keep_their_names_and_their_gaps(features, expected):
    assert list(received(features)) == [expected] * 12


@pytest.mark.parametrize(
    ("features", "message"),
    [(pd.Series([1, 2], index=["a", "a"]), "two values"), (pd.DataFrame([ROW]), "one row")],
)
def test_row_that_is_unclear_is_refused(features, message):
    with pytest.raises(FewhopError, match=message):
        parsed(PredictRequest, {"nodes": [{"features": features}]})
    with pytest.raises(FewhopError, match=message):
        next(CALLS.predict([{"features": features}], None, {}))


def test_names_of_a_frames_columns_are_not_taken_for_ids():
    with pytest.raises(FewhopError, match="not a table"):
        as_list(pd.DataFrame([[7, 8]]), "nodes")
