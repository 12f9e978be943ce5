"""The routes on linked tables, against the data frames that the graph was read from."""

import json
import shutil

import pandas as pd
import pytest
import schemathesis

from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.times import DAY, format_time, now, parse_time
from fewhop.service.engine import dispatch, watcher
from support.apps import add_shouting_release
from support.payments import as_read, fill_with, frames
from support.processes import eventually
from support.replicas import compact

ID, AT = "a1500", "2025-06-20T00:00:00Z"
PAYMENT = {"payer": ID, "payee": "a1001", "amount": 900, "at": "2025-06-19 23:00:00"}
WAITING = {"upsert_rows": {"payments": [PAYMENT]}}


@pytest.fixture
def folder(linked, tmp_path):
    return shutil.copytree(linked, tmp_path / "model")


def scores(app, *nodes, at=AT, **options):
    """Of each model."""
    results = app.post("/v1/compare", {"nodes": nodes or [ID], "at": at, **options})["results"]
    return {name: [p["scores"] for p in reply["predictions"]] for name, reply in results.items()}


def warnings(app, node=ID, **options):
    return " ".join(app.predict(node, model="history", **options)["warnings"])


def test_assumed_rows_score_as_they_do_once_stored_and_count_only_from_their_time(
    folder, start_app
):
    app = start_app(folder)
    change = {
        "upsert_rows": {
            "accounts": [{"account_id": "new", "signup_at": "2025-06-19", "country": "DE"}],
            "payments": [PAYMENT, PAYMENT | {"payer": "new", "payee": ID}],
        },
        "remove_rows": {"accounts": ["a1009"]},
    }
    before, earlier = scores(app), scores(app, at="2025-06-19 22:59:59")
    assumed = scores(app, ID, "new", assume=change)
    assert (scores(app), app.get("/v1/graph")["graph_version"]) == (before, 0)
    app.change(**WAITING)
    assert scores(app, at="2025-06-19 22:59:59") == earlier
    assert all(scores(app)[name] != before[name] for name in before)
    change["upsert_rows"]["payments"].remove(PAYMENT)
    app.change(**change, at=AT)
    assert scores(app, ID, "new") == assumed


def test_repeated_key_stores_a_row_of_a_log_once(folder, start_app):
    app = start_app(folder)
    rows, key = app.get("/v1/graph")["nodes"], {"Idempotency-Key": "payment-1"}
    assert [app.post("/v1/graph/changes", WAITING, **key) for _ in range(2)] == [
        {"graph_version": 1}
    ] * 2
    assert app.get("/v1/graph")["nodes"] == rows + 1
    other = {"upsert_rows": {"payments": [PAYMENT | {"amount": 1}]}}
    assert (
        "idempotency_key_reused" in app.http.post("/v1/graph/changes", json=other, headers=key).text
    )


def test_label_is_shown_and_read_only_once_known_and_null_takes_it_away(folder, start_app):
    app = start_app(folder)
    label = {"account_id": ID, "decided_at": "2025-06-10", "reported_at": AT, "fraud": False}
    times = format_time(parse_time(AT) - 1), AT

    def state():
        return [
            (app.get(f"/v1/graph/nodes/{ID}", at=at)["labels"], scores(app, at=at)) for at in times
        ]

    before = state()
    app.change(upsert_rows={"fraud": [label]})
    early, (labels, known) = state()
    assert (early, known["history"] != before[1][1]["history"]) == (before[0], True)
    assert labels == [{"label": "0", "time": "2025-06-10T00:00:00Z", "known": AT}, *before[1][0]]
    app.change(upsert_rows={"fraud": [label | {"fraud": None, "reported_at": None}]})
    assert state() == before


@pytest.mark.parametrize(
    "at", ["2025-06-20", "2025-06-20T02:00:00+02:00", "20 June 2025", 1750377600, 1750377600000]
)
def test_reply_repeats_the_time_however_it_was_written(linked_app, at):
    assert linked_app.post("/v1/predict", {"nodes": [ID], "at": at})["at"] == AT
    assert linked_app.get(f"/v1/graph/nodes/{ID}", at=at)["at"] == AT


def test_every_model_of_a_comparison_is_asked_as_of_one_now(linked_app):
    start = now()
    results = linked_app.post("/v1/compare", {"nodes": [ID]})["results"]
    (at,) = {reply["at"] for reply in results.values()}
    assert start <= parse_time(at) <= now()


def test_warnings_name_what_an_answer_lacks(linked_app):
    app, odd = linked_app, {"accounts": [{"account_id": ID, "country": "XX"}]}
    assert warnings(app, at=AT, assume=WAITING) == warnings(app, at="2026-01-10") == ""
    assert "newest stored row is 365d older than at" in warnings(app, at="2027-01-01")
    assert "payments under assume is known only after at" in warnings(
        app, at="2025-06-01", assume=WAITING
    )
    assert '"XX" in the column "country"' in warnings(app, at=AT, assume={"upsert_rows": odd})
    assert f'accounts had no row for "{ID}"' in warnings(app, at="2025-01-02")
    reply = app.predict("nobody", ID, model="history", skip_unknown=True)
    assert (reply["unknown"], len(reply["predictions"])) == (["nobody"], 1)


