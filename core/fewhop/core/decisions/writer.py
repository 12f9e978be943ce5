"""Adds one process's decisions to a log, with the release and the graph that each was made on.

An explanation costs several times as much as an answer, so none is computed here. One release at
one graph version always gives the same, so it is enough to keep those two.
"""

import mmap
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from fewhop.core.decisions import lines
from fewhop.core.decisions.erasure import Erased
from fewhop.core.decisions.folder import (
    CHANGES,
    SNAPSHOT,
    LogFolder,
    Retention,
    append,
    drop_half_line,
)
from fewhop.core.decisions.journal import CHAIN_LENGTH, START, Step, steps
from fewhop.core.decisions.redaction import with_aliases
from fewhop.core.errors import FewhopError, option
from fewhop.core.files import staged
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.snapshot_file import write_snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.cleaning import cleaned_request
from fewhop.core.inference.messages import PredictRequest, Reply
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.bundle import files_of, packed, unpack
from fewhop.core.releases.tasks import ReleaseId
from fewhop.core.replica.replica import Replica
from fewhop.core.stores.base import Entry

_KEY_LENGTH = 12
_PRUNE_SECONDS = 60
_RETRY_SECONDS = 30


class Decided(NamedTuple):
    """A reply that waits to be logged, with all that it was made from."""

    asked: lines.Asked
    request: PredictRequest
    reply: Reply
    view: GraphView
    """The graph on which it was made."""
    scorer: Scorer
    digest: str
    """The digest of that scorer's release."""

    @property
    def snapshot(self) -> Snapshot:
        return self.view.snapshot

    def cleaned(self) -> "Decided":
        """Return it as it was scored: with no ignored column, and ids as the graph spells them."""
        view, reply = self.scorer.view_of(self.view), self.reply
        if (request := cleaned_request(view, self.request)) is self.request:
            return self
        predictions = [
            replace(each, id=view.stored_id(each.id)) if each.id else each
            for each in reply.predictions
        ]
        unknown = [view.stored_id(each) for each in reply.unknown]
        return self._replace(
            asked=self.asked._replace(body=lines.body_of(request)),
            request=request,
            reply=replace(reply, predictions=predictions, unknown=unknown),
        )


@dataclass
class _History:
    """What followed one snapshot in this process, and how much of that the log has."""

    key: str
    entries: Sequence[Entry]
    written: int = 0
    seen: set[str] = field(default_factory=set)
    last: tuple[int, bytes] = 0, b""
    """The offset and the chain of the last line that was `seen` in the file of changes."""

    def chain(self, count: int) -> str:
        return self.entries[count - 1].position.chain[:CHAIN_LENGTH] if count else START


