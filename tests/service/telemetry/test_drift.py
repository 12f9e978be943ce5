"""The alerts about drift, on what a running service's /metrics gave."""

import json
import shutil

import numpy as np
import pytest

from deploy.containers import ROOT, run, tool
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.graph.layouts import CsrSnapshot, view_of
from fewhop.core.inference.gaps import MISSING, Gaps
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.times import format_time
from fewhop.service.telemetry import drift
from fewhop.training.data.splits import EvalData
from fewhop.training.evaluation.held_out import _columns
from support.apps import App

MAX_COLUMNS = 64
IDS = [f"acct-{number:04d}" for number in range(600)]
MINUTES = 30


@pytest.fixture(autouse=True)
def _every_sampled_node(monkeypatch):
    monkeypatch.setattr(drift, "BUDGET_SECONDS", 10)
    drift._random.seed(0)


def scraped(app):
    lines = (line.rpartition(" ") for line in app.http.get("/metrics").text.splitlines())
    return {
        series: value
        for series, _, value in lines
        if series.startswith("fewhop_") and "_created" not in series and "_seconds_" not in series
    }


DRIFT_ALERTS = "Fewhop(Agreement|Confidence|Intervals|Many|Column|Flagged|Scores).*"


def check_alerts(tmp_path, scrapes, expected):
    """A scrape stands for a minute. `expected` has the alerts that have fired by each minute."""
    query = (
        'count by (alertname, table, column, gap) (max_over_time(ALERTS{alertstate="firing"}[1d]))'
    )
    series = [
        {"series": name, "values": " ".join(each.get(name, "_") for each in scrapes)}
        for name in scrapes[-1]
    ]
    tests = [
        {
            "expr": query.replace('"firing"', f'"firing", alertname=~"{names}"'),
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": labels, "value": 1} for labels in alerts],
        }
        for minute, names, alerts in expected
    ]
    case = {"interval": "1m", "input_series": series, "promql_expr_test": tests}
    rules = {"rule_files": [str(ROOT / "deploy/prometheus/alerts.yml")], "tests": [case]}
    (tmp_path / "test.yml").write_text(json.dumps(rules))
    run([tool("promtool"), "test", "rules", tmp_path / "test.yml"])


def test_nulled_column_fires_an_alert_and_ordinary_traffic_none(folder, tmp_path):
    random, scrapes = np.random.default_rng(0), []
    with App(folder, models=["genn"]) as app:
        for minute in range(MINUTES + 16):
            ids = random.choice(IDS, 50).tolist()
            if minute <= MINUTES:
                app.predict(*ids)
            else:  # half in the request, and half in the graph
                broken = {"orders": None, "device": f"new-{minute}"}
                nodes = [{"id": each, "features": broken} for each in ids]
                app.change(upsert_nodes=nodes[:25])
                app.predict(*ids[:25], *nodes[25:])
            scrapes.append(scraped(app))
    assert scrapes[0].keys() == scrapes[-1].keys()
    gaps = [
        '{alertname="FewhopColumnGaps", column="orders", gap="missing"}',
        '{alertname="FewhopColumnGaps", column="device", gap="unknown"}',
    ]
    check_alerts(tmp_path, scrapes, [(MINUTES, DRIFT_ALERTS, []), (MINUTES + 15, ".*Gaps", gaps)])


def test_nulled_column_of_a_linked_table_fires_an_alert(linked, tmp_path):
    scrapes = []
    with App(shutil.copytree(linked, tmp_path / "model"), models=["default"]) as app:
        view = app.dispatcher.replica.view
        seeds = view.snapshot.examples().seeds[-500:]
        for minute in range(MINUTES + 16):
            drawn = seeds[np.random.default_rng(minute).choice(len(seeds), 12)]
            for node, time in zip(view.ids_of(drawn), drawn.times.tolist(), strict=True):
                at = format_time(time + 1)
                row = {"payer": node, "payee": "a1000", "amount": None, "at": at}
                assume = {"upsert_rows": {"payments": [row]}} if minute > MINUTES else None
                app.post("/v1/predict", {"nodes": [node], "at": at, "assume": assume})
            scrapes.append(scraped(app))
    gaps = ['{alertname="FewhopColumnGaps", table="payments", column="amount", gap="missing"}']
    check_alerts(tmp_path, scrapes, [(MINUTES, DRIFT_ALERTS, []), (MINUTES + 15, ".*Gaps", gaps)])


def test_values_are_counted_as_they_were_at_the_requests_time(linked, tmp_path):
    with App(shutil.copytree(linked, tmp_path / "model"), models=["history"]) as app:

        def gaps_after(**options):
            app.predict("own", model="history", **options)
            return app.metric("fewhop_column_gaps_total", column="country", gap="missing")

        account = {"account_id": "own", "signup_at": "2025-01-01", "country": "DE"}
        cleared = {"upsert_rows": {"accounts": [account | {"country": None}]}}
        app.change(upsert_rows={"accounts": [account]})
        app.change(**cleared, at="2025-06-01")
        app.change(remove_rows={"accounts": ["own"]})
        assert gaps_after(at="2025-05-01") == 0
        assert gaps_after(at="2025-07-01") == 1
        assert gaps_after(at="2025-05-01", assume=cleared) == 2


def test_flagged_nodes_and_scores_are_counted_as_the_replies_have_them(folder):
    with App(folder, models=["genn"]) as app:
        app.post("/v1/console/models/genn/predict", {"nodes": IDS[:9]})  # which are only trials
        given = app.predict(*IDS[::10])["predictions"]
        edges = app.dispatcher.releases.only.reference.baseline.models["genn"].edges
        counts = np.histogram([each["confidence"] for each in given], [0, *edges, 1])[0]
        assert [app.metric("fewhop_score_bins_total", bin=str(at)) for at in range(10)] == [*counts]
        flagged = sum(each["label"] != "genuine" for each in given)
        assert 0 < app.metric("fewhop_flagged_nodes_total") == flagged
        assert app.metric("fewhop_release_score_share", bin="3") == pytest.approx(0.1, abs=0.01)


def test_release_without_the_training_figures_serves_and_has_no_such_series(tmp_path):
    with App(shutil.copytree(ROOT / "tests/stored/format-1/model", tmp_path / "model")) as app:
        app.post("/v1/predict", {"nodes": [{}]})
        assert not [name for name in scraped(app) if "_gap" in name or "score_" in name]


def test_columns_past_the_limit_go_together_and_a_gap_in_any_still_shows():
    features = np.ones((20, 500))
    features[:10, 400] = features[19, 300] = np.nan
    ids, labels = list(map(str, range(20))), np.zeros((20, 2))
    edges, rows = np.empty((2, 0), int), np.arange(19)
    view = view_of(
        CsrSnapshot.build(ids, edges, features, labels, FeatureSchema.numbered(500), ["a"])
    )
    scaling = Scaling(tuple(Input(column=f"x{at}") for at in range(500)))
    columns = _columns(EvalData(view, None, view.snapshot.examples(), rows, rows, rows), scaling)
    assert len(columns) == MAX_COLUMNS + 1
    assert {each.name: each.missing for each in columns if each.missing} == {"x400": 10 / 19}
    (gaps := Gaps(columns, scaling.inputs)).add(view, view.seeds([19], at=0))
    assert [counts[MISSING] for counts in gaps.counts] == [0] * MAX_COLUMNS + [1]
