"""Reads the formats that have types of their own: Parquet, JSON and data frames."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import orjson

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.formats import check_format
from fewhop.core.schema.change import plain
from fewhop.training.data.sources.files.folders import Part
from fewhop.training.data.sources.table import Exported, Heading, Table, key

EXPORT_FORMAT, EXPORT_KEY = 1, "fewhop"
_WHOLE_FLOATS = {"float": 2**24, "double": 2**53}
_MAX_KEYS = 100_000
_SPANS = "interval", "period"


def load_frame(table: Table, frame: Any) -> None:
    """Fill a table from a pandas, Polars or Arrow frame."""
    if hasattr(frame, "to_frame") and len(frame.shape) == 1:  # a Series
        table.named = frame.name is not None  # or else it holds labels, as a list of two does
        frame = frame.to_frame()
    if hasattr(frame, "reset_index"):
        relation = table.db.from_df(_plain_pandas(frame))
    elif hasattr(frame, "__arrow_c_stream__"):
        if type(frame).__module__.startswith("polars"):  # DuckDB cannot take a column of no type.
            frame = frame.cast({n: str for n, kind in frame.schema.items() if str(kind) == "Null"})
        relation = table.db.from_arrow(frame.__arrow_c_stream__())
    else:
        raise FewhopError(f"{table.name} must be a path, or a pandas, Polars or Arrow table.")
    _load(table, relation)


def _plain_pandas(frame: Any) -> Any:
    """Make a frame's index, which may hold the ids, a column, and keep to DuckDB's types."""
    if frame.columns.nlevels > 1:  # as after an aggregation
        names = [".".join(filter(None, map(str, levels))) for levels in frame.columns]
        frame = frame.set_axis(names, axis=1)
    named = any(frame.index.names) and not set(frame.index.names) & set(frame.columns)
    frame = frame if named else frame.rename_axis(["Unnamed: 0"] * frame.index.nlevels)
    frame = frame.reset_index(allow_duplicates=True).rename(columns=str)
    for position, kind in enumerate(frame.dtypes):
        if kind.name == "category" and kind.categories.dtype.name.startswith(_SPANS):
            frame.isetitem(position, frame.iloc[:, position].cat.rename_categories(str))
        elif kind.name.startswith(_SPANS):
            frame.isetitem(position, frame.iloc[:, position].astype("string"))
        elif kind.name.startswith("Sparse"):
            frame.isetitem(position, frame.iloc[:, position].sparse.to_dense())
        elif kind.name == "object" and _holds_tensors(cells := frame.iloc[:, position]):
            frame.isetitem(position, cells.map(plain))
    return frame


def _holds_tensors(cells: Any) -> bool:
    """Say whether cells are tensors. DuckDB would take what those print, which has four digits."""
    return any(hasattr(cell, "detach") for cell in cells.dropna().head(1))


def load_parquet(table: Table, parts: Sequence[Part]) -> None:
    """Fill a table from Parquet files, and pick up the note that an export leaves in them."""
    names = [glob.escape(str(part.path.absolute())) for part in parts]
    # DuckDB would take each folder above a file for a partition, and overwrite the file's column.
    relation = table.db.read_parquet(names, hive_partitioning=False, union_by_name=True)
    keys = {
        name
        for part in parts
        for name in part.partition
        if key(name) not in map(key, relation.columns)
    }
    if keys:
        relation = _with_partitions(table, parts, names, sorted(keys))
    query = "SELECT key, value FROM parquet_kv_metadata(?)"
    notes = dict(table.db.execute(query, [names[0]]).fetchall())
    if note := notes.get(EXPORT_KEY.encode()):
        exported = Exported.model_validate_json(note)
        check_format(exported.format, EXPORT_FORMAT, table.name)
        # DuckDB renames columns that differ only in case. Any other difference is a later edit.
        if len(exported.names) == len(relation.columns) and all(
            map(str.startswith, relation.columns, exported.names)
        ):
            table.exported = exported
    _load(table, _with_index(relation, notes.get(b"pandas")) if len(names) == 1 else relation)


def _with_partitions(
    table: Table, parts: Sequence[Part], names: list[str], keys: list[str]
) -> duckdb.DuckDBPyRelation:
    files = _literals(str(part.path.absolute()) for part in parts)
    place = f"enum_code({table.sql}::ENUM({files})) + 1"
    columns = (
        f"[{_literals(part.partition.get(name, '') for part in parts)}][{place}] "
        f"AS {identifier(name)}"
        for name in keys
    )
    return table.db.sql(
        f"SELECT * EXCLUDE {table.sql}, {', '.join(columns)} FROM read_parquet("
        f"[{_literals(names)}], hive_partitioning = false, union_by_name = true, "
        f"filename = '{table.sql}')"
    )


def _literals(texts: Iterable[str]) -> str:
    return ", ".join("'" + text.replace("'", "''").replace("\0", " ") + "'" for text in texts)


def _with_index(relation: duckdb.DuckDBPyRelation, note: bytes | None) -> duckdb.DuckDBPyRelation:
    """Restore a pandas index that counts in even steps, which Parquet has only as a note."""
    for index in orjson.loads(note or b"{}").get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in relation.columns:
            name = identifier(str(index["name"] or "Unnamed: 0"))
            count = f"{index['start']:d} + {index['step']:d} * (row_number() OVER () - 1)"
            return relation.project(f"{count} AS {name}, *")
    return relation


def identifier(name: str) -> str:
    """Quote a column's name for SQL."""
    return '"' + name.replace('"', '""').replace("\0", " ") + '"'


