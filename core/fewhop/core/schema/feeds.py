"""What a graph keeps about each source that it follows: a position, and the rows set aside.

Both are part of the graph itself. So they change in the same append as the rows do, and every
compaction, backup and rescue has them as of its own graph version.
"""

from collections.abc import Collection, Mapping
from typing import Any, Self, TypeAlias

from pydantic import BaseModel, ConfigDict


class SetAside(BaseModel):
    """A row of a source, or the removal of one, that the graph could not take."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    number: int
    """It counts the rows that the graph has ever set aside."""
    table: str
    cells: dict[str, Any]
    is_removal: bool
    is_unreadable: bool
    """Whether its source could not read it, so that `cells` only show what came."""
    at: int
    reason: str
    row_hash: int
    """A hash of whatever tells the row from others, by which later news of it is recognised."""
    keys: tuple[int, ...]
    """The keys of the ids that it names, by which an erasure finds it."""


class Progress(BaseModel):
    """The part of a change that says how far it takes the graph in a source's history."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: str
    position: dict[str, Any] | None = None
    """It is None in a change that only deals with rows which were set aside."""
    set_aside: tuple[SetAside, ...] = ()
    settled: tuple[int, ...] = ()
    """The numbers of the rows that are set aside no longer."""

    def without(self, keys: Collection[int]) -> Self:
        """Return it without the rows that name any of these erased keys."""
        return self.model_copy(update={"set_aside": _without(self.set_aside, keys)})


class Feed(BaseModel):
    """Where a graph stands with one source."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    position: dict[str, Any] | None = None
    steps: int = 0
    """How many positions have been stored. A follower writes only if this is what it last saw."""
    was_replaced: bool = False
    """Whether an import has replaced the graph's rows since the position was stored."""
    set_aside: tuple[SetAside, ...] = ()
    next_number: int = 1

    def after(self, progress: Progress) -> Self:
        """Return it as a change leaves it."""
        fields: dict[str, Any] = {}
        if progress.position is not None:
            fields.update(position=progress.position, steps=self.steps + 1, was_replaced=False)
        if progress.set_aside or progress.settled:
            settled = set(progress.settled)
            kept = (row for row in self.set_aside if row.number not in settled)
            numbers = (row.number + 1 for row in progress.set_aside)
            fields.update(
                set_aside=(*kept, *progress.set_aside),
                next_number=max([self.next_number, *numbers]),
            )
        return self.model_copy(update=fields)


Feeds: TypeAlias = Mapping[str, Feed]
"""A graph's feeds, by the names of their sources."""


def advanced(feeds: Feeds, progress: Progress) -> Feeds:
    """Return the feeds as a change leaves them."""
    return {**feeds, progress.source: feeds.get(progress.source, Feed()).after(progress)}


def without_erased(feeds: Feeds, keys: Collection[int]) -> Feeds:
    """Return the feeds without the rows that name any of these erased keys."""
    return {
        source: feed.model_copy(update={"set_aside": _without(feed.set_aside, keys)})
        for source, feed in feeds.items()
    }


def replaced(feeds: Feeds) -> Feeds:
    """Return the feeds of a graph whose rows an import has replaced."""
    return {name: feed.model_copy(update={"was_replaced": True}) for name, feed in feeds.items()}


def _without(rows: tuple[SetAside, ...], keys: Collection[int]) -> tuple[SetAside, ...]:
    erased = set(keys)
    return tuple(row for row in rows if erased.isdisjoint(row.keys))
