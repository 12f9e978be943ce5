"""Finds the stored row that each row of a file is, in a log that has gained columns or links.

What was added does not count in a row's key, so rows that differ in nothing else are copies, whose
keys follow each other in the order in which they came. A file may have them in another order.
"""

from collections.abc import Iterator

import numpy as np

from fewhop.core.graph.data import NO_ROW, TableData, find_keys
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.columns import widened
from fewhop.training.data.columns.align import aligned

_UNUSED_KEYS = np.uint64(1 << 63)
"""No row has a key from this on."""


def live_keys(live: Snapshot, data: Snapshot, name: str) -> Array:
    """Return the key that each version in `data.history(name)` has, or would have, in `live`."""
    theirs = data.history(name)
    if theirs.schema.id or not live.schema.tables[name].added:
        return theirs.keys
    ours = live.history(name)
    columns = dict(_added_cells(live, data, ours, theirs))
    filled = [column for column in columns if f"{name}.{column}" not in live.schema.unfilled]
    matches, is_taken = np.full(len(theirs), NO_ROW), np.zeros(len(ours), bool)
    first_keys = _first_copies(ours.keys), _first_copies(theirs.keys)
    # The closest matches are made first. In the others, an empty cell goes with any value.
    for compared in (list(columns), filled, []):
        free, wanting = np.flatnonzero(~is_taken), np.flatnonzero(matches == NO_ROW)
        hashes = [
            _hashed(np.stack([first_keys[side], *(columns[each][side] for each in compared)], 1))
            for side in (0, 1)
        ]
        found = find_keys(_numbered(hashes[0][free]), _numbered(hashes[1][wanting]))
        wanting, found = wanting[found != NO_ROW], free[found[found != NO_ROW]]
        fits = np.ones(len(found), bool)
        for stored, given in ((pair[0][found], pair[1][wanting]) for pair in columns.values()):
            fits &= (stored == given) | (stored == 0) | (given == 0)
        matches[wanting[fits]], is_taken[found[fits]] = found[fits], True
    unused = _UNUSED_KEYS + np.arange(len(theirs), dtype=np.uint64)
    return np.where(matches == NO_ROW, unused, np.append(ours.keys, _UNUSED_KEYS)[matches])


def parent_keys(table: TableData, column: str, parent: TableData) -> Array:
    """Return the key of the row that each row links to, or 0 where it links to none."""
    return np.asarray(np.append(parent.keys, np.uint64(0))[table.links(column)])


def _added_cells(
    live: Snapshot, data: Snapshot, ours: TableData, theirs: TableData
) -> Iterator[tuple[str, tuple[Array, Array]]]:
    """Yield each added column that both have, with a hash of its cell on each side, or else 0."""
    features, values = aligned(theirs.schema.features, theirs.values, onto=ours.schema.features)
    stored = widened(ours.values, len(features.columns))
    for column in ours.schema.added:
        if parent := theirs.schema.links.get(column):
            before = parent_keys(ours, column, live.table(parent))
            yield column, (before, parent_keys(theirs, column, data.table(parent)))
        elif column in theirs.schema.features.fields:
            positions = features.fields[column].positions
            yield column, (_cell_hashes(stored[:, positions]), _cell_hashes(values[:, positions]))


def _cell_hashes(values: Array) -> Array:
    """Hash each row of the float32 `values` of one field. A set lacks members that came later."""
    bits = np.ascontiguousarray(np.nan_to_num(values) + np.float32(0)).view(np.uint32)
    return np.where(np.isnan(values).all(1), np.uint64(0), _hashed(bits) | np.uint64(1))


def _hashed(numbers: Array) -> Array:
    """Return a uint64 for each row of a matrix of unsigned integers."""
    factors = np.random.default_rng(0).integers(1 << 63, size=numbers.shape[1], dtype=np.uint64)
    return np.asarray((numbers * (2 * factors + 1)).sum(1, dtype=np.uint64))


def _first_copies(keys: Array) -> Array:
    """Return the key of each row's first copy, given a log's keys in ascending order."""
    is_first = np.append(True, np.diff(keys) != 1)[: len(keys)]
    return np.asarray(keys[is_first][np.cumsum(is_first) - 1])


def _numbered(hashes: Array) -> Array:
    """Make hashes distinct, by adding to each how many equal ones come before it."""
    order = np.argsort(hashes, kind="stable")
    numbered = hashes.copy()
    repeats = np.arange(len(hashes)) - hashes[order].searchsorted(hashes[order])
    numbered[order] += repeats.astype(np.uint64)
    return numbered
