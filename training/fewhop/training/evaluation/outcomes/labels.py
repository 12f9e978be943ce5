"""Reads a table of ids and their labels, and perhaps the time that each label is about."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.releases.release import Manifest
from fewhop.core.schema import lists
from fewhop.core.schema.columns import BOOLEANS
from fewhop.core.schema.ids import plain_id
from fewhop.core.schema.labels import code_numbers, members
from fewhop.core.schema.times import NEVER, format_time, parse_time
from fewhop.training.data.columns.labels import read_labels, read_numbers
from fewhop.training.data.dataset.edge_list.nodes import id_column
from fewhop.training.data.sources import headers
from fewhop.training.data.sources.files import Workspace
from fewhop.training.data.sources.reading import Reading, counted
from fewhop.training.data.sources.table import Cells, Table, key, listed_names, no_column
from fewhop.training.data_options import Options

_SEPARATORS = ";|,"
_TRUTHS = BOOLEANS | {"1": 1, "0": 0}


@dataclass(frozen=True)
class LabelFile:
    """With the columns that the user has named."""

    path: Path
    id: str | None = None
    label: tuple[str, ...] = ()
    time: str | None = None


@dataclass(frozen=True)
class LateLabels:
    ids: list[str]
    values: list[Any]
    """For each, its classes as a tuple, or its number."""
    times: Array | None
    warnings: list[str]


def read_late_labels(given: LabelFile, view: GraphView, manifest: Manifest) -> LateLabels:
    """Read any file that could hold nodes. Its columns are by default those of the task."""
    task = None if view.schema.plain else view.schema.task()
    id_columns = list(task.label_rows.links) if task else []
    kind: Literal["classification", "regression"] = (
        "regression" if manifest.regression else "classification"
    )
    options = Options(id=given.id, label=given.label, kind=kind)
    reading = Reading(options, None if task else view)
    usual = {key(task.label), *map(key, id_columns)} if task else set()

    def is_header(row: list[str]) -> bool:
        return headers.is_node_header(options, row) or not usual.isdisjoint(map(key, row))

    with Workspace() as workspace:
        table = workspace.open(given.path, "the labels", is_header, reading)
        headers.settle(table, is_header(table.first_row or []), 1, [], reading)
        find = partial(_column, table)
        id_position = find("--id", given.id, *id_columns)
        id_position = id_column(table, None, reading, True) if id_position is None else id_position
        time_position = find("--time", given.time, task.time if task else None)
        named = [find("--label", name) for name in listed_names(given.label, [table])]
        if not (label_positions := [index for index in named if index is not None]):
            default = task.label if task else None
            label_positions = _label_columns(table, default, {id_position, time_position}, manifest)
        values = _values(table, label_positions, reading, manifest)
        kept = np.array([value is not None for value in values], bool)
        ids = _filled(table, id_position, kept, "id")
        if task or all(plain_id(each) != each for each in ids.values):
            ids = ids.mapped(map(plain_id, ids.values))
        times = None
        if time_position is not None:
            times = _times(table, time_position, kept, task.label_rows.day_first if task else None)[
                kept
            ]
    if not kept.any():
        raise FewhopError(f"{table.name} holds no label. Check --label.")
    found = LateLabels(
        [ids.values[code] for code in ids.codes[kept].tolist()],
        [value for value in values if value is not None],
        times,
        reading.warnings,
    )
    return _without_repeats(found, table.name)


def _column(table: Table, flag: str, name: str | None, *usual: str | None) -> int | None:
    if name is None:
        found = (table.find(each) for each in usual if each)
        return next((index for index in found if index is not None), None)
    if (index := table.find(name)) is None:
        raise no_column(name, flag, [table])
    return index


def _label_columns(
    table: Table, usual: str | None, taken: set[int | None], manifest: Manifest
) -> list[int]:
    """By its name, or as the only one left, or by holding the release's classes."""
    if (index := _column(table, "--label", None, usual, *headers.LABEL_NAMES)) is not None:
        return [index]
    if len(left := [index for index in range(len(table.headings)) if index not in taken]) == 1:
        return left
    if manifest.multilabel:
        flags = [index for index in left if table.headings[index].name in manifest.classes]
        if len(flags) == len(manifest.classes):
            return flags
    classes = set(manifest.classes)
    fitting = [index for index in left if set() < set(table.cells(index).values) <= classes]
    if len(fitting) != 1:
        raise FewhopError(f"{table.columns()}. Name the one that holds the labels with --label.")
    return fitting


