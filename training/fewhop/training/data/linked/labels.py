"""A task's labels: whose they are, when each was due and became known, and its split."""

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.temporal.keys import place_labels
from fewhop.core.graph.temporal.segments import EXAMPLE, KEY, LINKS, SPLIT, TIME, Rows
from fewhop.core.graph.temporal.stored_schema import StoredSchema, StoredTask
from fewhop.core.jit import Array
from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.core.schema.labels import members
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import NEVER
from fewhop.training.data.linked.examples import split_by_time
from fewhop.training.data.linked.sheet import Sheet, keys_of
from fewhop.training.data.linked.spec import GraphSpec
from fewhop.training.data.splits import random_split
from fewhop.training.data.tables import splits
from fewhop.training.data.tables.columns import ColumnReader
from fewhop.training.data.tables.labels import read_labels
from fewhop.training.data.tables.missing import without_gaps
from fewhop.training.data.tables.reading import Reading, counted
from fewhop.training.data.task import membership


class Labels:
    def __init__(self, sheet: Sheet, name: str, spec: GraphSpec) -> None:
        """`sheet` is the task's own file, or else its table."""
        given, table = spec.tasks[name], spec.tables[spec.tasks[name].table]
        in_table, own = given.file is None, (sheet.place, sheet.reading.options)
        self._place = sheet.place = f"tasks.{name}"
        sheet.reading.options = own[1].model_copy(
            update=given.options.model_dump(exclude_unset=True)
        )
        found = {"id": given.id or table.id or "id", "label": given.label, "known": given.known}
        found |= {"time": given.time, "split": given.split}
        if not given.time and table.time and sheet.table.find(table.time) is not None:
            found["time"] = table.time
        if not given.split and sheet.table.find("split") is not None:
            found["split"] = "split"
        if found["label"] in (found["id"], found["time"], found["split"]):
            raise FewhopError(
                f"{self._place}.label: {quoted(given.label)} is also its id, time or split. Name "
                "the column to predict."
            )
        at = {role: sheet.column(column, role) for role, column in found.items() if column}
        names = {role: sheet.name(position) for role, position in at.items()}
        for role, position in at.items():
            sheet.take(position, role)

        with sheet.advising():
            features, values = _values(sheet, at["label"], given.kind == "regression")
            self._kept = kept = np.asarray(~np.isnan(values).all(1))
            if "known" in at:
                _check_known_have_labels(sheet, at, kept, table.time)
            if not kept.any():
                raise FewhopError(
                    f"{self._place}.label: column {quoted(names['label'])} of {sheet.table.name} "
                    "is empty. Name the column to predict."
                )
            self._states = None
            if "split" in at:
                if (states := splits.from_words(sheet.table, at["split"], sheet.reading)) is None:
                    raise FewhopError(
                        f"{self._place}.split: column {quoted(names['split'])} must hold train, "
                        "valid and test. To split by time, have no such column."
                    )
                self._states = states[kept]
        self._ids, self._values = sheet.ids(at["id"]), values[kept]
        sheet.require(at["id"], (self._ids.codes >= 0) | ~kept, "id")
        self._times, self._known = (
            sheet.times(at[r], kept)[kept] if r in at else None for r in ("time", "known")
        )
        self.task = StoredTask(
            label=names["label"],
            known=names.get("known"),
            known_after=given.known_after,
            split=names.get("split"),
            in_table=in_table,
        )
        self.schema = TableSchema(
            name=name,
            time=names.get("time", table.time),
            links={names["id"]: given.table},
            features=features,
            ignored=() if in_table else tuple(map(sheet.name, sheet.unread)),
            keep=given.keep,
            day_first=sheet.day_first,
            decimal=sheet.decimal,
            missing=sheet.reading.options.missing or (),
        )
        sheet.place, sheet.reading.options = own

    @property
    def ids(self) -> list[str]:
        return self._ids.values

    def rows(self, schema: StoredSchema, births: Array, reading: Reading) -> Rows:
        """`births` has the key and the time of each row of the labelled table. The time is NEVER
        for one that only links name."""
        codes = self._ids.codes[self._kept]
        rows = np.zeros((len(codes) + 1, LINKS + schema.most_links), np.int64)
        labels = rows[:-1]
        labels[:, LINKS] = keys_of(schema.tables[schema.entity_table], self.ids)[codes]
        born = self._born(schema, labels[:, LINKS], births, codes)
        if schema.timed:
            labels[:, EXAMPLE] = born if self._times is None else self._times
        if len(bare := np.unique(codes[born == NEVER])) and (births[:, 1] != NEVER).any():
            reading.warn(
                f"{self._place}: only links name {counted(len(bare), 'labelled id')}, such as "
                f"{quoted(self.ids[bare[0]])}. Such an example has no values of its own."
            )
        self._check_order(labels[:, EXAMPLE], born, codes, reading)
        place_labels(schema, rows, self._known)
        once = self._once(labels[:, KEY], codes, reading)
        splits = Split.WRITTEN if reading.merging else self._splits(schema, labels, once, reading)
        labels[once, SPLIT] = splits
        place_labels(schema, rows, self._known)  # which now have their splits
        return Rows.of(rows, self._values).taken(once)

    def _born(self, schema: StoredSchema, keys: Array, births: Array, codes: Array) -> Array:
        """The time of each label's row."""
        births = np.append(births[np.lexsort(births.T[::-1])], [[0, NEVER]], axis=0)
        found, times = births[births[:-1, 0].searchsorted(keys)].T
        needed = schema.timed and self._times is None
        if len(absent := np.unique(codes[(found != keys) | (needed & (times == NEVER))])):
            raise FewhopError(
                f"{self._place}: {schema.tables[schema.entity_table].name} has no row for "
                f"{counted(len(absent), 'labelled id')}, such as "
                f"{listed(quoted(self.ids[at]) for at in absent[:3])}. Add the rows, or remove "
                "the labels."
            )
        return np.asarray(times)

    def _splits(self, schema: StoredSchema, labels: Array, once: Array, reading: Reading) -> Array:
        due, known, keys = labels[once][:, [EXAMPLE, TIME, KEY]].T
        if self._states is None and schema.timed:
            try:
                return split_by_time(due, known)
            except FewhopError as error:
                raise FewhopError(f"{self._place}: {error}", error.code) from error
        if self._states is None:
            classes = self.schema.features.columns[0].kind == "category"
            groups = self._values[once, 0].astype(int) if classes else np.zeros(len(once), int)
            return random_split(groups, keys.astype(np.uint64), "split 0")
        states = self._states[once]
        if not (states == Split.VALID).any():
            raise FewhopError(
                f"{self._place}.split: no label is for validation. Mark some as valid, or have no "
                "such column."
            )
        first_test = due[states == Split.TEST].min(initial=NEVER)
        if later := int((due[states == Split.TRAIN] > first_test).sum()):
            reading.warn(
                f"{self._place}.split: {counted(later, 'training label')} came after the first "
                "test label, so the test score is higher than a later period will get. To split "
                "by time, have no such column."
            )
        return states

    def _check_order(self, due: Array, born: Array, codes: Array, reading: Reading) -> None:
        if self._known is not None and len(early := np.flatnonzero(self._known < due)):
            raise FewhopError(
                f"{self._place}.known: {counted(len(early), 'label')} would be known before being "
                f"due, such as that of {quoted(self._ids.values[codes[early[0]]])}. Check that "
                "time and known are not swapped, and their zones."
            )
        if len(early := np.flatnonzero((due < born) & (born != NEVER))):
            reading.warn(
                f"{self._place}: {counted(len(early), 'label')} came before the time of the row "
                f"itself, such as that of {quoted(self._ids.values[codes[early[0]]])}. Such an "
                "example sees none of its row's values."
            )

    def _once(self, keys: Array, codes: Array, reading: Reading) -> Array:
        """The positions of the first label of each example."""
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        for at in np.flatnonzero((self._values != self._values[first][inverse]).any(1))[:1]:
            raise FewhopError(
                f"{self._place}: {quoted(self._ids.values[codes[at]])} has two labels for one "
                "time. Keep one, or name the column that tells them apart with time."
            )
        if repeats := len(keys) - len(first):
            reading.warn(f"{self._place}: left out {counted(repeats, 'repeated label')}.")
        return np.sort(first)