@pytest.mark.parametrize("model", ["history", "teacher"])
def test_effect_of_a_row_is_what_the_score_loses_without_it(linked_app, model):
    """On a new account, whose rows are few enough to all be shown."""
    first = PAYMENT | {"payer": "new", "payee": "other", "amount": 5, "at": "2025-06-18"}

    def asked(*payments):
        assume = {"upsert_rows": {"payments": payments}}
        reply = linked_app.predict("new", model=model, at=AT, explain=True, assume=assume)
        return reply["predictions"][0]

    with_it, without = asked(first, first | {"amount": 900, "at": PAYMENT["at"]}), asked(first)
    rows, label = with_it["explanation"]["neighbors"], with_it["label"]
    (payment,) = (row for row in rows if row["values"].get("amount") == 900)
    assert payment["effect"] == pytest.approx(
        with_it["scores"][label] - without["scores"][label], abs=1e-6
    )
    assert (weights := [row["weight"] for row in rows]) == sorted(weights, reverse=True)
    assert all(row["time"] <= AT for row in rows)


def test_peers_in_an_explanation_share_a_row_and_show_only_labels_known_by_then(linked_app):
    at = pd.Timestamp("2025-06-01")
    logins, payments = (f[f["at"] <= at] for f in map(frames().get, ("logins", "payments")))
    devices = logins.query("account_id == @ID")["device_id"]
    near = {*logins["account_id"][logins["device_id"].isin(devices)]}
    for ours, theirs in (("payer", "payee"), ("payee", "payer")):
        others = payments[theirs][payments[ours] == ID]
        near |= {*others, *payments[ours][payments[theirs].isin(others)]}
    known = (
        frames()["fraud"].query("reported_at <= @at").set_index("account_id")["fraud"].astype(str)
    )
    (found,) = linked_app.predict(ID, model="history", at=str(at), explain=True)["predictions"]
    peers = {
        row["id"]: row["label"] for row in found["explanation"]["neighbors"] if not row["direct"]
    }
    assert peers.keys() <= near - {ID}
    assert peers == {peer: known.get(peer) for peer in peers}
    assert len(peers) > 1


@pytest.mark.parametrize("at", ["2025-01-01", "2025-03-01", "2026-01-01"])
def test_timeline_pages_through_the_rows_of_the_frames_up_to_a_time(linked_app, at):
    account, pages, offset = "a1003", [], 0
    while offset is not None:
        pages.append(linked_app.get(f"/v1/graph/nodes/{account}", at=at, offset=offset, limit=3))
        offset = pages[-1]["next_offset"]
    for index, part in enumerate(pages[0]["timeline"]):
        frame = frames()[part["table"]]
        frame = frame[(frame[part["column"]] == account) & (frame["at"] <= at)][::-1]
        expected = frame.assign(at=frame["at"].dt.strftime("%Y-%m-%dT%H:%M:%SZ")).to_dict("records")
        assert [row for page in pages for row in page["timeline"][index]["rows"]] == expected
        assert part["count"] == len(expected)
    own, label = (
        frames()[name].set_index("account_id").loc[account] for name in ("accounts", "fraud")
    )
    born, known = own["signup_at"] <= pd.Timestamp(at), label["reported_at"] <= pd.Timestamp(at)
    assert pages[0]["features"] == {
        name: own[name] if born else None for name in ("country", "channel")
    }
    assert pages[0]["label"] == (str(label["fraud"]) if known else None)


def test_graph_sample_and_schema_describe_the_frames(linked_app):
    app, tables = linked_app, frames()
    graph = app.get("/v1/graph")
    assert graph["nodes"] == sum(len(tables[name]) for name in ("accounts", "logins", "payments"))
    newest = max(tables[name]["at"].max() for name in ("logins", "payments")).tz_localize("UTC")
    assert pd.Timestamp(graph["newest"]) == newest
    assert app.metric("fewhop_newest_row_timestamp_seconds") == newest.timestamp()
    accounts, devices = (
        app.get("/v1/graph/sample", limit=50, **q)["ids"] for q in ({}, {"table": "devices"})
    )
    assert len({*accounts} & {*tables["accounts"]["account_id"]}) == 50
    assert len({*devices} & {*tables["logins"]["device_id"]}) == 50
    device = app.get(f"/v1/graph/nodes/{devices[0]}", table="devices")
    assert device["degree"] == (tables["logins"]["device_id"] == devices[0]).sum()

    models = app.get("/v1/models")
    for table in (table for table in models["tables"] if table["name"] in tables):
        named = {
            table["id"],
            table["time"],
            *table["links"],
            *(c["name"] for c in table["columns"]),
        }
        assert named - {None} == {*tables[table["name"]]}
    task = models["task"]
    assert {task[role] for role in ("id", "time", "label", "known")} == {*tables[task["name"]]}


