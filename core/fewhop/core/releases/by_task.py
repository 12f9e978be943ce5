"""What a process has loaded for each task, and which task a caller means."""

import logging
from collections.abc import Callable, Sequence
from typing import Generic, Self, TypeVar

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.releases.tasks import task_needed, unknown_task

log = logging.getLogger(__name__)
Loaded = TypeVar("Loaded")


class ByTask(Generic[Loaded]):
    """Holds one loaded release for each task. A task that fails to load spoils no other."""

    def __init__(self, default: str | None = None) -> None:
        """A caller who names no task means `default`, or else the only one."""
        self.loaded: dict[str, Loaded] = {}
        self.problems: dict[str, str] = {}
        """Why each of the tasks that have a release, and nothing loaded, could not load it."""
        self.implied = default
        """The task that a caller means who names none, if that can be told."""
        self.only: Loaded | None = None
        """What is loaded, while there is no other task to choose."""
        self._has_default = default is not None

    @classmethod
    def load(
        cls, tasks: Sequence[str], load: Callable[[str], Loaded], default: str | None = None
    ) -> Self:
        """Call `load` for each of `tasks`. It raises only if every one of them fails."""
        if default is not None and default not in tasks:
            raise unknown_task(default, tasks)
        found = cls(tasks[0] if default is None and len(tasks) == 1 else default)
        found._has_default = default is not None
        errors = {}
        for task in tasks:
            try:
                found.put(task, load(task))
            except FewhopError as error:
                errors[task] = error
        if not found.loaded:
            raise errors[tasks[0]]
        for task, failure in errors.items():
            found.refuse(task, failure)
        return found

    def log_problems(self) -> None:
        """Say which tasks could not be loaded, and why."""
        for task, problem in self.problems.items():
            log.error("The task %s is not served, but the others are. %s", quoted(task), problem)

    @property
    def names(self) -> list[str]:
        """The names of all the tasks, loaded or not."""
        return [*self.loaded, *self.problems]

    def get(self, task: str | None) -> Loaded:
        """Return what is loaded for a task, or for the implied one. Raises FewhopError."""
        if task is None and (task := self.implied) is None:
            raise task_needed(self.names, '"task"')
        if task in self.loaded:
            return self.loaded[task]
        if task in self.problems:
            raise FewhopError(
                f"The release of the task {quoted(task)} could not be loaded. "
                f"{self.problems[task]}",
                "task_unavailable",
            )
        raise unknown_task(task, self.names)

    def put(self, task: str, loaded: Loaded) -> None:
        """Take `loaded` for a task, in place of whatever it had."""
        self.loaded[task] = loaded
        self.problems.pop(task, None)
        if len(self.loaded) > 1 and not self._has_default:
            self.implied = None
        self.only = loaded if self.names == [self.implied] else None

    def refuse(self, task: str, error: Exception) -> None:
        """Note that a task's release failed to load. One that has another loaded keeps that."""
        if task not in self.loaded:
            is_ours = isinstance(error, FewhopError)
            self.problems[task] = str(error) if is_ours else "The log has the cause."
            self.only = None
