"""Builds the snapshot of a plain graph from its table of nodes and its table of edges."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fewhop.core.graph.csr.layers import LABEL, STATE
from fewhop.core.graph.csr.snapshot import CsrSnapshot
from fewhop.core.graph.data import LabelContent, TableContent
from fewhop.core.graph.texts import Texts
from fewhop.core.jit import Array, frozen
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.graph import EDGES, NODES, GraphSchema
from fewhop.core.schema.labels import NO_LABEL
from fewhop.core.schema.task import Split


def build_snapshot(
    schema: GraphSchema, tables: Mapping[str, TableContent], by_task: Mapping[str, LabelContent]
) -> CsrSnapshot:
    """Build an undirected graph with no loops. A label that is in no split is left out."""
    labels = by_task[schema.task().name]
    nodes, edges = tables[NODES], tables[EDGES]
    marks = np.empty((len(nodes), 2), np.int32)
    marks[:, LABEL], marks[:, STATE] = NO_LABEL, Split.UNUSED
    used = labels[labels.split != Split.UNUSED]
    marks[used.rows, LABEL], marks[used.rows, STATE] = used.codes, used.split
    snapshot = CsrSnapshot.build(
        ids=nodes.ids,
        edges=edges.links,
        features=nodes.values,
        labels=marks,
        schema=schema.tables[NODES].features,
        classes=labels.classes,
        edge_features=edges.values,
    )
    regression = schema.task().kind == "regression"
    return replace(snapshot, regression=regression, texts=Texts.of(nodes.texts))


def with_columns(snapshot: CsrSnapshot, schema: FeatureSchema, values: Array) -> CsrSnapshot:
    """Return the same graph with other columns, of which `values` are the nodes'.

    The schema has to name every column that the edges have. Those that it adds are empty.
    """
    own, wanted = snapshot.feature_schema.edge_columns, schema.edge_columns
    edge_values = snapshot.edge_features
    if own != wanted:
        edge_values = np.full((len(snapshot.arrays.indices), len(wanted)), np.nan, np.float32)
        for position, name in enumerate(own):
            edge_values[:, wanted.index(name)] = snapshot.edge_features[:, position]
    return replace(
        snapshot,
        arrays=snapshot.arrays._replace(features=frozen(values)),
        feature_schema=schema,
        edge_features=frozen(edge_values),
    )
