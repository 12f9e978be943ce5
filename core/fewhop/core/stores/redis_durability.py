"""Tells from a Redis server's settings whether it keeps the changes that it has acknowledged."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from fewhop.core.stores.redis_files import if_allowed
from fewhop.core.stores.redis_url import RedisUrl


class Setting(NamedTuple):
    """A setting of Redis on which durability depends."""

    name: str
    needed: str
    otherwise: str
    """What happens with another value."""
    replica_helps: bool
    """Whether a Redis replica that has each change makes up for another value."""


_SETTINGS = (
    Setting("appendonly", "yes", "a restart loses what it has not saved", replica_helps=True),
    Setting(
        "appendfsync",
        "always",
        "a failure of its machine loses the last changes",
        replica_helps=True,
    ),
    # Its replicas delete whatever a primary evicts.
    Setting(
        "maxmemory-policy", "noeviction", "it may evict parts of the graph", replica_helps=False
    ),
)


def needed_settings(url: RedisUrl) -> list[Setting]:
    """Return the settings that must be right, given the risks that a store's URL accepts."""
    if not url.durable:
        return []
    return [each for each in _SETTINGS if not (url.replicas and each.replica_helps)]


@dataclass(frozen=True)
class Durability:
    """What one server shows. Managed services and ACLs often hide some of it."""

    values: dict[str, str | None]
    replicas: int
    """How many Redis replicas follow it just now."""

    @classmethod
    def of(cls, client: Any) -> Self:
        """Ask the server that a redis-py client is connected to."""
        values = if_allowed(lambda: client.config_get(*(each.name for each in _SETTINGS)))
        info = if_allowed(client.info)
        if "aof_enabled" in info:
            values["appendonly"] = "yes" if info["aof_enabled"] else "no"
        values.setdefault("maxmemory-policy", info.get("maxmemory_policy"))
        followers = (
            info.get(f"slave{index}", {}) for index in range(info.get("connected_slaves", 0))
        )
        return cls(values, replicas=sum(each.get("state") == "online" for each in followers))

    def hides(self, setting: Setting) -> bool:
        """Say whether the server does not show this setting."""
        return not self.values.get(setting.name)

    def breaks(self, setting: Setting) -> bool:
        """Say whether this setting is seen to be wrong."""
        return not self.hides(setting) and self.values[setting.name] != setting.needed

    def risk(self, setting: Setting) -> str:
        """Describe a setting that is wrong, and what comes of that."""
        found = self.values[setting.name]
        return f"{setting.name} is {found} and not {setting.needed}, so {setting.otherwise}"
