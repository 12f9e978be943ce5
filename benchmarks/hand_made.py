"""What a team would build without fewhop, on the public linked tables. Needs lightgbm.

That is LightGBM on hand-made features, each of which reads only the rows and labels that were known
at its example's time. imdb has no times, and gets a linear model on keywords.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, mean_absolute_error, roc_auc_score
from sklearn.preprocessing import normalize

from harness import spread, table
from linked import features
from linked.point_in_time import frozen, load
from linked.sources import DATA
from linked.trees import fit, tuned

SEEDS = 3
TASKS = {
    "f1-dnf": ("f1", "dnf", features.f1),
    "f1-position": ("f1", "position", features.f1),
    "bitcoin_otc": ("bitcoin_otc", "distrusted", features.bitcoin_otc),
    "stack_travel": ("stack_travel", "engagement", features.stack_travel),
}


def boosted(name: str) -> Iterator[list[str]]:
    graph, task, make = TASKS[name]
    inputs = make(database := load(graph, task)).to_numpy(np.float32)
    examples = database.sql("FROM examples ORDER BY n").df()
    settings = tuned(inputs, examples)
    models = [fit(inputs, examples, settings | {"seed": seed}) for seed in range(SEEDS)]
    metric, score, scale, digits = (
        ("MAE", mean_absolute_error, 1, 2)
        if task == "position"
        else ("ROC-AUC", roc_auc_score, 100, 1)
    )

    def cell(inputs: np.ndarray, split: str) -> str:
        part = examples["split"] == split
        guesses = (model.predict(inputs[part], num_threads=1) for model in models)
        return spread([scale * score(examples["target"][part], each) for each in guesses], digits)

    valid = cell(inputs, "val")
    yield [name, f"LightGBM on {inputs.shape[1]} features", metric, valid, cell(inputs, "test")]
    if graph == "f1":
        stale = make(frozen(load(graph, task))).to_numpy(np.float32)
        yield [name, "The same, on frozen tables", metric, valid, cell(stale, "test")]


def linear() -> Iterator[list[str]]:
    """A film's peers share its director, or one of its actors."""
    films, cast = (pd.read_csv(DATA / "imdb" / f"{name}.csv") for name in ("movies", "cast"))
    assert (films["movie_id"] == films.index).all()
    train, genre = (films["split"] == "train").to_numpy(), films["genre"].to_numpy()
    peers = [_peers(films["movie_id"], films["director_id"]), _peers(*cast.to_numpy().T)]
    known = sparse.csr_array(pd.get_dummies(genre).to_numpy(float) * train[:, None])
    labels = sparse.hstack([normalize(each @ known, "l1") for each in peers])
    found = {}
    for unit, reader in (("phrases", json.loads), ("words", "word")):
        own = TfidfVectorizer(analyzer=reader).fit_transform(films["plot_keywords"].fillna("[]"))
        theirs = [normalize(each @ own) for each in peers]
        for weight, pooled, share, strength in product((0.5, 1), (0, 1), (0, 0.2), (0.3, 3)):
            blocks = [own, *(weight * each for each in theirs)]
            inputs = sparse.hstack([*([sum(blocks)] if pooled else blocks), share * labels], "csr")
            model = LogisticRegression(C=strength, class_weight="balanced")
            guess = model.fit(inputs[train], genre[train]).predict(inputs)
            found[unit, weight, pooled, share, strength] = [
                100 * f1_score(genre[part], guess[part], average="macro")
                for part in (films["split"] == "val", films["split"] == "test")
            ]
    for unit in ("phrases", "words"):
        best = max((s for key, s in found.items() if key[0] == unit), key=lambda s: s[0])
        yield ["imdb", f"Linear, on keywords as {unit}", "Macro-F1", *map("{:.1f}".format, best)]


def _peers(films: np.ndarray, people: np.ndarray) -> sparse.csr_array:
    credits = sparse.csr_array((np.ones(len(films)), (films, people)))
    shared = credits @ credits.T
    return shared - sparse.diags_array(shared.diagonal())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*TASKS, "imdb"]
    parser.add_argument("--tasks", nargs="+", choices=names, default=names)
    rows = (
        row
        for name in parser.parse_args().tasks
        for row in (linear() if name == "imdb" else boosted(name))
    )
    table(["Task", "Model", "Metric", "Valid", "Test"], list(rows))


if __name__ == "__main__":
    main()
