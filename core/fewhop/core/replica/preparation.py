"""The work that is done on a view before a replica publishes it, so that no request waits."""

import logging
from collections.abc import Callable
from typing import TypeAlias

from fewhop.core.errors import FewhopError
from fewhop.core.graph.view import GraphView

log = logging.getLogger(__name__)
Prepare: TypeAlias = Callable[[GraphView, GraphView | None], None]
"""This builds what requests will need of a view. Where one change led to that view, it is also
given the one before, which it has prepared already."""


class Preparations:
    """What each task's release does to prepare a view. Any thread may call `run`."""

    def __init__(self) -> None:
        self._of_task: dict[str, Prepare] = {}

    def set(self, task: str, prepare: Prepare) -> None:
        """Put `prepare` in place of any that the task had."""
        self._of_task = self._of_task | {task: prepare}

    def run(self, view: GraphView, before: GraphView | None = None) -> None:
        """Prepare a view for every task."""
        for prepare in self._of_task.values():
            attempt(prepare, view, before)


def attempt(prepare: Prepare, view: GraphView, before: GraphView | None = None) -> None:
    """Call `prepare`. The change is stored by now, so no failure may keep it from being shown."""
    try:
        prepare(view, before)
    except FewhopError:
        pass  # The release does not fit this graph, as each request will be told.
    except Exception:
        log.exception("Indexes could not be built ahead of the requests that need them.")
