"""Scores logged decisions again, on the graph that each was made on.

Where a fallback answered, the log has its scores, and not those of the model that was asked. And
a reply has only the scores of its `top_k` classes.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from pydantic_core import from_json

from fewhop.core.decisions import journal
from fewhop.core.decisions.folder import CHANGES, SNAPSHOT, LogFolder
from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.cleaning import LoggedRequest
from fewhop.core.inference.messages import parsed
from fewhop.core.inference.scorer import Scorer
from fewhop.core.replica.replay import applied
from fewhop.training.evaluation.outcomes.cases import Cases, Logged

_LOST = (
    "For some decisions the log has a fallback's scores, or only the top_k, and no longer the "
    "graph to score them again."
)


def with_own_scores(
    groups: Sequence[Cases], focus: str | None, folder: LogFolder, warn: Callable[[str], None]
) -> list[Cases]:
    """Give each of the cases that were asked of one model that model's own score, for the class in
    `focus`, or with none for all classes.

    If a decision that lacks it cannot be scored again, all those that were made on its snapshot
    are left out. Without the unsure ones, the rest would flatter the model.
    """
    model, found = groups[0].model, [_rescored(each, focus, folder) for each in groups]
    given = sum(len(each.labels) for each in groups)
    kept = sum(len(each.labels) for each in found)
    if not kept:
        raise FewhopError(
            f"No threshold can be fitted for {model} on {folder.path}. {_LOST} Leave --decisions "
            "out, and the release scores the labels itself."
        )
    if kept < given:
        warn(f"Left out {given - kept:,} of the {given:,} decisions of {model}. {_LOST}")
    return found


def _rescored(cases: Cases, focus: str | None, folder: LogFolder) -> Cases:
    lacking = defaultdict[str, list[int]](list)
    for index, logged in enumerate(cases.logged):
        if logged.answer["model"] != cases.model or cases.lacks_scores(logged, focus):
            lacking[_snapshot(logged)].append(index)
    if not lacking:
        return cases
    scorer, scores, lost = Scorer(cases.release, [cases.model]), cases.scores.copy(), set()
    for snapshot, indices in lacking.items():
        indices.sort(key=lambda index: cases.logged[index].first["graph_version"])
        try:
            history = _History(folder, snapshot)
            for index in indices:
                logged = cases.logged[index]
                view = history.view_at(logged.first["evidence"].split("/")[2])
                scores[index] = _scores(scorer, view, logged)
        except FewhopError:
            lost.add(snapshot)
    kept = np.array([_snapshot(logged) not in lost for logged in cases.logged])
    return replace(cases, scores=scores).taken(kept)


def _snapshot(logged: Logged) -> str:
    """The key of the snapshot that a decision's graph was built on."""
    return str(logged.first["evidence"]).split("/")[1]


class _History:
    """The versions of the graph that follow one of a log's snapshots.

    If they are asked for in order, each change is applied once.
    """

    def __init__(self, folder: LogFolder, snapshot: str) -> None:
        graph = folder.graph(snapshot)
        self._first = view_of(read_snapshot(graph / SNAPSHOT))
        self._path = graph / CHANGES
        self._steps: dict[str, journal.Step] = {}
        with suppress(FileNotFoundError):  # no change came after the snapshot
            self._steps = {step.chain: step for step in journal.steps(self._path.read_bytes())}
        self._chain, self._view = journal.START, self._first

    def view_at(self, chain: str) -> GraphView:
        steps, start = list[journal.Step](), chain
        while start not in (self._chain, journal.START):
            if start not in self._steps or len(steps) > len(self._steps):
                raise FewhopError(f"{self._path} lacks a change that came before a decision.")
            steps.append(self._steps[start])
            start = steps[-1].after
        if start != self._chain:  # a failover leaves two histories
            self._view = self._first
        for step in reversed(steps):
            self._view = applied(self._view, step.body, self._path).committed()
        self._chain = chain
        return self._view


def _scores(scorer: Scorer, view: GraphView, logged: Logged) -> list[float]:
    """Ask for the one node as its request did, but with no fallback and for every class."""
    first, classes = logged.first, scorer.manifest.classes
    fixed = {
        "at": first.get("at"),
        "fallback": None,
        "explain": False,
        "embedding": False,
        "top_k": len(classes),
        "skip_unknown": True,
    }
    request = parsed(LoggedRequest, from_json(first["request"]) | fixed)
    unknown = set(first["unknown"])
    nodes = [node for node in request.nodes if not (isinstance(node, str) and node in unknown)]
    alone = request.model_copy(update={"nodes": nodes[logged.position : logged.position + 1]})
    if not (predictions := scorer.predict(view, alone).predictions):
        raise FewhopError("The graph that the log has kept lacks the node of a decision.")
    scores: dict[str, float] = vars(predictions[0])["scores"]
    return [scores[name] for name in classes]
