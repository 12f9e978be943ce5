"""Gives the rows of a table the time of the row that each links to, and that row's arrival."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.data import NO_ROW
from fewhop.core.jit import Array
from fewhop.core.schema.times import ALWAYS, NEVER
from fewhop.training.data.dataset.graph_toml import history_columns
from fewhop.training.data.dataset.graph_toml.links import LinkedTable, LiveRows
from fewhop.training.data.dataset.graph_toml.row_times import Moments
from fewhop.training.data.sources.reading import counted


def take_parent_times(tables: Mapping[str, LinkedTable], live: LiveRows | None) -> None:
    """Fill in the times of each table that has `time_from`, once its links have been resolved."""
    done: set[str] = set()

    def fill(table: LinkedTable) -> None:
        schema = table.schema
        if schema.time_from and schema.name not in done:
            done.add(schema.name)
            fill(parent := tables[schema.links[schema.time_from]])
            _take_times(table, parent, live)

    for each in tables.values():
        fill(each)


def _take_times(table: LinkedTable, parent: LinkedTable, live: LiveRows | None) -> None:
    schema, own, source = table.schema, table.timing, table.source
    assert schema.time_from is not None
    assert source is not None
    slot = list(schema.links).index(schema.time_from)
    links, named = table.links[slot], list(parent.named)
    stored = live.times(parent.schema.name, named) if live else np.full(len(named), NEVER)
    times = np.concatenate([parent.times_by_id(), stored, [NEVER]])[links]
    if own.times is not None:  # As in a change, a row may bring that time along.
        times = np.where(own.times == NEVER, times, own.times)
    if len(lacking := np.flatnonzero(times == NEVER)):
        row = int(lacking[0])
        problem = f"column {quoted(schema.time_from)} is empty"
        if links[row] != NO_ROW:
            problem = f"that has no row {quoted(table.link_ids[slot].at(row))}"
        raise FewhopError(
            f"{source.row_place(row)}: the row takes its time from {parent.schema.name}, but "
            f"{problem} ({counted(len(lacking), 'such row')}). Add what is missing, or remove the "
            "row."
        )

    stored = live.arrivals(parent.schema.name, named) if live else np.full(len(named), ALWAYS)
    of_parents = np.concatenate([parent.arrival_by_id(), stored, [ALWAYS]])[links]
    first_arrived = _later(Moments(times).after(schema.delay), of_parents)
    arrived = own.arrived
    if (first_arrived > times).any() and source.table.find(history_columns.ARRIVED) is None:
        if schema.arrived and arrived is not None:
            arrived = np.where(arrived == ALWAYS, first_arrived, arrived)
        else:
            arrived = _later(arrived, first_arrived)
    table.timing = replace(
        own,
        times=times,
        arrived=arrived,
        first_arrived=arrived if schema.arrived else first_arrived,
    )
    if not (schema.delay or schema.arrived):  # A backfill's rows are to wait as these do.
        table.schema = schema.model_copy(update={"delay": parent.schema.delay})


def _later(first: Array | None, second: Array) -> Array:
    return second if first is None else np.maximum(first, second)
