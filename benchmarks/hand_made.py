"""What a team would build without fewhop, on the public linked tables. Needs lightgbm.

That is LightGBM on hand-made features, each of which reads only the rows and labels that were known
at its example's time. imdb has no times, and gets a linear model on keywords.
"""

import json
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, mean_absolute_error, roc_auc_score
from sklearn.preprocessing import normalize

from arguments import parser_of
from harness import spread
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
PUBLISHED_ON_F1 = [
    ["RDL, the GNN of RelBench", "Frozen", "72.6", "4.02"],
    ["RelGNN", "Frozen", "75.3", "3.80"],
    [
        "KumoRFM, pretrained, with no training on the task",
        "Live, without the test period's labels",
        "82.4",
        "2.75",
    ],
    ["KumoRFM-2, likewise", "Live, with earlier labels computed from the rows", "84.6", "–"],
]


def boosted(name: str) -> tuple[list[str], str | None]:
    """Return a task's row of the table, and for f1 also its mean test score on frozen tables."""
    graph, task, make = TASKS[name]
    inputs = make(database := load(graph, task)).to_numpy(np.float32)
    examples = database.sql("FROM examples ORDER BY n").df()
    settings = tuned(inputs, examples)
    models = [fit(inputs, examples, settings | {"seed": seed}) for seed in range(SEEDS)]
    metric, score, scale, digits = (
        ("mae", mean_absolute_error, 1, 2)
        if task == "position"
        else ("roc_auc", roc_auc_score, 100, 1)
    )

    def scores(inputs: np.ndarray, split: str) -> list[float]:
        part = examples["split"] == split
        guesses = (model.predict(inputs[part], num_threads=1) for model in models)
        return [scale * score(examples["target"][part], each) for each in guesses]

    cells = [spread(scores(inputs, split), digits) for split in ("val", "test")]
    row = [name, f"LightGBM on {inputs.shape[1]} features", metric, *cells]
    if graph != "f1":
        return row, None
    stale = make(frozen(load(graph, task))).to_numpy(np.float32)
    return row, f"{np.mean(scores(stale, 'test')):.{digits}f}"


def linear() -> list[str]:
    """Return imdb's row of the table. A film's peers share its director, or one of its actors."""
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
    best = max(found, key=lambda settings: found[settings][0])
    unit = best[0]
    return [
        "imdb",
        f"Linear, on keywords as {unit}",
        "macro_f1",
        *map("{:.1f}".format, found[best]),
    ]


def _peers(films: np.ndarray, people: np.ndarray) -> sparse.csr_array:
    credits = sparse.csr_array((np.ones(len(films)), (films, people)))
    shared = credits @ credits.T
    return shared - sparse.diags_array(shared.diagonal())


def main() -> None:
    parser = parser_of(__doc__)
    names = [*TASKS, "imdb"]
    parser.add_argument("--tasks", nargs="+", choices=names, default=names)
    given, rows, on_frozen = parser.parse_args(), [], {}
    for name in given.tasks:
        row, on_frozen[name] = (linear(), None) if name == "imdb" else boosted(name)
        rows.append(row)
    header = ["Task", "Model", "Metric", "Valid", "Test"]
    given.page.rows("hand-made", header, rows, command="python benchmarks/hand_made.py")
    if {"f1-dnf", "f1-position"} <= on_frozen.keys():
        scores = on_frozen["f1-dnf"], on_frozen["f1-position"]
        given.page.table(
            "published-f1",
            ["Model", "Regime", "f1-dnf", "f1-position"],
            [["Our LightGBM on hand-made features", "Frozen", *scores], *PUBLISHED_ON_F1],
        )


if __name__ == "__main__":
    main()
