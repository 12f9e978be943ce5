"""The teacher of linked tables: a typed GraphSAGE over the latest rows of each relation."""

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
from fewhop.training.nn.layers import tensors
from fewhop.training.nn.losses import cross_entropy, to_scores
from fewhop.training.nn.typed_gnn import TypedGnn
from fewhop.training.settings import EpicSettings, TeacherSettings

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


def train_typed_teacher(setup: TrainSetup) -> Teacher:
    """Train the teacher of linked tables."""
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

    trained = fit_typed(setup, chosen, data.train, loss, "teacher")
    answers = _Answers(setup, trained)
    return Teacher(answers.scores, chosen.layers, trained, own=True, embeddings=answers.embeddings)


class _Answers:
    """A teacher's answers. It keeps the latest, since students ask for scores and embeddings."""

    def __init__(self, setup: TrainSetup, trained: Trained) -> None:
        assert isinstance(trained.network, TypedGnn)
        self._setup, self._trained, self._network = setup, trained, trained.network
        self._latest: tuple[GraphView, Array, Array] | None = None

    def embeddings(self, view: GraphView, examples: Array) -> Array:
        if self._latest is None or self._latest[0] is not view or self._latest[1] is not examples:
            found = _embedded(self._setup, self._network, self._trained.encoder, view, examples)
            self._latest = view, examples, found.cpu().numpy()
        return self._latest[2]

    @torch.no_grad()
    def scores(self, view: GraphView, examples: Array) -> Array:
        embeddings = torch.from_numpy(self.embeddings(view, examples))
        logits = self._network.classify(embeddings.to(self._network.head.weight.device))
        activation = self._setup.data.kind.activation
        return to_scores(self._trained.fitted.calibrated(logits), activation).cpu().numpy()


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
