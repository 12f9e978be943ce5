"""Reads columns of ids and matches them with each other, without taking them out of DuckDB."""

import re
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.data import NO_ROW
from fewhop.core.jit import Array
from fewhop.core.schema.columns import MAX_TEXT_LENGTH
from fewhop.core.schema.gaps import stated_gaps
from fewhop.core.schema.ids import PackedIds, is_whole_decimal
from fewhop.core.schema.kinds.file_column import ENOUGH_ROWS
from fewhop.training.data.columns.missing import may_be_gap
from fewhop.training.data.sources.files.typed import literals
from fewhop.training.data.sources.table import Cells, Table

_SPREADSHEET_NUMBER = r"-?\d[.,]\d+[eE]\+\d+"
_FLOAT32_LIMIT = 2**24
"""From here on, at most every second whole number is a 32-bit float."""


@dataclass(frozen=True)
class IdColumn:
    """The id that each row of a table has, or links to."""

    table: Table
    text: str
    """The SQL for the id, which is null in a row that has none."""
    integer: str | None = None
    """The SQL for the same as a number, if its type is one of integers. Those compare faster."""

    @classmethod
    def of(cls, table: Table, position: int, missing: tuple[str, ...]) -> "IdColumn":
        """Read a column in which 7.0 is the id 7, and the `missing` words are none."""
        kind, text = table.headings[position].type, table.text(position)
        if kind.family == "integer":
            ids = cls(table, text, f"c{position}")
        else:
            ids = cls(table, f"nullif({text}, '')")
        if table.exported:
            return ids
        if any(missing):
            gaps = stated_gaps(missing)
            found = table.rows(f"DISTINCT {text}", f"WHERE {may_be_gap(text, gaps)}")
            ids = ids.without([word for (word,) in found if word in gaps])
        if ids.integer:
            return ids
        if kind.family == "double":
            _check_never_float32(table, position, f"c{position}")
        elif kind.is_text:
            _check_never_float32(table, position, f"if({text} LIKE '%.0', try({text}::DOUBLE), 0)")
        return ids._checked()

    def without(self, words: Collection[str]) -> "IdColumn":
        """Return the column with no id in the rows that have one of `words`."""
        if not words:
            return self
        return IdColumn(self.table, f"if({self.text} IN ({literals(words)}), NULL, {self.text})")

    @property
    def comparable(self) -> str:
        """The SQL that is quickest to tell this column's own ids apart."""
        return self.integer or self.text

    def present(self) -> Array:
        """Return a mask of the rows that have an id."""
        return self.table.array(f"{self.comparable} IS NOT NULL")

    def at(self, row: int) -> str:
        """Return the id in the row at this position."""
        return str(self.table.rows(self.text, f"LIMIT 1 OFFSET {row:d}")[0][0])

    def cells(self) -> Cells:
        """Return all the ids as Python's strings."""
        return self.table.cells_of(self.text)

    def packed(self) -> PackedIds:
        """Return the id of each row, of which none may lack one."""
        # DuckDB makes no array of bytes, but it writes lines of text to a file quickly.
        table, verbatim = (
            self.table,
            "FORMAT csv, HEADER false, QUOTE '', ESCAPE '', NEW_LINE '\\n'",
        )
        with tempfile.TemporaryDirectory(prefix="fewhop-") as folder:
            path = str(Path(folder, "ids"))
            table.db.execute(
                f"COPY (SELECT {self.text} FROM {table.sql}) TO ? ({verbatim})", [path]
            )
            data = np.fromfile(path, np.uint8)
        # An id may have a line break of its own, so its length says where it ends.
        data[np.cumsum(table.array(f"strlen({self.text}) + 1")) - 1] = ord(PackedIds.END)
        return PackedIds(data.tobytes())

    def rows_in(self, parent: "IdColumn") -> Array:
        """Return the position of the row of `parent` that has each id, or NO_ROW."""
        own, theirs = self._comparable_with(parent)
        query = (
            f"SELECT n, v FROM (SELECT n, {own} AS id FROM {self.table.sql}) JOIN "
            f"(SELECT {theirs} AS id, (row_number() OVER () - 1)::INTEGER AS v "
            f"FROM {parent.table.sql}) USING (id)"
        )
        return self.table.in_row_order(query, NO_ROW)

    def not_in(self, parent: "IdColumn") -> "IdColumn":
        """Return the column with only those ids that `parent` lacks."""
        own, theirs = self._comparable_with(parent)
        is_known = f"{own} IN (SELECT {theirs} FROM {parent.table.sql})"
        return IdColumn(self.table, f"if({is_known}, NULL, {self.text})")

    def _comparable_with(self, other: "IdColumn") -> tuple[str, str]:
        if self.integer and other.integer:
            return self.integer, other.integer
        return self.text, other.text

    def _checked(self) -> "IdColumn":
        """Do as `check_ids` does, and return the column with an id such as 7.0 spelt 7."""
        text, table = self.text, self.table
        is_odd = (
            f"strlen({text}) > {MAX_TEXT_LENGTH} OR contains({text}, '+') OR {text} LIKE '%.0%'"
        )
        if not table.rows("1", f"WHERE {is_odd} LIMIT 1"):
            return self
        is_rounded = f"regexp_full_match({text}, '{_SPREADSHEET_NUMBER}')"
        is_faulty = f"length({text}) > {MAX_TEXT_LENGTH} OR {is_rounded}"
        # The first that is no whole decimal shows that they are not all such.
        is_other = f"NOT regexp_full_match({text}, '-?\\d+\\.00+')"
        for condition in (is_faulty, is_other, f"{text} IS NOT NULL"):
            if found := table.rows(text, f"WHERE {condition} LIMIT 1"):
                check_ids(table.name, found[0])
                break
        return replace(self, text=f"regexp_replace({text}, '^(-?\\d+)\\.0$', '\\1')")


