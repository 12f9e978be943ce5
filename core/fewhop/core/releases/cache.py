"""This machine's copies of the releases that came from a store."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fewhop.core.errors import FewhopError
from fewhop.core.files import create_private_folder, locked, staged
from fewhop.core.releases.bundle import digest_of, verified
from fewhop.core.releases.registry import KEPT
from fewhop.core.releases.release import Release


def copy_of(directory: Path, digest: str, make: Callable[[Path], object]) -> Release:
    """The release with this digest in `directory`. `make` writes it if it is missing or damaged."""
    path = directory / digest[:32]
    if release := _sound(path, digest):
        return release
    try:
        create_private_folder(directory)
        with locked(directory):
            if release := _sound(path, digest):
                return release
            by_use = sorted(directory.iterdir(), key=lambda other: other.stat().st_mtime)
            for old in {path, *directory.glob(".*.tmp"), *by_use[: 1 - 2 * KEPT]}:
                shutil.rmtree(old, ignore_errors=True)
            with staged(path) as draft:
                make(draft)
    except OSError as error:
        raise FewhopError(
            f"A release cannot be written to {directory}: {error.strerror}. "
            "Point FEWHOP_CACHE_DIR at a folder that can be written to.",
            "no_cache",
        ) from error
    return Release.open(path)


def _sound(path: Path, digest: str) -> Release | None:
    with suppress(FewhopError):
        if digest_of(release := verified(Release.open(path))) == digest:
            with suppress(OSError):
                os.utime(path)
            return release
    return None
