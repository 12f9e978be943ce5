"""Inputs that have an easy wrong reading."""

import io
import json
import re
import shlex

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from fewhop.core import FewhopError
from fewhop.core.errors import flag, spelling_options
from fewhop.core.schema.values import FeatureWriter
from fewhop.training import Dataset
from support.tables import EDGES, column, graph_of, read, values


@pytest.mark.parametrize("name", ["job title", "it's $(x)", "-1 day", "a,b"])
@spelling_options(flag)
def test_advice_can_be_pasted_into_a_shell(tmp_path, name):
    (warning,) = column(tmp_path, [f"role{at}" for at in range(30)], name).warnings
    advice = re.findall(r"add (--.*?)\.(?= To keep|$)", warning)
    for option, given in zip(("--text", "--categories"), map(shlex.split, advice), strict=True):
        assert given == ([f"{option}={name}"] if name[0] == "-" else [option, name])
    with pytest.raises(FewhopError) as caught:
        column(tmp_path, [1, 2, "old"], name)
    assert f"{shlex.quote(name)}. If its values are codes" in str(caught.value)


@pytest.mark.parametrize(
    "cells",
    [
        [",".join(str(100 + 7 * at + k) for k in range(2 + at % 5)) for at in range(12)],
        ["7", "12,300,4", "125", "3,18,900"],
        ["7", "12;300", "4;5"],
    ],
)
def test_codes_that_are_joined_are_a_set_and_no_number(tmp_path, cells):
    dataset = column(tmp_path, cells)
    assert values(dataset) == [sorted(re.split("[,;]", cell)) for cell in cells]
    assert "a set of codes" in dataset.warnings[0]


def test_grouped_digits_are_a_number_with_a_warning_where_a_list_would_look_alike(tmp_path):
    plain, alike = (column(tmp_path, [cell, "512,000"]) for cell in ("1,500,000", "255,128,200"))
    assert (values(plain), plain.warnings) == ([1_500_000, 512_000], ())
    assert "If it is a list" in alike.warnings[0]


def test_spark_vector_is_one_vector(tmp_path):
    vectors = [
        {"type": 0, "size": 3, "indices": [0, 2], "values": [1.5, 4.0]},
        {"type": 0, "size": 3, "indices": [], "values": []},
        {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]},
        None,
    ]
    rows = [{"id": node, "x": x} for node, x in zip("abcd", vectors, strict=True)]
    text = 'id,x\na,"(3,[0,2],[1.5,4.0])"\nb,"(3,[],[])"\nc,"[1.0,2.0,3.0]"\nd,\n'
    for nodes in (pl.DataFrame(rows), ("n.json", json.dumps(rows)), text):
        graph = graph_of(read(tmp_path, nodes=nodes)).graph
        expected = [{"x": [1.5, 0, 4]}, {"x": [0, 0, 0]}, {"x": [1, 2, 3]}, {}]
        assert [features for _, features in graph.nodes("features")] == expected
    assert "sparse vectors" in column(tmp_path, ["(262144,[1],[2.0])"] * 2).warnings[0]


@pytest.mark.parametrize(
    ("nodes", "prices"),
    [
        (",rank,price\n1,3,10.5\n2,1,20.5\n3,2,30.5\n", None),
        (",rank,price\n1,2,10.5\n2,0,20.5\n3,1,30.5\n", [10.5, 20.5, 30.5]),
        (",account,price\n0,3,30.5\n1,1,10.5\n2,2,20.5\n", [10.5, 20.5, 30.5]),
        (",account,price\n1,1,10.5\n2,2,20.5\n3,3,30.5\n", [10.5, 20.5, 30.5]),
        (",user_id,price\n1,3,30.5\n2,1,10.5\n3,2,20.5\n", [10.5, 20.5, 30.5]),
    ],
)
def test_rank_is_not_taken_for_the_id(tmp_path, nodes, prices):
    for source in (nodes, pd.read_csv(io.StringIO(nodes), index_col=0)):
        if prices:
            assert values(read(tmp_path, "1 2\n2 3\n", source), "price") == prices
        else:
            with pytest.raises(FewhopError, match="node ids with id"):
                read(tmp_path, "1 2\n2 3\n", source)


