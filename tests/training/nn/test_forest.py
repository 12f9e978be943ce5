"""Boosted trees as a network, against LightGBM's own predictions."""

import lightgbm
import numpy as np
import pytest
import torch

from fewhop.training.nn.forest import Forest


def booster_of(values, labels, objective):
    parameters = {"objective": objective, "min_data_in_leaf": 3, "verbosity": -1, "num_threads": 1}
    return lightgbm.train(parameters, lightgbm.Dataset(values, labels), 20)


def assert_same_margins(boosters, values):
    trees = [
        [tree["tree_structure"] for tree in each.dump_model()["tree_info"]] for each in boosters
    ]
    found = Forest(trees, values.shape[1])(torch.from_numpy(values))
    expected = np.stack([each.predict(values, raw_score=True) for each in boosters], axis=1)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("gaps_in_training", [0, 0.3])
def test_margins_are_lightgbms_on_gaps_thresholds_and_extremes(gaps_in_training):
    random = np.random.default_rng(0)
    values = random.normal(size=(400, 4)).astype(np.float32)
    values[:, 1], values[:, 3] = values[:, 1].round(), 1
    signal = np.sin(2 * values[:, 0]) + values[:, 1] * values[:, 2]
    values[random.random(values.shape) < gaps_in_training] = np.nan
    signal += np.isnan(values[:, 3])
    boosters = [booster_of(values, signal, "l2"), booster_of(values, signal > 0, "binary")]

    cuts = boosters[0].trees_to_dataframe()["threshold"].dropna().clip(-9, 9).to_numpy(np.float32)
    beside = [np.nextafter(cuts, np.float32(side)) for side in (-10, 10)]
    cells = np.concatenate([cuts, *beside, np.repeat([np.nan, 0, -1e30, 1e30], len(cuts) // 2)])
    cells[np.abs(cells) < 1e-30] = 0  # LightGBM itself reads the very smallest numbers as 0.
    assert_same_margins(boosters, values)
    assert_same_margins(boosters, random.choice(cells, (2_000, 4)).astype(np.float32))


def test_booster_that_found_no_split_gives_its_constant():
    values = np.zeros((50, 1), np.float32)
    assert_same_margins([booster_of(values, np.arange(50), "l2")], values)
