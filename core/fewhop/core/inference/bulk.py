"""Scores any number of stored nodes into the columns of a table, a part at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numba
import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.view import View
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.scorer import Scorer
from fewhop.core.jit import Array
from fewhop.core.parallel import mapped

Columns: TypeAlias = dict[str, Array]
"""Each has an item for each row. Text has the dtype `object`, and an embedding a second axis."""
_PART_ROWS, _PART_VALUES = 4_096, 1 << 20


@dataclass(frozen=True)
class Bulk:
    """With the scorer's default model, at the graph version of `view`."""

    scorer: Scorer
    view: View
    scores: bool = False
    embeddings: bool = False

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

    def parts(self, rows: Array) -> Iterator[Columns]:
        """In the order of `rows`, which may repeat. Even no rows give one part."""
        size = min(max(_PART_VALUES // self.scorer.manifest.outputs, 1), _PART_ROWS)
        parts = (rows[start : start + size] for start in range(0, max(len(rows), 1), size))
        return mapped(self._columns, parts, numba.config.NUMBA_NUM_THREADS)

    def _columns(self, rows: Array) -> Columns:
        manifest, name = self.scorer.manifest, self.scorer.default
        model, outputs = self.scorer.models[name], manifest.outputs
        model = model.with_embedding() if self.embeddings else model
        found = np.empty((0, outputs + (model.embedding or 0)), np.float32)
        if len(rows):
            distinct, places = np.unique(rows, return_inverse=True)
            found = model.score(self.view, distinct)[0][places]
        columns = {"id": np.array(list(map(self.view.id, rows.tolist())), object)}
        columns |= Decision.of(manifest, name).columns(found[:, :outputs])
        if self.scores:
            columns |= {f"score_{each}": found[:, at] for at, each in enumerate(manifest.classes)}
        if self.embeddings:
            columns["embedding"] = found[:, outputs:]
        return columns
