"""Writes the labels of a change, whether they come under the task's name or with their rows."""

import math
from collections.abc import Sequence

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.temporal.draft import Draft, WrittenRow
from fewhop.core.graph.temporal.label_times import complete_labels
from fewhop.core.graph.temporal.segments import EXAMPLE_TIME, KEY, LINKS, SPLIT, TIME, Rows
from fewhop.core.jit import Array
from fewhop.core.schema.columns import widened
from fewhop.core.schema.kinds.base import RowValues
from fewhop.core.schema.parsing import NamedCells
from fewhop.core.schema.row_cells import NO_VALUES, CellReader
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import NEVER
from fewhop.core.schema.values import unknown_name


class LabelWriter:
    """Adds labels to a draft. An example has one, so another replaces it, and null removes it.

    In a label's head, LINKS has its row's key, EXAMPLE_TIME its example's time, and TIME says
    from when it is known.
    """

    def __init__(self, draft: Draft, *, accepted: bool) -> None:
        """A change that was `accepted` once is not asked again whether it meant what it says."""
        self._draft, self._accepted = draft, accepted
        self._schema = draft.schema
        self._task = draft.schema.graph.task()
        self._entity_times: dict[int, int] = {}
        """The time of each row of the entity table that the change has, by key."""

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
        self._entity_times = {row.head[KEY]: row.head[TIME] for row in rows}
        task = self._task
        if not task.in_table:
            return
        if task.timed and self._has_time_of_row:
            self._move_with_rows(relabelled={r.head[KEY] for r in rows if task.label in r.cells})
        labels = []
        for row in rows:
            values = self._stored_label(row.cells, row.place) if task.label in row.cells else None
            if values is None or _is_missing(values):
                self._check_not_known(row.cells, row.place, with_row=True)
                if values is None or not self._names_an_example(row.cells):
                    continue
            labels.append(self._label(row.cells, row.place, row.id, values))
        self._add(labels)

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

    def _label(self, cells: NamedCells, place: str, row_id: str, values: RowValues) -> WrittenRow:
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
        return WrittenRow(cells, place, row_id, head, values)

    def _example_time(self, cells: NamedCells, key: int, place: str) -> int:
        """Return the time of a label's example, which may be left out where it is its row's."""
        column = self._task.time
        if column is None:
            return 0
        if column not in cells and self._has_time_of_row:
            time = self._entity_times.get(key) or self._draft.tables.time_of(key)
            if time != NEVER:
                return time
        return self._reader.time(cells, column, place)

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
        tables = self._draft.tables
        (relation,) = self._schema.out_of(self._schema.label_table)
        for key, time in self._entity_times.items():
            before = tables.time_of(key)
            if before in (time, NEVER):
                continue
            for handle in tables.children(key, relation).tolist():
                if tables.cell(handle, EXAMPLE_TIME) != before:
                    continue
                self._draft.retracted.add(handle)
                if key not in relabelled:
                    (label,) = tables.taken(np.array([handle]))
                    label.rows[0, EXAMPLE_TIME] = time
                    self._replace(label.rows, label.values[None])

    def _add(self, labels: Sequence[WrittenRow]) -> None:
        if labels:
            self._replace(*self._draft.as_arrays(self._schema.label_table, labels))

    def _replace(self, heads: Array, values: Array) -> None:
        """Put labels in the place of those that their examples have. `heads` has a spare last."""
        tables = self._draft.tables
        known = heads[:-1, TIME].copy() if self._task.known else None
        complete_labels(self._schema, heads, known)
        keys = heads[:-1, KEY].tolist()
        for index, handle in enumerate(tables.find(keys).tolist()):
            if handle >= 0:
                self._draft.retracted.add(handle)
                content, position = tables.place(handle)
                before = widened(content.stored(position), values.shape[1])
                if np.array_equal(before, values[index], equal_nan=True):
                    heads[index, SPLIT] = content.rows[position, SPLIT]  # A repeat keeps its split.
        complete_labels(
            self._schema, heads, known
        )  # Without times, a label's TIME goes by its split.
        last_of_each = np.array(list({key: index for index, key in enumerate(keys)}.values()))
        kept = last_of_each[~np.isnan(values[last_of_each]).all(1)]
        self._draft.parts.append(Rows.of(heads, values).taken(kept))


def _is_missing(label: RowValues) -> bool:
    return all(map(math.isnan, label))
