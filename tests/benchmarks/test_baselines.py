from pathlib import Path

import numpy as np
import pandas as pd
import pytest

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from linked.point_in_time import load
    from linked.stars import STARS
    from linked.tasks import TASKS


def tables_around(task, moment, days_before, days_after):
    """Load a task's examples of one moment, and only the rows of the days around it."""
    database = load(task.graph, task.name)
    at = f"epoch(TIMESTAMP '{moment}') / 86400"
    database.execute(f"DELETE FROM examples WHERE t <> {at}")
    timed = database.sql("SELECT DISTINCT table_name FROM duckdb_columns() WHERE column_name = 't'")
    for (name,) in timed.fetchall():
        since = "true" if name == "customers" else f"t >= {at} - {days_before}"
        database.execute(f"DELETE FROM {name} WHERE NOT ({since} AND t <= {at} + {days_after})")
    return database, at


def read_by_getml(task, database, at):
    star = STARS[task.graph]
    queries = star.population, *(f"FROM ({join.events}) WHERE t <= {at}" for join in star.joins)
    return [database.sql(f"FROM ({query}) ORDER BY ALL").df() for query in queries]


@pytest.mark.parametrize(
    ("name", "moment", "days"),
    [("flights", "2013-06-13 22:00", 2), ("online_retail-spend", "2011-03-04", 40)],
)
def test_later_rows_change_nothing_that_a_baseline_reads(data_dir, name, moment, days):
    task = TASKS[name]
    (past, at), (whole, _) = (tables_around(task, moment, days, after) for after in (0, days))
    for pair in zip(read_by_getml(task, past, at), read_by_getml(task, whole, at), strict=True):
        assert len(pair[0]) > 5
        pd.testing.assert_frame_equal(*pair)
    then, now = (task.features(each).to_numpy(np.float32) for each in (past, whole))
    np.testing.assert_allclose(then, now, rtol=1e-4, atol=1e-4)
