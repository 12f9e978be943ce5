"""The tree of the latest rows around a row as of a time, for a GNN with a weight for each
relation."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.encoders.temporal.base import TableEncoder
from fewhop.core.encoders.temporal.history import HistoryEncoder
from fewhop.core.encoders.temporal.summaries import (
    ALL,
    CHILD,
    PARENT,
    TINY,
    WIDE,
    Past,
    add_children,
    add_row,
    known_row,
    link_of,
    most_inputs,
    open_children,
    past_of,
)
from fewhop.core.graph.temporal.as_of import take_latest
from fewhop.core.graph.temporal.segments import KEY, field
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.view import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array, kernel

MAX_PATHS = 32
_RUN = 256
_KEY, _HANDLE, _SEED, _ABOVE = range(4)


class Path(NamedTuple):
    """The rows that one sequence of relations leads to. The first path is the seeds themselves."""

    table: int
    above: int
    """The path that it extends."""
    relation: int
    fanout: int
    """How many of the rows that link to each of those it takes, or 0 to follow their own link."""
    width: int


class TreeEncoder(TableEncoder):
    """Gives for each path p: `x_p` [rows, width]; and but for the seeds, `above_p`, the number of
    the row that each hangs from, and `weight_p`, its share in that row's mean. Their first row
    weighs nothing, so that no input is empty.

    `x` has a row's age and inputs, and the means of its neighbours' for each relation. Those means
    have no parameters and cover most of the rows, so the first layer's are taken here.
    """

    name: ClassVar[str] = "tree"
    version: ClassVar[int] = 1
    bounded: ClassVar[bool] = True

    unit: int = Field(ge=1)
    paths: tuple[Path, ...]
    history: int = Field(default=0, ge=0)
    """The width of the seeds' `history`, which it gives as the history encoder does. Counts over
    time and the labels of peers lie beyond what a sample of a few hops can see."""

    @classmethod
    def fitted(
        cls, unit: int, layers: int, fanout: int, view: GraphView, scaling: Scaling
    ) -> "TreeEncoder":
        tables = view.as_layout(TableView).storage
        past = past_of(tables, scaling)
        room = np.zeros((1, 2 * most_inputs(tables, scaling)), np.float32)
        nobody, seeds = np.array([[0, -1, 0, 0]]), np.zeros((1, 2), np.int64)
        paths = (
            path._replace(
                width=_summarise(past, seeds, unit, path.table, path.above < 0, nobody, room)
            )
            for path in _paths(tables.schema, layers, fanout)
        )
        history = HistoryEncoder.fitted(unit, view, scaling).width
        return cls(unit=unit, paths=tuple(paths), history=history)

    def encode_rows(self, tables: Tables, seeds: Array, scaling: Scaling) -> Iterator[Inputs]:
        for start in range(0, len(seeds), _RUN):
            run = seeds[start : start + _RUN]
            inputs = self._inputs(past_of(tables, scaling), run)
            if self.history:
                summaries = HistoryEncoder(unit=self.unit, width=self.history)
                inputs |= next(summaries.encode_rows(tables, run, scaling))
            yield inputs

    def joined(self, runs: Sequence[Inputs]) -> Inputs:
        inputs = super().joined(runs)
        for number, path in enumerate(self.paths[1:], 1):
            starts = np.cumsum([0, *(len(run[f"x_{path.above}"]) for run in runs[:-1])])
            inputs[f"above_{number}"] += starts.repeat([len(run[f"x_{number}"]) for run in runs])
        return inputs

    def _inputs(self, past: tuple[Array, ...], seeds: Array) -> Inputs:
        inputs: Inputs = {}
        found: list[Array] = []
        for number, (table, above, relation, fanout, width) in enumerate(self.paths):
            if number:
                room = 1 + len(found[above]) * max(fanout, 1)
                nodes, weights = np.empty((room, 4), np.int64), np.empty(room, np.float32)
                latest = np.empty(fanout, np.int64)
                count = _extend(
                    past, seeds, self.unit, relation, found[above], latest, nodes, weights
                )
                nodes = nodes[:count]
                inputs[f"above_{number}"] = nodes[:, _ABOVE].copy()
                inputs[f"weight_{number}"] = weights[:count]
            else:
                _plant(past, seeds, self.unit, nodes := np.empty((len(seeds), 4), np.int64))
            inputs[f"x_{number}"] = x = np.zeros((len(nodes), width), np.float32)
            _summarise(past, seeds, self.unit, table, number == 0, nodes, x)
            found.append(nodes)
        return inputs


def _paths(schema: StoredSchema, layers: int, fanout: int) -> list[Path]:
    """Breadth first. Rows further away get a quarter of the fan-out, and their labels no path."""
    paths, start = [Path(schema.entity_table, -1, -1, 0, 0)], 0
    for hop in range(layers - 1):
        level, start = list(enumerate(paths))[start:], len(paths)
        for number, path in level:
            for at, (child, _, parent, _) in enumerate(schema.relations):
                if child == path.table and not (path.fanout and at == path.relation):
                    paths.append(Path(parent, number, at, 0, 0))
                if parent == path.table and (hop == 0 or child != schema.label_table):
                    paths.append(Path(child, number, at, max(fanout // 4, 1) if hop else fanout, 0))
    return paths[:MAX_PATHS]


@kernel
def _plant(fields: tuple[Array, ...], seeds: Array, unit: int, nodes: Array) -> None:
    past = Past(*fields)
    for seed in range(len(seeds)):
        key = seeds[seed, 0]
        nodes[seed, _KEY] = key
        nodes[seed, _HANDLE] = known_row(
            past, key, past.relations[-1, PARENT], (seeds[seed, 1], unit, key)
        )
        nodes[seed, _SEED] = seed


@kernel
def _extend(
    fields: tuple[Array, ...],
    seeds: Array,
    unit: int,
    relation: int,
    above: Array,
    latest: Array,
    nodes: Array,
    weights: Array,
) -> int:
    past, count = Past(*fields), 1
    nodes[0, _KEY], nodes[0, _HANDLE] = 0, -1
    nodes[0, _SEED], nodes[0, _ABOVE], weights[0] = 0, 0, 0
    for at in range(len(above)):
        seed, first = above[at, _SEED], count
        when = seeds[seed, 1], unit, seeds[seed, 0]
        if len(latest) == 0:
            key = link_of(past, above[at, _HANDLE], relation)
            nodes[count, _KEY] = key
            nodes[count, _HANDLE] = known_row(past, key, past.relations[relation, PARENT], when)
            count += key != 0 and key != when[2]
        elif open_children(past, above[at, _KEY], relation, when):
            for handle in latest[: take_latest(past.stack, past.cursor, latest)]:
                nodes[count, _KEY], nodes[count, _HANDLE] = field(past.stack, handle, KEY), handle
                count += nodes[count, _KEY] != when[2]
        for new in range(first, count):
            nodes[new, _SEED], nodes[new, _ABOVE], weights[new] = seed, at, 1 / (count - first)
    return count


@kernel
def _summarise(
    fields: tuple[Array, ...],
    seeds: Array,
    unit: int,
    table: int,
    whole: bool,
    nodes: Array,
    x: Array,
) -> int:
    past, at = Past(*fields), 0
    for number in range(len(nodes)):
        key, handle, seed, _ = nodes[number]
        when, out = (seeds[seed, 1], unit, seeds[seed, 0]), x[number]
        at = add_row(
            past, handle, table, past.tables[table, ALL if whole else WIDE], when, 1.0, out, 0
        )
        at = add_children(past, key, table, when, 1.0, out, at)
        for relation in range(len(past.relations) - 1):
            if past.relations[relation, CHILD] == table:
                parent = past.relations[relation, PARENT]
                linked = known_row(past, link_of(past, handle, relation), parent, when)
                at = add_row(past, linked, parent, past.tables[parent, TINY], when, 1.0, out, at)
    return at
