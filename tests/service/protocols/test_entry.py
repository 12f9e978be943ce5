"""What a server refuses, drops or respells before it stores, scores or logs anything."""

import json
import shutil
from dataclasses import replace

import pytest

from fewhop.client import Client
from fewhop.core.decisions import erasure
from fewhop.core.decisions.folder import LogFolder
from fewhop.core.decisions.recall import recall
from fewhop.core.errors import FewhopError
from fewhop.core.graph.snapshot_file import read_header, read_snapshot, write_snapshot
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.stores.base import Entry
from support.apps import App
from support.private import erase, traces
from support.replicas import compact, replica_of

NODE, AT, TAX = "acct-0007", "2025-12-31T12:00:00Z", "DE-4711-zqxj"
LOGIN = {"account_id": "a1500", "device_id": "d1", "at": AT}
LABEL = {"account_id": "a1500", "decided_at": AT, "reported_at": AT}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "decisions"


@pytest.fixture
def tables_folder(linked, tmp_path):
    return shutil.copytree(linked, tmp_path / "tables")


def ignore(folder, column):
    """Make the folder's graph one whose files had this column, which training left out."""
    snapshot = read_snapshot(path := ModelFolder.at(folder).snapshot_path)
    if not snapshot.schema.plain:
        tables = snapshot.storage
        shape = [each.model_copy(update={"ignored": (column,)}) for each in tables.schema.tables]
        schema = type(tables.schema)(tables=shape, task=tables.schema.task)
        snapshot = replace(snapshot, storage=replace(tables, schema=schema))
    else:
        snapshot = replace(
            snapshot,
            feature_schema=snapshot.feature_schema.model_copy(update={"ignored": (column,)}),
        )
    write_snapshot(snapshot, read_header(path).graph_id, path)


def refusal(app, path, body):
    response = app.http.post(path, json=body)
    assert response.status_code == 422, response.text
    return response.json()["error"]["message"]


def ask(app, name, *nodes, **options):
    return app.post("/v1/predict", {"nodes": nodes, **options}, **{"X-Request-Id": name})


def scores(reply):
    return [each["scores"] for each in reply["predictions"]]


def store_unchecked(folder, change):
    """Append a change that no check has seen, as an earlier fewhop may have stored it."""
    replica = replica_of(folder)
    body, head = json.dumps({"format": 1, "change": change}).encode(), replica.now.position
    assert replica.store.append(head, Entry(head.after(body), body), None)
    replica.store.close()


def log_unchecked(log, request):
    """Put `request` in the log's only decision, as an earlier fewhop may have recorded it."""
    (file,) = log.glob("*.jsonl")
    first, *others = map(json.loads, file.read_text().splitlines())
    first["request"] = request if isinstance(request, str) else json.dumps(request)
    lines = (json.dumps(line, separators=(",", ":")) + "\n" for line in (first, *others))
    file.write_text("".join(lines))


def test_retry_with_no_key_gets_409_and_its_version_and_the_client_never_does(
    tables_folder, start_server
):
    server, change = start_server(tables_folder).ready(), {"upsert_rows": {"logins": [LOGIN]}}
    assert server.change(**change) == 1
    response = server.http.post("/v1/graph/changes", json=change)
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["graph_version"]) == (
        409,
        "repeated_change",
        1,
    )
    with Client(server.url) as client:
        assert [client.change(**change) for _ in range(2)] == [2, 3]
        rows = {"accounts": [{"account_id": "a1500", "tier": 2}]}
        with pytest.raises(FewhopError, match='column "tier" does not exist'):
            client.change(upsert_rows=rows)
        client.change(upsert_rows=rows, extend=True)
        assert client.row("a1500").features["tier"] == 2


@pytest.mark.parametrize(
    ("upsert", "named"),
    [
        ({"features": {"ordres": 3}}, 'features: column "ordres"'),
        ({"features": {"Order": None}}, 'features: column "Order"'),
        ({"label": "frad"}, 'label: class "frad"'),
    ],
)
def test_misspelt_name_in_a_plain_graph_is_refused_unless_the_change_extends(folder, upsert, named):
    change = {"upsert_nodes": [{"id": NODE, **upsert}]}
    with App(folder) as app:
        message = refusal(app, "/v1/graph/changes", change)
        assert message.startswith(f"upsert_nodes[0].{named} does not exist. Choose from: ")
        assert '"extend": true' in message
        assumed = refusal(app, "/v1/predict", {"nodes": [NODE], "assume": change})
        assert assumed == f"assume.{message}"
        app.predict(NODE, assume=change | {"extend": True})
        assert app.change(**change, extend=True) == 1


