"""Stored files: written beside their place and renamed into it, and checked when read."""

import fcntl
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from fewhop.core.errors import FewhopError, explained


def cache_directory() -> Path:
    """Where downloads, checkpoints and other files that can be made again are kept."""
    return Path(os.environ.get("FEWHOP_CACHE_DIR") or Path.home() / ".cache" / "fewhop")


def damaged(source: object, reason: str) -> FewhopError:
    return FewhopError(f"{source} is damaged: {reason}. Restore it from a backup.", "damaged")


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Record(BaseModel):
    """A JSON document that is stored with its format number and a checksum of its own."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    FORMAT: ClassVar[int] = 1

    def dump(self) -> bytes:
        fields = self.model_dump(mode="json")
        stored = {"format": self.FORMAT, **fields, "checksum": _checksum(fields)}
        return json.dumps(stored, indent=1).encode() + b"\n"

    @classmethod
    def parse(cls, content: bytes, source: object) -> Self:
        try:
            fields = json.loads(content)
            check_format(fields.pop("format"), cls.FORMAT, source)
            checksum = fields.pop("checksum")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise damaged(source, "it is not the JSON that was written") from error
        if checksum != _checksum(fields):
            raise damaged(source, "its content does not match its checksum")
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise damaged(source, explained(error)) from error

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_bytes(path), path)


def check_format(number: int, known: int, source: object) -> None:
    if number > known:
        raise FewhopError(
            f"{source} has format {number}, which is newer than this fewhop reads "
            f"(up to {known}). Upgrade fewhop.",
            "newer_format",
        )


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


def _checksum(fields: object) -> str:
    return sha256(json.dumps(fields, sort_keys=True).encode())
