"""A graph's feature columns, and what the numbers that it stores for them mean.

Every value is one float32: a number as it is, a boolean as 0 or 1, a category as its position in
the column's list, a date as days, and NaN for what is missing. A vector takes one for each
element, a set a 0 or 1 for each member, and a text a fixed run that `terms` describes. A column
keeps its position for good. So does a category, until a compaction drops those that no node has.
Each kind has a module in `kinds`, which reads, stores and decodes its values.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, cast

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
from fewhop.core.schema.names import is_among
from fewhop.core.schema.vocabulary import Vocabulary, alias, is_alias

if TYPE_CHECKING:
    from fewhop.core.schema.kinds.base import ColumnKind

Array: TypeAlias = NDArray[Any]  # not from jit, since the client imports this without Numba
Kind: TypeAlias = Literal["number", "boolean", "category", "date", "vector", "set", "text"]
Value: TypeAlias = float | bool | str | list[float | None] | list[str] | None
Features: TypeAlias = list[Any] | dict[str, Any]
BOOLEANS = {"true": 1, "false": 0, "yes": 1, "no": 0, "t": 1, "f": 0, "y": 1, "n": 0}
MAX_TEXT_LENGTH = 512
"""An id, a label, a category or a name has at most this many characters."""
KEY_SLOTS = 3
"""A text's run begins with its key, in parts of 24 bits and the lowest first."""
_ABOUT_READING = "ignored", "allowed", "decimal", "missing", "flags", "edge_flags"
"""These fields of a `FeatureSchema` say how data is read, and not what the graph holds."""


def as_text(value: object) -> str:
    """Return an id, a label or a category as text. An integer means its decimal text."""
    if not isinstance(value, str):
        if isinstance(value, bool) or not isinstance(value, Integral):
            raise ValueError(f"must be text or an integer, not {quoted(value)}")
        value = str(value)
    if not 0 < len(value) <= MAX_TEXT_LENGTH:
        raise ValueError(f"must have 1 to {MAX_TEXT_LENGTH} characters, not {len(value):,}")
    if type(value) is str and value.isascii():
        return value
    return value.encode().decode()  # This refuses half of a surrogate pair, and gives a plain str.


class Column(BaseModel):
    """One stored number of each node."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    kind: Kind = "number"
    categories: Annotated[Sequence[str], AfterValidator(Vocabulary), PlainSerializer(tuple)] = (
        Vocabulary()
    )
    day_first: bool | None = None
    """This says how a date such as 01/02/2024 is read."""
    year_first: bool = False
    """Whether 24/01/31 is a day of 2024."""
    group: str | None = None
    """The vector, set or text that this is a part of."""

    @classmethod
    def part(cls, group: str, kind: Kind, member: object) -> "Column":
        """Make the column of one member, element or slot of the field named `group`."""
        return cls(name=f"{group}[{member}]", kind=kind, group=group)

    @property
    def vocabulary(self) -> Vocabulary[str]:
        """Its categories, under the type that they have once they are validated."""
        return cast("Vocabulary[str]", self.categories)

    @property
    def codes(self) -> Mapping[str, int]:
        """The position of each category."""
        return self.vocabulary.codes

    @property
    def member(self) -> str:
        """Which part of its group it is."""
        return self.name[len(self.group or "") + 1 : -1]

    def code(self, name: str) -> int | None:
        """Return the code of the category that has this name or alias, if there is one."""
        if (code := self.codes.get(name)) is None and is_alias(name):
            return self.vocabulary.code_of_alias(name)
        return code

    def with_categories(self, new: Iterable[str]) -> "Column":
        """Return the column with `new` categories after its own."""
        categories = self.vocabulary.extended(new)
        return self.model_copy(update={"categories": categories})


@dataclass(frozen=True, eq=False)
class Field:
    """A column as users know it: one stored column, or all of a vector's, set's or text's."""

    name: str
    first: Column
    positions: Array
    """The position of each of its stored columns."""
    members: tuple[str, ...]
    """The name of each of them within the field."""

    @cached_property
    def kind(self) -> "ColumnKind":
        """The object that reads, stores and decodes its values."""
        from fewhop.core.schema.kinds import KINDS  # They need this module, and Numba.

        return KINDS[self.first.kind]

    @cached_property
    def position(self) -> int:
        """The position of its first stored column."""
        return int(self.positions[0])

    @property
    def choices(self) -> Sequence[str]:
        """The members of a set, or the categories of a category."""
        return self.members if self.kind.has_members else self.first.categories

    def decode(self, row: Array, texts: Mapping[int, str] | None = None) -> Value:
        """Return its value in a whole stored row. Without `texts`, a text is None."""
        stored = row[self.positions]
        return None if np.isnan(stored).all() else self.kind.decode(stored, self, texts)

    def exported(self, rows: Array, texts: Mapping[int, str]) -> tuple[Array, str]:
        """Return its cell in each of many stored rows, and the DuckDB type to cast those to."""
        return self.kind.exported(rows[:, self.positions], self, texts), self.kind.sql_type


