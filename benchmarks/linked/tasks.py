"""The tasks on public linked tables that have times, and what each method is told about them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import mean_absolute_error, roc_auc_score

from linked import features
from linked.point_in_time import Database


class Task(NamedTuple):
    graph: str
    """The set's folder under FEWHOP_DATA_DIR."""
    name: str
    """The task's name in that folder's graph.toml."""
    features: Callable[[Database], pd.DataFrame]
    """Computes the hand-made features."""
    query: str
    """The task in Kumo's query language. That tells Kumo the kind of task and the table to sample
    most from. The examples and their labels are the set's own."""
    binary: bool = True

    def score(self, examples: pd.DataFrame, guesses: np.ndarray, split: str = "test") -> float:
        """Return the ROC-AUC in percent, or the MAE, of the guesses for the examples of a split."""
        targets = examples["target"][examples["split"] == split]
        if self.binary:
            return float(100 * roc_auc_score(targets, guesses))
        return float(mean_absolute_error(targets, guesses))


TASKS = {
    "f1-dnf": Task(
        "f1",
        "dnf",
        features.f1,
        "PREDICT COUNT(results.* WHERE results.statusId != 1, 0, 30, days) > 0 "
        "FOR EACH drivers.driverId",
    ),
    "f1-position": Task(
        "f1",
        "position",
        features.f1,
        "PREDICT AVG(results.positionOrder, 0, 60, days) FOR EACH drivers.driverId",
        binary=False,
    ),
    # A rating has two links to users, and a query cannot say which it means.
    "bitcoin_otc": Task(
        "bitcoin_otc",
        "distrusted",
        features.bitcoin_otc,
        "PREDICT SUM(labels.target, 0, 30, days) > 0 FOR EACH users.id",
    ),
    "online_retail-churn": Task(
        "online_retail",
        "churn",
        features.online_retail,
        "PREDICT COUNT(invoices.*, 0, 28, days) = 0 FOR EACH customers.customer_id",
    ),
    # No column holds an invoice's amount.
    "online_retail-spend": Task(
        "online_retail",
        "spend",
        features.online_retail,
        "PREDICT SUM(labels.target, 0, 28, days) FOR EACH customers.customer_id",
        binary=False,
    ),
    "flights": Task(
        "flights",
        "late",
        features.flights,
        "PREDICT MAX(departures.dep_delay, 0, 1, days) > 15 FOR EACH flights.flight_id",
    ),
    "stack_travel": Task(
        "stack_travel",
        "engagement",
        features.stack_travel,
        "PREDICT COUNT(comments.*, 0, 91, days) > 0 FOR EACH users.Id",
    ),
}
