"""One erasure, from the ids to the list of what remains.

Each step can be killed and done again, and no file remembers the ids in between. The releases come
first, since only the graph as it was tells which classes were these nodes' alone.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path

from fewhop.core.decisions import erasure as logged
from fewhop.core.decisions.folder import LogFolder
from fewhop.core.decisions.redaction import redact
from fewhop.core.erasure import graphs, remnants
from fewhop.core.erasure.releases import Redaction
from fewhop.core.errors import FewhopError, listed, option
from fewhop.core.graph.census import Census, common_classes
from fewhop.core.graph.erasure import Erasure, find_ids, keys_of
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.known_stores import OWN_STORE, KnownPlace, KnownStores, known_stores
from fewhop.core.releases.opening import check_filled, copied_or_moved, open_store, store_url
from fewhop.core.releases.tasks import ReleaseId, key_of, of_task
from fewhop.core.replica.replica import Replica
from fewhop.core.schema.ids import hash_ids, spellings, usual_id
from fewhop.core.schema.vocabulary import alias
from fewhop.core.stores.base import Remnant, Store, head_of


@dataclass(frozen=True)
class Outcome:
    """What an erasure did. `fewhop erase --json` prints this."""

    store: str | None
    """The store that it reached. With None it reached none, and so no server."""
    erased: list[str]
    """The ids that a graph had, each as that graph spelt it."""
    erased_before: list[str]
    """Those that an earlier erasure keeps out already."""
    unknown: list[str]
    """Those that no graph had. They are kept out all the same."""
    places: list[str]
    rewritten_releases: list[int]
    """The numbers of the releases that had to change, of whichever task."""
    rewritten_by_task: dict[str, list[int]]
    decisions: int | None
    """How many predictions the decision logs lost, if there are any."""
    remains: list[Remnant]


class Job:
    """Erases some ids, or lifts their erasure.

    Making one checks everything, and writes nothing. It keeps other erasures of the folder out
    until it is closed.
    """

    def __init__(
        self,
        folder: ModelFolder,
        url: str | None,
        ids: Sequence[str],
        table: str | None = None,
        decisions: Path | None = None,
    ) -> None:
        """`decisions` names a decision log, beside those that the folder remembers."""
        self._folder, self._table, self._given_ids = folder, table, list(dict.fromkeys(ids))
        with ExitStack() as stack:
            if folder.writable:
                stack.enter_context(folder.erasing())
            stores = [stack.enter_context(closing(each)) for each in _stores_of(folder, url)]
            self._replicas = [Replica(folder, store) for store in stores]
            for store in stores:
                store.check()
                store.check_durable()
            self._live = self._replicas[0]
            self._schema = self._live.view.schema
            self._ids = list(dict.fromkeys(map(usual_id, ids)))
            self._keys = keys_of(self._live.view, self._ids, table)
            known = known_stores(folder)
            reached = {OWN_STORE.name, *(store.name for store in stores)}
            self._other_stores = [name for name in known.names if name not in reached]
            self._logs, self._other_logs = self._find_logs(known, decisions)
            self.close = stack.pop_all().close

    def erase(self) -> Outcome:
        """Remove the nodes from every place within reach, and keep their ids out."""
        folder, live = self._folder, self._live
        before, views = live.view, self._views()
        found: dict[int, str] = {}
        classes: set[str] = set()
        for view in views:
            snapshot = view.compacted()
            found |= find_ids(snapshot, self._keys)
            classes.update(_classes(snapshot, [*self._ids, *found.values()]))
        erasure = Erasure.of(self._keys, stored_keys=found)
        all_spellings = list(dict.fromkeys((*self._ids, *found.values())))
        left = reduce(or_, (Census.of(erasure.applied(view).compacted()) for view in views))

        redaction = Redaction(
            census=left,
            hidden=set(map(alias, classes - left.values)),
            hashes=dict.fromkeys(self._tasks_of_table(), hash_ids(all_spellings)),
        )
        remains = list(redaction.run(folder, live.store, live.graph_id))
        places = self._apply(erasure)
        remains += self._clear_files()
        predictions = 0
        for log in self._logs:
            predictions += logged.erase(log.path, self._ids, self._schema, self._table)
            redact(log, self._schema, left, redaction.aliases)

        remains += remnants.in_the_graph(before.compacted(), erasure.erased, all_spellings, left)
        remains += remnants.remembered(self._other_stores, self._other_logs)
        remains += remnants.elsewhere(
            folder, self._in_words(redaction.trained_with), bool(self._logs)
        )
        earlier = {key for view in views for key in view.erased}
        had = {usual_id(each) for each in found.values()}
        absent = [each for each in self._ids if each not in had]
        order = {each: index for index, each in enumerate(self._ids)}
        return Outcome(
            store=live.store.name if live.head else None,
            erased=sorted(found.values(), key=lambda each: (order.get(usual_id(each), 0), each)),
            erased_before=[each for each in absent if self._is_among(each, earlier)],
            unknown=[each for each in absent if not self._is_among(each, earlier)],
            places=[*places, str(folder.cache), *(str(log.path) for log in self._logs)],
            rewritten_releases=sorted({each.number for each in redaction.rewritten}),
            rewritten_by_task=self._by_task(redaction.rewritten),
            decisions=predictions if self._logs else None,
            remains=remains,
        )

    @property
    def reaches_a_store(self) -> bool:
        """Whether there is a store that holds the graph, and not only the folder's first graph."""
        return self._live.head is not None

    def lift(self) -> list[str]:
        """Take writes to the ids again, and return those that had been erased."""
        erased = {key for view in self._views() for key in view.erased}
        keys = {key for each in self._given_ids for key in self._keys_in_any_spelling(each)}
        self._apply(Erasure(lifted=tuple(sorted(keys))))
        for log in self._logs:
            logged.lift(log.path, self._given_ids, self._schema, self._table)
        return [each for each in self._given_ids if self._is_among(each, erased)]

    def _keys_in_any_spelling(self, node_id: str) -> set[int]:
        """Return the keys under which an erasure of this id may be stored."""
        return set(map(self._schema.table_with_ids(self._table).key, spellings(node_id)))

    def _is_among(self, node_id: str, keys: Set[int]) -> bool:
        return not keys.isdisjoint(self._keys_in_any_spelling(node_id))

    def _tasks_of_table(self) -> list[str]:
        """Return the key of each task that predicts for the table of these ids."""
        table, tasks = self._schema.table_with_ids(self._table).name, self._schema.tasks
        first = next(iter(tasks))
        return [key_of(name, first) for name, task in tasks.items() if task.table == table]

    def _by_task(self, releases: Iterable[ReleaseId]) -> dict[str, list[int]]:
        """Return the numbers of these releases, under the names of their tasks."""
        first, numbers = next(iter(self._schema.tasks)), defaultdict(list)
        for key, number in sorted(releases):
            numbers[key or first].append(number)
        return dict(numbers)

    def _in_words(self, releases: Iterable[ReleaseId]) -> list[str]:
        """Name these releases, in a phrase for each task."""
        has_one = len(self._schema.tasks) == 1
        return [
            f"release {listed(map(str, numbers))}{'' if has_one else of_task(task)}"
            for task, numbers in self._by_task(releases).items()
        ]

    def _find_logs(
        self, known: KnownStores, named: Path | None
    ) -> tuple[list[LogFolder], list[str]]:
        """Return the decision logs to erase from, and the paths of those that are out of reach."""
        graph_id, unreachable = self._live.graph_id, []
        logs = [LogFolder.open(named, graph_id)] if named else []
        for place in known.decision_logs:
            try:
                log = LogFolder.open(place.name, graph_id)
            except FewhopError:
                unreachable.append(place.name)
                continue
            if log in logs:
                continue
            if not self._is_of_these_servers(place, known):
                for_once = f"To erase from that log, name it with {option('decisions', 'DIR')}."
                raise copied_or_moved(self._folder, place, for_once)
            logs.append(log)
        return logs, unreachable

    def _is_of_these_servers(self, log: KnownPlace, known: KnownStores) -> bool:
        """Say whether a log is this folder's, or that of a folder which uses the same store."""
        if not log.is_inherited(self._folder):
            return True
        store = known.store(self._live.store.name)
        return store is not None and not set(store.folder_paths).isdisjoint(log.folder_paths)

    def _views(self) -> list[GraphView]:
        """Return each graph that may have the nodes: the stores', and the folder's first."""
        views = [replica.view for replica in self._replicas if replica.head]
        if self._folder.exists:
            views.append(view_of(read_snapshot(self._folder.snapshot_path)))
        return views

    def _apply(self, erasure: Erasure) -> list[str]:
        """Apply an erasure to the folder's first graph and the stores. Returns their names."""
        places = []
        # The folder comes first, so that a store which is empty now can only be filled from that.
        if self._folder.writable:
            graphs.erase_from_first_graph(self._folder, erasure)
            places.append(str(self._folder.path))
        for replica in self._replicas:
            if head_of(replica.store, replica.graph_id):
                graphs.erase_from_store(replica, erasure)
                places.append(replica.store.name)
        return places

    def _clear_files(self) -> Iterator[Remnant]:
        """Take the nodes out of the caches and the stores' own files. Yields what stays."""
        heads = [replica.store.head() for replica in self._replicas]
        in_use = [head.snapshot.key for head in heads if head]
        yield from graphs.erase_from_caches(self._folder, self._live.graph_id, self._keys, in_use)
        for replica in self._replicas:
            yield from replica.store.scrub()


def _stores_of(folder: ModelFolder, url: str | None) -> Iterator[Store]:
    """Yield the servers' store, and then the folder's own if that is another."""
    url = store_url(folder, url)
    store = open_store(url, folder)
    yield store
    check_filled(folder, store, own=not url)
    # The folder's own store holds the graph up to the day when the servers moved to another.
    if folder.writable and folder.store_path.exists() and store.name != str(folder.store_path):
        yield open_store(None, folder)


def _classes(snapshot: Snapshot, ids: Iterable[str]) -> Iterator[str]:
    """Yield the classes that some label has, or that a query could make of the rows or `ids`."""
    for task in snapshot.schema.tasks:
        yield from common_classes(snapshot.examples(task))
    if any(task.query and task.kind == "classification" for task in snapshot.schema.tasks.values()):
        yield from {*Census.of(snapshot).values, *ids} - {"0", "1"}  # Those two stand for booleans.
