"""The tables of batch scoring: one of ids to read, and one of answers to write as Parquet."""

import glob
import logging
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.bulk import Columns
from fewhop.core.jit import Array
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.numbers import GAPS
from fewhop.core.schema.times import parse_time
from fewhop.training.data.columns.source_table import SourceTable
from fewhop.training.data.columns.times import read_times
from fewhop.training.data.dataset.edge_list.nodes import id_column
from fewhop.training.data.sources import headers
from fewhop.training.data.sources.files import Workspace
from fewhop.training.data.sources.files.typed import identifier
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import Table, no_column
from fewhop.training.data_options import Options

log = logging.getLogger(__name__)
_TIMES = "at", "time", "timestamp"
_BEGINS_WITH_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d{8}[T ]\d")
_TRIED = 100
_FETCHED = 16_384
_GROUP_VALUES = 1 << 21


@dataclass(frozen=True)
class IdListing:
    """An open table of the ids to score. `position` is that of their column."""

    table: Table
    position: int
    view: GraphView

    def ids(self) -> Iterator[str]:
        """Yield the ids in the order of the rows, repeats included."""
        table = self.table
        table.db.execute(f"SELECT n, {table.text(self.position)} FROM {table.sql}")
        while rows := table.db.fetchmany(_FETCHED):
            for n, node_id in rows:
                if not node_id:
                    raise FewhopError(
                        f"{table.place(n)}: the row has no id. Add one, or remove it."
                    )
                yield node_id

    def times(self, column: str | None) -> Array | None:
        """Return each row's time, from `column` or else from one that is named like a time."""
        table, labels = self.table, self.view.schema.task().label_rows
        found = map(table.find, [column] if column else [labels.time or "", *_TIMES])
        position = next((each for each in found if each not in (None, self.position)), None)
        if position is None:
            if column:
                raise no_column(column, option("time"), [table])
            if (dated := self._column_of_times()) is not None:
                name = table.headings[dated].name
                raise FewhopError(
                    f"{table.name}: column {quoted(name)} holds times. To score each id as of its "
                    f"own, add {option('time', name)}. To pass it over, add {option('at', 'now')}."
                )
            return None
        if lacking := table.rows("n", f"WHERE coalesce({table.text(position)}, '') = '' LIMIT 1"):
            place = table.place(lacking[0][0])
            raise FewhopError(f"{place}: the row has no time. Add one, or remove it.")
        remedy = "Write it with the year first, as 2025-09-01."
        times = read_times(table, position, table.cells(position), labels.day_first, remedy)[0]
        clock = table.find(labels.clock) if labels.clock else None
        if clock is None or position != table.find(labels.time or ""):
            return times
        return SourceTable(table, Reading()).with_clocks(position, times, clock, needed=True)

    def _column_of_times(self) -> int | None:
        """Find the first column in which most of the first values are times, in any form."""
        for position in range(len(self.table.headings)):
            text = self.table.text(position)
            first = self.table.rows(text, f"WHERE {text} <> '' LIMIT {_TRIED}")
            values = [value for (value,) in first if value.lower() not in GAPS]
            if position != self.position and 2 * sum(map(_is_time, values)) > len(values):
                return position
        return None


def _is_time(text: str) -> bool:
    for day_first in (True, False):
        with suppress(ValueError):
            parse_time(text, day_first)
            return True
    return _BEGINS_WITH_DATE.match(text) is not None


@contextmanager
def listed_ids(path: Path, column: str | None, view: GraphView) -> Iterator[IdListing]:
    """Open a table of ids, in any format that a table of nodes may have."""
    reading, names = Reading(Options(id=column), view), _names_of_ids(view.schema)

    def is_header(row: list[str]) -> bool:
        return headers.is_node_header(reading.options, row) or not set(row).isdisjoint(names)

    with Workspace() as workspace:
        table = workspace.open(path, "the ids", is_header, reading)
        known = is_header(table.first_row or [])
        headers.settle(table, known=known, ids=1, others=[], reading=reading)
        found = (table.find(name) for name in names if not column)
        if (position := next((each for each in found if each is not None), None)) is None:
            position = id_column(table, None, reading, first=True)
        for warning in reading.warnings:
            log.warning(warning)
        yield IdListing(table, position, view)


def _names_of_ids(schema: GraphSchema) -> list[str]:
    """Return the names that the user's files of labels and of rows gave to their columns of ids."""
    labels, entities = schema.task().label_rows, schema.entity_table()
    given = {*labels.given_names(), *entities.given_names()} - entities.features.fields.keys()
    return [name for name in (*labels.links, entities.id) if name and name in given]


def write_parquet(parts: Iterable[Columns], path: Path) -> None:
    """Write the answers as one Parquet file.

    DuckDB cannot add to a file, so each part waits in one of its own, beside `path`.
    """
    with Workspace() as workspace, tempfile.TemporaryDirectory("", ".", path.parent) as scratch:
        db, names, width = workspace.db, list[str](), 1
        db.execute("SET threads = 1")  # more would each hold rows until their turn
        try:
            for part in parts:
                names.append(f"{scratch}/{len(names)}")
                width = _write_part(db, part, names[-1])
            options = f"COMPRESSION zstd, ROW_GROUP_SIZE {max(_GROUP_VALUES // width, 2_048)}"
            db.execute(
                "COPY (FROM read_parquet($names, hive_partitioning = false)) TO $path "
                f"(FORMAT parquet, {options})",
                {"names": list(map(glob.escape, names)), "path": str(path.absolute())},
            )
        except duckdb.IOException as error:
            raise FewhopError(f"{option('out')} cannot be written: {error}") from error


def _write_part(db: duckdb.DuckDBPyConnection, part: Columns, path: str) -> int:
    """Write one part, and return how many values a row has."""
    frame, cells = dict[str, pd.Series](), []
    for name, values in part.items():
        first = len(frame)
        for each in np.atleast_2d(values.T).copy():
            frame[f"c{len(frame)}"] = pd.Series(each, dtype=each.dtype, copy=False)
        cell = ", ".join(list(frame)[first:])
        if values.ndim == 2:
            cell = f"[{cell}]"
        elif values.dtype == object:
            cell = f"{cell}::VARCHAR"
        cells.append(f"{cell} AS {identifier(name)}")
    db.register("part", pd.DataFrame(frame, copy=False))
    options = "FORMAT parquet, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0"
    db.execute(f"COPY (SELECT {', '.join(cells)} FROM part) TO ? ({options})", [path])
    return len(frame)
