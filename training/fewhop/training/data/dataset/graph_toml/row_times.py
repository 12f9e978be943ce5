"""Reads when each row of a file happened, from when and until when it held, and when it arrived."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.jit import Array
from fewhop.core.schema.times import ALWAYS, CLOCK_SKEW, DAY, NEVER, SECOND, format_time, now
from fewhop.training.data.columns.source_table import SourceTable
from fewhop.training.data.dataset.graph_toml.history_columns import (
    ARRIVED,
    REMOVAL_ARRIVED,
    SINCE,
    UNTIL,
    read_history,
)
from fewhop.training.data.dataset.graph_toml.row_ids import RowIds
from fewhop.training.data.dataset.graph_toml.spec import SourceSpec, TableSpec
from fewhop.training.data.sources.reading import counted

_PLANNED = (
    " If these are things that are planned, name the column that says when each was planned with "
    "time."
)


class Moments(NamedTuple):
    """A column of times. An empty cell is NEVER."""

    times: Array
    dates: Array | None = None
    """A mask of the cells that have a date alone, if there are any."""

    def after(self, delay: int | None) -> Array | None:
        """Return when each has arrived: after `delay`, and for a date alone after its day's end.

        It is ALWAYS for one that does not wait, and None in the place of all if none does.
        """
        if self.dates is None and not delay:
            return None
        wait = (delay or 0) + (0 if self.dates is None else DAY * self.dates)
        return np.where((wait > 0) & (self.times != NEVER), self.times + wait, ALWAYS)


@dataclass(frozen=True, kw_only=True)
class RowTimes:
    """What `TableContent` has about the times of a table's rows."""

    times: Array | None = None
    since: Array | None = None
    until: Array | None = None
    arrived: Array | None = None
    removal_arrived: Array | None = None
    first_arrived: Array | None = None
    """When the row arrived of which each is a version. The rows that take its time wait for it."""


def read_moments(
    source: SourceTable,
    position: int,
    *,
    needed: Array | bool = True,
    clock: int | None = None,
    advice: str | None = "",
) -> Moments:
    """Read a column of times, or of dates whose times of day are in the column `clock`.

    A time that is still to come is refused with `advice`, unless that is None.
    """
    times = source.times(position, needed)
    if clock is None:
        moments = Moments(times, source.dates_alone(position, times))
    else:
        moments = Moments(source.with_clocks(position, times, clock, needed))
    if advice is not None and not source.table.exported:
        _refuse_future(source, position, moments.times, advice)
    return moments


def read_arrival(source: SourceTable, given: SourceSpec, usual: Array | None) -> Array | None:
    """Return when each row arrived: as the key `arrived` says, or else as `usual` has it."""
    if not given.arrived:
        return usual
    position = source.column(given.arrived, "arrived")
    source.assign(position, "arrived")
    times, dates = read_moments(source, position, needed=False)
    stated = times if dates is None else times + DAY * dates
    return np.where(times == NEVER, ALWAYS if usual is None else usual, stated)


def unless_in_time(arrived: Array | None) -> Array | None:
    """Return None in the place of arrivals that are all ALWAYS, which a graph need not store."""
    return None if arrived is None or (arrived == ALWAYS).all() else arrived


def read_own_times(source: SourceTable, given: TableSpec) -> Moments:
    """Read the column that the key `time` names."""
    assert given.time is not None
    position = source.column(given.time, "time")
    clock = source.column(given.clock, "time") if given.clock else None
    for each in (position, clock):
        if each is not None:
            source.assign(each, "time")
    try:
        return read_moments(source, position, clock=clock, advice=_PLANNED)
    except FewhopError as error:
        if given.time not in given.links:
            raise
        parent = given.links[given.time]
        raise FewhopError(
            f"{error} For its rows to take their time from {parent}, give that table a time."
        ) from error


