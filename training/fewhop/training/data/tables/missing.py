"""How the usual tools spell a missing value."""

import re
from collections.abc import Collection

from fewhop.core.errors import listed, quoted
from fewhop.core.schema.numbers import GAPS, GAPS_IN_TEXT
from fewhop.training.data.tables.reading import Reading, counted
from fewhop.training.data.tables.table import Cells, Table


def without_gaps(cells: Cells, reading: Reading) -> Cells:
    """For a column of numbers, dates or the like, where no such word can be a value."""
    stated = reading.options.missing or ()
    gaps = [value in stated or value.lower() in GAPS for value in cells.values]
    if not any(gaps):
        return cells
    return cells.mapped(None if gap else v for v, gap in zip(cells.values, gaps, strict=True))


def text_without_gaps(
    table: Table, position: int, cells: Cells, reading: Reading, known: Collection[str] = ()
) -> Cells:
    """For categories and labels, where NA may be Namibia. What is decided is said.

    A value that the graph has, among the `known`, stays one.
    """
    if (stated := reading.options.missing) is not None:
        return cells.mapped(None if value in stated else value for value in cells.values)
    if table.separator is None:  # the format has nulls of its own
        return cells
    column = f"{table.name}, column {quoted(table.headings[position].name)}"
    gaps = GAPS_IN_TEXT.intersection(cells.values).difference(known)
    if "NA" in gaps and _are_codes([value for value in cells.values if value not in gaps]):
        gaps.remove("NA")
        reading.warn(f'{column}: "NA" is kept as a code. If it means missing, add --missing NA.')
    if not gaps:
        return cells
    count = sum(n for value, n in zip(cells.values, cells.counts, strict=True) if value in gaps)
    reading.warn(
        f"{column}: {listed(map(quoted, sorted(gaps)))} means missing, in "
        f"{counted(count, 'row')}. If it is a value, add --missing ''."
    )
    return cells.mapped(None if value in gaps else value for value in cells.values)


def _are_codes(values: list[str]) -> bool:
    pairs = [value for value in values if re.fullmatch("[A-Z]{2}", value) and value not in "OK NO"]
    return bool(pairs) and sum(map(str.isupper, values)) >= 0.8 * len(values)
