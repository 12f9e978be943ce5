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
from fewhop.core.releases.backup import SavedRelease, read_index, read_releases, write_releases
from fewhop.core.releases.bundle import files_of, packed, unpacked
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.redaction import hidden_classes, redacted_release
from fewhop.core.releases.registry import Index, ReleaseRegistry, StoredRelease
from fewhop.core.releases.release import MANIFEST, NODES, Manifest, Release
from fewhop.core.replica.rescue import RESCUED
from fewhop.core.schema.vocabulary import alias, is_alias
from fewhop.core.stores.base import Remnant, Store

_Files = dict[str, bytes]
_UNREADABLE = "damaged", "newer_format", "wrong_graph"


class Redaction:
    """Takes the erased nodes' ids and values out of every release, whose scores stay the same."""

    def __init__(self, census: Census, hidden: Set[str], hashes: Array | None) -> None:
        """Prepare a redaction.

        Args:
            census: What the graph still has after the erasure, which releases may go on naming.
            hidden: The aliases of the classes that only the erased nodes had.
            hashes: The hashes of the ids, if they are of the table whose rows releases list.
        """
        self._census, self._hidden, self._hashes = census, set(hidden), hashes
        self.rewritten: set[int] = set()
        """The numbers of the releases that had to change."""
        self.aliases: dict[int, set[str]] = {}
        """For each release that has any by now, the aliases among its classes."""
        self.trained_with: set[int] = set()
        """The releases whose graph had one of the nodes, or that do not say."""

    def run(self, folder: ModelFolder, store: Store, graph_id: str) -> Iterator[Remnant]:
        """Redact the releases in the store, the folder and the caches. Yields those it cannot."""
        registry = ReleaseRegistry(store)
        in_folder = folder.numbers() if folder.writable else []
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
            self._in_cache(cache / "releases" / graph_id)
            for path in sorted((cache / RESCUED).glob(f"{graph_id}-*.releases")):
                try:
                    self._in_rescue(path)
                except FewhopError as error:
                    yield _unreadable(error, "Or delete it.")

    def _in_cache(self, copies: Path) -> None:
        """Delete the copies that name an erased value, since they can be fetched again."""
        if copies.is_dir():
            with locked(copies):
                for path in copies.iterdir():
                    if path.name.startswith(".") or not self._is_clean(path):
                        shutil.rmtree(path)

    def _in_rescue(self, path: Path) -> None:
        """Rewrite the releases beside a rescued graph, which may be their last copies."""

        def redacted(saved: SavedRelease) -> SavedRelease:
            files = dict(unpacked(saved.bundle, saved.digest, str(path)))
            new = self._redacted(saved.number, files)
            return SavedRelease(saved.number, sha256(new[MANIFEST]), packed(new)) if new else saved

        write_releases(path, read_index(path), map(redacted, read_releases(path)))

    def _in_store(self, registry: ReleaseRegistry, number: int, entry: StoredRelease) -> _Files:
        """Redact a stored release, and return the files that the store has of it now."""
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
        """Redact a release in the folder.

        It takes the `stored` files if those are of the same release, so that the two stay alike
        wherever erasures were run.
        """
        release = folder.release(number)
        files = files_of(release)
        new = self._redacted(number, files)
        if stored and release.manifest.is_like(Manifest.parse(stored[MANIFEST], MANIFEST)):
            new = stored
        if new and new != files:
            folder.rewrite(number, new)
            self.rewritten.add(number)

    def _redacted(self, number: int, files: _Files) -> _Files | None:
        """Return a release's files once they are redacted, or None if they need no change."""
        manifest = Manifest.parse(files[MANIFEST], MANIFEST)
        aliases = set(filter(is_alias, manifest.classes))
        # What an earlier erasure hid, or one that was killed, is hidden in the other copies too.
        self._hidden |= aliases
        aliases.update(map(alias, hidden_classes(manifest, self._census, self._hidden)))
        if aliases:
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
