"""A table in DuckDB, whose columns have the types that their source gave them, or else are text."""

import re
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection
from pydantic import BaseModel

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.jit import Array
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.names import name_key
from fewhop.core.schema.numbers import decimal_marks
from fewhop.training.data.sources.column_types import UNTYPED, ColumnType

SPACES = " \t\r\n\u00a0\u202f\u3000\u200b\ufeff"
_TYPED = re.compile(  # Neo4j's and Neptune's headers
    r"(.*?):(id|start_id|end_id|label|type|ignore|int|long|short|byte|float|double|bool|boolean"
    r"|string|char|date|(?:local)?(?:date)?time|duration|point)(\(.*\))?(\[\])?(?:\{.*\})?",
    re.IGNORECASE,
)
PART_ROWS = 1 << 40
"""How far apart the `n` of two parts of a table start."""
_FEW_ROWS = 50_000
"""Up to here, Python finds a column's distinct values sooner than DuckDB plans its queries."""
_NEPTUNE = {"~id": "id", "~from": "start_id", "~to": "end_id"}
key = name_key


@dataclass(frozen=True)
class Heading:
    """What a header says of one column."""

    name: str
    written: str
    """The header's own cell, which is empty for a column that has no name."""
    declared: str = ""
    """The type or role in the header, such as `int`, `string[]` or `start_id`."""
    space: str = ""
    """Neo4j's group of ids."""
    type: ColumnType = UNTYPED

    @classmethod
    def of(cls, written: str, position: int) -> "Heading":
        name = written.strip(SPACES)
        if match := _TYPED.fullmatch(name):
            declared = match[2].lower() + (match[4] or "")
            return cls(match[1] or name, name, declared, match[3] or "")
        if not name or re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", name):
            return cls(f"column{position + 1}", name, "" if position else "index")
        return cls(name, name, _NEPTUNE.get(name.lower(), ""))


class Exported(BaseModel):
    """What `fewhop graph export` notes in its files, so that nothing in them has to be guessed."""

    format: int
    names: list[str]
    feature_schema: FeatureSchema
    multilabel: bool = False
    regression: bool = False
    labels_in_table: bool = False
    """Whether changes may send these labels with their rows, though this file is their own."""


