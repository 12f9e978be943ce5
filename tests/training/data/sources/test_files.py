"""However a table is saved, it gives the same graph, or a message that names the cause."""

import csv
import gzip
import io
import json
import re

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core import FewhopError
from fewhop.training import Dataset
from fewhop.training.data.sources.files import text
from support.tables import EDGES, NODES, graph_of, read, values


@pytest.fixture
def clean(tmp_path):
    graph = graph_of(read(tmp_path))
    assert graph.graph.nodes["b"] == {"features": {"age": 2.5}, "label": "ok"}
    assert sorted(graph.graph.edges) == [("a", "b"), ("b", "c"), ("c", "d")]
    return graph


def lines(change):
    return lambda table: "".join(f"{change(at, line)}\n" for at, line in enumerate(table.split()))


SAVINGS = {
    "tabs": lambda t: t.replace(",", "\t"),
    "bars": lambda t: t.replace(",", "|"),
    "spaces after commas": lambda t: t.replace(",", " , "),
    "aligned": lambda t: t.replace(",", "   "),
    "european": lambda t: "\ufeff" + t.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "excel's hint": lambda t: "sep=;\n" + t.replace(",", ";"),
    "old mac": lambda t: t.replace("\n", "\r"),
    "mixed line ends": lambda t: t.replace("\n", "\r\n", 2).rstrip(),
    "utf-16": lambda t: t.replace(",", "\t").encode("utf-16"),
    "gzip": lambda t: (f"{t[0]}.CSV.gz", gzip.compress(t.encode())),
    "title": lambda t: "Export, 1 May\nby the team\n\n" + t,
    "padded title": lambda t: "Export,,\n,,\n" + t + ",,\n",
    "empty rows": lambda t: "\n" + t.replace("\n", "\n\n"),
    "comments": lambda t: "# made today\n% by hand\n" + t + "# the end\n",
    "commented header": lambda t: "# " + t,
    "capitals": lambda t: t.replace("id,", "ID,").replace("label", "Label").replace("sou", "SOU"),
    "trailing separator": lines(lambda _, line: line + ","),
    "pandas": lines(lambda at, line: f"{at - 1 if at else ''},{line}"),
    "r": lines(lambda at, line: f'"{at}" ' * bool(at) + '"' + line.replace(",", '" "') + '"'),
    "code fence": lambda t: f"```csv\n{t}```\n",
    "concatenated": lambda t: t + t,
    "psql": lambda t: t.replace(",", " | ").replace("\n", "\n---+---\n", 1) + "(4 rows)\n\n",
    "sqlcmd": lambda t: t.replace("\n", "\n--,----\n", 1) + "\n(4 rows affected)\n",
    "mysql": lambda t: "+--+\n" + lines(lambda _, r: f"| {r.replace(',', ' | ')} |")(t) + "+--+\n",
    "comment with commas": lambda t: t.replace("\nc", "\n# May, June, July, August\nc"),
}


@pytest.mark.parametrize("saved", SAVINGS.values(), ids=SAVINGS)
def test_resaved_files_give_the_same_graph(tmp_path, clean, saved):
    assert graph_of(read(tmp_path, saved(EDGES), saved(NODES), label="label")) == clean


@pytest.mark.parametrize(
    "edges",
    [
        "a b\nb c\nc d\n",
        "# Nodes: 4\n# FromNodeId\tToNodeId\na\tb\nb\tc\n# more\nc\td\n",
        "# From\tTo\na\tb\n# From\tTo\nb\tc\nc\td\n",
        "source,target\na,b\nb,c\nc,d\nd,NULL\n\\N,a\n",
        '{"start": {"id": "a"}, "end": {"id": "b"}}\n{"start": {"id": "b"}, "end": {"id": "c"}}\n'
        '{"end": {"id": "d"}, "start": {"id": "c"}}\n',
        "  a   b 0.5\n b\tc 1 # strong\nc d 2\n",
        "a b {}\nb c {'weight': 2, 'kind': 'x'}\nc d {}\n",
        "payer,payee\na,b\nb,c\nc,d\nb,a\n",
        "weight,to_id,from_id\n1,a,b\n1,b,c\n1,c,d\n",
        ":TYPE,:START_ID(User),:END_ID(User)\nK,a,b\nK,b,c\nK,c,d\n",
        "~id,~from,~to,~label,since:int\n1,a,b,k,2\n2,b,c,k,2\n3,c,d,k,2\n",
        '[{"src": "a", "dst": "b"}, {"src": "b", "dst": "c"}, {"dst": "d", "src": "c"}]',
    ],
)
def test_edge_lists_of_other_tools(tmp_path, clean, edges):
    assert graph_of(read(tmp_path, edges)) == clean


