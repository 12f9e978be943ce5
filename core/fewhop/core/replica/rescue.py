"""Saves a graph that the store has lost, of which this process may hold the last copy."""

import logging
import threading
import time

from fewhop.core.files import create_private_folder
from fewhop.core.graph.snapshot_file import write_snapshot
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.replica.replay import Moment
from fewhop.core.stores.base import Position

log = logging.getLogger(__name__)
RESCUED = "rescued"
"""In the cache. The name of each file there begins with the id of its graph."""


class Rescue:
    """What cannot be saved stays in memory until it can."""

    def __init__(self, folder: ModelFolder, graph_id: str) -> None:
        self._folder, self._graph_id = folder, graph_id
        self._latest: Position | None = None
        self._unsaved: list[Moment] = []
        self._due = 0.0
        self._lock = threading.Lock()

    def keep(self, moment: Moment) -> None:
        with self._lock:
            if moment.position.version and moment.position != self._latest:
                self._latest = moment.position
                if not self._saved(moment, "It is tried again while this process runs."):
                    self._unsaved.append(moment)

    def retry(self, *, last: bool = False) -> None:
        if self._unsaved and (last or time.monotonic() >= self._due):
            with self._lock:
                outlook = "This process ends, so its copy is lost." if last else ""
                self._unsaved = [each for each in self._unsaved if not self._saved(each, outlook)]

    def _saved(self, moment: Moment, outlook: str) -> bool:
        """A failure is logged if there is an `outlook`."""
        start, version = time.monotonic(), moment.position.version
        # Two histories of one epoch can end at the same version, and only the chain differs.
        name = f"{self._graph_id}-{moment.epoch[:8]}-{moment.position.chain[:16]}-{version}"
        path = self._folder.cache / RESCUED / f"{name}.snapshot"
        try:
            create_private_folder(path.parent)
            write_snapshot(moment.view.compacted(), self._graph_id, path)
        except (OSError, MemoryError) as error:
            if outlook:
                message = "Graph version %d could not be saved in %s: %s. %s"
                log.error(message, version, path.parent, error, outlook)
            # A large graph takes long to fail, and requests need the processor.
            self._due = start + max(1, 10 * (time.monotonic() - start))
            return False
        log.warning("Graph version %d is saved as %s.", version, path)
        return True
