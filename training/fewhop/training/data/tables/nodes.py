"""A table of nodes: which column holds the ids, and that it has one row for each."""

import re

from fewhop.core.errors import FewhopError, quoted
from fewhop.training.data.tables.edges import Edges
from fewhop.training.data.tables.headers import ID_NAMES
from fewhop.training.data.tables.reading import Reading, Role, counted
from fewhop.training.data.tables.table import Table, key, no_column

_CANDIDATES, _SAMPLE = 30, 2_000
_TOTAL = re.compile(r"(grand|sub)?totals?|sum|summe|gesamt(ergebnis)?")


class Nodes:
    def __init__(self, table: Table, edges: Edges | None, reading: Reading, first: bool) -> None:
        """--id has to name a column of the `first` such table, and may name one of another."""
        self.table = table
        position = id_column(table, edges, reading, first)
        self.id = f"c{position}"
        self.unread = [at for at in range(len(table.headings)) if at != position]
        """The columns that have no role yet."""
        reading.roles.append(Role(table.name, table.headings[position].name, "id"))
        for (n,) in table.rows("n", f"WHERE coalesce({self.id}, '') = '' LIMIT 1"):
            raise FewhopError(f"{table.place(n)}: the row has no id. Add one, or remove the row.")
        self._drop_total(edges, reading)
        self._drop_repeats(reading)

    def take(self, position: int, role: str, reading: Reading, detail: str = "") -> None:
        name = self.table.headings[position].name
        if position not in self.unread:
            raise FewhopError(
                f"{self.table.name}: column {quoted(name)} has another role, and cannot be {role}."
            )
        self.unread.remove(position)
        reading.roles.append(Role(self.table.name, name, role, detail))

    def _drop_total(self, edges: Edges | None, reading: Reading) -> None:
        """The last row of a spreadsheet, unless an edge or the graph shows that it is a node."""
        table = self.table
        for n, name in table.rows(f"n, {self.id}", "ORDER BY n DESC LIMIT 1"):
            if not (table.separator and _TOTAL.fullmatch(key(name))):
                continue
            if not _known(table, [name], edges, reading):
                table.delete("n = ?", [n])
                reading.warn(f"{table.place(n)}: left out {quoted(name)} as a row of totals.")

    def _drop_repeats(self, reading: Reading) -> None:
        table = self.table
        if not table.rows("1", f"GROUP BY {self.id} HAVING count(*) > 1 LIMIT 1"):
            return
        ignored = {*table.declaring("index", "ignore"), *map(table.find, reading.options.ignore)}
        cells = [self.id, *(f"coalesce(c{at}, '')" for at in self.unread if at not in ignored)]
        count = table.delete(
            f"n NOT IN (SELECT min(n) FROM {table.sql} GROUP BY {','.join(cells)})"
        )
        clashes = f"GROUP BY {self.id} HAVING count(*) > 1 ORDER BY 2 LIMIT 1"
        for node_id, first, last in table.rows(f"{self.id}, min(n), max(n)", clashes):
            raise FewhopError(
                f"{table.place(last)}: the id {quoted(node_id)} has other values in "
                f"{table.place(first).removeprefix(f'{table.name}, ')}. Keep one row for each "
                "node, with any several labels in one cell. If this is not the column of ids, name "
                "that with --id."
            )
        reading.warn(f"{table.name}: left out {counted(count, 'repeated row')}.")


def id_column(table: Table, edges: Edges | None, reading: Reading, first: bool) -> int:
    if (name := reading.options.id) is not None:
        if (at := table.find(name)) is not None:
            return at
        if first:
            raise no_column(name, "--id", [table])
    keys = [key(heading.name) for heading in table.headings]
    named = table.declaring("id") or [keys.index(name) for name in ID_NAMES if name in keys]
    if table.exported or not table.named:
        return 0
    if len(named) == 1 or table.declaring("id"):
        return named[0]
    taken = set(map(table.find, reading.options.label))
    if reading.live:
        taken.update(
            at
            for at, h in enumerate(table.headings)
            if h.name in reading.live.feature_schema.fields
        )
    candidates = named or [at for at in range(min(len(keys), _CANDIDATES)) if at not in taken]
    shares = {at: _share_known(table, at, edges, reading) for at in candidates}
    index = [at for at in table.declaring("index") if at in candidates]
    best = [at for at in candidates if shares[at] >= 0.9 * max(shares.values())]
    called = [at for at in best if at not in index and re.search("id$|name$", keys[at])]
    if not called and any(shares[at] for at in index):
        best = _against_index(table, index[0], best, edges)
    else:
        best = called or [at for at in best if at not in index] or best
    best = [at for at in best if keys[at] != "sharedname"] or best  # Cytoscape's copy of the name
    if not best or (len(best) > 1 and max(shares.values()) > 0):
        raise FewhopError(f"{table.columns()}. Name the one that holds the node ids with --id.")
    return best[0]


def _against_index(table: Table, index: int, best: list[int], edges: Edges | None) -> list[int]:
    """A row number matches small ids by accident, and so does a rank. Ids cover the edges best."""
    others = [at for at in best if at != index]
    if any(not table.rows("1", f"WHERE c{at} IS DISTINCT FROM c{index} LIMIT 1") for at in others):
        return others
    if not (others and edges):
        return best
    ends = f"IN (SELECT id FROM ({edges.ids}))"
    covered = {
        at: table.rows(f"count(DISTINCT c{at})", f"WHERE c{at} {ends}")[0][0]
        for at in (index, *others)
    }
    return [at for at, count in covered.items() if count == max(covered.values())]


def _share_known(table: Table, position: int, edges: Edges | None, reading: Reading) -> float:
    """Of a column's first cells, the share that are distinct ids of the edges or the live graph."""
    cells = [cell for (cell,) in table.rows(f"c{position}", f"LIMIT {_SAMPLE}")]
    return len(_known(table, list(set(filter(None, cells))), edges, reading)) / max(len(cells), 1)


def _known(table: Table, distinct: list[str], edges: Edges | None, reading: Reading) -> set[str]:
    known = set(filter(reading.is_live, distinct))
    if edges and distinct:
        query = f"SELECT DISTINCT id FROM ({edges.ids}) WHERE id IN (SELECT unnest(?))"
        known.update(cell for (cell,) in table.db.execute(query, [distinct]).fetchall())
    return known
