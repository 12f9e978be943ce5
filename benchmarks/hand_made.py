"""The hand-made baselines that linked_peers.py leaves out.

imdb has no times, and gets a linear model on keywords. On f1, the trees of linked_peers.py are
scored on frozen tables, as most published models are.
"""

import json
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize

from arguments import parser_of
from linked.point_in_time import frozen, load
from linked.sources import DATA
from linked.tasks import TASKS, Task
from linked.trees import fit, tuned

SEEDS = 3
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


def on_frozen_tables(task: Task) -> float:
    """Return the mean test score of trees that read no row from after the test period's start."""
    database = frozen(load(task.graph, task.name))
    inputs = task.features(database).to_numpy(np.float32)
    examples = database.sql("FROM examples ORDER BY n").df()
    settings, test = tuned(inputs, examples), inputs[examples["split"] == "test"]
    models = (fit(inputs, examples, settings | {"seed": seed}) for seed in range(SEEDS))
    return np.mean([task.score(examples, model.predict(test, num_threads=1)) for model in models])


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
    page = parser_of(__doc__).parse_args().page
    page.table("hand-made", ["Task", "Model", "Metric", "Valid", "Test"], [linear()])
    dnf, position = (on_frozen_tables(TASKS[name]) for name in ("f1-dnf", "f1-position"))
    ours = ["Our LightGBM on hand-made features", "Frozen", f"{dnf:.1f}", f"{position:.2f}"]
    header = ["Model", "Regime", "f1-dnf", "f1-position"]
    page.table("published-f1", header, [ours, *PUBLISHED_ON_F1])


if __name__ == "__main__":
    main()
