"""Both encoders of linked tables, against graphs built afresh and against plain SQL."""

import sqlite3

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewhop.core.encoders.csr.embedding import EmbeddingEncoder
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.encoders.temporal.history import HistoryEncoder
from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.change import Change
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import format_time, parse_time
from support.graphs import plain
from support.linked import (
    ACCOUNTS,
    DAY,
    SCALING,
    change_of,
    day,
    empty,
    encoders,
    holding,
    identity,
    inputs,
    last_of_each,
    rows_between,
    schema,
    seeds_of,
    without_rows,
)

PAST, FUTURE = (st.lists(rows_between(*days), min_size=8, max_size=40) for days in ((0, 5), (6, 9)))


@settings(max_examples=30)
@given(PAST, FUTURE, FUTURE, st.data())
def test_nothing_from_after_a_time_changes_a_bit_of_the_inputs_at_it(past, future, edits, data):
    past = last_of_each(past)
    taken = {identity(*each) for each in past}
    future, edits = (
        [row for row in each if identity(*row) not in taken] for each in (future, edits)
    )
    expected = inputs(holding(past), day(5))
    view = holding(past + future)
    assert inputs(view, day(5)) == expected
    view = view.apply(change_of(edits))
    assert inputs(view, day(5)) == expected
    later = [row for table, row in future + edits if table == "payments"]
    ids = data.draw(st.lists(st.sampled_from([row["id"] for row in later] or ["none"])))
    unlabelled = [row | {"fraud": None, "known": None} for table, row in future if table == "fraud"]
    view = view.apply(
        Change(upsert_rows={"fraud": unlabelled}, remove_rows={"payments": ids}, correct=True)
    )
    assert inputs(view, day(5)) == expected
    assert inputs(view_of(view.compacted()), day(5)) == expected


@pytest.mark.parametrize(
    "row",
    [
        ("logins", {"account": "a0", "device": "d1"}),
        ("payments", {"id": "p", "payer": "a1", "payee": "a0"}),
        ("accounts", {"id": "a0", "limit": 3}),
        ("fraud", {"account": "a0", "at": "2019-01-01", "fraud": 1}),
    ],
)
def test_row_counts_from_its_very_microsecond(row):
    table, cells = row
    view = holding([(table, cells | {"known" if table == "fraud" else "at": format_time(day(1))})])
    assert inputs(view, day(1) - 1) == inputs(empty(), day(1) - 1)
    for ours, without in zip(inputs(view, day(1)), inputs(empty(), day(1)), strict=True):
        assert ours != without


def test_label_that_is_known_at_once_is_no_input_to_its_own_example():
    view = holding(
        [("fraud", {"account": "a0", "at": "2020-01-02", "known": "2020-01-02", "fraud": 1})]
    )
    assert inputs(view, day(1)) == inputs(empty(), day(1))
    assert inputs(view, day(1) + 1) != inputs(empty(), day(1) + 1)


STEPS = st.one_of(
    *[st.lists(rows_between(0, 6), min_size=1, max_size=12)] * 3,
    st.just("compact"),
    st.tuples(st.just("accounts"), st.sampled_from(ACCOUNTS)),
    st.tuples(st.sampled_from(["payments", "devices"]), st.sampled_from(["p", "q", "d1"])),
)


@settings(max_examples=60)
@given(
    st.lists(STEPS, min_size=4, max_size=14),
    st.randoms(),
    st.sampled_from([None, 3 * DAY]),
    st.sampled_from([0, 128]),
)
def test_changes_and_compactions_give_the_bits_of_a_graph_built_afresh(
    monkeypatch, steps, random, keep, small
):
    monkeypatch.setattr("fewhop.core.graph.temporal.tables._SMALL", small)
    view, rows, earlier = empty(keep), [], []
    for step in steps:
        earlier.append((view, inputs(view, day(6))))
        if step == "compact":
            view = view_of(view.compacted(forget=True))
        elif isinstance(step, tuple):
            view = view.apply(Change(remove_rows={step[0]: [step[1]]}, correct=True)).committed()
            column = {"accounts": "account", "devices": "device"}.get(step[0])
            rows = [(t, r) for t, r in rows if identity(t, r) != step and r.get(column) != step[1]]
        else:
            view, rows = view.apply(change_of(step)).committed(), last_of_each(rows + step)
    random.shuffle(rows)
    afresh = holding(rows, keep)
    for at in (day(6), day(7.5)) if keep else (day(0), day(3), day(6)):
        assert inputs(view, at) == inputs(afresh, at)
    assert keep or view.size == afresh.size
    assert all(inputs(old, day(6)) == then for old, then in earlier)


