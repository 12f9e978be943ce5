"""Pairs labels with answers: those that a decision log has, or those that a release gives now."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from pydantic_core import from_json

from fewhop.core.decisions import lines
from fewhop.core.decisions.folder import LogFolder
from fewhop.core.decisions.recall import logged_release
from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import LISTED
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.tasks import decision_of, kind_of
from fewhop.core.jit import Array
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.release import LEARNT, Release
from fewhop.core.releases.tasks import FIRST
from fewhop.core.schema.ids import plain_id
from fewhop.core.schema.times import ALWAYS, NEVER, now, parse_time
from fewhop.training.data.sources.reading import counted
from fewhop.training.evaluation.outcomes.labels import LateLabels

_PART = 4_096
"""A model is asked about this many nodes at a time."""


class Logged(NamedTuple):
    """One decision, as a log has it."""

    answer: lines.Line
    """The fields of its prediction."""
    first: lines.Line
    """The first line of its reply, which has the request and names the evidence."""
    position: int
    """Its position among the predictions of that reply."""

    @property
    def snapshot(self) -> str:
        """The key of the snapshot that its graph was built on."""
        return str(self.first["evidence"]).split("/")[1]

    @property
    def is_narrowed(self) -> bool:
        """Whether the request for a ranking kept items out of the first ten."""
        request = from_json(self.first["request"])
        has_own = request.get("candidates") is not None or bool(request.get("exclude"))
        return has_own or request.get("top_k", LISTED) < LISTED

    @property
    def chain(self) -> str:
        """The name of the last change that its graph had on top of that snapshot."""
        return str(self.first["evidence"]).split("/")[2]


@dataclass(frozen=True)
class Cases:
    """One model's answers, each with the label that came for it."""

    release: Release
    model: str
    scores: Array
    """The scores as [cases, the release's classes]. There are no columns if it has no classes."""
    chosen: Array
    """The answers, as `Decision.chosen` gives them."""
    labels: Array
    """The position of each case's label among the `LateLabels`."""
    times: Array | None
    """The time as of which each case was answered."""
    logged: Sequence[Logged] = ()
    """The decision behind each case, if they are from a decision log."""

    def taken(self, mask: Array) -> "Cases":
        """Return the cases for which `mask` is true."""
        return replace(
            self,
            scores=self.scores[mask],
            chosen=self.chosen[mask],
            labels=self.labels[mask],
            times=None if self.times is None else self.times[mask],
            logged=list(compress(self.logged, mask)),
        )

    def lacks_scores(self, logged: Logged, focus: str | None) -> bool:
        """Tell whether a reply's `top_k` left out the score of the class in `focus`.

        With no such class, any class counts. Where the scores sum to 1, a single missing one
        follows from the others.
        """
        manifest, given = self.release.manifest, logged.answer.get("scores", {})
        implied = 1 if kind_of(manifest).activation == "softmax" else 0
        return focus not in given and len(manifest.classes) - len(given) > implied


class _Match(NamedTuple):
    """A decision that a label may take."""

    gap: int
    """How far it is from the label's time."""
    made: int
    """When it was made."""
    at: int
    """The time as of which it was answered."""
    logged: Logged


