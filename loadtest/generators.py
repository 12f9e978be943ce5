"""Runs k6 and Locust against a server on this machine, and reads what they found."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from loadtest.search import Step

HERE = Path(__file__).parent
USERS = 4
_THRESHOLD_CROSSED = 99


@dataclass(frozen=True)
class Target:
    url: str
    process: psutil.Process


@dataclass(frozen=True)
class Share:
    """One model's requests of one kind, in the mix. Times are in seconds."""

    model: str
    kind: str
    requests: int
    failed: int
    throughput: float
    mean: float
    longest: float


def arrive(target: Target, model: str, rate: float | None, seconds: float) -> Step:
    """One run of arrival.js. With no rate, a few connections send as fast as they are answered."""
    asked = {"URL": target.url, "MODEL": model, "RATE": rate or "max", "SECONDS": seconds}
    command = ["k6", "run", "--quiet", "--no-usage-report", "--address=", "--env=FORMAT=json"]
    command += ["--include-system-env-vars=false", *(f"--env={k}={v}" for k, v in asked.items())]
    clocks = []

    def watch(k6: psutil.Process) -> None:
        clocks.append((time.time(), _cpu_seconds(target.process), _cpu_seconds(k6)))

    found = _output("k6", [*command, HERE / "arrival.js"], watch, (0, _THRESHOLD_CROSSED))
    times, *used = np.transpose(clocks)
    window = found["began"], found["began"] + seconds
    server, generator = (float(np.ptp(np.interp(window, times, cpu))) / seconds for cpu in used)
    throughput = found["answered"] / max(found["ended"] - found["began"], seconds)
    return Step(
        rate=rate or throughput,
        seconds=seconds,
        answered=found["answered"],
        lost=found["failed"] + found["dropped"],
        throughput=throughput,
        p50=found["p50"],
        p99=found["p99"],
        server_busy=server,
        generator_busy=generator / len(own_cores() or range(os.cpu_count() or 1)),
    )


def mix(target: Target, model: str, seconds: int) -> list[Share]:
    """One run of locustfile.py, with writes."""
    command = [sys.executable, "-m", "locust", "-f", HERE / "locustfile.py", "--host", target.url]
    command += ["--headless", "--json", "--loglevel=ERROR", "--exit-code-on-error=0", "--writes"]
    command += [f"--users={USERS}", f"--spawn-rate={USERS}", f"--run-time={seconds}s"]
    command += ["Teacher"] if model == "teacher" else [f"--student={model}", "Student"]
    entries = _output("Locust", command, lambda _: None, (0,))
    began = min((entry["start_time"] for entry in entries), default=0)
    elapsed = max((entry["last_request_timestamp"] for entry in entries), default=0) - began
    return [
        Share(
            model=model,
            kind=entry["name"].rpartition(": ")[2],
            requests=entry["num_requests"],
            failed=entry["num_failures"],
            throughput=entry["num_requests"] / max(elapsed, seconds),
            mean=entry["total_response_time"] / entry["num_requests"] / 1000,
            longest=entry["max_response_time"] / 1000,
        )
        for entry in sorted(entries, key=lambda entry: entry["name"])
    ]


def own_cores() -> list[int]:
    """Those that this process and its children may use. Empty where there is no choosing them."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def _output(
    name: str, command: list[object], watch: Callable[[psutil.Process], None], fine: Container[int]
) -> Any:
    """The JSON that a command prints. Its log is shown only if its status is not `fine`."""
    settings = {k: v for k, v in os.environ.items() if not k.startswith(("K6_", "LOCUST_"))}
    settings |= {"no_proxy": "127.0.0.1", "GOGC": "400"}  # k6's collector would add to the tail
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=output, stderr=log, env=settings)
        try:
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    watch(psutil.Process(process.pid))
                time.sleep(0.1)
        finally:
            process.kill()
            process.wait()
        output.seek(0)
        log.seek(0)
        if process.returncode not in fine:
            sys.exit(f"{name} failed:\n{log.read()[-2000:]}")
        return json.load(output)


def _cpu_seconds(process: psutil.Process) -> float:
    used = process.cpu_times()
    return used.user + used.system