def test_misspelt_column_of_an_inline_node_is_refused_and_a_new_category_is_not(folder):
    node = {"features": {"ordres": 3}, "neighbors": [NODE]}
    with App(folder) as app:
        message = refusal(app, "/v1/predict", {"nodes": [node]})
        assert message.startswith('nodes[0].features: column "ordres" does not exist')
        assert '"ordres"' in app.predict(node | {"extend": True})["warnings"][0]
        app.change(upsert_nodes=[{"id": NODE, "features": {"device": "fridge"}}])
        app.change(upsert_nodes=[{"id": NODE, "features": {"ordres": 1}}], extend=True)
        assert '"ordres"' in app.predict(node)["warnings"][0]


def test_linked_tables_take_a_new_column_or_class_only_from_a_change_that_extends(tables_folder):
    label = {"upsert_rows": {"fraud": [LABEL | {"fraud": "frad"}]}}
    logins = [LOGIN | {"Risk": 0.5, "vpn": "NULL"}, LOGIN | {"risk": "2", "vpn": "tor"}]
    column = {"upsert_rows": {"logins": logins}}
    with App(tables_folder) as app:
        assert 'fraud[0]: class "frad" does not exist' in refusal(app, "/v1/graph/changes", label)
        assert '"extend": true' in refusal(app, "/v1/graph/changes", column)
        assert "class" in refusal(app, "/v1/predict", {"nodes": ["a1500"], "assume": label})
        beside = {"upsert_rows": {"fraud": [LABEL | {"fraud": 1, "why": 2}]}, "extend": True}
        assert "Labels take no other column" in refusal(app, "/v1/graph/changes", beside)
        usual = ask(app, "r", "a1500", at=AT, assume={"upsert_rows": {"logins": [LOGIN] * 2}})
        assumed = ask(app, "r", "a1500", at=AT, assume=column | {"extend": True})
        assert 'no column "Risk" in logins' in assumed["warnings"][0]
        app.change(**column, extend=True)
        for reply in (assumed, ask(app, "r", "a1500", at=AT)):
            assert scores(reply) == [pytest.approx(each) for each in scores(usual)]
        app.change(**label, extend=True)
    for _ in ("from its changes", "from a snapshot"):
        with App(tables_folder) as app:
            rows = app.get("/v1/graph/nodes/a1500", at=AT)["timeline"][0]["rows"][:2]
            assert {(row["Risk"], row["vpn"]) for row in rows} == {(0.5, None), (2, "tor")}
            assert app.get("/v1/graph/nodes/a1500", at="2030-01-01")["label"] == "frad"
        compact(replica_of(tables_folder))


def test_what_an_earlier_fewhop_stored_and_logged_applies_as_it_did(folder, log):
    upserts = [{"id": "old ", "features": {"ordres": 3}, "label": "frad"}, {"id": "8.0"}]
    store_unchecked(folder, {"upsert_nodes": upserts, "add_edges": [["old ", NODE]]})
    inline = {"features": {"new": 1}, "neighbors": ["old "]}
    assume = {"upsert_nodes": [{"id": NODE, "features": {"newer": 1}, "label": "unheard of"}]}
    with App(folder, decision_log=log) as app:
        stored = app.get("/v1/graph/nodes/old%20")
        assert (stored["id"], stored["features"]["ordres"], stored["label"]) == ("old ", 3, "frad")
        app.change(upsert_nodes=[{"id": 8, "label": "frad"}])
        assert app.get("/v1/graph/nodes/8.0")["label"] == "frad"
        ask(app, "r", inline | {"extend": True}, assume=assume | {"extend": True})
    # To that fewhop this neighbour was unknown, and not a stored node with a space after it.
    inline["neighbors"].append("acct-0001 ")
    log_unchecked(log, {"nodes": [inline], "assume": assume, "skip_unknown": True})
    (found,) = recall(LogFolder.open(log), "r")
    assert (found.reproduced, found.notes) == (True, [])


@pytest.mark.parametrize("name", ["tax_id", "TAX_ID ", "taxId"])
def test_ignored_column_of_a_node_is_neither_stored_nor_logged(folder, log, name):
    ignore(folder, "tax_id")
    features = {"orders": 3, name: TAX}
    change = {"upsert_nodes": [{"id": "new", "features": features}], "extend": True}
    with App(folder, decision_log=log) as app:
        app.change(**change, add_edges=[["new", NODE, {name: TAX}]])
        assert app.get("/v1/graph/nodes/new")["features"]["orders"] == 3
        inline = ask(app, "inline", {"features": features, "neighbors": [NODE]})
        assert inline["warnings"] == []
        ask(app, "assumed", "new", assume=change, explain=True)
        app.post("/v1/compare", {"nodes": [{"features": features}]})
    assert not traces([TAX], folder, log)
    assert all(recall(LogFolder.open(log), each)[0].reproduced for each in ("inline", "assumed"))


def test_ignored_column_is_still_dropped_after_a_compaction(folder):
    ignore(folder, "tax_id")
    with App(folder) as app:
        for device in ("a category that goes", "ios"):
            app.change(upsert_nodes=[{"id": "new", "features": {"device": device}}])
    assert compact(replica_of(folder))
    with App(folder) as app:
        app.change(upsert_nodes=[{"id": "new", "features": {"tax_id": TAX}}], extend=True)
    assert not traces([TAX], folder)


