"""Scores answers against their labels, in the same way as the training report does."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fewhop.core.inference.tasks import kind_of
from fewhop.core.inference.tasks.classification import ClassDecision, Classification
from fewhop.core.inference.tasks.metrics import calibration_error
from fewhop.core.inference.tasks.ranking import Ranking, RankingDecision, list_scores
from fewhop.core.inference.tasks.regression import Regression, intervals
from fewhop.core.jit import Array
from fewhop.core.releases.release import Release
from fewhop.core.releases.report import Bin, ClassReport, ListScores
from fewhop.core.schema.labels import class_mask
from fewhop.training.evaluation.outcomes.cases import Cases
from fewhop.training.evaluation.outcomes.figures import Figures
from fewhop.training.evaluation.outcomes.labels import LateLabels


class Judge(ABC):
    """Judges the answers of several releases on the terms of one, such as its metric."""

    focus: str | None = None
    """The class that matters most, if there is one."""

    def __init__(self, release: Release) -> None:
        self.metric = release.report().metric

    @abstractmethod
    def achieved(self, groups: Sequence[Cases]) -> Figures:
        """Return the figures of all these cases together."""

    def promised(self, release: Release, name: str) -> Figures:
        """Return the figures that a release's report gives for one of its models."""
        report = release.report()
        model = report.models[name]
        split, score = ("test", model.test) if report.nodes["test"] else ("valid", model.valid)
        precision, recall = self._precision_and_recall(model.classes or {})
        return Figures(
            nodes=report.nodes[split],
            score=score if report.metric == self.metric else None,
            precision=precision,
            recall=recall,
            calibration_error=model.calibration_error,
            coverage=model.coverage,
            interval_width=model.interval_width,
            metrics=model.metrics,
        )

    def details(self, groups: Sequence[Cases]) -> dict[str, Any]:
        """Return the fields of an `Evaluation` that only some kinds of task have."""
        return {}

    def _precision_and_recall(
        self, classes: Mapping[str, ClassReport]
    ) -> tuple[float | None, float | None]:
        """Return those of the class in focus, or else their means, where one undefined is 0."""
        if self.focus is not None:
            own = classes.get(self.focus)
            return (own.precision, own.recall) if own else (None, None)
        present = [each for each in classes.values() if each.f1 is not None]
        if not present:
            return None, None
        precision = np.mean([each.precision or 0 for each in present])
        recall = np.mean([each.recall or 0 for each in present])
        return float(precision), float(recall)


def judge_of(release: Release, labels: LateLabels, groups: Sequence[Cases]) -> Judge:
    """Return the judge that suits what a release predicts."""
    kind = kind_of(release.manifest)
    if issubclass(kind, Classification):
        return ClassJudge(release, kind, labels, groups)
    if issubclass(kind, Ranking):
        return ListJudge(release, labels)
    assert issubclass(kind, Regression)
    return ValueJudge(release, kind, labels)


class ListJudge(Judge):
    """Judges the first ten items of each of a ranking's lists."""

    def __init__(self, release: Release, labels: LateLabels) -> None:
        super().__init__(release)
        self._kind = Ranking(RankingDecision(), self.metric, labels=tuple(labels.values))

    def achieved(self, groups: Sequence[Cases]) -> Figures:
        chosen = np.concatenate([each.chosen for each in groups])
        truth = self._kind.truth(label_positions(groups))
        return self._figures(list_scores(self._kind.hits(chosen, truth), self._kind.sizes(truth)))

    def promised(self, release: Release, name: str) -> Figures:
        ranking = release.report().ranking
        assert ranking
        return self._figures(ranking.models[name].all)

    @staticmethod
    def _figures(scores: ListScores) -> Figures:
        metrics = {"map": scores.map, "recall": scores.recall, "ndcg": scores.ndcg}
        return Figures(
            nodes=scores.examples, score=scores.map, recall=scores.recall, metrics=metrics
        )


class ValueJudge(Judge):
    """Judges numbers and their intervals."""

    def __init__(self, release: Release, kind: type[Regression], labels: LateLabels) -> None:
        super().__init__(release)
        self._kind = kind
        self._truth = np.array(labels.values, float)[:, None]

    def pooled(self, groups: Sequence[Cases]) -> tuple[Array, Array]:
        """Return what was chosen in all these cases, and their labels."""
        chosen = np.concatenate([each.chosen for each in groups])
        return chosen, self._truth[label_positions(groups)]

    def achieved(self, groups: Sequence[Cases]) -> Figures:
        chosen, truth = self.pooled(groups)
        metrics, held = self._kind.figures(chosen, truth), intervals(chosen, truth)
        assert held is not None
        return Figures(
            nodes=len(truth),
            score=metrics[self.metric],
            coverage=held.coverage,
            interval_width=held.width,
            metrics=metrics,
        )


