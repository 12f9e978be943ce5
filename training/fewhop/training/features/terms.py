"""The numbers that can be read of each table's rows: its columns, tests of them, and products."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.encoders.temporal.features.definitions import Term
from fewhop.core.graph.data import TableData
from fewhop.core.jit import Array
from fewhop.core.schema.times import NEVER
from fewhop.training.data.splits import TrainData

COMMON = 20
"""A category or a set's member gets a term only if so many rows have it."""
_SAMPLE = 100_000
_STRAY = 100
"""A value is stray if it is so many times as large as nine in ten are."""
_MOST_FACTORS = 6
"""Products are tried only in a table with at most so many numbers."""
_TAILS, _OTHER_CUTS = (0.1, 0.9), (0.02, 0.25, 0.5, 0.75, 0.98)
"""Thresholds lie at these quantiles of a number. The others are tried only where it matters."""


@dataclass
class TableTerms:
    """The terms of one table. Each list has the likeliest to matter first."""

    numbers: list[Term] = field(default_factory=list)
    dates: list[Term] = field(default_factory=list)
    flags: list[Term] = field(default_factory=list)
    """These are of categories, and of the members of sets."""
    gaps: list[Term] = field(default_factory=list)
    products: list[Term] = field(default_factory=list)
    tails: dict[str, list[Term]] = field(default_factory=dict)
    other_cuts: dict[str, list[Term]] = field(default_factory=dict)
    """This and `tails` have thresholds, by their columns."""
    components: dict[str, int] = field(default_factory=dict)
    """How many components each text has."""
    rows: int = 0

    def of_column(self, column: str) -> list[Term]:
        """Return every threshold of a column."""
        return [*self.tails.get(column, ()), *self.other_cuts.get(column, ())]


def table_terms(data: TrainData, scaling: Scaling, name: str) -> TableTerms:
    """Return the terms of a table, or of the task's labels, from the rows that training sees.

    They are made only of the columns that `scaling` has inputs for.
    """
    table = data.view.snapshot.history(name)
    assert data.seeds.times is not None
    last = data.seeds.times[data.train].max() if data.examples.task.timed else NEVER - 1
    seen = np.flatnonzero(table.times <= last)  # Without times, a held-out label is never known.
    seen = seen[:: len(seen) // _SAMPLE + 1]
    inputs = [each for each in scaling.inputs if each.table == name]
    terms, numbers = TableTerms(rows=len(table)), {}
    for each in _without_complements(inputs, table):
        if each.curve == "terms":
            terms.components[each.column] = terms.components.get(each.column, 0) + 1
            continue
        position = table.schema.features.positions[each.column]
        column, values = table.schema.features.columns[position], table.column(position)[seen]
        if each.missing:
            terms.gaps.append(Term(column=column.name, missing=True))
        elif each.category is not None or column.kind == "set":
            code = 1 if each.category is None else column.codes[each.category]
            if (values == code).sum() >= COMMON:
                terms.flags.append(Term(column=column.name, category=each.category))
        elif column.kind == "date":
            terms.dates.append(Term(column=column.name))
        else:
            terms.numbers.append(_measured(Term(column=column.name), values))
            if column.kind == "number":
                numbers[column.name] = values
    for column_name, values in numbers.items():
        tails = terms.tails[column_name] = _thresholds(column_name, values, _TAILS)
        others = _thresholds(column_name, values, _OTHER_CUTS)
        terms.other_cuts[column_name] = [each for each in others if each not in tails]
    for first, second in combinations(numbers if len(numbers) <= _MOST_FACTORS else (), 2):
        product = numbers[first].astype(np.float64) * numbers[second]
        terms.products.append(_measured(Term(column=first, times=second), product))
    return terms


def term_name(term: Term) -> str:
    """Write a term as a feature's name has it."""
    if term.category is not None:
        return f"{term.column} = {json.dumps(term.category, ensure_ascii=False)}"
    if term.missing:
        return f"{term.column} is missing"
    if term.above is not None:
        return f"{term.column} > {term.above:.10g}"
    if term.at_most is not None:
        return f"{term.column} <= {term.at_most:.10g}"
    return term.column if term.times is None else f"{term.column} * {term.times}"


def _without_complements(inputs: Sequence[Input], table: TableData) -> Iterator[Input]:
    """Leave out the commoner category of a column that has just two."""
    features, passed = table.schema.features, set()
    for each in inputs:
        has_two = each.category is not None and len(features.fields[each.column].choices) == 2
        is_commoner = has_two and each.column not in passed
        passed.add(each.column)
        if not is_commoner or sum(other.column == each.column for other in inputs) == 1:
            yield each


def _measured(term: Term, values: Array) -> Term:
    """Return the term with its usual size, which a stray value must not set for all the others."""
    known = values[np.isfinite(values)].astype(np.float64)
    if not known.any():
        return term.model_copy(update={"deviation": 0.0})
    bound = _STRAY * np.quantile(np.abs(known[known != 0]), 0.9, method="lower")
    known = known.clip(-bound, bound)
    sizes = {"mean": _rounded(known.mean(), 6), "deviation": _rounded(known.std(), 2)}
    return term.model_copy(update=sizes)


def _thresholds(column: str, values: Array, shares: Sequence[float]) -> list[Term]:
    """Return a test at about each quantile, which holds for the smaller part of the rows."""
    known = values[~np.isnan(values)]
    if len(np.unique(known)) <= 2:
        return []
    found: dict[int, Term] = {}
    for quantile in np.quantile(known, shares, method="lower").tolist():
        cut = _rounded(quantile, 2)
        if COMMON <= (below := int((known <= np.float32(cut)).sum())) <= len(known) - COMMON:
            side = "at_most" if below < len(known) / 2 else "above"
            found.setdefault(below, Term.model_validate({"column": column, side: cut}))
    return list(found.values())


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
