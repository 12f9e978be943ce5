"""Boosted trees on a plan's features, which are a member of the teacher of linked tables."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from fewhop.core.inference.tasks.regression import Regression
from fewhop.core.jit import Array
from fewhop.training.engine.calibration import calibration
from fewhop.training.engine.precompute import in_one_run, precompute
from fewhop.training.engine.types import Trained, TrainSetup
from fewhop.training.features.boosting import TreeTargets, boosted, tree_targets, value_targets
from fewhop.training.nn.forest import Forest, ForestOfClasses, ForestOfNumbers
from fewhop.training.nn.losses import to_scores
from fewhop.training.nn.ranks import tail_quantiles
from fewhop.training.settings import Section

if TYPE_CHECKING:
    from lightgbm import Booster

MOST_ROUNDS, MOST_CLASSES, MOST_EXAMPLES = 600, 8, 500_000
"""At most so many trees are in a booster, so many classes get one, and so many examples train."""
_MARGINS, _FEWEST_BEYOND = 20, 20
_TREES = {
    "max_depth": 7,
    "max_bin": 63,
    "feature_fraction": 0.3,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "lambda_l2": 10.0,
}
_KINDS: dict[str, dict[str, Any]] = {
    "random": {"extra_trees": True, "learning_rate": 0.05},
    "greedy": {"learning_rate": 0.03},
}
"""Random thresholds do better on few or noisy labels, and the best ones on many."""


class TreeSettings(Section):
    """What validation chose for the trees."""

    kind: str
    rounds: tuple[int, ...]


def train_trees(setup: TrainSetup, chosen: Section | None = None) -> Trained:
    """Fit boosted trees. In a refit, `chosen` has the settings that the first fit ended with."""
    data, encoder = setup.data, setup.plan
    assert encoder
    train = data.train[:: len(data.train) // MOST_EXAMPLES + 1]
    values, valid_values = (
        precompute(setup, in_one_run(setup, encoder, view), examples)["features"]
        for view, examples in ((data.view, train), (data.valid_view, data.valid))
    )
    targets = tree_targets(data, train, data.valid, MOST_CLASSES)
    if isinstance(data.kind, Regression):
        targets = value_targets(data, data.kind, train)
    sized = _TREES | {
        "objective": targets.objective,
        "seed": setup.settings.seed % 2**31,
        "num_leaves": int(np.clip(len(train) // 2_000, 6, 48)),
        "min_data_in_leaf": int(np.clip(len(train) // 200, 2, 50)),
    }
    if isinstance(chosen, TreeSettings):
        settings, parameters = chosen, sized | _KINDS[chosen.kind]
        each_rounds = zip(targets.train.T, chosen.rounds, strict=True)
        boosters = [boosted(values, labels, parameters, count) for labels, count in each_rounds]
    else:
        trials = {
            kind: [
                boosted(values, labels, sized | own, MOST_ROUNDS, (valid_values, valid_labels))
                for labels, valid_labels in zip(targets.train.T, targets.valid.T, strict=True)
            ]
            for kind, own in _KINDS.items()
        }
        kind = min(trials, key=lambda each: sum(map(_valid_loss, trials[each])))
        boosters, parameters = trials[kind], sized | _KINDS[kind]
        rounds = tuple(each.current_iteration() for each in boosters)
        settings = TreeSettings(kind=kind, rounds=rounds)
    forest = Forest(list(map(_trees, boosters)), values.shape[1])

    network: nn.Module
    if targets.classes is None:
        margins = _held_out_margins(setup, train, values, targets, parameters, settings.rounds[0])
        network = ForestOfNumbers(forest, *_labels_by_margin(margins, data.targets(train)))
    else:
        shares = data.targets(train).mean(0).clip(1e-6, 1 - 1e-6)
        is_binary = len(shares) == 2 and len(targets.classes) == 1
        network = ForestOfClasses(
            forest, targets.classes, np.log(shares / (1 - shares)) * (not is_binary)
        )
    network.to(setup.device).eval()
    if setup.first:
        return Trained(network, encoder, settings, fitted=replace(setup.first, offsets=()))
    parts = torch.tensor(valid_values, device=setup.device).split(4_096)
    logits = torch.cat([network({"features": part}) for part in parts])
    score = data.valid_score(to_scores(logits, data.kind.activation).cpu().numpy())
    return Trained(network, encoder, settings, fitted=calibration(setup, logits, score))


def _valid_loss(booster: "Booster") -> float:
    (loss,) = booster.best_score["valid_0"].values()
    return float(loss)


def _trees(booster: "Booster") -> list[dict[str, Any]]:
    return [each["tree_structure"] for each in booster.dump_model()["tree_info"]]


def _held_out_margins(
    setup: TrainSetup,
    train: Array,
    values: Array,
    targets: TreeTargets,
    parameters: dict[str, Any],
    rounds: int,
) -> Array:
    """Return each example's margin under trees that were fitted on the other half of the rows.

    A booster's margins on its own examples lie closer to their labels than any later one will.
    """
    _, rows = np.unique(setup.data.seeds.nodes[train], return_inverse=True)
    halves = (rows if rows.any() else np.arange(len(train))) % 2 == 0
    margins = np.zeros(len(train))
    for half in (halves, ~halves):
        booster = boosted(values[~half], targets.train[~half, 0], parameters, rounds)
        margins[half] = booster.predict(values[half])
    return margins


def _labels_by_margin(margins: Array, targets: Array) -> tuple[Array, Array]:
    """Return a few of the margins, and for each the mean of the `targets` of those near it."""
    count = int(np.clip(len(margins) // 100, 2, _MARGINS))
    knots = tail_quantiles(np.sort(margins).astype(np.float32), count, _FEWEST_BEYOND)
    knots = knots if len(knots) > 1 else knots[0] + np.arange(2) * (1 + abs(knots[0]))
    nearness = np.stack([np.interp(margins, knots, each) for each in np.eye(len(knots))])
    return knots, (nearness @ targets + targets.mean(0)) / (nearness.sum(1, keepdims=True) + 1)
