"""The one rule for the cells of a request, whether they are a node's, an edge's or a row's.

To parse them is to give each the exact name of its column, and a value in the spelling that needs
no guessing, as its kind's `parse` says. The columns that training left out are dropped. A cell that
means nothing is left as it is, for `schema.values` to refuse.

The rows in stored changes of format 1, and in logged requests, are parsed again each time that they
are replayed. So this rule may come to accept more, but where it reads a cell otherwise, the parser
of such `accepted` rows keeps to the earlier reading.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, TypeAlias

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.schema.additions import MAX_ADDED_COLUMNS
from fewhop.core.schema.change import OWN_CELLS
from fewhop.core.schema.columns import Column, Features, FeatureSchema, Field
from fewhop.core.schema.compound_cells import join_id, join_time
from fewhop.core.schema.dates import is_iso
from fewhop.core.schema.gaps import stated_gaps
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.ids import plain_id
from fewhop.core.schema.kinds import KINDS, kind_of_value
from fewhop.core.schema.kinds.base import (
    LiteralNotation,
    Notation,
    as_written,
    is_blank,
    is_stated_gap,
    trimmed,
)
from fewhop.core.schema.kinds.boolean import parse_flag
from fewhop.core.schema.kinds.text import parse_text
from fewhop.core.schema.names import is_among
from fewhop.core.schema.numbers import are_finite_numbers
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import format_time, is_date_alone, parse_time
from fewhop.core.schema.values import by_name

NamedCells: TypeAlias = dict[str, Any]
ParseCell: TypeAlias = Callable[[Any], Any]
JoinCells: TypeAlias = Callable[[NamedCells, str], None]


class CellParser:
    """Parses the cells that one change has for one table, and remembers the columns that are new.

    The `place` that its methods take says where the cells lie in a request, for a message.
    """

    def __init__(
        self,
        features: FeatureSchema,
        notation: Notation,
        ignored: tuple[str, ...] = (),
        others: Mapping[str, ParseCell] | None = None,
        joins: Sequence[JoinCells] = (),
    ) -> None:
        """`others` parses the columns that are no features: ids, links, times and labels.

        `joins` then make one cell of an id or a time that lies in several.
        """
        self._features, self._notation, self._ignored = features, notation, ignored
        self._others, self._joins = others or {}, joins
        self._fields: Mapping[str, Field] = features.fields
        if ignored and not self._fields.keys().isdisjoint(ignored):
            # An import that replaces a graph may leave out a column that it has.
            self._fields = {name: f for name, f in self._fields.items() if name not in ignored}
        self._new_names: dict[str, str] = {}
        self._new_columns: dict[str, Column] = {}

    @classmethod
    def of_nodes(cls, schema: FeatureSchema) -> "CellParser":
        """Make the parser of a plain graph's nodes."""
        return cls(schema, schema, schema.ignored)

    @classmethod
    def of_edges(cls, schema: FeatureSchema) -> "CellParser":
        """Make the parser of a plain graph's edges, given the schema of its nodes."""
        ignored = tuple(name for name in schema.ignored if name not in schema.edge_columns)
        columns = _numbers_named(schema.edge_columns, schema.missing, schema.edge_flags)
        return _EdgeParser(columns, schema, ignored)

    @classmethod
    def of_rows(cls, schema: GraphSchema, name: str, *, accepted: bool = False) -> "CellParser":
        """Make the parser of the rows that are sent under the name of a table or of a task.

        Rows that were `accepted` once are read as the first releases read them: only its very text
        is a word for a gap, and a time of twelve digits counts milliseconds.
        """
        table = schema.writable[name]
        ignored, others, joins = _columns_of_rows(schema, name, accepted)
        return cls(table.features, _notation(table, accepted), ignored, others, joins)

    def parse(self, given: NamedCells, place: str) -> NamedCells:
        """Return the parsed cells. They are the same object if they need no mending."""
        fields, others, notation = self._fields, self._others, self._notation
        parsed = {}
        for name, cell in given.items():
            if name in fields:
                field = fields[name]
                parsed[name] = field.kind.parse(cell, field.first, notation)
            elif name in others:
                parsed[name] = others[name](cell)
            else:  # Few requests have a name that is not exact, so only now are names looked into.
                named = self.named(given, place)
                parsed = {name: self._value(name, cell) for name, cell in named.items()}
                break
        for join in self._joins:
            join(parsed, place)
        return given if self._with_flags(parsed) == given else parsed

    def parse_features(self, given: Features, place: str) -> Features:
        """Do as `parse` does for a node or an edge, whose cells may also come as a list."""
        if isinstance(given, dict):
            return self.parse(given, place)
        if needs_no_parsing(self._features, given):
            return given
        try:
            named = by_name(self._features, given, place)
        except FewhopError:
            return given  # The columns that its change adds may yet make it fit.
        parsed = {name: self._value(name, cell) for name, cell in named.items()}
        return given if self._with_flags(parsed) == named else parsed

    def _with_flags(self, parsed: NamedCells) -> NamedCells:
        """Read, in place, a word such as "yes" in each column whose files had only 0 and 1."""
        for name in self._features.flags:
            if isinstance(parsed.get(name), str):
                parsed[name] = parse_flag(parsed[name], self._notation)
        return parsed

    def named(self, given: NamedCells, place: str) -> NamedCells:
        """Return the cells as they are, but under exact names and without the ignored columns.

        Letter case and the spaces around a name do not matter. As in a file, a nested record has a
        column for each of its fields, such as `address.city`.
        """
        found: NamedCells = {}
        for written, cell in self._spread(self.without_ignored(given)):
            name = self._column(written)
            if name is None:
                name = self._new_names.setdefault(_loosely(written), written.strip())
            elif name in self._ignored:
                continue
            if name in found:
                raise FewhopError(f"{place}: column {quoted(written)} is there twice.")
            found[name] = cell
        return found

    def has(self, name: str) -> bool:
        """Say whether the table has a column of this exact name."""
        return name in self._fields or name in self._others or name in self._features.positions

    def without_ignored(self, given: NamedCells, prefix: str = "") -> NamedCells:
        """Return a row, or a record in it under `prefix`, as it is but for the ignored columns."""
        if not self._ignored:
            return given
        kept = {}
        for key, cell in given.items():
            written = prefix + key
            name = self._column(written)
            if name is not None and name not in self._ignored:
                kept[key] = cell
            elif not is_among(written, self._ignored):
                is_record = isinstance(cell, dict)
                kept[key] = self.without_ignored(cell, f"{written}.") if is_record else cell
        return kept

    def _column(self, written: str) -> str | None:
        """Return the table's own name for a column, if it has or ignores the column."""
        if written in self._fields or written in self._others:
            return written
        if written in self._features.positions or written in self._ignored:
            return written
        return self._loose_names.get(_loosely(written))

    @cached_property
    def _loose_names(self) -> dict[str, str]:
        """Where two columns differ only in their letter case, this has the earlier."""
        names = [*self._others, *self._fields, *self._ignored]
        return {name.casefold(): name for name in reversed(names)}

    @cached_property
    def _records(self) -> dict[str, list[str]]:
        """The columns that lie within each nested record, by its loose name."""
        records: dict[str, list[str]] = {}
        for loose, name in self._loose_names.items():
            while "." in loose:
                loose = loose.rpartition(".")[0]
                records.setdefault(loose, []).append(name)
        return records

    def _spread(self, given: NamedCells, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """Yield each cell with its name as written. Null for a record is null for all within it."""
        for key, cell in given.items():
            written, within = prefix + key, None
            if (cell is None or isinstance(cell, dict)) and self._column(written) is None:
                within = self._records.get(_loosely(written))
            if within is None:
                yield written, cell
            elif cell is None:
                yield from dict.fromkeys(within).items()
            else:
                yield from self._spread(cell, f"{written}.")

    def _value(self, name: str, cell: Any) -> Any:
        """Parse one cell that has its exact name."""
        features = self._features
        if name in features.fields:
            return _parse_field(features.fields[name], self._notation, cell)
        if name in self._others:
            return self._others[name](cell)
        if name in features.positions:
            part = features.columns[features.positions[name]]
            return KINDS[part.kind].parse_part(cell, self._notation)
        return self._new_value(name, cell)

    def _new_value(self, name: str, cell: Any) -> Any:
        """Parse a cell of a column that the table lacks. Its first value sets its kind."""
        if name in OWN_CELLS:
            raise FewhopError(f"The column {quoted(name)} is fewhop's own. Leave it out.")
        if name not in self._new_columns:
            cell = parse_text(cell, self._notation)
            kind = kind_of_value(cell)
            if kind is None or len(self._new_columns) > MAX_ADDED_COLUMNS:
                return cell
            self._new_columns[name] = Column(name="new", kind=kind.name)
        column = self._new_columns[name]
        return KINDS[column.kind].parse(cell, column, self._notation)


class _EdgeParser(CellParser):
    """It also refuses true and false, but in a column whose files had only 0 and 1."""

    def parse_features(self, given: Features, place: str) -> Features:
        parsed, fields = super().parse_features(given, place), self._fields
        cells = parsed.items() if isinstance(parsed, dict) else zip(fields, parsed, strict=False)
        for name, cell in cells:
            if type(cell) is bool and name in fields and name not in self._features.flags:
                raise FewhopError(
                    f"{place}: edge column {quoted(name)} must be a number, not {quoted(cell)}."
                )
        return parsed


def needs_no_parsing(schema: FeatureSchema, given: Features) -> bool:
    """Say, quickly, whether these are a list of plain numbers for columns that are all numbers."""
    if type(given) is not list or not schema.all_numbers or not are_finite_numbers(given):
        return False
    return not schema.missing or stated_gaps(schema.missing).numbers.isdisjoint(given)


def parse_id(notation: Notation, cell: Any) -> Any:
    """Return the text of an id or a link in a row, or None if the cell is blank."""
    if isinstance(cell, str):
        text = cell.strip()
        return plain_id(text) if text and not is_stated_gap(cell, notation) else None
    if is_blank(cell, notation):
        return None
    cell = as_written(cell)
    return str(cell) if type(cell) is int else cell


def _notation(table: TableSchema, accepted: bool) -> Notation:
    return LiteralNotation(table.decimal, table.missing) if accepted else table


@lru_cache(maxsize=128)
def _columns_of_rows(
    schema: GraphSchema, name: str, accepted: bool
) -> tuple[tuple[str, ...], Mapping[str, ParseCell], Sequence[JoinCells]]:
    """Return what a `CellParser` takes for a table's or a task's rows, beside their features.

    Each request would otherwise work that out again.
    """

    def time_parser(table: TableSchema) -> ParseCell:
        return partial(_parse_time, _notation(table, accepted), table.day_first, accepted)

    table = schema.writable[name]
    others: dict[str, ParseCell] = {}
    unused, by_clock = table.ignored, {table.clock: table}
    for column in table.id_parts:
        others[column] = partial(parse_id, _notation(table, accepted))
    for task in schema.tasks.values():
        if name == task.name or (name == task.table and task.in_table):
            labels = task.label_rows
            by_clock.setdefault(labels.clock, labels)
            for column in filter(None, (task.time, task.known)):
                others[column] = time_parser(labels)
            for field in labels.features.fields.values():
                others[field.name] = partial(_parse_field, field, _notation(labels, accepted))
            unused += (task.split,) if task.split else ()
    for column in filter(None, (table.time, table.updated, table.arrived)):
        others[column] = time_parser(table)
    for column in filter(None, (table.id, *table.links)):
        others[column] = partial(parse_id, _notation(table, accepted))
    joins: list[JoinCells] = [partial(join_id, table)] if table.id_parts else []
    for clock, owner in by_clock.items():
        if clock:
            others[clock] = partial(trimmed, notation=_notation(owner, accepted))
            joins.append(partial(join_time, owner))
    fields = table.features.fields
    ignored = tuple(each for each in unused if each not in others and each not in fields)
    return ignored, others, joins


def _parse_time(notation: Notation, day_first: bool | None, accepted: bool, cell: Any) -> Any:
    """Return a time in ISO 8601. A date with no time of day stays a date, as YYYY-MM-DD."""
    if isinstance(cell, str) and is_iso(cell) and not is_stated_gap(cell, notation):
        return cell
    if trimmed(cell, notation) is None:
        return None
    try:
        written = format_time(parse_time(cell, day_first, clock_digits=not accepted))
    except ValueError:
        return cell
    return written.removesuffix("T00:00:00Z") if not accepted and is_date_alone(cell) else written


def _parse_field(field: Field, notation: Notation, cell: Any) -> Any:
    return field.kind.parse(cell, field.first, notation)


@lru_cache(maxsize=16)
def _numbers_named(
    names: tuple[str, ...], missing: tuple[str, ...], flags: tuple[str, ...]
) -> FeatureSchema:
    columns = tuple(Column(name=name) for name in names)
    return FeatureSchema(columns=columns, missing=missing, flags=flags)


def _loosely(name: str) -> str:
    return name.strip().casefold()
