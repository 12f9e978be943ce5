"""Fits a release's thresholds anew, on its validation nodes or on labels that came later."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewhop.core.decisions.folder import LogFolder
from fewhop.core.encoders import load_encoder
from fewhop.core.errors import FewhopError, listed, option
from fewhop.core.inference.tasks import kind_of
from fewhop.core.inference.tasks.base import Scored
from fewhop.core.inference.tasks.classification import ClassDecision, Classification
from fewhop.core.inference.tasks.thresholds import precision_warnings
from fewhop.core.jit import Array
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.release import Release
from fewhop.training.evaluation.held_out import read_held_out
from fewhop.training.evaluation.outcomes.cascades import LoggedCascade
from fewhop.training.evaluation.outcomes.cases import Cases
from fewhop.training.evaluation.outcomes.judge import ClassJudge, label_positions
from fewhop.training.evaluation.outcomes.refitted import (
    LOGGED,
    UNFITTED_THRESHOLD,
    Fit,
    Refitted,
    decisions_of,
    names_for,
)
from fewhop.training.evaluation.outcomes.rescoring import with_own_scores
from fewhop.training.evaluation.outcomes.sources import Sources


class _Sample(NamedTuple):
    """The scores that one model's threshold is fitted on, and their source in words."""

    source: str
    scored: Scored


@dataclass(frozen=True)
class _Fitter:
    """Fits thresholds for one precision, as training does."""

    kind: type[Classification]
    unfitted: ClassDecision
    """It has the release's classes and the positive one, and no threshold yet."""
    precision: float

    def fitted(self, scored: Scored) -> ClassDecision:
        """Return the decision whose threshold gives the precision on these scores."""
        kind = self.kind(
            decision=self.unfitted,
            metric="accuracy",  # With a precision to meet, the metric plays no part.
            names=names_for(self.unfitted, scored),
            precision=self.precision,
        )
        return kind.fitted(*scored)

    def for_fallback(
        self, cascade: LoggedCascade, decisions: dict[str, ClassDecision]
    ) -> ClassDecision:
        """Return a fallback's decision, with a higher threshold if the cascade needs that.

        The nodes that it is handed are harder than those it was fitted on, so the two models
        together may miss a precision that each meets alone.
        """

        def is_enough(decision: ClassDecision) -> bool:
            flagged = cascade.flagged(decisions | {cascade.fallback: decision})
            return flagged.least_precision >= self.precision

        own = decisions[cascade.fallback]
        joint = self.fitted(Scored(cascade.fallback_scores(decisions), cascade.truth))
        assert own.threshold is not None
        assert joint.threshold is not None
        is_needed = joint.threshold > own.threshold and not is_enough(own)
        return joint if is_needed and is_enough(joint) else own


def refitted(
    catalog: Catalog, precision: float, positive: str | None, sources: Sources | None
) -> Refitted:
    """Fit thresholds that give `precision` for the models of the current release.

    A model of which `sources` has no answers is fitted on its validation nodes.
    """
    current = catalog.current_release()
    manifest = current.manifest
    kind = kind_of(manifest)
    if manifest.ranking:
        raise FewhopError(
            f"Release {manifest.release} ranks items, and a list has no threshold. Ask for fewer "
            "with top_k, or compare each item's score with your own limit."
        )
    if not issubclass(kind, Classification):
        raise FewhopError(
            f"Release {manifest.release} predicts numbers, which have no threshold. Compare each "
            "value, or the ends of its interval, with your own limit."
        )
    positive = _positive_class(current, kind, positive)
    fitter = _Fitter(kind, kind.decision_type(manifest.classes, positive), precision)

    held_out = read_held_out(current)
    samples = {name: _Sample("validation nodes", each.valid) for name, each in held_out.items()}
    cascades: list[LoggedCascade] = []
    warnings: list[str] = []
    if sources:
        on_labels, cascades = _on_labels(catalog, current, kind, positive, sources, warnings)
        samples |= on_labels
    else:
        _check_validation_scores(current, are_kept=bool(held_out))

    fits: dict[str, Fit] = {}
    for name in manifest.models:
        if name not in samples:
            outcome = "it keeps its threshold"
            if positive != manifest.positive_class:
                outcome = f"its threshold is {UNFITTED_THRESHOLD}"
            warnings.append(f"There are no scores of {name} to fit on, so {outcome}.")
            continue
        source, scored = samples[name]
        fits[name] = Fit(fitter.fitted(scored), source, scored, held_out.get(name))
        if not fits[name].on_fitted.wanted:
            raise FewhopError(
                f"None of the {len(scored.truth):,} {source} has the positive class, so no "
                f"threshold can be fitted on them. Give more labels with {option('labels')}."
            )
    cascades = [each for each in cascades if each.fallback in fits]
    for cascade in cascades:
        decision = fitter.for_fallback(cascade, decisions_of(fits))
        fits[cascade.fallback] = fits[cascade.fallback]._replace(decision=decision)

    return Refitted(
        before=current,
        kind=kind,
        precision=precision,
        positive_class=positive,
        fits=fits,
        cascades=cascades,
        warnings=[*warnings, *_shortfalls(fits, cascades, precision)],
    )


