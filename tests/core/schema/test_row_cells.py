"""A row as a program sends it is stored as the same row of a file would be."""

import numpy as np
import pytest

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.change import Change


def graph_of(events):
    import polars as pl

    from fewhop.training import Dataset

    ids = [f"u{number}" for number in range(60)]
    users = pl.DataFrame(
        {"id": ids, "bad": ["yes", "no"] * 30, "at": [f"{1960 + n}-01-01" for n in range(60)]}
    )
    tables = {
        "users": {"file": users, "id": "id", "time": "at"},
        "events": {"file": pl.DataFrame(events), "time": "at", "links": {"user": "users"}},
    }
    tables["events"] |= {"categories": ["paid"], "allow": ["at"]}  # They come after the labels.
    spec = {
        "tables": tables,
        "tasks": {"bad": {"table": "users", "label": "bad", "known_after": "1d"}},
    }
    return view_of(Dataset.from_graph(spec).snapshot)


def event(number, paid, place, tags='["a", "b"]', point="[0.5, 2]"):
    return {
        "user": f"u{number}",
        "at": f"2025-01-{number + 1:02d}",
        "paid": paid,
        "place": place,
        "tags": tags,
        "point": point,
    }


EVENTS = [event(n, str(n % 2), {"city": "ab"[n % 2], "geo": {"x": n / 2}}) for n in range(20)]
PLACE = {"city": "a", "geo": {"x": 7.5}}


@pytest.fixture(scope="module")
def start():
    return graph_of(EVENTS)


@pytest.mark.parametrize(
    ("filed", "sent"),
    [
        (event(3, "1", PLACE), event(3, True, PLACE)),
        (event(3, "0", PLACE), event(3, "No", {"City": "a", "geo.x": np.float32(7.5)})),
        (event(3, "1", None), event(3, 1.0, None)),
        (event(3, "1", None), event(3, "1.0", None, "{b,a}", "0.5; 2")),
        (event(3, None, None), event(3, "NULL", None, ["b", None, "a"], np.array([0.5, 2]))),
        (event(3, "1", None), event(3, 1, None, "b|a", "(2,[0,1],[0.5,2.0])")),
        (event(3, "1", None, "[]", None), event(3, "1", None, "[]", "NA")),
        (event(3, None, PLACE | {"geo": None}), event(3, np.nan, PLACE | {"geo": {"x": np.nan}})),
    ],
)
def test_nested_records_and_other_spellings_give_the_row_of_the_file(start, filed, sent):
    live = start.apply(Change(upsert_rows={"events": [sent]})).compacted()
    assert live.fingerprint == graph_of([*EVENTS, filed]).snapshot.fingerprint


def test_unknown_field_of_a_record_is_named(start):
    with pytest.raises(FewhopError, match=r'events\[0\]: column "place.geo.y" does not exist'):
        start.apply(Change(upsert_rows={"events": [event(3, 1, {"geo": {"y": 1}})]}))
