"""Finds the database's table behind each of a graph's, and checks that its log tells enough."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.schema.graph import GraphSchema
from fewhop.follow.columns import Columns
from fewhop.follow.postgres.session import Session
from fewhop.follow.postgres.values import ReadValue, reader_of
from fewhop.follow.source import Cells
from fewhop.training.data.dataset.graph_toml.spec import SourceSpec, TableSpec
from fewhop.training.data.sources.databases.base import find_table, identifier
from fewhop.training.data.sources.databases.postgres import list_tables

_COPIED_AT_ONCE = 5_000
_SAMPLE_ROWS = 1_000
_COLUMNS = """
SELECT attname, atttypid, attnum, attgenerated <> '' FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_PARTS = """
WITH RECURSIVE tree(oid) AS (
    SELECT %s::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = oid
)
SELECT c.oid, c.oid::regclass::text, relkind = 'r' AND relpersistence = 'p', relreplident = 'f',
    ARRAY(
        SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid
        WHERE indrelid = c.oid AND attnum = ANY(indkey[:indnkeyatts - 1]) AND indimmediate
            AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
    )
FROM tree JOIN pg_class c USING (oid) WHERE relkind <> 'p' ORDER BY c.oid
"""


@dataclass(frozen=True)
class Part:
    """A table that holds rows itself: a followed one, or a partition or a child of that."""

    oid: int
    sql: str
    is_logged: bool
    has_full_identity: bool
    identity: list[str]
    """Without that, these are the columns by which the log tells which row was changed."""


