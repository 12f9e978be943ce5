"""Set operations on large arrays of integers, which leave other threads free to run."""

import numpy as np

from fewhop.core.jit import Array


def distinct(values: Array) -> Array:
    """Each value once, in ascending order.

    `np.unique` gives the same by way of a hash table, which for the million children of a hub
    takes a second, and holds the GIL for a fifth of it.
    """
    values = np.sort(values)
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first]
