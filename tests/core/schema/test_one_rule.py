"""One cell is stored as one value: in a file or in a request, and in a node or in a row."""

import csv
import math
import random
from datetime import date, timedelta

import pytest

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot, write_snapshot
from fewhop.core.schema.change import Change
from fewhop.training import Dataset
from fewhop.training.data.dataset.export.folder import export_graph
from fewhop.training.data.dataset.merge.importing import compare
from support import tables as files

ROWS = 120
ENGLISH = {"separator": ",", "mark": ".", "options": {}, "gaps": ["", " ", "n/a", "NULL", "NaN"]}
GERMAN = {"separator": ";", "mark": ",", "options": {"missing": ["k.A."]}, "gaps": ["", "k.A."]}


def number(rng, mark):
    cents = rng.randrange(100_000, 9_000_000, 25)
    plain, grouped = f"{cents / 100:.2f}", f"{cents / 100:,.2f}"
    text, sign = rng.choice([(plain, 1), (grouped, 1), (f"€{grouped}", 1), (f"({plain})", -1)])
    return text.translate(str.maketrans(".,", ",.") if mark == "," else {}), sign * cents / 100


def boolean(rng, mark):
    return rng.choice([("yes", True), ("No", False), (" TRUE ", True), ("false", False)])


def category(rng, mark):
    return rng.choice([("Bonn", "Bonn"), (" Bonn ", "Bonn"), ("none", "none"), ("007", "007")])


def day(rng, mark):
    value = date(2023, 1, 1) + timedelta(rng.randrange(700))
    return value.strftime(rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%d %B %Y"])), value.isoformat()


def vector(rng, mark):
    value = [rng.randrange(-99, 99) / 4 for _ in range(2)]
    return rng.choice(["[{}, {}]", "{{{},{}}}", "[{} {}]", "c({}, {})"]).format(*value), value


def members(rng, mark):
    value = rng.sample("abcd", rng.randrange(4))
    return rng.choice([str(value), f"{{{','.join(value)}}}"]), sorted(value)


def text(rng, mark):
    value = " ".join(rng.sample(["rent", "café", "none", "12.5 kg"], rng.randrange(1, 4)))
    return rng.choice(["{}", "  {} "]).format(value), value


COLUMNS = {
    "amount": number,
    "paid": boolean,
    "place.city": category,
    "due": day,
    "point": vector,
    "tags": members,
    "note": text,
}


def graphs(folder, rows, separator=",", **options):
    """Read one file as the nodes of a plain graph, and as a linked table."""
    path = folder / "things.csv"
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["id", *rows[0]], delimiter=separator)
        writer.writeheader()
        writer.writerows({"id": f"t{index}"} | row for index, row in enumerate(rows))
    (folder / "edges.csv").write_text("source,target\nt0,t1\n")
    kind = {"kind": options.pop("kind")} if "kind" in options else {}
    nodes = Dataset.from_tables(folder / "edges.csv", path, label="label", **kind, **options)
    tables = Dataset.from_graph(
        {
            "tables": {"things": {"file": str(path), "id": "id", **options}},
            "tasks": {"task": {"table": "things", "label": "label", **kind}},
        }
    )
    return view_of(nodes.snapshot), view_of(tables.snapshot)


def written(nodes, tables, cells, **label):
    """Send the same cells as a node and as a row, and read both back."""
    as_node = Change(upsert_nodes=[{"id": "new", "features": cells, **label}])
    as_row = Change(upsert_rows={"things": [{"id": "new", **cells, **label}]})
    return read(nodes.apply(as_node), "new"), read(tables.apply(as_row), "new")


def read(view, node_id):
    return view.describe(node_id, slice(0, 9))


@pytest.mark.parametrize("notation", [ENGLISH, GERMAN], ids=["english", "german"])
def test_cell_is_stored_as_one_value_in_all_four_places(tmp_path, notation):
    rng, rows, expected = random.Random(0), [], []
    for _ in range(ROWS):
        drawn = {
            name: draw(rng, notation["mark"])
            if rng.random() < 0.8
            else (rng.choice(notation["gaps"]), None)
            for name, draw in COLUMNS.items()
        }
        rows.append({name: cell for name, (cell, _) in drawn.items()})
        expected.append({name: value for name, (_, value) in drawn.items()})
    labelled = [row | {"label": rng.choice("pq")} for row in rows]
    options = {"text": ["note"], **notation["options"]}
    nodes, tables = graphs(tmp_path, labelled, notation["separator"], **options)

    for index, (cells, values) in enumerate(zip(rows, expected, strict=True)):
        respell = rng.choice([str, str.upper, " {} ".format])
        sent = {respell(name): cell for name, cell in cells.items()}
        if rng.random() < 0.5:
            sent["Place"] = {"city": sent.pop(respell("place.city"))}
        in_files = read(nodes, f"t{index}"), read(tables, f"t{index}")
        found = [each.features for each in (*in_files, *written(nodes, tables, sent))]
        assert found == [values] * 4, cells


