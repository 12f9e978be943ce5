"""The table that finds the row of a node's id."""

import numpy as np
from xxhash import xxh3_64_intdigest

from fewhop.core.jit import Array, kernel

_EMPTY = -1


class IdTable:
    """A hash table with linear probing over packed ids. It holds no Python object for a node."""

    def __init__(self, text: Array, offsets: Array, hashes: Array) -> None:
        """Index ids whose UTF-8 lies in `text` between `offsets`, and which have these `hashes`."""
        slots = np.full(2 << len(hashes).bit_length(), _EMPTY, np.int32)
        _fill(slots, hashes)
        self._mask = len(slots) - 1
        # A memoryview is indexed several times as fast as an array.
        self._slots, self._text, self._offsets = slots.data, text.data, offsets.data

    def row(self, node_id: str) -> int | None:
        """Return the row of an id, or None if there is none."""
        wanted = node_id.encode()
        slot = xxh3_64_intdigest(wanted) & self._mask
        while (row := self._slots[slot]) != _EMPTY:
            if self._text[self._offsets[row] : self._offsets[row + 1]] == wanted:
                return row
            slot = (slot + 1) & self._mask
        return None

    def id(self, row: int) -> str:
        """Return the id of a row."""
        return str(self._text[self._offsets[row] : self._offsets[row + 1]], "utf-8")


@kernel
def _fill(slots: Array, hashes: Array) -> None:
    mask = len(slots) - 1
    for row in range(len(hashes)):
        slot = np.int64(hashes[row] & np.uint64(mask))
        while slots[slot] != _EMPTY:
            slot = (slot + 1) & mask
        slots[slot] = row
