"""Finds the tables and the splits whose times are in the wrong order for the examples."""

from collections.abc import Iterable, Iterator

import numpy as np

from fewhop.core.errors import quoted
from fewhop.core.graph.data import Examples, TableData
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import NEVER, format_time
from fewhop.training.data.dataset.leaks.leak import Leak
from fewhop.training.data.sources.reading import counted


def later_tables(
    schema: GraphSchema, histories: Iterable[TableData], examples: Examples
) -> Iterator[Leak]:
    """Yield a leak for each table of which no training example can read a row."""
    assert examples.seeds.times is not None
    training = examples.seeds.times[examples.split == Split.TRAIN]
    if not len(training):
        return
    own = examples.task.table
    needing_no_arrival = {own, *schema.tables[own].links.values()}
    for history in histories:
        table = history.schema
        clocks = [(table.time or table.time_from, history.times), (table.updated, history.since)]
        if table.name not in needing_no_arrival:
            clocks.append((table.arrived or table.time, history.arrived))
        for column, times in clocks:
            if column and len(times) and times.min() > training.max():
                yield Leak(
                    table.name,
                    column,
                    f"By the column {quoted(column)}, its first row is known at "
                    f"{format_time(int(np.min(times)))}, after the last training example at "
                    f"{format_time(int(training.max()))}. So training would never see the rows "
                    "that a server will.",
                    "If that is when it was exported or loaded, name a column that says when each "
                    "row was first known, or write time = false and ignore this one. Or else "
                    "leave the table out",
                )
                break


def training_after_test(examples: Examples) -> Iterator[Leak]:
    """Yield a leak if the split that a column gave trains on examples later than one that tests."""
    task, times = examples.task, examples.seeds.times
    assert times is not None
    first_test = times[examples.split == Split.TEST].min(initial=NEVER)
    later = int((times[examples.split == Split.TRAIN] > first_test).sum())
    if task.split and later:
        yield Leak(
            task.name,
            task.split,
            f"The column {quoted(task.split)} trains on {counted(later, 'example')} from after "
            f"the first that tests, at {format_time(int(first_test))}. So the test score would be "
            "higher than a later period will get.",
            "To split by time, remove that column",
        )
