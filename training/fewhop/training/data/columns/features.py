"""Reads the columns of a table that have no other role, and leaves out those that do harm."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.core.graph.layouts import CsrView
from fewhop.core.jit import Array
from fewhop.core.schema.columns import MAX_TEXT_LENGTH, FeatureSchema, Field
from fewhop.core.schema.kinds import KINDS
from fewhop.training.data.columns.missing import without_gaps
from fewhop.training.data.columns.reader import ColumnReader, Encoded, LeftOut
from fewhop.training.data.columns.source_table import SourceTable
from fewhop.training.data.sources.reading import counted
from fewhop.training.data.sources.table import key


class Features(NamedTuple):
    """All the features of a table, as a graph stores them."""

    schema: FeatureSchema
    values: Array
    texts: dict[int, str]


def read_features(source: SourceTable) -> Iterator[Encoded]:
    """Read each column that has no role yet, as the kind that its cells or the options say."""
    table, reading = source.table, source.reading
    as_categories = {table.find(name) for name in reading.options.categories}
    as_text = {table.find(name): name for name in reading.options.text}
    for position, name in as_text.items():
        if position is not None and position in as_categories:
            raise FewhopError(
                f"{option('text')} and {option('categories')} both name {quoted(name)}. Choose one."
            )
    known = _known_fields(source)
    for position in list(source.unread):
        heading = table.headings[position]
        if len(heading.name) > MAX_TEXT_LENGTH:
            raise FewhopError(f"{table.name}: the name {quoted(heading.name)} is too long.")
        if heading.declared == "index":
            source.assign(position, "left out", "it is an index with no name")
            continue
        if heading.declared == "ignore":
            source.assign(position, "left out", "its header says so")
            reading.ignored.append(heading.name)
            continue
        reader = ColumnReader(table, position, reading, known.get(position))
        try:
            if position in as_text:
                encoded = reader.as_text()
            elif position in as_categories:
                encoded = reader.as_categories()
            else:
                encoded = reader.read()
                if position not in known:
                    _check_not_labels(source, position, encoded)
        except LeftOut as reason:
            _leave_out(source, position, reason)
            continue
        source.assign(position, encoded.columns[0].kind, described(encoded))
        yield encoded


def gather_features(parts: Sequence[tuple[Array | slice, Encoded]], rows: int) -> Features:
    """Put columns side by side. Each comes with the rows, out of `rows`, that it has cells for."""
    columns = [column for _, encoded in parts for column in encoded.columns]
    names = Counter(column.name for column in columns)
    names.update(filter(None, (encoded.columns[0].group for _, encoded in parts)))
    for name, count in names.most_common(1):
        if count > 1:
            raise FewhopError(f"There are two columns {quoted(name)}. Rename or remove one.")
    values = np.full((rows, len(columns)), np.nan, np.float32)
    texts: dict[int, str] = {}
    start = 0
    for own_rows, encoded in parts:
        values[own_rows, start : start + len(encoded.columns)] = encoded.values
        texts |= encoded.texts
        start += len(encoded.columns)
    flags = tuple(encoded.columns[0].name for _, encoded in parts if _is_zero_or_one(encoded))
    return Features(FeatureSchema(columns=tuple(columns), flags=flags), values, texts)


def exact_numbers(encoded: Sequence[Encoded], schema: FeatureSchema) -> dict[int, Array]:
    """Return each column of numbers as float64, by its position in `schema`."""
    numbers = (each for each in encoded if each.columns[0].kind == "number")
    return {schema.positions[each.columns[0].name]: each.values[:, 0] for each in numbers}


def _is_zero_or_one(encoded: Encoded) -> bool:
    """Say whether a column of numbers may be a yes or a no, as MySQL and SQLite keep those."""
    return encoded.columns[0].kind == "number" and are_zeros_and_ones(encoded.values)


def are_zeros_and_ones(values: Array) -> bool:
    """Say whether each of some numbers is 0, 1 or missing."""
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def described(encoded: Encoded) -> str:
    """Say how large a column is and how many of its cells are missing, for `fewhop inspect`."""
    first = encoded.columns[0]
    kind, size = KINDS[first.kind], None
    if kind.has_categories:
        size = counted(len(first.categories), "value")
    elif first.group and not kind.has_terms:
        size = counted(len(encoded.columns), "member" if kind.has_members else "number")
    missing = int(np.isnan(encoded.values).all(1).sum())
    return ", ".join(filter(None, [size, f"{missing:,} missing" if missing else None]))


def _leave_out(source: SourceTable, position: int, reason: LeftOut) -> None:
    source.assign(position, "left out", str(reason))
    heading = source.table.headings[position]
    if not heading.written:
        return
    if reason.options:  # It holds names, ids or texts, which may be personal.
        source.reading.ignored.append(heading.name)
    ways_to_keep = "".join(
        f" To keep it as {name}, add {option(name, heading.name)}." for name in reason.options
    )
    source.reading.warn(
        f"{source.table.name}: left out {quoted(heading.name)}, since {reason}.{ways_to_keep}"
    )


def _check_not_labels(source: SourceTable, position: int, encoded: Encoded) -> None:
    """Catch nodes' labels that are about to be imported as a new feature.

    A live graph keeps a new column for good, and its next release would learn the answers from it.
    """
    table, reading = source.table, source.reading
    if not reading.live or reading.options.label or table.exported:
        return
    if any(role.role == "label" for role in reading.roles):
        return
    live_classes = reading.live.as_layout(CsrView).classes
    classes = {label.lower() for label in live_classes if isinstance(label, str)}
    values = without_gaps(table.cells(position), reading).values
    if not {value.lower().removesuffix(".0") for value in values} <= classes:
        return
    name = source.name(position)
    as_label, as_feature = option("label", name), option("categories", name)
    finding = f"{table.name}: the new column {quoted(name)} holds the graph's classes."
    if KINDS[encoded.columns[0].kind].has_categories:
        raise FewhopError(f"{finding} Add {as_label}, or for a feature {as_feature}.")
    reading.warn(f"{finding} It is taken as a feature. If it is the label, add {as_label}.")


def _known_fields(source: SourceTable) -> dict[int, Field]:
    """Return the columns whose kind an export or the live graph has settled, by position."""
    table = source.table
    fields = dict(table.exported.feature_schema.fields) if table.exported else {}
    fields |= source.reading.fields
    names = {heading.name for heading in table.headings}
    respelt = {key(name): each for name, each in fields.items() if key(name) and name not in names}
    return {
        position: field
        for position, heading in enumerate(table.headings)
        if (field := fields.get(heading.name) or respelt.get(key(heading.name)))
    }