def _load(table: Table, relation: duckdb.DuckDBPyRelation) -> None:
    columns = enumerate(zip(relation.columns, relation.types, strict=True))
    names, cells = _with_sparse_vectors(
        [
            each
            for position, (name, kind) in columns
            for each in _as_text(name, f"#{position + 1}", kind)
        ]
    )
    if table.exported:
        table.headings = [Heading(name, name) for name in table.exported.names]
    else:
        table.headings = [Heading.of(name, position) for position, name in enumerate(names)]
    relation.create_view("typed")
    table.fill(cells, "typed")


def _with_sparse_vectors(columns: list[tuple[str, str]]) -> tuple[list[str], list[str]]:
    """Return the names and the SQL of `columns`, with the fields of a Spark vector as one cell."""
    cells, joined, used = dict(columns), {}, set()
    for name in (name.removesuffix(".indices") for name in cells if name.endswith(".indices")):
        fields = [f"{name}.{field}" for field in ("size", "indices", "values", "type")]
        if fields[2] in cells:
            size, indices, values = (cells.get(field, "NULL") for field in fields[:3])
            sparse = f"concat('(', {size}, ',', {indices}, ',', {values}, ')')"
            joined[fields[2]] = name, f"if({indices} IS NULL, {values}, {sparse})"
            used.update(fields)
    kept = [joined.get(c[0], c) for c in columns if c[0] in joined or c[0] not in used]
    return [name for name, _ in kept], [cell for _, cell in kept]


def _as_text(name: str, cell: str, kind: Any) -> Iterator[tuple[str, str]]:
    """Yield the name and the SQL of a column as text, or of each field of a record."""
    if kind.id == "struct":
        for field, inner in kind.children:
            yield from _as_text(f"{name}.{field}", f"({cell}).{identifier(field)}", inner)
    elif kind.id in ("list", "array"):
        yield name, f"to_json({cell})::VARCHAR"
    elif kind.id == "interval":
        yield name, f"epoch({cell})::VARCHAR"
    elif limit := _WHOLE_FLOATS.get(kind.id):
        # pandas makes floats of whole numbers, ids among them, in a column that has a gap.
        whole = f"abs({cell}) < {limit} AND {cell} = trunc({cell}) THEN {cell}::BIGINT::VARCHAR"
        yield name, f"CASE WHEN isnan({cell}) THEN NULL WHEN {whole} ELSE {cell}::VARCHAR END"
    else:
        yield name, f"{cell}::VARCHAR"


def load_json(table: Table, copy: Path) -> None:
    """Fill a table from JSON Lines or an array of objects. No number passes through a float."""
    source, parameters = "read_json_objects(?, format = 'auto')", [str(copy)]
    query = f"SELECT json_structure(json), count(*), min(json::VARCHAR) FROM {source} GROUP BY 1"
    shapes = table.db.execute(query, parameters).fetchall()
    places: dict[tuple[str, ...], int] = {}
    valued = set()
    for text, count, example in shapes:
        if not isinstance(shape := orjson.loads(text), dict):
            raise FewhopError(
                f"{table.name}: each row must be a JSON object, not {quoted(example)}."
            )
        if count == len(shapes) == 1 and all(isinstance(v, dict | list) for v in shape.values()):
            raise FewhopError(
                f'{table.name} is one object. Save one for each row, as orient="records" does.'
            )
        for place, (path, kind) in enumerate(_fields(shape)):
            places[path] = min(place, places.get(path, place))
            if kind != "NULL":
                valued.add(path)
    records = {path[:end] for path in places for end in range(1, len(path))}
    paths = sorted(places.keys() - (records - valued), key=lambda path: (places[path], path))
    if not 0 < len(paths) <= _MAX_KEYS:
        raise FewhopError(f"{table.name} has {len(paths):,} keys, and so is no table of rows.")
    names, cells = _with_sparse_vectors(
        [(".".join(path), f"cells[{position + 1}]") for position, path in enumerate(paths)]
    )
    table.headings = [Heading.of(name, position) for position, name in enumerate(names)]
    pointers = ["".join("/" + k.replace("~", "~0").replace("/", "~1") for k in p) for p in paths]
    table.fill(
        cells,
        f"(SELECT json_extract_string(json, ?) AS cells FROM {source})",
        [pointers, *parameters],
    )


def _fields(shape: dict[str, Any], *above: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, kind in shape.items():
        if isinstance(kind, dict):
            yield from _fields(kind, *above, name)
        else:
            yield (*above, name), kind
