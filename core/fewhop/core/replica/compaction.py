"""When a replica's store is compacted: once it is due, or at once for a command that needs it."""

import time

from fewhop.core.errors import FewhopError
from fewhop.core.replica.replay import Moment, Replay
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.snapshots import compact

MIN_LOG_BYTES = 16 << 20
"""Changes that take less than this are never worth a compaction, however small the graph is."""
BYTES_PER_CHANGE = 1024
"""Replaying a change at all costs about as much as replaying this many more bytes of one."""


def is_due(replay: Replay, after_changes: int | None) -> bool:
    """Tell whether enough has changed since the snapshot.

    That is `after_changes` changes, or never if it is 0. With None, the log or the overlay must
    have grown in proportion to the snapshot, so that a large graph is not rewritten all the time.
    Both count, since a short change such as the removal of a hub can make a large overlay.
    """
    view = replay.now.view
    changes = view.version - view.snapshot.version
    if after_changes is not None:
        return 0 < after_changes <= changes
    snapshot_bytes = sum(array.nbytes for array in view.snapshot.parts().values())
    log_bytes = replay.logged_bytes + BYTES_PER_CHANGE * changes
    return max(log_bytes, view.overlay_bytes) >= max(MIN_LOG_BYTES, snapshot_bytes // 4)


def compact_now(replica: Replica, *, force: bool) -> bool:
    """Fold all that the replica has. Returns False if another process is at it, or got further."""
    return compact(
        replica.store, replica.graph_id, replica.now, force=force, under=replica.folder.cache
    )


def compact_up_to(replica: Replica, moment: Moment) -> None:
    """Return once the store's snapshot covers `moment`, whichever process has written it."""
    force = True
    while True:
        replica.sync()
        head = replica.head
        if not head or head.epoch != moment.epoch or head.position.version < moment.view.version:
            raise FewhopError(
                f"{replica.store.name} was replaced meanwhile. Try again.", "conflict"
            )
        if head.snapshot.position.version >= moment.view.version:
            return
        if not compact_now(replica, force=force):
            time.sleep(0.1)
        force = False  # Or two commands would take over from each other for ever.
