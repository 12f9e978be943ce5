"""`fewhop init` gives a table a time only where no example could see its future by that."""

import numpy as np
import pytest

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.times import parse_time
from fewhop.training import Dataset
from support.drafts import customers, day, drafted, labels, orders, rows, shape


def joined(n):
    """The day on which the customer of order n joined."""
    return day(n % 40)


@pytest.mark.parametrize(
    ("name", "parent"),
    [("customer_since", customers()), ("created_at", customers(joined_on=None)), ("since", None)],
)
def test_date_that_is_copied_from_a_linked_row_is_not_the_time(tmp_path, name, parent):
    others = {"customers": parent} if parent else {}
    graph, _ = drafted(tmp_path, orders=orders(**{name: joined}), **others)
    assert graph["tables"]["orders"]["time"] == "ordered_at"
    graph, draft = drafted(tmp_path, orders=orders(ordered_at=None, **{name: joined}))
    assert graph["tables"]["orders"]["time"] == "?"
    assert name in draft.questions["tables.orders.time"]


def test_rare_event_does_not_get_the_time_of_the_row_that_it_is_about(tmp_path):
    sales = orders(order_id=lambda n: n)
    chargebacks = [{key: row[key] for key in ("order_id", "ordered_at")} for row in sales[::9]]
    graph, _ = drafted(tmp_path, customers=customers(), orders=sales, chargebacks=chargebacks)
    assert graph["tables"]["chargebacks"]["time"] == "?"


