"""Trains the teacher: on the whole graph at once where it is small, and else in batches."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewhop.core.encoders.csr.region import RegionEncoder
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.graph.csr.hops import Hops
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.data.augment import without_labels
from fewhop.training.data.splits import HUGE_EDGES
from fewhop.training.engine.loop import Schedule, batches, fit_and_calibrate
from fewhop.training.engine.parallel import chunks
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.nn.gnn import Gnn
from fewhop.training.nn.layers import tensors
from fewhop.training.nn.losses import cross_entropy, to_scores
from fewhop.training.nn.sparse import sparse_if_quicker
from fewhop.training.teachers import layerwise
from fewhop.training.teachers.adjacency import Adjacency
from fewhop.training.teachers.clusters import Clusters
from fewhop.training.teachers.historical import Historical
from fewhop.training.teachers.kinds import build, cluster_batches, steps_per_epoch, with_defaults
from fewhop.training.teachers.revgnn import RevGnn

_TURNS = 4
_CHECKS, _HISTORICAL_CHECKS = 50, 8
"""An exact pass for the validation nodes takes half as long as an epoch, or longer."""


def train_teacher(setup: TrainSetup) -> Teacher:
    data, activation = setup.data, setup.data.kind.activation
    chosen: Any = with_defaults(setup)  # none of the fields that it reads is None now
    torch.manual_seed(setup.settings.seed)
    encoder, network = build(chosen, setup)
    network.to(setup.device)
    steady = not (chosen.sampled or chosen.labels)  # each step has the same inputs

    @lru_cache(1)  # the whole graph is one batch, in every epoch
    def inputs_of(view: GraphView, hops: Hops) -> Mapping[str, Tensor]:
        return reused(tensors(encoder.inputs(view, hops, setup.scaling), setup.device))

    def reused(inputs: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        plain = isinstance(network, Gnn) and network.between and not network.input_dropout.dropped
        if not (plain and steady):
            return inputs
        return {**inputs, **{name: sparse_if_quicker(inputs[name]) for name in ("x", "pooled")}}

    by_row = {}
    if isinstance(network, RevGnn) and network.smoothing:
        everyone = np.arange(data.view.rows, dtype=np.int32)
        whole = inputs_of(data.view, encoder.unlimited(data.view, everyone))
        by_row["smoothed"] = network.smoothed(whole["x"], Adjacency(whole))
        del whole

    def around(view: GraphView, rows: Array, fanout: int | None = None) -> Mapping[str, Tensor]:
        inputs = encoder.inputs(view, encoder.unlimited(view, rows, fanout), setup.scaling)
        return tensors(inputs, next(network.parameters()).device)

    def embedded(view: GraphView, rows: Array) -> Iterator[Tensor]:
        """A pass hides the labels of its seeds, so those that have one take turns."""
        if not (chosen.labels and (known := encoder.labels(view, rows).any(1)).any()):
            return one_pass(view, rows)
        turns = np.where(known, np.arange(len(rows)) % _TURNS, _TURNS)
        parts = [part for turn in np.unique(turns) for part in one_pass(view, rows[turns == turn])]
        return iter([torch.cat(parts)[np.argsort(np.argsort(turns, kind="stable"))]])

    def one_pass(view: GraphView, rows: Array) -> Iterator[Tensor]:
        """Exact, in one part or several."""
        if chosen.sampled and isinstance(network, Gnn):
            return layerwise.embedded(network, encoder, view, rows, setup.scaling)
        return iter([network.embed(around(view, rows))])

    valid_inputs = cache(lambda: reused(around(data.valid_view, data.valid)))

    def valid() -> Tensor:
        if not (chosen.sampled and isinstance(network, Gnn)):
            logits: Tensor = network(valid_inputs())
            return logits
        if data.view.edges > HUGE_EDGES:
            parts = (around(data.valid_view, rows, chosen.fanout) for rows in chunks(data.valid))
            return torch.cat(list(map(network, parts)))
        return torch.cat(list(map(network.classify, embedded(data.valid_view, data.valid))))

    def losses(
        epoch: Callable[[np.random.Generator], Iterator[Hops]], random: np.random.Generator
    ) -> Iterator[Tensor]:
        for hops in epoch(random):
            view = data.view
            if chosen.labels and chosen.sampled:  # new nodes have fewer labels around them
                hidden = random.random(view.rows) < random.uniform(0, 0.6)
                view = view_of(without_labels(view.snapshot, hidden))
            wanted = torch.from_numpy(data.wanted(hops.rows[: hops.within[0]])).to(setup.device)
            rows = torch.from_numpy(hops.rows).to(setup.device)
            batch = {name: values.index_select(0, rows) for name, values in by_row.items()}
            logits = network({**inputs_of(view, hops), **batch})
            yield cross_entropy(logits, wanted, activation).mean()

    @torch.no_grad()
    def scores(view: GraphView, rows: Array) -> Array:
        logits = torch.cat(list(map(network.classify, embedded(view, rows))))
        return to_scores(fitted.calibrated(logits), activation).cpu().numpy()

    @torch.no_grad()
    def embeddings(view: GraphView, rows: Array) -> Array:
        return np.concatenate([part.cpu().numpy() for part in embedded(view, rows)])

    rate, decay = chosen.learning_rate, chosen.weight_decay
    adam = torch.optim.AdamW if chosen.historical else torch.optim.Adam
    optimizer = adam(network.parameters(), rate, weight_decay=decay, fused=True)
    plan = chosen.epochs, steps_per_epoch(chosen, data), chosen.patience, setup.settings.seed
    checks = _HISTORICAL_CHECKS if chosen.historical else _CHECKS
    schedule = Schedule(
        "teacher", *plan, setup.checkpoints / "teacher.pt", checks=checks, steady=steady
    )
    steps: Callable[[np.random.Generator], Iterator[Tensor]]
    if chosen.historical:
        assert isinstance(network, Gnn)
        batched = Historical(network, encoder, setup, cluster_batches(chosen, data))
        steps, schedule = batched.losses, replace(schedule, before_epoch=batched.prime)
    else:
        steps = partial(losses, _batches(chosen, encoder, setup))
    fitted = fit_and_calibrate(setup, network, optimizer, schedule, steps, valid)
    inputs_of.cache_clear()
    valid_inputs.cache_clear()
    by_row.clear()
    return Teacher(
        scores,
        chosen.layers,
        Trained(network, encoder, chosen, chosen.layers, fitted=fitted),
        own=True,
        embeddings=embeddings,
        polynomial=chosen.polynomial(chosen.layers),
    )


def _batches(
    chosen: Any, encoder: SubgraphEncoder, setup: TrainSetup
) -> Callable[[np.random.Generator], Iterator[Hops]]:
    data, steps = setup.data, steps_per_epoch(chosen, setup.data)
    if chosen.labels and not chosen.sampled:  # half of the labels are inputs (Shi et al., 2021)
        half = max(len(data.train) // 2, 2)
        return lambda random: iter(
            [encoder.unlimited(data.view, random.permutation(data.train)[:half])]
        )
    if not chosen.sampled:
        whole = cache(lambda: encoder.unlimited(data.view, data.train))
        return lambda _: iter([whole()])
    if isinstance(encoder, RegionEncoder):
        mixed = 150 if chosen.kind == "revgnn" else 12  # smoothing makes up for the lost edges
        return Clusters(data, cluster_batches(chosen, data), mixed, setup.settings.seed).epoch
    return lambda random: (
        encoder.unlimited(data.view, rows, chosen.fanout, int(random.integers(2**63)))
        for rows in batches(data.train, steps, random)
    )
