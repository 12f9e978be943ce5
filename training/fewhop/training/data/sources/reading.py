"""The state of reading tables: what is known beforehand, and what is found out on the way."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fewhop.core.graph.view import GraphView
from fewhop.core.schema.columns import Field
from fewhop.core.schema.task import TaskKindName
from fewhop.training.data_options import Options


@dataclass(frozen=True)
class Role:
    """What became of one column."""

    file: str
    name: str
    role: str
    detail: str = ""


@dataclass
class Reading:
    """Every step of reading is given this, takes its options from it and leaves its notes in it."""

    options: Options = field(default_factory=Options)
    live: GraphView | None = None
    """The graph that the tables are meant for, if it exists already."""
    merging: bool = False
    """Whether they are to be added to that graph, and so may name its rows without listing them."""
    extending: bool = False
    """Whether that graph may gain every task that they have."""
    fields: Mapping[str, Field] = field(default_factory=dict)
    """The columns that the table has in the live graph, which keep their kinds."""
    warnings: list[str] = field(default_factory=list)
    roles: list[Role] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    """The columns that were left out, and that a plain graph is to drop from its changes."""

    @property
    def live_task_kind(self) -> TaskKindName | None:
        """The kind of the live graph's task, if there is a live graph."""
        return self.live.schema.task().kind if self.live else None

    def is_new_task(self, name: str) -> bool:
        """Say whether there is no live graph that has this task."""
        return self.live is None or name not in self.live.schema.tasks

    def is_live(self, node_id: str) -> bool:
        """Say whether the live graph's entity table has this id."""
        return self.live is not None and self.live.node(self.live.stored_id(node_id)) is not None

    def warn(self, message: str) -> None:
        self.warnings.append(message)


def counted(count: int, noun: str) -> str:
    """Spell a count with its noun, as in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
