"""Scores exported models, through the encoders that serve them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.errors import listed, quoted
from fewhop.core.graph.layouts import CsrView
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.model import Model
from fewhop.core.jit import Array
from fewhop.core.releases.report import Group, Handed, Intervals, ModelReport, Scores
from fewhop.training.data.regression import COVERAGE, errors, intervals
from fewhop.training.data.splits import HUGE_EDGES, EvalData
from fewhop.training.evaluation.calibration import calibration_error, reliability
from fewhop.training.evaluation.held_out import HeldOut, Scored
from fewhop.training.evaluation.paired import Verdicts
from fewhop.training.evaluation.precision import Flagged, precision_doubts
from fewhop.training.export import check_agreement

DEGREES = {"0": (0, 0), "1": (1, 1), "2-5": (2, 5), "6+": (6, np.inf)}
HANDED_SHARES = 0.05, 0.1, 0.2, 0.35, 0.5
Score: TypeAlias = Callable[[GraphView, Array], Array]
"""This gives a model's scores for some examples, in a view of the graph."""


@dataclass(frozen=True)
class Answers:
    """One model's scores for `data.scored`."""

    data: EvalData
    scores: Array
    no_edges: Array | None = None
    """The same for `data.newest`, in a graph that has no edges."""

    @classmethod
    def of(cls, data: EvalData, score: Score) -> "Answers":
        scores = score(data.view, data.scored)
        alone = np.full_like(scores, np.nan)
        if len(data.newest):
            alone[np.searchsorted(data.scored, data.newest)] = score(data.edgeless, data.newest)
        return cls(data, scores, alone)

    def on(self, rows: Array) -> tuple[Array, Array]:
        """The scores and the true labels of those of `rows` that have scores."""
        scores = self.scores[np.searchsorted(self.data.scored, rows)]
        known = ~np.isnan(scores[:, 0])
        return scores[known], self.data.truth(rows[known])

    @cached_property
    def decision(self) -> Decision:
        return self.data.spec.fitted(*self.on(self.data.valid))

    @property
    def held_out(self) -> HeldOut:
        return HeldOut(Scored(*self.on(self.data.valid)), Scored(*self.on(self.data.test)))

    def score(self, rows: Array) -> float | None:
        return self.data.spec.score(*self.on(rows), self.decision)

    def figure(self, rows: Array) -> float | None:
        return self.data.spec.figure(self.score(rows))

    def intervals(self, rows: Array, decision: Decision | None = None) -> Intervals | None:
        decision, (scores, truth) = decision or self.decision, self.on(rows)
        return intervals(decision.chosen(scores), truth) if decision.knots else None

    def group(self, rows: Array) -> Group:
        return Group(nodes=len(rows), score=self.figure(rows), intervals=self.intervals(rows))

    def verdicts(self, rows: Array) -> Verdicts:
        scores = self.scores[np.searchsorted(self.data.scored, rows)]
        return Verdicts(scores, self.decision.chosen(scores))

    def summary(self) -> Scores:
        data, rows = self.data, self.data.newest
        degrees = data.view.degrees(data.seeds[rows])
        groups = {
            k: rows[(low <= degrees) & (degrees <= high)] for k, (low, high) in DEGREES.items()
        }
        alone = alone_intervals = None
        if self.no_edges is not None:
            edgeless = Answers(data, self.no_edges)
            alone = data.spec.figure(data.spec.score(*edgeless.on(rows), self.decision))
            alone_intervals = edgeless.intervals(rows, self.decision)
        return Scores(
            valid=self.figure(data.valid) or 0.0,
            test=self.figure(data.test),
            unseen=self.figure(data.unseen),
            by_degree={name: self.group(each) for name, each in groups.items()},
            no_edges=alone,
            no_edges_intervals=alone_intervals,
        )

    def report(self, teacher: "Answers | None", **fields: Any) -> ModelReport:
        spec, decision, judged = self.data.spec, self.decision, self.on(self.data.judged)
        fields |= dict(self.summary(), agreement=self._agreement(teacher) if teacher else None)
        if decision.knots:
            if found := self.intervals(self.data.judged):
                fields |= {"coverage": found.coverage, "interval_width": found.width}
            return ModelReport(metrics=errors(decision.chosen(judged[0]), judged[1]), **fields)
        bins = reliability(*judged, decision)
        plain = spec.metric == "accuracy" and decision.threshold is None
        return ModelReport(
            threshold=decision.threshold,
            calibration_error=calibration_error(bins) if bins else None,
            calibration=bins,
            classes=None if plain else spec.by_class(*judged, decision),
            **fields,
        )

    def handed_to(self, other: "Answers") -> list[Handed]:
        """With limits that hand over set shares of the validation nodes, and then none and all."""
        data, sure = self.data, self.decision.confidence
        ours, theirs = self.verdicts(data.judged), other.verdicts(data.judged)
        limits = np.quantile(sure(self.on(data.valid)[0]), HANDED_SHARES).round(3).tolist()
        truth, found = data.truth(data.judged), []
        for below in dict.fromkeys([0.0, *limits, 1.0]):
            unsure = (sure(ours.scores).astype(float) < below)[:, None]
            mixed = Verdicts(*(np.where(unsure, b, a) for a, b in zip(ours, theirs, strict=True)))
            found.append(
                Handed(below=below, share=unsure.mean(), score=mixed.score(data.spec, truth))
            )
        return found

    def doubts(self, name: str) -> list[str]:
        """What a user should know before relying on this model."""
        spec, decision = self.data.spec, self.decision
        if decision.knots:
            return self._doubts_about_intervals(name)
        scores, truth = self.on(self.data.valid)
        chosen, truth = decision.chosen(scores), truth[:, : len(spec.classes)]
        if spec.precision is not None:
            valid, test = (Flagged.of(decision, *each, spec.focus) for each in self.held_out)
            if found := precision_doubts(name, spec.precision, valid, test):
                return found
        missed = np.flatnonzero((truth.sum(0) >= 10) & ~chosen.any(0))
        if len(missed) == 0:
            return []
        classes = listed((quoted(spec.classes[at]) for at in missed), 5)
        remedy = " To fit a threshold for a rare class, add --positive-class."
        helps = decision.positive is None and not decision.multilabel
        return [f"{name} gives no validation node the class {classes}." + remedy * helps]

    def _doubts_about_intervals(self, name: str) -> list[str]:
        found = self.intervals(self.data.valid)
        if found is None or found.coverage >= COVERAGE:
            return []
        return [
            f"The intervals of {name} hold only {found.coverage:.0%} of the validation labels. "
            "They stay within the range of the training labels, so check for a trend over time."
        ]

    def _agreement(self, teacher: "Answers") -> float | None:
        at = np.searchsorted(self.data.scored, self.data.test)
        at = at[~np.isnan(teacher.scores[at, 0])]
        ours, theirs = (each.decision.chosen(each.scores[at]) for each in (self, teacher))
        return float(self.decision.agreeing(ours, theirs).mean()) if len(at) else None


def check_served_teacher(model: Model, answers: Answers, warnings: list[str]) -> None:
    """Its answers came from one pass over the graph, so they are compared with a served sample."""
    data, encoder = answers.data, model.encoder
    probes = sample(data, 100 if data.view.size[1] <= HUGE_EDGES else 10)
    exact = np.ones(len(probes), bool)
    if isinstance(encoder, SubgraphEncoder):
        view = data.view.as_layout(CsrView)
        exact = np.array([encoder.exact(view, row) is not None for row in probes[:, None]])
    if exact.any():
        served = model.score(data.view, data.seeds[probes[exact]])[0]
        check_agreement("teacher", served, answers.on(probes[exact])[0])
    if not exact.all():
        warnings.append(
            f"About {1 - exact.mean():.0%} of nodes are over the teacher's budget of edges, and "
            "are served from a sample of their neighbours. Its scores here are the exact ones."
        )


def sample(data: EvalData, count: int = 100) -> Array:
    return np.random.default_rng(0).permutation(data.scored)[:count]
