"""Compares a whole copy of a table with the stored one, a part at a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.temporal.amounts import rounded
from fewhop.core.graph.temporal.draft import Draft
from fewhop.core.graph.temporal.keys import count_copies, hash_log_rows
from fewhop.core.graph.temporal.label_writes import LabelWriter
from fewhop.core.graph.temporal.packed import KEY, LATEST, LINKS, TIME
from fewhop.core.graph.temporal.row_writes import RowWriter
from fewhop.core.graph.temporal.snapshot import TableSnapshot
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.timing import Timing
from fewhop.core.graph.temporal.versions import Version
from fewhop.core.jit import Array
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.parsing import NamedCells
from fewhop.core.schema.times import ALWAYS, format_time

_ANY_TIME = Timing(ALWAYS, is_stated=False, rewrites=True)


class RowMatcher:
    """Says which rows of a copy a snapshot has already, and then which of its own the copy lacks.

    Beside the snapshot, it takes a few bytes for each stored row.
    """

    def __init__(self, snapshot: TableSnapshot, name: str) -> None:
        """`name` is that of a table, or of a task whose labels have a table of their own."""
        self._snapshot, self._tables, self._name = snapshot, snapshot.storage, name
        self._number = self._tables.schema.numbers[name]
        self._table = self._tables.schema.tables[self._number]
        self._is_labels = name in snapshot.schema.tasks
        if self._is_labels:
            keys = snapshot.examples(name).keys
        else:
            rows = snapshot.table(name)
            keys = rows.keys[rows.present]
        self._keys = np.sort(keys).view(np.int64)
        self._is_found = np.zeros(len(keys), bool)
        self._copies_taken = np.zeros(len(keys), np.int32)
        """For the first copy of each row of a log, how many of its copies have been matched."""

    @property
    def num_stored(self) -> int:
        """How many rows or labels stand in the snapshot."""
        return len(self._keys)

    @property
    def num_lacking(self) -> int:
        """How many of those the copy has not had so far."""
        return int((~self._is_found).sum())

    def are_stored(self, rows: Sequence[NamedCells]) -> list[bool]:
        """Say of each row, which has been cleaned, whether writing it would change nothing."""
        draft = Draft(self._tables, _ANY_TIME, extend=False)
        if self._is_labels:
            keys, stored = LabelWriter(draft, self._name, accepted=False).matches(rows)
            self.note(keys)
            return stored
        keys = self._keys_of_ids(rows) if self._table.id else self._keys_of_copies(draft, rows)
        stored = self._are_alike(draft, rows, keys)
        # The row of a log that differs is another row, so the stored one has to go.
        self.note([key for key, same in zip(keys, stored, strict=True) if same or self._table.id])
        for name, task in self._snapshot.schema.tasks.items():
            if task.in_table and task.table == self._name:
                _, labelled = LabelWriter(draft, name, accepted=False).matches(rows)
                stored = [row and label for row, label in zip(stored, labelled, strict=True)]
        return [
            same or self._is_forgotten(draft, row) for same, row in zip(stored, rows, strict=True)
        ]

    def note(self, keys: Sequence[int]) -> None:
        """Count the rows with these keys as being in the copy."""
        wanted = np.array(keys, np.int64)
        places = self._keys.searchsorted(wanted)
        inside = places < len(self._keys)
        places = places[inside]
        self._is_found[places[self._keys[places] == wanted[inside]]] = True

    def lacking(self) -> Iterator[NamedCells]:
        """Yield the cells that identify each stored row or label which the copy did not have."""
        keys = self._keys[~self._is_found]
        if self._is_labels:
            yield from self._labels_with(keys)
            return
        for handle in self._tables.find(keys).tolist():
            if self._table.id:
                content, position = self._tables.place(handle)
                yield {self._table.id: content.id(position)}
            else:
                yield self._tables.decode(handle)

    def _labels_with(self, keys: Array) -> Iterator[NamedCells]:
        examples = self._snapshot.examples(self._name)
        chosen = np.flatnonzero(np.isin(examples.keys.view(np.int64), keys))
        task, (link,) = examples.task, self._table.links
        ids = self._snapshot.table(task.table).ids(examples.rows[chosen])
        for index, row_id in zip(chosen.tolist(), ids, strict=True):
            cells = {link: row_id}
            if task.time and examples.seeds.times is not None:
                cells[task.time] = format_time(int(examples.seeds.times[index]))
            yield cells

    def _keys_of_ids(self, rows: Sequence[NamedCells]) -> list[int]:
        """Return the key of each row, or 0 if it has no id."""
        ids = (row.get(self._table.id or "") for row in rows)
        return [self._table.key(each) if isinstance(each, str) else 0 for each in ids]

    def _keys_of_copies(self, draft: Draft, rows: Sequence[NamedCells]) -> list[int]:
        """Return for each row of a log the key of a stored copy that no other has taken, or 0."""
        keys, firsts = [0] * len(rows), _first_copies(draft, self._number, rows)
        starts = self._keys.searchsorted(list(firsts.values())).tolist()
        for (index, first), start in zip(firsts.items(), starts, strict=True):
            if start == len(self._keys):
                continue
            place = start + self._copies_taken[start]
            end = first + count_copies(self._tables.stack, first)
            if place < len(self._keys) and self._keys[place] < end:
                keys[index] = int(self._keys[place])
                self._copies_taken[start] += 1
        return keys

    def _are_alike(self, draft: Draft, rows: Sequence[NamedCells], keys: list[int]) -> list[bool]:
        """Say of each row whether the one that is stored under its key has its cells."""
        histories = draft.histories(self._number, dict.fromkeys(keys, LATEST))
        writer, pairs = RowWriter(draft, self._number), dict[int, tuple[Version, Version]]()
        for index, (cells, key) in enumerate(zip(rows, keys, strict=True)):
            if (history := histories[key]) and history[-1].exists:
                with suppress(FewhopError):
                    pairs[index] = history[-1], writer.written_over(history[-1], cells)
        alike = np.zeros(len(rows), bool)
        if pairs:
            old, new = (
                draft.as_arrays(self._number, side) for side in zip(*pairs.values(), strict=True)
            )
            columns = [TIME, *range(LINKS, LINKS + len(self._table.links))]
            same_heads = (old[0][:-1, columns] == new[0][:-1, columns]).all(1)
            features = draft.reader(self._number).writer.schema()
            alike[list(pairs)] = same_heads & _have_same_values(
                features, old[1], new[1], exact=bool(self._table.id)
            )
        return list(map(bool, alike))

    def _is_forgotten(self, draft: Draft, cells: NamedCells) -> bool:
        """Say whether a row is of a log, and so old that a compaction has dropped such rows."""
        table, forgotten = self._table, self._snapshot.forgotten
        if table.id or not table.time or table.keep is None or forgotten is None:
            return False
        try:
            return draft.reader(self._number).time(cells, table.time, "") < forgotten - table.keep
        except FewhopError:
            return False


def are_in_log(tables: Tables, name: str, rows: Sequence[NamedCells]) -> list[bool]:
    """Say of each row, which has been cleaned, whether a copy of it stands in a log."""
    draft, found = Draft(tables, _ANY_TIME, extend=False), [False] * len(rows)
    for index, first in _first_copies(draft, tables.schema.numbers[name], rows).items():
        if copies := count_copies(tables.stack, first):
            found[index] = bool((tables.find(first + np.arange(copies)) >= 0).any())
    return found


def _first_copies(draft: Draft, number: int, rows: Sequence[NamedCells]) -> dict[int, int]:
    """Return the key that the first copy of each valid row of a log has, by its index."""
    writer, read = RowWriter(draft, number), {}
    for index, cells in enumerate(rows):
        with suppress(FewhopError):
            read[index] = writer.log_row(cells, "")
    if not read:
        return {}
    heads, values = draft.as_arrays(number, list(read.values()))
    features = draft.reader(number).writer.schema()
    hash_log_rows(draft.schema.tables[number], features, heads, values)
    return dict(zip(read, heads[:-1, KEY].tolist(), strict=True))


def _have_same_values(features: FeatureSchema, old: Array, new: Array, *, exact: bool) -> Array:
    """Compare float64 [rows, columns] as float32, or else with the `exact` digits of numbers.

    Those digits do not tell one row of a log from another.
    """
    numbers = [field.position for field in features.number_fields] if exact else []

    def as_stored(given: Array) -> Array:
        values, remainders = rounded(given)
        for field in features.set_fields:  # A member that is missing is one that the set lacks.
            own = values[:, field.positions]
            values[:, field.positions] = np.where(
                np.isnan(own).all(1, keepdims=True), np.nan, own == 1
            )
        return np.hstack([values, remainders[:, numbers]])

    before, after = as_stored(old), as_stored(new)
    return np.asarray(((before == after) | (np.isnan(before) & np.isnan(after))).all(1))
