"""The table of edges: which columns are its ends, and which rows are no edges."""

from collections.abc import Collection

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.training.tables.headers import named_ends
from fewhop.training.tables.reading import Reading, Role, counted
from fewhop.training.tables.table import Table, no_column


class Edges:
    def __init__(self, table: Table, reading: Reading) -> None:
        self.table = table
        ends = _ends(table, reading)
        self.source, self.target = (f"c{at}" for at in ends)
        self.ids = " UNION ALL ".join(f"SELECT c{at} AS id FROM {table.sql}" for at in ends)
        """A query for the id at each end of each edge."""
        self._note_columns(ends, reading)
        self._check_spaces(*(table.headings[at].space for at in ends))
        self.drop_gaps([""], reading)

    def drop_gaps(self, spellings: Collection[str], reading: Reading) -> None:
        """Leave out each edge that has one of `spellings` in place of an id."""
        table = self.table
        gap = f"coalesce({self.source}, '') = $1 OR coalesce({self.target}, '') = $1"
        for word in spellings:
            for (n,) in table.rows("n", f"WHERE {gap} LIMIT 1", [word]):
                fault = f"has {quoted(word)} for an end" if word else "lacks an end"
                reading.warn(
                    f"{table.place(n)}: the edge {fault}, and was left out "
                    f"({counted(table.delete(gap, [word]), 'such row')})."
                )

    def _note_columns(self, ends: tuple[int, int], reading: Reading) -> None:
        table, unused = self.table, []
        ignored = set(map(table.find, reading.options.ignore))
        for at, heading in enumerate(table.headings):
            if at in ends:
                role = Role(table.name, heading.name, "source" if at == ends[0] else "target")
            elif heading.declared == "index" or (table.named and not heading.written):
                continue
            else:
                role = Role(table.name, heading.name, "left out", "edges have no features")
                unused += [quoted(heading.name)] * (at not in ignored)
            reading.roles.append(role)
        if unused:
            reading.warn(f"{table.name}: left out {listed(unused)}, since edges have no features.")

    def _check_spaces(self, first: str, second: str) -> None:
        if first != second:
            shared = f"WHERE {self.source} IN (SELECT {self.target} FROM {self.table.sql}) LIMIT 1"
            for (node_id,) in self.table.rows(self.source, shared):
                raise FewhopError(
                    f"{self.table.name}: the id {quoted(node_id)} is in the groups {first} and "
                    f"{second}. A graph has one kind of node, so give each group's ids a prefix."
                )


def _ends(table: Table, reading: Reading) -> tuple[int, int]:
    options, headings = reading.options, table.headings
    plain = [at for at, h in enumerate(headings) if h.written and h.declared != "index"]
    declared = table.declaring("start_id") + table.declaring("end_id")
    found: list[int | None] = [None, None]
    if len(declared) == 2:
        found = [*declared]
    elif named := named_ends([heading.name for heading in headings]):
        found = [*named]
    elif len(plain) == 2 or (not table.named and len(plain) > 2):
        found = [*plain[:2]]
        if len(plain) > 4 and not options.source and table.rows("count(*)")[0][0] <= len(plain):
            raise FewhopError(
                f"{table.name} looks like a matrix, with {len(plain):,} columns and no header. "
                "Give a row for each edge, or name its ends with --source 1 --target 2."
            )
    for side, (flag, name) in enumerate(
        (("--source", options.source), ("--target", options.target))
    ):
        if name is not None:
            if (at := table.find(name)) is None:
                raise no_column(name, flag, [table])
            found = (
                found[::-1] if found[1 - side] == at and not (side and options.source) else found
            )
            found[side] = at
    source, target = found
    if source is None or target is None or source == target:
        raise FewhopError(
            f"{table.columns()}. Name the two that hold an edge's ends with --source and --target."
        )
    return source, target
