"""Scores the nodes of one or more requests in few calls of the encoder and the network."""

from collections.abc import Callable

import numpy as np

from fewhop.core.encoders.base import Inputs
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.model import Model
from fewhop.core.jit import Array

MAX_BYTES = {"cpu": 128 << 10, "cuda": 32 << 20}
"""The inputs that one call of the network is worth gathering, on each device."""


class Batch:
    """Nodes that follow each other on one view are encoded together. Only that view is held."""

    def __init__(self, model: Model, clock: Callable[[], float]) -> None:
        self.network_seconds = 0.0
        self._model, self._clock = model, clock
        self._room = MAX_BYTES[model.runtime.device] if model.encoder.bounded else 0
        self._view: GraphView | None = None
        self._places: dict[int | tuple[int, int], int] = {}
        self._encoded = self._bytes = 0
        self._runs: list[Inputs] = []
        self._scores: list[Array] = []

    def add(self, view: GraphView, row: int | tuple[int, int]) -> int:
        """Among linked tables, `row` is a key and a time. Returns the node's place in what `finish`
        gives."""
        if view is not self._view:
            self._encode()
            self._view = view
        return self._places.setdefault(row, self._encoded + len(self._places))

    def finish(self) -> Array:
        """The scores, as [places, classes]."""
        self._encode()
        self._run()
        parts = self._scores or [np.empty(0)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _encode(self) -> None:
        if self._view is None:
            return
        model = self._model
        rows = np.array([*self._places], np.int64 if self._view.tables else np.int32)
        for run in model.encoder.encode(self._view, rows, model.scaling):
            self._runs.append(run)
            for array in run.values():
                self._bytes += array.nbytes
            if self._bytes >= self._room:
                self._run()
        self._view, self._places, self._encoded = None, {}, self._encoded + len(rows)

    def _run(self) -> None:
        if runs := self._runs:
            model, start = self._model, self._clock()
            inputs = runs[0] if len(runs) == 1 else model.encoder.joined(runs)
            self._scores.append(model.runtime.run(inputs))
            self._runs, self._bytes = [], 0
            self.network_seconds += self._clock() - start
