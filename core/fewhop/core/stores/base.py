"""The store seam: the durable home of a graph and of its releases.

A store knows nothing of either. It keeps bytes in order, and makes each write conditional on what
the writer last saw. Every method raises FewhopError, never an exception of its driver.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from xxhash import xxh3_128_hexdigest

from fewhop.core.errors import FewhopError

FORMAT = 1
RECEIPT_SECONDS = 24 * 3600
CLAIM_SECONDS = 15
STAGED_SECONDS = 600
CHUNK_BYTES = (1 << 20) - 64
"""With its header, a whole MiB would fall into the next size of Redis's allocator, 1.25 MiB."""


@dataclass(frozen=True, slots=True)
class Position:
    """A point in one history of the graph."""

    version: int
    chain: str
    """A hash of the epoch and every change since. After a failover or a restore, one version can
    name two different changes, and this tells them apart."""

    def after(self, body: bytes) -> "Position":
        return Position(self.version + 1, xxh3_128_hexdigest(self.chain.encode() + body))


@dataclass(frozen=True, slots=True)
class Entry:
    position: Position
    body: bytes


@dataclass(frozen=True, slots=True)
class StoredSnapshot:
    key: str
    chunks: int
    position: Position


@dataclass(frozen=True, slots=True)
class Head:
    graph_id: str
    epoch: str
    position: Position
    snapshot: StoredSnapshot
    whole: bool = True
    """Whether every chunk and every later change is there. Eviction or a stray DEL ends that."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """What a change that came with an idempotency key was, and the version that it got."""

    version: int
    digest: str
    seconds: int = field(default=RECEIPT_SECONDS, compare=False)
    """How long the store is to keep it."""


@dataclass(frozen=True, slots=True)
class Archive:
    key: str
    parts: int


@dataclass(frozen=True, slots=True)
class Remnant:
    """A place that may still hold erased data, and what to do about it."""

    place: str
    remedy: str


class GraphLog(ABC):
    """A snapshot of the graph, and the ordered changes after it."""

    name: str
    """For messages. It holds no password."""
    public_url: str | None
    """The URL that opens it, unless that has a password."""

    @property
    def writable(self) -> bool:
        """False where it is meant to be only read, as in a model folder that is mounted so."""
        return True

    @abstractmethod
    def check(self) -> None:
        """Raise unless the store can do all that follows. One that takes no writes at all, or none
        just now, has the code "store_read_only"."""

    @abstractmethod
    def check_durable(self) -> None:
        """Raise, with the code "store_not_durable", if the store is seen to be set up so that it
        could lose an acknowledged change. It then takes neither a graph nor a change."""

    @abstractmethod
    def warnings(self) -> list[str]:
        """What `check_durable` cannot see, for the user to check."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def head(self) -> Head | None:
        """The store's state at one instant, or None if it is empty."""

    @abstractmethod
    def changes(self, after: int, wait: float = 0) -> list[Entry]:
        """The next few entries past a version. Waits up to `wait` seconds for a first one."""

    @abstractmethod
    def append(self, after: Position, entry: Entry, receipt: tuple[str, Receipt] | None) -> bool:
        """Add `entry` durably, with a receipt under a key, unless the head is not at `after`."""

    @abstractmethod
    def receipt(self, key: str) -> Receipt | None: ...

    @abstractmethod
    def turn(self) -> AbstractContextManager[None]:
        """Hold off other writers until this thread's next append, so a slow one is not starved."""

    @abstractmethod
    def chunk(self, key: str, index: int) -> bytes | None:
        """A part of the current snapshot, or None if that is no longer the one named `key`."""

    @abstractmethod
    def claim(self, owner: str, *, force: bool) -> bool:
        """Become the one uploader of a snapshot. A claim unused for CLAIM_SECONDS lapses."""

    @abstractmethod
    def renew(self, owner: str) -> None:
        """Keep the claim for CLAIM_SECONDS more, if it is still this owner's."""

    @abstractmethod
    def upload(self, owner: str, index: int, chunk: bytes) -> bool:
        """Stage a chunk, unless someone else holds the claim."""

    @abstractmethod
    def begin(self, owner: str, head: Head, *, replace: bool) -> bool:
        """Start a history with the staged snapshot. Without `replace`, only in an empty store."""

    @abstractmethod
    def fold(self, owner: str, snapshot: StoredSnapshot) -> bool:
        """Put the staged snapshot in place of the changes it covers, if they are this history's."""

    @abstractmethod
    def abandon(self, owner: str) -> None:
        """Give up the claim, if it is still this owner's."""


class ReleaseStore(ABC):
    """An archive of each release, and an index of them."""

    name: str

    @abstractmethod
    def index(self) -> bytes | None:
        """The index of releases. It is apart from the graph: `begin` leaves it as it is."""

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

        Nothing happens unless the index is still `old`, and every part of `added` is staged.
        """

    @abstractmethod
    def put_part(self, key: str, number: int, content: bytes) -> None:
        """Stage a part of an archive, which may be deleted STAGED_SECONDS after its last part."""

    @abstractmethod
    def part(self, key: str, number: int) -> bytes | None: ...


class Store(GraphLog, ReleaseStore):
    """What a --store URL names."""

    @abstractmethod
    def scrub(self) -> list[Remnant]:
        """Rewrite its files, so that they hold nothing that was deleted. Returns what it cannot."""


def read_only(store: GraphLog) -> FewhopError:
    return FewhopError(
        f"{store.name} cannot be written: its folder is missing or read-only. Name another store "
        "with --store.",
        "store_read_only",
    )


def head_of(store: GraphLog, graph_id: str) -> Head | None:
    head = store.head()
    if head and head.graph_id != graph_id:
        raise wrong_graph(store, head.graph_id, graph_id)
    return head


def wrong_graph(store: GraphLog, found: str, wanted: str) -> FewhopError:
    return FewhopError(
        f"{store.name} holds another graph ({found}) than this model folder "
        f"({wanted}), and was left as it is. Use another store or database number.",
        "wrong_graph",
    )
