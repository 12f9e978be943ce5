"""Boosted trees as a network, so that they are exported and served as any other is."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.jit import Array

_FAR = 3e38
"""A missing value stands beyond every threshold, on the side that its split sends it to."""
Tree = Mapping[str, Any]
"""This is a node of a tree, as LightGBM's `dump_model` gives it."""


class Forest(nn.Module):
    """Gives the *margin* of each booster, which is the sum of its trees, as [seeds, boosters].

    All trees take one step down at a time. A leaf leads to itself, so any depth is one loop.
    """

    columns: Tensor
    thresholds: Tensor
    children_of: Tensor
    values: Tensor
    roots: Tensor
    boosters: Tensor

    def __init__(self, boosters: Sequence[Sequence[Tree]], width: int) -> None:
        super().__init__()
        nodes: list[tuple[int, float, int, int, float]] = []
        self.depth = 0

        def add(node: Tree, depth: int) -> int:
            """Add a node after all that lie below it, and return its number."""
            if "leaf_value" in node:
                self.depth = max(self.depth, depth)
                nodes.append((0, 0.0, len(nodes), len(nodes), node["leaf_value"]))
            else:
                left, right = (add(node[side], depth + 1) for side in ("left_child", "right_child"))
                # A feature that training never lacked is read as 0 where it is missing.
                has_gaps = node["missing_type"] == "NaN"
                gaps_go_left = node["default_left"] if has_gaps else node["threshold"] >= 0
                column = node["split_feature"] + (0 if gaps_go_left else width)
                nodes.append((column, _rounded_down(node["threshold"]), left, right, 0.0))
            return len(nodes) - 1

        roots = [add(tree, 0) for trees in boosters for tree in trees]
        owners = np.repeat(np.arange(len(boosters)), [len(trees) for trees in boosters])
        columns, thresholds, lefts, rights, values = zip(*nodes, strict=True)
        self.register_buffer("columns", torch.tensor(columns))
        self.register_buffer("thresholds", torch.tensor(thresholds))
        self.register_buffer("children_of", torch.tensor([lefts, rights]).T.flatten())
        self.register_buffer("values", torch.tensor(values, dtype=torch.float32))
        self.register_buffer("roots", torch.tensor(roots))
        self.register_buffer("boosters", torch.eye(len(boosters))[owners])

    def forward(self, features: Tensor) -> Tensor:
        is_missing = features.isnan()
        both = torch.cat([torch.where(is_missing, far, features) for far in (-_FAR, _FAR)], 1)
        nodes = self.roots.expand(features.shape[0], -1)
        for _ in range(self.depth):
            goes_right = both.gather(1, _at(self.columns, nodes)) > _at(self.thresholds, nodes)
            nodes = _at(self.children_of, 2 * nodes + goes_right.long())
        return _at(self.values, nodes) @ self.boosters


class ForestOfClasses(nn.Module):
    """Gives logits. A class with a booster has its margin, and any other a constant."""

    placed: Tensor
    constants: Tensor

    def __init__(self, forest: Forest, classes: Array, constants: Array) -> None:
        super().__init__()
        self.forest = forest
        self.register_buffer("placed", torch.eye(len(constants))[classes])
        self.register_buffer("constants", torch.tensor(constants) * (1 - self.placed.sum(0)))

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        logits: Tensor = self.forest(inputs["features"]) @ self.placed + self.constants
        return logits


class ForestOfNumbers(nn.Module):
    """Gives the logits of the knots, from the labels that were seen at about the same margin."""

    margins: Tensor
    shares: Tensor

    def __init__(self, forest: Forest, margins: Array, shares: Array) -> None:
        """`shares` [margins, knots] has the labels' distribution at each of ascending `margins`."""
        super().__init__()
        self.forest = forest
        self.register_buffer("margins", torch.tensor(margins, dtype=torch.float32))
        self.register_buffer("shares", torch.tensor(shares, dtype=torch.float32))

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        margin, starts = self.forest(inputs["features"]), self.margins[:-1]
        climbed = ((margin - starts) / (self.margins[1:] - starts)).clamp(0, 1)
        shares: Tensor = self.shares[0] + climbed @ (self.shares[1:] - self.shares[:-1])
        return shares.clamp(min=1e-6).log()


def _at(table: Tensor, nodes: Tensor) -> Tensor:
    """Look nodes up as an embedding does, which is several times as quick to export as an index."""
    return nn.functional.embedding(nodes, table[:, None])[:, :, 0]


def _rounded_down(threshold: float) -> float:
    """Return the float32 that divides all others as this float64 does."""
    near = np.float32(np.clip(threshold, -_FAR / 2, _FAR / 2))
    return float(near if float(near) <= threshold else np.nextafter(near, np.float32(-np.inf)))
