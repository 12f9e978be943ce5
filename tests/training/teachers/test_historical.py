import numpy as np
import pytest
import torch

from fewhop.core.releases.folder import ModelFolder
from fewhop.training import train
from fewhop.training.nn.layers import tensors
from fewhop.training.nn.losses import cross_entropy
from fewhop.training.teachers import historical, kinds
from support.graphs import QUICK, small_dataset
from support.models import setup_of


@pytest.mark.parametrize("kind", ["sage", "gcn"])
def test_batches_with_filled_histories_add_up_to_the_whole_graphs_gradient(
    kind, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # so it is all float32
    given = {"kind": kind, "historical": True, "hidden": 8, "dropout": 0, "batch_norm": False}
    setup = setup_of(small_dataset().snapshot, tmp_path, {"teacher": given | {"layers": 3}})
    task, (encoder, network) = setup.data, kinds.build(kinds.with_defaults(setup), setup)
    network.eval()
    batched = historical.Historical(network, encoder, setup, 4)
    unions = list(batched._clusters.unions(np.random.default_rng(0)))
    monkeypatch.setattr(batched._clusters, "unions", lambda _: unions)
    batched.prime(1)
    batched._primed = False
    batched.prime(1)

    def gradient(losses):
        network.zero_grad()
        for loss in losses:
            loss.backward()
        return torch.cat([weights.grad.flatten() for weights in network.parameters()])

    def exact(rows):
        inputs = encoder.inputs(task.view, encoder.unlimited(task.view, rows), setup.scaling)
        wanted = torch.from_numpy(task.targets(rows))
        loss = cross_entropy(network(tensors(inputs, "cpu")), wanted, "softmax")
        return (loss + 0.307).log().mean()

    expected = gradient(exact(rows[:labelled]) for rows, labelled in unions)
    torch.testing.assert_close(gradient(batched.losses(None)), expected, atol=1e-4, rtol=1e-3)


def test_large_graph_gets_a_gcn_that_is_trained_on_histories(tmp_path, monkeypatch):
    monkeypatch.setattr(kinds, "FULL_BATCH_NODES", 100)
    monkeypatch.setattr(kinds, "FEW_LABELS", 100)
    config = QUICK | {"teacher": {"hidden": 32, "epochs": 80, "dropout": 0.2}}
    report = train(small_dataset(), tmp_path / "out", students="genn", config=config)
    chosen = ModelFolder.at(tmp_path / "out").current().manifest.models["teacher"].settings
    assert (chosen["kind"], chosen["historical"]) == ("gcn", True)
    assert report.models["teacher"].test > report.mlp.test


@pytest.mark.parametrize("given", [{"fanout": 5}, {"batch_size": 64}, {"hidden": 1 << 18}])
def test_settings_that_were_made_for_sampling_keep_to_it(tmp_path, monkeypatch, given):
    monkeypatch.setattr(kinds, "FULL_BATCH_NODES", 100)
    monkeypatch.setattr(kinds, "FEW_LABELS", 100)
    chosen = kinds.with_defaults(setup_of(small_dataset().snapshot, tmp_path, {"teacher": given}))
    assert (chosen.kind, chosen.sampled, chosen.historical) == ("sage", True, False)
