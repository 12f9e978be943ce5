"""How a command reaches the live graph."""

import logging
from pathlib import Path

from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import no_store_reached
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.startup import open_replica

log = logging.getLogger(__name__)


def live_replica(folder: Path, url: str | None) -> Replica:
    """Return a replica of the live graph, or of the folder's first graph with a warning."""
    replica = open_replica(ModelFolder.at(folder), url)
    if replica.head is None:
        log.warning(
            "%s This is the graph that the folder began with.", no_store_reached(replica.folder)
        )
    return replica
