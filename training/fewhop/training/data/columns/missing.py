"""Takes the words for a missing value out of a file's column."""

import re
from collections.abc import Collection

from fewhop.core.errors import listed, option, quoted
from fewhop.core.schema.gaps import StatedGaps, stated_gaps
from fewhop.core.schema.numbers import GAPS, GAPS_IN_TEXT
from fewhop.training.data.sources.files.typed import literals
from fewhop.training.data.sources.reading import Reading, counted
from fewhop.training.data.sources.table import Cells, Table


def without_gaps(cells: Cells, reading: Reading) -> Cells:
    """Empty the gaps of a column of numbers, dates or the like, where no word can be a value."""
    stated = stated_gaps(reading.options.missing or ())
    gaps = [value in stated or value.lower() in GAPS for value in cells.values]
    if not any(gaps):
        return cells
    return cells.mapped(None if gap else v for v, gap in zip(cells.values, gaps, strict=True))


def text_without_gaps(
    table: Table, position: int, cells: Cells, reading: Reading, known: Collection[str] = ()
) -> Cells:
    """Empty the gaps of a column of categories, labels or texts, where NA may be Namibia.

    It warns of what it decides. A value that the graph has, among the `known`, stays one.
    """
    if reading.options.missing is not None:
        stated = stated_gaps(reading.options.missing)
        return cells.mapped(None if value in stated else value for value in cells.values)
    if table.separator is None:  # the format has nulls of its own
        return cells
    column = f"{table.name}, column {quoted(table.headings[position].name)}"
    gaps = GAPS_IN_TEXT.intersection(cells.values).difference(known)
    if "NA" in gaps and _are_codes([value for value in cells.values if value not in gaps]):
        gaps.remove("NA")
        advice = option("missing", "NA")
        reading.warn(f'{column}: "NA" is kept as a code. If it means missing, add {advice}.')
    if not gaps:
        return cells
    count = sum(n for value, n in zip(cells.values, cells.counts, strict=True) if value in gaps)
    reading.warn(
        f"{column}: {listed(map(quoted, sorted(gaps)))} means missing, in "
        f"{counted(count, 'row')}. If it is a value, add {option('missing', '')}."
    )
    return cells.mapped(None if value in gaps else value for value in cells.values)


def may_be_gap(text: str, gaps: StatedGaps) -> str:
    """Return an SQL condition that holds for few texts but those which are among `gaps`."""
    words = literals(sorted(gaps.words))
    return f"({text} IN ({words}) OR split_part(replace({text}, ',', '.'), '.', 1) IN ({words}))"


def _are_codes(values: list[str]) -> bool:
    """Say whether these look like codes in capitals, such as those of countries."""
    pairs = [value for value in values if re.fullmatch("[A-Z]{2}", value) and value not in "OK NO"]
    return bool(pairs) and sum(map(str.isupper, values)) >= 0.8 * len(values)
