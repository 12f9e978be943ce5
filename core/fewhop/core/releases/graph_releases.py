"""The releases of all of a graph's tasks: which tasks have any, and which release each is at."""

from collections.abc import Callable
from functools import cached_property

from fewhop.core.errors import FewhopError
from fewhop.core.releases.current import Current
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.known_stores import remember_store
from fewhop.core.releases.opening import graph_id_of, header_of, known_as
from fewhop.core.releases.registry import Index, ReleaseRegistry, TaskIndex
from fewhop.core.releases.tasks import FIRST, first_task, key_of, unknown_task
from fewhop.core.stores.base import ReleaseStore, Store, head_of, wrong_graph


class GraphReleases:
    """What the catalogs of a graph's tasks share: the model folder, the store and its index.

    A store that a URL names holds the releases and says which are current, and the model folder may
    then be missing. With no `store`, and until the store has a release, the folder does both.

    Any thread may call it. Every method can raise FewhopError.
    """

    def __init__(self, folder: ModelFolder, store: Store | None) -> None:
        self.folder, self.store = folder, store
        self.registry = ReleaseRegistry(store) if store else None
        self.graph_id = ""
        """It is read with the first index."""
        self._had_index = False

    @cached_property
    def _first_task(self) -> str:
        return first_task(header_of(self.folder, self.store))

    def key(self, task: str) -> str:
        """Return the key under which a task's releases are kept."""
        if not task:  # An unset variable in a script must not stand for the first task.
            raise unknown_task(task, self.tasks())
        return key_of(task, self._first_task)

    def name(self, key: str) -> str:
        """Return the name of the task whose releases are kept under this key."""
        return key or self._first_task

    def task_keys(self) -> list[str]:
        """Return the key of each task that has a release in the store or the folder, in order."""
        index = self.index()
        if index is None:
            self.folder.check_exists()
        return sorted({*(index.tasks if index else ()), *self.folder.task_keys()})

    def tasks(self) -> list[str]:
        """Return the names of those tasks."""
        return [self.name(key) for key in self.task_keys()]

    def served(self) -> dict[str, Current | FewhopError]:
        """Return the current release of each task that servers answer, by the task's name.

        With a store it costs one small read. A task whose record in the folder cannot be read has
        the error in its place, so that it does not hold the others up.
        """
        if index := self.index():
            return {self.name(key): index.tasks[key].with_digest() for key in sorted(index.tasks)}
        self.folder.check_exists()
        found: dict[str, Current | FewhopError] = {}
        for key in self.folder.task_keys():
            try:
                found[self.name(key)] = self.folder.under(key).state_with_digest()
            except FewhopError as error:
                found[self.name(key)] = error
        return found

    def served_tasks(self) -> list[str]:
        """Return the names of the tasks that servers answer. It raises if there is none."""
        if tasks := list(self.served()):
            return tasks
        raise FewhopError(
            f"{self.folder.path} has no release. Make one with fewhop train.", "no_release"
        )

    def default(self) -> str | None:
        """Return the task that the graph had alone at first, if there is one.

        Its callers have had no need to name it, so it keeps the calls that name no task.
        """
        current = self.served().get(first := self.name(FIRST))
        return first if isinstance(current, Current) and not current.needs_name else None

    def seed(self, key: str | None = None) -> bool:
        """Give the store the folder's current release of each task of which it has none.

        With a `key`, a store that has other tasks' releases gets only that task's. Returns whether
        the store got any.
        """
        if self.registry is None:
            return False
        index = self.index()
        keys = self.folder.task_keys()
        if index:
            keys = [each for each in keys if each not in index.tasks and key in (None, each)]
        entries = {each: _first_entry(self.registry, self.folder.under(each)) for each in keys}
        if not entries:
            return False

        def seeded(stored: Index | None) -> Index:
            # Another process may have seeded a task meanwhile, and its entry then stays.
            tasks = entries | (self._checked(stored).tasks if stored else {})
            return Index(graph_id=self.graph_id, tasks=tasks)

        now = self._checked(self.registry.update(seeded))
        return any(now.tasks[each] == entry for each, entry in entries.items())

    def index(self) -> Index | None:
        """Return the store's index, or None where the folder says which releases are current."""
        if self.store is None or self.registry is None:
            return None
        if not self.graph_id:
            graph_id = graph_id_of(self.folder, self.store)
            if head_of(self.store, graph_id) and self.store.index():
                remember_store(self.folder, known_as(self.store, own=False))
            self.graph_id = graph_id
        if index := self.registry.index():
            return self._checked(index)
        # A server must not take a flush for a return to the release in its folder.
        if self._had_index or not self.folder.exists:
            raise no_release(self.store)
        return None

    def update(self, key: str, change: Callable[[TaskIndex | None], TaskIndex]) -> TaskIndex:
        """Change one task's part of an index that must be there already, and return that part."""
        registry = self.registry
        assert registry

        def changed(index: Index | None) -> Index:
            if index is None:
                raise no_release(registry.store)
            return index.with_task(key, change(self._checked(index).tasks.get(key)))

        return registry.update(changed).tasks[key]

    def _checked(self, index: Index) -> Index:
        """Return `index`, if it is that of this graph."""
        if self.store and index.graph_id != self.graph_id:
            raise wrong_graph(self.store, index.graph_id, self.graph_id)
        self._had_index = True
        return index


def no_release(store: ReleaseStore) -> FewhopError:
    """Return the error for a store that has lost its releases, or never had any."""
    return FewhopError(
        f"{store.name} holds no release, so no server can start on it. Give it one from a model "
        "folder with fewhop promote, or from a backup with fewhop graph restore --replace.",
        "no_release",
    )


def _first_entry(registry: ReleaseRegistry, folder: ModelFolder) -> TaskIndex:
    """Upload a task's current release from the folder, and return an index of that alone."""
    current = folder.state()
    entry = registry.upload_release(folder.release(current.release))
    return TaskIndex(
        current=current, last=max(folder.numbers()), releases={str(current.release): entry}
    )
