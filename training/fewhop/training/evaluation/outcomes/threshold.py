"""Fits a release's thresholds anew, and writes that as a release with the same networks."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from fewhop.core.decisions.folder import LogFolder
from fewhop.core.encoders import load_encoder
from fewhop.core.errors import FewhopError, listed
from fewhop.core.graph.census import Census
from fewhop.core.inference.tasks import KINDS
from fewhop.core.inference.tasks.base import Scored
from fewhop.core.inference.tasks.classification import ClassDecision, Classification
from fewhop.core.inference.tasks.metrics import RANKINGS, calibration_error
from fewhop.core.inference.tasks.multilabel import Multilabel, MultilabelDecision
from fewhop.core.inference.tasks.thresholds import Flagged, is_precision_warning, precision_warnings
from fewhop.core.jit import Array
from fewhop.core.releases.baseline import BASELINE
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.redaction import discreet
from fewhop.core.releases.release import PAGE, REPORT, SETTINGS, Release, write_release
from fewhop.core.releases.report import Metric, ModelReport, shown
from fewhop.training.evaluation.held_out import HeldOut, model_baseline, read_held_out
from fewhop.training.evaluation.outcomes.cascades import LoggedCascade
from fewhop.training.evaluation.outcomes.cases import Cases
from fewhop.training.evaluation.outcomes.figures import Judge
from fewhop.training.evaluation.outcomes.rescoring import with_own_scores
from fewhop.training.evaluation.outcomes.sources import Sources
from fewhop.training.evaluation.outcomes.tables import Rows
from fewhop.training.evaluation.report import html

_OWN_SECTION = re.compile(r'<section id="threshold">.*?</section>', re.DOTALL)
_LOGGED = "logged decisions"
_BEFORE_REFIT = "The thresholds are fitted on scores from before the refit"
"""A stored report may have this warning, which new thresholds make untrue."""


class Fit(NamedTuple):
    """Of one model."""

    decision: ClassDecision
    source: str
    """What its threshold was fitted on, in words."""
    fitted: Scored
    held_out: HeldOut | None

    def flagged(self, scored: Scored) -> Flagged:
        return self.decision.flagged(*scored, self.decision.positive)

    @property
    def test(self) -> Scored | None:
        return self.held_out.test if self.held_out and len(self.held_out.test.truth) else None


@dataclass(frozen=True)
class Refitted:
    before: Release
    precision: float
    positive_class: str | None
    fits: dict[str, Fit]
    cascades: list[LoggedCascade]
    warnings: list[str]

    def rows(self) -> Rows:
        """For a table."""
        rows = [["", "threshold", "fitted on", "precision", "recall", "test precision", "recall"]]
        for name, fit in self.fits.items():
            found = [fit.flagged(fit.fitted), fit.test and fit.flagged(fit.test)]
            rates = [each and getattr(each, r) for each in found for r in ("precision", "recall")]
            threshold = f"{fit.decision.threshold:.4g}"
            source = f"{len(fit.fitted.truth):,} {fit.source}"
            rows.append([name, threshold, source, *(shown("accuracy", each) for each in rates)])
        for cascade in self.cascades:
            flagged = cascade.flagged(_decisions(self.fits))
            shares = shown("accuracy", flagged.precision), shown("accuracy", flagged.recall)
            rows.append([cascade.name, "-", f"{len(cascade.truth):,} {_LOGGED}", *shares, "-", "-"])
        return rows

    def write(self, path: Path, number: int, graph_id: str) -> None:
        """A `Writer`."""
        before, manifest = self.before, self.before.manifest
        files = {name: before.read(name) for name in manifest.checksums}
        files[REPORT] = self._report(number)
        goal = {"precision": self.precision, "positive_class": self.positive_class}
        if self.positive_class is not None:  # so that a refresh keeps to it
            files[SETTINGS] = json.dumps(json.loads(files.get(SETTINGS, "{}")) | goal).encode()
        if PAGE in files:
            files[PAGE] = self._page(files[PAGE].decode(), number).encode()
        if baseline := before.baseline():
            flagging = (self.positive_class,) if self.positive_class else baseline.flagging
            models = {
                name: model_baseline(fit.decision, (fit.held_out or fit.fitted).scores, flagging)
                for name, fit in self.fits.items()
            }
            if self.positive_class == manifest.positive_class:
                models = baseline.models | models
            files[BASELINE] = baseline.model_copy(
                update={"flagging": flagging, "models": models}
            ).dump()
        entries = {
            name: entry.model_copy(update=self._entry_fields(name))
            for name, entry in manifest.models.items()
        }
        changed = {"release": number, "graph_id": graph_id, "models": entries}
        fields = manifest.model_dump(exclude={"checksums"}) | changed
        write_release(path, files, **fields | {"positive_class": self.positive_class})

    def _kept_warnings(self) -> list[str]:
        """A release names no node."""
        classes = Census(frozenset(self.before.manifest.classes))
        return [discreet(each, classes) for each in self.warnings]

    def _entry_fields(self, name: str) -> dict[str, Any]:
        if name in self.fits:
            return self.fits[name].decision.entry_fields()
        same = self.positive_class == self.before.manifest.positive_class
        return {} if same else {"threshold": 0.5}

    def _report(self, number: int) -> bytes:
        report = self.before.report()
        models = {
            name: _model_report(model, self.fits[name], report.metric)
            if name in self.fits
            else model
            for name, model in report.models.items()
        }
        warnings = [
            w
            for w in report.warnings
            if not is_precision_warning(w) and not w.startswith(_BEFORE_REFIT)
        ]
        changed: dict[str, Any] = {
            "release": number,
            "positive_class": self.positive_class,
            "models": models,
        }
        changed["warnings"] = [*warnings, *self._kept_warnings()]
        return report.model_copy(update=changed).model_dump_json(indent=1).encode()

    def _page(self, page: str, number: int) -> str:
        """Training's page, under a section on what has changed."""
        plots: Mapping[str, str] = {}
        if find_spec("matplotlib"):
            from fewhop.training.evaluation.report.drawing import Plots

            curves = {n: (fit.decision, *(fit.test or fit.fitted)) for n, fit in self.fits.items()}
            (plots := Plots()).precision_and_recall(curves, next(iter(curves.values()))[0].positive)
        heads, *rows = (list(map(escape, row)) for row in self.rows())
        section = (
            f'<section id="threshold"><h1>Release {number}</h1><p>It has the networks of the '
            f"release below, with thresholds for a precision of {self.precision:.1%}.</p>"
            f"{html.warnings(self._kept_warnings())}{html.table(heads, rows)}{html.grid(plots)}"
            "</section>"
        )
        return _OWN_SECTION.sub("", page).replace("<h1>", f"{section}<h1>", 1)


