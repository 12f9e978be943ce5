"""A mistake in a task's keys is refused by name, and an expression can reach nothing outside."""

import duckdb
import pandas as pd
import pytest

from fewhop.core import FewhopError
from fewhop.core.graph.building import build_snapshot
from fewhop.core.schema.task import Split
from fewhop.training import Dataset
from fewhop.training.data.dataset.graph_toml import read
from fewhop.training.data.queries.expressions import Sandbox
from support.described import at, read_graph

HOURS = pd.date_range("2025-01-01 00:30", periods=40, freq="h")
TASK = {"table": "users", "events": "orders", "target": "sum(amount)", "horizon": "5h"}


def dataset(**keys):
    users = pd.DataFrame({"id": ["a", "b"], "age": [30, 40]})
    orders = pd.DataFrame({"user": "a", "placed": HOURS, "amount": range(5, 45), "note": "x"})
    orders["state"] = ["new", "old"] * 20
    gifts = pd.DataFrame({"giver": "a", "taker": "b", "sent": HOURS})
    tables = {
        "users": {"file": users, "id": "id"},
        "orders": {"file": orders, "time": "placed", "links": {"user": "users"}, "ignore": "note"},
        "gifts": {"file": gifts, "time": "sent", "links": {"giver": "users", "taker": "users"}},
    }
    task = {name: value for name, value in (TASK | keys).items() if value is not None}
    return Dataset.from_graph({"tables": tables, "tasks": {"spend": task}})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": "sum(amuont)"}, 'target: orders has no column "amuont". .* be amount'),
        ({"where": 'state = "gone"'}, "where: orders has no column \"gone\".* 'single quotes'"),
        ({"where": "note = 'x'"}, 'where: the column "note" of orders is left out'),
        ({"where": "state > 1"}, 'where: Cannot compare .* "state" is VARCHAR'),
        ({"where": "state = 1"}, 'where: Could not convert .* "state" is VARCHAR'),
        ({"where": "count(*) > 1"}, "where: WHERE clause cannot contain aggregates"),
        ({"target": "amount"}, "target: it must be an aggregate"),
        ({"target": "amount + sum(amount)"}, "target: it must be an aggregate"),
        ({"target": "sum(amount"}, "target: it is no SQL expression"),
        ({"target": "summ(amount)"}, "target: .*summ does not exist"),
        ({"target": "max(placed)"}, "target: its type is TIMESTAMP"),
        ({"target": "list(amount)"}, r"target: its type is DOUBLE\[\]"),
        ({"target": "max(state)", "kind": "regression"}, "kind: the target is a text"),
        ({"target": "sum(amount) * random()"}, r"target: random\(\) does not follow"),
        ({"where": "placed < now()"}, r"where: now\(\) does not follow"),
        ({"events": "order"}, 'events: there is no table "order"'),
        ({"events": "users"}, "events: the rows of users have no time"),
        ({"events": "orders.usr"}, 'events: orders has no link "usr"'),
        ({"events": "gifts"}, 'events: .* several ways.* "gifts.giver", "gifts.taker"'),
        ({"events": ["orders", "gifts.giver"]}, 'target: gifts has no column "amount". To read'),
        ({"events": "gifts.giver", "target": "max(age)"}, "target: .* giver.age, taker.age"),
        ({"horizon": None}, "horizon: a task that derives its labels needs this key"),
        ({"horizon": "0d"}, "horizon: .*greater than 0"),
        ({"every": "0.01s"}, "every: it gives .* times"),
        ({"known_after": "1d"}, "known_after: this key is for labels that you give"),
        ({"target": None, "rank": "user"}, 'rank: "user" is no link by which orders could name'),
        ({"rank": "user"}, "target: a task that has rank takes no target"),
        ({"only_new": True}, "only_new: it is for a ranking"),
        ({"target": None, "rank": "x", "events": ["orders", "gifts.giver"]}, "events: .* one path"),
        ({"test_from": "soon"}, "test_from: must be a time"),
        ({"valid_from": "2025-02-01", "test_from": "2025-01-01"}, "valid_from: it must be before"),
    ],
)
def test_mistake_names_its_key(keys, message):
    with pytest.raises(FewhopError, match=rf"^tasks\.spend\.{message}"):
        dataset(**keys)


def test_column_of_one_of_several_tables_is_null_in_the_others():
    keys = {"events": ["orders", "gifts.giver"], "target": "count(*) - count(orders.amount)"}
    assert set(dataset(**keys).snapshot.examples().exact) == {5}


@pytest.mark.parametrize(
    "template",
    [
        "(SELECT count(*) FROM read_csv('{given}'))",
        "count(*) FROM '{given}'",
        "count(*); COPY (SELECT 1) TO '{written}'",
        "count(*) UNION ALL SELECT size FROM read_blob('{given}')",
        "count(*) + len(getenv('HOME'))",
    ],
)
def test_expression_of_a_stored_graph_can_touch_no_file(template, tmp_path, monkeypatch):
    given, written = tmp_path / "given.csv", tmp_path / "written.csv"
    given.write_text("a\n1\n")
    target = template.format(given=given, written=written)

    def tampered(schema, *contents):
        """Put the expression in after the reader's own check, as a changed snapshot would."""
        task = schema.task()
        object.__setattr__(task, "query", task.query.model_copy(update={"target": target}))
        return build_snapshot(schema, *contents)

    monkeypatch.setattr(read, "build_snapshot", tampered)
    with pytest.raises(FewhopError, match=r"^tasks\.spend\.target: "):
        dataset()
    assert not written.exists()


def test_engine_itself_has_no_access_to_files_and_cannot_be_given_any(tmp_path):
    (tmp_path / "given.csv").write_text("a\n1\n")
    with Sandbox() as sandbox:
        with pytest.raises(duckdb.PermissionException):
            sandbox._db.execute(f"FROM read_csv('{tmp_path}/given.csv')")
        with pytest.raises(duckdb.Error, match=r"locked|while database is running"):
            sandbox._db.execute("SET enable_external_access = true")


def test_labels_of_a_file_are_split_at_the_given_times(tmp_path):
    keys = {"valid_from": "2025-06-10", "test_from": "2025-06-16", "known_after": "2d"}
    examples = read_graph(tmp_path, keys).examples()
    days = (examples.seeds.times - at("2025-05-31")) // (at("1970-01-02"))
    assert {each.name: days[examples.split == each].tolist() for each in Split} == {
        "TRAIN": [1, 2, 3, 4, 5, 6, 7],
        "UNUSED": [8, 9, 14, 15],
        "VALID": [10, 11, 12, 13],
        "TEST": [16, 17, 18, 19, 20],
        "WRITTEN": [],
    }
    with pytest.raises(FewhopError, match=r"tasks\.bad: no example is for the test"):
        read_graph(tmp_path, keys | {"test_from": "2025-07-01"})
