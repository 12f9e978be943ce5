"""Gives the nodes that have no edges to the plain MLP, where it beats a student's own answer."""

import copy
import logging
from typing import Any

import torch

from fewhop.training.data.splits import edgeless
from fewhop.training.engine.precompute import scores_of
from fewhop.training.engine.types import Trained, TrainSetup, signature_for
from fewhop.training.students.mlp import Plain

log = logging.getLogger(__name__)


@torch.no_grad()
def mend_cold_start(setup: TrainSetup, name: str, student: Trained, plain: Plain) -> None:
    """Put a copy of the plain MLP into a student, if it does better on nodes with no edges.

    A student learns about those from its teacher, which is better than the labels on most graphs.
    The test for such nodes costs a fifth of the network's time, and spares them a worse answer.
    """
    if signature_for(setup):  # the features say nothing, and a GNN reads others in their place
        return
    data, network = setup.data, student.network
    kind, truth = data.kind, data.kind.truth(data.codes[data.valid])
    # Either one's scores would be held to the threshold that suits the student's usual nodes.
    decision = kind.fitted(scores_of(setup, student, data.valid_view, data.valid), truth)
    alone = edgeless(data.valid_view)
    own = kind.score(scores_of(setup, student, alone, data.valid), truth, decision) or 0.0
    other = kind.score(plain(alone, data.valid), truth, decision) or 0.0
    if own < other:
        log.info("%s: a plain MLP does better on nodes with no edges, and answers for them", name)
        lone: Any = copy.deepcopy(plain.network)
        ours, theirs, last = student.fitted, plain.fitted, lone[-1]
        # The export calibrates its logits as the student's, so that is undone here.
        last.weight *= ours.temperature / theirs.temperature
        last.bias[:] = theirs.calibrated(last.bias) - ours.calibrated(0 * last.bias)
        last.bias *= ours.temperature
        network.lone = lone


@torch.no_grad()
def lone_without_offsets(student: Trained) -> Any:
    """Return a student's MLP for nodes with no edges, with its offsets, which a refit lacks."""
    lone, fitted = student.network.lone, student.fitted
    if lone is None or not fitted.offsets:
        return lone
    moved: Any = copy.deepcopy(lone)
    moved[-1].bias += fitted.temperature * fitted.calibrated(0 * moved[-1].bias)
    return moved
