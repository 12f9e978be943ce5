"""Stored files: written beside their place and renamed into it, and checked when read."""

import fcntl
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fewhop.core.errors import FewhopError

NEXT = ".next"


def cache_directory() -> Path:
    """Where downloads, checkpoints and other files that can be made again are kept."""
    return Path(os.environ.get("FEWHOP_CACHE_DIR") or Path.home() / ".cache" / "fewhop")


def damaged(source: object, reason: str) -> FewhopError:
    return FewhopError(f"{source} is damaged: {reason}. Restore it from a backup.", "damaged")


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: OSError) -> FewhopError:
    if isinstance(error, FileNotFoundError):
        return FewhopError(f"{path} is missing. Restore it from a backup.", "damaged")
    return FewhopError(f"{path} cannot be read: {error.strerror}.", "damaged")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a name beside `path` for a new file or folder, which becomes `path` in one step."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield draft
        for part in (*draft.rglob("*"), draft):
            _flush(part)
        draft.replace(path)
        _flush(path.parent)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


@contextmanager
def replaced(path: Path) -> Iterator[Path]:
    """`staged`, for a folder that exists. The caller keeps other writers out.

    No rename replaces a folder, so this takes two. If it is killed between them, the new folder
    waits under the name `path` + NEXT, and `in_place` finishes the work.
    """
    waiting, old = Path(f"{in_place(path)}{NEXT}"), path.with_name(f".{path.name}.tmp")
    for left in (waiting, old):
        shutil.rmtree(left, ignore_errors=True)
    with staged(waiting) as draft:
        yield draft
        shutil.copymode(path, draft)
    path.rename(old)
    _flush(in_place(path).parent)
    shutil.rmtree(old)


def in_place(path: Path) -> Path:
    if not path.exists():
        with suppress(OSError):
            Path(f"{path}{NEXT}").rename(path)
    return path


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Exclude other processes from `directory`. The lock dies with its holder, and has no file."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
