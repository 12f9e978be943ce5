"""Keys of several columns, a date beside a time of day, and a parent's time: in files and live."""

from datetime import date, time

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.change import Change
from fewhop.core.schema.compound import escaped, split_id
from fewhop.core.schema.parsing import CellParser
from support.described import at, read_graph

ORDERS = (
    "id,user,day,clock\n1,u1,2025-01-04,22:15\n2,u2,2025-01-05,7:15\n",
    {"id": "id", "time": ["day", "clock"], "links": {"user": "users"}, "delay": "1h"},
)
LINE_KEYS = {"id": ["order", "line"], "time": "order", "links": {"order": "orders"}}
LINES = "order,line,amount\n1,1,5\n1,2,6\n2,1,7\n", LINE_KEYS
ORDER = {"id": 3, "user": "u1", "day": "2025-01-06", "clock": "10:15 PM"}


def by_id(snapshot, name, part="times"):
    table = snapshot.table(name)
    values = table.column(0) if part == "amount" else getattr(table, part)
    rows = zip(table.ids(), values.tolist(), table.present, strict=True)
    return {row_id: value for row_id, value, is_present in rows if is_present}


@given(st.lists(st.text("a|\\", min_size=1, max_size=4), min_size=2, max_size=3))
def test_no_two_keys_give_one_id(parts):
    assert split_id("|".join(map(escaped, parts))) == parts


@pytest.mark.parametrize(
    ("day", "clock", "expected"),
    [
        ("2025-01-04", "7:15", "2025-01-04 07:15"),
        ("2025-01-04", "22:15:00.250", "2025-01-04 22:15:00.25"),
        ("Jan 4, 2025", "12:15 AM", "2025-01-04 00:15"),
        ("2025-01-04 00:00:00", "01:15:00+02", "2025-01-03 23:15"),
        (date(2025, 1, 4), time(22, 15), "2025-01-04 22:15"),
    ],
)
def test_date_and_clock_are_one_time_in_a_file_and_live(tmp_path, day, clock, expected):
    row = {"sensor": "a|b", "day": day, "clock": clock}
    keys = {"id": ["sensor", "day", "clock"], "time": ["day", "clock"]}
    snapshot = read_graph(tmp_path, readings=(pd.DataFrame([row]), keys))
    assert list(by_id(snapshot, "readings").values()) == [at(expected)]
    live = view_of(snapshot).apply(Change(upsert_rows={"readings": [row]})).compacted()
    assert by_id(live, "readings") == by_id(snapshot, "readings")


def test_rows_take_the_time_and_the_arrival_of_their_parents_over_several_steps(tmp_path):
    parcels = "id,order\np,2\n", {"id": "id", "time": "order", "links": {"order": "orders"}}
    items = "id,parcel\ni,p\n", {"id": "id", "time": "parcel", "links": {"parcel": "parcels"}}
    snapshot = read_graph(tmp_path, items=items, parcels=parcels, orders=ORDERS, lines=LINES)
    first, second = at("2025-01-04 22:15"), at("2025-01-05 07:15")
    assert by_id(snapshot, "lines") == {"1|1": first, "1|2": first, "2|1": second}
    assert by_id(snapshot, "items") == {"i": second}
    assert by_id(snapshot, "items", "arrived") == {"i": at("2025-01-05 08:15")}

    rows = {"items": [{"id": "j", "parcel": "q"}], "parcels": [{"id": "q", "order": 3}]}
    live = view_of(snapshot).apply(Change(upsert_rows=rows | {"orders": [ORDER]})).compacted()
    assert by_id(live, "items")["j"] == at("2025-01-06 22:15")
    assert by_id(live, "items", "arrived")["j"] == at("2025-01-06 23:15")


def test_live_rows_are_written_and_removed_by_the_columns_of_their_key(tmp_path):
    view = view_of(read_graph(tmp_path, orders=ORDERS, lines=LINES))
    lines = [{"order": 1, "line": 2.0, "amount": 60}, {"Order": "2", "line": " 2", "amount": 8}]
    removed = [{"order": 1, "line": 1}, "2|1"]
    view = view.apply(Change(upsert_rows={"lines": lines}, remove_rows={"lines": removed}))
    assert by_id(view.compacted(), "lines", "amount") == {"1|2": 60, "2|2": 8}
    assert by_id(view.compacted(), "lines")["2|2"] == at("2025-01-05 07:15")


def test_decimal_and_timestamp_in_a_key_name_one_row_in_a_file_and_live(tmp_path):
    rows = pd.DataFrame({"meter": [7], "read": pd.to_datetime(["2025-01-02 09:00"]), "amount": 1.5})
    view = view_of(read_graph(tmp_path, meters=(rows, {"id": ["meter", "read"]})))
    row = {"meter": "7.0000000000", "read": "2025-01-02T09:00:00", "amount": 2}
    live = view.apply(Change(upsert_rows={"meters": [row]})).compacted()
    assert list(by_id(live, "meters", "amount").values()) == [2]


