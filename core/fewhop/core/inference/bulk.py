"""Scores any number of stored nodes into the columns of a table, a part at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numba
import numpy as np

from fewhop.core.errors import FewhopError, option
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.layouts import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.feature_values import FeatureReader
from fewhop.core.inference.messages import LISTED
from fewhop.core.inference.ranker import Ranker
from fewhop.core.inference.row_warnings import about_time
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.tasks import decision_of
from fewhop.core.jit import Array
from fewhop.core.parallel import mapped
from fewhop.core.schema.times import format_time

Columns: TypeAlias = dict[str, Array]
"""Each has an item for each row. Text has the dtype `object`, and an embedding a second axis."""
_PART_ROWS, _PART_VALUES = 4_096, 1 << 20
"""A part has no more rows than the first, and no more scores than the second."""
_PART_ITEMS = 10_000
"""A part of a ranking has about so many lines."""
_TAKEN = re.compile(
    r"id|labels?|confidence|value|low|high|at|model|release|graph_version|task|embedding(_\d+)?"
    r"|(score|feature)_.*",
    re.IGNORECASE | re.DOTALL,
)
"""A feature that has one of these names gets `feature_` before it, so that it hides no column."""


@dataclass(frozen=True)
class Bulk:
    """Scores with the scorer's default model, at the graph version of `view`."""

    scorer: Scorer
    view: GraphView
    """The graph, as the scorer's task reads it."""
    scores: bool = False
    """Whether to add a column for each class's score."""
    embeddings: bool = False
    times: bool = False
    """Whether to add the column `at`, where seeds have times."""
    features: FeatureReader | None = None
    """With this, it adds a column for each named feature."""
    top_k: int | None = None
    """How many items a ranking lists for a row, each on a line of its own. By default, ten."""

    def __post_init__(self) -> None:
        manifest = self.scorer.manifest
        if self.scores and not manifest.classes:
            reason = "predicts numbers, not classes"
            if manifest.ranking:
                reason = "ranks items, and each has its score already"
            raise FewhopError(f"{option('scores')}: this release {reason}. Leave it out.")
        if self.top_k is not None and not manifest.ranking:
            raise FewhopError(
                f"{option('top_k')}: it is for a ranking, and this task is none. Leave it out."
            )
        if self.embeddings:
            self.scorer.check_embeds(self.scorer.default)

    @property
    def origin(self) -> dict[str, str | int]:
        """The model, the release and the graph version that give the answers.

        Where the graph has several tasks, each numbers its own releases, so the task is named too.
        """
        model, release, schema = self.scorer.default, self.scorer.manifest.release, self.view.schema
        task = {"task": schema.task().name} if len(schema.whole.tasks) > 1 else {}
        return {"model": model, "release": release, "graph_version": self.view.version, **task}

    def warnings(self, seeds: Seeds) -> list[str]:
        """Return what a request would be told about the earliest and the latest of their times."""
        if seeds.times is None or not len(seeds):
            return []
        view = self.view.as_layout(TableView)
        unit = self.scorer.models[self.scorer.default].encoder.time_unit
        ends = int(seeds.times.min()), int(seeds.times.max())
        return list(dict.fromkeys(each for at in ends for each in about_time(view, at, unit)))

    @property
    def part_size(self) -> int:
        """How many seeds each part but the last is of."""
        if self.scorer.manifest.ranking:
            return max(_PART_ITEMS // max(self.top_k or 0, LISTED), 1)
        return min(max(_PART_VALUES // self.scorer.manifest.outputs, 1), _PART_ROWS)

    def parts(self, seeds: Seeds) -> Iterator[Columns]:
        """Yield the answers in the order of `seeds`, which may repeat. Even none give one part."""
        size = self.part_size
        parts = (seeds[start : start + size] for start in range(0, max(len(seeds), 1), size))
        return mapped(self._columns, parts, numba.config.NUMBA_NUM_THREADS)

    def _columns(self, seeds: Seeds) -> Columns:
        manifest = self.scorer.manifest
        scores, embeddings = np.hsplit(self._outputs(seeds), [manifest.outputs])
        lines = [len(items) for items in scores[:, 0]] if manifest.ranking else 1
        columns = {"id": np.array(self.view.ids_of(seeds), object).repeat(lines)}
        columns |= decision_of(manifest, self.scorer.default).columns(scores)
        if self.times and seeds.times is not None:
            times = list(map(format_time, seeds.times.tolist()))
            columns["at"] = np.array(times, object).repeat(lines)
        if self.scores:
            for index, name in enumerate(manifest.classes):
                columns[f"score_{name}"] = scores[:, index]
        if self.embeddings:
            columns["embedding"] = embeddings
        if self.features:
            for name, values in self.features.columns(self.view, seeds).items():
                columns[f"feature_{name}" if _TAKEN.fullmatch(name) else name] = values
        return columns

    def _outputs(self, seeds: Seeds) -> Array:
        """Return each seed's scores, followed by its embedding if that is wanted."""
        model = self.scorer.models[self.scorer.default]
        if not len(seeds):
            return np.empty((0, self.scorer.manifest.outputs + (model.embedding or 0)), np.float32)
        if self.embeddings:
            model = model.with_embedding()
        if self.top_k is not None and isinstance(model, Ranker):
            model = replace(model, top_k=self.top_k)
        # Seeds of one time come together, since a ranking finds the popular items once for those.
        keys = seeds.nodes if seeds.times is None else np.stack([seeds.times, seeds.nodes], axis=1)
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True, axis=0)
        outputs, _ = model.score(self.view, seeds[first])
        return np.asarray(outputs[inverse.ravel()])
