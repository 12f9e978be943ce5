"""A table of nodes: which column holds the ids, and that it has one row for each."""

import re

import numpy as np

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.core.jit import Array
from fewhop.training.data.columns.source_table import SourceTable
from fewhop.training.data.dataset.edge_list.edges import Edges
from fewhop.training.data.sources.headers import ID_NAMES
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import Table, key, no_column

_CANDIDATES, _SAMPLE = 30, 2_000
_TOTAL = re.compile(r"(grand|sub)?totals?|sum|summe|gesamt(ergebnis)?")


class Nodes(SourceTable):
    """A table of nodes, whose column of ids is found and whose repeated rows are gone."""

    def __init__(self, table: Table, edges: Edges | None, reading: Reading, first: bool) -> None:
        """The option `id` has to name a column of the `first` such table, but of no other."""
        super().__init__(table, reading)
        position = id_column(table, edges, reading, first)
        self.id = table.text(position)
        """The SQL for the ids."""
        self.rows: Array = np.empty(0, np.int32)
        """The number of each row's node, once the tables are joined."""
        self.assign(position, "id")
        for (n,) in table.rows("n", f"WHERE coalesce({self.id}, '') = '' LIMIT 1"):
            raise FewhopError(f"{table.place(n)}: the row has no id. Add one, or remove the row.")
        self._drop_total(edges)

        ignored = {*table.declaring("index", "ignore"), *map(table.find, reading.options.ignore)}
        compared = [each for each in self.unread if each not in ignored]
        if self.drop_repeated_rows(self.id, compared):
            self.require_distinct(
                table.cells(position),
                "Keep one row for each node, with any several labels in one cell. If this is not "
                f"the column of ids, name that with {option('id')}.",
            )

    def listed_ids(self) -> list[str]:
        """Return the id of each row, as it is written."""
        return [node_id for (node_id,) in self.table.rows(self.id)]

    def _drop_total(self, edges: Edges | None) -> None:
        """Drop a spreadsheet's last row of totals, unless an edge or the graph has such a node."""
        table = self.table
        for n, name in table.rows(f"n, {self.id}", "ORDER BY n DESC LIMIT 1"):
            is_total = table.separator and _TOTAL.fullmatch(key(name))
            if is_total and not _known(table, [name], edges, self.reading):
                table.delete("n = ?", [n])
                self.reading.warn(f"{table.place(n)}: left out {quoted(name)} as a row of totals.")


def id_column(table: Table, edges: Edges | None, reading: Reading, first: bool) -> int:
    """Find the column of ids: by the options, by its name, or by the ids that are known."""
    if (name := reading.options.id) is not None:
        if (position := table.find(name)) is not None:
            return position
        if first:
            raise no_column(name, option("id"), [table])
    if table.exported or not table.named:
        return 0
    if declared := table.declaring("id"):
        return declared[0]
    keys = [key(heading.name) for heading in table.headings]
    named = [keys.index(name) for name in ID_NAMES if name in keys]
    if len(named) == 1:
        return named[0]

    candidates = named or _columns_with_no_role(table, reading)
    shares = {each: _share_known(table, each, edges, reading) for each in candidates}
    index = [each for each in table.declaring("index") if each in candidates]
    best = [each for each in candidates if shares[each] >= 0.9 * max(shares.values())]
    no_index = [each for each in best if each not in index]
    called = [each for each in no_index if keys[each].endswith(("id", "name"))]
    if not called and any(shares[each] for each in index):
        best = _against_index(table, index[0], best, edges)
    else:
        best = called or no_index or best
    best = [each for each in best if keys[each] != "sharedname"] or best  # Cytoscape's copy
    if not best or (len(best) > 1 and max(shares.values()) > 0):
        raise FewhopError(
            f"{table.columns()}. Name the one that holds the node ids with {option('id')}."
        )
    return best[0]


def _columns_with_no_role(table: Table, reading: Reading) -> list[int]:
    """Return the first columns that are neither labels nor features of the live graph."""
    labels = set(map(table.find, reading.options.label))
    features = reading.live.schema.entity_table().features.fields if reading.live else {}
    return [
        position
        for position, heading in enumerate(table.headings[:_CANDIDATES])
        if position not in labels and heading.name not in features
    ]


def _against_index(table: Table, index: int, best: list[int], edges: Edges | None) -> list[int]:
    """Choose between a data frame's index and the `best` other columns.

    A row number matches small ids by accident, and so does a rank. Ids cover the edges best.
    """
    others = [position for position in best if position != index]
    texts = {position: table.text(position) for position in (index, *others)}
    if any(
        not table.rows("1", f"WHERE {texts[position]} IS DISTINCT FROM {texts[index]} LIMIT 1")
        for position in others
    ):
        return others
    if not (others and edges):
        return best
    ends = f"IN (SELECT id FROM ({edges.ids}))"
    covered = {
        position: table.rows(f"count(DISTINCT {text})", f"WHERE {text} {ends}")[0][0]
        for position, text in texts.items()
    }
    return [position for position, count in covered.items() if count == max(covered.values())]


def _share_known(table: Table, position: int, edges: Edges | None, reading: Reading) -> float:
    """Return the share of a column's first cells that are distinct ids, and are `_known`."""
    cells = [cell for (cell,) in table.rows(table.text(position), f"LIMIT {_SAMPLE}")]
    return len(_known(table, list(set(filter(None, cells))), edges, reading)) / max(len(cells), 1)


def _known(table: Table, distinct: list[str], edges: Edges | None, reading: Reading) -> set[str]:
    """Return those of the ids that the edges or the live graph have."""
    known = set(filter(reading.is_live, distinct))
    if edges and distinct:
        query = f"SELECT DISTINCT id FROM ({edges.ids}) WHERE id IN (SELECT unnest(?))"
        known.update(cell for (cell,) in table.db.execute(query, [distinct]).fetchall())
    return known
