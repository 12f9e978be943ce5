"""Stable sorts of int64 arrays, which give what NumPy's do, and for long arrays much sooner."""

import numpy as np

from fewhop.core.jit import Array

_SHORT = 2_048


def stable_order(values: Array) -> Array:
    """Return `values.argsort(kind="stable")`.

    NumPy sorts numbers many times faster than it orders their indices. So each index is put in
    the low bits of a number, under as many of its value's leading bits as fit. That leaves the
    values nearly in order, which is the best case of the stable sort that finishes the job.
    """
    if len(values) < _SHORT:
        return values.argsort(kind="stable")
    values = np.ascontiguousarray(values)
    index_bits = len(values).bit_length()
    packed = (values - values.min()).view(np.uint64)  # As unsigned, no difference overflows.
    lost_bits = max(int(packed.max()).bit_length() + index_bits - 64, 0)
    packed >>= np.uint64(lost_bits)
    packed <<= np.uint64(index_bits)
    packed |= np.arange(len(values), dtype=np.uint64)
    packed.sort()
    packed &= np.uint64((1 << index_bits) - 1)
    order: Array = packed.view(np.int64)
    return order.take(values[order].argsort(kind="stable")) if lost_bits else order


def order_by_two(first: Array, second: Array) -> Array:
    """Return the stable order by `first`, and among equals by `second`."""
    if len(first) < _SHORT:
        return np.lexsort((second, first))
    by_second = stable_order(second)
    order: Array = by_second[stable_order(first[by_second])]
    return order
