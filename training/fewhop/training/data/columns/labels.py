"""Reads labels: a number, or one class or several, in one column or in one for each class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.jit import Array
from fewhop.core.schema import lists
from fewhop.core.schema.additions import MAX_CLASSES
from fewhop.core.schema.columns import BOOLEANS, MAX_TEXT_LENGTH
from fewhop.core.schema.labels import NO_LABEL, Label, combinations, members, number_codes
from fewhop.core.schema.numbers import parse_number
from fewhop.core.schema.task import TaskKindName
from fewhop.training.data.columns.missing import text_without_gaps, without_gaps
from fewhop.training.data.columns.reader import ColumnReader
from fewhop.training.data.columns.source_table import SourceTable
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import SPACES, Cells, Table
from fewhop.training.data.task import MANY_VALUES, without_unknown

_WHOLE = re.compile(r"(-?\d+)(?:[.,]0+)?")


@dataclass(frozen=True)
class LabelColumn:
    """The label of each row, as a graph stores it."""

    kind: TaskKindName
    classes: tuple[Label, ...]
    """The distinct labels, sorted. A regression has none."""
    codes: Array
    """Each row's code, in the way of `schema.labels`, or NO_LABEL."""
    exact: Array | None = None
    """In a regression, each row's label as float64, or NaN."""

    def __getitem__(self, rows: Array) -> "LabelColumn":
        exact = None if self.exact is None else self.exact[rows]
        return LabelColumn(self.kind, self.classes, self.codes[rows], exact)

    def strata(self) -> Array:
        """Return the group within which each row's split is drawn, or -1 if it has no label."""
        if self.kind == "classification":
            return self.codes
        return np.where(self.codes == NO_LABEL, -1, 0)


def read_label_column(
    source: SourceTable, positions: list[int], *, regression: bool, is_new: bool
) -> LabelColumn:
    """Read the labels in one column, or in a column of 0 and 1 for each class.

    Unless the task `is_new`, a graph has its classes already, and refuses any other by itself.
    """
    table, reading = source.table, source.reading
    if regression:
        exact = _exact_numbers(table, positions, reading)
        return LabelColumn("regression", (), number_codes(exact), exact)
    classes, codes = read_labels(table, positions, reading)
    if is_new and len(positions) == 1 and not table.exported:
        where = f"{table.name}, column {quoted(source.name(positions[0]))}"
        _refuse_doubtful(classes, where, reading)
    several = bool(classes) and isinstance(classes[0], tuple)
    return LabelColumn("multilabel" if several else "classification", tuple(classes), codes)


def read_labels(table: Table, positions: list[int], reading: Reading) -> tuple[list[Label], Array]:
    """Return the distinct labels, sorted, and each row's position among them or NO_LABEL."""
    if len(positions) > 1:
        return _from_flags(table, positions, reading)
    cells, column = table.cells(positions[0]), table.headings[positions[0]].name
    where = f"{table.name}, column {quoted(column)}"
    labels: Sequence[Label]
    if table.exported:
        several = table.exported.multilabel
        labels = (
            [tuple(lists.bracketed(v) or ()) for v in cells.values] if several else cells.values
        )
    else:
        cells = _respelt(text_without_gaps(table, positions[0], cells, reading), reading)
        if (flags := _as_flags(cells.values)) is not None:
            return _combined(cells.spread(flags), list(map(str, range(flags.shape[1]))), reading)
        labels = _split(cells.values, where, reading) or cells.values
        _check(labels, cells, where, reading)
    for label in labels:
        for name in members(label):
            if len(name) > MAX_TEXT_LENGTH:
                raise table.refusal(positions[0], name, "which is too long for a class.")
    classes = sorted(set(labels))
    codes = {label: code for code, label in enumerate(classes)}
    return classes, cells.spread(np.array([codes[label] for label in labels], np.int32), -1)


def read_numbers(table: Table, positions: list[int], reading: Reading) -> Array:
    """Return each row's label as the code of a number."""
    return number_codes(_exact_numbers(table, positions, reading))


def _exact_numbers(table: Table, positions: list[int], reading: Reading) -> Array:
    if len(positions) > 1:
        raise FewhopError(
            f"{option('kind', 'regression')} predicts one number. Name one column with "
            f"{option('label')}."
        )
    return ColumnReader(table, positions[0], reading, None).as_number().values[:, 0]


def _respelt(cells: Cells, reading: Reading) -> Cells:
    """Undo what tools do to labels: pandas writes 1 as 1.0, and each has its own true and false."""
    plain = without_gaps(cells, reading)
    wholes = list(map(_WHOLE.fullmatch, plain.values))
    if wholes and all(wholes) and reading.options.label_separator is None:
        kept = reading.options.missing is not None  # the user has said what is missing
        spelt = map(_WHOLE.fullmatch, cells.values)
        pairs = zip(spelt, cells.values, strict=True)
        return cells.mapped(whole[1] if whole else v if kept else None for whole, v in pairs)
    if {value.lower() for value in cells.values} <= {"true", "false"}:
        return cells.mapped(map(str.lower, cells.values))
    return cells


