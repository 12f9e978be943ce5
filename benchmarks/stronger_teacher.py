"""A wide context student, distilled from the mean of all the models of an ogbn-arxiv release."""

import tempfile
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from fewhop.core.graph.view import View
from fewhop.core.inference.scorer import Scorer
from fewhop.training.data.splits import make_splits
from fewhop.training.engine.types import Teacher, TrainSetup
from fewhop.training.evaluation.scores import Answers
from fewhop.training.export import exported
from fewhop.training.nn.layers import tensors
from fewhop.training.settings import resolve
from fewhop.training.students.context import train_context
from fewhop.training.teachers.kinds import build, with_defaults
from harness import first_view, model_folder, table

WIDE = {
    "fused": False,
    "hidden": 512,
    "buckets": 512,
    "dropout": 0.25,
    "epochs": 20,
    "lambdas": (0.1, 1, 1, 0),
}


def main(scratch: Path) -> None:
    folder = model_folder(__doc__)
    scorer = Scorer(folder.current())
    report, students = scorer.release.report(), dict(scorer.models)
    task, eval_data = make_splits(
        first_view(folder).snapshot, report.protocol, report.seed, report.metric
    )
    settings = resolve({"seed": report.seed, "context": WIDE}, {})
    setup = TrainSetup(
        task, students.pop("teacher").scaling, settings, torch.device("cpu"), scratch
    )
    encoder, network = build(with_defaults(setup), setup)
    network.load_state_dict(safetensors.torch.load(scorer.release.read("teacher.safetensors")))

    @torch.no_grad()
    def mean(view: View, rows: np.ndarray) -> np.ndarray:
        inputs = encoder.inputs(view, encoder.unlimited(view, rows), setup.scaling)
        scores = network.eval()(tensors(inputs, setup.device)).softmax(1).numpy()
        return np.mean([scores, *(model.score(view, rows)[0] for model in students.values())], 0)

    wide = exported(
        "context", train_context(setup, Teacher(mean, 3, None, True)), eval_data.view, setup
    )[1]
    rows = []
    for name, scores in {
        "The mean of the release's models": mean(eval_data.view, eval_data.rows),
        "A wide context, distilled from it": wide.score(eval_data.view, eval_data.rows)[0],
    }.items():
        answers = Answers(eval_data, scores)
        rows.append(
            [
                name,
                *(
                    f"{100 * answers.score(r):.1f}"
                    for r in (eval_data.valid, eval_data.test, eval_data.unseen)
                ),
            ]
        )
    table(["", "Valid", "Test", "Unseen"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
