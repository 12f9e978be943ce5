"""Trains the teacher: on the whole graph at once where it is small, and else in batches."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from fewhop.core.encoders.csr import Hops
from fewhop.core.encoders.csr.region import RegionEncoder
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.graph.layouts import CsrView, view_of
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.data.augment import without_labels
from fewhop.training.data.splits import HUGE_EDGES
from fewhop.training.engine.loop import Losses, Schedule, batches, fit_and_calibrate
from fewhop.training.engine.parallel import chunks
from fewhop.training.engine.strangers import signature_flips
from fewhop.training.engine.types import Fitted, Teacher, Trained, TrainSetup
from fewhop.training.nn.gnn import Gnn
from fewhop.training.nn.layers import Embedder, tensors
from fewhop.training.nn.losses import cross_entropy, to_scores
from fewhop.training.nn.sparse import sparse_if_quicker
from fewhop.training.teachers import layerwise
from fewhop.training.teachers.adjacency import Adjacency
from fewhop.training.teachers.clusters import Clusters
from fewhop.training.teachers.historical import Historical
from fewhop.training.teachers.kinds import (
    ResolvedTeacher,
    build,
    cluster_batches,
    steps_per_epoch,
    with_defaults,
)
from fewhop.training.teachers.revgnn import RevGnn

_TURNS = 4
_CHECKS, _HISTORICAL_CHECKS = 50, 8
"""An exact pass for the validation nodes takes half as long as an epoch, or longer."""
_MOST_HIDDEN_LABELS = 0.6
_NEW_SIGNATURES = 0.5
"""A teacher with both signatures and features meets unknown ids in this share of its steps."""
_Batches: TypeAlias = Callable[[np.random.Generator], Iterator[Hops]]
"""This yields the subgraphs of one epoch. The seeds of each are training nodes."""


def train_teacher(setup: TrainSetup) -> Teacher:
    """Train the teacher of a plain graph."""
    chosen = with_defaults(setup)
    torch.manual_seed(setup.settings.seed)
    encoder, network = build(chosen, setup)
    model = _Model(setup, chosen, encoder, network.to(setup.device))
    fitted = _Training(model).fit()

    @torch.no_grad()
    def scores(view: GraphView, rows: Array) -> Array:
        logits = fitted.calibrated(model.logits(view.as_layout(CsrView), rows))
        return to_scores(logits, setup.data.kind.activation).cpu().numpy()

    @torch.no_grad()
    def embeddings(view: GraphView, rows: Array) -> Array:
        parts = model.embedded(view.as_layout(CsrView), rows)
        return np.concatenate([part.cpu().numpy() for part in parts])

    return Teacher(
        scores=scores,
        depth=chosen.layers,
        served=Trained(network, encoder, chosen, layers=chosen.layers, fitted=fitted),
        own=True,
        embeddings=embeddings,
        polynomial=chosen.polynomial(chosen.layers),
        positional=encoder.keeps_features,
    )


@dataclass(frozen=True)
class _Model:
    """A teacher's encoder and network, and their exact answers on all the edges of a graph."""

    setup: TrainSetup
    chosen: ResolvedTeacher
    encoder: SubgraphEncoder
    network: Embedder

    @property
    def is_layerwise(self) -> bool:
        """Whether an exact pass goes one layer at a time, since the graph is large."""
        return self.chosen.sampled and isinstance(self.network, Gnn)

    def inputs(self, view: CsrView, hops: Hops) -> Mapping[str, Tensor]:
        device = next(self.network.parameters()).device
        return tensors(self.encoder.inputs(view, hops, self.setup.scaling), device)

    def around(self, view: CsrView, rows: Array, fanout: int | None = None) -> Mapping[str, Tensor]:
        """Return the inputs for `rows`, with all of their neighbours or `fanout` of each node's."""
        return self.inputs(view, self.encoder.unlimited(view, rows, fanout))

    def logits(self, view: CsrView, rows: Array) -> Tensor:
        return torch.cat([self.network.classify(part) for part in self.embedded(view, rows)])

    def embedded(self, view: CsrView, rows: Array) -> Iterator[Tensor]:
        """Yield the embeddings of `rows`, in one part or several.

        A pass hides the labels of its seeds, so the seeds that have one take turns.
        """
        if not self.chosen.labels:
            return self._one_pass(view, rows)
        is_labelled = self.encoder.labels(view, rows).any(1)
        if not is_labelled.any():
            return self._one_pass(view, rows)
        turns = np.where(is_labelled, np.arange(len(rows)) % _TURNS, _TURNS)
        parts = [
            part for turn in np.unique(turns) for part in self._one_pass(view, rows[turns == turn])
        ]
        as_asked = np.argsort(np.argsort(turns, kind="stable"))
        return iter([torch.cat(parts)[as_asked]])

    def _one_pass(self, view: CsrView, rows: Array) -> Iterator[Tensor]:
        if self.is_layerwise:
            assert isinstance(self.network, Gnn)
            return layerwise.embedded(self.network, self.encoder, view, rows, self.setup.scaling)
        return iter([self.network.embed(self.around(view, rows))])


