"""Features in SQL that read only what was known at each example's time.

Every table gets a column `t`, which is its rows' time in days. `labels` has the task's own, with
the `t` from which each is known, and `examples` has `n`, `id`, `t`, `target` and `split`.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import duckdb
import pandas as pd

from linked.sources import examples_of, read, spec_of

Database = duckdb.DuckDBPyConnection


class Summary(NamedTuple):
    events: str
    """A query that gives `id`, `t` and any other columns."""
    aggregates: Sequence[str]
    """Over an example's events. They may use `age` in days, and `k`, which is 0 for the latest."""
    by: str = "id"
    """The example's column that an event's `id` must equal."""


def load(graph: str, task: str) -> Database:
    """Return a database with a set's tables, and the examples and labels of one of its tasks."""
    spec, database = spec_of(graph), duckdb.connect(config={"threads": 1})
    for name, table in spec.tables.items():
        if table.file:
            time = f", {_days(table.time)} AS t" if table.time else ""
            database.register("source", read(database, table.file))
            database.execute(f"CREATE TABLE {name} AS SELECT *{time} FROM source")
    database.register("source", examples_of(spec, task))
    database.execute(f"""
        CREATE TABLE examples AS
        SELECT row_number() OVER () AS n, id, {_days("time")} AS t, target, split FROM source;
        CREATE TABLE labels AS SELECT id, {_days("known")} AS t, target FROM source
    """)
    database.unregister("source")
    return database


def _days(column: str) -> str:
    return f"epoch({column}::TIMESTAMP) / 86400"


def frozen(database: Database) -> Database:
    """Drop the rows and labels from after the first test example, as RelBench's own models do."""
    timed = "SELECT table_name FROM duckdb_columns() WHERE column_name = 't'"
    start = "SELECT min(t) FROM examples WHERE split = 'test'"
    for name in {name for (name,) in database.sql(timed).fetchall()} - {"examples"}:
        database.execute(f"DELETE FROM {name} WHERE t > ({start})")
    return database


def summarised(
    database: Database, summaries: Iterable[Summary], of: str = "examples"
) -> pd.DataFrame:
    """A line for each row of the table `of`, in the order of `n`."""
    found = []
    for events, aggregates, by in summaries:
        query = f"""
            SELECT {", ".join(f"({each})::DOUBLE" for each in aggregates)} FROM (
                SELECT e.n, s.*, e.t - s.t AS age,
                    rank() OVER (PARTITION BY n ORDER BY s.t DESC) - 1 AS k
                FROM {of} e LEFT JOIN ({events}) s ON s.id = e.{by} AND s.t <= e.t
            ) GROUP BY n ORDER BY n
        """
        found.append(database.sql(query).df())
    return pd.concat(found, axis=1, ignore_index=True)


def rolling(
    database: Database, events: str, by: str, aggregates: Sequence[str], hours: Sequence[float]
) -> pd.DataFrame:
    """Return each aggregate over the events of the last so many hours, for each row of `asked`.

    `summarised` pairs an example with each of its events, which is too slow for a key as busy as an
    airport. This slides a window over the events that agree with the example in the columns `by`.
    """
    columns = [
        f"""({aggregate} OVER (
            PARTITION BY {by} ORDER BY t RANGE {span / 24}::DOUBLE PRECEDING
        ))::DOUBLE AS '{by}: {aggregate}, {span}h' """
        for aggregate in aggregates
        for span in hours
    ]
    query = f"""
        SELECT {", ".join(columns)}
        FROM (SELECT n, t, {by} FROM asked UNION ALL BY NAME ({events}))
        QUALIFY n IS NOT NULL ORDER BY n
    """
    return database.sql(query).df()


def activity(*windows: float) -> Iterator[str]:
    """How many events there were, in all and in the last so many days, and since when."""
    yield from ("count(age)", "min(age)", "max(age)")
    yield from (f"count(age) FILTER (WHERE age <= {days})" for days in windows)


def recent_means(values: Iterable[str], *decays: float) -> Iterator[str]:
    """In which each event counts `decay` times as much as the next. 0 gives the latest alone."""
    for value in values:
        for decay in decays:
            weight = f"pow({decay}, least(k, 300))"
            total = f"sum({weight}) FILTER (WHERE {value} IS NOT NULL)"
            yield f"sum(({value})::DOUBLE * {weight}) / nullif({total}, 0)"
