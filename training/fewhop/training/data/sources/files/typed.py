"""Reads the formats that have types of their own: Parquet, JSON and whatever DuckDB can scan."""

import glob
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import orjson

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.formats import check_format
from fewhop.training.data.sources.column_types import TEXT, UNTYPED, ColumnType
from fewhop.training.data.sources.files.folders import Part
from fewhop.training.data.sources.table import SPACES, Exported, Heading, Table, key

EXPORT_FORMAT, EXPORT_KEY = 2, "fewhop"
_MAX_KEYS = 100_000


class _Selected(NamedTuple):
    """A column to load: its name, the SQL that reads it from its source, and its type."""

    name: str
    cell: str
    type: ColumnType = UNTYPED


def would_round(db: duckdb.DuckDBPyConnection, parts: Sequence[Part]) -> bool:
    """Say whether Parquet files disagree on the type of a column of decimals or 32-bit floats.

    Read at once, DECIMAL(38, 0) beside DECIMAL(38, 10) would make 0 of 0.49.
    """
    query = """
        WITH columns AS (
            SELECT name, list(concat(type, scale) ORDER BY type, scale) AS types,
                bool_or(type = 'FLOAT' OR "precision" > 0) AS is_narrow
            FROM parquet_schema(?) GROUP BY file_name, name
        )
        SELECT 1 FROM columns GROUP BY name HAVING count(DISTINCT types) > 1 AND bool_or(is_narrow)
    """
    return len(parts) > 1 and bool(db.execute(query, [_patterns(parts)]).fetchall())


def _patterns(parts: Sequence[Part]) -> list[str]:
    return [glob.escape(str(part.path.absolute())) for part in parts]


def load_parquet(table: Table, parts: Sequence[Part]) -> None:
    """Fill a table from Parquet files, and pick up the note that an export leaves in them."""
    names = _patterns(parts)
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
    if len(names) == 1:
        relation = _with_index(relation, notes.get(b"pandas"))
    load_relation(table, relation, untyped=keys)


def _with_partitions(
    table: Table, parts: Sequence[Part], names: list[str], keys: list[str]
) -> duckdb.DuckDBPyRelation:
    files = literals(str(part.path.absolute()) for part in parts)
    place = f"enum_code({table.sql}::ENUM({files})) + 1"
    columns = (
        f"[{literals(part.partition.get(name, '') for part in parts)}][{place}] "
        f"AS {identifier(name)}"
        for name in keys
    )
    return table.db.sql(
        f"SELECT * EXCLUDE {table.sql}, {', '.join(columns)} FROM read_parquet("
        f"[{literals(names)}], hive_partitioning = false, union_by_name = true, "
        f"filename = '{table.sql}')"
    )


def literals(texts: Iterable[str]) -> str:
    """Quote texts for SQL, with commas between them."""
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


def load_relation(
    table: Table, relation: duckdb.DuckDBPyRelation, untyped: Collection[str] = ()
) -> None:
    """Fill a table from a relation. Those columns of text that are `untyped` may hold anything."""
    columns: list[_Selected] = []
    for position, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True)):
        if name in untyped and kind.id == "varchar":
            columns.append(_Selected(name, f"#{position + 1}"))
        else:
            columns += _flattened(name, f"#{position + 1}", kind)
    columns = _with_sparse_vectors(columns)
    if table.exported:
        headings = [Heading(name, name) for name in table.exported.names]
    else:
        headings = [Heading.of(each.name, position) for position, each in enumerate(columns)]
    types = [each.type for each in columns]
    table.headings = [replace(each, type=kind) for each, kind in zip(headings, types, strict=True)]
    relation.create_view("typed")
    table.fill([each.cell for each in columns], "typed", types=types)
    table.db.execute("DROP VIEW typed")
    for position, own in enumerate(types):
        if own.sql == "BLOB":
            _spell_bytes(table, position)


def _flattened(name: str, cell: str, kind: Any) -> Iterator[_Selected]:
    """Yield a column whose DuckDB type is `kind`, or each field of it if it is a record."""
    if kind.id == "struct":
        for field, inner in kind.children:
            yield from _flattened(f"{name}.{field}", f"({cell}).{identifier(field)}", inner)
        return
    own = ColumnType.of(kind)
    if kind.id == "interval":
        cell = f"epoch({cell})"
    elif own.family in ("float", "double"):
        cell = f"if(isnan({cell}), NULL, {cell})"
    elif own.is_text:
        cell = f"{cell}::VARCHAR"
    yield _Selected(name, cell, own)


def _with_sparse_vectors(columns: list[_Selected]) -> list[_Selected]:
    """Return `columns` with the fields of each Spark vector as one cell of text."""
    cells = {each.name: each.type.as_text(each.cell) for each in columns}
    joined, used = {}, set()
    for name in (name.removesuffix(".indices") for name in cells if name.endswith(".indices")):
        fields = [f"{name}.{field}" for field in ("size", "indices", "values", "type")]
        if fields[2] in cells:
            size, indices, values = (cells.get(field, "NULL") for field in fields[:3])
            sparse = f"concat('(', {size}, ',', {indices}, ',', {values}, ')')"
            joined[fields[2]] = _Selected(name, f"if({indices} IS NULL, {values}, {sparse})")
            used.update(fields)
    kept = (each for each in columns if each.name in joined or each.name not in used)
    return [joined.get(each.name, each) for each in kept]


def _spell_bytes(table: Table, position: int) -> None:
    """Make a column of bytes one of text: of UUIDs if each has 16, and otherwise hexadecimal.

    Hive and Impala write text as plain bytes, so a column that is all text is taken as that.
    MySQL writes a BIT(1) as the byte 0 or 1, which becomes false or true.
    """
    cell = f"c{position}"
    is_text = (
        f"coalesce(NOT regexp_matches(try(decode({cell})), '[\\x00-\\x08\\x0e-\\x1f]'), false)"
    )
    ((are_texts, are_uuids, are_bits),) = table.rows(
        f"bool_and({is_text}), bool_and(octet_length({cell}) = 16), "
        f"bool_and(hex({cell}) IN ('00', '01'))",
        f"WHERE octet_length({cell}) > 0",
    )
    if are_texts:
        spelt = f"trim(decode({cell}), '{SPACES}')"
    elif are_uuids:
        spelt = f"nullif(hex({cell}), '')::UUID::VARCHAR"
    elif are_bits:
        spelt = f"(nullif(hex({cell}), '') = '01')::VARCHAR"
    else:
        spelt = f"lower(hex({cell}))"
    table.db.execute(f"ALTER TABLE {table.sql} ALTER {cell} TYPE VARCHAR USING {spelt}")
    table.headings[position] = replace(table.headings[position], type=TEXT)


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
    columns = _with_sparse_vectors(
        [_Selected(".".join(path), f"cells[{index + 1}]") for index, path in enumerate(paths)]
    )
    table.headings = [Heading.of(each.name, position) for position, each in enumerate(columns)]
    pointers = ["".join("/" + k.replace("~", "~0").replace("/", "~1") for k in p) for p in paths]
    table.fill(
        [each.cell for each in columns],
        f"(SELECT json_extract_string(json, ?) AS cells FROM {source})",
        [pointers, *parameters],
    )


def _fields(shape: dict[str, Any], *above: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, kind in shape.items():
        if isinstance(kind, dict):
            yield from _fields(kind, *above, name)
        else:
            yield (*above, name), kind
