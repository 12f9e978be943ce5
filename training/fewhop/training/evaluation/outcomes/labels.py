"""Reads a table of ids and their labels, and perhaps the time that each label is about."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.releases.release import Manifest
from fewhop.core.schema import lists
from fewhop.core.schema.columns import BOOLEANS
from fewhop.core.schema.ids import plain_id
from fewhop.core.schema.labels import NO_LABEL, code_numbers, members
from fewhop.core.schema.task import Task
from fewhop.core.schema.times import NEVER, format_time, parse_time
from fewhop.training.data.columns.labels import read_labels, read_numbers
from fewhop.training.data.dataset.edge_list.nodes import id_column
from fewhop.training.data.sources import headers
from fewhop.training.data.sources.files import Workspace
from fewhop.training.data.sources.reading import Reading, counted
from fewhop.training.data.sources.table import Cells, Table, key, listed_names, no_column
from fewhop.training.data_options import LabelKind, Options

_SEPARATORS = ";|,"
_TRUTHS = BOOLEANS | {"1": 1, "0": 0}


@dataclass(frozen=True)
class LabelFile:
    """A file of labels, with those of its columns that the user has named."""

    path: Path
    id: str | None = None
    label: tuple[str, ...] = ()
    time: str | None = None


@dataclass(frozen=True)
class LateLabels:
    """The labels of a file, with an item for each in `ids`, `values` and `times`."""

    ids: list[str]
    values: list[Any]
    """Each is a sorted tuple of classes or of items' ids, or else each is a number."""
    times: Array | None
    """The time that each label is about, if the file has times."""
    warnings: list[str]


class _Positions(NamedTuple):
    """The positions of a table's columns, by what they hold."""

    id: int
    labels: list[int]
    time: int | None


def read_late_labels(given: LabelFile, view: GraphView, manifest: Manifest) -> LateLabels:
    """Read labels for a release, from any file that could hold nodes.

    With linked tables, the file's columns are by default named as those of the task.
    """
    task = None if view.schema.plain else view.schema.task()
    kind: LabelKind = "regression" if manifest.regression else "classification"
    options = Options(id=given.id, label=given.label, kind=kind)
    reading = Reading(options, None if task else view)
    usual_names = {key(task.label), *map(key, task.label_rows.links)} if task else set()

    def is_header(row: list[str]) -> bool:
        return headers.is_node_header(options, row) or not usual_names.isdisjoint(map(key, row))

    with Workspace() as workspace:
        table = workspace.open(given.path, "the labels", is_header, reading)
        headers.settle(table, is_header(table.first_row or []), 1, [], reading)
        positions = _positions(table, given, task, reading, manifest)
        if manifest.ranking:
            values = _items(table, positions.labels, view, manifest.ranking.items)
        elif manifest.classes:
            values = _classes(table, positions.labels, reading, manifest)
        else:
            values = _numbers(table, positions.labels, reading)
        has_label = np.array([value is not None for value in values], bool)
        ids = _filled(table, positions.id, has_label, "id")
        if task or all(plain_id(each) != each for each in ids.values):
            ids = ids.mapped(map(plain_id, ids.values))
        times = None
        if positions.time is not None:
            day_first = task.label_rows.day_first if task else None
            times = _times(table, positions.time, has_label, day_first)[has_label]
    if not has_label.any():
        raise FewhopError(f"{table.name} holds no label. Check {option('label')}.")
    labels = LateLabels(
        ids=[ids.values[code] for code in ids.codes[has_label].tolist()],
        values=[value for value in values if value is not None],
        times=times,
        warnings=reading.warnings,
    )
    return _united(labels) if manifest.ranking else _without_repeats(labels, table.name)


