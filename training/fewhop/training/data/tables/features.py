"""Reads the columns of a node table that have no other role, and leaves out those that do harm."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from fewhop.core.errors import FewhopError, flag, quoted
from fewhop.core.schema.columns import MAX_TEXT_LENGTH, Field
from fewhop.training.data.tables.columns import ColumnReader, Encoded, LeftOut
from fewhop.training.data.tables.missing import without_gaps
from fewhop.training.data.tables.reading import Reading, counted
from fewhop.training.data.tables.table import Table, key


class Columns(Protocol):
    table: Table
    unread: list[int]

    def take(self, position: int, role: str, reading: Reading, detail: str = "") -> None: ...


def read_features(nodes: Columns, reading: Reading) -> Iterator[Encoded]:
    table = nodes.table
    forced = {table.find(name): ColumnReader.as_categories for name in reading.options.categories}
    for name in reading.options.text:
        if (position := table.find(name)) is not None and position in forced:
            raise FewhopError(f"--text and --categories both name {quoted(name)}. Choose one.")
    forced |= {table.find(name): ColumnReader.as_text for name in reading.options.text}
    known = _known_fields(table, reading)
    for position in list(nodes.unread):
        heading = table.headings[position]
        if len(heading.name) > MAX_TEXT_LENGTH:
            raise FewhopError(f"{table.name}: the name {quoted(heading.name)} is too long.")
        try:
            if heading.declared in ("index", "ignore"):
                index = heading.declared == "index"
                raise LeftOut("it is an index with no name" if index else "its header says so")
            reader = ColumnReader(table, position, reading, known.get(position))
            encoded = forced[position](reader) if position in forced else reader.read()
        except LeftOut as reason:
            nodes.take(position, "left out", reading, str(reason))
            # One that an option would keep holds names, ids or texts, which may be personal.
            if heading.declared == "ignore" or (heading.written and reason.options):
                reading.ignored.append(heading.name)
            if heading.written and heading.declared not in ("index", "ignore"):
                keep = "".join(
                    f" To keep it as {option}, add {flag(option, heading.name)}."
                    for option in reason.options
                )
                reading.warn(
                    f"{table.name}: left out {quoted(heading.name)}, since {reason}.{keep}"
                )
        else:
            if position not in known and position not in forced:
                _check_not_labels(table, position, encoded, reading)
            nodes.take(position, encoded.columns[0].kind, reading, described(encoded))
            yield encoded


def _check_not_labels(table: Table, position: int, encoded: Encoded, reading: Reading) -> None:
    """A live graph keeps a new column for good, and its next release would learn the answers."""
    if not reading.live or reading.options.label or table.exported:
        return
    values = without_gaps(table.cells(position), reading).values
    classes = {label.lower() for label in reading.live.classes if isinstance(label, str)}
    alike = {value.lower().removesuffix(".0") for value in values} <= classes
    if alike and all(role.role != "label" for role in reading.roles):
        name = table.headings[position].name
        advice = flag("label", name)
        doubt = f"{table.name}: the new column {quoted(name)} holds the graph's classes."
        if encoded.columns[0].kind == "category":
            raise FewhopError(f"{doubt} Add {advice}, or for a feature {flag('categories', name)}.")
        reading.warn(f"{doubt} It is taken as a feature. If it is the label, add {advice}.")


def described(encoded: Encoded) -> str:
    first, width = encoded.columns[0], len(encoded.columns)
    size = {
        "category": counted(len(first.categories), "value"),
        "vector": counted(width, "number"),
        "set": counted(width, "member"),
    }.get(first.kind)
    missing = int(np.isnan(encoded.values).all(1).sum())
    return ", ".join(filter(None, [size, f"{missing:,} missing" if missing else None]))


def _known_fields(table: Table, reading: Reading) -> dict[int, Field]:
    """The columns whose kind is settled already, by position."""
    fields = dict(table.exported.feature_schema.fields) if table.exported else {}
    fields |= reading.live.feature_schema.fields if reading.live else reading.fields
    names = {heading.name for heading in table.headings}
    loose = {key(name): field for name, field in fields.items() if key(name) and name not in names}
    return {
        at: field
        for at, heading in enumerate(table.headings)
        if (field := fields.get(heading.name) or loose.get(key(heading.name)))
    }