def _as_flags(values: list[str]) -> Array | None:
    """Read lists such as [0, 1, null], whose place i says whether the row has the class i."""
    masks = [lists.bracketed(value) or [] for value in values]
    lengths = set(map(len, masks))
    if len(lengths) != 1 or max(lengths) < (2 if len(masks) > 1 else 3):
        return None
    if not all(set(mask) <= {0, 1, -1, None} for mask in masks):
        return None
    flags = np.array(masks, np.float32)
    return np.where(flags < 0, np.nan, flags)


def _split(values: list[str], where: str, reading: Reading) -> list[Label] | None:
    """Return each value as several classes, or None if each is one."""
    separator = reading.options.label_separator
    if reading.live_task_kind == "classification":
        return None
    items = list(map(lists.bracketed, values))
    if separator is None and values and None not in items:
        return [tuple(lists.members_of(each or ())) for each in items]
    if separator is None:
        separator = next((mark for mark in ";|," if _joins_classes(values, mark)), "")
        if reading.live_task_kind == "multilabel":
            separator = separator or ("|" if "|" in "".join(values) else ";")
        elif separator:
            reading.warn(
                f"{where}: a node has several labels, with {quoted(separator)} between them. "
                f"If each cell is one class, add {option('label_separator', '')}."
            )
    return [tuple(sorted(_pieces(value, separator))) for value in values] if separator else None


def _pieces(value: str, separator: str) -> set[str]:
    return {piece.strip(SPACES) for piece in value.split(separator)} - {""}


def _joins_classes(values: list[str], mark: str) -> bool:
    """Say whether the pieces between `mark` also occur apart, unlike those of "Korea, South"."""
    uses = Counter(piece for value in values for piece in _pieces(value, mark))
    joined = {piece for value in values if mark in value for piece in _pieces(value, mark)}
    recurring = sum(uses[piece] > 1 for piece in joined)
    return recurring > 0 if mark != "," else 2 * recurring > len(joined)


def _check(labels: Sequence[Label], cells: Cells, where: str, reading: Reading) -> None:
    """Refuse values that are no classes, and warn of those that may not be meant as classes."""
    as_number = f"To predict a number, add {option('kind', 'regression')}."
    names = {name for label in labels for name in members(label)}
    fractions = sum(bool(re.fullmatch(r"-?\d*[.,]\d+", name)) for name in names)
    rows = int(cells.counts.sum())
    trial = cells.values[:: len(cells.values) // 200 + 1]
    numbers = sum(any(np.isfinite(parse_number(v, mark)) for mark in ".,") for v in trial)
    numeric = numbers > 0.8 * len(trial) and reading.options.label_separator is None
    if len(names) > MAX_CLASSES or (len(names) > 50 and max(fractions, rows) < 1.1 * len(names)):
        raise FewhopError(
            f"{where} has {len(names):,} values in {rows:,} rows, so they are no classes. "
            + (as_number if numeric else f"Name another column with {option('label')}.")
        )
    if reading.options.kind is None:
        remedy = f"{as_number} If they are classes, add {option('kind', 'classification')}."
        if fractions > MANY_VALUES:
            raise FewhopError(f"{where} holds measurements. {remedy}")
        if numeric and (fractions or len(cells.values) > MANY_VALUES) and not reading.live:
            reading.warn(f"{where}: its numbers are read as {len(names):,} classes. {remedy}")
    if reading.options.missing is None and len(names) > 2:
        for name in sorted(names & {"None", "-"}):
            reading.warn(
                f"{where}: {quoted(name)} is a class. If it means no label, add "
                f"{option('missing', name)}."
            )


def _refuse_doubtful(labels: Sequence[Label], where: str, reading: Reading) -> None:
    """Refuse what is more often a slip or a gap than a class, unless the user says otherwise."""
    if reading.options.kind == "classification":
        return
    names = {name for label in labels for name in members(label)}
    as_classes = option("kind", "classification")
    spellings = Counter(map(_loosely, names))
    if alike := sorted(name for name in names if spellings[_loosely(name)] > 1):
        raise FewhopError(
            f"{where}: {listed(map(quoted, alike), 4)} differ only in how they are typed. If they "
            f"are one class, correct the file. If they are several, add {as_classes}."
        )
    # Beside 1 alone, -1 is the usual name of the other class.
    if "-1" in names and names != {"-1", "1"} and len(names) > 1:
        raise FewhopError(
            f'{where}: "-1" often means that there is no label. If it does, add '
            f"{option('missing', '-1')}. If it is a class, add {as_classes}."
        )


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _from_flags(table: Table, positions: list[int], reading: Reading) -> tuple[list[Label], Array]:
    words, flags = BOOLEANS | {"1": 1, "0": 0, "1.0": 1, "0.0": 0}, []
    for position in positions:
        cells = without_gaps(table.cells(position), reading)
        for value in cells.values:
            if value.lower() not in words:
                raise table.refusal(position, value, "but with several labels each must be 0 or 1.")
        flags.append(cells.spread(np.array([words[v.lower()] for v in cells.values], float)))
    return _combined(
        np.stack(flags, 1), [table.headings[position].name for position in positions], reading
    )


def _combined(flags: Array, names: list[str], reading: Reading) -> tuple[list[Label], Array]:
    flags = without_unknown(flags, names, reading.warn)
    several = (flags.sum(1) == 0).any() or reading.live_task_kind == "multilabel"
    return combinations(flags, names, several=bool(several))