def test_time_whose_year_may_come_first_is_refused_until_dates_says(tmp_path):
    rows, keys = "id,at\na,19.03.01\nb,19.03.02\n", {"id": "id", "time": "at"}
    with pytest.raises(FewhopError, match=r"year is in doubt.*four digits"):
        read_graph(tmp_path, sales=(rows, keys))
    snapshot = read_graph(tmp_path, sales=(rows, keys | {"dates": "dmy"}))
    assert by_id(snapshot, "sales")["a"] == at("2001-03-19")


def test_assumed_rows_are_read_by_the_same_rules(tmp_path):
    view = view_of(read_graph(tmp_path, orders=ORDERS, lines=LINES))
    change = Change(upsert_rows={"orders": [ORDER], "lines": [{"order": 3, "line": 1}]})
    later = at("2025-02-01")
    assumed = view.assuming(view.cleaned(change), later)
    assert assumed.time_of(assumed.node("3|1", "lines", at=later), later) == at("2025-01-06 22:15")


def test_erasure_leaves_no_id_that_spells_the_erased_one(tmp_path):
    keys = {"id": ["user", "film"], "time": "at", "links": {"user": "users"}}
    ratings = "user,film,at\nu1,f,2025-01-01 09:00\nsecret,f,2025-01-01 09:00\n", keys
    view = view_of(read_graph(tmp_path, ratings=ratings))
    left = view.erase([view.schema.tables["users"].key("secret")]).compacted()
    assert left.table("ratings").ids() == ["u1|f"]
    assert not any(b"secret" in part.tobytes() for part in left.parts().values())


def test_row_that_was_parsed_stays_as_it_is(tmp_path):
    schema = read_graph(tmp_path, orders=ORDERS, lines=LINES).schema
    for name, row in (("orders", ORDER | {"clock": "0:00"}), ("lines", {"order": 1, "line": 2})):
        parsed = CellParser.of_rows(schema, name).parse(row, "row")
        assert CellParser.of_rows(schema, name).parse(parsed, "row") == parsed != row


def test_labels_have_a_date_and_a_clock_too(tmp_path):
    days = [f"2025-06-{day:02}" for day in range(1, 21)]
    labels = pd.DataFrame({"id": "u1", "day": days, "clock": "9:30", "bad": [0, 1] * 10})
    view = view_of(read_graph(tmp_path, task={"file": labels, "time": ["day", "clock"]}))
    label = {"id": "u2", "day": "2025-07-01", "clock": "9:30", "bad": 1}
    examples = view.apply(Change(upsert_rows={"bad": [label]})).compacted().examples()
    assert examples.seeds.times.tolist() == [at(f"{day} 09:30") for day in [*days, "2025-07-01"]]


def test_date_that_links_to_a_calendar_without_times_is_the_time_itself(tmp_path):
    calendar = "id,holiday\n20250104,1\n", {"id": "id"}
    sales = "id,day\ns,20250104\n", {"id": "id", "time": "day", "links": {"day": "calendar"}}
    snapshot = read_graph(tmp_path, calendar=calendar, sales=sales)
    assert by_id(snapshot, "sales") == {"s": at("2025-01-04")}


@pytest.mark.parametrize(
    ("table", "row", "message"),
    [
        ("lines", {"order": 1, "amount": 1}, 'column "line" is missing. A row is known by'),
        ("lines", {"order": 9, "line": 1}, 'takes its time from orders, which has no row "9"'),
        ("orders", {"id": 1, "clock": "9:30"}, "Send both"),
        ("orders", {"id": 1, "day": "2025-01-04"}, "Send both"),
        ("orders", ORDER | {"clock": "25:00"}, 'column "clock" must be a time of day'),
        ("orders", ORDER | {"day": "2025-01-04 09:30"}, 'column "day" must be a date alone'),
    ],
)
def test_live_row_that_lacks_a_part_is_refused(tmp_path, table, row, message):
    view = view_of(read_graph(tmp_path, orders=ORDERS, lines=LINES))
    with pytest.raises(FewhopError, match=message):
        view.apply(Change(upsert_rows={table: [row]}))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"lines": (LINES[0] + "2,1.0,8\n", LINE_KEYS)}, r'row 5: the id "2\|1" has other values'),
        ({"lines": (LINES[0] + "2,,8\n", LINE_KEYS)}, 'row 5: column "line" has no id'),
        ({"lines": (LINES[0] + "9,1,8\n", LINE_KEYS)}, 'row 5: .* but that has no row "9"'),
        ({"notes": ("line\n1\n", {"links": {"line": "lines"}})}, "nothing can link to it"),
        ({"orders": (ORDERS[0] + "3,u1,2025-01-06,\n", ORDERS[1])}, "row 4: .* no time of day"),
        ({"orders": (ORDERS[0], {"id": "id"})}, "give that table a time"),
        (
            {"orders": (ORDERS[0], {"id": "id", "time": "user", "links": {"user": "orders"}})},
            "in a circle, from orders to orders",
        ),
    ],
)
def test_file_that_cannot_be_read_so_is_refused(tmp_path, tables, message):
    with pytest.raises(FewhopError, match=message):
        read_graph(tmp_path, **{"orders": ORDERS, "lines": LINES} | tables)
