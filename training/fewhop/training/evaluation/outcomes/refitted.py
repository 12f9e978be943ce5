"""A release with new thresholds, and how it is written with the same networks as before."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from fewhop.core.graph.census import Census
from fewhop.core.inference.tasks.base import Scored
from fewhop.core.inference.tasks.classification import ClassDecision, Classification
from fewhop.core.inference.tasks.metrics import RANKINGS, calibration_error
from fewhop.core.inference.tasks.thresholds import Flagged, is_precision_warning
from fewhop.core.releases.baseline import BASELINE, Baseline
from fewhop.core.releases.redaction import discreet
from fewhop.core.releases.release import PAGE, REPORT, SETTINGS, ModelEntry, Release, write_release
from fewhop.core.releases.report import ModelReport, Report, percent
from fewhop.training.evaluation.held_out import HeldOut, model_baseline
from fewhop.training.evaluation.outcomes.cascades import LoggedCascade
from fewhop.training.evaluation.outcomes.tables import Rows, as_html
from fewhop.training.evaluation.report import html

LOGGED = "logged decisions"
UNFITTED_THRESHOLD = 0.5
"""A model gets this for a new positive class, if there are no scores of it to fit on."""
_OWN_SECTION = re.compile(r'<section id="threshold">.*?</section>', re.DOTALL)
_BEFORE_REFIT = "The thresholds are fitted on scores from before the refit"
"""A stored report may have this warning, which new thresholds make untrue."""


class Fit(NamedTuple):
    """One model's new decision, and the scores that tell how well it does."""

    decision: ClassDecision
    source: str
    """What its threshold was fitted on, in words."""
    fitted: Scored
    """The scores and the labels that its threshold was fitted on."""
    held_out: HeldOut | None
    """The scores that the release kept of its validation and test nodes, if any."""

    @property
    def test(self) -> Scored | None:
        """The scores of the test nodes, if the release kept any."""
        return self.held_out.test if self.held_out and len(self.held_out.test.truth) else None

    @property
    def on_fitted(self) -> Flagged:
        """What the decision flags among the nodes that it was fitted on."""
        return self.decision.flagged(*self.fitted, self.decision.positive)

    @property
    def on_test(self) -> Flagged | None:
        """What the decision flags among the test nodes."""
        if self.test is None:
            return None
        return self.decision.flagged(*self.test, self.decision.positive)


def decisions_of(fits: Mapping[str, Fit]) -> dict[str, ClassDecision]:
    """Return each model's new decision."""
    return {name: fit.decision for name, fit in fits.items()}


def names_for(decision: ClassDecision, scored: Scored) -> tuple[str, ...]:
    """Return a name for each column of the truth. Those of unlearnt classes are not kept."""
    unlearnt: int = scored.truth.shape[1] - len(decision.classes)
    return decision.classes + ("",) * unlearnt


