"""How a graph's tasks share a model folder and a store.

Each task numbers its own releases, and keeps them under a key. The graph's first task has the empty
key, and its releases lie where those of an only task do. So a graph can gain a task, and nothing
that is stored has to move. Any other task's key is its name.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.graph.snapshot_file import Header
from fewhop.core.schema.graph import GraphSchema

FIRST = ""
"""The key of the graph's first task."""


class ReleaseId(NamedTuple):
    """Tells a release from all others of its graph."""

    key: str
    """The key of its task."""
    number: int


def first_task(header: Header) -> str:
    """Return the name of the first task of the graph that has this header. It never changes."""
    if header.linked:
        return next(iter(header.linked.graph.tasks))
    return GraphSchema.of_plain_graph(header.feature_schema, "classification").task().name


def key_of(task: str, first: str) -> str:
    """Return the key of a task, given the name of the graph's `first`."""
    return FIRST if task == first else task


def of_task(key: str) -> str:
    """Return the words that follow a release's number in a message. The first task needs none."""
    return f" of the task {quoted(key)}" if key else ""


def task_needed(tasks: Sequence[str], field: str | None = None) -> FewhopError:
    """Return the error for a caller who names none of several tasks, in an option or a `field`."""
    return FewhopError(
        f"There are several tasks. Name one with {field or option('task')}: {listed(tasks, 50)}.",
        "task_needed",
    )


def unknown_task(task: str, tasks: Sequence[str]) -> FewhopError:
    """Return the error for a caller who names a task that is not among `tasks`."""
    return FewhopError(
        f"There is no release for a task {quoted(task)}. Choose one of: {listed(tasks, 50)}.",
        "unknown_task",
    )