def _check_never_float32(table: Table, position: int, number: str) -> None:
    """Refuse ids that a 32-bit float had rounded before they were saved as doubles or as text.

    Such a float is saved either exactly or as its shortest decimal, and true ids are seldom either.
    """
    first = table.rows(number, f"WHERE abs({number}) BETWEEN {_FLOAT32_LIMIT} AND 1e16 LIMIT 10000")
    large = np.unique(first)
    rounded = large.astype(np.float32)
    is_float32 = (large == rounded) | (large == rounded.astype(str).astype(float))
    if len(large) >= ENOUGH_ROWS and is_float32.all():
        raise FewhopError(
            f"{table.name}: column {quoted(table.headings[position].name)} was once saved as "
            "32-bit floats, and has lost digits. Export the ids as text or as integers, and never "
            "as floats."
        )


def check_ids(file: str, ids: Collection[str]) -> None:
    """Refuse an id that is empty or too long, and ids that were saved as numbers with fractions."""
    for each in ids:
        if not 0 < len(each) <= MAX_TEXT_LENGTH:
            raise FewhopError(
                f"{file}: the id {quoted(each)} must have 1 to {MAX_TEXT_LENGTH} characters."
            )
    check_digits(file, ids)
    if ids and all(map(is_whole_decimal, ids)):
        raise FewhopError(
            f"{file}: its ids, such as {quoted(min(ids))}, were saved as decimals. Export them as "
            "whole numbers."
        )


def check_digits(file: str, ids: Iterable[str]) -> None:
    """Refuse an id that a spreadsheet or a float has rounded."""
    for each in ids:
        if "+" in each and re.fullmatch(_SPREADSHEET_NUMBER, each):
            raise FewhopError(
                f"{file}: the id {quoted(each)} was saved as a number, and has lost digits. "
                "Export the ids as text or as integers, and never as floats."
            )
