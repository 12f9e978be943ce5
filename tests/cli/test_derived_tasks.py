"""A task that has a query is trained, judged and refreshed with no label ever sent."""

import json
import shutil

import pandas as pd
import pytest
import tomlkit
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from fewhop.cli.main import app
from fewhop.core import FewhopError, Predictor
from fewhop.core.releases.folder import ModelFolder
from fewhop.training import Dataset, train
from fewhop.training.data.sources.public.payments import DERIVED_TASKS, generate_payments
from fewhop.training.pipeline import refresh
from support.apps import App
from support.commands import run
from support.fixtures import once
from support.linked import QUICK
from support.payments import frames
from support.processes import eventually
from support.replicas import replica_of, write
from support.tasks import TASKS, damage

CONFIG = QUICK | {"students": ["history"]}
CUT, HORIZON = pd.Timestamp("2025-09-01"), pd.Timedelta(days=14)
TIMES = {"accounts": "signup_at", "logins": "at", "payments": "at"}


def until_the_cut(**keys):
    """Only the account a1000 has the country XX, and it is often paid."""
    graph = generate_payments(1500) | {"tasks": {"dormant": DERIVED_TASKS["dormant"] | keys}}
    for name, column in TIMES.items():
        rows = frames()[name]
        graph["tables"][name]["file"] = rows[rows[column] < CUT].copy()
    graph["tables"]["accounts"]["file"].loc[0, "country"] = "XX"
    return graph


def send_the_rest(folder):
    later = {name: frames()[name][frames()[name][column] >= CUT] for name, column in TIMES.items()}
    rows = {name: each.astype(str).to_dict("records") for name, each in later.items()}
    write(replica_of(folder), upsert_rows=rows)


def pays(account, after, until):
    payments = frames()["payments"]
    times = payments["at"][payments.payer == account]
    return bool(((times > after) & (times <= until)).any())


@pytest.fixture(scope="session")
def dormant(tmp_path_factory, pytestconfig):
    def make(path):
        train(Dataset.from_graph(until_the_cut()), path, config=CONFIG)

    return once(tmp_path_factory, pytestconfig, "dormant", make)


@pytest.fixture
def folder(dormant, tmp_path):
    return shutil.copytree(dormant, tmp_path / "model")


def as_json(*arguments):
    return json.loads(run(*arguments, "--json"))


def test_evaluate_gives_the_reports_figure_and_then_takes_in_later_rows(folder):
    report = ModelFolder(folder).current().report()
    before = as_json("evaluate", folder)["overall"]
    assert before["nodes"] == report.nodes["test"]
    assert before["score"] == pytest.approx(report.models["history"].test)
    send_the_rest(folder)
    found = as_json("evaluate", folder, "--task", "dormant")
    assert found["overall"]["nodes"] > 2 * before["nodes"]
    assert max(found["by_week"]) > "2025-12"


def test_logged_decisions_are_judged_by_the_window_after_their_own_time(folder, tmp_path):
    send_the_rest(folder)
    recent = frames()["payments"].query("at > '2025-10-01'")[::12]
    asked = [(row.payer, row.at + pd.Timedelta(hours=5)) for row in recent.itertuples()]
    asked.append(("a1000", pd.Timestamp("2025-10-20")))  # It has long stopped paying.
    with App(folder, decision_log=tmp_path / "log") as server:
        replies = [
            server.post("/v1/predict", {"nodes": [each], "at": str(at)}) for each, at in asked
        ]
    newest = max(frames()[name][column].max() for name, column in TIMES.items())
    judged = [
        (not pays(account, at, at + HORIZON), reply["predictions"][0]["scores"]["1"])
        for (account, at), reply in zip(asked, replies, strict=True)
        if at + HORIZON <= newest and pays(account, at - HORIZON, at)
    ]
    found = as_json("evaluate", folder, "--decisions", tmp_path / "log")
    assert found["overall"]["nodes"] == len(judged) < len(asked) - 1
    assert found["overall"]["score"] == pytest.approx(roc_auc_score(*zip(*judged, strict=True)))
    assert found["warnings"][0].startswith(f"Left out {len(asked) - len(judged)} of {len(asked)}")


def test_refresh_learns_from_the_windows_that_have_ended_since(folder):
    first = ModelFolder(folder).current().report()
    send_the_rest(folder)
    found = as_json("refresh", folder, "--task", "dormant", "--margin", 0.2)
    assert (found["outcome"], found["report"]["release"]) == ("promoted", 2)
    assert found["report"]["nodes"]["train"] > first.nodes["train"]
    assert as_json("refresh", folder)["outcome"] == "unchanged"


def test_task_is_added_to_a_live_folder_and_an_erasure_reaches_its_classes(folder, redis):
    new = {"account_id": "new", "signup_at": "2025-09-01"}
    write(replica_of(folder, redis.url), upsert_rows={"accounts": [new]})
    graph = until_the_cut()
    graph["tasks"]["country"] = graph["tasks"]["dormant"] | {
        "target": "last(payee.country)",
        "metric": "accuracy",
    }
    assert train(Dataset.from_graph(graph, "country"), folder, config=CONFIG, epochs=1).release == 1
    for task in ("dormant", "country"):
        assert run("predict", folder, "new", "--task", task).startswith("id,label,confidence\nnew,")

    releases = ModelFolder(folder).for_task("country")
    assert "XX" in releases.current().manifest.classes
    run("erase", folder, "a1000")
    assert {"XX", "DE"} & {*releases.current().manifest.classes} == {"DE"}


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (lambda: until_the_cut(horizon="7d"), "another task .*dormant"),
        (lambda: generate_payments(1500), "holds another graph"),
        (lambda: until_the_cut(test_from="2025-12-01"), "no example is for the test"),
        (lambda: until_the_cut(where="amount < 0"), "it has no example"),
    ],
)
def test_what_cannot_go_into_the_folder_is_refused_before_training(folder, graph, message):
    with pytest.raises(FewhopError, match=message):
        train(Dataset.from_graph(graph()), folder)


