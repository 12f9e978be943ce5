import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[1]
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT)
    from loadtest import report
    from loadtest.generators import Target, arrive
    from loadtest.search import Step, search


def run(*command, status=0, **env):
    env = os.environ | {"no_proxy": "127.0.0.1"} | env
    done = subprocess.run(
        list(map(str, command)), cwd=ROOT, env=env, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def locust(server, *options):
    command = sys.executable, "-m", "locust", "-f", "loadtest/locustfile.py", "--host", server.url
    done = run(*command, "--headless", "--json", "-u2", "-r2", "-t2s", *options)
    return {entry["name"] for entry in json.loads(done.stdout)}


def queue(capacity, server_busy=1.0, generator_busy=0.3):
    """A server that takes 1 / `capacity` for each request, and has room for all that wait."""

    def measure(rate, seconds):
        behind = max(rate / capacity - 1, 0) * seconds
        latencies = 1 / capacity + behind / 2, 1 / capacity + behind * 0.99
        answered, throughput = round(rate * seconds), min(rate, capacity)
        return Step(rate, seconds, answered, 0, throughput, *latencies, server_busy, generator_busy)

    return measure


@pytest.mark.parametrize("capacity", [2, 6, 40, 3000])
@pytest.mark.parametrize("error", [0.6, 0.8, 1, 1.25, 1.7])
def test_search_finds_the_capacity_in_bounded_time_from_a_poor_guess(capacity, error):
    curve = search(queue(capacity), capacity * error, 5)
    assert 0.88 * capacity < curve.best.rate < 1.051 * capacity
    assert curve.limit == "server"
    assert sum(step.seconds for step in curve.steps) <= 210


def test_search_says_when_the_server_was_not_the_limit():
    assert search(queue(100, 0.5, 0.98), 100, 5).limit == "load generator"
    assert search(queue(100, 0.5, 0.5), 100, 5).limit == "unclear"
    assert search(queue(1e9), 100, 5).limit == "not reached"


def refusing(rate, seconds):
    return Step(rate, seconds, 98, 2, rate, 1e-3, 1e-3, 1, 0)


def test_quick_refusals_sustain_no_rate():
    curve = search(refusing, 100, 5)
    assert (curve.best, len(curve.steps)) == (None, 1)


def test_report_gives_the_ratio_to_the_teacher_and_its_caveats(capsys, tmp_path):
    curves = {
        "teacher": search(queue(6), 6, 5),
        "genn": search(queue(3000, 0.5, 0.98), 3000, 5),
        "epic": search(refusing, 100, 5),
    }
    report.print_rates(curves)
    text = capsys.readouterr().out
    rows = {line.split(" | ")[0]: line.split(" | ")[3:5] for line in text.splitlines()}
    assert (rows["| genn"][1], rows["| epic"]) == ("500", ["none", ""])
    assert "For genn, k6 ran out of processor time" in text
    report.plot(curves, "$ is not a formula", tmp_path / "latency.png")
    assert (tmp_path / "latency.png").read_bytes().startswith(b"\x89PNG")


def test_locust_writes_only_when_asked_and_then_cleans_up(folder, start_server):
    server = start_server(folder).ready()
    before = server.get("/v1/graph")
    assert locust(server, "Student") == {"genn: stored node", "genn: new node"}
    assert server.get("/v1/graph") == before

    assert {"genn: write", "teacher: stored node"} <= locust(server, "--writes")
    after = server.get("/v1/graph")
    assert after["graph_version"] > before["graph_version"]
    assert (after["nodes"], after["edges"]) == (before["nodes"], before["edges"])


def test_k6_sends_what_it_counts_and_writes_nothing(service):
    if not shutil.which("k6"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("k6 is not installed")

    def predicted():
        return service.metric("fewhop_predicted_nodes_total", model="teacher")

    target = Target(service.url, psutil.Process(service.process.pid))
    before, graph = predicted(), service.get("/v1/graph")
    step = arrive(target, "teacher", 12.5, 1)
    assert step.lost == 0
    assert 0 < step.answered == predicted() - before - 1  # one checks the model's name
    assert service.get("/v1/graph") == graph
    with pytest.raises(SystemExit, match="unknown_model"):
        arrive(target, "absent", 1, 1)


def test_missing_k6_is_named_before_anything_starts(tmp_path):
    done = run(sys.executable, "-m", "loadtest", "--out", tmp_path, status=2, PATH=str(tmp_path))
    assert "needs k6" in done.stderr


def test_locust_is_kept_out_of_the_test_process():
    """It would patch sockets and threads for every other test."""
    assert not {"locust", "pytest_locust"} & set(sys.modules)
