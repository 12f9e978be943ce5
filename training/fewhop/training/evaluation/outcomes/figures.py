"""The figures that answers earn against their labels, worked out as the training report's are."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, cast

import numpy as np
from pydantic import BaseModel, ConfigDict

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.inference.tasks import KINDS
from fewhop.core.inference.tasks.classification import ClassDecision, Classification
from fewhop.core.inference.tasks.metrics import calibration_error
from fewhop.core.inference.tasks.regression import COVERAGE, errors, intervals
from fewhop.core.inference.tasks.thresholds import wilson_lower_bound
from fewhop.core.jit import Array
from fewhop.core.releases.release import Release
from fewhop.core.releases.report import Bin, ClassReport, Metric, optional
from fewhop.core.schema.times import DAY, format_time
from fewhop.training.evaluation.outcomes.cases import Cases
from fewhop.training.evaluation.outcomes.labels import LateLabels

_WEEK, _FIRST_MONDAY = 7 * DAY, 4 * DAY


class Figures(BaseModel):
    """Precision and recall are of the class that matters most, or else the mean over classes."""

    model_config = ConfigDict(frozen=True)

    nodes: int
    score: float | None
    precision: float | None = optional()
    recall: float | None = optional()
    flagged: int | None = optional()
    """How many were given that class."""
    calibration_error: float | None = optional()
    coverage: float | None = optional()
    interval_width: float | None = optional()
    metrics: dict[str, float | None] | None = optional()


class OfRelease(BaseModel):
    model_config = ConfigDict(frozen=True)

    release: int
    model: str
    achieved: Figures
    promised: Figures
    """By its report, on the test nodes."""


class Evaluation(BaseModel):
    model_config = ConfigDict(frozen=True)

    source: Literal["decisions", "release"]
    metric: str
    positive_class: str | None
    """Whose precision and recall are given: the positive class, or the rarer of two."""
    labels: int
    matched: int
    """How many of them have an answer."""
    overall: Figures
    """Of each release's main model: the one that was asked most, or else its default."""
    by_release: list[OfRelease]
    by_week: dict[str, Figures]
    """As `overall`, by the Monday of the time that an answer was as of."""
    classes: dict[str, ClassReport] | None = optional()
    calibration: list[Bin] | None = optional()
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class _Given(ClassDecision):
    """Answers that were given already, at whatever thresholds held then."""

    given: Array = field(kw_only=True)
    like: ClassDecision = field(kw_only=True)
    """A decision of the release's kind."""

    def calibration_of(self, scores: Array, chosen: Array, truth: Array) -> list[Bin]:
        return self.like.calibration_of(scores, chosen, truth)

    def chosen(self, scores: Array) -> Array:
        return self.given


class Judge:
    """Puts the answers of several releases on the terms of one: its metric and its classes."""

    def __init__(self, release: Release, labels: LateLabels, groups: Sequence[Cases]) -> None:
        manifest, report = release.manifest, release.report()
        self.metric, kind = cast(Metric, report.metric), KINDS[manifest.kind]
        self.numbers = not issubclass(kind, Classification)
        self._kind = kind if issubclass(kind, Classification) else Classification
        others = (name for each in groups for name in each.release.manifest.classes)
        self.classes = tuple(dict.fromkeys([*manifest.classes, *others]))
        self.focus: str | None = manifest.positive_class
        if self.numbers:
            self._names, self._truth = self.classes, np.array(labels.values, float)[:, None]
            return
        counts = Counter(name for each in labels.values for name in each)
        self._names = tuple(dict.fromkeys([*self.classes, *sorted(counts)]))
        self._truth = _mask(labels.values, self._names)
        if self.focus is None and len(self.classes) == 2 and not manifest.multilabel:
            trained = report.models[report.default_model].classes or {}
            sizes = {name: each.nodes for name, each in trained.items()} or counts
            self.focus = min(self.classes, key=lambda name: sizes.get(name, 0))

    @property
    def focus_column(self) -> int | None:
        return None if self.focus is None else self.classes.index(self.focus)

    def pooled(self, groups: Sequence[Cases]) -> tuple[ClassDecision, Array, Array]:
        """What was decided, the scores, and the truth."""
        scores, chosen = (
            np.concatenate([self._aligned(each, getattr(each, part)) for each in groups])
            for part in ("scores", "chosen")
        )
        truth = self._truth[np.concatenate([each.labels for each in groups])]
        like = self._kind.decision_type(self.classes)
        return _Given(self.classes, self.focus, given=chosen, like=like), scores, truth

    def kind(self, decision: ClassDecision) -> Classification:
        """Return what scores the `pooled` answers, if they are classes."""
        return self._kind(decision, self.metric, self._names)

    def figures(self, groups: Sequence[Cases]) -> Figures:
        decision, scores, truth = self.pooled(groups)
        chosen = decision.chosen(scores)
        if self.numbers:
            found, held = errors(chosen, truth), intervals(chosen, truth)
            assert held
            spread: dict[str, Any] = {"coverage": held.coverage, "interval_width": held.width}
            return Figures(nodes=len(truth), score=found[self.metric], metrics=found, **spread)
        kind, index = self.kind(decision), self.focus_column
        return Figures(
            nodes=len(truth),
            score=kind.judge(scores, chosen, truth),
            **self._rates(kind.by_class(scores, truth, decision)),
            flagged=None if index is None else int(chosen[:, index].sum()),
            calibration_error=calibration_error(decision.reliability(scores, truth)),
        )

    def promised(self, release: Release, name: str) -> Figures:
        report = release.report()
        model, part = report.models[name], "test" if report.nodes["test"] else "valid"
        score = getattr(model, part) if report.metric == self.metric else None
        rest = {"calibration_error", "coverage", "interval_width", "metrics"}
        return Figures(
            nodes=report.nodes[part],
            score=score,
            **self._rates(model.classes or {}),
            **model.model_dump(include=rest),
        )

    def _rates(self, classes: dict[str, ClassReport]) -> dict[str, Any]:
        """In the mean, a class that was never given has a precision of 0."""
        if self.focus is not None:
            own = classes.get(self.focus)
            return {"precision": own and own.precision, "recall": own and own.recall}
        present = [each for each in classes.values() if each.f1 is not None]
        return {
            rate: float(np.mean([getattr(each, rate) or 0 for each in present]))
            for rate in ("precision", "recall")
            if present
        }

    def _aligned(self, cases: Cases, values: Array) -> Array:
        if self.numbers:
            return values
        wide = np.zeros((len(values), len(self.classes)), values.dtype)
        wide[:, list(map(self.classes.index, cases.release.manifest.classes))] = values
        return wide


