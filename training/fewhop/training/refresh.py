"""Trains on the live graph, and promotes the release if it is no worse than the current one."""

import json
import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.flatten import flattened
from fewhop.core.graph.layers import STATE, State
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import View
from fewhop.core.jit import Array, frozen
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.release import LEARNT, SETTINGS, TEACHER, Release
from fewhop.core.releases.report import Report
from fewhop.core.replica.startup import open_for_reading
from fewhop.core.scorer import Scorer
from fewhop.training.datasets.dataset import Dataset
from fewhop.training.gate import Judgement, judge
from fewhop.training.goal import Goal
from fewhop.training.paired import Verdicts
from fewhop.training.protocols import tickets
from fewhop.training.run import trained
from fewhop.training.settings import Settings, merged, resolve

log = logging.getLogger(__name__)
Outcome: TypeAlias = Literal["promoted", "no_worse", "held", "worse", "inconclusive"]
HOLDOUT_PERCENT, VALID_PERCENT = 20, 10
"""Of the labels that changes wrote. Raising either would put trained-on nodes in the holdout."""
FEWEST_LABELS = 30


@dataclass(frozen=True)
class Refreshed:
    outcome: Outcome
    current_release: int
    """The one that was current at the start."""
    graph_version: int
    holdout: int
    judgement: Judgement
    report: Report | None = None
    """Of the new release, if one was trained. It is kept whatever the outcome."""


def refresh(
    folder: ModelFolder,
    store: str | None,
    overrides: Mapping[str, Any],
    *,
    margin: float,
    promote: bool,
) -> Refreshed:
    """With the settings that the current release was given, under `overrides`."""
    with closing(Catalog.open(folder, store)) as catalog:
        current = catalog.current_release()
        settings = _settings(current, overrides)
        scorer = Scorer(current, [current.manifest.default_model])
        with closing((replica := open_for_reading(folder, store)).store):
            snapshot = with_holdout(flattened(replica.view))
        rows = _holdout(snapshot, current)
        done = partial(
            Refreshed,
            current_release=current.manifest.release,
            graph_version=snapshot.version,
            holdout=len(rows),
        )
        if len(rows) < FEWEST_LABELS:
            reason = (
                f"The holdout has {len(rows)} labels, and needs {FEWEST_LABELS} at the very least. "
                f"It gets {HOLDOUT_PERCENT}% of those that are written."
            )
            return done("inconclusive", judgement=Judgement("inconclusive", reason))
        dataset = Dataset(f"the live graph at version {snapshot.version}", (), snapshot)
        try:
            with trained(dataset, folder, settings, None) as results:
                number = catalog.add(partial(results.write, dataset.name))
        except FewhopError as error:
            if error.code != "too_few_labels":
                raise
            return done("inconclusive", judgement=Judgement("inconclusive", str(error)))

        exam, new = results.exam, Scorer(catalog.fetch(number), [results.default])
        sides = [_verdicts(each, exam.view, rows, exam.goal) for each in (new, scorer)]
        judgement = judge(exam.goal, sides[0], sides[1], exam.goal.truth(exam.codes[rows]), margin)
        outcome: Outcome = judgement.finding
        if outcome == "no_worse" and promote:
            outcome = _promoted(catalog, number, current.manifest.release)
        return done(outcome, judgement=judgement, report=results.report(dataset.name, number))


def with_holdout(snapshot: Snapshot) -> Snapshot:
    """Labels that changes wrote are split by the hash of the id. The others keep their split."""
    labels, percent = (
        snapshot.arrays.labels.copy(),
        tickets(snapshot.arrays.hashes, "holdout") % 100,
    )
    written = labels[:, STATE] == State.WRITTEN
    labels[written & (percent < HOLDOUT_PERCENT + VALID_PERCENT), STATE] = State.VALID
    labels[written & (percent < HOLDOUT_PERCENT), STATE] = State.TEST
    return replace(snapshot, arrays=snapshot.arrays._replace(labels=frozen(labels)))


def _holdout(snapshot: Snapshot, current: Release) -> Array:
    """A node whose label was written again may have taught the current release before."""
    rows = np.flatnonzero(snapshot.arrays.labels[:, STATE] == State.TEST).astype(np.int32)
    learnt = current.hashes(LEARNT)
    return rows if learnt is None else rows[~np.isin(snapshot.arrays.hashes[rows], learnt)]


def _settings(current: Release, overrides: Mapping[str, Any]) -> Settings:
    given = json.loads(current.read(SETTINGS)) if SETTINGS in current.manifest.checksums else {}
    teacher = current.manifest.models.get(TEACHER)
    if not teacher or "kind" not in teacher.settings:
        log.warning("The current release had a teacher of yours. This one trains its own.")
    return resolve(merged(given, {"metric": current.report().metric}), overrides)


def _verdicts(scorer: Scorer, view: View, rows: Array, goal: Goal) -> Verdicts:
    """Of a release's default student, with a column for each class that the graph has now."""
    decision = scorer.manifest.decision(scorer.default)
    scores = scorer.models[scorer.default].score(view, rows)[0]
    places = {name: at for at, name in enumerate(decision.classes)}
    columns = [places.get(name, -1) for name in goal.names]
    wide = [
        np.pad(each, ((0, 0), (0, 1)))[:, columns] for each in (scores, decision.chosen(scores))
    ]
    return Verdicts(*wide)


def _promoted(catalog: Catalog, number: int, expected: int) -> Outcome:
    try:
        catalog.promote(number, by_hand=False, expected=expected)
    except FewhopError as error:
        if error.code not in ("held", "conflict"):
            raise
        log.warning("%s", error)
        return "held"
    return "promoted"
