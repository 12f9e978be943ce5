"""Checks every CUDA path on generated graphs: training, both runtimes, and batching in a server.

It ends with the batch size from which the GPU wins, and with status 1 if a check failed.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from devices import by_batch_size
from fewhop.client import Client
from fewhop.core import Predictor
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.runtimes import RuntimeConfig
from fewhop.training import Dataset, train
from harness import first_view, serving
from pages import Page

RUNS = {
    "sage": ("demo", {}),
    "sampled sage": ("demo", {"teacher": {"sampled": True, "labels": True, "batch_size": 64}}),
    "revgnn": ("demo", {"teacher": {"kind": "revgnn", "layers": 4}, "students": ["epic"]}),
    "linked tables": ("payments", {}),
}
ASKED = {
    "demo": ([f"acct-{number:04}" for number in range(64)], {}),
    "payments": ([f"a{number}" for number in range(1_000, 1_064)], {"at": "2025-12-01"}),
}
TOLERANCE = 1e-4


def scores(replies: list) -> np.ndarray:
    found = [each.scores for reply in replies for each in reply.predictions]
    return np.array([[each[name] for name in sorted(each)] for each in found])


def check_training(path: Path, dataset: str, config: dict, device: str) -> None:
    report = train(Dataset.load(dataset), path, device=device, epochs=10, config=config)
    assert report.models[report.default_model].test > 0.6, "The student has learnt little."


def check_runtime(path: Path, dataset: str, runtime: str, device: str) -> None:
    (ids, options), folder = ASKED[dataset], ModelFolder.at(path)
    view, request = first_view(folder), PredictRequest(nodes=ids, **options)
    cpu, gpu = (
        Scorer(folder.current(), None, each)
        for each in (RuntimeConfig(), RuntimeConfig(runtime, device))
    )
    for model in cpu.models:
        ours, theirs = (
            scores(each.predict_together([(view, request)], model)) for each in (gpu, cpu)
        )
        np.testing.assert_allclose(ours, theirs, atol=TOLERANCE, err_msg=model)


def check_batching(path: Path, dataset: str, device: str) -> None:
    ids, options = ASKED[dataset]
    with (
        Predictor.open(path) as cpu,
        serving(ModelFolder.at(path), "--device", device) as (port, _),
        Client(f"http://127.0.0.1:{port}") as client,
        ThreadPoolExecutor(16) as pool,
    ):
        replies = list(pool.map(lambda each: client.predict([each], **options), ids))
        wanted = scores([cpu.predict(ids, **options)])
    np.testing.assert_allclose(scores(replies), wanted, atol=TOLERANCE)


def passes(title: str, check: Callable[[], None]) -> bool:
    try:
        check()
    except (Exception, SystemExit) as error:  # the other checks are still worth running
        print(f"FAILED  {title}: {error}", flush=True)
        return False
    print(f"passed  {title}", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu tries the checks themselves")
    device, results = parser.parse_args().device, []
    with tempfile.TemporaryDirectory() as scratch:
        for name, (dataset, config) in RUNS.items():
            run = Path(scratch, name), dataset
            checks = {
                "ONNX Runtime": partial(check_runtime, *run, "onnx", device),
                "TorchScript": partial(check_runtime, *run, "torchscript", device),
                "batching": partial(check_batching, *run, device),
            }
            results.append(
                passes(f"{name}, training", partial(check_training, *run, config, device))
            )
            if results[-1]:
                results += [passes(f"{name}, {title}", check) for title, check in checks.items()]
        if results[0]:
            by_batch_size(Page(), ModelFolder.at(Path(scratch, "sage")))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
