"""A table's `TextRecipe` as one array of int32, which lies at the end of `Plan.columns`.

The kernels of linked tables pass all of their arrays to each helper, thousands of times in a
request. Three more would slow every graph, with or without a text.
"""

from collections.abc import Callable
from typing import cast

import numpy as np

from fewhop.core.encoders.text import TextRecipe, embed_texts
from fewhop.core.jit import Array, array_at, helper

_NUM_COLUMNS, _COLUMN_WIDTH, _NUM_TERMS, _VECTOR_WIDTH, _HEADER = range(5)
"""A packed recipe starts with these lengths. The bytes of its three arrays follow."""
_TERM_WIDTH = 2
_INT32_BYTES = 4
_int64 = cast(Callable[[int], int], np.int64)


def packed(recipe: TextRecipe) -> Array:
    """Return the recipe as one array, which `embed_packed` reads."""
    columns, terms, vectors = recipe
    header = np.array(columns.shape + vectors.shape, np.int32)
    whole = b"".join(part.tobytes() for part in (header, columns, terms, vectors))
    padding = bytes(-len(whole) % _INT32_BYTES)
    return np.frombuffer(whole + padding, np.int32)


@helper
def embed_packed(stored: Array, recipe: Array, fills: Array, inputs: Array) -> None:
    """Do as `embed_texts` does, with the packed recipe at the start of `recipe`."""
    num_columns, column_width = _int64(recipe[_NUM_COLUMNS]), _int64(recipe[_COLUMN_WIDTH])
    num_terms, vector_width = _int64(recipe[_NUM_TERMS]), _int64(recipe[_VECTOR_WIDTH])
    columns_address = _int64(recipe.ctypes.data) + _INT32_BYTES * _HEADER
    terms_address = columns_address + _INT32_BYTES * num_columns * column_width
    vectors_address = terms_address + _INT32_BYTES * num_terms * _TERM_WIDTH
    columns = array_at(columns_address, (num_columns, column_width), np.int32)
    terms = array_at(terms_address, (num_terms, _int64(_TERM_WIDTH)), np.int32)
    vectors = array_at(vectors_address, (num_terms, vector_width), np.int8)
    embed_texts(stored, (columns, terms, vectors), fills, inputs)
