"""A change as users write it: one atomic batch of writes to nodes and edges, or to rows.

Only its shape is checked here. Its cells are read against the graph's schema, in `schema.parsing`.
"""

from collections.abc import Mapping, Sized
from datetime import date, timedelta
from decimal import Decimal
from itertools import chain, islice
from operator import is_
from typing import Annotated, Any, TypeVar
from uuid import UUID

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    FailFast,
    Field,
    PlainSerializer,
    StrictBool,
    model_validator,
)

from fewhop.core.errors import quoted
from fewhop.core.schema.columns import Features, as_text
from fewhop.core.schema.feeds import Progress
from fewhop.core.schema.times import format_time, parse_time

_JSON_SCALARS = {float, int, str, bool, type(None)}
FIELDS_SEEN = 64
MAX_LABEL_CLASSES = 10_000
MAX_CELL_DEPTH = 32
"""This is far below what JSON parsers take, so that a row can always be read back."""
SINCE_CELL, UNTIL_CELL, ARRIVED_CELL = "fewhop:since", "fewhop:until", "fewhop:arrived"
"""With these cells, an import passes on what its files say of a row: from when its values hold,
when it was removed, and when it arrived. A null stands for always, or for in time."""
FILL_CELL = "fewhop:fill"
"""An import's row that has this cell is no new row or version. It only gives a stored row the cells
that this lacks, as in a column that was just added. The cell holds that row's key."""
AT_CELL = "fewhop:at"
"""A follower's change holds many transactions. This cell gives a row or a removal the time of its
own, in microseconds, and stands for the change's `at`."""
OWN_CELLS = SINCE_CELL, UNTIL_CELL, ARRIVED_CELL, FILL_CELL, AT_CELL


def _as_features(value: Any) -> Features:
    if not isinstance(value := plain_features(value), list | dict):
        raise ValueError(f"must be a list or an object by column name, not {quoted(value)}")
    return value


def plain_features(value: Any) -> Any:
    """Return a node's or an edge's values as JSON would bring them, by name if they have names."""
    if type(value) not in (list, dict):
        named = _named(value)
        value = plain(value) if named is None else named
    if isinstance(value, list):
        return value if _JSON_SCALARS.issuperset(map(type, value)) else list(map(plain, value))
    if isinstance(value, dict):
        has_text_names = {str}.issuperset(map(type, value))
        if has_text_names and _JSON_SCALARS.issuperset(map(type, value.values())):
            return value
        return {
            name if type(name) is str else as_text(name): _plain_feature(each)
            for name, each in value.items()
        }
    return value


def _plain_feature(cell: Any) -> Any:
    return _plain_cell(cell, depth=0) if isinstance(cell, Mapping) else plain(cell)


def _named(row: Any) -> dict[Any, Any] | None:
    """Make a dict of a mapping, a Series, a named tuple or a record, if its names tell anything."""
    if hasattr(type(row), "columns"):
        raise ValueError("must be one row, not a table. Pass the row as a dict")
    if isinstance(row, set | frozenset):
        raise ValueError("must be a list or an object by column name, not a set")
    if isinstance(row, Mapping):
        return dict(row)
    if names := getattr(getattr(row, "dtype", None), "names", None):
        return dict(zip(names, row.item(), strict=True))
    if hasattr(row, "_fields"):  # pandas puts _1 for a name that is no identifier
        lost = any(name.startswith("_") for name in row._fields)
        return None if lost else dict(zip(row._fields, row, strict=True))
    if not hasattr(row, "keys"):
        return None
    names = list(row.keys())
    if all(type(name) is int for name in names) and names == sorted(names):  # they only count
        return None
    if len(set(names)) < len(names):
        raise ValueError("has two values of one name. Keep one")
    return dict(zip(names, row, strict=True))


def plain(value: Any) -> Any:
    """Return what a Python caller may pass for one value, as JSON would bring it."""
    if type(value) in _JSON_SCALARS:
        return value
    if type(value).__name__ in ("NAType", "NaTType"):  # of pandas, which a server lacks
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        if isinstance(value, np.datetime64) and not _has_usual_year(value):
            return None if np.isnat(value) else str(value)  # NumPy would give a bare count
        value = value.astype(f"{value.dtype.char}8[us]")
    for method in ("to_dense", "toarray", "tolist", "to_list"):
        if hasattr(value, method):
            value = getattr(value, method)()
    if isinstance(value, list | tuple | set | frozenset):
        return list(value) if set(map(type, value)) <= _JSON_SCALARS else list(map(_item, value))
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral() and value.is_finite() else float(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, UUID):
        return str(value)
    return value.isoformat() if isinstance(value, date) else value