def test_rows_older_than_keep_are_not_read_and_a_compaction_drops_them():
    logins = [
        ("logins", {"account": "a0", "device": f"d{n}", "at": format_time(day(n))})
        for n in range(10)
    ]
    view = holding(logins, keep=3 * DAY)
    assert inputs(view, day(9)) == inputs(holding(logins[6:]), day(9))
    left = view.compacted(forget=True)
    assert (left.storage.rows, sorted(left.table("devices").ids())) == (4, ["d6", "d7", "d8", "d9"])
    assert view.compacted().storage.rows == 10


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1))
def test_summaries_are_those_of_plain_sql(seed):
    random, database = np.random.default_rng(seed), sqlite3.connect(":memory:")
    times = random.permutation(200) * DAY // 7 + day(0)
    rows = [
        {
            "id": f"p{n}",
            "payer": f"a{random.integers(2)}",
            "amount": float(random.integers(-9, 9)),
            "at": format_time(int(time)),
        }
        for n, time in enumerate(times)
    ]
    database.execute("CREATE TABLE payments (payer, amount, at)")
    database.executemany(
        "INSERT INTO payments VALUES (?, ?, ?)",
        [(r["payer"], r["amount"], parse_time(r["at"])) for r in rows],
    )
    view = holding([("payments", row) for row in rows[:150]]).apply(
        change_of(("payments", row) for row in rows[150:])
    )
    at = day(random.uniform(3, 30))

    def ask(select, more=""):
        past = "SELECT *, row_number() OVER (ORDER BY at DESC) - 1 AS k FROM payments"
        past += " WHERE payer = 'a0' AND at <= :at"
        return database.execute(f"SELECT {select} FROM ({past}) {more}", {"at": at}).fetchone()[0]

    def age(time):
        return np.log1p((at - time) * 512 / DAY) / 6

    database.create_function("age", 1, age)
    database.create_function("power", 2, pow)
    latest = "WHERE k < 32"
    means = [
        ask(f"sum({value} * power({decay}, k)) / sum(power({decay}, k))", latest)
        for decay in (0.93, 0.6)
        for value in ("age(at)", "amount", "0")
    ]
    days = 1e4, 1 / 512, 1 / 32, 1 / 4, 1, 3, 12
    counts = [ask("count(*)", f"WHERE at >= :at - {int(window * DAY)}") for window in days]
    first, *windows = np.log1p(counts) / 2
    expected = [first, age(ask("min(at)")), 2 - age(ask("max(at)")), *windows, *means]
    expected += [ask("min(amount)", latest), ask("max(amount)", latest)]
    seeds = seeds_of(view, ["a0"], at)
    found = next(encoders()[0].encode(view, seeds, SCALING))["history"][0]
    start = np.flatnonzero(found)[0]  # nothing before the payments has a row
    np.testing.assert_allclose(found[start : start + len(expected)], expected, atol=1e-5)


@settings(max_examples=10)
@given(PAST, st.integers(0, 5))
def test_degree_counts_the_links_to_a_row_by_then_but_not_its_labels(rows, number):
    rows = last_of_each(rows)
    view = holding(rows)
    named = [
        row.get(column)
        for table, row in rows
        for column in ("account", "payer", "payee")
        if table != "fraud" and parse_time(row["at"]) <= day(number)
    ]
    degrees = view.degrees(seeds_of(view, ACCOUNTS, day(number)))
    assert degrees.tolist() == list(map(named.count, ACCOUNTS))


def test_known_label_of_a_peer_on_a_shared_device_is_an_input():
    def rows(device, label):
        logins = [
            ("logins", {"account": a, "device": d, "at": "2020-01-01"})
            for a, d in (("a0", "d1"), ("a1", device))
        ]
        return [
            *logins,
            ("fraud", {"account": "a1", "at": "2020-01-01", "known": "2020-01-03", "fraud": label}),
        ]

    def differ(device, at):
        return (
            inputs(holding(rows(device, 0)), at, ["a0"])[0]
            != inputs(holding(rows(device, 1)), at, ["a0"])[0]
        )

    assert (differ("d1", day(2)), differ("d1", day(1)), differ("d2", day(2))) == (
        True,
        False,
        False,
    )


