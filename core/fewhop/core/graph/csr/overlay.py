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
    BASE,
    DEGREE,
    ENTRY_WIDTH,
    LABEL_WIDTH,
    NO_EDGE_FEATURES,
    NO_PATCH,
    OVERLAY,
    PAGE_BITS,
    PAGE_ROWS,
    PATCH,
    RECORD,
    START,
    UNCHANGED,
    Overlay,
    Patch,
)
from fewhop.core.jit import Array, frozen
from fewhop.core.schema.columns import widened

_SPARE_BYTES = 1 << 18
_ROW_BYTES = 1_000
"""Carrying one row of a patch over takes as long as copying this much."""
_UNCHANGED_PAGE = np.full((1, PAGE_ROWS, ENTRY_WIDTH), UNCHANGED, np.int32)
"""This is the first page, so that a 0 in the directory stands for rows that no change touched."""


def base_for_drafts(view: Graph, drafts: int) -> Graph:
    """Return the same graph, in the form on which so many `drafts` are quickest to make.

    Each draft carries the view's patch over. Where that would cost more than to copy the overlay
    once, the patch moves into a private copy of the overlay.
    """
    patch = view.patch
    patch_cost = _ROW_BYTES * len(patch.rows) + patch.indices.nbytes + patch.features.nbytes
    overlay_cost = _SPARE_BYTES + sum(array.nbytes for array in view.overlay)
    if (drafts - 1) * patch_cost <= overlay_cost:
        return view
    return OverlayWriter.beneath(view).absorb(view)


