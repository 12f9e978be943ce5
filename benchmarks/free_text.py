"""Raw text on cora_text: accuracy beside TF-IDF with logistic regression, and what a text costs.

A run whose folder exists is only read. The baselines learn from the same training nodes, and the
validation nodes choose their settings. New nodes are the test nodes that a run never saw, since a
student has learnt the teacher's answer for the text of any other.
"""

import argparse
import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from fewhop.core import Predictor
from fewhop.core.graph.csr.layers import LABEL, STATE
from fewhop.core.graph.view import GraphView
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.task import Split
from fewhop.training.data.splits import make_splits
from harness import first_view, medians, race, spread, table


def trained(seed: int, out: Path) -> ModelFolder:
    folder = ModelFolder.at(out / f"cora_text-{seed}")
    if not folder.exists:
        data = Path(os.environ.get("FEWHOP_DATA_DIR", ".")).expanduser() / "cora_text"
        files = "--edges", data / "edges.csv", "--nodes", data / "nodes.csv.gz"
        options = "--label", "label", "--text", "text", "--seed", str(seed), "--out", folder.path
        command = (
            sys.executable,
            "-m",
            "fewhop.cli",
            "train",
            "--known-labels=training",
            *files,
            *options,
        )
        subprocess.run(command, stdout=sys.stderr, check=True)
    return folder


def rows_of(view: GraphView, state: Split) -> np.ndarray:
    return np.flatnonzero(view.snapshot.arrays.labels[:, STATE] == state)


def baseline(view: GraphView, texts: list[str], neighbors: bool) -> np.ndarray:
    """The label that it gives each node."""
    indptr, indices, _, _, labels = view.snapshot.arrays
    mean = diags_array(1 / np.diff(indptr).clip(1)) @ csr_array(
        (np.ones(len(indices)), indices, indptr), (view.rows, view.rows)
    )
    train, valid = rows_of(view, Split.TRAIN), rows_of(view, Split.VALID)
    trials = []
    for ngrams, sublinear in product((1, 2), (False, True)):
        terms = TfidfVectorizer(ngram_range=(1, ngrams), sublinear_tf=sublinear, min_df=2)
        x = terms.fit_transform(texts)
        x = hstack([x, mean @ x]).tocsr() if neighbors else x
        for strength in (1, 10, 100, 1_000):
            model = LogisticRegression(C=strength, max_iter=500).fit(x[train], labels[train, LABEL])
            trials.append(model.predict(x))
    best = max(trials, key=lambda codes: (codes == labels[:, LABEL])[valid].mean())
    return np.array(view.classes)[best]


def accuracy(folders: list[ModelFolder], view: GraphView, texts: list[str]) -> None:
    truth, ours, theirs, names = np.array(list(map(view.label, range(view.rows)))), [], [], []
    linked, alone = (baseline(view, texts, neighbors) for neighbors in (True, False))
    for seed, folder in enumerate(folders):
        data = make_splits(view.snapshot, "inductive", seed)[1]
        cases = [
            (data.test, map(view.id, data.test.tolist()), linked),
            (data.unseen, map(view.id, data.unseen.tolist()), linked),
            (data.unseen, ({"features": {"text": texts[row]}} for row in data.unseen), alone),
        ]
        with Predictor.open(folder.path, models=["default"]) as predictor:
            for rows, nodes, peer in cases:
                reply = predictor.predict(nodes)
                ours.append(100 * np.mean([p.label for p in reply.predictions] == truth[rows]))
                theirs.append(100 * np.mean(peer[rows] == truth[rows]))
        names.append(reply.model)
    rows = {
        f"The default student ({', '.join(names)})": ours,
        "TF-IDF, logistic regression": theirs,
    }
    table(
        ["Accuracy", "Test nodes", "New nodes", "New nodes with no edges"],
        ([name, *map(spread, np.reshape(each, (-1, 3)).T)] for name, each in rows.items()),
    )


def cost(folder: ModelFolder, view: GraphView, texts: list[str]) -> None:
    rounds = np.random.default_rng(0).integers(view.rows, size=(21, 100)).tolist()
    around = [list(map(view.id, view.neighbors(row).tolist())) for row in range(view.rows)]
    with Predictor.open(folder.path, models=["default"]) as predictor:
        for title, edges in {"A new node": around, "With no edges": [[]] * view.rows}.items():

            def ask(row: int, length: int, edges: list = edges) -> None:
                features = {"text": texts[row][:length] or None}
                predictor.predict([{"features": features, "neighbors": edges[row]}])

            cases = {"no text": lambda r: ask(r, 0), "200 characters": lambda r: ask(r, 200)}
            medians(title, race(cases, rounds), "no text")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "cost"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default="models", help="where cora_text-SEED goes")
    given = parser.parse_args()
    view = first_view(first := trained(0, given.out))
    texts = [view.features(row)["text"] for row in range(view.rows)]
    if given.part == "cost":
        cost(first, view, texts)
    else:
        accuracy([trained(seed, given.out) for seed in range(given.seeds)], view, texts)


if __name__ == "__main__":
    main()
