"""Files whose rows change, come late, or are from the future."""

import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import ALWAYS, NEVER
from fewhop.training import Dataset
from support.described import at, graph_of, read_graph

PLANS = """id,plan,valid_from,valid_to
a,free,2025-01-01 09:00,2025-02-10 09:00
a,gold,2025-02-10 09:00,
b,free,2025-01-05 09:00,2025-03-01 09:00
b,gold,2025-04-01 09:00,9999-12-31
c,free,2025-01-05 09:00,2025-03-01 09:00
"""
VERSIONED = {"id": "id", "updated": "valid_from", "until": "valid_to"}


def plan(view, row_id, time):
    if view.time_of(view.schema.tables["plans"].key(row_id), at(time)) == NEVER:
        return "removed"
    return view.describe(row_id, slice(0, 0), at=at(time), table="plans").features.get("plan")


def test_each_version_holds_from_updated_until_the_next_or_its_removal(tmp_path):
    view = view_of(read_graph(tmp_path, plans=(PLANS, VERSIONED)))
    days = "2025-01-03", "2025-02-10 08:59", "2025-02-10 09:00", "2025-03-15", "2026-01-01"
    assert {each: [plan(view, each, day) for day in days] for each in "abc"} == {
        "a": ["free", "free", "gold", "gold", "gold"],
        "b": [None, "free", "free", "removed", "gold"],
        "c": [None, "free", "free", "removed", "removed"],
    }


@pytest.mark.parametrize("last", ["2025-01-31", "2025-01-31 23:59:59"])
def test_version_that_ends_on_its_last_day_or_second_leaves_no_gap(tmp_path, last):
    rows = f"id,plan,valid_from,valid_to\na,free,2025-01-01,{last}\na,gold,2025-02-01,infinity\n"
    view = view_of(read_graph(tmp_path, plans=(rows, VERSIONED)))
    assert plan(view, "a", "2025-01-31 23:59:59.5") == "free"
    assert plan(view, "a", "2025-02-01") == "gold"


def test_versions_in_a_file_are_those_that_changes_would_leave(tmp_path):
    header, *lines = [line.rpartition(",")[0] for line in PLANS.splitlines()]
    keys = {"id": "id", "updated": "valid_from", "delay": "2h", "categories": "plan"}
    whole = read_graph(tmp_path, plans=("\n".join([header, *lines]), keys))
    view = view_of(read_graph(tmp_path, plans=("\n".join([header, *lines[:2]]), keys)))
    rows = [dict(zip(header.split(","), line.split(","), strict=True)) for line in lines[:1:-1]]
    live = view.apply(Change(upsert_rows={"plans": rows})).compacted()

    def spans(snapshot):
        history = snapshot.history("plans")
        parts = history.keys, history.since, history.until, history.arrived, history.column(0)
        return [each[history.since != ALWAYS].tolist() for each in parts]

    assert spans(live) == spans(whole)


def test_two_versions_from_one_time_are_refused_unless_one_arrived_later(tmp_path):
    rows = "id,plan,since,loaded\na,free,2025-01-01 09:00,2025-01-02 03:00\n"
    rows += "a,gold,2025-01-01 09:00,2025-01-09 03:00\n"
    keys = {"id": "id", "updated": "since"}
    with pytest.raises(FewhopError, match=r'row 3: the id "a" has other values in row 2.*arrived'):
        read_graph(tmp_path, plans=(rows, keys))
    snapshot = read_graph(tmp_path, plans=(rows, keys | {"arrived": "loaded"}))
    assert plan(view_of(snapshot), "a", "2025-01-05") == "gold"
    arrivals = [at("2025-01-02 03:00"), at("2025-01-09 03:00")]
    assert snapshot.history("plans").arrived[1:].tolist() == arrivals


def test_row_of_a_log_ends_at_its_until(tmp_path):
    rows = "user,at,left\nu1,2025-01-01 09:00,2025-02-01 09:00\nu1,2025-01-02 09:00,\n"
    keys = {"time": "at", "until": "left", "links": {"user": "users"}}
    history = read_graph(tmp_path, members=(rows, keys)).history("members")
    assert history.until[history.times.argsort()].tolist() == [at("2025-02-01 09:00"), NEVER]


