"""Two real processes under torchrun, on gloo."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from fewhop.core import Predictor

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    place = tmp_path_factory.mktemp("team")
    torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"
    done = subprocess.run(
        [sys.executable, *torchrun, "--nproc-per-node", "2", HERE / "torchrun_worker.py"],
        cwd=place,
        env=os.environ
        | {"PYTHONPATH": str(HERE.parents[1]), "FEWHOP_CACHE_DIR": str(place / "cache")},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return place, done, [torch.load(place / f"{rank}.pt") for rank in range(2)]


def test_two_processes_take_the_steps_of_one_on_the_whole_batch(run):
    for found in run[2]:
        torch.testing.assert_close(found["shared"], found["alone"])
    assert sorted(row for found in run[2] for row in found["rows"]) == list(range(40))


def test_every_network_ends_alike_in_both_and_one_release_is_written(run):
    place, done, (first, second) = run
    assert len(first["networks"]) > 5
    torch.testing.assert_close(first["networks"], second["networks"], rtol=0, atol=0)
    report = json.loads(done.stdout)
    assert min(report["models"][name]["test"] for name in ("teacher", "context")) > 0.6
    assert [path.name for path in (place / "model/releases").iterdir()] == ["1"]
    assert Predictor.open(place / "model").predict(["acct-0001"]).release == 1


def test_linked_tables_end_alike_in_both_through_a_refit(run):
    """The first round fits the teacher's four networks and three students. The second fits the
    same, but for any network that the teacher has left out."""
    first, second = (found["linked"] for found in run[2])
    assert 7 + 4 <= len(first) <= 7 + 7
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_processes_with_different_settings_are_refused(run):
    assert all("different graphs or settings" in found["refusal"] for found in run[2])
