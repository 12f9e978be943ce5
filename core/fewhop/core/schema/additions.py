"""The columns, categories, members of sets and texts that one change adds to a table."""

from collections.abc import Sequence

import numpy as np

from fewhop.core.errors import quoted
from fewhop.core.schema.columns import Array, Column, FeatureSchema, Field

MAX_ADDED_COLUMNS = 1_024
MAX_CATEGORIES = 100_000
MAX_CLASSES = 100_000


class Additions:
    """It gives each new thing its position or code, and leaves the schema itself as it is.

    A method that passes a limit raises ValueError, with words that follow the column's name.
    """

    def __init__(self, schema: FeatureSchema) -> None:
        self._schema = schema
        self._columns: dict[str, tuple[int, Column]] = {}
        self._members: dict[str, list[int]] = {}
        self._categories: dict[int, dict[str, int]] = {}
        self.fields: dict[str, Field] = {}
        """The fields that are new, by name."""
        self.texts: dict[int, str] = {}
        """The texts that were written, by key."""
        self.width = len(schema.columns)
        """How many numbers a row stores by now."""

    def __bool__(self) -> bool:
        """Say whether there is a new column, category or member of a set."""
        return bool(self._columns or self._categories)

    @property
    def flags(self) -> tuple[str, ...]:
        """The columns of numbers that take true and false too."""
        return self._schema.flags

    def schema(self) -> FeatureSchema:
        """Return the schema with all that was added. It is the same object if nothing was."""
        schema = self._schema
        if self._columns:
            schema = schema.with_columns([column for _, column in self._columns.values()])
        return schema.with_categories(self._categories) if self._categories else schema

    def stored_column(self, name: str) -> tuple[int, Column] | None:
        """Find a stored column, old or new, by its own name. Returns its position, and it."""
        if (position := self._schema.positions.get(name)) is not None:
            return position, self._schema.columns[position]
        return self._columns.get(name)

    def add_field(self, name: str, columns: Sequence[Column]) -> Field:
        """Add a field that is stored in `columns`."""
        positions = np.array([self._add(column) for column in columns])
        members = tuple(column.member for column in columns)
        field = self.fields[name] = Field(name, columns[0], positions, members)
        return field

    def positions(self, field: Field) -> Array:
        """Return where a field is stored, with the members that were added to it."""
        added = self._members.get(field.name)
        return np.concatenate([field.positions, added]) if added else field.positions

    def member_position(self, field: Field, member: str) -> int:
        """Return where a member of a set is stored. A new member gets a column."""
        found = self.stored_column(f"{field.name}[{member}]")
        if found and found[1].group == field.name:
            return found[0]
        position = self._add(Column.part(field.name, field.first.kind, member))
        self._members.setdefault(field.name, []).append(position)
        return position

    def category_code(self, field: Field, category: str) -> int:
        """Return the code of a category that `field` lacks, which is the next that is free."""
        new = self._categories.setdefault(field.position, {})
        code = new.setdefault(category, len(field.first.categories) + len(new))
        if code >= MAX_CATEGORIES:
            raise ValueError(f"already has {MAX_CATEGORIES:,} categories, which is the limit")
        return code

    def _add(self, column: Column) -> int:
        if self._schema.added + len(self._columns) >= MAX_ADDED_COLUMNS:
            raise ValueError(f"is new, and changes may add only {MAX_ADDED_COLUMNS:,} columns")
        taken = self._schema.positions, self._schema.fields, self._columns, self.fields
        if any(column.name in names for names in taken):
            raise ValueError(f"needs the name {quoted(column.name)}, which another column has")
        position = self.width
        self._columns[column.name] = position, column
        self.width += 1
        return position