def logged_cases(
    folder: LogFolder,
    labels: LateLabels,
    catalog: Catalog,
    within: int,
    warn: Callable[[str], None],
) -> list[Cases]:
    """Pair the labels with a log's decisions, and return the cases of each release and model.

    A label takes one decision of each: the nearest to its time, if that is `within` reach. Of
    equally near ones it takes the first, since a later one may have been made once the outcome
    showed. What a fallback answered counts for the model that was asked.
    """
    positions_of_id = defaultdict[str | None, list[int]](list)
    for index, node_id in enumerate(labels.ids):
        positions_of_id[node_id].append(index)
    times = None if labels.times is None else labels.times.tolist()
    parsed_time = cache(parse_time)

    groups = defaultdict[tuple[int, str], dict[int, _Match]](dict)
    decisions = decisions_with_label = 0
    for first, position, line in _predictions(folder, catalog):
        decisions += 1
        is_timed = "at" in line
        candidates = positions_of_id.get(plain_id(line["id"]) if is_timed else line["id"])
        if not candidates:
            continue
        decisions_with_label += 1
        made = parse_time(line["time"])
        at = parsed_time(line["at"]) if is_timed else made
        gap, index = 0, candidates[0]
        if times:
            gap, index = min((abs(times[each] - at), each) for each in candidates)
        if gap > within:
            continue
        matches = groups[line["release"], first["asked_model"]]
        best = matches.get(index)
        if best is None or (gap, made) < (best.gap, best.made):
            answer = {name: cell for name, cell in line.items() if name in lines.PREDICTION}
            matches[index] = _Match(gap, made, at, Logged(answer, first, position))

    if not groups:
        raise _no_match(folder, labels, decisions, decisions_with_label)
    if lacking := len(labels.ids) - len(set().union(*groups.values())):
        warn(f"The log has no decision for {lacking:,} of the {len(labels.ids):,} labels.")
    return [
        _of_matches(_release(folder, catalog, number, matches.values()), model, matches)
        for (number, model), matches in sorted(groups.items())
    ]


def decided(folder: LogFolder, catalog: Catalog) -> Iterator[tuple[str, int]]:
    """Yield the id and the time that each logged decision of the catalog's task was about."""
    parsed_time = cache(parse_time)
    for _, _, line in _predictions(folder, catalog):
        yield plain_id(line["id"]), parsed_time(line["at"])


def fresh_cases(
    scorer: Scorer, view: GraphView, labels: LateLabels, warn: Callable[[str], None]
) -> list[Cases]:
    """Ask each of the scorer's models about the labelled nodes, on the graph as `view` has it.

    Where labels have times, each reads only what had arrived by its own.
    """
    if view.schema.task().timed:
        view = view_of(view.compacted())
    kept, seeds, times = _seeds(view, labels)
    if not len(kept):
        raise FewhopError(
            f"The graph has none of the labels' ids, such as {quoted(labels.ids[0])}. Check "
            f"{option('id')} and {option('store')}."
        )
    if lacking := len(labels.ids) - len(kept):
        warn(
            f"Left out {lacking:,} of {len(labels.ids):,} labels, since the graph lacks their ids."
        )
    if view.schema.task().timed:
        view = view_of(view.snapshot.as_arrived(seeds))
    groups = []
    for name, model in scorer.models.items():
        parts = (seeds[start : start + _PART] for start in range(0, len(seeds), _PART))
        scores = np.concatenate([model.score(view, part)[0] for part in parts])
        decision = decision_of(scorer.manifest, name)
        cases = Cases(
            release=scorer.release,
            model=name,
            scores=scores[:, : len(decision.classes)],
            chosen=decision.chosen(scores),
            labels=kept,
            times=times,
        )
        groups.append(cases)
    return groups


def without_learnt(
    groups: Sequence[Cases], labels: LateLabels, view: GraphView, warn: Callable[[str], None]
) -> list[Cases]:
    """Leave out the labels that a release was trained or tuned on.

    It does better on those than on new ones. After a refit, the test labels are among them.
    """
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
    """Return a mask of the cases whose labels their release was trained or tuned on."""
    learnt = cases.release.hashes(LEARNT)
    if learnt is None:
        return np.zeros(len(cases.labels), bool)
    ids = [labels.ids[index] for index in cases.labels.tolist()]
    times = cases.times if labels.times is None else labels.times[cases.labels]
    return np.isin(view.snapshot.example_hashes(ids, times), learnt)


