"""What each process of test_distributed.py runs. It saves what it found as RANK.pt."""

import copy
import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from fewhop.cli import data, main
from fewhop.core import FewhopError
from fewhop.core.releases.folder import ModelFolder
from fewhop.training import Dataset, train
from fewhop.training.data.sources.public.payments import generate_payments
from fewhop.training.engine import distributed, loop
from fewhop.training.pipeline.run import train_models
from fewhop.training.settings import resolve
from fewhop.training.students.epic.model import train_epic
from fewhop.training.teachers.train import train_teacher
from support.graphs import small_dataset
from support.models import setup_of

CONFIG = """
students = ["context"]
teacher = {sampled = true, layers = 2, hidden = 16, batch_size = 60, epochs = 15}
context = {hidden = 16, buckets = 16, batch_size = 64, epochs = 8, reuse = 2}
"""
DEEP = {
    "teacher": {
        "kind": "revgnn",
        "layers": 2,
        "hidden": 8,
        "sampled": True,
        "batch_size": 110,
        "epochs": 2,
    },
    "epic": {"hidden": 8, "epochs": 1, "search_steps": 2, "search_seconds": 0.1},
}
LINKED = {
    "refit": True,
    "teacher": {"hidden": 8, "layers": 2, "epochs": 1},
    "epic": {"epochs": 1},
    "history": {"hidden": 8, "epochs": 2, "sparsity": 0.01, "teacher_share": 0.5},
    "features": {"hidden": 8, "epochs": 2, "most": 10, "unlabelled": 100},
}
rank, found = distributed.rank(), {"networks": [], "rows": []}


def regression():
    torch.manual_seed(0)
    network, x, y = torch.nn.Linear(3, 1), torch.randn(40, 3), torch.randn(40, 1)

    def losses(random):
        for rows in loop.batches(np.arange(40), 4, random):
            found["rows"] += rows.tolist()
            yield (network(x[rows]) - y[rows]).square().mean()

    schedule = loop.Schedule("regression", 1, 4, 1, 0, None)
    loop.fit(network, torch.optim.SGD(network.parameters(), 0.1), schedule, losses, lambda: 0)
    return network.state_dict()


def recorded(network, *rest, fit=loop.fit):
    score = fit(network, *rest)
    found["networks"].append(copy.deepcopy(network.state_dict()))
    return score


with patch.dict(os.environ, WORLD_SIZE="1"):
    found["alone"] = regression()
found["rows"].clear()

try:
    train(small_dataset(), "refused", seed=rank)
except FewhopError as error:
    found["refusal"] = str(error)
found["shared"], loop.fit = regression(), recorded

setup = setup_of(small_dataset().snapshot, ".", DEEP)
train_epic(setup, train_teacher(setup))

before = len(found["networks"])
linked = Dataset.from_graph(generate_payments(300))
train_models(linked, ModelFolder.at("linked"), resolve(LINKED, {}))
found["linked"] = found["networks"][before:]

Path(f"{rank}.toml").write_text(CONFIG)
data.Data.read = lambda _: small_dataset()
words = "train", "--dataset", "demo", "--out", "model", "--config", f"{rank}.toml", "--json"
main.app(words, standalone_mode=False)
torch.save(found, f"{rank}.pt")
