"""A snapshot on disk: one file that is memory-mapped, so processes share its pages.

The file holds the length of a JSON header (8 bytes, little-endian), the header, and then each array
in C order, starting at a multiple of 64 bytes.
"""

import math
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydantic import NonNegativeInt
from xxhash import xxh3_128

from fewhop.core.files import Record, damaged, staged, unreadable
from fewhop.core.graph.layers import LABEL, STATE, Base, State
from fewhop.core.graph.schema import Schema
from fewhop.core.graph.snapshot import Label, Snapshot

_ALIGNMENT = 64
_CHUNK = 4 << 20


class Header(Record):
    graph_id: str
    graph_version: NonNegativeInt
    fingerprint: str
    nodes: NonNegativeInt
    edges: NonNegativeInt
    id_bytes: NonNegativeInt
    classes: tuple[Label, ...]
    feature_schema: Schema
    digest: str
    """XXH3-128 of all that follows the header."""

    def shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        width = len(self.feature_schema.edge_columns)
        return [
            ("<i8", (self.nodes + 1,)),
            ("<i4", (2 * self.edges,)),
            ("<u8", (self.nodes,)),
            ("<f4", (self.nodes, len(self.feature_schema.columns))),
            ("<i4", (self.nodes, 2)),
            ("u1", (self.id_bytes,)),
            ("<i8", (self.nodes + 1,)),
            ("<f4", (2 * self.edges if width else 0, width)),
        ]


def write_snapshot(snapshot: Snapshot, graph_id: str, path: Path) -> None:
    digest = xxh3_128()
    for part in _body(snapshot):
        digest.update(part)
    header = Header(
        graph_id=graph_id,
        graph_version=snapshot.version,
        fingerprint=snapshot.fingerprint,
        nodes=snapshot.nodes,
        edges=snapshot.edges,
        id_bytes=len(snapshot.id_text),
        classes=snapshot.classes,
        feature_schema=snapshot.schema,
        digest=digest.hexdigest(),
    ).dump()
    header += b" " * (-(8 + len(header)) % _ALIGNMENT)
    with staged(path) as draft, draft.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.writelines(_body(snapshot))


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            return _header(file, path)
    except OSError as error:
        raise unreadable(path, error) from error


def snapshot_key(path: Path) -> str:
    """A name that only files with the same content have: a hash of the header as it is stored."""
    try:
        with path.open("rb") as file:
            return xxh3_128(_header_bytes(file, path)).hexdigest()
    except OSError as error:
        raise unreadable(path, error) from error


def read_snapshot(path: Path) -> Snapshot:
    try:
        with path.open("rb") as file:
            header = _header(file, path)
            offset = file.tell()
            digest = xxh3_128()
            while chunk := file.read(_CHUNK):  # not through the map, which would load every page
                digest.update(chunk)
            if digest.hexdigest() != header.digest:
                raise damaged(path, "its arrays do not match their checksum")
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise unreadable(path, error) from error
    arrays = []
    for dtype, shape in header.shapes():
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if offset + size > len(memory):
            raise damaged(path, "it is shorter than its header says")
        arrays.append(np.ndarray(shape, dtype, memory, offset))
        offset += size + -size % _ALIGNMENT
    *base, id_text, id_offsets, edge_features = arrays
    snapshot = Snapshot(
        Base(*base),
        id_text,
        id_offsets,
        header.feature_schema,
        header.classes,
        header.graph_version,
        edge_features,
    )
    if not _in_bounds(snapshot):
        raise damaged(path, "it holds an index that points outside its arrays")
    return snapshot


def _header(file: BinaryIO, path: Path) -> Header:
    return Header.parse(_header_bytes(file, path), path)


def _header_bytes(file: BinaryIO, path: Path) -> bytes:
    length = int.from_bytes(file.read(8), "little")
    if 8 + length > os.fstat(file.fileno()).st_size:
        raise damaged(path, "its header is cut short")
    return file.read(length)


def _body(snapshot: Snapshot) -> Iterator[bytes | memoryview]:
    for array in (*snapshot.arrays, snapshot.id_text, snapshot.id_offsets, snapshot.edge_features):
        yield array.reshape(-1).view(np.uint8).data
        yield bytes(-array.nbytes % _ALIGNMENT)


def _in_bounds(snapshot: Snapshot) -> bool:
    indptr, indices, _, _, labels = snapshot.arrays
    offsets = [(indptr, len(indices)), (snapshot.id_offsets, len(snapshot.id_text))]
    ranges = [
        (indices, 0, snapshot.nodes),
        (labels[:, LABEL], -1, len(snapshot.classes)),
        (labels[:, STATE], 0, State.REMOVED),
    ]
    return all(
        a[0] == 0 and a[-1] == end and (a[1:] >= a[:-1]).all() for a, end in offsets
    ) and all(len(a) == 0 or (low <= a.min() and a.max() < high) for a, low, high in ranges)
