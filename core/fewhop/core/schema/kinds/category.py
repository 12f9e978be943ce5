"""One word of a list, which is stored as its position in that list."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from fewhop.core.errors import quoted
from fewhop.core.schema.additions import MAX_CATEGORIES, Additions
from fewhop.core.schema.columns import (
    BOOLEANS,
    MAX_TEXT_LENGTH,
    Array,
    Column,
    Field,
    Value,
    as_text,
)
from fewhop.core.schema.inputs import Input
from fewhop.core.schema.kinds.base import Notation, ScalarKind, as_written, is_blank
from fewhop.core.schema.kinds.file_column import (
    ENOUGH_ROWS,
    TRIAL_VALUES,
    ColumnCells,
    Encoded,
    FileColumn,
    LeftOut,
)
from fewhop.core.schema.kinds.fitting import RARE_ROWS, RankedInput, RowSample
from fewhop.core.schema.names import code_key
from fewhop.core.schema.numbers import GAPS_IN_TEXT
from fewhop.core.schema.vocabulary import Vocabulary

MAX_CATEGORY_INPUTS = 256
_RARE_SHARE = 1e-3
_TRUTHS = BOOLEANS | {"1": 1, "0": 0}
_WHOLE_FLOAT = re.compile(r"-?\d+\.0")


class CategoryKind(ScalarKind):
    """It is recognised in another tool's spelling of a whole number, of a yes or of a no."""

    name = "category"
    sql_type = "VARCHAR"
    has_categories = True

    def parse(self, cell: Any, column: Column, notation: Notation) -> Any:
        return parse_category(cell, column.vocabulary, notation)

    def encode(self, value: Any, field: Field, additions: Additions) -> float:
        category = as_text(value)
        code = field.first.codes.get(category)
        return additions.category_code(field, category) if code is None else code

    def takes(self, value: Any) -> bool:
        return isinstance(value, str)

    def recognises(self, column: FileColumn) -> bool:
        return True

    def read(self, column: FileColumn) -> Encoded:
        known = set(column.known.first.categories if column.known else ())
        cells = column.words(known)
        if not column.exported:
            cells = _without_float_endings(cells, known)
            _warn_of_lookalikes(column, cells, known)
        longest = max(cells.values, key=len, default="")
        if len(longest) > MAX_TEXT_LENGTH and column.known:
            problem = f"but a category has {MAX_TEXT_LENGTH} characters at most."
            raise column.refusal(longest, problem)
        if len(longest) > MAX_TEXT_LENGTH or len(cells.values) > MAX_CATEGORIES:
            raise LeftOut("its values are too long or too many to be categories", "text")
        stored = Column(name=column.name, kind="category", categories=sorted(cells.values))
        codes = np.array([stored.codes[value] for value in cells.values], np.float32)
        return Encoded([stored], cells.spread(codes)[:, None])

    def check_useful(self, column: FileColumn, encoded: Encoded) -> None:
        values, rows = column.cells.values, int(column.cells.counts.sum())
        if 2 * len(values) <= rows:
            return
        size = f"{len(values):,} values in {rows:,} rows"
        if np.mean([len(value.split()) for value in values[:TRIAL_VALUES]]) > 4:
            raise LeftOut(f"it looks like free text, with {size}", "text")
        if rows >= ENOUGH_ROWS:
            raise LeftOut(f"it looks like an id or a name, with {size}", "text", "categories")

    def decode(self, stored: Array, field: Field, texts: Mapping[int, str] | None) -> Value:
        return field.first.categories[int(stored[0])]

    def exported(self, stored: Array, field: Field, texts: Mapping[int, str]) -> Array:
        codes = np.nan_to_num(stored[:, 0], nan=-1).astype(int)
        return np.array([*field.first.categories, None], object).take(codes)

    def node_inputs(self, column: Column, known: Array) -> list[Input]:
        codes, counts = np.unique(known.astype(np.int64), return_counts=True)
        if len(known) > MAX_CATEGORY_INPUTS:  # One node's own value then teaches nothing of others.
            codes, counts = codes[counts > 1], counts[counts > 1]
        commonest = np.sort(codes[np.argsort(-counts, kind="stable")[:MAX_CATEGORY_INPUTS]])
        return [Input(column=column.name, category=column.categories[code]) for code in commonest]

    def row_inputs(self, column: Column, sample: RowSample) -> Iterator[RankedInput]:
        codes, counts = np.unique(sample.known.astype(np.int64), return_counts=True)
        fewest = 1 if sample.is_label else max(RARE_ROWS, _RARE_SHARE * len(sample.known))
        for index in np.argsort(-counts, kind="stable")[:MAX_CATEGORY_INPUTS]:
            if counts[index] >= fewest:
                flag = Input(column=column.name, category=column.categories[codes[index]])
                yield RankedInput(-counts[index] / len(sample.values), flag)


CATEGORY = CategoryKind()


def parse_category(cell: Any, categories: Vocabulary[Any], notation: Notation) -> Any:
    """Return the category that a cell means: one of `categories`, a new one, or None for a gap."""
    if isinstance(cell, str) and cell in categories.codes:
        return cell
    if not isinstance(cell, str | int | float) or cell in (math.inf, -math.inf):
        return cell
    if cell != cell:
        return None
    written = as_written(cell)
    text = str(written)
    if (known := _respelt(text, categories)) is not None:
        return known
    is_code = text == "NA" and next(iter(categories), "").isupper()  # Namibia has that code.
    if is_blank(written, notation) or (text in GAPS_IN_TEXT and not is_code):
        return None
    if isinstance(cell, bool):
        return text.lower()
    # In a literal notation, an integer would be a gap as text, if the files had -1 for that.
    return cell if isinstance(cell, int) else text


def _respelt(text: str, categories: Vocabulary[str]) -> str | None:
    """Find the category that `text` is, as another tool spells a whole number, a yes or a no."""
    spellings = [text, f"{text}.0", text.removesuffix(".0")]
    if text in ("True", "False"):
        spellings += [text.upper(), text.lower()]
    for spelling in spellings:
        if spelling in categories.codes:
            return spelling
    by_truth = {_TRUTHS.get(name.lower()): name for name in islice(categories, 2)}
    return by_truth.get(_TRUTHS.get(text.lower())) if by_truth.keys() == {0, 1} else None


def _without_float_endings(cells: ColumnCells, known: set[str]) -> ColumnCells:
    """pandas writes the code 7 as 7.0 in a column with gaps, and a request will say 7."""
    all_floats = all(map(_WHOLE_FLOAT.fullmatch, cells.values))
    if all_floats and (cells.codes < 0).any() and known.isdisjoint(cells.values):
        return cells.mapped(value.removesuffix(".0") for value in cells.values)
    return cells


def _warn_of_lookalikes(column: FileColumn, cells: ColumnCells, known: set[str]) -> None:
    """Warn of the first new category that looks just like another spelling."""
    new = [value for value in cells.values if value not in known]
    for value in new:
        if "\u00a0" in value:
            column.warn(
                f"{quoted(value)} has a no-break space, and a request that has a plain one will "
                "not match it. Replace it."
            )
            break
    alike = {code_key(value): value for value in sorted(known)}
    for value in new if alike else ():
        if usual := alike.get(code_key(value)):
            column.warn(f"{quoted(value)} is a new category. Is it meant to be {quoted(usual)}?")
            break
