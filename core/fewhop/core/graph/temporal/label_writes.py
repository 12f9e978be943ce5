"""Writes the labels of a change, whether they come under the task's name or with their rows."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.temporal.draft import Draft
from fewhop.core.graph.temporal.label_times import complete_labels
from fewhop.core.graph.temporal.packed import EXAMPLE_TIME, KEY, LINKS, SPLIT, TIME
from fewhop.core.graph.temporal.row_writes import WrittenRow
from fewhop.core.graph.temporal.versions import Version, supersede
from fewhop.core.schema.kinds.base import RowValues
from fewhop.core.schema.parsing import NamedCells
from fewhop.core.schema.row_cells import NO_VALUES, CellReader
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, NEVER
from fewhop.core.schema.values import padded, unknown_name


class _Label(NamedTuple):
    """A label of a change. Its values are all missing if it takes the stored one away."""

    version: Version
    cells: NamedCells
    place: str


class LabelWriter:
    """Adds a task's labels to a draft. An example has one: another replaces it, null removes it.

    In a label's head, LINKS has its row's key, EXAMPLE_TIME its example's time, and TIME says
    from when it is known. A label that was replaced stays as an earlier version, for the examples
    that read it before the other was known or had arrived.
    """

    def __init__(self, draft: Draft, task: str, *, accepted: bool) -> None:
        """A change that was `accepted` once is not asked again whether it meant what it says."""
        self._draft, self._accepted = draft, accepted
        self._schema = draft.schema.for_task(task)
        self._task = self._schema.graph.task()
        self._entity_rows: dict[int, list[Version]] = {}
        """The history of each row of the entity table that the change has, by key."""

    def write(self, given: Sequence[NamedCells], place: str) -> None:
        """Write the parsed rows that were sent under the task's name."""
        task, (link,) = self._task, self._task.label_rows.links
        places = self._draft.checked_places(self._schema.label_table, given, place)
        labels = []
        for cells, own_place in zip(given, places, strict=True):
            if task.label not in cells:
                raise FewhopError(
                    f"{own_place}: column {quoted(task.label)} is missing. To take a label away, "
                    "send null."
                )
            values = self._stored_label(cells, own_place)
            if _is_missing(values):
                self._check_not_known(cells, own_place, with_row=False)
            row_id = self._reader.id(cells, link, own_place)
            labels.append(self._label(cells, own_place, row_id, values))
        self._add(labels)

    def follow_entity_rows(self, rows: Sequence[WrittenRow]) -> None:
        """Note the rows that were written to the entity table, and write any labels among them."""
        self._entity_rows = {row.key: row.history for row in rows}
        task = self._task
        if not task.in_table:
            return
        if task.timed and self._has_time_of_row:
            self._move_with_rows(relabelled={row.key for row in rows if task.label in row.cells})
        labels = []
        for row in rows:
            values = self._stored_label(row.cells, row.place) if task.label in row.cells else None
            if values is None or _is_missing(values):
                self._check_not_known(row.cells, row.place, with_row=True)
                if values is None or not self._names_an_example(row.cells):
                    continue
            labels.append(self._label(row.cells, row.place, row.id, values))
        self._add(labels)

    def matches(self, given: Sequence[NamedCells]) -> tuple[list[int], list[bool]]:
        """Return the keys of the examples that rows name, and whether each row's label is stored.

        The rows are those of the task's own table, or else of the entity table. Nothing is written.
        """
        task, (column,) = self._task, self._task.label_rows.links
        if task.in_table:
            column = self._schema.tables[self._schema.entity_table].id or column
        labels, stored = {}, [cells.get(task.label) is None for cells in given]
        for index, cells in enumerate(given):
            with suppress(FewhopError):
                if task.label in cells:
                    values, row_id = (
                        self._stored_label(cells, ""),
                        self._reader.id(cells, column, ""),
                    )
                    labels[index] = self._label(cells, "", row_id, values)
        histories = self._histories_of(list(labels.values())) if labels else []
        for (index, label), history in zip(labels.items(), histories, strict=True):
            new, last = label.version, history[-1] if history else None
            if last is None or _is_missing(new.values):
                stored[index] = _is_missing(new.values) and _is_missing(last.values if last else ())
            else:
                is_known_alike = not task.timed or last.head[TIME] == new.head[TIME]
                stored[index] = is_known_alike and _are_alike(last.values, new.values)
        return [label.version.head[KEY] for label in labels.values()], stored

    @property
    def _reader(self) -> CellReader:
        return self._draft.reader(self._schema.label_table)

    @property
    def _has_time_of_row(self) -> bool:
        """Whether the column of an example's time is that of its row's own."""
        return self._task.time == self._schema.tables[self._schema.entity_table].time

    def _stored_label(self, cells: NamedCells, place: str) -> RowValues:
        """Return the numbers that are stored for a row's label. Raises for an unknown class."""
        name, writer = self._task.label, self._reader.writer
        values = writer.write_row(NO_VALUES, {name: cells[name]}, place)
        if writer.additions and not self._draft.extend:
            known = self._task.label_rows.features.fields[name].choices
            new = writer.schema().fields[name].choices[len(known)]
            raise unknown_name("class", new, sorted(known), place)
        return values

    def _label(self, cells: NamedCells, place: str, row_id: str, values: RowValues) -> _Label:
        """Make the label of one row. Its TIME is only the `known` column's so far, if any."""
        task = self._task
        head = self._draft.blank_head(self._schema.label_table, time=0)
        head[LINKS] = self._draft.link(self._schema.entity_table, row_id)
        head[EXAMPLE_TIME] = self._example_time(cells, head[LINKS], place)
        head[SPLIT] = Split.WRITTEN.value
        if task.known and not _is_missing(values):
            head[TIME] = self._reader.time(cells, task.known, place)
            if task.timed and head[TIME] < head[EXAMPLE_TIME]:
                raise FewhopError(
                    f"{place}: column {quoted(task.known)} is before the time of the label's "
                    "example. Check that the two are not swapped, and their zones."
                )
        return _Label(Version("", head, values), cells, place)

    def _example_time(self, cells: NamedCells, key: int, place: str) -> int:
        """Return the time of a label's example, which may be left out where it is its row's."""
        column = self._task.time
        if column is None:
            return 0
        if column not in cells and self._has_time_of_row:
            written = self._entity_rows.get(key)
            time = _last_time(written) if written else self._draft.tables.time_of(key)
            if time != NEVER:
                return time
        return self._draft.timing.checked_time(self._reader, cells, column, place)

    def _names_an_example(self, cells: NamedCells) -> bool:
        """Say whether a row of the entity table tells which example its label would be of."""
        return self._has_time_of_row or bool(self._task.time and cells.get(self._task.time))

    def _check_not_known(self, cells: NamedCells, place: str, *, with_row: bool) -> None:
        """Refuse a row that has no label, and yet says when its label became known.

        It is most likely a slip, and would take the stored label away. That does not hold where
        the same column has the example's time, or that of the row which the label comes with.
        """
        task = self._task
        if self._accepted or task.known is None or cells.get(task.known) is None:
            return
        entity_time = self._schema.tables[self._schema.entity_table].time
        if task.known == task.time or (with_row and task.known == entity_time):
            return
        raise FewhopError(
            f"{place}: column {quoted(task.known)} says when a label became known, but "
            f"column {quoted(task.label)} has none. Send both, or leave the time out."
        )

    def _move_with_rows(self, relabelled: set[int]) -> None:
        """Let a label that has its row's time follow, where the change corrects that time.

        Left behind, it would be a second example, and an input to its own row's. That of a row
        which is `relabelled` only goes.
        """
        tables, number = self._draft.tables, self._schema.label_table
        moved = []
        for key, written in self._entity_rows.items():
            before, time = tables.time_of(key), _last_time(written)
            if before in (time, NEVER):
                continue
            for handle in tables.children(key, self._schema.label_relation).tolist():
                if tables.cell(handle, EXAMPLE_TIME) != before:
                    continue
                label_key = tables.cell(handle, KEY)
                history = self._draft.histories(number, {label_key: ALWAYS})[label_key]
                label = Version("", history[-1].head.copy(), history[-1].values)
                label.head[EXAMPLE_TIME] = time
                self._take_away(history)
                if key not in relabelled:
                    moved.append(_Label(label, cells={}, place=""))
        self._add(moved)

    def _add(self, labels: Sequence[_Label]) -> None:
        """Put labels in the place of those that their examples have."""
        if not labels:
            return
        for label, history in zip(labels, self._histories_of(labels), strict=True):
            self._draft.turn_to(label.cells)
            if _is_missing(label.version.values):
                self._take_away(history)
            else:
                self._replace(history, label)
        self._draft.turn_to({})

    def _histories_of(self, labels: Sequence[_Label]) -> list[list[Version]]:
        """Give labels their keys and their times, and return the history of each one's example."""
        number, versions = self._schema.label_table, [label.version for label in labels]
        heads, _ = self._draft.as_arrays(number, versions)
        complete_labels(self._schema, heads, heads[:-1, TIME].copy() if self._task.known else None)
        histories = self._draft.histories(number, dict.fromkeys(heads[:-1, KEY].tolist(), ALWAYS))
        for version, head in zip(versions, heads.tolist(), strict=False):
            version.head = head
        return [histories[version.head[KEY]] for version in versions]

    def _take_away(self, history: list[Version]) -> None:
        timing = self._draft.timing
        if timing.rewrites:
            history.clear()
        elif history:
            supersede(history, self._draft.ending(history[-1], since=ALWAYS, arrived=timing.at))

    def _replace(self, history: list[Version], label: _Label) -> None:
        """Have a label take the place of the last one, from when it is known."""
        timing, new, last = self._draft.timing, label.version, history[-1] if history else None
        is_repeat = last is not None and _are_alike(last.values, new.values)
        if last is not None and is_repeat:
            if not self._task.timed or last.head[TIME] == new.head[TIME]:
                return
            new.head[SPLIT] = last.head[SPLIT]
        known = new.head[TIME]
        if self._task.timed:
            new.arrived = timing.arrival(
                self._reader, label.cells, label.place, own=known, column=self._task.known
            )
        if timing.rewrites or last is None:
            history[:] = [new]
            return
        # A repeat with another time only corrects when the label became known.
        new.since = ALWAYS if is_repeat else known
        if is_repeat or known <= last.head[TIME]:
            new.arrived = max(new.arrived, timing.at)
        supersede(history, new)


def _last_time(history: Sequence[Version]) -> int:
    """Return the time that a row has in the last of its versions that is no removal."""
    return next(each.head[TIME] for each in reversed(history) if each.exists)


def _are_alike(stored: RowValues, label: RowValues) -> bool:
    if stored == label:  # This is the usual case, and NumPy takes many times as long over it.
        return True
    width = max(len(stored), len(label))
    return np.array_equal(padded(stored, width), padded(label, width), equal_nan=True)


def _is_missing(label: Sequence[float]) -> bool:
    return all(map(math.isnan, label))
