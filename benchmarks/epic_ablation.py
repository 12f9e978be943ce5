"""EPIC with parts of its loss left out, and with each way to choose a subgraph."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from fewhop.training import Dataset
from fewhop.training.epic import train_epic
from fewhop.training.networks import Job
from fewhop.training.protocols import divide
from fewhop.training.results import Results
from fewhop.training.scaling import fit_scaling
from fewhop.training.settings import resolve
from fewhop.training.teachers.own import train_teacher
from harness import table

VARIANTS = {
    "No distillation": {"scores_weight": 0, "embedding_weight": 0},
    "Scores": {"embedding_weight": 0},
    "Scores and embeddings": {},
    "The same, by fan-out": {"selection": "fanout"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--protocol", default="strict")
    parser.add_argument("--seeds", type=int, default=3, help="of each student")
    arguments = parser.parse_args()
    dataset = Dataset.load(arguments.dataset)
    task, exam = divide(dataset._snapshot, arguments.protocol, 0, dataset._metric)
    fixed = {"teacher": {"kind": "revgnn"}, "epic": {"layers": 3, "search_seconds": 0}}
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(task, fit_scaling(task), resolve(fixed, {}), torch.device("cpu"), Path(scratch))
        teacher, results = train_teacher(job), Results(job, exam, [])
        results.add_teacher(teacher)
        rows = [["Teacher", f"{100 * results.scores['teacher'].test:.1f}", "", ""]]
        for title, changes in VARIANTS.items():
            found = []
            for seed in range(arguments.seeds):
                settings = resolve(fixed, {"seed": seed, "epic": changes})
                own = replace(
                    job, settings=settings, checkpoints=Path(tempfile.mkdtemp(dir=scratch))
                )
                results.add_student("epic", train_epic(own, teacher))
                report = results.scores["epic"]
                found.append((100 * report.test, 100 * report.test_unbounded, report.latency_ms))
            mean, spread = np.mean(found, 0), np.std(found, 0)
            cells = f"{mean[0]:.1f} ± {spread[0]:.1f}", f"{mean[1]:.1f}", f"{mean[2]:.2f} ms"
            rows.append([title, *cells])
    table([arguments.dataset, "Test", "With no budget", "One node"], rows)


if __name__ == "__main__":
    main()
