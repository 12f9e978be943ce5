"""A table's TextRecipe as one array of int32, which rides at the end of another.

The kernels of linked tables pass all of their arrays to each helper, thousands of times in a
request. Three more would slow every graph, with or without a text.
"""

import numpy as np

from fewhop.core.encoders.text import TextRecipe, embed_texts
from fewhop.core.jit import Array, array_at, helper

_SHAPES = 4


def packed(recipe: TextRecipe) -> Array:
    columns, terms, vectors = recipe
    parts = np.array([*columns.shape, *vectors.shape], np.int32), columns, terms, vectors
    whole = b"".join(part.tobytes() for part in parts)
    return np.frombuffer(whole + bytes(-len(whole) % 4), np.int32)


@helper
def embed_packed(stored: Array, recipe: Array, fills: Array, inputs: Array) -> None:
    """As `embed_texts`. `recipe` may go on past its end."""
    count, header, known, width = int(recipe[0]), int(recipe[1]), int(recipe[2]), int(recipe[3])
    address = np.int64(recipe.ctypes.data) + 4 * _SHAPES
    columns = array_at(address, (np.int64(count), np.int64(header)), np.int32)
    address += 4 * count * header
    terms = array_at(address, (np.int64(known), np.int64(2)), np.int32)
    vectors = array_at(address + 8 * known, (np.int64(known), np.int64(width)), np.int8)
    embed_texts(stored, (columns, terms, vectors), fills, inputs)
