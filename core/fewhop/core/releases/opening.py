"""Finds the store and the graph that go with a model folder."""

from pathlib import Path

from fewhop.core.errors import FewhopError
from fewhop.core.files import damaged
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.stores.base import GraphLog, Store
from fewhop.core.stores.redis import RedisStore
from fewhop.core.stores.redis_url import SCHEME
from fewhop.core.stores.sqlite import SqliteStore


def open_store(url: str | None, folder: ModelFolder) -> Store:
    """The store at `url`, or else the model folder's own. Nothing is read or written yet."""
    if not url:
        return SqliteStore(folder.store_path)
    scheme, _, rest = url.strip().partition("://")
    if SCHEME.fullmatch(scheme.lower()):
        return RedisStore(f"{scheme.lower()}://{rest}")
    if scheme.lower() == "sqlite" and rest.startswith("/") and rest.strip("/"):
        return SqliteStore(Path(rest[1:]).expanduser().resolve())
    raise FewhopError(  # without the URL, which may hold a password
        "The store must be redis://HOST:PORT/DB, redis+sentinel://HOST:PORT,.../NAME, "
        "redis+cluster://HOST:PORT,... (each with rediss for TLS), sqlite:///RELATIVE/PATH or "
        "sqlite:////ABSOLUTE/PATH."
    )


def graph_id_of(folder: ModelFolder, store: GraphLog) -> str:
    """The model folder's graph, or the store's where there is no model folder."""
    if folder.exists or store.name == str(folder.store_path):
        return folder.graph_id()
    if not (head := store.head()):
        raise FewhopError(
            f"{store.name} is empty, and {folder.path} is not a model folder. Fill the store by "
            "serving a model folder with it once, or from a backup with: fewhop graph restore",
            "store_empty",
        )
    if not head.graph_id.isalnum():  # it becomes part of a path
        raise damaged(store.name, "its graph has an id that fewhop never gives")
    return head.graph_id
