"""Reads topics from the offsets that the graph has stored. It joins no group, and commits none."""

import logging
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from confluent_kafka import KafkaError, Message
from xxhash import xxh32_intdigest

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.schema.times import now, parse_time
from fewhop.follow.kafka.brokers import Brokers, PartitionName, TopicDescription
from fewhop.follow.kafka.messages import Decoded, Decoder
from fewhop.follow.kafka.position import Partition, Position, Topic
from fewhop.follow.kafka.settings import Settings
from fewhop.follow.source import (
    BATCH_EVENTS,
    MAX_BYTES,
    Batch,
    Cells,
    Event,
    Source,
    SourcePosition,
    Start,
    TableCopy,
)

SURVEY_SECONDS = 5
"""The brokers are asked this often for new topics and partitions, and how far each goes."""
_TOPIC_NAME = re.compile(r"[\w.-]{1,249}", re.ASCII)

log = logging.getLogger(__name__)


class KafkaSource(Source):
    """Some topics of one cluster. `topics` names the table or the task that each has rows of."""

    name = "kafka"

    def __init__(self, hosts: str, topics: Mapping[str, str], config: Path | None = None) -> None:
        """`config` is a file of librdkafka's settings."""
        for topic in topics:
            if not _TOPIC_NAME.fullmatch(topic):
                raise FewhopError(
                    f"{option('topic')}: {quoted(topic)} is no topic's name. Those have only "
                    "letters, digits, dots, hyphens and underscores."
                )
        self._settings, self._tables = Settings(hosts, config), dict(topics)
        self._connection: Brokers | None = None
        self._was_open = False
        self._awaited: set[str] = set()
        """The topics that were reported as not there yet."""

    def open(self, start: Start) -> None:
        choices = start.schema.writable
        for topic, table in self._tables.items():
            if table not in choices:
                raise FewhopError(
                    f"{option('topic', f'{topic}={table}')}: the graph takes no rows under "
                    f"{quoted(table)}. Choose from: {listed(choices)}."
                )
        self._start = start
        self._decoders = {name: Decoder(start.schema, name) for name in self._tables.values()}
        self._position = Position.of(start.position or {})
        self._ends: dict[PartitionName, int] = {}
        """The partitions that are being fetched, and how far each went at the last survey."""
        self._truncation: TableCopy | None = None
        self._connection = Brokers(self._settings)
        try:
            self._survey()
        except FewhopError as error:
            raise self._waited_out(error) from None
        self._was_open = True
        self._is_unsaved = self._position.stored() != start.position

    def read(self, wait: float) -> Batch | TableCopy | None:
        if truncation := self._truncation:
            self._truncation = None
            return truncation
        try:
            if time.monotonic() >= self._next_survey:
                self._survey()
            return self._next_batch(wait)
        except FewhopError as error:
            raise self._waited_out(error) from None

    def confirm(self, position: SourcePosition) -> None:
        """Kafka keeps messages for as long as it is set to, whoever has read them."""

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @property
    def _brokers(self) -> Brokers:
        assert self._connection is not None
        return self._connection

    def _waited_out(self, error: FewhopError) -> FewhopError:
        """Settings that have worked are right. A refusal then comes of a broker that restarts."""
        if error.code == "source_refused" and self._was_open:
            return FewhopError(str(error), "source_away")
        return error

    def _survey(self) -> None:
        """Begin to fetch the partitions that are new, and learn how far all of them go.

        It also finds out a broker that is out of reach, whose partitions would only seem quiet.
        """
        described = self._brokers.describe(self._tables)
        for name in self._tables:
            self._check_topic(name, described.get(name))
        names = [(name, i) for name, topic in described.items() for i in range(topic.partitions)]
        ends = self._brokers.end_offsets(names)
        new_topics = {name for name in described if name not in self._position}
        firsts = self._brokers.first_offsets(each for each in names if each[0] in new_topics)

        added = {}
        for name, index in (each for each in names if each not in self._ends):
            topic = self._position.setdefault(name, Topic(described[name].id, self._start.newest))
            if index == len(topic.partitions):  # One that a known topic has gained is read whole.
                topic.partitions.append(Partition(firsts.get((name, index), 0)))
                self._is_unsaved = True
            partition = topic.partitions[index]
            if name in new_topics or self._start.was_replaced:
                topic.newest, partition.backlog_end = self._start.newest, ends[name, index]
            added[name, index] = partition.offset
        if added:
            self._brokers.fetch_from(added)
        self._ends |= ends
        self._next_survey = time.monotonic() + SURVEY_SECONDS

    def _check_topic(self, name: str, described: TopicDescription | None) -> None:
        known = self._position.get(name)
        if described is None:
            problem = f"Kafka at {self._settings.hosts} has no topic {quoted(name)}"
            if known:
                raise FewhopError(f"{problem} any more.", "source_away")
            if name not in self._awaited:  # Debezium makes a topic when it first has a row for it.
                self._awaited.add(name)
                log.warning("%s. It will be followed once it is there.", problem)
        elif known and known.id and described.id and known.id != described.id:
            raise _lost(f"The topic {quoted(name)} was made anew, or is on another cluster")

    def _next_batch(self, wait: float) -> Batch | TableCopy | None:
        events: list[Event] = []
        most = min(BATCH_EVENTS, self._start.max_events)
        size, message = 0, self._brokers.poll(wait)
        while message is not None:
            if event := self._event(message):
                events.append(event)
            size += len(message)
            if self._truncation or len(events) >= most or size >= MAX_BYTES // 4:
                break
            message = self._brokers.poll(0)
        if self._truncation:  # The position from before it goes with the events before it.
            return Batch(events, self._before_truncation)
        if not self._is_unsaved and not self._is_behind():
            return None
        self._is_unsaved = False
        return Batch(events, self._position.stored())

    def _is_behind(self) -> bool:
        return any(
            self._position[name].partitions[index].offset < end
            for (name, index), end in self._ends.items()
        )

    def _event(self, message: Message) -> Event | None:
        """Move the position past a message, and return what it says of a row, if anything."""
        name, index, offset = cast(
            tuple[str, int, int], (message.topic(), message.partition(), message.offset())
        )
        table, topic = self._tables[name], self._position[name]
        partition = topic.partitions[index]
        if failure := message.error():
            if failure.code() != KafkaError._PARTITION_EOF:
                raise _lost(
                    f"Partition {index} of the topic {quoted(name)} no longer has offset "
                    f"{partition.offset:,}, as when retention has deleted it"
                )
            if offset > partition.offset:  # The marks of transactions have offsets too.
                partition.offset, self._is_unsaved = offset, True
            return None

        key, value = message.key(), message.value()
        decoded = self._decoders[table].decode(key, value)
        if decoded.operation == "t":
            decoded = self._checked_truncation(name, decoded)
        deleted_key, partition.deleted_key = partition.deleted_key, None
        if decoded.operation == "d" and value is not None:
            partition.deleted_key = xxh32_intdigest(key or b"")
        partition.offset, self._is_unsaved = offset + 1, True
        partition.at = max(partition.at, min(decoded.at or _time_of(message), now()))

        if decoded.operation == "t":
            self._truncation = TableCopy({table: iter(())}, partition.at, self._position.stored())
        repeats_delete = value is None and deleted_key == xxh32_intdigest(key or b"")
        if repeats_delete or decoded.operation in ("t", "m"):
            return None
        problem = (
            decoded.problem and f"{name}, partition {index}, offset {offset}: {decoded.problem}"
        )
        may_be_held = decoded.operation == "r" or (
            offset < partition.backlog_end and self._may_predate(table, decoded.after, topic.newest)
        )
        return Event(table, decoded.before, decoded.after, partition.at, problem, may_be_held)

    def _checked_truncation(self, name: str, truncation: Decoded) -> Decoded:
        """Return a truncation, or a problem if its table's messages are in no one order."""
        table = self._tables[name]
        is_only_topic = list(self._tables.values()).count(table) == 1
        if is_only_topic and len(self._position[name].partitions) == 1:
            self._before_truncation = self._position.stored()
            return truncation
        problem = (
            "the table was truncated. Its rows come through several partitions, so nothing tells "
            "which of them came before that. Put this right with fewhop graph import --replace."
        )
        return Decoded("c", after={"message": "truncate"}, at=truncation.at, problem=problem)

    def _may_predate(self, table: str, row: Cells | None, newest: int) -> bool:
        """Say whether a row's own time may be `newest` or earlier. It matters only in a log."""
        schema = self._start.schema.writable[table]
        if row is None or schema.id or schema.time is None:
            return True
        try:
            return parse_time(row.get(schema.time), schema.day_first) <= newest
        except ValueError:
            return True


def _time_of(message: Message) -> int:
    _, milliseconds = message.timestamp()
    return milliseconds * 1_000 if milliseconds > 0 else now()


def _lost(cause: str) -> FewhopError:
    return FewhopError(
        f"{cause}, so the graph may lack changes. Bring them in with fewhop graph import, or have "
        f"Debezium take a new snapshot. Then follow once with {option('resync')}, which reads each "
        "topic from its oldest message.",
        "source_lost",
    )
