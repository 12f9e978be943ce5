"""How late rows come, on a server and in the graph that its release was trained on."""

import json
import re
import shutil
import time

import pytest

from deploy.containers import ROOT, run, tool
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.release import write_release
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import format_time
from fewhop.service.engine import watcher
from fewhop.training.evaluation.held_out import usual_lateness
from support import linked as small
from support.processes import eventually

HOUR, DAY = 3_600, 86_400
ROWS = "fewhop_row_lateness_seconds"


@pytest.fixture
def folder(linked, tmp_path):
    return shutil.copytree(linked, tmp_path / "model")


def logins(*ages):
    return [{"account_id": "a1500", "device_id": "d1", "at": time.time() - age} for age in ages]


def test_release_has_the_wait_that_nine_in_ten_new_rows_kept_within():
    view = small.empty()
    for hours in range(1, 21):
        at, sent = (format_time(small.day(each)) for each in (hours, hours + hours / 24))
        rows = [("logins", {"account": "a", "at": at}), ("accounts", {"id": "a", "limit": hours})]
        if hours == 1:  # Its later versions are no new rows.
            rows[1][1]["at"] = at
        view = view.apply(small.change_of(rows, at=sent)).committed()
    view = view.apply(Change(remove_rows={"accounts": ["a"]}))
    found = usual_lateness(view.compacted()).seconds
    assert found == {"accounts": pytest.approx(HOUR), "logins": pytest.approx(18 * HOUR)}


def test_each_new_row_counts_once_on_the_server_that_stored_it(folder, start_app):
    writer, follower = start_app(folder, models=["history"]), start_app(folder, models=["history"])
    old = logins(30 * DAY)
    account = {"account_id": "new", "signup_at": time.time() - 20}
    change = {"upsert_rows": {"logins": logins(-30, 3 * HOUR) + old, "accounts": [account]}}
    for _ in range(2):
        writer.post("/v1/graph/changes", change, **{"Idempotency-Key": "once"})
    writer.predict("a1500", model="history", assume={"upsert_rows": {"logins": logins(DAY)}})
    writer.change(upsert_rows={"accounts": [{"account_id": "a1500", "country": "FR"}]})
    version = writer.change(remove_rows={"logins": old, "accounts": ["a1501"]})
    follower.get("/v1/graph", min_graph_version=version)

    bounds = ("1.0", "7200.0", "14400.0", "2.4192e+06", "+Inf")
    counts = [writer.metric(f"{ROWS}_bucket", table="logins", le=bound) for bound in bounds]
    assert counts == [1, 1, 2, 2, 3]
    assert writer.metric(f"{ROWS}_sum", table="logins") == pytest.approx(
        30 * DAY + 3 * HOUR, abs=60
    )
    assert writer.metric(f"{ROWS}_count", table="accounts") == 1
    assert (writer.metric(f"{ROWS}_count"), follower.metric(f"{ROWS}_count")) == (4, 0)


def test_late_feed_fires_an_alert_and_a_prompt_one_none(folder, start_app, tmp_path):
    """A scrape stands for a minute."""
    app, scrapes = start_app(folder, models=["history"]), []
    for _ in range(15):
        text = app.http.get("/metrics").text
        scrapes.append(dict(re.findall(r"^(fewhop_\w+_lateness\S+) (.*)", text, re.MULTILINE)))
        payments = [{"payer": "a1500", "at": time.time() - 2}] * 10
        app.change(upsert_rows={"logins": logins(9 * DAY) * 10, "payments": payments})
    series = [
        {"series": name, "values": " ".join(each[name] for each in scrapes)} for name in scrapes[0]
    ]
    expected = {
        "expr": 'count by (table) (ALERTS{alertname="FewhopRowsLate", alertstate="firing"})',
        "eval_time": "14m",
        "exp_samples": [{"labels": '{table="logins"}', "value": 1}],
    }
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [expected]}
    rules = {"rule_files": [str(ROOT / "deploy/prometheus/alerts.yml")], "tests": [case]}
    (tmp_path / "test.yml").write_text(json.dumps(rules))
    run([tool("promtool"), "test", "rules", tmp_path / "test.yml"])


def test_release_that_records_no_lateness_serves_and_is_compared_with_nothing(
    folder, start_app, monkeypatch
):
    def write(path, number, _):
        first = catalog.fetch(1)
        files = {name: first.read(name) for name in first.manifest.checksums}
        del files["lateness.json"]
        fields = first.manifest.model_dump(exclude={"checksums"}) | {"release": number}
        write_release(path, files, **fields)

    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.01)
    app, catalog = start_app(folder, models=["history"]), Catalog(ModelFolder.at(folder), None)
    series = 'fewhop_release_lateness_seconds{table="logins",task="fraud"}'
    assert f"{series} 0.0\n" in app.http.get("/metrics").text
    catalog.promote(catalog.add(write), by_hand=True)
    eventually(lambda: app.predict("a1500", model="history")["release"] == 2)
    assert f"{series} NaN\n" in app.http.get("/metrics").text
