"""What databases and warehouses write is read rightly or refused, in a file and in a live row."""

import os
import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import pytest

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.replica.replay import applied
from fewhop.core.schema.change import Change
from fewhop.core.schema.parsing import CellParser
from fewhop.core.schema.times import parse_time
from fewhop.training import Dataset
from fewhop.training.data.dataset.batches import listed_ids
from support.shop import LATER, csv, orders_of, parquet, shop, with_order
from support.tables import column, read, values

AT = "TIMESTAMP '2025-01-09 10:00' AS at"


def with_node(dataset, features, **more):
    change = Change(upsert_nodes=[{"id": "new", "features": features, **more}])
    return view_of(dataset.snapshot).apply(change).describe("new", slice(0, 1))


def test_decimal_id_is_the_whole_number_in_any_spelling(tmp_path):
    query = f"SELECT 1::DECIMAL(38, 10) AS customer, 70::DECIMAL(38, 10) AS store_id, {AT}"
    view = shop(parquet(tmp_path / "o", query))
    for sent in (1, "1", "1.0000000000"):
        view = with_order(view, customer=sent, store_id=70)
    assert [row["store_id"] for row in orders_of(view)] == ["70"] * 4


def test_ids_with_decimals_in_a_text_file_are_refused_only_if_all_have_them(tmp_path):
    with pytest.raises(FewhopError, match=r'"1.0000", were saved as decimals'):
        shop(csv(tmp_path / "o", "customer,at", "1.0000,2025-01-09"))
    with pytest.raises(FewhopError, match="were saved as decimals"):
        read(tmp_path, "source,target\n1.00,2.00\n", None)
    view = shop(
        csv(tmp_path / "o", "customer,at", "1.00,2025-01-09", "1.50,2025-01-09"),
        ["1", "1.00", "1.50"],
    )
    assert [len(orders_of(with_order(view, customer="1.00"), each)) for each in ("1", "1.00")] == [
        0,
        2,
    ]


@pytest.mark.parametrize(
    ("stored", "spelt"),
    [
        ("993955be58884f39937c56af8c5187c1", str(uuid.UUID("993955be58884f39937c56af8c5187c1"))),
        ("00a7ff", "00a7ff"),
        ("c3a9", "é"),
    ],
)
def test_binary_id_is_a_uuid_or_hexadecimal_unless_it_is_text(tmp_path, stored, spelt):
    orders = parquet(tmp_path / "o", f"SELECT unhex('{stored}') AS customer, {AT}")
    assert len(orders_of(shop(orders, [spelt, "b", "c"]), spelt)) == 1


@pytest.mark.parametrize(
    "number", ["20000001::FLOAT", "-20000001::FLOAT", "9007199254740993::DOUBLE"]
)
def test_id_that_a_float_has_rounded_is_refused(tmp_path, number):
    path = tmp_path / "o"
    parquet(path, f"SELECT {number} AS customer, 1 AS source, {AT}")
    with pytest.raises(FewhopError, match="has lost digits"):
        shop(path)
    with pytest.raises(FewhopError, match="has lost digits"):
        Dataset.from_tables(path, source="source", target="customer")
    with pytest.raises(FewhopError, match=r'"store_id".*has lost digits'):
        shop(parquet(path, f"SELECT 1 AS customer, {number} AS store_id, {AT}"))


@pytest.mark.parametrize("first", [20_000_000, 123_456_789])
@pytest.mark.parametrize("as_csv", [False, True])
def test_id_that_was_once_a_32_bit_float_is_refused(tmp_path, first, as_csv):
    ids = first + np.arange(400)

    def orders(kind):
        if not as_csv:
            return pd.DataFrame({"customer": ids.astype(kind).astype(float), "at": "2025-01-09"})
        spelt = (np.format_float_positional(each, trim="0") for each in ids.astype(kind))
        return csv(tmp_path / "o", "customer,at", *(f"{each},2025-01-09" for each in spelt))

    assert len(orders_of(shop(orders("float64"), ids[:3]), str(first + 1))) == 1
    with pytest.raises(FewhopError, match=r'"customer" was once saved as 32-bit floats'):
        shop(orders("float32"), ids[:3])


def test_mysql_bit_is_a_boolean(tmp_path):
    query = f"SELECT 1 AS customer, {AT}, unhex('00') AS gift"
    view = with_order(shop(parquet(tmp_path / "o", query)), gift=True)
    assert [row["gift"] for row in orders_of(view)] == [False, True]


def test_time_that_a_float_has_rounded_is_refused(tmp_path):
    with pytest.raises(FewhopError, match=r'column "at".*has lost digits'):
        shop(parquet(tmp_path / "o", 'SELECT 1 AS customer, 1741305601::FLOAT AS "at"'))


