"""This machine's copies of the releases that came from a store."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fewhop.core.errors import FewhopError
from fewhop.core.files import create_private_folder, damaged, locked, sha256, staged
from fewhop.core.releases.bundle import digest_of, unpack, verified
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.registry import KEPT, ReleaseRegistry, StoredRelease
from fewhop.core.releases.release import Release

_MOST_COPIES = 2 * KEPT
"""The cache keeps this many releases of each task."""


class ReleaseCache:
    """The cached releases of a folder's task, each in a folder that is named for its digest."""

    def __init__(self, folder: ModelFolder, graph_id: str) -> None:
        self._folder, self._graph_id = folder, graph_id
        name = f"{graph_id}-{sha256(folder.key.encode())[:16]}" if folder.key else graph_id
        self._directory = folder.cache / "releases" / name

    def find(self, number: int, digest: str) -> Release | None:
        """Return a sound copy of a release from the model folder or the cache, if either has it."""
        with suppress(FewhopError):
            release = self._folder.release(number)
            if digest_of(release) == digest:
                return verified(release)
        return self._cached(digest)

    def download(self, registry: ReleaseRegistry, number: int, entry: StoredRelease) -> Release:
        """Return the cached copy of a stored release, which is fetched if there is none."""
        source = registry.source(self._folder.key, number)

        def write(path: Path) -> None:
            unpack(registry.download(entry, source), entry.digest, path, source)

        release = self.add(entry.digest, write)
        if release.manifest.release != number or release.manifest.graph_id != self._graph_id:
            raise damaged(source, "its manifest names another release or graph")
        return release

    def add(self, digest: str, write: Callable[[Path], object]) -> Release:
        """Return the cached release with this digest. `write` makes it if there is none."""
        if release := self._cached(digest):
            return release
        path = self._path(digest)
        try:
            create_private_folder(self._directory)
            with locked(self._directory):
                if release := self._cached(digest):  # Another process has just written it.
                    return release
                self._make_room_for(path)
                with staged(path) as draft:
                    write(draft)
        except OSError as error:
            raise FewhopError(
                f"A release cannot be written to {self._directory}: {error.strerror}. "
                "Point FEWHOP_CACHE_DIR at a folder that can be written to.",
                "no_cache",
            ) from error
        return Release.open(path)

    def _path(self, digest: str) -> Path:
        return self._directory / digest[:32]

    def _cached(self, digest: str) -> Release | None:
        path = self._path(digest)
        with suppress(FewhopError):
            release = verified(Release.open(path))
            if digest_of(release) == digest:
                with suppress(OSError):
                    os.utime(path)  # This marks it as recently used.
                return release
        return None

    def _make_room_for(self, path: Path) -> None:
        """Delete what is at `path`, abandoned drafts, and the copies that were used longest ago."""
        by_last_use = sorted(self._directory.iterdir(), key=lambda each: each.stat().st_mtime)
        least_used = by_last_use[: -(_MOST_COPIES - 1)]
        for old in {path, *self._directory.glob(".*.tmp"), *least_used}:
            shutil.rmtree(old, ignore_errors=True)
