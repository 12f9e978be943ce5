"""Encodes on every core. The kernels hold no lock, so threads will do."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from fewhop.core.jit import Array

Item = TypeVar("Item")
Result = TypeVar("Result")


def chunks(rows: Array, size: int = 1_024) -> list[Array]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on as many threads as torch has, and with few results waiting at any time."""
    if (threads := torch.get_num_threads()) == 1:
        yield from map(work, items)
        return
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads, "fewhop-encoder") as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