def read_row_times(
    source: SourceTable, given: TableSpec, own: Moments | None, ids: RowIds | None
) -> RowTimes:
    """Read a table's versions and arrivals. `own` are its rows' times, if a column has them."""
    of_rows = own.after(given.delay) if own else None
    since, usual = None, of_rows
    if given.updated:
        position = source.column(given.updated, "updated")
        source.assign(position, "updated")
        updated = read_moments(source, position, needed=False)
        is_given = updated.times != NEVER
        since = np.where(is_given, updated.times, ALWAYS)
        waits = (ALWAYS if each is None else each for each in (updated.after(given.delay), of_rows))
        usual = np.where(is_given, *waits)
    history = read_history(source)
    since = history.get(SINCE, since)
    arrived = unless_in_time(history.get(ARRIVED, read_arrival(source, given, usual)))

    next_start = np.full(len(source) if given.until or since is not None else 0, NEVER)
    if ids and ids.positions is not None and since is not None:
        next_start = _next_starts(source, ids, since, arrived)
    until, removal_arrived = history.get(UNTIL), history.get(REMOVAL_ARRIVED)
    if given.until:
        starts = since if since is not None else own.times if own else None
        until, removal_arrived = _read_removals(source, given, starts, next_start, arrived)
    elif since is not None and until is None:
        until, removal_arrived = next_start, np.full(len(since), NEVER)
    return RowTimes(
        times=own.times if own else None,
        since=since,
        until=until,
        arrived=arrived,
        removal_arrived=removal_arrived,
        first_arrived=arrived if given.arrived or since is None else of_rows,
    )


def _refuse_future(source: SourceTable, position: int, times: Array, advice: str) -> None:
    clock = now()
    if times.max(initial=ALWAYS) <= clock + CLOCK_SKEW:
        return
    ahead = np.flatnonzero((times > clock + CLOCK_SKEW) & (times != NEVER))
    if len(ahead):
        raise FewhopError(
            f"{source.row_place(ahead[0])}: column {quoted(source.name(position))} is "
            f"{format_time(int(times[ahead[0]]))}, which is still to come: it is "
            f"{format_time(clock - clock % SECOND)} now ({counted(len(ahead), 'such row')}). A "
            f"time with no time zone is read as UTC, so check its zone and its year.{advice}"
        )


def _next_starts(source: SourceTable, ids: RowIds, since: Array, arrived: Array | None) -> Array:
    """Return when the version after each starts, or NEVER. Refuses two that have no order."""
    rows = ids.positions
    assert rows is not None
    arrived = np.full(len(since), ALWAYS) if arrived is None else arrived
    order = np.lexsort((arrived, since, rows))
    follows = rows[order[:-1]] == rows[order[1:]]
    earlier, later = order[:-1][follows], order[1:][follows]
    is_tied = (since[earlier] == since[later]) & (arrived[earlier] == arrived[later])
    for first, second in zip(earlier[is_tied], later[is_tied], strict=True):
        raise FewhopError(
            f"{source.row_place(second)}: the id {quoted(ids.distinct[int(rows[second])])} has "
            f"other values in {source.row_place(first).removeprefix(f'{source.table.name}, ')}, "
            "which hold from the same time. Keep one, or name the column that says which was "
            f"loaded later with arrived, under [{source.place}]."
        )
    starts = np.full(len(since), NEVER)
    starts[earlier] = since[later]
    return starts


def _read_removals(
    source: SourceTable,
    given: TableSpec,
    starts: Array | None,
    next_start: Array,
    arrived: Array | None,
) -> tuple[Array, Array]:
    """Return until when each version held, and when its removal arrived or else NEVER."""
    assert given.until is not None
    position = source.column(given.until, "until")
    source.assign(position, "until")
    text = source.table.text(position)
    source.table.db.execute(
        f"UPDATE {source.table.sql} SET c{position} = NULL WHERE lower({text}) = 'infinity'"
    )
    ends = read_moments(source, position, needed=False, advice=None)
    if starts is not None and len(early := np.flatnonzero(ends.times < starts)):
        raise FewhopError(
            f"{source.row_place(early[0])}: column {quoted(source.name(position))} says that the "
            f"row stopped holding before it began ({counted(len(early), 'such row')}). Check that "
            "until names the right column, and its time zone."
        )
    # Many warehouses write a version's last day or second, and start the next one right after it.
    step = SECOND if ends.dates is None else np.where(ends.dates, DAY, SECOND)
    is_removed = (ends.times <= now() + CLOCK_SKEW) & (ends.times + step < next_start)
    learnt = ends.times
    if (waited := ends.after(given.delay)) is not None:
        learnt = np.maximum(learnt, waited)
    if arrived is not None:
        learnt = np.maximum(learnt, arrived + 1)
    return np.where(is_removed, ends.times, next_start), np.where(is_removed, learnt, NEVER)
