"""A table's TextRecipe as one array of int32, which rides at the end of another.

The kernels of linked tables pass all of their arrays to each helper, thousands of times in a
request. Three more would slow every graph, with or without a text.
"""

from collections.abc import Callable
from typing import cast

import numpy as np

from fewhop.core.encoders.text import TextRecipe, embed_texts
from fewhop.core.jit import Array, array_at, helper

_SHAPES = 4
_int64 = cast(Callable[[int], int], np.int64)


def packed(recipe: TextRecipe) -> Array:
    columns, terms, vectors = recipe
    parts = np.array([*columns.shape, *vectors.shape], np.int32), columns, terms, vectors
    whole = b"".join(part.tobytes() for part in parts)
    return np.frombuffer(whole + bytes(-len(whole) % 4), np.int32)


@helper
def embed_packed(stored: Array, recipe: Array, fills: Array, inputs: Array) -> None:
    """As `embed_texts`. `recipe` may go on past its end."""
    count, header = _int64(recipe[0]), _int64(recipe[1])
    known, width = _int64(recipe[2]), _int64(recipe[3])
    columns = _int64(recipe.ctypes.data) + 4 * _SHAPES
    terms = columns + 4 * count * header
    parts = (
        array_at(columns, (count, header), np.int32),
        array_at(terms, (known, _int64(2)), np.int32),
        array_at(terms + 8 * known, (known, width), np.int8),
    )
    embed_texts(stored, parts, fills, inputs)
