"""Scores the seeds of one or more requests in few calls of the encoder and the network."""

from collections.abc import Callable

import numpy as np

from fewhop.core.encoders.base import Inputs
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.model import Model
from fewhop.core.jit import Array

MAX_BYTES = {"cpu": 128 << 10, "cuda": 32 << 20}
"""It pays to gather this much input for one call of the network, on each device."""


class Batch:
    """Seeds are added a few at a time, and `finish` gives the scores of all.

    Those that follow each other on one view are encoded together. They are encoded as soon as
    another view comes, so that a request with many inline nodes never holds a view for each.
    """

    def __init__(self, model: Model, clock: Callable[[], float]) -> None:
        self.network_seconds = 0.0
        self._model, self.clock = model, clock
        self._encoded = 0
        """How many seeds have been encoded."""
        self._view: GraphView | None = None
        self._nodes: list[int] = []
        self._times: list[int] = []
        """These nodes wait to be encoded on that view, each as of its time."""
        self._indices: dict[tuple[int, int], int] = {}
        """For each such node and time, its row of the scores. A repeated one is scored once."""
        self._inputs: list[Inputs] = []
        """These have been encoded, and wait for the network."""
        self._input_bytes = 0
        self._scores: list[Array] = []

    def add(self, view: GraphView, nodes: list[int], at: int) -> list[int]:
        """Add nodes of `view` as of a time. Returns the index that each one's scores will have."""
        if view is not self._view:
            if self._nodes:
                self._encode()
            self._view = view
        indices = []
        for node in nodes:
            seed = node, at
            if seed not in self._indices:
                self._indices[seed] = self._encoded + len(self._nodes)
                self._nodes.append(node)
                self._times.append(at)
            indices.append(self._indices[seed])
        return indices

    def finish(self) -> Array:
        """Return the scores of all that was added, as [seeds, outputs]."""
        if self._nodes:
            self._encode()
        if self._inputs:
            self._run()
        if len(self._scores) == 1:
            return self._scores[0]
        return np.concatenate(self._scores) if self._scores else np.empty((0, 0), np.float32)

    def _encode(self) -> None:
        """Turn the seeds that wait into the network's inputs."""
        model, view = self._model, self._view
        assert view is not None
        seeds = view.seeds(self._nodes, self._times)
        self._encoded += len(self._nodes)
        self._nodes, self._times, self._indices = [], [], {}
        for inputs in model.encoder.encode(view, seeds, model.scaling):
            if self._inputs and not self._has_room():
                self._run()
            self._inputs.append(inputs)
            if not model.encoder.bounded:  # Its inputs cannot be joined, and may be very large.
                self._run()

    def _has_room(self) -> bool:
        """Count the latest inputs in, and say whether more should join them before a call."""
        self._input_bytes += sum(array.nbytes for array in self._inputs[-1].values())
        return self._input_bytes < MAX_BYTES[self._model.runtime.device]

    def _run(self) -> None:
        """Call the network once, for all the inputs that wait."""
        model, waiting, start = self._model, self._inputs, self.clock()
        inputs = waiting[0] if len(waiting) == 1 else model.encoder.joined(waiting)
        self._scores.append(model.runtime.run(inputs))
        self._inputs, self._input_bytes = [], 0
        self.network_seconds += self.clock() - start
