import json
import os
import resource
import shutil
import time
from contextlib import closing

import duckdb
import pandas as pd
import pytest

from fewhop.core.decisions import erasure
from fewhop.core.decisions.folder import LogFolder, Retention, append
from fewhop.core.decisions.recall import recall
from fewhop.core.errors import FewhopError
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.service.engine import recorder
from support.apps import App, add_shouting_release
from support.processes import eventually, fewhop

NODE, GONE = "acct-0007", "gone/é-zqxj"
AT = "2025-12-31T12:00:00Z"


@pytest.fixture(autouse=True)
def _prompt(monkeypatch):
    monkeypatch.setattr(recorder, "FLUSH_SECONDS", 0.01)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "decisions"


def ask(server, name, *nodes, path="/v1/predict", **options):
    return server.post(path, {"nodes": nodes, **options}, **{"X-Request-Id": name})


def written(server, count):
    eventually(lambda: server.metric("fewhop_decisions_total") >= count)


def shown(log, name):
    (found,) = recall(LogFolder.open(log), name)
    return found


def as_json(reply):
    return json.loads(json.dumps(reply["predictions"]))


def all_bytes(log):
    return b"".join(path.read_bytes() for path in log.rglob("*") if path.is_file())


def test_decision_is_explained_as_it_was_after_changes_compactions_and_a_promotion(folder, log):
    expected = {}
    with App(folder, decision_log=log, compact_after=3) as app:
        for step in range(5):
            new = f"new-{step}"
            app.change(upsert_nodes=[{"id": new}], add_edges=[[new, NODE], [new, "acct-0001"]])
            nodes = NODE, {"neighbors": [NODE, new]}
            ask(app, f"r{step}", *nodes, embedding=True)
            expected[f"r{step}"] = ask(app, "peer", *nodes, explain=True, embedding=True)
            if step == 2:
                eventually(lambda: app.dispatcher.replica.view.snapshot.version == 3)
        with closing(Catalog.open(ModelFolder.at(folder), None)) as catalog:
            catalog.promote(add_shouting_release(catalog), by_hand=True)
        eventually(lambda: app.dispatcher.releases.only.number == 2)
        ask(app, "loud", NODE)
    shutil.rmtree(folder)
    assert len({json.dumps(reply["predictions"]) for reply in expected.values()}) == 5
    for name, reply in expected.items():
        found = shown(log, name)
        assert found.reproduced
        assert found.reply["graph_version"] == reply["graph_version"]
        for ours, theirs in zip(as_json(found.reply), reply["predictions"], strict=True):
            assert ours["scores"] == theirs["scores"]
            assert ours["explanation"] == theirs["explanation"]
            assert ours["embedding"] == pytest.approx(theirs["embedding"], abs=1e-4)
    assert (shown(log, "loud").reply["release"], shown(log, "loud").reproduced) == (2, True)
    again = [each.reply for each in recall(LogFolder.open(log), "peer")]
    assert [reply["graph_version"] for reply in again] == [5, 4, 3, 2, 1]


def test_every_route_and_worker_writes_files_that_duckdb_and_pandas_read(folder, log, start_server):
    server = start_server(folder, "--decision-log", log, "--workers", 2).ready()
    sent = {}
    for number in range(12):  # each on a connection of its own
        server.post("/v1/graph/changes", {"upsert_nodes": [{"id": f"n{number}"}]})
        body = {"nodes": [NODE, f"n{number}"], "min_graph_version": number + 1}
        reply = server.http.post("/v1/predict", json=body, headers={"Connection": "close"})
        sent[reply.headers["x-request-id"]] = reply.json()
    chunked = server.http.post("/v1/predict", content=iter([b'{"nodes":\n', b'["acct-0001"]}']))
    sent[chunked.headers["x-request-id"]] = chunked.json()
    sent["unsure"] = ask(server, "unsure", NODE, fallback={"below": 1}, explain=True)
    compared = ask(server, "compared", NODE, path="/v1/compare")["results"]
    tensor = {"name": "node_ids", "datatype": "BYTES", "shape": [1], "data": [NODE]}
    server.post("/v2/models/genn/infer", {"inputs": [tensor]}, **{"X-Request-Id": "v2"})
    assert server.http.post("/v1/predict", json={"nodes": ["nobody"]}).status_code == 404
    written(server, count := 24 + 3 + len(compared))

    query = f"select request_id, id, confidence from read_json('{log}/*.jsonl', union_by_name=true)"
    frame = pd.concat(pd.read_json(path, lines=True, dtype=False) for path in log.glob("*.jsonl"))
    wanted = {
        (name, each["id"], each["confidence"])
        for name, reply in sent.items()
        for each in reply["predictions"]
    }
    assert wanted < set(rows := duckdb.sql(query).fetchall())
    assert len(rows) == len(frame) == count
    for name in (*sent, "v2"):
        assert shown(log, name).reproduced
    assert shown(log, "compared").reply["results"].keys() == compared.keys()
    assert all(
        len(set(lines := p.read_bytes().splitlines())) == len(lines) for p in log.rglob("changes")
    )
    printed = json.loads(fewhop("decisions", "show", log, "unsure", "--json").stdout)
    assert printed["reply"] == sent["unsure"]
    assert printed["request"] == {"nodes": [NODE], "fallback": {"below": 1}, "explain": True}


