"""Finds the columns of labels and splits among the node tables, and reads them for every node."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.core.graph.data import LabelContent
from fewhop.core.jit import Array
from fewhop.core.schema.ids import hash_ids
from fewhop.core.schema.labels import NO_LABEL
from fewhop.core.schema.task import Split
from fewhop.training.data.columns import splits
from fewhop.training.data.columns.labels import LabelColumn, read_label_column
from fewhop.training.data.columns.source_table import require_column
from fewhop.training.data.dataset.edge_list.nodes import Nodes
from fewhop.training.data.sources.headers import LABEL_NAMES
from fewhop.training.data.sources.reading import Reading, counted
from fewhop.training.data.sources.table import key, listed_names

_EXPORTED_LABEL, _EXPORTED_SPLIT = 1, 2
"""An exported table of nodes has these columns right after its ids."""


@dataclass(frozen=True)
class NodeLabels:
    """The label and the split of every node. One that is in no split has no label."""

    column: LabelColumn
    split: Array
    periods: Array | None
    """Under a split by time, the `Split` of each node's time, whether or not it has a label."""

    def content(self) -> LabelContent:
        rows = np.arange(len(self.split))
        return LabelContent(
            rows=rows, classes=self.column.classes, codes=self.column.codes, split=self.split
        )


def read_node_labels(tables: Sequence[Nodes], ids: Sequence[str], reading: Reading) -> NodeLabels:
    """Read the labels and the split of the nodes that have `ids`. Either may have no column."""
    labels = _read_labels(tables, len(ids), reading)
    labelled, strata = labels.codes != NO_LABEL, labels.strata()
    hashes, seed = hash_ids(ids), reading.options.split_seed

    split, periods = _stated_splits(tables, labelled, reading)
    if reading.merging:  # A change has no splits.
        split = np.full(len(ids), Split.WRITTEN)
    elif split is None:
        split = splits.by_lot(strata, hashes, seed)
    split = np.where(labelled, split, Split.UNUSED)

    training = split == Split.TRAIN
    if training.any() and not (split == Split.VALID).any():
        drawn = splits.by_lot(np.where(training, strata, -1), hashes, seed, ends=(0.8, 1))
        if (drawn == Split.VALID).any():
            split = np.where(training, drawn, split)
            reading.warn(
                "There is no validation split. A fifth of the training nodes serve as one."
            )
    if unused := int((labelled & (split == Split.UNUSED)).sum()):
        reading.warn(f"Left out {counted(unused, 'label')} of nodes that are in no split.")
    codes = np.where(split == Split.UNUSED, NO_LABEL, labels.codes)
    return NodeLabels(replace(labels, codes=codes), split, periods)


def _read_labels(tables: Sequence[Nodes], nodes: int, reading: Reading) -> LabelColumn:
    codes = np.full(nodes, NO_LABEL, np.int32)
    columns, regression = _label_columns(tables, reading), _is_regression(tables, reading)
    if not columns:
        return LabelColumn("regression" if regression else "classification", (), codes)
    source, positions = columns[0][0], [position for _, position in columns]
    if any(each is not source for each, _ in columns):
        raise FewhopError(f"{option('label')}: the columns of several labels must be in one file.")
    labels = read_label_column(source, positions, regression=regression, is_new=not reading.live)
    codes[source.rows] = labels.codes
    for position in positions:
        source.claim(position, "label", f"{(codes != NO_LABEL).sum():,} labelled")
    return LabelColumn(labels.kind, labels.classes, codes)


def _is_regression(tables: Sequence[Nodes], reading: Reading) -> bool:
    """Say whether labels are numbers: by the live graph, or else the options, or else an export."""
    stated = reading.options.kind
    if reading.live:
        regression = reading.live_task_kind == "regression"
        if stated and regression != (stated == "regression"):
            raise FewhopError(
                f"The graph's labels are {'numbers' if regression else 'classes'}. Leave "
                f"{option('kind')} out, or train into a new folder."
            )
        return regression
    if stated:
        return stated == "regression"
    exported = tables[0].table.exported if tables else None
    return exported is not None and exported.regression


def _named_column(name: str, setting: str, tables: Sequence[Nodes]) -> tuple[Nodes, int]:
    index, position = require_column(name, setting, tables)
    return tables[index], position


def _label_columns(tables: Sequence[Nodes], reading: Reading) -> list[tuple[Nodes, int]]:
    """Find the columns that the options name, or else the first that is named like a label."""
    names = reading.options.label
    if tables:
        first = tables[0]
        if first.table.exported and not names:
            return [(first, _EXPORTED_LABEL)]
        if not first.table.named and len(first.table.headings) == 2:  # whatever the user calls it
            return [(first, position) for position in first.unread]
    if names:
        apart = listed_names(names, (each.table for each in tables))
        return [_named_column(name, "label", tables) for name in apart]
    for each in tables:
        for position in each.unread:
            name = each.name(position)
            if key(name) in LABEL_NAMES and name not in reading.fields:
                return [(each, position)]
    return []


def _stated_splits(
    tables: Sequence[Nodes], labelled: Array, reading: Reading
) -> tuple[Array | None, Array | None]:
    """Return each node's split if the tables state one, and the same again if that is by time."""
    split = np.full(len(labelled), Split.UNUSED, np.int32)
    if found := _split_column(tables, reading):
        source, position = found
        source.claim(position, "split")
        if (named := splits.from_words(source.table, position, reading)) is not None:
            split[source.rows] = named
            return split, None
        own_labelled = labelled[source.rows]
        split[source.rows] = splits.from_times(source.table, position, own_labelled, reading)
        return split, split
    for source in tables:
        masks = _mask_columns(source)
        if Split.TRAIN in masks:
            for position in masks.values():
                source.claim(position, "split")
            split[source.rows] = splits.from_masks(source.table, masks, reading)
            return split, None
    for source in tables:
        _warn_of_unread_mask(source)
    return None, None


def _split_column(tables: Sequence[Nodes], reading: Reading) -> tuple[Nodes, int] | None:
    if reading.options.split is not None:
        return _named_column(reading.options.split, "split", tables)
    for source in tables:
        if source.table.exported:  # Its split is that of its own labels, and of no others.
            applies = _EXPORTED_SPLIT in source.unread and _EXPORTED_LABEL not in source.unread
            return (source, _EXPORTED_SPLIT) if applies else None
        for position in source.unread:
            name = source.name(position)
            if key(name) in splits.SPLIT_NAMES and splits.names_splits(source.table, position):
                return source, position
            if key(name) == "split":
                reading.warn(
                    f"{source.table.name}: {quoted(name)} does not hold train, valid and test, so "
                    "it is taken as a feature. To split by it in ascending order, add "
                    f"{option('split', name)}."
                )
    return None


def _mask_columns(source: Nodes) -> dict[Split, int]:
    """Find columns such as train_mask, which say for each node whether it is in one split."""
    return {
        split: position
        for split, names in splits.MASK_NAMES.items()
        for position in map(source.table.find, names)
        if position is not None and position in source.unread
    }


def _warn_of_unread_mask(source: Nodes) -> None:
    for name in map(source.name, source.unread):
        if splits.LIKE_A_MASK.fullmatch(key(name)):
            source.reading.warn(
                f"{source.table.name}: {quoted(name)} is taken as a feature. For a split, name "
                "such columns train_mask, val_mask and test_mask."
            )
            return
