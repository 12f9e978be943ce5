"""How the raw values in a request become the numbers that a graph stores."""

import math
import struct
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, cast

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.jit import Array
from fewhop.core.schema.columns import (
    BOOLEANS,
    Column,
    Features,
    FeatureSchema,
    Kind,
    as_text,
    widened,
)
from fewhop.core.schema.dates import parse_date
from fewhop.core.schema.terms import write_text

KEEP = np.inf
"""In a write, leaves the value that is there. No stored value is infinite."""
MAX_ADDED_COLUMNS = 1_024
MAX_CATEGORIES = 100_000
LARGEST = float(np.finfo(np.float32).max)
_NUMBERS = {float, int}
_IS_NAN = "is NaN. Send null for a missing value"


class FeatureWriter:
    """Encodes the values of one change, and collects the columns and categories that it adds."""

    def __init__(self, schema: FeatureSchema, *, extend: bool = True) -> None:
        """Without `extend`, it refuses a column that `schema` lacks."""
        self._schema, self._extend = schema, extend
        self._columns: dict[str, tuple[int, Column]] = {}
        self._groups: dict[str, tuple[Column, list[int]]] = {}
        self._categories: dict[int, dict[str, int]] = {}
        self.texts: dict[int, str] = {}
        """Those that were written, by key."""

    def write(self, stored: Array, features: Features, place: str) -> Array:
        """`stored`, with the values of `features` written over it. `place` is for messages."""
        if isinstance(features, list):
            if (numbers := self._plain(features)) is not None:
                rest = stored[len(numbers) :]
                return np.concatenate([numbers, rest]) if len(rest) else numbers
            features = by_name(self._schema, features, place)
        encoded = []
        for name, value in features.items():
            if not (self._extend or name in self._schema.fields or name in self._schema.positions):
                raise unknown_name("column", name, self._schema.fields, place)
            try:
                encoded += self._encode(name, value)
            except ValueError as error:
                raise FewhopError(f"{place}: column {quoted(name)} {error}.") from error
        row = widened(stored, len(self._schema.columns) + len(self._columns))
        for positions, values in encoded:
            row[positions] = values
        return row

    def scalar(self, position: int, value: Any) -> float:
        """What to store at a position that is in no group. Raises ValueError."""
        return self._scalar(position, self._schema.columns[position], value)

    @property
    def has_new_values(self) -> bool:
        """Whether what was written adds a column, a category or a member of a set."""
        return bool(self._columns or self._categories)

    def added(self, name: str) -> Column | None:
        """Return the column of this name that the writer has added, or the first of its parts."""
        if name in self._columns:
            return self._columns[name][1]
        return self._groups[name][0] if name in self._groups else None

    def schema(self) -> FeatureSchema:
        """The schema that the values written so far need: the same object if nothing is new."""
        schema = self._schema
        if new := [column for _, column in self._columns.values()]:
            schema = schema.with_columns(new)
        return schema.with_categories(self._categories) if self._categories else schema

    def _plain(self, values: Sequence[Any]) -> Array | None:
        usable = self._schema.all_numbers and _fits_flat(self._schema, values)
        return _plain_numbers(values) if usable else None

    def _encode(self, name: str, value: Any) -> list[tuple[Any, Any]]:
        """Positions, and what to store at them."""
        if (position := self._schema.positions.get(name)) is not None:
            return [(position, self._scalar(position, self._schema.columns[position], value))]
        if name in self._columns:
            return [(self._columns[name][0], self._scalar(*self._columns[name], value))]
        if field := self._schema.fields.get(name):
            if field.first.kind == "text":
                start, slots = field.positions[0], len(field.positions)
                return [(slice(start, start + slots), self._text(value, slots))]
            self._groups.setdefault(name, (field.first, field.positions.tolist()))
        if name not in self._groups:
            if value is None or value == []:
                return []
            self._add_for(as_text(name), value)
            return self._encode(name, value)
        first, positions = self._groups[name]
        if value is None:
            return [(positions, np.nan)]
        if not isinstance(value, list):
            raise ValueError(f"is a {first.kind}, and must be a list, not {quoted(value)}")
        if first.kind == "set":
            members = [self._member(name, as_text(member)) for member in value]
            return [(positions, 0), (members, 1)]
        if len(value) != len(positions):
            raise ValueError(f"must have {len(positions):,} numbers, not {len(value):,}")
        if (numbers := _plain_numbers(value)) is None:
            return [(positions, [self._scalar(0, first, element) for element in value])]
        return [(positions, numbers)]

    def _text(self, value: Any, slots: int) -> Array | float:
        """A blank text is missing, as it is in a table."""
        if isinstance(value, float) and np.isnan(value):
            raise ValueError(_IS_NAN)
        text = value if value is None or isinstance(value, str) else as_text(value)
        if not text or text.isspace():
            return np.nan
        run = np.empty(slots, np.float32)
        self.texts[write_text(text, run)] = text
        return run

    def _add_for(self, name: str, value: object) -> None:
        """A new column's first value sets its kind."""
        if not isinstance(value, list):
            kind: Kind = "boolean" if isinstance(value, bool) else "number"
            if isinstance(value, str):
                dated = value[:4].isdecimal() and parse_date(value, None) is not None
                kind = "date" if dated else "category"
            self._add(Column(name=name, kind=kind))
        elif isinstance(value[0], str):
            self._add(Column.part(name, "set", as_text(value[0])))
        else:
            for index in range(len(value)):
                self._add(Column.part(name, "vector", index))

    def _member(self, group: str, member: str) -> int:
        name = f"{group}[{member}]"
        position = self._schema.positions.get(name)
        found = self._columns.get(name) if position is None else None
        if position is not None:
            found = position, self._schema.columns[position]
        if found and found[1].group == group:
            return found[0]
        return self._add(Column.part(group, "set", member))

    def _add(self, column: Column) -> int:
        if self._schema.added + len(self._columns) >= MAX_ADDED_COLUMNS:
            raise ValueError(f"is new, and changes may add only {MAX_ADDED_COLUMNS:,} columns")
        taken = self._schema.positions, self._schema.fields, self._columns, self._groups
        if any(column.name in names for names in taken):
            raise ValueError(f"needs the name {quoted(column.name)}, which another column has")
        position = len(self._schema.columns) + len(self._columns)
        self._columns[column.name] = position, column
        if column.group:
            self._groups.setdefault(column.group, (column, []))[1].append(position)
        return position

    def _scalar(self, position: int, column: Column, value: Any) -> float:
        if column.kind == "text":
            raise ValueError(f"cannot be written. Send the text as {quoted(column.group)}")
        if value is None:
            return np.nan
        if isinstance(value, float) and math.isnan(value):
            raise ValueError(_IS_NAN)
        if column.kind == "category":
            return self._code(position, column, as_text(value))
        if column.kind == "date":
            order = column.day_first, column.year_first
            days = parse_date(value, *order) if isinstance(value, str) else None
            if days is None:
                raise ValueError(f"must be a date such as 2024-12-31, not {quoted(value)}")
            return days
        if column.kind in ("boolean", "set"):
            flag = BOOLEANS.get(value.lower()) if isinstance(value, str) else value
            if not isinstance(flag, Real) or flag not in (0, 1):
                raise ValueError(f"must be true or false, not {quoted(value)}")
            return float(flag)
        return _number(value)

    def _code(self, position: int, column: Column, category: str) -> int:
        if (code := column.codes.get(category)) is None:
            new = self._categories.setdefault(position, {})
            code = new.setdefault(category, len(column.categories) + len(new))
            if code >= MAX_CATEGORIES:
                raise ValueError(f"already has {MAX_CATEGORIES:,} categories, which is the limit")
        return code


