"""Splits the labels of live tables afresh, since changes add later ones and write no split."""

import logging

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.temporal.segments import EXAMPLE, SPLIT, TABLE, TIME
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.jit import Array
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, NEVER, format_time, now
from fewhop.training.data.linked.examples import split_by_time
from fewhop.training.data.tables.reading import counted

log = logging.getLogger(__name__)


def label_rows(tables: Tables) -> Array:
    """Of flattened tables, in the order that `examples_of` gives them."""
    return tables.segments[0].content.rows[_positions(tables)]


def with_splits(tables: Tables, states: Array) -> Tables:
    """`states` are those of the `label_rows`."""
    content, positions = tables.segments[0].content, _positions(tables)
    rows = content.rows.copy()
    rows[positions, SPLIT] = states
    if not tables.schema.timed:  # where a label that judges is no input
        rows[positions, TIME] = np.where(np.isin(states, (Split.VALID, Split.TEST)), NEVER, ALWAYS)
    return Tables.of(tables.schema, [content._replace(rows=rows)])


def usable(tables: Tables) -> Array:
    """Which of the `label_rows` are known by now, and still have their past."""
    labels = label_rows(tables)
    return np.asarray((labels[:, TIME] <= now()) & (labels[:, EXAMPLE] >= _remembered(tables)[0]))


def warn_of_forgotten(tables: Tables) -> None:
    start, name = _remembered(tables)
    if lost := np.count_nonzero(label_rows(tables)[:, EXAMPLE] < start):
        log.warning(
            f"No split has the {counted(int(lost), 'example')} before {format_time(start)[:10]}, "
            f"since compaction has dropped over half of what they saw of {name}. To learn from "
            "older ones, raise its keep, and import the files with --replace."
        )


def _remembered(tables: Tables) -> tuple[int, str]:
    """The time of the earliest example that still has half its past, and the table that sets it.

    An example reads a table as far back as its `keep`. Compaction counts that from the newest row,
    so an older example has lost some of what it saw then.
    """
    schema = tables.schema
    keeps = [(table.keep, table.name) for table in schema.tables if table.keep]
    if schema.forgotten is None or not keeps:
        return ALWAYS, ""
    keep, name = min(keeps)
    return schema.forgotten - keep // 2, name


def latest_held_out(tables: Tables, chosen: Array, held: int) -> Array:
    """States for the `label_rows`, of which only the `chosen` get a split.

    The latest `held` test, with any others of their time. Half as many before them validate.
    """
    labels, states = label_rows(tables)[chosen], np.full(len(chosen), Split.UNUSED)
    due = labels[:, EXAMPLE]
    if not 0 < held < len(due):
        raise FewhopError(
            f"Of the {counted(len(due), 'label')} known by now, too few are new to compare two "
            "releases on. Write more labels.",
            "too_few_labels",
        )
    start = int(due.searchsorted(due[-held]))
    ends = max(start - (len(due) - start) // 2, 0), start
    shares = (ends[0] + 0.5) / len(due), (ends[1] + 0.5) / len(due)
    states[chosen] = split_by_time(due, labels[:, TIME], shares)
    return states


def _positions(tables: Tables) -> Array:
    rows = tables.segments[0].content.rows
    positions = np.flatnonzero(rows[:-1, TABLE] == tables.schema.label_table)
    return positions[np.argsort(rows[positions, EXAMPLE], kind="stable")]