@pytest.fixture(scope="module")
def coded(tmp_path_factory):
    rows = [
        {"zone": 7 + n % 2, "member": "01"[n % 2], "tags": '["a"]', "x": n % 5 / 2}
        | {"label": ["no", "yes"][n % 3 == 0]}
        for n in range(40)
    ]
    return graphs(tmp_path_factory.mktemp("coded"), rows, categories=["zone", "member"])


@pytest.mark.parametrize(
    ("name", "cell", "value"),
    [
        ("zone", 7.0, "7"),
        ("zone", "8.0", "8"),
        ("zone", 9, "9"),
        ("zone", math.nan, None),
        ("member", True, "1"),
        ("member", "No", "0"),
        ("tags", "b;a", ["a", "b"]),
        ("tags", ["a", None, 3.0], ["3", "a"]),
        ("x", math.nan, None),
    ],
)
def test_spellings_that_only_programs_have_mean_the_same_in_a_node_and_a_row(
    coded, name, cell, value
):
    assert [each.features[name] for each in written(*coded, {name: cell})] == [value] * 2


def test_list_is_read_as_the_same_cells_by_name(coded):
    nodes, _ = coded
    change = Change(upsert_nodes=[{"id": "new", "features": [7.0, False, "a;b", "12.5"]}])
    expected = {"zone": "7", "member": "0", "tags": ["a", "b"], "x": 12.5}
    assert read(nodes.apply(change), "new").features == expected


@pytest.mark.parametrize(
    ("labels", "options", "cases"),
    [
        (["no", "yes"], {}, [(True, "yes"), (0.0, "no"), (" yes ", "yes"), ("n/a", None)]),
        ([1.5, 7], {"kind": "regression"}, [("1,200.5", 1200.5), (3, 3), ("", None)]),
        (['["a", "b"]', '["c"]'], {}, [("c;a", ["a", "c"]), (["b", None], ["b"]), ("NULL", None)]),
    ],
)
def test_label_is_read_alike_in_a_node_and_a_row(tmp_path, labels, options, cases):
    rows = [{"x": n % 5 / 2, "label": labels[n % 3 == 0]} for n in range(40)]
    nodes, tables = graphs(tmp_path, rows, **options)
    for cell, label in [*cases, (math.nan, None)]:
        assert [each.label for each in written(nodes, tables, {}, label=cell)] == [label] * 2
    with pytest.raises(FewhopError, match=r"upsert_nodes\[0\].label"):
        written(nodes, tables, {}, label="much")


def test_edge_is_read_in_the_notation_of_the_files(tmp_path):
    (tmp_path / "edges.csv").write_text("source;target;metres;hops\na;b;1,5;1\nb;c;2,25;2\n")
    dataset = Dataset.from_tables(tmp_path / "edges.csv", edge_features=["metres", "hops"])
    edges = [("a", "b", {"Metres": "7,5", "hops": "n/a"}), ("b", "c", ["1.200", math.nan])]
    node = read(view_of(dataset.snapshot).apply(Change(add_edges=edges)), "b")
    assert dict(zip(node.neighbors, node.edge_features, strict=True)) == {
        "a": {"metres": 7.5, "hops": None},
        "c": {"metres": 1200, "hops": None},
    }


def test_notation_outlives_a_snapshot_and_an_export_and_is_no_part_of_the_fingerprint(tmp_path):
    nodes = files.NODES.replace(",", ";").replace(".", ",")
    snapshot = files.read(tmp_path, nodes=nodes, missing="k.A.").snapshot
    assert snapshot.fingerprint == files.read(tmp_path).snapshot.fingerprint
    grown = Change(upsert_nodes=[{"id": "a", "features": {"new": "word"}}], extend=True)
    write_snapshot(view_of(snapshot).apply(grown).compacted(), "graph", tmp_path / "snapshot")
    export_graph(snapshot, out := tmp_path / "out")
    exported = Dataset.from_tables(out / "edges.parquet", out / "nodes.parquet").snapshot
    upserts = [{"id": "a", "features": {"age": "1.200"}}, {"id": "b", "features": {"age": "k.A."}}]
    for each in (read_snapshot(tmp_path / "snapshot"), exported):
        view = view_of(each).apply(Change(upsert_nodes=upserts))
        assert [read(view, node).features["age"] for node in "ab"] == [1200, None]


def test_merge_does_not_parse_again_what_was_read_from_a_file(tmp_path):
    live = files.column(tmp_path, ["a", "b"] * 4).snapshot
    data = files.column(tmp_path, ["a", "n/a"] * 4, missing="").snapshot
    view = view_of(live)
    for change in compare(live, data, replacing=False).changes():
        view = view.apply(change)
    assert read(view, "n0001").features == {"x": "n/a"}
