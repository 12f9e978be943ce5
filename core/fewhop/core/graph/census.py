"""Which categories, members of sets and classes the nodes of a snapshot really have."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from fewhop.core.graph.arrays.layers import LABEL
from fewhop.core.graph.columns.schema import BOOLEANS, Column, Schema
from fewhop.core.graph.columns.vocabulary import Vocabulary, alias
from fewhop.core.graph.linked.segments import KEY, LINKS, TABLE, VALUES
from fewhop.core.graph.linked.tables import Tables
from fewhop.core.graph.snapshot import Label, Snapshot
from fewhop.core.jit import Array, frozen


@dataclass(frozen=True)
class Census:
    values: frozenset[str] = frozenset()
    """Categories, members and classes, of whichever column."""
    names: frozenset[str] = frozenset()
    """Of tables and columns."""
    sets: frozenset[tuple[str | None, str]] = frozenset()
    """The table, if any, and the name of each column that is a set."""

    @classmethod
    def of(cls, snapshot: Snapshot, fewest: int = 1) -> "Census":
        """With the values that at least `fewest` nodes have. Among linked tables, all that link to
        one row of the task's table count as one: fifty logins may be a single customer's."""
        stored, values = _stored(snapshot), set[str]()
        for cells in _cells(snapshot):
            column, codes = cells.column, stored[cells.places]
            has = codes == 1 if column.kind == "set" else codes == codes
            names = [column.member] if column.kind == "set" else column.categories
            codes = codes[has].astype(np.int64) * (column.kind != "set")
            enough = np.bincount(codes, minlength=len(names)) >= fewest
            for owners in _owners(snapshot, cells) if fewest > 1 else ():
                enough &= _distinct(codes, owners[has], len(names)) >= fewest
            values.update(compress(names, enough))
        labelled: dict[str, int] = {}
        for label, count in zip(snapshot.classes, _class_counts(snapshot).tolist(), strict=True):
            for name in label if isinstance(label, tuple) else (label,):
                labelled[name] = labelled.get(name, 0) + count
        values.update(name for name, count in labelled.items() if count >= fewest)
        sets = {
            (table, field.name)
            for table, schema in _schemas(snapshot).items()
            for field in schema.fields.values()
            if field.first.kind == "set"
        }
        return cls(frozenset(values), frozenset(_names(snapshot)), frozenset(sets))

    def __or__(self, other: "Census") -> "Census":
        return Census(self.values | other.values, self.names | other.names, self.sets | other.sets)


def pruned(snapshot: Snapshot, members: bool) -> Snapshot:
    """The same graph, without the categories and classes that no node has.

    With `members`, those of sets that no node has lose their names. Their columns stay, since a
    list of values goes by position.
    """
    stored = values = _stored(snapshot)
    new: dict[int, dict[int, Column]] = {}
    for table, position, column, places, _ in _cells(snapshot, sets=members):
        codes = stored[places]
        if column.kind == "set":
            if (codes == 1).any():
                continue
            column = Column.part(column.group or "", "set", alias(f"column {position}"))
        else:
            known = codes == codes
            old = codes[known].astype(np.int64)
            kept = np.bincount(old, minlength=len(column.categories)) > 0
            for at in np.flatnonzero(~kept).tolist():  # a JSON boolean is stored in this spelling
                kept[at] = column.categories[at].lower() in BOOLEANS
            if kept.all():
                continue
            values, codes = stored.copy() if values is stored else values, codes.copy()
            codes[known] = (np.cumsum(kept) - 1)[old]
            values[places] = codes
            categories = Vocabulary(compress(column.categories, kept))
            column = column.model_copy(update={"categories": categories})
        new.setdefault(table, {})[position] = column
    return _with_used_classes(_with_columns(snapshot, new, frozen(values)) if new else snapshot)


class _Cells(NamedTuple):
    """One column of categories, or one member of a set."""

    table: int
    position: int
    column: Column
    places: Array | slice  # into what `_stored` gives
    rows: Array  # their positions, among linked tables


def _stored(snapshot: Snapshot) -> Array:
    if tables := snapshot.tables:
        return tables.segments[0].content.values
    return snapshot.arrays.features.reshape(-1)


def _schemas(snapshot: Snapshot) -> dict[str | None, Schema]:
    if tables := snapshot.tables:
        return {table.name: table.features for table in tables.schema.tables}
    return {None: snapshot.schema}


def _cells(snapshot: Snapshot, sets: bool = True) -> Iterator[_Cells]:
    kinds, own = ("category", "set") if sets else ("category",), np.empty(0, np.int64)
    for table, schema in enumerate(_schemas(snapshot).values()):
        if tables := snapshot.tables:
            rows = tables.segments[0].content.rows
            own = np.flatnonzero(rows[:-1, TABLE] == table)
            starts, ends = rows[own, VALUES], rows[own + 1, VALUES]
        for at, column in enumerate(schema.columns):
            if column.kind in kinds and tables:
                wide = starts + at < ends  # a row may lack the newest columns
                yield _Cells(table, at, column, starts[wide] + at, own[wide])
            elif column.kind in kinds:
                yield _Cells(table, at, column, slice(at, None, len(schema.columns)), own)


def _owners(snapshot: Snapshot, cells: _Cells) -> Iterator[Array]:
    """For each link from these rows to the task's table, the keys. A row with none is its own."""
    if not (tables := snapshot.tables):
        return
    rows, schema = tables.segments[0].content.rows, tables.schema
    for relation in schema.relations:
        if (relation.child, relation.parent) == (cells.table, schema.subject):
            links = rows[cells.rows, LINKS + relation.slot]
            yield np.where(links == 0, rows[cells.rows, KEY], links)


