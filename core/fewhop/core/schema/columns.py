"""A graph's feature columns, and what the numbers that it stores for them mean.

Every value is one float32: a number as it is, a boolean as 0 or 1, a category as its position in
the column's list, a date as days, and NaN for what is missing. A vector takes one for each
element, a set a 0 or 1 for each member, and a text a fixed run that `terms` describes. A column
keeps its position for good. So does a category, until a compaction drops those that no node has.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Annotated, Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainSerializer,
    SerializerFunctionWrapHandler,
    model_serializer,
)

from fewhop.core.errors import quoted
from fewhop.core.schema.dates import format_date
from fewhop.core.schema.names import is_among
from fewhop.core.schema.vocabulary import Vocabulary, alias, is_alias

Array: TypeAlias = NDArray[Any]  # not from jit, since the client imports this without Numba
Kind: TypeAlias = Literal["number", "boolean", "category", "date", "vector", "set", "text"]
Value: TypeAlias = float | bool | str | list[float | None] | list[str] | None
Features: TypeAlias = list[Any] | dict[str, Any]
BOOLEANS = {"true": 1, "false": 0, "yes": 1, "no": 0, "t": 1, "f": 0, "y": 1, "n": 0}
MAX_TEXT_LENGTH = 512
"""Of an id, a label, a category or a name."""
KEY_SLOTS = 3
"""A text's run begins with its key, in parts of 24 bits and the lowest first."""


def as_text(value: object) -> str:
    """An id, label or category as text. An integer means its decimal text."""
    if not isinstance(value, str):
        if isinstance(value, bool) or not isinstance(value, Integral):
            raise ValueError(f"must be text or an integer, not {quoted(value)}")
        value = str(value)
    if not 0 < len(value) <= MAX_TEXT_LENGTH:
        raise ValueError(f"must have 1 to {MAX_TEXT_LENGTH} characters, not {len(value):,}")
    return value.encode().decode()  # refuses half of a surrogate pair, and gives a plain str


class Column(BaseModel):
    """One stored number of each node."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    kind: Kind = "number"
    categories: Annotated[Sequence[str], AfterValidator(Vocabulary), PlainSerializer(tuple)] = (
        Vocabulary()
    )
    day_first: bool | None = None
    """How a date such as 01/02/2024 is read."""
    year_first: bool = False
    """Whether 24/01/31 is a day of 2024."""
    group: str | None = None
    """The vector, set or text that this is a part of."""

    @classmethod
    def part(cls, group: str, kind: Kind, member: object) -> "Column":
        return cls(name=f"{group}[{member}]", kind=kind, group=group)

    @property
    def codes(self) -> Mapping[str, int]:
        return cast(Vocabulary[str], self.categories).codes

    @property
    def member(self) -> str:
        """Which part of its group it is."""
        return self.name[len(self.group or "") + 1 : -1]

    def code(self, name: str) -> int | None:
        """Of the category that has this name or alias."""
        if (code := self.codes.get(name)) is None and is_alias(name):
            return cast(Vocabulary[str], self.categories).code_of_alias(name)
        return code

    def with_categories(self, new: Iterable[str]) -> "Column":
        categories = cast(Vocabulary[str], self.categories).extended(new)
        return self.model_copy(update={"categories": categories})


@dataclass(frozen=True, eq=False)
class Field:
    """A column as users know it: one stored column, or all of a vector's, set's or text's."""

    name: str
    first: Column
    positions: Array
    members: tuple[str, ...]

    @property
    def choices(self) -> Sequence[str]:
        """The members of a set, or the categories of a category."""
        return self.members if self.first.kind == "set" else self.first.categories

    def decode(self, row: Array, texts: Mapping[int, str] | None = None) -> Value:
        kind, stored = self.first.kind, row[self.positions]
        if np.isnan(stored).all():
            return None
        if kind == "text":
            key = sum(int(stored[at]) << 24 * at for at in range(KEY_SLOTS))
            return None if texts is None else texts[key]
        if kind == "set":
            return sorted(self.members[at] for at in np.flatnonzero(stored == 1))
        if kind == "vector":
            return [None if np.isnan(value) else decimal(value) for value in stored]
        if kind == "category":
            return self.first.categories[int(stored[0])]
        if kind == "date":
            return format_date(stored[0])
        return bool(stored[0]) if kind == "boolean" else decimal(stored[0])


