"""Scores exported models, through the encoders that serve them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.graph.layouts import CsrView
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.model import Model
from fewhop.core.inference.tasks.base import Scored
from fewhop.core.jit import Array
from fewhop.core.releases.report import Group, Handed, Intervals, ModelReport, Scores
from fewhop.training.data.splits import HUGE_EDGES, EvalData
from fewhop.training.evaluation.held_out import HeldOut
from fewhop.training.evaluation.paired import Verdicts
from fewhop.training.export import check_agreement

DEGREES = {"0": (0, 0), "1": (1, 1), "2-5": (2, 5), "6+": (6, np.inf)}
HANDED_SHARES = 0.05, 0.1, 0.2, 0.35, 0.5
Score: TypeAlias = Callable[[GraphView, Array], Array]
"""This gives a model's scores for some examples, in a view of the graph."""


@dataclass(frozen=True)
class Answers:
    """One model's scores for the examples `data.scored`, and the figures that follow from them."""

    data: EvalData
    scores: Array
    """A teacher that was brought has NaN for the examples that it lacks."""
    no_edges: Array | None = None
    """The same in a graph that has no edges, with NaN outside `data.newest`."""

    @classmethod
    def of(cls, data: EvalData, score: Score) -> "Answers":
        """Ask a model about the examples, with their edges and without."""
        scores = score(data.view, data.scored)
        alone = np.full_like(scores, np.nan)
        if len(data.newest):
            alone[np.searchsorted(data.scored, data.newest)] = score(data.edgeless, data.newest)
        return cls(data, scores, alone)

    def on(self, examples: Array) -> Scored:
        """Return the scores and the labels of those of the examples that have scores."""
        scores = self._scores_of(examples)
        known = _are_known(scores)
        return Scored(scores[known], self.data.truth(examples[known]))

    @cached_property
    def decision(self) -> Decision:
        """The decision that the model is served with, fitted on the validation examples."""
        return self.data.kind.fitted(*self.on(self.data.valid))

    @property
    def held_out(self) -> HeldOut:
        """What the release keeps of these answers."""
        return HeldOut(valid=self.on(self.data.valid), test=self.on(self.data.test))

    def score(self, examples: Array) -> float | None:
        """Return the metric on these examples, on the scale on which more is better."""
        return self.data.kind.score(*self.on(examples), self.decision)

    def figure(self, examples: Array) -> float | None:
        """Return the metric on these examples, as the report gives it."""
        return self.data.kind.figure(self.score(examples))

    def intervals(self, examples: Array, decision: Decision | None = None) -> Intervals | None:
        """Return how well its intervals hold these labels, if its answers have intervals."""
        scores, truth = self.on(examples)
        return self.data.kind.intervals((decision or self.decision).chosen(scores), truth)

    def group(self, examples: Array) -> Group:
        """Return the figures of one group of examples."""
        return Group(
            nodes=len(examples), score=self.figure(examples), intervals=self.intervals(examples)
        )

    def verdicts(self, examples: Array) -> Verdicts:
        """Return its scores and answers for these examples, to compare with another model's."""
        scores = self._scores_of(examples)
        return Verdicts(scores, self.decision.chosen(scores))

    def summary(self) -> Scores:
        """Return the metric on each split, by degree, and with no edges."""
        data, newest = self.data, self.data.newest
        degrees = data.view.degrees(data.seeds[newest])
        alone, alone_intervals = None, None
        if self.no_edges is not None:
            edgeless = Answers(data, self.no_edges)
            alone = data.kind.figure(data.kind.score(*edgeless.on(newest), self.decision))
            alone_intervals = edgeless.intervals(newest, self.decision)
        return Scores(
            valid=self.figure(data.valid) or 0.0,
            test=self.figure(data.test),
            unseen=self.figure(data.unseen),
            by_degree={
                name: self.group(newest[(low <= degrees) & (degrees <= high)])
                for name, (low, high) in DEGREES.items()
            },
            no_edges=alone,
            no_edges_intervals=alone_intervals,
        )

    def report(
        self,
        teacher: "Answers | None",
        latency_ms: float | None = None,
        layers: int | None = None,
    ) -> ModelReport:
        """Return the model's part of the report."""
        return ModelReport(
            agreement=self._agreement(teacher) if teacher else None,
            latency_ms=latency_ms,
            layers=layers,
            **dict(self.summary()),
            **self.data.kind.report_fields(self.decision, self.on(self.data.judged)),
        )

    def handed_to(self, other: "Answers") -> list[Handed]:
        """Score the cascade in which `other` takes the examples that this model is unsure of.

        Its limits hand over set shares of the validation examples, and then none and all.
        """
        data = self.data
        ours, theirs = self.verdicts(data.judged), other.verdicts(data.judged)
        on_valid = self.decision.confidence(self.on(data.valid).scores)
        limits = np.quantile(on_valid, HANDED_SHARES).round(3).tolist()
        confidence = self.decision.confidence(ours.scores).astype(float)
        truth, steps = data.truth(data.judged), []
        for below in dict.fromkeys([0.0, *limits, 1.0]):
            unsure = (confidence < below)[:, None]
            mixed = Verdicts(
                scores=np.where(unsure, theirs.scores, ours.scores),
                chosen=np.where(unsure, theirs.chosen, ours.chosen),
            )
            score = mixed.score(data.kind, truth)
            steps.append(Handed(below=below, share=unsure.mean(), score=score))
        return steps

    def warnings(self, name: str) -> list[str]:
        """Return what a user should know before relying on this model."""
        valid, test = self.held_out
        return self.data.kind.warnings(name, self.decision, valid, test)

    def _scores_of(self, examples: Array) -> Array:
        return self.scores[np.searchsorted(self.data.scored, examples)]

    def _agreement(self, teacher: "Answers") -> float | None:
        test = self.data.test[_are_known(teacher._scores_of(self.data.test))]
        if len(test) == 0:
            return None
        ours, theirs = self.verdicts(test).chosen, teacher.verdicts(test).chosen
        return float(self.decision.agreeing(ours, theirs).mean())


def _are_known(scores: Array) -> Array:
    """Return a mask of the examples whose scores are not NaN. A ranking's are lists."""
    return np.asarray(pd.notna(scores[:, 0]))


def check_served_teacher(model: Model, answers: Answers, warnings: list[str]) -> None:
    """Compare the teacher's answers from one pass over the graph with a sample of served ones."""
    data, encoder = answers.data, model.encoder
    _, edges = data.view.size
    probes = sample(data, 100 if edges <= HUGE_EDGES else 10)
    exact = np.ones(len(probes), bool)
    if isinstance(encoder, SubgraphEncoder):
        view = data.view.as_layout(CsrView)
        exact = np.array([encoder.exact(view, row) is not None for row in probes[:, None]])
    if exact.any():
        served = model.score(data.view, data.seeds[probes[exact]])[0]
        check_agreement("teacher", served, answers.on(probes[exact]).scores)
    if not exact.all():
        warnings.append(
            f"About {1 - exact.mean():.0%} of nodes are over the teacher's budget of edges, and "
            "are served from a sample of their neighbours. Its scores here are the exact ones."
        )


def sample(data: EvalData, count: int = 100) -> Array:
    """Return some of the scored examples, which are the same in every run."""
    return np.random.default_rng(0).permutation(data.scored)[:count]
