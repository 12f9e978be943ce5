"""`fewhop predict` on every node, beside Predictor.predict in batches, which writes nothing.

Start-up is the time of the same command for one node, and is taken off. Memory is the most that the
process holds beside mapped files. A sample of the file's scores is checked against HTTP.
"""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import psutil

from arguments import folder_parser
from fewhop.cli.commands.predict import predict
from fewhop.client import Client
from fewhop.core import Predictor
from fewhop.core.releases.folder import ModelFolder
from harness import plain_view, scratch_copy, serving
from pages import Page


def measured(work: Callable[[], object]) -> tuple[float, int]:
    """Its seconds, and the peak of memory."""
    peak, process, start = 0, psutil.Process(), time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work)
        while not done.done():
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.01)
    done.result()
    return time.perf_counter() - start, peak


def gap_to_http(folder: ModelFolder, path: Path) -> float:
    sample = duckdb.execute("FROM read_parquet(?) USING SAMPLE 1000", [str(path)]).df()
    with (
        serving(folder, "--models", "default") as (port, _),
        Client(f"http://127.0.0.1:{port}") as client,
    ):
        reply = client.predict(sample["id"], top_k=len(sample.columns))
    names = list(reply.predictions[0].scores)
    served = [[each.scores[name] for name in names] for each in reply.predictions]
    return np.abs(sample[[f"score_{name}" for name in names]].to_numpy() - served).max()


def compare(page: Page, folder: ModelFolder) -> None:
    rows = []
    ids, manifest = list(plain_view(folder).ids()), folder.current().manifest
    tenth = ids[: len(ids) // 10]
    cases = {"A tenth, --scores": (tenth, False), "All, --scores": (None, False)}
    if manifest.models[manifest.default_model].embedding:
        cases["All, --scores --embeddings"] = None, True
    with tempfile.TemporaryDirectory() as scratch:
        command = partial(
            predict, folder.path, scores=True, out=(out := Path(scratch, "a.parquet"))
        )
        start_up = min(measured(partial(command, ids[:1]))[0] for _ in range(3))
        for name, (some, embeddings) in cases.items():
            seconds, peak = measured(partial(command, some, embeddings=embeddings))
            rows.append((name, len(some or ids) / (seconds - start_up), f"{peak >> 20} MiB"))
        with Predictor.open(folder.path, models=["default"]) as predictor:
            batches = (tenth[start : start + 1_000] for start in range(0, len(tenth), 1_000))
            ask = partial(predictor.predict, top_k=len(manifest.classes))
            peer = len(tenth) / measured(lambda: all(map(ask, batches)))[0]
        rows.append(("Predictor.predict", peer, "–"))
        page.table(
            "batch-scoring",
            ["Scoring", "Nodes a second", "Ratio", "Memory"],
            ([name, f"{rate:,.0f}", f"{rate / peer:.1f}", memory] for name, rate, memory in rows),
        )
        print(f"The largest gap to a score over HTTP is {gap_to_http(folder, out):.1g}.")


def main() -> None:
    given = folder_parser(__doc__).parse_args()
    with scratch_copy(given.folder) as folder:
        compare(given.page, folder)


if __name__ == "__main__":
    main()
