"""What a student is to learn for each node: its label, and the teacher's scores."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fewhop.core.inference.tasks.base import Activation
from fewhop.core.jit import Array
from fewhop.training.engine.types import TrainSetup


@dataclass(frozen=True)
class Targets:
    """For some nodes. Each weight is 0 where there is nothing to learn, and else is such that the
    weights of all nodes average 1, so a loss is unbiased where most batches have few labels."""

    labels: Tensor  # [nodes, classes]
    label_weights: Tensor  # [nodes]
    teacher: Tensor  # [nodes, classes]
    teacher_weights: Tensor  # [nodes]
    activation: Activation

    def of(self, batch: Array) -> "Targets":
        parts = self.labels, self.label_weights, self.teacher, self.teacher_weights
        labels, label_weights, teacher, teacher_weights = (part[batch] for part in parts)
        return Targets(labels, label_weights, teacher, teacher_weights, self.activation)


def targets_of(setup: TrainSetup, scores: Array, rows: Array) -> Targets:
    """`scores` are the teacher's for `rows`, with NaN where it has none."""
    data = setup.data
    labelled = np.isin(rows, data.train)
    taught = ~np.isnan(scores[:, 0])
    parts = (
        data.wanted(rows),
        labelled / labelled.mean(),
        np.nan_to_num(scores),
        taught / taught.mean(),
    )
    labels, label_weights, wanted, weights = (
        torch.tensor(p, dtype=torch.float32, device=setup.device) for p in parts
    )
    return Targets(labels, label_weights, wanted, weights, data.kind.activation)