def _positions(
    table: Table, given: LabelFile, task: Task | None, reading: Reading, manifest: Manifest
) -> _Positions:
    """Find each column by the name that the user gave, or else by the task's name for it."""
    id_position: int | None = None
    if given.id is not None:
        id_position = _named(table, given.id, "id")
    elif task:
        id_position = _first_of(table, task.label_rows.links)
    if id_position is None:
        id_position = id_column(table, None, reading, True)

    time_position = None
    if given.time is not None:
        time_position = _named(table, given.time, "time")
    elif task and task.time:
        time_position = table.find(task.time)

    labels = [_named(table, name, "label") for name in listed_names(given.label, [table])]
    if not labels:
        labels = _guessed_labels(table, task, {id_position, time_position}, manifest)
    return _Positions(id=id_position, labels=labels, time=time_position)


def _named(table: Table, name: str, named_by: str) -> int:
    """Return the position of the column that an option names, or raise if there is none."""
    position = table.find(name)
    if position is None:
        raise no_column(name, option(named_by), [table])
    return position


def _first_of(table: Table, names: Iterable[str]) -> int | None:
    """Return the position of the first of these names that a column has."""
    return next((position for position in map(table.find, names) if position is not None), None)


def _guessed_labels(
    table: Table, task: Task | None, taken: set[int | None], manifest: Manifest
) -> list[int]:
    """Find the labels by a usual name, as the only column left, or by the release's classes."""
    names = [task.label, *headers.LABEL_NAMES] if task else [*headers.LABEL_NAMES]
    if task and task.query and task.query.rank:
        names += task.query.rank, "item"
    if (position := _first_of(table, names)) is not None:
        return [position]
    left = [position for position in range(len(table.headings)) if position not in taken]
    if len(left) == 1:
        return left
    classes = set(manifest.classes)
    if manifest.multilabel:
        named_for_classes = [each for each in left if table.headings[each].name in classes]
        if len(named_for_classes) == len(classes):
            return named_for_classes

    def holds_classes(position: int) -> bool:
        values = table.cells(position).values
        return bool(values) and classes.issuperset(values)

    fitting = list(filter(holds_classes, left))
    if len(fitting) != 1:
        raise FewhopError(
            f"{table.columns()}. Name the one that holds the labels with {option('label')}."
        )
    return fitting


def _numbers(table: Table, positions: list[int], reading: Reading) -> list[Any]:
    """Return each row's number, or None if it has no label."""
    numbers = code_numbers(read_numbers(table, positions, reading))
    return [None if math.isnan(number) else number for number in numbers.tolist()]


def _items(table: Table, positions: list[int], view: GraphView, of_table: str) -> list[Any]:
    """Return the ids that each row's cell has, alone or as a list in brackets, or else None."""
    if len(positions) > 1:
        raise FewhopError(
            f"{option('label')}: a ranking's items are in one column. Name only that."
        )
    cells, labels = table.cells(positions[0]), []
    for cell in cells.values:
        items = lists.bracketed(cell)
        ids = [cell] if items is None else lists.members_of(items)
        labels.append(tuple(view.stored_id(each, of_table) for each in ids) or None)
    return [None if code < 0 else labels[code] for code in cells.codes.tolist()]


def _classes(table: Table, positions: list[int], reading: Reading, manifest: Manifest) -> list[Any]:
    """Return each row's classes as the release spells them, or None if it has no label."""
    separator = _separator(table.cells(positions[0]).values, manifest)
    reading.options = reading.options.model_copy(update={"label_separator": separator})
    labels, codes = read_labels(table, positions, reading)
    where = f"{table.name}, column {quoted(table.headings[positions[0]].name)}"
    if not manifest.multilabel and any(len(members(label)) != 1 for label in labels):
        raise FewhopError(f"{where}: a node has several labels or none, but the release gives one.")
    class_of = {name: _as_class(name, manifest) for label in labels for name in members(label)}
    if foreign := [name for name, own in class_of.items() if own not in manifest.classes]:
        problem = f"{where}: the release has no class {listed(map(quoted, foreign), 5)}"
        are_both_binary = len(class_of) == len(manifest.classes) == 2
        if len(foreign) == len(class_of) or are_both_binary:
            classes = listed(map(quoted, manifest.classes))
            raise FewhopError(
                f"{problem}. Write the labels as {classes}, or check {option('label')}."
            )
        reading.warn(f"{problem}, so it gets every such node wrong.")
    respelt = [tuple(sorted(class_of[name] for name in members(label))) for label in labels]
    return [None if code == NO_LABEL else respelt[code] for code in codes.tolist()]


