"""The table of edges: which columns are its ends and its features, and which rows are no edges."""

from collections.abc import Collection

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.training.data.dataset.edge_list.edge_features import asked_for, settled
from fewhop.training.data.sources.headers import named_ends
from fewhop.training.data.sources.reading import Reading, Role, counted
from fewhop.training.data.sources.table import Table, listed_names, no_column


class Edges:
    """A table of edges, whose ends are found and whose rows that lack an end are gone."""

    def __init__(self, table: Table, reading: Reading) -> None:
        self.table = table
        asked = asked_for(table, reading)
        wanted = asked | settled(table, reading)
        ends = _ends(table, wanted, reading)
        if both := sorted(asked.keys() & ends):
            raise FewhopError(
                f"{option('edge_features')}: {quoted(asked[both[0]])} holds an end of each edge in "
                f"{table.name}. Name another column, or other ends with {option('source')} and "
                f"{option('target')}."
            )
        ignored = set(map(table.find, listed_names(reading.options.ignore, [table])))
        kept = sorted(wanted.keys() - {*ends, *ignored})
        self.features = {position: wanted[position] for position in kept}
        """The name of each edge column, by its position in the table."""
        self.source, self.target = map(table.text, ends)
        self.ids = " UNION ALL ".join(
            f"SELECT {end} AS id FROM {table.sql}" for end in (self.source, self.target)
        )
        """A query for the id at each end of each edge."""
        self._note_columns(ends, ignored, reading)
        self._check_spaces(*(table.headings[position].space for position in ends))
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
        for position, heading in enumerate(table.headings):
            if position in ends:
                role = Role(table.name, heading.name, "source" if position == ends[0] else "target")
            elif (
                position in self.features
                or heading.declared == "index"
                or (table.named and not heading.written)
            ):
                continue
            elif position in ignored:
                role = Role(table.name, heading.name, "left out", f"{option('ignore')} names it")
                reading.ignored.append(heading.name)
            else:
                reason = f"{option('edge_features')} does not name it"
                role = Role(table.name, heading.name, "left out", reason)
                unused.append(quoted(heading.name))
            reading.roles.append(role)
        if unused:
            advice = (
                ", since the graph has no such edge column, and a merge cannot add one."
                if reading.merging
                else f". To keep a column of numbers, name it with {option('edge_features')}."
            )
            reading.warn(f"{table.name}: left out {listed(unused)}{advice}")

    def _check_spaces(self, first: str, second: str) -> None:
        """Refuse an id that two of Neo4j's groups of ids share, as it would be one node."""
        if first != second:
            shared = f"WHERE {self.source} IN (SELECT {self.target} FROM {self.table.sql}) LIMIT 1"
            for (node_id,) in self.table.rows(self.source, shared):
                raise FewhopError(
                    f"{self.table.name}: the id {quoted(node_id)} is in the groups {first} and "
                    f"{second}. A graph has one kind of node, so give each group's ids a prefix."
                )


def _ends(table: Table, features: Collection[int], reading: Reading) -> tuple[int, int]:
    """Return the columns of the source and the target, as the options say or else as guessed."""
    options = reading.options
    source, target = _guess_ends(table, features, may_be_matrix=not options.source)
    # An end that is named takes its column, and the other end keeps the other guess.
    if options.source is not None:
        named = _require(table, options.source, "source")
        source, target = named, source if named == target else target
    if options.target is not None:
        named = _require(table, options.target, "target")
        source, target = target if named == source and not options.source else source, named
    if source is None or target is None or source == target:
        raise FewhopError(
            f"{table.columns()}. Name the two that hold an edge's ends with {option('source')} and "
            f"{option('target')}."
        )
    return source, target


def _guess_ends(
    table: Table, features: Collection[int], may_be_matrix: bool
) -> tuple[int | None, int | None]:
    headings = table.headings
    usable = [
        position
        for position, each in enumerate(headings)
        if each.written and each.declared != "index"
    ]
    names = [heading.name for heading in headings]
    no_features = [position for position in usable if position not in features]
    if len(no_features) >= 2:
        usable = no_features
        names = ["" if position in features else name for position, name in enumerate(names)]
    declared = table.declaring("start_id") + table.declaring("end_id")
    if table.exported:
        return 0, 1
    if len(declared) == 2:
        return declared[0], declared[1]
    if named := named_ends(names):
        return named
    if len(usable) < 2 or (table.named and len(usable) > 2):
        return None, None
    if len(usable) > 4 and may_be_matrix and table.count() <= len(usable):
        raise FewhopError(
            f"{table.name} looks like a matrix, with {len(usable):,} columns and no header. Give a "
            f"row for each edge, or name its ends with {option('source', '1')} "
            f"{option('target', '2')}."
        )
    return usable[0], usable[1]


def _require(table: Table, name: str, setting: str) -> int:
    if (position := table.find(name)) is None:
        raise no_column(name, option(setting), [table])
    return position
