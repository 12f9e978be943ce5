"""The papers' baselines. Each tries two settings, and the validation nodes choose."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.utils import softmax

from fewhop.core.encoders.csr.embedding import EmbeddingEncoder
from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.graph.layouts import CsrView
from fewhop.training.engine.loop import Schedule, batches, fit_and_calibrate
from fewhop.training.engine.targets import targets_of
from fewhop.training.engine.types import Teacher
from fewhop.training.nn.gnn import Gnn
from fewhop.training.nn.layers import mlp, tensors
from fewhop.training.nn.losses import cross_entropy, divergence
from harness import edge_index
from paper.lab import Lab

Scores = Callable[[CsrView, np.ndarray], np.ndarray]
Logits = Callable[[CsrView, np.ndarray], Tensor]
Losses = Callable[[np.random.Generator], Iterator[Tensor]]


@dataclass(frozen=True)
class Candidate:
    valid_score: float
    scores: Scores


def _best(candidates: Iterator[Candidate]) -> Scores:
    return max(candidates, key=lambda each: each.valid_score).scores


def _fitted(
    lab: Lab, network: nn.Module, epochs: int, steps: int, losses: Losses, logits: Logits
) -> Candidate:
    data, optimizer = lab.data, torch.optim.AdamW(network.parameters(), 0.005, weight_decay=0.05)
    schedule = Schedule("baseline", epochs, steps, 40, lab.setup.settings.seed, None)
    fitted = fit_and_calibrate(
        lab.setup, network, optimizer, schedule, losses, lambda: logits(data.valid_view, data.valid)
    )
    return Candidate(
        fitted.valid_score, lambda view, rows: logits(view, rows).detach().softmax(1).numpy()
    )


def instant_embedding(lab: Lab) -> Scores:
    """The embedding alone, under a linear classifier."""
    data, embed = lab.data, EmbeddingEncoder(nodes=lab.data.csr_view.nodes).embed
    x, labels = embed(data.csr_view, data.train), data.targets(data.train).argmax(1)

    def trained(strength: float) -> Candidate:
        classify = LogisticRegression(C=strength, max_iter=200).fit(x, labels).predict_proba
        valid_score = data.valid_score(classify(embed(data.valid_view, data.valid)))
        return Candidate(valid_score, lambda view, rows: classify(embed(view, rows)))

    return _best(map(trained, (1.0, 10.0)))


def glnn(lab: Lab, teacher: Teacher, *, nosmog: bool = False) -> Scores:
    """A feature MLP with the teacher's scores as targets (Zhang et al., 2022).

    NOSMOG (Tian et al., 2023) adds positions, a loss on the Gram matrix of the hidden states, and
    one step of adversarial noise on the inputs.
    """
    data, rows = lab.data, lab.data.distil_examples
    targets = targets_of(lab.setup, teacher.scores(data.csr_view, rows), rows)
    size = int(np.clip(len(rows) // 32, 128, 1024))
    steps, positions = max(len(rows) // size, 1), _positions(lab) if nosmog else None
    states = (
        functional.normalize(torch.from_numpy(teacher.embeddings(data.csr_view, rows)))
        if nosmog
        else None
    )

    def inputs(view: CsrView, rows: np.ndarray) -> Tensor:
        parts = [
            node_inputs(lab.setup.scaling, view, rows),
            *([positions(view)[rows]] if positions else []),
        ]
        return torch.from_numpy(np.hstack(parts))

    x = inputs(data.csr_view, rows)

    def trained(dropout: float) -> Candidate:
        torch.manual_seed(lab.setup.settings.seed)
        network = mlp([x.shape[1], 256, 256, len(data.kind.classes)], dropout)

        def taught(logits: Tensor, batch: np.ndarray) -> Tensor:
            wanted = targets.of(batch)
            labels = cross_entropy(logits, wanted.labels, False) * wanted.label_weights
            return (0.25 * labels + divergence(logits, wanted.teacher, False)).mean()

        def losses(random: np.random.Generator) -> Iterator[Tensor]:
            for batch in batches(np.arange(len(rows)), steps, random):
                hidden = network[:-1](given := x[batch].requires_grad_(nosmog))
                loss = taught(network[-1](hidden), batch)
                if nosmog:
                    noise = 0.01 * torch.autograd.grad(loss, given, retain_graph=True)[0].sign()
                    ours, theirs = functional.normalize(hidden), states[batch]
                    loss = loss + (ours @ ours.T - theirs @ theirs.T).square().mean()
                    loss = loss + 0.5 * taught(network(given.detach() + noise), batch)
                yield loss

        epochs = max(min(30, 4_000 // steps), 400 // steps // 4)
        return _fitted(
            lab, network, epochs, steps, losses, lambda view, rows: network(inputs(view, rows))
        )

    return _best(map(trained, (0.1, 0.4)))


def _positions(
    lab: Lab, size: int = 64, window: int = 5, walks: int = 80
) -> Callable[[CsrView], np.ndarray]:
    """DeepWalk, as the matrix that it factorises (Qiu et al., 2018), from random walks.

    A node that training did not see takes the mean of the neighbours that it did.
    """

    def adjacency(view: CsrView) -> csr_array:
        edges, (nodes, _) = edge_index(view), view.size
        return csr_array((np.ones(edges.shape[1], np.float32), tuple(edges)), (nodes, nodes))

    seen = lab.data.seen
    edges = adjacency(lab.data.csr_view)[seen][:, seen]
    degrees = np.maximum(edges.sum(1), 1)
    random, count, starts = np.random.default_rng(0), len(seen), np.flatnonzero(edges.sum(1))
    walkers = starts = starts.repeat(walks)
    visits = csr_array((count, count), dtype=np.float32)
    for _ in range(window):
        step = random.integers(degrees[walkers].astype(int))
        walkers = edges.indices[edges.indptr[walkers] + step]
        visits += csr_array((np.ones(len(walkers), np.float32), (starts, walkers)), (count, count))
    matrix = csr_array(visits / degrees[None, :]) * (edges.sum() / window / walks)
    matrix.data = np.log(np.maximum(matrix.data, 1))
    left, values, _ = randomized_svd(matrix, min(size, len(seen) - 1), random_state=0)
    known = (left * np.sqrt(values)).astype(np.float32)

    @cache
    def positions(view: CsrView) -> np.ndarray:
        near = adjacency(view)[:, seen]
        found = near @ known / np.maximum(near.sum(1), 1)[:, None]
        found[seen] = known
        return found.astype(np.float32)

    return positions


def lsp(lab: Lab, teacher: Teacher) -> Scores:
    """A 4-layer GCN that also learns the teacher's softmax over the similarities of each node to
    its neighbours (Yang et al., 2020). For the strict protocol, where each node has a label."""
    data, rows = lab.data, lab.data.train
    encoder = SubgraphEncoder(layers=4, weights="symmetric")
    source, target = torch.from_numpy(np.searchsorted(rows, edge_index(data.csr_view)))

    def structure(states: Tensor) -> Tensor:
        states = functional.normalize(states)
        return softmax(
            -(states[source] - states[target]).square().sum(1), target, num_nodes=len(rows)
        )

    def inputs(view: CsrView, rows: np.ndarray) -> dict[str, Tensor]:
        return tensors(
            encoder.inputs(view, encoder.unlimited(view, rows), lab.setup.scaling), "cpu"
        )

    whole, valid = inputs(data.csr_view, rows), inputs(data.valid_view, data.valid)
    wanted = structure(torch.from_numpy(teacher.embeddings(data.csr_view, rows)))
    labels = torch.from_numpy(data.targets(rows))

    def trained(weight: float) -> Candidate:
        torch.manual_seed(lab.setup.settings.seed)
        widths = [lab.setup.scaling.width, 64, 64, 64, len(data.kind.classes)]
        network = Gnn("gcn", widths, 0.5, False)

        def losses(_: np.random.Generator) -> Iterator[Tensor]:
            ours = structure(states := network.embed(whole))
            gap = (ours * (ours / wanted).log()).sum() / len(rows)
            yield cross_entropy(network.classify(states), labels, False).mean() + weight * gap

        def logits(view: CsrView, rows: np.ndarray) -> Tensor:
            return network(valid if rows is data.valid else inputs(view, rows))

        return _fitted(lab, network, 100, 1, losses, logits)

    return _best(map(trained, (10.0, 100.0)))
