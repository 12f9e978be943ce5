"""Load from wrk, which takes far less of the machine than a client in Python."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from traffic import Outcome

POOL = 512
"""Connections for a fixed rate: twice what a model's queue holds."""


class Speed(NamedTuple):
    median: float
    p99: float
    rate: float


def flat_out(url: str, bodies: Iterable[bytes], seconds: int, connections: int = 1) -> Speed:
    """Each connection sends its next request when the last is answered."""
    median, tail, rate, failed = _run("replay.lua", url, bodies, seconds, connections)
    assert failed == 0, f"{failed:.0f} requests to {url} failed."
    return Speed(median / 1e6, tail / 1e6, rate)


def paced(url: str, bodies: Iterable[bytes], seconds: int, rate: float) -> Outcome:
    found, outcome = _run("paced.lua", url, bodies, seconds, POOL, rate), Outcome()
    assert found[0] == 0, f"{found[0]:.0f} connections to {url} failed."
    statuses, microseconds = found[1:].reshape(-1, 2).T
    for status in np.unique(statuses):
        outcome.seconds[int(status)] = (microseconds[statuses == status] / 1e6).tolist()
    return outcome


def _run(
    script: str, url: str, bodies: Iterable[bytes], seconds: int, connections: int, *more: float
) -> np.ndarray:
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk.")
    with tempfile.NamedTemporaryFile() as file:
        file.writelines(body + b"\n" for body in bodies)
        file.flush()
        load = "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s"
        command = "wrk", *load, "-s", Path(__file__).with_name(script), url, "--", file.name, *more
        output = subprocess.check_output(list(map(str, command)), text=True)
    return np.array(output.splitlines()[-1].split(), float)
