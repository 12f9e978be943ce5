"""The store in Redis: the snapshot in chunks, and the changes in a Stream."""

import math
import re
import threading
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import parse_qs, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from fewhop.core.errors import FewhopError
from fewhop.core.files import check_format, damaged
from fewhop.core.stores import redis_scripts as lua
from fewhop.core.stores.base import (
    CLAIM_SECONDS,
    FORMAT,
    RECEIPT_SECONDS,
    STAGED_SECONDS,
    Archive,
    Entry,
    Head,
    Position,
    Receipt,
    Store,
    StoredSnapshot,
)

TIMEOUT_SECONDS = 3
TURN_SECONDS = 3
# Its others change what replies look like, or send a write twice.
_OPTIONS = re.compile(r"ssl_\w+|socket_\w+|db|username|password|client_name|health_check_interval")


class RedisStore(Store):
    def __init__(self, url: str) -> None:
        self.name, self._client = _connect(url)
        self._scripts: dict[str, Any] = {}
        self._token = uuid.uuid4().hex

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
        with self._translated():
            block = math.ceil(wait * 1000) or None
            streams = self._client.xread({lua.CHANGES_KEY: f"{after}-0"}, count=64, block=block)
        try:
            return [
                Entry(Position(int(at.split(b"-")[0]), fields[b"chain"].decode()), fields[b"body"])
                for _, entries in streams
                for at, fields in entries
            ]
        except (KeyError, ValueError) as error:
            raise damaged(self.name, f"another program wrote to {lua.CHANGES_KEY}") from error

    def append(self, after: Position, entry: Entry, receipt: tuple[str, Receipt] | None) -> bool:
        position = entry.position
        values = [after.chain, position.version, position.chain, entry.body, self._writer()]
        if receipt is None:
            return bool(self._run(lua.APPEND, *values))
        key, answer = lua.RECEIPT_PREFIX + receipt[0], f"{receipt[1].version} {receipt[1].digest}"
        return bool(self._run(lua.APPEND, *values, answer, RECEIPT_SECONDS, keys=(*lua.KEYS, key)))

    def receipt(self, key: str) -> Receipt | None:
        with self._translated():
            answer = self._client.get(lua.RECEIPT_PREFIX + key)
        if answer is None:
            return None
        version, digest = answer.decode().split()
        return Receipt(int(version), digest)

    @contextmanager
    def turn(self) -> Iterator[None]:
        deadline = time.monotonic() + 2 * TURN_SECONDS
        with self._translated():
            while not self._client.set(lua.TURN_KEY, self._writer(), nx=True, ex=TURN_SECONDS):
                if time.monotonic() > deadline:
                    raise FewhopError(f"{self.name} is busy with other writers.", "overloaded")
                time.sleep(0.001)
        try:
            yield
        finally:
            with suppress(FewhopError):  # it expires, and the append may have succeeded
                self._run(lua.END_TURN, self._writer())

    def chunk(self, key: str, index: int) -> bytes | None:
        with self._translated():
            current, chunk = self._client.hmget(lua.SNAPSHOT_KEY, ["key", index])
        return chunk if current == key.encode() else None

    def claim(self, owner: str, *, force: bool) -> bool:
        return bool(self._run(lua.CLAIM, owner, CLAIM_SECONDS, int(force)))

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
        with self._translated():
            index: bytes | None = self._client.get(lua.INDEX_KEY)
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
        return bool(self._run(lua.SWAP_INDEX, old or b"", new, *sizes, keys=keys))

    def put_part(self, key: str, number: int, content: bytes) -> None:
        self._run(lua.PUT_PART, number, content, STAGED_SECONDS, keys=(lua.ARCHIVE_PREFIX + key,))

    def part(self, key: str, number: int) -> bytes | None:
        with self._translated():
            content: bytes | None = self._client.hget(lua.ARCHIVE_PREFIX + key, number)
        return content

    def warnings(self) -> list[str]:
        wanted = {
            "appendonly": ("yes", "does not persist each change, so a restart can lose the graph"),
            "appendfsync": ("always", "can lose the last changes if its machine fails"),
            "maxmemory-policy": ("noeviction", "may evict parts of the graph"),
        }
        found: dict[str, str] = {}
        with self._translated():
            with suppress(redis.ResponseError):  # managed services and ACLs often refuse CONFIG
                found |= self._client.config_get("appendfsync")
            with suppress(redis.ResponseError):
                info = self._client.info()
                found["appendonly"] = "yes" if info.get("aof_enabled") else "no"
                found["maxmemory-policy"] = info.get("maxmemory_policy")
        return [
            f"Redis at {self.name} {risk}: {name} is {found[name]}. Set it to {value}."
            if found.get(name)
            else f"Redis at {self.name} does not show its {name}. Check that it is {value}."
            for name, (value, risk) in wanted.items()
            if found.get(name) != value
        ]

    def close(self) -> None:
        self._client.close()

    def _writer(self) -> str:
        return f"{self._token}:{threading.get_ident()}"

    def _run(self, source: str, *values: object, keys: tuple[str, ...] = lua.KEYS) -> Any:
        if source not in self._scripts:
            self._scripts[source] = self._client.register_script(source)
        with self._translated():
            return self._scripts[source](keys, values)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except redis.AuthenticationError:
            reason = "it refuses the user name or password"
            raise FewhopError(f"{self.name} cannot be used: {reason}.", "store_away") from None
        except (redis.RedisError, OSError) as error:
            # An unknown command is echoed with its arguments, and a handshake's hold the password.
            reason = str(error).split(", with args")[0].rstrip(".")
            if isinstance(error, redis.OutOfMemoryError | redis.ReadOnlyError) or any(
                word in reason for word in ("NOREPLICAS", "MISCONF", "OOM ", "READONLY")
            ):
                message = f"{self.name} refuses writes: {reason.split(' script: ')[0].rstrip('.')}."
                raise FewhopError(message, "store_read_only") from None
            raise FewhopError(f"{self.name} cannot be used: {reason}.", "store_away") from None


def _connect(url: str) -> tuple[str, Any]:
    """A name that is safe to show, and a client that has not connected yet."""
    try:
        parts = urlsplit(url)
        if "@" in parts.path + parts.query + parts.fragment or not parts.hostname:
            raise ValueError
        int(parts.path.strip("/") or 0)  # redis-py would take any other path for 0
        if not all(map(_OPTIONS.fullmatch, parse_qs(parts.query))):
            raise ValueError
        client = redis.Redis.from_url(
            url,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),  # a write whose reply was lost must not be sent again
            protocol=2,
        )
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # fails now on an unknown option
    except (ValueError, TypeError, redis.RedisError):
        raise FewhopError(
            "The store's URL is not of the form redis://[USER][:PASSWORD]@HOST[:PORT][/DB][?OPTION"
            "=VALUE], with redis-py's options for TLS, sockets and logging in. Percent-encode "
            "/ ? # and @ in a password."
        ) from None
    database = pool.connection_kwargs.get("db", 0)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/{database}", client


def _described(snapshot: StoredSnapshot) -> tuple[str, int, int, str]:
    return snapshot.key, snapshot.chunks, snapshot.position.version, snapshot.position.chain
