"""The store seam: the durable home of a graph and of its releases.

A store understands neither. It keeps bytes in order, and makes each write conditional on what the
writer last saw. Every method raises FewhopError, never an exception of its driver.

The graph is a snapshot, cut into chunks, and a log of the changes after it. A new snapshot goes in
in three steps, so that changes can go on meanwhile: its writer takes the `claim`, `upload`s the
chunks, and then publishes them with `begin` or `fold`.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from xxhash import xxh3_128_hexdigest

from fewhop.core.errors import FewhopError, option
from fewhop.core.files import damaged

FORMAT = 1
"""The format number of a store's keys or tables."""
RECEIPT_SECONDS = 24 * 3600
"""An idempotency key is recognised for this long."""
CLAIM_SECONDS = 15
"""A claim lapses if it is neither used nor renewed for this long."""
STAGED_SECONDS = 600
"""The parts of a release that no index names may be deleted this long after the last one came."""
CHUNK_BYTES = (1 << 20) - 64
"""Snapshots and releases are cut into pieces of this size. With its header, a whole MiB would fall
into the next size class of Redis's allocator, which is 1.25 MiB."""


@dataclass(frozen=True, slots=True)
class Position:
    """A point in one history of the graph."""

    version: int
    """The graph version, which each change raises by one."""
    chain: str
    """A hash of the epoch and every change since. After a failover or a restore, one version can
    name two different changes, and this tells them apart."""

    def after(self, body: bytes) -> "Position":
        """Return the position that the change with this content leads to."""
        return Position(self.version + 1, xxh3_128_hexdigest(self.chain.encode() + body))


@dataclass(frozen=True, slots=True)
class Entry:
    """One change in the log."""

    position: Position
    """Where the history stands once the change is applied."""
    body: bytes


@dataclass(frozen=True, slots=True)
class StoredSnapshot:
    """Describes a snapshot that lies in a store."""

    key: str
    """A hash that only snapshot files with the same content share."""
    chunks: int
    """How many chunks it has."""
    position: Position
    """It holds every change up to here."""


@dataclass(frozen=True, slots=True)
class Head:
    """The state of a store's graph at one instant."""

    graph_id: str
    epoch: str
    """The name of this history. Each fill and each restore starts a new one."""
    position: Position
    """The position of the latest change."""
    snapshot: StoredSnapshot
    whole: bool = True
    """Whether every chunk and every later change is there. Eviction or a stray DEL ends that."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """The record by which a change is recognised when it is sent again."""

    version: int
    """The graph version that it got the first time."""
    digest: str
    """A hash of its content."""
    seconds: int = field(default=RECEIPT_SECONDS, compare=False)
    """How long the store is to keep this."""


@dataclass(frozen=True, slots=True)
class Archive:
    """Names the stored files of one release, and says how many parts they are cut into."""

    key: str
    parts: int


@dataclass(frozen=True, slots=True)
class Remnant:
    """A place that may still hold erased data, and what to do about it."""

    place: str
    remedy: str


class GraphLog(ABC):
    """The half of a store that keeps the graph: a snapshot, and the ordered changes after it."""

    name: str
    """What messages call the store. It holds no password."""
    public_url: str | None
    """The URL that opens the store, or None if that has a password."""

    # Checking the store

    @property
    def writable(self) -> bool:
        """This is False where it is meant to be only read, as in a folder that is mounted so."""
        return True

    @abstractmethod
    def check(self) -> None:
        """Raise unless the store can do all that this class asks of it.

        The code is "store_read_only" if it takes no writes at all, or none just now.
        """

    @abstractmethod
    def check_durable(self) -> None:
        """Raise if the store is seen to be set up so that it could lose an acknowledged change.

        The code is "store_not_durable". Such a store takes neither a graph nor a change.
        """

    @abstractmethod
    def warnings(self) -> list[str]:
        """Return what `check_durable` cannot see, for the user to check."""

    @abstractmethod
    def close(self) -> None:
        """Close the connections."""

    # Reading the graph

    @abstractmethod
    def head(self) -> Head | None:
        """Return the store's state, or None if it is empty."""

    @abstractmethod
    def changes(self, after: int, wait: float = 0) -> list[Entry]:
        """Return the next few entries past a graph version, waiting `wait` seconds for a first."""

    @abstractmethod
    def chunk(self, key: str, index: int) -> bytes | None:
        """Return a chunk of the snapshot named `key`, or None if another has replaced that."""

    # Writing a change

    @abstractmethod
    def append(self, after: Position, entry: Entry, receipt: tuple[str, Receipt] | None) -> bool:
        """Add `entry` durably, and in the same step a receipt under the given key.

        Returns False, having written nothing, if the head is no longer at `after`.
        """

    @abstractmethod
    def receipt(self, key: str) -> Receipt | None:
        """Return the receipt under this key, unless there is none or it has expired."""

    @abstractmethod
    def turn(self) -> AbstractContextManager[None]:
        """Hold off other writers until this thread's next append, so a slow one is not starved."""

    @abstractmethod
    def lease(self, name: str, owner: str, seconds: float) -> bool:
        """Take or renew the lease of this name. Returns False while another owner has it.

        It lapses after `seconds`, so 0 gives it back. It only says who is to work, and keeps nobody
        from writing.
        """

    # Writing a snapshot

    @abstractmethod
    def claim(self, owner: str, *, force: bool) -> bool:
        """Become the one writer of a snapshot, under the random name `owner`.

        Returns False if another holds the claim, unless `force` takes it away from them.
        """

    @abstractmethod
    def renew(self, owner: str) -> None:
        """Keep the claim for CLAIM_SECONDS more, if it is still this owner's."""

    @abstractmethod
    def upload(self, owner: str, index: int, chunk: bytes) -> bool:
        """Stage a chunk, which no reader sees yet. Returns False if the claim is lost."""

    @abstractmethod
    def begin(self, owner: str, head: Head, *, replace: bool) -> bool:
        """Start a new history with the staged snapshot, and return whether that was done.

        Without `replace`, the store must be empty.
        """

    @abstractmethod
    def fold(self, owner: str, snapshot: StoredSnapshot) -> bool:
        """Put the staged snapshot in place of the changes that it covers.

        Returns False if the claim is lost, or those changes are not this history's.
        """

    @abstractmethod
    def abandon(self, owner: str) -> None:
        """Give up the claim, if it is still this owner's."""