def _values(table: Table, positions: list[int], reading: Reading, manifest: Manifest) -> list[Any]:
    if manifest.regression:
        numbers = code_numbers(read_numbers(table, positions, reading))
        return [None if value != value else value for value in numbers.tolist()]
    separator = _separator(table.cells(positions[0]).values, manifest)
    reading.options = reading.options.model_copy(update={"label_separator": separator})
    labels, codes = read_labels(table, positions, reading)
    where = f"{table.name}, column {quoted(table.headings[positions[0]].name)}"
    if not manifest.multilabel and any(len(members(label)) != 1 for label in labels):
        raise FewhopError(f"{where}: a node has several labels or none, but the release gives one.")
    spelt = {name: _as_class(name, manifest) for label in labels for name in members(label)}
    if foreign := [name for name, own in spelt.items() if own not in manifest.classes]:
        problem = f"{where}: the release has no class {listed(map(quoted, foreign), 5)}"
        if len(foreign) == len(spelt) or (len(spelt) == 2 == len(manifest.classes)):
            classes = listed(map(quoted, manifest.classes))
            raise FewhopError(f"{problem}. Write the labels as {classes}, or check --label.")
        reading.warn(f"{problem}, so it gets every such node wrong.")
    named = [*(tuple(sorted(spelt[name] for name in members(each))) for each in labels), None]
    return [named[code] for code in codes.tolist()]


def _separator(cells: list[str], manifest: Manifest) -> str | None:
    """The release's classes tell, where a few cells could not. None leaves it to the reader."""
    marks, in_classes = set(_SEPARATORS) & set("".join(cells)), set("".join(manifest.classes))
    if not marks or all(lists.bracketed(each) is not None for each in cells):
        return None
    free = (mark for mark in _SEPARATORS if mark in marks - in_classes)
    return next(free, "") if manifest.multilabel else ""


def _as_class(name: str, manifest: Manifest) -> str:
    """Another tool may have written Fraud for fraud, or true for 1."""
    if name in manifest.classes:
        return name

    def plain(text: str) -> object:
        folded = text.casefold()
        return _TRUTHS.get(folded, folded) if len(manifest.classes) == 2 else folded

    alike = [each for each in manifest.classes if plain(each) == plain(name)]
    return alike[0] if len(alike) == 1 else name


def _filled(table: Table, position: int, needed: Array, what: str) -> Cells:
    cells = table.cells(position)
    for index in np.flatnonzero(needed & (cells.codes < 0))[:1].tolist():
        ((n,),) = table.rows("n", f"LIMIT 1 OFFSET {index:d}")
        raise FewhopError(f"{table.place(n)}: the row has no {what}. Add one, or remove the row.")
    return cells


def _times(table: Table, position: int, needed: Array, day_first: bool | None) -> Array:
    def parsed(value: str) -> int:
        try:
            return parse_time(value, day_first)
        except ValueError as error:
            problem = f"but it {str(error).partition(', not')[0]}."
            raise table.refusal(position, value, problem) from error

    cells = _filled(table, position, needed, "time")
    return cells.spread(np.array(list(map(parsed, cells.values)), np.int64), NEVER)


def _without_repeats(labels: LateLabels, source: str) -> LateLabels:
    times = [None] * len(labels.ids) if labels.times is None else labels.times.tolist()
    firsts: dict[tuple[str, int | None], int] = {}
    for index, (node_id, time) in enumerate(zip(labels.ids, times, strict=True)):
        if labels.values[firsts.setdefault((node_id, time), index)] != labels.values[index]:
            remedy = ". Keep one, or name the column that tells them apart with --time"
            when = remedy if time is None else f" for {format_time(time)}. Keep one"
            raise FewhopError(f"{source}: {quoted(node_id)} has two labels{when}.")
    if not (repeats := len(labels.ids) - len(kept := list(firsts.values()))):
        return labels
    return replace(
        labels,
        ids=[labels.ids[index] for index in kept],
        values=[labels.values[index] for index in kept],
        times=None if labels.times is None else labels.times[kept],
        warnings=[*labels.warnings, f"{source}: left out {counted(repeats, 'repeated label')}."],
    )