class _Arena:
    """An array with room to grow, in which what has been written never moves."""

    def __init__(self, content: Array, wanted: int = 0) -> None:
        """Start with a copy of `content`, and with room for at least `wanted` more items."""
        item_bytes = max(content.itemsize * int(np.prod(content.shape[1:])), 1)
        capacity = 2 * (len(content) + wanted) + _SPARE_BYTES // item_bytes
        self._array = np.empty((capacity, *content.shape[1:]), content.dtype)
        self.used = self._array[:0]
        self.append(content)

    def fits(self, more: int) -> bool:
        return len(self.used) + more <= len(self._array)

    def append(self, values: Array) -> int:
        """Add `values`, which must fit, and return where they start."""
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
        self._labels = _Arena(np.empty((0, LABEL_WIDTH), np.int32))
        self._rows: dict[str, int] = {}
        self._ids: list[str] = []
        self._texts: dict[int, str] = {}
        self._latest: Overlay | None = None
        self._lock = threading.Lock()

    @classmethod
    def beneath(cls, view: CsrGraph) -> "OverlayWriter":
        """Return a writer with its own copy of the view's overlay."""
        writer, overlay = cls(), view.overlay
        if len(overlay.entries):
            writer._directory = overlay.directory
            writer._pages = _Arena(overlay.entries.reshape(-1, PAGE_ROWS, ENTRY_WIDTH))
            writer._indices = _Arena(overlay.indices)
            writer._hashes = _Arena(overlay.hashes)
            writer._features = _Arena(overlay.features)
            writer._labels = _Arena(overlay.labels)
            if view.feature_schema.edge_columns:
                writer._edge_features = _Arena(view.edge_layers[OVERLAY])
            overlay_texts, _ = view.new_texts
            writer._texts = dict(overlay_texts)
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
        patch, edge_layers = view.patch, view.edge_layers
        if view.feature_schema.edge_columns and not self._edge_features:
            self._edge_features = _Arena(edge_layers[BASE][:0])
        pages = np.unique(patch.rows >> PAGE_BITS)
        self._make_room(patch, len(pages))
        self._copy_pages(pages, view.rows)

        entries = self._entries()
        own = self._directory[patch.rows >> PAGE_BITS] + (patch.rows & (PAGE_ROWS - 1))
        entries[own, START] = self._indices.append(patch.indices) + patch.indptr[:-1]
        entries[own, DEGREE] = patch.indptr[1:] - patch.indptr[:-1]
        if self._edge_features:
            self._edge_features.append(edge_layers[PATCH])
            edge_layers = edge_layers[BASE], frozen(self._edge_features.used), NO_EDGE_FEATURES
        if len(patch.labels):
            has_record = patch.records != UNCHANGED
            first_record = self._labels.append(patch.labels)
            self._features.append(patch.features)
            entries[own[has_record], RECORD] = first_record + patch.records[has_record]
        self._hashes.append(patch.hashes)
        self._ids += view.patch_ids.ids
        self._rows.update(view.patch_ids.rows)
        _, patch_texts = view.new_texts
        self._texts.update(patch_texts)

        overlay = self._latest = Overlay(
            directory=frozen(self._directory),
            entries=frozen(entries),
            indices=frozen(self._indices.used),
            hashes=frozen(self._hashes.used),
            features=frozen(self._features.used),
            labels=frozen(self._labels.used),
        )
        return replace(
            view,
            overlay=overlay,
            overlay_ids=NewIds(self._rows, self._ids),
            patch=NO_PATCH,
            patch_ids=NO_IDS,
            new_texts=(self._texts, {}),
            edge_layers=edge_layers,
        )

    def _entries(self) -> Array:
        return self._pages.used.reshape(-1, ENTRY_WIDTH)

    def _copy_pages(self, pages: Array, num_rows: int) -> None:
        """Point a new directory at fresh copies of `pages`, which no view reads yet."""
        directory = np.zeros((num_rows >> PAGE_BITS) + 1, np.int32)
        directory[: len(self._directory)] = self._directory
        first = self._pages.append(self._pages.used[directory[pages] >> PAGE_BITS])
        directory[pages] = np.arange(first, first + len(pages)) << PAGE_BITS
        self._directory = directory

    def _make_room(self, patch: Patch, num_pages: int) -> None:
        """Move what is in use to new arenas, wherever `patch` would not fit into the old ones."""
        if not self._hashes.fits(len(patch.hashes)):
            self._hashes = _Arena(self._hashes.used, len(patch.hashes))
        num_records, num_columns = patch.features.shape
        lists_fit = self._indices.fits(len(patch.indices)) and (
            not self._edge_features or self._edge_features.fits(len(patch.indices))
        )
        records_fit = (
            self._features.fits(num_records)
            and self._labels.fits(num_records)
            and self._features.used.shape[1] == num_columns
        )
        if lists_fit and records_fit and self._pages.fits(num_pages):
            return
        self._move_pages(
            num_pages
        )  # The other two rewrite entries, which earlier views still read.
        if not lists_fit:
            self._move_lists(len(patch.indices))
        if not records_fit:
            self._move_records(num_records, num_columns)

    def _move_pages(self, wanted: int) -> None:
        changed = np.flatnonzero(self._directory)
        kept = np.concatenate([[0], self._directory[changed] >> PAGE_BITS])
        self._pages = _Arena(self._pages.used[kept], wanted)
        self._directory = np.zeros_like(self._directory)
        self._directory[changed] = np.arange(1, len(kept)) << PAGE_BITS

    def _move_lists(self, wanted: int) -> None:
        entries = self._entries()
        listed = np.flatnonzero(entries[:, START] != UNCHANGED)
        degrees = entries[listed, DEGREE]
        starts = np.cumsum(degrees) - degrees
        sources = np.repeat(entries[listed, START] - starts, degrees) + np.arange(degrees.sum())
        self._indices = _Arena(self._indices.used[sources], wanted)
        if self._edge_features:
            self._edge_features = _Arena(self._edge_features.used[sources], wanted)
        entries[listed, START] = starts

    def _move_records(self, wanted: int, num_columns: int) -> None:
        entries = self._entries()
        recorded = np.flatnonzero(entries[:, RECORD] != UNCHANGED)
        sources = entries[recorded, RECORD]
        self._features = _Arena(widened(self._features.used[sources], num_columns), wanted)
        self._labels = _Arena(self._labels.used[sources], wanted)
        entries[recorded, RECORD] = np.arange(len(recorded))
