"""A snapshot on disk: one file that is memory-mapped, so processes share its pages.

The file holds the length of a JSON header (8 bytes, little-endian), the header, and then each array
in C order, starting at a multiple of 64 bytes.
"""

import math
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import numpy as np
from pydantic import Field, NonNegativeInt, TypeAdapter
from xxhash import xxh3_128

from fewhop.core.files import damaged, staged_privately, unreadable
from fewhop.core.formats import Record
from fewhop.core.graph.csr.layers import LABEL, REMOVED, STATE, Base
from fewhop.core.graph.layouts import CsrSnapshot, TableSnapshot
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.texts import NO_TEXTS, PARTS, Texts
from fewhop.core.jit import Array
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.feeds import Feeds
from fewhop.core.schema.labels import Label

_Type = Annotated[str, Field(pattern=r"^[<|][iuf][148]$")]
_ALIGNMENT = 64
_ERASED, _FEEDS = "erased", "feeds"
_FEEDS_AS_JSON = TypeAdapter[Feeds](Feeds)
_CHUNK = 4 << 20


def _name_arrays(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had these arrays in this order, and left their shapes to be worked out."""
    nodes, ends, schema = fields["nodes"], 2 * fields["edges"], fields["feature_schema"]
    width = len(schema.get("edge_columns", ()))
    fields["arrays"] = [
        ("indptr", "<i8", (nodes + 1,)),
        ("indices", "<i4", (ends,)),
        ("hashes", "<u8", (nodes,)),
        ("features", "<f4", (nodes, len(schema["columns"]))),
        ("labels", "<i4", (nodes, 2)),
        ("id_text", "|u1", (fields.pop("id_bytes"),)),
        ("id_offsets", "<i8", (nodes + 1,)),
        ("edge_features", "<f4", (ends if width else 0, width)),
    ]
    return fields


def _allow_notation(fields: dict[str, Any]) -> dict[str, Any]:
    """In format 3, `feature_schema` may have `ignored`, `decimal` and `missing` too."""
    return fields


def _allow_versions(fields: dict[str, Any]) -> dict[str, Any]:
    """In format 4, linked tables have spans and remainders. Without them a row is one version."""
    return fields


class Header(Record):
    MIGRATIONS = (_name_arrays, _allow_notation, _allow_versions)

    graph_id: str
    graph_version: NonNegativeInt
    fingerprint: str
    nodes: NonNegativeInt = 0
    edges: NonNegativeInt = 0
    classes: tuple[Label, ...] = ()
    regression: bool = False
    feature_schema: FeatureSchema = FeatureSchema(columns=())
    """This and the four fields above it describe a plain graph."""
    arrays: list[tuple[str, _Type, tuple[NonNegativeInt, ...]]]
    """The name, type and shape of each, in the order of the file."""
    linked: StoredSchema | None = None
    digest: str
    """XXH3-128 of all that follows the header."""


def write_snapshot(snapshot: Snapshot, graph_id: str, path: Path) -> None:
    parts = snapshot.parts()
    if snapshot.erased:
        parts[_ERASED] = np.array(sorted(snapshot.erased), np.uint64)
    if isinstance(snapshot, TableSnapshot) and snapshot.feeds:
        parts[_FEEDS] = np.frombuffer(_FEEDS_AS_JSON.dump_json(snapshot.feeds), np.uint8)
    digest = xxh3_128()
    for piece in _body(parts):
        digest.update(piece)
    header = Header(
        graph_id=graph_id,
        graph_version=snapshot.version,
        fingerprint=snapshot.fingerprint,
        arrays=[(name, array.dtype.str, array.shape) for name, array in parts.items()],
        digest=digest.hexdigest(),
        **_layout_fields(snapshot),
    ).dump()
    header += b" " * (-(8 + len(header)) % _ALIGNMENT)
    with staged_privately(path) as draft, draft.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.writelines(_body(parts))


def read_header(path: Path) -> Header:
    with _opened(path) as (_, header):
        return Header.parse(header, path)


def snapshot_key(path: Path) -> str:
    """A name that only files with the same content have: a hash of the header as it is stored."""
    with _opened(path) as (_, header):
        return xxh3_128(header).hexdigest()


def read_snapshot(path: Path) -> Snapshot:
    with _opened(path) as (file, stored):
        header = Header.parse(stored, path)
        offset = file.tell()
        digest = xxh3_128()
        while chunk := file.read(_CHUNK):  # not through the map, which would load every page
            digest.update(chunk)
        if digest.hexdigest() != header.digest:
            raise damaged(path, "its arrays do not match their checksum")
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    arrays: dict[str, Any] = {}
    for name, dtype, shape in header.arrays:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if offset + size > len(memory):
            raise damaged(path, "it is shorter than its header says")
        arrays[name] = np.ndarray(shape, dtype, memory, offset)
        offset += size + -size % _ALIGNMENT
    erased = frozenset(arrays.pop(_ERASED).tolist() if _ERASED in arrays else ())
    snapshot = _linked(header.linked, arrays) if header.linked else _plain(header, arrays)
    if snapshot is None:
        raise damaged(path, "it holds an index that points outside its arrays")
    return snapshot.stamped(version=header.graph_version, erased=erased)


def read_erased(path: Path) -> frozenset[int]:
    """Return the keys of the ids that a snapshot keeps out. With none, only its header is read."""
    names = [name for name, _, _ in read_header(path).arrays]
    return read_snapshot(path).erased if _ERASED in names else frozenset()


def _layout_fields(snapshot: Snapshot) -> dict[str, Any]:
    """Return the fields of the header that only one layout has."""
    if isinstance(snapshot, TableSnapshot):
        return {"linked": snapshot.storage.schema}
    assert isinstance(snapshot, CsrSnapshot)
    names = "nodes", "edges", "classes", "regression", "feature_schema"
    return {name: getattr(snapshot, name) for name in names}


def _linked(schema: StoredSchema, arrays: dict[str, Any]) -> TableSnapshot | None:
    feeds = _FEEDS_AS_JSON.validate_json(arrays.pop(_FEEDS).tobytes()) if _FEEDS in arrays else {}
    tables = Tables.of_parts(schema, arrays)
    return TableSnapshot(tables, feeds=feeds) if tables else None


def _plain(header: Header, arrays: dict[str, Any]) -> CsrSnapshot | None:
    snapshot = CsrSnapshot(
        arrays=Base(*(arrays[name] for name in Base._fields)),
        id_text=arrays["id_text"],
        id_offsets=arrays["id_offsets"],
        feature_schema=header.feature_schema,
        classes=header.classes,
        edge_features=arrays["edge_features"],
        regression=header.regression,
        texts=Texts(*(arrays[name] for name in PARTS)) if PARTS[0] in arrays else NO_TEXTS,
    )
    return snapshot if _in_bounds(snapshot) else None


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, bytes]]:
    """The file, and its header, which has been read from it."""
    try:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            if 8 + length > os.fstat(file.fileno()).st_size:
                raise damaged(path, "its header is cut short")
            yield file, file.read(length)
    except OSError as error:
        raise unreadable(path, error) from error


def _body(parts: dict[str, Array]) -> Iterator[bytes | memoryview]:
    for array in parts.values():
        yield array.reshape(-1).view(np.uint8).data
        yield bytes(-array.nbytes % _ALIGNMENT)


def _in_bounds(snapshot: CsrSnapshot) -> bool:
    indptr, indices, _, _, labels = snapshot.arrays
    offsets = [(indptr, len(indices)), (snapshot.id_offsets, len(snapshot.id_text))]
    ranges = [
        (indices, 0, snapshot.nodes),
        (labels[:, STATE], 0, REMOVED),
    ]
    if not snapshot.regression:
        ranges.append((labels[:, LABEL], -1, len(snapshot.classes)))
    by_node = *snapshot.arrays[3:], indptr[1:], snapshot.id_offsets[1:]
    return (
        all(len(a) == snapshot.nodes for a in by_node)
        and all(a[0] == 0 and a[-1] == end and (a[1:] >= a[:-1]).all() for a, end in offsets)
        and all(len(a) == 0 or (low <= a.min() and a.max() < high) for a, low, high in ranges)
    )