def test_typed_formats_and_frames_give_the_same_graph(tmp_path, clean):
    edges, nodes = (pd.read_csv(io.StringIO(table)) for table in (EDGES, NODES))
    (parts := tmp_path / "parts[1]").mkdir()
    pl.read_csv(NODES.encode())[:1].write_parquet(parts / "0.parquet")
    pl.read_csv(NODES.encode())[1:].write_parquet(parts / "1.parquet")
    rows = nodes.to_json(orient="records", lines=True)
    for source in (nodes, nodes.set_index("id"), nodes[::-1], parts, ("n.jsonl", rows)):
        assert graph_of(read(tmp_path, edges, source)) == clean
    polars = (pl.read_csv(table.encode()) for table in (EDGES, NODES))
    assert graph_of(Dataset.from_tables(*polars)) == clean
    graph = nx.MultiDiGraph([*edges.to_numpy().tolist(), ("b", "a")])
    graph.add_nodes_from(nodes.set_index("id").to_dict("index").items())
    assert graph_of(Dataset.from_networkx(graph, label="label")) == clean


@pytest.mark.parametrize("name", ["id", None])
def test_index_that_pandas_saves_as_a_note_holds_the_ids(tmp_path, name):
    # Written by Polars, so that the tests run without pyarrow, as users may.
    index = {"kind": "range", "name": name, "start": 2, "stop": 8, "step": 2}
    pl.DataFrame({"age": [4, 2, 9], "label": [*"xyz"]}).write_parquet(
        path := tmp_path / "nodes.parquet",
        metadata={"pandas": json.dumps({"index_columns": [index]})},
    )
    dataset = read(tmp_path, "2 4\n4 6\n", path)
    assert dict(graph_of(dataset).graph.nodes("label")) == {"2": "x", "4": "y", "6": "z"}


def test_folder_of_parts_leaves_out_what_its_writer_would(tmp_path, clean):
    (unfinished := tmp_path / "edges" / "_temporary").mkdir(parents=True)
    pl.read_csv(EDGES.encode()).write_parquet(tmp_path / "edges" / "0.parquet")
    pl.DataFrame({"source": ["a"], "target": ["d"]}).write_parquet(unfinished / "1.parquet")
    assert graph_of(read(tmp_path, tmp_path / "edges")) == clean
    (tmp_path / "edges" / "_delta_log").mkdir()
    with pytest.raises(FewhopError, match="Delta table"):
        read(tmp_path, tmp_path / "edges")


def test_each_field_of_a_record_is_a_column(tmp_path):
    rows = [{"id": "a", "home": None}, {"id": "b", "home": {"size": 2.5, "at": {"city": "Oslo"}}}]
    for nodes in (("n.json", json.dumps(rows)), pl.DataFrame(rows)):
        graph = graph_of(read(tmp_path, "a b\n", nodes)).graph
        assert graph.nodes["b"]["features"] == {"home.size": 2.5, "home.at.city": "Oslo"}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pd.cut([1, 7], [0, 5]), ["(0, 5]", None]),
        (pd.period_range("2024-01", periods=2, freq="M"), ["2024-01", "2024-02"]),
        (pd.arrays.SparseArray([0, 3]), [0, 3]),
        (pd.to_timedelta([1, 40], "D"), [86_400, 40 * 86_400]),
        (pl.Series([None, None]), [None, None]),
    ],
)
def test_types_of_frames(tmp_path, cells, expected):
    frame = pl.DataFrame if isinstance(cells, pl.Series) else pd.DataFrame
    assert values(read(tmp_path, "a b\n", frame({"id": [*"ab"], "x": cells}))) == expected


def test_quotes_escaped_as_spark_and_r_do(tmp_path):
    nodes = 'id,x\na,"say \\"hi\\", then"\nb,y\n'
    assert values(read(tmp_path, "a b\n", nodes)) == ['say "hi", then', "y"]
    assert values(read(tmp_path, "a b\n", 'id,x\na,"C:\\"\nb,y\n')) == ["C:\\", "y"]


