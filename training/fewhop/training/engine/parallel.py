"""Encodes on every core."""

from collections.abc import Callable, Iterable, Iterator

import torch

from fewhop.core.jit import Array
from fewhop.core.parallel import Item, Result, mapped


def chunks(rows: Array, size: int = 1_024) -> list[Array]:
    """Cut an array into parts of `size`, of which the last may be shorter."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Do as `map` does, on as many threads as torch has."""
    return mapped(work, items, torch.get_num_threads())
