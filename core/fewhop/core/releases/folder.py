"""A model folder: the releases, which of them is current, and the graph that they began with.

    graph.snapshot         the first graph, whose header has the graph's permanent id
    current.json           which release is current, unless a store says
    releases/N/            release N
    releases/N.rejected    marks a release that a refresh did not promote
    tasks/NAME/            the same three for each task but the graph's first
    stores.json            the stores and decision logs that hold the live graph
    store.sqlite           the folder's own store, once it has been served

Whoever writes here holds the folder's lock, and renames a finished draft into place. So readers
need no lock, and a process may be killed at any moment.
"""

import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias
from urllib.parse import quote, unquote

from fewhop.core.errors import FewhopError, flag, listed, quoted
from fewhop.core.files import NEXT, cache_directory, in_place, locked, replaced, sha256, staged
from fewhop.core.graph.growth import are_one_graph, with_tasks_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.snapshot_file import read_erased, read_header, read_snapshot, write_snapshot
from fewhop.core.releases.current import Current
from fewhop.core.releases.release import MANIFEST, Release, write_files
from fewhop.core.releases.tasks import FIRST, first_task, key_of

REJECTED_KEPT = 3
"""A folder keeps this many rejected releases."""
Writer: TypeAlias = Callable[[Path, int, str], None]
"""Such a function writes a release, given the folder to make, its number and the graph's id."""
Numbering: TypeAlias = Callable[[int], int]
"""Such a function numbers a new release, given the highest number in the folder."""


