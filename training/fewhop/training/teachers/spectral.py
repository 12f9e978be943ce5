"""On a graph with no features, students also learn from a spectral embedding.

The leading eigenvectors find communities from all of the edges, where a GNN has to find them from
its few labels (Tang and Liu, 2011). They hold for one graph only, so nothing of them is served.
"""

import logging
from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import eigsh
from torch import Tensor, nn

from fewhop.core.graph.layouts import CsrView
from fewhop.core.jit import Array
from fewhop.training.engine import distributed
from fewhop.training.engine.loop import Schedule, batches, fit_and_calibrate
from fewhop.training.engine.types import Teacher, TrainSetup, signature_for
from fewhop.training.nn.losses import cross_entropy, to_logits, to_scores
from fewhop.training.teachers.kinds import FULL_BATCH_EDGES, FULL_BATCH_NODES

log = logging.getLogger(__name__)
_NODES_PER_VECTOR, _MOST_VECTORS = 16, 192
_EPOCHS, _STEPS = 30, 10


def with_spectral_help(setup: TrainSetup, teacher: Teacher) -> Teacher:
    """Mix the teacher's scores with those of a linear model, in the share that validates best."""
    data, count = setup.data, min(len(setup.data.seen) // _NODES_PER_VECTOR, _MOST_VECTORS)
    view, valid_view = data.csr_view, data.valid_view.as_layout(CsrView)
    small = view.rows <= FULL_BATCH_NODES and 0 < view.edges <= FULL_BATCH_EDGES
    if not (teacher.own and small and count > 1 and signature_for(setup)):
        return teacher
    start = np.random.default_rng(0).random(view.rows, np.float32)
    vectors = distributed.broadcast(
        lambda: eigsh(_normalised(view), count, which="LA", v0=start, tol=1e-2)[1]
    )
    spectral, valid = _linear(setup, _placed(view, vectors), _placed(valid_view, vectors))
    own = teacher.scores(data.valid_view, data.valid)
    share = max((0.0, 0.5, 1.0), key=lambda s: data.valid_score(s * valid + (1 - s) * own))
    log.info(f"Students learn {share:.0%} from a spectral embedding, and the rest from the teacher")
    mixed = share * spectral + (1 - share) * teacher.scores(data.view, data.distil_examples)
    return teacher.remembering(data.view, data.distil_examples, mixed)


def _normalised(view: CsrView) -> csr_array:
    """D^-½·A·D^-½, with one added to each degree so that stray pairs take no vector."""
    indptr, indices = view.snapshot.adjacency()
    adjacency = csr_array((np.ones(len(indices), np.float32), indices, indptr), (view.rows,) * 2)
    scale = diags_array((np.diff(indptr) + 1).astype(np.float32) ** -0.5)
    return csr_array(scale @ adjacency @ scale)


def _placed(view: CsrView, vectors: Array) -> Tensor:
    """Each node by its neighbours, which suits one that was hidden from the vectors too."""
    x = torch.from_numpy(np.asarray(_normalised(view) @ vectors, np.float32))
    return nn.functional.normalize(x)


def _linear(setup: TrainSetup, x: Tensor, valid: Tensor) -> tuple[Array, Array]:
    """The scores of the nodes to distil on, and of the validation nodes."""
    data, activation = setup.data, setup.data.kind.activation
    x, valid = x.to(setup.device), valid[data.valid].to(setup.device)
    torch.manual_seed(setup.settings.seed)
    network = nn.Linear(x.shape[1], data.kind.outputs)
    prior = torch.from_numpy(data.targets(data.train).mean(0)).clamp(1e-4, 1 - 1e-4)
    network.bias.data = to_logits(prior, activation)
    network.to(setup.device)
    steps = min(_STEPS, len(data.train))

    def losses(random: np.random.Generator) -> Iterator[Tensor]:
        for rows in batches(data.train, steps, random):
            wanted = torch.from_numpy(data.targets(rows)).to(setup.device)
            loss = cross_entropy(network(x[rows]), wanted, activation).mean()
            yield loss + network.weight.square().sum() / (20 * len(data.train))

    schedule = Schedule("spectral", _EPOCHS, steps, _EPOCHS, setup.settings.seed, None)
    optimizer = torch.optim.Adam(network.parameters(), 0.2)
    fitted = fit_and_calibrate(setup, network, optimizer, schedule, losses, lambda: network(valid))
    with torch.no_grad():
        first, second = (
            to_scores(fitted.calibrated(network(each)), activation).cpu().numpy()
            for each in (x[data.distil_examples], valid)
        )
    return first, second
