"""Scores exported models, through the encoders that serve them."""

import numpy as np

from fewhop.core.jit import Array
from fewhop.core.model import Model
from fewhop.core.releases.report import ModelReport
from fewhop.training.export import check_agreement
from fewhop.training.protocols import Exam
from fewhop.training.teacher import Teacher

_SAMPLE = 100


def sample(exam: Exam) -> Array:
    return np.random.default_rng(0).permutation(_examined(exam))[:_SAMPLE]


def student_answers(model: Model, exam: Exam) -> Array:
    """The class given to each validation and test node, by row."""
    return _by_row(exam, model.score(exam.view, _examined(exam))[0])


def teacher_answers(teacher: Teacher, model: Model, exam: Exam, warnings: list[str]) -> Array:
    """The same from one pass over the graph, checked against the served teacher on a sample."""
    rows, probes = _examined(exam), sample(exam)
    scores = teacher.logits(exam.view, rows, model.scaling).softmax(1).numpy()
    exact = np.array([teacher.encoder.exact(exam.view, row) is not None for row in probes[:, None]])
    if exact.any():
        served = model.score(exam.view, probes[exact])[0]
        check_agreement("teacher", served, scores[np.searchsorted(rows, probes[exact])])
    if not exact.all():
        warnings.append(
            f"About {1 - exact.mean():.0%} of nodes are over the teacher's budget of edges, and "
            "are served from a sample of their neighbours. Its scores here are the exact ones."
        )
    return _by_row(exam, scores)


def report_on(
    model: Model, answers: Array, teacher: Array | None, exam: Exam, layers: int | None
) -> ModelReport:
    def matching(truth: Array, rows: Array) -> float | None:
        return float((answers[rows] == truth[rows]).mean()) if len(rows) else None

    return ModelReport(
        valid=float((answers == exam.targets)[exam.valid].mean()),
        test=matching(exam.targets, exam.test),
        unseen=matching(exam.targets, exam.unseen),
        agreement=None if teacher is None else matching(teacher, exam.test),
        latency_ms=round(1000 * model.latency(exam.view, sample(exam)), 4),
        layers=layers,
    )


def _examined(exam: Exam) -> Array:
    return np.union1d(exam.valid, exam.test)


def _by_row(exam: Exam, scores: Array) -> Array:
    answers = np.full(exam.view.rows, -1)
    answers[_examined(exam)] = scores.argmax(1)
    return answers
