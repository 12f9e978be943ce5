"""Turns the values of a parsed change or inline node into the numbers that a graph stores.

Nothing is guessed here: `schema.parsing` has done that. Stored changes are replayed through this
code alone, so whatever it has once accepted, it must always store in the same way.
"""

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.schema.additions import Additions
from fewhop.core.schema.columns import Array, Features, FeatureSchema, as_text
from fewhop.core.schema.kinds import KINDS, kind_of_value
from fewhop.core.schema.kinds.base import RowValues, as_array
from fewhop.core.schema.kinds.number import checked_number
from fewhop.core.schema.numbers import packed_numbers

KEEP = np.inf
"""In a write to an edge, this leaves the value that is there. No stored value is infinite."""
_MISSING = {code: array(code, [math.nan]) for code in "fd"}
_ONE_FOR_EACH = "Send one for each column (null where it is missing), or an object by column name."


class FeatureWriter:
    """Stores the values that one change has for one table, and collects what they add to it.

    The `place` that its methods take says where the values lie in a request, for a message.
    """

    def __init__(self, schema: FeatureSchema, *, extend: bool = True) -> None:
        """Without `extend`, it refuses a column that `schema` lacks."""
        self._schema, self._extend = schema, extend
        self.additions = Additions(schema)

    def schema(self) -> FeatureSchema:
        """Return the schema that the values so far need. It is the same if nothing is new."""
        return self.additions.schema()

    def write(self, stored: Array, features: Features, place: str) -> Array:
        """Return a node's `stored` numbers, with `features` written over them."""
        if isinstance(features, list):
            numbers = plain_numbers(self._schema, features)
            if numbers is not None:
                rest = stored[len(numbers) :]
                return np.concatenate([numbers, rest]) if len(rest) else numbers
            features = by_name(self._schema, features, place)
        return as_array(self.write_row(array("f", stored.tobytes()), features, place))

    def write_row(self, stored: RowValues, values: Mapping[str, Any], place: str) -> RowValues:
        """Return a copy of a row's `stored` numbers, with `values` written over them."""
        fields, additions = self._schema.fields, self.additions
        row = padded(stored, additions.width)
        for name, value in values.items():
            try:
                if name in fields:
                    field = fields[name]
                    field.kind.write(value, field, row, additions)
                elif self._extend or name in self._schema.positions:
                    self._write_other(name, value, row)
                else:
                    raise unknown_name("column", name, fields, place)
            except ValueError as error:
                raise FewhopError(f"{place}: column {quoted(name)} {error}.") from error
        return row

    def _write_other(self, name: str, value: Any, row: RowValues) -> None:
        """Write to one part of a field, or to a field that this change adds."""
        additions = self.additions
        field = additions.fields.get(name)
        if field is None:
            if part := additions.stored_column(name):
                position, column = part
                row[position] = KINDS[column.kind].encode_part(value, column)
                return
            if (kind := kind_of_value(value)) is None:
                return
            field = additions.add_field(name, kind.new_columns(as_text(name), value))
            row.extend(_MISSING[row.typecode] * (additions.width - len(row)))
        field.kind.write(value, field, row, additions)


def plain_numbers(schema: FeatureSchema, features: Features) -> Array | None:
    """Return what a node stores for a list of numbers that need no closer look, or else None."""
    if isinstance(features, list) and schema.all_numbers:
        return packed_numbers(features) if _has_one_for_each_number(schema, features) else None
    return None


def padded(row: RowValues, width: int) -> RowValues:
    """Copy a row, with missing values in the columns that were added since."""
    return row + _MISSING[row.typecode] * (width - len(row))


def unknown_name(what: str, name: str, known: Iterable[str], place: str) -> FewhopError:
    """Make the refusal of a column or a class that the graph lacks. It is most likely misspelt."""
    return FewhopError(
        f"{place}: {what} {quoted(name)} does not exist. "
        f"Choose from: {listed(known, 30) or 'none'}. "
        f'If it is meant to be a new {what}, say "extend": true.'
    )


def by_name(schema: FeatureSchema, values: list[Any], place: str) -> dict[str, Any]:
    """Give the items of a node's list the names of their columns.

    A list has one item for each field, or else one for each stored number, so that a vector's
    elements stand in its place. It may leave out the columns that changes have added.
    """
    trained_numbers = len(schema.columns) - schema.added
    trained_fields = sum(field.position < trained_numbers for field in schema.fields.values())
    fits_fields = trained_fields <= len(values) <= len(schema.fields)
    if _has_one_for_each_number(schema, values):
        # Added columns can make both lengths fit, and must not change what an older list means.
        has_lists = any(isinstance(value, list) for value in values)
        if not fits_fields or (trained_fields < trained_numbers and not has_lists):
            return dict(zip(schema.positions, values, strict=False))
    if fits_fields:
        return dict(zip(schema.fields, values, strict=False))
    raise FewhopError(
        f"{place}: the list has {len(values):,} features, but the graph has "
        f"{len(schema.fields):,}. {_ONE_FOR_EACH}"
    )


def edge_write(columns: Sequence[str], features: Features, place: str) -> list[float]:
    """Return what to store in each edge column: a number, NaN for null, or else KEEP."""
    if features and not columns:
        raise FewhopError(f"{place}: this graph has no edge features. Leave the values out.")
    if isinstance(features, list):
        if len(features) != len(columns):
            raise FewhopError(
                f"{place}: the list has {len(features):,} edge features, but the graph has "
                f"{len(columns):,}. {_ONE_FOR_EACH}"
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
            number = int(value) if type(value) is bool else value
            write[name] = np.nan if number is None else checked_number(number)
        except ValueError as error:
            raise FewhopError(f"{place}: edge column {quoted(name)} {error}.") from error
    return list(write.values())


def _has_one_for_each_number(schema: FeatureSchema, values: Sequence[Any]) -> bool:
    return 0 <= len(schema.columns) - len(values) <= schema.added
