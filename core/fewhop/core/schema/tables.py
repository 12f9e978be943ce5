"""The shape of one table: its id, its time, its links and its feature columns."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict
from xxhash import xxh3_64_intdigest

from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.ids import hash_id, plain_id


class TableSchema(BaseModel):
    """A table. Each name is that of a column, as the table's file and a change's rows have it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    id: str | None = None
    """A table that has none is a log, whose rows never change."""
    id_parts: tuple[str, ...] = ()
    """The columns of a key that has several. `id` is then the name of the cell that joins them."""
    time: str | None = None
    clock: str | None = None
    """The column of the time of day, where `time` has only the date."""
    time_from: str | None = None
    """The link whose row gives its time to a row that is sent with none."""
    updated: str | None = None
    """The column that says from when a row's values hold."""
    arrived: str | None = None
    """The column that says when a row of a file or of a backfill arrived."""
    delay: int | None = None
    """With no such column, that was this many microseconds after its own time."""
    links: dict[str, str] = {}
    """The foreign keys: for each column of ids, the table whose rows they name."""
    features: FeatureSchema = FeatureSchema(columns=())
    ignored: tuple[str, ...] = ()
    allowed: tuple[str, ...] = ()
    """The columns that look like leaks, and that the user has checked. No fingerprint has them."""
    keep: int | None = None
    """No encoder reads a row that is more microseconds old than this, and a compaction drops it."""
    day_first: bool | None = None
    """This says how a time such as 01/02/2024 is read."""
    decimal: Literal[".", ","] = "."
    missing: tuple[str, ...] = ()
    """These spell a missing value, beside the usual words."""
    is_added: bool = False
    """Whether an import added the table to a live graph."""
    added: tuple[str, ...] = ()
    """The links and the feature columns that an import added to the live table.

    They do not count in the key of a log's row, so stored rows keep their keys and their order.
    """

    def key(self, row_id: str) -> int:
        """Return the hash that stands for the row with this id. Stored formats depend on it."""
        return (xxh3_64_intdigest(plain_id(row_id).encode(), self.salt) >> 2) + 1

    @cached_property
    def salt(self) -> int:
        """The seed of the table's keys, by which one id has another key in each table."""
        return xxh3_64_intdigest(self.name.encode())

    @property
    def has_times(self) -> bool:
        """Whether anything says from when its rows are known."""
        return bool(self.time or self.time_from or self.updated or self.arrived)

    @property
    def name_in_release(self) -> str | None:
        """The name by which a release's inputs refer to this table."""
        return self.name

    def given_names(self) -> Iterator[str]:
        """Yield the names that the user gave to this table and to its columns."""
        times = self.time, self.clock, self.updated, self.arrived
        yield from filter(None, (self.name, self.id, *self.id_parts, *times))
        yield from (*self.links, *self.ignored)
        yield from self.features.fields


class PlainTable(TableSchema):
    """The nodes or the edges of a plain graph, of which a user names only the feature columns."""

    def key(self, row_id: str) -> int:
        return hash_id(row_id)

    @property
    def name_in_release(self) -> None:
        return None

    def given_names(self) -> Iterator[str]:
        yield from (*self.features.fields, *self.ignored)


class Link(NamedTuple):
    """A foreign key: the `column` of the table `child` holds ids of the table `parent`."""

    child: str
    column: str
    parent: str

    @property
    def name(self) -> str:
        return f"{self.child}.{self.column}"
