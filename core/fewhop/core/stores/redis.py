"""The store in Redis: the snapshot in chunks, and the changes in a Stream."""

import hashlib
import math
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import redis
from redis.exceptions import AskError, MovedError, NoScriptError, TryAgainError

from fewhop.core.errors import FewhopError
from fewhop.core.files import damaged
from fewhop.core.formats import check_format
from fewhop.core.stores import redis_scripts as lua
from fewhop.core.stores.base import (
    CLAIM_SECONDS,
    FORMAT,
    STAGED_SECONDS,
    Archive,
    Entry,
    Head,
    Position,
    Receipt,
    Remnant,
    Store,
    StoredSnapshot,
)
from fewhop.core.stores.redis_durability import Durability, needed_settings
from fewhop.core.stores.redis_files import rewrite_files
from fewhop.core.stores.redis_primary import primary_of
from fewhop.core.stores.redis_url import RedisUrl

TURN_SECONDS = 3
SETTINGS_SECONDS = 5
WAIT_MILLISECONDS = 1000
_REFUSALS = "NOREPLICAS", "MISCONF", "OOM ", "READONLY"


class RedisStore(Store):
    """A store that the servers of many machines share. `Store` explains the methods.

    Each write is one Lua script of `redis_scripts`, which Redis runs as a single step.
    """

    def __init__(self, url: str) -> None:
        self._url = RedisUrl.parse(url)
        self.name, self._primary = self._url.name, primary_of(self._url)
        self.public_url = None if self._url.has_password else url
        self._needed_settings = needed_settings(self._url)
        # A Sentinel's whole purpose is to promote a replica, so its primary is known to have one.
        self._can_fail_over = self._url.kind == "sentinel"
        self._token = uuid.uuid4().hex
        self._seen: tuple[float, Durability] | None = None

    def head(self) -> Head | None:
        pairs, logged, parts = self._run(lua.HEAD)
        if not (pairs or logged or parts):
            return None
        try:
            fields = {k.decode(): v.decode() for k, v in zip(pairs[::2], pairs[1::2], strict=True)}
            check_format(int(fields["format"]), FORMAT, self.name)
            base = Position(int(fields["snapshot_version"]), fields["snapshot_chain"])
            snapshot = StoredSnapshot(fields["snapshot"], int(fields["chunks"]), base)
            position = Position(int(fields["version"]), fields["chain"])
            whole = logged == position.version - base.version and parts == snapshot.chunks + 1
            return Head(fields["graph_id"], fields["epoch"], position, snapshot, whole)
        except (KeyError, ValueError) as error:
            raise damaged(self.name, f"its key {lua.HEAD_KEY} is missing or altered") from error

    def changes(self, after: int, wait: float = 0) -> list[Entry]:
        start, block = {lua.CHANGES_KEY: f"{after}-0"}, math.ceil(wait * 1000) or None
        streams = self._call(lambda client: client.xread(start, count=64, block=block))
        try:
            return [
                _entry(stream_id, fields) for _, entries in streams for stream_id, fields in entries
            ]
        except (KeyError, ValueError) as error:
            raise damaged(self.name, f"another program wrote to {lua.CHANGES_KEY}") from error

    def append(self, after: Position, entry: Entry, receipt: tuple[str, Receipt] | None) -> bool:
        self.check_durable()
        position = entry.position
        values = [after.chain, position.version, position.chain, entry.body, self._writer()]
        keys: tuple[str, ...] = lua.KEYS
        if receipt:
            key, answer = receipt
            keys += (lua.RECEIPT_PREFIX + key,)
            values += [f"{answer.version} {answer.digest}", answer.seconds]
        return bool(self._run(lua.APPEND, *values, keys=keys, copied=True))

    def receipt(self, key: str) -> Receipt | None:
        name = lua.RECEIPT_PREFIX + key
        answer = self._call(lambda client: client.get(name))
        if answer and self._replicas():  # the first attempt may have failed for want of them
            answer = self._run(lua.REWRITE, keys=(name,), copied=True)
        if answer is None:
            return None
        version, digest = answer.decode().split()
        return Receipt(int(version), digest)

    @contextmanager
    def turn(self) -> Iterator[None]:
        deadline = time.monotonic() + 2 * TURN_SECONDS
        taking = lua.TURN_KEY, self._writer()
        while not self._call(lambda client: client.set(*taking, nx=True, ex=TURN_SECONDS)):
            if time.monotonic() > deadline:
                raise FewhopError(f"{self.name} is busy with other writers.", "overloaded")
            time.sleep(0.001)
        try:
            yield
        finally:
            with suppress(FewhopError):  # it expires, and the append may have succeeded
                self._run(lua.END_TURN, self._writer())

    def lease(self, name: str, owner: str, seconds: float) -> bool:
        keys = (lua.LEASE_PREFIX + name,)
        return bool(self._run(lua.LEASE, owner, math.ceil(seconds * 1000), keys=keys))

    def chunk(self, key: str, index: int) -> bytes | None:
        current, chunk = self._call(lambda client: client.hmget(lua.SNAPSHOT_KEY, ["key", index]))
        return chunk if current == key.encode() else None

    def claim(self, owner: str, *, force: bool) -> bool:
        self.check()
        return bool(self._run(lua.CLAIM, owner, CLAIM_SECONDS, int(force)))

    def renew(self, owner: str) -> None:
        self._run(lua.RENEW, owner, CLAIM_SECONDS)

    def upload(self, owner: str, index: int, chunk: bytes) -> bool:
        return bool(self._run(lua.UPLOAD, owner, CLAIM_SECONDS, index, chunk))

    def begin(self, owner: str, head: Head, *, replace: bool) -> bool:
        rest = FORMAT, head.graph_id, head.epoch, int(replace)
        return bool(self._run(lua.BEGIN, owner, *_described(head.snapshot), *rest))

    def fold(self, owner: str, snapshot: StoredSnapshot) -> bool:
        return bool(self._run(lua.FOLD, owner, *_described(snapshot)))

    def abandon(self, owner: str) -> None:
        self._run(lua.ABANDON, owner)

    def index(self) -> bytes | None:
        index: bytes | None = self._call(lambda client: client.get(lua.INDEX_KEY))
        return index

    def swap_index(
        self,
        old: bytes | None,
        new: bytes,
        *,
        added: Collection[Archive] = (),
        dropped: Collection[Archive] = (),
    ) -> bool:
        keys = lua.INDEX_KEY, *(lua.ARCHIVE_PREFIX + each.key for each in (*added, *dropped))
        sizes = (archive.parts for archive in added)
        return bool(self._run(lua.SWAP_INDEX, old or b"", new, *sizes, keys=keys, copied=True))

    def put_part(self, key: str, number: int, content: bytes) -> None:
        self._run(lua.PUT_PART, number, content, STAGED_SECONDS, keys=(lua.ARCHIVE_PREFIX + key,))

    def part(self, key: str, number: int) -> bytes | None:
        name = lua.ARCHIVE_PREFIX + key
        content: bytes | None = self._call(lambda client: client.hget(name, number))
        return content

    def check(self) -> None:
        def trial(client: Any) -> dict[str, str]:
            client.xread({lua.TRIAL_KEY: 0})
            replies = client.eval(lua.CHECK, 1, lua.TRIAL_KEY)
            failed = {name.decode(): error.decode() for name, error in replies}
            if any(word in (first := failed.get("HSET", "")) for word in _REFUSALS):
                raise redis.ReadOnlyError(first)
            if {"HSET", "XADD", "SET"} <= failed.keys():
                raise redis.ReadOnlyError("this user may only read")
            if self._replicas():
                client.wait(0, 1)
            return failed

        if failed := self._call(trial):
            raise FewhopError(
                f"{self.name} cannot keep a graph, since it refuses {', '.join(failed)} "
                f"({next(iter(failed.values()))}). Use Redis 7 or later, and let this user run "
                "those commands on the keys {fewhop}:*",
                "store_unfit",
            )

    def check_durable(self) -> None:
        if not self._needed_settings:
            return
        seen = self._durability()
        wrong = [setting for setting in self._needed_settings if seen.breaks(setting)]
        if not wrong:
            return
        if all(setting.replica_helps for setting in wrong):
            options = "?replicas=1 to the URL if a Redis replica is to keep the changes, or "
            options += "?durable=no"
        else:
            options = "?durable=no to the URL"
        raise FewhopError(
            f"Redis at {self.name} could lose changes that it has answered: "
            f"{'; '.join(map(seen.risk, wrong))}. Change those settings. Or add {options} if "
            "losing them is fine.",
            "store_not_durable",
        )

    def warnings(self) -> list[str]:
        return [
            f"Redis at {self.name} does not show its {each.name}. Check that it is {each.needed}."
            for each in self._needed_settings
            if self._durability().hides(each)
        ]

    def scrub(self) -> list[Remnant]:
        self._run(lua.REPACK, keys=(lua.CHANGES_KEY, lua.TRIAL_KEY))
        remnants: list[Remnant] = self._call(lambda client: rewrite_files(client, self.name))
        return remnants

    def close(self) -> None:
        self._primary.close()

    def _durability(self) -> Durability:
        """Look again now and then, since a restart or a failover can bring other settings."""
        seen = self._seen
        if not seen or time.monotonic() - seen[0] > SETTINGS_SECONDS:
            seen = self._seen = time.monotonic(), self._call(Durability.of)
        return seen[1]

    def _replicas(self) -> int:
        """Return how many Redis replicas must have a write before it is answered.

        Unless the URL says, that is one if there are any, since a failover could promote it. Where
        failovers are automatic, it stays one when the primary has lost its replicas: that is how a
        primary looks which is about to be deposed, and whose last writes will be lost.
        """
        if self._url.replicas is not None:
            return self._url.replicas
        if not self._url.durable:
            return 0
        if self._can_fail_over:
            return 1
        has_replica = self._durability().replicas > 0
        if has_replica and self._url.kind == "cluster":
            self._can_fail_over = True
        return 1 if has_replica else 0

    def _writer(self) -> str:
        return f"{self._token}:{threading.get_ident()}"

    def _run(
        self, source: str, *values: object, keys: tuple[str, ...] = lua.KEYS, copied: bool = False
    ) -> Any:
        """With `copied`, a true reply means that enough Redis replicas have the write."""
        arguments = len(keys), *keys, *values
        replicas = self._replicas() if copied else 0

        def run(client: Any) -> Any:
            try:
                return client.evalsha(_sha(source), *arguments)
            except NoScriptError:
                return client.eval(source, *arguments)

        def run_and_wait(client: Any) -> Any:  # WAIT counts the writes of its own connection
            pipeline = client.pipeline(transaction=False).eval(source, *arguments)
            pipeline.wait(replicas, WAIT_MILLISECONDS)
            reply, copies = replies = pipeline.execute(raise_on_error=False)
            for error in replies:
                if isinstance(error, Exception):
                    raise error
            if reply and copies < replicas:
                self._seen = None  # one that has left is not waited for again
                raise FewhopError(
                    f"A write reached the primary of {self.name}, but only {copies} of the "
                    f"{replicas} Redis replicas that must confirm it, so a failover "
                    "could lose it. Check them, and send it again, a change with the same "
                    "idempotency key. To wait for none, put replicas=0 in the store's URL.",
                    "store_read_only",
                )
            return reply

        return self._call(run_and_wait if replicas else run)

    def _call(self, command: Callable[[Any], Any]) -> Any:
        try:
            return self._primary.call(command)
        except (redis.RedisError, OSError) as error:
            self._seen = None
            raise self._translated(error) from None

    def _translated(self, error: Exception) -> FewhopError:
        # An unknown command is echoed with its arguments, and a handshake's hold the password.
        reason = str(error).split(", with args")[0].rstrip(".")
        if isinstance(error, redis.AuthenticationError):
            reason = "it refuses the user name or password"
        elif isinstance(error, MovedError):
            reason = "its keys are on another node of a Cluster. Name that with redis+cluster://"
        elif isinstance(error, AskError | TryAgainError):
            reason = "its keys are being moved to another node of the Cluster"
        elif isinstance(error, redis.OutOfMemoryError | redis.ReadOnlyError) or any(
            word in reason for word in _REFUSALS
        ):
            message = f"{self.name} refuses writes: {reason.split(' script: ')[0].rstrip('.')}."
            return FewhopError(message, "store_read_only")
        return FewhopError(f"{self.name} cannot be used: {reason}.", "store_away")


@cache
def _sha(source: str) -> str:
    return hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


def _entry(stream_id: bytes, fields: dict[bytes, bytes]) -> Entry:
    """Read an item of the Stream, whose id is the graph version and "-0"."""
    version = int(stream_id.partition(b"-")[0])
    return Entry(Position(version, fields[b"chain"].decode()), fields[b"body"])


def _described(snapshot: StoredSnapshot) -> tuple[str, int, int, str]:
    return snapshot.key, snapshot.chunks, snapshot.position.version, snapshot.position.chain
