"""Finds the store and the graph that go with a model folder.

Throughout, a `url` of None stands for the folder's own store, which is a SQLite file inside it.
"""

import logging
import shlex
from functools import cache
from pathlib import Path

from fewhop.core.errors import FewhopError, listed, option
from fewhop.core.files import damaged
from fewhop.core.graph.snapshot_file import Header, read_header
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.known_stores import (
    OWN_STORE,
    KnownPlace,
    KnownStore,
    known_stores,
    remember_store,
)
from fewhop.core.stores.base import GraphLog, Store, StoredSnapshot, head_of, incomplete
from fewhop.core.stores.redis import RedisStore
from fewhop.core.stores.redis_url import SCHEME, RedisUrl
from fewhop.core.stores.sqlite import SqliteStore

log = logging.getLogger(__name__)
_ATTEMPTS = 3


def store_url(folder: ModelFolder, url: str | None) -> str | None:
    """Return `url`, or else the URL of the store that the folder remembers.

    It raises where the folder cannot tell which store is meant, or lacks the password.
    """
    if url:
        return url
    known = known_stores(folder)
    for store in known.stores:
        if store.is_inherited(folder):
            raise copied_or_moved(folder, store, f"Name a store with {option('store', 'URL')}.")
    if len(known.stores) > 1:
        raise FewhopError(
            f"The graph of {folder.path} is in several stores: {listed(known.names)}. Name one "
            f"with {option('store', 'URL')}, or drop those that are no longer used with: "
            f"fewhop graph stores {shlex.quote(str(folder.path))} --forget NAME",
            "store_needed",
        )
    if known.stores in ((), (OWN_STORE,)):
        return None
    store = known.stores[0]
    if store.url is None:
        raise FewhopError(
            f"The graph of {folder.path} is in {store.name}, whose password the folder does not "
            f"keep. Give the whole URL with {option('store', 'URL')}. A command also takes it "
            "from FEWHOP_STORE.",
            "store_needed",
        )
    _warn_once_if_not_durable(folder.path, store.url)
    return store.url


def open_store(url: str | None, folder: ModelFolder) -> Store:
    """Return the store at `url`. Nothing is read or written yet."""
    if not url:
        return SqliteStore(folder.store_path)
    scheme, _, rest = url.strip().partition("://")
    if SCHEME.fullmatch(scheme.lower()):
        return RedisStore(f"{scheme.lower()}://{rest}")
    if scheme.lower() == "sqlite" and rest.startswith("/") and rest.strip("/"):
        return SqliteStore(Path(rest[1:]).expanduser().resolve())
    # The message leaves the URL out, since it may hold a password.
    raise FewhopError(
        "The store must be redis://HOST:PORT/DB, redis+sentinel://HOST:PORT,.../NAME, "
        "redis+cluster://HOST:PORT,... (each with rediss for TLS), sqlite:///RELATIVE/PATH or "
        "sqlite:////ABSOLUTE/PATH."
    )


def graph_id_of(folder: ModelFolder, store: GraphLog) -> str:
    """Return the id of the model folder's graph, or of the store's if there is no model folder."""
    if folder.exists or store.name == str(folder.store_path):
        return folder.graph_id()
    head = store.head()
    if head is None:
        raise FewhopError(
            f"{store.name} is empty, and {folder.path} is not a model folder. Fill the store from "
            "a model folder with fewhop graph fill, or from a backup with fewhop graph restore.",
            "store_empty",
        )
    if not head.graph_id.isalnum():  # It becomes part of a path.
        raise damaged(store.name, "its graph has an id that fewhop never gives")
    return head.graph_id


def header_of(folder: ModelFolder, store: GraphLog | None) -> Header:
    """Return the header of the folder's first graph, or of the store's if there is no folder."""
    if folder.exists or store is None:
        folder.check_exists()
        return read_header(folder.snapshot_path)
    for _ in range(_ATTEMPTS):  # A compaction may replace the snapshot meanwhile.
        graph_id_of(folder, store)
        if (head := store.head()) and (header := _stored_header(store, head.snapshot)):
            return header
    raise incomplete(store)


def _stored_header(store: GraphLog, snapshot: StoredSnapshot) -> Header | None:
    """Read the header from a snapshot's first chunks. Returns None if one of those is gone."""
    content = b""
    for index in range(snapshot.chunks):
        if (chunk := store.chunk(snapshot.key, index)) is None:
            break
        content += chunk
        end = 8 + int.from_bytes(content[:8], "little")
        if len(content) >= end:
            return Header.parse(content[8:end], store.name)
    return None


def known_as(store: GraphLog, *, own: bool) -> KnownStore:
    """Describe a store as a model folder remembers it. `own` says that no URL named it."""
    return OWN_STORE if own else KnownStore(name=store.name, url=store.public_url)


def check_filled(folder: ModelFolder, store: GraphLog, *, own: bool) -> None:
    """Raise unless the store holds the folder's graph, and have the folder remember it if it does.

    The folder's own store may be empty until it is first filled, since the folder's first graph is
    then all that there is.
    """
    entry = known_as(store, own=own)
    if head_of(store, graph_id_of(folder, store)):
        remember_store(folder, entry)
    elif entry.name in known_stores(folder).names:
        raise lost_graph(folder, store)
    elif not own:
        raise FewhopError(
            f"{store.name} is empty. Check that it is the servers' store. To put the graph there, "
            "use fewhop graph fill or fewhop graph restore.",
            "store_empty",
        )


def no_store_reached(folder: ModelFolder) -> str:
    """Return what to tell a user whose folder knows no store, and has none of its own yet."""
    return (
        f"No store was reached, and so no server: {folder.path} remembers none, and its own is "
        f"empty. If servers use another copy of the folder, name their store with "
        f"{option('store', 'URL')}, or work on that copy."
    )


def lost_graph(folder: ModelFolder, store: GraphLog) -> FewhopError:
    """Return the error for a store that the folder remembers, and that is empty now."""
    return FewhopError(
        f"{store.name} held the graph of {folder.path}, and is empty now. Fill it from a backup or "
        "a rescued graph with fewhop graph restore. To start afresh from the graph that the "
        "folder began with, use fewhop graph fill --again.",
        "store_empty",
    )


def copied_or_moved(folder: ModelFolder, place: KnownPlace, for_once: str) -> FewhopError:
    """Return the error for a store or a decision log that the folder knew at another path.

    `for_once` is a sentence that says how to go on without settling whose it is.
    """
    command = f"fewhop graph stores {shlex.quote(str(folder.path))}"
    name = shlex.quote(place.name)
    return FewhopError(
        f"{folder.path} was copied or moved from {place.folder_paths[0]}, which uses {place.name}. "
        f"{for_once} Or say once what this folder is for.\n"
        f"To work on the same live data: {command} --keep {name}\n"
        f"To leave that data alone:      {command} --forget {name}",
        "store_needed",
    )


@cache
def _warn_once_if_not_durable(folder: Path, url: str) -> None:
    """Say that a remembered URL accepts losses, since nothing that the user typed shows it."""
    if SCHEME.match(url) and not RedisUrl.parse(url).durable:
        log.warning(
            "%s remembers its store as %s, so answered changes may be lost. To end that, serve it "
            "once with a URL that has no durable=no.",
            folder,
            url,
        )
