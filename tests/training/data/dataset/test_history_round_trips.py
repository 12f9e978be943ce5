"""Exports and imports keep the versions, removals, arrivals and cents of linked tables."""

import tempfile
from pathlib import Path

import pandas as pd
import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from fewhop.cli.main import app
from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import NEVER, format_time, now
from fewhop.training import Dataset
from fewhop.training.data.dataset.dataset import dataset_of_graph
from fewhop.training.data.dataset.export.folder import export_graph
from fewhop.training.data.dataset.graph_toml.read import read_graph as read_unchecked
from fewhop.training.data.dataset.graph_toml.spec import read_spec
from fewhop.training.data.dataset.merge.importing import compare
from fewhop.training.data.sources.reading import Reading
from support.described import at, graph_of, read_graph
from support.linked import ACCOUNTS, DAY, change_of, day, holding, inputs, rows_between

HOUR = DAY // 24
OLD_LABELS = [
    ("fraud", {"account": "old", "at": time, "known": time, "fraud": number % 2})
    for number, time in enumerate(format_time(day(n) + HOUR) for n in range(-40, -20))
]
"""These let the labels be split, whatever else there is."""
REMOVALS = st.one_of(
    st.tuples(st.sampled_from(["accounts", "fraud"]), st.sampled_from(ACCOUNTS)),
    st.tuples(st.sampled_from(["payments", "devices"]), st.sampled_from(["p", "q", "r", "d1"])),
)
STEPS = st.lists(
    st.tuples(st.integers(0, 16), st.lists(rows_between(0, 6), min_size=3, max_size=12), REMOVALS),
    min_size=6,
    max_size=14,
)
PLANS = """id,plan,fee,valid_from,valid_to
a,free,150000.07,2025-01-01 09:00,2025-02-10 09:00
a,gold,,2025-02-10 09:00,
b,free,1,2025-01-05 09:00,2025-03-01 09:00
b,gold,2,2025-04-01 09:00,2025-05-01 09:00
c,free,3,2025-01-05 09:00,
"""
VERSIONED = {"id": "id", "updated": "valid_from", "until": "valid_to", "delay": "2h"}
ORDERS = (
    "id,user,day,clock,total\n1,u1,2025-01-04,22:15,150000.07\n2,u2,2025-01-05,7:15,3\n",
    {"id": "id", "time": ["day", "clock"], "links": {"user": "users"}, "delay": "1h"},
)
LINES = (
    "order,line,amount\n1,a|b,5\n1,2,6\n2,1,7\n",
    {"id": ["order", "line"], "time": "order", "links": {"order": "orders"}},
)
LOG_KEYS = {"time": "at", "until": "left", "links": {"user": "users"}}


def through_an_export(snapshot, folder):
    """Toy data would be refused for leaks, so it is read without those checks."""
    export_graph(snapshot, folder)
    return read_unchecked(read_spec(folder / "graph.toml"), [*snapshot.schema.tasks], Reading())


def history_of(snapshot, name):
    """Each version as its id, its times and its values."""
    table = snapshot.history(name)
    times = table.times, table.since, table.until, table.arrived, table.removal_arrived
    features = table.schema.features
    values = [features.decode(row) for row in table.values]
    for field in features.number_fields:
        for row, number in zip(values, table.exact(features.positions[field.name]), strict=True):
            row[field.name] = str(number)
    return list(zip(table.ids(), *(each.tolist() for each in times), values, strict=True))


def merged(live, folder, correct=False, **tables):
    """Return the graph after an import, and the comparison that it made."""
    graph = {"tables": graph_of(folder, **tables)["tables"]}
    data = dataset_of_graph(graph, None, Reading(live=view_of(live), merging=True)).snapshot
    comparison, view = compare(live, data, replacing=False, correct=correct), view_of(live)
    for change in comparison.changes():
        view = view.apply(change).committed()
    return view.compacted(), comparison


def rows_counted(comparison):
    return list(comparison.difference.counts.values())[:3]


