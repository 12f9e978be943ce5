"""Scores the nodes of several requests in few calls of the network, as a GPU needs."""

from time import perf_counter

import numpy as np

from fewhop.core.encoders.base import Inputs
from fewhop.core.graph.view import View
from fewhop.core.inference.model import Model
from fewhop.core.jit import Array

MAX_BYTES = 32 << 20
_PART = 32


class Batch:
    """Stands in for a model with a bounded encoder. Its scores are filled in by `finish`."""

    def __init__(self, model: Model, classes: int) -> None:
        self.seconds = 0.0
        """In the network."""
        self._model, self._classes, self._bytes = model, classes, 0
        self._runs: list[Inputs] = []
        self._places: list[Array] = []

    def score(self, view: View, rows: Array) -> tuple[Array, float]:
        scores, before = np.empty((len(rows), self._classes), np.float32), self.seconds
        for start in range(0, len(rows), _PART):
            part = slice(start, start + _PART)
            runs = list(self._model.encoder.encode(view, rows[part], self._model.scaling))
            self._runs += runs
            self._places.append(scores[part])
            self._bytes += sum(array.nbytes for run in runs for array in run.values())
            if self._bytes >= MAX_BYTES:
                self.finish()
        return scores, self.seconds - before

    def finish(self) -> None:
        if not self._runs:
            return
        start, done = perf_counter(), 0
        scores = self._model.runtime.run(self._model.encoder.joined(self._runs))
        for place in self._places:
            place[:], done = scores[done : done + len(place)], done + len(place)
        self._runs, self._places, self._bytes = [], [], 0
        self.seconds += perf_counter() - start
