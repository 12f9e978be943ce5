"""Trains with the defaults, and checks each student's reported score against a running service."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from typing import Any

import numpy as np

from fewhop.client import Client
from fewhop.core.graph.layers import LABEL, STATE, State
from fewhop.core.releases.folder import ModelFolder
from harness import first_view, serving, table


def served_accuracy(folder: ModelFolder, model: str) -> float:
    view = first_view(folder)
    labels = view.snapshot.arrays.labels
    rows, right = np.flatnonzero(labels[:, STATE] == State.TEST), 0
    with serving(folder) as (port, _), Client(f"http://127.0.0.1:{port}") as client:
        for part in np.array_split(rows, len(rows) // 1000 + 1):
            predictions = client.predict(map(view.id, part.tolist()), model).predictions
            truth = (view.classes[code] for code in labels[part, LABEL])
            right += sum(p.label == label for p, label in zip(predictions, truth, strict=True))
    return right / len(rows)


def run(dataset: str, seed: int, out: Path) -> dict[str, Any]:
    if out.exists():
        sys.exit(f"{out} exists. Name another folder.")
    options = ["--dataset", dataset, "--seed", str(seed), "--out", str(out)]
    start = time.monotonic()
    output = subprocess.check_output(
        [sys.executable, "-m", "fewhop.cli", "train", *options, "--json"]
    )
    seconds, models = time.monotonic() - start, json.loads(output)["models"]
    for name in ("genn", "epic"):
        assert served_accuracy(ModelFolder.at(out), name) == models[name]["test"]
    scores = {(name, part): models[name][part] for name in models for part in ("test", "unseen")}
    return {"scores": list(scores.values()), "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default="models", help="where DATASET-SEED goes")
    arguments, rows = parser.parse_args(), []
    for name in arguments.datasets:
        runs = [
            run(name, seed, arguments.out / f"{name}-{seed}") for seed in range(arguments.seeds)
        ]
        scores = 100 * np.array([each["scores"] for each in runs]).T
        cells = [
            f"{s.mean():.1f}" + (f" ± {s.std(ddof=1):.1f}" if len(s) > 1 else "") for s in scores
        ]
        rows.append(
            [name, str(len(runs)), *cells, f"{np.mean([r['seconds'] for r in runs]):.0f} s"]
        )
    table(
        ["Graph", "Seeds", "Teacher", "unseen", "GENN", "unseen", "EPIC", "unseen", "Training"],
        rows,
    )
    unit = 2**30 if sys.platform == "darwin" else 2**20
    print(f"The largest process took {getrusage(RUSAGE_CHILDREN).ru_maxrss / unit:.1f} GiB.")


if __name__ == "__main__":
    main()
