"""Trains with the defaults, and gives the default student beside its teacher.

For the first seed, each student's reported accuracy is checked against a running service. A run
whose folder exists is only read, so the same command goes on from where it was stopped.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from fewhop.client import Client
from fewhop.core.graph.csr.layers import LABEL, STATE
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.report import Report
from fewhop.core.schema.task import Split
from harness import first_view, serving, spread, table

GRAPHS = {  # files are under FEWHOP_DATA_DIR, by the names that their publishers gave them
    **{
        name: f"--dataset {name}"
        for name in ("cora", "citeseer", "pubmed", "cora-ml", "ogbn-arxiv")
    },
    "minesweeper": "--dataset minesweeper/minesweeper.npz",
    "tolokers": "--dataset tolokers/tolokers.npz",
    "blogcatalog": "--dataset blogcatalog/blogcatalog.mat",
    "email": "--edges email_eu_core/email-Eu-core.txt "
    "--nodes email_eu_core/email-Eu-core-department-labels.txt",
    "air-routes": "--edges air_routes/air-routes-latest-edges.csv "
    "--nodes air_routes/air-routes-latest-nodes.csv --label country",
    "facebook": "--edges facebook_pages/facebook_edges.csv --label page_type "
    "--nodes facebook_pages/facebook_target.csv --features facebook_pages/facebook.json",
}
LINKED = {
    "f1-dnf": "--graph f1/graph.toml --task dnf",
    "f1-position": "--graph f1/graph.toml --task position",
    **{name: f"--graph {name}/graph.toml" for name in ("bitcoin_otc", "stack_travel", "imdb")},
}
# From the GENN paper's Table 3, and from Platonov et al. (2023).
PUBLISHED_SAGE = {
    "cora": 79.4,
    "citeseer": 69.7,
    "pubmed": 78.2,
    "cora-ml": 47.4,
    "ogbn-arxiv": 70.6,
}
PUBLISHED_SAGE |= {"minesweeper": 93.5, "tolokers": 82.4}


def check_served(folder: ModelFolder, report: Report) -> None:
    view = first_view(folder)
    labels = view.snapshot.arrays.labels
    rows = np.flatnonzero(labels[:, STATE] == Split.TEST)
    with serving(folder) as (port, _), Client(f"http://127.0.0.1:{port}") as client:
        for model in report.models.keys() - {"teacher"}:
            right = 0
            for part in np.array_split(rows, len(rows) // 1000 + 1):
                predictions = client.predict(map(view.id, part.tolist()), model).predictions
                truth = (view.classes[code] for code in labels[part, LABEL])
                right += sum(p.label == label for p, label in zip(predictions, truth, strict=True))
            assert right / len(rows) == report.models[model].test


def data_options(graph: str) -> list[Path | str]:
    data = Path(os.environ.get("FEWHOP_DATA_DIR", ".")).expanduser()
    return [data / word if "/" in word else word for word in (GRAPHS | LINKED)[graph].split()]


def run(graph: str, seed: int, out: Path, options: list[str]) -> Report:
    folder = ModelFolder.at(out / f"{graph}-{seed}")
    if folder.exists:
        return folder.current().report()
    command = "train", "--known-labels=training", *data_options(graph), *options
    command += "--seed", str(seed), "--out", folder.path
    subprocess.run([sys.executable, "-m", "fewhop.cli", *command], stdout=sys.stderr, check=True)
    report = folder.current().report()
    if seed == 0 and report.metric == "accuracy" and graph in GRAPHS:
        check_served(folder, report)
    return report


def row(graph: str, reports: list[Report]) -> list[str]:
    def cell(scores: list) -> str:
        if None in scores:
            return "–"
        if reports[0].metric == "mae":
            return spread(scores, 2)
        return spread([100 * score for score in scores])

    defaults = [report.models[report.default_model] for report in reports]
    teachers = [report.models["teacher"] for report in reports]
    names = [report.default_model for report in reports]
    return [
        *(graph, reports[0].metric, str(len(reports))),
        *(cell([each.test for each in models]) for models in (teachers, defaults)),
        cell([each.unseen for each in teachers])
        + (f" [{PUBLISHED_SAGE[graph]}]" if graph in PUBLISHED_SAGE else ""),
        cell([each.unseen for each in defaults]),
        ", ".join(f"{name} {names.count(name)}" for name in sorted(set(names))),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to train.")
    parser.add_argument("graphs", nargs="+", choices=GRAPHS | LINKED)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default="models", help="where GRAPH-SEED goes")
    given, options = parser.parse_known_args()
    reports = {graph: [] for graph in given.graphs}
    for seed in range(given.seeds):
        for graph, found in reports.items():
            found.append(run(graph, seed, given.out, options))
    heads = "Teacher, test", "Default, test", "Teacher, unseen", "Default, unseen", "The default"
    table(["Graph", "Metric", "Seeds", *heads], (row(*each) for each in reports.items()))


if __name__ == "__main__":
    main()
