"""From files and a graph.toml to linked tables."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from fewhop.core import FewhopError
from fewhop.core.encoders.temporal.history import HistoryEncoder
from fewhop.core.encoders.temporal.tree import TreeEncoder
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import DAY
from fewhop.training import Dataset
from fewhop.training.data.row_scaling import LinkedRules
from fewhop.training.data.scaling import fit_scaling
from fewhop.training.data.splits import make_splits
from support.shops import GRAPH, tables, write

_INDIA = timezone(timedelta(hours=5.5))


def read(folder, rows=None, graph=GRAPH):
    return Dataset.from_graph(write(folder, rows or tables(3), graph))


def with_times(spell):
    rows = tables(3)
    for name, column in (("shops", "opened"), ("reviews", "at"), ("takings", "month")):
        for row in rows[name]:
            row[column] = spell(datetime.fromisoformat(row[column]).replace(tzinfo=UTC))
    return rows


def test_times_as_people_write_them_read_alike(tmp_path):
    spellings = [
        lambda t: t.astimezone(_INDIA).isoformat(),
        lambda t: f"{t:%Y-%m-%d %H:%M:%S}.000 UTC",
        lambda t: f"{t:%a, %d %b %Y %H:%M:%S} GMT",
        lambda t: f"{t:%b %d, %Y %I:%M %p}",
        lambda t: int(t.timestamp()),
        lambda t: t.timestamp() * 1000,
    ]
    expected = read(tmp_path).snapshot.parts()["tables.rows"]
    for spell in spellings:
        found = read(tmp_path, with_times(spell)).snapshot
        assert np.array_equal(found.parts()["tables.rows"], expected), spell(datetime.now(UTC))

    rows = with_times(lambda t: f"{t:%d/%m/%Y %H:%M}")
    with pytest.raises(FewhopError, match=r'row 2: column "opened".*dates = .*\[tables.shops\]'):
        read(tmp_path, rows)
    stated = read(tmp_path, rows, GRAPH.replace('id = "shop"', 'id = "shop"\ndates = "dmy"'))
    assert np.array_equal(stated.snapshot.parts()["tables.rows"], expected)


def test_advice_names_the_key_and_the_section_that_it_goes_under(tmp_path):
    rows = tables(30)
    rows["shops"][4]["area"] = "large"
    with pytest.raises(FewhopError, match=r'ignore = \["area"\] under \[tables.shops\]'):
        read(tmp_path, rows)
    advised = GRAPH.replace('ignore = ["name"]', 'ignore = ["area", "name"]')
    assert "area" in read(tmp_path, rows, advised).snapshot.schema.tables["shops"].ignored


@pytest.mark.parametrize(
    ("table", "cells", "message"),
    [
        ("reviews", {"at": ""}, r'reviews.csv, row 3: column "at" has no time'),
        (
            "reviews",
            {"at": "45000.5"},
            r'row 3: column "at" holds "45000.5", but it must be a time',
        ),
        ("reviews", {"at": "2024-03-01 10:00 EST"}, r'column "at" holds "2024-03-01 10:00 EST"'),
        ("shops", {"shop": "s0"}, r'shops.csv, row 3: the id "s0" has other values in row 2'),
        ("takings", {"shop": "s77"}, r'tasks.takings: shops has no row .* such as "s77"'),
        ("takings", {"month": "2024-01-15"}, r'"s0" has two labels for one time'),
    ],
)
def test_bad_row_is_refused_by_name(tmp_path, table, cells, message):
    rows = tables(3)
    rows[table][1] |= cells
    with pytest.raises(FewhopError, match=message):
        read(tmp_path, rows)


def test_times_that_a_spreadsheet_rounded_are_refused(tmp_path):
    with pytest.raises(FewhopError, match=r'"1.70142E\+12", which was saved as a number'):
        read(tmp_path, with_times(lambda t: f"{t.timestamp() * 1000:.5E}"))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("links =", "link =", r"tables.reviews.link: .* meant to be links\?"),
        ('{ shop = "shops", buyer = "buyers" }', '["shop"]', r"reviews.links: .* links = \{"),
        ('buyer = "buyers"', 'buyer = "users"', r"links.buyer: there is no table .* Choose from"),
        ('buyer = "buyers"', 'buyer = "shops"', r"links.buyer: none of its values is an id of"),
        ('time = "at"', 'time = "when"', r'tables.reviews.time: there is no column "when"'),
        ('["body"]', '["bodies"]', r'tables.reviews.text: there is no column "bodies"'),
        ('["body"]', '["buyer"]', r'tables.reviews: "buyer" is its id, its time or a link'),
        ("reviews.csv", "lost.csv", r"tables.reviews.file: .* relative to the folder of graph"),
        ('known_after = "10d"', "", r"tasks.takings: say when a label becomes known"),
        ('"10d"', "10", r'tasks.takings.known_after: must be a length of time such as "30d"'),
        ('table = "shops"', "", r'tasks.takings.table: .* Write it as table = "accounts"'),
        ('id = "shop"', "", r"the table shops has no id. Name its column with id"),
        ('"regression"', "regression", r"it is not TOML: .*line 2\d"),
    ],
)
def test_mistake_in_the_file_names_the_key_and_the_remedy(tmp_path, right, wrong, message):
    with pytest.raises(FewhopError, match=f"graph.toml: .*{message}"):
        read(tmp_path, graph=GRAPH.replace(right, wrong))


def test_dangling_links_are_warned_of(tmp_path):
    rows = tables(3)
    rows["reviews"][0]["shop"] = "S1"
    (dangling,) = read(tmp_path, rows).warnings
    assert 'shops has no row for 1 link, such as "S1"' in dangling
    assert 'meant to be "s1"' in dangling


def test_rows_of_files_and_the_same_rows_as_changes_give_the_same_bits(tmp_path):
    rows = tables(12)
    whole = read(tmp_path, rows).snapshot
    early = {name: each[: len(each) // 3] for name, each in rows.items()}
    late = [(name, row) for name, each in rows.items() for row in each[len(early[name]) :]]
    view = view_of(read(tmp_path, early).snapshot)
    for part in np.array_split(np.random.default_rng(0).permutation(len(late)), 9):
        sent = {name: [late[at][1] for at in part if late[at][0] == name] for name in rows}
        view = view.apply(Change(upsert_rows=sent)).committed()

    examples = whole.examples()
    scaling = fit_scaling(make_splits(whole, "inductive", 0)[0], LinkedRules())
    assert {"about", "body"} <= {each.column for each in scaling.inputs}
    for encoder in (
        HistoryEncoder.fitted(DAY, view_of(whole), scaling),
        TreeEncoder.fitted(DAY, 3, 4, view_of(whole), scaling),
    ):
        filed, *streamed = (
            [
                a.tobytes()
                for run in encoder.encode(each, examples.seeds, scaling)
                for a in run.values()
            ]
            for each in (view_of(whole), view, view_of(view.compacted()))
        )
        assert streamed == [filed, filed]


def test_text_is_kept_as_written_until_its_row_goes(tmp_path):
    def about(view):
        return view.describe("s1", slice(0, 0)).features["about"]

    view = view_of(read(tmp_path).snapshot)
    assert about(view) == tables(3)["shops"][1]["about"]
    for row in ({"about": "None"}, {"about": "Ölmühle\n2 ☕"}, {"area": 3}):
        view = view.apply(Change(upsert_rows={"shops": [{"shop": "s1"} | row]}))
        assert about(view) == row.get("about", "Ölmühle\n2 ☕")
    named_again = {"reviews": [{"shop": "s1", "at": "2024-01-01"}]}
    view = view.apply(Change(remove_rows={"shops": ["s1"]}, correct=True)).apply(
        Change(upsert_rows=named_again)
    )
    assert about(view) is None
    assert "Ölmühle".encode() not in view.compacted().parts()["tables.text"].tobytes()


def orders(rows, **task):
    """With the label in the table, and links as pandas keeps them beside a gap."""
    table = {"file": pd.DataFrame(rows), "id": "order", "time": "at", "links": {"card": "cards"}}
    task |= {"table": "orders", "label": "late"}
    graph = {"tables": {"orders": table, "cards": {}}, "tasks": {"lateness": task}}
    return Dataset.from_graph(graph).snapshot


def some_orders():
    return [
        {"order": n, "card": f"{n % 4}.0" if n % 5 else None, "at": f"2024-{n:02d}-01"}
        | {"late": n % 2, "paid": f"2024-{n:02d}-20"}
        for n in range(1, 13)
    ]


def decoded(snapshot):
    """Every row and label, with its key, times, links and values."""
    found = []
    for name, schema in snapshot.schema.tables.items():
        table = snapshot.table(name)
        links = [table.links(column).tolist() for column in schema.links]
        values = [schema.features.decode(row, table.texts) for row in table.values]
        found.append((table.keys.tolist(), table.ids(), table.times.tolist(), links, values))
    examples = snapshot.examples()
    parts = examples.keys, examples.rows, examples.seeds.times, examples.known_at
    return found, [part.tolist() for part in parts], [examples.classes[c] for c in examples.codes]


def test_id_that_pandas_wrote_as_a_float_is_the_same_id_in_a_change():
    rows = some_orders()
    view = view_of(orders(rows[:-1], known="paid"))
    assert "column1" not in view.schema.tables["orders"].ignored
    view = view.apply(Change(upsert_rows={"orders": [rows[-1] | {"order": "12.0"}, rows[2]]}))
    assert decoded(view.compacted()) == decoded(orders(rows, known="paid"))
    assert view.apply(Change(remove_rows={"orders": ["12.0"]})).node("12") is None


@pytest.mark.parametrize("task", [{"known": "paid"}, {"known_after": "3d"}])
@pytest.mark.parametrize(
    "label", [{}, {"late": 0, "paid": "2024-11-25"}, {"late": None, "paid": None}]
)
def test_label_in_the_table_follows_when_its_rows_time_is_corrected(task, label):
    rows, corrected = some_orders(), {"order": 11, "at": "2024-11-10"} | label
    view = view_of(orders(rows, **task)).apply(Change(upsert_rows={"orders": [corrected]}))
    rows[10] |= corrected
    assert decoded(view.compacted()) == decoded(orders(rows, **task))
