from datetime import date, datetime

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core import FewhopError
from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.core.schema.dates import format_date, parse_date
from fewhop.core.schema.values import by_name
from support.graphs import changed, plain

VIEW = changed(
    plain(nx.path_graph(2), columns=1).view(),
    upsert_nodes=[{"id": "n0", "features": {"day": "2024-05-01", "v": [1, 2], "tags": ["a"]}}],
)


def written(features, node="n1"):
    view = changed(VIEW, upsert_nodes=[{"id": node, "features": features}])
    return view.feature_schema.decode(view.record(view.row(node))[0])


@pytest.mark.parametrize(
    ("name", "value", "stored"),
    [
        ("day", "2 May 2024", "2024-05-02"),
        ("day", date(2024, 5, 2), "2024-05-02"),
        ("day", np.datetime64("2024-05-02T10:30"), "2024-05-02T10:30Z"),
        ("v", np.array([0.1, 3]), [0.1, 3]),
        ("v", [None, 3], [None, 3]),
        ("v", [float("nan"), 3], [None, 3]),
        ("v", None, None),
        ("tags", ["new", 7], ["7", "new"]),
        ("tags", [], []),
    ],
)
def test_value_replaces_the_stored_one_whole(name, value, stored):
    assert written({name: value})[name] == written({name: value}, "n0")[name] == stored


def test_list_has_a_value_for_each_column_or_for_each_number():
    assert written([5, None, [3, 4], ["a"]]) == written([5, None, 3, 4, 1])


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"day": "01/02/2024"}, "must be a date such as"),
        ({"day": 20241302}, "must be a date such as"),
        ({"v": [1]}, "must have 2 numbers, not 1"),
        ({"v": [1, [2]]}, "not a list"),
        ({"tags": 1}, "is a set, and must be a list"),
        ({"tags": [1.5]}, "must be text"),
        ({"w[0]": 1, "w": [1]}, "which another column has"),
    ],
)
def test_bad_value_is_named(features, message):
    with pytest.raises(FewhopError, match=message):
        written(features)


def test_list_of_labels_needs_a_graph_that_has_several():
    with pytest.raises(FewhopError, match="has one class, not a list"):
        changed(VIEW, upsert_nodes=[{"id": "n0", "label": ["a"]}])


@given(st.datetimes())
def test_date_that_is_read_back_is_stored_as_the_same_number(moment):
    stored = np.float32(parse_date(moment.isoformat(), None))
    assert np.float32(parse_date(format_date(stored), None)) == stored


@given(st.datetimes(datetime(2000, 1, 1), datetime(2040, 1, 1)))
def test_date_near_the_present_keeps_its_minute(moment):
    text = f"{moment:%d/%m/%Y %I:%M %p}"
    assert f"{moment:%Y-%m-%dT%H:%M}Z".startswith(format_date(np.float32(parse_date(text, True))))


def test_list_of_numbers_means_the_same_after_columns_are_added():
    columns = [c for c in VIEW.feature_schema.columns if c.name == "x0" or c.group == "v"]
    trained = FeatureSchema(columns=tuple(columns))
    grown = FeatureSchema(columns=(*columns, Column(name="later")), added=1)
    assert by_name(grown, [5, 3, 4], "") == by_name(trained, [5, 3, 4], "")
    assert by_name(grown, [5, [3, 4], 6], "") == {"x0": 5, "v": [3, 4], "later": 6}


def test_column_named_by_an_integer_is_named_by_its_text():
    assert written({7: 1.5})["7"] == 1.5


def test_hour_past_twelve_has_no_half_of_the_day():
    assert parse_date("1 May 2024 25:00 pm", None) is None


@pytest.mark.parametrize("filler", [0.5, 1])
def test_one_odd_item_of_a_long_list_is_noticed(filler):
    view = plain(nx.path_graph(2), columns=300).view()

    def stored(item):
        upsert = {"id": "n0", "features": [filler] * 299 + [item]}
        return list(changed(view, upsert_nodes=[upsert]).features(view.row("n0")).values())

    for item, value in [(2.5, 2.5), (3, 3), ("12.5", 12.5), (float("nan"), None), (None, None)]:
        assert stored(item) == [filler] * 299 + [value]
    for item in (True, 1e39, -1e39, float("inf"), 10**400):
        with pytest.raises(FewhopError, match=r"must be a (finite )?number"):
            stored(item)