class FollowedTable:
    """A table of the database, and the table or the task of the graph that has its rows."""

    def __init__(self, session: Session, schema: GraphSchema, name: str, sql: str) -> None:
        self.name, self.sql, self._session = name, sql, session
        self._graph = Columns(schema, name, pass_over=lambda table, column: None)
        self._columns = session.rows(_COLUMNS, sql)
        self.parts = [Part(*row) for row in session.rows(_PARTS, sql)]
        self._used = [each for each in self._columns if self._graph_names([each[0]])]

    @property
    def shape(self) -> tuple[object, ...]:
        """What a change to the table's definition would change, as far as the graph reads it."""
        return self.name, self.sql, self._used

    def is_told_by(self, identity: Collection[str]) -> bool:
        """Say whether these columns of an old row are enough to find it in the graph."""
        needed = self._graph.key or self._graph_names([each[0] for each in self._used])
        return self._graph_names(identity).issuperset(needed)

    def reader(self, column: str, type_oid: int) -> ReadValue:
        """Return what reads the values of a column, which the table may have lost since."""
        is_there = any(each[0] == column for each in self._used)
        return reader_of(
            self._session, type_oid, partial(self._sample, column) if is_there else list
        )

    def copy(self, session: Session) -> Iterator[list[Cells]]:
        """Yield all the rows, in parts. `session` must be in a transaction."""
        names = [each[0] for each in self._columns]
        readers = [self.reader(name, type_oid) for name, type_oid, *_ in self._columns]
        known = self._graph.task.known if self._graph.task else None
        # Of two labels for one example, the one that is known later counts.
        order = "".join(
            f" ORDER BY t.{identifier(n)}" for n in names if {known} == self._graph_names([n])
        )
        texts = ", ".join(map(_as_text, names))
        session.rows(f"DECLARE copied NO SCROLL CURSOR FOR SELECT {texts} FROM {self.sql} t{order}")
        while rows := session.rows(f"FETCH {_COPIED_AT_ONCE} FROM copied"):
            yield [
                {
                    name: None if text is None else read(text)
                    for name, read, text in zip(names, readers, row, strict=True)
                }
                for row in rows
            ]
        session.rows("CLOSE copied")

    def problems(self, published: Collection[int]) -> Iterator[str]:
        """Yield each reason why following the table would go wrong, with what to do about it.

        To publish a table that has no replica identity has its owner's updates and deletes fail.
        For the parts that are `published` already, such as a new partition, that is only a warning.
        """
        skip = f"leave it out with {option('skip', self.name)}"
        table, present = self._graph.table, self._graph_names([each[0] for each in self._used])
        needed = {*self._graph.key, *table.links, None if table.time_from else table.time}
        if absent := sorted(each for each in needed - present if each):
            yield f"{self.sql} has no column {listed(map(quoted, absent))}, which the graph needs."
            return
        if generated := [name for name, _, _, is_generated in self._used if is_generated]:
            yield (
                f"The log does not have generated columns, such as {quoted(generated[0])} of "
                f"{self.sql}. Train with it under ignore, or {skip}."
            )
        if not self._session.value("SELECT has_table_privilege(%s, 'SELECT')", self.sql):
            role = identifier(self._session.value("SELECT current_user"))
            yield f"This role may not read {self.sql}. Run: GRANT SELECT ON {self.sql} TO {role};"
        if self._session.value("SELECT row_security_active(%s)", self.sql):
            yield (
                f"Policies hide rows of {self.sql} from this role, and the log would not hide "
                f"them. Use a role that has BYPASSRLS, or {skip}."
            )
        for part in self.parts:
            if not part.is_logged:
                yield f"{part.sql} is unlogged or foreign, so the log lacks it. To go on, {skip}."
            elif part.oid in published or (self._graph.is_log and part.identity):
                continue
            elif self._lacks_identity(part):
                yield (
                    f"The log would not say which row of {part.sql} was updated or deleted. Run: "
                    f"ALTER TABLE {part.sql} REPLICA IDENTITY FULL;"
                )

    def warnings(self) -> Iterator[str]:
        """Yield what does not stop the table from being followed, and may not be meant."""
        for part in filter(self._lacks_identity, self.parts):
            outcome = "has all tables compared afresh" if part.identity else "fails"
            yield (
                f"The log does not say which row of {part.sql} is updated or deleted, so each such "
                f"write {outcome}. If there are any, run: "
                f"ALTER TABLE {part.sql} REPLICA IDENTITY FULL;"
            )
        present = self._graph_names([each[0] for each in self._used])
        if absent := [name for name in self._graph.table.features.fields if name not in present]:
            yield f"{self.sql} has no column {listed(map(quoted, absent))}, so new rows lack it."

    def _lacks_identity(self, part: Part) -> bool:
        return not part.has_full_identity and not self.is_told_by(part.identity)

    def _graph_names(self, columns: Collection[str]) -> set[str]:
        """Return the graph's names for those of the database's columns that it has."""
        return set(self._graph.known(dict.fromkeys(columns, "")))

    def _sample(self, column: str) -> list[str]:
        query = f"SELECT {_as_text(column)} FROM {self.sql} WHERE {identifier(column)} IS NOT NULL"
        return [text for (text,) in self._session.rows(f"{query} LIMIT {_SAMPLE_ROWS}")]


def find_tables(session: Session, sections: Mapping[str, SourceSpec]) -> dict[str, str]:
    """Return the full name of the table that each section's `from` names. Refuses all else."""
    with session.translated():
        catalog = list_tables(session.cursor)
    found = {}
    for name, section in sections.items():
        assert section.from_ is not None
        skip = f"leave it out with {option('skip', name)}, and send its rows in another way"
        table = find_table(catalog, section.from_, session.location)
        if table is None or table.is_view:
            kind = "a view" if table else "a SELECT"
            raise FewhopError(
                f"{name} comes from {kind}, and the database's log has only tables. If that just "
                "leaves out columns of one table, name the table in from, since those that the "
                f"graph lacks are passed over. Otherwise {skip}."
            )
        if isinstance(section, TableSpec) and (section.until or section.updated):
            key = {column.casefold() for column in table.primary_key}
            if section.until or key != {column.casefold() for column in section.id_columns}:
                raise FewhopError(
                    f"{name} may have a line for each version of a row, since it has until, or "
                    "updated and an id that is not its primary key. Name the table of the rows as "
                    f"they stand in from, without those keys. Or {skip}."
                )
        found[name] = table.sql
    return found


def _as_text(column: str) -> str:
    """Return the SQL for a value in the spelling that the log has. A cast to text has another."""
    return f"CASE WHEN {identifier(column)} IS NOT NULL THEN concat({identifier(column)}) END"
