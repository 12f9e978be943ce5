"""Makes cells of the times of rows and of labels, so that their reader finds the same history."""

import numpy as np

from fewhop.core.graph.data import TableData
from fewhop.core.jit import Array
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import ALWAYS, DAY, FIRST_TIME, LAST_TIME, NEVER
from fewhop.training.data.dataset.export.cells import CellColumn
from fewhop.training.data.dataset.graph_toml.history_columns import (
    ARRIVED,
    EMPTY_CELLS,
    REMOVAL_ARRIVED,
    SINCE,
    UNTIL,
)


def time_column(times: Array, empty: int | None = None) -> CellColumn:
    """Return times as timestamps, of which those that are `empty` have none.

    One outside the years 1 to 9999 becomes the nearest within.
    """
    moments = np.clip(times, FIRST_TIME, LAST_TIME).astype("datetime64[us]")
    cells = np.datetime_as_string(moments).astype(object)
    if empty is not None:
        cells[times == empty] = None
    return CellColumn(cells, "TIMESTAMP")


def own_time_columns(schema: TableSchema, times: Array) -> dict[str, CellColumn]:
    """Return the column of the times of rows or of examples, or those of their dates and clocks."""
    if schema.time is None:
        return {}
    cells = time_column(times).cells
    if schema.clock is None:
        return {schema.time: CellColumn(cells, "TIMESTAMP")}
    return {
        schema.time: CellColumn(cells, "TIMESTAMP::DATE"),
        schema.clock: CellColumn(cells, "TIMESTAMP::TIME"),
    }


def history_columns(history: TableData, *, has_versions: bool) -> dict[str, CellColumn]:
    """Return those columns about versions and arrival without which a reader would find others.

    Without `has_versions` it is that of a log, whose rows can only end.
    """
    schema, since, arrived = history.schema, history.since, history.arrived
    removal_arrived, keys = history.removal_arrived, history.keys
    is_removed = removal_arrived != NEVER
    times = {}
    if has_versions and (
        schema.updated
        or is_removed.any()
        or (keys[1:] == keys[:-1]).any()
        or (since != ALWAYS).any()
    ):
        times[SINCE] = since
    if is_removed.any():
        times[UNTIL] = np.where(is_removed, history.until, NEVER)
        if has_versions:
            times[REMOVAL_ARRIVED] = removal_arrived
    may_wait = schema.updated or schema.arrived or schema.delay or schema.time_from
    if may_wait or (arrived != ALWAYS).any() or _are_dates(history.times):
        times[ARRIVED] = arrived
    named = {schema.updated: since, schema.arrived: arrived}
    return {
        **{name: time_column(each, ALWAYS) for name, each in named.items() if name},
        **{name: time_column(each, EMPTY_CELLS[name]) for name, each in times.items()},
    }


def _are_dates(times: Array) -> bool:
    """Say whether a reader would take these times for dates, which arrive when their day ends."""
    return len(times) > 0 and not (times % DAY).any()