def test_numbers_are_recalled(numbers_folder, log, capsys):
    from fewhop.cli.commands.decisions import show

    with App(numbers_folder, decision_log=log) as app:
        (sent,) = ask(app, "r", "shop-0001")["predictions"]
    assert shown(log, "r").reproduced
    show(log, "r")
    assert f'"shop-0001": {sent["value"]:g}, between' in capsys.readouterr().out
    with pytest.raises(FewhopError, match="no decision under"):
        show(log, "r2")


def test_erased_node_leaves_no_byte_and_is_not_recorded_again_until_lifted(folder, log):
    with App(folder, decision_log=log) as app:
        app.change(upsert_nodes=[{"id": GONE}], add_edges=[[GONE, NODE]])
        near = app.get(f"/v1/graph/nodes/{NODE}")["neighbors"]
        trained = next(each for each in near if each != GONE)
        mentions = {
            "alone": {"nodes": [GONE]},
            "first": {"nodes": [trained, NODE]},
            "evidence": {"nodes": [NODE], "explain": True},
            "inline": {"nodes": [{"neighbors": [GONE, NODE]}, {"id": GONE}]},
            "assumed": {"nodes": [NODE], "assume": {"add_edges": [[GONE, trained]]}},
        }
        for name, body in mentions.items():  # with the id's letters as escapes
            app.http.post("/v1/predict", content=json.dumps(body), headers={"X-Request-Id": name})
        written(app, 7)
        assert trained.encode() in all_bytes(log)
        assert erasure.erase(log, [GONE, trained], app.dispatcher.replica.view.schema) == 3
        # This server's graph still has both, as when it lags, or has decisions waiting.
        app.change(upsert_nodes=[{"id": "later"}], add_edges=[["later", GONE], ["later", NODE]])
        for name, body in mentions.items():
            app.post("/v1/predict", body, **{"X-Request-Id": f"{name}-again"})
        written(app, 14)
        shutil.rmtree(*LogFolder.open(log).graphs())
        ask(app, "copied-anew", "later")
        written(app, 15)
        assert not [each for each in (b"zqxj", trained.encode()) if each in all_bytes(log)]
        for name in ("first", "first-again"):
            assert shown(log, name).request == {"nodes": [NODE]}
            assert not shown(log, name).reproduced
        assert shown(log, "evidence").reply["predictions"][0]["explanation"]["neighbors"]
        assert shown(log, "inline").request == {"nodes": [{"neighbors": [NODE]}]}
        with pytest.raises(FewhopError, match="no decision"):
            shown(log, "alone")
        erasure.lift(log, [GONE], app.dispatcher.replica.view.schema)
        ask(app, "lifted", GONE)
    assert shown(log, "lifted").reply["predictions"][0]["id"] == GONE


