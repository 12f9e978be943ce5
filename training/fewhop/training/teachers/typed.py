"""The GNN of linked tables: a typed GraphSAGE over the latest rows of each relation."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from fewhop.core.encoders.base import Encoder
from fewhop.core.encoders.temporal.tree import TreeEncoder
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.data.time_unit import time_unit
from fewhop.training.engine.loop import Schedule, adamw, batches, fit_and_calibrate
from fewhop.training.engine.parallel import ahead, chunks
from fewhop.training.engine.precompute import in_one_run
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.nn.layers import Embedder, tensors
from fewhop.training.nn.losses import cross_entropy, to_scores
from fewhop.training.nn.typed_gnn import TypedGnn
from fewhop.training.settings import EpicSettings, Section, TeacherSettings

EXAMPLES_SEEN = 100_000
"""A run reads about so many examples by default, each epoch counted."""
_RUN, _SAMPLE = 256, 2_048
_USUAL = TeacherSettings(
    hidden=64, dropout=0.2, learning_rate=0.004, weight_decay=0.05, patience=10
)
_TIMED_LAYERS, _TIMELESS_LAYERS = 3, 5
"""Without times, what tells most is the other labelled rows, which lie two links away or four."""


class ResolvedTypedTeacher(TeacherSettings):
    """The settings of the teacher of linked tables, which reads none of the others."""

    layers: int
    hidden: int
    dropout: float
    batch_size: int
    epochs: int
    patience: int
    learning_rate: float
    weight_decay: float


class ResolvedTypedEpic(EpicSettings):
    """The settings of EPIC on linked tables, which has the same network."""

    layers: int
    hidden: int
    scores_weight: float
    embedding_weight: float
    batch_size: int
    epochs: int


def train_typed_gnn(setup: TrainSetup, _chosen: Section | None = None) -> Trained:
    """Train the GNN of the teacher of linked tables, by the settings of [teacher]."""
    data = setup.data
    sized = TeacherSettings(
        layers=_TIMED_LAYERS if data.examples.task.timed else _TIMELESS_LAYERS,
        batch_size=typed_batch_size(len(data.train)),
        epochs=typed_epochs(len(data.train)),
    )
    chosen = ResolvedTypedTeacher.of(setup.settings.teacher, sized, _USUAL)

    def loss(network: TypedGnn, embedding: Tensor, batch: Array) -> Tensor:
        wanted = torch.from_numpy(data.targets(data.train[batch])).to(setup.device)
        return cross_entropy(network.classify(embedding), wanted, data.kind.activation).mean()

    return fit_typed(setup, chosen, data.train, loss, "teacher")


def teacher_of(setup: TrainSetup, trained: Trained) -> Teacher:
    """Return the teacher that answers with a trained network, which has an embedding."""
    answers = _Answers(setup, trained)
    depth = trained.layers or 1
    return Teacher(answers.scores, depth, trained, own=True, embeddings=answers.embeddings)


class _Answers:
    """A teacher's answers. It keeps the latest, since students ask for scores and embeddings."""

    def __init__(self, setup: TrainSetup, trained: Trained) -> None:
        self._setup, self._trained = setup, trained
        self._latest: tuple[GraphView, Array, Array, Array] | None = None

    def scores(self, view: GraphView, examples: Array) -> Array:
        return self._both(view, examples)[0]

    def embeddings(self, view: GraphView, examples: Array) -> Array:
        return self._both(view, examples)[1]

    @torch.no_grad()
    def _both(self, view: GraphView, examples: Array) -> tuple[Array, Array]:
        if self._latest is None or self._latest[0] is not view or self._latest[1] is not examples:
            network, fitted = self._trained.network, self._trained.fitted
            assert isinstance(network, Embedder)
            scores, embeddings = [], []
            encode = in_one_run(self._setup, self._trained.encoder, view)
            for run in ahead(encode, chunks(examples, _RUN)):
                inputs = tensors(run, next(network.parameters()).device)
                embeddings.append(network.embed(inputs))
                logits = fitted.calibrated(network.logits(inputs, embeddings[-1]))
                scores.append(to_scores(logits, self._setup.data.kind.activation))
            found = (torch.cat(each).cpu().numpy() for each in (scores, embeddings))
            self._latest = view, examples, next(found), next(found)
        return self._latest[2:]


def typed_batch_size(examples: int) -> int:
    """Return the default batch size of a typed GNN that learns from so many examples."""
    return int(np.clip(examples // 16, 32, _RUN))


def typed_epochs(examples: int) -> int:
    """Return the default epochs of a typed GNN that learns from so many examples."""
    return int(np.clip(round(EXAMPLES_SEEN / examples), 2, 20))


def fit_typed(
    setup: TrainSetup,
    chosen: ResolvedTypedTeacher | ResolvedTypedEpic,
    examples: Array,
    loss: Callable[[TypedGnn, Tensor, Array], Tensor],
    title: str,
) -> Trained:
    """Train a typed GNN on these examples.

    `loss` is given the network, the embeddings of a batch, and its positions in `examples`.
    """
    data = setup.data
    encoder = TreeEncoder.fitted(
        time_unit(data), chosen.layers, chosen.fanout, data.view, setup.scaling
    )
    assert setup.plan
    encoder = encoder.model_copy(update={"features": setup.plan.features})
    encode = in_one_run(setup, encoder, data.view)
    torch.manual_seed(setup.settings.seed)
    sample = encode(examples[:: len(examples) // _SAMPLE + 1])
    network = TypedGnn(encoder, sample, chosen.hidden, data.kind.outputs, chosen.dropout)
    network.to(setup.device)
    del sample
    schedule = Schedule(
        title=title,
        epochs=chosen.epochs,
        steps_per_epoch=max(len(examples) // chosen.batch_size, 1),
        patience=chosen.patience,
        seed=setup.settings.seed,
        checkpoint=setup.checkpoints / f"{title}.pt",
    )

    def losses(random: np.random.Generator) -> Iterator[Tensor]:
        parts = batches(np.arange(len(examples)), schedule.steps_per_epoch, random)
        encoded = ahead(encode, [examples[part] for part in parts])
        for part, inputs in zip(parts, encoded, strict=True):
            yield loss(network, network.embed(tensors(inputs, setup.device)), part)

    def valid() -> Tensor:
        return network.classify(_embedded(setup, network, encoder, data.valid_view, data.valid))

    optimizer = adamw(network, chosen.learning_rate, chosen.weight_decay)
    fitted = fit_and_calibrate(setup, network, optimizer, schedule, losses, valid)
    return Trained(network, encoder, chosen, layers=chosen.layers, fitted=fitted)


@torch.no_grad()
def _embedded(
    setup: TrainSetup, network: TypedGnn, encoder: Encoder, view: GraphView, examples: Array
) -> Tensor:
    runs = ahead(in_one_run(setup, encoder, view), chunks(examples, _RUN))
    return torch.cat([network.embed(tensors(run, network.head.weight.device)) for run in runs])
