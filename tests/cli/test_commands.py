import csv
import json
import re
import shlex
import shutil
import signal
import socket

import numpy as np
import pytest
from typer.testing import CliRunner

from fewhop.cli.commands import demo
from fewhop.cli.main import app
from fewhop.core import Predictor
from fewhop.service.protocols.examples import example_requests
from support.apps import App
from support.processes import eventually, fewhop
from support.replicas import replica_of, write


def test_demo_serves_the_requests_that_it_prints_and_keeps_all_in_out(start_server, tmp_path):
    server = start_server("--out", out := tmp_path / "kept model", command="demo").ready()
    eventually(lambda: "Ctrl+C" in server.log)
    requests = list(map(shlex.split, re.findall(r"^curl .*", server.log, re.MULTILINE)))
    replies = [server.post(url, json.loads(body)) for _, url, _, body in requests]
    assert replies[1]["predictions"][0]["id"] == "new-node"
    assert replies[-1] == {"graph_version": 1}
    assert min(model["unseen"] for model in server.get("/v1/models")["models"].values()) > 0.85
    server.signal(signal.SIGINT)
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log
    assert f"fewhop serve '{out}'" in server.log
    assert "Nothing is kept" not in server.log
    assert Predictor.open(out).predict(["new-node"]).graph_version == 1


def test_demo_requests_on_linked_tables_are_answered_in_order(linked, tmp_path):
    """On a smaller year than the demo's own, which takes a minute to train."""
    with App(shutil.copytree(linked, tmp_path / "model")) as app:
        story = list(demo._on_payments(["fraud"]).values())
        (account,) = story[0][1]["nodes"]
        app.change(upsert_rows={"accounts": [{"account_id": account, "signup_at": "2025-12-31"}]})
        before, waiting, _, after, again = (app.post(*request) for request in story)
        assert before["predictions"] == again["predictions"] != waiting["predictions"]
        assert before["graph_version"] == waiting["graph_version"] < again["graph_version"]
        assert after["predictions"][0]["explanation"]["neighbors"]

        general = example_requests(app.dispatcher.replica.view).tour
        _, assumed, _, _, stored = (app.post(*request) for request in general.values())
        assert stored["predictions"][0]["scores"] == assumed["predictions"][0]["scores"]


def test_demo_says_before_it_trains_that_nothing_is_kept(start_server):
    server = start_server(command="demo")
    eventually(lambda: re.search("Nothing is kept.*--out FOLDER", server.log), 180)
    assert "Exporting" not in server.log


def test_second_release_is_current_only_once_it_is_promoted(tmp_path):
    path, out = tmp_path / "ring.npz", tmp_path / "out"
    np.savez(path, edge_index=[np.arange(40), np.arange(1, 41) % 40], y=np.arange(40) // 20)
    (config := tmp_path / "small.toml").write_text("seed = 5\n[teacher]\nlayers = 1\nepochs = 99")
    arguments = "train", "--dataset", path, "--out", out, "--config", config, "--epochs", 2
    arguments += "--students", "genn"
    report = json.loads(fewhop(*arguments, "--json").stdout)
    assert report == json.loads((out / "releases/1/report.json").read_text())
    assert (report["seed"], report["models"]["teacher"]["layers"]) == (5, 1)
    assert set(report["models"]["genn"]) >= {"valid", "test", "unseen", "agreement", "latency_ms"}
    again = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert "Release 1 is still the current one" in again.stdout
    fewhop("promote", out, 2)
    assert "2 (current)" in fewhop("releases", out).stdout
    assert Predictor.open(out).predict([0]).release == 2


def test_predict_prints_every_node_of_the_live_graph_as_text(folder):
    awkward = ["=1+1", "-5", 'a,"b"', "line\nbreak", "cr\rhere"]
    write(replica_of(folder), upsert_nodes=[{"id": n} for n in awkward], remove_nodes=["acct-0000"])
    header, *rows = csv.reader(
        fewhop("predict", folder, "--model", "teacher").stdout.splitlines(True)
    )
    assert (header, len(rows)) == (["id", "label", "confidence"], 604)
    assert [row[0] for row in rows[-5:]] == ["'=1+1", *awkward[1:]]
    expected = Predictor.open(folder).predict([rows[0][0]], "teacher").predictions[0]
    assert (rows[0][1], float(rows[0][2])) == (expected.label, pytest.approx(expected.confidence))
    assert "\n=1+1," in fewhop("predict", folder, "=1+1", "--raw").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict {folder} nobody", 'no node "nobody"'),
        ("predict {folder} --model other", "Choose one of: teacher, genn"),
        ("serve {folder}/none --port 0", "is not a model folder"),
        ("serve {folder} --port {taken}", "Choose another --host or --port"),
        ("serve {folder} --port 0 --store postgres://x", "The store must be"),
        ("demo --port 0 --out {folder}", "already holds a model. Choose another --out"),
        ("promote {folder} 7", "has no release 7"),
        ("graph restore {folder} {folder}/current.json", "current.json is damaged"),
        ("train --dataset coar --out {folder}", "Choose one of demo, payments, cora"),
    ],
)
def test_mistake_exits_with_2_and_names_the_remedy(folder, arguments, message):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        values = {"folder": folder, "taken": listener.getsockname()[1]}
        done = fewhop(*(part.format(**values) for part in arguments.split()), status=2)
    assert message in done.stderr
    assert done.stdout == ""
