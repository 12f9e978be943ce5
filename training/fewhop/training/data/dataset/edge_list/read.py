"""Reads tables of edges, nodes and features, and has the snapshot of a plain graph built of them.

Nobody has described these tables, so this finds the ends of the edges, the ids and the labels by
their names and values. The columns are then read as those of any `SourceTable` are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from fewhop.core.errors import FewhopError, option
from fewhop.core.graph.building import build_snapshot
from fewhop.core.graph.data import TableContent
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.gaps import stated_gaps
from fewhop.core.schema.graph import EDGES, NODES, GraphSchema
from fewhop.core.schema.task import Split
from fewhop.training.data.columns.align import aligned
from fewhop.training.data.columns.features import (
    Features,
    are_zeros_and_ones,
    described,
    gather_features,
    read_features,
)
from fewhop.training.data.columns.missing import may_be_gap
from fewhop.training.data.columns.reader import Encoded
from fewhop.training.data.columns.source_table import check_column_options, require_column
from fewhop.training.data.dataset.edge_list import matrices
from fewhop.training.data.dataset.edge_list.edge_features import read_edge_features
from fewhop.training.data.dataset.edge_list.edges import Edges
from fewhop.training.data.dataset.edge_list.join import Listing, join
from fewhop.training.data.dataset.edge_list.labels import read_node_labels
from fewhop.training.data.dataset.edge_list.nodes import Nodes
from fewhop.training.data.sources import headers
from fewhop.training.data.sources.files import Workspace, is_path, translated
from fewhop.training.data.sources.reading import Reading, Role, counted
from fewhop.training.data.sources.table import listed_names

MAX_VALUES = 1 << 33


@dataclass(frozen=True)
class PlainGraph:
    """A plain graph, with what its tables showed that a snapshot does not keep."""

    snapshot: Snapshot
    edge_rows: int | None
    """How many rows named an edge, with repeats and both directions."""
    periods: Array | None
    """Under a split by time, the `Split` of each node's time, whether or not it has a label."""


def read_plain_graph(edges: Any, nodes: Any, features: Any, reading: Reading) -> PlainGraph:
    """Read the tables and join them by id.

    Each is a path, a data frame or None. `features` may also be a matrix, or JSON by id.
    """
    if edges is None and reading.options.edge_features:
        raise FewhopError(
            f"{option('edge_features')} names columns of the edges, and there are no edges."
        )
    if reading.live:
        reading.fields = reading.live.schema.tables[NODES].features.fields
    # Features that come as no table are `untabled`: their ids, and their one wide column.
    matrix = matrices.open_matrix(features)
    untabled = matrices.mapped_features(features, reading)
    features_name = str(features) if is_path(features) else "the features"
    node_sources = {"the nodes": nodes}
    if matrix is None and not untabled:
        node_sources["the features"] = features

    with Workspace() as workspace, translated("The tables"):
        edge_table, tables = _open(workspace, edges, node_sources, reading)
        listings = [Listing(each.table.name, each.listed_ids()) for each in tables]
        if matrix is not None:
            listed_ids = listings[0].ids if tables else None
            untabled = matrices.matrix_features(matrix, features_name, listed_ids)
        if untabled:
            listings.append(Listing(features_name, untabled[0]))
        ids, pairs, rows = join(workspace.db, edge_table, listings, reading)
        if not ids:
            raise FewhopError("The tables have no nodes and no edges.")
        for table, own_rows in zip(tables, rows, strict=False):
            table.rows = own_rows

        _leave_out_columns(tables, edge_table, reading)
        labels = read_node_labels(tables, ids, reading)
        parts = [(table.rows, encoded) for table in tables for encoded in read_features(table)]
        decimal = _decimal_mark(tables, edge_table, reading)
        edge_values = np.empty((pairs.shape[1], 0), np.float32)
        if edge_table and edge_table.features:
            edge_values = read_edge_features(edge_table.table, edge_table.features, reading)

    if untabled and untabled[1].columns:
        parts.append((rows[-1], untabled[1]))
        kind = untabled[1].columns[0].kind
        reading.roles.append(Role(features_name, matrices.NAME, kind, described(untabled[1])))
    _check_size(parts, len(ids))
    node_features = gather_features(parts, len(ids))
    del parts, untabled
    edge_rows = _count_edges(edge_table.table.name, pairs, reading) if edge_table else None
    if edge_table and labels.periods is not None and not reading.live:
        _warn_of_timeless_edges(labels.periods, reading)

    on_edges = zip(edge_table.features.values() if edge_table else (), edge_values.T, strict=True)
    spelt = node_features.schema.replaced(
        decimal=decimal,
        missing=reading.options.missing or (),
        edge_flags=tuple(name for name, values in on_edges if are_zeros_and_ones(values)),
    )
    node_features = node_features._replace(schema=spelt)
    node_features = _completed(node_features, tables, edge_table, reading)
    contents = {
        NODES: TableContent(ids=ids, values=node_features.values, texts=node_features.texts),
        EDGES: TableContent(links=pairs, values=edge_values),
    }
    schema = GraphSchema.of_plain_graph(node_features.schema, labels.column.kind)
    snapshot = build_snapshot(schema, contents, {schema.task().name: labels.content()})
    return PlainGraph(snapshot, edge_rows, labels.periods)


