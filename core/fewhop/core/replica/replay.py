"""A snapshot, with the changes after it applied in order."""

from collections.abc import Iterable
from dataclasses import dataclass

from pydantic_core import from_json

from fewhop.core.errors import FewhopError
from fewhop.core.files import damaged
from fewhop.core.formats import Migration, migrated
from fewhop.core.graph.erasure import Erasure
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.schema.change import Change
from fewhop.core.stores.base import Entry, GraphLog, Head, Position

CHANGE_MIGRATIONS: tuple[Migration, ...] = (lambda fields: fields, lambda fields: fields)
"""Format 2 added erasures, and format 3 rows that may add a column. Any other change is still
written as 1, which an older fewhop reads."""
_ERASURE = b'{"format":2,"change":{},"erasure":'


def stored_form(change: Change) -> bytes:
    """Return the bytes that a store keeps of a change. A null that was sent stays, and clears."""
    number = 3 if change.extend and change.upsert_rows else 1
    fields = change.model_dump_json(exclude_unset=True, exclude={"extend"} if number == 1 else None)
    return f'{{"format":{number},"change":{fields}}}'.encode()


def stored_erasure(erasure: Erasure) -> bytes:
    return b"%b%b}" % (_ERASURE, erasure.model_dump_json().encode())


@dataclass(frozen=True, slots=True)
class Moment:
    """A view, and where in the store's history it stands."""

    view: GraphView
    epoch: str
    position: Position


class Replay:
    """One thread at a time may advance it. Any thread may read `now`."""

    def __init__(
        self, snapshot: Snapshot, key: str, epoch: str, position: Position, keep: bool = False
    ) -> None:
        self.now = Moment(view_of(snapshot), epoch, position)
        self.now.view.node("")  # This builds any index of the ids here, and not in a request.
        self.snapshot_key = key
        self.logged_bytes = 0
        self.entries: list[Entry] | None = [] if keep else None
        """With `keep`, all since the snapshot. Each is here before any view shows its change."""

    def advance(self, entry: Entry, changed: GraphView) -> None:
        """Move on by `entry`, whose change has made `changed` of the present view."""
        view = changed.committed()
        if self.entries is not None:
            self.entries.append(entry)
        self.now = Moment(view, self.now.epoch, entry.position)
        self.logged_bytes += len(entry.body)

    def follow(self, entries: Iterable[Entry]) -> bool:
        """Apply the entries that are new. False if one does not continue this history."""
        for entry in entries:
            if entry.position.version > self.now.position.version:
                if entry.position != self.now.position.after(entry.body):
                    return False
                self.advance(entry, _applied(self.now.view, entry))
        return True

    def reach(self, store: GraphLog, head: Head) -> bool:
        """Catch up with `head`, which was read after the last advance. False if no changes lead
        there: they were compacted away, or the store has another history."""
        while self.now.position.version < head.position.version:
            entries = store.changes(self.now.position.version)
            wanted = [e for e in entries if e.position.version <= head.position.version]
            if not wanted or not self.follow(wanted):
                return False
        return self.now.position == head.position


def change_of(body: bytes, source: object) -> Change:
    """The reverse of `stored_form`."""
    try:
        stored = from_json(body)
        fields = migrated(stored["change"], stored["format"], CHANGE_MIGRATIONS, source)
        return Change.model_validate(fields)
    except (ValueError, LookupError, TypeError) as error:
        raise damaged(source, "it is not the JSON of a change") from error


def _applied(view: GraphView, entry: Entry) -> GraphView:
    return applied(view, entry.body, f"The store's change {entry.position.version}")


def applied(view: GraphView, body: bytes, name: object) -> GraphView:
    """`view` as a stored change or erasure leaves it."""
    if body.startswith(_ERASURE):
        try:
            erasure = Erasure.model_validate_json(body[len(_ERASURE) : -1])
        except ValueError as error:
            raise damaged(name, "it is not the JSON of an erasure") from error
        return erasure.applied(view)
    change = change_of(body, name)
    try:
        return view.overlaid(change, accepted=True)
    except FewhopError as error:
        raise damaged(name, f"it does not apply ({error})") from error
