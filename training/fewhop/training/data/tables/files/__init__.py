"""Opens a file or a data frame as a Table."""

import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from fewhop.core.errors import FewhopError
from fewhop.training.data.tables.files.dialect import IsHeader
from fewhop.training.data.tables.files.text import load_delimited, read_text
from fewhop.training.data.tables.files.typed import load_frame, load_json, load_parquet
from fewhop.training.data.tables.reading import Reading
from fewhop.training.data.tables.table import Table

_NOT_TABLES = {b"PK\x03\x04": "a workbook or a zip archive", b"\xd0\xcf\x11\xe0": "a workbook"}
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


class Workspace:
    """A DuckDB in memory, and a scratch folder that it may spill into."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="fewhop-")
        self.db = duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": self._scratch.name}
        )
        self.db.execute("SET enable_progress_bar = false")
        # Its time grows with the square of the columns: minutes for a few thousand.
        self.db.execute("SET disabled_optimizers = 'common_subexpressions'")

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
                load_json(table, copy)
            elif not is_path(source):
                load_frame(table, source)
            elif _is_parquet(path := Path(source).expanduser()):
                load_parquet(table, path)
            else:
                text = [read_text(path, reading)]  # handed over, so that it can be freed
                if re.match(r'\s*(\[\s*)?\{\s*"', text[0]):
                    copy.write_text(text.pop(), "utf-8")
                    load_json(table, copy)
                else:
                    load_delimited(table, text.pop(), copy, is_header, reading)
        return table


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
    """Refuses what is known to be no table."""
    if path.is_dir():
        return True
    with path.open("rb") as file:
        magic = file.read(4)
    if magic in _NOT_TABLES:
        raise FewhopError(f"{path} is {_NOT_TABLES[magic]}. Save its table as CSV or Parquet.")
    if magic.startswith(b"\x1f\x8b") and path.suffix.lower() != ".gz":
        raise FewhopError(f"{path} is gzipped. Add .gz to its name.")
    if kind := _GRAPH_FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix):
        raise FewhopError(
            f"{path} is named as {kind}, which is no table. Export the edges and the nodes as CSV, "
            "or load the graph in Python and call Dataset.from_networkx."
        )
    return magic == b"PAR1"
