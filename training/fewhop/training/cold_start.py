"""Gives the nodes that have no edges to the plain MLP, where it beats a student's own answer."""

import copy
import logging
from typing import Any

import torch

from fewhop.training.losses import to_scores
from fewhop.training.networks import Job, Trained, tensors
from fewhop.training.plain import Plain
from fewhop.training.protocols import edgeless

log = logging.getLogger(__name__)


@torch.no_grad()
def mend_cold_start(job: Job, name: str, student: Trained, plain: Plain) -> None:
    """A student learns those from its teacher, which is better than the labels on most graphs."""
    task, network = job.task, student.network
    runs = student.encoder.encode(edgeless(task.valid_view), task.valid, job.scaling)
    logits = torch.cat([network(tensors(run, job.device)) for run in runs])
    scores = to_scores(logits / student.fitted.temperature, task.goal.decision.multilabel)
    if task.merit(scores.cpu().numpy()) < plain.fitted.merit:
        log.info("%s: a plain MLP does better on nodes with no edges, and answers for them", name)
        lone: Any = copy.deepcopy(plain.network)
        for weights in lone[-1].parameters():  # the export divides by the student's temperature
            weights *= student.fitted.temperature / plain.fitted.temperature
        network.lone = lone