def _separator(cells: list[str], manifest: Manifest) -> str | None:
    """Return what stands between the classes in a cell, which is "" if a cell is one class.

    The release's classes tell this, where a few cells could not. None leaves it to the reader.
    """
    marks = set(_SEPARATORS) & set("".join(cells))
    in_classes = set("".join(manifest.classes))
    if not marks or all(lists.bracketed(each) is not None for each in cells):
        return None
    free = (mark for mark in _SEPARATORS if mark in marks - in_classes)
    return next(free, "") if manifest.multilabel else ""


def _as_class(name: str, manifest: Manifest) -> str:
    """Return the class that `name` means. A tool may write Fraud for fraud, or true for 1."""
    if name in manifest.classes:
        return name

    def plain(text: str) -> object:
        folded = text.casefold()
        return _TRUTHS.get(folded, folded) if len(manifest.classes) == 2 else folded

    alike = [each for each in manifest.classes if plain(each) == plain(name)]
    return alike[0] if len(alike) == 1 else name


def _filled(table: Table, position: int, needed: Array, what: str) -> Cells:
    """Return a column's cells, or raise if one is empty in a row of the mask `needed`."""
    cells = table.cells(position)
    empty = np.flatnonzero(needed & (cells.codes < 0))
    if len(empty):
        ((row,),) = table.rows("n", f"LIMIT 1 OFFSET {empty[0]:d}")
        raise FewhopError(f"{table.place(row)}: the row has no {what}. Add one, or remove the row.")
    return cells


def _times(table: Table, position: int, needed: Array, day_first: bool | None) -> Array:
    """Return each row's time. Only a row outside the mask `needed` may lack one."""

    def parsed(value: str) -> int:
        try:
            return parse_time(value, day_first)
        except ValueError as error:
            problem = f"but it {str(error).partition(', not')[0]}."
            raise table.refusal(position, value, problem) from error

    cells = _filled(table, position, needed, "time")
    return cells.spread(np.array(list(map(parsed, cells.values)), np.int64), NEVER)


def _united(labels: LateLabels) -> LateLabels:
    """Make one label of all the items that a ranking's file has for an id and a time."""
    times = [None] * len(labels.ids) if labels.times is None else labels.times.tolist()
    items = defaultdict[tuple[str, int | None], set[str]](set)
    for node_id, time, value in zip(labels.ids, times, labels.values, strict=True):
        items[node_id, time].update(value)
    return LateLabels(
        ids=[node_id for node_id, _ in items],
        values=[tuple(sorted(each)) for each in items.values()],
        times=None if labels.times is None else np.array([time for _, time in items], np.int64),
        warnings=labels.warnings,
    )


def _without_repeats(labels: LateLabels, source: str) -> LateLabels:
    """Keep one of the labels for each id and time, and raise if they differ."""
    times = [None] * len(labels.ids) if labels.times is None else labels.times.tolist()
    firsts: dict[tuple[str, int | None], int] = {}
    for index, (node_id, time) in enumerate(zip(labels.ids, times, strict=True)):
        first = firsts.setdefault((node_id, time), index)
        if labels.values[first] == labels.values[index]:
            continue
        problem = f"{source}: {quoted(node_id)} has two labels"
        if time is not None:
            raise FewhopError(f"{problem} for {format_time(time)}. Keep one.")
        raise FewhopError(
            f"{problem}. Keep one, or name the column that tells them apart with {option('time')}."
        )
    kept = list(firsts.values())
    repeats = len(labels.ids) - len(kept)
    if not repeats:
        return labels
    return LateLabels(
        ids=[labels.ids[index] for index in kept],
        values=[labels.values[index] for index in kept],
        times=None if labels.times is None else labels.times[kept],
        warnings=[*labels.warnings, f"{source}: left out {counted(repeats, 'repeated label')}."],
    )
