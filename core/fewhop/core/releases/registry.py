"""The releases in a store: an archive of each, and one index of them that is replaced whole."""

import uuid
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_serializer, model_validator

from fewhop.core.errors import FewhopError
from fewhop.core.files import damaged
from fewhop.core.formats import Record
from fewhop.core.releases.bundle import check, digest_of, files_of, packed
from fewhop.core.releases.current import Current
from fewhop.core.releases.release import Release
from fewhop.core.releases.tasks import FIRST, of_task
from fewhop.core.stores.base import CHUNK_BYTES, Archive, ReleaseStore

KEPT = 10
"""A store holds this many of a task's releases: the current, those before it, and the newest."""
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


class TaskIndex(BaseModel):
    """The list of one task's releases in a store, which also says which of them is current."""

    model_config = ConfigDict(frozen=True, extra="forbid")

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

    def with_digest(self) -> Current:
        """Return which release is current, with its digest."""
        entry = self.get(self.current.release)
        return self.current.model_copy(update={"digest": entry.digest if entry else ""})

    def but(self, **fields: object) -> "TaskIndex":
        """Return a copy with other values in these fields."""
        return self.model_copy(update=fields)

    def adding(self, number: int, entry: StoredRelease) -> "TaskIndex":
        """Return a copy that has this release. Past KEPT, the oldest that is not needed goes."""
        needed = {number, self.current.release, *self.current.previous}
        ranked = sorted({*self.numbers, number}, key=lambda n: (n in needed, n))
        releases = self.releases | {str(number): entry}
        kept = {str(n): releases[str(n)] for n in sorted(ranked[-KEPT:])}
        return self.but(releases=kept, last=max(self.last, number))


class Index(Record):
    """The list of a store's releases, of all tasks.

    The fields of the graph's first task are stored beside `graph_id`, and `tasks` is left out
    where there is no other. So the index of one task is stored as it has always been.
    """

    graph_id: _Name
    tasks: dict[str, TaskIndex] = Field(min_length=1)
    """The releases of each task that has any, by the task's key."""

    def with_task(self, key: str, releases: TaskIndex) -> "Index":
        """Return a copy that has these releases for the task with this key."""
        return self.model_copy(update={"tasks": self.tasks | {key: releases}})

    @model_validator(mode="before")
    @classmethod
    def _from_stored(cls, fields: dict[str, Any]) -> dict[str, Any]:
        first = {name: fields[name] for name in TaskIndex.model_fields if name in fields}
        if not first:
            return fields
        rest = {name: value for name, value in fields.items() if name not in first}
        return rest | {"tasks": {FIRST: first, **fields.get("tasks", {})}}

    @model_serializer(mode="wrap")
    def _to_stored(self, serialize: Callable[["Index"], dict[str, Any]]) -> dict[str, Any]:
        fields = serialize(self)
        tasks = fields.pop("tasks")
        fields |= tasks.pop(FIRST, {})
        return fields | {"tasks": tasks} if tasks else fields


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

    def upload_release(self, release: Release) -> StoredRelease:
        """Do as `upload` does, with a release's folder."""
        return self.upload(packed(files_of(release)), digest_of(release))

    def source(self, key: str, number: int) -> str:
        """Name a stored release in a message, given its task's key."""
        return f"Release {number}{of_task(key)} in {self.store.name}"

    def download(self, entry: StoredRelease, source: str) -> bytes:
        """Return the archive of a release, checked against its checksums. `source` names it."""
        parts = []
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
            return bool(self.download(entry, ""))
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
    tasks = index.tasks.values() if index else ()
    return {Archive(each.key, each.chunks) for task in tasks for each in task.releases.values()}
