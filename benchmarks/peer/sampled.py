"""Hands a release's teacher and its graph to PyG's environment."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.layouts import CsrView
from fewhop.core.inference.scorer import Scorer
from harness import edge_index
from peer.environments import HERE, python_of

FANOUT = 15


def check_teacher(scorer: Scorer) -> None:
    settings = scorer.manifest.models["teacher"].settings
    if settings["kind"] != "sage" or settings.get("offsets"):
        sys.exit("This benchmark needs a release from --config benchmarks/peer/sage.toml.")


def save_teacher(scorer: Scorer, view: CsrView, path: Path) -> None:
    """For PyG's own GraphSAGE class, with a few exact scores to check it by."""
    model, entry = scorer.models["teacher"], scorer.manifest.models["teacher"]
    check_teacher(scorer)
    weights = safetensors.torch.load(scorer.release.read(entry.files["weights"]))
    rows = np.random.default_rng(0).choice(view.live_rows(), 3, replace=False)
    saved = {
        "arguments": {
            "in_channels": model.scaling.width,
            "hidden_channels": entry.settings["hidden"],
            "num_layers": entry.settings["layers"],
            "out_channels": len(scorer.manifest.classes),
            "norm": "batch_norm" if entry.settings["batch_norm"] else None,
        },
        "weights": {_renamed(name): tensor for name, tensor in weights.items()},
        "temperature": entry.settings["temperature"],
        "x": torch.from_numpy(node_inputs(model.scaling, view, view.live_rows())),
        "edge_index": torch.from_numpy(edge_index(view)),
        "fanout": FANOUT,
        "rows": rows.tolist(),
        "scores": torch.from_numpy(model.score(view, Seeds(rows))[0]),
    }
    torch.save(saved, path)


def _renamed(name: str) -> str:
    name = re.sub(r"^layers\.(\d+)\.conv", r"convs.\1", name)
    return re.sub(r"^between\.(\d+)\.0", r"norms.\1.module", name)


@contextmanager
def sampled_sage(scorer: Scorer, view: CsrView) -> Iterator[Callable[[str, np.ndarray], float]]:
    """Yields `seconds(way, rows)`: what sampling and the network take in PyG, on every core.

    The ways are the methods of `sage.Sage`: "plain", "trimmed" and "tuned".
    """
    with tempfile.NamedTemporaryFile() as saved:
        save_teacher(scorer, view, Path(saved.name))
        # By default its idle threads would spin for 200 ms, into the next contestant's turn.
        settings = f"PEER_SAGE={saved.name}", "KMP_BLOCKTIME=2"
        command = ["env", *settings, python_of("pyg"), HERE / "sage.py"]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:

            def answer() -> str:
                return process.stdout.readline() or sys.exit("PyG's process has stopped.")

            def seconds(way: str, rows: np.ndarray) -> float:
                asked = json.dumps({"way": way, "rows": rows.tolist()})
                print(asked, file=process.stdin, flush=True)
                return float(answer())

            answer()
            yield seconds
