"""The columns that --edge-features names become the values of the right edges."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.training import Dataset
from support.processes import fewhop
from support.tables import NODES, graph_of, read

EXPECTED = {("a", "b"): {"amount": 1234.5, "fee": 2}, ("b", "c"): {"fee": 0.5}}
SAVINGS = {
    "plain": "source,target,amount,fee\na,b,1234.5,2\nc,b,,0.5\n",
    "european": "source;target;amount;fee\na;b;1.234,5;2\nc;b;N/A;0,5\n",
    "money": 'source,target,amount,fee\na,b,"$1,234.50",2\nc,b,-,50%\n',
    "ends with any names": "amount,payer,payee,fee\n1234.5,a,b,2\n,c,b,0.5\n",
    "neo4j": ":START_ID,:END_ID,amount:float,fee:float\na,b,1234.5,2\nc,b,,0.5\n",
    "rows that are no edges": "from,to,amount,fee\na,,x,9\na,b,1234.5,2\nd,d,9,9\nc,b,,0.5\n",
    "repeats": "from,to,amount,fee\na,b,1234,2\nc,b,,0.5\nb,a,1235,\n",
    "frame": pd.DataFrame({"u": [*"ac"], "v": [*"bb"], "amount": [1234.5, None], "fee": [2, 0.5]}),
}


def edges_of(dataset):
    return {tuple(sorted(ends)): values for ends, values in graph_of(dataset).graph.edges.items()}


@pytest.mark.parametrize("saving", SAVINGS)
def test_edge_columns_follow_the_rules_for_numbers(tmp_path, saving):
    dataset = read(tmp_path, SAVINGS[saving], edge_features="Fee,amount")
    assert edges_of(dataset) == EXPECTED
    assert dataset.snapshot.feature_schema.edge_columns == ("amount", "fee")


def test_list_with_no_header_has_its_column_named_by_number(tmp_path):
    dataset = read(tmp_path, "a b 0.5\nb c 2\n", edge_features="3")
    assert edges_of(dataset) == {("a", "b"): {"column3": 0.5}, ("b", "c"): {"column3": 2}}


def test_values_stay_with_their_edges_in_a_table_that_is_joined_in_parallel():
    source, target = np.random.default_rng(0).integers(0, 3000, (2, 300_000))
    frame = pd.DataFrame({"source": source, "target": target, "sum": source + target})
    snapshot = Dataset.from_tables(frame, edge_features="sum").snapshot
    view, pairs = view_of(snapshot), snapshot.pairs()
    numbers = np.array(list(map(int, view.ids())))
    assert np.array_equal(view.edge_values(*pairs)[:, 0], numbers[pairs].sum(0))


@pytest.mark.parametrize(
    ("cell", "name", "message"),
    [
        ("ten", "fee", r'edges.csv, row 3: column "fee" holds "ten", but an edge feature must be'),
        ("1e39", "fee", r"row 3: .* beyond"),
        ('"1,234"', "fee", 'decimal=","'),
        ("1", "cost", r'^edge_features: there is no column "cost". .*"fee"'),
        ("1", "source,fee", '"source" holds an end'),
    ],
)
def test_what_is_no_edge_feature_is_refused_with_its_place(tmp_path, cell, name, message):
    with pytest.raises(FewhopError, match=message) as refusal:
        read(
            tmp_path,
            f"source,target,fee\na,b,2\nb,c,{cell}\n",
            "id\na\nb\nc\n",
            edge_features=name,
        )
    assert "categories" not in str(refusal.value)


def test_edge_features_need_edges(tmp_path):
    with pytest.raises(FewhopError, match="there are no edges"):
        read(tmp_path, None, edge_features="fee")


def test_other_columns_are_left_out_with_a_pointer_to_the_option(tmp_path):
    dataset = read(tmp_path, SAVINGS["plain"])
    (warning,) = dataset.warnings
    assert '"amount", "fee"' in warning.replace(" and", ",")
    assert "name it with edge_features" in warning
    assert dataset.snapshot.feature_schema.edge_columns == ()
    assert read(tmp_path, SAVINGS["plain"], ignore="amount,fee").warnings == ()


def test_networkx_edges_keep_the_attributes_that_are_named():
    graph = nx.MultiDiGraph()
    graph.add_edges_from([("a", "b", {"source": 1}), ("b", "a", {"source": 2}), ("b", "c", {})])
    dataset = Dataset.from_networkx(graph, edge_features="source")
    assert edges_of(dataset) == {("a", "b"): {"source": 1.5}, ("b", "c"): {}}
    assert Dataset.from_networkx(graph).snapshot.feature_schema.edge_columns == ()


def test_inspect_shows_edge_features_and_that_repeats_get_the_mean(tmp_path):
    (tmp_path / "e.csv").write_text(SAVINGS["repeats"])
    (tmp_path / "n.csv").write_text(NODES)
    flags = "--edge-features", "amount", "--edge-features", "fee"
    shown = fewhop("inspect", "--edges", "e.csv", "--nodes", "n.csv", *flags, cwd=tmp_path).stdout
    assert "1 more rows repeat one, which gets the mean" in shown
    assert "1 (and 2 on edges)" in shown
    assert '"amount"  number    an edge feature, 1 missing' in shown