class FeatureSchema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: tuple[Column, ...]
    added: int = 0
    """How many of the last columns came from changes. A list of values may leave those out."""
    edge_columns: tuple[str, ...] = ()
    """The numbers that each edge has, the same in both directions. No change adds one."""
    ignored: tuple[str, ...] = ()
    """The columns of a plain graph's files that training left out. A change loses them on entry."""

    @model_serializer(mode="wrap")
    def _stored(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A graph with no edge features or no ignored columns does not mention them."""
        optional = "edge_columns", "ignored"
        return {name: value for name, value in dump(self).items() if value or name not in optional}

    @classmethod
    def numbered(cls, width: int) -> "FeatureSchema":
        return cls(columns=tuple(Column(name=f"x{index}") for index in range(width)))

    @cached_property
    def positions(self) -> Mapping[str, int]:
        return {column.name: position for position, column in enumerate(self.columns)}

    @cached_property
    def aliased_positions(self) -> Mapping[str, int]:
        """Of the members of sets, by the names that have their aliases in them."""
        return {
            f"{column.group}[{alias(column.member)}]": position
            for position, column in enumerate(self.columns)
            if column.kind == "set"
        }

    @cached_property
    def fields(self) -> Mapping[str, Field]:
        grouped: dict[str, list[int]] = {}
        for position, column in enumerate(self.columns):
            grouped.setdefault(column.group or column.name, []).append(position)
        return {
            name: Field(
                name,
                self.columns[positions[0]],
                np.array(positions),
                tuple(self.columns[at].member for at in positions),
            )
            for name, positions in grouped.items()
        }

    @cached_property
    def text_fields(self) -> list[Field]:
        return [field for field in self.fields.values() if field.first.kind == "text"]

    @property
    def features(self) -> int:
        """How many there are to a user, for whom a text is one."""
        return len(self.columns) - sum(len(field.positions) - 1 for field in self.text_fields)

    @cached_property
    def all_numbers(self) -> bool:
        return all(column.kind in ("number", "vector") for column in self.columns)

    def ignores(self, name: str) -> bool:
        """Say whether `name` is an ignored column of the nodes, however it is spelt."""
        if name in self.fields or name in self.positions:
            return name in self.ignored  # as when an import replaced the graph, and left it out
        return is_among(name, self.ignored)

    def with_columns(self, new: Sequence[Column]) -> "FeatureSchema":
        """Return the schema with these columns added after its own."""
        return FeatureSchema(
            columns=(*self.columns, *new),
            added=self.added + len(new),
            edge_columns=self.edge_columns,
            ignored=self.ignored,
        )

    def with_categories(self, new: Mapping[int, Iterable[str]]) -> "FeatureSchema":
        """With more of them in the columns at these positions. What is cached is carried over."""
        columns, fields = list(self.columns), dict(self.fields)
        for position, categories in new.items():
            column = columns[position] = columns[position].with_categories(categories)
            fields[column.name] = replace(fields[column.name], first=column)
        return self.model_copy(update={"columns": tuple(columns), "fields": fields})

    def decode(self, stored: Array, texts: Mapping[int, str] | None = None) -> dict[str, Value]:
        row = widened(stored, len(self.columns))
        return {name: field.decode(row, texts) for name, field in self.fields.items()}

    def decode_edge(self, stored: Array) -> dict[str, float | None]:
        values = (None if np.isnan(value) else decimal(value) for value in stored)
        return dict(zip(self.edge_columns, values, strict=True))


def widened(features: Array, width: int) -> Array:
    """A copy of one or more rows, with missing values in the columns that were added since."""
    wide = np.full((*features.shape[:-1], width), np.nan, np.float32)
    wide[..., : features.shape[-1]] = features
    return wide


def decimal(stored: np.float32) -> float:
    """The shortest decimal that is this float32: 0.1, not 0.10000000149."""
    return float(str(stored))
