"""What the encoders of linked tables have in common."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from fewhop.core.encoders.base import Encoder, Inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.view import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array

SEED_KEY, SEED_TIME = range(2)
"""Kernels take their seeds as an int64 matrix with these columns."""


class TableEncoder(Encoder):
    """An encoder that reads a `TableView`, in which a seed is a row's key and a time."""

    def encode(self, view: GraphView, seeds: Seeds, scaling: Scaling) -> Iterator[Inputs]:
        seeds = seeds if isinstance(seeds, Seeds) else Seeds(*seeds.T)  # TRANSITIONAL
        assert seeds.times is not None
        matrix = np.empty((len(seeds), 2), np.int64)
        matrix[:, SEED_KEY], matrix[:, SEED_TIME] = seeds.nodes, seeds.times
        return self.encode_rows(view.as_layout(TableView).storage, matrix, scaling)

    @abstractmethod
    def encode_rows(self, tables: Tables, seeds: Array, scaling: Scaling) -> Iterator[Inputs]:
        """Do as `encode` does, for seeds as kernels take them."""
