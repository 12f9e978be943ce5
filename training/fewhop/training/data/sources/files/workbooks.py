"""Writes a sheet of a workbook as text, so that its titles and totals are treated as a CSV's."""

import csv
import io
from datetime import timedelta
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.training.data.sources.table import key

MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
SEPARATOR = "\t"


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """Split `book.xlsx#Sheet` into the file and the sheet."""
    file, mark, sheet = path.name.partition("#")
    if mark and file and not path.exists() and path.with_name(file).is_file():
        return path.with_name(file), sheet
    return path, None


def read_sheet(path: Path, name: str | None, what: str, decimal: str) -> str:
    """Return a sheet as text. Of several it is the one called `name`, or else one like `what`."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            name = _chosen(book, path, name, what)
            try:
                sheet = book.get_sheet_by_name(name, load_merged_cells=True)
                merged = sheet.merged_cell_ranges
            except MergedCellsNotSupported:  # OpenDocument
                sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    except CalamineError as error:
        raise FewhopError(
            f"{path} is a workbook that cannot be read, or a zip archive ({error}). "
            "Save its table as CSV or Parquet."
        ) from error
    rows = sheet.to_python(skip_empty_area=False)  # so that a message has the sheet's row numbers
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:  # a merged cell holds for each of its rows
            row[left : left + 1] = rows[top][left : left + 1]
    first = sheet.start[1] if sheet.start else 0
    writer = csv.writer(text := io.StringIO(), delimiter=SEPARATOR, lineterminator="\n")
    writer.writerows([_as_text(cell, decimal) for cell in row[first:]] for row in rows)
    return text.getvalue()


def _chosen(book: CalamineWorkbook, path: Path, name: str | None, what: str) -> str:
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if name is not None:
        found = [each.name for each in sheets if each.name.casefold() == name.casefold()]
    else:
        shown = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        found = [each for each in shown if key(each) == key(what.removeprefix("the "))]
        found = found or [
            each for each in shown if book.get_sheet_by_name(each, load_merged_cells=False).height
        ]
    if len(found) != 1:
        raise FewhopError(
            f"{path} has the sheets {listed(quoted(each.name) for each in sheets)}. "
            f"Name the one that holds {what}, as in {path}#SHEET."
        )
    return found[0]


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if not isinstance(cell, float):
        return str(cell).replace("\r", "")
    if abs(cell) >= 1e15:  # past the digits that a spreadsheet keeps, which an id must show
        return f"{cell:.14E}".replace(".", decimal)
    return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", decimal)
