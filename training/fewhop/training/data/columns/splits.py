"""Says which split each label belongs to: as a column states it, by time, or by lot."""

import re

import numpy as np

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.core.jit import Array
from fewhop.core.schema.task import Split
from fewhop.training.data.columns.missing import without_gaps
from fewhop.training.data.columns.reader import ColumnReader, LeftOut
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import Table, key
from fewhop.training.data.splits import SPLIT_ENDS, periods_of, random_split

SPLIT_NAMES = ("split", "set", "subset", "partition", "fold")
MASK_NAMES = {
    Split.TRAIN: ("train_mask",),
    Split.VALID: ("val_mask", "valid_mask"),
    Split.TEST: ("test_mask",),
}
LIKE_A_MASK = re.compile(r"(?:is|in)?(?:train|training)(?:idx|index|set)?|(?:val|valid|test)mask")
WORDS = {
    **dict.fromkeys(("train", "training"), Split.TRAIN),
    **dict.fromkeys(("valid", "val", "validation", "validate", "dev"), Split.VALID),
    **dict.fromkeys(("test", "testing", "holdout"), Split.TEST),
    "written": Split.WRITTEN,
    **dict.fromkeys(("unlabelled", "unlabeled", "unused"), Split.UNUSED),
}


def by_lot(strata: Array, keys: Array, seed: int, ends: tuple[float, float] = SPLIT_ENDS) -> Array:
    """Draw each label's split by its key, in the same shares within each of the `strata`."""
    return random_split(strata, keys, f"split {seed}", ends)


def names_splits(table: Table, position: int) -> bool:
    """Say whether a column holds the names of splits, such as train."""
    words = set(map(key, table.cells(position).values))
    return bool(words & {"train", "training"}) or (
        key(table.headings[position].name) == "split" and bool(words & {*WORDS})
    )


def from_words(table: Table, position: int, reading: Reading) -> Array | None:
    """Return each row's split, or None if the column does not hold their names."""
    cells = without_gaps(table.cells(position), reading)
    if cells.values and WORDS.keys().isdisjoint(map(key, cells.values)):
        return None
    for value in cells.values:
        if key(value) not in WORDS:
            raise table.refusal(position, value, "but a split is train, valid or test.")
    states = np.array([WORDS[key(value)] for value in cells.values], np.int32)
    return cells.spread(states, Split.UNUSED)


def from_times(table: Table, position: int, labelled: Array, reading: Reading) -> Array:
    """Return each row's split by its time. The earliest 60% of the labels train."""
    times = _times(table, position, reading)
    if (periods := periods_of(times, known := times[labelled & ~np.isnan(times)])) is None:
        raise FewhopError(
            f"{table.name}: column {quoted(table.headings[position].name)} has {len(set(known))} "
            "values among the labelled nodes, and a split by time needs three or more."
        )
    return np.where(np.isnan(times), Split.UNUSED, periods)


def from_masks(table: Table, masks: dict[Split, int], reading: Reading) -> Array:
    """Return each row's split, from a column of true and false for each split."""
    states = None
    for state, position in masks.items():
        chosen = ColumnReader(table, position, reading, None).read().values[:, 0] == 1
        states = np.zeros(len(chosen), np.int32) if states is None else states
        if overlap := np.count_nonzero(states[chosen]):
            raise FewhopError(f"{table.name}: {overlap:,} nodes are in more than one split's mask.")
        states[chosen] = state
    assert states is not None
    return states


def _times(table: Table, position: int, reading: Reading) -> Array:
    try:
        encoded = ColumnReader(table, position, reading, None).read(judge=False)
        if encoded.columns[0].kind in ("number", "date"):
            return encoded.values[:, 0]
    except LeftOut:
        pass
    raise FewhopError(
        f"{option('split')}: column {quoted(table.headings[position].name)} of {table.name} must "
        "hold train, valid and test, or else dates or numbers to split by time."
    )
