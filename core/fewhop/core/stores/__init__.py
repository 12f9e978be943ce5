"""Stores: Redis for many machines, and SQLite in the model folder, which needs no server."""

from pathlib import Path

from fewhop.core.errors import FewhopError
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.stores.base import Store
from fewhop.core.stores.redis import RedisStore
from fewhop.core.stores.sqlite import SqliteStore


def open_store(url: str | None, folder: ModelFolder) -> Store:
    """The store at `url`, or else the model folder's own. Nothing is read or written yet."""
    if not url:
        return SqliteStore(folder.store_path)
    scheme, _, rest = url.strip().partition("://")
    if scheme.lower() in ("redis", "rediss"):
        return RedisStore(f"{scheme.lower()}://{rest}")
    if scheme.lower() == "sqlite" and rest.startswith("/") and rest.strip("/"):
        return SqliteStore(Path(rest[1:]).expanduser().resolve())
    raise FewhopError(  # without the URL, which may hold a password
        "The store must be redis://HOST:PORT/DB, rediss://HOST:PORT/DB, "
        "sqlite:///RELATIVE/PATH or sqlite:////ABSOLUTE/PATH."
    )
