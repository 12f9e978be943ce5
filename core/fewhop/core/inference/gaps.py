"""Counts the missing and the unknown values among those that predictions rest on.

Training and serving count with the same code, so their shares can be compared.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fewhop.core.graph.data import Seeds
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.releases.baseline import ColumnBaseline
from fewhop.core.schema.columns import Field
from fewhop.core.schema.inputs import Input
from fewhop.core.schema.records import ValueRecord
from fewhop.core.schema.vocabulary import alias

SEEN, MISSING, UNKNOWN = range(3)
"""The positions of a column's counts. A value is unknown if the release has no input for it."""


class Gaps:
    """The counts for some `columns`, against the `inputs` of one release."""

    def __init__(self, columns: Sequence[ColumnBaseline], inputs: Sequence[Input]) -> None:
        self.counts = [[0, 0, 0] for _ in columns]
        """For each column, how many values were SEEN, MISSING and UNKNOWN."""
        self._by_table = defaultdict[str, list[tuple[ColumnBaseline, list[int]]]](list)
        for column, counts in zip(columns, self.counts, strict=True):
            self._by_table[column.table].append((column, counts))
        self._inputs = {(each.table or "", each.column, each.category) for each in inputs}

    def add(self, view: GraphView, seeds: Seeds) -> None:
        """Count the values of each seed's nearest records."""
        for record in view.nearest_records(seeds):
            self._add_record(record)

    def _add_record(self, record: ValueRecord) -> None:
        table, fields = record.table.name_in_release or "", record.table.features.fields
        absent = np.isnan(record.values)

        def is_missing(name: str) -> bool:
            if field := fields.get(name):
                return bool(absent[field.positions[0]])
            return not record.links.get(name)

        for column, counts in self._by_table.get(table, ()):
            counts[SEEN] += 1
            if column.others:  # It stands for many columns, and a gap in any of them counts.
                is_complete = not absent.any() and all(record.links.values())
                if not is_complete and any(map(is_missing, column.others)):
                    counts[MISSING] += 1
            elif is_missing(column.name):
                counts[MISSING] += 1
            elif column.unknown is not None and column.name in fields:
                is_known = self._knows(table, fields[column.name], record.values)
                counts[UNKNOWN] += 0 if is_known else 1

    def _knows(self, table: str, field: Field, values: Array) -> bool:
        """Say whether the release has an input for a category, or for each member of a set."""
        if field.first.kind == "category":
            category = field.first.categories[int(values[field.positions[0]])]
            names = category, alias(category)
            return any((table, field.name, name) in self._inputs for name in names)
        for index in np.flatnonzero(values[field.positions] == 1):
            names = field.members[index], alias(field.members[index])
            if not any((table, f"{field.name}[{name}]", None) in self._inputs for name in names):
                return False
        return True
