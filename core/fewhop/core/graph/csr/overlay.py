"""Takes each change's patch into the overlay, and leaves every earlier view as it was.

The overlay's arrays are only ever appended to, so a view that holds their first part is safe while
later changes arrive. A change appends its lists and records, and a copy of each page of entries
that it touches. When an array is full, what is still in use moves to fresh ones, and the old ones
go when their last view does.
"""

import threading
from dataclasses import replace
from itertools import count

import numpy as np

from fewhop.core.graph.csr.graph import NO_IDS, CsrGraph, Graph, NewIds
from fewhop.core.graph.csr.layers import (
    DEGREE,
    NO_EDGE_FEATURES,
    NO_PATCH,
    PAGE_BITS,
    PAGE_ROWS,
    RECORD,
    START,
    Overlay,
    Patch,
)
from fewhop.core.jit import Array, frozen
from fewhop.core.schema.columns import widened

_SPARE_BYTES = 1 << 18
_ROW_BYTES = 1_000
"""Carrying one row of a patch over takes as long as copying this much."""
_UNCHANGED_PAGE = np.full((1, PAGE_ROWS, 3), -1, np.int32)


def base_for_drafts(view: Graph, drafts: int) -> Graph:
    """The same graph. Each draft would copy its patch, so that may move into a private overlay."""
    patch = view.patch
    each = _ROW_BYTES * len(patch.rows) + patch.indices.nbytes + patch.features.nbytes
    if (drafts - 1) * each <= _SPARE_BYTES + sum(array.nbytes for array in view.overlay):
        return view
    return OverlayWriter.beneath(view).absorb(view)


class _Arena:
    """An array with room to grow, in which what has been written never moves."""

    def __init__(self, content: Array, wanted: int = 0) -> None:
        item = max(content.itemsize * int(np.prod(content.shape[1:])), 1)
        capacity = 2 * (len(content) + wanted) + _SPARE_BYTES // item
        self._array = np.empty((capacity, *content.shape[1:]), content.dtype)
        self.used = self._array[:0]
        self.append(content)

    def fits(self, more: int) -> bool:
        return len(self.used) + more <= len(self._array)

    def append(self, values: Array) -> int:
        start = len(self.used)
        self.used = self._array[: start + len(values)]
        self.used[start:] = values
        return start


