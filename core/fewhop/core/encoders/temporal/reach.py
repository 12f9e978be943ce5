"""The tables and links that an encoder reads, by name, so that a graph may gain others."""

from typing import NamedTuple

from fewhop.core.graph.temporal.stored_schema import StoredSchema


class Reach(NamedTuple):
    """The tables and the links that a graph had when an encoder was fitted, in their order then.

    Where it names none, they are those that the graph began with. Earlier releases name none.
    """

    tables: tuple[str, ...] = ()
    links: tuple[str, ...] = ()

    @classmethod
    def of(cls, schema: StoredSchema) -> "Reach":
        """Return all that a schema has now. The labels of the encoder's task go without saying."""
        return cls(tuple(schema.graph.tables), tuple(link.name for link in schema.graph.links))

    def within(self, schema: StoredSchema) -> StoredSchema | None:
        """Return the schema that has only these, and last the labels of its chosen task.

        Returns None if `schema` lacks any of them.
        """
        graph = schema.graph
        names, link_names = self if self.tables else _first_reach(schema)
        links = {link.name: link for link in graph.links if link.parent in names}
        has_all = graph.tables.keys() >= set(names) and links.keys() >= set(link_names)
        if not has_all or graph.task().table not in names:
            return None
        kept: dict[str, dict[str, str]] = {name: {} for name in names}
        for child, column, parent in map(links.__getitem__, link_names):
            kept[child][column] = parent
        tables = [graph.tables[name].model_copy(update={"links": kept[name]}) for name in names]
        labels = schema.labels
        return StoredSchema(tables=(*tables, labels), tasks={labels.name: schema.task})


def _first_reach(schema: StoredSchema) -> Reach:
    tables = {name: table for name, table in schema.graph.tables.items() if not table.is_added}
    links = [
        link.name
        for link in schema.graph.links
        if link.child in tables and link.column not in tables[link.child].added
    ]
    return Reach(tuple(tables), tuple(links))
