"""The model of a ranking: it finds each row's candidates, scores each pair, and sorts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from time import perf_counter
from typing import Self

import numpy as np

from fewhop.core.encoders.temporal.candidates.finder import CandidateFinder
from fewhop.core.encoders.temporal.pairs import Pairs
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import LISTED, RankedItem
from fewhop.core.inference.model import Model
from fewhop.core.jit import Array

PAST_COUNT = 0
"""The first feature of a ranking's plan counts the row's events that have named the item."""
WANTED = 1
"""This column of a network's scores is the chance that the row's next events name the item."""
_ROWS_AT_ONCE = 256
_NO_KEYS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Shortlist:
    """One row's best items, the best first."""

    items: list[RankedItem]
    pairs: Pairs
    positions: Array
    """Where each item's pair lies among `pairs`."""


@dataclass(frozen=True, kw_only=True)
class Ranker(Model):
    """Its encoder and its network read pairs, and it is asked about rows."""

    finder: CandidateFinder
    top_k: int = LISTED
    """How many items `score` gives."""

    @classmethod
    def around(cls, model: Model, finder: CandidateFinder) -> Self:
        """Return the ranker that scores the finder's candidates with a model of pairs."""
        return cls(
            **{each.name: getattr(model, each.name) for each in fields(Model)}, finder=finder
        )

    def prepare(self, view: GraphView) -> None:
        super().prepare(view)
        self.finder.prepare(view, self.scaling)

    def score(
        self, view: GraphView, seeds: Seeds, clock: Callable[[], float] = perf_counter
    ) -> tuple[Array, float]:
        """Do as `Model.score` does. Each seed's one output is the list of its best items."""
        lists, seconds = np.empty((len(seeds), 1), object), 0.0
        for start in range(0, len(seeds), _ROWS_AT_ONCE):
            part = seeds[start : start + _ROWS_AT_ONCE]
            shortlists, took = self.rank(view, part, self.top_k, clock=clock)
            seconds += took
            for row, shortlist in enumerate(shortlists, start):
                lists[row, 0] = shortlist.items
        return lists, seconds

    def rank(
        self,
        view: GraphView,
        seeds: Seeds,
        top_k: int,
        *,
        given: Array | None = None,
        excluded: Array = _NO_KEYS,
        clock: Callable[[], float] = perf_counter,
    ) -> tuple[Sequence[Shortlist], float]:
        """Return each seed's `top_k` items, and the seconds that the network took.

        `CandidateFinder.find` explains the keys that are `given` or `excluded`.
        """
        pairs, counts = self.finder.find(
            view, seeds, self.scaling, at_least=top_k, given=given, excluded=excluded
        )
        chances, seconds = self._chances(view, pairs, clock)
        shortlists, end = [], 0
        for count in counts.tolist():
            start, end = end, end + count
            # Ties go by key, so a list does not depend on the order of its candidates.
            order = start + np.lexsort((pairs.items[start:end], -chances[start:end]))[:top_k]
            if self.finder.only_new:
                order = order[chances[order] >= 0]
            ids = view.ids_of(Seeds(pairs.items[order]))
            items = list(map(RankedItem, ids, chances[order].tolist()))
            shortlists.append(Shortlist(items, pairs, order))
        return shortlists, seconds

    def _chances(
        self, view: GraphView, pairs: Pairs, clock: Callable[[], float]
    ) -> tuple[Array, float]:
        """Score each pair. One that may not be listed gets a negative score."""
        chances, end, seconds = np.empty(len(pairs), np.float32), 0, 0.0
        for inputs in self.encoder.encode(view, pairs, self.scaling):
            began = clock()
            scores = self.runtime.run(inputs)[:, WANTED]
            seconds += clock() - began
            if self.finder.only_new:  # The first walk sees only the latest of the row's events.
                scores = np.where(inputs["features"][:, PAST_COUNT] > 0, -1, scores)
            start, end = end, end + len(scores)
            chances[start:end] = scores
        return chances, seconds
