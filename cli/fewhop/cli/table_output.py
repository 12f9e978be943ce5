"""Writes columns as Parquet, or as CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.files import staged_privately
from fewhop.core.inference.bulk import Columns
from fewhop.core.jit import Array

_FORMULA = re.compile(r"(?![-+]?\d*\.?\d+\Z)[-+=@\t\r]")
# More than the csv module quotes: a spreadsheet may also end a cell at a ; a tab or a lone CR.
_QUOTED = re.compile(r'[",;\t\r\n]')
_FLOAT32 = "%.7g"


def check_out(out: Path) -> None:
    """Refuse a file that cannot be written, before any work is done."""
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise FewhopError(f"--out: name a .csv or a .parquet file, not {out}.")
    if out.is_dir() or not out.parent.is_dir():
        raise FewhopError(f"--out: name a file in a folder that exists, not {out}.")


def save_table(parts: Iterable[Columns], out: Path, raw: bool) -> None:
    """Write the parts as one file, whole or not at all, in the format that its name gives."""
    with staged_privately(out) as draft:
        if out.suffix.lower() == ".parquet":
            from fewhop.training.data.dataset.batches import write_parquet

            write_parquet(parts, draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as file:
                write_csv(parts, file, raw)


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
        for values in map(_with_empty_gaps, columns.values()):
            formats.append(_FLOAT32 if values.dtype == np.float32 else "%s")
            cells.append(map(cell, values) if values.dtype == object else values.tolist())
        line = ",".join(formats) + "\n"
        file.writelines(line % row for row in zip(*cells, strict=True))


def _with_empty_gaps(values: Array) -> Array:
    """Return numbers as text if any is NaN, with an empty cell for each of those."""
    if values.dtype != np.float32 or not (gaps := np.isnan(values)).any():
        return values
    return np.where(gaps, "", np.char.mod(_FLOAT32, values))


def _flattened(part: Columns) -> Columns:
    """Give each position of an embedding a column of its own."""
    columns: Columns = {}
    for name, values in part.items():
        if values.ndim == 1:
            columns[name] = values
        else:
            columns |= {f"{name}_{index}": column for index, column in enumerate(values.T)}
    return columns
