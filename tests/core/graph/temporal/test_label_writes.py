"""Labels that have a table of their own."""

import json

import pytest

from fewhop.core import FewhopError
from fewhop.core.replica.replay import applied
from fewhop.core.schema.change import Change
from support.linked import holding

EXAMPLE_TIME = {"account": "a", "at": "2024-01-02"}
KNOWN = {"known": "2024-01-09"}


@pytest.fixture(scope="module")
def view():
    account = {"id": "a", "at": "2024-01-01"}
    return holding([("accounts", account), ("fraud", EXAMPLE_TIME | KNOWN | {"fraud": 1})])


def label_of(view):
    return view.describe("a", slice(0, 9)).label


@pytest.mark.parametrize("gap", ["", "n/a", None])
def test_known_time_without_a_label_is_refused_unless_it_is_stored(view, gap):
    parts = {"upsert_rows": {"fraud": [EXAMPLE_TIME | KNOWN | {"fraud": gap}]}}
    with pytest.raises(FewhopError, match=r'fraud\[0\]: column "known" says when'):
        view.apply(Change(**parts))
    stored = json.dumps({"format": 1, "change": parts}).encode()
    assert label_of(applied(view, stored, "a change")) is None


@pytest.mark.parametrize("known", [{}, {"known": None}, {"known": ""}])
def test_null_with_no_known_time_takes_the_label_away(view, known):
    change = Change(upsert_rows={"fraud": [EXAMPLE_TIME | known | {"fraud": None}]})
    assert (label_of(view), label_of(view.apply(change))) == ("1", None)
