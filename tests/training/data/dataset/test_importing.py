"""What an import, an export and a change make of the columns, labels and times of small files."""

import shutil

import numpy as np
import pandas as pd
import pytest

from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.inference.messages import PredictRequest, parsed
from fewhop.core.replica.replay import applied
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import format_time, parse_time
from fewhop.training import Dataset
from fewhop.training.data.dataset.dataset import dataset_of_graph, dataset_of_tables
from fewhop.training.data.dataset.erased import without_erased
from fewhop.training.data.dataset.export.folder import export_graph
from fewhop.training.data.dataset.merge.importing import Import, compare
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data_options import Options
from support import payments
from support.private import erase
from support.replicas import replica_of
from support.tables import read

LAST = "9999-12-31T23:59:59.999999Z"
GRAPH = """
[tables.orders]
file = "orders.csv"
id = "id"
time = "at"

[tasks.fraud]
table = "orders"
label = "fraud"
"""


def orders(folder, *more, task='known = "reported"'):
    """Twenty labelled orders, and the lines `more`."""
    lines = [f"o{n},2024-01-{n:02},{n % 3},{n % 2},2024-01-{n:02} 12:00" for n in range(1, 21)]
    (folder / "orders.csv").write_text("\n".join(["id,at,amount,fraud,reported", *lines, *more]))
    (folder / "graph.toml").write_text(GRAPH + task)
    return folder / "graph.toml"


def read_view(graph):
    return view_of(Dataset.from_graph(graph).snapshot)


def with_orders(view, *rows):
    return view.apply(Change(upsert_rows={"orders": list(rows)}))


def labels_of(view, order):
    return view.describe(order, slice(0, 9), at=parse_time(LAST)).labels


def merging(replica, path, text, **options):
    path.write_text(text)
    return dataset_of_tables(
        None, path, None, Reading(Options(**options), replica.view, merging=True)
    )


def test_file_that_says_when_a_missing_label_became_known_is_refused(tmp_path):
    live = read_view(orders(tmp_path, "o21,2024-02-01,1,,NULL"))
    with pytest.raises(
        FewhopError, match=r'row 22: column "reported" says when .* "fraud" has none'
    ):
        read_view(orders(tmp_path, "o21,2024-02-01,1,,2024-02-02"))
    (tmp_path / "orders.csv").write_text("id,at,fraud,reported\no1,2024-01-01,,2024-03-01\n")
    with pytest.raises(FewhopError, match='"reported" says when'):
        dataset_of_graph(tmp_path / "graph.toml", None, Reading(Options(), live, merging=True))


def test_row_that_says_when_a_missing_label_became_known_is_refused_unless_it_is_stored(tmp_path):
    view = read_view(orders(tmp_path))
    for label in ({}, {"fraud": None}):
        with pytest.raises(FewhopError, match=r'orders\[0\]: column "reported" says when'):
            with_orders(view, {"id": "o1", "reported": "2024-03-01", **label})
    assert labels_of(with_orders(view, {"id": "o1", "fraud": None, "reported": ""}), "o1") == []
    (moved,) = labels_of(
        with_orders(view, {"id": "o1", "fraud": 1, "reported": "2024-03-01"}), "o1"
    )
    assert moved.known == "2024-03-01T00:00:00Z"
    stored = (
        b'{"format":1,"change":{"upsert_rows":{"orders":[{"id":"o1","reported":"2024-03-01"}]}}}'
    )
    assert labels_of(applied(view, stored, "a change"), "o1") == labels_of(view, "o1")


@pytest.mark.parametrize("task", ['known = "reported"', 'known_after = "1h"'])
@pytest.mark.parametrize("time", ["0001-01-01T00:00:00Z", LAST])
def test_label_at_an_end_of_time_is_exported_and_read_back(tmp_path, task, time):
    row = {"id": "far", "at": time, "fraud": 1, "reported": time}
    view = read_view(orders(tmp_path, task=task))
    before = view.apply(Change(upsert_rows={"orders": [row]}, at=time)).compacted()
    export_graph(before, tmp_path / "out")
    after = read_view(tmp_path / "out" / "graph.toml").snapshot

    def far(snapshot):
        """The row's time and values, and its label with the times when it was due and known."""
        table, examples = snapshot.table("orders"), snapshot.examples()
        row = table.ids().index("far")
        (index,) = np.flatnonzero(examples.rows == row)
        return {
            "times": [int(table.times[row]), int(examples.seeds.times[index])],
            "features": table.schema.features.decode(table.values[row]),
            "label": examples.classes[examples.codes[index]],
            "known": examples.task.known and format_time(int(examples.known_at[index])),
        }

    assert far(after) == far(before)
    assert list(map(format_time, far(after)["times"])) == [time, time]


@pytest.mark.parametrize("time", ["10000-01-01", "-3000-01-01"])
def test_numpy_time_outside_the_years_of_a_row_is_refused(time):
    with pytest.raises(FewhopError, match="at: must be a time"):
        parsed(PredictRequest, {"nodes": [], "at": np.datetime64(time)})


def test_plain_graph_remembers_its_ignored_columns_through_an_export(tmp_path):
    nodes = "id,age,Tax No,label\na,1.5,x1,ok\nb,2.5,x2,ok\nc,3.5,x3,bad\nd,4.5,x4,bad\n"
    snapshot = read(tmp_path, nodes=nodes, ignore="tax_no").snapshot
    assert snapshot.fingerprint == read(tmp_path).snapshot.fingerprint
    export_graph(snapshot, out := tmp_path / "out")
    exported = Dataset.from_tables(out / "edges.parquet", out / "nodes.parquet").snapshot
    change = Change(upsert_nodes=[{"id": "a", "features": {"tax no": "x5", "age": 9}}], extend=True)
    for graph in (snapshot, exported):
        view = view_of(graph).apply(change)
        assert view.features(view.row("a")) == {"age": 9}
    (tmp_path / "more.csv").write_text("id,age,TAX NO\na,7,x6\n")
    reading = Reading(Options(), view_of(snapshot), merging=True)
    merged = dataset_of_tables(None, tmp_path / "more.csv", None, reading).snapshot
    assert list(merged.feature_schema.fields) == ["age"]


