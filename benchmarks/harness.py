"""What the benchmarks share. Contestants take turns, so a noisy machine slows them alike."""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np

from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.releases.folder import ModelFolder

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


def model_folder(description: str | None) -> ModelFolder:
    return ModelFolder.at(_parser(description).parse_args().folder)


def folder_and_seconds(description: str | None, seconds: int) -> tuple[ModelFolder, int]:
    parser = _parser(description)
    parser.add_argument("--seconds", type=int, default=seconds, help="the length of a round")
    given = parser.parse_args()
    return ModelFolder.at(given.folder), given.seconds


def _parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", help="a model folder, which is only read")
    return parser


def first_view(folder: ModelFolder) -> GraphView:
    return view_of(read_snapshot(folder.snapshot_path))


def edge_index(view: GraphView) -> np.ndarray:
    """Both directions of each edge, as PyG wants them."""
    indptr, indices, *_ = view.snapshot.arrays
    return np.stack([indices, np.repeat(np.arange(view.rows), np.diff(indptr))])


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


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The mean, and the standard deviation of more than one."""
    deviation = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{deviation}"


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.1f} ms"


def medians(title: str, seconds: Mapping[str, Sequence[float]], peer: str) -> None:
    middle = {name: float(np.median(values)) for name, values in seconds.items()}
    rows = ([name, duration(m), f"{m / middle[peer]:,.2f}"] for name, m in middle.items())
    table([title, "Median", "Ratio"], rows)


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


def serving(
    folder: ModelFolder,
    *options: str,
    store: str = "sqlite:///store.sqlite",
    within: Path | None = None,
) -> Any:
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
