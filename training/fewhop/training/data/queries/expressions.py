"""Parses and runs the SQL expressions of a task.

They may come from a stored graph, so nothing here trusts them. Only the parsed tree of a single
expression is run, never its text, and the DuckDB that runs it can reach no file and no network.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import duckdb
import numpy as np
import pandas as pd

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.jit import Array
from fewhop.training.data.sources.files.typed import identifier

ColumnName: TypeAlias = tuple[str, ...]
"""A column as an expression names it: alone, or after a table or a link."""
_Node: TypeAlias = dict[str, Any]

_MAX_LENGTH = 10_000
_SETTINGS: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "memory_limit": "2GiB",
    "threads": 1,  # With more, a sum's last digits would depend on which thread came first.
}
_SESSION = (
    "SET TimeZone = 'UTC'",
    "SET enable_progress_bar = false",
    "SET python_enable_replacements = false",
    "SET pandas_analyze_sample = 0",
    "SET lock_configuration = true",
)
_REFUSED_NODES = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window function",
    "STAR": "* or COLUMNS",
    "PARAMETER": "a parameter",
    "POSITIONAL_REFERENCE": "a column's position",
}
_READS_CLOCK_OR_SETTINGS = re.compile(
    r"now|today|ago|transaction_timestamp|getvariable|(current|get_current|pg)_.*"
)
_SUMS = {"sum", "fsum", "sumkahan", "kahan_sum", "count_if", "countif"}
_GROUP = "#group"


@dataclass(frozen=True)
class Expression:
    """The value of the key `where` or `target`, checked and ready to run."""

    key: str
    sql: str
    """Each column is one identifier here, which is the parts of its name joined by dots."""
    columns: tuple[ColumnName, ...]


class SqlColumn(NamedTuple):
    """Cells, in which NaN, NaT and None are null, and the DuckDB type that they are cast to."""

    cells: Array
    sql_type: str


class Rows(NamedTuple):
    """Some events, each with the number of its group and the columns that an expression names."""

    groups: Array
    columns: Mapping[ColumnName, SqlColumn]


class Sandbox:
    """A DuckDB in memory that sees only the rows that it is handed."""

    def __init__(self) -> None:
        self._db = duckdb.connect(config=_SETTINGS)
        for statement in _SESSION:
            self._db.execute(statement)

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def parse(self, key: str, text: str) -> Expression:
        """Check the text of a key, and make each of its sums 0 where SQL's would be null."""
        if len(text) > _MAX_LENGTH:
            raise FewhopError(f"{key}: it has over {_MAX_LENGTH:,} characters. Shorten it.")
        try:
            statement = self._statement(key, text)
            columns: dict[ColumnName, None] = {}
            root = self._rewritten(key, _selected(statement)[0], columns, frozenset())
        except RecursionError:
            raise FewhopError(f"{key}: it is nested too deeply. Simplify it.") from None
        _selected(statement)[0] = root | {"alias": ""}
        with _naming(key):
            sql = self._value("json_deserialize_sql(?::JSON)", json.dumps(statement))
        return Expression(key, sql.removeprefix("SELECT "), tuple(columns))

    def matching(self, condition: Expression, rows: Rows) -> Array:
        """Return the `groups` of the rows for which the condition is true."""
        with self._reading(condition, [rows]) as source:
            found = self._db.execute(f'SELECT "{_GROUP}" FROM {source} WHERE {condition.sql}')
            return np.asarray(found.fetchnumpy()[_GROUP])

    def type_of(self, target: Expression, no_rows: Sequence[Rows]) -> str:
        """Return the DuckDB type of an aggregate, or raise if the expression is no aggregate."""
        with self._reading(target, no_rows) as source:
            found = self._db.execute(f"SELECT typeof({target.sql}) FROM {source}").fetchall()
        if len(found) != 1:
            raise _no_aggregate(target.key)
        return str(found[0][0])

    def aggregated(
        self, target: Expression, parts: Sequence[Rows], num_groups: int, *, as_text: bool
    ) -> Array:
        """Return the aggregate of each group's rows, as float64 and NaN or as text and None."""
        value = f"({target.sql})::{'VARCHAR' if as_text else 'DOUBLE'}"
        with self._reading(target, parts) as source:
            ((of_none,),) = self._db.execute(f"SELECT {value} FROM {source} WHERE false").fetchall()
            query = f'SELECT "{_GROUP}", {value} AS "#value" FROM {source} GROUP BY "{_GROUP}"'
            found = self._db.execute(query).fetchnumpy()
        values = np.full(num_groups, of_none, object if as_text else np.float64)
        cells = found["#value"]
        values[found[_GROUP]] = cells
        values[found[_GROUP][np.ma.getmaskarray(cells)]] = None  # Among floats, this is NaN.
        return values

    def _value(self, call: str, argument: str) -> str:
        return str(self._db.execute(f"SELECT {call}", [argument]).fetchall()[0][0])

    def _tree(self, text: str) -> _Node:
        tree: _Node = json.loads(self._value("json_serialize_sql(?::VARCHAR)", f"SELECT {text}"))
        return tree

    def _statement(self, key: str, text: str) -> _Node:
        """Return the tree of a SELECT that has the expression and nothing else."""
        with _naming(key):
            tree, bare = self._tree(text), self._tree("NULL")
        if tree["error"]:
            problem = tree["error_message"].splitlines()[0].rstrip(". ")
            raise FewhopError(f"{key}: it is no SQL expression: {problem}.")
        node = tree["statements"][0]["node"]
        if len(tree["statements"]) == 1 and len(node.get("select_list", ())) == 1:
            _selected(bare)[:] = node["select_list"]
            if node == bare["statements"][0]["node"]:
                return bare
        raise FewhopError(f"{key}: it must be one expression, with no FROM and no other clause.")

    def _rewritten(
        self, key: str, node: Any, columns: dict[ColumnName, None], parameters: frozenset[str]
    ) -> Any:
        """Check a part of a tree, and add the columns that it names to `columns`.

        `parameters` are those of the lambdas that it lies in.
        """
        if isinstance(node, list):
            return [self._rewritten(key, each, columns, parameters) for each in node]
        if not isinstance(node, dict):
            return node
        kind, function = node.get("class"), str(node.get("function_name", "")).lower()
        if kind in _REFUSED_NODES:
            raise FewhopError(
                f"{key}: it has {_REFUSED_NODES[kind]}, but may only read the columns of events."
            )
        if function in _volatile_functions() or _READS_CLOCK_OR_SETTINGS.fullmatch(function):
            raise FewhopError(
                f"{key}: {function}() does not follow from the events, so a label would change "
                "from run to run. Leave it out."
            )
        if function in ("unnest", "unlist"):
            raise FewhopError(f"{key}: {function}() makes rows. Use a list function in its place.")
        if kind == "COLUMN_REF":
            name = tuple(node["column_names"])
            if name[0].lower() in parameters:
                return node
            name = next((each for each in columns if _folded(each) == _folded(name)), name)
            columns[name] = None
            return node | {"column_names": [".".join(name)]}
        if kind == "LAMBDA":
            own: dict[ColumnName, None] = {}
            self._rewritten(key, node["lhs"], own, frozenset())
            parameters |= set(map(_folded, own))
        node = {
            field: self._rewritten(key, each, columns, parameters) for field, each in node.items()
        }
        if function in _SUMS:
            (or_zero,) = _selected(self._tree("coalesce(NULL, 0)"))
            or_zero["children"][0] = node
            return or_zero
        return node

    @contextmanager
    def _reading(self, expression: Expression, parts: Sequence[Rows]) -> Iterator[str]:
        """Yield the SQL of a table that has the rows of all `parts`."""
        selects, types = [], {}
        for number, part in enumerate(parts):
            frame, cells = {"g": part.groups}, [f'g AS "{_GROUP}"']
            for position, name in enumerate(expression.columns):
                cell = "NULL"
                if column := part.columns.get(name):
                    frame[f"c{position}"] = pd.Series(column.cells, dtype=column.cells.dtype)
                    as_text = "::VARCHAR" if column.cells.dtype == object else ""
                    cell = f"c{position}{as_text}::{column.sql_type}"
                    types[".".join(name)] = column.sql_type.removeprefix("JSON::")
                cells.append(f"{cell} AS {identifier('.'.join(name))}")
            self._db.register(f"part{number}", pd.DataFrame(frame, copy=False))
            selects.append(f"SELECT {', '.join(cells)} FROM part{number}")
        with _naming(expression.key, types):
            yield f"({' UNION ALL '.join(selects)})"


