"""Raw text on cora_text: accuracy beside TF-IDF with logistic regression, and what a text costs.

A run whose folder exists is only read. The baselines learn from the same training nodes, and the
validation nodes choose their settings. New nodes are the test nodes that a run never saw, since a
student has learnt the teacher's answer for the text of any other.
"""

import os
import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from arguments import parser_of
from fewhop.core import Predictor
from fewhop.core.graph.layouts import CsrView
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.task import Split
from fewhop.training.data.splits import make_splits
from harness import edge_index, plain_view, race, rows_in, spread
from pages import Page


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


def baseline(view: CsrView, texts: list[str], neighbors: bool) -> np.ndarray:
    """The label that it gives each node."""
    edges, codes = edge_index(view), view.snapshot.examples().codes
    adjacency = csr_array((np.ones(edges.shape[1]), tuple(edges)), (view.rows, view.rows))
    mean = diags_array(1 / adjacency.sum(1).clip(1)) @ adjacency
    train, valid = rows_in(view, Split.TRAIN), rows_in(view, Split.VALID)
    trials = []
    for ngrams, sublinear in product((1, 2), (False, True)):
        terms = TfidfVectorizer(ngram_range=(1, ngrams), sublinear_tf=sublinear, min_df=2)
        x = terms.fit_transform(texts)
        x = hstack([x, mean @ x]).tocsr() if neighbors else x
        for strength in (1, 10, 100, 1_000):
            model = LogisticRegression(C=strength, max_iter=500).fit(x[train], codes[train])
            trials.append(model.predict(x))
    best = max(trials, key=lambda guess: (guess == codes)[valid].mean())
    return np.array(view.classes)[best]


def accuracy(page: Page, folders: list[ModelFolder], view: CsrView, texts: list[str]) -> None:
    truth, ours, theirs = np.array(list(map(view.label, range(view.rows)))), [], []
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
    rows = {
        "The default student": ours,
        "TF-IDF, logistic regression": theirs,
    }
    page.table(
        "text-accuracy",
        ["Accuracy", "Test nodes", "New nodes", "New nodes with no edges"],
        ([name, *map(spread, np.reshape(each, (-1, 3)).T)] for name, each in rows.items()),
    )


def cost(page: Page, folder: ModelFolder, view: CsrView, texts: list[str]) -> None:
    rounds = np.random.default_rng(0).integers(view.rows, size=(21, 100)).tolist()
    around = [list(map(view.id, view.neighbors(row).tolist())) for row in range(view.rows)]
    with Predictor.open(folder.path, models=["default"]) as predictor:

        def ask(row: int, length: int) -> None:
            features = {"text": texts[row][:length] or None}
            predictor.predict([{"features": features, "neighbors": around[row]}])

        cases = {"no text": partial(ask, length=0), "text": partial(ask, length=200)}
        without, with_text = map(np.median, race(cases, rounds).values())
    header = ["A new node with", "Median, as a ratio to one with no text"]
    page.table("text-cost", header, [["200 characters", f"{with_text / without:.2f}"]])


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("part", choices=["accuracy", "cost"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default="models", help="where cora_text-SEED goes")
    given = parser.parse_args()
    first = trained(0, given.out)
    view = plain_view(first)
    texts = [view.features(row)["text"] for row in range(view.rows)]
    if given.part == "cost":
        cost(given.page, first, view, texts)
    else:
        folders = [trained(seed, given.out) for seed in range(given.seeds)]
        accuracy(given.page, folders, view, texts)


if __name__ == "__main__":
    main()
