"""Fits getML's FastProp and its XGBoost, both with their defaults. Runs in getML's environment.

The argument is a folder that `linked/jobs.py` filled. This adds `guesses.parquet` for the test
examples, and `features.parquet` for all of them.
"""

import json
import sys
from pathlib import Path

import getml
import pandas as pd
from getml.data import roles


def frame_of(name: str, rows: pd.DataFrame, keys: set[str]) -> getml.DataFrame:
    """Send rows to the engine. Beside the keys, the time and the target, text is a category."""
    rows = rows.astype(dict.fromkeys(keys, str)).assign(t=(rows["t"] * 86400).round(3))
    given = dict.fromkeys(keys, roles.join_key) | {"t": roles.time_stamp, "target": roles.target}
    by_role: dict[str, list[str]] = {}
    for column in rows:
        plain = roles.categorical if rows[column].dtype == object else roles.numerical
        by_role.setdefault(given.get(column, plain), []).append(column)
    numbers = [*by_role.get(roles.numerical, []), *by_role.get(roles.target, [])]
    return getml.DataFrame.from_pandas(rows.astype(dict.fromkeys(numbers, float)), name, by_role)


def inputs_of(features: getml.DataFrame) -> pd.DataFrame:
    """Return the numbers and categories that getML's trees read. A category becomes its rank."""
    rows = features.to_pandas()
    codes = {name: pd.factorize(rows[name], sort=True)[0] for name in features.roles.categorical}
    return rows[list(features.roles.numerical)].assign(**codes).astype("float32")


def main(folder: Path) -> None:
    job, examples = json.loads((folder / "job.json").read_text()), folder / "examples.parquet"
    getml.engine.launch(
        allow_push_notifications=False, launch_browser=False, home_directory=str(folder)
    )
    getml.engine.set_project("benchmark")
    rows, keys = pd.read_parquet(examples), {"id", *(join["by"] for join in job["joins"])}
    split, rows = rows["split"], rows.drop(columns=["n", "split"])
    # A key with few values, such as an airport, is a category too.
    rows = rows.assign(**{f"{key}_name": rows[key] for key in keys if rows[key].nunique() < 200})
    everything = frame_of("examples", rows, keys)
    train, valid = (frame_of(name, rows[split == name], keys) for name in ("train", "valid"))

    model, tables = getml.data.DataModel(train.to_placeholder("examples")), {}
    for join in job["joins"]:
        events = frame_of(
            join["table"], pd.read_parquet(folder / f"{join['table']}.parquet"), {"id"}
        )
        for index, days in enumerate(join["windows"]):
            name = f"{join['table']}_{index}"
            tables[name] = events
            model.add(events.to_placeholder(name))
            model.population.join(
                getattr(model, name),
                on=(join["by"], "id"),
                time_stamps="t",
                memory=days and getml.data.time.days(days),
            )

    binary, losses = job["binary"], getml.feature_learning.loss_functions
    predictors = getml.predictors
    pipeline = getml.Pipeline(
        data_model=model,
        preprocessors=getml.preprocessors.Seasonal(),
        feature_learners=getml.feature_learning.FastProp(),
        predictors=predictors.XGBoostClassifier() if binary else predictors.XGBoostRegressor(),
        loss_function=losses.CrossEntropyLoss if binary else losses.SquareLoss,
        include_categorical=True,
    )
    pipeline.fit(train, tables, validation_table=valid, check=False)
    test = frame_of("test", rows[split == "test"], keys)
    guesses = pipeline.predict(test, tables)[:, 0]
    pd.DataFrame({"guess": guesses}).to_parquet(folder / "guesses.parquet")
    inputs_of(pipeline.transform(everything, tables, df_name="features")).to_parquet(
        folder / "features.parquet"
    )
    getml.engine.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
