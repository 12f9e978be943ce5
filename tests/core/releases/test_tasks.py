"""The releases of several tasks, in a model folder, a store and a backup."""

import csv
import json
import shutil

import pytest

from fewhop.core import FewhopError, Predictor
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.registry import ReleaseRegistry
from support.commands import run
from support.tasks import ACCOUNT, AT, TASKS, add_copy, damage


@pytest.fixture
def folder(three_tasks, tmp_path):
    return shutil.copytree(three_tasks, tmp_path / "model")


def currents(*place):
    tasks = json.loads(run("releases", *place, "--json"))["tasks"]
    return {name: (each["current"], each["held"]) for name, each in tasks.items()}


@pytest.mark.parametrize(
    ("store_url", "in_store"), [("sqlite", False), ("redis", True)], indirect=["store_url"]
)
def test_each_task_has_its_own_numbers_history_and_hold(folder, store_url, in_store):
    if in_store:
        run("graph", "fill", folder, "--store", store_url)
    catalog = Catalog.open(ModelFolder(folder), None)
    assert [add_copy(catalog.for_task(task)) for task in ("spend", "spend", "fraud")] == [2, 3, 2]
    for task, number in (("spend", 3), ("fraud", 2), ("spend", 2)):
        run("promote", folder, number, "--task", task)
    assert "Release 3 " in run("rollback", folder, "--task", "spend")
    expected = {"fraud": (2, False), "in.use": (1, False), "spend": (3, True)}
    assert currents(folder) == expected
    assert catalog.all.default() is None  # The three were trained together.
    if in_store:
        assert currents(folder.with_name("none"), "--store", store_url) == expected
    one = json.loads(run("releases", folder, "--task", "spend", "--json"))
    assert [each["release"] for each in one["releases"]] == [1, 2, 3]
    with pytest.raises(FewhopError, match="No release is known to have been current before 1"):
        run("rollback", folder, "--task", "in.use")


@pytest.mark.parametrize("command", [("promote", 1), ("rollback",), ("predict", ACCOUNT)])
def test_command_lists_the_tasks_if_it_is_given_none_or_a_wrong_one(three_tasks, command):
    name, *more = command
    for given in ((), ("--task", "../releases"), ("--task", "")):
        with pytest.raises(FewhopError, match=r"fraud, in\.use, spend") as refusal:
            run(name, three_tasks, *more, *given)
        assert refusal.value.code == ("unknown_task" if given else "task_needed")


def test_release_that_was_copied_from_another_task_is_refused(folder):
    shutil.copytree(folder / "releases/1", folder / "tasks/spend/releases/2")
    with pytest.raises(FewhopError, match='trained for another task, "fraud"'):
        run("promote", folder, 2, "--task", "spend")


def test_restore_gives_back_the_task_that_was_lost_and_leaves_the_others(folder, tmp_path):
    url, backup = f"sqlite:///{tmp_path}/store.sqlite", tmp_path / "backup"
    run("graph", "fill", folder, "--store", url)
    catalog = Catalog.open(ModelFolder(folder), url)
    run("promote", folder, add_copy(catalog.for_task("spend")), "--task", "spend")
    run("graph", "backup", folder, backup)
    run("promote", folder, add_copy(catalog.for_task("fraud")), "--task", "fraud")
    entry = ReleaseRegistry(catalog.store).index().tasks["spend"].get(2)
    catalog.store.put_part(entry.key, 0, b"rot")

    run("graph", "restore", folder, backup, "--replace")
    run("graph", "restore", tmp_path / "none", backup, "--store", f"{url}-new")
    for store, fraud in ((url, 2), (f"{url}-new", 1)):
        with Predictor.open(tmp_path / "none", store=store) as predictor:
            assert predictor.tasks == list(TASKS)
            replies = [predictor.predict([ACCOUNT], task=task) for task in ("fraud", "spend")]
        assert [reply.release for reply in replies] == [fraud, 2]


def test_index_of_one_task_is_stored_as_it_always_was(linked, tmp_path):
    folder, url = shutil.copytree(linked, tmp_path / "model"), f"sqlite:///{tmp_path}/store.sqlite"
    run("graph", "fill", folder, "--store", url)
    index = json.loads(Catalog.open(ModelFolder(folder), url).store.index())
    assert list(index) == ["format", "graph_id", "current", "last", "releases", "checksum"]
    assert index["format"] == 1


def test_predictor_and_command_answer_each_task_though_another_is_damaged(folder, tmp_path):
    damage(folder / "releases/1")
    run("predict", folder, ACCOUNT, "--task", "spend", "--at", AT, "--out", tmp_path / "out.csv")
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    with Predictor.open(folder) as every, Predictor.open(folder, task="spend") as one:
        for reply in (every.predict([ACCOUNT], task="spend", at=AT), one.predict([ACCOUNT], at=AT)):
            assert reply.task == row["task"] == "spend"
            assert reply.predictions[0].value == pytest.approx(float(row["value"]), abs=1e-4)
        with pytest.raises(FewhopError, match=r"could not be loaded.*checksum"):
            every.predict([ACCOUNT], task="fraud")
        with pytest.raises(FewhopError, match="several tasks"):
            every.predict([ACCOUNT])
