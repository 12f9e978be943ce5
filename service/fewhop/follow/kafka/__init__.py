"""Follows Kafka topics whose messages are JSON rows or Debezium's change events."""

from fewhop.follow.kafka.source import KafkaSource

__all__ = ["KafkaSource"]