@settings(max_examples=10)
@given(PAST)
def test_runs_that_are_joined_hang_together_as_one(rows):
    view, tree = holding(rows), encoders()[1]
    seeds = seeds_of(view, ACCOUNTS, day(4))
    whole = next(tree.encode(view, seeds, SCALING))
    alone = (seeds_of(view, [each], day(4)) for each in ACCOUNTS)
    joined = tree.joined([next(tree.encode(view, seed, SCALING)) for seed in alone])

    def pooled(run, path):
        total = run[f"x_{path}"].sum(1, dtype=float)
        for below in (n for n, each in enumerate(tree.paths) if each.above == path):
            np.add.at(total, run[f"above_{below}"], run[f"weight_{below}"] * pooled(run, below))
        return total

    np.testing.assert_allclose(pooled(joined, 0), pooled(whole, 0))


def reshaped(edit):
    """A graph with a payment, whose list of tables `edit` has changed."""
    stored = schema()
    view = without_rows(type(stored)(tables=edit(*stored.tables), tasks=stored.tasks))
    return view.apply(change_of([("payments", {"id": "p", "payer": "a0", "at": "2020-01-01"})]))


REFUNDS = TableSchema(name="refunds", time="at", links={"account": "accounts"})
SHAPES = {
    "one more table": lambda *tables: (*tables[:-1], REFUNDS, tables[-1]),
    "one table less": lambda accounts, _, __, payments, fraud: (accounts, payments, fraud),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("number", [0, 1], ids=["history", "tree"])
def test_encoder_refuses_tables_of_another_shape_than_it_was_fitted_to(number, shape):
    view, encoder = reshaped(SHAPES[shape]), encoders()[number]
    if shape == "one more table":  # Only a release that names no tables can mistake that.
        encoder = encoder.model_copy(update={"tables": (), "links": ()})
    next(encoder.encode(empty(), seeds_of(view, ["a0"], day(1)), SCALING))
    for _ in range(2):
        with pytest.raises(FewhopError, match="trained on other tables or links") as refusal:
            next(encoder.encode(view, seeds_of(view, ["a0"], day(1)), SCALING))
        assert refusal.value.code == "wrong_graph"


def test_encoder_refuses_a_view_of_the_other_layout():
    linked, plain_graph = empty(), plain(nx.path_graph(3)).view()
    for encoder, own, other in (
        (encoders()[0], linked, plain_graph),
        (EmbeddingEncoder(nodes=3), plain_graph, linked),
    ):
        assert (isinstance(own, encoder.layout), isinstance(other, encoder.layout)) == (True, False)
        with pytest.raises(FewhopError, match="cannot be done with"):
            next(encoder.encode(other, other.all_seeds(0), SCALING))


@pytest.mark.parametrize(
    "edit",
    [
        lambda *tables: (REFUNDS, *tables),
        lambda *tables: (*tables, REFUNDS),
        lambda *tables: tables[::-1],
    ],
    ids=["a table before", "a table after the labels", "another order"],
)
def test_encoders_find_their_tables_by_name(edit):
    assert inputs(reshaped(edit), day(1)) == inputs(reshaped(lambda *tables: tables), day(1))


def test_fit_is_checked_once_and_not_for_each_request(monkeypatch):
    view, checks, fits = empty(), [], HistoryEncoder._fits
    monkeypatch.setattr(HistoryEncoder, "_fits", lambda *given: checks.append(1) or fits(*given))
    scaling = Scaling((Input(table="payments", column="amount"),))
    encoder = HistoryEncoder.fitted(DAY, view, scaling)
    for number in range(3):
        row = {"account": "a0", "way": f"way {number}", "at": "2020-01-01"}
        view = view.apply(change_of([("logins", row)])).committed()
        next(encoder.encode(view, seeds_of(view, ["a0"], day(1)), scaling))
    assert len(checks) == 1


def test_pooled_values_are_the_direction_of_a_seeds_inputs_and_of_its_peers():
    tags = [f"t{number}" for number in range(41)]
    scaling = Scaling(tuple(Input(table="accounts", column=f"tags[{tag}]") for tag in tags))
    view = holding(
        [
            ("accounts", {"id": "a0", "at": "2020-01-01", "tags": tags[:4]}),
            ("accounts", {"id": "a1", "at": "2020-01-01", "tags": tags[4:]}),
            ("logins", {"account": "a0", "device": "d1", "at": "2020-01-01"}),
            ("logins", {"account": "a1", "device": "d1", "at": "2020-01-01"}),
        ]
    )
    encoder = HistoryEncoder.fitted(DAY, view, scaling)
    (found,) = next(encoder.encode(view, seeds_of(view, ["a0"], day(1)), scaling))["history"]
    own = np.repeat([1, 0], [4, 37])
    expected = own / np.sqrt(4) + np.ones(41) / np.sqrt(41)
    assert encoder.pooled == 41
    np.testing.assert_allclose(found[:41], expected / np.linalg.norm(expected), atol=1e-6)
    np.testing.assert_array_equal(found[43:84], own)