def _check_known_have_labels(
    sheet: Sheet, positions: dict[str, int], labelled: Array, row_time: str | None
) -> None:
    """Refuse a row that has no label, and says when it became known. `positions` are by role."""
    known = positions["known"]
    if known in (positions.get("time"), sheet.table.find(row_time or "")):
        return
    dated = without_gaps(sheet.table.cells(known), sheet.reading).codes >= 0
    if len(lacking := np.flatnonzero(dated & ~labelled)):
        raise FewhopError(
            f"{sheet.row(lacking[0])}: column {quoted(sheet.name(known))} says when a label became "
            f"known, but column {quoted(sheet.name(positions['label']))} has none "
            f"({counted(len(lacking), 'such row')}). Add the label, or empty the cell."
        )


def _values(sheet: Sheet, position: int, regression: bool) -> tuple[FeatureSchema, Array]:
    """Labels are stored as any other column: as a number, a category or a set."""
    name = sheet.name(position)
    if regression:
        encoded = ColumnReader(sheet.table, position, sheet.reading, None).as_number()
        return FeatureSchema(columns=tuple(encoded.columns)), encoded.values.astype(np.float32)
    labels, codes = read_labels(sheet.table, [position], sheet.reading)
    classes = sorted({each for label in labels for each in members(label)})
    if not labels or isinstance(labels[0], str):
        columns, values = [Column(name=name, kind="category", categories=classes)], codes[:, None]
    else:
        columns = [Column.part(name, "set", each) for each in classes]
        values = membership(tuple(labels), classes)[codes].toarray()
    return FeatureSchema(columns=tuple(columns)), np.where(
        codes[:, None] < 0, np.nan, values
    ).astype(np.float32)
