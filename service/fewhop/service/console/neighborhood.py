"""The part of the graph that the console draws around a node."""

import random
from dataclasses import dataclass
from itertools import islice

import numpy as np

from fewhop.core.graph.layouts import CsrView
from fewhop.core.jit import Array
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import Value

FIRST_HOP, SECOND_HOP = 24, 72
"""The most nodes that are drawn at each distance."""
_BRANCHES = 6
_STRANGERS, _STRANGER_DRAWS = 4, 200


@dataclass(frozen=True)
class Dot:
    """One node, as it is drawn."""

    id: str
    label: str | list[str] | float | None
    degree: int
    parent: int | None = None
    """The place in `nodes` of the node through which it was reached."""


@dataclass(frozen=True)
class Neighborhood:
    """All that the console shows of one node of a plain graph."""

    nodes: list[Dot]
    """The node itself, then some of its neighbours (`removed` too), then some of theirs."""
    edges: list[tuple[int, int]]
    """Places in `nodes`: every edge among them that has an end within one hop."""
    features: dict[str, Value]
    stored: bool
    """Whether the node is in the graph without the assumed change."""
    assumed: list[str]
    """The neighbours that it has only by that change."""
    removed: list[str]
    """Those that it loses by that change."""
    strangers: list[Dot]
    """A few nodes of different labels that it has no edge to, drawn at random."""


def of(view: CsrView, id: str, assume: Change) -> Neighborhood:
    """Return what surrounds a node, once `assume` has been laid over the view."""
    stored = view.row(id)
    before = np.empty(0, np.int32) if stored is None else view.neighbors(stored)
    # An unknown node is reported as such, and not as the end of an assumed edge.
    if assume.size and (stored is not None or assume.upsert_nodes):
        view = view.apply(assume, "assume.")
    if (center := view.row(id)) is None:
        raise view.unknown_id(id, "id", "Check its spelling.")
    around = view.neighbors(center)
    # What the change touches comes first, so that a hub's cap does not hide it.
    assumed = around[~np.isin(around, before)].tolist()
    removed = before[~np.isin(before, around)].tolist()
    first = list(dict.fromkeys([*assumed, *removed, *around[:FIRST_HOP].tolist()]))[:FIRST_HOP]

    parents: dict[int, int | None] = {center: None} | dict.fromkeys(first, 0)
    branches = min(_BRANCHES, SECOND_HOP // max(len(first), 1))
    for place, row in enumerate(first, 1):
        further = view.neighbors(row)
        further = further[~np.isin(further, around)][: len(parents) + branches].tolist()
        unseen = (other for other in further if other not in parents)
        parents |= dict.fromkeys(islice(unseen, branches), place)

    rows = np.array(list(parents))
    edges = [
        (place, other)
        for place, row in enumerate([center, *first])
        for other in np.flatnonzero(np.isin(rows, view.neighbors(row))).tolist()
        if other > place
    ]
    return Neighborhood(
        nodes=[_dot(view, row, parent) for row, parent in parents.items()],
        edges=edges,
        features=view.features(center),
        stored=stored is not None,
        assumed=list(map(view.id, assumed)),
        removed=list(map(view.id, removed)),
        strangers=_strangers(view, center, np.union1d(around, before)),
    )


def _strangers(view: CsrView, center: int, around: Array) -> list[Dot]:
    by_label: dict[str, Dot] = {}
    for row in random.sample(range(view.rows), min(_STRANGER_DRAWS, view.rows)):
        if len(by_label) == _STRANGERS:
            break
        label = view.label(row)
        if label in (None, []) or str(label) in by_label or row == center or row in around:
            continue
        if view.row(view.id(row)) == row:  # or it was removed
            by_label[str(label)] = _dot(view, row)
    order = float if view.schema.task().kind == "regression" else str
    return [by_label[label] for label in sorted(by_label, key=order)]


def _dot(view: CsrView, row: int, parent: int | None = None) -> Dot:
    return Dot(view.id(row), view.label(row), len(view.neighbors(row)), parent)
