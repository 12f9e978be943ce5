"""Writes a change: checked against the head of the store, and appended if that has not moved."""

import json
from contextlib import nullcontext

from fewhop.core.errors import FewhopError
from fewhop.core.files import sha256
from fewhop.core.graph.changes.change import Change
from fewhop.core.graph.changes.draft import patched
from fewhop.core.graph.erasure import Erasure, screened
from fewhop.core.graph.view import View
from fewhop.core.replica.replay import Moment, Replay, stored_erasure, stored_form
from fewhop.core.replica.replica import Replica
from fewhop.core.stores.base import Entry, Receipt, read_only

_ATTEMPTS = 5
_STORES_FAULT = "store_read_only", "store_away", "damaged"


def write(replica: Replica, change: Change, key: str | None = None) -> int:
    """Return the graph version of `change`, once it is durable and the replica has it.

    A change that comes again with the same idempotency `key` gets its first version.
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


def write_erasure(replica: Replica, erasure: Erasure) -> Moment:
    """The same for an erasure. The log holds what came before it until the next compaction."""
    for _ in range(_ATTEMPTS):
        with replica.writing, replica.store.turn(), replica.at_head() as replay:
            changed = erasure.applied(replay.now.view)
            if _append(replica, replay, changed, stored_erasure(erasure), None) is not None:
                return replay.now
    raise FewhopError(f"{replica.store.name} is busy with other writers.", "overloaded")


def _write(replica: Replica, change: Change, key: str | None) -> int:
    store, body = replica.store, stored_form(change)
    with replica.writing:
        if (version := _hopefully(replica, change, body, key)) is not None:
            return version
        for attempt in range(_ATTEMPTS):
            with store.turn() if attempt else nullcontext(), replica.at_head() as replay:
                if (version := _attempt(replica, replay, change, body, key)) is not None:
                    return version
    raise FewhopError(f"{store.name} is busy with other writers.", "overloaded")


def _hopefully(replica: Replica, change: Change, body: bytes, key: str | None) -> int | None:
    """Save a round trip where the replica is at the head, as it mostly is: the append checks that.

    Nothing else is believed without the head, neither a refusal nor an earlier answer.
    """
    if replica.health.problem:
        return None
    with replica.as_it_stands() as replay:
        receipt = _receipt(replay.now, change, key)
        if receipt and replica.store.receipt(receipt[0]):
            return None
        try:
            changed, body = _applied(replay.now.view, change, body)
        except FewhopError:
            return None
        return _append(replica, replay, changed, body, receipt)


def _attempt(
    replica: Replica, replay: Replay, change: Change, body: bytes, key: str | None
) -> int | None:
    receipt = _receipt(now := replay.now, change, key)
    if receipt and (first := replica.store.receipt(receipt[0])):
        if first.digest != receipt[1].digest:
            raise FewhopError(
                f"This idempotency key was used for another change, at graph version "
                f"{first.version}. Nothing was written. Give each change a key of its own.",
                "idempotency_key_reused",
            )
        if first.version > now.position.version:
            return None
        replica.health.written(repeated_key=key)
        return first.version
    return _append(replica, replay, *_applied(now.view, change, body), receipt)


def _applied(view: View, change: Change, body: bytes) -> tuple[View, bytes]:
    """And what is to be stored of it."""
    kept = screened(view, change)
    return patched(view, kept), body if kept is change else stored_form(kept)


def _append(
    replica: Replica,
    replay: Replay,
    changed: View,
    body: bytes,
    receipt: tuple[str, Receipt] | None,
) -> int | None:
    now = replay.now
    entry = Entry(now.position.after(body), body)
    try:
        if not replica.store.append(now.position, entry, receipt):
            return None
    except FewhopError as error:
        if error.code in ("store_empty", "store_read_only"):
            raise
        raise FewhopError(
            f"{error} The change may or may not have been stored. Sending it again with the same "
            "idempotency key is safe.",
            error.code,
        ) from error
    replay.advance(entry, changed)
    replica.health.written()
    return entry.position.version


def _receipt(now: Moment, change: Change, key: str | None) -> tuple[str, Receipt] | None:
    if key is None:
        return None
    fields = change.model_dump(exclude_unset=True)
    digest = sha256(json.dumps(fields, sort_keys=True).encode())[:32]
    return sha256(f"{now.epoch}{key}".encode()), Receipt(now.position.version + 1, digest)
