"""An MLP on features and labels alone: what the graph and the teacher must do better than."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.graph.layouts import CsrView
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.engine.loop import Schedule, batches, fit_and_calibrate
from fewhop.training.engine.parallel import chunks
from fewhop.training.engine.types import Fitted, TrainSetup
from fewhop.training.nn.layers import TEXT_DROPOUT, Dropout, Mlp, mlp
from fewhop.training.nn.losses import cross_entropy, to_scores

_TOTAL_STEPS = 2_000
_WIDE = 512
"""On more inputs than this, one narrow layer with much dropout does better."""


@dataclass(frozen=True)
class Plain:
    """The trained MLP, which can be called as a `Score`."""

    setup: TrainSetup
    network: nn.Sequential
    fitted: Fitted

    @torch.no_grad()
    def __call__(self, view: GraphView, rows: Array) -> Array:
        """Return the scores of `rows`."""
        found = torch.cat([_logits(self.setup, self.network, view, part) for part in chunks(rows)])
        activation = self.setup.data.kind.activation
        return to_scores(self.fitted.calibrated(found), activation).cpu().numpy()


def _logits(setup: TrainSetup, network: nn.Module, view: GraphView, rows: Array) -> Tensor:
    inputs = node_inputs(setup.scaling, view.as_layout(CsrView), rows)
    found: Tensor = network(torch.from_numpy(inputs).to(setup.device))
    return found


def train_plain(setup: TrainSetup) -> Plain:
    """Train the MLP on the training labels."""
    data, width, activation = setup.data, setup.scaling.width, setup.data.kind.activation
    torch.manual_seed(setup.settings.seed)
    hidden, dropout = ([64], 0.5) if width > _WIDE else ([256, 256], 0.2)
    network = mlp([width, *hidden, data.kind.outputs], dropout)
    if setup.scaling.terms.widths:
        network = Mlp(Dropout(TEXT_DROPOUT), *mlp([width, 256, data.kind.outputs], 0.5))
    network.to(setup.device)
    steps = max(len(data.train) // 512, 1)

    def losses(random: np.random.Generator) -> Iterator[Tensor]:
        for rows in batches(data.train, steps, random):
            wanted = torch.from_numpy(data.targets(rows)).to(setup.device)
            yield cross_entropy(_logits(setup, network, data.view, rows), wanted, activation).mean()

    epochs = int(np.clip(_TOTAL_STEPS // steps, 2, 50))
    schedule = Schedule(
        title="mlp",
        epochs=epochs,
        steps_per_epoch=steps,
        patience=20,
        seed=setup.settings.seed,
        checkpoint=setup.checkpoints / "mlp.pt",
    )
    fitted = fit_and_calibrate(
        setup,
        network,
        torch.optim.AdamW(network.parameters(), 0.01, weight_decay=0.1),
        schedule,
        losses,
        lambda: _logits(setup, network, data.valid_view, data.valid),
    )
    return Plain(setup, network, fitted)