class FeatureSchema(BaseModel):
    """The feature columns of one table, in the order in which its rows store them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: tuple[Column, ...]
    added: int = 0
    """How many of the last columns came from changes. A list of values may leave those out."""
    edge_columns: tuple[str, ...] = ()
    """The numbers that each edge has, the same in both directions. No change adds one."""
    ignored: tuple[str, ...] = ()
    """The columns of a plain graph's files that training left out. A change loses them on entry."""
    allowed: tuple[str, ...] = ()
    """The columns of a plain graph that look like leaks, and that the user has checked."""
    decimal: Literal[".", ","] = "."
    """The decimal mark of a plain graph's files. A linked table has its own, in `TableSchema`."""
    missing: tuple[str, ...] = ()
    """These spelt a missing value in a plain graph's files, beside the usual words."""
    flags: tuple[str, ...] = ()
    """The columns of numbers whose files had only 0 and 1. A request may send those as booleans."""
    edge_flags: tuple[str, ...] = ()
    """Those of `edge_columns` of which the same holds."""

    @model_serializer(mode="wrap")
    def _stored(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave out the later fields where they are not set, as fingerprints do not have them."""
        fields: dict[str, Any] = dump(self)
        for name in ("edge_columns", *_ABOUT_READING):
            if getattr(self, name) == FeatureSchema.model_fields[name].default:
                fields.pop(name, None)
        return fields

    def fingerprinted(self) -> str:
        """Return the text that a plain graph's fingerprint covers, which may never change."""
        return self.model_dump_json(exclude=set(_ABOUT_READING), exclude_defaults=True)

    @classmethod
    def numbered(cls, width: int) -> "FeatureSchema":
        """Make the schema of a matrix, whose columns are the numbers x0, x1 and so on."""
        return cls(columns=tuple(Column(name=f"x{index}") for index in range(width)))

    @cached_property
    def positions(self) -> Mapping[str, int]:
        """The position of each stored column, by its name."""
        return {column.name: position for position, column in enumerate(self.columns)}

    @cached_property
    def aliased_positions(self) -> Mapping[str, int]:
        """The position of each member of a set, by the column name that has the member's alias."""
        return {
            f"{field.name}[{alias(member)}]": position
            for field in self.set_fields
            for member, position in zip(field.members, field.positions.tolist(), strict=True)
        }

    @cached_property
    def fields(self) -> Mapping[str, Field]:
        """The columns as users know them, by name."""
        grouped: dict[str, list[int]] = {}
        for position, column in enumerate(self.columns):
            grouped.setdefault(column.group or column.name, []).append(position)
        return {
            name: Field(
                name=name,
                first=self.columns[positions[0]],
                positions=np.array(positions),
                members=tuple(self.columns[position].member for position in positions),
            )
            for name, positions in grouped.items()
        }

    @cached_property
    def text_fields(self) -> list[Field]:
        """The fields that hold free text."""
        return [field for field in self.fields.values() if field.kind.has_terms]

    @cached_property
    def number_fields(self) -> list[Field]:
        """The fields that hold one number, which linked tables give back with all of its digits."""
        return [field for field in self.fields.values() if field.first.kind == "number"]

    @cached_property
    def set_fields(self) -> list[Field]:
        """The fields that gain a stored column with each new member."""
        return [field for field in self.fields.values() if field.kind.has_members]

    @property
    def features(self) -> int:
        """How many there are to a user, for whom a text is one."""
        return len(self.columns) - sum(len(field.positions) - 1 for field in self.text_fields)

    @cached_property
    def all_numbers(self) -> bool:
        """Whether a list of numbers can be stored just as it is sent."""
        return all(field.kind.stores_numbers_as_sent for field in self.fields.values())

    def ignores(self, name: str) -> bool:
        """Say whether `name` is an ignored column of the nodes, however it is spelt."""
        if name in self.fields or name in self.positions:
            return name in self.ignored  # as when an import replaced the graph, and left it out
        return is_among(name, self.ignored)

    def replaced(self, **fields: Any) -> "FeatureSchema":
        """Return the schema with other `fields`. Unlike `model_copy`, it keeps nothing cached."""
        own = {name: getattr(self, name) for name in FeatureSchema.model_fields}
        return FeatureSchema(**(own | fields))

    def with_columns(self, new: Sequence[Column]) -> "FeatureSchema":
        """Return the schema with these columns added after its own."""
        return self.replaced(columns=(*self.columns, *new), added=self.added + len(new))

    def with_categories(self, new: Mapping[int, Iterable[str]]) -> "FeatureSchema":
        """Return the schema with more categories in the columns at these positions.

        What is cached is carried over, so a change that adds a category pays for no other column.
        """
        columns, fields = list(self.columns), dict(self.fields)
        for position, categories in new.items():
            column = columns[position] = columns[position].with_categories(categories)
            fields[column.name] = replace(fields[column.name], first=column)
        return self.model_copy(update={"columns": tuple(columns), "fields": fields})

    def decode(self, stored: Array, texts: Mapping[int, str] | None = None) -> dict[str, Value]:
        """Return the values of one stored row, by name."""
        row = widened(stored, len(self.columns))
        return {name: field.decode(row, texts) for name, field in self.fields.items()}

    def decode_edge(self, stored: Array) -> dict[str, float | None]:
        """Return the values of one edge, by name."""
        values = (None if np.isnan(value) else decimal(value) for value in stored)
        return dict(zip(self.edge_columns, values, strict=True))


def widened(features: Array, width: int) -> Array:
    """Copy one or more rows, with missing values in the columns that were added since."""
    wide = np.full((*features.shape[:-1], width), np.nan, np.float32)
    wide[..., : features.shape[-1]] = features
    return wide


def decimal(stored: np.float32) -> float:
    """Return the shortest decimal that is this float32: 0.1, not 0.10000000149."""
    return float(str(stored))
