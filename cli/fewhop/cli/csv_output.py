"""Writes columns as CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable
from typing import TextIO

import numpy as np

from fewhop.core.inference.bulk import Columns

_FORMULA = re.compile(r"(?![-+]?\d*\.?\d+\Z)[-+=@\t\r]")
# More than the csv module quotes: a spreadsheet may also end a cell at a ; a tab or a lone CR.
_QUOTED = re.compile(r'[",;\t\r\n]')


def write_csv(parts: Iterable[Columns], file: TextIO, raw: bool) -> None:
    """Write the parts under one header. Unless `raw`, a formula gets a ' before it."""

    def cell(text: str) -> str:
        text = f"'{text}" if not raw and _FORMULA.match(text) else text
        return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text

    for number, part in enumerate(parts):
        columns = _flattened(part)
        if number == 0:
            file.write(",".join(map(cell, columns)) + "\n")
        formats, cells = [], []
        for values in columns.values():
            formats.append("%.7g" if values.dtype == np.float32 else "%s")
            cells.append(map(cell, values) if values.dtype == object else values.tolist())
        line = ",".join(formats) + "\n"
        file.writelines(line % row for row in zip(*cells, strict=True))


def _flattened(part: Columns) -> Columns:
    """Give each position of an embedding a column of its own."""
    columns: Columns = {}
    for name, values in part.items():
        if values.ndim == 1:
            columns[name] = values
        else:
            columns |= {f"{name}_{index}": column for index, column in enumerate(values.T)}
    return columns
