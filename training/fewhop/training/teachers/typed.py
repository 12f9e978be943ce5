"""The teacher of linked tables: a typed GraphSAGE over the latest rows of each relation."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewhop.core.encoders.temporal.tree import TreeEncoder
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.data.example_times import time_unit
from fewhop.training.engine.loop import Schedule, adamw, batches, fit_and_calibrate
from fewhop.training.engine.parallel import ahead, chunks
from fewhop.training.engine.precompute import in_one_run
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.nn.layers import tensors
from fewhop.training.nn.losses import cross_entropy, to_scores
from fewhop.training.nn.typed_gnn import TypedGnn

EXAMPLES_SEEN = 100_000
"""About how many a run reads by default, each epoch counted."""
_RUN, _SAMPLE = 256, 2_048


def train_typed_teacher(setup: TrainSetup) -> Teacher:
    data, given = setup.data, setup.settings.teacher
    activation = data.kind.activation
    # Without times, what tells most is the other labelled rows, which lie two links away or four.
    given = given.filled(layers=3 if data.examples.task.timed else 5, hidden=64, dropout=0.2)
    chosen = with_schedule(given.filled(learning_rate=0.004, weight_decay=0.05), len(data.train))

    def loss(network: TypedGnn, embedding: Tensor, batch: Array) -> Tensor:
        wanted = torch.from_numpy(data.wanted(data.train[batch])).to(setup.device)
        return cross_entropy(network.classify(embedding), wanted, activation).mean()

    trained = fit_typed(setup, chosen, data.train, loss, "teacher")
    last: list[Any] = [None, None, None]

    def embeddings(view: GraphView, rows: Array) -> Array:
        if last[0] is not view or last[1] is not rows:  # students ask for them and for the scores
            last[:] = view, rows, _embedded(setup, trained.network, trained.encoder, view, rows)
        found: Array = last[2].cpu().numpy()
        return found

    @torch.no_grad()
    def scores(view: GraphView, rows: Array) -> Array:
        network: Any = trained.network
        logits = network.classify(
            torch.from_numpy(embeddings(view, rows)).to(network.head.weight.device)
        )
        return to_scores(trained.fitted.calibrated(logits), activation).cpu().numpy()

    return Teacher(scores, chosen.layers, trained, own=True, embeddings=embeddings)


def with_schedule(given: Any, count: int) -> Any:
    given = given.filled(batch_size=int(np.clip(count // 16, 32, _RUN)))
    return given.filled(epochs=int(np.clip(round(EXAMPLES_SEEN / count), 2, 20)), patience=10)


def fit_typed(
    setup: TrainSetup,
    chosen: Any,
    rows: Array,
    loss: Callable[[TypedGnn, Tensor, Array], Tensor],
    title: str,
) -> Trained:
    """`loss` is given the network, the embeddings of a batch, and its positions in `rows`."""
    data = setup.data
    encoder = TreeEncoder.fitted(
        time_unit(data), chosen.layers, chosen.fanout, data.view, setup.scaling
    )
    torch.manual_seed(setup.settings.seed)
    steps, encode = max(len(rows) // chosen.batch_size, 1), in_one_run(setup, encoder, data.view)
    sample = encode(rows[:: len(rows) // _SAMPLE + 1])
    network = TypedGnn(encoder, sample, chosen.hidden, data.kind.outputs, chosen.dropout)
    network.to(setup.device)
    del sample

    def losses(random: np.random.Generator) -> Iterator[Tensor]:
        parts = batches(np.arange(len(rows)), steps, random)
        for part, inputs in zip(parts, ahead(encode, [rows[part] for part in parts]), strict=True):
            yield loss(network, network.embed(tensors(inputs, setup.device)), part)

    def valid() -> Tensor:
        return network.classify(_embedded(setup, network, encoder, data.valid_view, data.valid))

    plan = chosen.epochs, steps, chosen.patience, setup.settings.seed
    schedule = Schedule(title, *plan, setup.checkpoints / f"{title}.pt")
    fitted = fit_and_calibrate(setup, network, adamw(network, chosen), schedule, losses, valid)
    return Trained(network, encoder, chosen, chosen.layers, fitted=fitted)


@torch.no_grad()
def _embedded(
    setup: TrainSetup, network: Any, encoder: Any, view: GraphView, rows: Array
) -> Tensor:
    runs = ahead(in_one_run(setup, encoder, view), chunks(rows, _RUN))
    return torch.cat([network.embed(tensors(run, network.head.weight.device)) for run in runs])
