"""What `fewhop inspect` shows of a dataset."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.csr.layers import LABEL, STATE
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.schema.columns import decimal
from fewhop.core.schema.labels import NO_LABEL, code_numbers
from fewhop.core.schema.task import Split
from fewhop.training.data.datasets.dataset import Dataset
from fewhop.training.data.tables.reading import Role
from fewhop.training.data.task import class_counts, fitting_metric, membership

_SAMPLE_EDGES = 1_000_000


class Spread(BaseModel):
    min: int | float
    median: float
    mean: float
    max: int | float


class Summary(BaseModel):
    nodes: int
    edges: int
    repeated_edges: int | None
    """Rows that name a pair again, in either direction."""
    features: int
    """Each element of a vector and each member of a set counts."""
    edge_columns: list[str]
    classes: list[str]
    class_counts: dict[str, int]
    multilabel: bool
    values: Spread | None
    """Of labels that are numbers."""
    labelled: int
    splits: dict[str, int]
    metric: str
    isolated: int
    components: int
    largest_component: int
    degrees: Spread
    homophily: float | None
    """Of the edges between labelled nodes, the share whose ends have a class in common, or the
    correlation of their numbers."""
    homophily_by_chance: float | None
    columns: list[Role]
    warnings: list[str]
    node: dict[str, Any] | None


def summarise(dataset: Dataset, node: str | None = None) -> Summary:
    snapshot = dataset._snapshot
    indptr, indices, _, _, labels = snapshot.arrays
    degrees, codes, states = np.diff(indptr), labels[:, LABEL], labels[:, STATE]
    codes = codes[labelled := codes != NO_LABEL]
    counts, states = class_counts(snapshot.examples(), codes), states[labelled]
    training = class_counts(
        snapshot.examples(), codes[np.isin(states, (Split.TRAIN, Split.WRITTEN))]
    )
    adjacency = csr_array((np.ones(len(indices), bool), indices, indptr), (snapshot.nodes,) * 2)
    sizes = np.bincount(connected_components(adjacency, connection="strong")[1])
    homophily, by_chance = _homophily(snapshot, list(counts))
    metric = "r2" if snapshot.regression else fitting_metric(training, snapshot.multilabel, None)
    return Summary(
        nodes=snapshot.nodes,
        edges=snapshot.edges,
        repeated_edges=dataset._edge_rows and dataset._edge_rows - snapshot.edges,
        features=snapshot.feature_schema.features,
        edge_columns=list(snapshot.feature_schema.edge_columns),
        classes=list(counts),
        class_counts=counts,
        multilabel=snapshot.multilabel,
        values=_spread(code_numbers(codes), decimal)
        if snapshot.regression and len(codes)
        else None,
        labelled=len(codes),
        splits={
            Split(state).name.lower(): int(count)
            for state, count in enumerate(np.bincount(states, minlength=Split.WRITTEN))
            if state != Split.UNUSED
        },
        metric=dataset._metric or metric,
        isolated=int((degrees == 0).sum()),
        components=len(sizes),
        largest_component=sizes.max(),
        degrees=_spread(degrees, int),
        homophily=homophily,
        homophily_by_chance=by_chance,
        columns=list(dataset._roles),
        warnings=list(dataset.warnings),
        node=None if node is None else _node(view_of(snapshot), node),
    )


def _spread(values: Array, plain: Callable[[Any], float]) -> Spread:
    middle = {"median": np.median(values), "mean": values.mean(dtype=float)}
    return Spread(min=plain(values.min()), max=plain(values.max()), **middle)


def _homophily(snapshot: Snapshot, names: list[str]) -> tuple[float | None, float | None]:
    ends = snapshot.arrays.labels[:, LABEL][snapshot.pairs()]
    ends = ends[:, (ends != NO_LABEL).all(0)]
    if not ends.size:
        return None, None
    ends = ends[:, :: ends.shape[1] // _SAMPLE_EDGES + 1]
    if snapshot.regression:
        values = code_numbers(ends).astype(float)
        values -= values.mean()
        return (values.prod(0).mean() / values.var(), 0.0) if values.any() else (None, None)
    classes = membership(snapshot.classes, names)

    def share(pairs: Array) -> float:
        return float((classes[pairs[0]].multiply(classes[pairs[1]]).sum(1) > 0).mean())

    return share(ends), share(np.random.default_rng(0).choice(np.sort(ends, None), (2, 100_000)))


def _node(view: GraphView, node_id: str) -> dict[str, Any]:
    if (row := view.row(node_id := view.stored_id(node_id))) is None:
        raise FewhopError(
            f"--node: there is no node {quoted(node_id)}. Ids look like {quoted(view.id(0))}."
        )
    marks = view.record(row)[1]
    return {
        "id": node_id,
        "label": view.label(row),
        "split": Split(marks[STATE]).name.lower() if marks[STATE] else None,
        "neighbors": sorted(map(view.id, view.neighbors(row).tolist())),
        "features": view.features(row),
    }