@cache
def _volatile_functions() -> frozenset[str]:
    """Return the names of the functions that have side effects, or give chance results."""
    with duckdb.connect(config=_SETTINGS) as db:
        query = "SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'"
        return frozenset(name for (name,) in db.execute(query).fetchall())


def _selected(statement: _Node) -> list[_Node]:
    expressions: list[_Node] = statement["statements"][0]["node"]["select_list"]
    return expressions


def _folded(name: ColumnName) -> str:
    return ".".join(name).lower()


def _no_aggregate(key: str) -> FewhopError:
    return FewhopError(
        f"{key}: it must be an aggregate of the events, such as count(*) = 0 or sum(amount), with "
        "each column inside an aggregate."
    )


@contextmanager
def _naming(key: str, types: Mapping[str, str] | None = None) -> Iterator[None]:
    """Turn an error of DuckDB into one that names the key, and the type of each of its columns."""
    try:
        yield
    except duckdb.Error as error:
        if "GROUP BY clause" in str(error):
            raise _no_aggregate(key) from error
        first, *rest = str(error).splitlines()
        reason = re.sub(r"^[\w ]+ Error: ", "", first).rstrip(". !")
        hints = [line for line in rest if line.startswith("Did you mean")]
        if types:
            typed = (f"{quoted(name)} is {sql_type}" for name, sql_type in types.items())
            hints.append(f"Column {listed(typed)}.")
        raise FewhopError(" ".join([f"{key}: {reason}.", *hints])) from error
