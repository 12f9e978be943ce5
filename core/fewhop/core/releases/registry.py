"""The releases in a store: an archive of each, and one index of them that is replaced whole."""

import uuid
from collections.abc import Callable
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from fewhop.core.errors import FewhopError
from fewhop.core.files import damaged
from fewhop.core.formats import Record
from fewhop.core.releases.bundle import check
from fewhop.core.releases.current import Current
from fewhop.core.stores.base import CHUNK_BYTES, Archive, ReleaseStore

KEPT = 10
"""The most releases that a store holds: the current one, those to roll back to, and the newest."""
_ATTEMPTS = 100
_Name = Annotated[str, Field(pattern=r"^[0-9A-Za-z]{1,64}$")]  # these become parts of paths


class StoredRelease(BaseModel):
    """Says where a store keeps a release's archive."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    digest: _Name
    """The SHA-256 of the release's manifest."""
    key: _Name
    """The random name that its parts are stored under."""
    chunks: PositiveInt


class Index(Record):
    """The list of a store's releases, which also says which of them is current."""

    graph_id: _Name
    current: Current
    last: PositiveInt
    """The highest number that has been given out. None is given twice."""
    releases: dict[str, StoredRelease]
    """Each release, by its number."""

    @property
    def numbers(self) -> list[int]:
        """The numbers of the releases, in order."""
        return sorted(int(number) for number in self.releases if number.isdecimal())

    def entries(self) -> list[tuple[int, StoredRelease]]:
        """Return each release after its number, in order."""
        return [(number, self.releases[str(number)]) for number in self.numbers]

    def get(self, number: int) -> StoredRelease | None:
        """Return the release of this number, if the store has it."""
        return self.releases.get(str(number))

    def but(self, **fields: object) -> "Index":
        """Return a copy with other values in these fields."""
        return self.model_copy(update=fields)

    def adding(self, number: int, entry: StoredRelease) -> "Index":
        """Return a copy that has this release. Past KEPT, the oldest that is not needed goes."""
        needed = {number, self.current.release, *self.current.previous}
        ranked = sorted({*self.numbers, number}, key=lambda n: (n in needed, n))
        releases = self.releases | {str(number): entry}
        kept = {str(n): releases[str(n)] for n in sorted(ranked[-KEPT:])}
        return self.but(releases=kept, last=max(self.last, number))


class ReleaseRegistry:
    """Reads and writes releases in a store, which itself sees only bytes."""

    def __init__(self, store: ReleaseStore) -> None:
        self.store = store

    def index(self) -> Index | None:
        """Return the index, or None if the store has no release."""
        return self._parsed(self.store.index())

    def upload(self, bundle: bytes, digest: str) -> StoredRelease:
        """Stage a release's archive. It is dropped unless the index names it soon."""
        key, starts = uuid.uuid4().hex, range(0, len(bundle), CHUNK_BYTES)
        for number, start in enumerate(starts):
            self.store.put_part(key, number, bundle[start : start + CHUNK_BYTES])
        return StoredRelease(digest=digest, key=key, chunks=len(starts))

    def download(self, number: object, entry: StoredRelease) -> bytes:
        """Return the archive of a release, checked against its checksums."""
        source, parts = f"Release {number} in {self.store.name}", []
        for index in range(entry.chunks):
            part = self.store.part(entry.key, index)
            if part is None:
                raise damaged(source, "a part of it is missing")
            parts.append(part)
        bundle = b"".join(parts)
        check(bundle, entry.digest, source)
        return bundle

    def has(self, entry: StoredRelease) -> bool:
        """Say whether the store's copy of a release is whole and sound."""
        try:
            return bool(self.download("", entry))
        except FewhopError as error:
            if error.code != "damaged":
                raise
            return False

    def swap(self, stored: bytes | None, old: Index | None, new: Index) -> bool:
        """Put `new` in place of `stored`, which reads as `old`, and drop what only that names."""
        before, after = _archives(old), _archives(new)
        added, dropped = after - before, before - after
        return self.store.swap_index(stored, new.dump(), added=added, dropped=dropped)

    def update(self, change: Callable[[Index | None], Index]) -> Index:
        """Replace the index, calling `change` again whenever someone else got there first."""
        for _ in range(_ATTEMPTS):
            stored = self.store.index()
            old = self._parsed(stored)
            new = change(old)
            if new == old or self.swap(stored, old, new):
                return new
            if self.store.index() == stored:
                raise FewhopError(
                    f"A release did not reach {self.store.name} whole, so nothing was changed. "
                    "Try again.",
                    "store_away",
                )
        raise FewhopError(f"{self.store.name} is busy with other writers.", "overloaded")

    def _parsed(self, stored: bytes | None) -> Index | None:
        source = f"The index of releases in {self.store.name}"
        return None if stored is None else Index.parse(stored, source)


def _archives(index: Index | None) -> set[Archive]:
    return {Archive(s.key, s.chunks) for s in index.releases.values()} if index else set()
