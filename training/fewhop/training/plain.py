"""An MLP on features and labels alone: what the graph and the teacher must do better than."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.graph.view import View
from fewhop.core.jit import Array
from fewhop.training.loop import Schedule, batches, fit_and_calibrate
from fewhop.training.losses import cross_entropy, to_scores
from fewhop.training.networks import Fitted, Job, mlp
from fewhop.training.parallel import chunks

_STEPS, _WIDE = 2_000, 512


@dataclass(frozen=True)
class Plain:
    job: Job
    network: nn.Sequential
    fitted: Fitted

    @torch.no_grad()
    def __call__(self, view: View, rows: Array) -> Array:
        """The scores of `rows`."""
        found = torch.cat([_logits(self.job, self.network, view, part) for part in chunks(rows)])
        multilabel = self.job.task.goal.decision.multilabel
        return to_scores(found / self.fitted.temperature, multilabel).cpu().numpy()


def _logits(job: Job, network: nn.Module, view: View, rows: Array) -> Tensor:
    found: Tensor = network(torch.from_numpy(job.scaling.apply(view, rows)).to(job.device))
    return found


def train_plain(job: Job) -> Plain:
    task, width, multilabel = job.task, job.scaling.width, job.task.goal.decision.multilabel
    torch.manual_seed(job.settings.seed)
    hidden, dropout = ([64], 0.5) if width > _WIDE else ([256, 256], 0.2)
    network = mlp([width, *hidden, len(task.goal.classes)], dropout).to(job.device)
    steps = max(len(task.train) // 512, 1)

    def losses(random: np.random.Generator) -> Iterator[Tensor]:
        for rows in batches(task.train, steps, random):
            wanted = torch.from_numpy(task.wanted(rows)).to(job.device)
            yield cross_entropy(_logits(job, network, task.view, rows), wanted, multilabel).mean()

    epochs = int(np.clip(_STEPS // steps, 2, 50))
    fitted = fit_and_calibrate(
        job,
        network,
        torch.optim.AdamW(network.parameters(), 0.01, weight_decay=0.1),
        Schedule("mlp", epochs, steps, 20, job.settings.seed, job.checkpoints / "mlp.pt"),
        losses,
        lambda: _logits(job, network, task.valid_view, task.valid),
    )
    return Plain(job, network, fitted)
