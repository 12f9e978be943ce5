"""The processes that torchrun started, which all run the same training code on the same graph.

Each takes a share of every batch. Whatever could make their paths part, such as a clock, a
checkpoint or the rounding of a score, is taken from the first, which alone writes files.
"""

import atexit
import os
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from fewhop.core.jit import Array

Value = TypeVar("Value")
_PATIENCE = timedelta(hours=12)  # the others wait while the first exports and scores
_group: Any = None


def launched() -> bool:
    """Tell whether torchrun started this process and others."""
    return distributed.is_torchelastic_launched() and int(os.environ["WORLD_SIZE"]) > 1


def join(device: torch.device) -> None:
    """Join the others in a new group, since the caller's may have less patience, or no gloo."""
    global _group
    if not launched():
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        distributed.init_process_group("gloo", timeout=_PATIENCE)
        atexit.register(
            lambda: distributed.is_initialized() and distributed.destroy_process_group()
        )
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    _group = distributed.new_group(timeout=_PATIENCE, backend=backend)


def size() -> int:
    """Return how many processes train together."""
    return int(os.environ["WORLD_SIZE"]) if launched() else 1


def rank() -> int:
    """Return this process's number among them, from 0."""
    return int(os.environ["RANK"]) if launched() else 0


def broadcast(work: Callable[[], Value]) -> Value:
    """The first process does `work`, and all get its result."""
    if size() == 1:
        return work()
    box: list[Any] = [work() if rank() == 0 else None]
    distributed.broadcast_object_list(box, 0, _group, device=torch.device("cpu"))
    result: Value = box[0]
    return result


def for_all(holds: bool) -> bool:
    """Tell whether something holds in every process."""
    if size() == 1:
        return holds
    vote = torch.tensor(int(holds))
    distributed.all_reduce(vote, distributed.ReduceOp.MIN, _group)
    return bool(vote)


def share(rows: Array, steps: int) -> Array:
    """Return this process's part, or all if a batch would then be too small for BatchNorm."""
    return rows if len(rows) < 2 * steps * size() else rows[rank() :: size()]


class _Next(nn.Module):
    """DistributedDataParallel must see the forward pass, which here is a step of an iterator."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, losses: Iterator[Tensor]) -> Tensor | None:
        return next(losses, None)


def together(network: nn.Module) -> Callable[[Iterator[Tensor]], Iterator[Tensor]]:
    """Wraps an epoch's losses, so that the gradients of each are averaged over the processes."""
    if size() == 1:
        return iter
    step = DistributedDataParallel(
        _Next(network), process_group=_group, find_unused_parameters=True
    )

    def epoch(losses: Iterator[Tensor]) -> Iterator[Tensor]:
        while (loss := step(losses)) is not None:
            yield loss

    return epoch
