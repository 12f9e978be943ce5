"""The one rule for ids, wherever one is written, asked for, logged or erased.

Spaces around an id are no part of it, and `7` and `7.0` are one id. A graph may still hold another
spelling, as when its file had `7.0`. That spelling then stands for the id.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import overload

import numpy as np
from xxhash import xxh3_64_intdigest

from fewhop.core.schema.columns import Array

_WHOLE_FLOAT = re.compile(r"-?\d+\.0", re.ASCII)
_WHOLE_DECIMAL = re.compile(r"-?\d+\.00+", re.ASCII)
_INVISIBLE = "\u200b\ufeff"
"""Files are read without these too, though Python does not count them as spaces."""


class PackedIds(Sequence[str]):
    """Many ids as one run of UTF-8, which takes a fraction of the time and memory of a list."""

    END = b"\xff"
    """This follows each id. UTF-8 has no such byte."""
    _BATCH = 1 << 16

    def __init__(self, data: bytes) -> None:
        self.data = data

    @classmethod
    def of(cls, ids: Sequence[str]) -> "PackedIds":
        """Pack ids, unless they are packed already."""
        if isinstance(ids, PackedIds):
            return ids
        return cls(cls.END.join([*map(str.encode, ids), b""]))

    @cached_property
    def _starts(self) -> Array:
        """The offset of each id in `data`, and then the length of that."""
        ends = np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord(self.END))
        return np.concatenate([[0], ends + 1])

    def __len__(self) -> int:
        return len(self._starts) - 1

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> "PackedIds": ...

    def __getitem__(self, index: int | slice) -> "str | PackedIds":
        if not isinstance(index, slice):
            position = range(len(self))[index]
            return self.data[self._starts[position] : self._starts[position + 1] - 1].decode()
        start, stop, step = index.indices(len(self))
        if step != 1:
            return PackedIds.of([self[each] for each in range(start, stop, step)])
        if stop - start == len(self):
            return self
        part = PackedIds(self.data[self._starts[start] : self._starts[stop]])
        part._starts = self._starts[start : max(start, stop) + 1] - self._starts[start]
        return part

    def __iter__(self) -> Iterator[str]:
        for batch in self.batches():
            yield from map(bytes.decode, batch)

    def batches(self) -> Iterator[list[bytes]]:
        """Yield the UTF-8 of the ids, some thousands at a time."""
        for start in range(0, len(self), self._BATCH):
            yield self[start : start + self._BATCH].data.split(self.END)[:-1]

    def extended(self, ids: Sequence[str]) -> "PackedIds":
        """Return these ids, followed by `ids`."""
        return PackedIds(self.data + PackedIds.of(ids).data) if ids else self

    def joined(self) -> tuple[Array, Array]:
        """Return what `pack_ids` does: the ids with nothing between them, and their offsets."""
        text = np.frombuffer(self.data.replace(self.END, b""), np.uint8)
        return text, self._starts - np.arange(len(self._starts))


def plain_id(text: str) -> str:
    """Return 7 for 7.0, which is how pandas writes that id in a column that has a gap."""
    return text[:-2] if text.endswith(".0") and _WHOLE_FLOAT.fullmatch(text) else text


def usual_id(text: str) -> str:
    """Return the spelling under which a new node with this id is stored."""
    return plain_id(_trimmed(text) or text)


def spellings(text: str) -> tuple[str, ...]:
    """Return the spellings under which a graph may hold this id, the closest first."""
    usual = usual_id(text)
    found = (usual,) if usual == text else (text, usual)
    if is_whole_decimal(usual):
        return *found, usual.partition(".")[0]
    return (*found, f"{usual}.0") if usual.removeprefix("-").isdecimal() else found


def is_whole_decimal(text: str) -> bool:
    """Say whether `text` is like 7.000, which is how a database's DECIMAL writes the id 7."""
    return text.endswith("00") and _WHOLE_DECIMAL.fullmatch(text) is not None


def is_unusual(cell: object) -> bool:
    """Say whether a cell that has been parsed may still be an id that a graph spells otherwise."""
    if not isinstance(cell, str):
        return False
    return cell != cell.strip().strip(_INVISIBLE) or is_whole_decimal(cell)


def hash_id(node_id: str) -> int:
    """Return the hash that orders neighbours and seeds samples. Stored formats depend on it."""
    return xxh3_64_intdigest(node_id.encode())


def hash_ids(ids: Sequence[str]) -> Array:
    """Return the hash of each id, as uint64."""
    return np.fromiter(map(hash_id, ids), np.uint64, len(ids))


def pack_ids(ids: Sequence[str]) -> tuple[Array, Array]:
    """Return all ids as one run of UTF-8, and the offset at which each begins."""
    encoded = [node_id.encode() for node_id in ids]
    offsets = np.zeros(len(ids) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(ids)), out=offsets[1:])
    return np.frombuffer(b"".join(encoded), np.uint8), offsets


def _trimmed(text: str) -> str:
    while (shorter := text.strip().strip(_INVISIBLE)) != text:
        text = shorter
    return text
