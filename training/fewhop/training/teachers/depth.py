"""Chooses between a shallow and a deep teacher, where the user left that open."""

import logging

import numpy as np

from fewhop.training.gnn import LAYERS
from fewhop.training.networks import Job, Teacher, signature_for
from fewhop.training.protocols import Task
from fewhop.training.teachers.kinds import FEW_LABELS, with_defaults
from fewhop.training.teachers.own import train_teacher
from fewhop.training.tuning import MARGIN, varied

log = logging.getLogger(__name__)
LOW_HOMOPHILY = 0.3
_DEEP = {"layers": 5, "hidden": 64}


def best_teacher(job: Job) -> Teacher:
    """Where neighbours tend to differ in class, more hops often help, so both are trained."""
    given, task, first = job.settings.teacher, job.task, train_teacher(job)
    if (
        given.kind not in LAYERS
        or given.layers
        or with_defaults(job).sampled
        or len(task.train) < FEW_LABELS
        or signature_for(job)
        or homophily(task) >= LOW_HOMOPHILY
    ):
        return first
    log.info("Neighbours often differ in class, so a deeper teacher is tried too")
    values = {k: v for k, v in _DEEP.items() if getattr(given, k) is None}
    second = train_teacher(varied(job, "teacher", given, values, job.deadline))
    assert first.served
    assert second.served
    return second if second.served.fitted.merit > first.served.fitted.merit + MARGIN else first


def homophily(task: Task) -> float:
    """Among training nodes, how labels correlate along edges: 0 by chance, and 1 if always alike.

    For single labels it is the adjusted homophily of Platonov et al. (2023).
    """
    pairs = task.view.snapshot.pairs()
    pairs = pairs[:, np.isin(pairs, task.train).all(0)][:, :200_000]
    if pairs.shape[1] == 0:
        return 0.0
    ends = np.stack([task.wanted(rows) for rows in pairs])
    ends -= ends.mean((0, 1))
    return float((ends[0] * ends[1]).mean() / max(np.square(ends).mean(), 1e-12))
