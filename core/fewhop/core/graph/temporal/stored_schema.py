"""The schema of linked tables as a snapshot stores it, and as kernels number it.

Here a task's labels are one more table, the last. Nothing outside this layout knows that: other
code reads `StoredSchema.graph`, in which tables and tasks are apart and go by their names.
"""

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


class StoredTask(BaseModel):
    """Its labels are the last table, in which a row's time is that from which it is known."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    label: str
    known: str | None = None
    known_after: int | None = None
    split: str | None = None
    in_table: bool = False
    """Whether these are columns of the labelled table itself."""


class Relation(NamedTuple):
    """A table and a column of links. Tables are given by their positions."""

    child: int
    slot: int
    parent: int
    name: str


class StoredSchema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tables: tuple[TableSchema, ...]
    task: StoredTask
    forgotten: int | None = None
    """The latest time from which a compaction has counted back `keep`, and dropped a row."""

    @cached_property
    def graph(self) -> GraphSchema:
        """The same schema, as code outside this layout reads it."""
        *tables, labels = self.tables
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
        return GraphSchema(tables={table.name: table for table in tables}, tasks={task.name: task})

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
        return self.model_dump_json(include=fields).encode()

    @cached_property
    def numbers(self) -> Mapping[str, int]:
        return {table.name: number for number, table in enumerate(self.tables)}

    @cached_property
    def relations(self) -> tuple[Relation, ...]:
        """In the order of the tables, so the last is that of the labels."""
        return tuple(
            Relation(child, slot, self.numbers[parent], f"{table.name}.{column}")
            for child, table in enumerate(self.tables)
            for slot, (column, parent) in enumerate(table.links.items())
        )

    @property
    def label_table(self) -> int:
        return len(self.tables) - 1

    @property
    def entity_table(self) -> int:
        """The table whose rows are labelled and asked about."""
        return self.relations[-1].parent

    @property
    def timed(self) -> bool:
        return self.tables[-1].time is not None

    @cached_property
    def most_links(self) -> int:
        """A label keeps its example's time and its split in the places of two more links."""
        return max(3, *(len(table.links) for table in self.tables))

    def into(self, table: int) -> list[int]:
        return [at for at, relation in enumerate(self.relations) if relation.parent == table]

    def out_of(self, table: int) -> list[int]:
        return [at for at, relation in enumerate(self.relations) if relation.child == table]

    def with_features(self, features: Mapping[int, FeatureSchema]) -> "StoredSchema":
        if all(self.tables[at].features is schema for at, schema in features.items()):
            return self
        tables = list(self.tables)
        for at, schema in features.items():
            tables[at] = tables[at].model_copy(update={"features": schema})
        return StoredSchema(tables=tuple(tables), task=self.task, forgotten=self.forgotten)
