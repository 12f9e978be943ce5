"""Fits kumo-engine with the plan that it suggests. Runs in that package's environment.

The argument is a folder that `linked/jobs.py` filled. This adds `guesses.parquet` for the test
examples.
"""

import json
import sys
from pathlib import Path

import pandas as pd
from kumo import engine
from kumoapi.train import TrainingTableSpec
from kumoapi.typing import Stype

SPLITS = {"train": 0, "valid": 1, "test": 2}


def table_of(source: engine.SourceTable, given: dict) -> engine.Table:
    """Describe a table with the keys and the kinds of column that graph.toml states.

    Its other numbers are quantities, though Kumo would take small integers for categories.
    """
    table = engine.Table.from_source_table(
        source, primary_key=given["id"], time_column=given["time"]
    )
    stypes = {
        column.name: Stype.numerical
        for column in table.definition.cols
        if column.dtype.is_int() and column.name not in (given["id"], *given["links"])
    }
    stypes |= dict.fromkeys(given.get("categories", ()), Stype.categorical)
    stypes |= dict.fromkeys(given.get("text", ()), Stype.text)
    for column, stype in stypes.items():
        table = table.with_column(column, stype=stype)
    return table


def guesses_of(holdout: pd.DataFrame, examples: pd.DataFrame, binary: bool) -> pd.DataFrame:
    """Put Kumo's predictions in the order of the test examples. One that is missing is an error."""
    test = examples[examples["split"] == "test"]
    guesses = holdout.set_index(["ENTITY", "TIMESTAMP"])["True_PROB" if binary else "TARGET_PRED"]
    ordered = guesses.loc[pd.MultiIndex.from_frame(test[["id", "time"]])]
    return pd.DataFrame({"guess": ordered.to_numpy(float)})


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    examples = pd.read_parquet(folder / "examples.parquet").query("split in @SPLITS")
    rows = {
        "ENTITY1": examples["id"].astype("int64"),
        "TIMESTAMP": examples["time"],
        "TARGET1": examples["target"].astype(int if job["binary"] else float),
        "SPLIT": examples["split"].map(SPLITS),
    }
    pd.DataFrame(rows).to_parquet(folder / "tables" / "examples.parquet", index=False)

    engine.configure(scratch_dir=folder / "scratch")
    files = engine.FileConnector(root_dir=str(folder / "tables"))
    graph = engine.Graph(
        tables={name: table_of(files[name], given) for name, given in job["tables"].items()},
        edges=[
            engine.Edge(src_table=name, fkey=column, dst_table=target)
            for name, given in job["tables"].items()
            for column, target in given["links"].items()
        ],
    )
    snapshot, query = graph.snapshot(), engine.PredictiveQuery(graph, job["query"])
    training = engine.TrainingTable.from_source_table(
        files["examples"], TrainingTableSpec(split_col="SPLIT"), pq=query, snapshot=snapshot
    )
    plan = query.suggest_model_plan(snapshot)
    plan.training_job.manual_seed = job["seed"]
    plan.training_job.disable_explain = True  # Explanations come after the scores.
    holdout = engine.Trainer(plan).fit(training, snapshot=snapshot).holdout_df()
    holdout.to_parquet(folder / "holdout.parquet")
    guesses_of(holdout, examples, job["binary"]).to_parquet(folder / "guesses.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