@pytest.mark.parametrize(
    ("cells", "keys", "expected"),
    [
        (["2025-01-01 09:00", "2025-01-02 00:00"], {}, [None, None]),
        (["2025-01-01 09:00", "2025-01-02"], {}, [None, "2025-01-03"]),
        (["2025-01-01 00:00:00", "2025-01-02 00:00:00"], {}, ["2025-01-02", "2025-01-03"]),
        ([20250101, 20250102], {}, ["2025-01-02", "2025-01-03"]),
        ([date(2025, 1, 1), date(2025, 1, 2)], {}, ["2025-01-02", "2025-01-03"]),
        (pd.to_datetime(["2025-01-01", "2025-01-02"]), {}, ["2025-01-02", "2025-01-03"]),
        (pd.to_datetime(["2025-01-01 00:00", "2025-01-02 09:00"]), {}, [None, None]),
        (
            ["2025-01-01 09:00", "2025-01-02"],
            {"delay": "2h"},
            ["2025-01-01 11:00", "2025-01-03 02:00"],
        ),
        (["2025-01-01", "2025-01-02"], {"arrived": "loaded"}, ["2025-01-01 15:00", "2025-01-03"]),
    ],
)
def test_row_arrives_as_its_column_its_delay_or_its_date_says(tmp_path, cells, keys, expected):
    rows = pd.DataFrame({"user": "u1", "at": cells, "loaded": ["2025-01-01 15:00", None]})
    keys = keys | {"time": "at", "links": {"user": "users"}, "ignore": "loaded"}
    table = read_graph(tmp_path, logins=(rows, keys)).table("logins")
    arrived = table.arrived[table.times.argsort()].tolist()
    assert arrived == [at(each) if each else ALWAYS for each in expected]


@pytest.mark.parametrize(
    ("keys", "hours"),
    [
        ({"known": "known", "known_after": None}, 48),
        ({"known_after": "1h", "delay": "2h"}, 12),
        ({"known_after": "1h", "arrived": "loaded"}, 30),
    ],
)
def test_label_arrives_by_the_same_rules(tmp_path, keys, hours):
    days = pd.date_range("2025-01-01", periods=20, freq="7D")
    labels = pd.DataFrame({"id": "u1", "at": days + timedelta(hours=9), "bad": [0, 1] * 10})
    labels = labels.assign(known=days + timedelta(days=1), loaded=days + timedelta(hours=30))
    examples = read_graph(tmp_path, task=keys | {"file": labels}).examples()
    assert examples.arrived.tolist() == [at(str(day + timedelta(hours=hours))) for day in days]


def test_versions_of_a_labelled_row_make_one_example_with_the_last_label(tmp_path):
    lines = ["id,at,updated,bad"]
    for day in range(1, 21):
        time = f"2025-01-{day:02} 09:00"
        lines += f"p{day},{time},{time},0", f"p{day},{time},2025-01-{day:02} 12:00,{day % 2}"
        lines.append(f"p{day},{time},2025-03-01 09:00,{day % 2}")
    task = {"table": "payments", "file": None, "time": None, "known_after": "1h"}
    keys = {"id": "id", "time": "at", "updated": "updated"}
    examples = read_graph(tmp_path, payments=("\n".join(lines), keys), task=task).examples()
    assert [examples.classes[code] for code in examples.codes] == ["1", "0"] * 10
    assert examples.arrived[:2].tolist() == [at("2025-01-01 12:00"), ALWAYS]


def test_row_from_the_future_is_refused_and_one_from_a_fast_clock_is_read(tmp_path):
    def read(minutes):
        time = datetime.now(UTC) + timedelta(minutes=minutes)
        rows = f"user,at\nu1,2025-01-01 09:00\nu1,{time}\n"
        return read_graph(tmp_path, trips=(rows, {"time": "at", "links": {"user": "users"}}))

    assert len(read(2).table("trips")) == 2
    with pytest.raises(FewhopError, match=r'row 3: column "at" is .* to come.*time zone.*planned'):
        read(120)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"updated": "valid_from"}, "plans.updated: the table has no id"),
        (VERSIONED | {"arrived": "valid_to", "delay": "1h"}, "both arrived and delay"),
        ({"delay": "1h"}, "plans.delay: the table has no time"),
        ({"id": "id"}, "If they are versions of one row.*updated"),
        (VERSIONED | {"updated": "valid_to", "until": "valid_from"}, "still to come"),
        ({"time": "valid_from", "until": "born"}, 'no column "born"'),
    ],
)
def test_keys_that_cannot_hold_are_refused(tmp_path, keys, message):
    with pytest.raises(FewhopError, match=message):
        read_graph(tmp_path, plans=(PLANS, keys))


def test_graph_without_times_has_no_versions(tmp_path):
    graph = graph_of(tmp_path, plans=(PLANS, VERSIONED), task={"time": None, "known_after": None})
    with pytest.raises(FewhopError, match=r"plans\.updated: the labels have no time"):
        Dataset.from_graph(graph)


def test_versions_and_dates_are_read_from_a_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.executescript("""
            CREATE TABLE plans (id TEXT, plan TEXT, valid_from DATE, valid_to DATE);
            INSERT INTO plans VALUES
                ('a', 'free', '2025-01-01', '2025-02-01'),
                ('a', 'gold', '2025-02-01', '9999-12-31');
        """)
    graph = graph_of(tmp_path) | {"database": tmp_path / "shop.db"}
    graph["tables"]["plans"] = {"from": "plans", **VERSIONED}
    history = Dataset.from_graph(graph).snapshot.history("plans")
    assert history.until[1:].tolist() == [at("2025-02-01"), NEVER]
    assert history.arrived[1:].tolist() == [at("2025-01-02"), at("2025-02-02")]
