"""A graph that comes as arrays, as public sets and PyG have it, and the checks on those."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewhop.core.errors import listed, option, quoted
from fewhop.core.graph.building import build_snapshot
from fewhop.core.graph.data import LabelContent, TableContent
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.columns import FeatureSchema, as_text
from fewhop.core.schema.graph import EDGES, NODES, GraphSchema
from fewhop.core.schema.ids import hash_ids
from fewhop.core.schema.labels import NO_LABEL, Label, combinations, number_codes
from fewhop.core.schema.task import Split, TaskKindName
from fewhop.training.data.splits import hash_shuffle, random_split
from fewhop.training.data.task import MANY_VALUES, without_unknown
from fewhop.training.data_options import LabelKind

_SPLITS = {"training": Split.TRAIN, "validation": Split.VALID, "test": Split.TEST}
_SPLIT_OR_FEATURES = re.compile("(?i)train|val|test|split|fold|mask|feat|attr|emb|weight")


@dataclass(frozen=True)
class Arrays:
    """What each reader of arrays gives. A node is known by its row."""

    edges: Array  # [2, edges] of rows
    labels: Array  # [nodes] of numbers or text, or [nodes, classes] of 0 and 1
    features: Array | None = None  # [nodes, columns], with NaN for what is missing
    splits: Sequence[Array | None] = (None, None, None)  # training, validation, test: masks or rows
    ids: Sequence[object] | None = None
    schema: FeatureSchema | None = None
    edge_features: Array | None = None  # [edges, columns], with NaN for what is missing
    unread: Sequence[str] = ()  # the names of what else the source holds

    def snapshot(
        self, kind: LabelKind | None = None, allowed: Sequence[str] = ()
    ) -> tuple[Snapshot, list[str]]:
        """Check the arrays and build the graph. It raises ValueError if they are no graph.

        Returns the graph, and a warning for each thing that was left out or chosen.
        """
        warnings: list[str] = []
        if unread := list(filter(_SPLIT_OR_FEATURES.search, self.unread)):
            warnings.append(
                f"Left out {listed(map(quoted, unread))}. If it is a split or features, "
                "give it a name that fewhop reads."
            )
        given = np.asarray(self.labels)
        given = given[:, 0] if given.ndim == 2 and given.shape[1] == 1 else given
        classes, codes = ((), _numbers(given)) if kind == "regression" else _labels(given, warnings)
        numbered = given.ndim == 1 and given.dtype.kind in "iuf"
        # Classes are numbered without gaps, and amounts seldom are.
        if kind is None and numbered and MANY_VALUES < len(classes) < np.nanmax(given):
            warnings.append(
                f"The labels are read as {len(classes):,} classes. {_regression_advice()}."
            )
        if len(codes) == 0:
            raise ValueError("it has no nodes")
        ids = _ids(self.ids, len(codes))
        features = _features(self.features, ids, warnings)
        edges = _edges(np.asarray(self.edges), len(ids), warnings)
        states = _states(self.splits, codes, ids, warnings)
        schema = self.schema or FeatureSchema.numbered(features.shape[1])
        values = _edge_features(self.edge_features, edges.shape[1], warnings)
        names = schema.edge_columns or tuple(f"e{index}" for index in range(values.shape[1]))
        schema = schema.replaced(edge_columns=names, allowed=tuple(allowed))
        labels = LabelContent(
            rows=np.arange(len(ids)), classes=tuple(classes), codes=codes, split=states
        )
        tables = {
            NODES: TableContent(ids=ids, values=features),
            EDGES: TableContent(links=edges, values=values),
        }
        graph_schema = GraphSchema.of_plain_graph(schema, _task_kind(kind, classes))
        return build_snapshot(graph_schema, tables, {graph_schema.task().name: labels}), warnings


def _task_kind(stated: LabelKind | None, classes: Sequence[Label]) -> TaskKindName:
    if stated == "regression":
        return "regression"
    return "multilabel" if classes and isinstance(classes[0], tuple) else "classification"


def _regression_advice() -> str:
    return f"To predict a number, add {option('kind', 'regression')}"


def _numbers(labels: Array) -> Array:
    if labels.ndim != 1:
        raise ValueError(f"labels must be one number for each node, but have shape {labels.shape}")
    with np.errstate(over="ignore"):
        values = _numeric(labels, "labels").astype(np.float32)
    if len(infinite := np.flatnonzero(np.isinf(values))):
        raise ValueError(f"the label of node {infinite[0]} is beyond ±3.4e38")
    return number_codes(values)


def _labels(labels: Array, warnings: list[str]) -> tuple[Sequence[Label], Array]:
    if labels.ndim == 2 and labels.dtype.kind in "biuf":
        flags = np.where(labels < 0, np.nan, labels.astype(np.float32))
        if not np.isin(flags[~np.isnan(flags)], (0, 1)).all():
            raise ValueError(f"labels of shape {labels.shape} must be 0 or 1 for each class")
        names = list(map(str, range(labels.shape[1])))
        return combinations(without_unknown(flags, names, warnings.append), names)
    if labels.ndim != 1:
        raise ValueError(f"labels must be one class for each node, but have shape {labels.shape}")
    if labels.dtype.kind in "US":
        labels = np.char.strip(labels.astype(str))
        known = ~np.isin(labels, ("", "nan", "<NA>"))  # as NumPy makes text of a gap
    else:
        known = _numeric(labels, "labels") >= 0
        labels = np.where(known, labels, 0)
        if not _whole(labels):
            raise ValueError(
                f"some labels are not whole numbers, so they are no classes. {_regression_advice()}"
            )
        labels = labels.astype(np.int64)
    values, inverse = np.unique(labels[known], return_inverse=True)
    names = [as_text(value) for value in values.tolist()]
    codes = np.full(len(labels), -1, np.int32)
    codes[known] = np.argsort(np.argsort(names))[inverse]
    return sorted(names), codes


def _ids(given: Sequence[object] | None, count: int) -> list[str]:
    if given is None:
        return list(map(str, range(count)))
    if len(given) != count:
        raise ValueError(f"there are {len(given):,} ids, but {count:,} labels")
    try:
        ids = list(map(as_text, given))
    except ValueError as error:
        raise ValueError(f"each id {error}") from error
    if len(set(ids)) < count:
        raise ValueError(f"the id {quoted(Counter(ids).most_common(1)[0][0])} is used twice")
    return ids


def _features(given: Array | None, ids: list[str], warnings: list[str]) -> Array:
    if given is None:
        return np.empty((len(ids), 0), np.float32)
    given = _numeric(np.asarray(given), "features")
    if given.ndim not in (1, 2) or len(given) != len(ids):
        raise ValueError(f"features have shape {given.shape}, but there are {len(ids):,} labels")
    with np.errstate(over="ignore"):
        features = np.array(given if given.ndim == 2 else given[:, None], np.float32, order="C")
    if len(infinite := np.argwhere(np.isinf(features))):
        row, column = infinite[0]
        raise ValueError(f"feature {column} of node {quoted(ids[row])} is beyond ±3.4e38")
    if missing := int(np.isnan(features).sum()):
        warnings.append(f"{missing:,} feature values are NaN, and count as missing.")
    return features


def _edges(edges: Array, count: int, warnings: list[str]) -> Array:
    if edges.ndim != 2 or len(edges) != 2:
        raise ValueError(f"edges must be pairs of node numbers, but have shape {edges.shape}")
    edges = _rows(edges, count, "edges")
    if loops := int((edges[0] == edges[1]).sum()):
        warnings.append(f"{loops:,} edges from a node to itself were left out.")
    return edges


def _edge_features(given: Array | None, count: int, warnings: list[str]) -> Array:
    if given is None:
        return np.empty((count, 0), np.float32)
    given = _numeric(np.asarray(given), "edge features")
    if given.ndim not in (1, 2) or len(given) != count:
        raise ValueError(f"edge features have shape {given.shape}, but there are {count:,} edges")
    with np.errstate(over="ignore"):
        values = np.asarray(given if given.ndim == 2 else given[:, None], np.float32, order="C")
    if len(infinite := np.argwhere(np.isinf(values))):
        raise ValueError(f"feature {infinite[0, 1]} of edge {infinite[0, 0]} is beyond ±3.4e38")
    if missing := np.count_nonzero(np.isnan(values)):
        warnings.append(f"{missing:,} edge feature values are NaN, and count as missing.")
    return values


def _states(
    splits: Sequence[Array | None], codes: Array, ids: list[str], warnings: list[str]
) -> Array:
    count, labelled = len(codes), codes != NO_LABEL
    states = np.full(count, Split.UNUSED, np.int32)
    given = {name: np.asarray(s) for name, s in zip(_SPLITS, splits, strict=True) if s is not None}
    for name, split in given.items():
        mask = _mask(split, count, f"the {name} split")
        if overlap := int((states[mask] != Split.UNUSED).sum()):
            raise ValueError(f"{overlap:,} nodes of the {name} split are in another split too")
        states[mask] = _SPLITS[name]
    states[~labelled] = Split.UNUSED
    if any(split.ndim == 2 and split.shape[1] > 1 for split in given.values()):
        warnings.append("There are several splits. The first one is used.")

    hashes = hash_ids(ids)
    if not given:  # drawn by id, so that every release of a graph has the same test nodes
        states = random_split(np.where(labelled, 0, -1), hashes, "split", (0.3, 0.5))
    elif "validation" not in given:
        order = hash_shuffle(np.flatnonzero(states == Split.TRAIN), hashes, "split")
        states[order[: len(order) // 5]] = Split.VALID
        warnings.append("There is no validation split. A fifth of the training nodes serve as one.")
    if unused := int((labelled & (states == Split.UNUSED)).sum()):
        warnings.append(f"{unused:,} labels are in no split, and were left out.")
    return states


def _mask(split: Array, count: int, what: str) -> Array:
    if split.ndim == 2 and count in split.shape:
        split = split[:, 0] if len(split) == count else split[0]
    if split.shape == (count,) and np.isin(split, (0, 1)).all():
        return split.astype(bool)
    if split.ndim != 1 or split.dtype == bool:
        raise ValueError(f"{what} has shape {split.shape}, but there are {count:,} nodes")
    mask = np.zeros(count, bool)
    mask[_rows(split, count, what)] = True
    return mask


def _rows(rows: Array, count: int, what: str) -> Array:
    if not _whole(_numeric(rows, what)):
        raise ValueError(f"{what} must hold node numbers, but some are not whole")
    if len(outside := rows[(rows < 0) | (rows >= count)]):
        raise ValueError(f"node {outside[0]} is in {what}, but nodes are numbered 0 to {count - 1}")
    return rows.astype(np.int64, copy=False)


def _numeric(array: Array, what: str) -> Array:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{what} must hold numbers, not values of type {array.dtype}")
    return array


def _whole(array: Array) -> bool:
    return array.dtype.kind != "f" or bool((np.isfinite(array) & (array == array.round())).all())