def test_imported_task_gets_a_release_from_a_refresh_and_takes_no_callers(folder, tmp_path):
    task = {"table": "accounts", "events": "logins", "target": "count(*)", "horizon": "7d"}
    graph = {"tables": {"accounts": {}}, "tasks": {"visits": task | {"active": "2d"}}}
    (tmp_path / "graph.toml").write_text(tomlkit.dumps(graph))
    (tmp_path / "quick.toml").write_text(tomlkit.dumps(CONFIG))
    with App(folder) as running:
        run("graph", "import", folder, "--graph", tmp_path / "graph.toml")
        found = as_json("refresh", folder, "--task", "visits", "--config", tmp_path / "quick.toml")
        eventually(lambda: len(running.get("/v1/tasks")["tasks"]) == 2)
        assert running.post("/v1/predict", {"nodes": ["a1500"]})["task"] == "dormant"
    assert (found["outcome"], found["current_release"]) == ("promoted", None)
    assert run("predict", folder, "a1500", "--task", "visits").startswith("id,value,low,high\n")

    # The first task keeps the callers that name none, through a promotion and a new start.
    run("promote", folder, 1, "--task", "dormant")
    with App(folder) as restarted, Predictor.open(folder) as predictor:
        assert restarted.post("/v1/predict", {"nodes": ["a1500"]})["task"] == "dormant"
        assert predictor.predict(["a1500"]).task == "dormant"
    assert run("predict", folder, "a1500").startswith("id,label,")
    with pytest.raises(FewhopError, match="several tasks"):
        run("rollback", folder)


def test_refresh_that_names_no_task_does_each(three_tasks, tmp_path, monkeypatch):
    """No holdout is large enough here, which spares the training."""
    monkeypatch.setattr(refresh, "FEWEST_LABELS", 10**6)
    folder = shutil.copytree(three_tasks, tmp_path / "three")
    result = CliRunner().invoke(app, ["refresh", str(folder), "--json"], catch_exceptions=False)
    outcomes = {name: each["outcome"] for name, each in json.loads(result.stdout)["tasks"].items()}
    assert (result.exit_code, outcomes) == (4, dict.fromkeys(TASKS, "inconclusive"))

    damage(folder / "releases/1")
    result = CliRunner().invoke(app, ["refresh", str(folder), "--json"], catch_exceptions=False)
    tasks = json.loads(result.stdout)["tasks"]
    assert "checksum" in tasks["fraud"]["error"]
    assert (result.exit_code, tasks["spend"]["outcome"]) == (2, "inconclusive")


def test_setting_of_one_task_needs_its_name(tmp_path):
    graph = generate_payments(300)
    graph["tasks"] |= DERIVED_TASKS
    with pytest.raises(FewhopError, match="metric is for one task"):
        train(Dataset.from_graph(graph), tmp_path / "model", metric="accuracy")


def test_labels_writes_what_inspect_counts_and_no_formula(tmp_path):
    days = pd.date_range("2025-01-01 10:00", periods=30)
    orders = pd.DataFrame({"user": "=1+1", "at": days, "amount": [0.1 * n for n in range(30)]})
    orders.to_csv(tmp_path / "orders.csv", index=False)
    task = {"table": "users", "events": "orders", "target": "max(amount)", "horizon": "2d"}
    tables = {
        "users": {},
        "orders": {"file": "orders.csv", "time": "at", "links": {"user": "users"}},
    }
    tasks = {"most": task, "none": task | {"where": "false"}}
    (graph := tmp_path / "graph.toml").write_text(tomlkit.dumps({"tables": tables, "tasks": tasks}))

    with pytest.raises(FewhopError, match="Name one with --task: most, none"):
        run("labels", "--graph", graph, "--out", tmp_path / "l.csv")
    run("labels", "--graph", graph, "--task", "most", "--out", tmp_path / "l.csv")
    written = pd.read_csv(tmp_path / "l.csv", parse_dates=["time"])
    assert list(written) == ["id", "time", "label", "split"]
    assert set(written.id) == {"'=1+1"}
    assert list(written.time) == list(days[1:-2:2])
    assert list(written.label) == pytest.approx(list(orders.amount[3::2]))

    summary = as_json("inspect", "--graph", graph)
    most = summary["tasks"]["most"]
    splits = {name: span["rows"] for name, span in most["splits"].items()}
    assert splits == written.split.value_counts().to_dict()
    means = [written.label[start : start + 2].mean() for start in range(0, 14, 2)]
    assert [period["label"] for period in most["over_time"]] == pytest.approx(means)
    assert any("tasks.none: it has no example" in each for each in summary["warnings"])
    assert "Task none: 0 examples" in run("inspect", "--graph", graph)
    run("labels", "--graph", graph, "--task", "none", "--out", tmp_path / "none.parquet")
