"""EPIC on linked tables: the teacher's network with fewer layers, on a smaller tree."""

import torch
from torch import Tensor

from fewhop.core.jit import Array
from fewhop.training.engine.targets import targets_of
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.nn.typed_gnn import TypedGnn
from fewhop.training.students.epic.model import taught
from fewhop.training.teachers.typed import fit_typed, with_schedule

_FANOUT = 4


def train_typed_epic(setup: TrainSetup, teacher: Teacher) -> Trained:
    data, given = setup.data, setup.settings.epic
    assert teacher.embeddings
    embeddings = torch.from_numpy(teacher.embeddings(data.view, data.distil)).to(setup.device)
    targets = targets_of(setup, teacher.scores(data.view, data.distil), data.distil)
    given = given.filled(layers=max((teacher.depth + 1) // 2, 1), hidden=embeddings.shape[1])
    given = given.filled(
        scores_weight=1.0, embedding_weight=float(given.hidden == embeddings.shape[1])
    )
    if "fanout" not in given.model_fields_set:
        given = given.model_copy(update={"fanout": _FANOUT})
    chosen = with_schedule(given, len(data.distil))

    def loss(network: TypedGnn, embedding: Tensor, batch: Array) -> Tensor:
        total = taught(network.classify(embedding), targets.of(batch), chosen)
        shared = min(embedding.shape[1], embeddings.shape[1])
        gap = (embedding[:, :shared] - embeddings[batch, :shared]).square().mean()
        weighed: Tensor = total + chosen.embedding_weight * gap
        return weighed

    return fit_typed(setup, chosen, data.distil, loss, "epic")
