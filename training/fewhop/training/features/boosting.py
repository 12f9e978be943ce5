"""Boosted trees on a task's labels, by LightGBM (Ke et al., 2017).

A booster learns one number, so a task's labels are first turned into a few *tree targets*.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from fewhop.core.inference.tasks.regression import Regression
from fewhop.core.jit import Array
from fewhop.training.data.splits import TrainData

if TYPE_CHECKING:
    from lightgbm import Booster


@dataclass(frozen=True)
class TreeTargets:
    """What boosters learn of the examples for training and for validation, as [examples, few]."""

    objective: str
    train: Array
    valid: Array
    classes: Array | None
    """The class that each is of, unless the label is a number."""


def tree_targets(data: TrainData, train: Array, valid: Array, most: int) -> TreeTargets:
    """Return whether each example has each of the `most` commonest classes, or its label's rank.

    A number is learnt by its place among the knots, which no stray label can pull far.
    """
    targets = data.targets(np.concatenate([train, valid]))
    if data.examples.task.kind == "regression":
        objective, classes, columns = "l2", None, targets @ np.arange(targets.shape[1])[:, None]
    else:
        is_binary = targets.shape[1] == 2 and data.kind.activation == "softmax"
        commonest = np.argsort(-targets[: len(train)].sum(0), kind="stable")[:most]
        classes = np.array([1]) if is_binary else commonest
        objective, columns = "binary", targets[:, classes]
    return TreeTargets(objective, columns[: len(train)], columns[len(train) :], classes)


def value_targets(data: TrainData, kind: Regression, train: Array) -> TreeTargets:
    """Return the labels of a regression from 0 to 1 within its knots, with its metric's loss."""
    least, most = kind.knots[[0, -1]]
    train, valid = (
        ((kind.truth(data.codes[each]) - least) / (most - least)).clip(0, 1)
        for each in (train, data.valid)
    )
    return TreeTargets("l1" if kind.metric == "mae" else "l2", train, valid, classes=None)


def boosted(
    values: Array,
    labels: Array,
    parameters: dict[str, Any],
    rounds: int,
    valid: tuple[Array, Array] | None = None,
    start: Array | None = None,
) -> "Booster":
    """Fit one booster. With `valid` values and labels, it stops once it gains nothing on those.

    `start` has a margin for each example, to which the trees only add.
    """
    import lightgbm  # It needs the system's OpenMP, which a plain graph does without.

    fixed = {"verbosity": -1, "deterministic": True, "force_col_wise": True}
    parameters = parameters | fixed | {"num_threads": torch.get_num_threads()}
    train = lightgbm.Dataset(
        values, np.ascontiguousarray(labels), init_score=start, params=parameters
    )
    if valid is None:
        return lightgbm.train(parameters, train, rounds)
    held_out = train.create_valid(valid[0], np.ascontiguousarray(valid[1]))
    stopping = lightgbm.early_stopping(max(rounds // 8, 10), verbose=False)
    return lightgbm.train(parameters, train, rounds, [held_out], callbacks=[stopping])
