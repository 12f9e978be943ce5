"""Where a decision log keeps what, and how it stays within its limits.

    decisions-TIME-WRITER.jsonl     one line for each prediction
    evidence/log.json               the graph's id, and the hashes of erased ids
    evidence/graph-KEY/             a snapshot that decisions were made on, and the changes after it
    evidence/release-DIGEST/        a release that made decisions

Whoever changes any of these holds the folder's lock, and opens files by name under it. So a file
can be replaced or deleted while any number of writers run.
"""

import os
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.core.files import (
    close_to_others,
    create_private_file,
    create_private_folder,
    locked,
    staged,
)
from fewhop.core.formats import Record
from fewhop.core.releases.tasks import FIRST, ReleaseId
from fewhop.core.schema.times import SECOND, parse_duration

SNAPSHOT, CHANGES = "graph.snapshot", "changes"
_TAIL = 1 << 16
_SIZE = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([kmgt])(i?)b?")
_LEAST_SIZE = 100_000


class LogHeader(Record):
    """The content of `evidence/log.json`."""

    graph_id: str
    erased: tuple[int, ...] = ()
    """Hashes of the ids that no writer may record."""
    hidden_classes: dict[int, tuple[str, ...]] = Field(default_factory=dict)
    """By release, the aliases of the classes that an erasure has taken the names from."""
    hidden_in_other_tasks: dict[str, dict[int, tuple[str, ...]]] = Field(
        default_factory=dict, exclude_if=lambda tasks: not tasks
    )
    """The same for each task but the graph's first."""

    @property
    def hidden(self) -> dict[ReleaseId, tuple[str, ...]]:
        """Those aliases, for the releases of every task."""
        tasks = {FIRST: self.hidden_classes, **self.hidden_in_other_tasks}
        return {
            ReleaseId(key, number): aliases
            for key, releases in tasks.items()
            for number, aliases in releases.items()
        }

    def hiding(self, more: Mapping[ReleaseId, Collection[str]]) -> "LogHeader":
        """Return a header that has these aliases too."""
        before, tasks = self.hidden, defaultdict[str, dict[int, tuple[str, ...]]](dict)
        for each in before.keys() | more.keys():
            tasks[each.key][each.number] = tuple({*before.get(each, ()), *more.get(each, ())})
        fields = {"hidden_classes": tasks.pop(FIRST, {}), "hidden_in_other_tasks": dict(tasks)}
        return self.model_copy(update=fields)


