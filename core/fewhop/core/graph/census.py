"""Which categories, members of sets and classes the rows of a snapshot really have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from fewhop.core.graph.data import NO_ROW, Examples, TableData
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.labels import NO_LABEL, members


@dataclass(frozen=True)
class Census:
    """The words that a graph holds, and that a release may therefore name."""

    values: frozenset[str] = frozenset()
    """The categories, members of sets and classes, of whichever column."""
    names: frozenset[str] = frozenset()
    """The names of the tables and the columns."""
    sets: frozenset[tuple[str | None, str]] = frozenset()
    """The table, as a release names it, and the name of each column that is a set."""

    @classmethod
    def of(cls, snapshot: Snapshot, fewest: int = 1) -> "Census":
        """Take the census, with the values that at least `fewest` rows have.

        All the rows that link to one row of the entity table count as one, since fifty logins may
        be a single customer's.
        """
        schema, values = snapshot.schema, set[str]()
        entity_tables = {task.table for task in schema.tasks.values()}
        for name in schema.tables:
            # A row counts once, however many versions it has.
            rows = snapshot.history(name) if fewest == 1 else snapshot.table(name)
            values.update(_common_values(rows, entity_tables, fewest))
        for name in schema.tasks:
            values.update(common_classes(snapshot.examples(name), fewest))
        tables = schema.writable.values()
        names = {name for table in tables for name in table.given_names()}
        sets = {
            (table.name_in_release, field.name)
            for table in tables
            for field in table.features.set_fields
        }
        return cls(frozenset(values), frozenset(names), frozenset(sets))

    def __or__(self, other: "Census") -> "Census":
        return Census(self.values | other.values, self.names | other.names, self.sets | other.sets)


def common_classes(examples: Examples, fewest: int = 1) -> list[str]:
    """Return the classes that the labels of at least `fewest` different rows have."""
    if not examples.classes:
        return []
    labelled = examples.codes != NO_LABEL
    codes, rows = _distinct_pairs(examples.codes[labelled], examples.rows[labelled])
    starts = codes.searchsorted(np.arange(len(examples.classes) + 1))
    having: dict[str, set[int]] = {}
    for code, label in enumerate(examples.classes):
        enough = rows[starts[code] : starts[code + 1]][:fewest].tolist()
        for name in members(label):
            having.setdefault(name, set()).update(enough)
    return [name for name, found in having.items() if len(found) >= fewest]


def _common_values(table: TableData, entity_tables: set[str], fewest: int) -> Iterator[str]:
    """Yield the categories and the members of sets that at least `fewest` owners have."""
    owners: list[Array] | None = None if fewest > 1 else []
    for names, has, codes in _words(table):
        if owners is None:
            owners = list(_owners(table, entity_tables))
        enough = np.bincount(codes, minlength=len(names)) >= fewest
        for owner in owners:
            once_for_each_owner, _ = _distinct_pairs(codes, owner[has])
            enough &= np.bincount(once_for_each_owner, minlength=len(names)) >= fewest
        yield from compress(names, enough)


def _words(table: TableData) -> Iterator[tuple[Sequence[str], Array, Array]]:
    """For each stored column of words, yield those, a mask of the rows with one, and its code."""
    for field in table.schema.features.fields.values():
        if field.kind.has_categories:
            stored = table.column(field.position)
            has = ~np.isnan(stored)
            yield field.first.categories, has, stored[has].astype(np.int64)
        elif field.kind.has_members:
            for member, position in zip(field.members, field.positions.tolist(), strict=True):
                has = table.column(position) == 1
                yield [member], has, np.zeros(np.count_nonzero(has), np.int64)


def _owners(table: TableData, entity_tables: set[str]) -> Iterator[Array]:
    """For each link to an entity table, number the rows' owners. A row with no link is its own."""
    for column, parent in table.schema.links.items():
        if parent in entity_tables:
            linked = table.links(column)
            yield np.where(linked == NO_ROW, np.arange(len(table)), linked + len(table))


def _distinct_pairs(codes: Array, owners: Array) -> tuple[Array, Array]:
    """Return each pair of a code and an owner once, in the order of the codes."""
    count = int(owners.max(initial=0)) + 1
    return np.divmod(np.unique(codes.astype(np.int64) * count + owners), count)
