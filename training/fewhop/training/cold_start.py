"""Gives the nodes that have no edges to the plain MLP, where it beats a student's own answer."""

import copy
import logging
from typing import Any

import torch

from fewhop.training.networks import Job, Trained, signature_for
from fewhop.training.plain import Plain
from fewhop.training.protocols import edgeless
from fewhop.training.stock import scores_of

log = logging.getLogger(__name__)


@torch.no_grad()
def mend_cold_start(job: Job, name: str, student: Trained, plain: Plain) -> None:
    """A student learns those from its teacher, which is better than the labels on most graphs."""
    if signature_for(job):  # the features say nothing, and a GNN reads others in their place
        return
    task, network = job.task, student.network
    goal, truth = task.goal, task.goal.truth(task.codes[task.valid])
    # Either one's scores would be held to the threshold that suits the student's usual nodes.
    decision = goal.fitted(scores_of(job, student, task.valid_view, task.valid), truth)
    alone = edgeless(task.valid_view), task.valid
    own, other = (
        goal.score(scores, truth, decision) or 0.0
        for scores in (scores_of(job, student, *alone), plain(*alone))
    )
    if own < other:
        log.info("%s: a plain MLP does better on nodes with no edges, and answers for them", name)
        lone: Any = copy.deepcopy(plain.network)
        for weights in lone[-1].parameters():  # the export divides by the student's temperature
            weights *= student.fitted.temperature / plain.fitted.temperature
        network.lone = lone
