"""Makes a snapshot of tables and labels that were read, in the layout that suits their schema."""

from collections.abc import Mapping

from fewhop.core.graph.csr import building as csr
from fewhop.core.graph.csr.building import with_columns
from fewhop.core.graph.data import LabelContent, TableContent
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.temporal import building as temporal
from fewhop.core.graph.temporal.building import examples_of_labels
from fewhop.core.schema.graph import GraphSchema

__all__ = ["build_snapshot", "examples_of_labels", "with_columns"]


def build_snapshot(
    schema: GraphSchema, tables: Mapping[str, TableContent], labels: Mapping[str, LabelContent]
) -> Snapshot:
    """Build a graph from the content of each of the schema's tables.

    `labels` has those of each of its tasks by name, but for the tasks that have a query.
    """
    build = csr.build_snapshot if schema.plain else temporal.build_snapshot
    return build(schema, tables, labels)
