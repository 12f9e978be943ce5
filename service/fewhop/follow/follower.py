"""The follower: reads a source, and stores each batch together with the position after it.

Any failure is met in one way. The source is closed, the replica catches up with the store, and the
source is opened again at the position that the store has. So nothing in memory decides what has
been written.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import replace

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.layouts import TableView, most_rows
from fewhop.core.graph.view import GraphView
from fewhop.core.replica.replay import Moment
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.writes import write_made
from fewhop.core.schema.change import Change
from fewhop.core.schema.feeds import Feed
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.times import SECOND
from fewhop.follow.changes import ChangeMaker, Made
from fewhop.follow.columns import AllColumns
from fewhop.follow.copying import differences
from fewhop.follow.lease import Lease
from fewhop.follow.source import (
    BATCH_EVENTS,
    MAX_EVENTS,
    Batch,
    Source,
    SourcePosition,
    Start,
    TableCopy,
)
from fewhop.follow.status import State, Status
from fewhop.follow.writes import Write, writes_of

log = logging.getLogger(__name__)
STORE_FAULTS = "store_away", "store_read_only", "store_empty", "store_not_durable", "overloaded"
_WAIT_SECONDS = 0.25
_RETRY_SECONDS = 1.0
_WARN_SECONDS = 10
_GIVE_WAY_SECONDS = 15
_MAX_PASSED_OVER = 1_000


class _StartAgain(Exception):
    """The source must be opened afresh, since what was read of it may no longer follow on."""


class Follower:
    """Keeps a replica's store in step with one source."""

    def __init__(self, replica: Replica, source: Source, *, resync: bool = False) -> None:
        """With `resync`, the source starts once as if it had never been followed."""
        self.status = Status()
        self._replica, self._source, self._resync = replica, source, resync
        self._columns = AllColumns(self._view().schema, self._pass_over)
        self._fence = "", 0
        """The epoch and the feed's `steps` that the store must have for the next write."""
        self._told = ""
        self._warned_at = -float("inf")

    def run(self, stop: threading.Event) -> None:
        """Follow until `stop` is set. It raises only for what no waiting would mend."""
        while not stop.is_set():
            with closing(Lease(self._replica.store, self._source.name)) as lease:
                self._hold(lease, stop)
            stop.wait(_RETRY_SECONDS)

    def _hold(self, lease: Lease, stop: threading.Event) -> None:
        """Work or wait, until the source has been away for a while. Another host may reach it."""
        away_since = None
        while not stop.is_set():
            try:
                with closing(self._source):
                    self._work(lease, stop)
            except _StartAgain:
                continue
            except FewhopError as error:
                if error.code != "source_away" and error.code not in STORE_FAULTS:
                    raise
                if self.status.state != "source_away" or away_since is None:
                    away_since = time.monotonic()
                state: State = "source_away" if error.code == "source_away" else "store_away"
                self._enter(state, f"{error} Trying again.", logging.WARNING)
                if time.monotonic() - away_since > _GIVE_WAY_SECONDS:
                    return
                stop.wait(_RETRY_SECONDS)

    def _work(self, lease: Lease, stop: threading.Event) -> None:
        """Open the source at the stored position, and follow it, unless another follower does."""
        if not lease.take():
            self.status.current_as_of = None
            self.status.set_aside = len(self._feed(self._replica.now).set_aside)
            self._enter("waiting", "Another follower is at work. This one waits to take over.")
            stop.wait(_WAIT_SECONDS)
            return
        self._replica.sync()
        now = self._replica.now
        feed, view = self._feed(now), now.view
        self._fence, self.status.set_aside = (now.epoch, feed.steps), len(feed.set_aside)
        start = Start(
            position=None if self._resync else feed.position or None,
            was_replaced=feed.was_replaced,
            schema=view.schema,
            epoch=now.epoch,
            newest=view.newest,
            max_events=most_events(view.schema),
        )
        self._source.open(start)

        def go_on() -> None:
            if stop.is_set() or not lease.is_held:
                raise _StartAgain
            if problem := self._replica.health.problem:
                raise problem
            self._check_fence(self._replica.now)

        while True:
            go_on()
            asked_at, found = time.time(), self._source.read(_WAIT_SECONDS)
            if isinstance(found, TableCopy):
                self._copy(found, go_on)
            elif found:
                self._store_batch(found, start)
            else:
                self.status.current_as_of = asked_at
            self._enter("following", f"Following {self._source.name}.")

    def _store_batch(self, batch: Batch, start: Start) -> None:
        if not batch.events and batch.position == self._feed(self._replica.now).position:
            return
        try:
            view = self._view_of(self._replica.now)
            self._store(writes_of(batch.events, view, self._columns), batch.position)
        except FewhopError as error:
            if error.code == "too_large" and most_events(self._view().schema) < start.max_events:
                raise _StartAgain from error  # The graph's rows have grown wider since.
            raise
        self._source.confirm(batch.position)
        self._resync = False
        if batch.events:
            self.status.current_as_of = min(batch.events[-1].at / SECOND, time.time())

    def _copy(self, copy: TableCopy, go_on: Callable[[], None]) -> None:
        """Write whatever differs from a copy. If that is cut short, a new copy finds the rest."""
        self._enter("copying", "Comparing the source's tables with the live graph.")
        if self._resync:
            copy = replace(copy, is_first=False)
        now = self._replica.now
        view, feed, before = self._view_of(now), self._feed(now), self.status.rows.copy()
        size = min(BATCH_EVENTS, most_events(view.schema))
        with differences(copy, view, self._columns, size=size, go_on=go_on) as parts:
            # Those of the rows set aside that are still wrong are among the differences.
            outdated = [row.number for row in feed.set_aside if row.table in copy.tables]
            for writes in parts:
                go_on()
                self._store(writes, feed.position or {}, copy.at, outdated)
        self._store([], copy.position, copy.at, outdated)
        self._source.confirm(copy.position)
        self._resync, self.status.current_as_of = False, min(copy.at / SECOND, time.time())
        counts = dict.fromkeys(("upserted", "removed", "set_aside"), 0)
        for (_, outcome), count in (self.status.rows - before).items():
            counts[outcome] = counts.get(outcome, 0) + count
        log.info(
            "The graph has caught up: %(upserted)d rows were written, %(removed)d removed and "
            "%(set_aside)d set aside.",
            counts,
        )

    def _store(
        self,
        writes: list[Write],
        position: SourcePosition,
        copied_at: int | None = None,
        settled: Collection[int] = (),
    ) -> None:
        """Append one change, unless the stored position is no longer the one that it follows."""
        attempts: list[Made] = []

        def make(now: Moment) -> tuple[Change, GraphView]:
            self._check_fence(now)
            view = self._view_of(now)
            maker = ChangeMaker(view, self._columns, self._source.name, copied_at=copied_at)
            attempts.append(maker.make(writes, position, settled))
            return attempts[-1].change, attempts[-1].view

        write_made(self._replica, make)
        made, status = attempts[-1], self.status
        feed = made.view.feeds[self._source.name]
        self._fence = self._fence[0], feed.steps
        status.rows.update(made.outcomes)
        status.changes, status.set_aside = status.changes + 1, len(feed.set_aside)
        if made.set_aside and time.monotonic() - self._warned_at > _WARN_SECONDS:
            # The reason may quote a cell, and no erasure reaches a log.
            self._warned_at = time.monotonic()
            log.warning(
                "A row of %s was set aside, which makes %d. See why with: fewhop set-aside list",
                made.set_aside[0].table,
                status.set_aside,
            )

    def _check_fence(self, now: Moment) -> None:
        """Raise if another follower has written, or the store has lost or replaced its changes."""
        feed = self._feed(now)
        if (now.epoch, feed.steps) != self._fence:
            raise _StartAgain
        self.status.set_aside = len(feed.set_aside)

    def _feed(self, now: Moment) -> Feed:
        return now.view.as_layout(TableView).feeds.get(self._source.name) or Feed()

    def _view(self) -> TableView:
        return self._replica.view.as_layout(TableView)

    def _view_of(self, now: Moment) -> TableView:
        """Return a moment's view, and have `_columns` be those of its schema."""
        if now.view.schema is not self._columns.schema:
            self._columns = AllColumns(now.view.schema, self._pass_over)
        return now.view.as_layout(TableView)

    def _pass_over(self, table: str, column: str) -> None:
        seen = self.status.passed_over
        if (table, column) not in seen and len(seen) < _MAX_PASSED_OVER:
            seen.add((table, column))
            log.warning(
                "The graph's %s has no column %s, so it is passed over. To add it, use: fewhop "
                "graph import --extend",
                table,
                quoted(column),
            )

    def _enter(self, state: State, message: str, level: int = logging.INFO) -> None:
        """Note the state, and log what it is unless that was the last thing said."""
        self.status.state = state
        if message != self._told:
            self._told = message
            log.log(level, "%s", message)


def most_events(schema: GraphSchema) -> int:
    """Return how many events always fit in one change. That is fewer where rows are very wide."""
    return min(MAX_EVENTS, *(most_rows(table.features) for table in schema.writable.values()))
