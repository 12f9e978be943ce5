"""A table that is saved in parts, or in a workbook, gives the graph that one CSV file does."""

import gzip
import io
import re
import resource
import zipfile
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import scipy.io
import scipy.sparse
import xlsxwriter
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fewhop.core import FewhopError
from fewhop.training import Dataset
from support.tables import EDGES, NODES, graph_of, read, values


@pytest.fixture
def clean(tmp_path):
    return graph_of(read(tmp_path))


def saved(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".parquet"):
            pl.read_csv(content.encode()).write_parquet(path)
        else:
            path.write_bytes((gzip.compress if name.endswith(".gz") else bytes)(content.encode()))
    return folder


FIRST = "id,age,label\na,1.5,ok\nb,2.5,ok\n"


@pytest.mark.parametrize(
    "rest",
    [
        {"1.csv": "id,age,label\nc,3.5,bad\nd,4.5,bad\n"},
        {"1.csv.gz": "Label\tID\tage\nbad\tc\t3.5\nbad\td\t4.5\n"},
        {"xab": "c,3.5,bad\n", "xac": "d,4.5,bad\n"},
        {"1.csv": "", "2.csv": "id,age,label\n", "3.csv": "id,age,label\nc,3.5,bad\nd,4.5,bad"},
        {"1.json": '{"id":"c","age":3.5,"label":"bad"}\n{"id":"d","age":4.5,"label":"bad"}'},
    ],
)
def test_parts_give_the_graph_of_the_whole(tmp_path, clean, rest):
    folder = saved(tmp_path / "nodes", {"0.csv": FIRST, "_SUCCESS": "x", ".0.crc": "x"} | rest)
    for source in (folder, folder / "*", [folder / name for name in ("0.csv", *rest)]):
        dataset = read(tmp_path, nodes=source)
        assert (graph_of(dataset), dataset.warnings) == (clean, ())


@settings(max_examples=10)
@given(st.sets(st.integers(1, 11), min_size=1), st.sampled_from(["each", "first", "none"]))
@example(cuts=set(range(1, 12)), headers="none")
def test_no_edge_is_lost_wherever_a_list_is_cut(tmp_path_factory, cuts, headers):
    rows, starts = [f"{at},{(at + 1) % 12}\n" for at in range(12)], [0, *sorted(cuts)]
    files = {
        f"{start:02d}.csv": "payer,payee\n"
        * (headers == "each" or (headers, start) == ("first", 0))
        + "".join(rows[start:stop])
        for start, stop in zip(starts, [*starts[1:], 12], strict=True)
    }
    graph = Dataset.from_tables(saved(tmp_path_factory.mktemp("cut"), files)).snapshot
    assert (graph.nodes, graph.edges) == (12, 12)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (
            "id,height,label\nc,1,ok\n",
            r'0.csv has "id", "age", "label", but .*1.csv has .*"height"',
        ),
        ("id,age,label\nc,3,ok\nd,old,ok\n", r'1.csv, row 3: column "age" holds "old"'),
        ("id,age,label\nb,9,ok\n", r'1.csv, row 2: the id "b" has other values in .*0.csv, row 3'),
        ("id;age;label\nc;3,5;ok\n", "different decimal marks"),
    ],
)
def test_part_that_does_not_fit_is_named(tmp_path, second, message):
    with pytest.raises(FewhopError, match=message):
        read(tmp_path, nodes=saved(tmp_path / "n", {"0.csv": FIRST, "1.csv": second}))


def test_what_a_folder_lacks_or_has_besides_is_said(tmp_path):
    files = {"0.csv": FIRST, "1.csv": "id,label\nc,bad\nd,bad\n", "README.md": "Our accounts"}
    dataset = read(tmp_path, nodes=saved(tmp_path / "n", files))
    assert values(dataset, "age") == [1.5, 2.5, None, None]
    assert re.search(r'README.md.*\n.*1.csv lacks "age"', "\n".join(dataset.warnings))
    with pytest.raises(FewhopError, match="No file matches"):
        read(tmp_path, nodes=tmp_path / "n" / "*.tsv")


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("pattern", ["", "*/*"])
def test_only_folders_beneath_the_given_one_are_partitions(tmp_path, kind, pattern):
    files = {
        f"city=St%20John's/0.{kind}": "id,date\na,2020-01-01\n",
        f"city=__HIVE_DEFAULT_PARTITION__/0.{kind}": "id,date\nb,2021-01-01\n",
    }
    folder = saved(tmp_path / "run=7" / "date=2026-12-01", files)
    nodes = graph_of(read(tmp_path, "a b\n", folder / pattern)).graph.nodes("features")
    assert dict(nodes) == {
        "a": {"date": "2020-01-01", "city": "St John's"},
        "b": {"date": "2021-01-01"},
    }
    assert values(read(tmp_path, "a b\n", tmp_path / "run=7"), "date")[0] == "2020-01-01"


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 1, row)
    return "book.xlsx", file.getvalue()