@pytest.mark.parametrize("kind", ["csv", "INTEGER", "DOUBLE", "VARCHAR"])
def test_feature_of_date_digits_is_a_date(tmp_path, kind):
    if kind == "csv":
        orders = csv(tmp_path / "o", "customer,at,due", "1,2025-01-09,20251231")
    else:
        orders = parquet(tmp_path / "o", f"SELECT 1 AS customer, {AT}, 20251231::{kind} AS due")
    view = with_order(shop(orders), due=20260101)
    assert [row["due"] for row in orders_of(view)] == ["2025-12-31", "2026-01-01"]


def test_digits_are_dates_only_where_nearly_all_can_be(tmp_path):
    assert values(column(tmp_path, [20251230, 20251250, 20251270])) == [
        20251230,
        20251250,
        20251270,
    ]
    assert values(column(tmp_path, [202501091030, 202501091031]))[0] == "2025-01-09T10:30Z"
    with pytest.raises(FewhopError, match=r'holds "0", but its other 2 values are dates'):
        column(tmp_path, [20251230, 0, 20251231])
    assert values(column(tmp_path, [20251230, 0], missing="0")) == ["2025-12-30", None]


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        (202501091048, "2025-01-09T10:48:00Z"),
        (20250109104807, "2025-01-09T10:48:07Z"),
        (1736419680000, "2025-01-09T10:48:00Z"),
        ("Jan  9 2025  8:23AM", "2025-01-09T08:23:00Z"),
        ("Jan  9 2025  8:23:07:250PM", "2025-01-09T20:23:07.250000Z"),
    ],
)
def test_time_is_read_as_the_calendar_time_that_it_spells(tmp_path, cell, time):
    text = csv(tmp_path / "o.csv", "customer,at", f"1,{cell}")
    typed = parquet(tmp_path / "o", f'SELECT 1 AS customer, {cell!r} AS "at"')
    for orders in (text, typed):
        assert [row["at"] for row in orders_of(with_order(shop(orders), at=cell))] == [time] * 2


def test_live_date_with_no_time_of_day_stays_a_date(tmp_path):
    parser = CellParser.of_rows(
        shop(csv(tmp_path / "o", "customer,at", "1,2025-01-09")).schema, "orders"
    )
    for cell in (20250901, "20250901", "1 September 2025"):
        assert parser.parse({"at": cell}, "row") == {"at": "2025-09-01"}
    for cell in (202509010000, 1756684800, "1 September 2025 0:00"):
        assert parser.parse({"at": cell}, "row") == {"at": "2025-09-01T00:00:00Z"}


def test_padded_date_is_a_date_as_a_feature(tmp_path):
    dataset = column(tmp_path, ["Jan  9 2025  8:23AM", "Jan 10 2025 10:55PM"])
    assert values(dataset)[0] == "2025-01-09T08:23Z"
    assert with_node(dataset, {"x": "Feb  1 2025  1:00PM"}).features == {"x": "2025-02-01T13:00Z"}


@pytest.mark.parametrize("layout", ["%Y%m%d%H", "%y%m%d%H%M", "%y%m%d%H%M%S", "%d%m%Y%H%M"])
def test_calendar_digits_that_would_pass_for_a_count_are_refused(tmp_path, layout):
    times = f"strftime(TIMESTAMP '2025-07-25' + to_hours(range), '{layout}')::BIGINT"
    with pytest.raises(FewhopError, match=r'column "at".*or else a count since 1970'):
        shop(parquet(tmp_path / "o", f'SELECT 1 AS customer, {times} AS "at" FROM range(5)'))


def test_milliseconds_of_1976_stay_so_among_other_counts_and_are_refused_alone(tmp_path):
    lines = ["1,202501091048", "1,402501091048", "1,1736419680000"]
    view = shop(csv(tmp_path / "o", "customer,at", *lines))
    assert [row["at"][:4] for row in orders_of(view)] == ["1976", "1982", "2025"]
    with pytest.raises(FewhopError, match='"at" must be a time'):
        with_order(view, at=202513011000)


def test_time_with_no_zone_is_in_utc_on_any_machine(tmp_path):
    parquet(tmp_path / "0.parquet", f"SELECT 1 AS customer, {AT}")
    parquet(
        tmp_path / "1.parquet",
        """SELECT 1 AS customer, TIMESTAMPTZ '2025-01-09 12:00+01' AS "at" """,
    )
    program = """
import sys
from fewhop.training.data.sources.files import Workspace
from fewhop.training.data.sources.reading import Reading
with Workspace() as workspace:
    print(*workspace.open(sys.argv[1], "", bool, Reading()).cells(1).values, sep=",")
"""
    command, zone = [sys.executable, "-c", program, tmp_path], {"TZ": "America/Chicago"}
    printed = subprocess.check_output(command, env=os.environ | zone, text=True)
    assert printed.strip() == "2025-01-09 10:00:00+00,2025-01-09 11:00:00+00"