def test_linked_decision_is_recalled_and_its_rows_are_erased(linked, tmp_path, log):
    def paying(payer, payee, amount):
        return {
            "upsert_rows": {
                "payments": [{"payer": payer, " Payee": payee, "amount": amount, "at": AT}]
            }
        }

    with App(shutil.copytree(linked, tmp_path / "model"), decision_log=log) as app:
        app.change(**paying("a2400", "a2401", 4_417.25))
        question = {"at": AT, "assume": paying("a2401", "a2402", 12)}
        ask(app, "plain", "a2401", **question)
        sent = ask(app, "explained", "a2401", explain=True, **question)
        ask(app, "payer", "a2400", assume=paying("a2400", "a2402", 4_417.25))
        tensor = {"name": "node_ids", "datatype": "BYTES", "shape": [1], "data": ["a2401"]}
        inference = {"inputs": [tensor], "parameters": {"at": AT}}
        app.post("/v2/models/default/infer", inference, **{"X-Request-Id": "v2"})
        app.change(**paying("a2401", "a1000", 900))
        schema = app.dispatcher.replica.view.schema
    assert shown(log, "plain").reproduced
    assert (shown(log, "v2").request["at"], shown(log, "v2").reproduced) == (AT, True)
    assert shown(log, "payer").reproduced  # which was as of its own moment
    assert as_json(shown(log, "plain").reply) == sent["predictions"]
    assert "a2400" in json.dumps(sent)
    assert erasure.erase(log, ["a2400"], schema, "devices") == 0
    assert erasure.erase(log, ["a2400"], schema) == 1
    assert not [each for each in (b"a2400", b"4417.25") if each in all_bytes(log)]
    payment = {"payer": "a2401", "payee": "a2402", "amount": 12, "at": AT}
    assert shown(log, "plain").request["assume"] == {"upsert_rows": {"payments": [payment]}}
    assert shown(log, "plain").reply["predictions"][0]["explanation"]["neighbors"]


def test_disk_that_hangs_or_fails_holds_up_no_answer_and_drops_are_counted(
    folder, log, monkeypatch
):
    monkeypatch.setattr(recorder, "MAX_HELD_BYTES", 10_000)
    with App(folder, decision_log=log) as app:
        with LogFolder.open(log).locked():
            for number in range(20):
                ask(app, f"r{number}", NODE)
            assert 0 < (dropped := app.metric("fewhop_decisions_total", outcome="dropped")) < 20
        written(app, 20)
        (file,) = log.glob("*.jsonl")
        assert len(file.read_text().splitlines()) == 20 - dropped
        file.rename(log / "aside")
        file.symlink_to("/dev/full")
        ask(app, "lost", NODE)
        written(app, 21)
        assert app.metric("fewhop_decisions_total", outcome="dropped") == dropped + 1
        file.unlink()
        ask(app, "kept", NODE)
    assert shown(log, "kept").reproduced


def test_write_that_is_cut_short_leaves_no_half_line(log):
    append(file := LogFolder.create(log, "graph").new_file(), b"whole\n")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, before[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            append(file, b"one too many\n")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert file.read_bytes() == b"whole\n"
    append(file, b"x" * 200_000)  # as a crash leaves it
    LogFolder.create(log, "graph")
    assert file.read_bytes() == b"whole\n"


def test_log_stays_within_its_size_and_age(folder, log):
    nodes = [f"acct-{number:04}" for number in range(400)]
    with App(folder, decision_log=log, decision_log_size="2 MB") as app:
        for number in range(24):
            ask(app, f"r{number}", *nodes[: 1 if number == 23 else None])
            written(app, 400 * number + 1)
    assert 1.5e6 < len(all_bytes(log)) <= 2e6 * (1 + 1 / 16)
    assert shown(log, "r23").reproduced
    with pytest.raises(FewhopError, match="no decision"):
        shown(log, "r0")
    *old, newest = sorted((place := LogFolder.open(log)).files(), key=os.path.getmtime)
    for path in (*old, *place.graphs()):
        os.utime(path, (time.time() - 3 * 86_400,) * 2)
    place.prune(Retention.of("1GB", "2d"))
    assert (place.files(), place.graphs()) == ([newest], [])
    assert "no longer has the graph" in shown(log, "r23").notes[0]


def test_graph_that_does_not_fit_is_counted_and_the_decision_is_kept(folder, log):
    with App(folder, decision_log=log, decision_log_size="100KB") as app:
        app.dispatcher.recorder._writer._retention = Retention(size=20_000)
        ask(app, "r", NODE)
        eventually(lambda: app.metric("fewhop_decisions_total", outcome="no_evidence") == 1)


def test_log_that_cannot_be_used_is_refused_at_the_start(folder, log):
    LogFolder.create(log, "another")
    cases = {
        "another model folder": {"decision_log": log},
        "cannot be written": {"decision_log": folder / "current.json"},
        "such as 500MB": {"decision_log_size": "10"},
        "length of time": {"decision_log_age": "3M"},
    }
    for message, options in cases.items():
        with pytest.raises(FewhopError, match=message):
            App(folder, **options)