@settings(max_examples=10, derandomize=True)
@given(STEPS)
def test_export_gives_servers_and_examples_the_same_inputs_at_every_time(steps):
    view = holding(OLD_LABELS)
    for number, (half_days, rows, (table, row_id)) in enumerate(steps):
        time = day(half_days / 2) + number
        view = view.apply(change_of(rows, at=format_time(time))).committed()
        removal = Change(remove_rows={table: [row_id]}, at=format_time(time + 3 * HOUR))
        view = view.apply(removal).committed()
    before = view.compacted()
    with tempfile.TemporaryDirectory() as folder:
        after = through_an_export(before, Path(folder, "out"))

    def read(snapshot):
        examples = snapshot.examples()
        views = view_of(snapshot), view_of(snapshot.as_arrived(examples.seeds))
        times = range(day(-1) + HOUR, day(9), 6 * HOUR)
        labels = [examples.classes[code] for code in examples.codes]
        return examples.keys.tolist(), labels, [inputs(each, t) for each in views for t in times]

    assert read(after) == read(before)


def test_export_keeps_the_keys_the_history_and_the_cents(tmp_path):
    members = "user,at,left\nu1,2025-01-01,2025-02-01 09:00\nu1,2025-01-01,\n", LOG_KEYS
    tables = {"plans": (PLANS, VERSIONED), "orders": ORDERS, "lines": LINES, "members": members}
    rows = {
        "lines": [{"order": 1, "line": "a|b", "amount": 0.07}],
        "orders": [{"id": 1, "total": 1}],
    }
    before = view_of(read_graph(tmp_path, **tables)).apply(Change(upsert_rows=rows)).compacted()
    after = through_an_export(before, tmp_path / "out")
    for name in tables:
        assert history_of(after, name) == history_of(before, name)
        assert after.schema.tables[name] == before.schema.tables[name]
    assert {row[-1]["total"] for row in history_of(after, "orders")} == {"150000.07", "1.0", "3.0"}


def test_labels_in_a_table_that_has_versions_stay_there_with_their_cents(tmp_path):
    times = pd.date_range("2025-01-01 09:00", periods=20)
    sales = pd.DataFrame({"id": range(20), "at": times, "size": 1.5, "bad": 150000.07})
    sales["bad"] += sales.id * 1000
    task = {"table": "sales", "file": None, "time": None, "kind": "regression", "delay": "2h"}
    view = view_of(read_graph(tmp_path, task, sales=(sales, {"id": "id", "time": "at"})))
    before = view.apply(Change(upsert_rows={"sales": [{"id": 1, "size": 2}]})).compacted()
    after = through_an_export(before, tmp_path / "out")
    assert after.schema.task().in_table
    assert after.schema.task().label_rows == before.schema.task().label_rows
    assert after.examples().exact.tolist() == sales.bad.tolist()
    assert after.examples().arrived.tolist() == before.examples().arrived.tolist()


def test_import_brings_the_history_of_its_files_once(tmp_path):
    header, first, *_ = PLANS.splitlines()
    start = read_graph(tmp_path, plans=(f"{header}\n{first.rpartition(',')[0]},", VERSIONED))
    live, comparison = merged(start, tmp_path, plans=(PLANS, VERSIONED))
    assert rows_counted(comparison) == [2, 1, 1]
    whole = read_graph(tmp_path, plans=(PLANS, VERSIONED))
    assert history_of(live, "plans") == history_of(whole, "plans")
    assert not list(merged(live, tmp_path, plans=(PLANS, VERSIONED))[1].changes())

    later = PLANS.replace("3,2025-01-05 09:00,", "3,2025-01-05 09:00,2025-06-01 09:00")
    live, comparison = merged(live, tmp_path, plans=(later, VERSIONED))
    assert rows_counted(comparison) == [0, 0, 1]
    whole = read_graph(tmp_path, plans=(later, VERSIONED))
    assert history_of(live, "plans") == history_of(whole, "plans")