@dataclass(frozen=True)
class Refitted:
    """The thresholds that were fitted anew for the models of the release `before`."""

    before: Release
    kind: type[Classification]
    precision: float
    positive_class: str | None
    fits: dict[str, Fit]
    cascades: list[LoggedCascade]
    warnings: list[str]

    def rows(self) -> Rows:
        """Return a table of what each threshold gives, and each pair of a model and a fallback."""
        rows = [["", "threshold", "fitted on", "precision", "recall", "test precision", "recall"]]
        for name, fit in self.fits.items():
            threshold = f"{fit.decision.threshold:.4g}"
            source = f"{len(fit.fitted.truth):,} {fit.source}"
            rows.append([name, threshold, source, *_rates(fit.on_fitted), *_rates(fit.on_test)])
        for cascade in self.cascades:
            source = f"{len(cascade.truth):,} {LOGGED}"
            flagged = cascade.flagged(decisions_of(self.fits))
            rows.append([cascade.name, "-", source, *_rates(flagged), *_rates(None)])
        return rows

    def write(self, path: Path, number: int, graph_id: str) -> None:
        """Write the release into the new folder `path`, as `Catalog.add` asks for."""
        manifest = self.before.manifest
        files = {name: self.before.read(name) for name in manifest.checksums}
        files[REPORT] = self._report(number).model_dump_json(indent=1).encode()
        if self.positive_class is not None:  # A refresh then keeps to the same goal.
            goal = {"precision": self.precision, "positive_class": self.positive_class}
            files[SETTINGS] = json.dumps(json.loads(files.get(SETTINGS, "{}")) | goal).encode()
        if PAGE in files:
            files[PAGE] = self._page(files[PAGE].decode(), number).encode()
        if baseline := self.before.baseline():
            files[BASELINE] = self._baseline(baseline).dump()
        fields = manifest.model_dump(exclude={"checksums"}) | {
            "release": number,
            "graph_id": graph_id,
            "positive_class": self.positive_class,
            "models": {name: self._entry(name) for name in manifest.models},
        }
        write_release(path, files, **fields)

    @property
    def _keeps_positive_class(self) -> bool:
        return self.positive_class == self.before.manifest.positive_class

    def _discreet_warnings(self) -> list[str]:
        """Return the warnings as a release may keep them, which names no node."""
        classes = Census(frozenset(self.before.manifest.classes))
        return [discreet(each, classes) for each in self.warnings]

    def _entry(self, name: str) -> ModelEntry:
        entry = self.before.manifest.models[name]
        if name in self.fits:
            return entry.model_copy(update=self.fits[name].decision.entry_fields())
        if self._keeps_positive_class:
            return entry
        return entry.model_copy(update={"threshold": UNFITTED_THRESHOLD})

    def _baseline(self, before: Baseline) -> Baseline:
        """Return what live traffic is compared with, under the new thresholds."""
        flagging = (self.positive_class,) if self.positive_class else before.flagging
        models = {
            name: model_baseline(fit.decision, (fit.held_out or fit.fitted).scores, flagging)
            for name, fit in self.fits.items()
        }
        if self._keeps_positive_class:
            models = before.models | models
        return before.model_copy(update={"flagging": flagging, "models": models})

    def _report(self, number: int) -> Report:
        report = self.before.report()
        models = dict(report.models)
        for name in models.keys() & self.fits.keys():
            models[name] = self._model_report(models[name], self.fits[name], report.metric)
        still_true = [
            each
            for each in report.warnings
            if not is_precision_warning(each) and not each.startswith(_BEFORE_REFIT)
        ]
        changed = {
            "release": number,
            "positive_class": self.positive_class,
            "models": models,
            "warnings": [*still_true, *self._discreet_warnings()],
        }
        return report.model_copy(update=changed)

    def _model_report(self, model: ModelReport, fit: Fit, metric: str) -> ModelReport:
        """Work out again each figure that hung on the old threshold, or else leave it out."""
        decision = fit.decision

        def kind_on(scored: Scored) -> Classification:
            return self.kind(decision, metric, names_for(decision, scored))

        judged = fit.test or fit.fitted
        classes = kind_on(judged).by_class(*judged, decision)
        bins = decision.reliability(*judged)
        fields: dict[str, Any] = {
            "threshold": decision.threshold,
            "classes": {name: classes[name] for name in decision.classes},
            "calibration": bins,
            "calibration_error": calibration_error(bins),
            "fallback": None,
        }
        if metric not in RANKINGS:
            lost = "unseen", "by_degree", "by_period", "no_edges", "test_unbounded"
            valid = fit.held_out.valid if fit.held_out else fit.fitted
            fields |= dict.fromkeys(lost)
            fields["valid"] = kind_on(valid).score(*valid, decision) or 0.0
            fields["test"] = kind_on(judged).score(*judged, decision) if fit.test else None
        return model.model_copy(update=fields)

    def _page(self, page: str, number: int) -> str:
        """Put a section on the new thresholds above training's page, in place of any earlier."""
        section = (
            f'<section id="threshold"><h1>Release {number}</h1><p>It has the networks of the '
            f"release below, with thresholds for a precision of {self.precision:.1%}.</p>"
            f"{html.warnings(self._discreet_warnings())}{as_html(self.rows())}"
            f"{html.grid(self._plots())}</section>"
        )
        return _OWN_SECTION.sub("", page).replace("<h1>", f"{section}<h1>", 1)

    def _plots(self) -> Mapping[str, str]:
        """Plot precision against recall, if Matplotlib is installed."""
        if not find_spec("matplotlib"):
            return {}
        from fewhop.training.evaluation.report.drawing import Plots

        curves = {}
        for name, fit in self.fits.items():
            scores, truth = fit.test or fit.fitted
            curves[name] = fit.decision, scores, truth
        any_fit, plots = next(iter(self.fits.values())), Plots()
        plots.precision_and_recall(curves, any_fit.decision.positive)
        return plots


def _rates(flagged: Flagged | None) -> tuple[str, str]:
    """Return the cells for a precision and a recall."""
    return ("-", "-") if flagged is None else (percent(flagged.precision), percent(flagged.recall))
