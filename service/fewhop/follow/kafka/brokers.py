"""The connection to a Kafka cluster. It raises none of the driver's exceptions."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeAlias

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.follow.kafka.settings import Settings

TIMEOUT_SECONDS = 5
"""A broker that takes longer than this to answer counts as away."""
_TAKEN_AT_ONCE = 500
_REFUSALS = (
    KafkaError._AUTHENTICATION,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError._SSL,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
)
_VAGUE = KafkaError._TIMED_OUT, KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN
_TIMING = re.compile(r" \(after \d+ms.*\)")
"""It would make each report of one failure differ, and so be logged again."""

PartitionName: TypeAlias = tuple[str, int]
"""A topic, and the number of one of its partitions."""


class TopicDescription(NamedTuple):
    """What the brokers know of a topic."""

    id: str | None
    """It changes when a topic is deleted and made again. Brokers before Kafka 2.8 have none."""
    partitions: int


class Brokers:
    """A consumer that is given its partitions and offsets, and a client that asks about them.

    A failure has the code "source_away". If the brokers refused us, it has "source_refused".
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cause: KafkaError | None = None
        """The last failure that librdkafka reported by itself. It says more than a timeout does."""
        self._is_down = False
        self._fetched = deque[Message]()
        callback: dict[str, Any] = {"error_cb": self._note_error}
        with ExitStack() as clients:
            try:
                self._admin = AdminClient(settings.of_admin | callback)
                clients.enter_context(self._admin)
                self._consumer = Consumer(settings.of_consumer | callback)
                clients.enter_context(self._consumer)
            except (KafkaException, ValueError, TypeError) as error:
                cause = error.args[0]
                reason = cause.str() if isinstance(cause, KafkaError) else str(cause)
                raise FewhopError(
                    f"{settings.file}: {settings.redacted(reason).rstrip('.')}. The file takes "
                    "librdkafka's settings, which differ from those of Kafka's Java clients."
                ) from None
            self._clients = clients.pop_all()

    def close(self) -> None:
        self._clients.close()

    def describe(self, topics: Iterable[str]) -> dict[str, TopicDescription]:
        """Return what the brokers know of those of the topics that exist."""
        self._admin.poll(0)  # What went wrong before now is no cause of what follows.
        self._cause, self._is_down = None, False
        partitions, has_controller = {}, False
        for name in topics:
            with self._translating(name):
                cluster = self._admin.list_topics(name, timeout=TIMEOUT_SECONDS)
            has_controller = cluster.controller_id in cluster.brokers
            topic = cluster.topics[name]
            if topic.error is None:
                partitions[name] = len(topic.partitions)
            elif topic.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise self._failure(topic.error, name)
        ids = self._topic_ids(list(partitions)) if partitions and has_controller else {}
        return {name: TopicDescription(ids.get(name), count) for name, count in partitions.items()}

    def first_offsets(self, partitions: Iterable[PartitionName]) -> dict[PartitionName, int]:
        """Return the offset of the oldest message that each partition still has."""
        return self._offsets(partitions, OffsetSpec.earliest())

    def end_offsets(self, partitions: Iterable[PartitionName]) -> dict[PartitionName, int]:
        """Return the offset after the last committed message of each partition."""
        return self._offsets(partitions, OffsetSpec.latest())

    def fetch_from(self, offsets: Mapping[PartitionName, int]) -> None:
        """Begin to fetch these partitions too, each from its offset."""
        with self._translating():
            wanted = [TopicPartition(*name, offset) for name, offset in offsets.items()]
            self._consumer.incremental_assign(wanted)

    def poll(self, wait: float) -> Message | None:
        """Return the next message, the end of a partition, or the news that an offset is gone."""
        try:
            if not self._fetched:  # `consume` would wait for all the messages that it is asked for.
                self._fetched.extend(self._consumer.consume(_TAKEN_AT_ONCE, 0))
            message = self._fetched.popleft() if self._fetched else self._consumer.poll(wait)
        except KafkaException as error:
            raise self._failure(error.args[0]) from None
        if message is None:
            if self._is_down:
                raise self._failure(KafkaError(KafkaError._ALL_BROKERS_DOWN))
            return None
        failure = message.error()
        if failure is None or failure.code() in (
            KafkaError._PARTITION_EOF,
            KafkaError._AUTO_OFFSET_RESET,
        ):
            return message
        if failure.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:  # No group is needed.
            return self.poll(0)
        raise self._failure(failure, message.topic())

    def _topic_ids(self, topics: list[str]) -> dict[str, str]:
        """librdkafka asks only the controller for these. An id of zeros stands for none."""
        with self._translating():
            asked = TopicCollection(topics)
            answers = self._admin.describe_topics(asked, request_timeout=TIMEOUT_SECONDS)
            ids = {name: answer.result().topic_id for name, answer in answers.items()}
        return {name: str(id) for name, id in ids.items() if id and id.get_most_significant_bits()}

    def _offsets(
        self, partitions: Iterable[PartitionName], which: OffsetSpec
    ) -> dict[PartitionName, int]:
        if not (asked := {TopicPartition(*name): which for name in partitions}):
            return {}
        with self._translating():
            answers = self._admin.list_offsets(
                asked,
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=TIMEOUT_SECONDS,
            )
            return {
                (name.topic, name.partition): answer.result().offset
                for name, answer in answers.items()
            }

    def _note_error(self, error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self._is_down = True
        elif self._cause is None or self._cause.code() not in _REFUSALS:
            self._cause = error

    @contextmanager
    def _translating(self, topic: str | None = None) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self._failure(error.args[0], topic) from None

    def _failure(self, error: KafkaError, topic: str | None = None) -> FewhopError:
        self._admin.poll(0)
        if error.code() in _VAGUE:
            error, topic = self._cause or error, None
        reason = _TIMING.sub("", self._settings.redacted(error.str())).rstrip(".")
        place = f"Kafka at {self._settings.hosts}"
        if topic:
            place = f"the topic {quoted(topic)} of {place}"
        if error.code() in _REFUSALS:
            return FewhopError(
                f"Cannot read {place}: {reason}. Check the settings in {option('kafka_config')}, "
                "and that their user may describe and read the topics.",
                "source_refused",
            )
        return FewhopError(f"Cannot read {place}: {reason}.", "source_away")