def test_every_example_works_and_every_route_answers_as_documented(folder, start_app):
    app = start_app(folder)
    document, tried = app.get("/openapi.json"), 0
    schema = schemathesis.openapi.from_dict(document)
    for path, methods in document["paths"].items():
        url = path.format(name="teacher", version=1, id=ID)
        if "get" in methods:
            assert methods["get"]["description"]
            schema[path]["GET"].validate_response(app.http.get(url).raise_for_status())
            continue
        for example in methods["post"]["requestBody"]["content"]["application/json"][
            "examples"
        ].values():
            response = app.http.post(url, json=example["value"]).raise_for_status()
            schema[path]["POST"].validate_response(response)
            tried += '"upsert_rows": {"payments"' in json.dumps(example).replace("\\", "")
    assert tried == 6


def test_inference_protocol_takes_the_time_and_the_change_as_parameters(linked_app):
    tensor = {"name": "node_ids", "shape": [1], "datatype": "BYTES", "data": [ID]}

    def infer(**parameters):
        body = {"inputs": [tensor], "parameters": parameters, "outputs": [{"name": "scores"}]}
        return linked_app.http.post("/v2/models/history/infer", json=body)

    (expected,) = scores(linked_app, assume=WAITING)["history"]
    for assume in (WAITING, json.dumps(WAITING)):
        reply = infer(at=1750377600, assume=assume).json()
        assert reply["outputs"][0]["data"] == [expected["0"], expected["1"]]
        assert reply["parameters"] == {"graph_version": 0, "at": AT}
    assert "older than at" in infer(at="2030-01-01").json()["parameters"]["warnings"]
    crowd = json.dumps({"upsert_rows": {"payments": [PAYMENT] * 1001}})
    refused = [infer(at="soon"), infer(assume="{"), infer(assume=3), infer(assume=crowd)]
    assert [response.status_code for response in refused] == [400, 400, 400, 413]


def test_teacher_shadows_and_stands_in_as_of_the_students_time(folder, start_app, monkeypatch):
    monkeypatch.setattr(dispatch, "_LOADED_SHARE", 2)
    app, asked, together = start_app(folder, shadow=1), [], Scorer.predict_together

    def noted(self, requests, name, *more):
        replies = together(self, requests, name, *more)
        asked.append((name, replies[0].at, requests[0][1].assume.size))
        return replies

    monkeypatch.setattr(Scorer, "predict_together", noted)
    reply = app.predict(ID, model="history", assume=WAITING, fallback={"below": 1})
    eventually(lambda: app.metric("fewhop_shadow_nodes_total") == 1)
    assert asked == [(name, reply["at"], 1) for name in ("history", "teacher", "teacher")]


def test_promotion_and_rollback_keep_the_rows_that_were_sent(folder, start_app, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.01)
    app, catalog = start_app(folder), Catalog(ModelFolder.at(folder), None)
    expected = scores(app, assume=WAITING)["history"]
    app.change(**WAITING)
    catalog.promote(add_shouting_release(catalog, "history"), by_hand=True)
    eventually(lambda: app.get("/v1/models")["release"] == 2)
    assert scores(app)["loud"] == expected
    catalog.rollback()
    eventually(lambda: app.get("/v1/models")["release"] == 1)
    assert scores(app)["history"] == expected


def test_compaction_drops_rows_past_keep_and_changes_no_answer(folder, start_app, tmp_path):
    url, ids = f"sqlite:///{tmp_path}/kept.sqlite", [f"a{n}" for n in range(1000, 2500, 100)]
    fill_with(as_read(folder, keep=60 * DAY), folder, url, tmp_path)
    app = start_app(folder, store=url)
    app.change(upsert_rows={"payments": [PAYMENT | {"at": "2026-01-01"}]})

    def answers():
        reply = app.predict(*ids, model="history", at="2026-01-01", explain=True)
        rows = [app.get(f"/v1/graph/nodes/{each}", at="2026-01-01") for each in ids]
        return reply["predictions"], reply["warnings"], rows, scores(app, *ids, at="2026-01-05")

    before = answers()
    assert warnings(app, at=AT) == ""
    assert compact(app.dispatcher.replica)
    eventually(lambda: app.metric("fewhop_overlay_changes") == 0)
    assert answers() == before
    recent = sum((frames()[name]["at"] >= "2025-11-02").sum() for name in ("logins", "payments"))
    assert app.get("/v1/graph")["nodes"] == len(frames()["accounts"]) + recent + 1
    assert "past their keep by 2026-01-01T00:00:00Z" in warnings(app, at=AT)
