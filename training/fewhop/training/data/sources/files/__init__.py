"""Opens files or a data frame as a Table."""

import errno
import glob
import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from fewhop.core.errors import FewhopError, listed
from fewhop.training.data.sources.databases.location import refuse_database
from fewhop.training.data.sources.files import matrix_market, workbooks
from fewhop.training.data.sources.files.dialect import IsHeader
from fewhop.training.data.sources.files.folders import Part, find_parts, plain_suffix
from fewhop.training.data.sources.files.frames import load_frame
from fewhop.training.data.sources.files.text import load_delimited, read_text
from fewhop.training.data.sources.files.typed import load_json, load_parquet, would_round
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import Table

_PARQUET = b"PAR1"
# Only a write fails in these ways, and all that is written is in the temporary folder.
_FULL = *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "failed to offload data"
_GRAPH_FORMATS = {  # several would pass for a list of edges, and give another graph
    ".adjlist": "an adjacency list",
    ".dot": "Graphviz",
    ".gdf": "GDF",
    ".gexf": "GEXF",
    ".gml": "GML",
    ".graphml": "GraphML",
    ".gv": "Graphviz",
    ".net": "Pajek",
    ".sif": "SIF",
    ".tgf": "TGF",
}


class Named(NamedTuple):
    """A frame or a stream of Arrow batches, with the name that messages give it."""

    name: str
    frame: Any


class Workspace:
    """A DuckDB in memory whose zone is UTC, and a scratch folder that it may spill into."""

    def __init__(self) -> None:
        with translated("The temporary folder"):
            self._scratch = tempfile.TemporaryDirectory(prefix="fewhop-")
        self.db = duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": self._scratch.name}
        )
        self.db.execute("SET enable_progress_bar = false")
        self.db.execute("SET GLOBAL TimeZone = 'UTC'")  # Otherwise it is the machine's.
        # Its time grows with the square of the columns: minutes for a few thousand.
        self.db.execute("SET disabled_optimizers = 'common_subexpressions'")

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()
        self._scratch.cleanup()

    def open(self, source: Any, what: str, is_header: IsHeader, reading: Reading) -> Table:
        """Load a file, a folder, a pattern, a frame or a list of those. `what` names a frame.

        A frame may be any object with Arrow's stream interface. It is read once, in batches, and
        to its end before this returns. The table's header has to be settled before it is read.
        """
        if isinstance(source, Named):
            what, source = source
        sources = source if isinstance(source, list | tuple) else [source]
        for each in filter(is_path, sources):
            refuse_database(each)  # before a message names it, as a URL may hold a password
        whole = listed(dict.fromkeys(str(s) if is_path(s) else what for s in sources), 3) or what
        found = [t for each in sources for t in self._parts(each, what, is_header, reading)]
        if not found:
            raise FewhopError(f"{whole} has no rows.")
        table, *table.later_parts = found
        if table.later_parts or table.partition:
            table.whole = whole
        return table

    def _parts(
        self, source: Any, what: str, is_header: IsHeader, reading: Reading
    ) -> Iterator[Table]:
        table = Table(self.db, str(source) if is_path(source) else what, [])
        with translated(table.name):
            if isinstance(source, bytes):
                self._copy(table).write_bytes(source)
                load_json(table, self._copy(table))
                yield table
                return
            if not is_path(source):
                load_frame(table, source)
                yield table
                return
            path, sheet = workbooks.split_sheet(Path(source).expanduser())
            several = path.is_dir() or (glob.has_magic(str(path)) and not path.exists())
            parts = find_parts(path, reading) if several else [Part(path, {})]
            are_parquet = all(_magic(part.path) == _PARQUET for part in parts)
            if are_parquet and not would_round(self.db, parts):
                load_parquet(table, parts)
                yield table
                return
        for part in parts:
            name = str(part.path if several else source)
            table = Table(self.db, name, [], partition=part.partition)
            with translated(name):
                if self._load(table, part.path, sheet, what, is_header, reading):
                    yield table

    def _load(
        self,
        table: Table,
        path: Path,
        sheet: str | None,
        what: str,
        is_header: IsHeader,
        reading: Reading,
    ) -> bool:
        """Fill a table from one file. Returns False for an empty one, such as Spark leaves."""
        magic, copy = _magic(path), self._copy(table)
        if magic == _PARQUET:
            load_parquet(table, [Part(path, {})])
            return True
        if magic in workbooks.MAGIC:
            mark = reading.options.decimal or "."
            table.separator, table.decimal_marks = workbooks.SEPARATOR, {mark}
            text = [workbooks.read_sheet(path, sheet, what, mark)]
        else:
            text = [read_text(path, reading)]  # handed over, so that it can be freed
        if not text[0] or text[0].isspace():
            return False
        if matrix_market.BANNER.match(text[0]):
            text.append(matrix_market.as_edge_list(text.pop(), table.name, reading))
        if re.match(r'\s*(\[\s*)?\{\s*"', text[0]):
            copy.write_text(text.pop(), "utf-8")
            load_json(table, copy)
        else:
            load_delimited(table, text.pop(), copy, is_header, reading)
        return True

    def _copy(self, table: Table) -> Path:
        return Path(self._scratch.name) / table.sql


def is_path(source: object) -> bool:
    """Say whether a source names a file, and is no data frame."""
    return isinstance(source, str | os.PathLike)


@contextmanager
def translated(name: str) -> Iterator[None]:
    """Turn the errors of the system and of DuckDB into one that says that `name` cannot be read."""
    try:
        yield
    except (OSError, duckdb.Error, EOFError, zlib.error) as error:
        if full := next((each for each in _FULL if each in str(error)), None):
            raise FewhopError(
                f"The temporary folder {tempfile.gettempdir()} has too little room to read the "
                f"tables ({full}). Free some space there, or name another folder in TMPDIR."
            ) from error
        first = getattr(error, "strerror", None) or str(error).splitlines()[0]
        reason = re.sub(r' in file ".*?"|^[\w ]+ Error: ', "", first)
        raise FewhopError(f"{name} cannot be read: {reason.rstrip('. ')}.") from error


def _magic(path: Path) -> bytes:
    """Return a file's first bytes. A file that is known to be no table is refused."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic.startswith(b"\x1f\x8b") and path.suffix.lower() != ".gz":
        raise FewhopError(f"{path} is gzipped. Add .gz to its name.")
    if kind := _GRAPH_FORMATS.get(plain_suffix(path)):
        raise FewhopError(
            f"{path} is named as {kind}, which is no table. Export the edges and the nodes as CSV, "
            "or load the graph in Python and call Dataset.from_networkx."
        )
    return magic