def refitted(
    catalog: Catalog, precision: float, positive: str | None, sources: Sources | None
) -> Refitted:
    """Of the current release. A model that `sources` has no answers of is fitted on its validation
    nodes."""
    current = catalog.current_release()
    manifest, warnings = current.manifest, list[str]()
    kind = KINDS[manifest.kind]
    if not issubclass(kind, Classification):
        raise FewhopError(
            f"Release {manifest.release} predicts numbers, which have no threshold. Compare each "
            "value, or the ends of its interval, with your own limit."
        )
    positive = _positive_class(current, kind, positive)
    plain = kind.decision_type(manifest.classes, positive)
    held_out = read_held_out(current)
    scored = {name: ("validation nodes", each.valid) for name, each in held_out.items()}
    cascades: list[LoggedCascade] = []
    if sources:
        on_labels, cascades = _on_labels(catalog, current, positive, sources, warnings)
        scored |= on_labels
    elif not held_out:
        raise FewhopError(
            f"Release {manifest.release} does not keep the scores of its validation nodes. Give "
            "labels to fit the threshold on, with --labels."
        )
    if not sources and current.report().served == "refitted":
        raise FewhopError(
            f"Release {manifest.release} was refitted on all labels, and keeps only the scores "
            "from before that, on which a threshold would have another precision. Give labels "
            "that came later, with --labels."
        )
    fits: dict[str, Fit] = {}
    for name in manifest.models:
        if name not in scored:
            same = positive == manifest.positive_class
            outcome = "it keeps its threshold" if same else "its threshold is 0.5"
            warnings.append(f"There are no scores of {name} to fit on, so {outcome}.")
            continue
        source, fitted = scored[name]
        decision = _scoring(plain, fitted, "accuracy", precision).fitted(*fitted)
        fit = fits[name] = Fit(decision, source, fitted, held_out.get(name))
        if not fit.flagged(fitted).wanted:
            raise FewhopError(
                f"None of the {len(fitted.truth):,} {source} has the positive class, so no "
                "threshold can be fitted on them. Give more labels with --labels."
            )
    cascades = [each for each in cascades if each.fallback in fits]
    for cascade in cascades:
        decision = _fallback_decision(cascade, _decisions(fits), precision)
        fits[cascade.fallback] = fits[cascade.fallback]._replace(decision=decision)
    for name, fit in fits.items():
        test = fit.test and fit.flagged(fit.test)
        warnings += precision_warnings(name, precision, fit.flagged(fit.fitted), test, fit.source)
    for cascade in cascades:
        flagged = cascade.flagged(_decisions(fits))
        warnings += precision_warnings(cascade.name, precision, flagged, None, _LOGGED)
    return Refitted(current, precision, positive, fits, cascades, warnings)


def _decisions(fits: Mapping[str, Fit]) -> dict[str, ClassDecision]:
    return {name: fit.decision for name, fit in fits.items()}


