"""Keeps the digits that a float32 has no room for, so that an amount comes back with its cents.

Encoders read each value as a float32. Beside it lies an int32 remainder, which counts the float64
numbers from that float32 to the one that was written. No prediction touches the remainders.
"""

import numpy as np

from fewhop.core.jit import Array, frozen, kernel

NO_REMAINDERS = frozen(np.empty(0, np.int32))
NOTHING_LOST = 1 << 30
"""This is added to each count. So 0 is free to say that none is known, as for the rows of formats 2
and 3. Such a value stands for the shortest decimal that rounds to it."""
_WHOLE_NUMBERS = 1 << 24
"""A float32 holds each whole number up to this."""


def rounded(numbers: Array) -> tuple[Array, Array]:
    """Return float64 numbers as float32, and the remainder of each."""
    values, remainders = np.empty(numbers.shape, np.float32), np.empty(numbers.shape, np.int32)
    _round(frozen(numbers).ravel(), values.ravel(), remainders.ravel())
    return values, remainders


def exact_numbers(values: Array, remainders: Array) -> Array:
    """Return the float64 numbers that `rounded` was given. `remainders` may be empty."""
    numbers = np.empty(len(values), np.float64)
    if _restore(frozen(values), frozen(remainders), numbers):
        is_rough = (numbers != np.round(numbers)) | (abs(numbers) > _WHOLE_NUMBERS)
        if len(remainders):
            is_rough &= remainders == 0
        numbers[is_rough] = values[is_rough].astype(str).astype(np.float64)
    return numbers


@kernel
def _round(numbers: Array, values: Array, remainders: Array) -> None:
    for index in range(len(numbers)):
        values[index] = numbers[index]
        steps = np.float64(numbers[index]).view(np.int64) - np.float64(values[index]).view(np.int64)
        # Only a number that is too small for a float32 is further away.
        remainders[index] = steps + NOTHING_LOST if abs(steps) < NOTHING_LOST else 0


@kernel
def _restore(values: Array, remainders: Array, numbers: Array) -> bool:
    """Fill `numbers`, and say whether any of them lacks its remainder."""
    lacking = False
    for index in range(len(values)):
        numbers[index] = values[index]
        if np.isnan(values[index]):
            continue
        if len(remainders) and remainders[index]:
            bits = np.float64(values[index]).view(np.int64) + (remainders[index] - NOTHING_LOST)
            numbers[index] = np.int64(bits).view(np.float64)
        else:
            lacking = True
    return lacking
