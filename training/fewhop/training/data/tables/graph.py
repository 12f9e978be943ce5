"""From tables of edges, nodes and features to a snapshot."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fewhop.core.errors import FewhopError, flag, quoted
from fewhop.core.graph.csr.layers import LABEL
from fewhop.core.graph.layouts import CsrSnapshot
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.texts import Texts
from fewhop.core.jit import Array
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.ids import hash_ids
from fewhop.core.schema.task import Split
from fewhop.training.data.tables import headers, matrices
from fewhop.training.data.tables.align import aligned
from fewhop.training.data.tables.columns import Encoded
from fewhop.training.data.tables.edge_features import read_edge_features
from fewhop.training.data.tables.edges import Edges
from fewhop.training.data.tables.features import described, read_features
from fewhop.training.data.tables.files import Workspace, is_path, translated
from fewhop.training.data.tables.join import Listing, join
from fewhop.training.data.tables.leaks import bands, gives_away
from fewhop.training.data.tables.nodes import Nodes
from fewhop.training.data.tables.reading import Reading, Role, counted
from fewhop.training.data.tables.table import listed_names
from fewhop.training.data.tables.targets import Placed, is_regression, locate, read_targets, require

MAX_VALUES = 1 << 33


def read_tables(edges: Any, nodes: Any, features: Any, reading: Reading) -> Snapshot:
    """Each is a path, a data frame or None. `features` may also be a matrix, or JSON by id."""
    if edges is None and reading.options.edge_features:
        raise FewhopError("--edge-features names columns of the edges, and there are no edges.")
    matrix = matrices.open_matrix(features)
    extra = matrices.mapped_features(features, reading)
    extra_name = str(features) if is_path(features) else "the features"
    sources = {
        "the nodes": nodes,
        "the features": features if matrix is None and not extra else None,
    }
    with Workspace() as workspace, translated("The tables"):
        links, tables = _open(workspace, edges, sources, reading)
        listings = [Listing(t.table.name, [i for (i,) in t.table.rows(t.id)]) for t in tables]
        if matrix is not None:
            extra = matrices.matrix_features(
                matrix, extra_name, listings[0].ids if tables else None
            )
        if extra:
            listings.append(Listing(extra_name, extra[0]))
        ids, pairs, rows = join(workspace.db, links, listings, reading)
        if not ids:
            raise FewhopError("The tables have no nodes and no edges.")
        placed = list(map(Placed, tables, rows))
        _apply_names(placed, links, reading)
        classes, labels = read_targets(placed, hash_ids(ids), reading)
        parts = [(p.rows, each) for p in placed for each in read_features(p.nodes, reading)]
        edge_columns = tuple(links.features.values()) if links else ()
        edge_values = None
        if links and links.features:
            edge_values = read_edge_features(links.table, links.features, reading)
    if extra and extra[1].columns:
        parts.append((rows[-1], extra[1]))
        kind = extra[1].columns[0].kind
        reading.roles.append(Role(extra_name, matrices.NAME, kind, described(extra[1])))
    schema, values = _gathered(parts, len(ids))
    texts = Texts.of({key: text for _, each in parts for key, text in each.texts.items()})
    del parts, extra
    regression = is_regression(placed, reading)
    codes = labels[:, LABEL]
    _warn_of_leaks(schema, values, bands(codes) if regression else codes, reading)
    ignored = tuple(name for name in dict.fromkeys(reading.ignored) if name not in schema.fields)
    schema = schema.model_copy(update={"edge_columns": edge_columns, "ignored": ignored})
    snapshot = CsrSnapshot.build(
        ids, pairs, values, labels, schema, classes, edge_features=edge_values
    )
    snapshot = replace(snapshot, regression=regression, texts=texts)
    if links:
        _warn_of_edges(links.table.name, pairs, reading)
        if reading.periods is not None and not reading.live:
            _warn_of_timeless_edges(reading.periods, reading)
    if reading.live and schema.text_fields:  # which have the live graph's slots, not an export's
        return snapshot
    for exported in (each.table.exported for each in tables[:1]):
        if exported and exported.feature_schema.fields.keys() == schema.fields.keys():
            # The edges may come from elsewhere, and their own table says which columns they have.
            of_nodes = exported.feature_schema.model_copy(update={"edge_columns": ()})
            return aligned(snapshot, of_nodes)
    return snapshot


def _open(
    workspace: Workspace, edges: Any, sources: dict[str, Any], reading: Reading
) -> tuple[Edges | None, list[Nodes]]:
    of_edges = partial(headers.is_edge_header, reading.options)
    of_nodes = partial(headers.is_node_header, reading.options)
    links = [] if edges is None else [workspace.open(edges, "the edges", of_edges, reading)]
    tables = [workspace.open(s, n, of_nodes, reading) for n, s in sources.items() if s is not None]
    for table in links:
        headers.settle(table, of_edges(table.first_row or []), 2, tables, reading)
    for table in tables:
        others = [other for other in (*links, *tables) if other is not table]
        headers.settle(table, of_nodes(table.first_row or []), 1, others, reading)
    found = Edges(links[0], reading) if links else None
    nodes = [Nodes(table, found, reading, table is tables[0]) for table in tables]
    if found and found.table.separator:
        # A database's null would join all its edges in one node. It is an id only if it is listed.
        nulls = ("NULL", r"\N") if nodes or reading.live else ()
        words = dict.fromkeys((*nulls, *(reading.options.missing or ())))
        found.drop_gaps([word for word in words if not _is_node(word, nodes, reading)], reading)
    return found, nodes


def _is_node(word: str, tables: Sequence[Nodes], reading: Reading) -> bool:
    if reading.live and word and reading.live.row(word) is not None:
        return True
    return any(each.table.rows("1", f"WHERE {each.id} = ? LIMIT 1", [word]) for each in tables)


def _apply_names(tables: Sequence[Placed], edges: Edges | None, reading: Reading) -> None:
    """Leave out what --ignore names, and refuse a name that is no column's."""
    everywhere = [each.nodes.table for each in tables] + ([edges.table] if edges else [])
    lists = {
        option: tuple(listed_names(getattr(reading.options, option), everywhere))
        for option in ("ignore", "categories", "text")
    }
    reading.options = reading.options.model_copy(update=lists)
    for option in ("categories", "text"):
        for name in lists[option]:
            require(name, f"--{option}", tables)
    for name in dict.fromkeys(lists["ignore"]):
        if not (edges and edges.table.find(name) is not None):
            require(name, "--ignore", tables)
        for each in tables:
            if (found := locate(name, [each])) and found[1] in each.nodes.unread:
                each.nodes.take(found[1], "left out", reading, "--ignore names it")
                reading.ignored.append(each.nodes.table.headings[found[1]].name)
    if reading.live and reading.merging:
        for each in tables:
            _leave_out_ignored(each.nodes, reading.live.feature_schema, reading)


