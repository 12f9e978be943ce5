"""Finds the Redis server that takes a store's writes, and finds it again when that changes.

A store's keys share one slot, so even in a Cluster it has one primary, and a plain client serves.
redis-py's own clients would not do: that for Sentinel stays with a deposed primary for as long as
it answers, and that for Cluster cannot send WAIT on the connection that made the write.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import redis
from redis.crc import key_slot
from redis.exceptions import ClusterDownError, MovedError

from fewhop.core.stores.redis_scripts import HEAD_KEY
from fewhop.core.stores.redis_url import Address, RedisUrl

T = TypeVar("T")
RENEW_SECONDS = 10.0
CHECK_SECONDS = 1.0
ASK_SECONDS = 1.0
_SLOT = key_slot(HEAD_KEY.encode())
_GONE = (redis.ConnectionError, redis.TimeoutError, ClusterDownError, OSError)


class Primary:
    """Runs commands on the server that the URL's address leads to. It raises redis-py's errors."""

    def __init__(self, url: RedisUrl, period: float) -> None:
        self._url, self._period = url, period
        self._known: tuple[Address, Any] | None = None
        self._asked = time.monotonic()
        self._lock = threading.Lock()

    def call(self, command: Callable[[Any], T]) -> T:
        """Run `command` with a client. It is never sent again once it may have had an effect."""
        try:
            return self._attempt(command)
        except redis.ResponseError as error:
            if not _from_a_replica(error):
                raise
            return self._attempt(command)

    def close(self) -> None:
        if known := self._known:
            known[1].close()

    def _attempt(self, command: Callable[[Any], T]) -> T:
        known = self._known or self._find()
        if time.monotonic() - self._asked > self._period and not self._lock.locked():
            # A deposed primary may go on answering, and a search that hangs must hold nobody up.
            self._asked = time.monotonic()
            threading.Thread(target=self._check, name="fewhop-primary", daemon=True).start()
        try:
            return command(known[1])
        except (redis.RedisError, OSError) as error:
            if (isinstance(error, _GONE) or _from_a_replica(error)) and self._known is known:
                self._known = None
            raise

    def _check(self) -> None:
        # One that answers is kept while no other can be found.
        with suppress(redis.RedisError, OSError), self._lock:
            self._renew()

    def _renew(self) -> None:
        """Connect afresh, since only that shows where a name or a proxy leads now."""
        address = self._located()
        client = self._connect(address)
        pool = client.connection_pool
        for connection in [pool.get_connection() for _ in ("follower", "writer")]:
            pool.release(connection)
        self._known = address, client

    def _find(self) -> tuple[Address, Any]:
        with self._lock:
            return self._known or self._go(self._located())

    def _go(self, address: Address) -> tuple[Address, Any]:
        if not (known := self._known) or known[0] != address:
            # The old client closes with its last reference, once its commands have ended.
            known = self._known = address, self._connect(address)
        return known

    def _connect(self, address: Address) -> Any:
        return self._url.client(address)

    def _located(self) -> Address:
        return self._url.addresses[0]


class _Moving(Primary, ABC):
    """A primary whose address is learnt from other servers, its guides."""

    def __init__(self, url: RedisUrl, **login: Any) -> None:
        super().__init__(url, CHECK_SECONDS)
        timeouts = {"socket_timeout": ASK_SECONDS, "socket_connect_timeout": ASK_SECONDS}
        self._asking = {k: url.options.get(k, seconds) for k, seconds in timeouts.items()} | login
        self._guides = {address: url.client(address, **self._asking) for address in url.addresses}
        """A client for each server that knows where the primary is, the last to answer first."""

    def call(self, command: Callable[[Any], T]) -> T:
        try:
            return super().call(command)
        except MovedError as moved:  # The command was not run.
            self._go((moved.host or (self._known or self._find())[0][0], moved.port))
            return super().call(command)

    def close(self) -> None:
        super().close()
        for client in self._guides.values():
            client.close()

    @abstractmethod
    def _ask(self, guide: Address) -> Address:
        """Return the primary's address, as one guide knows it."""

    def _renew(self) -> None:
        self._go(self._located())

    def _located(self) -> Address:
        errors: list[Exception] = []
        try:
            for guide in self._guides:
                try:
                    address = self._ask(guide)
                except (redis.RedisError, OSError) as error:
                    errors.append(error.with_traceback(None))
                else:
                    if client := self._guides.get(guide):
                        self._guides = {guide: client} | self._guides
                    return address
        finally:
            self._asked = time.monotonic()
        # That one is down says less than the refusal of one that is up.
        raise min(errors, key=lambda e: type(e) in (redis.ConnectionError, redis.TimeoutError))


class _Watched(_Moving):
    """The primary that Sentinels watch."""

    def __init__(self, url: RedisUrl) -> None:
        super().__init__(url, db=0, **url.sentinel_login)

    def _ask(self, guide: Address) -> Address:
        asked = "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._url.service
        try:
            answer = self._guides[guide].execute_command(*asked)
        except redis.AuthenticationError:
            raise redis.RedisError(
                "a Sentinel refuses the login. Give it as ?sentinel_password=, with "
                "sentinel_username= if it has one"
            ) from None
        if not answer:
            raise redis.RedisError("its Sentinels watch no primary by that name")
        return answer[0].decode(), int(answer[1])

    def _connect(self, address: Address) -> Any:
        return self._url.client(address, redis_connect_func=_insist_on_primary)


class _Clustered(_Moving):
    """The primary that has the store's slot in a Cluster."""

    def _ask(self, guide: Address) -> Address:
        ranges = self._guides[guide].execute_command("CLUSTER", "SLOTS")
        # A node leaves out the host of those that are reached by the same one as itself.
        shards = {
            (first, last): [((host or b"").decode() or guide[0], port) for host, port, *_ in nodes]
            for first, last, *nodes in ranges
        }
        owners = next((n for (first, last), n in shards.items() if first <= _SLOT <= last), None)
        if not owners:
            raise ClusterDownError(f"no node of the Cluster serves slot {_SLOT}")
        nodes = (*self._url.addresses, *(node for shard in shards.values() for node in shard))
        self._guides = {
            node: self._guides.get(node) or self._url.client(node, **self._asking) for node in nodes
        }
        return owners[0]


def _from_a_replica(error: Exception) -> bool:
    """Say whether a Redis replica refused a write, which was then not run."""
    # Before Redis 7, a script's error has no class of its own.
    return isinstance(error, redis.ReadOnlyError) or "-READONLY" in str(error)


def _insist_on_primary(connection: Any) -> None:
    """Refuse a new connection to a Redis replica, which would answer with an older graph."""
    connection.on_connect()
    connection.send_command("HELLO")  # Unlike ROLE, no ACL forbids this.
    reply = connection.read_response()
    if reply[reply.index(b"role") + 1] != b"master":
        raise redis.ConnectionError("its Sentinels name a server that is not the primary just now")


def primary_of(url: RedisUrl) -> Primary:
    """Return what finds the primary for this kind of URL."""
    if url.kind == "sentinel":
        return _Watched(url)
    return _Clustered(url) if url.kind == "cluster" else Primary(url, RENEW_SECONDS)
