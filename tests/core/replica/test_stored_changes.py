"""A stored change means for good what it meant when it was written."""

import hashlib
import json
import shutil
import time
from datetime import datetime

import networkx as nx
import pytest

from fewhop.core import FewhopError
from fewhop.core.decisions.erasure import Erased
from fewhop.core.decisions.journal import Step
from fewhop.core.inference.cleaning import LoggedRequest
from fewhop.core.inference.messages import parsed
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.replica.replay import applied
from fewhop.core.stores.base import Entry, Receipt
from support import linked as tables
from support.graphs import changed, plain
from support.replicas import replica_of, write

VIEW = changed(
    plain(nx.path_graph(2), columns=1).view(),
    upsert_nodes=[{"id": "n0", "features": {"city": "Bonn", "day": "2024-05-01", "ok": True}}],
)
PAGE = slice(0, 9)


def stored(number, **parts):
    return json.dumps({"format": number, "change": parts}).encode()


def last_stored(replica):
    (entry,) = replica.store.changes(replica.view.version - 1)
    return json.loads(entry.body)


def test_node_of_format_1_is_read_by_the_rule_of_its_day():
    sent = {"X0": 3, "city": "n/a", "day": "2 May 2024", "ok": "No", " note": " 12.5"}
    body = stored(1, upsert_nodes=[{"id": "n1", "features": sent, "label": "NULL"}])
    node = applied(VIEW, body, "a change").describe("n1", PAGE)
    before = VIEW.describe("n1", PAGE).features
    assert node.features == before | sent | {"day": "2024-05-02", "ok": False}
    assert node.label == "NULL"


@pytest.mark.parametrize(("number", "way"), [(1, None), (3, "n/a")])
def test_only_a_row_of_format_1_is_parsed_again(number, way):
    login = {"account": "a", "at": "2024-01-01", "way": "n/a"}
    view = applied(tables.empty(), stored(number, upsert_rows={"logins": [login]}), "a change")
    logins = view.describe("a", PAGE).timeline[0]
    assert [row["way"] for row in logins.rows] == [way]


@pytest.mark.parametrize("number", [1, 4])
def test_erasure_from_a_decision_log_leaves_a_change_in_its_format(number):
    view = tables.empty()
    erased = Erased(frozenset({view.schema.tables["accounts"].key("gone")}), view.schema)
    rows = [{"account": name, "at": "2024-01-01", "way": "n/a"} for name in ("a", "gone")]
    step = erased.step(Step("", "", stored(number, upsert_rows={"logins": rows})))
    assert json.loads(step.body) == json.loads(stored(number, upsert_rows={"logins": rows[:1]}))


def test_later_format_is_refused():
    with pytest.raises(FewhopError, match="has format 5") as refusal:
        applied(VIEW, stored(5), "a change")
    assert refusal.value.code == "newer_format"


def test_node_is_stored_parsed(trained, tmp_path):
    replica = replica_of(shutil.copytree(trained, tmp_path / "model"))
    sent = {" Orders": "1,200", "DEVICE": " ios ", "email_verified": "Yes", "age_days": "n/a"}
    write(replica, upsert_nodes=[{"id": " n ", "features": sent, "label": ""}])
    features = {"orders": 1200, "device": "ios", "email_verified": True, "age_days": None}
    change = {"upsert_nodes": [{"id": "n", "features": features, "label": None}]}
    assert last_stored(replica) == {"format": 4, "change": change}


def test_row_is_stored_parsed(linked, tmp_path):
    replica = replica_of(shutil.copytree(linked, tmp_path / "model"))
    sent = {"Payer": 7.0, "payee": " ", "AT": 1756720800, "amount": "$(3)"}
    write(replica, upsert_rows={"payments": [sent]})
    row = {"payer": "7", "payee": None, "at": "2025-09-01T10:00:00Z", "amount": -3}
    found = last_stored(replica)
    assert time.time() - datetime.fromisoformat(found["change"].pop("received")).timestamp() < 60
    assert found == {"format": 4, "change": {"upsert_rows": {"payments": [row]}}}


@pytest.mark.parametrize("number", [1, 3])
def test_change_of_an_earlier_format_still_rewrites_the_past(number):
    view = tables.holding([("accounts", {"id": "a", "at": "2020-01-01", "limit": 1})])
    view = applied(view, stored(number, upsert_rows={"accounts": [{"id": "a", "limit": 2}]}), "")
    assert view.describe("a", PAGE, at=tables.day(1)).features["limit"] == 2


def test_logged_node_is_not_parsed_again(trained, tmp_path):
    view = replica_of(shutil.copytree(trained, tmp_path / "model")).view
    scorer = Scorer(ModelFolder(trained).current(), ["default"])

    def scores(features):
        assume = {"upsert_nodes": [{"id": "n", "features": features}]}
        request = parsed(LoggedRequest, {"nodes": ["n", {"features": features}], "assume": assume})
        return [each.scores for each in scorer.predict(view, request).predictions]

    assert scores({"Orders": 90}) == scores({}) != scores({"orders": 90})


@pytest.mark.parametrize("padding", [[], ["add_edges", "remove_edges", "remove_nodes"]])
def test_retry_matches_a_receipt_of_the_last_release(trained, tmp_path, padding):
    replica = replica_of(shutil.copytree(trained, tmp_path / "model"))
    upserts = [{"id": "n", "features": {"Orders": 3}, "label": "fraud"}]
    sent, now = {"upsert_nodes": upserts} | {name: [] for name in padding}, replica.now
    name = hashlib.sha256(f"{now.epoch}key".encode()).hexdigest()
    digest = hashlib.sha256(json.dumps(sent, sort_keys=True).encode()).hexdigest()[:32]
    body = stored(1, **sent)
    entry = Entry(now.position.after(body), body)
    assert replica.store.append(now.position, entry, (name, Receipt(1, digest)))

    assert write(replica, "key", **sent) == write(replica, "key", upsert_nodes=upserts) == 1
    with pytest.raises(FewhopError, match="used for another change"):
        write(replica, "key", upsert_nodes=[{"id": "n"}])
