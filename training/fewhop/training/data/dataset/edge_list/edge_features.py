"""Finds the columns of the edge table that are features, and reads them as numbers."""

from collections.abc import Mapping

import numpy as np

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.core.jit import Array
from fewhop.core.schema.columns import MAX_TEXT_LENGTH
from fewhop.core.schema.graph import EDGES
from fewhop.training.data.columns.reader import ColumnReader
from fewhop.training.data.sources.reading import Reading, Role
from fewhop.training.data.sources.table import Table, listed_names, no_column


class _NumberReader(ColumnReader):
    """A column of the edges, which cannot be read as categories instead."""

    def check_all(self, fitting: Array, what: str) -> None:
        if not fitting.all():
            raise self.refusal(
                self.cells.values[fitting.argmin()],
                "but an edge feature must be a number.\nCorrect the cell, name it with "
                f"{option('missing')}, or leave the column out with "
                f"{option('ignore', self.heading)}.",
            )


def asked_for(table: Table, reading: Reading) -> dict[int, str]:
    """Return the columns that the option `edge_features` names, by position."""
    found = {}
    for name in listed_names(reading.options.edge_features, [table]):
        if (position := table.find(name)) is None:
            raise no_column(name, option("edge_features"), [table])
        found[position] = table.headings[position].name
        if len(found[position]) > MAX_TEXT_LENGTH:
            raise FewhopError(f"{table.name}: the name {quoted(found[position])} is too long.")
    return found


def settled(table: Table, reading: Reading) -> dict[int, str]:
    """Return the edge columns of an export or the live graph, by position and as it spells them."""
    exported = table.exported.feature_schema.edge_columns if table.exported else ()
    found = dict(enumerate(exported, start=2))
    names = reading.live.schema.tables[EDGES].features.fields if reading.live else ()
    for name in names:
        if (position := table.find(name)) is not None:
            written = table.headings[position].name
            found[position] = written if written in names else name
    return found


def read_edge_features(table: Table, names: Mapping[int, str], reading: Reading) -> Array:
    """Return the values of the columns `names`, as [rows, columns] in the table's order."""
    values = np.empty((table.count(), len(names)), np.float32)
    for column, position in enumerate(names):
        values[:, column] = _NumberReader(table, position, reading, None).as_number().values[:, 0]
        missing = np.count_nonzero(np.isnan(values[:, column]))
        detail = f"an edge feature, {missing:,} missing" if missing else "an edge feature"
        reading.roles.append(Role(table.name, table.headings[position].name, "number", detail))
    return values
