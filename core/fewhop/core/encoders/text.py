"""From the terms that a row stores for a text to a network's inputs.

A release has a vector for each term that it knows. A text's inputs are the sum of its terms'
vectors, each weighted by 1 + log(count), and scaled to the same length whatever the text's is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from fewhop.core.jit import Array, inlined, kernel, prefetch
from fewhop.core.schema.columns import KEY_SLOTS, Field
from fewhop.core.schema.terms import TERM_BITS

COUNT_WEIGHTS = np.log(np.arange(1, 5, dtype=np.float32)) + 1
_MEAN_SQUARE = 0.25
"""A text's inputs are scaled so that their squares have this mean."""
_BIN_BITS = 7
"""Terms that differ only in these lowest bits share a bin, in which one is searched for."""
_BINS = 1 << TERM_BITS - _BIN_BITS
_CACHE_LINE = 64
_START, _SLOTS, _INPUT, _WIDTH, _HEADER = range(5)
_TERM, _WEIGHT = range(2)

TextRecipe: TypeAlias = tuple[Array, Array, Array]
"""The texts of one table as kernels read them. It has:

- a line for each text column, as int32: where its run starts, its slots, its first input, its
  width, and then where the terms of each bin start
- each term and its weight, as int32 [terms, 2]
- each term's vector, as int8 [terms, the greatest width]
"""


def term_table(terms: Array, vectors: Array) -> Array:
    """Return what a release keeps for a text column: `terms`, which ascend, and their vectors.

    A byte for each element is precise enough, and a quarter as much for a request to read.
    """
    width, sizes = vectors.shape[1], np.abs(vectors).max(1)
    table = np.empty(len(terms), [("term", "<i4"), ("weight", "<i4"), ("vector", "i1", (width,))])
    table["term"], table["weight"] = terms, np.round(sizes / sizes.max() * 2**20)
    table["vector"] = np.round(127 * vectors / np.maximum(sizes, 1e-30)[:, None])
    return table


@dataclass(frozen=True, eq=False)
class TermVectors:
    """A `term_table` for each text column that a release reads."""

    tables: tuple[Array, ...] = ()

    @cached_property
    def widths(self) -> list[int]:
        """How many inputs each text column has."""
        return [table["vector"].shape[1] for table in self.tables]

    def recipe(self, fields: Sequence[Field | None], inputs: Sequence[int]) -> TextRecipe:
        """Return the recipe, given each table's column if the graph has it, and its first input."""
        columns, first_term = np.zeros((len(fields), _HEADER + _BINS + 1), np.int32), 0
        for index, (field, table) in enumerate(zip(fields, self.tables, strict=True)):
            line = columns[index]
            if field is not None:
                line[_START], line[_SLOTS] = field.position, len(field.positions)
            line[_INPUT], line[_WIDTH] = inputs[index], self.widths[index]
            bin_starts = np.searchsorted(table["term"], np.arange(_BINS + 1) << _BIN_BITS)
            line[_HEADER:] = first_term + bin_starts
            first_term += len(table)
        terms, vectors = self._joined
        return columns, terms, vectors

    @cached_property
    def _joined(self) -> tuple[Array, Array]:
        """The terms and the vectors of all tables, one table after another."""
        count, start = sum(map(len, self.tables)), 0
        terms = np.empty((count, 2), np.int32)
        vectors = np.zeros((count, max(self.widths, default=0)), np.int8)
        for table, width in zip(self.tables, self.widths, strict=True):
            rows = slice(start, start + len(table))
            terms[rows, _TERM], terms[rows, _WEIGHT] = table["term"], table["weight"]
            vectors[rows, :width] = table["vector"]
            start = rows.stop
        return terms, vectors


@kernel
def embed_texts(stored: Array, recipe: TextRecipe, fills: Array, inputs: Array) -> None:
    """Write the inputs of one row's texts, with `fills` where a text is missing."""
    columns, terms, vectors = recipe
    for column in columns:
        run = stored[column[_START] : column[_START] + column[_SLOTS]]
        out = inputs[column[_INPUT] : column[_INPUT] + column[_WIDTH]]
        missing = len(run) == 0 or run[0] != run[0]
        for index in range(len(out)):
            out[index] = fills[column[_INPUT] + index] if missing else 0
        if missing:
            continue
        for slot in run[KEY_SLOTS:]:
            row = _find(slot, column, terms)
            if row >= 0:
                for index in range(0, len(out), _CACHE_LINE):
                    prefetch(vectors, row * vectors.shape[1] + index)
        for slot in run[KEY_SLOTS:]:
            row = _find(slot, column, terms)
            if row >= 0:
                weight = np.float32(terms[row, _WEIGHT]) * COUNT_WEIGHTS[np.int64(slot) & 3]
                vector = vectors[row]
                for index in range(len(out)):
                    out[index] += weight * np.float32(vector[index])
        squares = np.float32(0)
        for value in out:
            squares += value * value
        scale = np.float32(np.sqrt(_MEAN_SQUARE * len(out) / squares) if squares > 0 else 0)
        for index in range(len(out)):
            out[index] *= scale


@inlined
def _find(slot: np.float32, column: Array, terms: Array) -> int:
    """Return the row of `terms` that has a slot's term, or -1 if the release lacks it."""
    term, found = np.int64(slot) >> 2, -1
    if 0 < term < 1 << TERM_BITS:
        bin_index = _HEADER + (term >> _BIN_BITS)
        for row in range(column[bin_index], column[bin_index + 1]):
            found = row if terms[row, _TERM] == term else found
    return found
