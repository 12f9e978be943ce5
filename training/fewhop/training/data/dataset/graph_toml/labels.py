"""Reads a task's labels: whose they are, when each was due and became known, and its split."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.building import examples_of_labels
from fewhop.core.graph.data import NO_ROW, Examples, LabelContent
from fewhop.core.jit import Array
from fewhop.core.schema.compound import parent_time_name
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.labels import NO_LABEL
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.task import Split, Task
from fewhop.core.schema.times import ALWAYS, NEVER
from fewhop.training.data.columns import splits
from fewhop.training.data.columns.ids import IdColumn
from fewhop.training.data.columns.labels import LabelColumn, read_label_column
from fewhop.training.data.columns.missing import without_gaps
from fewhop.training.data.columns.source_table import SourceTable
from fewhop.training.data.dataset.graph_toml import history_columns
from fewhop.training.data.dataset.graph_toml.links import LinkedTable, LiveRows
from fewhop.training.data.dataset.graph_toml.row_times import (
    Moments,
    read_arrival,
    read_moments,
    unless_in_time,
)
from fewhop.training.data.dataset.graph_toml.spec import GraphSpec, TaskSection, spelling_keys
from fewhop.training.data.example_times import lacking_split, split_between, split_by_time
from fewhop.training.data.sources.reading import Reading, counted
from fewhop.training.data.sources.table import Cells


@dataclass(frozen=True, kw_only=True)
class TaskLabels:
    """The rows of a file that have a label, before their ids are looked up in the task's table."""

    task: Task
    ids: IdColumn
    """The id in each row of the file, whether or not that has a label."""
    file_rows: Array
    """The position of each label's row in the file."""
    labels: LabelColumn
    times: Array | None
    """When each was due, if a column says so. Otherwise it is the time of the labelled row."""
    known_at: Array | None
    split: Array | None
    """The `Split` of each, if a column states it."""
    arrived: Array | None
    """When each arrived or ALWAYS, as far as that does not depend on the labelled row."""
    history: dict[str, Array]
    """The columns of `history_columns` that an export has."""
    is_in_rows: bool
    """Whether the file is that of the task's table."""
    valid_from: int | None
    test_from: int | None

    @property
    def place(self) -> str:
        return f"tasks.{self.task.name}"

    @property
    def values(self) -> Array:
        """A number for each label, which is the same for labels that are."""
        return self.labels.codes if self.labels.exact is None else self.labels.exact

    def quoted_id(self, index: int) -> str:
        """Return the id of one label's row, for a message."""
        return quoted(self.ids.at(self.file_rows[index]))


# Reading the file


def has_labels(source: SourceTable, spec: GraphSpec, name: str) -> bool:
    """Say whether any row has a label for the task `name`, or says when one became known."""
    table, task = source.table, spec.tasks[name]
    label, known = table.find(task.label or ""), table.find(task.known or "")
    if label is not None and table.cells(label).values:
        return True
    times = table.find(task.time or ""), table.find(spec.tables[task.table].time or "")
    if known is None or known in times:
        return False
    return bool(without_gaps(table.cells(known), source.reading).values)


