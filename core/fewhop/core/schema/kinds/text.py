"""Free text, which is stored as the run of a key and terms that `schema.terms` describes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fewhop.core.errors import quoted
from fewhop.core.schema.additions import Additions
from fewhop.core.schema.columns import KEY_SLOTS, Array, Column, Field, Value, as_text
from fewhop.core.schema.inputs import Input
from fewhop.core.schema.kinds.base import ColumnKind, Notation, RowValues, as_array, is_blank
from fewhop.core.schema.kinds.file_column import Encoded, FileColumn
from fewhop.core.schema.kinds.fitting import RankedInput, RowSample
from fewhop.core.schema.numbers import GAPS_IN_TEXT
from fewhop.core.schema.terms import MAX_CHARACTERS, MAX_SLOTS, write_text

_FEWEST_SLOTS, _SLOT_STEP, _SAMPLE_TEXTS = 48, 16, 2_000
_KEY_PART_BITS = 24


class TextKind(ColumnKind):
    """A column is text only where the user says so, and no change can add one."""

    name = "text"
    sql_type = "VARCHAR"
    has_terms = True

    def parse(self, cell: Any, column: Column, notation: Notation) -> Any:
        return parse_text(cell, notation)

    def write(self, value: Any, field: Field, row: RowValues, additions: Additions) -> None:
        text = value if value is None or isinstance(value, str) else as_text(value)
        run = as_array(row)[field.position : field.position + len(field.positions)]
        if not text or text.isspace():
            run[:] = np.nan
        else:
            additions.texts[write_text(text, run)] = text

    def encode_part(self, value: Any, column: Column) -> float:
        raise ValueError(f"cannot be written. Send the text as {quoted(column.group)}")

    def read(self, column: FileColumn) -> Encoded:
        cells = column.words()
        longest = max(cells.values, key=len, default="")
        if len(longest) > MAX_CHARACTERS:
            problem = f"but a text has {MAX_CHARACTERS:,} characters at most. Shorten it."
            raise column.refusal(longest, problem)
        if column.known and column.known.kind is self:
            slots = len(column.known.positions)
        else:
            slots = fitting_slots(cells.values)
        runs, texts = encode_texts(cells.values, slots)
        stored = [Column.part(column.name, "text", slot) for slot in range(slots)]
        return Encoded(stored, cells.spread(runs), texts)

    def decode(self, stored: Array, field: Field, texts: Mapping[int, str] | None) -> Value:
        key = sum(int(stored[slot]) << _KEY_PART_BITS * slot for slot in range(KEY_SLOTS))
        return None if texts is None else texts[key]

    def node_inputs(self, column: Column, known: Array) -> list[Input]:
        """No slot is an input by itself. Training fits a vector to each term."""
        return []

    def row_inputs(self, column: Column, sample: RowSample) -> Iterator[RankedInput]:
        """As in a plain graph, no slot is an input by itself."""
        return iter(())


TEXT = TextKind()


def parse_text(cell: Any, notation: Notation) -> Any:
    """Return a cell without the spaces around it, or None if it is blank or surely a gap."""
    cell = cell.strip() if isinstance(cell, str) else cell
    is_gap = isinstance(cell, str) and cell in GAPS_IN_TEXT
    return None if is_gap or is_blank(cell, notation) else cell


def fitting_slots(texts: Sequence[str]) -> int:
    """Return how many slots hold all the terms of 95% of `texts`.

    The other texts lose parts of words before they lose words.
    """
    if not texts:
        return MAX_SLOTS
    runs, _ = encode_texts(sorted(texts)[:: len(texts) // _SAMPLE_TEXTS + 1], MAX_SLOTS)
    used = np.percentile(np.count_nonzero(runs, axis=1), 95)
    return max(int(np.ceil(used / _SLOT_STEP)) * _SLOT_STEP, _FEWEST_SLOTS)


def encode_texts(texts: Sequence[str], slots: int) -> tuple[Array, dict[int, str]]:
    """Return a run for each text, as float32 [texts, slots], and the texts by their keys."""
    runs = np.empty((len(texts), slots), np.float32)
    return runs, {write_text(text, run): text for text, run in zip(texts, runs, strict=True)}