@pytest.mark.parametrize("blanks", [0, 1, 30])
def test_two_times_that_fit_are_left_open_and_neither_is_a_feature(tmp_path, blanks):
    sales = orders(
        ordered_at=lambda n: day(n + 3) * (n >= blanks), card_created=lambda n: day(n // 2 - 99)
    )
    table = drafted(tmp_path, customers=customers(), orders=sales)[0]["tables"]["orders"]
    assert (table["time"], table["ignore"]) == ("?", ["ordered_at", "card_created"])


@pytest.mark.parametrize("older", ["card_issued", "card_created", "member_since", None])
@pytest.mark.parametrize(
    "placed",
    [
        lambda n: day(n + 3, 10) * (n % 3 == 0),
        lambda n: f"{day(n + 3, 10)} PST",
        lambda n: f"Sun Jun 15 10:{n % 60:02d}:00 PDT 2025",
        lambda n: 1_740_000_000 + 9_999 * n,
        lambda n: 1_740_000_000_000 + 9_999_999 * n,
    ],
)
def test_time_that_is_hard_to_see_does_not_lose_to_an_older_date(tmp_path, placed, older):
    dates = {older: lambda n: day(n - 300)} if older else {}
    sales = orders(ordered_at=None, placed=placed, **dates)
    graph, draft = drafted(tmp_path, customers=customers(), orders=sales)
    assert graph["tables"]["orders"]["time"] == "?"
    assert all(f'"{name}"' in draft.questions["tables.orders.time"] for name in ("placed", *dates))


def test_rare_later_time_and_long_numbers_do_not_cost_a_table_its_time(tmp_path):
    sales = orders(
        refunded_at=lambda n: day(n + 9) * (n % 9 == 0),
        phone=lambda n: 4_155_550_000 + n % 40,
        ticket_id=lambda n: 1_700_000_000 + n,
        host=lambda n: f"10.0.{n % 4}.1",
    )
    table = drafted(tmp_path, customers=customers(), orders=sales)[0]["tables"]["orders"]
    assert table["time"] == "ordered_at"


@pytest.mark.parametrize(("count", "blank"), [(120, ""), (120, "NULL"), (4, ""), (120, "soon")])
def test_one_bad_cell_does_not_cost_a_table_its_time(tmp_path, count, blank):
    sales = orders(ordered_at=lambda n: blank if n == 2 else day(n + 3, 1))[:count]
    reported = labels(reported_at=lambda n: day(2 * n + 22))
    graph, _ = drafted(tmp_path, customers=customers(), orders=sales, labels=reported)
    assert graph["tables"]["orders"]["time"] == "ordered_at"
    with pytest.raises(FewhopError, match=r'orders\.csv, row 4: column "ordered_at"'):
        Dataset.from_graph(tmp_path / "graph.toml")


@pytest.mark.parametrize(
    ("date", "clock", "spelling", "expected"),
    [
        ("Date", "Time", "{:02d}:15:00", ["Date", "Time"]),
        ("order_date", "order_time", "{}:15", ["order_date", "order_time"]),
        ("day", "TimeOfDay", "{:02d}:15:00.250", ["day", "TimeOfDay"]),
        ("Datum", "Uhrzeit", "{:02d}:15", "?"),
        ("date", "duration", "00:{:02d}:15", "?"),
        ("date", "time", "{}15", "?"),
        ("date", "time", "{:02d}.15.00", "?"),
        ("date", "hour", "{}", "?"),
    ],
)
def test_date_is_not_the_time_without_its_time_of_day(tmp_path, date, clock, spelling, expected):
    columns = {date: lambda n: day(n + 3), clock: lambda n: spelling.format(n % 24)}
    graph, draft = drafted(tmp_path, orders=orders(ordered_at=None, **columns))
    assert graph["tables"]["orders"]["time"] == expected
    if expected == "?":
        assert f'["{date}", "{clock}"]' in draft.questions["tables.orders.time"]


@pytest.mark.parametrize(
    ("name", "stamp"),
    [("updated_at", day), ("LastUpdate", lambda n: 1_700_000_000 + 999 * n), ("loaded_at", day)],
)
def test_time_of_the_last_write_is_neither_a_time_nor_a_feature(tmp_path, name, stamp):
    graph, _ = drafted(
        tmp_path,
        customers=customers(joined_on=None, **{name: stamp}),
        orders=orders(**{name: stamp}),
        visits=orders(ordered_at=None, **{name: stamp}),
    )
    found = {name: (each.get("time"), each["ignore"]) for name, each in graph["tables"].items()}
    assert found == {
        "customers": (None, [name]),
        "orders": ("ordered_at", [name]),
        "visits": ("?", [name]),
    }


@pytest.mark.parametrize(
    ("name", "stamp", "labelled"),
    [
        ("last_update", lambda n: day(300 + n, 4), True),
        ("stand", lambda n: day(300, 4), True),
        ("stand", lambda n: day(300 + n, 4), True),
        ("stand", lambda n: day(300 + n, 4), False),
    ],
)
def test_table_is_not_dated_after_all_that_reads_it(tmp_path, name, stamp, labelled):
    tables = {"customers": customers(), "orders": orders(product_id=lambda n: n % 25 + 1)}
    tables["products"] = rows(25, product_id=lambda n: n + 1, **{name: stamp})
    graph, _ = drafted(tmp_path, **tables, **({"labels": labels()} if labelled else {}))
    products = graph["tables"]["products"]
    assert (products["time"], products["ignore"]) == ("?", [name])


def test_events_that_are_all_later_than_the_examples_are_asked_about(tmp_path):
    sales = orders(ordered_at=lambda n: day(n + 300))
    _, draft = drafted(tmp_path, customers=customers(), orders=sales, labels=labels())
    assert "later than every example" in draft.questions["tables.orders.time"]


def test_only_the_lines_of_a_sale_take_their_parents_time(tmp_path):
    of_order = rows(240, order_id=lambda n: n // 2, quantity=lambda n: n % 3)
    graph, draft = drafted(
        tmp_path,
        customers=customers(),
        orders=orders(order_id=lambda n: n),
        order_items=of_order,
        refunds=of_order,
        customer_details=rows(80, customer_id=lambda n: n // 2 + 1, note=lambda n: n % 3),
    )
    names = "order_items", "refunds", "customer_details"
    assert [graph["tables"][name]["time"] for name in names] == ["order_id", "?", "?"]
    assert '"order_id" if' in draft.questions["tables.refunds.time"]


def test_time_long_before_the_rows_were_inserted_is_asked_about(tmp_path):
    sales = orders(ordered_at=None, card_issued=lambda n: day(n - 99), inserted_at=day)
    _, draft = drafted(tmp_path, orders=sales)
    assert 'before "inserted_at"' in draft.questions["tables.orders.time"]


def read_back(folder, **tables):
    drafted(folder, labels=labels(reported_at=lambda n: day(2 * n + 22)), **tables)
    return Dataset.from_graph(folder / "graph.toml").snapshot


def test_drafted_date_and_clock_are_read_as_one_time(tmp_path):
    sales = orders(ordered_at=None, Date=lambda n: day(n + 3), Time=lambda n: "22:15:00")
    first = read_back(tmp_path, customers=customers(), orders=sales).table("orders").times.min()
    assert first == np.datetime64("2025-01-04T22:15", "us").astype(int)


def test_drafted_lines_are_read_at_the_time_of_their_order(tmp_path):
    items = rows(240, order_id=lambda n: n // 2, quantity=lambda n: n % 3)
    sales = orders(order_id=lambda n: n)
    graph = read_back(tmp_path, customers=customers(), orders=sales, order_items=items)
    assert sorted(graph.table("order_items").times) == sorted([*graph.table("orders").times] * 2)


def test_dbt_snapshot_has_versions(tmp_path):
    versions = rows(
        80,
        dbt_scd_id=lambda n: f"h{n}",
        customer_id=lambda n: n % 40 + 1,
        joined_on=joined,
        plan=lambda n: "ab"[n // 40],
        dbt_updated_at=day,
        dbt_valid_from=day,
        dbt_valid_to=lambda n: day(n + 40) * (n < 40),
    )
    graph, draft = drafted(tmp_path, customers_snapshot=versions, orders=orders())
    assert graph["tables"]["customers_snapshot"] == {
        "file": "customers_snapshot.csv",
        "id": "customer_id",
        "time": "joined_on",
        "updated": "dbt_valid_from",
        "until": "dbt_valid_to",
        "ignore": ["dbt_scd_id", "dbt_updated_at"],
    }
    assert (shape(graph)["orders"][2], draft.questions) == (
        {"customer_id": "customers_snapshot"},
        {},
    )
    view = view_of(read_back(tmp_path, customers_snapshot=versions, orders=orders()))
    found = [view.describe("1", slice(0, 0), at=parse_time(day(n))) for n in (39, 41)]
    assert [each.features["plan"] for each in found] == ["a", "b"]