def _leave_out_ignored(nodes: Nodes, live: FeatureSchema, reading: Reading) -> None:
    """A merge leaves out the same columns as a change loses, unless an option gives one a role."""
    options, table = reading.options, nodes.table
    wanted = {table.find(name) for name in (*options.label, options.split) if name}
    for position in [each for each in nodes.unread if each not in wanted]:
        if live.ignores(table.headings[position].name):
            nodes.take(position, "left out", reading, "the live graph leaves it out")


def _gathered(parts: Sequence[tuple[Array, Encoded]], nodes: int) -> tuple[FeatureSchema, Array]:
    columns = [column for _, encoded in parts for column in encoded.columns]
    groups = [encoded.columns[0].group for _, encoded in parts]
    for name, count in Counter([*(c.name for c in columns), *filter(None, groups)]).most_common(1):
        if count > 1:
            raise FewhopError(f"There are two columns {quoted(name)}. Rename or remove one.")
    if nodes * len(columns) > MAX_VALUES:
        raise FewhopError(
            f"{nodes:,} nodes with {len(columns):,} features are over the limit of "
            f"{MAX_VALUES:,} values. Leave columns out with --ignore."
        )
    values, start = np.full((nodes, len(columns)), np.nan, np.float32), 0
    for rows, encoded in parts:
        values[rows, start : start + len(encoded.columns)] = encoded.values
        start += len(encoded.columns)
    return FeatureSchema(columns=tuple(columns)), values


def _warn_of_leaks(schema: FeatureSchema, values: Array, labels: Array, reading: Reading) -> None:
    for position, column in enumerate(schema.columns):
        ordered = column.kind in ("number", "date")
        if not (column.group or reading.live) and gives_away(values[:, position], labels, ordered):
            reading.warn(
                f"The column {quoted(column.name)} gives the label away. If a new node will not "
                f"have it, the scores will mislead: leave it out with "
                f"{flag('ignore', column.name)}."
            )


def _warn_of_edges(name: str, pairs: Array, reading: Reading) -> None:
    if loops := int((pairs[0] == pairs[1]).sum()):
        reading.warn(f"{name}: left out {counted(loops, 'edge')} from a node to itself.")
    reading.edge_rows = pairs.shape[1] - loops


def _warn_of_timeless_edges(periods: Array, reading: Reading) -> None:
    untimed = int((periods == Split.UNUSED).sum())
    reading.warn(
        "The split is by time, but the edges have no times. Each node is scored with edges that it "
        "gained later, so the scores overstate what a new node will get. To train and score on the "
        "graph as it was at each moment, give the edges' times with --graph."
        + f" Training sees the {counted(untimed, 'node')} with no time."
        * bool(untimed)
    )