def test_import_reads_keys_and_arrivals_as_training_does(tmp_path):
    def first_row(table):
        return "\n".join(table[0].splitlines()[:2]), table[1]

    members = "user,at,left\nu1,2025-01-01,\nu2,2025-01-02,2025-03-01 09:00\n", LOG_KEYS
    tables = {"orders": ORDERS, "lines": LINES, "members": members}
    start = read_graph(tmp_path, **{name: first_row(each) for name, each in tables.items()})
    tables["members"] = members[0].replace("01,\n", "01,2025-02-01 09:00\n"), LOG_KEYS
    live, whole = merged(start, tmp_path, **tables)[0], read_graph(tmp_path, **tables)
    for name in tables:
        assert history_of(live, name) == history_of(whole, name)
    assert not list(merged(live, tmp_path, **tables)[1].changes())

    keys = graph_of(tmp_path, lines=("order,line\n2,9\n", LINES[1]))["tables"]["lines"]
    graph = {"tables": {"orders": {}, "lines": keys}}
    data = dataset_of_graph(graph, None, Reading(live=view_of(live), merging=True)).snapshot
    ((_, time, _, _, arrived, *_),) = history_of(data, "lines")
    assert (time, arrived) == (at("2025-01-05 07:15"), at("2025-01-05 08:15"))


@pytest.mark.parametrize(("correct", "then"), [(False, 150000.07), (True, 150000.06)])
def test_cent_that_differs_holds_from_now_on_unless_it_is_a_correction(tmp_path, correct, then):
    changed = ORDERS[0].replace("150000.07", "150000.06"), ORDERS[1]
    live, comparison = merged(
        read_graph(tmp_path, orders=ORDERS), tmp_path, correct, orders=changed
    )
    assert rows_counted(comparison) == [0, 1, 0]
    for time, total in ((at("2025-06-01"), then), (now(), 150000.06)):
        row = view_of(live).describe("1", slice(0, 0), at=time, table="orders")
        assert row.features["total"] == total


def test_row_that_was_removed_comes_back_only_as_a_correction_or_a_later_version(tmp_path):
    members = "user,at,left\nu1,2025-01-01,\n", LOG_KEYS
    tables = {"orders": ORDERS, "plans": (PLANS, VERSIONED), "members": members}
    removed = {"orders": ["1"], "plans": ["c"], "members": [{"user": "u1", "at": "2025-01-01"}]}
    view = view_of(read_graph(tmp_path, **tables))
    live = view.apply(Change(remove_rows=removed, at="2025-07-01")).compacted()
    _, comparison = merged(live, tmp_path, **tables)
    assert not list(comparison.changes())
    assert "Left out 1 row that orders had" in next(comparison.warnings())

    tables["plans"] = PLANS + "c,gold,4,2025-08-01 09:00,\n", VERSIONED
    view = view_of(merged(live, tmp_path, correct=True, **tables)[0])
    assert view.has_row("1", "orders")
    key = view.schema.tables["plans"].key("c")
    assert [view.time_of(key, at(each)) == NEVER for each in ("2025-07-15", "2025-09")] == [1, 0]


def test_label_that_was_taken_away_is_not_imported_again(tmp_path):
    graph = graph_of(tmp_path)
    label = {"id": "u1", "at": "2025-06-01 12:00", "bad": None}
    view = view_of(Dataset.from_graph(graph).snapshot).apply(Change(upsert_rows={"bad": [label]}))
    data = dataset_of_graph(graph, None, Reading(live=view, merging=True)).snapshot
    for correct in (False, True):
        comparison = compare(view.compacted(), data, replacing=False, correct=correct)
        assert comparison.difference.counts["labels_added"] == correct


def test_import_that_lacks_the_key_updated_is_refused(tmp_path):
    live = read_graph(tmp_path, plans=(PLANS, VERSIONED))
    with pytest.raises(FewhopError, match='has "valid_from" under updated'):
        merged(live, tmp_path, plans=("id,valid_from\na,2025-08-01 09:00\n", {"id": "id"}))


def test_inspect_counts_versions_removals_and_late_rows(tmp_path):
    (tmp_path / "plans.csv").write_text(PLANS)
    graph = tmp_path / "graph.toml"
    graph.write_text(tomlkit.dumps({"tables": {"plans": {"file": "plans.csv", **VERSIONED}}}))
    lines = CliRunner().invoke(app, ["inspect", f"--graph={graph}"]).stdout.splitlines()
    assert lines[1].split() == ["plans", "2", "0", "2", "none"]
    assert lines[4].split() == ["plans", "5", "1", "5", "2h"]
