"""The context student: GENN with a third branch, which reads what the push found around a node."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.context import ContextEncoder
from fewhop.core.graph.view import View
from fewhop.core.jit import Array
from fewhop.training.branches import Branches, Lessons
from fewhop.training.losses import to_scores
from fewhop.training.networks import Dropout, Job, Teacher, Trained, mlp, signature_for, tensors
from fewhop.training.parallel import ahead
from fewhop.training.settings import ContextSettings
from fewhop.training.targets import targets_of
from fewhop.training.thinning import thinned

_RUN = 1_024
_WIDE, _LARGE = 2_048, 50_000
_WEIGHTS_READ = 1 << 39
"""About how many multiplications by the first layer a run does by default, which is its cost."""


class Context(Branches):
    """MLPs on a node's own features, on its context, and on its embedding if it has one."""

    def __init__(self, own: int, width: int, classes: int, settings: Any) -> None:
        names = ("topology",) * bool(settings.buckets) + ("features", "context")
        super().__init__(names, classes)
        hidden, dropout, self.own = settings.hidden, settings.dropout, max(own, 1)
        self.input_dropout = Dropout(settings.input_dropout)
        self.features = mlp([self.own, hidden, classes], dropout)
        self.context = mlp([width, *[hidden] * (settings.layers - 1), classes], dropout)
        if settings.buckets:
            self.topology = nn.Sequential(
                Dropout(0.2), mlp([settings.buckets, hidden, classes], dropout)
            )

    def branches(self, inputs: Mapping[str, Tensor]) -> Tensor:
        context = self.input_dropout(inputs["context"])
        logits = [self.features(context[:, : self.own]), self.context(context)]
        if "topology" in self.names:
            logits.insert(0, self.topology(inputs["embedding"]))
        return torch.stack(logits, 1)

    def alone(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return inputs["context"][:, -1:] == 0


def train_context(job: Job, teacher: Teacher) -> Trained:
    task, rows, scaling = job.task, job.task.distil, job.scaling
    settings: Any = _with_defaults(job)
    shape = settings.model_dump(include={"alpha", "epsilon", "buckets", "reach"})
    encoder = ContextEncoder(nodes=task.view.nodes, classes=task.goal.classes, **shape)

    def encoded(view: View, parts: list[Array]) -> Iterator[Mapping[str, Tensor]]:
        runs = ahead(lambda part: encoder.inputs(view, part, scaling), parts)
        return (tensors(run, job.device) for run in runs)

    def inputs(parts: list[Array], random: np.random.Generator) -> Iterator[Mapping[str, Tensor]]:
        labels = random.uniform(0, 2 * settings.label_dropout)
        poorer = thinned(task.view.snapshot, settings.edge_dropout, labels, random)
        return encoded(View.of(poorer), [rows[part] for part in parts])

    @torch.no_grad()
    def logits(network: nn.Module, view: View, rows: Array) -> Tensor:
        parts = np.array_split(rows, len(rows) // _RUN + 1)
        return torch.cat([network(run) for run in encoded(view, parts)])

    valid = partial(logits, view=task.valid_view, rows=task.valid)
    sizes = len(scaling.inputs), encoder.width(scaling), len(task.goal.classes)
    scores, found = [teacher.scores(task.view, rows)], list[Trained]()
    for turn in range(settings.rounds):
        if found:  # a later round learns from the mean of the teacher and the rounds before it
            last = logits(found[-1].network, task.view, rows) / found[-1].fitted.temperature
            scores.append(to_scores(last, task.goal.decision.multilabel).cpu().numpy())
        lessons = Lessons(
            job,
            encoder,
            targets_of(job, np.nanmean(scores, 0) if found else scores[0], rows),
            inputs,
            valid,
        )
        checkpoint = job.checkpoints / f"context-{turn}.pt"
        found.append(
            lessons.teach(partial(Context, *sizes, settings), settings, "context", checkpoint)
        )
    return max(found, key=lambda each: each.fitted.merit)


def _with_defaults(job: Job) -> ContextSettings:
    given, count, width = job.settings.context, len(job.task.distil), 4 * job.scaling.width
    if signature_for(job):  # with no features, where a node is says the most
        given = given.filled(buckets=512, epsilon=1e-4)
    if count > _LARGE:
        given = given.filled(epsilon=4e-4, reach=64)
    given = given.filled(
        buckets=256,
        epsilon=1e-3,
        reach=32,
        hidden=128 if width > _WIDE else 256,
        input_dropout=0.3 if width > _WIDE else 0.0,
        batch_size=int(np.clip(count // 32, 128, 1024)),
    )
    epochs = _WEIGHTS_READ // (count * width * (given.hidden or 1))
    return given.filled(epochs=int(np.clip(epochs, 4, 30)))
