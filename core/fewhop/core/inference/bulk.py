"""Scores any number of stored nodes into the columns of a table, a part at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numba
import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.temporal.segments import KEY, TABLE, TIME, Rows
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.row_warnings import about_time
from fewhop.core.inference.scorer import Scorer
from fewhop.core.jit import Array
from fewhop.core.parallel import mapped
from fewhop.core.schema.times import NEVER, format_time

Columns: TypeAlias = dict[str, Array]
"""Each has an item for each row. Text has the dtype `object`, and an embedding a second axis."""
_PART_ROWS, _PART_VALUES = 4_096, 1 << 20


@dataclass(frozen=True)
class Bulk:
    """With the scorer's default model, at the graph version of `view`."""

    scorer: Scorer
    view: GraphView
    scores: bool = False
    embeddings: bool = False
    times: bool = False
    """Whether to add the column `at`."""

    def __post_init__(self) -> None:
        if self.scores and self.scorer.manifest.regression:
            raise FewhopError("--scores: this release predicts numbers, not classes. Leave it out.")
        if self.embeddings:
            self.scorer.check_embeds(self.scorer.default)

    @property
    def origin(self) -> dict[str, str | int]:
        """What gave the answers."""
        model, release = self.scorer.default, self.scorer.manifest.release
        return {"model": model, "release": release, "graph_version": self.view.version}

    def everyone(self, at: int) -> Array:
        """Of linked tables, the task's rows that were known by then, or that a known row named."""
        if not (tables := self.view.tables):
            return self.view.live_rows()
        content = (tables.flattened() if tables.segments[1:] else tables).segments[0].content
        positions = np.flatnonzero(content.rows[:-1, TABLE] == tables.schema.entity_table)
        rows = content.rows[sorted(positions.tolist(), key=content.id)]
        seeds = np.stack([rows[:, KEY], np.full(len(rows), at)], 1)
        return seeds[(rows[:, TIME] <= at) | (tables.count_children(seeds) > 0)]

    def doubts(self, rows: Array) -> Iterator[str]:
        if (tables := self.view.tables) and len(rows):
            unit = getattr(self.scorer.models[self.scorer.default].encoder, "unit", NEVER)
            ends = int(rows[:, 1].min()), int(rows[:, 1].max())
            yield from dict.fromkeys(doubt for at in ends for doubt in about_time(tables, at, unit))

    def parts(self, rows: Array) -> Iterator[Columns]:
        """In the order of `rows`, which may repeat. Even no rows give one part.

        For linked tables, each is the key of a row and a time.
        """
        size = min(max(_PART_VALUES // self.scorer.manifest.outputs, 1), _PART_ROWS)
        parts = (rows[start : start + size] for start in range(0, max(len(rows), 1), size))
        return mapped(self._columns, parts, numba.config.NUMBA_NUM_THREADS)

    def _columns(self, rows: Array) -> Columns:
        manifest, name = self.scorer.manifest, self.scorer.default
        model, outputs = self.scorer.models[name], manifest.outputs
        model = model.with_embedding() if self.embeddings else model
        found = np.empty((0, outputs + (model.embedding or 0)), np.float32)
        if len(rows):
            distinct, places = np.unique(
                rows, return_inverse=True, axis=0 if rows.ndim > 1 else None
            )
            found = model.score(self.view, distinct)[0][places.ravel()]
        columns = {"id": np.array(self._ids(rows), object)}
        columns |= Decision.of(manifest, name).columns(found[:, :outputs])
        if self.times:
            columns["at"] = np.array(list(map(format_time, rows[:, 1].tolist())), object)
        if self.scores:
            columns |= {f"score_{each}": found[:, at] for at, each in enumerate(manifest.classes)}
        if self.embeddings:
            columns["embedding"] = found[:, outputs:]
        return columns

    def _ids(self, rows: Array) -> list[str]:
        if tables := self.view.tables:
            return [Rows.id(*tables.place(handle)) for handle in tables.find(rows[:, 0]).tolist()]
        return list(map(self.view.id, rows.tolist()))
