"""How a label is held as one int32, its code.

Where labels are classes, a code is a position in a list of them. Where they are numbers, it is the
bits of the number's float32.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from fewhop.core.schema.columns import Array

Label: TypeAlias = str | tuple[str, ...]
"""A class. Where a node may have several, each sorted combination of them is one label."""
NO_LABEL = -1


def members(label: Label) -> tuple[str, ...]:
    """Return the classes that a label consists of."""
    return (label,) if isinstance(label, str) else label


def class_mask(labels: Sequence[Label], names: Sequence[str], codes: Array) -> Array:
    """Return which of the classes `names` each code's label has, as a mask [codes, names]."""
    columns = {name: column for column, name in enumerate(names)}
    distinct, rows = np.unique(codes, return_inverse=True)
    mask = np.zeros((len(distinct), len(names)), bool)
    for row, code in enumerate(distinct.tolist()):
        for name in () if code == NO_LABEL else members(labels[code]):
            mask[row, columns[name]] = True
    return mask[rows]


def class_counts(labels: Sequence[Label], codes: Array) -> dict[str, int]:
    """Count the codes that have each class of `labels`, in the order of the classes' names."""
    if not labels:
        return {}
    counts = dict.fromkeys(sorted({name for label in labels for name in members(label)}), 0)
    sizes = np.bincount(codes[codes != NO_LABEL], minlength=len(labels))
    for label, size in zip(labels, sizes.tolist(), strict=True):
        for name in members(label):
            counts[name] += size
    return counts


def number_codes(values: Array) -> Array:
    """Return the codes of numbers. NaN gives NO_LABEL, whose bits are those of a NaN too."""
    bits = np.asarray(values, np.float32).view(np.int32)
    return np.where(np.isnan(values), np.int32(NO_LABEL), bits)


def code_numbers(codes: Array) -> Array:
    """Return the numbers that `number_codes` made these codes of."""
    return np.asarray(codes, np.int32).view(np.float32)


def combinations(
    flags: Array, names: Sequence[str], several: bool = False
) -> tuple[list[Label], Array]:
    """Turn a matrix of 0, 1 and NaN, with a column for each class, into labels.

    Returns the distinct labels in sorted order, and each row's code. Unless `several` or a row with
    two classes says otherwise, a row has one class or no label.
    """
    patterns, pattern_of_row = np.unique(flags == 1, axis=0, return_inverse=True)
    found = [
        tuple(sorted(names[column] for column in np.flatnonzero(pattern).tolist()))
        for pattern in patterns
    ]
    several = several or any(len(classes) > 1 for classes in found)
    labelled = ~np.isnan(flags).all(1) if several else (flags == 1).any(1)
    labels = {
        index: found[index] if several else found[index][0]
        for index in np.unique(pattern_of_row[labelled])
    }
    order = sorted(labels, key=labels.__getitem__)
    codes = np.full(len(patterns), NO_LABEL, np.int32)
    codes[order] = np.arange(len(order))
    return [labels[index] for index in order], np.where(labelled, codes[pattern_of_row], NO_LABEL)
