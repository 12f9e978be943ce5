"""A teacher that the user brings, checked before any time is spent on it."""

from typing import Any

import numpy as np
import torch
from torch import nn

from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import CsrView
from fewhop.training.data.splits import EvalData, TrainData
from fewhop.training.engine.types import Teacher, TrainSetup
from fewhop.training.nn.blur import fit_blur
from fewhop.training.teachers.from_scores import read_scores
from fewhop.training.teachers.module import adopt

_DEPTH = 3
_ENOUGH_LABELS = 50


def bring(source: Any, setup: TrainSetup, eval_data: EvalData, warnings: list[str]) -> Teacher:
    """Make a teacher of `source`, which is a module or a table of predictions."""
    whole = eval_data.view.as_layout(CsrView)
    if isinstance(source, nn.Module):
        teacher = adopt(source, setup, whole, warnings)
    else:
        scores = read_scores(source, whole, setup.data.kind, warnings)
        if setup.data.kind.decision.knots:  # The table has values, and students learn scores.
            scores = fit_blur(setup.data, scores)(torch.from_numpy(scores)).exp().numpy()
        teacher = Teacher(lambda _, rows: scores[rows], _DEPTH, None, own=False)
        warnings.append("A table of scores cannot be served, so the release has students only.")
    _check_teaches(teacher, setup.data, warnings)
    return teacher


def _check_teaches(teacher: Teacher, data: TrainData, warnings: list[str]) -> None:
    if np.isnan(teacher.scores(data.view, data.distil_examples)).all():
        raise FewhopError(
            "No student can be trained: the teacher has scores only for validation and hidden "
            "nodes, which students are judged on. Give scores for the other nodes too."
        )
    rows = np.union1d(data.train, data.valid)
    scores, wanted = teacher.scores(data.valid_view, rows), data.targets(rows)
    known = ~np.isnan(scores[:, 0])
    if known.sum() >= _ENOUGH_LABELS:
        scores, wanted = scores[known], wanted[known]
        # The covariance of score and label, which is 0 by chance whatever the classes' sizes.
        if ((scores - scores.mean(0)) * wanted).sum() <= 0:
            warnings.append(
                "The teacher does no better than chance on the labels, and nor will its students. "
                "Check that its ids and classes are the dataset's, and that it is trained."
            )
