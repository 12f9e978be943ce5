"""A ranking scores *pairs*, each of a row that is asked about and one item that it may want."""

from dataclasses import dataclass

from fewhop.core.graph.data import Seeds
from fewhop.core.graph.temporal.tables import SEED_TIME
from fewhop.core.jit import Array

SEED_ITEM = SEED_TIME + 1
"""Kernels take pairs as they do other seeds, with this column more."""


@dataclass(slots=True, eq=False, kw_only=True)
class Pairs(Seeds):
    """Seeds that each have an item. Those of one row and time lie together."""

    items: Array
    """The key of each item's row."""
    walks: Array
    """The weight and the place that each walk gave the item, as float32 [pairs, 2·walks]. Both are
    NaN where a walk did not find it."""

    def __getitem__(self, index: Array | slice) -> "Pairs":
        assert self.times is not None
        return Pairs(
            self.nodes[index], self.times[index], items=self.items[index], walks=self.walks[index]
        )
