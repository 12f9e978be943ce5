"""Redacts the releases of a graph: in its store, its model folder and this machine's cache."""

import shutil
from collections.abc import Iterator, Mapping, Set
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
from fewhop.core.releases.redaction import aliases_in_features, hidden_classes, redacted_release
from fewhop.core.releases.registry import Index, ReleaseRegistry, StoredRelease, TaskIndex
from fewhop.core.releases.release import MANIFEST, NODES, Manifest, Release
from fewhop.core.releases.tasks import ReleaseId
from fewhop.core.replica.rescue import RESCUED
from fewhop.core.schema.vocabulary import alias, is_alias
from fewhop.core.stores.base import Remnant, Store

_Files = dict[str, bytes]
_UNREADABLE = "damaged", "newer_format", "wrong_graph"


class Redaction:
    """Takes the erased nodes' ids and values out of every release, whose scores stay the same."""

    def __init__(self, census: Census, hidden: Set[str], hashes: Mapping[str, Array]) -> None:
        """Prepare a redaction.

        Args:
            census: What the graph still has after the erasure, which releases may go on naming.
            hidden: The aliases of the classes that only the erased nodes had.
            hashes: The hashes of the ids, under the key of each task whose table they are of.
        """
        self._census, self._hidden, self._hashes = census, set(hidden), hashes
        self.rewritten: set[ReleaseId] = set()
        """The releases that had to change."""
        self.aliases: dict[ReleaseId, set[str]] = {}
        """For each release that has any by now, the aliases among its classes and features."""
        self.trained_with: set[ReleaseId] = set()
        """The releases whose graph had one of the nodes, or that do not say."""

    def run(self, folder: ModelFolder, store: Store, graph_id: str) -> Iterator[Remnant]:
        """Redact the releases in the store, the folder and the caches. Yields those it cannot."""
        registry = ReleaseRegistry(store)
        index = registry.index()
        stored = index.tasks if index else {}
        for key in sorted({*stored, *(task.key for task in folder.each_task())}):
            yield from self._of_task(folder.under(key), registry, stored.get(key))
        for cache in caches_of(folder):
            for copies in sorted((cache / "releases").glob(f"{graph_id}*")):
                self._in_cache(copies)
            for path in sorted((cache / RESCUED).glob(f"{graph_id}-*.releases")):
                try:
                    self._in_rescue(path)
                except FewhopError as error:
                    yield _unreadable(error, "Or delete it.")

    def _of_task(
        self, folder: ModelFolder, registry: ReleaseRegistry, index: TaskIndex | None
    ) -> Iterator[Remnant]:
        """Redact the releases of the folder's task, in the store and in the folder."""
        in_folder = folder.numbers() if folder.writable else []
        for number in sorted({*in_folder, *(index.numbers if index else ())}):
            stored = None
            try:
                if index and (entry := index.get(number)):
                    stored = self._in_store(registry, ReleaseId(folder.key, number), entry)
            except FewhopError as error:
                yield _unreadable(error, "Or promote it again from a folder, which replaces it.")
            try:
                if number in in_folder:
                    self._in_folder(folder, number, stored)
            except FewhopError as error:
                place = (folder.releases_path / str(number)).relative_to(folder.path)
                yield _unreadable(error, f"Or delete {place} from the model folder.")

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
            if new := self._redacted(ReleaseId(saved.key, saved.number), files):
                return saved._replace(digest=sha256(new[MANIFEST]), bundle=packed(new))
            return saved

        write_releases(path, read_index(path), map(redacted, read_releases(path)))

    def _in_store(
        self, registry: ReleaseRegistry, which: ReleaseId, entry: StoredRelease
    ) -> _Files:
        """Redact a stored release, and return the files that the store has of it now."""
        key, number = which
        source = registry.source(key, number)
        files = dict(unpacked(registry.download(entry, source), entry.digest, source))
        if not (new := self._redacted(which, files)):
            return files
        uploaded = registry.upload(packed(new), sha256(new[MANIFEST]))

        def swapped(index: Index | None) -> Index:
            task = index.tasks.get(key) if index else None
            if not (index and task) or task.get(number) not in (entry, None):
                raise FewhopError(f"{source} changed meanwhile. Try again.", "conflict")
            if task.get(number) is None:
                return index
            return index.with_task(key, task.adding(number, uploaded))

        registry.update(swapped)
        self.rewritten.add(which)
        return new

    def _in_folder(self, folder: ModelFolder, number: int, stored: _Files | None) -> None:
        """Redact a release in the folder.

        It takes the `stored` files if those are of the same release, so that the two stay alike
        wherever erasures were run.
        """
        release, which = folder.release(number), ReleaseId(folder.key, number)
        files = files_of(release)
        new = self._redacted(which, files)
        if stored and release.manifest.is_like(Manifest.parse(stored[MANIFEST], MANIFEST)):
            new = stored
        if new and new != files:
            folder.rewrite(number, new)
            self.rewritten.add(which)

    def _redacted(self, which: ReleaseId, files: _Files) -> _Files | None:
        """Return a release's files once they are redacted, or None if they need no change."""
        manifest = Manifest.parse(files[MANIFEST], MANIFEST)
        aliases = set(filter(is_alias, manifest.classes))
        # What an earlier erasure hid, or one that was killed, is hidden in the other copies too.
        self._hidden |= aliases
        aliases.update(map(alias, hidden_classes(manifest, self._census, self._hidden)))
        new = redacted_release(files, self._census, self._hidden)
        aliases |= aliases_in_features(Manifest.parse(new[MANIFEST], MANIFEST) if new else manifest)
        if aliases:
            self.aliases.setdefault(which, set()).update(aliases)
        ours, known = self._hashes.get(which.key), files.get(NODES)
        if ours is None or known is None or np.isin(ours, np.frombuffer(known, "<u8")).any():
            self.trained_with.add(which)
        return new

    def _is_clean(self, path: Path) -> bool:
        try:
            return not redacted_release(files_of(Release.open(path)), self._census, self._hidden)
        except FewhopError:
            return False


def _unreadable(error: FewhopError, remedy: str) -> Remnant:
    if error.code not in _UNREADABLE:
        raise error
    return Remnant(f"A release that cannot be read. {error}", f"{remedy} Then erase again.")
