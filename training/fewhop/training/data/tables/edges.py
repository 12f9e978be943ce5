"""The table of edges: which columns are its ends and its features, and which rows are no edges."""

from collections.abc import Collection

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.training.data.tables.edge_features import asked_for, settled
from fewhop.training.data.tables.headers import named_ends
from fewhop.training.data.tables.reading import Reading, Role, counted
from fewhop.training.data.tables.table import Table, listed_names, no_column


class Edges:
    def __init__(self, table: Table, reading: Reading) -> None:
        self.table = table
        asked = asked_for(table, reading)
        wanted = asked | settled(table, reading)
        ends = _ends(table, wanted, reading)
        for at in asked.keys() & ends:
            raise FewhopError(
                f"--edge-features: {quoted(asked[at])} holds an end of each edge in {table.name}. "
                "Name another column, or other ends with --source and --target."
            )
        ignored = set(map(table.find, listed_names(reading.options.ignore, [table])))
        self.features = {at: wanted[at] for at in sorted(wanted) if at not in {*ends, *ignored}}
        """The name of each edge column, by its position in the table."""
        self.source, self.target = (f"c{at}" for at in ends)
        self.ids = " UNION ALL ".join(f"SELECT c{at} AS id FROM {table.sql}" for at in ends)
        """A query for the id at each end of each edge."""
        self._note_columns(ends, ignored, reading)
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

    def _note_columns(
        self, ends: tuple[int, int], ignored: Collection[int | None], reading: Reading
    ) -> None:
        table, unused = self.table, []
        for at, heading in enumerate(table.headings):
            if at in ends:
                role = Role(table.name, heading.name, "source" if at == ends[0] else "target")
            elif (
                at in self.features
                or heading.declared == "index"
                or (table.named and not heading.written)
            ):
                continue
            elif at in ignored:
                role = Role(table.name, heading.name, "left out", "--ignore names it")
                reading.ignored.append(heading.name)
            else:
                role = Role(
                    table.name, heading.name, "left out", "--edge-features does not name it"
                )
                unused.append(quoted(heading.name))
            reading.roles.append(role)
        if unused:
            advice = (
                ", since the graph has no such edge column, and a merge cannot add one."
                if reading.merging
                else ". To keep a column of numbers, name it with --edge-features."
            )
            reading.warn(f"{table.name}: left out {listed(unused)}{advice}")

    def _check_spaces(self, first: str, second: str) -> None:
        if first != second:
            shared = f"WHERE {self.source} IN (SELECT {self.target} FROM {self.table.sql}) LIMIT 1"
            for (node_id,) in self.table.rows(self.source, shared):
                raise FewhopError(
                    f"{self.table.name}: the id {quoted(node_id)} is in the groups {first} and "
                    f"{second}. A graph has one kind of node, so give each group's ids a prefix."
                )


def _ends(table: Table, features: Collection[int], reading: Reading) -> tuple[int, int]:
    options, headings = reading.options, table.headings
    plain = [at for at, h in enumerate(headings) if h.written and h.declared != "index"]
    names = [heading.name for heading in headings]
    if len(others := [at for at in plain if at not in features]) >= 2:
        plain, names = others, ["" if at in features else name for at, name in enumerate(names)]
    declared = table.declaring("start_id") + table.declaring("end_id")
    found: list[int | None] = [None, None]
    if table.exported:
        found = [0, 1]
    elif len(declared) == 2:
        found = [*declared]
    elif named := named_ends(names):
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