class LogWriter:
    """Writes one process's decisions.

    One thread at a time may call it. Its methods wait for the disk, and raise if that fails.
    """

    def __init__(self, path: Path, retention: Retention, replica: Replica) -> None:
        """`replica` must keep its changes."""
        self.folder = LogFolder.create(path, replica.graph_id)
        self._retention, self._replica = retention, replica
        # The thread that writes does not know how the front end spells options.
        self._size_option = option("decision_log_size")
        self._erased = Erased(frozenset(), replica.view.schema)
        self._header_seen, self._hidden = (0, 0), dict[ReleaseId, tuple[str, ...]]()
        self._file, self._begun, self._size = self.folder.new_file(), time.monotonic(), 0
        self._pruned, self._unpruned = -float("inf"), 0
        self._failed: dict[Path, tuple[float, Exception]] = {}
        self._histories: WeakKeyDictionary[Snapshot, _History] = WeakKeyDictionary()
        replica.listeners.append(self._follow)
        self._follow()

    def write(self, batch: Sequence[Decided]) -> tuple[int, Exception | None]:
        """Log all of a batch or none. Returns how many predictions lack evidence, and a reason."""
        self._follow()
        batch = [decided.cleaned() for decided in batch]
        places: dict[tuple[Snapshot, int, str], str] = {}
        latest: dict[tuple[Snapshot, str], Decided] = {}
        content, lacking, reason = [], 0, None
        for decided in batch:  # before taking the lock, which all workers share
            reply, snapshot, digest = decided.reply, decided.snapshot, decided.digest
            made_on = snapshot, reply.graph_version, digest
            place = places.get(made_on)
            if place is None:
                history = self._histories[snapshot]
                chain = history.chain(reply.graph_version - snapshot.version)
                place = places[made_on] = f"{digest[:_KEY_LENGTH]}/{history.key}/{chain}"
                other = latest.setdefault((snapshot, digest), decided)
                if other.reply.graph_version < reply.graph_version:
                    latest[snapshot, digest] = decided
            content.append(lines.encoded(decided.asked, reply, place))
        with self._turn():
            if self._erased.hashes or self._hidden:
                content = list(map(self._without_erased, batch, content))
            self._append(b"".join(content))
            for same, decided in latest.items():
                if error := self._keep_evidence(decided):
                    alike = (each for each in batch if (each.snapshot, each.digest) == same)
                    lacking += sum(len(each.reply.predictions) for each in alike)
                    reason = error
        _sync(self._file)
        return lacking, reason

    def upkeep(self) -> None:
        """Keep the log within its limits. Call it often."""
        retention, now = self._retention, time.monotonic()
        due = self._pruned + min(_PRUNE_SECONDS, retention.file_seconds)
        if now >= due or self._unpruned >= retention.file_size:
            self._pruned, self._unpruned = now, 0
            with self._turn():
                self.folder.prune(retention)

    def _follow(self) -> None:
        """Begin a history for the replica's snapshot, if that is new. Any thread may call this."""
        replay = self._replica.replay
        if (snapshot := replay.now.view.snapshot) not in self._histories:
            assert replay.entries is not None
            key = replay.snapshot_key[:_KEY_LENGTH] or "first"
            self._histories.setdefault(snapshot, _History(key, replay.entries))

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Hold the log's lock, and take up the erasures that have come meanwhile."""
        if not self.folder.header_path.exists():  # someone cleared it to make room
            LogFolder.create(self.folder.path, self._replica.graph_id)
        with self.folder.locked():
            found, hashes = self.folder.header_path.stat(), self._erased.hashes
            if self._header_seen != (seen := (found.st_ino, found.st_mtime_ns)):
                header = self.folder.header()
                self._header_seen, self._hidden = seen, header.hidden
                hashes = frozenset(header.erased)
            self._erased = Erased(hashes, self._replica.view.schema)  # The schema may have grown.
            yield

    def _without_erased(self, decided: Decided, content: bytes) -> bytes:
        erased, request = self._erased, decided.request
        task = decided.scorer.view_of(decided.view).schema.task().name
        if content and (request.explain or erased.names_any(request, decided.reply, task)):
            content = erased.reply(content, self._file)
        # A server takes a moment to load a redacted release again.
        if any(each.number == decided.reply.release for each in self._hidden):
            return with_aliases(content, erased.schema, self._hidden, self._file)
        return content

    def _append(self, content: bytes) -> None:
        retention, now = self._retention, time.monotonic()
        if self._size >= retention.file_size or now - self._begun >= retention.file_seconds:
            self._file, self._begun, self._size = self.folder.new_file(), now, 0
        if content:
            self._add(self._file, content)
            self._size += len(content)

    def _add(self, path: Path, content: bytes) -> None:
        append(path, content)
        self._unpruned += len(content)

    def _keep_evidence(self, decided: Decided) -> Exception | None:
        history = self._histories[snapshot := decided.snapshot]
        release = self.folder.release(decided.digest[:_KEY_LENGTH])
        graph = self.folder.graph(history.key)
        # A large copy that has failed is not begun again with each batch.
        again, error = self._failed.get(graph, (0.0, None))
        if time.monotonic() < again:
            return error
        try:
            if not release.exists():
                with staged(release) as draft:
                    bundle = packed(files_of(decided.scorer.release))
                    unpack(bundle, decided.digest, draft, str(decided.scorer.release.path))
                self._unpruned += len(bundle)
            if not graph.exists():
                self._keep_snapshot(snapshot, graph)
            self._keep_changes(history, decided.reply.graph_version - snapshot.version, graph)
            for used in (release, graph):
                os.utime(used)
        except (OSError, FewhopError) as failure:
            self._failed = {
                graph: (time.monotonic() + _RETRY_SECONDS, failure.with_traceback(None))
            }
            return failure
        return None

    def _keep_snapshot(self, snapshot: Snapshot, graph: Path) -> None:
        if len(content := _mapped_file(snapshot)) > self._retention.graphs_size:
            raise FewhopError(
                f"The graph takes {len(content):,} bytes, which is more than half of "
                f"{self._size_option}. Raise that."
            )
        with staged(graph) as draft:
            draft.mkdir()
            kept = self._erased.snapshot(snapshot) if self._erased.hashes else snapshot
            if kept is snapshot:
                (draft / SNAPSHOT).write_bytes(content)
            else:
                write_snapshot(kept, self._replica.graph_id, draft / SNAPSHOT)
        self._unpruned += len(content)

    def _keep_changes(self, history: _History, count: int, graph: Path) -> None:
        """Keep the first `count` changes, but for those that another worker has written."""
        if not count:
            return
        (path := graph / CHANGES).touch()
        drop_half_line(path)
        with path.open("rb") as file:
            offset, chain_there = history.last
            # An erasure may have rewritten it, or another worker made it anew after it was pruned.
            if not chain_there or os.pread(file.fileno(), CHAIN_LENGTH, offset) != chain_there:
                history.written, history.seen, offset = 0, set(), 0
            file.seek(offset)
            tail = file.read()
        history.seen.update(step.chain for step in steps(tail))
        new = [
            Step(history.chain(index + 1), history.chain(index), history.entries[index].body)
            for index in range(history.written, count)
            if history.chain(index + 1) not in history.seen
        ]
        kept = map(self._erased.step, new) if self._erased.hashes else new
        content = b"".join(step.line() for step in kept)
        self._add(path, content)
        history.written = max(history.written, count)
        tail += content
        start = tail.rfind(b"\n", 0, -1) + 1
        history.last = offset + start, tail[start : start + CHAIN_LENGTH]
        if content:
            _sync(path)


def _mapped_file(snapshot: Snapshot) -> mmap.mmap:
    """Return the whole file that a snapshot was read from, which may since have been deleted."""
    owner: Any = next(iter(snapshot.parts().values()))
    while not isinstance(owner, mmap.mmap):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return owner


def _sync(path: Path) -> None:
    try:
        with path.open("rb") as file:
            os.fsync(file.fileno())
    except FileNotFoundError:  # all of it was erased or pruned
        pass
