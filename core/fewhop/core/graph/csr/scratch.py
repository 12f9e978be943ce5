"""The one array for each thread that is as long as the graph."""

import threading

import numpy as np

from fewhop.core.jit import Array

_local = threading.local()


def slots(rows: int) -> Array:
    """Zeros, int32 [at least `rows`], in which an encoder numbers the nodes that it reaches.

    The encoder zeroes again what it wrote, so a call costs nothing for the rest of the graph.
    """
    array: Array | None = getattr(_local, "slots", None)
    if array is None or len(array) < rows:
        array = _local.slots = np.zeros(rows + rows // 4 + 1024, np.int32)
    return array