def unknown_name(what: str, name: str, known: Iterable[str], place: str) -> FewhopError:
    """Make the refusal of a column or a class that the graph lacks. It is most likely misspelt."""
    return FewhopError(
        f"{place}: {what} {quoted(name)} does not exist. "
        f"Choose from: {listed(known, 30) or 'none'}. "
        f'If it is meant to be a new {what}, say "extend": true.'
    )


def by_name(schema: FeatureSchema, values: list[Any], place: str) -> dict[str, Any]:
    """A list has a value for each column, and may have a vector's elements in its place."""
    first_added = len(schema.columns) - schema.added
    required = sum(field.positions[0] < first_added for field in schema.fields.values())
    # Added columns can make both lengths fit, and must not change what an older list means.
    spread = required < first_added and not any(isinstance(value, list) for value in values)
    flat = _fits_flat(schema, values)
    if required <= len(values) <= len(schema.fields) and not (flat and spread):
        return dict(zip(schema.fields, values, strict=False))
    if flat:
        return dict(zip(schema.positions, values, strict=False))
    raise FewhopError(
        f"{place}: the list has {len(values):,} features, but the graph has "
        f"{len(schema.fields):,}. Send one for each column (null where it is missing), "
        "or an object by column name."
    )


def _fits_flat(schema: FeatureSchema, values: Sequence[Any]) -> bool:
    return 0 <= len(schema.columns) - len(values) <= schema.added


def edge_write(columns: Sequence[str], features: Features, place: str) -> list[float]:
    """What to store in each edge column: a number, NaN for null, or KEEP if it is not named."""
    if features and not columns:
        raise FewhopError(f"{place}: this graph has no edge features. Leave the values out.")
    if isinstance(features, list):
        if len(features) != len(columns):
            raise FewhopError(
                f"{place}: the list has {len(features):,} edge features, but the graph has "
                f"{len(columns):,}. Send one for each column (null where it is missing), "
                "or an object by column name."
            )
        features = dict(zip(columns, features, strict=True))
    write = dict.fromkeys(columns, KEEP)
    for name, value in features.items():
        try:
            if name not in write:
                raise ValueError(
                    f"does not exist. Choose from: {listed(columns)}. No change can add one, but "
                    "fewhop graph import --replace --extend can"
                )
            write[name] = np.nan if value is None else _number(value)
        except ValueError as error:
            raise FewhopError(f"{place}: edge column {quoted(name)} {error}.") from error
    return list(write.values())


def _number(value: Any) -> float:
    if type(value) not in _NUMBERS and (isinstance(value, bool) or not isinstance(value, Real)):
        raise ValueError(f"must be a number, not {quoted(value)}")
    if not -LARGEST <= cast(float, value) <= LARGEST:
        if isinstance(value, float) and np.isnan(value):
            raise ValueError(_IS_NAN)
        raise ValueError(f"must be a finite number within ±3.4e38, not {quoted(value)}")
    return float(value)


def _plain_numbers(values: Sequence[Any]) -> Array | None:
    """The whole list at once, where no value needs a closer look."""
    try:
        if _NUMBERS.issuperset(map(type, values)) and math.hypot(*values) <= LARGEST:
            return np.frombuffer(struct.pack(f"{len(values)}f", *values), np.float32)
    except OverflowError:
        pass
    return None