class OverlayWriter:
    """The one writer of the overlay on a snapshot."""

    def __init__(self) -> None:
        self._directory = np.empty(0, np.int32)
        self._pages = _Arena(_UNCHANGED_PAGE)
        self._indices = _Arena(np.empty(0, np.int32))
        self._edge_features: _Arena | None = None
        self._hashes = _Arena(np.empty(0, np.uint64))
        self._features = _Arena(np.empty((0, 0), np.float32))
        self._labels = _Arena(np.empty((0, 2), np.int32))
        self._rows: dict[str, int] = {}
        self._ids: list[str] = []
        self._texts: dict[int, str] = {}
        self._latest: Overlay | None = None
        self._lock = threading.Lock()

    @classmethod
    def beneath(cls, view: CsrGraph) -> "OverlayWriter":
        """A writer with its own copy of the view's overlay."""
        writer, overlay = cls(), view.overlay
        if len(overlay.entries):
            writer._directory = overlay.directory
            writer._pages = _Arena(overlay.entries.reshape(-1, PAGE_ROWS, 3))
            arenas = map(_Arena, overlay[2:])
            writer._indices, writer._hashes, writer._features, writer._labels = arenas
            if view.feature_schema.edge_columns:
                writer._edge_features = _Arena(view.edge_layers[1])
            writer._texts = dict(view.new_texts[0])
            writer._ids = list(view.overlay_ids.ids[: len(overlay.hashes)])
            writer._rows = dict(zip(writer._ids, count(view.snapshot.nodes)))
        return writer

    def claim(self, overlay: Overlay) -> bool:
        """Say whether `overlay` is the last that this writer made, and so can still be appended to.

        Only the first caller is told so. Any other branches off an earlier view, and needs a copy.
        """
        with self._lock:
            if is_latest := self._latest is overlay:
                self._latest = None
            return is_latest

    def absorb(self, view: Graph) -> Graph:
        """Return the same graph with its patch moved into the overlay, which is this writer's."""
        patch = view.patch
        pages = np.unique(patch.rows >> PAGE_BITS)
        edge_layers = view.edge_layers
        if view.feature_schema.edge_columns and not self._edge_features:
            self._edge_features = _Arena(edge_layers[0][:0])
        self._make_room(patch, len(pages))
        directory = np.zeros((view.rows >> PAGE_BITS) + 1, np.int32)
        directory[: len(self._directory)] = self._directory
        first = self._pages.append(self._pages.used[directory[pages] >> PAGE_BITS])
        directory[pages] = np.arange(first, first + len(pages)) << PAGE_BITS
        self._directory = directory

        entries = self._pages.used.reshape(-1, 3)
        at = directory[patch.rows >> PAGE_BITS] + (patch.rows & (PAGE_ROWS - 1))
        entries[at, START] = self._indices.append(patch.indices) + patch.indptr[:-1]
        entries[at, DEGREE] = patch.indptr[1:] - patch.indptr[:-1]
        if self._edge_features:
            self._edge_features.append(edge_layers[2])
            edge_layers = edge_layers[0], frozen(self._edge_features.used), NO_EDGE_FEATURES
        if len(patch.labels):
            written = patch.records >= 0
            entries[at[written], RECORD] = (
                self._labels.append(patch.labels) + patch.records[written]
            )
            self._features.append(patch.features)
        self._hashes.append(patch.hashes)
        self._ids += view.patch_ids.ids
        self._rows.update(view.patch_ids.rows)
        self._texts.update(view.new_texts[1])

        arenas = self._indices, self._hashes, self._features, self._labels
        overlay = Overlay(frozen(directory), frozen(entries), *(frozen(a.used) for a in arenas))
        self._latest = overlay
        return replace(
            view,
            overlay=overlay,
            overlay_ids=NewIds(self._rows, self._ids),
            patch=NO_PATCH,
            patch_ids=NO_IDS,
            new_texts=(self._texts, {}),
            edge_layers=edge_layers,
        )

    def _make_room(self, patch: Patch, pages: int) -> None:
        if not self._hashes.fits(len(patch.hashes)):
            self._hashes = _Arena(self._hashes.used, len(patch.hashes))
        records, width = patch.features.shape
        lists_fit = self._indices.fits(len(patch.indices))
        lists_fit &= not self._edge_features or self._edge_features.fits(len(patch.indices))
        records_fit = self._features.fits(records) and self._labels.fits(records)
        records_fit &= self._features.used.shape[1] == width
        if lists_fit and records_fit and self._pages.fits(pages):
            return
        changed = np.flatnonzero(self._directory)
        kept = np.concatenate([[0], self._directory[changed] >> PAGE_BITS])
        self._pages = _Arena(self._pages.used[kept], pages)
        self._directory = np.zeros_like(self._directory)
        self._directory[changed] = np.arange(1, len(kept)) << PAGE_BITS
        entries = self._pages.used.reshape(-1, 3)
        if not lists_fit:
            at = np.flatnonzero(entries[:, START] >= 0)
            degrees = entries[at, DEGREE]
            starts = np.cumsum(degrees) - degrees
            sources = np.repeat(entries[at, START] - starts, degrees) + np.arange(degrees.sum())
            self._indices = _Arena(self._indices.used[sources], len(patch.indices))
            if self._edge_features:
                self._edge_features = _Arena(self._edge_features.used[sources], len(patch.indices))
            entries[at, START] = starts
        if not records_fit:
            at = np.flatnonzero(entries[:, RECORD] >= 0)
            sources = entries[at, RECORD]
            self._features = _Arena(widened(self._features.used[sources], width), records)
            self._labels = _Arena(self._labels.used[sources], records)
            entries[at, RECORD] = np.arange(len(at))
