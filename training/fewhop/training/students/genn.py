"""GENN, the Graph-Explicit Neural Network (Wang et al., 2023)."""

import logging
import math
from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor, nn

from fewhop.core.encoders.csr.embedding import EmbeddingEncoder
from fewhop.training.engine.beam import beam_search
from fewhop.training.engine.targets import targets_of
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.nn.branches import Branches
from fewhop.training.nn.layers import Dropout, mlp
from fewhop.training.settings import GennSettings
from fewhop.training.students.distiller import Distiller, ResolvedGenn, batch_size, most_epochs

log = logging.getLogger(__name__)
MAX_DEPTH = 3
LAMBDA_GRID = [step / 10 for step in range(21)]


class Genn(Branches):
    """Two MLPs: one reads a node's embedding, and one its own features."""

    def __init__(self, inputs: int, classes: int, depth: int, settings: GennSettings) -> None:
        super().__init__(("topology", "features"), classes)
        self.own_id = settings.own_id
        later = [*[settings.hidden] * (depth - 1), classes]
        self.topology = nn.Sequential(
            Dropout(settings.embedding_dropout), mlp([settings.buckets, *later], settings.dropout)
        )
        self.features = mlp([inputs, *later], settings.dropout)

    def branches(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return torch.stack(
            [self.topology(inputs["embedding"]), self.features(inputs["features"])], 1
        )

    def own(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return inputs["features"]

    def linked(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """An embedding has length 1, so one value of 1 is the node's own id and no other."""
        largest = inputs["embedding"].abs().amax(1, keepdim=True)
        return (0.99999 - largest).relu() if self.own_id else largest


def train_genn(setup: TrainSetup, teacher: Teacher) -> Trained:
    """Distil GENN, after a search for the weights of its losses if that was asked for."""
    settings, fit = genn_distiller(setup, teacher)
    build = partial(
        Genn,
        inputs=setup.scaling.width,
        classes=setup.data.kind.outputs,
        depth=min(teacher.depth, MAX_DEPTH),
        settings=settings,
    )

    def score(lambdas: tuple[float, ...]) -> float:
        """The paper's search tries each λ in turn over [0, 2] in steps of 0.1, by short runs."""
        epochs = min(settings.search_epochs, settings.epochs)
        trial = settings.model_copy(update={"lambdas": lambdas, "epochs": epochs})
        return fit(
            build, settings=trial, title=f"genn, λ = {lambdas}", checkpoint=None
        ).fitted.valid_score

    if settings.search_lambdas:
        found = beam_search(score, settings.lambdas, LAMBDA_GRID, settings.search_beam)
        settings = settings.model_copy(update={"lambdas": found})
        log.info("genn: the search chose λ = %s", found)
    return fit(build, settings=settings, title="genn", checkpoint=setup.checkpoints / "genn.pt")


def genn_distiller(
    setup: TrainSetup, teacher: Teacher
) -> tuple[ResolvedGenn, Callable[..., Trained]]:
    """Return the settings, and `Distiller.fit` with its targets given."""
    data = setup.data
    sized = GennSettings(batch_size=batch_size(setup), epochs=most_epochs(setup.scaling.width))
    settings = ResolvedGenn.of(setup.settings.genn, sized)
    shape = settings.model_dump(include={"alpha", "epsilon", "buckets", "residual", "own_id"})
    encoder = EmbeddingEncoder(nodes=data.csr_view.nodes, **shape)
    targets = targets_of(
        setup, teacher.scores(data.view, data.distil_examples), data.distil_examples
    )
    return settings, partial(
        Distiller(setup, encoder, lambda _: data.view, math.inf).fit, targets=targets
    )