def test_column_of_0_and_1_takes_booleans_and_no_other_column_does(tmp_path):
    view = shop(
        csv(tmp_path / "o", "customer,at,gift,amount", "1,2025-01-09,1,5", "2,2025-01-09,0,1")
    )
    for sent, stored in ((True, 1), (False, 0), ("true", 1), (2, 2)):
        assert orders_of(with_order(view, gift=sent))[-1]["gift"] == stored
    with pytest.raises(FewhopError, match='"amount" must be a number, not true'):
        with_order(view, amount=True)
    nodes = column(tmp_path, [0, 1, "", 1])
    assert with_node(nodes, {"x": True}).features == with_node(nodes, [True]).features == {"x": 1}


@pytest.mark.parametrize(
    ("usual", "rare"),
    [
        ("{}", '{"a": 1}'),
        ("[]", '[{"a": 1}]'),
        ("{}", "{'a': 1}"),
        ('{"a": 1}', '{"a": 3}'),
        ('[{"a": 1}]', "[]"),
    ],
)
def test_json_column_is_left_out_however_few_objects_it_has(tmp_path, usual, rare):
    dataset = column(tmp_path, [usual] * 5 + [rare])
    assert 'left out "x", since it holds JSON objects' in dataset.warnings[0]
    assert with_node(dataset, {"x": {"a": 2}}).features == {}


@pytest.mark.parametrize("cell", ["-999", "-999.0", "-999.000", "-9.99E+02"])
def test_missing_number_is_missing_in_any_spelling(tmp_path, cell):
    dataset = column(tmp_path, [cell, "-999.5", "3.25"], missing="-999")
    assert values(dataset) == [None, -999.5, 3.25]
    for sent in ({"x": cell}, {"x": float(cell)}, [float(cell)]):
        assert with_node(dataset, sent).features == {"x": None}


def test_group_of_thousands_is_no_fraction_of_a_missing_word(tmp_path):
    assert values(column(tmp_path, ["999.000", "999,00", "1,5"], separator=";", missing="999")) == [
        999_000,
        None,
        1.5,
    ]


@pytest.mark.parametrize("kind", ["csv", "DOUBLE", "INTEGER", "DECIMAL(9, 2)"])
def test_missing_word_holds_for_each_role_in_a_file_and_live(tmp_path, kind):
    names = "amount", "referrer", "store_id"
    if kind == "csv":
        rows = (
            "1,2025-01-09,-1.0,-1.0,-1.0,1900-01-01 00:00:00.000",
            "2,2025-01-09,5,1,7,2025-01-01",
        )
        orders = csv(tmp_path / "o", "customer,at,amount,referrer,store_id,due", *rows)
    else:
        cells = ", ".join(f"v::{kind} AS {name}" for name in names)
        rows = "(VALUES (1, -1, TIMESTAMP '1900-01-01'), (2, 1, '2025-01-01')) t(customer, v, due)"
        orders = parquet(tmp_path / "o", f"SELECT customer, {AT}, {cells}, due FROM {rows}")
    links, missing = {"referrer": "customers"}, ["-1", "1900-01-01"]
    view = shop(orders, links=links, missing=missing, task={"missing": ["-1"]})
    for sent in (-1, -1.0, "-1.0"):
        view = with_order(view, **dict.fromkeys(names, sent), due="1900-01-01T00:00:00Z")
    assert [[row[name] for name in (*names, "due")] for row in orders_of(view)] == [[None] * 4] * 4
    label = {"id": 1, "at": "2025-06-01", "churn": -1}
    view = view.apply(Change(upsert_rows={"churn": [label]}))
    assert [each.label for each in view.describe("1", slice(0, 9), at=LATER).labels] == ["no"]


def test_missing_word_is_no_end_of_an_edge(tmp_path):
    edges = parquet(tmp_path / "e", "FROM (VALUES (1, 2), (2, -1)) t(source, target)")
    for each in (edges, csv(tmp_path / "e.csv", "source,target", "1,2", "2,-1.0")):
        assert Dataset.from_tables(each, missing="-1").snapshot.table("nodes").ids() == ["1", "2"]


