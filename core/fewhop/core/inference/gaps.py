"""Counts the missing and the unknown values among those that predictions rest on.

Training and serving count with the same code, so their shares can be compared.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fewhop.core.encoders.scaling import Input
from fewhop.core.graph.temporal.segments import LINKS, TABLE, TIME
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.releases.baseline import ColumnBaseline
from fewhop.core.schema.columns import FeatureSchema, Field, widened
from fewhop.core.schema.vocabulary import alias

SEEN, MISSING, UNKNOWN = range(3)


class Gaps:
    def __init__(self, columns: Sequence[ColumnBaseline], inputs: Sequence[Input]) -> None:
        self.counts = [[0, 0, 0] for _ in columns]
        """For each column: how many values were SEEN, MISSING and UNKNOWN."""
        self._columns = defaultdict[str, list[tuple[ColumnBaseline, list[int]]]](list)
        for column, counts in zip(columns, self.counts, strict=True):
            self._columns[column.table].append((column, counts))
        self._known = {(each.table or "", each.column, each.category) for each in inputs}

    def add(self, view: GraphView, row: int) -> None:
        """A node of a plain graph."""
        self._add("", view.feature_schema, view.record(row)[0], {})

    def add_example(self, tables: Tables, key: int, at: int) -> None:
        """A row, the latest row of each relation into it, and the rows that those link to."""
        for handle in _around(tables, key, at):
            content, position = tables.place(handle)
            row = content.rows[position].tolist()
            table, exists = tables.schema.tables[row[TABLE]], row[TIME] <= at
            stored = content.stored(position)[: None if exists else 0]
            links = {
                name: exists and row[slot] != 0 for slot, name in enumerate(table.links, LINKS)
            }
            self._add(
                table.name, table.features, widened(stored, len(table.features.columns)), links
            )

    def _add(
        self, table: str, schema: FeatureSchema, values: Array, links: Mapping[str, bool]
    ) -> None:
        absent, fields = np.isnan(values), schema.fields

        def is_missing(name: str) -> bool:
            if field := fields.get(name):
                return bool(absent[field.positions[0]])
            return not links.get(name)

        for column, counts in self._columns.get(table, ()):
            counts[SEEN] += 1
            if column.others:
                complete = not absent.any() and all(links.values())
                counts[MISSING] += not complete and any(map(is_missing, column.others))
            elif is_missing(column.name):
                counts[MISSING] += 1
            elif column.unknown is not None and (field := fields.get(column.name)):
                counts[UNKNOWN] += not self._knows(table, field, values)

    def _knows(self, table: str, field: Field, values: Array) -> bool:
        if field.first.kind == "category":
            category = field.first.categories[int(values[field.positions[0]])]
            return any((table, field.name, n) in self._known for n in (category, alias(category)))
        members = (field.members[at] for at in np.flatnonzero(values[field.positions] == 1))
        return all(
            any((table, f"{field.name}[{n}]", None) in self._known for n in (member, alias(member)))
            for member in members
        )


def _around(tables: Tables, key: int, at: int) -> Iterator[int]:
    schema = tables.schema
    handles = [handle for handle in tables.find([key]).tolist() if handle >= 0]
    for relation in schema.into(schema.entity_table)[:-1]:
        handles += tables.children(key, relation, at, most=1).tolist()
    parents: list[int] = []
    for handle in handles:
        content, position = tables.place(handle)
        if (row := content.rows[position].tolist())[TIME] <= at:
            parents += filter(None, row[LINKS : LINKS + len(schema.tables[row[TABLE]].links)])
    yield from {*handles, *tables.find(parents).tolist()} - {-1}
