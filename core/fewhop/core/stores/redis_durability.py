"""Tells from a Redis server's settings whether it keeps the changes that it has acknowledged."""

from dataclasses import dataclass
from typing import Any

from fewhop.core.stores.redis_files import if_allowed

_NEEDED = {
    "appendonly": ("yes", "a restart loses what it has not saved"),
    "appendfsync": ("always", "a failure of its machine loses the last changes"),
    "maxmemory-policy": ("noeviction", "it may evict parts of the graph"),
}
"""For each setting, the value that it needs, and what happens with another."""


@dataclass(frozen=True)
class Durability:
    """What one server shows. Managed services and ACLs often hide some of it."""

    settings: dict[str, str | None]
    replicas: int
    """How many Redis replicas follow it just now."""

    @classmethod
    def of(cls, client: Any) -> "Durability":
        settings = if_allowed(lambda: client.config_get(*_NEEDED))
        info = if_allowed(client.info)
        if "aof_enabled" in info:
            settings["appendonly"] = "yes" if info["aof_enabled"] else "no"
        settings.setdefault("maxmemory-policy", info.get("maxmemory_policy"))
        followers = (
            info.get(f"slave{index}", {}) for index in range(info.get("connected_slaves", 0))
        )
        return cls(settings, replicas=sum(each.get("state") == "online" for each in followers))

    @property
    def risks(self) -> list[str]:
        """Describe each setting that is seen to be wrong."""
        return [
            f"{name} is {found} and not {needed}, so {consequence}"
            for name, (needed, consequence) in _NEEDED.items()
            if (found := self.settings.get(name)) and found != needed
        ]

    @property
    def hidden(self) -> dict[str, str]:
        """Give the value that each setting needs which the server does not show."""
        return {
            name: needed for name, (needed, _) in _NEEDED.items() if not self.settings.get(name)
        }
