"""After very many rows are removed, reads give the same bits and do no more than a little work."""

import sys

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.temporal import as_of
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import format_time
from support.graphs import small_dataset
from support.linked import change_of, day, holding, inputs

HUBS = "hub", "other hub"


def logins(accounts, days):
    return [
        ("logins", {"account": account, "device": "d1", "at": format_time(day(number))})
        for account, number in zip(accounts, days, strict=True)
    ]


def without(view, account):
    return view.apply(Change(remove_rows={"accounts": [account]}, correct=True)).committed()


@settings(max_examples=25)
@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 4, 5_000]), st.sampled_from([0, 128]))
def test_neighbours_of_removed_hubs_get_the_bits_of_a_graph_built_afresh(
    monkeypatch, seed, moments, small
):
    """With few `moments`, the rows that stand and those that were removed have the same times."""
    monkeypatch.setattr("fewhop.core.graph.temporal.tables._SMALL", small)
    random = np.random.default_rng(seed)

    def draw(count):
        accounts = random.choice([*HUBS, "a0", "a1"], count, p=[0.6, 0.34, 0.03, 0.03])
        return logins(accounts.tolist(), (random.integers(moments, size=count) / moments).tolist())

    def payments(count):
        return [
            ("payments", {"id": f"p{n}", "payer": "a0", "at": format_time(day(random.integers(2)))})
            for n in range(count)
        ]

    rows, paid = draw(600), payments(60)
    view = holding(rows + paid)
    for count, hub in zip((300, 60, 10), (*HUBS, HUBS[0]), strict=True):
        more, moved = draw(count), payments(count // 6)
        view = without(view.apply(change_of(more + moved)).committed(), hub)
        rows = [each for each in rows + more if each[1]["account"] != hub]
        paid[: len(moved)] = moved
        afresh = holding(rows + paid)
        for at in (day(0.4), day(2)):
            assert inputs(view, at) == inputs(afresh, at)


def entries_read(monkeypatch, children):
    """How many entries of lists are looked at to find a device's first login and its latest ones,
    once a hub's are gone. The kernels run uncompiled, on arrays that count their reads."""
    days = np.random.default_rng(0).random(children + 5).tolist()
    tables = without(holding(logins(["a0"] * 5 + ["hub"] * children, days)), "hub").storage
    device, relation = tables.schema.tables[1].key("d1"), tables.schema.into(1)[0]
    cursor, handles, reads = as_of.new_cursor(tables.stack), np.empty(8, np.int64), []
    as_of.open_list(tables.stack, device, relation, day(0), day(1), day(1), cursor)

    class Counted:
        def __init__(self, depth):
            self._entries = tables.segments[depth].entries

        def __getitem__(self, index):
            reads.append(index)
            return self._entries[index]

    with monkeypatch.context() as patch:
        for name, function in vars(as_of).copy().items():
            if hasattr(function, "py_func") and function.__module__ == as_of.__name__:
                patch.setattr(as_of, name, function.py_func)
        patch.setattr(as_of, "entries_in", lambda _, depth: Counted(depth))
        patch.setattr(as_of, "rows_in", lambda _, depth: tables.segments[depth].content.rows)
        patch.setattr(as_of, "field", lambda _, handle, column: tables.cell(handle, column))
        patch.setattr(as_of, "values_of", lambda *_: None)
        patch.setattr(as_of, "prefetch", lambda *_: None)
        assert as_of.earliest(tables.stack, cursor, day(1)) == min(map(day, days[:5]))
        assert as_of.take_latest(tables.stack, cursor, handles) == 5
    return len(reads)


def test_work_of_a_read_hardly_grows_with_the_rows_that_were_removed(monkeypatch):
    assert entries_read(monkeypatch, 20_000) < 3 * entries_read(monkeypatch, 1_000)


def test_overlay_bytes_count_all_that_a_small_change_lays_over_the_snapshot():
    linked = holding(logins(["hub"] * 2_000, range(2_000)))
    plain = view_of(small_dataset().snapshot)
    spokes = [["hub", each] for each in plain.ids()]
    plain = view_of(plain.apply(Change(upsert_nodes=[{"id": "hub"}], add_edges=spokes)).compacted())
    removals = (
        (linked, Change(remove_rows={"accounts": ["hub"]}), 2_000 * 64),
        (plain, Change(remove_nodes=["hub"]), plain.snapshot.arrays.indices.nbytes // 2),
    )
    for view, change, least in removals:
        changed = view.apply(change).committed()
        assert view.overlay_bytes == view_of(changed.compacted()).overlay_bytes == 0
        assert changed.overlay_bytes > least


def test_removing_a_plain_graphs_hub_runs_no_python_for_each_neighbour():
    """Python holds the GIL, so other requests would wait for it."""
    ids = [f"n{number}" for number in range(3_000)]
    spokes = Change(
        upsert_nodes=[{"id": each} for each in ("hub", *ids)],
        add_edges=[["hub", each] for each in ids],
    )
    view = view_of(view_of(small_dataset().snapshot).apply(spokes).compacted())
    removal, calls, profiler = Change(remove_nodes=["hub"]), [], sys.getprofile()
    assert view.apply(removal).edges == view.edges - len(ids)  # which also compiles
    sys.setprofile(lambda *call: calls.append(call))
    try:
        view.apply(removal).committed()
    finally:
        sys.setprofile(profiler)
    assert len(calls) < len(ids)
