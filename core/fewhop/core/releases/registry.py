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
    model_config = ConfigDict(frozen=True, extra="forbid")

    digest: _Name
    key: _Name
    chunks: PositiveInt


class Index(Record):
    graph_id: _Name
    current: Current
    last: PositiveInt
    """The highest number that has been given out. None is given twice."""
    releases: dict[str, StoredRelease]
    """By number."""

    @property
    def numbers(self) -> list[int]:
        return sorted(int(number) for number in self.releases if number.isdecimal())

    def get(self, number: int) -> StoredRelease | None:
        return self.releases.get(str(number))

    def but(self, **fields: object) -> "Index":
        return self.model_copy(update=fields)

    def adding(self, number: int, entry: StoredRelease) -> "Index":
        first = {number, self.current.release, *self.current.previous}
        ranked = sorted({*self.numbers, number}, key=lambda n: (n in first, n))
        releases = self.releases | {str(number): entry}
        kept = {str(n): releases[str(n)] for n in sorted(ranked[-KEPT:])}
        return self.but(releases=kept, last=max(self.last, number))


class ReleaseRegistry:
    def __init__(self, store: ReleaseStore) -> None:
        self.store = store

    def index(self) -> Index | None:
        return self._parsed(self.store.index())

    def upload(self, bundle: bytes, digest: str) -> StoredRelease:
        """Nobody sees it until the index names it, and it is dropped unless that happens soon."""
        key, starts = uuid.uuid4().hex, range(0, len(bundle), CHUNK_BYTES)
        for number, start in enumerate(starts):
            self.store.put_part(key, number, bundle[start : start + CHUNK_BYTES])
        return StoredRelease(digest=digest, key=key, chunks=len(starts))

    def download(self, number: object, entry: StoredRelease) -> bytes:
        """The archive of a release, checked against its checksums."""
        source, parts = f"Release {number} in {self.store.name}", []
        for at in range(entry.chunks):
            if (part := self.store.part(entry.key, at)) is None:
                raise damaged(source, "a part of it is missing")
            parts.append(part)
        check(bundle := b"".join(parts), entry.digest, source)
        return bundle

    def has(self, entry: StoredRelease) -> bool:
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
            new = change(old := self._parsed(stored := self.store.index()))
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
