"""A student and the teacher at three times the rate that each sustains, and a student beside a
saturated teacher. It takes under three minutes, on a quiet machine with two cores or more.

Needs wrk.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from time import perf_counter

import numpy as np
import psutil

from fewhop.core.releases.release import TEACHER
from harness import duration, first_view, model_folder, serving, table
from over_http import SECONDS, percentiles
from traffic import predictions, send

STEP_SECONDS, STEPS, ROUNDS = 7, 3, 5
OVERLOAD = 3
LIGHT_RATE = 200


def sustained(port: int, requests: Iterator[bytes]) -> float:
    """With a few connections that are never idle."""
    start = perf_counter()
    answered = send(port, requests, 1e6, STEP_SECONDS, connections=8).counts[200]
    return answered / (perf_counter() - start)


def overloaded(
    server: psutil.Process, port: int, model: str, requests: Iterator[bytes], rate: float
) -> Iterator[list[str]]:
    for factor in (0.5, *[OVERLOAD] * STEPS):
        outcome = send(port, requests, factor * rate, STEP_SECONDS)
        counts = outcome.counts
        yield [
            f"{model}, {factor:g} × {rate:,.0f}/s",
            f"{counts[200] / STEP_SECONDS:,.0f}/s",
            *(duration(outcome.percentile(200, percent)) for percent in (50, 99)),
            f"{counts[503] / STEP_SECONDS:,.0f}/s",
            duration(outcome.percentile(503, 50)) if counts[503] else "",
            f"{counts.total() - counts[200] - counts[503]:,}",
            f"{outcome.unsent:,}",
            f"{server.memory_info().rss >> 20} MiB",
        ]


def main() -> None:
    folder = model_folder(__doc__)
    view, student = first_view(folder), folder.current().manifest.default_model
    rows = np.random.default_rng(0).permutation(view.rows)[:50_000]
    ids = list(map(view.id, rows.tolist()))
    requests = {model: cycle(predictions(model, ids)) for model in (student, TEACHER)}
    with serving(folder) as (port, pid), ThreadPoolExecutor() as pool:
        rates = {model: sustained(port, each) for model, each in requests.items()}
        header = [
            "Offered",
            "Answered",
            "p50",
            "p99",
            "503",
            "Its p50",
            "Other",
            "Unsent",
            "Memory",
        ]
        server = psutil.Process(pid)
        steps = [
            step
            for model, rate in rates.items()
            for step in overloaded(server, port, model, requests[model], rate)
        ]
        table(header, steps)

        def medians() -> tuple[float, float]:
            light = send(port, requests[student], LIGHT_RATE, SECONDS).percentile(200, 50)
            return percentiles(port, ids[:20_000])[0], light

        rounds = []
        for _ in range(ROUNDS):
            alone = medians()
            rate = OVERLOAD * rates[TEACHER]
            flood = pool.submit(send, port, requests[TEACHER], rate, 2 * SECONDS + 2)
            rounds.append((alone, medians()))
            assert flood.result().counts[503], "The teacher was not saturated."
    alone, beside = np.median(rounds, axis=0)
    loads = "One connection, never idle", f"{LIGHT_RATE} a second"
    table(
        [f"Median of {student}", "Alone", "Beside a saturated teacher", "Ratio"],
        (
            [load, duration(first), duration(second), f"{second / first:.2f}"]
            for load, first, second in zip(loads, alone, beside, strict=True)
        ),
    )


if __name__ == "__main__":
    main()
