"""Distils a student that is one MLP or several."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fewhop.core.encoders.base import Encoder, Inputs
from fewhop.core.graph.view import View
from fewhop.core.jit import Array
from fewhop.training import team
from fewhop.training.branches import Mlps, branch_loss
from fewhop.training.loop import Schedule, adamw, fit_and_calibrate
from fewhop.training.networks import Job, Trained, tensors
from fewhop.training.parallel import ahead, chunks
from fewhop.training.settings import BranchSettings
from fewhop.training.stock import in_one_run, stocked
from fewhop.training.targets import Targets


def batch_size(job: Job) -> int:
    return int(np.clip(len(job.task.distil) // 32, 128, 1024))


class Lessons:
    """The inputs, which stay the same from one trial of the settings to the next.

    `graph` draws the one to encode from, which serves for `reuse` epochs.
    """

    def __init__(
        self, job: Job, encoder: Encoder, graph: Callable[[np.random.Generator], View], reuse: float
    ) -> None:
        self._job, self._encoder, self._graph, self._reuse = job, encoder, graph, reuse
        self._draw: tuple[int, int] | None = None
        self._encode = in_one_run(job, encoder, job.task.valid_view)
        self._stock: Inputs = {}
        self._valid = cache(partial(stocked, job, self._encode, job.task.valid))

    def teach(
        self,
        build: Callable[[], Mlps],
        targets: Targets,
        settings: BranchSettings,
        title: str,
        checkpoint: Path | None,
    ) -> Trained:
        job, rows = self._job, self._job.task.distil
        torch.manual_seed(job.settings.seed)
        network = build().to(job.device)
        steps = max(len(rows) // (settings.batch_size or len(rows)), 1)
        mine = team.share(np.arange(len(rows)), steps)

        def losses(random: np.random.Generator) -> Iterator[Tensor]:
            parts = np.array_split(random.permutation(len(mine)), steps)
            for part, inputs in zip(parts, self._runs(rows[mine], parts), strict=True):
                wanted = targets.of(mine[part])
                yield branch_loss(network, tensors(inputs, job.device), wanted, settings)

        def valid() -> Tensor:
            runs = _picked(self._valid(), chunks(np.arange(len(job.task.valid))))
            return torch.cat([network(tensors(run, job.device)) for run in runs])

        assert settings.epochs
        plan = title, settings.epochs, steps, settings.patience, job.settings.seed, checkpoint
        schedule = Schedule(*plan, partial(self._prepare, rows[mine]))
        fitted = fit_and_calibrate(job, network, adamw(network, settings), schedule, losses, valid)
        return Trained(network, self._encoder, settings, fitted=fitted)

    def _prepare(self, rows: Array, epoch: int) -> None:
        if (draw := (int(epoch // self._reuse), len(rows))) != self._draw:
            self._draw, self._stock = draw, {}
            view = self._graph(np.random.default_rng([draw[0], self._job.settings.seed, 1]))
            self._encode = in_one_run(self._job, self._encoder, view)
            if self._reuse > 1:
                self._stock = stocked(self._job, self._encode, rows)

    def _runs(self, rows: Array, parts: list[Array]) -> Iterator[Inputs]:
        if self._stock:
            return _picked(self._stock, parts)
        return ahead(self._encode, [rows[part] for part in parts])


def _picked(stock: Inputs, parts: list[Array]) -> Iterator[Inputs]:
    return ({name: values[part] for name, values in stock.items()} for part in parts)
