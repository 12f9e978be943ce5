"""Has Redis write its files afresh, since they hold deleted data until then."""

import time
from collections.abc import Callable
from typing import Any

import redis

from fewhop.core.stores.base import Remnant

_POLL_SECONDS = 0.05
_BUSY = "aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress"
_FILES = {
    "BGREWRITEAOF": ("append-only file", "aof_last_bgrewrite_status"),
    "BGSAVE": ("RDB dump", "rdb_last_bgsave_status"),
}


def if_allowed(command: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return a command's reply, or nothing if it is refused, as CONFIG and INFO often are."""
    try:
        return command()
    except redis.ResponseError:
        return {}


def rewrite_files(client: Any, name: str) -> list[Remnant]:
    """Have Redis rewrite its files, and wait. Returns those it would not, and its replicas'."""
    info, remnants = if_allowed(client.info), []
    for command in _needed(client, info):
        if reason := _failure(client, command):
            file = f"The {_FILES[command][0]} of {name}, which was not rewritten: {reason}."
            remnants.append(
                Remnant(file, f"Have an administrator run {command}, or ask the provider to.")
            )
    replicas = [info.get(f"slave{index}", {}) for index in range(info.get("connected_slaves", 0))]
    known = ", ".join(f"{each.get('ip')}:{each.get('port')}" for each in replicas)
    place = f"The files of Redis replicas: {known}." if known else "The files of any Redis replica."
    return [*remnants, Remnant(place, "Run BGREWRITEAOF and then BGSAVE on each.")]


def _needed(client: Any, info: dict[str, Any]) -> list[str]:
    """Return the commands that rewrite the files which this Redis may have.

    Nothing shows a dump from before a restart, so one is written wherever that is harmless. A Redis
    that keeps no files gets none, since it would load that old graph at its next start.
    """
    if info.get("aof_enabled", True):
        return list(_FILES)
    schedule = if_allowed(lambda: client.config_get("save")).get("save", "unknown")
    dumps = schedule or info.get("rdb_saves") or info.get("rdb_last_load_keys_loaded")
    return ["BGSAVE"] if dumps else []


def _failure(client: Any, command: str) -> str | None:
    """Run one of those commands to its end. Returns why it failed, if it did."""
    while True:
        try:
            _when_idle(client)  # A rewrite that is under way began with the data as it was.
            client.execute_command(command)
            status = _when_idle(client).get(_FILES[command][1])
        except redis.ResponseError as error:
            if "in progress" not in str(error) and "child process" not in str(error):
                return str(error).split(", with args")[0].rstrip(".")
            time.sleep(_POLL_SECONDS)
        else:
            return None if status == "ok" else "it failed, and the log of Redis says why"


def _when_idle(client: Any) -> dict[str, Any]:
    """Wait until Redis writes no file, and return what INFO then says of its files."""
    while True:
        info: dict[str, Any] = client.info("persistence")
        if not any(map(info.get, _BUSY)):
            return info
        time.sleep(_POLL_SECONDS)
