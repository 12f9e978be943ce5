"""The tree of the latest rows around a seed, for a GNN that has weights for each relation.

This is temporal neighbour sampling with the "last" strategy, as relational deep learning has it
(Fey et al., 2024): at each hop the latest rows are taken, and none from after the seed's time.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.encoders.temporal.base import TableEncoder
from fewhop.core.encoders.temporal.history import history_of, history_width
from fewhop.core.encoders.temporal.plan import (
    CHILD,
    NUM_INPUTS,
    NUM_TINY,
    NUM_WIDE,
    PARENT,
    plan_for,
)
from fewhop.core.encoders.temporal.reach import Reach
from fewhop.core.encoders.temporal.summaries import (
    Past,
    PastFields,
    add_children,
    add_row,
    entity_table,
    known_row,
    label_relation,
    link_of,
    no_seed,
    open_children,
    past_of,
    seed_of,
)
from fewhop.core.graph.temporal.as_of import take_latest
from fewhop.core.graph.temporal.packed import KEY, NO_KEY
from fewhop.core.graph.temporal.stack import NO_HANDLE, field
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.view import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array, kernel

MAX_PATHS = 32
_FANOUT_DIVISOR = 4
"""Beyond the first hop, the fan-out is divided by this."""
_NONE = -1
"""The first path has this for the path above it, and for its relation."""
_KEY, _HANDLE, _SEED, _ABOVE, _NODE_WIDTH = range(5)
"""The nodes of a path are an int64 matrix with these columns: a row's key and handle, the index of
its seed, and that of the node which it hangs from."""


class Path(NamedTuple):
    """A metapath: the rows that one sequence of relations leads to. The first is the seeds."""

    table: int
    above: int
    """The number of the path that it extends."""
    relation: int
    fanout: int
    """How many of the rows that link to each of those it takes, or 0 to follow their own link."""
    width: int
    """How many positions its `x` has."""


class TreeEncoder(TableEncoder):
    """Gives, for the path of each number p:

        x_p        float32 [nodes, width]
        above_p    int64 [nodes]      the node of the path above that each hangs from
        weight_p   float32 [nodes]    its share in that node's mean

    The first path has only `x_0`, with a node for each seed. The first node of each other path is
    padding that weighs nothing, so that no input is empty.

    A node's `x` is made of the blocks that the module `summaries` defines. It has the node's row
    block, with all inputs for a seed and otherwise the wide ones, then its children block, and then
    a row block with tiny inputs for each row that it links to. That is the first layer's
    aggregation. It has no parameters and covers most of the rows, so it is done here.
    """

    name: ClassVar[str] = "tree"
    version: ClassVar[int] = 1

    paths: tuple[Path, ...]
    history: int = Field(default=0, ge=0)
    """The width of the seeds' `history`, which it gives as the history encoder does. Counts over
    time and the labels of peers lie beyond what a sample of a few hops can see."""

    @classmethod
    def fitted(
        cls, unit: int, layers: int, fanout: int, view: GraphView, scaling: Scaling
    ) -> "TreeEncoder":
        """Return the encoder for a GNN of so many `layers` on the view's tables."""
        tables = view.as_layout(TableView).storage
        reach = Reach.of(tables.schema)
        plan = plan_for(tables, scaling, reach)
        past = past_of(tables, plan)
        paths = _paths(plan.read, layers, fanout)
        measured = tuple(path._replace(width=_width(past, path)) for path in paths)
        return cls(
            unit=unit,
            tables=reach.tables,
            links=reach.links,
            paths=measured,
            history=history_width(past),
        )

    def joined(self, runs: Sequence[Inputs]) -> Inputs:
        inputs = super().joined(runs)
        for number, path in enumerate(self.paths[1:], 1):
            starts = np.cumsum([0, *(len(run[f"x_{path.above}"]) for run in runs[:-1])])
            inputs[f"above_{number}"] += starts.repeat([len(run[f"x_{number}"]) for run in runs])
        return inputs

    def _inputs(self, past: PastFields, seeds: Array) -> Inputs:
        inputs: Inputs = {}
        nodes_by_path: list[Array] = []
        for number, path in enumerate(self.paths):
            if number == 0:
                nodes = np.empty((len(seeds), _NODE_WIDTH), np.int64)
                _plant(past, seeds, self.unit, nodes)
            else:
                nodes, weights = self._sample(past, seeds, path, nodes_by_path[path.above])
                inputs[f"above_{number}"] = nodes[:, _ABOVE].copy()
                inputs[f"weight_{number}"] = weights
            x = inputs[f"x_{number}"] = np.zeros((len(nodes), path.width), np.float32)
            _summarise(past, seeds, self.unit, path.table, number == 0, nodes, x)
            nodes_by_path.append(nodes)
        if self.history:
            inputs["history"] = history_of(past, seeds, self.unit, self.history)
        return inputs

    def _sample(
        self, past: PastFields, seeds: Array, path: Path, above: Array
    ) -> tuple[Array, Array]:
        """Return the nodes that `path` leads to from the nodes `above`, and their weights."""
        most = 1 + len(above) * max(path.fanout, 1)
        nodes, weights = np.empty((most, _NODE_WIDTH), np.int64), np.empty(most, np.float32)
        latest = np.empty(path.fanout, np.int64)
        count = _extend(past, seeds, self.unit, path.relation, above, latest, nodes, weights)
        return nodes[:count], weights[:count]

    def _fits(self, schema: StoredSchema, past: PastFields) -> bool:
        return (
            all(self._is_in(schema, number) for number in range(len(self.paths)))
            and all(path.width == _width(past, path) for path in self.paths)
            and self.history in (0, history_width(past))
        )

    def _is_in(self, schema: StoredSchema, number: int) -> bool:
        """Say whether `schema` has the relation of a path, and between the same two tables."""
        path = self.paths[number]
        if number == 0:
            return path.table == schema.entity_table
        if not (0 <= path.above < number and 0 <= path.relation < len(schema.relations)):
            return False
        relation, table_above = schema.relations[path.relation], self.paths[path.above].table
        if path.fanout:
            return relation.child == path.table and relation.parent == table_above
        return relation.parent == path.table and relation.child == table_above


