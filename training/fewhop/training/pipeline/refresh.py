"""Trains on the live graph, and promotes the release if it is no worse than the current one."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

from fewhop.core.errors import FewhopError, listed
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.tasks import decision_of
from fewhop.core.jit import Array
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.release import LEARNT, SETTINGS, TEACHER, Release
from fewhop.core.releases.report import Report
from fewhop.core.replica.startup import open_replica
from fewhop.core.schema.task import Task
from fewhop.training.data.dataset.dataset import Dataset
from fewhop.training.data.dataset.leaks.checks import leaks_of_live_graph
from fewhop.training.data.holdout import HOLDOUT_PERCENT, holdout, holdout_size, with_holdout
from fewhop.training.data.queries.examples import sampled, with_derived_labels
from fewhop.training.data.resplit import warn_of_forgotten
from fewhop.training.data.splits import EvalData
from fewhop.training.engine import distributed
from fewhop.training.evaluation.paired import Verdicts
from fewhop.training.evaluation.promotion import Judgement, check_promotion
from fewhop.training.pipeline.results import reading_all_labels
from fewhop.training.pipeline.run import train_models
from fewhop.training.settings import Settings, merged, resolve

log = logging.getLogger(__name__)
Outcome: TypeAlias = Literal[
    "promoted", "no_worse", "unchanged", "held", "worse", "leak", "inconclusive"
]
FEWEST_LABELS = 30


@dataclass(frozen=True)
class Refreshed:
    """What a refresh did, and why."""

    outcome: Outcome
    judgement: Judgement
    current_release: int | None
    """The release that was current at the start. A task that has just been imported has none."""
    graph_version: int
    holdout: int
    written: int
    """How many of the holdout's labels were written by changes."""
    report: Report | None = None
    """The new release's report, if one was trained. That is added whatever the outcome."""


def refresh(
    folder: ModelFolder,
    store: str | None,
    overrides: Mapping[str, Any],
    *,
    margin: float,
    promote: bool,
    allow: Sequence[str] = (),
    task: str | None = None,
) -> Refreshed:
    """Train a release on the live graph, and compare it with the current one on a holdout.

    It has the settings that the current release was given, under `overrides`. With `promote`, it
    becomes current if it is at most `margin` worse. Nothing is trained on a graph that has a leak,
    unless its files or `allow` name the column. A task's first release always becomes current.
    """
    if distributed.launched():
        raise FewhopError(
            "refresh runs in one process, since each would read another version of the graph. "
            "Use fewhop graph export, and then fewhop train under torchrun."
        )
    with closing(Catalog.open(folder, store, Scorer, task)) as catalog:
        current = catalog.current_release() if task is None or catalog.has_releases else None
        settings, old = _settings(current, overrides), _students(current) if current else None
        replica = open_replica(folder, store)
        with closing(replica.store):
            live = replica.view.for_task(task or catalog.task).compacted()
        warnings: list[str] = []
        live = sampled(with_derived_labels(live, warnings.append), warnings.append)
        name = f"the live graph at version {live.version}"
        learnt = current.hashes(LEARNT) if current else None
        warn_of_forgotten(live)
        result = partial(
            Refreshed,
            current_release=current.manifest.release if current else None,
            graph_version=live.version,
            holdout=0,
            written=0,
        )
        if unfilled := live.schema.whole.unfilled:
            reason = (
                f"An import is still adding {listed(unfilled)}. Let it finish, or run it again."
            )
            return result("inconclusive", Judgement("inconclusive", reason))
        try:
            split = with_holdout(live, holdout_size(live, learnt))
            held, written = holdout(split, live, learnt)
            result = partial(result, holdout=len(held), written=int(written.sum()))
            # A copy on each quiet night would push those before it out of a rollback's reach.
            if promote and current and _made_from(current, name, live, settings):
                reason = "Nothing has changed since the current release was trained."
                return result("unchanged", Judgement("no_worse", reason))
            _check_enough(len(held), live.schema.task())
            # A leak flatters the new release on the holdout, so the comparison cannot catch it.
            if leaks := leaks_of_live_graph(live, allow):
                return result("leak", Judgement("inconclusive", leaks))
            if current and not _trained_its_teacher(current):
                log.warning("The current release had a teacher of yours. This one trains its own.")
            dataset = Dataset(name, tuple(warnings), snapshot=split)
            run = train_models(dataset, folder, settings, not_distilled=held[written])
            results = run.scored()
            number = catalog.add(partial(results.write, name))
            run.remove_checkpoints()
        except FewhopError as error:
            if error.code != "too_few_labels":
                raise
            return result("inconclusive", Judgement("inconclusive", str(error)))

        if current is None or old is None:
            first = Judgement("no_worse", "The task had no release to compare it with.")
            return result("promoted", first, report=results.report(name, number))
        new = _students(catalog.fetch(number))
        judgement = _judged(new, old, results.data, held, written, margin)
        outcome: Outcome = judgement.finding
        if outcome == "no_worse" and promote:
            outcome = _promoted(catalog, number, current.manifest.release)
        if outcome not in ("promoted", "no_worse"):
            catalog.reject(number)
        return result(outcome, judgement, report=results.report(name, number))


