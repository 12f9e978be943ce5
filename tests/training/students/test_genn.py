import numpy as np
import pytest
import torch
from scipy.special import rel_entr, softmax

from fewhop.training.engine.beam import beam_search
from fewhop.training.engine.targets import Targets
from fewhop.training.settings import GennSettings
from fewhop.training.students.distiller import branch_loss
from fewhop.training.students.genn import LAMBDA_GRID, Genn


@torch.no_grad()
def test_fusion_and_loss_are_the_papers():
    torch.manual_seed(0)
    settings = GennSettings(buckets=8, hidden=5, lambdas=(0.3, 0.7, 1.9), mixed_kl=0)
    network = Genn(4, 3, 2, settings).eval()
    inputs = {"embedding": torch.randn(6, 8) / 8, "features": torch.randn(6, 4)}
    teacher, labels = torch.randn(6, 3).log_softmax(1), torch.tensor([2, 0, -1, -1, -1, 1])

    ys = [
        network.topology(inputs["embedding"]).numpy(),
        network.features(inputs["features"]).numpy(),
    ]
    w, b, q = (parameter.numpy() for parameter in network.attention.parameters())
    shares = softmax([np.tanh(y @ w.T + b) @ q.T for y in ys], axis=0)
    mixed = shares[0] * ys[0] + shares[1] * ys[1]
    entropy = -np.log(softmax(mixed, axis=1)[[0, 1, 5], [2, 0, 1]]).mean()
    kl = [rel_entr(teacher.exp().numpy(), softmax(y, axis=1)).sum(1).mean() for y in ys]

    np.testing.assert_allclose(network(inputs), mixed, atol=1e-6)
    targets = Targets(
        torch.eye(3)[labels], 2.0 * (labels >= 0), teacher.exp(), torch.ones(6), "softmax"
    )
    loss = branch_loss(network, inputs, targets, settings)
    assert loss.item() == pytest.approx(0.3 * entropy + 0.7 * kl[0] + 1.9 * kl[1], abs=1e-5)


def test_search_finds_the_best_lambdas_and_tries_none_twice():
    tried = []

    def score(point):
        tried.append(point)
        return -np.linalg.norm(np.subtract(point, (0.3, 2, 0)))

    assert beam_search(score, (1, 1, 1), LAMBDA_GRID, 2) == (0.3, 2, 0)
    assert len(tried) == len(set(tried))