def main_groups(groups: Sequence[Cases], model: str | None) -> list[Cases]:
    """One for each release."""
    if model is not None:
        if not (named := [each for each in groups if each.model == model]):
            asked = listed(sorted({each.model for each in groups}))
            raise FewhopError(
                f"--model: {quoted(model)} decided none of these. Choose from: {asked}."
            )
        return named

    def claim(each: Cases) -> tuple[int, bool]:
        return len(each.labels), each.model == each.release.manifest.default_model

    last = {each.release.manifest.release: each for each in sorted(groups, key=claim)}
    return [last[number] for number in sorted(last)]


def evaluation(
    judge: Judge, groups: Sequence[Cases], main: Sequence[Cases], warnings: list[str], **facts: Any
) -> Evaluation:
    by_release = [
        OfRelease(
            release=each.release.manifest.release,
            model=each.model,
            achieved=judge.figures([each]),
            promised=judge.promised(each.release, each.model),
        )
        for each in groups
    ]
    for each in by_release:
        _check_promise(each, warnings.append)
    if any(each.lacks_scores(logged, judge.focus) for each in groups for logged in each.logged):
        warnings.append(
            "The log has only the top_k scores of each decision, so figures that rank the nodes of "
            "a class are estimates. Ask with a top_k of all the classes."
        )
    if not judge.numbers:
        decision, scores, truth = judge.pooled(main)
        facts["classes"] = judge.kind(decision).by_class(scores, truth, decision)
        facts["calibration"] = decision.reliability(scores, truth)
    return Evaluation(
        metric=judge.metric,
        positive_class=judge.focus,
        matched=len(np.unique(np.concatenate([each.labels for each in main]))),
        overall=judge.figures(main),
        by_release=by_release,
        by_week=_by_week(judge, main),
        warnings=list(dict.fromkeys(warnings)),
        **facts,
    )


def _by_week(judge: Judge, groups: Sequence[Cases]) -> dict[str, Figures]:
    weeks = [(each.times - _FIRST_MONDAY) // _WEEK for each in groups if each.times is not None]
    return {
        format_time(week * _WEEK + _FIRST_MONDAY)[:10]: judge.figures(
            [each.taken(own == week) for each, own in zip(groups, weeks, strict=True)]
        )
        for week in (np.unique(np.concatenate(weeks)).tolist() if weeks else ())
    }


def _check_promise(each: OfRelease, warn: Callable[[str], None]) -> None:
    """Only a gap that chance would seldom leave is worth a warning."""
    got, who = each.achieved, f"{each.model} of release {each.release}"
    shares = [
        ("a precision", got.precision, got.flagged, each.promised.precision),
        ("intervals with a coverage", got.coverage, got.nodes, COVERAGE),
    ]
    for what, share, count, promised in shares:
        if share is None or not count or promised is None:
            continue
        if 1 - wilson_lower_bound(round((1 - share) * count), count) < promised:
            warn(f"{who} has {what} of {share:.1%}, and {promised:.1%} was promised.")


def _mask(labels: Sequence[tuple[str, ...]], names: Sequence[str]) -> Array:
    columns = {name: index for index, name in enumerate(names)}
    mask = np.zeros((len(labels), len(names)), bool)
    rows = np.repeat(np.arange(len(labels)), list(map(len, labels)))
    mask[rows, [columns[name] for label in labels for name in label]] = True
    return mask
