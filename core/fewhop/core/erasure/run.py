"""One erasure, from the ids to the list of what remains.

Each step can be killed and done again, and no file remembers the ids in between. The releases come
first, since only the graph as it was tells which classes were these nodes' alone.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path

from fewhop.core.decisions import erasure as log
from fewhop.core.decisions.folder import LogFolder
from fewhop.core.decisions.redaction import redact
from fewhop.core.erasure import graphs, remnants
from fewhop.core.erasure.releases import Redaction
from fewhop.core.errors import FewhopError
from fewhop.core.graph.census import Census, common_classes
from fewhop.core.graph.erasure import Erasure, keys_of, stored_ids
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.known_stores import OWN_STORE, known_stores
from fewhop.core.releases.opening import check_filled, open_store, store_url
from fewhop.core.replica.replica import Replica
from fewhop.core.schema.ids import hash_ids
from fewhop.core.schema.vocabulary import alias
from fewhop.core.stores.base import Remnant, head_of


@dataclass(frozen=True)
class Outcome:
    erased: list[str]
    """The ids that a graph had."""
    erased_before: list[str]
    unknown: list[str]
    """Those that none had. They are kept out all the same."""
    places: list[str]
    rewritten_releases: list[int]
    decisions: int | None
    """How many predictions the decision logs lost, if there are any."""
    remains: list[Remnant]


class Job:
    """Making one checks everything, and writes nothing. Close it."""

    def __init__(
        self,
        folder: ModelFolder,
        url: str | None,
        ids: Sequence[str],
        table: str | None = None,
        decisions: Path | None = None,
    ) -> None:
        self._folder, self._table = folder, table
        with ExitStack() as stack:
            if folder.writable:
                stack.enter_context(folder.erasing())
            stores = [open_store(url := store_url(folder, url), folder)]
            check_filled(folder, stores[0], own=not url)
            # The folder's own holds the graph up to the day when the servers moved to another.
            if (
                folder.writable
                and (own := folder.store_path).exists()
                and stores[0].name != str(own)
            ):
                stores.append(open_store(None, folder))
            self._replicas = [Replica(folder, stack.enter_context(closing(s))) for s in stores]
            for store in stores:
                store.check()
                store.check_durable()
            self._live = live = self._replicas[0]
            self._schema = live.view.schema
            self._ids = stored_ids(live.view, ids, table)
            self._keys = tuple(keys_of(live.view, self._ids, table))
            known = known_stores(folder)
            reached = {OWN_STORE.name, *(store.name for store in stores)}
            self._other_stores = [name for name in known.names if name not in reached]
            logs = [LogFolder.open(decisions, live.graph_id)] if decisions else []
            self._other_logs = []
            for path in known.decision_logs:
                try:
                    logs.append(LogFolder.open(path, live.graph_id))
                except FewhopError:
                    self._other_logs.append(path)
            self._logs = list(dict.fromkeys(logs))
            self.close = stack.pop_all().close

    def erase(self) -> Outcome:
        folder, live, erasure = self._folder, self._live, Erasure(erased=self._keys)
        before, views = live.view, self._views()
        found = {each for view in views for each in view.ids_with_keys(self._keys)}
        earlier = {key for view in views for key in view.erased}
        census = reduce(or_, (Census.of(erasure.applied(view).compacted()) for view in views))
        classes = {name for view in views for name in _classes(view.compacted())} - census.values

        hashes = hash_ids(self._ids) if self._keys == tuple(keys_of(before, self._ids)) else None
        redaction = Redaction(census, set(map(alias, classes)), hashes)
        remains = list(redaction.run(folder, live.store, live.graph_id))
        places = self._apply(erasure)
        heads = filter(None, (replica.store.head() for replica in self._replicas))
        in_use = [head.snapshot.key for head in heads]
        remains += graphs.erase_from_caches(folder, live.graph_id, erasure, in_use)
        for replica in self._replicas:
            remains += replica.store.scrub()
        predictions = 0
        for each_log in self._logs:
            predictions += log.erase(each_log.path, self._ids, self._schema, self._table)
            redact(each_log, census, redaction.aliases)

        remains += remnants.in_the_graph(before.compacted(), self._keys, self._ids, census)
        remains += remnants.remembered(self._other_stores, self._other_logs)
        remains += remnants.elsewhere(live, sorted(redaction.trained_with), bool(self._logs))
        absent = {
            each: key for each, key in zip(self._ids, self._keys, strict=True) if each not in found
        }
        return Outcome(
            [each for each in self._ids if each in found],
            [each for each, key in absent.items() if key in earlier],
            [each for each, key in absent.items() if key not in earlier],
            [*places, str(folder.cache), *(str(each.path) for each in self._logs)],
            sorted(redaction.rewritten),
            predictions if self._logs else None,
            remains,
        )

    def lift(self) -> list[str]:
        """Returns the ids that had been erased. Nothing of them comes back."""
        erased = {key for view in self._views() for key in view.erased}
        self._apply(Erasure(lifted=self._keys))
        for each_log in self._logs:
            log.lift(each_log.path, self._ids, self._schema, self._table)
        return [each for each, key in zip(self._ids, self._keys, strict=True) if key in erased]

    def _views(self) -> list[GraphView]:
        views = [replica.view for replica in self._replicas if replica.head]
        if self._folder.exists:
            views.append(view_of(read_snapshot(self._folder.snapshot_path)))
        return views

    def _apply(self, erasure: Erasure) -> list[str]:
        """To the folder first, so that a store which is empty now can only be filled from that."""
        places = []
        if self._folder.writable:
            graphs.erase_from_first_graph(self._folder, erasure)
            places.append(str(self._folder.path))
        for replica in self._replicas:
            if head_of(replica.store, replica.graph_id):
                graphs.erase_from_store(replica, erasure)
                places.append(replica.store.name)
        return places


def _classes(snapshot: Snapshot) -> Iterator[str]:
    """Yield the classes that some label has."""
    for task in snapshot.schema.tasks:
        yield from common_classes(snapshot.examples(task))
