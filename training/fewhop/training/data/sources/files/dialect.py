"""Finds the separator of a text table and the line where it starts.

DuckDB's own sniffer takes a # inside an id for a comment, knows no runs of spaces, and skips rows
without saying so.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

from fewhop.training.data.sources.table import SPACES

_SAMPLE_ROWS, _TITLE_ROWS = 200, 30
_SEPARATORS = "\t;|,"  # a comma is the likeliest inside a cell, so it loses a tie
_COMMENT = re.compile(r"(?:[#%]+|//)(?:\s|$|[-=*_~]{3})|%%")
_REMARK = re.compile(r"[#%][^\t;|,]*")  # which is a comment if another follows
_NETWORKX = re.compile(r"(?m)^(\S+ \S+) \{.*\}$")
_RULE = re.compile(r"(?=.*--)[-+=|:,;\t ]+|```\w*")
_ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)|\d+ rows? in set.*")
IsHeader = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Dialect:
    """How a text file lays its table out, and what stands above the table."""

    separator: str
    skipped_lines: int
    titles: list[str]
    comment: list[str] | None
    rows: list[list[str]]
    """The first rows of the table."""


def records(file: TextIO, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row, with the number of lines that come before it."""
    reader, before = csv.reader(file, delimiter=separator, skipinitialspace=separator != "\t"), 0
    for row in reader:
        yield before, row
        before = reader.line_num


def sniff(sample: str, is_header: IsHeader, separator: str | None = None) -> Dialect | None:
    """Find the dialect of a text, or None if it has no rows. `is_header` knows a header's names."""
    lines = sample.split("\n")
    stated = re.fullmatch(r'"?sep=(.)"?', lines[0])  # a line that Excel reads
    top = int(bool(stated))
    comment = None
    for index, line in enumerate(lines[top:], top):
        if _COMMENT.match(line) or (index == top and not line.strip()):
            top = index + 1
            comment = line.lstrip("#%/ ") if re.search(r"[^\W_]", line) else comment
        elif not _REMARK.fullmatch(line):
            break
    body = "\n".join(lines[top:])
    if not body.strip():
        return None
    separator = stated[1] if stated else separator or _separator(body)
    rows = _rows(single_spaced(body) if separator == " " else body, separator)
    if not rows:
        return None
    width = len(rows[0][1])  # a later comment that names the columns makes no title of the data
    rows[1:] = [(index, row) for index, row in rows[1:] if len(row) != width or row[0][:2] != "# "]
    start = _start([cells for _, cells in rows], is_header)
    return Dialect(
        separator,
        top + rows[start][0],
        [separator.join(filter(None, cells)) for _, cells in rows[:start]],
        next((cells for _, cells in _rows(comment or "", separator)), None),
        [cells for _, cells in rows[start:]],
    )


def without_ornaments(text: str) -> str:
    """Remove a code fence and an SQL shell's rules and row count, and spell quotes as CSV does."""
    lines = text.split("\n", 3)
    lines += lines.pop().rstrip("\n").rsplit("\n", 3)
    text = "\n".join(
        "" if _RULE.fullmatch(line) or _ROW_COUNT.fullmatch(line) else line for line in lines
    )
    if re.search(r'\\"[^"\s,;|]', text):  # as Spark and R write a quote, and CSV never has it
        return re.sub(r'\\[\\"]', lambda match: '""' if '"' in match[0] else match[0], text)
    return text


def without_comments(text: str, dialect: Dialect) -> str:
    """Blank the lines of comments.

    A line that has as many cells as a row stays, unless the file has shown that it has comments.
    """
    if "\n#" not in text and "\n%" not in text:
        return text

    def kept(match: re.Match[str]) -> str:
        if dialect.separator == " " or dialect.comment or dialect.separator not in match[0]:
            return "\n"
        cells = next(csv.reader([match[0][1:]], delimiter=dialect.separator))
        return match[0] if len(cells) == len(dialect.rows[0]) else "\n"

    return re.sub(r"\n[#%]+(?: .*|[-=*_~]{3}.*)?(?=\n|\Z)", kept, text)


def single_spaced(text: str) -> str:
    """Put one space between the cells of each line, and remove comments and NetworkX's data."""
    if "{" in text:
        text = _NETWORKX.sub(r"\1", text)
    if "#" in text:
        text = re.sub(r'(?m)[ \t]#(?: [^"\n]*)?$', "", text)
    if "\t" in text or "  " in text:
        text = re.sub(r'("[^"\n]*")|[ \t]+', lambda match: match[1] or " ", text)
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def _rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    rows = (
        (before, [cell.strip(SPACES) for cell in row])
        for before, row in records(io.StringIO(text), separator)
    )
    return list(islice(((before, row) for before, row in rows if any(row)), _SAMPLE_ROWS))


def _separator(body: str) -> str:
    def regularity(separator: str) -> float:
        rows = _rows(single_spaced(body) if separator == " " else body, separator)
        widths = Counter(len(row) for _, row in rows if not _COMMENT.match(row[0] + " "))
        split = {width: count for width, count in widths.items() if width > 1}
        return (max(split.values(), default=0) + sum(split.values())) / max(widths.total(), 1) / 2

    if _NETWORKX.match(body):
        return " "
    best = max(_SEPARATORS, key=regularity)
    if regularity(best) >= 0.5 and not (best == "\t" and _mixes_tabs_and_spaces(body)):
        return best
    return " " if regularity(" ") > max(regularity(best), 0.5) else best


def _mixes_tabs_and_spaces(body: str) -> bool:
    return any(len(row) == 1 and len(row[0].split()) == 2 for _, row in _rows(body, "\t")[1:])


def _start(rows: list[list[str]], is_header: IsHeader) -> int:
    """Find the first row that is no title: a known header, or else the first as wide as most."""
    usual = Counter(map(len, rows)).most_common(1)[0][0]
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        if sum(map(bool, row)) >= min(usual, 2) and len(row) >= usual - 1 and is_header(row):
            return index
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        titled = len(row) < usual or sum(map(bool, row)) < min(usual, 2)
        if not titled and not re.match(r"[#%]\D*$", row[0]):
            return index
        if not titled and any(row[0] in later for later in rows[index + 1 :]):
            return index
    return 0
