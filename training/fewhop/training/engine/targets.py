"""What a student is to learn for each node: its label, and the teacher's scores."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fewhop.core.inference.tasks.base import Activation
from fewhop.core.jit import Array
from fewhop.training.engine.types import TrainSetup


@dataclass(frozen=True)
class Targets:
    """The labels and the teacher's scores of some examples, with the weight that each has.

    A weight is 0 where there is nothing to learn. The weights of all examples average 1, so a loss
    is unbiased where most batches have few labels.
    """

    labels: Tensor  # [nodes, classes]
    label_weights: Tensor  # [nodes]
    teacher: Tensor  # [nodes, classes]
    teacher_weights: Tensor  # [nodes]
    activation: Activation

    def of(self, batch: Array) -> "Targets":
        """Return those of one batch, which is given by positions among these."""
        return Targets(
            labels=self.labels[batch],
            label_weights=self.label_weights[batch],
            teacher=self.teacher[batch],
            teacher_weights=self.teacher_weights[batch],
            activation=self.activation,
        )


def targets_of(setup: TrainSetup, scores: Array, examples: Array) -> Targets:
    """Return the targets of the examples. `scores` are the teacher's, or NaN where it has none."""
    data = setup.data
    is_labelled, is_taught = np.isin(examples, data.train), ~np.isnan(scores[:, 0])
    tensor = partial(torch.tensor, dtype=torch.float32, device=setup.device)
    return Targets(
        labels=tensor(data.targets(examples)),
        label_weights=tensor(is_labelled / is_labelled.mean()),
        teacher=tensor(np.nan_to_num(scores)),
        teacher_weights=tensor(is_taught / is_taught.mean()),
        activation=data.kind.activation,
    )
