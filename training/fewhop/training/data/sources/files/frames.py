"""Reads a data frame of pandas or Polars, or anything else that gives a stream of Arrow batches."""

from typing import Any

import numpy as np
from pandas.api.types import infer_dtype

from fewhop.core.errors import FewhopError
from fewhop.core.schema.change import plain
from fewhop.training.data.sources.files.typed import load_relation
from fewhop.training.data.sources.table import Table

_SPANS = "interval", "period"
_OF_ONE_TYPE = {
    *("string", "bytes", "boolean", "date", "time", "timedelta", "empty"),
    *("integer", "floating", "mixed-integer-float", "decimal"),
}
"""pandas says this of objects for which DuckDB finds a type that holds them all."""


def load_frame(table: Table, frame: Any) -> None:
    """Fill a table from a frame. A stream's attribute `untyped` names text that has no type."""
    if hasattr(frame, "to_frame") and len(frame.shape) == 1:  # a Series
        table.named = frame.name is not None  # or else it holds labels, as a list of two does
        frame = frame.to_frame()
    if hasattr(type(frame), "reset_index"):
        frame = _plain_pandas(frame)
        mixed = _settle_objects(frame)
        # By default, DuckDB chooses the type of objects from a thousand of them.
        table.db.execute(f"SET pandas_analyze_sample = {len(frame) + 1}")
        relation = table.db.from_df(frame)
        load_relation(table, relation, untyped={relation.columns[each] for each in mixed})
    elif hasattr(frame, "__arrow_c_stream__"):
        if type(frame).__module__.startswith("polars"):  # DuckDB cannot take a column of no type.
            frame = frame.cast({n: str for n, kind in frame.schema.items() if str(kind) == "Null"})
        relation = table.db.from_arrow(frame.__arrow_c_stream__())
        untyped = getattr(frame, "untyped", None)
        load_relation(table, relation, untyped if isinstance(untyped, frozenset) else ())
    else:
        raise FewhopError(
            f"{table.name} must be a path, a pandas, Polars or Arrow table, or a DuckDB relation."
        )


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
    return frame


def _settle_objects(frame: Any) -> list[int]:
    """Mend the columns of Python objects, in place, and return those that are not all `str`.

    A column that mixes types, such as numbers and "n/a", becomes text and is read as a CSV's is.
    """
    others = []
    for position in np.flatnonzero(frame.dtypes == "object").tolist():
        cells = frame.iloc[:, position]
        present = cells.notna()
        cells = cells.where(present, None)  # One Decimal("NaN") would make them all float32.
        found = infer_dtype(cells, skipna=True)
        if found not in _OF_ONE_TYPE:
            types = set(map(type, cells[present]))
            if any(hasattr(each, "detach") for each in types):  # A tensor prints four digits.
                cells = cells.map(plain)
            elif not any(issubclass(each, list | tuple | dict | np.ndarray) for each in types):
                cells = cells.map(str).astype(object).where(present, None)
        frame.isetitem(position, cells)
        if found != "string":
            others.append(position)
    return others
