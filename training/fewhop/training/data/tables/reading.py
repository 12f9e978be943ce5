"""What a user says about their tables, and what is found out while they are read."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from fewhop.core.errors import FewhopError, explained
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.schema.columns import Field
from fewhop.training.data.task import Kind

Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)]


def known_encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        raise ValueError("no encoding has this name. Try utf-8, cp1250 or shift_jis") from None


class Options(BaseModel):
    """Each is a flag of the commands, and a keyword of `Dataset.from_tables`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    label: Names = ()
    kind: Kind | None = None
    id: str | None = None
    source: str | None = None
    target: str | None = None
    split: str | None = None
    edge_features: Names = ()
    ignore: Names = ()
    categories: Names = ()
    text: Names = ()
    missing: Names | None = None
    label_separator: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    encoding: Annotated[str, AfterValidator(known_encoding)] | None = None
    split_seed: int = 0


def parsed_options(given: Mapping[str, Any]) -> Options:
    try:
        return Options.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        raise FewhopError(f"Bad option: {explained(error)}.") from error


@dataclass(frozen=True)
class Role:
    """What became of one column."""

    file: str
    name: str
    role: str
    detail: str = ""


@dataclass
class Reading:
    options: Options
    live: GraphView | None = None
    """The graph that the tables are for, whose columns keep their kinds."""
    merging: bool = False
    """Whether the tables may name its nodes without listing them."""
    fields: Mapping[str, Field] = field(default_factory=dict)
    """For one of linked tables, the columns that it has in the live graph."""
    warnings: list[str] = field(default_factory=list)
    roles: list[Role] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    """The columns that were left out, and that a plain graph is to drop from its changes."""
    edge_rows: int | None = None
    """With repeats and both directions."""
    periods: Array | None = None
    """Under a split by time, the State of each node's time, whether or not it has a label."""

    def is_live(self, node_id: str) -> bool:
        """Whether the live graph has such a node, or its task's table such a row."""
        if self.live and (tables := self.live.tables):
            return tables.key_of(tables.schema.entity_table, node_id) is not None
        return bool(self.live and self.live.row(self.live.stored_id(node_id)) is not None)

    def warn(self, message: str) -> None:
        self.warnings.append(message)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