def test_sheets_of_a_workbook_give_the_graph_of_their_csv(tmp_path, clean):
    edges, nodes = (pl.read_csv(table.encode()) for table in (EDGES, NODES))
    edges, nodes = [edges.columns, *edges.rows()], [["May"], [], nodes.columns, *nodes.rows()]
    assert graph_of(read(tmp_path, nodes=workbook(Sheet1=nodes, Sheet2=[]))) == clean
    book = workbook(Edges=edges, Accounts=nodes)
    with pytest.raises(FewhopError, match=r'sheets "Edges", "Accounts".*book.xlsx#SHEET'):
        read(tmp_path, book, book)
    assert graph_of(read(tmp_path, book, tmp_path / "book.xlsx#accounts")) == clean


def test_cells_of_a_workbook_keep_their_values(tmp_path):
    rows = [
        ["id", "share", "since", "active", "zip"],
        [1, 1.234, date(2024, 2, 1), True, "02139"],
        [2, 2.5, datetime(2024, 1, 2, 10, 30), False, "1,5"],
    ]
    assert dict(graph_of(read(tmp_path, "1 2", workbook(a=rows))).graph.nodes("features")) == {
        "1": {"share": 1.234, "since": "2024-02-01", "active": True, "zip": "02139"},
        "2": {"share": 2.5, "since": "2024-01-02T10:30Z", "active": False, "zip": "1,5"},
    }
    with pytest.raises(FewhopError, match="has lost digits"):
        read(tmp_path, "1 2", workbook(a=[*rows, [4000123412341234]]))
    with pytest.raises(FewhopError, match='row 4: column "share" holds "half"'):
        read(tmp_path, "1 2", workbook(a=[*rows, [3, "half"]]))


def test_merged_cell_holds_for_each_of_its_rows(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "merged.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["id", "a", "b"])
        sheet.write(0, 1, "label")
        sheet.merge_range(1, 1, 2, 1, "ok")
    assert values(read(tmp_path, "a b", path), "label") == ["ok", "ok"]


def test_opendocument_sheet_is_read(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    row = f"<table:table-row>{cell}{cell}</table:table-row>"
    rows = (3 * row).format("id", "label", "a", "ok", "b", "bad")
    with zipfile.ZipFile(path := tmp_path / "nodes.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="nodes">{rows}</table:table>')
    assert values(read(tmp_path, "a b", path), "label") == ["ok", "bad"]


def test_matrix_market_file_is_its_entries(tmp_path):
    matrix = scipy.sparse.coo_array(([0.5, 2], ([0, 1], [1, 2])), shape=(9, 9))
    scipy.io.mmwrite(path := tmp_path / "g.mtx", matrix, comment="-----\n name: lake\n-----")
    dataset = read(tmp_path, path, None, edge_features="weight")
    edges = sorted(graph_of(dataset).graph.edges(data="weight"))
    assert (edges, dataset.snapshot.nodes) == ([("1", "2", 0.5), ("2", "3", 2)], 3)
    with pytest.raises(FewhopError, match="1 entries, and its Matrix Market header says 2"):
        read(tmp_path, path.read_text().rstrip().rpartition("\n")[0], None)
    for other in (np.eye(3), matrix.tocsr()[:3]):
        scipy.io.mmwrite(path, other)
        with pytest.raises(FewhopError, match="Matrix Market file, and no square matrix"):
            read(tmp_path, path, None)


def test_full_temporary_folder_is_not_blamed_on_the_table(tmp_path):
    (path := tmp_path / "edges.csv").write_text(EDGES + "a,b\n" * 300_000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(FewhopError, match=r"^The temporary folder .* TMPDIR"):
            Dataset.from_tables(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
