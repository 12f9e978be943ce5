"""Trains GraphSAGE or GCN on a large graph with all of its edges, a few communities at a time.

A node outside the batch passes on what it last computed, as in GNNAutoScale (Fey et al., 2021),
and passes back the gradient that it last got, as in LMC (Shi et al., 2023). So an epoch computes
each node once in each layer, where sampling around each label computes it some twenty times.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from fewhop.core.encoders.csr.subgraph import BLOCK, SubgraphEncoder
from fewhop.core.jit import Array
from fewhop.training.engine.types import TrainSetup
from fewhop.training.nn.gnn import Gnn
from fewhop.training.nn.losses import cross_entropy
from fewhop.training.teachers.clusters import Clusters

_MIXED = 8
_SOFTENING = 0.307
"""1 − log 2. The loss is log(this + cross-entropy), which heeds wrong labels less (Wang, 2021)."""


class Historical:
    def __init__(
        self, network: Gnn, encoder: SubgraphEncoder, setup: TrainSetup, batches: int
    ) -> None:
        view, device = setup.data.csr_view, setup.device
        self._network, self._setup, self._primed = network, setup, False
        native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
        self._type = torch.bfloat16 if native else torch.float32
        one_hop = encoder.model_copy(update={"layers": 1})
        hops = one_hop.unlimited(view, np.arange(view.rows, dtype=np.int32))
        first = one_hop.inputs(view, hops, setup.scaling)
        self._first = [torch.from_numpy(first[k]).to(device, self._type) for k in ("x", "pooled")]
        starts, source, weight = one_hop.blocks(hops, view)
        matrix = csr_array((weight.ravel(), source.ravel(), starts * BLOCK), (view.rows,) * 2)
        matrix.eliminate_zeros()
        self._matrices = matrix, csr_array(matrix.T)
        self._histories = [
            torch.zeros(2, view.rows, width, dtype=self._type, device=device)
            for width in network.widths[1:-1]
        ]
        """For each hidden layer: its outputs, and the gradients of what was pooled from them."""
        self._clusters = Clusters(setup.data, batches, _MIXED, setup.settings.seed)

    def prime(self, epoch: int) -> None:
        """The histories are too large for a checkpoint, so a run that resumes fills them again."""
        if epoch and not self._primed:
            for _ in self._network.layers:
                for loss in self.losses(np.random.default_rng(epoch)):
                    loss.backward()
        self._primed = True

    def losses(self, random: np.random.Generator) -> Iterator[Tensor]:
        data, device, network = self._setup.data, self._setup.device, self._network
        activation = data.kind.activation
        for rows, labelled in self._clusters.unions(random):
            index = torch.from_numpy(rows).to(device, torch.int64)
            edges = [self._edges(matrix, rows) for matrix in self._matrices]
            x, pooled = (network.input_dropout(each.index_select(0, index)) for each in self._first)
            with torch.autocast("cpu", enabled=self._type == torch.bfloat16):
                for layer, between, history in zip(
                    network.layers, network.between, self._histories, strict=False
                ):
                    x = between(layer(x, pooled))
                    pooled = _Pooled.apply(x, index, history, edges)  # type: ignore[no-untyped-call]
                logits = network.layers[-1](x, pooled)[:labelled].float()
            wanted = torch.from_numpy(data.targets(rows[:labelled])).to(device)
            loss = cross_entropy(logits, wanted, activation)
            yield (loss if activation == "sigmoid" else (loss + _SOFTENING).log()).mean()

    def _edges(self, matrix: csr_array, rows: Array) -> tuple[Tensor, Tensor, Tensor]:
        part, device = matrix[rows], self._setup.device
        source, starts, weight = map(torch.from_numpy, (part.indices, part.indptr[:-1], part.data))
        return source.to(device), starts.to(device), weight.to(device, self._type)


class _Pooled(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, index: Tensor, history: Tensor, edges: Any) -> Tensor:
        context.back = index, history[1], *edges[1]
        return _through(x, index, history[0], *edges[0])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _through(gradient, *context.back), None, None, None


def _through(
    fresh: Tensor, index: Tensor, history: Tensor, source: Tensor, starts: Tensor, weight: Tensor
) -> Tensor:
    history.index_copy_(0, index, fresh)
    return functional.embedding_bag(source, history, starts, mode="sum", per_sample_weights=weight)
