"""Finds the columns that give the label away: features, links, and whether there is a row."""

from collections.abc import Iterator, Sequence

import numpy as np

from fewhop.core.errors import quoted
from fewhop.core.graph.data import NO_ROW
from fewhop.core.jit import Array
from fewhop.core.schema.columns import Field
from fewhop.core.schema.tables import Link
from fewhop.training.data.dataset.leaks.association import Values, evidence, likeliest
from fewhop.training.data.dataset.leaks.dates import in_days
from fewhop.training.data.dataset.leaks.leak import Leak
from fewhop.training.data.dataset.leaks.reach import NO_KEY, Reach, Reader
from fewhop.training.data.dataset.leaks.sample import Cohort

_MOST_NUMBERS, _SCREENED_EXAMPLES, _SCREENED_AT_ONCE = 32, 600, 256
"""Of a table's numbers, with those of its vectors and sets, only the likeliest are tested."""
_MOST_PARENTS = 16
"""A link to a table of statuses has a few values. One with many joins like rows, as links should,
so only its commonest values are told apart."""


def telling_columns(
    reader: Reader, reaches: Sequence[Reach], cohorts: list[Cohort], *, timed: bool
) -> Iterator[Leak]:
    """Yield a leak for each column whose value, as examples read it, all but gives the label."""
    explained: set[Reach | None] = set()
    for reach in reaches:
        # If it tells the label that there is a row, then so does every column of it, and beyond.
        if reach.previous in explained:
            explained.add(reach)
        elif leak := _telling_presence(reach, cohorts):
            explained.add(reach)
            yield leak
        elif cohorts and (reach.versions != NO_ROW).any():
            yield from _telling_features(reach, cohorts, reader.times if timed else None)
            yield from _telling_links(reader, reach, cohorts)


def _telling_presence(reach: Reach, cohorts: list[Cohort]) -> Leak | None:
    has_row = (reach.versions != NO_ROW).astype(np.float64)
    keys = (reach.previous or reach).last_keys
    found = evidence(Values(has_row, ordered=False, keys=keys), cohorts)
    if not found:
        return None
    table = reach.history.schema
    if reach.link is None:
        owner, column = table.name, table.updated or table.time or table.id or ""
        subject = "whether an example's own row is there yet"
    else:
        owner, column = reach.link.child, reach.link.column
        subject = f"whether it leads to a row of {table.name}"
    return Leak(
        owner,
        column,
        f"The column {quoted(column)} gives the label away, by {subject}: {found}.",
        "Give each row and each link the time at which it became known, or leave it out",
    )


def _telling_features(reach: Reach, cohorts: list[Cohort], times: Array | None) -> Iterator[Leak]:
    table = reach.history.schema
    for field, position in _worth_testing(reach, cohorts):
        column = table.features.columns[position]
        values = reach.read(reach.history.column(position))
        if column.kind == "date" and times is not None:
            values = values - in_days(times)  # which is how models read it
        ordered = column.kind in ("number", "date", "vector")
        if found := evidence(Values(values, ordered, reach.last_keys), cohorts):
            problem = f"The column {quoted(field.name)} gives the label away: {found}."
            yield Leak(table.name, field.name, problem)


def _worth_testing(reach: Reach, cohorts: list[Cohort]) -> list[tuple[Field, int]]:
    """Return fields, each with one of its stored columns. A text's first tells equal texts."""
    chosen, numbers = [], []
    for field in reach.history.schema.features.fields.values():
        if field.first.kind in ("number", "vector", "set"):
            numbers += [(field, position) for position in field.positions.tolist()]
        else:
            chosen.append((field, field.position))
    if len(numbers) <= _MOST_NUMBERS:
        return chosen + numbers

    scores = []
    screened = [np.r_[cohort.part][:_SCREENED_EXAMPLES] for cohort in cohorts]
    versions = reach.versions[np.stack([np.resize(each, _SCREENED_EXAMPLES) for each in screened])]
    classes = [np.resize(cohort.classes, _SCREENED_EXAMPLES) for cohort in cohorts]
    for start in range(0, len(numbers), _SCREENED_AT_ONCE):
        batch = numbers[start : start + _SCREENED_AT_ONCE]
        cells = np.stack([reach.history.column(position)[versions] for _, position in batch], -1)
        cells[versions == NO_ROW] = np.nan
        scores.append(np.max(list(map(likeliest, cells, classes)), axis=0))
    best = np.argsort(-np.concatenate(scores), kind="stable")[:_MOST_NUMBERS]
    return chosen + [numbers[index] for index in best]


def _telling_links(reader: Reader, reach: Reach, cohorts: list[Cohort]) -> Iterator[Leak]:
    table = reach.history.schema
    for column, parent in table.links.items():
        link = Link(table.name, column, parent)
        if link == reach.link and link.child != link.parent:
            continue  # It names the row that the path came from.
        keys = reader.parent_keys(reach, link)
        _, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:_MOST_PARENTS]
        values = np.where(keys == NO_KEY, np.nan, np.where(np.isin(codes, commonest), codes, -1))
        values[reach.versions == NO_ROW] = np.inf
        if found := evidence(Values(values, ordered=False, keys=reach.last_keys), cohorts):
            yield Leak(
                table.name,
                column,
                f"The link {quoted(column)} gives the label away: {found}.",
                "Give the table's history with updated, or move the column from links to ignore",
            )
