"""Chooses among teachers that differ in depth or inputs, where the user left that open."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np

from fewhop.core.graph.layouts import CsrView, view_of
from fewhop.training.data.splits import TrainData
from fewhop.training.engine import distributed
from fewhop.training.engine.strangers import STRANGER_SHARE, estranged
from fewhop.training.engine.tuning import MARGIN, varied
from fewhop.training.engine.types import Teacher, Trained, TrainSetup, signature_for
from fewhop.training.nn.gnn import LAYERS
from fewhop.training.settings import Section
from fewhop.training.teachers.kinds import FEW_LABELS, with_defaults
from fewhop.training.teachers.structure import label_propagation
from fewhop.training.teachers.train import train_teacher

log = logging.getLogger(__name__)
LOW_HOMOPHILY = 0.3
_SIGNATURE = 256
"""A signature is this wide beside weak features."""


def best_teacher(setup: TrainSetup) -> Teacher:
    """Train the teacher. Where another depth or more inputs are worth a try, keep the better."""
    given, best = setup.settings.teacher, train_teacher(setup)
    if shape := _other_shape(setup):
        log.info("Trying a teacher of %d layers too", shape["layers"])
        values = {name: value for name, value in shape.items() if getattr(given, name) is None}
        best = _better(setup, best, given, values, _valid_score)
    is_open = given.signature is None and not with_defaults(setup).sampled
    if is_open and _has_weak_features(setup, best):
        log.info("The features are weak. Trying a teacher that reads signatures too")
        judge = partial(_score_with_strangers, setup.data)
        best = _better(setup, best, _served(best).settings, {"signature": _SIGNATURE}, judge)
    return best


def _better(
    setup: TrainSetup,
    first: Teacher,
    section: Section,
    values: dict[str, int],
    judge: Callable[[Teacher], float],
) -> Teacher:
    """Train a teacher with other `values` in its settings, and return it if it beats `first`."""
    second = train_teacher(varied(setup, "teacher", section, values, setup.deadline))
    return second if distributed.broadcast(lambda: judge(second) - judge(first)) > MARGIN else first


def _valid_score(teacher: Teacher) -> float:
    return _served(teacher).fitted.valid_score


def _score_with_strangers(data: TrainData, teacher: Teacher) -> float:
    """Score the validation nodes as they are, and for a share as those of a new community.

    So what signatures gain among known nodes must outweigh what they lose among later ones.
    """
    snapshot = data.valid_view.as_layout(CsrView).snapshot
    strange = view_of(estranged(snapshot, np.ones(snapshot.nodes, bool), np.random.default_rng(0)))
    known, new = (
        data.valid_score(teacher.scores(view, data.valid)) for view in (data.valid_view, strange)
    )
    return (1 - STRANGER_SHARE) * known + STRANGER_SHARE * new


def _served(teacher: Teacher) -> Trained:
    assert teacher.served
    return teacher.served


def _has_weak_features(setup: TrainSetup, teacher: Teacher) -> bool:
    """Tell whether label propagation, which reads no features, beats a teacher that does."""
    data = setup.data
    if signature_for(setup) or not (propagated := label_propagation(data)):
        return False
    without_features = data.valid_score(propagated(data.valid_view, data.valid))
    return without_features > _valid_score(teacher)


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
