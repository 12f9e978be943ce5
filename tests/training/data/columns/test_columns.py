from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core import FewhopError
from fewhop.core.graph.csr.layers import LABEL, STATE
from fewhop.core.schema.numbers import parse_number
from fewhop.core.schema.task import Split
from fewhop.training.data.dataset.summary import summarise_graph
from support.tables import column, read, values

DAYS = ["2024-01-31", "2024-02-01"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "", "NA", "nan", "NULL", r"\N", "#N/A", "-", "?"], [1, *[None] * 8]),
        (["1,234.5", "1,234", "$-2", "(3)", "50%", "−1e3"], [1234.5, 1234, -2, -3, 0.5, -1000]),
        (["1.234,5", "1.234", "2,5 €", "1 000"], [1234.5, 1234, 2.5, 1000]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["TRUE", "false", "Yes", "NA"], [True, False, True, None]),
        (["t", "f"], [True, False]),
        (["F", "M"], ["F", "M"]),
        (["02139", "94103"], ["02139", "94103"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["red", "NA", "null", ""], ["red", None, None, None]),
        (["US", "NA", "ZA", ""], ["US", "NA", "ZA", None]),
        (["31/01/2024", "1/2/24"], DAYS),
        (["1/31/2024", "02/01/2024"], DAYS),
        (["31.01.2024", "01.02.2024"], DAYS),
        (["Jan 31, 2024", "1-Feb-24"], DAYS),
        (["2024/01/31 12:00 AM", "2024-02-01T02:00:00+02:00"], DAYS),
        (["2024-01-31 10:30:00 UTC", "NaT"], ["2024-01-31T10:30Z", None]),
        (["[1, 2.5]", "[3. 4.]", "{5,NULL}", ""], [[1, 2.5], [3, 4], [5, None], None]),
        (["0.1;0.2", "1;2"], [[0.1, 0.2], [1, 2]]),
        (["['b', 'a c']", '["a c"]', "[]"], [["a c", "b"], ["a c"], []]),
        (["{a,NULL}", "set()"], [["a"], []]),
        (["$ -", "$ 1.50"], [0, 1.5]),
        (["+4915112345678", "+4915112345679"], ["+4915112345678", "+4915112345679"]),
        (
            ["2024-01-31T01:00+01:00[Europe/Paris]", "2/1/2024 12:00\u202fAM", "1/31/24"],
            [*DAYS, DAYS[0]],
        ),
        (["2024年1月31日", "0000-00-00"], [DAYS[0], None]),
        (["[4, 17]", "[4]"], [["17", "4"], ["4"]]),
    ],
)
def test_cells_are_read_as_their_writer_meant(tmp_path, cells, expected):
    assert values(column(tmp_path, cells)) == expected


@pytest.mark.parametrize(
    ("cells", "message", "options", "expected"),
    [
        (["1,234", "2,500"], "decimal=", {"decimal": ","}, [1.234, 2.5]),
        (["1,234", "2,500"], "decimal=", {"decimal": "."}, [1234, 2500]),
        (["01/02/2024", ""], "dates=", {"dates": "dmy"}, ["2024-02-01", None]),
        (["01/02/2024", ""], "dates=", {"dates": "mdy"}, ["2024-01-02", None]),
        (["1", "2", "forty"], 'row 4: .*"x" holds "forty"', {"missing": "forty"}, [1, 2, None]),
        (["1", "2", "3+"], "other 2 values are numbers", {"categories": "x"}, ["1", "2", "3+"]),
        (["1", "2", "Inf"], '"Inf"', {"ignore": "x"}, [None] * 3),
        (["1", "1e39"], "beyond", {"ignore": "x"}, [None] * 2),
        (["[1, 2]", "[inf, 2]"], "beyond", {"ignore": "x"}, [None] * 2),
        (["$1", "€2"], "amounts in", {"ignore": "x"}, [None] * 2),
        ([*DAYS, "2024-02-30"], "values are dates", {"ignore": "x"}, [None] * 3),
        (["[0.5, 1]", "[1, 2]", "[1]"], "lists of 2 numbers", {"ignore": "x"}, [None] * 3),
    ],
)
def test_doubtful_cell_is_refused_until_an_option_settles_it(
    tmp_path, cells, message, options, expected
):
    with pytest.raises(FewhopError, match=message):
        column(tmp_path, cells)
    assert values(column(tmp_path, cells, **options)) == expected


def test_common_word_does_not_make_categories_of_numbers(tmp_path):
    with pytest.raises(FewhopError, match='holds "unknown"'):
        column(tmp_path, ["unknown"] * 100 + [at / 4 for at in range(40)])


def test_codes_that_pandas_saved_as_floats_are_whole(tmp_path):
    assert values(column(tmp_path, ["7.0", "", "12.0"], "shop_id"), "shop_id") == ["7", None, "12"]
    assert values(column(tmp_path, ["1.0", "2.0"], categories="x")) == ["1.0", "2.0"]


def test_long_cells_are_matched_in_one_pass(tmp_path):
    long = 300_000  # enough for a pattern that backtracks to take many minutes
    for cell in ("1" + " " * long + "x", "(" + "," * long, "[" + "1" * long + "x]"):
        assert "too long" in column(tmp_path, [cell, "a", "b"]).warnings[0]