@dataclass(frozen=True)
class Retention:
    """How much a decision log keeps, and for how long."""

    size: int = 10 * 10**9
    """The most bytes that the whole folder may take."""
    seconds: float = 90 * 86_400

    @classmethod
    def of(cls, size: str, age: str) -> "Retention":
        """Read the limits as a user writes them, such as "10GB" and "90d"."""
        count = _parse_size(size)
        if count is None or count < _LEAST_SIZE:
            raise FewhopError(
                f"{option('decision_log_size')} must be 100KB or more, such as 500MB or 10GB, not "
                f"{quoted(size)}."
            )
        age_option = option("decision_log_age")
        try:
            seconds = parse_duration(age) / SECOND
        except ValueError as error:
            raise FewhopError(f"{age_option} {error}.") from error
        if seconds < 1:
            raise FewhopError(f"{age_option} must be a second or more, not {quoted(age)}.")
        return cls(round(count), seconds)

    @property
    def graphs_size(self) -> int:
        """The share of `size` for graphs, so that they cannot crowd the decisions out."""
        return self.size // 2

    @property
    def file_size(self) -> int:
        """The size at which a writer begins a new file."""
        return min(64 << 20, self.size // 16)

    @property
    def file_seconds(self) -> float:
        """The age at which a writer begins a new file."""
        return min(3_600, self.seconds / 8)


@dataclass(frozen=True)
class LogFolder:
    """The folder of one decision log."""

    path: Path

    @classmethod
    def open(cls, path: str | os.PathLike[str], graph_id: str | None = None) -> "LogFolder":
        """Open a log that exists. With a `graph_id`, it must be that graph's."""
        folder = cls(Path(path).expanduser().resolve())
        if not folder.header_path.exists():
            raise FewhopError(
                f"{folder.path} is not a decision log. Name the folder that fewhop serve was "
                f"given as {option('decision_log')}."
            )
        if graph_id not in (None, folder.header().graph_id):
            raise FewhopError(
                f"{folder.path} holds the decisions of another model folder. Each needs a "
                "decision log of its own.",
                "wrong_graph",
            )
        return folder

    @classmethod
    def create(cls, path: str | os.PathLike[str], graph_id: str) -> "LogFolder":
        """Open a log, or make it if it is missing, and drop the half lines that a crash left."""
        folder = cls(Path(path).expanduser().resolve())
        try:
            create_private_folder(folder.path)
            with folder.locked():
                create_private_folder(folder.evidence)
                close_to_others(folder.evidence)
                if not folder.header_path.exists():
                    folder.set_header(LogHeader(graph_id=graph_id))
                os.utime(folder.evidence)  # which fails where a write would
                for file in folder.files():
                    close_to_others(file)
                    drop_half_line(file)
        except OSError as error:
            raise FewhopError(
                f"The decision log cannot be written to {folder.path}: {error.strerror}. "
                f"Choose another {option('decision_log')}."
            ) from error
        return cls.open(path, graph_id)

    @property
    def evidence(self) -> Path:
        return self.path / "evidence"

    @property
    def header_path(self) -> Path:
        return self.evidence / "log.json"

    def header(self) -> LogHeader:
        return LogHeader.read(self.header_path)

    def set_header(self, header: LogHeader) -> None:
        with staged(self.header_path) as draft:
            draft.write_bytes(header.dump())

    def files(self) -> list[Path]:
        """Return the files of decisions, in the order in which they were begun."""
        return sorted(self.path.glob("decisions-*.jsonl"))

    def new_file(self) -> Path:
        began = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        return self.path / f"decisions-{began}-{os.urandom(4).hex()}.jsonl"

    def graphs(self) -> list[Path]:
        return sorted(self.evidence.glob("graph-*"))

    def graph(self, key: str) -> Path:
        return self.evidence / f"graph-{key}"

    def release(self, digest: str) -> Path:
        return self.evidence / f"release-{digest}"

    @contextmanager
    def locked(self) -> Iterator[None]:
        with locked(self.path):
            yield

    def sweep(self) -> None:
        """Delete the drafts of processes that were killed. Hold the lock."""
        for pattern in (".decisions-*.tmp", "evidence/.*.tmp", "evidence/graph-*/.*.tmp"):
            for draft in self.path.glob(pattern):
                _delete(draft)

    def prune(self, retention: Retention) -> None:
        """Delete what was last used longest ago, until the rest is within limits. Hold the lock."""
        self.sweep()
        graphs, oldest = set(self.graphs()), time.time() - retention.seconds
        items = [*self.files(), *graphs, *self.evidence.glob("release-*")]
        sizes = {item: _size(item) for item in items}
        used = {item: item.stat().st_mtime for item in items}
        for among, room in ((graphs, retention.graphs_size), (sizes, retention.size)):
            total = sum(sizes[item] for item in among)
            for item in sorted(among, key=used.__getitem__):
                if total > room or used[item] < oldest:
                    total -= sizes.pop(item)
                    _delete(item)


def append(path: Path, content: bytes) -> None:
    """Add all of `content` to a file or none of it, so that a full disk leaves no half line."""
    create_private_file(path)
    with path.open("ab", buffering=0) as file:
        size, rest = file.tell(), memoryview(content)
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            file.truncate(size)
            if not size:
                path.unlink()
            raise


def drop_half_line(path: Path) -> None:
    """Cut a file off after its last whole line."""
    with path.open("rb") as file:
        size = end = file.seek(0, os.SEEK_END)
        while end:
            start = file.seek(max(end - _TAIL, 0))
            if (end := start + file.read(end - start).rfind(b"\n") + 1) > start:
                break
    if end < size:
        os.truncate(path, end)


def _parse_size(text: str) -> float | None:
    """Return the bytes that a size such as 500MB or 2GiB stands for, or None if it is none."""
    found = _SIZE.fullmatch(text.strip().lower())
    if not found:
        return None
    number, prefix, binary = found.groups()
    base = 1024 if binary else 1000
    return float(number) * float(base ** ("kmgt".index(prefix) + 1))


def _size(item: Path) -> int:
    return sum(part.stat().st_size for part in (item.iterdir() if item.is_dir() else [item]))


def _delete(item: Path) -> None:
    if item.is_dir():  # renamed first, so that a kill leaves no half of one under its name
        shutil.rmtree(item.rename(item.with_name(f".{item.name}.tmp")))
    else:
        item.unlink()
