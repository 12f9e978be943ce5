"""Opens a file or a data frame as a Table."""

import glob
import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.files import check_format
from fewhop.training.tables.dialect import IsHeader
from fewhop.training.tables.reading import Reading
from fewhop.training.tables.table import Exported, Heading, Table
from fewhop.training.tables.text import load_delimited, read_text

EXPORT_FORMAT, EXPORT_KEY = 1, "fewhop"
_WHOLE_FLOAT32, _WHOLE_FLOAT64 = 2**24, 2**53
_NOT_TABLES = {b"PK\x03\x04": "a workbook or a zip archive", b"\xd0\xcf\x11\xe0": "a workbook"}


class Workspace:
    """A DuckDB in memory, and a scratch folder that it may spill into."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="fewhop-")
        self.db = duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": self._scratch.name}
        )
        self.db.execute("SET enable_progress_bar = false")

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()
        self._scratch.cleanup()

    def open(self, source: Any, what: str, is_header: IsHeader, reading: Reading) -> Table:
        """`what` names a source that is no file."""
        table = Table(self.db, str(source) if is_path(source) else what, [])
        copy = Path(self._scratch.name) / table.sql
        with translated(table.name):
            if isinstance(source, bytes):
                copy.write_bytes(source)
                _load_json(table, copy)
            elif not is_path(source):
                _load_typed(table, self._frame(source, what))
            elif _is_parquet(path := Path(source).expanduser()):
                _load_parquet(table, path)
            else:
                text = [read_text(path, reading)]  # handed over, so that it can be freed
                if re.match(r'\s*(\[\s*)?\{\s*"', text[0]):
                    copy.write_text(text.pop(), "utf-8")
                    _load_json(table, copy)
                else:
                    load_delimited(table, text.pop(), copy, is_header, reading)
        return table

    def _frame(self, frame: Any, what: str) -> duckdb.DuckDBPyRelation:
        if hasattr(frame, "reset_index"):  # pandas, whose index may hold the ids
            named = any(frame.index.names) and not set(frame.index.names) & set(frame.columns)
            frame = frame if named else frame.rename_axis(["Unnamed: 0"] * frame.index.nlevels)
            return self.db.from_df(frame.reset_index(allow_duplicates=True).rename(columns=str))
        if hasattr(frame, "__arrow_c_stream__"):
            return self.db.from_arrow(frame.__arrow_c_stream__())
        raise FewhopError(f"{what} must be a path, or a pandas, Polars or Arrow table.")


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


@contextmanager
def translated(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FewhopError(f"{name} cannot be read: {error.strerror or error}.") from error
    except (duckdb.Error, EOFError, zlib.error) as error:
        reason = re.sub(r' in file ".*?"|^[\w ]+ Error: ', "", str(error).splitlines()[0])
        raise FewhopError(f"{name} cannot be read: {reason.rstrip('. ')}.") from error


def _is_parquet(path: Path) -> bool:
    if path.is_dir():
        return True
    with path.open("rb") as file:
        magic = file.read(4)
    if magic in _NOT_TABLES:
        raise FewhopError(f"{path} is {_NOT_TABLES[magic]}. Save its table as CSV or Parquet.")
    return magic == b"PAR1"


def _load_parquet(table: Table, path: Path) -> None:
    parts = sorted(path.rglob("*.parquet")) if path.is_dir() else [path]
    if not parts:
        raise FewhopError(f"{path} is a folder with no .parquet file in it. Name a file.")
    names = [glob.escape(str(part.absolute())) for part in parts]
    relation = table.db.read_parquet(names, hive_partitioning=path.is_dir(), union_by_name=True)
    query = "SELECT decode(value) FROM parquet_kv_metadata(?) WHERE key = encode(?)"
    for (note,) in table.db.execute(query, [names[0], EXPORT_KEY]).fetchall():
        exported = Exported.model_validate_json(note)
        check_format(exported.format, EXPORT_FORMAT, path)
        # DuckDB renames columns that differ only in case. Any other difference is a later edit.
        if len(exported.names) == len(relation.columns) and all(
            map(str.startswith, relation.columns, exported.names)
        ):
            table.exported = exported
    _load_typed(table, relation)


def _load_typed(table: Table, relation: duckdb.DuckDBPyRelation) -> None:
    if table.exported:
        table.headings = [Heading(name, name) for name in table.exported.names]
    else:
        table.headings = [Heading.of(name, at) for at, name in enumerate(relation.columns)]
    cells = [_as_text(f"#{at}", kind.id) for at, kind in enumerate(relation.types, 1)]
    relation.create_view("typed")
    table.fill(cells, "typed")


def _as_text(cell: str, kind: str) -> str:
    if kind in ("list", "array"):
        return f"to_json({cell})::VARCHAR"
    if kind not in ("float", "double"):
        return f"{cell}::VARCHAR"
    # pandas makes floats of whole numbers, ids among them, in a column that has a gap.
    limit = _WHOLE_FLOAT32 if kind == "float" else _WHOLE_FLOAT64
    return (
        f"CASE WHEN isnan({cell}) THEN NULL WHEN abs({cell}) < {limit} AND {cell} = trunc({cell}) "
        f"THEN {cell}::BIGINT::VARCHAR ELSE {cell}::VARCHAR END"
    )


def _load_json(table: Table, copy: Path) -> None:
    """JSON Lines, or an array of objects. No number passes through a float on its way to text."""
    source, parameters = "read_json_objects(?, format = 'auto')", [str(copy)]
    other = f"SELECT json FROM {source} WHERE json_type(json) <> 'OBJECT' LIMIT 1"
    for (value,) in table.db.execute(other, parameters).fetchall():
        raise FewhopError(f"{table.name}: each row must be a JSON object, not {quoted(value)}.")
    keys = "unnest(json_keys(json)) AS name, generate_subscripts(json_keys(json), 1) AS place"
    query = f"SELECT name FROM (SELECT {keys} FROM {source}) GROUP BY 1 ORDER BY min(place), 1"
    names = [name for (name,) in table.db.execute(query, parameters).fetchall()]
    if not 0 < len(names) <= 100_000:
        raise FewhopError(f"{table.name} has {len(names):,} keys, and so is no table of rows.")
    table.headings = [Heading.of(name, at) for at, name in enumerate(names)]
    paths = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names]
    table.fill(
        [f"cells[{at + 1}]" for at in range(len(names))],
        f"(SELECT json_extract_string(json, ?) AS cells FROM {source})",
        [paths, *parameters],
    )
