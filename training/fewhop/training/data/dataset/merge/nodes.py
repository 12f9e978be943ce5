"""Compares plain graphs, and spells the difference as changes to nodes and edges."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.graph.building import with_columns
from fewhop.core.graph.data import NO_ROW, TableData, find_keys
from fewhop.core.graph.layouts import CsrSnapshot, view_of
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import parsed
from fewhop.core.jit import Array
from fewhop.core.schema.change import Change, ParsedChange
from fewhop.core.schema.graph import EDGES, NODES, SOURCE, TARGET, GraphSchema
from fewhop.training.data.dataset.merge.comparison import (
    Comparison,
    Difference,
    TableComparison,
    as_sent,
    batches,
    changed_labels,
    label_as_sent,
    only_in,
)


class NodeComparison(Comparison):
    """A node is known by its id, and an edge by its two nodes, either way round."""

    _live: CsrSnapshot
    _data: CsrSnapshot

    def __init__(self, live: CsrSnapshot, data: CsrSnapshot, replacing: bool) -> None:
        super().__init__(live, data, replacing)
        _check_label_kind(live, data)
        if not replacing:
            _check_new_columns(live.schema, data.schema)

        view, nodes = view_of(live), data.table(NODES)
        self._ids = nodes.ids() if replacing else _stored_ids(view, nodes.ids())
        found = map(view.node, self._ids)
        matches = np.array([NO_ROW if node is None else node for node in found], np.int64)
        self._nodes = TableComparison(live.table(NODES), nodes, matches, replacing)
        self._examples = data.examples()
        self._relabelled = changed_labels(live.examples(), self._examples, matches, replacing)
        self._nodes.differs |= self._relabelled

        live_edges, edges = live.table(EDGES), data.table(EDGES)
        count = len(self._nodes.live)
        edge_matches = find_keys(
            _edge_keys(live_edges, np.arange(count), count), _edge_keys(edges, matches, count)
        )
        self._edges = TableComparison(live_edges, edges, edge_matches, replacing)

        of_nodes, of_edges = self._nodes.counts(), self._edges.counts()
        counts = {
            "nodes_added": of_nodes.added,
            "nodes_updated": of_nodes.updated,
            "edges_added": of_edges.added,
            "edges_updated": of_edges.updated,
            "nodes_removed": of_nodes.removed,
            "edges_removed": of_edges.removed,
        }
        columns = self._nodes.new_columns() + self._edges.new_columns()
        self.difference = Difference(counts, added={"columns": columns})

    def warnings(self) -> Iterator[str]:
        nodes = self._nodes
        if len(nodes.live) and (nodes.matches == NO_ROW).all():
            first = np.array([0])
            yield (
                f"The data shares no id with the graph. One has {quoted(*nodes.data.ids(first))}, "
                f"and the other {quoted(*nodes.live.ids(first))}."
            )
        if not self._replacing:
            return
        for noun, table in (("node", nodes), ("edge", self._edges)):
            empty = np.asarray(np.isnan(table.values).all(0))
            fields = table.live.schema.features.fields.values()
            if lost := [quoted(field.name) for field in fields if empty[field.positions].all()]:
                yield f"No {noun} will have a value for {listed(lost)}."
        if self._live.examples().split.any() and not self._examples.split.any():
            yield f"No node will have a label. Name their column with {option('label')}."

    def replacement(self) -> CsrSnapshot:
        """Return the data in the live graph's columns, since a release knows those by position."""
        graph = with_columns(self._data, self._nodes.features, self._nodes.values)
        return replace(graph, classes=graph.classes or self._live.classes)

    def changes(self) -> Iterator[Change]:
        yield from self._changes_that_may_fail()
        edges = self._edges
        sources, targets = edges.data.links(SOURCE), edges.data.links(TARGET)
        for batch in batches(edges.to_write(), len(edges.features.columns)):
            added = [
                (self._ids[sources[edge]], self._ids[targets[edge]], _changed(edges, edge) or None)
                for edge in batch.tolist()
            ]
            yield parsed(Change, {"add_edges": added})

    def _changes_that_may_fail(self) -> Iterator[Change]:
        """Yield the changes to nodes. An edge cannot be refused."""
        for batch in batches(self._nodes.to_write(), len(self._nodes.features.columns)):
            upserts = list(map(self._upsert, batch.tolist()))
            yield parsed(ParsedChange, {"upsert_nodes": upserts, "extend": True})

    def _upsert(self, node: int) -> dict[str, Any]:
        upsert: dict[str, Any] = {"id": self._ids[node]}
        if features := _changed(self._nodes, node):
            upsert["features"] = features
        if self._relabelled[node]:
            upsert["label"] = label_as_sent(self._examples, node)
        return upsert


def _changed(table: TableComparison, row: int) -> dict[str, Any]:
    """Return the features of a node or an edge that are new or differ, as a change has them."""
    if not table.differs[row]:
        return {}
    fields, stored = list(table.features.fields.values()), table.values[row]
    changed = (fields[index] for index in np.flatnonzero(table.changed_fields[row]))
    return {field.name: as_sent(field.decode(stored, table.data.texts)) for field in changed}


def _edge_keys(edges: TableData, live_nodes: Array, count: int) -> Array:
    """Number each edge by its ends' positions among the `count` live nodes.

    `live_nodes` has that position for each node. An edge with a new end gets a negative number.
    """
    sources, targets = live_nodes[edges.links(SOURCE)], live_nodes[edges.links(TARGET)]
    return np.asarray(np.minimum(sources, targets) * count + np.maximum(sources, targets))


def _stored_ids(live: GraphView, ids: list[str]) -> list[str]:
    """Return `ids` as a change would store them. Raises if two of them would be one node."""
    given: dict[str, str] = {}
    for node_id in ids:
        other = given.setdefault(live.stored_id(node_id), node_id)
        if other != node_id:
            raise FewhopError(
                f"The data has {quoted(other)} and {quoted(node_id)}, which are one id to the "
                "graph. Spell them alike, or rename one."
            )
    return list(given)


def _check_label_kind(live: CsrSnapshot, data: CsrSnapshot) -> None:
    ours, theirs = live.schema.task().kind, data.schema.task().kind
    if ours == theirs:
        return
    if "regression" in (ours, theirs):
        words = {kind: "numbers" if kind == "regression" else "classes" for kind in (ours, theirs)}
        raise FewhopError(
            f"The graph's labels are {words[ours]}, but the data's are {words[theirs]}. Check "
            f"{option('kind')}."
        )
    if live.classes and data.classes:
        words = {"classification": "one label", "multilabel": "several labels"}
        raise FewhopError(
            f"The graph has {words[ours]} to a node, but the data has {words[theirs]}."
        )


def _check_new_columns(live: GraphSchema, data: GraphSchema) -> None:
    """Refuse the columns that no change can add: those of edges, and texts."""
    replace_instead = f"the data in the graph's place with {option('replace')} {option('extend')}."
    if on_edges := only_in(data.tables[EDGES].features, live.tables[EDGES].features):
        ignore = " ".join(option("ignore", name) for name in on_edges)
        raise FewhopError(
            f"The graph has no edge column {listed(map(quoted, on_edges))}, and a merge cannot add "
            f"one. Leave it out with {ignore}, or put {replace_instead}"
        )
    for field in data.tables[NODES].features.text_fields:
        if field.name not in live.tables[NODES].features.fields:
            raise FewhopError(
                f"The graph has no text column {quoted(field.name)}, and a merge cannot add one. "
                f"Put {replace_instead}"
            )