@pytest.mark.parametrize("cells", [{"tax.id": TAX}, {" TAX.Id": TAX}, {"Tax": {"id": TAX}}])
def test_ignored_column_of_a_row_is_neither_stored_nor_logged(tables_folder, log, cells):
    ignore(tables_folder, "tax.id")
    rows = {"logins": [LOGIN | cells], "fraud": [LABEL | {"fraud": 1} | cells]}
    change, key = {"upsert_rows": rows}, {"Idempotency-Key": "k"}
    with App(tables_folder, decision_log=log) as app:
        assert [app.post("/v1/graph/changes", change, **key) for _ in range(2)] == [
            {"graph_version": 1}
        ] * 2
        ask(app, "assumed", "a1500", at=AT, assume=change)
        tensor = {"name": "node_ids", "datatype": "BYTES", "shape": [1], "data": ["a1500"]}
        inference = {"inputs": [tensor], "parameters": {"assume": json.dumps(change)}}
        app.post("/v2/models/default/infer", inference)
    assert not traces([TAX], tables_folder, log)
    (found,) = recall(LogFolder.open(log), "assumed")
    assert (found.reproduced, found.request["at"]) == (True, AT)


@pytest.mark.parametrize(
    ("usual", "others"),
    [
        ("zorro", ["zorro ", "\tzorro", "\ufeffzorro\u00a0"]),
        ("90210", [90210.0, "90210.0", " 90210.0"]),
    ],
)
@pytest.mark.parametrize("kind", ["plain", "linked"])
def test_every_spelling_of_an_id_is_one_id_until_it_is_erased(
    kind, usual, others, folder, tables_folder, log
):
    def writing(node_id):
        if kind == "plain":
            return {"upsert_nodes": [{"id": node_id}], "add_edges": [[node_id, NODE]]}
        return {"upsert_rows": {"accounts": [{"account_id": node_id, "signup_at": AT}]}}

    model, at = (folder, None) if kind == "plain" else (tables_folder, AT)
    with App(model, decision_log=log) as app:
        before = app.get("/v1/graph")["nodes"]
        for node_id in others:
            app.change(**writing(node_id))
        assert app.get("/v1/graph")["nodes"] == before + 1
        assert app.get(f"/v1/graph/nodes/%20{usual}")["id"] == usual
        reply = ask(app, "r", usual, *others, at=at)
        assert scores(reply) == scores(reply)[:1] * 4
        assert reply["predictions"][3]["id"] == others[2]
    (logged,) = recall(LogFolder.open(log), "r")
    assert [each["id"] for each in logged.reply["predictions"]] == [usual] * 4
    outcome = erase(model, None, others[2], decisions=log)
    assert (outcome.erased, outcome.decisions) == ([usual], 4)
    assert not traces([f'"{usual}'], log)
    with App(model) as app:
        for node_id in (usual, *others):
            assert "was erased" in refusal(app, "/v1/graph/changes", writing(node_id))


@pytest.mark.parametrize(("erased", "spelt"), [("zorro", '"zorro "'), ("7000", "7e3")])
def test_erasure_finds_other_spellings_in_an_older_log(tables_folder, log, erased, spelt):
    store_unchecked(tables_folder, {"remove_rows": {"accounts": [f"{erased} "]}})
    with App(tables_folder, decision_log=log) as app:
        ask(app, "r", "a1500", at=AT)
        schema = app.dispatcher.replica.view.schema
    payment = f'{{"payer": "a1500", "payee": {spelt}, "at": "{AT}"}}'
    nodes = '"a1500", "zorro "' if erased == "zorro" else '"a1500"'
    log_unchecked(
        log, f'{{"nodes": [{nodes}], "assume": {{"upsert_rows": {{"payments": [{payment}]}}}}}}'
    )
    erasure.erase(log, [erased], schema)
    assert not traces([f'"{erased} ', f" {spelt},"], log)
    assert recall(LogFolder.open(log), "r")[0].request["nodes"] == ["a1500"]


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999Z"])
def test_label_at_an_end_of_time_has_a_timeline(tables_folder, time):
    label = {"account_id": "a1500", "decided_at": time, "reported_at": time, "fraud": 1}
    change = {"upsert_rows": {"fraud": [label], "logins": [LOGIN | {"at": time}]}}
    with App(tables_folder) as app:
        app.post("/v1/console/timeline", {"nodes": ["a1500"], "assume": change})
        app.change(**change, at=time)
        for at in (None, time):
            assert time in json.dumps(
                app.post("/v1/console/timeline", {"nodes": ["a1500"], "at": at})
            )
        assert ask(app, "r", "a1500", at=time, explain=True)["at"] == time
        app.get("/openapi.json")