def _predictions(
    folder: LogFolder, catalog: Catalog
) -> Iterator[tuple[lines.Line, int, lines.Line]]:
    """For each prediction, yield the first line of its reply, its position there and its own line.

    Those of other tasks than the catalog's are left out, and so are trials, which decide nothing.
    """
    # A line that names no task is of the graph's first.
    tasks = {catalog.task, None} if catalog.folder.key == FIRST else {catalog.task}
    for file in folder.files():
        with suppress(FileNotFoundError):  # It was pruned meanwhile.
            for reply in lines.replies(file.read_bytes()):
                decoded = lines.decoded(reply, file)
                first = decoded[0]
                is_trial = first["route"].startswith((lines.COMPARE, lines.CONSOLE))
                if first.get("task") in tasks and not is_trial:
                    yield from ((first, position, line) for position, line in enumerate(decoded))


def _no_match(
    folder: LogFolder, labels: LateLabels, decisions: int, decisions_with_label: int
) -> FewhopError:
    """Return the error for a log in which no label found a decision."""
    if decisions_with_label:
        return FewhopError(
            f"{folder.path} has decisions for these ids, but none near its label's time. Check "
            f"the times and their zone, or widen {option('within')}."
        )
    return FewhopError(
        f"{folder.path} has {counted(decisions, 'decision')}, and none for these labels' ids, such "
        f"as {listed(map(quoted, labels.ids[:3]))}. Check {option('id')}. A node that is "
        "described in a request needs an id there."
    )


def _release(
    folder: LogFolder, catalog: Catalog, number: int, matches: Iterable[_Match]
) -> Release:
    """Open the log's copy of a release, or else the store's, which keeps only its latest."""
    try:
        return logged_release(folder, next(iter(matches)).logged.first["evidence"])
    except FewhopError:
        return catalog.fetch(number)


def _of_matches(release: Release, model: str, matches: Mapping[int, _Match]) -> Cases:
    """Make cases of the decisions that labels took. `matches` go by the labels' positions."""
    logged = [each.logged for each in matches.values()]
    decision = decision_of(release.manifest, model)
    scores, chosen = decision.read_back([each.answer for each in logged])
    return Cases(
        release=release,
        model=model,
        scores=scores,
        chosen=chosen,
        labels=np.array(list(matches)),
        times=np.array([each.at for each in matches.values()]),
        logged=logged,
    )


def _seeds(view: GraphView, labels: LateLabels) -> tuple[Array, Seeds, Array | None]:
    """Return the positions of the labels whose ids the graph has, their seeds and their times."""
    task = view.schema.task()
    if not task.timed and len(set(labels.ids)) < len(labels.ids):
        raise FewhopError(
            "An id has several labels, but this graph has no times, so it answers only as of "
            f"now. Keep the latest, or add {option('decisions')}."
        )
    times = labels.times
    if task.timed and times is None:
        if task.time != view.schema.entity_table().time:
            raise FewhopError(
                f"The labels need the time that each is about, in a column {quoted(task.time)}. "
                f"Name another with {option('time')}."
            )
        times = _times_of_rows(view, labels.ids)
    # A row that was removed after its label's time still counts.
    ats = [None] * len(labels.ids) if times is None else times.tolist()
    nodes = [view.node(each, at=at) for each, at in zip(labels.ids, ats, strict=True)]
    is_known = np.array([node is not None for node in nodes])
    if times is not None:
        is_known &= (times != NEVER) & (times != ALWAYS)
    kept = np.flatnonzero(is_known)
    times = None if times is None else times[kept]
    found = [node for node in compress(nodes, is_known) if node is not None]
    return kept, view.seeds(found, now() if times is None else times), times


def _times_of_rows(view: GraphView, ids: list[str]) -> Array:
    """Return the time of the entity table's row for each id, or NEVER if it never had one.

    `view` must have no changes over its snapshot.
    """
    table = view.snapshot.history(view.schema.task().table)
    keys = np.array(list(map(table.schema.key, ids)), np.uint64)
    wanted = np.isin(table.keys, keys)
    times = dict(zip(table.keys[wanted].tolist(), table.times[wanted].tolist(), strict=True))
    return np.array([times.get(key, NEVER) for key in keys.tolist()], np.int64)
