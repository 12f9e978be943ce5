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
from fewhop.core.errors import FewhopError, option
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
    """Return cases that were all asked of one model, with that model's own scores.

    Only the score of the class in `focus` is needed, or with none those of all classes.

    If a decision that lacks it cannot be scored again, all those that were made on its snapshot
    are left out. Without the unsure ones, the rest would flatter the model.
    """
    model = groups[0].model
    rescored = [_rescored(each, focus, folder) for each in groups]
    given = sum(len(each.labels) for each in groups)
    kept = sum(len(each.labels) for each in rescored)
    if not kept:
        raise FewhopError(
            f"No threshold can be fitted for {model} on {folder.path}. {_LOST} Leave "
            f"{option('decisions')} out, and the release scores the labels itself."
        )
    if kept < given:
        warn(f"Left out {given - kept:,} of the {given:,} decisions of {model}. {_LOST}")
    return rescored


def _rescored(cases: Cases, focus: str | None, folder: LogFolder) -> Cases:
    """Fill in the scores that the log lacks, going through each snapshot's changes in order."""
    lacking = defaultdict[str, list[int]](list)
    for index, logged in enumerate(cases.logged):
        if logged.answer["model"] != cases.model or cases.lacks_scores(logged, focus):
            lacking[logged.snapshot].append(index)
    if not lacking:
        return cases
    scorer = Scorer(cases.release, [cases.model])
    scores = cases.scores.copy()
    lost: set[str] = set()
    for snapshot, indices in lacking.items():
        indices.sort(key=lambda index: cases.logged[index].first["graph_version"])
        try:
            history = _History(folder, snapshot)
            for index in indices:
                logged = cases.logged[index]
                view = history.view_at(logged.chain)
                scores[index] = _scores(scorer, view, logged)
        except FewhopError:
            lost.add(snapshot)
    kept = np.array([logged.snapshot not in lost for logged in cases.logged])
    return replace(cases, scores=scores).taken(kept)


class _History:
    """The versions of the graph that follow one of a log's snapshots.

    If they are asked for in order, each change is applied once.
    """

    def __init__(self, folder: LogFolder, snapshot: str) -> None:
        graph = folder.graph(snapshot)
        self._first = view_of(read_snapshot(graph / SNAPSHOT))
        self._path = graph / CHANGES
        self._steps: dict[str, journal.Step] = {}
        with suppress(FileNotFoundError):  # No change came after the snapshot.
            self._steps = {step.chain: step for step in journal.steps(self._path.read_bytes())}
        self._chain, self._view = journal.START, self._first

    def view_at(self, chain: str) -> GraphView:
        """Return the graph as it was after the change that `chain` names."""
        steps: list[journal.Step] = []
        start = chain
        while start not in (self._chain, journal.START):
            if start not in self._steps or len(steps) > len(self._steps):
                raise FewhopError(f"{self._path} lacks a change that came before a decision.")
            steps.append(self._steps[start])
            start = steps[-1].after
        if start != self._chain:  # A failover leaves two histories, and this is the other.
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
    predictions = scorer.predict(view, alone).predictions
    if not predictions:
        raise FewhopError("The graph that the log has kept lacks the node of a decision.")
    scores: dict[str, float] = vars(predictions[0])["scores"]
    return [scores[name] for name in classes]
