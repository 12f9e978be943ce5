"""A model folder: the releases, which of them is current, and the graph that they began with."""

import os
import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from fewhop.core.errors import FewhopError, listed
from fewhop.core.files import Record, locked, staged
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.snapshot_file import read_header, write_snapshot
from fewhop.core.releases.release import Release

Writer: TypeAlias = Callable[[Path, int, str], None]
"""Writes a release, given the folder to make, the release's number and the graph's id."""


class Current(Record):
    release: int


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
    def _releases(self) -> Path:
        return self.path / "releases"

    @property
    def _current(self) -> Path:
        return self.path / "current.json"

    def graph_id(self) -> str:
        self._check_exists()
        return read_header(self.snapshot_path).graph_id

    def numbers(self) -> list[int]:
        return sorted(int(p.name) for p in self._releases.glob("*") if p.name.isdecimal())

    def current(self) -> Release:
        self._check_exists()
        return self.release(Current.read(self._current).release)

    def promote(self, number: int) -> None:
        with staged(self._current) as draft:
            draft.write_bytes(Current(release=number).dump())

    def release(self, number: int) -> Release:
        graph_id = self.graph_id()
        if number not in (numbers := self.numbers()):
            found = listed(map(str, numbers)) or "none"
            raise FewhopError(f"{self.path} has no release {number}. It has: {found}.")
        release = Release.open(self._releases / str(number))
        if release.manifest.graph_id != graph_id:
            raise FewhopError(
                f"{release.path} was trained on another graph than {self.snapshot_path}. "
                "Copy model folders whole.",
                "wrong_graph",
            )
        return release

    def check_accepts(self, snapshot: Snapshot) -> None:
        """Raise unless a release trained on `snapshot` can be added here."""
        nearest = next(p for p in (self.path, *self.path.absolute().parents) if p.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise FewhopError(f"{nearest} is not a folder that can be written to. Choose another.")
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

    def _add(self, write: Writer) -> int:
        self._releases.mkdir(exist_ok=True)
        for abandoned in self._releases.glob(".*.tmp"):
            shutil.rmtree(abandoned)
        number = max(self.numbers(), default=0) + 1
        with staged(self._releases / str(number)) as draft:
            write(draft, number, self.graph_id())
        if not self._current.exists():
            self.promote(number)
        return number

    def _check_exists(self) -> None:
        if not self._releases.is_dir():
            raise FewhopError(
                f"{self.path} is not a model folder. "
                f"Make one with: fewhop train --dataset demo --out {self.path}"
            )
