"""Scores exported models, through the encoders that serve them."""

from dataclasses import dataclass

import numpy as np

from fewhop.core.decision import Decision
from fewhop.core.encoders.subgraph import SubgraphEncoder
from fewhop.core.errors import listed, quoted
from fewhop.core.jit import Array
from fewhop.core.model import Model
from fewhop.core.releases.report import ModelReport
from fewhop.training.export import check_agreement
from fewhop.training.protocols import Exam

_SAMPLE = 100


@dataclass(frozen=True)
class Answers:
    """One model's scores for `exam.rows`."""

    exam: Exam
    scores: Array

    def on(self, rows: Array) -> tuple[Array, Array]:
        """The scores and the true classes of those of `rows` that have scores."""
        scores = self.scores[np.searchsorted(self.exam.rows, rows)]
        known = ~np.isnan(scores[:, 0])
        return scores[known], self.exam.goal.truth(self.exam.codes[rows[known]])

    def decision(self) -> Decision:
        return self.exam.goal.fitted(*self.on(self.exam.valid))

    def report(
        self, model: Model | None, teacher: "Answers | None", layers: int | None
    ) -> ModelReport:
        exam, goal, decision = self.exam, self.exam.goal, self.decision()
        valid, test, unseen = (
            goal.score(*self.on(rows), decision) for rows in (exam.valid, exam.test, exam.unseen)
        )
        return ModelReport(
            valid=valid or 0.0,
            test=test,
            unseen=unseen,
            agreement=self._agreement(teacher) if teacher else None,
            latency_ms=round(1000 * model.latency(exam.view, _sample(exam)), 4) if model else None,
            layers=layers,
            threshold=decision.threshold,
            classes=None
            if goal.metric == "accuracy" and decision.threshold is None
            else goal.by_class(*self.on(exam.test if len(exam.test) else exam.valid), decision),
        )

    def doubts(self, name: str) -> list[str]:
        """What a user should know before relying on this model, from the validation nodes."""
        goal, decision = self.exam.goal, self.decision()
        scores, truth = self.on(self.exam.valid)
        chosen, truth = decision.chosen(scores), truth[:, : len(goal.classes)]
        if (at := decision.positive) is not None and goal.precision is not None:
            reached = truth[chosen[:, at], at].mean() if chosen[:, at].any() else 0
            if reached < goal.precision:
                return [
                    f"No threshold gives {name} a precision of {goal.precision:.1%} on the "
                    f"validation nodes. It has the highest, {reached:.1%}."
                ]
        missed = np.flatnonzero((truth.sum(0) >= 10) & ~chosen.any(0))
        if len(missed) == 0:
            return []
        classes = listed((quoted(goal.classes[at]) for at in missed), 5)
        remedy = " To fit a threshold for a rare class, add --positive-class."
        helps = decision.positive is None and not decision.multilabel
        return [f"{name} gives no validation node the class {classes}." + remedy * helps]

    def _agreement(self, teacher: "Answers") -> float | None:
        at = np.searchsorted(self.exam.rows, self.exam.test)
        at = at[~np.isnan(teacher.scores[at, 0])]
        ours, theirs = (each.decision().chosen(each.scores[at]) for each in (self, teacher))
        return float((ours == theirs).all(1).mean()) if len(at) else None


def check_served_teacher(model: Model, answers: Answers, warnings: list[str]) -> None:
    """Its answers came from one pass over the graph, so they are compared with a served sample."""
    exam, encoder = answers.exam, model.encoder
    assert isinstance(encoder, SubgraphEncoder)
    probes = _sample(exam)
    exact = np.array([encoder.exact(exam.view, row) is not None for row in probes[:, None]])
    if exact.any():
        served = model.score(exam.view, probes[exact])[0]
        check_agreement("teacher", served, answers.on(probes[exact])[0])
    if not exact.all():
        warnings.append(
            f"About {1 - exact.mean():.0%} of nodes are over the teacher's budget of edges, and "
            "are served from a sample of their neighbours. Its scores here are the exact ones."
        )


def _sample(exam: Exam) -> Array:
    return np.random.default_rng(0).permutation(exam.rows)[:_SAMPLE]
