"""The table that finds the row of a node's id."""

import numpy as np
from xxhash import xxh3_64_intdigest

from fewhop.core.jit import Array, kernel


class IdTable:
    """An open-addressed table over packed ids, which holds no Python object for each node."""

    def __init__(self, text: Array, offsets: Array, hashes: Array) -> None:
        slots = np.full(2 << len(hashes).bit_length(), -1, np.int32)
        _fill(slots, hashes)
        self._mask = len(slots) - 1
        # A memoryview is indexed several times as fast as an array.
        self._slots, self._text, self._offsets = slots.data, text.data, offsets.data

    def row(self, node_id: str) -> int | None:
        wanted = node_id.encode()
        slot = xxh3_64_intdigest(wanted) & self._mask
        while (row := self._slots[slot]) >= 0:
            if self._text[self._offsets[row] : self._offsets[row + 1]] == wanted:
                return row
            slot = (slot + 1) & self._mask
        return None

    def id(self, row: int) -> str:
        return str(self._text[self._offsets[row] : self._offsets[row + 1]], "utf-8")


@kernel
def _fill(slots: Array, hashes: Array) -> None:
    mask = len(slots) - 1
    for row in range(len(hashes)):
        slot = np.int64(hashes[row] & np.uint64(mask))
        while slots[slot] >= 0:
            slot = (slot + 1) & mask
        slots[slot] = row
