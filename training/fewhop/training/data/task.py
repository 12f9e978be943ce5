"""What a run predicts, and the figures that it is judged by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from statistics import NormalDist
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.data import Examples
from fewhop.core.inference.decision import Decision
from fewhop.core.jit import Array
from fewhop.core.releases.report import REGRESSION_METRICS, ClassReport
from fewhop.core.schema.labels import Label, members

Metric: TypeAlias = Literal[
    "accuracy", "roc_auc", "average_precision", "macro_f1", "r2", "mae", "rmse"
]
Kind: TypeAlias = Literal["classification", "regression"]
CONFIDENCE = 0.95
"""With which a threshold is to have the precision that was asked for."""
MANY_VALUES = 20
"""Labels that are numbers, and have more values than this, may not be meant as classes."""


def membership(labels: tuple[Label, ...], names: list[str]) -> Any:
    """A sparse mask of each label's classes, and a last, empty row for the code -1."""
    positions = {name: at for at, name in enumerate(names)}
    columns = [positions[name] for label in labels for name in members(label)]
    starts = np.cumsum([0, *(len(members(label)) for label in labels), 0])
    return csr_array((np.ones(len(columns), bool), columns, starts), (len(labels) + 1, len(names)))


def class_counts(examples: Examples, codes: Array) -> dict[str, int]:
    if not examples.classes:
        return {}
    names = sorted({name for label in examples.classes for name in members(label)})
    counts = membership(examples.classes, names)[codes].sum(0)
    return dict(zip(names, map(int, counts), strict=True))


def fitting_metric(counts: dict[str, int], multilabel: bool, positive: str | None) -> Metric:
    """Accuracy, unless always guessing the commonest classes would score well by it."""
    sizes = sorted(filter(None, counts.values())) or [1]
    if multilabel:
        return "macro_f1"
    if positive is not None or len(sizes) == 2:
        share = (sizes[0] if positive is None else counts[positive]) / sum(sizes)
        if share < 0.05:
            return "average_precision"
        return "roc_auc" if share < 1 / 3 or positive is not None else "accuracy"
    uneven = sizes[-1] > 10 * sizes[0] or 3 * sizes[-1] > 2 * sum(sizes)
    return "macro_f1" if uneven else "accuracy"


