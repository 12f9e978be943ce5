"""Tells which of some examples' candidates their rows then wanted."""

from functools import cached_property

import numpy as np

from fewhop.core.encoders.temporal.pairs import Pairs
from fewhop.core.graph.data import Examples
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.tasks.base import TaskKind
from fewhop.core.inference.tasks.ranking import Ranking
from fewhop.core.jit import Array
from fewhop.core.schema.ids import hash_ids


class Wanted:
    """The labels of a ranking, for pairs that know their items by key."""

    def __init__(self, view: GraphView, kind: TaskKind, examples: Examples) -> None:
        assert isinstance(kind, Ranking)
        self._kind, self._codes = kind, examples.codes
        self._items = view.snapshot.table(view.schema.item_table().name)

    def among(self, pairs: Pairs, examples: Array) -> Array:
        """Return a mask of the pairs that were wanted, given the example that each is of."""
        keys, hashes = self._hashes_by_key
        found = hashes.take(keys.searchsorted(pairs.items), mode="clip")
        return self._kind.hits(found[:, None], self._kind.truth(self._codes[examples]))[:, 0]

    def sizes(self, examples: Array) -> Array:
        """Return how many items each of the examples wanted."""
        return self._kind.sizes(self._kind.truth(self._codes[examples]))

    @cached_property
    def _hashes_by_key(self) -> tuple[Array, Array]:
        keys = self._items.keys.view(np.int64)
        order = keys.argsort()
        return keys[order], hash_ids(self._items.ids(order))