def _distinct(codes: Array, owners: Array, size: int) -> Array:
    """For each code, how many different owners have it."""
    numbers, count = np.unique(owners, return_inverse=True)[1], max(len(owners), 1)
    return np.bincount(np.unique(codes * count + numbers) // count, minlength=size)


def _class_counts(snapshot: Snapshot) -> Array:
    codes = snapshot.arrays.labels[: snapshot.nodes if snapshot.classes else 0, LABEL]
    return np.bincount(codes[codes >= 0], minlength=len(snapshot.classes))


def _names(snapshot: Snapshot) -> Iterator[str]:
    for schema in _schemas(snapshot).values():
        yield from (*schema.fields, *schema.edge_columns, *schema.ignored)
    for table in snapshot.tables.schema.tables if snapshot.tables else ():
        yield from filter(None, (table.name, table.id, table.time, *table.links, *table.ignored))


def _with_columns(snapshot: Snapshot, new: dict[int, dict[int, Column]], values: Array) -> Snapshot:
    schemas = {
        table: Schema(
            columns=tuple(new[table].get(at, each) for at, each in enumerate(schema.columns)),
            added=schema.added,
            edge_columns=schema.edge_columns,
            ignored=schema.ignored,
        )
        for table, schema in enumerate(_schemas(snapshot).values())
        if table in new
    }
    if tables := snapshot.tables:
        (base,) = tables.segments
        base = replace(base, content=base.content._replace(values=values))
        return replace(snapshot, tables=Tables.on(tables.schema.with_features(schemas), base))
    arrays = snapshot.arrays._replace(features=values.reshape(snapshot.arrays.features.shape))
    return replace(snapshot, arrays=arrays, schema=schemas[0])


def _with_used_classes(snapshot: Snapshot) -> Snapshot:
    if (kept := _class_counts(snapshot) > 0).all():
        return snapshot
    labels = snapshot.arrays.labels.copy()
    labels[:, LABEL] = np.append(np.cumsum(kept) - 1, -1)[labels[:, LABEL]]
    classes: tuple[Label, ...] = tuple(compress(snapshot.classes, kept))
    if snapshot.multilabel and not classes:
        classes = ((),)  # which is how it is known to be so
    arrays = snapshot.arrays._replace(labels=frozen(labels))
    return replace(snapshot, arrays=arrays, classes=classes)
