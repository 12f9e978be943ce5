"""EPIC on linked tables: the teacher's network with fewer layers, on a smaller tree."""

import torch
from torch import Tensor

from fewhop.core.jit import Array
from fewhop.training.engine.targets import targets_of
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.nn.typed_gnn import TypedGnn
from fewhop.training.settings import EpicSettings
from fewhop.training.students.epic.model import scores_loss
from fewhop.training.teachers.typed import (
    ResolvedTypedEpic,
    fit_typed,
    typed_batch_size,
    typed_epochs,
)

_FANOUT = 4


def train_typed_epic(setup: TrainSetup, teacher: Teacher) -> Trained:
    """Distil EPIC from the scores and the embeddings of the teacher of linked tables."""
    data, given = setup.data, setup.settings.epic
    assert teacher.embeddings
    embeddings = torch.from_numpy(teacher.embeddings(data.view, data.distil_examples)).to(
        setup.device
    )
    targets = targets_of(
        setup, teacher.scores(data.view, data.distil_examples), data.distil_examples
    )
    width = embeddings.shape[1]
    usual = EpicSettings(
        layers=max((teacher.depth + 1) // 2, 1),
        hidden=width,
        fanout=_FANOUT,
        scores_weight=1.0,
        embedding_weight=1.0 if given.hidden in (None, width) else 0.0,
        batch_size=typed_batch_size(len(data.distil_examples)),
        epochs=typed_epochs(len(data.distil_examples)),
    )
    chosen = ResolvedTypedEpic.of(given, usual)

    def loss(network: TypedGnn, embedding: Tensor, batch: Array) -> Tensor:
        on_scores = scores_loss(network.classify(embedding), targets.of(batch), chosen)
        shared = min(embedding.shape[1], width)
        gap = (embedding[:, :shared] - embeddings[batch, :shared]).square().mean()
        return on_scores + chosen.embedding_weight * gap

    return fit_typed(setup, chosen, data.distil_examples, loss, "epic")
