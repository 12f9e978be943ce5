"""A task says what is predicted: for the rows of which table, and from which labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, TypeAlias

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.schema.label_query import LabelQuery
from fewhop.core.schema.tables import TableSchema

TaskKindName: TypeAlias = Literal["classification", "multilabel", "regression", "ranking"]
"""A label is stored as one class, a set of classes, a number or a set of items' ids.

Each way has the name of the kind of task that learns such labels unless a metric asks for another.
"""
Protocol: TypeAlias = Literal["inductive", "transductive", "strict"]
"""These hide from training some of the test nodes, no node, or all that do not train."""


class Split(IntEnum):
    """The split that an example belongs to. Snapshots store these numbers."""

    UNUSED = 0  # It has no label, or one that neither teaches nor judges.
    TRAIN = 1
    VALID = 2
    TEST = 3
    WRITTEN = 4  # A change wrote its label, and no refresh has given it a split.


@dataclass(frozen=True)
class Task:
    """What is predicted, and how files and changes spell its labels."""

    name: str
    kind: TaskKindName
    table: str
    """The entity table, whose rows are labelled and asked about."""
    label_rows: TableSchema
    """The columns of a row of labels, which a change sends under the task's name."""
    label: str
    """The column that holds the label."""
    known: str | None = None
    """The column that says when a label became known."""
    known_after: int | None = None
    """With no such column, a label is known this many microseconds after its example's time."""
    split: str | None = None
    """The column of the user's files that gave the split."""
    in_table: bool = False
    """Whether these are columns of the entity table itself."""
    query: LabelQuery | None = None
    """How its labels follow from the graph's rows. The graph then stores none."""

    @classmethod
    def of_query(cls, name: str, *, table: str, kind: TaskKindName, query: LabelQuery) -> "Task":
        """Make the task whose labels follow from a query, each known once its window is over."""
        return cls(
            name=name,
            kind=kind,
            table=table,
            label_rows=TableSchema(name=name, time="time", links={"id": table}),
            label="label",
            known_after=query.horizon,
            query=query,
        )

    @property
    def time(self) -> str | None:
        """The column that holds an example's time."""
        return self.label_rows.time

    @property
    def timed(self) -> bool:
        """Whether an example is a row as of a time. Otherwise it is the row as it stands."""
        return self.label_rows.time is not None


def check_times_agree(tasks: Iterable[Task]) -> None:
    """Refuse tasks of which only some have times. Those decide whether rows keep their versions."""
    names = {task.timed: task.name for task in tasks}
    if len(names) > 1:
        raise FewhopError(
            f"tasks.{names[False]}: its examples have no times, and those of {quoted(names[True])} "
            "have. The tasks of one graph must agree on that. Give both a time, or train them "
            "into two folders."
        )