def test_other_columns_show_the_decimal_mark(tmp_path):
    nodes = "id;share;total;label\na;0,5;1.234;ok\nb;1,5;2.000;ok\n"
    assert values(read(tmp_path, "a b", nodes), "total") == [1234, 2000]


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_keep_their_value(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_number(text, marks[1]) == cents / 100


@pytest.mark.parametrize(
    ("name", "cell", "reason"),
    [
        ("email", "user{}@example.org", "an id or a name"),
        ("note", "she said that it was number {}", "free text"),
        ("crm_id", "77{}", "an id or a name"),
        ("card", "400000000000000{}", "an id"),
        ("n", "{}", "a row number"),
        ("blank", "", "it is empty"),
    ],
)
def test_column_that_cannot_generalise_is_left_out_with_a_warning(tmp_path, name, cell, reason):
    dataset = column(tmp_path, map(cell.format, range(30)), name)
    assert (dataset.snapshot.feature_schema.columns, len(dataset.warnings)) == ((), 1)
    assert f'left out "{name}"' in dataset.warnings[0]
    assert reason in dataset.warnings[0]


@pytest.mark.parametrize(
    ("cell", "leaks"),
    [
        (lambda bad, noise: f"{'ban' if bad else 'fine'}{noise % 3}", True),
        (lambda bad, noise: 1000 * bad + noise + 0.5, True),
        (lambda bad, noise: f"2024-01-{noise % 28 + 1:02d}" if bad else "", True),
        (lambda bad, noise: 300 * bad + noise + 0.5, False),
        (lambda bad, noise: f"shop{noise % 40}", False),
    ],
)
def test_column_that_gives_the_label_away_is_named(tmp_path, cell, leaks):
    noise = np.random.default_rng(0).integers(900, size=300).tolist()
    with pytest.raises(FewhopError, match='"x" gives the label away') if leaks else nullcontext():
        column(tmp_path, [cell(at // 3 % 2, n) for at, n in enumerate(noise)])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.0", "0.0", "", "nan"], ["1", "0", None, None]),
        (["01", "1"], ["01", "1"]),
        (["TRUE", "False"], ["true", "false"]),
        (["fraud", "NA", "NULL"], ["fraud", None, None]),
        (["Korea, South", "Peru"], ["Korea, South", "Peru"]),
        (["b;a", "a", ""], [("a", "b"), ("a",), None]),
        (["a, b", "b, c", "c"], [("a", "b"), ("b", "c"), ("c",)]),
        (["[1, 0, 0]", "[0, 1, 1]", "[0, 0, 0]"], [("0",), ("1", "2"), ()]),
        (["[0. 1.]", "[1. 0.]"], ["1", "0"]),
        (["['b', 'a']", "[]", "[3]"], [("a", "b"), (), ("3",)]),
    ],
)
def test_labels(tmp_path, cells, expected):
    assert values(column(tmp_path, cells, "label"), "label") == expected


def test_labels_in_a_column_for_each_class(tmp_path):
    nodes = "id,spam,bot\na,1,1\nb,0,0\nc,,\nd,no,yes\n"
    labels = values(read(tmp_path, nodes=nodes, label="spam,bot"), "label")
    assert labels == [("bot", "spam"), (), None, ("bot",)]


def test_measurements_are_no_labels(tmp_path):
    with pytest.raises(FewhopError, match="holds measurements"):
        column(tmp_path, [at / 7 for at in range(40)], "label")


def states(dataset):
    return "".join(".tvxw"[state] for state in dataset.snapshot.arrays.labels[:, STATE])


def test_split_column_is_followed_and_is_no_feature(tmp_path):
    dataset = column(tmp_path, ["Train", "val", "TEST", ""], "Split")
    assert (states(dataset), dataset.snapshot.feature_schema.columns) == ("tvx.", ())
    assert "1 label of nodes that are in no split" in dataset.warnings[0]
    with pytest.raises(FewhopError, match='holds "tset", but a split is'):
        column(tmp_path, ["train", "tset"], "split")
    masks = "id,label,train_mask,val_mask,test_mask\na,x,1,0,0\nb,y,0,0,1\nc,y,0,1,0\nd,y,1,0,0\n"
    assert states(read(tmp_path, nodes=masks)) == "txvt"


def test_split_by_time_trains_on_the_past(tmp_path):
    days = [f"2024-01-{day:02d}" for day in range(10, 0, -1)]
    assert states(column(tmp_path, days, split="x")) == "xxvvtttttt"
    assert states(column(tmp_path, [2019] * 8 + [2021, 2020], split="x")) == "ttttttttxv"


def test_seeded_split_gives_a_rare_class_to_every_part(tmp_path):
    cells = ["common"] * 200 + ["rare"] * 5 + ["single"]
    first, again, other = (column(tmp_path, cells, "label", split_seed=s) for s in (1, 1, 2))
    assert states(first) == states(again) != states(other)
    assert (sorted(states(first)[200:205]), states(first)[-1]) == (list("tttvx"), "t")
    assert (first.snapshot.arrays.labels[:200] == (0, Split.TRAIN)).all(1).sum() == 120
    assert first.snapshot.arrays.labels[-1, LABEL] == 2


def test_summary_counts_what_was_read(tmp_path):
    summary = summarise_graph(read(tmp_path, "a b\nb a\nb c\nc d\nx y\n"), "b")
    assert (summary.nodes, summary.edges, summary.repeated_edges) == (6, 4, 1)
    assert (summary.components, summary.largest_component, summary.degrees.max) == (2, 4, 2)
    assert (summary.homophily, summary.class_counts) == (2 / 3, {"bad": 2, "ok": 2})
    assert summary.node["neighbors"] == ["a", "c"]
