"""Chooses between a shallow and a deep teacher, where the user left that open."""

import logging

import numpy as np

from fewhop.training.data.splits import TrainData
from fewhop.training.engine.tuning import MARGIN, varied
from fewhop.training.engine.types import Teacher, TrainSetup, signature_for
from fewhop.training.nn.gnn import LAYERS
from fewhop.training.teachers.kinds import FEW_LABELS, with_defaults
from fewhop.training.teachers.train import train_teacher

log = logging.getLogger(__name__)
LOW_HOMOPHILY = 0.3


def best_teacher(setup: TrainSetup) -> Teacher:
    """Train the teacher. Where a second depth is worth its time, keep the better of the two."""
    given, first = setup.settings.teacher, train_teacher(setup)
    if not (other := _other_shape(setup)):
        return first
    log.info("Trying a teacher of %d layers too", other["layers"])
    values = {name: value for name, value in other.items() if getattr(given, name) is None}
    second = train_teacher(varied(setup, "teacher", given, values, setup.deadline))
    valid_scores = [each.served.fitted.valid_score for each in (first, second) if each.served]
    return second if valid_scores[1] > valid_scores[0] + MARGIN else first


def _other_shape(setup: TrainSetup) -> dict[str, int] | None:
    given = setup.settings.teacher
    if given.kind not in LAYERS or given.layers or with_defaults(setup).sampled:
        return None
    if len(setup.data.train) < FEW_LABELS:
        return {"layers": 2}
    # Where neighbours tend to differ in class, it takes more hops to make sense of them.
    deep = not signature_for(setup) and homophily(setup.data) < LOW_HOMOPHILY
    return {"layers": 5, "hidden": 64} if deep else None


def homophily(data: TrainData) -> float:
    """Measure how training labels correlate along edges: 0 by chance, and 1 if always alike.

    For single labels it is the adjusted homophily of Platonov et al. (2023).
    """
    pairs = data.csr_view.snapshot.pairs()
    pairs = pairs[:, np.isin(pairs, data.train).all(0)][:, :200_000]
    if pairs.shape[1] == 0:
        return 0.0
    ends = np.stack([data.targets(rows) for rows in pairs])
    ends -= ends.mean((0, 1))
    return float((ends[0] * ends[1]).mean() / max(np.square(ends).mean(), 1e-12))
