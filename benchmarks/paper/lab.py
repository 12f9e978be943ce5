"""What every experiment starts from, and how it scores a model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fewhop.core.graph.layouts import CsrView, view_of
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.model import Model
from fewhop.core.jit import frozen
from fewhop.core.runtimes.torchscript import TorchScriptRuntime
from fewhop.core.schema.columns import FeatureSchema
from fewhop.training import Dataset
from fewhop.training.data.scaling import fit_scaling
from fewhop.training.data.splits import make_splits
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.evaluation.scores import Answers
from fewhop.training.export import to_torchscript
from fewhop.training.settings import merged, resolve
from fewhop.training.teachers.depth import best_teacher

load = cache(Dataset.load)


class Lab:
    """One graph under one protocol and seed, with a random `percent` of its feature columns."""

    def __init__(
        self,
        place: Path,
        graph: str,
        protocol: str,
        seed: int,
        percent: int = 100,
        epochs: int | None = None,
    ) -> None:
        """`epochs` are the teacher's."""
        snapshot = view_of(load(graph).snapshot).as_layout(CsrView).snapshot
        if percent < 100:
            columns = snapshot.feature_schema.columns
            drawn = np.random.default_rng(seed).permutation(len(columns))
            kept = np.sort(drawn[: round(len(columns) * percent / 100)])
            snapshot = replace(
                snapshot,
                arrays=snapshot.arrays._replace(features=frozen(snapshot.arrays.features[:, kept])),
                feature_schema=FeatureSchema(columns=tuple(columns[index] for index in kept)),
            )
        # The papers' teacher is GraphSAGE, which samples, and none of their models has offsets.
        self.given: dict[str, Any] = {"protocol": protocol, "seed": seed, "class_offsets": False}
        self.given["teacher"] = {"kind": "sage", "historical": False, "epochs": epochs}
        if percent:  # It reads no signature beside the features.
            self.given["teacher"]["signature"] = 0
        settings = resolve(self.given, {})
        self.data, self.eval_data = make_splits(snapshot, settings.protocol, seed, "accuracy")
        self.rows = self.eval_data.newest
        place = place / f"{graph}-{protocol}-{percent}-{seed}"
        place.mkdir(parents=True, exist_ok=True)
        self.setup = TrainSetup(
            self.data, fit_scaling(self.data), settings, torch.device("cpu"), place
        )

    def varied(self, **sections: Any) -> TrainSetup:
        """With other settings, and checkpoints of its own."""
        settings = resolve(merged(self.given, sections), {})
        return replace(self.setup.within(repr(sections)), settings=settings)

    @cached_property
    def teacher(self) -> Teacher:
        found = best_teacher(self.setup)
        known = cache(
            lambda view: found.scores(view, np.arange(len(self.data.seeds), dtype=np.int32))
        )
        return replace(found, scores=lambda view, rows: known(view)[rows])

    def served(self, trained: Trained) -> Model:
        """As exported. A trace takes a tenth of the time that ONNX does, and answers alike."""
        network = to_torchscript(trained, self.eval_data.view, self.setup.scaling)
        return Model(trained.encoder, self.setup.scaling, TorchScriptRuntime(network))

    def answers(self, score: Callable[[GraphView, np.ndarray], np.ndarray]) -> Answers:
        return Answers(self.eval_data, score(self.eval_data.view, self.eval_data.scored))

    def student(self, trained: Trained) -> Answers:
        model = self.served(trained)
        return self.answers(lambda view, rows: model.score(view, self.data.seeds[rows])[0])

    def accuracy(self, answers: Answers) -> float:
        """In percent, on the unseen nodes, or on the test nodes where none is hidden."""
        return 100 * answers.score(self.rows)