@dataclass(frozen=True)
class TaskSpec:
    """For classes. `RegressionSpec` stands in for it where the labels are numbers."""

    decision: Decision
    """With no threshold yet. Its classes are those that have a training node."""
    names: tuple[str, ...]
    """Those, and then the graph's other classes, which a model can only get wrong."""
    metric: Metric
    precision: float | None
    rarer: int | None
    """Of two classes, the one that a ranking is judged on."""
    _membership: Any
    unit: float = 1.0
    """What a difference of 1 between two scores is in the metric's own terms."""

    @classmethod
    def of(
        cls,
        examples: Examples,
        training_codes: Array,
        metric: Metric | None = None,
        positive: str | None = None,
        precision: float | None = None,
    ) -> "TaskSpec":
        if metric in REGRESSION_METRICS:
            raise FewhopError(f"--metric {metric} is for numbers. Add --kind regression.")
        counts, multilabel = (
            class_counts(examples, training_codes),
            examples.task.kind == "multilabel",
        )
        learnt = [name for name, count in counts.items() if count]
        if positive is not None:
            positive = positive_among(positive, learnt, multilabel)
        elif precision is not None:
            raise FewhopError("--precision is that of a class. Name it with --positive-class.")
        names = [*learnt, *(name for name, count in counts.items() if not count)]
        binary = len(learnt) == 2 and not multilabel
        return cls(
            Decision(tuple(learnt), multilabel, positive),
            tuple(names),
            metric or fitting_metric(counts, multilabel, positive),
            precision,
            learnt.index(min(learnt, key=counts.__getitem__)) if binary else None,
            membership(examples.classes, names),
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return self.decision.classes

    @property
    def focus(self) -> int | None:
        """The class that matters most, if there is one."""
        return self.rarer if self.decision.positive is None else self.decision.positive

    @property
    def outputs(self) -> int:
        """How many logits a network gives for a node."""
        return len(self.decision.knots or self.classes)

    def wanted(self, codes: Array) -> Array:
        """The scores that a network should give, as float32 [nodes, outputs]. 0 for no label."""
        return self.truth(codes)[:, : self.outputs].astype(np.float32)

    def figure(self, score: float | None) -> float | None:
        """A `score` as the report gives it."""
        return score

    def truth(self, codes: Array) -> Array:
        """A mask [nodes, names] of the classes that nodes with these labels have."""
        mask: Array = self._membership[codes].toarray()
        return mask

    def fitted(self, scores: Array, truth: Array) -> Decision:
        """With the threshold, if one is needed, that suits these validation nodes."""
        if (positive := self.decision.positive) is not None:
            threshold = _threshold(scores[:, positive], truth[:, positive], self.precision)
        elif self.decision.multilabel:
            wanted = truth[:, : len(self.classes)].ravel()
            threshold = _threshold(scores.ravel(), wanted, self.precision)
            if self.metric == "macro_f1" and self.precision is None:  # each class counts alike
                each = zip(scores.T, truth.T, strict=False)
                own = (_threshold(s, t, None) if t.any() else threshold for s, t in each)
                return replace(self.decision, threshold=threshold, thresholds=tuple(own))
        else:
            return self.decision
        return replace(self.decision, threshold=threshold)

    def score(self, scores: Array, truth: Array, decision: Decision | None = None) -> float | None:
        """The metric, or None where these nodes do not define it. More is better, up to 1."""
        if len(scores) == 0:
            return None
        ranks = self.metric not in ("accuracy", "macro_f1")
        chosen = scores if ranks else (decision or self.fitted(scores, truth)).chosen(scores)
        return self.judge(scores, chosen, truth)

    def judge(self, scores: Array, chosen: Array, truth: Array) -> float | None:
        """The same, where the classes have been `chosen` already. A ranking reads the scores."""
        if self.metric == "accuracy":
            return float(self.right(chosen, truth).mean())
        if self.metric == "macro_f1":
            chosen = self._wide(chosen)
            present = truth.any(0) | chosen.any(0)
            return float(_f1(chosen, truth)[present].mean()) if present.any() else None
        columns = range(len(self.classes)) if self.focus is None else [self.focus]
        figures = [_ranking(self.metric, scores[:, at], truth[:, at]) for at in columns]
        defined = [figure for figure in figures if figure is not None]
        return float(np.mean(defined)) if defined else None

    def right(self, chosen: Array, truth: Array) -> Array:
        return np.asarray((self._wide(chosen) == truth).all(1))

    def by_class(self, scores: Array, truth: Array, decision: Decision) -> dict[str, ClassReport]:
        chosen, scores = self._wide(decision.chosen(scores)), self._wide(scores)
        hits, given, nodes = (chosen & truth).sum(0), chosen.sum(0), truth.sum(0)
        f1, thresholds = _f1(chosen, truth), dict(enumerate(decision.thresholds or ()))
        return {
            name: ClassReport(
                nodes=nodes[at],
                precision=hits[at] / given[at] if given[at] else None,
                recall=hits[at] / nodes[at] if nodes[at] else None,
                f1=f1[at] if given[at] or nodes[at] else None,
                roc_auc=_ranking("roc_auc", scores[:, at], truth[:, at]),
                average_precision=_ranking("average_precision", scores[:, at], truth[:, at]),
                threshold=thresholds.get(at),
            )
            for at, name in enumerate(self.names)
        }

    def _wide(self, values: Array) -> Array:
        return np.pad(values, ((0, 0), (0, len(self.names) - values.shape[1])))


def positive_among(name: str, learnt: list[str], multilabel: bool) -> str:
    if multilabel:
        raise FewhopError("--positive-class needs one label to a node, and these have several.")
    alike = [each for each in learnt if each.casefold() == name.casefold()]
    if name not in learnt and len(alike) != 1:
        raise FewhopError(
            f"--positive-class: no training node has the class {quoted(name)}. "
            f"Choose one of: {listed(learnt)}."
        )
    return name if name in learnt else alike[0]


def _f1(chosen: Array, truth: Array) -> Array:
    f1: Array = 2 * (chosen & truth).sum(0) / np.maximum(chosen.sum(0) + truth.sum(0), 1)
    return f1


def _ranking(metric: str, scores: Array, truth: Array) -> float | None:
    """As scikit-learn has them, whose checks take longer than an epoch where labels are many."""
    if truth.all() or not truth.any():
        return None
    levels = np.unique(-scores, return_inverse=True)[1]
    hits, misses = np.bincount(levels, truth), np.bincount(levels, ~truth)
    if metric == "roc_auc":
        return float(misses @ (hits.cumsum() - hits / 2) / (hits.sum() * misses.sum()))
    return float(hits @ (hits.cumsum() / (hits + misses).cumsum()) / hits.sum())


def least_share(hits: Any, count: Any) -> Any:
    """What the true share is at least, with CONFIDENCE: the one-sided bound of Wilson (1927)."""
    z = NormalDist().inv_cdf(CONFIDENCE)
    spread = z * np.sqrt(hits * (1 - hits / count) + z * z / 4)
    return np.maximum(hits + z * z / 2 - spread, 0) / (count + z * z)


def cuts_of(scores: Array, truth: Array) -> tuple[Array, Array, Array]:
    """Each distinct score from the highest down, how many reach it, and how many rightly."""
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order].astype(np.float64)
    cuts = np.flatnonzero(np.append(ranked[:-1] > ranked[1:], True))
    return ranked[cuts], cuts + 1, np.cumsum(truth[order])[cuts]


def _threshold(scores: Array, truth: Array, precision: float | None) -> float:
    """The best F1, or the most recall at which these nodes vouch for `precision`, or failing that
    the highest precision that they vouch for. Three of three that are right vouch for little.

    It lies halfway between two scores, so that no node of these hangs on rounding.
    """
    if not truth.any():
        return 0.5
    levels, given, hits = cuts_of(scores, truth)
    if precision is None:
        quality = hits / (given + truth.sum())
    elif (enough := (quality := least_share(hits, given)) >= precision).any():
        quality = np.where(enough, hits, -1)
    level, below = np.append(levels, 0)[(cut := quality.argmax()) : cut + 2]
    middle = np.float32((level + below) / 2)
    return float(middle if middle > below else level)


def without_unknown(flags: Array, names: Sequence[str], warn: Callable[[str], None]) -> Array:
    """A matrix of 0, 1 and NaN, in which a node that has some of its classes unknown has all so.

    A gap is a no only in a column that has no other way to say it.
    """
    gaps = np.isnan(flags)
    gaps[gaps.all(1)] = False
    ticked = ~(flags == 0).any(0)
    if (some := ticked & gaps.any(0)).any():
        warn(
            f"No node has 0 for the class {listed(map(quoted, compress(names, some)), 5)}, so a "
            "missing value there counts as 0."
        )
    flags = np.where(gaps & ticked, 0, flags)
    if (unsure := (gaps & ~ticked).any(1)).any():
        warn(
            f"Left out the labels of {unsure.sum():,} nodes, for which the class "
            f"{listed(map(quoted, compress(names, gaps.any(0) & ~ticked)), 5)} is missing. "
            "If missing means no, put 0 there."
        )
    flags[unsure] = np.nan
    return flags
