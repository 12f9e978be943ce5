"""Accuracy before and after `fewhop refresh`, on a generated graph that drifts.

The graph grows in waves. Each brings new communities, and turns the features of each class a
little further. The first wave is the dataset. The others are written through the API, and the last
only after the refresh and without labels, so that both releases meet it unseen.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from arguments import parser_of
from fewhop.client import Client
from fewhop.core.releases.folder import ModelFolder
from fewhop.training import Dataset, train
from harness import serving_in_place, spread

WAVES, NODES, CLASSES, WIDTH, COMMUNITY = 4, 3_000, 5, 12, 30
COLUMNS = [f"x{column}" for column in range(WIDTH)]
MODELS = "teacher", "genn", "context"


def waves(random: np.random.Generator) -> list[tuple[list[dict], list[tuple[str, str]]]]:
    old, new = random.normal(0, 0.35, (2, CLASSES, WIDTH))
    found = []
    for wave in range(WAVES):
        rows, angle = wave * NODES + np.arange(NODES), wave * np.pi / 8
        labels = random.integers(CLASSES, size=NODES // COMMUNITY).repeat(COMMUNITY)
        labels = np.where(random.random(NODES) < 0.1, random.integers(CLASSES, size=NODES), labels)
        x = (np.cos(angle) * old + np.sin(angle) * new)[labels] + random.normal(size=(NODES, WIDTH))
        near = rows // COMMUNITY * COMMUNITY + random.integers(COMMUNITY, size=(2, NODES))
        ends = np.vstack([near, random.integers(rows[-1], size=NODES)])
        nodes = [
            {
                "id": f"n{row}",
                "features": dict(zip(COLUMNS, values, strict=True)),
                "label": f"c{label}",
            }
            for row, values, label in zip(rows, x.round(3).tolist(), labels, strict=True)
        ]
        edges = [(f"n{a}", f"n{b}") for each in ends for a, b in zip(rows, each, strict=True)]
        found.append((nodes, edges))
    return found


def fewhop(*arguments: object) -> tuple[int, str]:
    command = [sys.executable, "-m", "fewhop.cli", *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    return done.returncode, done.stdout


def accuracy(client: Client, nodes: list[dict], release: int) -> list[float]:
    """Of the default student, and then of each model."""
    for _ in range(100):
        if client.predict([]).release == release:
            break
        time.sleep(0.1)
    right = {model: [] for model in (None, *MODELS)}
    for model, start in product(right, range(0, len(nodes), 1000)):
        part = nodes[start : start + 1000]
        reply = client.predict([node["id"] for node in part], model)
        assert reply.release == release
        pairs = zip(reply.predictions, part, strict=True)
        right[model] += [p.label == n["label"] for p, n in pairs]
    return [100 * float(np.mean(each)) for each in right.values()]


def verdict(status: int, output: str) -> dict:
    result = json.loads(output)
    scores = {side: 100 * result["judgement"][side] for side in ("current", "new")}
    return scores | {"holdout": result["holdout"], "end": f"{result['outcome']}, status {status}"}


def run(scratch: Path, seed: int) -> tuple[dict[str, list[float]], dict[str, dict]]:
    """The accuracies, and how each refresh was judged."""
    random = np.random.default_rng(seed)
    (nodes, edges), *later, (last, last_edges) = waves(random)
    folder, store = ModelFolder(scratch / "model"), f"sqlite:///{scratch}/store.sqlite"
    frame = pd.DataFrame([{"id": n["id"], **n["features"], "label": n["label"]} for n in nodes])
    dataset = Dataset.from_tables(
        pd.DataFrame(edges, columns=["source", "target"]), frame, label="label"
    )
    report = train(dataset, folder.path, students="genn,context", seed=seed)
    refresh = "refresh", folder.path, "--store", store, "--json"
    with (
        serving_in_place(folder, store=store) as (port, _),
        Client(f"http://127.0.0.1:{port}") as client,
    ):
        for written, added in later:
            client.change(upsert_nodes=written, add_edges=added)
        verdicts = {"With the later labels": verdict(*fewhop(*refresh))}
        client.change(upsert_nodes=[node | {"label": None} for node in last], add_edges=last_edges)
        after = accuracy(client, last, 2)
        fewhop("rollback", folder.path, "--store", store)
        before = accuracy(client, last, 1)
        fewhop("promote", folder.path, 2, "--store", store)

        known = [node for wave in (nodes, *(each for each, _ in later)) for node in wave]
        labels = random.permutation([node["label"] for node in known]).tolist()
        client.change(
            upsert_nodes=[{"id": n["id"], "label": c} for n, c in zip(known, labels, strict=True)]
        )
        verdicts["With all labels shuffled"] = verdict(*fewhop(*refresh))
        assert client.predict([]).release == 2
    first = [100 * report.models[model].unseen for model in (report.default_model, *MODELS)]
    accuracies = {
        "First wave, release 1": first,
        "Last wave, release 1": before,
        "Last wave, after refresh": after,
    }
    return accuracies, verdicts


def summary(verdicts: list[dict]) -> list[str]:
    ends = Counter(each["end"] for each in verdicts)
    return [
        f"{np.mean([each['holdout'] for each in verdicts]):,.0f}",
        *(spread([each[side] for each in verdicts]) for side in ("current", "new")),
        "; ".join(f"{end} ({count})" for end, count in ends.items()),
    ]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="each has a graph of its own")
    given, runs = parser.parse_args(), []
    for seed in range(given.seeds):
        with tempfile.TemporaryDirectory() as scratch:
            runs.append(run(Path(scratch), seed))
    accuracies, verdicts = zip(*runs, strict=True)
    given.page.table(
        "drift",
        ["Accuracy on unseen nodes", "The default", *(f"`{model}`" for model in MODELS)],
        (
            [name, *map(spread, zip(*(each[name] for each in accuracies), strict=True))]
            for name in accuracies[0]
        ),
    )
    given.page.table(
        "refresh-gate",
        ["Refresh", "Holdout", "Current", "New", "Outcome (seeds)"],
        ([name, *summary([each[name] for each in verdicts])] for name in verdicts[0]),
    )


if __name__ == "__main__":
    main()