@pytest.mark.parametrize(
    ("text", "options", "refusal"),
    [
        ("id,ordres\nacct-0001,3\n", {}, 'no column "ordres"'),
        ("id,status\nacct-0001,frad\n", {"label": "status"}, 'no class "frad"'),
    ],
)
def test_import_adds_a_column_or_a_class_only_if_it_extends(
    folder, tmp_path, text, options, refusal
):
    replica = replica_of(folder)
    dataset = merging(replica, tmp_path / "new.csv", text, **options)
    for replacing in (False, True):
        with pytest.raises(FewhopError, match=f"{refusal}.*add extend"):
            Import(replica, dataset, replacing)
    assert Import(replica, dataset, replacing=False, extend=True).run() == 1
    view = replica.view
    assert (
        view.features(row := view.row("acct-0001")).get("ordres") == 3 or view.label(row) == "frad"
    )


def test_merge_finds_a_node_under_another_spelling_of_its_id(folder, tmp_path):
    replica, path = replica_of(folder), tmp_path / "new.csv"
    Import(replica, merging(replica, path, "id,orders\n7,1\n"), replacing=False).run()
    found = Import(
        replica, merging(replica, path, "id,orders\n7.0,2\n"), replacing=False
    ).difference
    assert (found.counts["nodes_added"], found.counts["nodes_updated"]) == (0, 1)
    with pytest.raises(FewhopError, match="one id to the graph"):
        Import(replica, merging(replica, path, "id,orders\n7,3\n7.0,4\n"), replacing=False)


def test_erased_id_does_not_come_back_from_a_file_in_another_spelling(folder, tmp_path):
    erase(folder, None, "7")
    replica = replica_of(folder)
    dataset = merging(replica, tmp_path / "new.csv", "id,orders\n7.0,1\n8.0,2\n")
    with pytest.raises(FewhopError, match="ids that were erased"):
        Import(replica, dataset, replacing=True)
    assert list(view_of(without_erased(dataset, replica.view.erased).snapshot).ids()) == ["8.0"]


def test_merge_writes_just_the_rows_and_labels_that_differ():
    def graph(*rows):
        frame = pd.DataFrame(rows, columns=["id", "at", "card", "amount", "late", "paid"])
        table = {"file": frame, "id": "id", "time": "at", "links": {"card": "cards"}}
        task = {"table": "orders", "label": "late", "known": "paid"}
        return {"tables": {"orders": table, "cards": {}}, "tasks": {"lateness": task}}

    days = [f"2024-01-{n:02}" for n in range(1, 11)]
    rows = [(f"o{n}", day, "c1", 1.5, n % 2, day) for n, day in enumerate(days)]
    live = Dataset.from_graph(graph(*rows)).snapshot
    news = graph(
        ("o0", days[0], None, None, 0, days[0]),  # Empty cells change nothing.
        ("o1", days[1], "c2", 1.5, 1, days[1]),
        ("o2", days[2], "c1", 2.5, 0, days[2]),
        ("o3", days[3], "c1", 1.5, 0, days[3]),
        ("o4", days[4], "c1", 1.5, 0, days[9]),
        ("o5", days[6], "c1", 1.5, None, None),
        ("new", days[9], "c1", 1.5, 1, days[9]),
    )
    data = dataset_of_graph(news, None, Reading(live=view_of(live), merging=True)).snapshot
    comparison = compare(live, data, replacing=False)
    written = {
        name: sorted(row["id"] for row in rows)
        for change in comparison.changes()
        for name, rows in change.upsert_rows.items()
    }
    assert written == {"orders": ["new", "o1", "o2", "o5"], "lateness": ["new", "o3", "o4"]}
    assert list(comparison.difference.counts.values()) == [1, 3, 0, 1, 2, 0]
    assert list(compare(live, data, replacing=True).difference.counts.values()) == [
        1,
        4,
        4,
        1,
        2,
        5,
    ]


def test_merge_adds_equal_batches_of_a_log_and_a_column_to_rows_with_ids(
    linked, tmp_path, monkeypatch
):
    monkeypatch.setattr("fewhop.training.data.dataset.merge.comparison.BATCH_ITEMS", 2)
    replica = replica_of(shutil.copytree(linked, tmp_path / "model"))
    (tmp_path / "logins.csv").write_text("account_id,device_id,at\n" + "new,d1,2026-02-01\n" * 6)
    (tmp_path / "accounts.csv").write_text("account_id,signup_at,tier\nnew,2026-01-01,2.5\n")
    links = {"account_id": "accounts", "device_id": "devices"}
    tables = {
        "accounts": {"file": tmp_path / "accounts.csv", "id": "account_id", "time": "signup_at"},
        "devices": {},
        "logins": {"file": tmp_path / "logins.csv", "time": "at", "links": links},
    }
    dataset = dataset_of_graph(
        {"tables": tables}, None, Reading(Options(), replica.view, merging=True)
    )
    with pytest.raises(FewhopError, match=r'no column "accounts\.tier".*add extend'):
        Import(replica, dataset, replacing=False)
    assert Import(replica, dataset, replacing=False, extend=True).run() == 6
    assert len(payments.timeline_of(replica.view, "new", LAST)[0]) == 6
    assert replica.view.describe("new", slice(0, 1), at=parse_time(LAST)).features["tier"] == 2.5
