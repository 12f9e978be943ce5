"""The schema of linked tables as a snapshot stores it, and as kernels number it.

Here a task's labels are one more table, the last. Nothing outside this layout knows that: other
code reads `StoredSchema.graph`, in which tables and tasks are apart and go by their names.
"""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.task import Task, TaskKindName

_TASK_KINDS: Mapping[str, TaskKindName] = {
    "category": "classification",
    "set": "multilabel",
    "number": "regression",
}
"""The kind of the column that stores the labels tells the kind of the task."""
_TABLE_FIELDS = {
    *("name", "id", "time", "links", "features", "ignored"),
    *("keep", "day_first", "decimal", "missing"),
}
_TASK_FIELDS = {"label", "known", "known_after", "split", "in_table"}
_LABEL_SLOTS = 3
"""A label has one link, and keeps its example's time and its split in the places of two more."""


class StoredTask(BaseModel):
    """The columns of a task. In its table of labels, a row's time is when it became known."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    label: str
    known: str | None = None
    known_after: int | None = None
    split: str | None = None
    in_table: bool = False
    """Whether these are columns of the labelled table itself."""


class Relation(NamedTuple):
    """A foreign key of the table `child` into the table `parent`, which go by their numbers."""

    child: int
    slot: int
    """The position of its column among the child's links."""
    parent: int
    name: str


class StoredSchema(BaseModel):
    """The tables, whose positions are their numbers in every row, and the task."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tables: tuple[TableSchema, ...]
    task: StoredTask
    forgotten: int | None = None
    """The latest time from which a compaction has counted back `keep`, and dropped a row."""

    @cached_property
    def graph(self) -> GraphSchema:
        """The same schema, as code outside this layout reads it."""
        labels = self.labels
        label = labels.features.fields.get(self.task.label)
        task = Task(
            name=labels.name,
            kind=_TASK_KINDS[label.first.kind] if label else "classification",
            table=self.tables[self.entity_table].name,
            label_rows=labels,
            label=self.task.label,
            known=self.task.known,
            known_after=self.task.known_after,
            split=self.task.split,
            in_table=self.task.in_table,
        )
        tables = {table.name: table for table in self.tables if table is not labels}
        return GraphSchema(tables=tables, tasks={task.name: task})

    def fingerprinted(self) -> bytes:
        """Return the text that a graph's fingerprint covers.

        A model folder knows its dataset by that fingerprint, so this text may never change for a
        schema that an earlier release could store. A new field belongs in it only where it is set.
        """
        fields: Any = {
            "tables": {"__all__": _TABLE_FIELDS},
            "task": _TASK_FIELDS,
            "forgotten": True,
        }
        not_later = _TABLE_FIELDS | {"allowed"}
        later = {
            table.name: given
            for table in self.tables
            if (given := table.model_dump(exclude=not_later, exclude_defaults=True))
        }
        about_requests = {"tables": {"__all__": {"features": {"flags"}}}}
        first = self.model_dump_json(include=fields, exclude=about_requests)
        return (first + (json.dumps(later) if later else "")).encode()

    @cached_property
    def numbers(self) -> Mapping[str, int]:
        """The number of each table, by its name. The labels have the name of their task."""
        return {table.name: number for number, table in enumerate(self.tables)}

    @cached_property
    def relations(self) -> tuple[Relation, ...]:
        """All foreign keys, in the order of the tables. A relation's position is its number."""
        return tuple(
            Relation(child, slot, self.numbers[parent], f"{table.name}.{column}")
            for child, table in enumerate(self.tables)
            for slot, (column, parent) in enumerate(table.links.items())
        )

    @property
    def label_table(self) -> int:
        """The number of the table that holds the labels."""
        return len(self.tables) - 1

    @property
    def label_relation(self) -> int:
        """The number of the relation from each label to the row that it labels."""
        return len(self.relations) - 1

    @property
    def labels(self) -> TableSchema:
        """The table that holds the labels."""
        return self.tables[self.label_table]

    @property
    def entity_table(self) -> int:
        """The number of the table whose rows are labelled and asked about."""
        return self.relations[self.label_relation].parent

    @property
    def timed(self) -> bool:
        """Whether examples have times."""
        return self.labels.time is not None

    @cached_property
    def most_links(self) -> int:
        """How many columns each row has for links, whichever table it is of."""
        return max(_LABEL_SLOTS, *(len(table.links) for table in self.tables))

    @cached_property
    def timed_by_parents(self) -> list[TableSchema]:
        """The tables whose rows take the time of a row that they link to, each after its parent."""

        def depth(table: TableSchema) -> int:
            if table.time_from is None:
                return 0
            return 1 + depth(self.tables[self.numbers[table.links[table.time_from]]])

        return sorted((table for table in self.tables if table.time_from), key=depth)

    def into(self, table: int) -> list[int]:
        """Return the numbers of the relations that link to rows of `table`."""
        return [number for number, each in enumerate(self.relations) if each.parent == table]

    def out_of(self, table: int) -> list[int]:
        """Return the numbers of the relations that the rows of `table` have."""
        return [number for number, each in enumerate(self.relations) if each.child == table]

    def with_features(self, features: Mapping[int, FeatureSchema]) -> "StoredSchema":
        """Return the schema in which some tables, given by number, have other feature columns."""
        if all(self.tables[number].features is own for number, own in features.items()):
            return self
        tables = list(self.tables)
        for number, own in features.items():
            tables[number] = tables[number].model_copy(update={"features": own})
        return StoredSchema(tables=tuple(tables), task=self.task, forgotten=self.forgotten)
