"""When the rows of a change hold from, and when they count as having arrived."""

from typing import NamedTuple

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.temporal.packed import LATEST
from fewhop.core.schema.change import ARRIVED_CELL, AT_CELL, SINCE_CELL, Change, ParsedChange
from fewhop.core.schema.parsing import NamedCells
from fewhop.core.schema.row_cells import CellReader
from fewhop.core.schema.times import ALWAYS, CLOCK_SKEW, DAY, NEVER, format_time, now

BACKFILL_AGE = 7 * DAY
"""A row that is older than this when it is sent, in a change with no `at`, is a backfill."""
_DATE_LENGTH = len("2024-12-31")


class Timing(NamedTuple):
    """All that the rows of one change share about time."""

    at: int
    """When the change happened."""
    is_stated: bool
    """Whether its sender said so. Otherwise `at` is the clock of the server that stored it."""
    rewrites: bool
    """Whether it holds for the past too, and so adds no version."""
    latest: int = NEVER
    """A row whose time is later than this is refused."""
    read_at: int = LATEST
    """For a change that is only assumed, the one time as of which it will be read."""

    @classmethod
    def of(cls, change: Change, *, timed: bool, accepted: bool) -> "Timing":
        """Return the timing of a change that is stored. `timed` says whether its graph has times.

        One that an earlier fewhop stored has no time, and rewrites the past as it did then.
        """
        received = change.received if isinstance(change, ParsedChange) else None
        at = received if change.at is None else change.at
        if at is None:
            return cls(ALWAYS, is_stated=False, rewrites=True)
        return cls(
            at,
            is_stated=change.at is not None,
            rewrites=change.correct or not timed,
            latest=NEVER if accepted else max(at, now()) + CLOCK_SKEW,
        )

    @classmethod
    def of_assumed(cls, change: Change, at: int, *, timed: bool, is_now: bool) -> "Timing":
        """Return the timing of a change that a request assumes as of `at`.

        `is_now` says that the request gave no time. A row from the future is then refused, and one
        from a slightly fast clock moves that time on.
        """
        own = at if change.at is None else change.at
        return cls(
            own,
            is_stated=True,
            rewrites=change.correct or not timed,
            latest=max(own, now()) + CLOCK_SKEW if is_now else NEVER,
            read_at=max(at, own) + (CLOCK_SKEW if is_now else 0),
        )

    def of_row(self, cells: NamedCells) -> "Timing":
        """Return the timing of one of the change's rows, which may have an `at` of its own."""
        if AT_CELL not in cells:
            return self
        return Timing(cells[AT_CELL], True, self.rewrites, self.latest, self.read_at)

    @property
    def is_assumed(self) -> bool:
        return self.read_at != LATEST

    def own_start(self, reader: CellReader, cells: NamedCells, place: str) -> int | None:
        """Return the time from which a row says that its values hold, or None if it does not."""
        if SINCE_CELL in cells:
            return ALWAYS if cells[SINCE_CELL] is None else reader.time(cells, SINCE_CELL, place)
        column = reader.table.updated
        if column is None or cells.get(column) is None:
            return None
        return self.checked_time(reader, cells, column, place)

    def checked_time(self, reader: CellReader, cells: NamedCells, column: str, place: str) -> int:
        """Return a time that the row must have. Raises if it is still to come."""
        time = reader.time(cells, column, place)
        if time > self.latest:
            raise FewhopError(
                f"{place}: column {quoted(column)} is {format_time(time)}, which is still to "
                f"come: it is {format_time(now())} now. A time with no time zone is read as UTC, "
                "so check its zone and its year. If it is right, give the change an at that is "
                "no earlier."
            )
        return time

    def arrival(
        self, reader: CellReader, cells: NamedCells, place: str, *, own: int, column: str | None
    ) -> int:
        """Return when a new row or version arrived, or ALWAYS if that was at its `own` time.

        `column` is the one that has that time. A backfill arrived as it would have in a file.
        """
        if self.is_assumed:
            return ALWAYS
        if ARRIVED_CELL in cells:
            is_prompt = cells[ARRIVED_CELL] is None
            return ALWAYS if is_prompt else reader.time(cells, ARRIVED_CELL, place)
        is_old = ALWAYS < own < self.at - BACKFILL_AGE
        if not self.rewrites and (self.is_stated or not is_old):
            return self.at
        table = reader.table
        if table.arrived and cells.get(table.arrived) is not None:
            return reader.time(cells, table.arrived, place) + _rest_of_day(cells[table.arrived])
        wait = (table.delay or 0) + _rest_of_day(cells.get(column) if column else None)
        return own + wait if wait and own != ALWAYS else ALWAYS


def _rest_of_day(cell: object) -> int:
    """Return a day for a parsed time that is a date alone, and otherwise 0."""
    return DAY if isinstance(cell, str) and len(cell) == _DATE_LENGTH and cell[4] == "-" else 0
