"""A snapshot, with the changes after it applied in order."""

from collections.abc import Iterable
from dataclasses import dataclass

from pydantic_core import from_json

from fewhop.core.errors import FewhopError
from fewhop.core.files import damaged
from fewhop.core.formats import check_format
from fewhop.core.graph.erasure import Erasure
from fewhop.core.graph.growth import Growth
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.replica.preparation import Preparations
from fewhop.core.schema.change import Change, ParsedChange
from fewhop.core.stores.base import Entry, GraphLog, Head, Position

CHANGE_FORMAT = 4
"""Format 1 is a change as it was sent, format 2 an erasure, and format 3 a change as it was parsed.
In format 4, a change to linked tables also has its time, and one that has none rewrites the past.
An entry of that format may be a growth of the schema instead.

The nodes of format 1 were never parsed, so they are taken as they stand too. Its rows are parsed
again, by `temporal.writes.with_rows`.
"""
_FIRST_PARSED_FORMAT = 3
_ERASURE = b'{"format":2,"change":{},"erasure":'
_GROWTH = b'{"format":4,"change":{},"growth":'


def stored_form(change: Change) -> bytes:
    """Return the bytes that a store keeps of a change that has been cleaned."""
    return _encoded(change, CHANGE_FORMAT)


def rewritten_form(change: Change) -> bytes:
    """Return the bytes of a change that `change_of` gave, to be replayed as it was before."""
    return _encoded(change, CHANGE_FORMAT if isinstance(change, ParsedChange) else 1)


def stored_operation(operation: Erasure | Growth) -> bytes:
    """Return the bytes that a store keeps of an erasure or a growth."""
    start = _ERASURE if isinstance(operation, Erasure) else _GROWTH
    return b"%b%b}" % (start, operation.model_dump_json().encode())


def _encoded(change: Change, number: int) -> bytes:
    # A null that was sent stays, since it clears its field.
    fields = change.model_dump_json(exclude_unset=True, exclude={"extend"})
    return f'{{"format":{number},"change":{fields}}}'.encode()


@dataclass(frozen=True, slots=True)
class Moment:
    """A view, and where in the store's history it stands."""

    view: GraphView
    epoch: str
    position: Position


class Replay:
    """A view that follows a store's log from one snapshot on.

    One thread at a time may advance it. Any thread may read `now`.
    """

    def __init__(
        self, snapshot: Snapshot, key: str, epoch: str, position: Position, keep: bool = False
    ) -> None:
        self.now = Moment(view_of(snapshot), epoch, position)
        # This builds any index of the ids here, and not in a request.
        self.now.view.for_task(next(iter(snapshot.schema.tasks))).node("")
        self.snapshot_key = key
        self.logged_bytes = 0
        self.entries: list[Entry] | None = [] if keep else None
        """With `keep`, it has each entry since the snapshot, before any view shows its change."""
        self._preparations = Preparations()

    def prepared(self, preparations: Preparations) -> "Replay":
        """Prepare the present view, and from now on each new one before it can be read."""
        preparations.run(self.now.view)
        self._preparations = preparations
        return self

    def advance(self, entry: Entry, changed: GraphView) -> None:
        """Move on by `entry`, whose change has made `changed` of the present view."""
        view = changed.committed()
        self._preparations.run(view, self.now.view)
        if self.entries is not None:
            self.entries.append(entry)
        self.now = Moment(view, self.now.epoch, entry.position)
        self.logged_bytes += len(entry.body)

    def follow(self, entries: Iterable[Entry]) -> bool:
        """Apply the entries that are new. Returns False if one does not continue this history."""
        for entry in entries:
            if entry.position.version > self.now.position.version:
                if entry.position != self.now.position.after(entry.body):
                    return False
                name = f"The store's change {entry.position.version}"
                self.advance(entry, applied(self.now.view, entry.body, name))
        return True

    def reach(self, store: GraphLog, head: Head) -> bool:
        """Catch up with `head`, which was read after the last advance.

        Returns False if no changes lead there: they were compacted away, or the store has another
        history.
        """
        while self.now.position.version < head.position.version:
            entries = store.changes(self.now.position.version)
            wanted = [each for each in entries if each.position.version <= head.position.version]
            if not wanted or not self.follow(wanted):
                return False
        return self.now.position == head.position


def change_of(body: bytes, source: object) -> Change:
    """Return the change that a store keeps as `body`. `source` names it in an error."""
    try:
        stored = from_json(body)
        check_format(stored["format"], CHANGE_FORMAT, source)
        is_parsed = stored["format"] >= _FIRST_PARSED_FORMAT
        return (ParsedChange if is_parsed else Change).model_validate(stored["change"])
    except (ValueError, LookupError, TypeError) as error:
        raise damaged(source, "it is not the JSON of a change") from error


def operation_of(body: bytes, source: object) -> Erasure | Growth | None:
    """Return the erasure or the growth that a store keeps as `body`, or None for a change."""
    try:
        if body.startswith(_ERASURE):
            return Erasure.model_validate_json(body[len(_ERASURE) : -1])
        if body.startswith(_GROWTH):
            return Growth.model_validate_json(body[len(_GROWTH) : -1])
    except ValueError as error:
        raise damaged(source, "it is not the JSON of an erasure or a growth") from error
    return None


def applied(view: GraphView, body: bytes, name: object) -> GraphView:
    """Return `view` as an entry of a store's log leaves it. `name` names that in an error."""
    entry = operation_of(body, name) or change_of(body, name)
    try:
        if isinstance(entry, Change):
            return view.overlaid(entry, accepted=True)
        return entry.applied(view)
    except FewhopError as error:
        raise damaged(name, f"it does not apply ({error})") from error