def _open(
    workspace: Workspace, edges: Any, node_sources: dict[str, Any], reading: Reading
) -> tuple[Edges | None, list[Nodes]]:
    """Open all the tables together, since the ids of one show whether another has a header."""
    is_edge_header = partial(headers.is_edge_header, reading.options)
    is_node_header = partial(headers.is_node_header, reading.options)
    of_edges = []
    if edges is not None:
        of_edges.append(workspace.open(edges, "the edges", is_edge_header, reading))
    of_nodes = [
        workspace.open(source, name, is_node_header, reading)
        for name, source in node_sources.items()
        if source is not None
    ]
    for table in of_edges:
        known = is_edge_header(table.first_row or [])
        headers.settle(table, known=known, ids=2, others=of_nodes, reading=reading)
    for table in of_nodes:
        known = is_node_header(table.first_row or [])
        others = [other for other in (*of_edges, *of_nodes) if other is not table]
        headers.settle(table, known=known, ids=1, others=others, reading=reading)

    edge_table = Edges(of_edges[0], reading) if of_edges else None
    tables = [Nodes(table, edge_table, reading, first=table is of_nodes[0]) for table in of_nodes]
    if edge_table and not edge_table.table.exported:
        # A database's null would join all its edges in one node. It is an id only if it is listed.
        nulls = ("NULL", r"\N") if edge_table.table.separator and (tables or reading.live) else ()
        words = dict.fromkeys((*nulls, *_stated_gaps(edge_table, reading)))
        gaps = [word for word in words if not _is_node(word, tables, reading)]
        edge_table.drop_gaps(gaps, reading)
    return edge_table, tables


def _stated_gaps(edges: Edges, reading: Reading) -> list[str]:
    """Return the ends of edges that are among the user's words for a missing value."""
    if not any(reading.options.missing or ()):
        return []
    gaps = stated_gaps(reading.options.missing or ())
    query = f"SELECT DISTINCT id FROM ({edges.ids}) WHERE {may_be_gap('id', gaps)} ORDER BY id"
    return [word for (word,) in edges.table.db.execute(query).fetchall() if word in gaps]


def _is_node(word: str, tables: Sequence[Nodes], reading: Reading) -> bool:
    if reading.live and word and reading.live.node(word) is not None:
        return True
    return any(each.table.rows("1", f"WHERE {each.id} = ? LIMIT 1", [word]) for each in tables)


def _leave_out_columns(tables: Sequence[Nodes], edges: Edges | None, reading: Reading) -> None:
    """Check the names that options give, and set aside the columns that must not be features."""
    everywhere = [each.table for each in tables] + ([edges.table] if edges else [])
    split_at_commas = {
        name: tuple(listed_names(getattr(reading.options, name), everywhere))
        for name in ("ignore", "allow", "categories", "text")
    }
    options = reading.options = reading.options.model_copy(update=split_at_commas)
    check_column_options(tables, reading)
    for name in options.ignore:
        if not edges or edges.table.find(name) is None:
            require_column(name, "ignore", tables)
        for each in tables:
            each.leave_out_ignored([name])
    if reading.live and reading.merging:
        for each in tables:
            wanted = {each.table.find(name) for name in (*options.label, options.split) if name}
            each.leave_out_as(reading.live.schema.tables[NODES], wanted)


def _check_size(parts: Sequence[tuple[Array, Encoded]], nodes: int) -> None:
    columns = sum(len(encoded.columns) for _, encoded in parts)
    if nodes * columns > MAX_VALUES:
        raise FewhopError(
            f"{nodes:,} nodes with {columns:,} features are over the limit of {MAX_VALUES:,} "
            f"values. Leave columns out with {option('ignore')}."
        )


def _completed(
    features: Features, tables: Sequence[Nodes], edges: Edges | None, reading: Reading
) -> Features:
    """Note the edges' columns and the ignored ones. An export gets its own columns back exactly."""
    fields = features.schema.fields
    schema = features.schema.replaced(
        edge_columns=tuple(edges.features.values()) if edges else (),
        ignored=tuple(name for name in dict.fromkeys(reading.ignored) if name not in fields),
        allowed=reading.options.allow,
    )
    features = features._replace(schema=schema)
    exported = tables[0].table.exported if tables else None
    if not exported or exported.feature_schema.fields.keys() != fields.keys():
        return features
    if reading.live and features.schema.text_fields:  # These have the live graph's slots.
        return features
    # The edges may come from elsewhere, and their own table says which columns they have.
    of_nodes = exported.feature_schema.replaced(edge_columns=())
    schema, values = aligned(features.schema.replaced(flags=()), features.values, onto=of_nodes)
    return Features(schema, values, features.texts)


def _decimal_mark(
    tables: Sequence[Nodes], edges: Edges | None, reading: Reading
) -> Literal[".", ","]:
    """Return the mark that the options state, or else that of the first table which shows one."""
    with_values = [each.table for each in tables]
    if edges and edges.features:
        with_values.append(edges.table)
    shown = next((table.decimal_marks for table in with_values if table.decimal_marks), None)
    return reading.options.decimal or ("," if shown == {","} else ".")


def _count_edges(file: str, pairs: Array, reading: Reading) -> int:
    """Return how many rows join two nodes, and warn of those that join one to itself."""
    if loops := int((pairs[0] == pairs[1]).sum()):
        reading.warn(f"{file}: left out {counted(loops, 'edge')} from a node to itself.")
    return int(pairs.shape[1]) - loops


def _warn_of_timeless_edges(periods: Array, reading: Reading) -> None:
    warning = (
        "The split is by time, but the edges have no times. Each node is scored with edges that it "
        "gained later, so the scores overstate what a new node will get. To train and score on the "
        f"graph as it was at each moment, give the edges' times with {option('graph')}."
    )
    if untimed := int((periods == Split.UNUSED).sum()):
        warning += f" Training sees the {counted(untimed, 'node')} with no time."
    reading.warn(warning)