def _has_usual_year(time: np.datetime64) -> bool:
    return bool(np.datetime64("0001") <= time.astype("M8[Y]") <= np.datetime64("9999"))


def _item(value: Any) -> Any:
    """No column holds lists in a list, so those stay as they are, however deep."""
    return value if isinstance(value, list) else plain(value)


def _as_label(value: object) -> str | tuple[str, ...] | float | bool | None:
    """An integer becomes text, and the graph decides whether that is a class or a number."""
    value = plain(value)
    if value is None or isinstance(value, float | bool):
        return value
    if isinstance(value, list):
        if len(value) > MAX_LABEL_CLASSES:
            raise ValueError(f"has {len(value):,} classes, and the limit is {MAX_LABEL_CLASSES:,}")
        classes = [each for each in value if each not in (None, "") and each == each]
        return tuple(sorted(set(map(_as_id, classes))))
    return "" if value == "" else as_text(value)


def rows_of(rows: Any) -> Any:
    """Return a pandas, Polars or Arrow table as a list of its rows."""
    for method in ("to_dicts", "to_pylist"):
        if hasattr(rows, method):
            return getattr(rows, method)()
    if isinstance(rows, Mapping | str):
        raise ValueError("must be a list of rows, even of one")
    if not hasattr(rows, "to_records"):
        return rows
    if not rows.columns.is_unique:
        raise ValueError("has two columns of one name. Keep one")
    named = [name for name in rows.index.names if name is not None and name not in rows.columns]
    return (rows.reset_index(named) if named else rows).to_dict("records")


def _removed_rows_of(rows: Any) -> Any:
    """Take a table for its rows, and leave a list or a column of ids as it is."""
    return rows_of(rows) if hasattr(rows, "columns") else rows


def plain_row(row: Any) -> dict[str, Any]:
    """Return a row as JSON would bring it. NaN is how a data frame spells a missing cell."""
    if type(row) is not dict and not isinstance(row := plain_features(row), dict):
        raise ValueError(f"must be an object by column name, not {quoted(row)}")
    if not _JSON_SCALARS.issuperset(map(type, row.values())):
        return {str(name): _plain_cell(cell, 0) for name, cell in row.items()}
    return {str(name): None if cell != cell else cell for name, cell in row.items()}


def _plain_cell(cell: Any, depth: int) -> Any:
    """What is plain already is kept, since a copy would double the memory that a request takes."""
    if depth > MAX_CELL_DEPTH:
        raise ValueError(f"has a value that is nested more than {MAX_CELL_DEPTH} levels deep")
    if isinstance(cell, Mapping):
        record = {str(name): _plain_cell(each, depth + 1) for name, each in cell.items()}
        same = map(is_, chain(record, record.values()), chain(cell, cell.values()))
        return cell if type(cell) is dict and all(same) else record
    if type(cell) is list or isinstance(cell := plain(cell), list):
        items = [_plain_cell(each, depth + 1) for each in cell]
        return cell if all(map(is_, items, cell)) else items
    return None if cell != cell else cell