def read_task(source: SourceTable, spec: GraphSpec, name: str, *, is_new: bool) -> TaskLabels:
    """Read the labels of the task `name`. `source` is the task's own file, or else its table.

    The task `is_new` unless the labels are meant for a graph that exists.
    """
    given, place = spec.tasks[name], f"tasks.{name}"
    row_time, is_in_rows = spec.time_name(given.table), given.file is None
    if is_in_rows and (link := spec.time_from(given.table)):
        row_time = parent_time_name(source.name(source.column(link, "time")))
    in_table = is_in_rows or bool(source.table.exported and source.table.exported.labels_in_table)
    delay = given.delay
    if is_in_rows and delay is None and not given.arrived:  # They are loaded with their rows.
        delay = spec.tables[given.table].delay
    with _read_by(source, place, given):
        positions = _find_columns(source, spec, name)
        names = {role: source.name(position) for role, position in positions.items()}

        regression = given.kind == "regression"
        labels = read_label_column(
            source, [positions["label"]], regression=regression, is_new=is_new
        )
        labelled = labels.codes != NO_LABEL
        if labels.kind == "multilabel" and not any(labels.classes):
            labelled[:] = False  # Every cell is an empty list, so there is no class to predict.
        if "known" in positions:
            _check_known_have_labels(source, positions, labelled, row_time)
        if not labelled.any():
            raise FewhopError(
                f"{place}.label: column {quoted(names['label'])} of {source.table.name} is empty. "
                "Name the column to predict."
            )

        split = None
        if "split" in positions and not given.split_keys:
            split = splits.from_words(source.table, positions["split"], source.reading)
            if split is None:
                raise FewhopError(
                    f"{place}.split: column {quoted(names['split'])} must hold train, valid and "
                    "test. To split by time, have no such column."
                )
        ids = source.ids(positions["id"])
        source.require_cells(positions["id"], ids.present() | ~labelled, "id")
        times = known = arrived = None
        if "time" in positions:
            clock = positions.get("clock")
            times = read_moments(source, positions["time"], needed=labelled, clock=clock).times
        if "known" in positions:
            known = read_moments(source, positions["known"], needed=labelled, advice=None)
            arrived = known.after(delay)
        arrived = read_arrival(source, given, arrived)
        history = {} if is_in_rows else history_columns.read_history(source)

        label_rows = TableSchema(
            name=name,
            time=names.get("time", row_time),
            clock=names.get("clock") if "time" in names else spec.tables[given.table].clock,
            arrived=names.get("arrived"),
            delay=delay or None,
            links={names["id"]: given.table},
            ignored=() if in_table else tuple(map(source.name, source.unread)),
            allowed=given.allow,
            keep=given.keep,
            day_first=source.day_first,
            decimal=source.decimal,
            missing=source.reading.options.missing or (),
        )
    task = Task(
        name=name,
        kind=labels.kind,
        table=given.table,
        label_rows=label_rows,
        label=names["label"],
        known=names.get("known"),
        known_after=given.known_after,
        split=names.get("split"),
        in_table=in_table,
    )
    return TaskLabels(
        task=task,
        ids=ids,
        file_rows=np.flatnonzero(labelled),
        labels=labels[labelled],
        times=None if times is None else times[labelled],
        known_at=None if known is None else known.times[labelled],
        arrived=None if arrived is None else arrived[labelled],
        history={name: column[labelled] for name, column in history.items()},
        is_in_rows=is_in_rows,
        split=None if split is None else split[labelled],
        valid_from=given.valid_from,
        test_from=given.test_from,
    )


@contextmanager
def _read_by(source: SourceTable, place: str, task: TaskSection) -> Iterator[None]:
    """Have a task's options hold over those of its table meanwhile, and messages name the task."""
    own_place, own_options = source.place, source.reading.options
    stated = task.options.model_dump(exclude_unset=True)
    source.place, source.reading.options = place, own_options.model_copy(update=stated)
    try:
        with spelling_keys(place):
            yield
    finally:
        source.place, source.reading.options = own_place, own_options


def _find_columns(source: SourceTable, spec: GraphSpec, name: str) -> dict[str, int]:
    """Return the positions of the task's columns, by their roles."""
    task = spec.tasks[name]
    table = spec.tables[task.table]

    def if_present(column: str | None) -> str | None:
        return column if column and source.table.find(column) is not None else None

    time, clock = task.time, task.clock
    if time is None or (time == spec.time_from(task.table) and not task.has_source):
        time = if_present(spec.time_name(task.table))
        clock = table.clock if time else None
    columns = {
        "id": task.id or table.id or "id",
        "label": task.label,
        "known": task.known or None,
        "time": time,
        "clock": clock,
        "arrived": task.arrived,
        "split": task.split or if_present("split"),
    }
    if task.label in (columns["id"], columns["time"], columns["split"]):
        raise FewhopError(
            f"{source.place}.label: {quoted(task.label)} is also its id, time or split. Name the "
            "column to predict."
        )
    positions = {
        role: source.column(column, "time" if role == "clock" else role)
        for role, column in columns.items()
        if column is not None
    }
    for role, position in positions.items():
        source.assign(position, role)
    return positions


