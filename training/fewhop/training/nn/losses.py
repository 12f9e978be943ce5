"""Logits as scores and losses: one choice among the classes, or a yes or no for each."""

import torch
from torch import Tensor
from torch.nn import functional


def to_scores(logits: Tensor, multilabel: bool) -> Tensor:
    return logits.sigmoid() if multilabel else logits.softmax(1)


def cross_entropy(logits: Tensor, wanted: Tensor, multilabel: bool) -> Tensor:
    """For each node, −Σ wanted·log(score). `wanted` is [nodes, classes]: 0 and 1, or scores."""
    if multilabel:
        return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(1)
    return -(wanted * logits.log_softmax(1)).sum(1)


def divergence(logits: Tensor, teacher: Tensor, multilabel: bool) -> Tensor:
    """For each node, KL(teacher ‖ the scores of `logits`)."""
    entropy = torch.special.entr(teacher) + multilabel * torch.special.entr((1 - teacher).relu())
    gap: Tensor = cross_entropy(logits, teacher, multilabel) - entropy.sum(1)
    return gap


def reverse_divergence(logits: Tensor, teacher: Tensor, multilabel: bool) -> Tensor:
    """For each node, KL(the scores of `logits` ‖ teacher)."""
    if multilabel:
        logs = functional.logsigmoid(torch.cat([logits, -logits], 1))
        teacher = torch.cat([teacher, 1 - teacher], 1)
    else:
        logs = logits.log_softmax(1)
    return (logs.exp() * (logs - teacher.clamp(min=1e-8).log())).sum(1)