@pytest.mark.parametrize(
    ("nodes", "label"),
    [
        ("id,0,1\na,1,1\nb,1,\nc,0,0\nd,0,1\n", "0,1"),
        ('id,label\na,"[1,1]"\nb,"[1,null]"\nc,"[0,0]"\nd,"[0,1]"\n', "label"),
        ('id,label\na,"[1,1]"\nb,"[1,-1]"\nc,"[0,0]"\nd,"[0,1]"\n', "label"),
    ],
)
def test_label_that_is_not_known_is_not_taught_as_no(tmp_path, nodes, label):
    dataset = read(tmp_path, nodes=nodes, label=label)
    assert values(dataset, "label") == [("0", "1"), None, (), ("1",)]
    assert 'class "1" is missing' in dataset.warnings[0]


def test_gap_among_ticks_means_no(tmp_path):
    dataset = read(tmp_path, nodes="id,spam,bot\na,1,1\nb,1,\nc,,\nd,,1\n", label="spam,bot")
    assert values(dataset, "label") == [("bot", "spam"), ("spam",), None, ("bot",)]
    assert "counts as 0" in dataset.warnings[0]


def test_year_that_may_come_first_is_asked_for_and_kept_for_requests(tmp_path):
    cells = ["24/01/31", "24/02/15", "23/12/01"]
    for dates in (cells, [cell.replace("/", ".") for cell in cells]):
        with pytest.raises(FewhopError, match='dates="ymd"'):
            column(tmp_path, dates)
    dataset = column(tmp_path, cells, dates="ymd")
    assert values(dataset) == ["2024-01-31", "2024-02-15", "2023-12-01"]
    assert values(column(tmp_path, cells, dates="dmy"))[0] == "2031-01-24"

    def request(dataset):
        schema = dataset.snapshot.feature_schema
        return schema.decode(FeatureWriter(schema).write(np.empty(0), {"x": "25/03/14"}, "node"))

    assert request(dataset) == {"x": "2025-03-14"}
    with pytest.raises(FewhopError, match="such as 2024-12-31"):
        request(column(tmp_path, ["2024-01-31"] * 2))


def test_year_is_found_where_the_column_shows_it(tmp_path):
    assert values(column(tmp_path, ["99/12/31", "01/02/03"])) == ["1999-12-31", "2001-02-03"]
    assert values(column(tmp_path, ["31/12/99", "01/02/03"])) == ["1999-12-31", "2003-02-01"]


@pytest.mark.parametrize("cells", [["31/01/24", "15/02/24"], ["19/03/01", "20/03/01", "21/03/01"]])
def test_year_that_may_be_first_or_last_is_refused(tmp_path, cells):
    with pytest.raises(FewhopError, match=r'row 2: column "x".*first or last.*dates="ymd"'):
        column(tmp_path, cells)
    assert values(column(tmp_path, cells, dates="ymd"))[0][:4] == f"20{cells[0][:2]}"
    assert values(column(tmp_path, cells, dates="dmy"))[0][:4] == f"20{cells[0][-2:]}"


@pytest.mark.parametrize("gap", [pd.NA, pd.NaT, np.float32("nan")])
def test_gap_in_a_networkx_graph_is_missing(gap):
    graph = nx.path_graph("ab")
    graph.add_nodes_from([("a", {"label": "ok", "x": 1.5}), ("b", {"label": gap, "x": gap})])
    assert graph_of(Dataset.from_networkx(graph)).graph.nodes["b"] == {
        "features": {},
        "label": None,
    }
    graph.add_node(gap)
    with pytest.raises(FewhopError, match="id is missing"):
        Dataset.from_networkx(graph)


def test_series_and_columns_in_levels_are_tables(tmp_path):
    labels = pd.Series(["ok", "ok", "bad", "bad"], index=[*"abcd"])
    for nodes in (labels, labels.rename("label"), labels.rename_axis("account")):
        assert values(read(tmp_path, nodes=nodes), "label") == labels.tolist()
    totals = pd.DataFrame({"id": [*"abcd"], "x": 2.5}).groupby("id").agg({"x": ["sum", "max"]})
    assert values(read(tmp_path, nodes=totals), "x.max") == [2.5] * 4
    with pytest.raises(FewhopError, match="ends with source and target"):
        read(tmp_path, pl.Series("source", ["a"]))


@pytest.mark.parametrize("top", ["%-----\n% a web\n%-----\n", "#From the lake\n# in May 2024\n"])
def test_comments_that_begin_with_a_rule_are_no_header(tmp_path, top):
    dataset = read(tmp_path, top + EDGES.replace(",", " ").partition("\n")[2] + "#=====\n")
    assert (graph_of(dataset), dataset.warnings) == (graph_of(read(tmp_path)), ())


def test_split_under_another_name_is_not_passed_over_in_silence(tmp_path):
    assert "train_mask" in column(tmp_path, ["true", "false"], "is_train").warnings[0]
