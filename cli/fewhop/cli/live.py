"""How a command reads the live graph."""

import logging
from pathlib import Path

from fewhop.core.releases.folder import ModelFolder
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.startup import open_replica

log = logging.getLogger(__name__)


def live_replica(folder: Path, url: str | None) -> Replica:
    replica = open_replica(ModelFolder.at(folder), url)
    if replica.head is None:
        log.warning(
            "%s remembers no store, so this is the graph that it was first trained on. If servers "
            "use a copy of the folder with a store, name it with --store.",
            folder,
        )
    return replica