def _paths(schema: StoredSchema, layers: int, fanout: int) -> list[Path]:
    """List the paths of up to `layers - 1` relations, breadth first, with their widths left 0.

    No path follows a link straight back to where it came from, and only the seeds' labels get one.
    """
    paths = [Path(schema.entity_table, above=_NONE, relation=_NONE, fanout=0, width=0)]
    level_start = 0
    for hop in range(layers - 1):
        hop_fanout = fanout if hop == 0 else max(fanout // _FANOUT_DIVISOR, 1)
        level, level_start = range(level_start, len(paths)), len(paths)
        for above in level:
            path = paths[above]
            for relation, (child, _, parent, _) in enumerate(schema.relations):
                leads_back = path.fanout > 0 and relation == path.relation
                if child == path.table and not leads_back:
                    paths.append(Path(parent, above, relation, fanout=0, width=0))
                if parent == path.table and (hop == 0 or child != schema.label_table):
                    paths.append(Path(child, above, relation, hop_fanout, width=0))
    return paths[:MAX_PATHS]


def _width(past: PastFields, path: Path) -> int:
    """Return how many positions the `x` of a path has, by summarising a node that is no row."""
    nodes = np.zeros((1, _NODE_WIDTH), np.int64)
    nodes[0, _KEY], nodes[0, _HANDLE] = NO_KEY, NO_HANDLE
    no_room = np.zeros((1, 0), np.float32)
    return _summarise(past, no_seed(), 1, path.table, path.above == _NONE, nodes, no_room)


@kernel
def _plant(fields: PastFields, seeds: Array, unit: int, nodes: Array) -> None:
    """Fill in the `nodes` of the first path, which has one for each seed."""
    past = Past(*fields)
    for index in range(len(seeds)):
        seed = seed_of(past, seeds, index, unit)
        nodes[index, _KEY] = seed.key
        nodes[index, _HANDLE] = known_row(past, seed.key, entity_table(past), seed)
        nodes[index, _SEED] = index


@kernel
def _extend(
    fields: PastFields,
    seeds: Array,
    unit: int,
    relation: int,
    above: Array,
    latest: Array,
    nodes: Array,
    weights: Array,
) -> int:
    """Fill in the `nodes` that `relation` leads to from those `above`, and return their number.

    `latest` is room for as many handles as the path's fan-out. If it is empty, each node's own link
    is followed. The seed never stands in its own tree a second time.
    """
    past = Past(*fields)
    nodes[0, _KEY], nodes[0, _HANDLE] = NO_KEY, NO_HANDLE
    nodes[0, _SEED], nodes[0, _ABOVE], weights[0] = 0, 0, 0
    count = 1
    for index in range(len(above)):
        seed, first = seed_of(past, seeds, above[index, _SEED], unit), count
        if len(latest) == 0:
            key = link_of(past, above[index, _HANDLE], relation)
            if key not in (NO_KEY, seed.key):
                nodes[count, _KEY] = key
                nodes[count, _HANDLE] = known_row(past, key, past.relations[relation, PARENT], seed)
                count += 1
        elif open_children(past, above[index, _KEY], relation, seed):
            taken = take_latest(past.stack, past.cursor, latest)
            for handle in latest[:taken]:
                key = field(past.stack, handle, KEY)
                if key != seed.key:
                    nodes[count, _KEY], nodes[count, _HANDLE] = key, handle
                    count += 1
        for new in range(first, count):
            nodes[new, _SEED], nodes[new, _ABOVE] = above[index, _SEED], index
            weights[new] = 1 / (count - first)
    return count


@kernel
def _summarise(
    fields: PastFields, seeds: Array, unit: int, table: int, are_seeds: bool, nodes: Array, x: Array
) -> int:
    """Add each node's blocks to its line of `x`, and return how wide they are together."""
    past, offset = Past(*fields), 0
    num_inputs = past.tables[table, NUM_INPUTS if are_seeds else NUM_WIDE]
    for index in range(len(nodes)):
        key, handle = nodes[index, _KEY], nodes[index, _HANDLE]
        seed, out = seed_of(past, seeds, nodes[index, _SEED], unit), x[index]
        offset = add_row(past, handle, table, num_inputs, seed, 1.0, out, 0)
        offset = add_children(past, key, table, seed, 1.0, out, offset)
        for relation in range(len(past.relations)):
            if past.relations[relation, CHILD] == table and relation != label_relation(past):
                parent = past.relations[relation, PARENT]
                linked = known_row(past, link_of(past, handle, relation), parent, seed)
                num_tiny = past.tables[parent, NUM_TINY]
                offset = add_row(past, linked, parent, num_tiny, seed, 1.0, out, offset)
    return offset
