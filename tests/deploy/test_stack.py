"""The compose file's own commands and environment, as local processes."""

import json
import math
import re
import shutil
import time

import pytest
import redis

from deploy.containers import ROOT, Stack, compose, tool
from support.processes import eventually

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/fewhop.json").read_text())
CHANGE = {"upsert_nodes": [{"id": "any"}]}


@pytest.fixture(scope="module")
def stack(trained, tmp_path_factory):
    keys = {"FEWHOP_API_KEY": "writes", "FEWHOP_READ_KEY": "reads,also-reads"}
    services = compose("loadtest", LOAD_RATE="10", LOAD_SECONDS="1", FEWHOP_SHADOW="1", **keys)
    with Stack(tmp_path_factory.mktemp("stack"), services) as stack:
        shutil.copytree(trained, stack.volume("models"), dirs_exist_ok=True)
        stack.redis = stack.start_redis()
        stack.run("fill")
        started = [stack.start(name) for name in ("student", "teacher")]
        stack.student, stack.teacher = (server.ready("writes") for server in started)
        yield stack


def test_write_to_either_service_reaches_predictions_on_both(stack):
    servers = {"genn": stack.student, "teacher": stack.teacher}
    for name, writer in servers.items():
        node = {"id": f"via-{name}", "features": {"orders": 3}}
        version = writer.change(upsert_nodes=[node], add_edges=[[node["id"], "acct-0001"]])
        body = {"nodes": [node["id"]], "min_graph_version": version}
        compared = stack.student.post("/v1/compare", body)["results"]
        for model, server in servers.items():
            reply = server.post("/v1/predict", body)
            assert (reply["model"], reply["graph_version"]) == (model, version)
            assert reply["predictions"] == compared[model]["predictions"]


def test_key_that_is_set_is_needed(stack):
    for key, status in {"wrong": 401, "reads": 403}.items():
        headers = {"Authorization": f"Bearer {key}"}
        response = stack.student.http.post("/v1/graph/changes", json=CHANGE, headers=headers)
        assert response.status_code == status


def test_stack_as_it_comes_is_filled_once_and_recovers_from_the_rescued_volume(trained, tmp_path):
    with Stack(tmp_path, compose()) as stack:
        shutil.copytree(trained, stack.volume("models"), dirs_exist_ok=True)
        stack.start_redis()
        stack.run("fill")
        student = stack.start("student").ready()
        version = student.change(upsert_nodes=[{"id": "answered"}])
        assert "already holds" in stack.run("fill")
        # As with a nightly refresh, which has no folder, only the store gets this release.
        stack.run(
            "fill", "threshold", "/nowhere", "--precision", "0.5", "--positive-class", "fraud"
        )
        eventually(lambda: student.predict("answered")["release"] == 2)
        time.sleep(1)  # A replica looks at the store's releases four times a second.

        with redis.Redis("127.0.0.1", stack.ports["redis"], protocol=2) as store:
            store.flushall()
        (rescued,) = eventually(lambda: list(stack.volume("rescued").glob("*.snapshot")))
        student.kill()
        assert "fewhop graph restore" in stack.run("fill", status=2)
        assert "is empty" in stack.run("student", status=2)

        path = f"/var/cache/fewhop/rescued/{rescued.name}"
        stack.run("fill", "graph", "restore", "/models", path)
        assert "already holds" in stack.run("fill")
        reply = stack.start("student").ready().predict("answered")
        assert (reply["graph_version"], reply["release"]) == (version, 2)


def test_redis_has_the_settings_that_servers_ask_for_and_survives_a_crash(stack):
    assert not re.search("appendonly|appendfsync|maxmemory", stack.student.log)
    version = stack.student.change(upsert_nodes=[{"id": "before-the-crash"}])
    stack.redis.kill()
    assert not stack.healthy("redis")
    stack.redis = stack.start_redis()
    eventually(lambda: stack.teacher.http.post("/v1/graph/changes", json=CHANGE).is_success)
    assert stack.teacher.predict("before-the-crash", model="teacher")["graph_version"] > version
    assert stack.teacher.metric("fewhop_store_resets_total") == 0
    eventually(lambda: stack.student.get("/readyz")["store"] == "ok")


def test_health_check_passes_only_where_a_server_answers(stack, tmp_path):
    assert stack.healthy("student")
    assert stack.healthy("teacher")
    assert not Stack(tmp_path, stack.services).healthy("student")


def test_train_job_leaves_a_release_that_is_there(stack):
    assert "nothing is trained" in stack.run("train")
    assert [path.name for path in (stack.volume("models") / "releases").iterdir()] == ["1"]


def test_load_test_reaches_the_student(stack):
    tool("k6")
    before = stack.student.metric("fewhop_predicted_nodes_total", model="genn")
    stack.run("loadtest")
    assert stack.student.metric("fewhop_predicted_nodes_total", model="genn") > before


def test_every_query_of_the_dashboard_has_data(stack):
    tool("prometheus")
    stack.start("prometheus")
    waiting = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
    elsewhere = "interval_width|lateness|follow"  # These are of regressions and of linked tables.
    waiting = [each for each in waiting if not re.search(elsewhere, each["expr"])]

    def answered(target):
        query = re.sub(r"\$__(range|rate_interval)", "1m", target["expr"])
        series = stack.query(query.replace("$task", ".*"))
        # A plain graph's series name no task.
        named = set(re.findall(r"{{(\w+)}}", target["legendFormat"])) - {"task"}
        assert all(named <= labels.keys() for labels, _ in series), target
        return any(math.isfinite(value) for _, value in series)

    def all_answered():
        stack.student.post("/v1/compare", {"nodes": ["acct-0001"]})
        stack.teacher.change(**CHANGE)
        assert stack.student.http.post("/v1/predict", json={"nodes": ["?"]}).status_code == 404
        waiting[:] = [target for target in waiting if not answered(target)]
        return not waiting and len(stack.query("up == 1")) == 2

    try:
        eventually(all_answered, pause=0.25)
    finally:
        assert not waiting
