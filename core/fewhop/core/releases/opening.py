"""Finds the store and the graph that go with a model folder."""

import shlex
from pathlib import Path

from fewhop.core.errors import FewhopError, listed
from fewhop.core.files import damaged
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.known_stores import OWN_STORE, KnownStore, known_stores, remember_store
from fewhop.core.stores.base import GraphLog, Store, head_of
from fewhop.core.stores.redis import RedisStore
from fewhop.core.stores.redis_url import SCHEME
from fewhop.core.stores.sqlite import SqliteStore


def store_url(folder: ModelFolder, url: str | None) -> str | None:
    """Return `url`, or else that of the store which the folder remembers. None is its own store.

    Raises where the folder cannot tell which store is meant, or lacks the password.
    """
    if url:
        return url
    known = known_stores(folder)
    if len(known.stores) > 1:
        raise FewhopError(
            f"The graph of {folder.path} is in several stores: {listed(known.names)}. Name one "
            "with --store, or drop those that are no longer used with: "
            f"fewhop graph stores {shlex.quote(str(folder.path))} --forget NAME",
            "store_needed",
        )
    if not known.stores or (store := known.stores[0]) == OWN_STORE:
        return None
    if store.url is None:
        raise FewhopError(
            f"The graph of {folder.path} is in {store.name}, whose password the folder does not "
            "keep. Give the whole URL in FEWHOP_STORE, or with --store.",
            "store_needed",
        )
    return store.url


def known_as(store: GraphLog, *, own: bool) -> KnownStore:
    """Describe a store as a model folder remembers it. `own` says that no URL named it."""
    return OWN_STORE if own else KnownStore(name=store.name, url=store.public_url)


def check_filled(folder: ModelFolder, store: GraphLog, *, own: bool) -> None:
    """Raise unless the store holds the folder's graph, and have the folder remember it if it does.

    The folder's own store may be empty until it is first filled, since the folder's first graph is
    then still the live one.
    """
    if head_of(store, graph_id_of(folder, store)):
        remember_store(folder, known_as(store, own=own))
    elif known_as(store, own=own).name in known_stores(folder).names:
        raise lost_graph(folder, store)
    elif not own:
        raise FewhopError(
            f"{store.name} is empty. Check that it is the servers' store. To put the graph there, "
            "use fewhop graph fill or fewhop graph restore.",
            "store_empty",
        )


def lost_graph(folder: ModelFolder, store: GraphLog) -> FewhopError:
    return FewhopError(
        f"{store.name} held the graph of {folder.path}, and is empty now. Fill it from a backup or "
        "a rescued graph with fewhop graph restore. To start afresh from the graph that the "
        "folder began with, use fewhop graph fill --again.",
        "store_empty",
    )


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
            f"{store.name} is empty, and {folder.path} is not a model folder. Fill the store from "
            "a model folder with fewhop graph fill, or from a backup with fewhop graph restore.",
            "store_empty",
        )
    if not head.graph_id.isalnum():  # it becomes part of a path
        raise damaged(store.name, "its graph has an id that fewhop never gives")
    return head.graph_id