def test_row_that_was_stored_as_it_was_sent_keeps_its_first_reading(tmp_path):
    view = shop(csv(tmp_path / "o", "customer,at,amount", "1,2025-01-09,5"), missing=["-1"])
    row = b'{"customer": 1, "at": 202507251000, "amount": -1}'
    stored = b'{"format": 1, "change": {"upsert_rows": {"orders": [%b]}}}' % row
    first = orders_of(applied(view, stored, "the change"))[0]
    assert (parse_time(first["at"]), first["amount"]) == (202507251000 * 1000, -1)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["fraud", "Fraud", "ok"], r'"Fraud", "fraud" differ only'),
        (["0", "1", "-1"], r'"-1" often means.*missing="-1"'),
        (["fraud", "-1"], r'"-1" often means'),
    ],
)
def test_doubtful_class_is_refused_until_it_is_said_to_be_one(tmp_path, labels, message):
    with pytest.raises(FewhopError, match=f'{message}.*kind="classification"'):
        column(tmp_path, labels, "label")
    assert values(column(tmp_path, labels, "label", kind="classification"), "label") == labels


def test_minus_one_is_a_class_beside_one_alone_and_no_label_where_it_is_named(tmp_path):
    assert values(column(tmp_path, ["1", "-1"], "label"), "label") == ["1", "-1"]
    assert values(column(tmp_path, [0, 1, -1.0], "label", missing="-1"), "label") == [
        "0",
        "1",
        None,
    ]


@pytest.mark.parametrize("time", ["1741305600", "1741305600000", "20250307", "7 March 2025"])
def test_batch_with_a_column_of_times_is_refused_until_that_is_named(tmp_path, time):
    view = shop(csv(tmp_path / "o", "customer,at", "1,2025-01-09"))
    path = csv(tmp_path / "ask", "id,amount,event", "1741305600,12.5,NULL", f"2,7,{time}")
    refused = pytest.raises(FewhopError, match=r'"event" holds times.*time="event".*at="now"')
    with refused, listed_ids(path, None, view) as listing:
        listing.times(None)
    with listed_ids(csv(tmp_path / "ask", "id,event", f"1,{time}"), None, view) as listing:
        assert listing.times("event").tolist() == [1741305600 * 10**6]
    with listed_ids(csv(tmp_path / "ask", "id,amount", "1741305600,7"), None, view) as listing:
        assert listing.times(None) is None


@pytest.mark.parametrize("time", ["2025-03-07 10:00:00 PST", "20250307T100000"])
def test_batch_with_times_that_cannot_be_read_is_refused_too(tmp_path, time):
    view = shop(csv(tmp_path / "o", "customer,at", "1,2025-01-09"))
    path = csv(tmp_path / "ask", "id,event", f"1,{time}")
    refused = pytest.raises(FewhopError, match='"event" holds times')
    with refused, listed_ids(path, None, view) as listing:
        listing.times(None)


def test_batch_joins_a_date_and_a_clock_as_the_labels_do(tmp_path):
    rows = "1,2026-06-01,10:30,no,train", "2,2026-06-01,11:00,yes,train"
    labels = csv(tmp_path / "l", "id,day,clock,churn,split", *rows, "3,2026-06-02,9:00,no,valid")
    orders = csv(tmp_path / "o", "customer,at", "1,2025-01-09")
    view = shop(orders, task={"file": labels, "time": ["day", "clock"]})
    with listed_ids(labels, None, view) as listing:
        assert listing.times(None)[0] == parse_time("2026-06-01 10:30")


def test_typed_json_column_is_left_out_and_a_row_may_send_it(tmp_path):
    query = f"SELECT 1 AS customer, {AT}, json_object('plan', range % 2) AS meta FROM range(9)"
    view = with_order(shop(parquet(tmp_path / "o", query)), meta={"plan": 5})
    assert ["meta" in row for row in orders_of(view)] == [False] * 10


def test_edge_feature_of_0_and_1_takes_booleans_and_no_other_does(tmp_path):
    edges = csv(tmp_path / "e", "source,target,paid,amount", "a,b,1,5", "b,a,0,2", "b,c,0,1")
    view = view_of(Dataset.from_tables(edges, edge_features=["paid", "amount"]).snapshot)
    for sent, paid in (({"paid": True}, 1), ({"Paid": "no"}, 0), ([True, 3], 1), ([0.5, 3], 0.5)):
        changed = view.apply(Change(add_edges=[("a", "b", sent)]))
        assert changed.describe("a", slice(0, 1)).edge_features[0]["paid"] == paid
    with pytest.raises(FewhopError, match='"amount" must be a number, not true'):
        view.apply(Change(add_edges=[("a", "b", {"amount": True})]))
