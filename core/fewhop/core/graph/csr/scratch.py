"""The one array for each thread that is as long as the graph."""

import threading

import numpy as np

from fewhop.core.jit import Array

_local = threading.local()


def slots(rows: int) -> Array:
    """Return at least `rows` zeros of int32, in which an encoder numbers the nodes it reaches.

    The encoder zeroes again what it wrote, so a call costs nothing for the rest of the graph.
    """
    array: Array | None = getattr(_local, "slots", None)
    if array is None or len(array) < rows:
        room_to_grow = rows // 4 + 1024
        array = _local.slots = np.zeros(rows + room_to_grow, np.int32)
    return array