class _Training:
    """One fit of a teacher. It keeps the inputs that steps share, which are freed with it."""

    def __init__(self, model: _Model) -> None:
        self._model, self._data = model, model.setup.data
        self._view = self._data.csr_view
        self._is_steady = not (model.chosen.sampled or model.chosen.labels)
        """Whether each step has the same inputs, which are those of the whole graph."""
        self._latest: tuple[Hops, Mapping[str, Tensor]] | None = None
        self._valid_inputs: Mapping[str, Tensor] | None = None
        self._smoothed: Tensor | None = None
        if isinstance(model.network, RevGnn) and model.network.smoothing:
            whole = model.around(self._view, np.arange(self._view.rows, dtype=np.int32))
            self._smoothed = model.network.smoothed(whole["x"], Adjacency(whole))

    def fit(self) -> Fitted:
        setup, chosen, network = self._model.setup, self._model.chosen, self._model.network
        adam = torch.optim.AdamW if chosen.historical else torch.optim.Adam
        optimizer = adam(
            network.parameters(), chosen.learning_rate, weight_decay=chosen.weight_decay, fused=True
        )
        schedule = Schedule(
            title="teacher",
            epochs=chosen.epochs,
            steps_per_epoch=steps_per_epoch(chosen, self._data),
            patience=chosen.patience,
            seed=setup.settings.seed,
            checkpoint=setup.checkpoints / "teacher.pt",
            checks=_HISTORICAL_CHECKS if chosen.historical else _CHECKS,
            steady=self._is_steady,
        )
        losses: Losses
        if chosen.historical:
            assert isinstance(network, Gnn)
            count = cluster_batches(chosen, self._data)
            histories = Historical(network, self._model.encoder, setup, count)
            losses, schedule = histories.losses, replace(schedule, before_epoch=histories.prime)
        else:
            losses = partial(self._losses, self._batches())
        return fit_and_calibrate(setup, network, optimizer, schedule, losses, self._valid_logits)

    def _batches(self) -> _Batches:
        """Choose how an epoch is cut into subgraphs."""
        chosen, encoder = self._model.chosen, self._model.encoder
        data, view = self._data, self._view
        if chosen.labels and not chosen.sampled:  # Half the labels are inputs (Shi et al., 2021).
            half = max(len(data.train) // 2, 2)
            return lambda random: iter(
                [encoder.unlimited(view, random.permutation(data.train)[:half])]
            )
        if not chosen.sampled:
            whole = cache(lambda: encoder.unlimited(view, data.train))
            return lambda _: iter([whole()])
        if isinstance(encoder, RegionEncoder):
            mixed = 150 if chosen.kind == "revgnn" else 12  # Smoothing makes up for lost edges.
            seed = self._model.setup.settings.seed
            return Clusters(data, cluster_batches(chosen, data), mixed, seed).epoch
        steps = steps_per_epoch(chosen, data)
        return lambda random: (
            encoder.unlimited(view, rows, chosen.fanout, int(random.integers(2**63)))
            for rows in batches(data.train, steps, random)
        )

    def _losses(self, epoch: _Batches, random: np.random.Generator) -> Iterator[Tensor]:
        model, device = self._model, self._model.setup.device
        for hops in epoch(random):
            view = self._view
            if model.chosen.labels and model.chosen.sampled:
                # New nodes have fewer labels around them.
                hidden = random.random(view.rows) < random.uniform(0, _MOST_HIDDEN_LABELS)
                view = view_of(without_labels(view.snapshot, hidden))
            if self._latest is None or self._latest[0] is not hops:
                self._latest = hops, self._for_reuse(model.inputs(view, hops))
            inputs = dict(self._latest[1])
            if model.encoder.keeps_features and random.random() < _NEW_SIGNATURES:
                flips = signature_flips(inputs["x"].shape[1], model.encoder.signature, random)
                for name in inputs.keys() & {"x", "pooled"}:
                    inputs[name] = inputs[name] * torch.from_numpy(flips).to(device)
            if self._smoothed is not None:
                rows = torch.from_numpy(hops.rows).to(device)
                inputs["smoothed"] = self._smoothed.index_select(0, rows)
            wanted = torch.from_numpy(self._data.targets(hops.rows[: hops.within[0]])).to(device)
            yield cross_entropy(model.network(inputs), wanted, self._data.kind.activation).mean()

    def _valid_logits(self) -> Tensor:
        model, rows = self._model, self._data.valid
        view = self._data.valid_view.as_layout(CsrView)
        if not model.is_layerwise:
            if self._valid_inputs is None:
                self._valid_inputs = self._for_reuse(model.around(view, rows))
            logits: Tensor = model.network(self._valid_inputs)
            return logits
        if self._view.edges > HUGE_EDGES:
            sampled = (model.around(view, part, model.chosen.fanout) for part in chunks(rows))
            return torch.cat([model.network(inputs) for inputs in sampled])
        return model.logits(view, rows)

    def _for_reuse(self, inputs: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """Make the first layer's inputs sparse, if every step reads them and that is quicker."""
        network = self._model.network
        suits = isinstance(network, Gnn) and network.between and not network.input_dropout.dropped
        if not (suits and self._is_steady) or self._model.encoder.keeps_features:
            return inputs
        return {**inputs, **{name: sparse_if_quicker(inputs[name]) for name in ("x", "pooled")}}
