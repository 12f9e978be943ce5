"""Predictions inside the caller's own process."""

import logging
import os
import threading
import weakref
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import Self

from fewhop.core.graph.layouts import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.bulk import Bulk
from fewhop.core.inference.cascade import Cascade
from fewhop.core.inference.feature_values import seeds_of
from fewhop.core.inference.messages import (
    Nodes,
    PredictRequest,
    Reply,
    When,
    as_list,
    parsed,
)
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.warm_up import build_indexes
from fewhop.core.jit import Array
from fewhop.core.releases.by_task import ByTask
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.replica.follower import Follower
from fewhop.core.replica.replica import WAIT_SECONDS, Replica
from fewhop.core.replica.startup import open_replica

log = logging.getLogger(__name__)


class Predictor:
    """The current release of each task, over one replica that follows the store in the background.

    Make one with `open`, after any fork. It never writes to the store, and any thread may use it.
    """

    def __init__(self, scorers: ByTask[Scorer], replica: Replica) -> None:
        self._scorers, self._replica = scorers, replica
        self._moved = moved = threading.Condition()

        def notify() -> None:
            with moved:
                moved.notify_all()

        replica.listeners.append(notify)
        for task, scorer in scorers.loaded.items():
            replica.keep_prepared(task, partial(build_indexes, scorer))
        self._finalizer = weakref.finalize(self, _stop, Follower(replica), replica)

    @classmethod
    def open(
        cls,
        folder: str | os.PathLike[str],
        *,
        store: str | None = None,
        models: Sequence[str] | None = None,
        task: str | None = None,
    ) -> Self:
        """Load `models`, or all of them. `store` is a URL, and by default the folder's store.

        It loads only `task` if that is given, and otherwise every task that has a release.
        """
        place, names = ModelFolder.at(folder), [models] if isinstance(models, str) else models
        with closing(Catalog.open(place, store)) as catalog:
            scorers = ByTask.load(
                catalog.all.served_tasks() if task is None else [task],
                lambda name: Scorer(catalog.for_task(name).current_release(), names),
                default=task or catalog.all.default(),
            )
        scorers.log_problems()
        return cls(scorers, open_replica(place, store))

    @property
    def tasks(self) -> list[str]:
        """The names of the tasks that it can be asked."""
        return list(self._scorers.loaded)

    def predict(self, nodes: Nodes, model: str | None = None, **options: object) -> Reply:
        """Classify stored nodes, given by id, and new ones, given as `id`, `features`, `neighbors`.

        The `options` are the other fields of a request to `POST /v1/predict`, such as `task`, and
        the reply is that route's too. For a ranking, each prediction has `items`. Raises
        FewhopError.
        """
        request = parsed(PredictRequest, {"nodes": as_list(nodes, "nodes"), **options})
        replica, wanted = self._replica, request.min_graph_version or 0
        if replica.view.version < wanted:
            with self._moved:
                self._moved.wait_for(lambda: replica.view.version >= wanted, WAIT_SECONDS)
        return self._answer(replica.view_from(wanted), request, model)

    def features(
        self,
        nodes: Iterable[str | int],
        *,
        at: When | Iterable[When] = None,
        task: str | None = None,
    ) -> dict[str, Array]:
        """Return the named features of some rows of linked tables, for a model of your own.

        Each feature's name has a float32 array, with NaN where it is missing. `at` is one time, or
        one for each of `nodes`, and by default now. Raises FewhopError.
        """
        scorer = self._scorers.get(task)
        reader, view = scorer.feature_reader, scorer.view_of(self._replica.view)
        ids = as_list(nodes, "nodes")
        times = [at] * len(ids) if isinstance(at, str) or not isinstance(at, Iterable) else [*at]
        seeds = seeds_of(view.as_layout(TableView), ids, times)
        for warning in Bulk(scorer, view).warnings(seeds):
            log.warning(warning)
        return reader.columns(view, seeds)

    def _answer(self, view: GraphView, request: PredictRequest, model: str | None) -> Reply:
        predict = self._scorers.get(request.task).predict
        cascade = Cascade(request, predict(view, request, model))
        second = predict(view, cascade.request, cascade.model) if cascade.request else None
        return cascade.merged(second)

    def close(self) -> None:
        """Stop following the store."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _stop(follower: Follower, replica: Replica) -> None:
    follower.stop()
    replica.store.close()
