"""Finds the columns of the edge table that are features, and reads them as numbers."""

from collections.abc import Mapping

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.jit import Array
from fewhop.core.schema.columns import MAX_TEXT_LENGTH
from fewhop.training.data.tables.columns import ColumnReader
from fewhop.training.data.tables.reading import Reading, Role
from fewhop.training.data.tables.table import Table, listed_names, no_column


class _NumberReader(ColumnReader):
    def _unlike(self, fitting: Array, what: str) -> str:
        return f"but an edge feature must be a number.\n{self._remedy}"


def asked_for(table: Table, reading: Reading) -> dict[int, str]:
    """The name of each column that --edge-features names, by position."""
    found = {}
    for name in listed_names(reading.options.edge_features, [table]):
        if (at := table.find(name)) is None:
            raise no_column(name, "--edge-features", [table])
        found[at] = table.headings[at].name
        if len(found[at]) > MAX_TEXT_LENGTH:
            raise FewhopError(f"{table.name}: the name {quoted(found[at])} is too long.")
    return found


def settled(table: Table, reading: Reading) -> dict[int, str]:
    """The same for those that an export or the live graph has, as the graph spells them."""
    exported = table.exported.feature_schema.edge_columns if table.exported else ()
    found = dict(enumerate(exported, start=2))
    names = reading.live.feature_schema.edge_columns if reading.live else ()
    for name in names:
        if (at := table.find(name)) is not None:
            written = table.headings[at].name
            found[at] = written if written in names else name
    return found


def read_edge_features(table: Table, names: Mapping[int, str], reading: Reading) -> Array:
    """[rows, columns], in the table's order."""
    values = np.empty((table.rows("count(*)")[0][0], len(names)), np.float32)
    for column, at in enumerate(names):
        values[:, column] = _NumberReader(table, at, reading, None).as_number().values[:, 0]
        missing = np.count_nonzero(np.isnan(values[:, column]))
        detail = "an edge feature" + f", {missing:,} missing" * bool(missing)
        reading.roles.append(Role(table.name, table.headings[at].name, "number", detail))
    return values
