"""Trains the teacher: on the whole graph at once where it is small, and else in sampled batches."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewhop.core.encoders.subgraph import SubgraphEncoder
from fewhop.core.graph.view import View
from fewhop.core.jit import Array
from fewhop.training.gnn import LAYERS, Gnn
from fewhop.training.loop import Schedule, batches, fit
from fewhop.training.losses import cross_entropy, to_scores
from fewhop.training.networks import Job, Teacher, Trained, tensors
from fewhop.training.protocols import Task
from fewhop.training.settings import TeacherSettings

FULL_BATCH_NODES, FULL_BATCH_EDGES = 50_000, 1_000_000
FEW_LABELS = 1_000
SAMPLED_STEPS = 1_300
SIGNATURE_VALUES = 1 << 25


def train_teacher(job: Job) -> Teacher:
    task = job.task
    chosen: Any = _with_defaults(job)  # none of its fields is None now
    weights: Any = LAYERS[chosen.kind].weights
    encoder = SubgraphEncoder(layers=chosen.layers, weights=weights, signature=chosen.signature)
    widths = [
        chosen.signature or job.scaling.width,
        *[chosen.hidden] * (chosen.layers - 1),
        len(task.goal.classes),
    ]
    torch.manual_seed(job.settings.seed)
    network = Gnn(chosen.kind, widths, chosen.dropout, chosen.batch_norm).to(job.device)
    multilabel = task.goal.decision.multilabel
    steps = _steps(task, chosen.batch_size) if chosen.sampled else 1

    def encode(view: View, rows: Array, *sampling: int) -> Mapping[str, Tensor]:
        hops = encoder.unlimited(view, rows, *sampling)
        return tensors(encoder.inputs(view, hops, job.scaling), job.device)

    whole = cache(lambda: encode(task.view, task.train))
    valid = encode(task.valid_view, task.valid)

    def losses(random: np.random.Generator) -> Iterator[Tensor]:
        for rows in batches(task.train, steps, random) if chosen.sampled else [task.train]:
            salt = int(random.integers(2**63))
            inputs = encode(task.view, rows, chosen.fanout, salt) if chosen.sampled else whole()
            wanted = torch.from_numpy(task.wanted(rows)).to(job.device)
            yield cross_entropy(network(inputs), wanted, multilabel).mean()

    @torch.no_grad()
    def scores(view: View, rows: Array) -> Array:
        """Exact, from one pass over as much of the graph as `rows` reach."""
        return to_scores(network(encode(view, rows)), multilabel).cpu().numpy()

    fit(
        network,
        torch.optim.Adam(
            network.parameters(), chosen.learning_rate, weight_decay=chosen.weight_decay
        ),
        Schedule(
            "teacher",
            chosen.epochs,
            steps,
            chosen.patience,
            job.settings.seed,
            job.checkpoints / "teacher.pt",
        ),
        losses,
        lambda: task.merit(to_scores(network(valid), multilabel).cpu().numpy()),
    )
    return Teacher(
        scores, chosen.layers, Trained(network, encoder, chosen, chosen.layers), own=True
    )


def _steps(task: Task, batch_size: int) -> int:
    return max(len(task.train) // batch_size, 1)


def _with_defaults(job: Job) -> TeacherSettings:
    given, task = job.settings.teacher, job.task
    # Where all nodes have the same inputs, a mean over neighbours tells none from another.
    alike = not np.ptp(job.scaling.apply(task.view, task.train), axis=0).any()
    signature = min(max(SIGNATURE_VALUES // len(task.seen), 256), 2_048)
    given = given.filled(signature=signature if alike else 0)
    large = len(task.seen) > FULL_BATCH_NODES or task.view.edges > FULL_BATCH_EDGES
    given = given.filled(sampled=large)
    if len(task.train) < FEW_LABELS:  # which lie far apart, so a third hop helps
        given = given.filled(layers=3, batch_norm=False, dropout=0.6, weight_decay=5e-3)
    given = given.filled(batch_norm=True, dropout=0.3, weight_decay=0.0)
    if not given.sampled:
        return given.filled(layers=2, hidden=128, epochs=200, patience=60, learning_rate=0.01)
    epochs = min(max(round(SAMPLED_STEPS / _steps(task, given.batch_size)), 5), 200)
    patience = max(epochs // 2, 5)
    return given.filled(layers=3, hidden=256, epochs=epochs, patience=patience, learning_rate=0.006)
