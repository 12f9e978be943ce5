"""LightGBM on one thread, stopped early and tuned on the validation examples."""

import sys
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

try:
    import lightgbm
except ImportError:
    sys.exit("This benchmark needs lightgbm. Install it with: pip install lightgbm")

FIXED = {
    "learning_rate": 0.04,
    "feature_fraction": 0.4,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 10,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
GRID = [
    {"num_leaves": leaves, "min_data_in_leaf": least, "extra_trees": extra}
    for leaves, least, extra in product((6, 24), (20, 150), (False, True))
]


def fit(inputs: np.ndarray, examples: pd.DataFrame, settings: dict[str, Any]) -> lightgbm.Booster:
    """Labels that are only 0 and 1 are judged by ROC-AUC, and others by the absolute error."""
    binary = examples["target"].isin([0, 1]).all()
    aim = {"objective": "binary", "metric": "auc"} if binary else {"objective": "l1"}
    train, valid = (
        lightgbm.Dataset(inputs[part], examples["target"][part])
        for part in (examples["split"] == "train", examples["split"] == "valid")
    )
    stop = lightgbm.early_stopping(100, verbose=False)
    return lightgbm.train(FIXED | aim | settings, train, 3_000, [valid], callbacks=[stop])


def tuned(inputs: np.ndarray, examples: pd.DataFrame) -> dict[str, Any]:
    def merit(settings: dict[str, Any]) -> float:
        found = fit(inputs, examples, settings).best_score["valid_0"]
        return found["auc"] if "auc" in found else -found["l1"]

    return max(GRID, key=merit)
