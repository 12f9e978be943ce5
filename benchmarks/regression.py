"""Predicts the 2012 election margin of US counties with the defaults, beside boosted trees.

The default student's figures come from a running service, and must be those of its report. A run
whose folder exists is only read.
"""

import os
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_absolute_error, r2_score

from arguments import parser_of
from fewhop.client import Client
from fewhop.core.graph.layouts import CsrView
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.graph import NODES
from fewhop.core.schema.labels import code_numbers
from fewhop.core.schema.task import Split
from fewhop.training import Dataset, train
from harness import edge_index, plain_view, rows_in, serving


def trees(view: CsrView, values: np.ndarray, seed: int) -> np.ndarray:
    """On a node's features, and the mean of its neighbours' features and training values."""
    features, edges = view.snapshot.table(NODES).values, edge_index(view)
    training = view.snapshot.examples().split == Split.TRAIN
    adjacency = csr_array((np.ones(edges.shape[1]), tuple(edges)), (view.rows, view.rows))
    known = np.column_stack([features, np.where(training, values, np.nan)])
    with np.errstate(invalid="ignore"):
        around = adjacency @ np.nan_to_num(known) / (adjacency @ np.isfinite(known).astype(float))
    inputs = np.column_stack([features, around])
    model = HistGradientBoostingRegressor(random_state=seed)
    return model.fit(inputs[training], values[training]).predict(inputs)


def figures(folder: ModelFolder, seed: int) -> dict[str, float]:
    view, report = plain_view(folder), folder.current().report()
    values, test = code_numbers(view.snapshot.examples().codes), rows_in(view, Split.TEST)
    with serving(folder) as (port, _), Client(f"http://127.0.0.1:{port}") as client:
        predictions = client.predict(map(view.id, test.tolist())).predictions
    value, low, high = np.array([(p.value, *p.interval) for p in predictions], np.float32).T
    truth, student = values[test], report.models[report.default_model]
    r2, coverage = r2_score(truth, value), np.mean((low <= truth) & (truth <= high))
    np.testing.assert_allclose([r2, coverage], [student.test, student.coverage], atol=1e-4)
    return {
        "R², default student": r2,
        "R², default student, unseen nodes": student.unseen,
        "R², boosted trees": r2_score(truth, trees(view, values, seed)[test]),
        "R², teacher": report.models["teacher"].test,
        "R², plain MLP": report.mlp.test,
        "MAE, default student": mean_absolute_error(truth, value),
        "Coverage of its intervals": coverage,
        "Their median width": np.median(high - low),
        "Coverage with no edges": student.no_edges_intervals.coverage,
        "Median width with no edges": student.no_edges_intervals.width,
    }


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default="models", help="where us_county-SEED goes")
    given, runs = parser.parse_args(), []
    data = Path(os.environ.get("FEWHOP_DATA_DIR", ".")).expanduser() / "us_county"
    files = data / "edges.csv", data / "nodes_2012.csv"
    dataset = Dataset.from_tables(*files, label="election", kind="regression")
    for seed in range(given.seeds):
        if not (folder := ModelFolder.at(given.out / f"us_county-{seed}")).exists:
            train(dataset, folder.path, seed=seed, known_labels="training")
        runs.append(figures(folder, seed))
    rows = ((name, [run[name] for run in runs]) for name in runs[0])
    given.page.table(
        "regression",
        ["Test nodes", "Mean", "Least", "Most"],
        ([name, *(f"{f(found):.3f}" for f in (np.mean, min, max))] for name, found in rows),
    )


if __name__ == "__main__":
    main()