def _positive_class(release: Release, kind: type[Classification], given: str | None) -> str | None:
    """Return the class whose precision is meant. With several labels to a node, all are."""
    manifest = release.manifest
    if given is not None:
        return kind.positive_among(given, manifest.classes)
    if manifest.multilabel or manifest.positive_class is not None:
        return manifest.positive_class
    if len(manifest.classes) == 2 and (baseline := release.baseline()):
        return baseline.flagging[0]  # This is the rarer class.
    raise FewhopError(
        f"{option('precision')} is that of a class. Name it with {option('positive_class')}: "
        f"{listed(manifest.classes)}."
    )


def _check_validation_scores(release: Release, are_kept: bool) -> None:
    """Raise unless thresholds can be fitted on the release's own validation nodes."""
    number = release.manifest.release
    if not are_kept:
        raise FewhopError(
            f"Release {number} does not keep the scores of its validation nodes. Give labels to "
            f"fit the threshold on, with {option('labels')}."
        )
    if release.report().served == "refitted":
        raise FewhopError(
            f"Release {number} was refitted on all labels, and keeps only the scores from before "
            "that, on which a threshold would have another precision. Give labels that came "
            f"later, with {option('labels')}."
        )


def _shortfalls(
    fits: Mapping[str, Fit], cascades: Sequence[LoggedCascade], precision: float
) -> Iterator[str]:
    """Yield a warning for each model and each cascade that may not meet the precision."""
    for name, fit in fits.items():
        yield from precision_warnings(name, precision, fit.on_fitted, fit.on_test, fit.source)
    for cascade in cascades:
        flagged = cascade.flagged(decisions_of(fits))
        yield from precision_warnings(cascade.name, precision, flagged, None, LOGGED)


def _on_labels(
    catalog: Catalog,
    current: Release,
    kind: type[Classification],
    positive: str | None,
    sources: Sources,
    warnings: list[str],
) -> tuple[dict[str, _Sample], list[LoggedCascade]]:
    """Return each model's own scores for the labels, and the cascades that a log shows.

    A deep teacher may take a second for a node, so without a log it is not asked.
    """
    models = current.manifest.models
    quick = [name for name, entry in models.items() if load_encoder(entry.encoder).bounded]
    labels, groups = sources.cases(catalog, current, quick, warnings)
    usable = [
        each
        for each in groups
        if _network_checksum(each.release, each.model) == _network_checksum(current, each.model)
    ]
    if not usable:
        raise FewhopError(
            "None of these decisions was made by the networks of release "
            f"{current.manifest.release}. Leave {option('decisions')} out, and it scores the "
            "labels itself."
        )
    judge = ClassJudge(current, kind, labels, usable)
    log = LogFolder.open(sources.decisions) if sources.decisions else None
    samples: dict[str, _Sample] = {}
    cascades: list[LoggedCascade] = []
    for name in sorted({each.model for each in usable}):
        own = [each for each in usable if each.model == name]
        if log:
            cascades += _cascades(judge, own)
            own = with_own_scores(own, positive, log, warnings.append)
        samples[name] = _Sample(LOGGED if log else "labelled nodes", _pooled(judge, own))
    return samples, cascades


def _first_cases(groups: Sequence[Cases]) -> Array:
    """Return the position of each label's first case among all of these.

    Releases that differ only in their thresholds may each have decided on the same label.
    """
    _, positions = np.unique(label_positions(groups), return_index=True)
    return positions


def _pooled(judge: ClassJudge, groups: Sequence[Cases]) -> Scored:
    """Return the scores and the truth of these cases, with one row for each label."""
    pooled, firsts = judge.pooled(groups), _first_cases(groups)
    return Scored(pooled.scores[firsts].astype(np.float32), pooled.truth[firsts])


def _cascades(judge: ClassJudge, groups: Sequence[Cases]) -> Iterator[LoggedCascade]:
    """Yield a cascade for each fallback that answered some of these cases of one asked model."""
    asked = groups[0].model
    scores, truth = _pooled(judge, groups)
    models = [logged.answer["model"] for each in groups for logged in each.logged]
    answered_by = np.array(models)[_first_cases(groups)]
    for fallback in sorted(set(answered_by.tolist()) - {asked}):
        by_either = np.isin(answered_by, (asked, fallback))
        yield LoggedCascade(
            asked=asked,
            fallback=fallback,
            scores=scores[by_either],
            handed=answered_by[by_either] == fallback,
            truth=truth[by_either],
        )


def _network_checksum(release: Release, model: str) -> str | None:
    entry = release.manifest.models.get(model)
    return release.manifest.checksums[entry.files["onnx"]] if entry else None