class Pooled(NamedTuple):
    """The cases of several releases, with a column for each class that any of them has."""

    decision: ClassDecision
    """It chooses what was answered then, whatever scores it is shown."""
    scores: Array
    truth: Array


class ClassJudge(Judge):
    """Judges classes. Releases may differ in theirs, and a label may have one that all lack."""

    def __init__(
        self,
        release: Release,
        kind: type[Classification],
        labels: LateLabels,
        groups: Sequence[Cases],
    ) -> None:
        super().__init__(release)
        self._kind = kind
        manifest = release.manifest
        of_others = (name for each in groups for name in each.release.manifest.classes)
        self._classes = tuple(dict.fromkeys([*manifest.classes, *of_others]))
        counts = Counter(name for label in labels.values for name in label)
        self._names = tuple(dict.fromkeys([*self._classes, *sorted(counts)]))
        self._truth = class_mask(labels.values, self._names, np.arange(len(labels.values)))
        self.focus = manifest.positive_class
        if self.focus is None:
            self.focus = self._rarer(release, counts)

    @property
    def focus_column(self) -> int | None:
        """The column of the class in `focus`."""
        return None if self.focus is None else self._classes.index(self.focus)

    def pooled(self, groups: Sequence[Cases]) -> Pooled:
        """Put these cases together."""
        scores = np.concatenate([self._aligned(each, each.scores) for each in groups])
        chosen = np.concatenate([self._aligned(each, each.chosen) for each in groups])
        like = self._kind.decision_type(self._classes)
        decision = _Given(self._classes, self.focus, given=chosen, like=like)
        return Pooled(decision, scores, self._truth[label_positions(groups)])

    def achieved(self, groups: Sequence[Cases]) -> Figures:
        decision, scores, truth = self.pooled(groups)
        kind = self._kind(decision, self.metric, self._names)
        chosen, column = decision.chosen(scores), self.focus_column
        precision, recall = self._precision_and_recall(kind.by_class(scores, truth, decision))
        return Figures(
            nodes=len(truth),
            score=kind.judge(scores, chosen, truth),
            precision=precision,
            recall=recall,
            flagged=None if column is None else int(chosen[:, column].sum()),
            calibration_error=calibration_error(decision.reliability(scores, truth)),
        )

    def details(self, groups: Sequence[Cases]) -> dict[str, Any]:
        decision, scores, truth = self.pooled(groups)
        kind = self._kind(decision, self.metric, self._names)
        return {
            "classes": kind.by_class(scores, truth, decision),
            "calibration": decision.reliability(scores, truth),
        }

    def _rarer(self, release: Release, counts: Mapping[str, int]) -> str | None:
        """Return the rarer of two classes, by the release's report or else by `counts`."""
        report = release.report()
        reported = report.models[report.default_model].classes or {}
        sizes = {name: each.nodes for name, each in reported.items()} or counts
        column = self._kind.rarer_of([sizes.get(name, 0) for name in self._classes])
        return None if column is None else self._classes[column]

    def _aligned(self, cases: Cases, values: Array) -> Array:
        """Move the columns of one release's classes to their places among all the classes."""
        columns = [self._classes.index(name) for name in cases.release.manifest.classes]
        aligned = np.zeros((len(values), len(self._classes)), values.dtype)
        aligned[:, columns] = values
        return aligned


def label_positions(groups: Sequence[Cases]) -> Array:
    """Return the position of each case's label, in the order in which cases are pooled."""
    return np.concatenate([each.labels for each in groups])


@dataclass(frozen=True, eq=False)
class _Given(ClassDecision):
    """Repeats the answers that were given already, at whatever thresholds held then."""

    given: Array = field(kw_only=True)
    like: ClassDecision = field(kw_only=True)
    """A decision of the release's kind, which knows how such answers are calibrated."""

    def calibration_of(self, scores: Array, chosen: Array, truth: Array) -> list[Bin]:
        return self.like.calibration_of(scores, chosen, truth)

    def chosen(self, scores: Array) -> Array:
        return self.given
