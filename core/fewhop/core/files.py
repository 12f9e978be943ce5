"""Stored files: written beside their place and renamed into it, and checked when read."""

import fcntl
import hashlib
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fewhop.core.errors import FewhopError

NEXT = ".next"
"""A finished folder waits under this suffix until it can take the place of another."""


def cache_directory() -> Path:
    """Return the folder for downloads, checkpoints and other files that can be made again."""
    return Path(os.environ.get("FEWHOP_CACHE_DIR") or Path.home() / ".cache" / "fewhop")


def damaged(source: object, reason: str) -> FewhopError:
    """Return the error for a file or a store that does not hold what was written to it."""
    return FewhopError(f"{source} is damaged: {reason}. Restore it from a backup.", "damaged")


def sha256(content: bytes) -> str:
    """Return the SHA-256 of `content`, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def read_bytes(path: Path) -> bytes:
    """Return a stored file's content, or raise FewhopError."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: OSError) -> FewhopError:
    """Return the error for a stored file that cannot be opened."""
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
def staged_privately(path: Path) -> Iterator[Path]:
    """Do as `staged` does, for a file of users' data. The draft exists already, and is private.

    In place of another file it takes that one's owner and group and their rights, so that whoever
    serves the file can still read it.
    """
    with staged(path) as draft:
        create_private_file(draft)
        yield draft
        # Again, since some writers replace the file that they are given.
        old = path.stat() if path.exists() else None
        draft.chmod(old.st_mode & 0o770 if old else _private_mode(draft) & 0o660)
        if old:
            with suppress(PermissionError):  # only root can give a file away
                os.chown(draft, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)


def create_private_file(path: Path) -> None:
    """Make an empty file that other users cannot read, unless the file is there."""
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
        path.chmod(_private_mode(path) & 0o660)


def create_private_folder(path: Path) -> None:
    """Make a folder that other users cannot enter, and its parents, unless it is there."""
    if not path.is_dir():
        path.mkdir(0o700, parents=True, exist_ok=True)
        path.chmod(_private_mode(path))


def close_to_others(path: Path) -> None:
    """Take away the rights of all but the owner and the group, if this user may."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & stat.S_IRWXO:
            path.chmod(mode & ~stat.S_IRWXO)


def _private_mode(path: Path) -> int:
    """A folder with the setgid bit is shared on purpose, so its group keeps its rights there."""
    parent = path.parent.stat().st_mode
    shared = parent & (stat.S_ISGID | stat.S_IRWXG) if parent & stat.S_ISGID else 0
    return stat.S_IRWXU | shared


@contextmanager
def replaced(path: Path) -> Iterator[Path]:
    """Do as `staged` does, for a folder that exists. The caller keeps other writers out.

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
    """Return `path`, having finished its replacement if that was cut short."""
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
