"""The context student: GENN with a third branch, which reads what the push found around a node."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.csr.context import ContextEncoder
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.data.augment import thinned
from fewhop.training.engine.precompute import scores_of
from fewhop.training.engine.targets import targets_of
from fewhop.training.engine.types import Teacher, Trained, TrainSetup, signature_for
from fewhop.training.nn.branches import Branches, Mlps
from fewhop.training.nn.layers import TEXT_DROPOUT, Dropout, mlp
from fewhop.training.settings import ContextSettings
from fewhop.training.students.distiller import Distiller, batch_size, most_epochs

_WIDE, _LARGE = 2_048, 50_000
_WEIGHTS_READ = 1 << 39
"""About how many multiplications by the first layer a run does by default, which is its cost."""
_MOST_SEEN = 4_500_000
"""Nodes times epochs."""
_EMBEDDING_DROPOUT = 0.2
_VALUES_WEIGHT = 8.0
"""Of labels that are numbers. The neighbours' say much, and the teacher does not read them."""


class _OnContext(Mlps):
    columns: int
    """How many of the inputs are the node's own."""
    end: int
    """Where the embedding starts, which is after the degree."""

    def own(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return inputs["context"][:, : self.columns]

    def linked(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return inputs["context"][:, self.end - 1 : self.end]


class Context(_OnContext, Branches):
    """MLPs on a node's own features, on its context, and on its embedding if it has one."""

    def __init__(self, own: int, width: int, classes: int, settings: Any) -> None:
        names = ("topology",) * bool(settings.buckets) + ("features", "context")
        super().__init__(names, classes)
        self.columns, self.end = max(own, 1), width - settings.buckets
        hidden, dropout = settings.hidden, settings.dropout
        self.input_dropout = Dropout(settings.input_dropout)
        self.features = mlp([self.columns, hidden, classes], dropout)
        self.context = mlp([self.end, *[hidden] * (settings.layers - 1), classes], dropout)
        if settings.buckets:
            self.topology = nn.Sequential(
                Dropout(_EMBEDDING_DROPOUT), mlp([settings.buckets, hidden, classes], dropout)
            )

    def branches(self, inputs: Mapping[str, Tensor]) -> Tensor:
        context = self.input_dropout(inputs["context"][:, : self.end])
        logits = [self.features(context[:, : self.columns]), self.context(context)]
        if "topology" in self.names:
            logits.insert(0, self.topology(inputs["context"][:, self.end :]))
        return torch.stack(logits, 1)


class FusedContext(_OnContext):
    """One MLP on all the inputs. For one node, mixing branches costs more than they do."""

    def __init__(self, own: int, width: int, classes: int, settings: Any) -> None:
        super().__init__()
        self.columns, self.end = max(own, 1), width - settings.buckets
        self.input_dropout = Dropout(settings.input_dropout)
        self.embedding_dropout = Dropout(_EMBEDDING_DROPOUT)
        hidden = [settings.hidden] * (settings.layers - 1)
        self.context = mlp([width, *hidden, classes], settings.dropout)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        x = inputs["context"]
        if self.training:
            context, embedding = x[:, : self.end], x[:, self.end :]
            x = torch.cat([self.input_dropout(context), self.embedding_dropout(embedding)], 1)
        return self.or_lone(inputs, self.context(x))


def train_context(setup: TrainSetup, teacher: Teacher) -> Trained:
    """From the mean of the teacher and of any tutors: wider ones of its kind, that are not kept."""
    settings, rows = _with_defaults(setup), (setup.data.view, setup.data.distil)
    scores, tutors = teacher.scores(*rows), teacher.tutors
    for turn in range(len(tutors) + 1, settings.tutors + 1):
        seeded = setup.settings.model_copy(update={"seed": setup.settings.seed + turn})
        apart = replace(setup.within(f"tutor {turn}"), settings=seeded)
        tutor = _distilled(
            apart, scores, _with_defaults(setup, tutor=True), f"context, tutor {turn}"
        )
        tutors.append(scores_of(setup, tutor, *rows))
    if settings.tutors:
        scores = np.nanmean([scores, *tutors[: settings.tutors]], 0)
    return _distilled(setup, scores, settings, "context")


def _distilled(setup: TrainSetup, scores: Array, settings: Any, title: str) -> Trained:
    data, scaling = setup.data, setup.scaling
    shape = settings.model_dump(include={"alpha", "epsilon", "buckets", "reach"})
    shape |= {"classes": data.kind.classes, "knots": data.kind.decision.knots}
    encoder = ContextEncoder(nodes=data.view.nodes, all_labels=data.all_labels, **shape)

    def poorer(random: np.random.Generator) -> GraphView:
        labels = random.uniform(0, 2 * settings.label_dropout)
        return view_of(thinned(data.view.snapshot, settings.edge_dropout, labels, random))

    sizes = len(scaling.inputs), encoder.width(scaling), data.kind.outputs
    return Distiller(setup, encoder, poorer, settings.reuse).fit(
        partial(FusedContext if settings.fused else Context, *sizes, settings),
        targets_of(setup, scores, data.distil),
        settings,
        title,
        setup.checkpoints / "context.pt",
    )


def _with_defaults(setup: TrainSetup, tutor: bool = False) -> Any:
    given, count, width = setup.settings.context, len(setup.data.distil), 4 * setup.scaling.width
    if tutor:
        given = ContextSettings(epochs=given.epochs, learning_rate=given.learning_rate, fused=False)
    if setup.data.kind.decision.knots and "lambdas" not in given.model_fields_set:
        given = given.model_copy(update={"lambdas": (_VALUES_WEIGHT, *given.lambdas[1:])})
    if signature_for(setup):  # with no features, where a node is says the most
        given = given.filled(buckets=512, epsilon=1e-4)
    if setup.scaling.terms.widths and count <= _LARGE:
        given = given.filled(input_dropout=TEXT_DROPOUT)
    if tutor and count > _LARGE:  # which is never served, so it may read far and be wide
        labels = max(given.lambdas[0], 1.0)
        given = given.model_copy(update={"fused": True, "lambdas": (labels, *given.lambdas[1:])})
        given = given.filled(epsilon=2e-4, reach=64, buckets=256, dropout=0.3)
        given = given.filled(hidden=256 if width > _WIDE else 512)
    if count > _LARGE and 4 * len(setup.data.train) > len(setup.data.seen):
        given = given.filled(buckets=0)  # so many labels say where a node is
    if count > _LARGE:  # there are nodes enough for a narrow network to learn from a wide one
        given = given.filled(fused=True, reuse=1 if width > _WIDE else 4)
    if given.fused:
        given = given.filled(tutors=1, hidden=128, dropout=0.1, weight_decay=0.1)
    elif count > _LARGE:
        given = given.filled(epsilon=4e-4, reach=64)
    given = given.filled(
        fused=False,
        tutors=0,
        reuse=1,
        buckets=256,
        epsilon=1e-3,
        reach=32,
        hidden=128 if width > _WIDE else 256,
        dropout=0.2,
        input_dropout=0.3 if width > _WIDE else 0.0,
        weight_decay=0.2,
        batch_size=batch_size(setup),
    )
    epochs = min(_WEIGHTS_READ // (width * (given.hidden or 1)), _MOST_SEEN) // count
    return given.filled(epochs=int(np.clip(epochs, 4, most_epochs(setup.scaling.width))))