def _fallback_decision(
    cascade: LoggedCascade, decisions: dict[str, ClassDecision], precision: float
) -> ClassDecision:
    """The fallback's decision, with a higher threshold if the two models need that to meet the
    precision together. The nodes that it is handed are harder than those it was fitted on."""

    def is_enough(decision: ClassDecision) -> bool:
        flagged = cascade.flagged(decisions | {cascade.fallback: decision})
        return flagged.least_precision >= precision

    own = decisions[cascade.fallback]
    together = Scored(cascade.fallback_scores(decisions), cascade.truth)
    joint = _scoring(own, together, "accuracy", precision).fitted(*together)
    assert own.threshold is not None
    assert joint.threshold is not None
    is_needed = joint.threshold > own.threshold and not is_enough(own)
    return joint if is_needed and is_enough(joint) else own


def _positive_class(release: Release, kind: type[Classification], given: str | None) -> str | None:
    manifest = release.manifest
    if given is not None:
        return kind.positive_among(given, manifest.classes)
    if manifest.multilabel or manifest.positive_class is not None:
        return manifest.positive_class
    if len(manifest.classes) == 2 and (baseline := release.baseline()):
        return baseline.flagging[0]  # the rarer
    raise FewhopError(
        "--precision is that of a class. Name it with --positive-class: "
        f"{listed(manifest.classes)}."
    )


def _on_labels(
    catalog: Catalog, current: Release, positive: str | None, sources: Sources, warnings: list[str]
) -> tuple[dict[str, tuple[str, Scored]], list[LoggedCascade]]:
    """Each model's own scores for the labels, with their source in words, and the cascades that a
    log shows. A deep teacher may take a second for a node, so it is not asked anew."""
    models = current.manifest.models
    quick = [name for name, entry in models.items() if load_encoder(entry.encoder).bounded]
    labels, groups = sources.cases(catalog, current, quick, warnings)
    usable = [
        each
        for each in groups
        if _network(each.release, each.model) == _network(current, each.model)
    ]
    if not usable:
        raise FewhopError(
            f"None of these decisions was made by the networks of release "
            f"{current.manifest.release}. Leave --decisions out, and it scores the labels itself."
        )
    judge, found, cascades = Judge(current, labels, usable), {}, list[LoggedCascade]()
    log = sources.decisions and LogFolder.open(sources.decisions)
    for name in sorted({each.model for each in usable}):
        own = [each for each in usable if each.model == name]
        if log:
            cascades += _cascades(judge, own)
            own = with_own_scores(own, positive, log, warnings.append)
        found[name] = _LOGGED if log else "labelled nodes", _pooled(judge, own)
    return found, cascades


def _once(groups: list[Cases]) -> Array:
    """The position of each label's first case. Releases that differ only in their thresholds may
    each have decided on one label."""
    return np.unique(np.concatenate([each.labels for each in groups]), return_index=True)[1]


def _pooled(judge: Judge, groups: list[Cases]) -> Scored:
    _, scores, truth = judge.pooled(groups)
    once = _once(groups)
    return Scored(scores[once].astype(np.float32), truth[once])


def _cascades(judge: Judge, groups: list[Cases]) -> Iterator[LoggedCascade]:
    """One for each fallback that answered some of these cases, which were asked of one model."""
    asked, (scores, truth) = groups[0].model, _pooled(judge, groups)
    models = [logged.answer["model"] for each in groups for logged in each.logged]
    answered = np.array(models)[_once(groups)]
    for fallback in sorted(set(answered.tolist()) - {asked}):
        either = np.isin(answered, (asked, fallback))
        yield LoggedCascade(
            asked=asked,
            fallback=fallback,
            scores=scores[either],
            handed=answered[either] == fallback,
            truth=truth[either],
        )


def _network(release: Release, model: str) -> str | None:
    entry = release.manifest.models.get(model)
    return release.manifest.checksums[entry.files["onnx"]] if entry else None


def _scoring(
    decision: ClassDecision, scored: Scored, metric: str, precision: float | None
) -> Classification:
    """Return the kind that scores a decision. The truth may have columns for unlearnt classes."""
    unlearnt = [""] * (scored.truth.shape[1] - len(decision.classes))
    names = *decision.classes, *unlearnt
    kind = Multilabel if isinstance(decision, MultilabelDecision) else Classification
    return kind(decision, cast(Metric, metric), names, precision)


def _model_report(model: ModelReport, fit: Fit, metric: str) -> ModelReport:
    """What hung on the old threshold is worked out again, or else left out."""
    decision, judged = fit.decision, fit.test or fit.fitted
    kind, bins = _scoring(decision, judged, metric, None), decision.reliability(*judged)
    classes = kind.by_class(*judged, decision)
    fields: dict[str, Any] = {
        "threshold": decision.threshold,
        "classes": {name: classes[name] for name in decision.classes},
        "calibration": bins,
        "calibration_error": calibration_error(bins),
        "fallback": None,
    }
    if metric not in RANKINGS:
        valid = fit.held_out.valid if fit.held_out else fit.fitted
        fields |= dict.fromkeys(("unseen", "by_degree", "by_period", "no_edges", "test_unbounded"))
        fields["valid"] = _scoring(decision, valid, metric, None).score(*valid, decision) or 0.0
        fields["test"] = kind.score(*judged, decision) if fit.test else None
    return model.model_copy(update=fields)