def test_word_is_an_id_where_the_other_table_has_it(tmp_path):
    dataset = read(tmp_path, "source,target\nNULL,total\n", "id,label\nNULL,x\ntotal,\n")
    assert (list(graph_of(dataset).graph.edges), dataset.warnings) == ([("NULL", "total")], ())


def test_names_that_pandas_gives_are_an_edge_only_between_nodes(tmp_path):
    assert read(tmp_path, "0,1\n5,6\n", "id,label\n5,x\n6,y\n").snapshot.edges == 1
    assert read(tmp_path, "0,1\n5,6\n", "id,label\n0,x\n1,x\n5,x\n6,y\n").snapshot.edges == 2


IDS = st.sampled_from(["007", "7", "7.0", "NA", "null", "#x", "x#1", "=1", "1e3", str(2**64 + 1)])
IDS |= st.text(' ,;|"#%ab1é東\t', min_size=1, max_size=5).map(str.strip).filter(bool)


@given(
    st.lists(IDS, min_size=3, max_size=8, unique=True).filter(
        lambda ids: not any(i.endswith(".0") and i[:-2] not in ids for i in ids)
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_ids_stay_as_written(tmp_path, ids, separator, quoting, encoding):
    def saved(*rows):
        csv.writer(out := io.StringIO(), delimiter=separator, quoting=quoting).writerows(rows)
        return out.getvalue().encode(encoding)

    path = nx.path_graph(ids)
    nodes = saved(("id", "label"), *((node, "ok") for node in reversed(ids)))
    graph = graph_of(read(tmp_path, saved(("source", "target"), *path.edges), nodes)).graph
    assert (set(graph), set(map(frozenset, graph.edges))) == (
        set(ids),
        set(map(frozenset, path.edges)),
    )


def test_large_and_float_ids_survive_typed_formats(tmp_path):
    edges = ("e.jsonl", json.dumps({"source": 2**64 + 1, "target": 5}))
    nodes = pd.DataFrame({"id": [5.0, 6.0], "label": [1.0, np.nan]})
    assert dict(graph_of(read(tmp_path, edges, nodes)).graph.nodes("label")) == {
        str(2**64 + 1): None,
        "5": "1",
        "6": None,
    }


def test_first_row_of_a_list_is_data_when_its_cells_are_ids(tmp_path):
    dataset = read(tmp_path, "u v\nw x\n", "u red\nv red\nw blue\nx blue\n", label="colour")
    assert values(dataset, "label") == ["red", "red", "blue", "blue"]
    assert (dataset.snapshot.edges, dataset.warnings) == (2, ())


def test_id_column_is_found_by_the_edges(tmp_path, clean):
    nodes = ",age,account,label\n0,1.5,a,ok\n1,2.5,b,ok\n2,3.5,c,bad\n3,4.5,d,bad\n"
    assert graph_of(read(tmp_path, nodes=nodes)) == clean


def test_code_page_is_shown_and_can_be_stated(tmp_path):
    edges, nodes = "from,to\nŁódź,x\n".encode("cp1250"), "id,label\nŁódź,a\nx,b\n"
    assert "£ódŸ" in read(tmp_path, edges, nodes).warnings[0]
    assert graph_of(read(tmp_path, edges, nodes, encoding="cp1250")).graph.has_edge("Łódź", "x")


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"edges": EDGES + "d,A\n"}, 'such as "A". .* Is "A" meant to be "a"'),
        ({"edges": EDGES + "\nd,\n"}, "row 6: the edge lacks an end"),
        ({"edges": EDGES + "d,d\n"}, "1 edge from a node to itself"),
        ({"edges": "source,target,amount\na,b,1\n"}, 'left out "amount"'),
        ({"nodes": NODES + "e,5.5\n"}, "row 6: this row has fewer cells"),
        ({"nodes": NODES + "d,4.5,bad\n"}, "1 repeated row"),
        (
            {"nodes": NODES + "Grand Total,12,\n"},
            'row 6: left out "Grand Total" as a row of totals',
        ),
        ({"edges": EDGES + "d,NULL\n"}, 'row 5: the edge has "NULL" for an end'),
        ({"edges": EDGES + "d,NA\n"}, 'add missing="NA"'),
        ({"edges": EDGES + "d,NA\n", "missing": "NA"}, 'the edge has "NA" for an end'),
        ({"edges": EDGES + "d,e\u0301\n", "nodes": NODES + "é,1,ok\n"}, r"Is 'e\\u0301' meant"),
        ({"nodes": "id,city\na,San\u00a0José\n"}, "has a no-break space"),
        ({"nodes": "Accounts\n" + NODES}, 'skipped 1 line .* "Accounts"'),
    ],
)
def test_nothing_is_dropped_in_silence(tmp_path, files, warning):
    assert re.search(warning, "\n".join(read(tmp_path, **files).warnings))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nodes": "T\n\n" + NODES + "\nb,9,ok\n"}, 'row 9: the id "b" has other values in row 5'),
        ({"nodes": NODES + "e,5,5,ok\n"}, "row 6: this row has more than the 3 cells"),
        ({"nodes": NODES + 'e,"5,ok\n'}, "quote"),
        ({"nodes": NODES + ",5,ok\n"}, "row 6: the row has no id"),
        ({"nodes": "id,x,x,label\na,1,2,ok\n"}, 'two columns "x"'),
        ({"nodes": b"PK\x03\x04rest"}, "is a workbook"),
        ({"nodes": ("n.csv.gz", gzip.compress(NODES.encode())[:30])}, "n.csv.gz cannot be read"),
        ({"nodes": ("n.parquet", b"PAR1 cut short")}, "n.parquet cannot be read"),
        ({"nodes": '{"id": "a"}\n{"id": \n'}, "nodes.csv cannot be read"),
        ({"nodes": "\n\n"}, "has no rows"),
        ({"nodes": 5}, "must be a path"),
        ({"edges": "source,target\nu1,u2\n"}, 'share no id. One has "u1"'),
        ({"edges": "s,t\n1,2.0\n", "nodes": "id,label\n1,a\n2,b\n"}, "saved as a number"),
        ({"edges": "s,t\n1,1e+05\n", "nodes": "id,label\n1,a\n100000,b\n"}, "saved as a number"),
        ({"edges": ("g.tgf", "1 a\n2 b\n#\n1 2\n")}, "named as TGF"),
        ({"edges": ("g.sif", "a pp b\n")}, "named as SIF"),
        ({"edges": "0,1,2,3,4\n1,2,3,4,5\n"}, "looks like a matrix"),
        ({"edges": '{"source": {"0": "a"}, "target": {"0": "b"}}'}, 'orient="records"'),
        ({"edges": gzip.compress(EDGES.encode())}, "Add .gz"),
        ({"edges": EDGES + "d,1.23457E+15\n"}, "has lost digits"),
        ({"edges": EDGES + "d," + "x" * 513}, "1 to 512 characters"),
        ({"edges": "when,payer,payee\nx,a,b\n"}, "with source and target"),
        ({"edges": ":START_ID(A),:END_ID(B)\na,b\nb,c\n"}, '"b" is in the groups'),
        ({"label": "fraud"}, '^label: there is no column "fraud". .* "age"'),
        ({"ignore": "name"}, '^ignore: there is no column "name"'),
        ({"label": "id"}, "has another role"),
        ({"lable": "x"}, "lable: there is no such field"),
        ({"encoding": "klingon"}, "no encoding has this name"),
    ],
)
def test_bad_table_is_refused_with_its_cause(tmp_path, arguments, message):
    with pytest.raises(FewhopError, match=message):
        read(tmp_path, **arguments)


def test_text_past_the_limit_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 1000)
    with pytest.raises(FewhopError, match="Use Parquet"):
        read(tmp_path, ("e.gz", gzip.compress(EDGES.encode() * 100)))


def test_features_join_by_id(tmp_path):
    table = read(tmp_path, features="id,height\nd,4\na,1\nb,2\n")
    assert values(table, "height") == [1, 2, None, 4]
    assert "no row for 1 node" in table.warnings[0]
    words = read(tmp_path, features=("f.json", '{"d": [7], "a": [7, 10], "b": []}'))
    assert values(words, "features") == [["10", "7"], [], None, ["7"]]


def test_matrix_follows_the_node_table_unless_that_is_ambiguous(tmp_path):
    np.save(path := tmp_path / "x.npy", np.arange(4).reshape(2, 2))
    dataset = read(tmp_path, "a b\n", "id,label\nb,x\na,y\n", path)
    assert values(dataset, "features") == [[2, 3], [0, 1]]
    with pytest.raises(FewhopError, match="Sort both by id"):
        read(tmp_path, "0 1\n", "id,label\n1,x\n0,y\n", path)
    with pytest.raises(FewhopError, match="has 2 rows, but the node table has 4"):
        read(tmp_path, features=path)
