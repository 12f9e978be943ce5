"""Makes one change of many writes, and sets aside those that the graph cannot take."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import TableView
from fewhop.core.schema.change import AT_CELL, Change, ParsedChange
from fewhop.core.schema.feeds import Feed, Progress, SetAside
from fewhop.core.schema.parsing import NamedCells
from fewhop.core.schema.times import CLOCK_SKEW, now
from fewhop.follow.columns import AllColumns, Columns
from fewhop.follow.source import SourcePosition
from fewhop.follow.status import Outcome
from fewhop.follow.writes import Write

MAX_SET_ASIDE = 100_000
"""Every server holds these rows in memory. Past this many, the rest wait in their source."""
_PLACE = re.compile(r"(?:(?:upsert|remove)_rows\.)?[^:]*\[\d+\]: ")
_REMEDIES = {
    'say "extend": true': "run fewhop set-aside retry with --extend",
    "give the change an at that is no earlier": "run fewhop set-aside retry once it has come",
    "Send that row first, or in the same change": "Run fewhop set-aside retry once it has",
}


class _Parsed(NamedTuple):
    """A write that has been parsed, with its place among all the writes."""

    order: int
    write: Write
    cells: NamedCells


@dataclass(frozen=True)
class Made:
    """A change that is ready to be stored."""

    change: Change
    view: TableView
    """The view that it leaves."""
    outcomes: Counter[tuple[str, Outcome]]
    set_aside: Sequence[SetAside]


class ChangeMaker:
    """Makes one change for one view."""

    def __init__(
        self,
        view: TableView,
        columns: AllColumns,
        source: str,
        *,
        copied_at: int | None = None,
        extend: bool = False,
    ) -> None:
        """Rows that were `copied_at` some time did not happen then, and old ones are a backfill.

        With `extend`, a label may be of a class that the graph lacks.
        """
        self._view, self._columns, self._source = view, columns, source
        self._copied_at, self._extend = copied_at, extend
        self._is_dated = view.schema.timed and copied_at is None
        self._reasons: dict[int, str] = {}
        """Why each write that is refused was, by its order."""
        self._outcomes = Counter[tuple[str, Outcome]]()

    def make(
        self,
        writes: Sequence[Write],
        position: SourcePosition | None,
        settled: Collection[int] = (),
    ) -> Made:
        """Return the change. The rows that have the numbers `settled` are set aside no longer."""
        rows = self._not_held(list(self._parsed(writes)))
        progress = Progress(source=self._source)
        while True:
            try:
                change, view = self._applied(self._view, rows, progress)
                break
            except FewhopError as error:
                if error.code == "too_large":
                    raise
                rows = self._without_refused(rows, error)
        self._outcomes.update(
            (row.write.table, "removed" if row.write.is_removal else "upserted") for row in rows
        )
        progress = self._progress(writes, position, settled)
        self._outcomes.update((row.table, "set_aside") for row in progress.set_aside)
        change = change.model_copy(update={"progress": progress})
        view = view.overlaid(ParsedChange(progress=progress))
        return Made(change, view, self._outcomes, progress.set_aside)

    # From writes to a change

    def _parsed(self, writes: Sequence[Write]) -> Iterator[_Parsed]:
        """Yield the writes that can be parsed, without the erased ids."""
        erased = self._view.erased
        for order, write in enumerate(writes):
            columns, cells, reason = self._columns[write.table], write.cells, write.problem
            if reason is None:
                try:
                    cells = columns.parsed(cells)
                except FewhopError as error:
                    reason = str(error).removeprefix(f"{write.table}: ")
            if erased and not self._is_kept(write, cells, columns):
                self._outcomes[write.table, "erased"] += 1
            elif reason is None:
                yield _Parsed(order, write, cells)
            else:
                self._reasons[order] = reason

    def _is_kept(self, write: Write, cells: NamedCells, columns: Columns) -> bool:
        """Do to a row, in place, what an erasure would have. Returns False if it goes.

        A row with an id of its own is another party's record too, and loses only the link.
        """
        erased, table = self._view.erased, columns.table
        if write.problem:
            return erased.isdisjoint(columns.word_keys(cells))
        links = {column for column, key in columns.id_keys(cells) if key in erased}
        if links and (not table.id or not links.isdisjoint((table.id, *table.id_parts))):
            return False
        for column in links:
            cells[column] = write.cells[column] = None
        return True

    def _not_held(self, rows: list[_Parsed]) -> list[_Parsed]:
        """Leave out the rows of logs that their source repeats from before it was followed."""
        if not any(row.write.may_be_held for row in rows):
            return rows
        doubtful, removed = defaultdict(list), set[int]()
        for row in rows:
            columns = self._columns[row.write.table]
            if not columns.is_log:
                continue
            if row.write.is_removal:  # The copy that the graph holds is then gone.
                removed.add(columns.row_hash(row.cells))
            elif row.write.may_be_held and columns.row_hash(row.cells) not in removed:
                doubtful[row.write.table].append(row)
        held = set()
        for name, own in doubtful.items():
            cells = cleaned_rows(self._view, name, [row.cells for row in own])
            found = self._view.has_log_rows(cells, name)
            held |= {row.order for row, is_held in zip(own, found, strict=True) if is_held}
        return [row for row in rows if row.order not in held] if held else rows

    def _applied(
        self, view: TableView, rows: Sequence[_Parsed], progress: Progress
    ) -> tuple[Change, TableView]:
        """Return the change that has these rows, and what it makes of `view`. It may raise."""
        upserted, removed = self._parts(rows)
        change: Change = ParsedChange.model_construct(
            upsert_rows=upserted, remove_rows=removed, progress=progress, extend=self._extend
        )
        change = view.received(view.cleaned(change))
        if self._copied_at is not None and view.schema.timed:
            change = ParsedChange.received_at(change, self._copied_at)
        return change, view.overlaid(change)

    def _parts(
        self, rows: Sequence[_Parsed]
    ) -> tuple[dict[str, list[NamedCells]], dict[str, list[NamedCells]]]:
        """Return `upsert_rows` and `remove_rows`, which a change applies in that order."""
        upserted = defaultdict[str, list[NamedCells]](list)
        removed = defaultdict[str, dict[object, list[NamedCells]]](dict)
        latest = now() + CLOCK_SKEW
        for order, write, cells in rows:
            columns = self._columns[write.table]
            id_column = columns.table.id
            if self._is_dated:
                cells[AT_CELL] = min(write.at, latest)
            if write.is_removal and columns.task:
                example = {
                    name: cells.get(name) for name in (*columns.key, AT_CELL) if name in cells
                }
                upserted[write.table].append(example | {columns.task.label: None})
            elif write.is_removal and id_column:
                removal = {name: cells[name] for name in (id_column, AT_CELL) if name in cells}
                removed[write.table].setdefault(str(cells.get(id_column)), []).append(removal)
            elif write.is_removal:
                removed[write.table][order] = [cells]
            else:
                if id_column and write.table in removed:
                    removals = removed[write.table].get(str(cells.get(id_column)))
                    cells = _brought_back(cells, removals, columns) if removals else cells
                upserted[write.table].append(cells)
        return dict(upserted), {
            name: [each for removals in by_row.values() for each in removals]
            for name, by_row in removed.items()
        }

    # Finding the rows that are refused

    def _without_refused(self, rows: list[_Parsed], error: FewhopError) -> list[_Parsed]:
        """Return the rows that are not to blame for `error`, and note why the others are."""
        self._sift(self._view, rows, error)
        kept = [row for row in rows if row.order not in self._reasons]
        if len(kept) < len(rows):
            return kept
        # Each is valid alone, but together they pass a limit, such as that on new members of sets.
        half = len(rows) // 2
        self._reasons |= {row.order: _reason(error) for row in rows[half:]}
        return rows[:half]

    def _sift(self, view: TableView, rows: list[_Parsed], error: FewhopError) -> TableView:
        """Halve rows that were refused together. Returns `view` with those that are valid."""
        if not rows:
            raise error
        if len(rows) == 1:
            self._reasons[rows[0].order] = _reason(error)
            return view
        for half in rows[: len(rows) // 2], rows[len(rows) // 2 :]:
            try:
                view = self._applied(view, half, Progress(source=self._source))[1].committed()
            except FewhopError as own_error:
                view = self._sift(view, half, own_error)
        return view

    # Setting them aside

    def _progress(
        self, writes: Sequence[Write], position: SourcePosition | None, settled: Collection[int]
    ) -> Progress:
        """Set the refused writes aside, and settle those that later ones have made pointless."""
        feed, gone = self._view.feeds.get(self._source, Feed()), set(settled)
        waiting, added = defaultdict[int, list[SetAside]](list), list[SetAside]()
        next_number = max(each.next_number for each in (feed, *self._view.feeds.values()))
        for row in feed.set_aside:
            if row.number not in gone:
                waiting[row.row_hash].append(row)
        outdated_numbers = set[int]()
        for order, write in enumerate(writes if waiting or self._reasons else ()):
            columns = self._columns[write.table]
            row_hash = 0 if write.problem else columns.row_hash(write.cells)
            earlier = waiting.get(row_hash, []) if row_hash else []
            outdated = _outdated(earlier, write, columns)
            for row in outdated:
                earlier.remove(row)
                outdated_numbers.add(row.number)
            if order in self._reasons and not (outdated and write.is_removal and columns.is_log):
                number = write.number or next_number + len(added)
                added.append(self._set_aside(write, number, self._reasons[order], row_hash))
                waiting[row_hash].append(added[-1])
        gone |= outdated_numbers
        progress = Progress(
            source=self._source,
            position=None if position is None else dict(position),
            set_aside=tuple(row for row in added if row.number not in outdated_numbers),
            settled=tuple(row.number for row in feed.set_aside if row.number in gone),
        )
        if len(feed.set_aside) - len(progress.settled) + len(progress.set_aside) > MAX_SET_ASIDE:
            raise FewhopError(
                f"Over {MAX_SET_ASIDE:,} rows would be set aside, so this one and those after it "
                f"stay in their source. The last is of {added[-1].table}: {added[-1].reason} Mend "
                "the cause, and make room with: fewhop set-aside",
                "too_many_set_aside",
            )
        return progress

    def _set_aside(self, write: Write, number: int, reason: str, row_hash: int) -> SetAside:
        columns = self._columns[write.table]
        keys = columns.word_keys(write.cells) if write.problem else set()
        keys.update(key for _, key in columns.id_keys(columns.with_id(write.cells)))
        return SetAside(
            number=number,
            table=write.table,
            cells=write.cells,
            is_removal=write.is_removal,
            is_unreadable=write.problem is not None,
            at=write.at,
            reason=reason,
            row_hash=row_hash,
            keys=tuple(sorted(keys)),
        )


def cleaned_rows(view: TableView, name: str, rows: list[NamedCells]) -> list[NamedCells]:
    """Return parsed rows with their ids as stored and their parents' times, where there are any."""
    try:
        change = ParsedChange.model_construct(upsert_rows={name: rows})
        return view.cleaned(change).upsert_rows[name]
    except FewhopError:
        if len(rows) == 1:
            return rows
        half = len(rows) // 2
        return cleaned_rows(view, name, rows[:half]) + cleaned_rows(view, name, rows[half:])


