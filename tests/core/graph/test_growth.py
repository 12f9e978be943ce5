"""A graph that has grown, against its twin that has not."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewhop.core.encoders.temporal.history import HistoryEncoder
from fewhop.core.errors import FewhopError
from fewhop.core.graph.growth import Growth
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.temporal.stored_schema import StoredTask
from fewhop.core.replica.replay import applied, stored_operation
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import format_time
from support.linked import (
    ACCOUNTS,
    DAY,
    SCALING,
    change_of,
    day,
    empty,
    encoders,
    inputs,
    rows_between,
    seeds_of,
)


def numbers(*names):
    return FeatureSchema(columns=tuple(Column(name=name) for name in names))


SHOPS = TableSchema(name="shops", id="id", is_added=True)
GROWTHS = {
    "table": Growth(
        tables=(TableSchema(name="calls", time="at", links={"who": "accounts"}, is_added=True),)
    ),
    "wide table": Growth(
        tables=(
            TableSchema(
                name="deals", time="at", links=dict.fromkeys("abcd", "accounts"), is_added=True
            ),
        )
    ),
    "links": Growth(
        tables=(SHOPS,),
        extensions=tuple(
            TableSchema(name=name, links={"shop": "shops"})
            for name in ("accounts", "logins", "payments")
        ),
    ),
    "columns": Growth(
        extensions=tuple(
            TableSchema(name=name, features=numbers("fee")) for name in ("logins", "payments")
        )
    ),
    "task": Growth(
        tables=(
            TableSchema(name="loss", time="at", links={"id": "devices"}, features=numbers("loss")),
        ),
        tasks={"loss": StoredTask(label="loss", known_after=0)},
    ),
}
MORE_CELLS = {
    "links": {name: {"shop": "s1"} for name in ("accounts", "logins", "payments")},
    "columns": {"logins": {"fee": 2}, "payments": {"fee": 3}},
}
MORE_ROWS = {
    "table": ("calls", {"who": "a0"}),
    "wide table": ("deals", dict(zip("abcd", ACCOUNTS, strict=False))),
    "task": ("loss", {"id": "d1", "loss": 4.5}),
}


def grown(view, *names):
    for name in names:
        view = applied(view, stored_operation(GROWTHS[name]), name).committed()
    return view


@st.composite
def changes(draw):
    """They come out of order, and each row may leave cells out."""
    rows = draw(st.lists(rows_between(0, 4), min_size=1, max_size=6))
    optional = {"limit", "tags", "payee", "amount", "way"}
    omitted = draw(st.sets(st.sampled_from(sorted(optional))))
    rows = [(table, {k: v for k, v in row.items() if k not in omitted}) for table, row in rows]
    return rows, format_time(day(draw(st.integers(4, 8))))


@settings(max_examples=25)
@given(
    st.lists(changes(), min_size=1, max_size=4),
    st.lists(changes(), min_size=1, max_size=4),
    st.lists(st.sampled_from(sorted(GROWTHS)), min_size=1, unique=True),
)
def test_growth_changes_no_bit_of_the_inputs_of_an_earlier_release(before, after, names):
    twin = empty()
    for rows, at in before:
        twin = twin.apply(change_of(rows, at=at)).committed()
    view = grown(twin, *names)
    for rows, at in after:
        twin = twin.apply(change_of(rows, at=at)).committed()
        for name in names:
            rows = [(table, row | MORE_CELLS.get(name, {}).get(table, {})) for table, row in rows]
        more = [MORE_ROWS[name] for name in names if name in MORE_ROWS]
        rows += [(table, row | {"at": format_time(day(1))}) for table, row in more]
        view = view.apply(change_of(rows, at=at)).committed()

    view = view.for_task("fraud")
    for at in map(day, (2, 5, 7, 9)):
        assert inputs(view, at) == inputs(twin, at)
    seeds = seeds_of(twin, ACCOUNTS, day(6))
    ours, theirs = (view_of(each.compacted().as_arrived(seeds)) for each in (view, twin))
    assert inputs(ours, day(6)) == inputs(theirs, day(6))
    for encoder in encoders():  # as releases had it before they named their tables
        earlier = encoder.model_copy(update={"tables": (), "links": ()})
        np.testing.assert_equal(*(next(earlier.encode(v, seeds, SCALING)) for v in (view, twin)))


def test_encoder_that_is_fitted_after_a_growth_reads_what_is_new():
    view = grown(empty(), "table").apply(
        Change(upsert_rows={"accounts": [{"id": "a0", "at": "2019-01-01"}]})
    )
    called = view.apply(change_of([("calls", {"who": "a0", "at": format_time(day(0))})]))
    seeds, encoder = seeds_of(view, ["a0"], day(1)), HistoryEncoder.fitted(DAY, view, SCALING)
    without, with_call = (next(encoder.encode(each, seeds, SCALING)) for each in (view, called))
    assert (without["history"] != with_call["history"]).any()
    with pytest.raises(FewhopError, match="trained on other tables or links"):
        next(encoder.encode(empty(), seeds, SCALING))


@pytest.mark.parametrize("name", GROWTHS)
def test_growth_is_refused_where_its_names_are_taken(name):
    with pytest.raises(FewhopError, match=r"already has a (table or task|column) named"):
        GROWTHS[name].check(grown(empty(), name))


LOGIN = {"account": "a0", "at": "2020-01-01"}


def shops_of_logins(view):
    rows = view.describe("a0", slice(0, 99)).timeline[0].rows
    return sorted(row["shop"] or "" for row in rows)


def with_logins(view, *shops):
    return view.apply(change_of([("logins", LOGIN | {"shop": shop}) for shop in shops])).committed()


@pytest.mark.parametrize("correct", [False, True])
def test_rows_of_a_log_that_differ_only_in_what_was_added_are_removed_one_by_one(correct):
    view = with_logins(grown(empty(), "links"), "s1", None, "s2", "s3")

    def without(view, *shops):
        rows = [LOGIN | {"shop": shop} for shop in shops]
        return view.apply(Change(remove_rows={"logins": rows}, correct=correct)).committed()

    view = without(view, "s2")
    assert shops_of_logins(view) == ["", "s1", "s3"]
    view = without(view, "s9", "s1")  # The first may be the row from before there were shops.
    assert shops_of_logins(without(view, "s9")) == ["s3"]
    view = view_of(with_logins(view, "s4", "s5").compacted())
    assert shops_of_logins(view) == ["s3", "s4", "s5"]


def test_erasure_through_an_added_link_loses_no_other_row_of_a_log():
    view = with_logins(grown(empty(), "links"), "s1", "s2", "s1", "s1", "s3", "s4")
    view = with_logins(view.erase([SHOPS.key("s1")]).committed(), "s5", "s6", "s7")
    assert shops_of_logins(view_of(view.compacted())) == ["s2", "s3", "s4", "s5", "s6", "s7"]
