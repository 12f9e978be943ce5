"""Scores fewhop on linked tables beside hand-made features, getML and kumo-engine.

The methods share their examples and splits, and read only what was known at each example's time.
A run whose folder under OUT exists is only read, so the same command goes on from where it was
stopped. With --write, the rows of the methods that were not named stay as they are.

getML and kumo-engine are installed on first use, and need Linux, unshare and ip.
"""

import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd

import accuracy
from arguments import parser_of
from fewhop.core.releases.folder import ModelFolder
from harness import spread
from linked.jobs import run_getml, run_kumo
from linked.point_in_time import load
from linked.sources import examples_of, spec_of, write
from linked.tasks import TASKS, Task
from linked.trees import fit, tuned

GUESSES, FEATURES = "guesses.parquet", "features.parquet"
COMMAND = "python benchmarks/linked_peers.py METHOD... --tasks TASK... --seeds N"


class Run(NamedTuple):
    out: Path
    task_name: str
    method: str
    seed: int

    @property
    def task(self) -> Task:
        return TASKS[self.task_name]

    @property
    def folder(self) -> Path:
        """Where its results are kept. fewhop's are the model folders of accuracy.py."""
        home = self.out if self.method == "fewhop" else self.out / self.method
        return home / f"{self.task_name}-{self.seed}"

    @property
    def is_done(self) -> bool:
        if self.method == "fewhop":
            return ModelFolder.at(self.folder).exists
        return (self.folder / GUESSES).exists()


@cache
def examples(task: Task) -> pd.DataFrame:
    return examples_of(spec_of(task.graph), task.name)


def frame(path: Path) -> pd.DataFrame:
    return duckdb.read_parquet(str(path)).df()


def fewhop(run: Run) -> None:
    accuracy.run(run.task_name, run.seed, run.out, [])


def hand_made(run: Run) -> None:
    _boost(run, *_hand_made_inputs(run.task))


def getml(run: Run) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run_getml(run.task, Path(scratch))
        run.folder.mkdir(parents=True, exist_ok=True)
        shutil.move(Path(scratch, FEATURES), run.folder / FEATURES)
        _keep(run, frame(Path(scratch, GUESSES))["guess"])


def getml_lightgbm(run: Run) -> None:
    source = run._replace(method="getml", seed=0)
    if not source.is_done:
        getml(source)
    _boost(run, *_fastprop_inputs(source))


def kumo(run: Run) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run_kumo(run.task, run.seed, Path(scratch))
        _keep(run, frame(Path(scratch, GUESSES))["guess"])


@cache
def _hand_made_inputs(task: Task) -> tuple[np.ndarray, dict[str, Any]]:
    inputs = task.features(load(task.graph, task.name)).to_numpy(np.float32)
    return inputs, tuned(inputs, examples(task))


@cache
def _fastprop_inputs(source: Run) -> tuple[np.ndarray, dict[str, Any]]:
    inputs = frame(source.folder / FEATURES).to_numpy(np.float32)
    return inputs, tuned(inputs, examples(source.task))


def _boost(run: Run, inputs: np.ndarray, settings: dict[str, Any]) -> None:
    rows = examples(run.task)
    trees = fit(inputs, rows, settings | {"seed": run.seed})
    _keep(run, trees.predict(inputs[rows["split"] == "test"], num_threads=1))


def _keep(run: Run, guesses: np.ndarray) -> None:
    run.folder.mkdir(parents=True, exist_ok=True)
    write(pd.DataFrame({"guess": guesses}), run.folder / GUESSES)


class Method(NamedTuple):
    title: str
    train: Callable[[Run], None]
    takes_a_seed: bool = True


METHODS = {
    "fewhop": Method("fewhop's default student", fewhop),
    "hand-made": Method("LightGBM on hand-made features", hand_made),
    "getml": Method("getML: FastProp and its XGBoost", getml, takes_a_seed=False),
    "getml-lightgbm": Method("LightGBM on FastProp's features", getml_lightgbm),
    "kumo": Method("`kumo-engine`", kumo),
}


def score(run: Run) -> float:
    """Return the test score of a run that is done."""
    if run.method != "fewhop":
        return run.task.score(examples(run.task), frame(run.folder / GUESSES)["guess"])
    report = ModelFolder.at(run.folder).current().report()
    return report.models[report.default_model].test * (100 if run.task.binary else 1)


def cell(out: Path, task_name: str, method: str) -> str:
    """Spell the test scores of all the seeds that are done, from seed 0 on."""
    scores, run = [], Run(out, task_name, method, seed=0)
    while run.is_done:
        scores.append(score(run))
        run = run._replace(seed=run.seed + 1)
    return spread(scores, 1 if run.task.binary else 2) if scores else "not run"


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("methods", nargs="+", choices=METHODS)
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS), help="to run")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default="models", help="where the runs are kept")
    given = parser.parse_args()
    for name in given.tasks:
        for method in given.methods:
            for seed in range(given.seeds if METHODS[method].takes_a_seed else 1):
                if not (run := Run(given.out, name, method, seed)).is_done:
                    METHODS[method].train(run)
    header = [f"{name}, {'AUC' if task.binary else 'MAE'}" for name, task in TASKS.items()]
    rows = [
        [METHODS[method].title, *(cell(given.out, name, method) for name in TASKS)]
        for method in given.methods
    ]
    given.page.rows("linked-peers", ["Method", *header], rows, command=COMMAND)


if __name__ == "__main__":
    main()
