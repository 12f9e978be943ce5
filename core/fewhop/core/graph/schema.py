"""A graph's feature columns, and how a user's values become the numbers that it stores.

Every value is one float32: a number as it is, a boolean as 0 or 1, a category as its position in
the column's list, and NaN for what is missing. A schema only grows, so positions never change.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, Literal, TypeAlias, cast

import numpy as np
from pydantic import BaseModel, ConfigDict

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.ids import as_text
from fewhop.core.jit import Array

MAX_ADDED_COLUMNS = 256
MAX_CATEGORIES = 100_000
_LARGEST = float(np.finfo(np.float32).max)

Kind: TypeAlias = Literal["number", "boolean", "category"]
Features: TypeAlias = list[Any] | dict[str, Any]


class Column(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    kind: Kind = "number"
    categories: tuple[str, ...] = ()

    @cached_property
    def codes(self) -> Mapping[str, int]:
        return {category: code for code, category in enumerate(self.categories)}

    def decode(self, stored: np.float32) -> float | bool | str | None:
        if np.isnan(stored):
            return None
        if self.kind == "category":
            return self.categories[int(stored)]
        # str() gives the shortest decimal that is this float32: 0.1, not 0.10000000149.
        return bool(stored) if self.kind == "boolean" else float(str(stored))


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: tuple[Column, ...]
    added: int = 0
    """How many of the last columns came from changes. A list of values may leave those out."""

    @classmethod
    def numbered(cls, width: int) -> "Schema":
        return cls(columns=tuple(Column(name=f"x{index}") for index in range(width)))

    @cached_property
    def positions(self) -> Mapping[str, int]:
        return {column.name: position for position, column in enumerate(self.columns)}

    @cached_property
    def all_numbers(self) -> bool:
        return all(column.kind == "number" for column in self.columns)

    def decode(self, stored: Array) -> dict[str, float | bool | str | None]:
        values = widened(stored, len(self.columns))
        return {c.name: c.decode(value) for c, value in zip(self.columns, values, strict=True)}


def widened(features: Array, width: int) -> Array:
    """A copy of one or more rows, with missing values in the columns that were added since."""
    wide = np.full((*features.shape[:-1], width), np.nan, np.float32)
    wide[..., : features.shape[-1]] = features
    return wide


class FeatureWriter:
    """Encodes the values of one change, and collects the columns and categories that it adds."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._columns: dict[str, tuple[int, Column]] = {}
        self._categories: dict[int, dict[str, int]] = {}

    def write(self, stored: Array, features: Features, place: str) -> Array:
        """`stored`, with the values of `features` written over it. `place` is for messages."""
        if isinstance(features, list):
            self._check_length(len(features), place)
            if (numbers := self._plain_numbers(features)) is not None:
                row = widened(stored, max(len(stored), len(numbers)))
                row[: len(numbers)] = numbers
                return row
            features = dict(zip(self._schema.positions, features, strict=False))
        encoded = {}
        for name, value in features.items():
            try:
                if found := self._column(name, value):
                    encoded[found[0]] = self._encode(*found, value)
            except ValueError as error:
                raise FewhopError(f"{place}: column {quoted(name)} {error}.") from error
        row = widened(stored, len(self._schema.columns) + len(self._columns))
        row[list(encoded)] = list(encoded.values())
        return row

    def schema(self) -> Schema:
        """The schema that the values written so far need: the same object if nothing is new."""
        if not self._columns and not self._categories:
            return self._schema
        columns = [*self._schema.columns, *(column for _, column in self._columns.values())]
        for position, new in self._categories.items():
            old = columns[position]
            categories = (*old.categories, *new)
            columns[position] = Column(name=old.name, kind=old.kind, categories=categories)
        return Schema(columns=tuple(columns), added=self._schema.added + len(self._columns))

    def _check_length(self, length: int, place: str) -> None:
        width = len(self._schema.columns)
        if not width - self._schema.added <= length <= width:
            raise FewhopError(
                f"{place}: the list has {length:,} features, but the graph has {width:,}. Send one "
                "for each column (null where it is missing), or an object by column name."
            )

    def _plain_numbers(self, values: Sequence[Any]) -> Array | None:
        """The whole list at once, where no value needs a closer look."""
        if self._schema.all_numbers and set(map(type, values)) <= {float, int}:
            try:
                numbers = np.array(values, np.float64)
            except OverflowError:
                return None
            if np.abs(numbers).max(initial=0) <= _LARGEST:
                return numbers
        return None

    def _column(self, name: str, value: object) -> tuple[int, Column] | None:
        if (position := self._schema.positions.get(name)) is not None:
            return position, self._schema.columns[position]
        if name not in self._columns and value is not None:
            if self._schema.added + len(self._columns) >= MAX_ADDED_COLUMNS:
                raise ValueError(f"is new, and changes may add only {MAX_ADDED_COLUMNS} columns")
            kinds: dict[type, Kind] = {bool: "boolean", str: "category"}
            column = Column(name=as_text(name), kind=kinds.get(type(value), "number"))
            self._columns[name] = len(self._schema.columns) + len(self._columns), column
        return self._columns.get(name)

    def _encode(self, position: int, column: Column, value: Any) -> float:
        if value is None:
            return np.nan
        if isinstance(value, float) and np.isnan(value):
            raise ValueError("is NaN. Send null for a missing value")
        if column.kind == "category":
            return self._code(position, column, as_text(value))
        if column.kind == "boolean":
            if not isinstance(value, Real) or value not in (0, 1):
                raise ValueError(f"must be true or false, not {quoted(value)}")
        elif isinstance(value, bool) or not isinstance(value, Real):
            raise ValueError(f"must be a number, not {quoted(value)}")
        elif not -_LARGEST <= cast(float, value) <= _LARGEST:
            raise ValueError(f"must be a finite number within ±3.4e38, not {quoted(value)}")
        return float(value)

    def _code(self, position: int, column: Column, category: str) -> int:
        if (code := column.codes.get(category)) is None:
            new = self._categories.setdefault(position, {})
            code = new.setdefault(category, len(column.categories) + len(new))
            if code >= MAX_CATEGORIES:
                raise ValueError(f"already has {MAX_CATEGORIES:,} categories, which is the limit")
        return code