@dataclass(frozen=True)
class Cells:
    """A column as its distinct values, and each row's position among them: -1 where it is empty."""

    values: list[str]
    codes: Array

    @classmethod
    def of(cls, cells: Sequence[str | None]) -> "Cells":
        positions: dict[str | None, int] = {None: -1, "": -1}
        codes = (positions.setdefault(cell, len(positions) - 2) for cell in cells)
        array = np.fromiter(codes, np.int32, len(cells))
        return cls([value for value in positions if value], array)

    @cached_property
    def counts(self) -> Array:
        """How many rows have each value."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def mapped(self, values: Iterable[str | None]) -> "Cells":
        """Return the column with each distinct value replaced by the next of `values`."""
        new = Cells.of([*values, None])
        return Cells(new.values, new.codes[self.codes])

    def spread(self, values: Any, empty: float = np.nan) -> Array:
        """Given an item for each distinct value, return the item of each row, or `empty`."""
        values = np.asarray(values)
        filler = np.full((1, *values.shape[1:]), empty, values.dtype)
        spread: Array = np.concatenate([values, filler])[self.codes]
        return spread


@dataclass(eq=False)
class Table:
    """Its SQL columns are c0, c1, ... and `n`, which numbers the rows as they were read.

    A column has the type of its heading, and `text` gives the SQL that reads it as text.
    """

    db: DuckDBPyConnection
    name: str
    headings: list[Heading]
    separator: str | None = None
    """None for a format that has types and nulls of its own."""
    first_row: list[str] | None = None
    """The first row, until it is settled whether that is a header."""
    comment: list[str] | None = None
    """The cells of the last comment above it, which may name the columns."""
    named: bool = True
    """Whether it has a header."""
    exported: Exported | None = None
    row_number: Callable[[int], int] = (1).__add__
    """This turns `n` into the number that the row has in its file."""
    sql: str = field(default_factory=lambda: f"t{uuid.uuid4().hex}")
    partition: dict[str, str] = field(default_factory=dict)
    later_parts: list["Table"] = field(default_factory=list)
    """Until its header is settled, a table that was saved in parts holds only the first."""
    whole: str = ""
    """The name of all the parts together."""
    parts: list["Table"] = field(default_factory=list)

    def count(self) -> int:
        """Count its rows."""
        return int(self.rows("count(*)")[0][0])

    def fill(
        self,
        cells: Sequence[str],
        source: str,
        parameters: Any = None,
        types: Sequence[ColumnType] = (),
    ) -> None:
        """Load the SQL expressions `cells` from `source`. Without `types`, all of them are text.

        Empty rows are left out.
        """
        read, columns, filled = [], [], []
        for position, cell in enumerate(cells):
            value, column = f"v{position}", f"c{position}"
            is_text = not types or types[position].is_text
            read.append(f"{cell} AS {value}")
            kept = _trimmed(value) if is_text and not self.exported else value
            columns.append(f"{kept} AS {column}")
            filled.append(f"{column} <> ''" if is_text else f"{column} IS NOT NULL")
        any_value = ", ".join(f"if({each}, true, NULL)" for each in filled)
        self.db.execute(
            f"CREATE TABLE {self.sql} AS FROM (SELECT row_number() OVER () - 1 AS n, "
            f"{', '.join(columns)} FROM (SELECT {', '.join(read)} FROM {source})) "
            f"WHERE coalesce({any_value}, false)",
            parameters,
        )

    def text(self, position: int) -> str:
        """Return the SQL for a column's cells as text. An empty cell is null or ''."""
        return self.headings[position].type.as_text(f"c{position}")

    def array(self, cell: str) -> Array:
        """Return the value of an SQL expression in each row. It must never be null."""
        found: Array = self.db.execute(f"SELECT {cell} AS v FROM {self.sql}").fetchnumpy()["v"]
        return found

    def in_row_order(self, query: str, empty: int) -> Array:
        """Run a query for the integers `n` and `v`, and return each row's `v`, or else `empty`."""
        found = self.db.execute(query).fetchnumpy()
        ((count, last),) = self.rows("count(*), coalesce(max(n), -1)")
        rows = found["n"] if last == count - 1 else self.array("n").searchsorted(found["n"])
        values = np.full(count, empty, np.int32)
        values[rows] = found["v"]
        return values

    def rows(self, select: str, rest: str = "", parameters: Any = None) -> list[tuple[Any, ...]]:
        """Run a query, in which the clauses `rest` follow the table's name."""
        return self.db.execute(f"SELECT {select} FROM {self.sql} {rest}", parameters).fetchall()

    def delete(self, where: str, parameters: Any = None) -> int:
        """Delete the rows that meet a condition, and return how many there were."""
        deleted = self.db.execute(f"DELETE FROM {self.sql} WHERE {where}", parameters).fetchall()
        return int(deleted[0][0])

    def cells(self, position: int) -> Cells:
        """Return one column as text, in the order of the rows."""
        return self.cells_of(self.text(position))

    def cells_of(self, text: str) -> Cells:
        """Return the text that an SQL expression has in each row.

        The distinct values are in the order in which they first occur.
        """
        query = f"SELECT coalesce({text}, '') AS v FROM {self.sql}"
        if self.count() <= _FEW_ROWS:
            return Cells.of(self.db.execute(query).fetchnumpy()["v"].tolist())
        cells = f"(SELECT n, {text} AS cell FROM {self.sql})"
        self.db.execute(
            "CREATE OR REPLACE TABLE distinct_cells AS SELECT cell, "
            "(row_number() OVER (ORDER BY min(n)) - 1)::INTEGER AS code "
            f"FROM {cells} WHERE cell <> '' GROUP BY cell"
        )
        values = self.db.execute("SELECT cell FROM distinct_cells ORDER BY code").fetchnumpy()
        coded = f"SELECT n, code AS v FROM {cells} JOIN distinct_cells USING (cell)"
        return Cells(values["cell"].tolist(), self.in_row_order(coded, -1))

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The decimal marks that its first rows show."""
        if self.separator is None:
            return {"."}
        columns = ", ".join(map(self.text, range(min(len(self.headings), 50))))
        return decimal_marks(filter(None, set().union(*self.rows(columns, "LIMIT 500"))))

    def place(self, n: int) -> str:
        """Name the file and the row that `n` stands for."""
        if self.parts:
            return self.parts[n // PART_ROWS].place(n % PART_ROWS)
        return f"{self.name}, row {self.row_number(n):,}"

    def refusal(self, position: int, value: str, problem: str) -> FewhopError:
        """Return an error about the first cell of a column that holds `value`."""
        ((n,),) = self.rows("min(n)", f"WHERE {self.text(position)} = ?", [value])
        column = quoted(self.headings[position].name)
        place = self.name if n is None else self.place(n)
        return FewhopError(f"{place}: column {column} holds {quoted(value)}, {problem}")

    def find(self, name: str) -> int | None:
        """Find the column of that name: as it is written, or else but for case and punctuation."""
        for spelt in (str, key):
            found = [
                position
                for position, heading in enumerate(self.headings)
                if spelt(name) and spelt(name) in (spelt(heading.name), spelt(heading.written))
            ]
            if len(found) > 1:
                raise FewhopError(f"{self.name} has two columns {quoted(name)}. Rename one.")
            if found:
                return found[0]
        return self.find(f"column{name}") if name.isdecimal() and not self.named else None

    def declaring(self, *kinds: str) -> list[int]:
        """Return the columns for which the header declares one of these types or roles."""
        return [
            position for position, heading in enumerate(self.headings) if heading.declared in kinds
        ]

    def columns(self) -> str:
        """List its columns, for a message."""
        names = listed((quoted(heading.name) for heading in self.headings), 40)
        return f"{self.name} has {'' if self.named else 'no header, and so '}{names}"


def listed_names(names: Sequence[str], tables: Iterable[Table]) -> list[str]:
    """Return `names`, each split at its commas unless it is a column's whole name."""
    whole = {heading.name for table in tables for heading in table.headings}
    parts = ([name] if name in whole else name.split(",") for name in names)
    return [part.strip() for each in parts for part in each if part.strip()]


def no_column(name: str, named_by: str, tables: Iterable[Table]) -> FewhopError:
    """Return the error for a column that the option or key `named_by` names, and no table has."""
    found = "; ".join(table.columns() for table in tables) or f"Give {option('nodes')}"
    return FewhopError(f"{named_by}: there is no column {quoted(name)}. {found}.")


def _trimmed(cell: str) -> str:
    """Return the SQL that trims a cell. That is slow, so it passes over cells that need none."""
    plain = f"ascii({cell}) BETWEEN 33 AND 126 AND right({cell}, 1) BETWEEN '!' AND '~'"
    return f"CASE WHEN {plain} THEN {cell} ELSE trim({cell}, '{SPACES}') END"
