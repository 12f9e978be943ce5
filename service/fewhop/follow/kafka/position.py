"""How far each partition has been read. The graph stores this with the rows, and Kafka does not."""

from dataclasses import dataclass, field
from typing import Self

from fewhop.follow.source import SourcePosition


@dataclass(slots=True)
class Partition:
    """Where the follower is in one partition."""

    offset: int
    """That of the next message."""
    backlog_end: int = 0
    """The messages before this offset were there when following began, so the graph may have read
    their rows from elsewhere."""
    at: int = 0
    """The time of the last event. No later one is given an earlier time."""
    deleted_key: int | None = None
    """The hash of the last message's key, if that was a delete. Debezium sends a tombstone next."""


@dataclass
class Topic:
    """Where the follower is in one topic."""

    id: str | None
    newest: int
    """The time of the graph's latest row when following began. It cannot have held a later one."""
    partitions: list[Partition] = field(default_factory=list)


class Position(dict[str, Topic]):
    """Each topic that has been followed, by name. One that is left out for a while stays."""

    @classmethod
    def of(cls, stored: SourcePosition) -> Self:
        """Read what `stored` wrote."""
        return cls(
            (name, Topic(each["id"], each["newest"], [Partition(*p) for p in each["partitions"]]))
            for name, each in stored.items()
        )

    def stored(self) -> SourcePosition:
        """Return it as JSON. Every change has a copy, so a partition is a bare list."""
        return {
            name: {
                "id": topic.id,
                "newest": topic.newest,
                "partitions": [
                    [each.offset, each.backlog_end, each.at, each.deleted_key]
                    for each in topic.partitions
                ],
            }
            for name, topic in self.items()
        }
