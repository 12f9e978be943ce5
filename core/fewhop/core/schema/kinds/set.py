"""Any number of words, which takes a stored column of 0 and 1 for each word that some row has."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import orjson

from fewhop.core.errors import option, quoted
from fewhop.core.schema import lists
from fewhop.core.schema.additions import Additions
from fewhop.core.schema.columns import Array, Column, Field, Value, as_text
from fewhop.core.schema.inputs import Input
from fewhop.core.schema.kinds.base import ColumnKind, Notation, RowValues, as_array, as_written
from fewhop.core.schema.kinds.boolean import checked_flag, parse_flag
from fewhop.core.schema.kinds.file_column import TRIAL_VALUES, Encoded, FileColumn
from fewhop.core.schema.kinds.fitting import RARE_ROWS, RankedInput, RowSample, is_constant
from fewhop.core.schema.kinds.vector import parse_list
from fewhop.core.schema.numbers import parse_numbers

_JOINED_DIGITS = re.compile(r"\d+(?: ?[,;|] ?\d+)*")


class SetKind(ColumnKind):
    """It may be written as a list, or as text such as `a;b` or `{a,b}`."""

    name = "set"
    sql_type = "JSON::VARCHAR[]"
    has_members = True

    def parse(self, cell: Any, column: Column, notation: Notation) -> Any:
        return parse_members(cell, notation)

    def write(self, value: Any, field: Field, row: RowValues, additions: Additions) -> None:
        if value is None:
            as_array(row)[additions.positions(field)] = np.nan
            return
        if not isinstance(value, list):
            raise ValueError(f"is a set, and must be a list, not {quoted(value)}")
        members = [additions.member_position(field, as_text(member)) for member in value]
        row.extend([math.nan] * (additions.width - len(row)))
        as_array(row)[additions.positions(field)] = 0
        for position in members:
            row[position] = 1

    def parse_part(self, cell: Any, notation: Notation) -> Any:
        return parse_flag(cell, notation)

    def encode_part(self, value: Any, column: Column) -> float:
        return math.nan if value is None else checked_flag(value)

    def takes(self, value: Any) -> bool:
        return isinstance(value, list) and isinstance(value[0], str)

    def new_columns(self, name: str, value: Any) -> list[Column]:
        return [Column.part(name, "set", as_text(value[0]))]

    def recognises(self, column: FileColumn) -> bool:
        if column.holds_sparse_vectors:
            return False
        if not column.holds_lists:
            return column.declared != "string" and _are_joined_codes(column)
        if not lists.all_numbers(column.items):
            return True
        is_ragged = len(set(map(len, filter(None, column.items)))) != 1
        return is_ragged and lists.all_distinct_integers(column.items)

    def read(self, column: FileColumn) -> Encoded:
        stored, flags, lost = lists.encode_sets(column.name, column.items, column.cells.counts)
        if lost:
            column.warn(
                f"only the {len(stored):,} commonest members are kept, and {lost:,} were left out."
            )
        if not stored and column.known:  # An empty set is still a value.
            return Encoded([column.known.first], column.cells.spread(np.zeros((len(flags), 1))))
        return Encoded(stored, column.cells.spread(flags))

    def decode(self, stored: Array, field: Field, texts: Mapping[int, str] | None) -> Value:
        return sorted(field.members[index] for index in np.flatnonzero(stored == 1))

    def exported_cell(self, stored: Array, field: Field, texts: Mapping[int, str]) -> str:
        return orjson.dumps(self.decode(stored, field, texts)).decode()

    def node_inputs(self, column: Column, known: Array) -> list[Input]:
        return [Input(column=column.name, scale=0 if is_constant(known) else 1)]

    def row_inputs(self, column: Column, sample: RowSample) -> Iterator[RankedInput]:
        count = sample.known.sum()
        if count >= (1 if sample.is_label else RARE_ROWS):
            yield RankedInput(-count / len(sample.values), Input(column=column.name))


SET = SetKind()


def parse_members(cell: Any, notation: Notation) -> Any:
    """Return the members that a cell lists, None for a gap, and otherwise the cell."""
    items = parse_list(cell, notation)
    if not isinstance(items, list):
        return items
    members = []
    for item in items:
        if isinstance(item, float) and isinstance(whole := as_written(item), int):
            members.append(str(whole))
        elif item not in (None, "") and item == item:
            members.append(item)
    return members


def _are_joined_codes(column: FileColumn) -> bool:
    """Say whether cells such as 412,118,905 are lists, and no numbers with grouped digits."""
    values = column.cells.values
    if not all(map(_JOINED_DIGITS.fullmatch, values)):
        return False
    sample = values[:: max(len(values) // TRIAL_VALUES, 1)]
    groups = [re.findall(r"\d+", value) for value in sample]
    fewest, most = min(map(len, groups)), max(map(len, groups))
    readings = [parse_numbers(sample, mark) for mark in ".,"]
    no_numbers = np.isnan(readings).all(0).mean() >= 0.1
    all_threes = all(len(code) == 3 for each in groups for code in each)
    example = quoted(max(sample, key=len))
    # Numbers that differ a millionfold do not all begin with three digits.
    if (no_numbers and most > fewest) or (all_threes and most > fewest + 1 and len(sample) > 9):
        column.warn(
            f"{example} was read as a set of codes. If it is one number, save it with digits "
            f"alone. If it is one code, add {option('categories', column.heading)}."
        )
        return True
    if not no_numbers and (most > 4 or (all_threes and most > 2)):
        column.warn(
            f"{example} was read as one number. If it is a list, put it in square brackets."
        )
    return False
