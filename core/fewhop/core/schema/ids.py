"""The one rule for ids, wherever one is written, asked for, logged or erased.

Spaces around an id are no part of it, and `7` and `7.0` are one id. A graph may still hold another
spelling, as when its file had `7.0`. That spelling then stands for the id.
"""

import re
from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from fewhop.core.schema.columns import Array

_WHOLE_FLOAT = re.compile(r"-?\d+\.0", re.ASCII)
_INVISIBLE = "\u200b\ufeff"
"""Files are read without these too, though Python does not count them as spaces."""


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
    return (*found, f"{usual}.0") if usual.removeprefix("-").isdecimal() else found


def is_untrimmed(cell: object) -> bool:
    """Say whether a cell is text that has spaces around it."""
    return isinstance(cell, str) and cell != cell.strip().strip(_INVISIBLE)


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
