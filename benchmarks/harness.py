"""What the benchmarks share. Contestants take turns, so a noisy machine slows them alike."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np

from fewhop.core.graph.layouts import CsrView, view_of
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.graph import EDGES, SOURCE, TARGET
from fewhop.core.schema.task import Split

SCRATCH_STORE = "sqlite:///store.sqlite"
"""This lies in the folder that the server runs in."""
DURABLE_REDIS = (
    "--bind",
    "127.0.0.1",
    "--save",
    "",
    "--appendonly",
    "yes",
    "--appendfsync",
    "always",
)


def first_view(folder: ModelFolder) -> GraphView:
    """Return the graph that a folder began with."""
    return view_of(read_snapshot(folder.snapshot_path))


def plain_view(folder: ModelFolder) -> CsrView:
    """Do as `first_view` does, for a script that needs a plain graph."""
    return first_view(folder).as_layout(CsrView)


def rows_in(view: CsrView, split: Split) -> np.ndarray:
    """Return the rows of the nodes in one split."""
    return np.flatnonzero(view.snapshot.examples().split == split)


def edge_index(view: CsrView) -> np.ndarray:
    """Return both directions of each edge, in the order of their targets, as PyG wants them."""
    edges = view.snapshot.table(EDGES)
    one_way = np.stack([edges.links(SOURCE), edges.links(TARGET)]).astype(np.int64)
    both_ways = np.hstack([one_way, one_way[::-1]])
    return np.ascontiguousarray(both_ways[:, np.lexsort(both_ways)])


def race(
    contestants: Mapping[str, Callable[[Any], object]], rounds: Iterable[Sequence[Any]]
) -> dict[str, list[float]]:
    """The seconds that each contestant takes for each input. The first round only warms up."""
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    for number, inputs in enumerate(rounds):
        for name, run in contestants.items():
            for item in inputs:
                start = time.perf_counter()
                run(item)
                if number:
                    seconds[name].append(time.perf_counter() - start)
    return seconds


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The mean, and the standard deviation of more than one."""
    deviation = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{deviation}"


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.1f} ms"


def medians(
    title: str, seconds: Mapping[str, Sequence[float]]
) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows of a table of medians, each with its ratio to the first."""
    middle = {name: float(np.median(values)) for name, values in seconds.items()}
    first = next(iter(middle.values()))
    rows = [[name, duration(each), f"{each / first:,.2f}"] for name, each in middle.items()]
    return [title, "Median", "Ratio"], rows


@contextmanager
def listening(*command: object, within: Path | None = None) -> Iterator[tuple[int, int]]:
    """Run a server on a free port of loopback, and by default in a scratch folder. Yields its port
    and its pid."""
    if not shutil.which(str(command[0])):
        sys.exit(f"This benchmark needs {command[0]}.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as scratch:
        settings = {k: v for k, v in os.environ.items() if not k.startswith("FEWHOP_")}
        process = subprocess.Popen(
            [*map(str, command), "--port", str(port)],
            cwd=within or scratch,
            env=settings | {"FEWHOP_CACHE_DIR": scratch},
            stdout=subprocess.DEVNULL,
        )
        try:
            while not _accepts(port):
                if process.poll() is not None:
                    sys.exit(f"{command[0]} did not start.")
                time.sleep(0.1)
            yield port, process.pid
        finally:
            process.terminate()
            process.wait()


def fresh_copy(folder: ModelFolder, path: Path) -> ModelFolder:
    """Copy a model folder as training left it: with no store, and remembering none."""
    copy, snapshot = ModelFolder(path), folder.snapshot_path
    left_out = f"{folder.store_path.name}*", folder.known_stores_path.name, snapshot.name
    shutil.copytree(folder.path, path, ignore=shutil.ignore_patterns(*left_out))
    try:  # A snapshot may be large, and is never changed in place.
        copy.snapshot_path.hardlink_to(snapshot)
    except OSError:
        shutil.copy(snapshot, copy.snapshot_path)
    return copy


@contextmanager
def scratch_copy(folder: ModelFolder) -> Iterator[ModelFolder]:
    """Yield a `fresh_copy`, and delete it afterwards."""
    with tempfile.TemporaryDirectory() as scratch:
        yield fresh_copy(folder, Path(scratch, "model"))


@contextmanager
def serving(
    folder: ModelFolder, *options: str, store: str = SCRATCH_STORE, within: Path | None = None
) -> Iterator[tuple[int, int]]:
    """Serve a scratch copy of a folder, since a folder remembers its store and fills no second one.

    Yields the server's port and its pid.
    """
    with (
        scratch_copy(folder) as copy,
        serving_in_place(copy, *options, store=store, within=within) as server,
    ):
        yield server


def serving_in_place(
    folder: ModelFolder, *options: str, store: str = SCRATCH_STORE, within: Path | None = None
) -> AbstractContextManager[tuple[int, int]]:
    """Do as `serving` does, with a folder that is the script's own and so may remember a store."""
    command = sys.executable, "-m", "fewhop.cli", "serve", folder.path, "--store", store
    return listening(*command, *options, within=within)


def post(connection: HTTPConnection, path: str, body: object) -> Any:
    """`body` is JSON already if it is bytes."""
    connection.request("POST", path, body if isinstance(body, bytes) else json.dumps(body).encode())
    response = connection.getresponse()
    reply = json.load(response)
    assert response.status == 200, reply
    return reply


def _accepts(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
