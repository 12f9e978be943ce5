"""Pairs labels with answers: those that a decision log has, or those that a release gives now."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from fewhop.core.decisions import lines
from fewhop.core.decisions.folder import LogFolder
from fewhop.core.decisions.recall import logged_release
from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.tasks import decision_of
from fewhop.core.jit import Array
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.release import LEARNT, Release
from fewhop.core.schema.ids import plain_id
from fewhop.core.schema.times import ALWAYS, NEVER, now, parse_time
from fewhop.training.data.sources.reading import counted
from fewhop.training.evaluation.outcomes.labels import LateLabels

_PART = 4_096


class Logged(NamedTuple):
    """One decision, as a log has it."""

    answer: lines.Line
    first: lines.Line
    """The first line of its reply, which has the request and names the evidence."""
    position: int
    """Among the predictions of that reply."""


@dataclass(frozen=True)
class Cases:
    """One model's answers, each with the label that came for it."""

    release: Release
    model: str
    scores: Array
    """[cases, the release's classes]. A regression has none."""
    chosen: Array
    """As `Decision.chosen` gives it."""
    labels: Array
    """The position of each one's label."""
    times: Array | None
    """As of which each was answered."""
    logged: Sequence[Logged] = ()
    """For each, if they are from a decision log."""

    def taken(self, places: Array) -> "Cases":
        times = None if self.times is None else self.times[places]
        parts = {name: getattr(self, name)[places] for name in ("scores", "chosen", "labels")}
        positions = np.arange(len(self.labels))[places].tolist() if self.logged else []
        return replace(
            self, times=times, logged=[self.logged[index] for index in positions], **parts
        )

    def lacks_scores(self, logged: Logged, focus: str | None) -> bool:
        """Whether a reply's `top_k` left out the score of the class in `focus`, or with none of
        any class. Where a node has one class, a single missing score follows from the others."""
        manifest, given = self.release.manifest, logged.answer["scores"]
        missing = len(manifest.classes) - len(given)
        return focus not in given and missing > (0 if manifest.multilabel else 1)


class _Match(NamedTuple):
    order: tuple[int, int]
    """How far it is from the label's time, and when it was made. The least wins."""
    moment: int
    logged: Logged


def logged_cases(
    folder: LogFolder,
    labels: LateLabels,
    catalog: Catalog,
    within: int,
    warn: Callable[[str], None],
) -> list[Cases]:
    """A label takes one decision of each release and model: the nearest to its time, if that is
    `within` reach, or else the first. A later one may have been made once the outcome showed.

    What a fallback answered counts for the model that was asked.
    """
    places = defaultdict[str | None, list[int]](list)
    for index, node_id in enumerate(labels.ids):
        places[node_id].append(index)
    times = None if labels.times is None else labels.times.tolist()
    groups = defaultdict[tuple[int, str], dict[int, _Match]](dict)
    moments, logged, named = cache(parse_time), 0, 0
    for first, position, line in _predictions(folder):
        logged += 1
        if not (own := places.get(plain_id(line["id"]) if "at" in line else line["id"])):
            continue
        named, made = named + 1, parse_time(line["time"])
        moment = moments(line["at"]) if "at" in line else made
        gap, index = (
            min((abs(times[index] - moment), index) for index in own) if times else (0, own[0])
        )
        if gap <= within:
            group = groups[line["release"], first["asked_model"]]
            if index not in group or (gap, made) < group[index].order:
                answer = {name: line[name] for name in lines.PREDICTION if name in line}
                group[index] = _Match((gap, made), moment, Logged(answer, first, position))
    if not groups:
        raise _no_match(folder, labels, logged, named)
    if lacking := len(labels.ids) - len(set().union(*groups.values())):
        warn(f"The log has no decision for {lacking:,} of the {len(labels.ids):,} labels.")
    return [
        _of_lines(_release(folder, catalog, number, matches.values()), model, matches)
        for (number, model), matches in sorted(groups.items())
    ]


def fresh_cases(
    scorer: Scorer, view: GraphView, labels: LateLabels, warn: Callable[[str], None]
) -> list[Cases]:
    """Of each of the scorer's models, on the graph as `view` has it."""
    kept, seeds, times = _seeds(view, labels)
    if not len(kept):
        raise FewhopError(
            f"The graph has none of the labels' ids, such as {quoted(labels.ids[0])}. Check --id "
            "and --store."
        )
    if lacking := len(labels.ids) - len(kept):
        warn(
            f"Left out {lacking:,} of {len(labels.ids):,} labels, since the graph lacks their ids."
        )
    found = []
    for name, model in scorer.models.items():
        parts = (seeds[start : start + _PART] for start in range(0, len(seeds), _PART))
        scores = np.concatenate([model.score(view, part)[0] for part in parts])
        chosen = (decision := decision_of(scorer.manifest, name)).chosen(scores)
        scores = scores[:, : len(decision.classes)]
        found.append(Cases(scorer.release, name, scores, chosen, kept, times))
    return found


