"""The context student: GENN with a third branch, which reads what the push found around a node."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.csr.context import ContextEncoder
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.data.augment import thinned
from fewhop.training.engine.precompute import scores_of
from fewhop.training.engine.strangers import Strangers, estranged
from fewhop.training.engine.targets import targets_of
from fewhop.training.engine.types import Teacher, Trained, TrainSetup, signature_for
from fewhop.training.nn.branches import Branches, Mlps
from fewhop.training.nn.layers import TEXT_DROPOUT, Dropout, mlp
from fewhop.training.settings import ContextSettings
from fewhop.training.students.distiller import Distiller, ResolvedContext, batch_size, most_epochs

_WIDE, _LARGE = 2_048, 50_000
_WEIGHTS_READ = 1 << 39
"""About how many multiplications by the first layer a run does by default, which is its cost."""
_MOST_SEEN = 4_500_000
"""A run takes at most so many nodes times epochs by default."""
_EMBEDDING_DROPOUT = 0.2
_VALUES_WEIGHT = 8.0
"""Labels that are numbers weigh this much in the loss, since the neighbours' values say much."""

_NO_FEATURES = ContextSettings(buckets=512, epsilon=1e-4)
"""With no features, where a node is says the most."""
_LARGE_TUTOR = ContextSettings(epsilon=2e-4, reach=64, buckets=256, dropout=0.3)
"""A tutor is never served, so it may read far and be wide."""
_FUSED = ContextSettings(tutors=1, hidden=128, dropout=0.1, weight_decay=0.1)
_LARGE_BRANCHES = ContextSettings(epsilon=4e-4, reach=64)
_WIDE_INPUTS = ContextSettings(hidden=128, input_dropout=0.3)
_USUAL = ContextSettings(
    fused=False,
    tutors=0,
    reuse=1,
    buckets=256,
    epsilon=1e-3,
    reach=32,
    hidden=256,
    dropout=0.2,
    input_dropout=0.0,
    weight_decay=0.2,
)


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

    def __init__(self, own: int, width: int, classes: int, settings: ResolvedContext) -> None:
        names = ("features", "context")
        super().__init__(("topology", *names) if settings.buckets else names, classes)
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

    def __init__(self, own: int, width: int, classes: int, settings: ResolvedContext) -> None:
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
    """Distil the context student from the mean of the teacher and of any tutors.

    A tutor is a wider student of the same kind, which is not kept.
    """
    data, settings = setup.data, _with_defaults(setup)
    scores, tutors = teacher.scores(data.view, data.distil_examples), teacher.tutors
    for turn in range(len(tutors) + 1, settings.tutors + 1):
        seeded = setup.settings.model_copy(update={"seed": setup.settings.seed + turn})
        apart = replace(setup.within(f"tutor {turn}"), settings=seeded)
        title = f"context, tutor {turn}"
        tutor = _distilled(apart, scores, _with_defaults(setup, tutor=True), title, strangers=None)
        tutors.append(scores_of(setup, tutor, data.view, data.distil_examples))
    if settings.tutors:
        scores = np.nanmean([scores, *tutors[: settings.tutors]], 0)
    return _distilled(
        setup,
        scores,
        settings,
        "context",
        strangers=Strangers(setup) if teacher.positional else None,
    )


def _distilled(
    setup: TrainSetup,
    scores: Array,
    settings: ResolvedContext,
    title: str,
    *,
    strangers: Strangers | None,
) -> Trained:
    data, scaling = setup.data, setup.scaling
    encoder = ContextEncoder(
        nodes=data.csr_view.nodes,
        alpha=settings.alpha,
        epsilon=settings.epsilon,
        buckets=settings.buckets,
        reach=settings.reach,
        classes=data.kind.classes,
        knots=data.kind.decision.knots,
        all_labels=data.all_labels,
    )

    def poorer(random: np.random.Generator) -> GraphView:
        labels = random.uniform(0, 2 * settings.label_dropout)
        graph = thinned(data.csr_view.snapshot, settings.edge_dropout, labels, random)
        return view_of(estranged(graph, strangers.drawn(random), random) if strangers else graph)

    def build() -> Mlps:
        network = FusedContext if settings.fused else Context
        return network(len(scaling.inputs), encoder.width(scaling), data.kind.outputs, settings)

    return Distiller(setup, encoder, poorer, settings.reuse).fit(
        build=build,
        targets=targets_of(setup, scores, data.distil_examples),
        settings=settings,
        title=title,
        checkpoint=setup.checkpoints / "context.pt",
    )


def _with_defaults(setup: TrainSetup, tutor: bool = False) -> ResolvedContext:
    """Choose each setting that the user left open. An earlier preset wins."""
    data, given = setup.data, setup.settings.context
    width = 4 * setup.scaling.width  # The context holds about four times a node's own inputs.
    is_large, is_wide = len(data.distil_examples) > _LARGE, width > _WIDE
    if tutor:
        given = ContextSettings(epochs=given.epochs, learning_rate=given.learning_rate)
        given = given.over(ContextSettings(fused=is_large))

    presets = []
    _, *teacher_weights = given.lambdas
    if data.kind.decision.knots:
        presets.append(_weighing(_VALUES_WEIGHT, teacher_weights))
    if signature_for(setup):
        presets.append(_NO_FEATURES)
    if setup.scaling.terms.widths and not is_large:
        presets.append(ContextSettings(input_dropout=TEXT_DROPOUT))
    if is_large and tutor:
        wide_layers = ContextSettings(hidden=256 if is_wide else 512)
        presets += [_weighing(1.0, teacher_weights), _LARGE_TUTOR, wide_layers]
    if is_large and 4 * len(data.train) > len(data.seen):
        presets.append(ContextSettings(buckets=0))  # So many labels say where a node is.
    if is_large:  # There are nodes enough for a narrow network to learn from a wide one.
        presets.append(ContextSettings(fused=True, reuse=1 if is_wide else 4))
    given = given.over(*presets)

    if given.fused:
        given = given.over(_FUSED)
    elif is_large:
        given = given.over(_LARGE_BRANCHES)
    if is_wide:
        given = given.over(_WIDE_INPUTS)
    given = given.over(_USUAL)
    assert given.hidden
    affordable = min(_WEIGHTS_READ // (width * given.hidden), _MOST_SEEN) // len(
        data.distil_examples
    )
    epochs = int(np.clip(affordable, 4, most_epochs(setup.scaling.width)))
    return ResolvedContext.of(given, ContextSettings(batch_size=batch_size(setup), epochs=epochs))


def _weighing(labels: float, teacher: list[float]) -> ContextSettings:
    """Return a preset with these weights in the loss."""
    return ContextSettings.model_validate({"lambdas": (labels, *teacher)})
