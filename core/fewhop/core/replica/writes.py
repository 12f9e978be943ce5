"""Writes a change: checked against the head of the store, and appended if that has not moved."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from fewhop.core.errors import FewhopError, RepeatedChangeError
from fewhop.core.files import sha256
from fewhop.core.graph.entry import has_log_rows, screened, without_ignored
from fewhop.core.graph.erasure import Erasure
from fewhop.core.graph.growth import Growth
from fewhop.core.graph.view import GraphView
from fewhop.core.replica.replay import Moment, Replay, stored_form, stored_operation
from fewhop.core.replica.replica import Replica
from fewhop.core.schema.change import Change
from fewhop.core.stores.base import Entry, Receipt, read_only

REPEAT_SECONDS = 600
"""For how long the same change with no idempotency key is taken for a retry."""
_ATTEMPTS = 5
_PADDING: dict[str, list[Any]] = {
    name: [] for name in ("upsert_nodes", "add_edges", "remove_edges", "remove_nodes")
}
_STORES_FAULT = "store_read_only", "store_not_durable", "store_away", "damaged"


@dataclass(frozen=True)
class _Pending:
    """A change that waits to be stored, and how a retry of it is recognised."""

    change: Change
    key: str | None
    digest: str | None
    """The digest of the change as it was sent, since how it is parsed depends on the graph. It
    leaves out the ignored columns, whose values could be guessed from it. It is None where there
    is no key and a repeat does no harm."""

    @classmethod
    def of(cls, view: GraphView, change: Change, key: str | None) -> "_Pending":
        if key is None and not has_log_rows(view.schema, change):
            return cls(change, key, digest=None)
        kept = without_ignored(view.schema, change)
        return cls(change, key, digest=_digest(kept.model_dump(exclude_unset=True)))

    def receipt(self, now: Moment) -> tuple[str, Receipt] | None:
        """Return the name and the content of its receipt, if it were the next change."""
        if self.digest is None:
            return None
        version = now.position.version + 1
        if self.key is None:
            name = "content-" + sha256(f"{now.epoch}{self.digest}".encode())
            return name, Receipt(version, self.digest, seconds=REPEAT_SECONDS)
        return receipt_name(now.epoch, self.key), Receipt(version, self.digest)

    def matches(self, receipt: Receipt) -> bool:
        """Say whether `receipt` is that of this very change."""
        if receipt.digest == self.digest:
            return True
        # An earlier fewhop's is of the change with its ignored columns, and with the empty parts
        # that its Python client added.
        fields = self.change.model_dump(exclude_unset=True)
        return receipt.digest in (_digest(fields), _digest(_PADDING | fields))

    def applied(self, view: GraphView) -> tuple[GraphView, bytes]:
        """Return `view` as the change leaves it, and what is to be stored of the change."""
        kept = screened(view.schema, view.erased, view.cleaned(self.change))
        kept = view.received(kept)
        return view.overlaid(kept), stored_form(kept)


def write(replica: Replica, change: Change, key: str | None = None) -> int:
    """Return the graph version of `change`, once it is durable and the replica has it.

    A change that comes again with the same idempotency `key` gets its first version. With no key,
    one that would add or remove the rows of a log a second time raises RepeatedChangeError.
    """
    if not replica.health.writable:
        raise read_only(replica.store)
    if (problem := replica.health.problem) and problem.code == "store_away":
        raise FewhopError(str(problem), problem.code)  # no queue builds up behind a timeout
    try:
        return _write(replica, change, key)
    except FewhopError as error:
        if error.code in _STORES_FAULT:
            replica.health.refused(error, key)
        raise


def receipt_name(epoch: str, key: str) -> str:
    """Return the name under which a store keeps the receipt for an idempotency key."""
    return sha256(f"{epoch}{key}".encode())


def write_erasure(replica: Replica, erasure: Erasure) -> Moment:
    """Store an erasure. The log holds what came before it until the next compaction."""
    for _ in range(_ATTEMPTS):
        with replica.writing, replica.store.turn(), replica.at_head() as replay:
            changed = erasure.applied(replay.now.view)
            if _append(replica, replay, changed, stored_operation(erasure), None) is not None:
                return replay.now
    raise FewhopError(f"{replica.store.name} is busy with other writers.", "overloaded")


def write_made(replica: Replica, make: Callable[[Moment], tuple[Change, GraphView]]) -> None:
    """Store a change that depends on the graph, and only on top of the graph that it was made for.

    `make` returns the change, ready to be stored, and the view that it leaves. It is called again
    whenever another writer has come between.
    """
    store = replica.store
    with replica.writing:
        for attempt in range(_ATTEMPTS):
            # The first attempt trusts the replica to be at the head, which the append checks.
            turn = store.turn() if attempt > 1 else nullcontext()
            with turn, replica.at_head() if attempt else replica.as_it_stands() as replay:
                change, changed = make(replay.now)
                if _append(replica, replay, changed, stored_form(change), None) is not None:
                    return
    raise FewhopError(f"{store.name} is busy with other writers.", "overloaded")


def write_growth(replica: Replica, growth: Growth) -> None:
    """Store a growth of the schema, and return once the replica has grown."""
    store, body = replica.store, stored_operation(growth)
    if not replica.health.writable:
        raise read_only(store)
    for _ in range(_ATTEMPTS):
        replica.sync()
        with replica.writing, store.turn(), replica.at_head() as replay:
            # To apply it may take long, so that is left until other writers can go on.
            now = replay.now
            growth.check(now.view)
            is_stored = store.append(now.position, Entry(now.position.after(body), body), None)
        if is_stored:
            replica.sync()
            return
    raise FewhopError(f"{store.name} is busy with other writers.", "overloaded")


def _write(replica: Replica, given: Change, key: str | None) -> int:
    store, pending = replica.store, _Pending.of(replica.view, given, key)
    with replica.writing:
        if (version := _append_optimistically(replica, pending)) is not None:
            return version
        for attempt in range(_ATTEMPTS):
            with store.turn() if attempt else nullcontext(), replica.at_head() as replay:
                if (version := _attempt(replica, replay, pending)) is not None:
                    return version
    raise FewhopError(f"{store.name} is busy with other writers.", "overloaded")


def _append_optimistically(replica: Replica, pending: _Pending) -> int | None:
    """Save a round trip where the replica is at the head, as it mostly is: the append checks that.

    Nothing else is believed without the head, neither a refusal nor an earlier answer.
    """
    if replica.health.problem:
        return None
    with replica.as_it_stands() as replay:
        receipt = pending.receipt(replay.now)
        if receipt and replica.store.receipt(receipt[0]):
            return None
        try:
            changed, body = pending.applied(replay.now.view)
        except FewhopError:
            return None
        return _append(replica, replay, changed, body, receipt)


def _attempt(replica: Replica, replay: Replay, pending: _Pending) -> int | None:
    """Append the change at the head, or answer its retry. Returns None if the head has moved."""
    now = replay.now
    receipt = pending.receipt(now)
    first = replica.store.receipt(receipt[0]) if receipt else None
    if first is None:
        changed, body = pending.applied(now.view)
        return _append(replica, replay, changed, body, receipt)
    if not pending.matches(first):
        raise FewhopError(
            f"This idempotency key was used for another change, at graph version "
            f"{first.version}. Nothing was written. Give each change a key of its own.",
            "idempotency_key_reused",
        )
    if first.version > now.position.version:
        return None
    if pending.key is None:
        raise RepeatedChangeError(
            f"The same change was stored at graph version {first.version}, less than "
            f"{REPEAT_SECONDS // 60} minutes ago, and its rows have no ids. Nothing was written. "
            "If this is a retry, it is done. To make the change a second time, send it with a new "
            "Idempotency-Key.",
            graph_version=first.version,
        )
    replica.health.written(repeated_key=pending.key)
    return first.version


def _append(
    replica: Replica,
    replay: Replay,
    changed: GraphView,
    body: bytes,
    receipt: tuple[str, Receipt] | None,
) -> int | None:
    """Store `body`, and move the replica on to `changed`. Returns None if the head has moved."""
    now = replay.now
    entry = Entry(now.position.after(body), body)
    try:
        if not replica.store.append(now.position, entry, receipt):
            return None
    except FewhopError as error:
        if error.code in ("store_empty", "store_read_only", "store_not_durable"):
            raise
        raise FewhopError(
            f"{error} The change may or may not have been stored. Sending it again with the same "
            "idempotency key is safe.",
            error.code,
        ) from error
    replay.advance(entry, changed)
    replica.health.written()
    for listener in replica.write_listeners:
        listener(now.view, changed)
    return entry.position.version


def _digest(fields: dict[str, Any]) -> str:
    return sha256(json.dumps(fields, sort_keys=True).encode())[:32]
