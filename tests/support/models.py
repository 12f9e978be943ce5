"""What tests ask of a model folder."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.runtimes import RuntimeConfig
from fewhop.training.data.scaling import fit_scaling
from fewhop.training.data.splits import make_splits
from fewhop.training.engine.types import TrainSetup
from fewhop.training.settings import resolve


def first_view(path):
    return view_of(read_snapshot(ModelFolder(path).snapshot_path))


def assert_runtimes_agree(path):
    view, release, threads = first_view(path), ModelFolder(path).current(), torch.get_num_threads()
    first, second = (Scorer(release, None, RuntimeConfig(name)) for name in ("onnx", "torchscript"))
    torch.set_num_threads(threads)
    everyone = view.all_seeds(view.newest)
    for name, model in second.models.items():
        assert model.runtime.name == "torchscript"
        pair = [m.with_embedding() if m.embedding else m for m in (model, first.models[name])]
        for seeds in (everyone, everyone[-1:]):
            np.testing.assert_allclose(*(each.score(view, seeds)[0] for each in pair), 1e-4, 1e-4)


def setup_of(snapshot, scratch, config):
    """What training starts from, with checkpoints of its own under `scratch`."""
    settings = resolve(config, {})
    task = make_splits(snapshot, settings.protocol, settings.seed)[0]
    place = Path(tempfile.mkdtemp(dir=scratch))
    return TrainSetup(task, fit_scaling(task), settings, torch.device("cpu"), place)


def by_pyg(layer, x, edge_index):
    """A layer of ours by PyG's own message passing."""
    return layer.conv(x, edge_index) + (layer.skip(x) if hasattr(layer, "skip") else 0)
