"""The view of a plain graph."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.csr.attach import attached
from fewhop.core.graph.csr.draft import Draft, unknown_node, with_change
from fewhop.core.graph.csr.flatten import flattened, pruned
from fewhop.core.graph.csr.graph import CsrGraph
from fewhop.core.graph.csr.layers import STATE
from fewhop.core.graph.csr.overlay import OverlayWriter, base_for_drafts
from fewhop.core.graph.csr.ppr import push, scratch_for, strongest
from fewhop.core.graph.csr.snapshot import CsrSnapshot
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import Features
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.labels import Label
from fewhop.core.schema.records import StoredNode, ValueRecord
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS
from fewhop.core.schema.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class CsrView(CsrGraph, GraphView):
    """A plain graph. A node's number is its row, and it has no times: it is only known as of now.

    `GraphView` explains the methods. `CsrGraph` has the layers, and reads single rows of them.
    """

    writer: OverlayWriter | None = field(default=None, repr=False)
    """The writer that made the overlay, and that can append to it."""

    @cached_property
    def schema(self) -> GraphSchema:
        if self.feature_schema is self.snapshot.feature_schema:
            return self.snapshot.schema
        return GraphSchema.of_plain_graph(self.feature_schema, self.snapshot.task_kind)

    @property
    def size(self) -> tuple[int, int]:
        return self.nodes, self.edges

    @property
    def newest(self) -> int:
        return ALWAYS

    @property
    def overlay_bytes(self) -> int:
        return sum(array.nbytes for array in (*self.overlay, *self.edge_layers[1:]))

    def node(self, node_id: str, table: str | None = None, at: int | None = None) -> int | None:
        return self.row(node_id)

    def unknown_id(
        self, node_id: str, place: str, remedy: str, table: str | None = None
    ) -> FewhopError:
        return unknown_node(node_id, place, remedy)

    def seeds(self, nodes: Sequence[int] | Array, at: int | Sequence[int] | Array) -> Seeds:
        return Seeds(np.array(nodes, np.int32))

    def all_seeds(self, at: int) -> Seeds:
        return Seeds(self.live_rows())

    def ids_of(self, seeds: Seeds) -> list[str]:
        return list(map(self.id, seeds.nodes.tolist()))

    def ids_with_keys(self, keys: Collection[int]) -> list[str]:
        layers = self.snapshot.arrays, self.overlay, self.patch
        wanted, found, first_row = np.fromiter(keys, np.uint64), [], 0
        for layer in layers:
            found += (first_row + np.flatnonzero(np.isin(layer.hashes, wanted))).tolist()
            first_row += len(layer.hashes)
        return self._standing(found)

    def sample(
        self, count: int, random: np.random.Generator, table: str | None = None
    ) -> list[str]:
        rows = random.choice(self.rows, min(count, self.rows), replace=False)
        return self._standing(rows.tolist())

    def degrees(self, seeds: Seeds) -> Array:
        return self.row_degrees(seeds.nodes)

    def nearest_records(self, seeds: Seeds) -> Iterator[ValueRecord]:
        table = self.schema.entity_table()
        for row in seeds.nodes.tolist():
            yield ValueRecord(table, values=self.record(row)[0], links={})

    def describe(
        self, node_id: str, page: slice, *, table: str | None = None, at: int | None = None
    ) -> StoredNode:
        """The neighbours come in an order that all replicas share."""
        if table is not None or at is not None:
            name = "at" if table is None else "table"
            raise FewhopError(f"{name}: this graph has no tables and no times. Leave it out.")
        node_id = self.stored_id(node_id)
        if (row := self.row(node_id)) is None:
            raise unknown_node(node_id, "id", "An id in a path must be percent-encoded.")
        neighbors = self.neighbors(row)
        shown, edge_features = neighbors[page], None
        if self.feature_schema.edge_columns:
            values = self.edge_values(np.full_like(shown, row), shown)
            edge_features = list(map(self.feature_schema.decode_edge, values))
        return StoredNode(
            id=node_id,
            features=self.features(row),
            label=self.label(row),
            degree=len(neighbors),
            neighbors=list(map(self.id, shown.tolist())),
            edge_features=edge_features,
            next_offset=page.stop if page.start < page.stop < len(neighbors) else None,
            graph_version=self.version,
        )

    @property
    def _node_classes(self) -> Vocabulary[Label]:
        return self.classes

    def overlaid(self, change: Change, prefix: str = "", *, accepted: bool = False) -> Self:
        for part in ("remove_rows", "upsert_rows"):
            if getattr(change, part):
                raise FewhopError(
                    f"{prefix}{part}: this graph has no tables. Send upsert_nodes and add_edges."
                )
        return with_change(self, change, prefix, accepted=accepted)

    def erase(self, keys: Collection[int], lifted: Collection[int] = ()) -> Self:
        changed = self.overlaid(Change(remove_nodes=self.ids_with_keys(keys)))
        return replace(changed, erased=frozenset({*self.erased, *keys} - {*lifted}))

    def committed(self) -> Self:
        writer = self.writer
        if writer is None or not writer.claim(self.overlay):
            writer = OverlayWriter.beneath(self)
        return replace(writer.absorb(self), writer=writer, version=self.version + 1)

    def compacted(self, forget: bool = False) -> CsrSnapshot:
        snapshot = flattened(self)
        if forget or self._was_erased_from:
            return pruned(snapshot, members=self._was_erased_from)
        return snapshot

    # What only a plain graph has

    def with_node(
        self,
        node_id: str,
        features: Features | None,
        *,
        neighbors: list[str],
        edge_features: list[Features | None] | None,
        place: str,
        respell: Callable[[str], str],
        on_unknown: Callable[[str, str], None],
    ) -> tuple[Self, int]:
        """Return a private view in which one node has been added or updated, and that node's row.

        The node gets an edge to each of `neighbors`. One that is not found as it is spelt is tried
        as `respell` gives it. If that fails too, `on_unknown` is called with the id and its place.
        """
        if not edge_features:
            # A new node with a few bare edges is the usual case, and one kernel sees to it.
            view = attached(self, node_id, features, neighbors, f"{place}.features")
            if view is not None:
                return view, self.rows
        draft = Draft(self)
        row = draft.put(node_id, features, place)
        for index, neighbor in enumerate(neighbors):
            other = draft.row(neighbor)
            if other is None:
                other = draft.row(respell(neighbor))
            if other is None:
                on_unknown(neighbor, f"{place}.neighbors[{index}]")
                continue
            draft.set_edge(row, other, True)
            values = edge_features[index] if edge_features else None
            if values is not None:
                draft.write_edge(row, other, values, f"{place}.edge_features[{index}]")
        return draft.view(), row

    def ready_for_nodes(self, count: int) -> Self:
        """Return the same graph, in the form in which `count` calls of `with_node` cost least."""
        return base_for_drafts(self, count) if count > 1 else self

    def split_of(self, row: int) -> Split:
        """Return the split that a node's label belongs to."""
        return Split(self.record(row)[1][STATE])

    def heaviest_around(
        self, row: int, *, most: int, alpha: float, epsilon: float
    ) -> list[tuple[int, float]]:
        """Return the other nodes to which a push from `row` gives most personalized PageRank.

        Each is a row, with its share of all that left the node. The heaviest comes first.
        """
        scratch = scratch_for(self.rows, alpha, epsilon)
        touched = push(self.layers, row, alpha, epsilon, scratch)
        # The first place of each array is that of `row` itself.
        total = float((scratch.estimate[1:touched] + alpha * scratch.residual[1:touched]).sum())
        rows = np.empty(most + 1, np.int32)
        count = strongest(touched, alpha, scratch, rows)
        pairs = zip(rows[1:count].tolist(), scratch.estimate[1:count].tolist(), strict=True)
        return [(other, mass / total) for other, mass in pairs]

    def _standing(self, rows: list[int]) -> list[str]:
        """Return the ids of those `rows` whose nodes have not been removed."""
        return [each for each in map(self.id, rows) if self.row(each) is not None]
