"""Trains online_retail's churn and spend from queries, and from the set's own file of labels.

Both have the same validation and test examples. The runs from the file are those of accuracy.py,
and a run whose folder exists is only read.
"""

import tomllib
from pathlib import Path

import tomlkit

from accuracy import data_options, run, scores
from arguments import parser_of

SHARED = {
    "table": "customers",
    "where": "NOT is_return",
    "horizon": "28d",
    "active": "180d",
    "every": "14d",
    "valid_from": "2011-08-19",
    "test_from": "2011-09-30",
}
TASKS = {
    "churn": {"events": "invoices", "target": "count(*) = 0", "metric": "roc_auc"},
    "spend": {"events": "lines", "target": "sum(quantity * unit_price)", "metric": "mae"},
}


def write_graph(out: Path) -> Path:
    """Write a graph.toml that has the set's tables as they are, and the queries as its tasks."""
    original = Path(data_options("online_retail-churn")[1]).resolve()
    tables = tomllib.loads(original.read_text())["tables"]
    for table in tables.values():
        table["file"] = str(original.parent / table["file"])
    tasks = {name: SHARED | keys for name, keys in TASKS.items()}
    out.mkdir(parents=True, exist_ok=True)
    (out / "graph.toml").write_text(tomlkit.dumps({"tables": tables, "tasks": tasks}))
    return out / "graph.toml"


def main() -> None:
    parser = parser_of(__doc__, "benchmarks-reading.md")
    parser.epilog = "Other options go to train."
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default="models", help="as for accuracy.py")
    given, options = parser.parse_known_args()
    if options and given.page.path:
        parser.error(f"the manual's figures are from the defaults. Leave out {options[0]}.")
    graph, rows = write_graph(given.out / "queries"), []
    for task, keys in TASKS.items():
        name, seeds = f"online_retail-{task}", range(given.seeds)
        of_file = [run(name, seed, given.out, options) for seed in seeds]
        data = ["--graph", graph, "--task", task]
        of_query = [run(name, seed, graph.parent, options, data) for seed in seeds]
        assert of_file[0].nodes["test"] == of_query[0].nodes["test"]
        figures = scores(of_file, "test"), scores(of_query, "test")
        rows.append([task, keys["metric"], str(given.seeds), *figures])
    header = ["Task", "Metric", "Seeds", "From the file", "From the query"]
    command = "python benchmarks/derived_accuracy.py"
    given.page.table("derived-accuracy", header, rows, command=command)


if __name__ == "__main__":
    main()