class ReleaseStore(ABC):
    """The half of a store that keeps the releases: an archive of each, and one index of them.

    They are apart from the graph, so starting a new history leaves them as they are.
    """

    name: str

    @abstractmethod
    def index(self) -> bytes | None:
        """Return the index, or None if the store has no release."""

    @abstractmethod
    def swap_index(
        self,
        old: bytes | None,
        new: bytes,
        *,
        added: Collection[Archive] = (),
        dropped: Collection[Archive] = (),
    ) -> bool:
        """In one step replace the index, keep `added` for good, and delete `dropped`.

        It does nothing and returns False, unless the index is still `old` and every part of
        `added` is staged.
        """

    @abstractmethod
    def put_part(self, key: str, number: int, content: bytes) -> None:
        """Stage a part of an archive. It is deleted unless the index names that archive soon."""

    @abstractmethod
    def part(self, key: str, number: int) -> bytes | None:
        """Return a part of an archive, or None if it is missing."""


class Store(GraphLog, ReleaseStore):
    """A whole store, as a URL names it. `RedisStore` and `SqliteStore` are the two kinds."""

    @abstractmethod
    def scrub(self) -> list[Remnant]:
        """Rewrite its files, so that they hold nothing that was deleted. Returns what it cannot."""


def head_of(store: GraphLog, graph_id: str) -> Head | None:
    """Return the store's head, or None if it is empty. Raises if it holds another graph."""
    head = store.head()
    if head and head.graph_id != graph_id:
        raise wrong_graph(store, head.graph_id, graph_id)
    return head


def read_only(store: GraphLog) -> FewhopError:
    """Return the error for a write to a store that is not `writable`."""
    return FewhopError(
        f"{store.name} cannot be written: its folder is missing or read-only. Name another store "
        f"with {option('store', 'URL')}.",
        "store_read_only",
    )


def incomplete(store: GraphLog) -> FewhopError:
    """Return the error for a store whose head is not `whole`."""
    return damaged(store.name, "changes or chunks are missing from it")


def wrong_graph(store: GraphLog, found: str, wanted: str) -> FewhopError:
    """Return the error for a store that holds the graph with the id `found`."""
    return FewhopError(
        f"{store.name} holds another graph ({found}) than this model folder "
        f"({wanted}), and was left as it is. Use another store or database number.",
        "wrong_graph",
    )