def _check_known_have_labels(
    source: SourceTable, positions: dict[str, int], labelled: Array, row_time: str | None
) -> None:
    """Refuse a row that has no label, and says when it became known. `positions` are by role."""
    known = positions["known"]
    if known in (positions.get("time"), source.table.find(row_time or "")):
        return
    dated = without_gaps(source.table.cells(known), source.reading).codes >= 0
    lacking = np.flatnonzero(dated & ~labelled)
    if len(lacking):
        raise FewhopError(
            f"{source.row_place(lacking[0])}: column {quoted(source.name(known))} says when a "
            f"label became known, but column {quoted(source.name(positions['label']))} has none "
            f"({counted(len(lacking), 'such row')}). Add the label, or empty the cell."
        )


# Making examples of them


def resolve_labels(
    given: TaskLabels,
    schema: GraphSchema,
    table: LinkedTable,
    live: LiveRows | None,
    reading: Reading,
) -> LabelContent:
    """Give each label its row of the task's `table`, its time and its split, and drop repeats."""
    rows, row_times = _find_rows(given, table, live, reading)
    times = None
    if given.task.timed:
        times = row_times if given.times is None else given.times
        _check_order(given, times, row_times, reading)
    labels = LabelContent(
        rows=rows,
        classes=given.labels.classes,
        codes=given.labels.codes,
        split=np.full(len(rows), Split.WRITTEN, np.int32),  # as a merge leaves them
        times=times,
        known_at=given.known_at,
        exact=given.labels.exact,
        since=given.history.get(history_columns.SINCE),
        until=given.history.get(history_columns.UNTIL),
        removal_arrived=given.history.get(history_columns.REMOVAL_ARRIVED),
    )
    examples = examples_of_labels(schema, table.all_ids(), labels)
    if examples.known_at is not None:
        arrived = _arrival(given, table, examples.known_at)
        labels, examples = replace(labels, arrived=arrived), replace(examples, arrived=arrived)
    if labels.since is not None:
        first = np.arange(len(rows))
    elif given.is_in_rows and table.timing.since is not None:
        of_row = given.task.time == table.schema.time != table.schema.updated
        first = _one_of_versions(given, table, rows if of_row else examples.keys)
    else:
        first = _first_of_each_example(given, examples.keys, reading)
    if reading.merging:
        return labels[first]
    return replace(labels[first], split=_choose_splits(given, examples, first))


def _find_rows(
    given: TaskLabels, table: LinkedTable, live: LiveRows | None, reading: Reading
) -> tuple[Array, Array]:
    """Return the position and the time of each label's row. It is NEVER if only links name it."""
    rows, absent = table.find(given.ids)
    rows, absent = rows[given.file_rows], Cells(absent.values, absent.codes[given.file_rows])
    times = np.append(table.times_by_id(), NEVER)[rows]

    # Only a link or the live graph can name the other ids.
    others = np.flatnonzero(rows == NO_ROW)
    codes, index_of_other = np.unique(absent.codes[others], return_inverse=True)
    ids = [absent.values[code] for code in codes.tolist()]
    other_times = np.full(len(ids), NEVER)
    if live and ids:
        stored = np.flatnonzero(live.has(table.schema.name, ids))
        stored_ids = [ids[index] for index in stored.tolist()]
        table.add_named(stored_ids)
        other_times[stored] = live.times(table.schema.name, stored_ids)
    if given.ids.table.exported:  # A change may have labelled an id that nothing else names.
        table.add_named(ids)
    other_rows = np.array([table.named.get(each, NO_ROW) for each in ids], np.int32)
    rows[others], times[others] = other_rows[index_of_other], other_times[index_of_other]

    needs_row_time = given.task.timed and given.times is None
    lacking = np.flatnonzero((other_rows == NO_ROW) | (needs_row_time & (other_times == NEVER)))
    if len(lacking):
        raise FewhopError(
            f"{given.place}: {table.schema.name} has no row for "
            f"{counted(len(lacking), 'labelled id')}, such as "
            f"{listed(quoted(ids[index]) for index in lacking[:3])}. Add the rows, or remove the "
            "labels."
        )
    only_named = np.flatnonzero(other_times == NEVER)
    if len(only_named) and (len(table) or len(only_named) < len(ids)):
        reading.warn(
            f"{given.place}: only links name {counted(len(only_named), 'labelled id')}, such as "
            f"{quoted(ids[only_named[0]])}. Such an example has no values of its own."
        )
    return rows, times


