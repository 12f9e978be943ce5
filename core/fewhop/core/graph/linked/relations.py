"""The shape of a graph of linked tables: its tables, the links between them, and its task."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict
from xxhash import xxh3_64_intdigest

from fewhop.core.graph.columns.schema import Schema

_WHOLE_FLOAT = re.compile(r"-?\d+\.0", re.ASCII)


def plain_id(text: str) -> str:
    """pandas writes the id 7 as 7.0 in a column that has a gap."""
    return text[:-2] if text.endswith(".0") and _WHOLE_FLOAT.fullmatch(text) else text


class TableSchema(BaseModel):
    """Each name is that of a column, as the table's file and a change's rows have it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    id: str | None = None
    """A table with none is a log, whose rows are only added."""
    time: str | None = None
    links: dict[str, str] = {}
    """For each column of ids, the table whose rows they are."""
    features: Schema = Schema(columns=())
    ignored: tuple[str, ...] = ()
    keep: int | None = None
    """In microseconds. No encoder reads an older row, and a compaction drops it."""
    day_first: bool | None = None
    """How a time such as 01/02/2024 is read."""
    decimal: Literal[".", ","] = "."
    missing: tuple[str, ...] = ()
    """Beside the usual ones, the spellings of a missing value."""

    def key(self, row_id: str) -> int:
        """Stands for a row everywhere, and orders those of one time. Stored formats depend on
        it."""
        return (xxh3_64_intdigest(plain_id(row_id).encode(), self.salt) >> 2) + 1

    @cached_property
    def salt(self) -> int:
        return xxh3_64_intdigest(self.name.encode())


class TaskSchema(BaseModel):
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


class LinkedSchema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tables: tuple[TableSchema, ...]
    task: TaskSchema
    forgotten: int | None = None
    """The latest time from which a compaction has counted back `keep`, and dropped a row."""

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
    def labels(self) -> int:
        return len(self.tables) - 1

    @property
    def subject(self) -> int:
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

    def with_features(self, features: Mapping[int, Schema]) -> "LinkedSchema":
        if all(self.tables[at].features is schema for at, schema in features.items()):
            return self
        tables = list(self.tables)
        for at, schema in features.items():
            tables[at] = tables[at].model_copy(update={"features": schema})
        return self.model_copy(update={"tables": tuple(tables)})
