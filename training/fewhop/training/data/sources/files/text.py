"""Reads CSV, TSV and lists with white space between their cells."""

import csv
import gzip
import re
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb
from charset_normalizer import from_bytes

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.training.data.sources.files.dialect import (
    IsHeader,
    records,
    single_spaced,
    sniff,
    without_comments,
    without_ornaments,
)
from fewhop.training.data.sources.reading import Reading, counted
from fewhop.training.data.sources.table import Heading, Table

MAX_BYTES = 4 << 30
MAX_LINE_BYTES = 8 << 20
_SAMPLE = 1 << 20
# No other code page can be told from these by a few names, so any other has to be stated.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def read_text(path: Path, reading: Reading) -> str:
    """Decode a file that may be gzipped, and end all its lines alike."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if file.seek(MAX_BYTES) == MAX_BYTES and file.read(1):
            raise FewhopError(f"{path} holds over {MAX_BYTES >> 30} GiB of text. Use Parquet.")
        file.seek(0)
        content = file.read()
    stated = reading.options.encoding
    matches = from_bytes(
        content,
        cp_isolation=["utf_8", stated] if stated else _ENCODINGS,
        threshold=1e9,
        preemptive_behaviour=False,
    )
    match = max(matches, key=lambda m: m.encoding == "utf_8" and b"\0" not in content, default=None)
    if match is None or "\0" in (text := str(match)):
        raise FewhopError(
            f"{path} is not text in {stated or 'Unicode or Windows-1252'}. Save it as UTF-8, or "
            f"name its encoding with {option('encoding')}."
        )
    if match.encoding == "cp1252" and not stated:
        for word in islice(re.finditer(r"\w{0,20}[^\0-\x7f]+\w{0,20}", text), 1):
            reading.warn(
                f"{path} is not Unicode, and was read as Windows-1252. If {quoted(word[0])} looks "
                f"wrong, name its encoding with {option('encoding')}."
            )
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def load_delimited(
    table: Table, text: str, copy: Path, is_header: IsHeader, reading: Reading
) -> None:
    """Fill `table` from `text`, by way of the scratch file `copy`. Its first row stays in it.

    The separator is found out, unless the table has one.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    text = without_ornaments(text)
    sample = text if len(text) <= _SAMPLE else text[: text.find("\n", _SAMPLE) + 1 or None]
    if len(sample) > _SAMPLE + MAX_LINE_BYTES:
        raise FewhopError(f"{table.name} has a line of over {MAX_LINE_BYTES >> 20} MiB.")
    if not (dialect := sniff(sample, is_header, table.separator)):
        raise FewhopError(f"{table.name} has no rows.")
    if dialect.titles:
        reading.warn(
            f"{table.name}: skipped {counted(len(dialect.titles), 'line')} above the table, "
            f"such as {quoted(dialect.titles[0])}."
        )
    separator, first, later = dialect.separator, dialect.rows[0], dialect.rows[1:]
    text = text.split("\n", dialect.skipped_lines)[-1]
    if separator == " ":
        text = single_spaced(text)
    text = without_comments(text, dialect)
    if later and all(len(row) == len(first) + 1 for row in later) and any(r[-1] for r in later):
        first, text = ["", *first], f'""{separator}{text}'  # R gives its row names no heading
    # DuckDB lets a quote that is never closed swallow the rest, so a last row has to come through.
    copy.write_text(f"{text}\n{table.sql}\n", "utf-8", newline="")
    quotes, width = '"' in text, len(first)
    del text

    table.separator, table.first_row, table.comment = separator, first, dialect.comment
    table.headings = [Heading.of(f"column{position + 1}", position) for position in range(width)]
    table.row_number = partial(_line_number, copy, separator, dialect.skipped_lines)
    spare = max(width, *map(len, dialect.rows)) + 1
    try:
        _fill(table, copy, spare, quotes)
    except duckdb.InvalidInputException as error:
        raise _malformed(table, dialect.skipped_lines, width, error) from error
    if not table.delete("c0 = ?", [table.sql]):
        ((last,),) = table.rows("coalesce(max(n), 0)")
        raise FewhopError(
            f"{table.place(last)}: a quote opens here or just below, and never closes."
        )
    extra = ", ".join(f"c{position}" for position in range(width, spare))
    for (n,) in table.rows("n", f"WHERE concat({extra}) <> '' LIMIT 1"):
        raise _too_long(table.place(n), width, separator)
    needed = max(position for position, cell in enumerate(first) if cell)
    ((short, n),) = table.rows("count(*), min(n)", f"WHERE c{needed} IS NULL")
    if short:
        reading.warn(
            f"{table.place(n)}: this row has fewer cells than the first, and the last ones count "
            f"as empty ({counted(short, 'such row')})."
        )


def _fill(table: Table, copy: Path, width: int, quotes: bool) -> None:
    names = [f"r{position}" for position in range(width)]
    table.fill(
        names,
        "read_csv(?, delim = ?, columns = ?, parallel = ?, max_line_size = ?, nullstr = chr(0), "
        "auto_detect = false, header = false, quote = '\"', escape = '\"', null_padding = true)",
        [str(copy), table.separator, dict.fromkeys(names, "VARCHAR"), not quotes, MAX_LINE_BYTES],
    )


def _line_number(copy: Path, separator: str, skipped: int, n: int) -> int:
    """Find the line of the row `n` for a message, since DuckDB does not count empty lines."""
    with copy.open(encoding="utf-8", newline="") as file:
        starts = (before for before, row in records(file, separator) if row)
        return skipped + next(islice(starts, n, None), n) + 1


def _malformed(table: Table, skipped: int, width: int, error: Exception) -> FewhopError:
    line = re.search(r"Line: (\d+)", str(error))
    place = f"{table.name}, row {skipped + int(line[1]):,}" if line else table.name
    if "Expected Number of Columns" in str(error):
        return _too_long(place, width, table.separator or "")
    if "line size" in str(error):
        return FewhopError(
            f"{place}: the row is over {MAX_LINE_BYTES >> 20} MiB, or a quote is open."
        )
    return FewhopError(
        f'{place}: a quoted cell does not end where it should. Close it, and double each " in it.'
    )


def _too_long(place: str, width: int, separator: str) -> FewhopError:
    return FewhopError(
        f"{place}: this row has more than the {width} cells of the first. Put a cell that holds "
        f"{quoted(separator)} in double quotes."
    )