@dataclass(frozen=True)
class ModelFolder:
    """The place of a model folder. It need not exist, since a store can hold all that it would.

    What it says of releases is of one task: the graph's first, unless `for_task` chose another.
    """

    path: Path
    key: str = FIRST
    """The key of that task."""

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Self:
        """Return the folder at a path as a user gives it."""
        return cls(Path(path).expanduser().resolve())

    # Its tasks

    def for_task(self, task: str) -> Self:
        """Return the same folder, as it holds the releases of the task with this name."""
        self.check_exists()
        return self.under(key_of(task, first_task(read_header(self.snapshot_path))))

    def under(self, key: str) -> Self:
        """Return the same folder, as it holds the releases of the task with this key."""
        return replace(self, key=key)

    def task_keys(self) -> list[str]:
        """Return the key of each task that has a release here, in order."""
        return [task.key for task in self.each_task() if task.has_releases]

    def each_task(self) -> list[Self]:
        """Return the folder as it is for each task that has a place here, if only an empty one."""
        others = (unquote(path.name) for path in self._other_tasks.glob("*") if path.is_dir())
        return [self.under(key) for key in (FIRST, *sorted(others))]

    # Where things are

    @property
    def store_path(self) -> Path:
        """The folder's own store."""
        return self.path / "store.sqlite"

    @property
    def snapshot_path(self) -> Path:
        """The graph that the first release was trained on."""
        return self.path / "graph.snapshot"

    @property
    def known_stores_path(self) -> Path:
        """The record of where the live graph is."""
        return self.path / "stores.json"

    @property
    def cache(self) -> Path:
        """Where copies from a store go: the usual cache, or here if only this can be written to."""
        usual = cache_directory()
        if not _can_create(usual) and _can_create(self.path):
            return self.path / ".cache"
        return usual

    def checkpoints(self, run: str) -> Path:
        """Return where a training run for this folder keeps its checkpoints."""
        return cache_directory() / "checkpoints" / f"{sha256(os.fsencode(self.path))[:8]}-{run}"

    @property
    def releases_path(self) -> Path:
        """The folder of the task's releases."""
        return self._task_path / "releases"

    @property
    def _other_tasks(self) -> Path:
        return self.path / "tasks"

    @property
    def _task_path(self) -> Path:
        if self.key == FIRST:
            return self.path
        # A task's name may be any text, such as "..".
        return self._other_tasks / quote(self.key, safe="").replace(".", "%2E")

    @property
    def _current(self) -> Path:
        return self._task_path / "current.json"

    def _release_path(self, number: int) -> Path:
        return self.releases_path / str(number)

    def _rejection_mark(self, number: int) -> Path:
        return self.releases_path / f"{number}.rejected"

    # Reading

    @property
    def exists(self) -> bool:
        """Whether there is a model folder at this path."""
        return self.under(FIRST).releases_path.is_dir()

    @property
    def has_releases(self) -> bool:
        """Whether the task has a release here."""
        return os.access(self._current, os.F_OK) or (self.key == FIRST and bool(self.numbers()))

    @property
    def writable(self) -> bool:
        """Whether it exists, and this process may write to it."""
        return self.exists and os.access(self.under(FIRST).releases_path, os.W_OK)

    def check_exists(self) -> None:
        """Raise unless there is a model folder at this path."""
        if not self.exists:
            raise FewhopError(
                f"{self.path} is not a model folder. "
                f"Make one with: fewhop train --dataset demo {flag('out', str(self.path))}"
            )

    def check_writable(self) -> None:
        """Raise unless the folder can be written to, or made if it is missing."""
        if not _can_create(self.path):
            raise FewhopError(
                f"{_nearest_existing(self.path)} is not a folder that can be written to. "
                "Choose another."
            )

    def graph_id(self) -> str:
        """Return the id that ties the graph's releases, stores and backups to this folder."""
        self.check_exists()
        return read_header(self.snapshot_path).graph_id

    def erased(self) -> frozenset[int]:
        """Return the keys of the ids that were erased through this folder."""
        if not os.access(self.snapshot_path, os.F_OK):
            return frozenset()
        return read_erased(self.snapshot_path)

    def numbers(self) -> list[int]:
        """Return the numbers of the releases here, in order."""
        names = {path.name.removesuffix(NEXT) for path in self.releases_path.glob("*")}
        return sorted(int(name) for name in names if name.isdecimal())

    def release(self, number: int) -> Release:
        """Open the release of this number."""
        self.check_exists()
        header, numbers = read_header(self.snapshot_path), self.numbers()
        if number not in numbers:
            found = listed(map(str, numbers)) or "none"
            raise FewhopError(f"{self._task_path} has no release {number}. It has: {found}.")
        release = Release.open(in_place(self._release_path(number)))
        if release.manifest.graph_id != header.graph_id:
            raise FewhopError(
                f"{release.path} was trained on another graph than {self.snapshot_path}. "
                "Copy model folders whole.",
                "wrong_graph",
            )
        first = first_task(header)
        task = release.manifest.task or first
        if key_of(task, first) != self.key:
            raise FewhopError(
                f"{release.path} was trained for another task, {quoted(task)}. "
                "Copy model folders whole.",
                "wrong_graph",
            )
        return release

    def digest(self, number: int) -> str:
        """Return the SHA-256 of a release's manifest, or "" if that cannot be read."""
        with suppress(OSError):
            return sha256((self._release_path(number) / MANIFEST).read_bytes())
        return ""

    def state(self) -> Current:
        """Return the folder's record of which release is current, and which were before."""
        self.check_exists()
        return Current.read(self._current)

    def state_with_digest(self) -> Current:
        """Return that record, with the digest of the current release."""
        state = self.state()
        return state.model_copy(update={"digest": self.digest(state.release)})

    def current(self) -> Release:
        """Open the folder's current release. `Catalog` finds the one that servers use."""
        return self.release(self.state().release)

    # Adding releases

    def check_accepts(self, snapshot: Snapshot) -> None:
        """Raise unless a release trained on `snapshot` can be added here. It may have new tasks."""
        self.check_writable()
        if self.snapshot_path.exists():
            if not self._holds(snapshot):
                self._check_same_graph(snapshot)
        elif not _is_empty(self.path):
            raise FewhopError(
                f"{self.path} is neither empty nor a model folder. Train into a new folder."
            )

    def _holds(self, snapshot: Snapshot) -> bool:
        """Say whether the first graph is this very one, with the same tasks."""
        return read_header(self.snapshot_path).fingerprint == snapshot.fingerprint

    def _check_same_graph(self, snapshot: Snapshot) -> None:
        own = read_snapshot(self.snapshot_path)
        for name, task in snapshot.schema.whole.tasks.items():
            query = own.schema.tasks.get(name, task).query
            if (
                query
                and task.query
                and query != task.query.model_copy(update={"origin": query.origin})
            ):
                raise FewhopError(
                    f"{self.path} has another task named {quoted(name)}. Give the changed task a "
                    "new name, or train into a new folder.",
                    "wrong_graph",
                )
        if not are_one_graph(own, snapshot):
            raise FewhopError(
                f"{self.path} holds another graph: its nodes, edges, features or labels differ "
                "from this dataset's. Train into a new folder.",
                "wrong_graph",
            )

    def add_release(self, snapshot: Snapshot, write: Writer) -> int:
        """Add a release that was trained on `snapshot`, whole or not at all. Returns its number.

        It is a release of the snapshot's task, so give `snapshot.for_task(name)` where there are
        several. The first release makes the folder, and the first of each task becomes current.
        """
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.path.parent):
                if not self.path.exists():
                    with staged(self.path) as draft:
                        draft.mkdir()
                        return ModelFolder(draft).add_release(snapshot, write)
        with locked(self.path):
            self.check_accepts(snapshot)
            if not self.snapshot_path.exists():
                return self._fill_empty_folder(snapshot, write)
            if not self._holds(snapshot):
                own = read_snapshot(self.snapshot_path)
                if (grown := with_tasks_of(own, snapshot)) is not own:
                    write_snapshot(grown, self.graph_id(), self.snapshot_path)
            return self.for_task(snapshot.schema.task().name)._add(write)

    def add(self, write: Writer, numbering: Numbering | None = None) -> int:
        """Add a release that was trained on the live graph, and return its number.

        That is the next in the folder, unless `numbering` gives another.
        """
        self.check_exists()
        self.check_writable()
        with locked(self.path):
            return self._add(write, numbering)

    def _fill_empty_folder(self, snapshot: Snapshot, write: Writer) -> int:
        """Write the graph and the first release in place, since the folder may be a mount point."""
        first = self.under(FIRST)
        try:
            write_snapshot(snapshot, uuid.uuid4().hex, self.snapshot_path)
            first.releases_path.mkdir()
            return self.for_task(snapshot.schema.task().name)._add(write)
        except BaseException:
            first._current.unlink(missing_ok=True)
            shutil.rmtree(first.releases_path, ignore_errors=True)
            shutil.rmtree(self._other_tasks, ignore_errors=True)
            self.snapshot_path.unlink(missing_ok=True)
            raise

    def _add(self, write: Writer, numbering: Numbering | None = None) -> int:
        """Write the next release. The caller holds the lock."""
        self.releases_path.mkdir(parents=True, exist_ok=True)
        for abandoned in self.releases_path.glob(".*.tmp"):
            shutil.rmtree(abandoned)
        highest = max(self.numbers(), default=0)
        number = numbering(highest) if numbering else highest + 1
        # A rejected release that was deleted by hand has left its mark behind.
        self._rejection_mark(number).unlink(missing_ok=True)
        with staged(self._release_path(number)) as draft:
            write(draft, number, self.graph_id())
        if not self._current.exists():
            linked = read_header(self.snapshot_path).linked
            is_alone = self.key == FIRST and (linked is None or len(linked.tasks) == 1)
            self._write_state(Current(release=number, needs_name=not is_alone))
        return number

    # Changing them

    def switch(self, move: Callable[[Current], Current]) -> None:
        """Change which release is current, with no other process in between."""
        self.check_writable()
        with locked(self.path):
            self._write_state(move(self.state()))

    def reject(self, number: int, in_use: Callable[[], Collection[int]]) -> list[int]:
        """Mark a release as rejected, and delete the oldest that are. Returns the deleted ones.

        `in_use` gives the releases that must stay, which another machine may have promoted.
        """
        with locked(self.path):
            self._rejection_mark(number).touch()
            for used in in_use():
                self._rejection_mark(used).unlink(missing_ok=True)
            rejected = [each for each in self.numbers() if self._rejection_mark(each).exists()]
            deleted = rejected[:-REJECTED_KEPT]
            for old in deleted:
                # It is renamed first, so that nobody finds half a release.
                shutil.rmtree(self._release_path(old).rename(self.releases_path / f".{old}.tmp"))
                self._rejection_mark(old).unlink()
        return deleted

    def keep(self, number: int) -> None:
        """Take the mark off a rejected release, so that it is not deleted."""
        if self.writable and self._rejection_mark(number).exists():
            with locked(self.path):
                self._rejection_mark(number).unlink(missing_ok=True)

    def rewrite(self, number: int, files: Mapping[str, bytes]) -> None:
        """Put `files` in a release's place. Whenever this is killed, one of the two is whole."""
        with locked(self.path), replaced(self._release_path(number)) as draft:
            write_files(draft, files)

    @contextmanager
    def erasing(self) -> Iterator[None]:
        """Keep other erasures out, and delete what processes that were killed left half done."""
        with locked(self.under(FIRST).releases_path):
            with locked(self.path):
                for task in self.each_task():
                    task._clear_drafts()
                for draft in self.path.glob(f".{self.snapshot_path.name}.*.tmp"):
                    draft.unlink()
            yield

    def _clear_drafts(self) -> None:
        for number in self.numbers():
            in_place(self._release_path(number))
        for pattern in (".*.tmp", f"*{NEXT}"):
            for draft in list(self.releases_path.glob(pattern)):
                shutil.rmtree(draft)

    def _write_state(self, current: Current) -> None:
        with staged(self._current) as draft:
            draft.write_bytes(current.dump())


def _nearest_existing(path: Path) -> Path:
    """Return `path` if it exists, or else the closest of its parents that does."""
    # Unlike Path.exists, os.access does not raise for a folder that may not be entered.
    return next(each for each in (path, *path.absolute().parents) if os.access(each, os.F_OK))


def _can_create(path: Path) -> bool:
    """Say whether `path` is a folder that can be written to, or could be made as one."""
    nearest = _nearest_existing(path)
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _is_empty(path: Path) -> bool:
    """Say whether a folder has only hidden files, and what a new file system comes with."""
    return all(each.name.startswith(".") or each.name == "lost+found" for each in path.glob("*"))
