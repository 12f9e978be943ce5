"""Models that learn from the edges and the training labels alone, and take seconds to fit.

They hold for one graph only, so nothing of them is served. Each function here fits one and returns
its `Scores`, or None where the graph is too large or too small for it.
"""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import eigsh
from torch import Tensor, nn

from fewhop.core.encoders.csr.embedding import EmbeddingEncoder
from fewhop.core.graph.layouts import CsrView
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.data.splits import HUGE_EDGES, TrainData
from fewhop.training.engine.parallel import ahead, chunks
from fewhop.training.nn.losses import cross_entropy, to_logits, to_scores
from fewhop.training.teachers.kinds import FULL_BATCH_EDGES, FULL_BATCH_NODES

Scores: TypeAlias = Callable[[GraphView, Array], Array]
"""This gives [nodes, outputs] for some rows of a view."""
_HOPS, _DECAY = 20, 0.9
_MOST_PROPAGATED = 1 << 27
"""Label propagation holds a value for each node and output, and at most so many."""
_PRIOR_MASS = 1e-6
"""A node that less than this reaches from all labels together has about the usual mix of them."""
_NODES_PER_VECTOR, _MOST_VECTORS = 16, 192
_MOST_FITTED, _ITERATIONS, _PRIOR_VARIANCE = 100_000, 40, 10.0


def label_propagation(data: TrainData) -> Scores | None:
    """Spread the training labels along the edges (Zhou et al., 2004)."""
    view = data.csr_view
    if view.edges > HUGE_EDGES or view.rows * data.kind.outputs > _MOST_PROPAGATED:
        return None
    labels = np.zeros((view.rows, data.kind.outputs + 1), np.float32)
    labels[data.train, :-1], labels[data.train, -1] = data.targets(data.train), 1
    usual = _PRIOR_MASS * labels[data.train].mean(0)

    @cache
    def of_all(view: GraphView) -> Array:
        matrix, spread = _normalised(view.as_layout(CsrView)), labels
        for _ in range(_HOPS):
            spread = labels + _DECAY * (matrix @ spread)
        received: Array = matrix @ spread + usual
        return received[:, :-1] / received[:, -1:]

    return lambda view, rows: of_all(view)[rows]


def instant_embedding(data: TrainData) -> Scores:
    """Fit a linear model on GENN's embedding, which says where a node is."""
    encoder = EmbeddingEncoder(nodes=data.csr_view.nodes)
    return _linear(data, lambda view, rows: encoder.embed(view.as_layout(CsrView), rows))


def spectral_embedding(data: TrainData) -> Scores | None:
    """Fit a linear model on the leading eigenvectors of the graph (Tang and Liu, 2011).

    They find communities from all of the edges, where a GNN has to find them from its few labels.
    """
    view, count = data.csr_view, min(len(data.seen) // _NODES_PER_VECTOR, _MOST_VECTORS)
    if view.rows > FULL_BATCH_NODES or not 0 < view.edges <= FULL_BATCH_EDGES or count < 2:
        return None
    start = np.random.default_rng(0).random(view.rows, np.float32)
    _, vectors = eigsh(_normalised(view), count, which="LA", v0=start, tol=1e-2)

    @cache
    def placed(view: GraphView) -> Array:
        """Place each node by its neighbours, which suits one that was hidden from the vectors."""
        summed = np.asarray(_normalised(view.as_layout(CsrView)) @ vectors, np.float32)
        return nn.functional.normalize(torch.from_numpy(summed)).numpy()

    return _linear(data, lambda view, rows: placed(view)[rows])


def usual_logits(data: TrainData) -> Tensor:
    """Return the logits of a model that knows only how common each training label is."""
    shares = torch.from_numpy(data.targets(data.train).mean(0))
    return to_logits(shares.clamp(1e-4, 1 - 1e-4), data.kind.activation)


def _normalised(view: CsrView) -> csr_array:
    """Return D^-½·A·D^-½, with one added to each degree so that stray pairs count for less."""
    indptr, indices = view.snapshot.adjacency()
    adjacency = csr_array((np.ones(len(indices), np.float32), indices, indptr), (view.rows,) * 2)
    scale = diags_array((np.diff(indptr) + 1).astype(np.float32) ** -0.5)
    return csr_array(scale @ adjacency @ scale)


def _linear(data: TrainData, inputs: Callable[[GraphView, Array], Array]) -> Scores:
    """Fit a logistic regression by L-BFGS, on inputs that have length 1."""
    activation, usual = data.kind.activation, usual_logits(data)
    train = np.random.default_rng(0).permutation(data.train)[:_MOST_FITTED]
    x = torch.from_numpy(np.concatenate([inputs(data.view, part) for part in chunks(train)]))
    wanted = torch.from_numpy(data.targets(train))
    weight = torch.zeros(x.shape[1], len(usual), requires_grad=True)
    bias = torch.zeros_like(usual, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight, bias], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        penalty = (weight.square().sum() + bias.square().sum()) / (2 * _PRIOR_VARIANCE)
        entropy = cross_entropy(x @ weight + bias + usual, wanted, activation).sum()
        mean = (entropy + penalty) / len(train)
        mean.backward()
        return mean.detach()

    optimizer.step(loss)
    fitted_weight, fitted_bias = weight.detach(), bias.detach() + usual

    def scores(view: GraphView, rows: Array) -> Array:
        def of(part: Array) -> Array:
            logits = torch.from_numpy(inputs(view, part)) @ fitted_weight + fitted_bias
            return to_scores(logits, activation).numpy()

        return np.concatenate(list(ahead(of, chunks(rows))))

    return scores
