"""Says which of the followers of one source is to work."""

import threading
import uuid
from contextlib import suppress

from fewhop.core.errors import FewhopError
from fewhop.core.stores.base import GraphLog

LEASE_SECONDS = 5
"""Another follower takes over this long after the one that worked has died or hung."""
_RENEW_SECONDS = 1


class Lease:
    """A lease in the store, which a thread renews for as long as it is held.

    It only keeps followers from wasting work. What keeps a row from being written twice is that
    each append is conditional on the stored position.
    """

    def __init__(self, store: GraphLog, name: str) -> None:
        self._store, self._name, self._owner = store, name, uuid.uuid4().hex
        self.is_held = False
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="fewhop-lease", daemon=True)
        self._thread.start()

    def take(self) -> bool:
        """Take or renew the lease now. Returns False while another follower has it."""
        self.is_held = self._store.lease(self._name, self._owner, LEASE_SECONDS)
        return self.is_held

    def close(self) -> None:
        """Stop renewing the lease, and give it back, so that no other follower waits for it."""
        self._stopped.set()
        self._thread.join()
        with suppress(FewhopError):
            self._store.lease(self._name, self._owner, 0)

    def _keep(self) -> None:
        while not self._stopped.wait(_RENEW_SECONDS):
            with suppress(FewhopError):  # The follower finds out for itself that the store is away.
                if self.is_held:
                    self.take()
