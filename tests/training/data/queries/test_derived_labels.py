"""Derived labels are those of a plain loop over the rows, and those of public label files."""

import math
import random
import tomllib

import numpy as np
import pandas as pd
import pytest

from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.change import Change
from fewhop.core.schema.task import Split
from fewhop.training.data.dataset.dataset import labelled_graph
from fewhop.training.data.queries import derivation, events, examples
from fewhop.training.data.sources.reading import Reading

START = pd.Timestamp("2025-01-01 00:30")
HOUR = 3_600_000_000


def moment(hours):
    return pd.NaT if hours is None else START + pd.Timedelta(hours=hours)


def frame(rows):
    """Rows whose times are hours since START."""
    made = pd.DataFrame(rows)
    for column in {"at", "since", "until", "loaded"} & {*made}:
        made[column] = pd.to_datetime([moment(row[column]) for row in rows])
    return made


def read(tables, **task):
    return labelled_graph({"tables": tables, "tasks": {"task": task}}, None, Reading())


def listed(snapshot):
    """Each example's label and split, by its id and its hour."""
    found = snapshot.examples()
    ids = snapshot.table(found.task.table).ids(found.rows)
    hours = (found.seeds.times - START.value // 1_000) / HOUR
    labels = [found.classes[code] for code in found.codes] if found.classes else found.exact
    assert (np.diff(hours) >= 0).all()
    assert len({*zip(ids, hours, strict=True)}) == len(found)
    return {
        (row_id, hour): (label, Split(split).name.lower())
        for row_id, hour, label, split in zip(ids, hours, labels, found.split, strict=True)
    }


def labels(snapshot):
    return {example: label for example, (label, _) in listed(snapshot).items()}


# Against a plain loop


def versions(draw, first, change):
    """The versions of a row, each with when it held and when it was loaded. It may be removed."""
    found, since = [], first["at"] + draw.choice([0, 0, 0, 9])
    for _ in range(draw.choice([1, 1, 2, 4])):
        late = draw.choice([0, 0, 1, 14])
        found.append(first | change() | {"since": since, "until": None, "loaded": since + late})
        since += draw.randint(2, 12)
    if draw.random() < 0.2:
        found[-1] |= {"until": since, "loaded": found[-1]["since"]}
    return found


def shop(draw):
    """Customers, their orders and the orders' lines, which change, go and come late."""
    names = [f"c{number}" for number in range(5)]
    customers = [
        {"id": name, "at": 0, "until": draw.choice([None, None, draw.randint(20, 70) + 0.5])}
        for name in names
    ]

    def change():
        return {"customer": draw.choice([*names, None]), "paid": draw.random() < 0.7}

    orders = [
        version
        for number in range(25)
        for version in versions(draw, {"id": f"o{number}", "at": draw.randint(0, 80)}, change)
    ]
    lines = []
    for order in draw.choices(orders, k=70):
        at = order["at"] + draw.choice([0, 0, 3])
        lines.append(
            {
                "order": order["id"],
                "at": at,
                "loaded": at + draw.choice([0, 0, 2, 20]),
                "until": at + draw.randint(21, 30) + 0.25 if draw.random() < 0.2 else None,
                "amount": draw.choice([None, *range(1, 9)]),
            }
        )
    lines.append({"order": "o0", "at": 90, "loaded": 90, "until": None, "amount": 1})
    return customers, orders, lines


def held(orders, order_id, time):
    """The version of an order that a server had at a time."""
    had = [each for each in orders if each["id"] == order_id and each["loaded"] <= time]
    return had[-1] if had and stands(had[-1], time) else None


def true(orders, order_id, time):
    """The version that held at a time. Before the first there is nothing better than the first."""
    own = [each for each in orders if each["id"] == order_id]
    version = [own[0], *(each for each in own if each["since"] <= time)][-1]
    return version if stands(version, time) else None


def stands(row, time):
    return row["until"] is None or time < row["until"]


def by_a_loop(customers, orders, lines, target, horizon, active, every, valid_from, test_from):
    def counts(line, customer, order):
        return order and order["customer"] == customer["id"] and order["paid"]

    expected = {}
    for time in range(test_from % every - every, 90 - horizon + 1, every):
        end = time + horizon
        split = "test" if time >= test_from else "unused"
        if end <= valid_from or (valid_from <= time and end <= test_from):
            split = "train" if time < valid_from else "valid"
        for customer in customers:
            is_active = stands(customer, time) and any(
                time - (active or math.inf) < line["at"] <= time
                and line["loaded"] <= time
                and stands(line, time)
                and counts(line, customer, held(orders, line["order"], time))
                for line in lines
            )
            amounts = [
                line["amount"]
                for line in lines
                if time < line["at"] <= end
                and stands(line, end)
                and counts(line, customer, true(orders, line["order"], end))
            ]
            if is_active and (label := target(amounts)) is not None:
                expected[customer["id"], time] = label, split
    return expected


TARGETS = {
    "count(*) = 0": lambda amounts: "0" if amounts else "1",
    "sum(amount)": lambda amounts: sum(filter(None, amounts)),
    "max(amount)": lambda amounts: max(filter(None, amounts), default=None),
    "sum(amount) FILTER (amount > 4) < 7": lambda amounts: str(
        int(sum(each for each in amounts if each and each > 4) < 7)
    ),
}


@pytest.mark.parametrize("seed", range(16))
def test_labels_are_those_of_a_plain_loop(seed, monkeypatch):
    for module in (derivation, events):
        monkeypatch.setattr(module, "BATCH", 40)
    draw = random.Random(seed)
    customers, orders, lines = shop(draw)
    horizon, every = draw.choice([3, 8, 25]), draw.choice([1, 4, 9])
    active, target = draw.choice([None, 5, 20]), [*TARGETS][seed % len(TARGETS)]
    history = {"time": "at", "until": "until", "arrived": "loaded"}
    tables = {
        "customers": {"file": frame(customers), "id": "id", "time": "at", "until": "until"},
        "orders": {"file": frame(orders), "id": "id", "updated": "since", **history},
        "lines": {"file": frame(lines), "links": {"order": "orders"}, **history},
    }
    tables["orders"]["links"] = {"customer": "customers"}
    # The line at 90 is the newest row.
    snapshot = read(
        tables,
        table="customers",
        events="lines",
        where="paid",
        target=target,
        horizon=f"{horizon}h",
        every=f"{every}h",
        valid_from=str(moment(30)),
        test_from=str(moment(58)),
        **({"active": f"{active}h"} if active else {}),
    )
    expected = by_a_loop(customers, orders, lines, TARGETS[target], horizon, active, every, 30, 58)
    assert expected
    assert listed(snapshot) == expected

    # A decision may be asked about at any time, and gets the label of an example of that time.
    asked = [(customer["id"], time) for customer in customers for time in range(0, 95, 3)]
    table = snapshot.table("customers")
    rows = np.array([table.ids().index(name) for name, _ in asked])
    times = START.value // 1_000 + HOUR * np.array([time for _, time in asked])
    found = labels(snapshot.with_labels(examples.labels_of(snapshot, rows, times)))
    hourly = by_a_loop(customers, orders, lines, TARGETS[target], horizon, active, 1, 30, 58)
    assert found == {each: hourly[each][0] for each in asked if each in hourly}


# Small cases


def payments(rows, **keys):
    """Accounts, and payments that are each a payer, a payee, an hour and an amount."""
    columns = "payer", "payee", "at", "amount"
    made = frame([dict(zip(columns, row, strict=True)) for row in rows])
    accounts = pd.DataFrame({"id": ["a", "b", "c"], "country": ["DE", "DE", "FR"]})
    links = {"payer": "accounts", "payee": "accounts"}
    return {
        "accounts": {"file": accounts, "id": "id", "categories": ["country"]},
        "payments": {"file": made, "time": "at", "links": links, **keys},
    }


PAYMENTS = [("a", "b", 0, 1.5), ("a", "c", 12, 2.0), ("b", "a", 15, 4.0), ("a", "b", 20, 8.25)]
SPEND = {"table": "accounts", "events": "payments.payer", "target": "sum(amount)", "horizon": "10h"}


def test_times_count_back_from_the_last_whole_horizon():
    assert labels(read(payments(PAYMENTS), **SPEND)) == {("a", 0): 0, ("a", 10): 10.25}
    assert [*labels(read(payments(PAYMENTS), **SPEND, every="4h"))] == [
        ("a", t) for t in (2, 6, 10)
    ]


def test_events_of_several_paths_count_together():
    found = labels(
        read(payments(PAYMENTS), **SPEND | {"events": ["payments.payer", "payments.payee"]})
    )
    assert found == {("a", 0): 0, ("b", 0): 0, ("a", 10): 14.25, ("b", 10): 12.25}


@pytest.mark.parametrize(
    ("keys", "label"),
    [
        ({"target": "sum(amount) FILTER (payee.country != payer.country)"}, 2),
        ({"target": "last(Amount) - first(amount)"}, 6.25),
        ({"target": "count(DISTINCT payee) -- of other accounts"}, 2),
        ({"target": "count(*)", "kind": "classification"}, "2"),
        ({"target": "arg_max(payee.country, amount)"}, "DE"),
        ({"target": 'max(hour("at"))'}, 20),
        ({"target": "len(list_filter(list(amount), lambda x: x > 3))"}, 1),
        ({"target": "count_if(amount > 100) + sum(amount) FILTER (false)"}, 0),
    ],
)
def test_target_may_be_any_aggregate_of_the_events_and_their_linked_rows(keys, label):
    assert labels(read(payments(PAYMENTS), **SPEND | keys))["a", 10] == label


def test_window_waits_for_events_that_come_late():
    """At hour 30 the payments of a nightly load have only come up to hour 20."""
    logins = frame([{"account": "c", "at": 30}])
    logins = {"logins": {"file": logins, "time": "at", "links": {"account": "accounts"}}}
    assert ("a", 20) in labels(read(payments(PAYMENTS) | logins, **SPEND))
    assert [*labels(read(payments(PAYMENTS, delay="10h") | logins, **SPEND))] == [("a", 10)]


def test_events_that_stop_long_before_other_tables_get_a_warning():
    logins = {"file": frame([{"at": 60}]), "time": "at"}
    graph = {"tables": payments(PAYMENTS) | {"logins": logins}, "tasks": {"spend": SPEND}}
    labelled_graph(graph, None, reading := Reading())
    assert any("payments has no row after 2025-01-01" in each for each in reading.warnings)


def after(snapshot, *changes, forget=False):
    view = view_of(snapshot)
    for change in changes:
        view = view.apply(Change(**change)).committed()
    return labels(examples.with_derived_labels(view.compacted(forget), print))


def paying(payer, hour, amount, sent=None):
    row = {"payer": payer, "payee": "c", "at": str(moment(hour)), "amount": amount}
    return {"at": str(moment(sent or hour)), "upsert_rows": {"payments": [row]}}


def test_later_rows_add_examples_and_move_none():
    snapshot = read(payments(PAYMENTS), **SPEND)
    found = after(snapshot, paying("b", 27, 3), paying("c", 33, 1))
    assert found == labels(snapshot) | {("a", 20): 0, ("b", 20): 3}


def test_late_event_counts_for_a_label_but_makes_no_example_before_it_arrived():
    snapshot = read(payments(PAYMENTS), **SPEND)
    found = after(
        snapshot, paying("c", 5, 1, sent=19), paying("a", 6, 7, sent=28), paying("a", 30, 0)
    )
    assert found == {("a", 0): 7, ("a", 10): 10.25, ("a", 20): 0, ("b", 20): 0, ("c", 20): 0}


def test_removed_account_keeps_its_labels_and_gets_no_more():
    snapshot = read(payments(PAYMENTS), **SPEND)
    closing = {"at": str(moment(26)), "remove_rows": {"accounts": ["a"]}}
    found = after(snapshot, paying("a", 24, 5), closing, paying("b", 40, 1))
    assert {hour: label for (name, hour), label in found.items() if name == "a"} == {
        0: 0,
        10: 10.25,
        20: 5,
    }


def test_no_example_has_a_window_whose_events_were_forgotten():
    rows = [("a", "b", hour, 1.0) for hour in range(101)]
    found = after(read(payments(rows, keep="35h"), **SPEND), forget=True)
    assert found == {("a", hour): 10 for hour in (70, 80, 90)}


def test_default_splits_leave_a_whole_window_between_them():
    rows = [("a", "b", hour, 1.0) for hour in range(111)]
    hours = {}
    for (_, hour), (_, split) in listed(read(payments(rows), **SPEND, every="1h")).items():
        hours.setdefault(split, []).append(hour)
    assert hours["train"][-1] + 10 == hours["valid"][0]
    assert hours["valid"][-1] + 10 == hours["test"][0] == 80
    assert len(hours["unused"]) == 18


def test_past_the_limit_training_takes_a_sample_and_says_so(monkeypatch):
    rows = [(payer, "c", hour, 1.0) for hour in range(300) for payer in "ab"]
    snapshot = read(payments(rows), **SPEND, every="1h")
    monkeypatch.setattr(examples, "MAX_TRAINED", 100)
    warnings = []
    sample = listed(examples.sampled(snapshot, warnings.append))
    assert len(sample) == 100
    assert sample.items() <= listed(snapshot).items()
    assert {split for _, split in sample.values()} >= {"train", "valid", "test"}
    assert "has 580 examples, and the limit is 100" in warnings[0]


# Against public label files


def of_public_set(folder, **task):
    """The labels of a query on a public set's tables, by id and time."""
    tables = tomllib.loads((folder / "graph.toml").read_text())["tables"]
    for table in tables.values():
        table["file"] = folder / table["file"]
        table["ignore"] = table.get("ignore", []) + table.pop("text", [])
    found = listed(read(tables, **task))
    return {(row_id, moment(round(hours, 3))): each for (row_id, hours), each in found.items()}


@pytest.mark.parametrize(
    ("column", "events", "target"),
    [("churn", "invoices", "count(*) = 0"), ("spend", "lines", "sum(quantity * unit_price)")],
)
def test_queries_give_each_label_of_online_retail(data_dir, column, events, target):
    import duckdb

    folder = data_dir / "online_retail"
    given = duckdb.read_parquet(str(folder / "labels.parquet")).df()
    found = of_public_set(
        folder,
        table="customers",
        events=events,
        where="NOT is_return",
        target=target,
        horizon="28d",
        active="180d",
        every="14d",
        valid_from="2011-08-19",
        test_from="2011-09-30",
    )
    times = set(given.as_of)
    found = {example: each for example, each in found.items() if example[1] in times}
    assert len(found) == len(given)
    ours, splits = zip(
        *(found[str(row.customer_id), row.as_of] for row in given.itertuples()), strict=True
    )
    assert np.abs(np.array(ours, float) - given[column]).max() < 0.011
    assert list(splits) == list(given.split)


def test_query_gives_each_dnf_test_label_of_a_driver_who_had_raced(data_dir):
    folder = data_dir / "f1"
    given = pd.read_csv(folder / "labels_driver-dnf.csv", parse_dates=["time"])
    results = pd.read_csv(folder / "results.csv", parse_dates=["date"])
    debuts = results.groupby("driverId").date.min()
    tests = given[(given.split == "test") & (given.driverId.map(debuts) <= given.time)]
    keys = {"events": "results", "target": "max(statusId != 1)", "horizon": "30d"}
    found = of_public_set(folder, table="drivers", test_from="2010-03-02", **keys)
    times = set(tests.time)
    assert len(tests) > 650
    assert {example: each for example, each in found.items() if example[1] in times} == {
        (str(row.driverId), row.time): (str(row.target), "test") for row in tests.itertuples()
    }
