"""The schema of linked tables as a snapshot stores it, and as kernels number it.

Here each task's labels are one more table, which is empty where they follow from a query. Nothing
outside this layout knows that: other code reads `StoredSchema.graph`, in which tables and tasks
are apart and go by their names.
"""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from fewhop.core.jit import Array
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.label_query import LabelQuery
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
    query: LabelQuery | None = None
    kind: TaskKindName | None = None
    """The kind of a query's task, which has no column of labels to tell it."""

    @classmethod
    def of(cls, task: Task) -> "StoredTask":
        """Return what is stored of a task, beside its table of labels."""
        return cls(
            label=task.label,
            known=task.known,
            known_after=task.known_after,
            split=task.split,
            in_table=task.in_table,
            query=task.query,
            kind=task.kind if task.query else None,
        )


class Relation(NamedTuple):
    """A foreign key of the table `child` into the table `parent`, which go by their numbers."""

    child: int
    slot: int
    """The position of its column among the child's links."""
    parent: int
    name: str


class _Fingerprinted(BaseModel):
    """The fields of a schema that has one task, as the first formats had them."""

    tables: tuple[TableSchema, ...]
    task: StoredTask | None
    forgotten: int | None


class StoredSchema(BaseModel):
    """The tables, whose positions are their numbers in every row, and the tasks."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tables: tuple[TableSchema, ...]
    """A table keeps its number for good, so one that was added lies after those of labels."""
    tasks: dict[str, StoredTask]
    """Each has the name of the table that holds its labels."""
    forgotten: int | None = None
    """The latest time from which a compaction has counted back `keep`, and dropped a row."""
    unfilled: tuple[str, ...] = ()
    """`GraphSchema` explains this."""
    chosen: str | None = Field(default=None, exclude=True)
    """The task that `for_task` chose. No file stores it."""

    @model_validator(mode="before")
    @classmethod
    def _from_one_task(cls, fields: Any) -> Any:
        """Earlier formats had one `task`, whose labels were the last table."""
        if not isinstance(fields, dict) or "task" not in fields:
            return fields
        fields = dict(fields)
        labels = TableSchema.model_validate(fields["tables"][-1])
        fields["tasks"] = {labels.name: fields.pop("task")}
        return fields

    def replaced(self, **fields: Any) -> "StoredSchema":
        """Return the schema with other `fields`. Unlike `model_copy`, it keeps nothing cached."""
        own = {name: getattr(self, name) for name in StoredSchema.model_fields}
        return StoredSchema(**(own | fields))

    @cached_property
    def graph(self) -> GraphSchema:
        """The same schema, as code outside this layout reads it."""
        tables = {table.name: table for table in self.tables if table.name not in self.tasks}
        tasks = {name: self._task(name) for name in self.tasks}
        whole = GraphSchema(tables=tables, tasks=tasks, unfilled=self.unfilled)
        return whole if self.chosen is None else whole.for_task(self.chosen)

    def _task(self, name: str) -> Task:
        stored, labels = self.tasks[name], self.tables[self.numbers[name]]
        label = labels.features.fields.get(stored.label)
        (table,) = labels.links.values()
        return Task(
            name=name,
            kind=_TASK_KINDS[label.first.kind] if label else stored.kind or "classification",
            table=table,
            label_rows=labels,
            label=stored.label,
            known=stored.known,
            known_after=stored.known_after,
            split=stored.split,
            in_table=stored.in_table,
            query=stored.query,
        )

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
        task = next(iter(self.tasks.values()), None)
        if len(self.tasks) > 1 or (task and task.query):
            later[""] = {name: each.model_dump() for name, each in self.tasks.items()}
        about_requests = {"tables": {"__all__": {"features": {"flags"}}}}
        shape = _Fingerprinted(tables=self.tables, task=task, forgotten=self.forgotten)
        first = shape.model_dump_json(include=fields, exclude=about_requests)
        return (first + (json.dumps(later) if later else "")).encode()

    @cached_property
    def numbers(self) -> Mapping[str, int]:
        """The number of each table, by its name. Labels have the name of their task."""
        return {table.name: number for number, table in enumerate(self.tables)}

    @cached_property
    def relations(self) -> tuple[Relation, ...]:
        """All foreign keys, in the order of the tables. A relation's position is its number."""
        return tuple(
            Relation(child, slot, self.numbers[parent], f"{table.name}.{column}")
            for child, table in enumerate(self.tables)
            for slot, (column, parent) in enumerate(table.links.items())
        )

    @cached_property
    def relation_numbers(self) -> Mapping[str, int]:
        """The number of each relation, by its name. They move when a link is added."""
        return {relation.name: number for number, relation in enumerate(self.relations)}

    @cached_property
    def first_relations(self) -> Array:
        """The number of each table's first relation, and then of all, as int64 [tables + 1]."""
        return np.cumsum([0, *(len(table.links) for table in self.tables)])

    @cached_property
    def label_tables(self) -> frozenset[int]:
        """The numbers of the tables that hold the labels of any task."""
        return frozenset(self.numbers[name] for name in self.tasks)

    @cached_property
    def holds_labels(self) -> Array:
        """A mask of those tables."""
        return np.array([table.name in self.tasks for table in self.tables], bool)

    # One task: that which was chosen, or the only one

    def for_task(self, name: str | None) -> "StoredSchema":
        """Return the same tables, of which the next few properties speak for this task."""
        name = self.graph.for_task(name).task().name
        if len(self.tasks) == 1 or name == self.chosen:
            return self
        if name not in self._of_each_task:
            self._of_each_task[name] = self.replaced(chosen=name)
        return self._of_each_task[name]

    @cached_property
    def _of_each_task(self) -> dict[str, "StoredSchema"]:
        return {}

    @property
    def task(self) -> StoredTask:
        """The columns of the task."""
        return self.tasks[self.labels.name]

    @cached_property
    def label_table(self) -> int:
        """The number of the table that holds the task's labels."""
        return self.numbers[self.graph.task().name]

    @cached_property
    def label_relation(self) -> int:
        """The number of the relation from each label to the row that it labels."""
        return int(self.first_relations[self.label_table])

    @property
    def labels(self) -> TableSchema:
        """The table that holds the task's labels."""
        return self.tables[self.label_table]

    @cached_property
    def entity_table(self) -> int:
        """The number of the table whose rows are labelled and asked about."""
        return self.numbers[self.graph.entity_table().name]

    # All tasks alike

    @cached_property
    def timed(self) -> bool:
        """Whether examples have times."""
        return any(self.tables[number].time for number in self.label_tables)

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
        return self.replaced(tables=tuple(tables))