def _brought_back(cells: NamedCells, removals: list[NamedCells], columns: Columns) -> NamedCells:
    """Return a row that the same change has removed earlier, so that it keeps none of its past.

    The removal is applied after it. One from an earlier time takes its place in the row's history.
    Any other would end the new row, or the labels that are its columns, and so is dropped.
    """
    if columns.labelled_by or removals[-1].get(AT_CELL) == cells.get(AT_CELL):
        removals.pop()
    return dict.fromkeys((*columns.table.links, *columns.table.features.fields)) | cells


def _outdated(earlier: list[SetAside], write: Write, columns: Columns) -> list[SetAside]:
    """Return those of a row's writes that were set aside, and that a later one makes pointless."""
    if columns.is_log:  # Its removal cancels one copy that never came in.
        copies = (row for row in earlier if not row.is_removal)
        return list(islice(copies, 1)) if write.is_removal else []
    return [
        row
        for row in earlier
        if row.at <= write.at and (write.is_removal or row.cells.keys() <= write.cells.keys())
    ]


def _reason(error: FewhopError) -> str:
    """Return a refusal without its place in the change, and with a follower's way out."""
    reason = _PLACE.sub("", str(error), count=1)
    for for_a_change, for_a_follower in _REMEDIES.items():
        reason = reason.replace(for_a_change, for_a_follower)
    return reason
