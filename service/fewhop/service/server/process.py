"""Settings of the whole process, which `fewhop serve` makes and an embedded app leaves alone."""

import ctypes
import gc
import resource
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_OPEN_FILES = 10_240
_TRIM_SECONDS = 10
_YOUNG_OBJECTS = 10_000
"""More than a batch holds. At the usual 700, collecting takes a twentieth of a busy worker."""


def tune() -> None:
    """Call it once the models are warm."""
    # The loop gives up the GIL in every kernel, and would wait 5 ms each time to get it back.
    sys.setswitchinterval(0.0002)
    gc.collect()
    gc.freeze()  # or a full collection walks all that Numba made, in the middle of a request
    gc.set_threshold(_YOUNG_OBJECTS)
    _allow_many_connections()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        threading.Thread(target=_give_back_memory, args=[trim], daemon=True).start()


def _allow_many_connections() -> None:
    """The usual 1,024 open files would stop accepting before any queue is full."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _give_back_memory(trim: Callable[[int], int]) -> None:
    """glibc would keep what an old release, a compaction or a teacher's largest input once took."""
    while True:
        time.sleep(_TRIM_SECONDS)
        trim(0)