def _check_order(given: TaskLabels, due: Array, row_times: Array, reading: Reading) -> None:
    """Check that a row comes before its label is due, and that before the label is known."""
    if given.known_at is not None:
        early = np.flatnonzero(given.known_at < due)
        if len(early):
            raise FewhopError(
                f"{given.place}.known: {counted(len(early), 'label')} would be known before being "
                f"due, such as that of {given.quoted_id(early[0])}. Check that time and known are "
                "not swapped, and their zones."
            )
    early = np.flatnonzero((due < row_times) & (row_times != NEVER))
    if len(early):
        reading.warn(
            f"{given.place}: {counted(len(early), 'label')} came before the time of the row "
            f"itself, such as that of {given.quoted_id(early[0])}. Such an example sees none of "
            "its row's values."
        )


def _arrival(given: TaskLabels, table: LinkedTable, known_at: Array) -> Array | None:
    """Return when each label arrived, or None if all did as soon as they were known."""
    if history_columns.ARRIVED in given.history:
        return unless_in_time(given.history[history_columns.ARRIVED])
    found = [given.arrived, Moments(known_at).after(given.task.label_rows.delay)]
    if given.is_in_rows:  # Such a label is there no sooner than the version that has it.
        of_rows = table.timing.since, table.timing.arrived
        found += [each[given.file_rows] for each in of_rows if each is not None]
    arrived = np.full(len(known_at), ALWAYS)
    for each in found:
        if each is not None:
            arrived = np.where(each > known_at, np.maximum(arrived, each), arrived)
    return unless_in_time(arrived)


def _one_of_versions(given: TaskLabels, table: LinkedTable, example_keys: Array) -> Array:
    """Return the index of each example's label, where the versions of its row all have one.

    The last version's label counts. It is taken from the version since which it has been so.
    """
    since, arrived = table.timing.since, table.timing.arrived
    assert since is not None
    arrived = since if arrived is None else arrived
    order = np.lexsort((arrived[given.file_rows], since[given.file_rows], example_keys))
    keys, values = example_keys[order], given.values[order]
    is_new = np.append(True, (keys[1:] != keys[:-1]) | (values[1:] != values[:-1]))
    order, keys = order[is_new], keys[is_new]
    return np.sort(order[np.append(keys[1:] != keys[:-1], True)])


def _first_of_each_example(given: TaskLabels, keys: Array, reading: Reading) -> Array:
    """Return the index of each example's first label. Any further ones have to agree with it."""
    _, first, example = np.unique(keys, return_index=True, return_inverse=True)
    values = given.values
    differing = np.flatnonzero(values != values[first][example])
    if len(differing):
        raise FewhopError(
            f"{given.place}: {given.quoted_id(differing[0])} has two labels for one time. Keep "
            "one, or name the column that tells them apart with time."
        )
    if repeats := len(keys) - len(first):
        reading.warn(f"{given.place}: left out {counted(repeats, 'repeated label')}.")
    return np.sort(first)


def _choose_splits(given: TaskLabels, examples: Examples, kept: Array) -> Array:
    """Return the split of the `kept` examples: as a column states it, or by time, or by lot."""
    assert examples.seeds.times is not None
    due = examples.seeds.times[kept]
    if given.split is not None:
        if not (given.split[kept] == Split.VALID).any():
            raise FewhopError(
                f"{given.place}.split: no label is for validation. Mark some as valid, or have no "
                "such column."
            )
        return np.asarray(given.split[kept])
    if examples.known_at is None:
        return splits.by_lot(given.labels.strata()[kept], examples.keys[kept], seed=0)
    held = examples.known_at
    if examples.arrived is not None:
        held = np.maximum(held, examples.arrived)
    if given.valid_from is not None or given.test_from is not None:
        split = split_between(due, held[kept], given.valid_from, given.test_from)
        if problem := lacking_split(due, split):
            raise FewhopError(f"{given.place}: {problem} Check valid_from and test_from.")
        return split
    try:
        return split_by_time(due, held[kept])
    except FewhopError as error:
        raise FewhopError(f"{given.place}: {error}", error.code) from error
