"""Redacts the releases of a graph: in its store, its model folder and this machine's cache."""

import shutil
from collections.abc import Iterator, Set
from pathlib import Path

import numpy as np

from fewhop.core.erasure.graphs import caches_of
from fewhop.core.errors import FewhopError
from fewhop.core.files import locked, sha256
from fewhop.core.graph.census import Census
from fewhop.core.jit import Array
from fewhop.core.releases.bundle import files_of, packed, unpacked
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.redaction import hidden_classes, redacted_release
from fewhop.core.releases.registry import Index, ReleaseRegistry, StoredRelease
from fewhop.core.releases.release import MANIFEST, NODES, Manifest, Release
from fewhop.core.schema.vocabulary import alias, is_alias
from fewhop.core.stores.base import Remnant, Store

_Files = dict[str, bytes]
_UNREADABLE = "damaged", "newer_format", "wrong_graph"


class Redaction:
    def __init__(self, census: Census, hidden: Set[str], hashes: Array | None) -> None:
        """As for `redacted_release`. `hashes` are those of the ids, if releases list their kind."""
        self._census, self._hidden, self._hashes = census, set(hidden), hashes
        self.rewritten: set[int] = set()
        self.aliases: dict[int, set[str]] = {}
        """Of each release that has any among its classes by now."""
        self.trained_with: set[int] = set()
        """The releases whose graph had one of the nodes, or that do not say."""

    def run(self, folder: ModelFolder, store: Store, graph_id: str) -> Iterator[Remnant]:
        registry, in_folder = ReleaseRegistry(store), folder.numbers() if folder.writable else []
        index = registry.index()
        for number in sorted({*in_folder, *(index.numbers if index else ())}):
            stored = None
            try:
                if index and (entry := index.get(number)):
                    stored = self._in_store(registry, number, entry)
            except FewhopError as error:
                yield _unreadable(error, "Or promote it again from a folder, which replaces it.")
            try:
                if number in in_folder:
                    self._in_folder(folder, number, stored)
            except FewhopError as error:
                yield _unreadable(error, f"Or delete releases/{number} from the model folder.")
        for cache in caches_of(folder):
            if (copies := cache / "releases" / graph_id).is_dir():
                with locked(copies):
                    for path in copies.iterdir():
                        if path.name.startswith(".") or not self._is_clean(path):
                            shutil.rmtree(path)

    def _in_store(self, registry: ReleaseRegistry, number: int, entry: StoredRelease) -> _Files:
        source = f"Release {number} in {registry.store.name}"
        files = dict(unpacked(registry.download(number, entry), entry.digest, source))
        if not (new := self._redacted(number, files)):
            return files
        uploaded = registry.upload(packed(new), sha256(new[MANIFEST]))

        def swapped(index: Index | None) -> Index:
            if not index or index.get(number) not in (entry, None):
                raise FewhopError(f"{source} changed meanwhile. Try again.", "conflict")
            return index.adding(number, uploaded) if index.get(number) else index

        registry.update(swapped)
        self.rewritten.add(number)
        return new

    def _in_folder(self, folder: ModelFolder, number: int, stored: _Files | None) -> None:
        """It takes the store's, so that the two stay one release wherever erasures were run."""
        files = files_of(release := folder.release(number))
        new = self._redacted(number, files)
        if stored and release.manifest.is_like(Manifest.parse(stored[MANIFEST], MANIFEST)):
            new = stored
        if new and new != files:
            folder.rewrite(number, new)
            self.rewritten.add(number)

    def _redacted(self, number: int, files: _Files) -> _Files | None:
        # What an earlier erasure hid, or one that was killed, is hidden in the other copies too.
        manifest = Manifest.parse(files[MANIFEST], MANIFEST)
        self._hidden.update(aliases := set(filter(is_alias, manifest.classes)))
        if aliases := aliases.union(
            map(alias, hidden_classes(manifest, self._census, self._hidden))
        ):
            self.aliases.setdefault(number, set()).update(aliases)
        ours, known = self._hashes, files.get(NODES)
        if ours is None or known is None or np.isin(ours, np.frombuffer(known, "<u8")).any():
            self.trained_with.add(number)
        return redacted_release(files, self._census, self._hidden)

    def _is_clean(self, path: Path) -> bool:
        try:
            return not redacted_release(files_of(Release.open(path)), self._census, self._hidden)
        except FewhopError:
            return False


def _unreadable(error: FewhopError, remedy: str) -> Remnant:
    if error.code not in _UNREADABLE:
        raise error
    return Remnant(f"A release that cannot be read. {error}", f"{remedy} Then erase again.")