def without_learnt(
    groups: Sequence[Cases], labels: LateLabels, view: GraphView, warn: Callable[[str], None]
) -> list[Cases]:
    """Leave out the labels that a release was trained or tuned on, since it does better on those
    than on new ones. After a refit, the test labels are among them."""
    kept = []
    for cases in groups:
        learnt = _is_learnt(cases, labels, view)
        if count := int(learnt.sum()):
            warn(
                f"Left out {counted(count, 'label')} that release "
                f"{cases.release.manifest.release} was trained or tuned on."
            )
        if not learnt.all():
            kept.append(cases.taken(~learnt))
    if not kept:
        raise FewhopError(
            f"Release {groups[-1].release.manifest.release} was trained or tuned on all of these "
            "labels, so they cannot tell how it does on new nodes. Give labels that came later."
        )
    return kept


def _is_learnt(cases: Cases, labels: LateLabels, view: GraphView) -> Array:
    if (learnt := cases.release.hashes(LEARNT)) is None:
        return np.zeros(len(cases.labels), bool)
    ids = [labels.ids[index] for index in cases.labels.tolist()]
    times = cases.times if labels.times is None else labels.times[cases.labels]
    return np.isin(view.snapshot.example_hashes(ids, times), learnt)


def _predictions(folder: LogFolder) -> Iterator[tuple[lines.Line, int, lines.Line]]:
    """Each line, after the first of its reply and its own position in that reply. Trials decide
    nothing, so they are left out."""
    for file in folder.files():
        with suppress(FileNotFoundError):  # it was pruned meanwhile
            for reply in lines.replies(file.read_bytes()):
                found = lines.decoded(reply, file)
                if not found[0]["route"].startswith((lines.COMPARE, lines.CONSOLE)):
                    yield from ((found[0], position, line) for position, line in enumerate(found))


def _no_match(folder: LogFolder, labels: LateLabels, logged: int, named: int) -> FewhopError:
    if named:
        return FewhopError(
            f"{folder.path} has decisions for these ids, but none near its label's time. Check "
            "the times and their zone, or widen --within."
        )
    return FewhopError(
        f"{folder.path} has {counted(logged, 'decision')}, and none for these labels' ids, such "
        f"as {listed(map(quoted, labels.ids[:3]))}. Check --id. A node that is described in a "
        "request needs an id there."
    )


def _release(
    folder: LogFolder, catalog: Catalog, number: int, matches: Iterable[_Match]
) -> Release:
    """The log's copy comes first, since a store keeps only its latest releases."""
    try:
        return logged_release(folder, next(iter(matches)).logged.first["evidence"])
    except FewhopError:
        return catalog.fetch(number)


def _of_lines(release: Release, model: str, matches: dict[int, _Match]) -> Cases:
    logged = [each.logged for each in matches.values()]
    manifest, answers = release.manifest, [each.answer for each in logged]
    places, times = np.array(list(matches)), np.array([each.moment for each in matches.values()])
    if manifest.regression:
        chosen = np.array([(each["value"], *each["interval"]) for each in answers])
        return Cases(release, model, chosen[:, :0], chosen, places, times)
    scores, chosen = _matrices(answers, manifest.classes)
    absent = np.isnan(scores)
    if manifest.multilabel:
        scores[absent] = 0
    else:
        rest = np.maximum(1 - np.nansum(scores, 1), 0) / np.maximum(absent.sum(1), 1)
        scores = np.where(absent, rest[:, None], scores)
    return Cases(release, model, scores, chosen, places, times, logged)


def _matrices(answers: list[dict[str, Any]], classes: Sequence[str]) -> tuple[Array, Array]:
    """The scores, with NaN for those that a reply left out, and the classes that were given."""
    columns = {name: index for index, name in enumerate(classes)}
    scores = np.full((len(answers), len(classes)), np.nan)
    chosen = np.zeros(scores.shape, bool)
    for row, answer in enumerate(answers):
        for name, score in answer["scores"].items():
            scores[row, columns[name]] = score
        for name in answer["labels"] if "labels" in answer else [answer["label"]]:
            chosen[row, columns[name]] = True
    return scores, chosen


def _seeds(view: GraphView, labels: LateLabels) -> tuple[Array, Seeds, Array | None]:
    """Return the positions of the labels whose ids the graph has, their seeds and their times."""
    task = view.schema.task()
    if not task.timed and len(set(labels.ids)) < len(labels.ids):
        raise FewhopError(
            "An id has several labels, but this graph has no times, so it answers only as of "
            "now. Keep the latest, or add --decisions."
        )
    nodes = [view.node(each) for each in labels.ids]
    is_known, times = np.array([node is not None for node in nodes]), labels.times
    if task.timed and times is None:
        if task.time != view.schema.entity_table().time:
            raise FewhopError(
                f"The labels need the time that each is about, in a column {quoted(task.time)}. "
                "Name another with --time."
            )
        times = _times_of_rows(view, labels.ids)
        is_known &= (times != NEVER) & (times != ALWAYS)
    kept = np.flatnonzero(is_known)
    times = None if times is None else times[kept]
    found = [node for node in compress(nodes, is_known) if node is not None]
    return kept, view.seeds(found, now() if times is None else times), times


def _times_of_rows(view: GraphView, ids: list[str]) -> Array:
    """Return the time of the entity table's row for each id, or NEVER if it has none."""
    table = view.compacted().table(view.schema.task().table)
    keys = np.array(list(map(table.schema.key, ids)), np.uint64)
    wanted = np.isin(table.keys, keys)
    times = dict(zip(table.keys[wanted].tolist(), table.times[wanted].tolist(), strict=True))
    return np.array([times.get(key, NEVER) for key in keys.tolist()], np.int64)
