"""A model folder: the releases, which of them is current, and the graph that they began with."""

import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from fewhop.core.errors import FewhopError, flag, listed
from fewhop.core.files import NEXT, cache_directory, in_place, locked, replaced, sha256, staged
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.snapshot_file import read_header, read_snapshot, write_snapshot
from fewhop.core.releases.current import Current
from fewhop.core.releases.release import MANIFEST, Release, write_files

REJECTED_KEPT = 3
Writer: TypeAlias = Callable[[Path, int, str], None]
"""Writes a release, given the folder to make, the release's number and the graph's id."""


def _next(number: int) -> int:
    return number + 1


def _nearest(path: Path) -> Path:
    # Unlike Path.exists, this does not raise for a folder that may not be entered.
    return next(p for p in (path, *path.absolute().parents) if os.access(p, os.F_OK))


def _can_make(path: Path) -> bool:
    return (nearest := _nearest(path)).is_dir() and os.access(nearest, os.W_OK)


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "ModelFolder":
        return cls(Path(path).expanduser().resolve())

    @property
    def store_path(self) -> Path:
        return self.path / "store.sqlite"

    @property
    def snapshot_path(self) -> Path:
        return self.path / "graph.snapshot"

    @property
    def known_stores_path(self) -> Path:
        return self.path / "stores.json"

    @property
    def _releases(self) -> Path:
        return self.path / "releases"

    @property
    def _current(self) -> Path:
        return self.path / "current.json"

    @property
    def exists(self) -> bool:
        """With a store that has a graph and a release, it need not."""
        return self._releases.is_dir()

    @property
    def writable(self) -> bool:
        return self.exists and os.access(self._releases, os.W_OK)

    @property
    def cache(self) -> Path:
        """For what comes from a store: the cache, or this folder if only it can be written to."""
        usual = cache_directory()
        return self.path / ".cache" if not _can_make(usual) and _can_make(self.path) else usual

    def graph_id(self) -> str:
        self.check_exists()
        return read_header(self.snapshot_path).graph_id

    def checkpoints(self, run: str) -> Path:
        """Where a training run for this folder keeps them."""
        return cache_directory() / "checkpoints" / f"{sha256(os.fsencode(self.path))[:8]}-{run}"

    def erased(self) -> frozenset[int]:
        """The keys of the nodes that were erased through this folder."""
        path = self.snapshot_path
        arrays = read_header(path).arrays if os.access(path, os.F_OK) else ()
        return read_snapshot(path).erased if any(a[0] == "erased" for a in arrays) else frozenset()

    def numbers(self) -> list[int]:
        names = {path.name.removesuffix(NEXT) for path in self._releases.glob("*")}
        return sorted(int(name) for name in names if name.isdecimal())

    def digest(self, number: int) -> str:
        """Of a release's manifest, or nothing if that cannot be read."""
        with suppress(OSError):
            return sha256((self._releases / str(number) / MANIFEST).read_bytes())
        return ""

    def current(self) -> Release:
        return self.release(self.state().release)

    def state(self) -> Current:
        self.check_exists()
        return Current.read(self._current)

    def switch(self, move: Callable[[Current], Current]) -> None:
        """Change which release is current, with no other process in between."""
        self.check_writable()
        with locked(self.path):
            self._set(move(self.state()))

    def release(self, number: int) -> Release:
        graph_id = self.graph_id()
        if number not in (numbers := self.numbers()):
            found = listed(map(str, numbers)) or "none"
            raise FewhopError(f"{self.path} has no release {number}. It has: {found}.")
        release = Release.open(in_place(self._releases / str(number)))
        if release.manifest.graph_id != graph_id:
            raise FewhopError(
                f"{release.path} was trained on another graph than {self.snapshot_path}. "
                "Copy model folders whole.",
                "wrong_graph",
            )
        return release

    def check_accepts(self, snapshot: Snapshot) -> None:
        """Raise unless a release trained on `snapshot` can be added here."""
        self.check_writable()
        if self.snapshot_path.exists():
            if read_header(self.snapshot_path).fingerprint != snapshot.fingerprint:
                raise FewhopError(
                    f"{self.path} holds another graph: its nodes, edges, features or labels differ "
                    "from this dataset's. Train into a new folder.",
                    "wrong_graph",
                )
        elif any(
            not p.name.startswith(".") and p.name != "lost+found" for p in self.path.glob("*")
        ):
            raise FewhopError(
                f"{self.path} is neither empty nor a model folder. Train into a new folder."
            )

    def add_release(self, snapshot: Snapshot, write: Writer) -> int:
        """Add the next release, whole or not at all. The first one becomes current."""
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.path.parent):
                if not self.path.exists():
                    with staged(self.path) as draft:
                        draft.mkdir()
                        return ModelFolder(draft).add_release(snapshot, write)
        with locked(self.path):
            self.check_accepts(snapshot)
            if self.snapshot_path.exists():
                return self._add(write)
            try:  # a folder that was there empty may be a mount point, which no rename replaces
                write_snapshot(snapshot, uuid.uuid4().hex, self.snapshot_path)
                return self._add(write)
            except BaseException:
                self._current.unlink(missing_ok=True)
                shutil.rmtree(self._releases, ignore_errors=True)
                self.snapshot_path.unlink(missing_ok=True)
                raise

    def add(self, write: Writer, following: Callable[[int], int] = _next) -> int:
        """The same for a release of the live graph. `following` numbers it, given the last here."""
        self.check_exists()
        self.check_writable()
        with locked(self.path):
            return self._add(write, following)

    def reject(self, number: int, in_use: Callable[[], Collection[int]]) -> list[int]:
        """Mark a release as rejected, and delete all but the newest that are. Returns those."""
        with locked(self.path):
            self._mark(number).touch()
            for used in in_use():  # perhaps promoted from another machine
                self._mark(used).unlink(missing_ok=True)
            deleted = [n for n in self.numbers() if self._mark(n).exists()][:-REJECTED_KEPT]
            for old in deleted:
                # Renamed first, so that nobody finds half a release.
                shutil.rmtree((self._releases / str(old)).rename(self._releases / f".{old}.tmp"))
                self._mark(old).unlink()
        return deleted

    def keep(self, number: int) -> None:
        """Undo `reject`."""
        if self.writable and self._mark(number).exists():
            with locked(self.path):
                self._mark(number).unlink(missing_ok=True)

    @contextmanager
    def erasing(self) -> Iterator[None]:
        """Keep other erasures out, and delete what processes that were killed left half done."""
        with locked(self._releases):
            with locked(self.path):
                for number in self.numbers():
                    in_place(self._releases / str(number))
                for draft in (*self._releases.glob(".*.tmp"), *self._releases.glob(f"*{NEXT}")):
                    shutil.rmtree(draft)
                for draft in self.path.glob(f".{self.snapshot_path.name}.*.tmp"):
                    draft.unlink()
            yield

    def rewrite(self, number: int, files: Mapping[str, bytes]) -> None:
        """Put `files` in a release's place. Whenever this is killed, one of the two is whole."""
        with locked(self.path), replaced(self._releases / str(number)) as draft:
            write_files(draft, files)

    def _mark(self, number: int) -> Path:
        return self._releases / f"{number}.rejected"

    def _add(self, write: Writer, following: Callable[[int], int] = _next) -> int:
        self._releases.mkdir(exist_ok=True)
        for abandoned in self._releases.glob(".*.tmp"):
            shutil.rmtree(abandoned)
        number = following(max(self.numbers(), default=0))
        self._mark(number).unlink(missing_ok=True)  # of one that was deleted by hand
        with staged(self._releases / str(number)) as draft:
            write(draft, number, self.graph_id())
        if not self._current.exists():
            self._set(Current(release=number))
        return number

    def _set(self, current: Current) -> None:
        with staged(self._current) as draft:
            draft.write_bytes(current.dump())

    def check_writable(self) -> None:
        if not _can_make(self.path):
            raise FewhopError(
                f"{_nearest(self.path)} is not a folder that can be written to. Choose another."
            )

    def check_exists(self) -> None:
        if not self.exists:
            raise FewhopError(
                f"{self.path} is not a model folder. "
                f"Make one with: fewhop train --dataset demo {flag('out', str(self.path))}"
            )