def _check_enough(labels: int, task: Task) -> None:
    if labels < FEWEST_LABELS:
        source = "derived" if task.query else "written"
        raise FewhopError(
            f"The holdout has {labels} labels, and needs {FEWEST_LABELS} at the very least. "
            f"It gets up to {HOLDOUT_PERCENT}% of those that are {source}.",
            "too_few_labels",
        )


def _trained_its_teacher(release: Release) -> bool:
    teacher = release.manifest.models.get(TEACHER)
    return teacher is not None and "kind" in teacher.settings


def _students(release: Release) -> Scorer:
    return Scorer(release, [name for name in release.manifest.models if name != TEACHER])


def _made_from(release: Release, name: str, live: Snapshot, settings: Settings) -> bool:
    """Tell whether a release was trained on this very graph, with these settings."""
    report = release.report()
    return (
        report.dataset == name
        and _settings(release, {"device": settings.device}) == settings
        and with_holdout(live, report.nodes["test"]).fingerprint == release.manifest.fingerprint
    )


def _judged(
    new: Scorer, old: Scorer, data: EvalData, rows: Array, written: Array, margin: float
) -> Judgement:
    ours, theirs = ({n: _verdicts(side, n, data, rows) for n in side.models} for side in (new, old))
    if dropped := theirs.keys() - ours.keys():
        log.warning("The new release lacks %s, which callers may name.", listed(sorted(dropped)))
    students = {name: (ours[name], theirs[name]) for name in ours if name in theirs}
    defaults = ours[new.default], theirs[old.default]
    truth = data.truth(rows)
    return check_promotion(data.kind, defaults, students, truth, written, margin)


def _settings(current: Release | None, overrides: Mapping[str, Any]) -> Settings:
    if current is None:
        return resolve({}, overrides)
    given = json.loads(current.read(SETTINGS)) if SETTINGS in current.manifest.checksums else {}
    given.pop("refit", None)  # the gate needs labels that the new release has not learnt
    return resolve(merged(given, {"metric": current.report().metric}), overrides)


def _verdicts(scorer: Scorer, model: str, data: EvalData, rows: Array) -> Verdicts:
    """Return a model's answers on the holdout, in terms of the classes that the graph has now."""
    decision = decision_of(scorer.manifest, model)
    # A release that is served with every label would read those of the holdout's other nodes.
    served = scorer.models[model]
    fair = replace(served, encoder=reading_all_labels(served.encoder, False))
    scores = fair.score(data.view, data.seeds[rows])[0]
    chosen = decision.chosen(scores)
    return Verdicts(data.kind.aligned(decision, scores), data.kind.aligned(decision, chosen))


def _promoted(catalog: Catalog, number: int, expected: int) -> Outcome:
    try:
        catalog.promote(number, by_hand=False, expected=expected)
    except FewhopError as error:
        if error.code not in ("held", "conflict"):
            raise
        log.warning("%s", error)
        return "held"
    return "promoted"