def _as_id(value: object) -> str:
    """pandas makes floats of whole numbers in a column that has a gap."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return as_text(value)


def _as_removed(value: object) -> str | dict[str, Any]:
    return plain_row(value) if isinstance(value, Mapping) else _as_id(value)


def _as_edge(value: object) -> tuple[str, str]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("an edge must be a list of two node ids")
    return _as_id(value[0]), _as_id(value[1])


def _as_added_edge(value: object) -> tuple[Any, ...]:
    if not isinstance(value, list | tuple) or len(value) not in (2, 3):
        raise ValueError("an edge must be a list of two node ids, and then its features if any")
    pair = _as_id(value[0]), _as_id(value[1])
    if len(value) == 2 or value[2] is None:
        return pair
    try:
        return *pair, _as_features(value[2])
    except ValueError as error:
        raise ValueError(f"its features {error}") from error


_Id = str | int
_Numbers = list[float | str | None] | dict[str, float | str | None]
_Value = float | bool | str | list[float | str | None] | None
Text = Annotated[str, BeforeValidator(as_text, json_schema_input_type=str | int)]
Id = Annotated[str, BeforeValidator(_as_id, json_schema_input_type=_Id)]
Labels = Annotated[
    str | tuple[str, ...] | float | bool | None,
    BeforeValidator(_as_label, json_schema_input_type=str | float | bool | list[str | int]),
]
Edge = Annotated[tuple[str, str], BeforeValidator(_as_edge, json_schema_input_type=tuple[_Id, _Id])]
AddedEdge = Annotated[
    tuple[Any, ...],
    BeforeValidator(
        _as_added_edge, json_schema_input_type=tuple[_Id, _Id] | tuple[_Id, _Id, _Numbers | None]
    ),
]
EdgeValues = Annotated[Any, BeforeValidator(_as_features, json_schema_input_type=_Numbers)]
FeatureValues = Annotated[
    Any, BeforeValidator(_as_features, json_schema_input_type=list[_Value] | dict[str, _Value])
]
Row = Annotated[Any, BeforeValidator(plain_row, json_schema_input_type=dict[str, _Value])]
RemovedRow = Annotated[
    Any, BeforeValidator(_as_removed, json_schema_input_type=_Id | dict[str, _Value])
]
Time = Annotated[
    int,
    BeforeValidator(lambda at: parse_time(plain(at)), json_schema_input_type=str | float),
    PlainSerializer(format_time, when_used="json"),
]


class Message(BaseModel):
    """What a user sends. An unknown field is refused, since it is most likely a misspelt one."""

    # An error may reach a log, and a request may hold what must not.
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @classmethod
    def with_few_unknown(cls, given: Any) -> Any:
        """Drop all but a few unknown fields, since pydantic spends a kilobyte on each complaint."""
        if type(given) is not dict or len(given) <= FIELDS_SEEN:
            return given
        names = *islice(given, FIELDS_SEEN), *cls.model_fields
        return {name: given[name] for name in names if name in given}


class Part(Message):
    """A message that can lie within another, and so applies `with_few_unknown` by itself.

    For the outermost one its parser does that, which is quicker than a call from pydantic.
    """

    @model_validator(mode="before")
    @classmethod
    def _few_unknown(cls, given: Any) -> Any:
        return cls.with_few_unknown(given)


Parsed = TypeVar("Parsed", bound=Message)


def with_fields(message: Parsed, **fields: Any) -> Parsed:
    """Return `message` with these values. It is the same object if it has them all already."""
    present = vars(message)
    changed = {name: value for name, value in fields.items() if value != present[name]}
    return message.model_copy(update=changed) if changed else message


class Upsert(Part):
    """Adds a node, or updates the fields that it names. A null clears a field."""

    id: Id
    features: FeatureValues | None = None
    label: Labels | None = None


class Change(Part):
    """Its parts apply in the order below, all or none."""

    upsert_nodes: Annotated[list[Upsert], FailFast()] = Field(default_factory=list)
    add_edges: Annotated[list[AddedEdge], FailFast()] = Field(default_factory=list)
    remove_edges: Annotated[list[Edge], FailFast()] = Field(default_factory=list)
    remove_nodes: Annotated[list[Id], FailFast()] = Field(default_factory=list)
    upsert_rows: dict[str, Annotated[list[Row], FailFast(), BeforeValidator(rows_of)]] = Field(
        default_factory=dict
    )
    """Linked tables take rows in place of the parts above, by table, and labels by their task."""
    remove_rows: dict[
        str, Annotated[list[RemovedRow], FailFast(), BeforeValidator(_removed_rows_of)]
    ] = Field(default_factory=dict)
    """A row is given by its id, and that of a log by its cells."""
    at: Annotated[
        Time | None,
        Field(description="For linked tables: when it happened. By default, when it is stored."),
    ] = None
    correct: Annotated[
        StrictBool, Field(description="For linked tables: rewrite the past, to mend a mistake.")
    ] = False
    extend: Annotated[
        StrictBool, Field(description="Add the columns and classes that the graph lacks.")
    ] = False

    @property
    def size(self) -> int:
        """How many nodes, edges and rows it names."""
        parts: list[Sized] = [self.upsert_nodes, self.add_edges, self.remove_edges]
        parts += self.remove_nodes, *self.upsert_rows.values(), *self.remove_rows.values()
        return sum(map(len, parts))


class ParsedChange(Change):
    """A change whose cells are taken as they stand: exact names, and values that are no guess.

    A store keeps changes in this form, and an import makes them of files that it has read.
    """

    received: Time | None = None
    """The clock of the server that stored it. It stands for `at` where that was not given."""
    progress: Progress | None = None
    """A follower's change has this. Its source says itself what else goes with a removed row."""

    @classmethod
    def received_at(cls, change: Change, clock: int) -> "ParsedChange":
        """Return a change that has been cleaned, with the time at which it is being stored."""
        fields = vars(change) | {"received": clock}
        return cls.model_construct(change.model_fields_set | {"received"}, **fields)
