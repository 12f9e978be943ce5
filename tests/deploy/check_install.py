"""Runs the Dockerfile's serving steps in a clean virtual environment, and serves from it.

It downloads packages and compiles every kernel, so pytest runs it only when given this file.
"""

import os
import shutil
import sys
from pathlib import Path

from deploy.containers import ROOT, Image, Stack, compose, run
from fewhop.training import train
from support.graphs import QUICK, small_dataset

BOTH_STUDENTS = QUICK | {"students": ["genn", "epic"], "epic": {"layers": 2, "search_seconds": 0}}


def copy_context(target):
    """What .dockerignore lets through."""
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if line[0] != "#"]
    everything, *kept, caches = rules
    assert (everything, caches) == ("*", "**/__pycache__")
    for name in (rule.removeprefix("!") for rule in kept):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target / name, ignore=lambda *_: ["__pycache__"])
        else:
            shutil.copy(ROOT / name, target / name)


def build(stack, name):
    env = os.environ | stack.environment(name)
    env["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # the base image has a `python`
    for stage, instruction, text in Image.of(stack.services[name]["build"]["target"]).steps:
        if instruction == "COPY":
            copy_context(Path(stack.moved(text.removeprefix(". "), name)))
        elif instruction == "RUN" and stage != "system":  # that one adds a user to the machine
            line = text.split(maxsplit=1)[1] if text.startswith("--mount") else text
            run(["sh", "-c", stack.moved(line, name)], env=env, cwd=stack.root)


def test_serving_image_serves_with_no_torch_and_compiles_nothing(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    with Stack(tmp_path, compose(), installed=True) as stack:
        build(stack, "student")
        packages = run([tmp_path / "opt/fewhop/bin/pip", "list", "--format", "freeze"])
        assert "fewhop==" in packages
        assert "torch" not in packages
        kernels = Path(stack.environment("student")["NUMBA_CACHE_DIR"])
        compiled = set(kernels.rglob("*.nbc"))
        assert compiled

        train(small_dataset(), stack.volume("models"), config=BOTH_STUDENTS)
        stack.start_redis()
        stack.run("fill")
        student = stack.start("student").ready()
        assert stack.healthy("student")
        version = student.change(upsert_nodes=[{"id": "new"}], add_edges=[["new", "acct-0001"]])
        body = {"nodes": ["new", {"neighbors": ["new"]}], "min_graph_version": version}
        assert set(student.post("/v1/compare", body)["results"]) == {"teacher", "genn", "epic"}
        assert student.get("/v1/graph/nodes/new")["degree"] == 1
        assert student.http.get("/", follow_redirects=True).status_code == 200
        assert set(kernels.rglob("*.nbc")) == compiled
