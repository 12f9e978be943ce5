"""Logits as scores and losses, under the activation that the kind of task names.

A softmax makes one choice among the outputs, and a sigmoid a yes or no for each. Logits, scores
and targets are all [nodes, outputs].
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fewhop.core.inference.tasks.base import Activation, TaskKind
from fewhop.core.inference.tasks.regression import Regression


def to_scores(logits: Tensor, activation: Activation) -> Tensor:
    """Return the probabilities that the logits stand for."""
    return logits.sigmoid() if activation == "sigmoid" else logits.softmax(1)


def to_logits(scores: Tensor, activation: Activation) -> Tensor:
    """Return logits that give these scores."""
    return scores.logit() if activation == "sigmoid" else scores.log()


def cross_entropy(logits: Tensor, wanted: Tensor, activation: Activation) -> Tensor:
    """Return −Σ wanted·log(score) for each node. `wanted` holds 0 and 1, or scores."""
    if activation == "sigmoid":
        return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(1)
    return -(wanted * logits.log_softmax(1)).sum(1)


def task_loss(logits: Tensor, wanted: Tensor, kind: TaskKind) -> Tensor:
    """Return the cross-entropy for each node, and in a regression the ranked probability score too.

    That is ∫ (F(x) − G(x))² dx over the two distribution functions (Gneiting and Raftery, 2007). It
    is in the label's units, so the few largest labels weigh in it as they do in the metric.
    """
    loss = cross_entropy(logits, wanted, kind.activation)
    if not isinstance(kind, Regression):
        return loss
    gaps = logits.new_tensor(np.diff(kind.knots) / kind.spread)
    return loss / 2 + 2 * (logits.softmax(1) - wanted).cumsum(1)[:, :-1].square() @ gaps


def divergence(logits: Tensor, teacher: Tensor, activation: Activation) -> Tensor:
    """Return KL(teacher ‖ the scores of `logits`) for each node."""
    entropy = torch.special.entr(teacher)
    if activation == "sigmoid":
        entropy = entropy + torch.special.entr((1 - teacher).relu())
    gap: Tensor = cross_entropy(logits, teacher, activation) - entropy.sum(1)
    return gap


def reverse_divergence(logits: Tensor, teacher: Tensor, activation: Activation) -> Tensor:
    """Return KL(the scores of `logits` ‖ teacher) for each node."""
    if activation == "sigmoid":
        logs = functional.logsigmoid(torch.cat([logits, -logits], 1))
        teacher = torch.cat([teacher, 1 - teacher], 1)
    else:
        logs = logits.log_softmax(1)
    return (logs.exp() * (logs - teacher.clamp(min=1e-8).log())).sum(1)
