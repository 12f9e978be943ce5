"""Finds the columns of labels and splits among the node tables, and reads them for every node."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewhop.core.errors import FewhopError, flag, quoted
from fewhop.core.jit import Array
from fewhop.core.schema.labels import NO_LABEL, Label
from fewhop.core.schema.task import Split
from fewhop.training.data.splits import random_split
from fewhop.training.data.tables import splits
from fewhop.training.data.tables.headers import LABEL_NAMES
from fewhop.training.data.tables.labels import read_labels, read_numbers
from fewhop.training.data.tables.nodes import Nodes
from fewhop.training.data.tables.reading import Reading, counted
from fewhop.training.data.tables.table import key, listed_names, no_column


@dataclass(frozen=True)
class Placed:
    """A node table, and the row in the graph of each of its own."""

    nodes: Nodes
    rows: Array


def locate(name: str, tables: Sequence[Placed]) -> tuple[Placed, int] | None:
    found = ((each, each.nodes.table.find(name)) for each in tables)
    return next(((each, at) for each, at in found if at is not None), None)


def require(name: str, option: str, tables: Sequence[Placed]) -> tuple[Placed, int]:
    if found := locate(name, tables):
        return found
    raise no_column(name, option, (each.nodes.table for each in tables))


def is_regression(tables: Sequence[Placed], reading: Reading) -> bool:
    """As --kind says, or else as the live graph or an exported table has it."""
    kind = reading.options.kind
    if live := reading.live:
        if kind and live.snapshot.regression != (kind == "regression"):
            labels = "numbers" if live.snapshot.regression else "classes"
            raise FewhopError(
                f"The graph's labels are {labels}. Leave --kind out, or train into a new folder."
            )
        return live.snapshot.regression
    exported = tables[0].nodes.table.exported if tables else None
    return kind == "regression" if kind else bool(exported and exported.regression)


def read_targets(
    tables: Sequence[Placed], hashes: Array, reading: Reading
) -> tuple[list[Label], Array]:
    """The classes, and each node's LABEL and STATE."""
    classes: list[Label] = []
    codes = np.full(len(hashes), -1, np.int32)
    if columns := _label_columns(tables, reading):
        home = columns[0][0]
        if any(each is not home for each, _ in columns):
            raise FewhopError("--label: the columns of several labels must be in one file.")
        source = home.nodes.table, [c for _, c in columns], reading
        if is_regression(tables, reading):
            codes[home.rows] = read_numbers(*source)
        else:
            classes, codes[home.rows] = read_labels(*source)
        for _, position in columns:
            home.nodes.take(position, "label", reading, f"{(codes != NO_LABEL).sum():,} labelled")

    labelled = codes != NO_LABEL
    groups = codes if classes and isinstance(classes[0], str) else np.where(labelled, 0, -1)
    seed = reading.options.split_seed
    if (states := _stated_splits(tables, labelled, reading)) is None:
        states = random_split(groups, hashes, f"split {seed}")
    if reading.merging:  # a change has no splits
        states = np.full(len(codes), Split.WRITTEN)
    states = np.where(labelled, states, Split.UNUSED)
    if (states == Split.TRAIN).any() and not (states == Split.VALID).any():
        training = np.where(states == Split.TRAIN, groups, -1)
        drawn = random_split(training, hashes, f"split {seed}", (0.8, 1))
        if (drawn == Split.VALID).any():
            states = np.where(training >= 0, drawn, states)
            reading.warn(
                "There is no validation split. A fifth of the training nodes serve as one."
            )
    if unused := int((labelled & (states == Split.UNUSED)).sum()):
        reading.warn(f"Left out {counted(unused, 'label')} of nodes that are in no split.")
    return classes, np.stack([np.where(states == Split.UNUSED, -1, codes), states], axis=1)


def _label_columns(tables: Sequence[Placed], reading: Reading) -> list[tuple[Placed, int]]:
    names = reading.options.label
    for first in tables[:1]:
        table = first.nodes.table
        if table.exported and not names:
            return [(first, 1)]
        if not table.named and len(table.headings) == 2:  # whatever the user calls it
            return [(first, at) for at in first.nodes.unread]
    if names:
        apart = listed_names(names, (each.nodes.table for each in tables))
        return [require(name, "--label", tables) for name in apart]
    taken = reading.live.feature_schema.fields if reading.live else {}
    return [
        (each, at)
        for each in tables
        for at in each.nodes.unread
        if (name := each.nodes.table.headings[at].name) not in taken and key(name) in LABEL_NAMES
    ][:1]


def _stated_splits(tables: Sequence[Placed], labelled: Array, reading: Reading) -> Array | None:
    states = np.zeros(len(labelled), np.int32)
    if found := _split_column(tables, reading):
        home, position = found
        home.nodes.take(position, "split", reading)
        table = home.nodes.table
        if (named := splits.from_words(table, position, reading)) is not None:
            states[home.rows] = named
        else:
            states[home.rows] = splits.from_times(table, position, labelled[home.rows], reading)
            reading.periods = states
        return states
    for home in tables:
        table = home.nodes.table
        masks = {
            state: at
            for state, names in splits.MASK_NAMES.items()
            for at in map(table.find, names)
            if at is not None and at in home.nodes.unread
        }
        if Split.TRAIN in masks:
            for position in masks.values():
                home.nodes.take(position, "split", reading)
            states[home.rows] = splits.from_masks(table, masks, reading)
            return states
    for home in tables:
        names = (home.nodes.table.headings[at].name for at in home.nodes.unread)
        for name in [name for name in names if splits.LIKE_A_MASK.fullmatch(key(name))][:1]:
            reading.warn(
                f"{home.nodes.table.name}: {quoted(name)} is taken as a feature. For a split, name "
                "such columns train_mask, val_mask and test_mask."
            )
    return None


def _split_column(tables: Sequence[Placed], reading: Reading) -> tuple[Placed, int] | None:
    if reading.options.split is not None:
        return require(reading.options.split, "--split", tables)
    for home in tables:
        table = home.nodes.table
        if table.exported:
            return (home, 2) if 2 in home.nodes.unread and 1 not in home.nodes.unread else None
        for at in home.nodes.unread:
            name = table.headings[at].name
            if key(name) in splits.SPLIT_NAMES and splits.names_splits(table, at):
                return home, at
            if key(name) == "split":
                reading.warn(
                    f"{table.name}: {quoted(name)} does not hold train, valid and test, so it is "
                    f"taken as a feature. To split by it in ascending order, add "
                    f"{flag('split', name)}."
                )
    return None
