"""Makes a network's inputs of the values and the label that one node of a plain graph stores."""

import numpy as np

from fewhop.core.encoders.scaling import (
    CLIP,
    FILL,
    MISSING,
    NUMBER,
    SCALE,
    SHIFT,
    TEST,
    Recipe,
    Scaling,
)
from fewhop.core.encoders.text import embed_texts
from fewhop.core.graph.csr.layers import Layers, record
from fewhop.core.graph.layouts import CsrView
from fewhop.core.jit import Array, inlined, kernel

_LABEL_RANGE = 3
"""A number that is a label is scaled to lie within this distance of 0."""


def node_inputs(scaling: Scaling, view: CsrView, rows: Array) -> Array:
    """Return the inputs of each of `rows`, as float32 [rows, the scaling's width]."""
    if not scaling.inputs:
        return np.ones((len(rows), 1), np.float32)
    out = np.empty((len(rows), len(scaling.inputs)), np.float32)
    _scale_rows(view.layers, rows, node_recipe(scaling, view), out)
    return out


def node_recipe(scaling: Scaling, view: CsrView) -> Recipe:
    """Return the recipe by which kernels read the nodes of `view`."""
    # Changes only add to a schema, so a plan that found every input holds for all of them.
    plan = scaling.plan(view.snapshot.feature_schema)
    return plan.recipe if plan.complete else scaling.plan(view.feature_schema).recipe


@kernel
def _scale_rows(graph: Layers, rows: Array, recipe: Recipe, out: Array) -> None:
    _, table, _, _ = recipe
    for index in range(len(rows)):
        stored, _ = record(graph, rows[index])
        scale_values(stored, recipe, table[FILL], out[index])


@inlined
def scale_values(stored: Array, recipe: Recipe, fills: Array, inputs: Array) -> None:
    """Write one node's `inputs`, with `fills` where a value is missing."""
    columns, table, num_direct, texts = recipe
    if len(texts[0]):
        embed_texts(stored, texts, fills, inputs)
    tests, shifts, scales, clip = table[TEST], table[SHIFT], table[SCALE], np.float32(CLIP)
    direct = min(num_direct, len(stored))
    for index in range(direct):  # This is the usual case, in a loop that vectorises.
        value = stored[index]
        scaled = min(max((value - shifts[index]) * scales[index], -clip), clip)
        inputs[index] = scaled if value == value else fills[index]
    for index in range(direct, len(columns)):
        value = stored[columns[index]] if columns[index] < len(stored) else np.float32(np.nan)
        if tests[index] == MISSING:
            inputs[index] = value != value
        elif value != value:
            inputs[index] = fills[index]
        elif tests[index] == NUMBER:
            inputs[index] = min(max((value - shifts[index]) * scales[index], -clip), clip)
        else:
            inputs[index] = value == tests[index]


@inlined
def scale_label(code: int, knots: Array) -> np.float32:
    """Return a label's place among the release's knots, from -3 at the first to 3 at the last.

    Knots lie closer together where labels do, so a long tail is drawn in and no value is extreme.
    """
    value, low, high = np.int32(code).view(np.float32), 0, len(knots) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if knots[middle] <= value else (low, middle)
    part = min(max((value - knots[low]) / (knots[high] - knots[low]), 0.0), 1.0)
    return np.float32(2 * _LABEL_RANGE * (low + part) / (len(knots) - 1) - _LABEL_RANGE)
