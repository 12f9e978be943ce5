"""The settings of librdkafka's clients, which a user may add to from a file of properties."""

import re
from pathlib import Path
from typing import Any

from fewhop.core.errors import FewhopError, option

_DEFAULTS = {
    "client.id": "fewhop",
    "log_level": 0,  # Its errors reach the follower's log, once each.
}
_CONSUMER_DEFAULTS = {
    "group.id": "fewhop",  # A consumer must name one, though this joins none.
    "isolation.level": "read_committed",
    "fetch.wait.max.ms": 100,
    "queued.max.messages.kbytes": 16_384,
    "fetch.max.bytes": 8 << 20,
    "fetch.queue.backoff.ms": 10,  # By default a full queue stops fetching for a second.
}
_CONSUMER_NEEDS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",  # Any other value would pass over lost messages in silence.
    "enable.partition.eof": True,
}
_PROPERTY = re.compile(r"([a-z][a-z0-9_.]*)\s*=\s*(.*)")
_HOST = re.compile(r"(?:\w+://)?[\w.:\[\]-]+")
_SECRET_NAME = re.compile(r"password|passphrase|secret|token|\.pem$|\.config$|user\.info")
_QUOTED_VALUE = re.compile(r'(?<=value) ".*"(?= for)')


class Settings:
    """The brokers' addresses, and a user's settings, such as those for SASL and TLS."""

    def __init__(self, hosts: str, file: Path | None) -> None:
        if not all(_HOST.fullmatch(host.strip()) for host in hosts.split(",")):
            raise FewhopError(  # It may hold a password, and so is not repeated.
                f"{option('kafka')} must be HOST:PORT, or several with commas between them. A user "
                f"and a password go in the file that {option('kafka_config')} names."
            )
        self.hosts, self.file = hosts, file
        self._given = _read_properties(file) if file else {}

    @property
    def of_admin(self) -> dict[str, Any]:
        """The settings of the client that asks about topics."""
        needs = {"bootstrap.servers": self.hosts, "allow.auto.create.topics": False}
        return _DEFAULTS | self._given | needs

    @property
    def of_consumer(self) -> dict[str, Any]:
        """The settings of the client that fetches messages."""
        return _CONSUMER_DEFAULTS | self.of_admin | _CONSUMER_NEEDS

    def redacted(self, text: str) -> str:
        """Return one of librdkafka's messages without the secrets that it may quote."""
        for name, value in self._given.items():
            if value and _SECRET_NAME.search(name):
                text = text.replace(value, "***")
        return _QUOTED_VALUE.sub("", text)


def _read_properties(file: Path) -> dict[str, str]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise FewhopError(f"{option('kafka_config')}: cannot read {file}: {reason}.") from None
    settings = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        if not (found := _PROPERTY.fullmatch(line)):
            raise FewhopError(  # The line may be a part of a secret, and so is not repeated.
                f"{file}, line {number}: write each of librdkafka's settings as NAME=VALUE on one "
                "line, such as security.protocol=SASL_SSL."
            )
        settings[found[1]] = found[2]
    return settings
