"""Trains with the defaults, and gives the default student beside its teacher.

For the first seed, each student's reported accuracy is checked against a running service. A run
whose folder exists is only read, so the same command goes on from where it was stopped.
With --write, the rows of the graphs that were not named stay as they are.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from arguments import parser_of
from fewhop.client import Client
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.report import Report
from fewhop.core.schema.task import Split
from harness import plain_view, rows_in, serving, spread
from pages import Page

GRAPHS = {  # files are under FEWHOP_DATA_DIR, by the names that their publishers gave them
    **{
        name: f"--dataset {name}"
        for name in ("cora", "citeseer", "pubmed", "cora-ml", "ogbn-arxiv", "demo")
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
    **{
        name: f"--graph {name}/graph.toml"
        for name in ("bitcoin_otc", "stack_travel", "imdb", "flights")
    },
    "online_retail-churn": "--graph online_retail/graph.toml --task churn",
    "online_retail-spend": "--graph online_retail/graph.toml --task spend",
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
DEEP = ["--teacher", "revgnn", "--students", "epic"]
COMMAND = "python benchmarks/accuracy.py GRAPH... --seeds N"


def check_served(folder: ModelFolder, report: Report) -> None:
    view = plain_view(folder)
    examples, rows = view.snapshot.examples(), rows_in(view, Split.TEST)
    with serving(folder) as (port, _), Client(f"http://127.0.0.1:{port}") as client:
        for model in report.models.keys() - {"teacher"}:
            right = 0
            for part in np.array_split(rows, len(rows) // 1000 + 1):
                predictions = client.predict(map(view.id, part.tolist()), model).predictions
                truth = (examples.classes[code] for code in examples.codes[part])
                right += sum(p.label == label for p, label in zip(predictions, truth, strict=True))
            assert right / len(rows) == report.models[model].test


def data_options(graph: str) -> list[Path | str]:
    data = Path(os.environ.get("FEWHOP_DATA_DIR", ".")).expanduser()
    return [data / word if "/" in word else word for word in (GRAPHS | LINKED)[graph].split()]


def run(
    graph: str, seed: int, out: Path, options: list[str], data: list[Path | str] | None = None
) -> Report:
    """Train on one of the graphs, or on other `data` under its name."""
    folder = ModelFolder.at(out / f"{graph}-{seed}")
    if folder.exists:
        return folder.current().report()
    command = "train", "--known-labels=training", *(data or data_options(graph)), *options
    command += "--seed", str(seed), "--out", folder.path
    subprocess.run([sys.executable, "-m", "fewhop.cli", *command], stdout=sys.stderr, check=True)
    report = folder.current().report()
    if seed == 0 and report.metric == "accuracy" and graph in GRAPHS:
        check_served(folder, report)
    return report


def scores(reports: list[Report], part: str, model: str | None = None) -> str:
    """Spell the score on `part` over the seeds, of `model` or else of each default student."""
    found = [getattr(each.models[model or each.default_model], part) for each in reports]
    if None in found:
        return "–"
    if reports[0].metric == "mae":
        return spread(found, 2)
    return spread([100 * score for score in found])


def defaults(reports: list[Report]) -> str:
    """Count the seeds in which each student was the default."""
    names = [report.default_model for report in reports]
    return ", ".join(f"{name} {names.count(name)}" for name in sorted(set(names)))


def plain_row(graph: str, reports: list[Report]) -> list[str]:
    published = f" [{PUBLISHED_SAGE[graph]}]" if graph in PUBLISHED_SAGE else ""
    return [
        graph,
        reports[0].metric,
        str(len(reports)),
        scores(reports, "test", "teacher"),
        scores(reports, "test"),
        scores(reports, "unseen", "teacher") + published,
        scores(reports, "unseen"),
        defaults(reports),
    ]


def linked_row(task: str, reports: list[Report]) -> list[str]:
    tests = scores(reports, "test", "teacher"), scores(reports, "test")
    return [task, reports[0].metric, str(len(reports)), *tests, defaults(reports)]


def deep_row(graph: str, reports: list[Report]) -> list[str]:
    layers = sorted({report.models["epic"].layers for report in reports})
    return [
        graph,
        str(len(reports)),
        scores(reports, "test", "teacher"),
        scores(reports, "test", "epic"),
        scores(reports, "unseen", "teacher"),
        scores(reports, "unseen", "epic"),
        " or ".join(map(str, layers)),
    ]


def show(page: Page, reports: dict[str, list[Report]]) -> None:
    tests, unseen = ["Teacher, test", "Default, test"], ["Teacher, unseen", "Default, unseen"]
    page.rows(
        "plain-accuracy",
        ["Graph", "Metric", "Seeds", *tests, *unseen, "The default"],
        [plain_row(graph, found) for graph, found in reports.items() if graph in GRAPHS],
        command=COMMAND,
    )
    page.rows(
        "epic-accuracy",
        ["Graph", "Seeds", "Teacher, test", "EPIC, test"],
        [
            [graph, str(len(found)), *(scores(found, "test", name) for name in ("teacher", "epic"))]
            for graph, found in reports.items()
            if graph in GRAPHS and "epic" in found[0].models
        ],
        command=COMMAND,
    )
    page.rows(
        "linked-accuracy",
        ["Task", "Metric", "Seeds", *tests, "The default"],
        [linked_row(task, found) for task, found in reports.items() if task in LINKED],
        command=COMMAND,
    )


def show_deep(page: Page, reports: dict[str, list[Report]]) -> None:
    models = ["Teacher, test", "EPIC, test", "Teacher, unseen", "EPIC, unseen"]
    page.rows(
        "deep-accuracy",
        ["Graph", "Seeds", *models, "EPIC's layers"],
        [deep_row(graph, found) for graph, found in reports.items()],
        command=f"{COMMAND} --deep",
    )


def main() -> None:
    parser = parser_of(__doc__)
    parser.epilog = "Other options go to train."
    parser.add_argument("graphs", nargs="+", choices=GRAPHS | LINKED)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--deep", action="store_true", help="distil EPIC from RevGNN, in OUT/deep")
    parser.add_argument("--out", type=Path, default="models", help="where GRAPH-SEED goes")
    given, options = parser.parse_known_args()
    if options and given.page.path:
        parser.error(f"the manual's figures are from the defaults. Leave out {options[0]}.")
    out = given.out
    if given.deep:
        out, options = out / "deep", [*DEEP, *options]
    reports: dict[str, list[Report]] = {graph: [] for graph in given.graphs}
    for seed in range(given.seeds):
        for graph, found in reports.items():
            found.append(run(graph, seed, out, options))
    if given.deep:
        show_deep(given.page, reports)
    else:
        show(given.page, reports)


if __name__ == "__main__":
    main()
